//! The search for one job's earliest plan.

use std::borrow::Cow;

use slalom_model::{Allocation, Job, NodeId, Shared, TimeLimit, Timestamp};

use super::time::{planned_duration_ms, shortest_duration_ms, time_limit_in};
use super::timeline::Timeline;
use super::{FAR_OFF, Footprint, Window};
use crate::cluster::ClusterView;
use crate::placement::{Applicant, allocate_at, footprint_when_empty, free_now, restricted_until};

/// A search tries this many moments one by one, before it takes ever longer strides.
const SINGLE_STEPS: usize = 4;

/// What a try costs besides the nodes that it looks at.
const EFFORT_PER_TRY: usize = 4;

/// When and where a waiting job is to run.
#[derive(Clone)]
pub(crate) struct Plan {
    pub footprint: Shared<Footprint>,
    pub window: Window,
}

impl Plan {
    /// `None` if it waits for a job that has no time limit.
    pub fn start(&self) -> Option<Timestamp> {
        (self.window.from < FAR_OFF).then_some(self.window.from)
    }
}

/// A bound on searching for better footprints, counted in nodes looked at. A search that has begun
/// is finished, so more may be spent than was allowed.
#[derive(Default)]
pub(super) struct Effort {
    allowed: usize,
    pub spent: usize,
}

impl Effort {
    pub fn allowing(nodes: usize) -> Self {
        Self {
            allowed: nodes,
            spent: 0,
        }
    }

    fn has_left(&self, nodes: usize) -> bool {
        self.spent + nodes <= self.allowed
    }
}

/// The job's earliest plan if no other job were waiting.
pub(crate) fn plan_alone(cluster: &ClusterView, job: &Shared<Job>) -> Option<Plan> {
    let partitions = cluster.open_partitions(job).ok()?;
    let applicant = Applicant::new(std::slice::from_ref(job), &partitions);
    let footprint = footprint_when_empty(cluster, applicant).ok()?;
    let mut timeline = Timeline::new(cluster);
    let mut effort = Effort::allowing(usize::MAX);
    earliest_plan(
        cluster,
        applicant,
        &footprint,
        &mut timeline,
        cluster.now,
        &mut effort,
    )
}

/// The earliest plan that can be found from `from` on. It is not booked.
///
/// It is on `known_footprint`, unless there is effort left to search for a footprint that is free
/// sooner, and one is found.
pub(super) fn earliest_plan(
    cluster: &ClusterView,
    applicant: Applicant,
    known_footprint: &Shared<Footprint>,
    timeline: &mut Timeline,
    from: Timestamp,
    effort: &mut Effort,
) -> Option<Plan> {
    let known = plan_on(cluster, applicant, known_footprint.clone(), timeline, from)?;
    let has_no_choice = cluster.nodes.len() == 1 && applicant.partitions.len() == 1;
    if has_no_choice || !effort.has_left(count_nodes(cluster, applicant)) {
        return Some(known);
    }
    for end in cluster.calendar.next_ends() {
        timeline.mark_change(end);
    }
    let sooner = Window {
        from,
        until: known.window.from,
    };
    if let Some(allocations) = search(cluster, applicant, timeline, sooner, effort) {
        let footprint = Footprint::new(cluster, applicant.jobs, allocations);
        if let Some(better) = plan_on(cluster, applicant, footprint.into(), timeline, from)
            && better.window.from < known.window.from
        {
            return Some(better);
        }
    }
    Some(known)
}

/// The earliest plan on that very footprint.
fn plan_on(
    cluster: &ClusterView,
    applicant: Applicant,
    footprint: Shared<Footprint>,
    timeline: &mut Timeline,
    mut from: Timestamp,
) -> Option<Plan> {
    let allocations = &footprint.allocations;
    let limits = applicant
        .jobs
        .iter()
        .zip(allocations)
        .map(|(job, allocation)| time_limit_in(cluster, job, &allocation.partition));
    let duration_ms = planned_duration_ms(limits.max().unwrap_or_default());
    // Each round moves past a reserved period or a wait for switches, of which there are finitely
    // many.
    loop {
        let start = timeline.earliest(cluster.nodes, &footprint, from, duration_ms)?;
        let window = Window::lasting(start, duration_ms);
        match restricted_until(cluster, applicant.jobs, allocations, window) {
            Some(later) => from = later,
            None => return Some(Plan { footprint, window }),
        }
    }
}

/// How many nodes one try at placing the applicant may look at.
fn count_nodes(cluster: &ClusterView, applicant: Applicant) -> usize {
    let nodes_in = |partition: &usize| cluster.partition_nodes[*partition].by_weight.len();
    applicant.partitions.iter().map(nodes_in).sum()
}

/// Allocations for as early a start within the window as a few tries can find.
///
/// Only moments at which something changes are worth trying. It tries the first few one by one,
/// then strides ever further until one succeeds, and then bisects. While only running jobs are in
/// the way, what is free only grows, so this finds the earliest. Among plans it may miss a narrow
/// gap.
fn search(
    cluster: &ClusterView,
    applicant: Applicant,
    timeline: &Timeline,
    within: Window,
    effort: &mut Effort,
) -> Option<Vec<Allocation>> {
    let duration_ms = shortest_duration_ms(cluster, applicant);
    let first = timeline.earliest_with_cpus(within.from, duration_ms, applicant.least_cpus())?;
    if first >= within.until {
        return None;
    }
    let later = timeline.changes_within(Window {
        from: first,
        ..within
    });
    let effort_per_try = count_nodes(cluster, applicant) + EFFORT_PER_TRY;

    // The moments are numbered: 0 is `first`, and the rest are `later`.
    let mut untried = 0..later.len() + 1;
    let mut stride = 0;
    let mut earliest_found = None;
    while !untried.is_empty() {
        let number = untried.start + stride.min(untried.len() / 2);
        let start = match number {
            0 => first,
            _ => later[number - 1].since,
        };
        effort.spent += effort_per_try;
        if let Some(allocations) =
            allocate_in_gap(cluster, applicant, timeline, start, None, |_| true)
        {
            earliest_found = Some(allocations);
            untried.end = number;
            stride = usize::MAX;
        } else {
            untried.start = number + 1;
            stride = stride.max(untried.start.saturating_sub(SINGLE_STEPS));
        }
    }
    earliest_found
}

/// Allocations on the nodes that `may_use`, which the timeline leaves free from `start` on for as
/// long as the jobs would run.
pub(super) fn allocate_in_gap(
    cluster: &ClusterView,
    applicant: Applicant,
    timeline: &Timeline,
    start: Timestamp,
    shortened_limit: Option<TimeLimit>,
    may_use: impl Fn(NodeId) -> bool,
) -> Option<Vec<Allocation>> {
    let starts_now = start <= cluster.now;
    let applicant = Applicant {
        only_nodes_with_free_cpu: starts_now,
        ..applicant
    };
    let longest = shortened_limit.unwrap_or(TimeLimit::Unlimited);
    allocate_at(
        cluster,
        applicant,
        start,
        shortened_limit,
        |job, limit, index, node| -> Option<Cow<_>> {
            let is_open = if starts_now {
                free_now(cluster, job, node).is_some()
            } else {
                node.node.takes_jobs()
            };
            if !is_open || !may_use(index) {
                return None;
            }
            Some(timeline.offer(index, node, Window::for_limit(start, limit.min(longest))))
        },
    )
}
