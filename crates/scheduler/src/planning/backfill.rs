//! Whether a job may start now on idle CPUs, given the jobs that wait ahead of it.

use slalom_model::{Allocation, NodeId, TimeLimit};

use super::plan::allocate_in_gap;
use super::time::planned_duration_ms;
use super::timeline::Timeline;
use super::{Planner, Window, shortest_duration_ms};
use crate::cluster::ClusterView;
use crate::nodes::NodeSet;
use crate::placement::{Applicant, allocate_at, free_now, largest};
use crate::queue::{Queue, QueueRank};

/// Resources on which a job may start now.
pub(crate) struct Opening {
    /// One for each component.
    pub allocations: Vec<Allocation>,
    /// The job may start only with this shorter time limit, which its `--time-min` allows.
    pub shortened_limit: Option<TimeLimit>,
}

impl From<Vec<Allocation>> for Opening {
    fn from(allocations: Vec<Allocation>) -> Self {
        Self {
            allocations,
            shortened_limit: None,
        }
    }
}

impl Planner {
    /// Idle resources on which the applicant may start now, without delaying a job ahead of it.
    ///
    /// Each step costs more than the one before, and most waiting jobs fail the first.
    pub fn find_opening(
        &mut self,
        cluster: &ClusterView,
        queue: &Queue,
        applicant: Applicant,
        rank: QueueRank,
    ) -> Option<Opening> {
        let job = applicant.leader();
        let applicant = Applicant {
            only_nodes_with_free_cpu: true,
            ..applicant
        };

        // 1. Has the whole cluster enough CPUs, now and beside the plans made so far?
        let cpus = applicant.least_cpus();
        if cpus > cluster.nodes.free_cpus() {
            return None;
        }
        let shortest_run = shortest_run(cluster, applicant);
        // Under `adaptive`, the oldest job has a plan even if it is behind this one.
        self.prepare_promise(cluster, queue, job, rank);
        if !self.may_leave_cpus(shortest_run, cpus) || !self.may_try(job) {
            return None;
        }

        // 2. Does the job fit in what is free now?
        let Some(allocations) = allocate_now(cluster, applicant, None, |_| true) else {
            self.note_failure(job);
            return None;
        };

        // 3. If no job ahead could use those nodes, it delays none.
        if !self.contests_any_of(cluster, &allocations) {
            return Some(allocations.into());
        }
        if !cluster.scheduling_policy().backfills() {
            let is_uncontested = |node| !self.is_contested(node);
            return allocate_now(cluster, applicant, None, is_uncontested).map(Opening::from);
        }

        // 4. Plan for the jobs ahead, in order. Stop as soon as their plans leave too few CPUs.
        while self.plan_next(cluster, queue, Some(rank)) {
            if !self.may_leave_cpus(shortest_run, cpus) {
                return None;
            }
        }

        // 5. Backfill: place the job again, on what the plans leave free for as long as it runs.
        match &self.schedule.timeline {
            Some(timeline) => fill_gap(cluster, applicant, timeline, |_| true),
            None => Some(allocations.into()),
        }
    }

    /// For a job with `--time-min` that a coming reservation keeps from its full time limit: idle
    /// resources on which it may start now with a shorter one.
    pub fn find_opening_before_reservation(
        &mut self,
        cluster: &ClusterView,
        queue: &Queue,
        applicant: Applicant,
        rank: QueueRank,
    ) -> Option<Opening> {
        let least_limit = applicant.leader().request.time_min?;
        if cluster.calendar.is_empty() {
            return None;
        }
        // No plans are made for a job that would not fit anyway.
        allocate_now(cluster, applicant, Some(least_limit), |_| true)?;
        self.plan_all_ahead_of(cluster, queue, rank);
        let backfills = cluster.scheduling_policy().backfills();
        let may_use = |node| backfills || !self.is_contested(node);
        match &self.schedule.timeline {
            Some(timeline) => fill_gap(cluster, applicant, timeline, may_use),
            None => fill_gap(cluster, applicant, &Timeline::new(cluster), may_use),
        }
    }

    /// The nodes on which the applicant may not share busy CPUs, for the sake of the jobs ahead.
    pub fn nodes_closed_to_sharing(
        &mut self,
        cluster: &ClusterView,
        queue: &Queue,
        applicant: Applicant,
        rank: QueueRank,
    ) -> NodeSet {
        if cluster.scheduling_policy().backfills() {
            return self.nodes_planned_for_others(cluster, queue, applicant, rank, |_| false);
        }
        let all = cluster.nodes.ids();
        all.filter(|node| self.is_contested(*node)).collect()
    }

    /// Whether a job ahead could use any node of these allocations.
    pub fn contests_any_of(&self, cluster: &ClusterView, allocations: &[Allocation]) -> bool {
        allocations
            .iter()
            .flat_map(|allocation| cluster.shares_by_node(allocation))
            .any(|(node, _)| self.is_contested(node))
    }

    fn is_contested(&self, node: NodeId) -> bool {
        self.waiting.contests(node) || self.is_promised(node)
    }

    /// False if the plans made so far leave too few CPUs in the whole cluster.
    fn may_leave_cpus(&self, window: Window, cpus: u64) -> bool {
        let timeline = self.schedule.timeline.as_ref();
        timeline.is_none_or(|timeline| timeline.may_have_cpus(window, cpus))
    }
}

/// The least time that the applicant would run for, if it started now.
fn shortest_run(cluster: &ClusterView, applicant: Applicant) -> Window {
    let mut duration_ms = shortest_duration_ms(cluster, applicant);
    if let Some(time_min) = applicant.leader().request.time_min {
        duration_ms = duration_ms.min(planned_duration_ms(time_min));
    }
    Window::lasting(cluster.now, duration_ms)
}

/// Allocations out of what is free now on the nodes that `may_use`, whatever is planned there.
fn allocate_now(
    cluster: &ClusterView,
    applicant: Applicant,
    shortened_limit: Option<TimeLimit>,
    may_use: impl Fn(NodeId) -> bool,
) -> Option<Vec<Allocation>> {
    allocate_at(
        cluster,
        applicant,
        cluster.now,
        shortened_limit,
        |job, _, index, node| {
            if may_use(index) {
                free_now(cluster, job, node)
            } else {
                None
            }
        },
    )
}

/// An opening on the nodes that `may_use`, which begins now and overlaps no plan. If the job's own
/// limit is too long for that, and it has `--time-min`, it gets the longest limit that fits.
fn fill_gap(
    cluster: &ClusterView,
    applicant: Applicant,
    timeline: &Timeline,
    may_use: impl Fn(NodeId) -> bool,
) -> Option<Opening> {
    let opening_with = |shortened_limit| {
        let allocations = allocate_in_gap(
            cluster,
            applicant,
            timeline,
            cluster.now,
            shortened_limit,
            &may_use,
        )?;
        Some(Opening {
            allocations,
            shortened_limit,
        })
    };
    if let Some(opening) = opening_with(None) {
        return Some(opening);
    }
    let [job] = applicant.jobs else { return None };
    let least_minutes = u64::from(job.request.time_min?.minutes()?);
    let opening_for = |minutes: u64| opening_with(Some(TimeLimit::Minutes(minutes as u32)));
    opening_for(least_minutes)?;
    let most_minutes = largest(least_minutes, u32::MAX.into(), |minutes| {
        opening_for(minutes).is_some()
    });
    opening_for(most_minutes)
}
