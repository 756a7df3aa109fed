//! The ways to start a job. Every job tries them in the same order, and each begins with a cheap
//! test of whether it applies.

use slalom_model::{Job, PendingReason, Shared, TimeLimit};

use super::{LineFront, Pass};
use crate::cluster::ClusterView;
use crate::nodes::NodeSet;
use crate::placement::sharing::{allocate_shared, may_share};
use crate::placement::{Applicant, switch_wait_ends_at};
use crate::planning::{Opening, time_limits_for};
use crate::{preemption, reservations};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StartOutcome {
    Started,
    /// It will start once the jobs that it preempts have left.
    Preempting,
    NoResources,
}

/// It fails if it finds resources, but the job would pass a limit by having them.
pub(super) type StartResult = Result<StartOutcome, PendingReason>;

const START_METHODS: [fn(&mut Pass, LineFront) -> StartResult; 6] = [
    in_magnetic_reservation,
    on_idle_cpus,
    in_other_listed_reservation,
    before_reservation,
    on_shared_cpus,
    super::preempt::by_preemption,
];

/// Whether only [`on_idle_cpus`] and [`before_reservation`] apply to the applicant.
pub(super) fn has_only_idle_cpus_to_hope_for(cluster: &ClusterView, applicant: Applicant) -> bool {
    let may_preempt_in = |index: &usize| {
        let tier = cluster.records.partitions[*index].priority_tier;
        preemption::may_preempt(cluster, applicant.leader(), tier)
    };
    reservations::in_magnetic_reservations(cluster, applicant).is_empty()
        && reservations::in_other_listed_reservations(cluster, applicant).is_empty()
        && !may_share(cluster, applicant)
        && !applicant.partitions.iter().any(may_preempt_in)
}

/// A MAGNETIC reservation takes in its users' jobs, though they do not name it.
fn in_magnetic_reservation(pass: &mut Pass, front: LineFront) -> StartResult {
    let cluster = pass.scheduler.cluster();
    let variants = reservations::in_magnetic_reservations(&cluster, front.applicant);
    as_one_of(pass, front, variants)
}

/// `--reservation` may name several.
fn in_other_listed_reservation(pass: &mut Pass, front: LineFront) -> StartResult {
    let cluster = pass.scheduler.cluster();
    let variants = reservations::in_other_listed_reservations(&cluster, front.applicant);
    as_one_of(pass, front, variants)
}

/// Starts the first of these variants of the job for which there are idle CPUs.
fn as_one_of(pass: &mut Pass, front: LineFront, variants: Vec<Shared<Job>>) -> StartResult {
    for job in variants {
        let applicant = Applicant::new(std::slice::from_ref(&job), front.applicant.partitions);
        if on_idle_cpus(pass, LineFront { applicant, ..front })? == StartOutcome::Started {
            return Ok(StartOutcome::Started);
        }
    }
    Ok(StartOutcome::NoResources)
}

/// The usual way, which includes backfill.
fn on_idle_cpus(pass: &mut Pass, front: LineFront) -> StartResult {
    let cluster = pass.scheduler.cluster();
    let queue = &pass.scheduler.index.queue;
    match pass
        .planner
        .find_opening(&cluster, queue, front.applicant, front.rank)
    {
        Some(opening) => pass.start_in(opening, front.applicant.jobs),
        None => Ok(StartOutcome::NoResources),
    }
}

/// `--time-min` may let a job end before a reservation begins.
fn before_reservation(pass: &mut Pass, front: LineFront) -> StartResult {
    let cluster = pass.scheduler.cluster();
    let queue = &pass.scheduler.index.queue;
    let planner = &mut pass.planner;
    match planner.find_opening_before_reservation(&cluster, queue, front.applicant, front.rank) {
        Some(opening) => pass.start_in(opening, front.applicant.jobs),
        None => Ok(StartOutcome::NoResources),
    }
}

/// OverSubscribe lets a job join others on their CPUs.
fn on_shared_cpus(pass: &mut Pass, front: LineFront) -> StartResult {
    let cluster = pass.scheduler.cluster();
    let applicant = front.applicant;
    if !may_share(&cluster, applicant) || !pass.planner.may_try(applicant.leader()) {
        return Ok(StartOutcome::NoResources);
    }
    // No plans are made for a job that would not fit anyway.
    if allocate_shared(&cluster, applicant, &NodeSet::default()).is_none() {
        pass.planner.note_failure(applicant.leader());
        return Ok(StartOutcome::NoResources);
    }
    let queue = &pass.scheduler.index.queue;
    let closed_nodes = pass
        .planner
        .nodes_closed_to_sharing(&cluster, queue, applicant, front.rank);
    match allocate_shared(&cluster, applicant, &closed_nodes) {
        Some(allocations) => pass.start_on_busy_cpus(allocations.into(), applicant.jobs),
        None => Ok(StartOutcome::NoResources),
    }
}

impl Pass<'_> {
    /// Tries one way after another, until one finds resources.
    pub(super) fn try_start_methods(&mut self, front: LineFront) -> StartResult {
        let mut result = Ok(StartOutcome::NoResources);
        for method in START_METHODS {
            result = method(self, front);
            if result != Ok(StartOutcome::NoResources) {
                break;
            }
        }
        if result != Ok(StartOutcome::Started) {
            self.try_again_after_switch_wait(front.applicant);
        }
        result
    }

    fn try_again_after_switch_wait(&mut self, applicant: Applicant) {
        let cluster = self.scheduler.cluster();
        let ends = applicant
            .jobs
            .iter()
            .filter_map(|job| switch_wait_ends_at(&cluster, job));
        if let Some(at) = ends.filter(|at| *at > cluster.now).min() {
            self.scheduler.ask_for_pass_at(at);
        }
    }

    /// Starts the jobs, unless they would pass a limit by having those resources.
    fn start_in(&mut self, opening: Opening, jobs: &[Shared<Job>]) -> StartResult {
        let cluster = self.scheduler.cluster();
        let allocations = opening.allocations;
        let mut limits = time_limits_for(&cluster, jobs, &allocations);
        if let Some(shortened) = opening.shortened_limit {
            for limit in &mut limits {
                *limit = shortened.min(*limit);
            }
        }
        cluster.check_start(jobs, &allocations, &limits)?;

        let is_backfilled =
            self.planner.has_timeline() && self.planner.contests_any_of(&cluster, &allocations);
        let longest = limits.iter().copied().max().unwrap_or(TimeLimit::Unlimited);
        self.planner
            .note_start(&cluster, jobs, &allocations, longest);
        self.preemptions.forget_candidates();
        if is_backfilled {
            let activity = &mut self.scheduler.batch.activity;
            activity.backfilled += jobs.len() as u64;
            if jobs.len() > 1 {
                activity.backfilled_components += jobs.len() as u64;
            }
        }
        for ((job, allocation), limit) in jobs.iter().zip(allocations).zip(limits) {
            self.scheduler.start(job, allocation, limit, is_backfilled);
        }
        Ok(StartOutcome::Started)
    }

    /// Starts the jobs on CPUs that other jobs hold too.
    ///
    /// The timeline then counts those CPUs twice, so another pass must make its plans anew. That
    /// pass is asked for only once the jobs have started: if a limit refuses the start, the next
    /// pass would only do the same again.
    pub(super) fn start_on_busy_cpus(
        &mut self,
        opening: Opening,
        jobs: &[Shared<Job>],
    ) -> StartResult {
        let outcome = self.start_in(opening, jobs)?;
        self.needs_another |= self.planner.has_timeline();
        Ok(outcome)
    }
}
