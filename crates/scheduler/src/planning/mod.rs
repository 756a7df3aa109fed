//! Plans when and where a waiting job will start.
//!
//! A plan is a room (amounts on certain nodes) and a window on the [`Timeline`]. The earliest window for a known room
//! is cheap to find, so a job keeps the room that it had last time, and the dear search for a better one is made only
//! while the caller has effort to spare. Plans therefore improve from pass to pass, and do not wander.

pub(crate) mod adaptive;
mod profile;
mod timeline;

use std::collections::BTreeMap;

pub(crate) use profile::{Amounts, Window};
use slalom_model::{
    Allocation, Job, JobId, JobState, NodeShare, Run, Shared, TimeLimit, Timestamp,
};
pub(crate) use timeline::Timeline;

use crate::Scheduler;
use crate::nodes::NodeState;
use crate::placement::largest;

/// The soonest that a running job without a time limit is taken to end: long after any that has one.
pub(crate) const FAR_OFF: Timestamp = Timestamp(1 << 49);

/// The moments that a search tries one by one, before it takes ever longer strides.
const SINGLE_STEPS: usize = 4;

/// Where a job would run.
#[derive(Debug)]
pub(crate) struct Room {
    /// One for each component.
    pub allocations: Vec<Allocation>,
    nodes: Vec<(usize, Amounts)>,
    pub cpus: u64,
}

#[derive(Clone)]
pub(crate) struct Plan {
    pub room: Shared<Room>,
    pub window: Window,
}

/// A job, or all the components of a heterogeneous one, that wants to start.
#[derive(Clone, Copy)]
pub(crate) struct Applicant<'a> {
    pub jobs: &'a [Shared<Job>],
    /// Those that would start the first, best first.
    pub partitions: &'a [usize],
    /// It will be offered only CPUs that are free now.
    pub only_vacant: bool,
}

impl Room {
    pub fn is_on(&self, node: usize) -> bool {
        self.nodes
            .binary_search_by_key(&node, |(index, _)| *index)
            .is_ok()
    }
}

impl Plan {
    /// `None` if it waits for a job that has no time limit.
    pub fn start(&self) -> Option<Timestamp> {
        Some(self.window.from).filter(|at| *at < FAR_OFF)
    }
}

impl<'a> Applicant<'a> {
    pub fn new(jobs: &'a [Shared<Job>], partitions: &'a [usize]) -> Self {
        Self {
            jobs,
            partitions,
            only_vacant: false,
        }
    }

    /// No placement would give it fewer.
    pub fn least_cpus(self) -> u64 {
        let least = |job: &Shared<Job>| {
            if job.admitted().partitions.len() == 1 {
                job.requested.cpus.into()
            } else {
                1
            }
        };
        self.jobs.iter().map(least).sum()
    }
}

/// A job without a limit that has yet to start outlasts those that are running, and so gets in the way of their heirs.
pub(crate) fn milliseconds(limit: TimeLimit) -> i64 {
    limit
        .seconds()
        .map_or(2 * FAR_OFF.0, |seconds| seconds * 1000)
}

/// When a job will have given back what it holds. Jobs without a limit are taken to end one by one, in the order of
/// their starts: were it all at once, each newcomer would seem to leave room for a waiting job, and might starve it.
pub(crate) fn release_time(job: &Job) -> Timestamp {
    let far_off =
        |run: &Run| Timestamp(FAR_OFF.0 + run.started_at.0 * 64 + i64::from(job.id.0 % 64));
    match &job.state {
        JobState::Running { run } => {
            let paused = match run.suspended_since {
                None => Some(0),
                Some(since) => run
                    .preemption
                    .and_then(|own| own.until)
                    .map(|until| until.0 - since.0),
            };
            let limit = run
                .limit_reached_at(job.time_limit)
                .zip(paused)
                .map(|(at, paused)| Timestamp(at.0 + paused));
            limit
                .unwrap_or_else(|| far_off(run))
                .min(crate::preemption::cut_off_time(run).unwrap_or(Timestamp::NEVER))
        }
        _ => Timestamp(0),
    }
}

impl Scheduler {
    pub(crate) fn amounts(&self, slot: &NodeState, share: &NodeShare) -> Amounts {
        let memory = Some(share.memory)
            .filter(|_| self.policy.memory_is_consumable)
            .unwrap_or_default();
        Amounts::of(&slot.total, share.cpus.len(), memory, &share.gres)
    }

    /// A job that keeps other users out is planned on whole nodes, so that none of theirs is let in ahead of it.
    pub(crate) fn room(&self, jobs: &[Shared<Job>], allocations: Vec<Allocation>) -> Room {
        let mut nodes: BTreeMap<usize, Amounts> = BTreeMap::new();
        let mut private = Vec::new();
        for (job, allocation) in jobs.iter().zip(&allocations) {
            for (index, share) in allocation
                .nodes
                .iter()
                .filter_map(|on| Some((self.inventory.find(&on.node)?, on)))
            {
                let amounts = self.amounts(self.inventory.slot(index), share);
                nodes
                    .entry(index)
                    .and_modify(|sum| sum.add(&amounts, 1))
                    .or_insert(amounts);
                private.extend(
                    self.keeps_other_users_out(job, &allocation.partition)
                        .then_some(index),
                );
            }
        }
        for index in private {
            let total = &self.inventory.slot(index).total;
            nodes.insert(index, Amounts::of_capacity(total, total));
        }
        let cpus = nodes.values().map(|amounts| amounts.cpus as u64).sum();
        Room {
            allocations,
            nodes: nodes.into_iter().collect(),
            cpus,
        }
    }

    /// For how long the room would be held.
    pub(crate) fn stay(&self, jobs: &[Shared<Job>], room: &Room) -> i64 {
        let limits = jobs
            .iter()
            .zip(&room.allocations)
            .map(|(job, own)| self.limit_in(job, &own.partition));
        milliseconds(limits.max().unwrap_or_default())
    }

    /// The least time that any of its partitions would give it.
    pub(crate) fn shortest_stay(&self, applicant: Applicant) -> i64 {
        let limits = applicant
            .partitions
            .iter()
            .map(|index| &self.view.partitions[*index]);
        milliseconds(
            limits
                .map(|own| self.limit_under(&applicant.jobs[0], own))
                .min()
                .unwrap_or_default(),
        )
    }

    /// The most time that it, or any of its components, could be given.
    pub(crate) fn longest_stay(&self, applicant: Applicant) -> i64 {
        let first = applicant
            .partitions
            .iter()
            .map(|at| self.limit_under(&applicant.jobs[0], &self.view.partitions[*at]));
        milliseconds(
            first
                .chain(applicant.jobs[1..].iter().map(|job| job.time_limit))
                .max()
                .unwrap_or_default(),
        )
    }

    /// Allocations that stay free from `from` on, for as long as `shortened` or else the job's own limit.
    fn allocate_from(
        &self,
        applicant: Applicant,
        timeline: &Timeline,
        from: Timestamp,
        shortened: Option<TimeLimit>,
    ) -> Option<Vec<Allocation>> {
        let applicant = Applicant {
            only_vacant: from <= self.now,
            ..applicant
        };
        self.allocate_at(applicant, (from, shortened), |job, limit, index, slot| {
            let window = Window::lasting(
                from,
                milliseconds(shortened.map_or(limit, |own| own.min(limit))),
            );
            let is_open = if from > self.now {
                slot.node.takes_jobs()
            } else {
                self.is_open_to(job, slot)
            };
            is_open.then(|| timeline.offer(index, slot, window))
        })
    }

    /// The earliest plan that can be found, given a room that would do. `effort` counts the nodes left to look at.
    pub(crate) fn plan(
        &self,
        applicant: Applicant,
        known: &Shared<Room>,
        timeline: &mut Timeline,
        from: Timestamp,
        effort: &mut isize,
    ) -> Option<Plan> {
        let plan_in = |timeline: &mut Timeline, room: Shared<Room>| {
            let length = self.stay(applicant.jobs, &room);
            let mut start = timeline.earliest(&self.inventory, &room, from, length)?;
            while self.index.has_special_rules
                && let Some(later) = self.restricted_until(
                    applicant.jobs,
                    &room.allocations,
                    Window::lasting(start, length),
                )
            {
                start = timeline.earliest(&self.inventory, &room, later, length)?;
            }
            Some(Plan {
                room,
                window: Window::lasting(start, length),
            })
        };
        let plan = plan_in(timeline, known.clone())?;
        let is_only_room = self.inventory.len() == 1 && applicant.partitions.len() == 1;
        if *effort < self.nodes_open_to(applicant) as isize || is_only_room {
            return Some(plan);
        }
        // A search tries the moments at which something changes.
        self.reservation_ends().for_each(|at| {
            timeline
                .whole
                .book(Window::lasting(at, 0), &Amounts::default(), 0)
        });
        let better = self.search(
            applicant,
            timeline,
            Window {
                from,
                until: plan.window.from,
            },
            effort,
        );
        let better = better.and_then(|allocations| {
            plan_in(timeline, self.room(applicant.jobs, allocations).into())
        });
        Some(
            better
                .filter(|better| better.window.from < plan.window.from)
                .unwrap_or(plan),
        )
    }

    fn nodes_open_to(&self, applicant: Applicant) -> usize {
        applicant
            .partitions
            .iter()
            .map(|index| self.reaches[*index].by_weight.len())
            .sum()
    }

    /// Allocations for as early a start within the window as a few tries can find. While only running jobs are in the
    /// way, what is free only grows, and that is the earliest; among other plans a narrow gap may be missed.
    fn search(
        &self,
        applicant: Applicant,
        timeline: &Timeline,
        within: Window,
        effort: &mut isize,
    ) -> Option<Vec<Allocation>> {
        let cpus = Amounts::of_cpus(applicant.least_cpus());
        let first = timeline
            .whole
            .earliest(within.from, self.shortest_stay(applicant), &cpus)?;
        if first >= within.until {
            return None;
        }
        let later = timeline.whole.changes(Window {
            from: first,
            ..within
        });
        let nodes = self.nodes_open_to(applicant);
        let (mut low, mut high, mut stride, mut found) = (0, later.len() + 1, 0, None);
        while low < high {
            let moment = (low + stride).min(low + (high - low) / 2);
            let start = moment.checked_sub(1).map_or(first, |index| later[index].0);
            *effort -= nodes as isize + 4;
            match self.allocate_from(applicant, timeline, start, None) {
                Some(allocations) => (high, stride, found) = (moment, high, Some(allocations)),
                None => {
                    (low, stride) = (
                        moment + 1,
                        stride.max((moment + 1).saturating_sub(SINGLE_STEPS)),
                    )
                }
            }
        }
        found
    }

    /// The earliest plan if no other job were waiting.
    pub(crate) fn plan_alone(&self, job: &Shared<Job>) -> Option<Plan> {
        let partitions = self.open_partitions(job).ok()?;
        let applicant = Applicant::new(std::slice::from_ref(job), &partitions);
        let room = self.room_in_service(applicant).ok()?;
        self.plan(
            applicant,
            &room,
            &mut Timeline::new(&self.inventory, self.now),
            self.now,
            &mut { isize::MAX },
        )
    }

    /// The running jobs on the plan's nodes that end before it starts.
    pub(crate) fn in_the_way(&self, plan: &Plan) -> Vec<JobId> {
        let holders = plan
            .room
            .nodes
            .iter()
            .flat_map(|(index, _)| self.inventory.slot(*index).jobs.keys());
        let mut ending: Vec<_> = holders.filter(|(at, _)| *at <= plan.window.from).collect();
        ending.sort_unstable();
        ending.dedup();
        ending.into_iter().map(|(_, id)| *id).collect()
    }

    /// Room now that delays no plan. A job with `--time-min` is given a shorter limit if that lets it in.
    pub(crate) fn backfill(
        &self,
        applicant: Applicant,
        timeline: &Timeline,
    ) -> Option<(Vec<Allocation>, Option<TimeLimit>)> {
        let lasting = |limit| {
            Some((
                self.allocate_from(applicant, timeline, self.now, limit)?,
                limit,
            ))
        };
        lasting(None).or_else(|| {
            let [job] = applicant.jobs else { return None };
            let least = job.spec.time_min?.minutes()?;
            let for_minutes = |minutes: u64| lasting(Some(TimeLimit::Minutes(minutes as u32)));
            for_minutes(least.into())?;
            for_minutes(largest(least.into(), u32::MAX.into(), |minutes| {
                for_minutes(minutes).is_some()
            }))
        })
    }
}
