//! The scheduling pass: it goes down the queue, and starts every job that can start without
//! delaying a job ahead of it.
//!
//! This folder is the coordinator, and the only part of scheduling that changes jobs. It asks
//! [`crate::queue`] who is next, accounting whether limits allow the job, [`crate::planning`]
//! whether it may have resources now, and [`crate::preemption`] whom it could displace.
//!
//! | file | what it does |
//! |---|---|
//! | `schedule.rs` | decides which passes a batch needs, and bounds their number |
//! | this one | one pass: each line's first job in order, until it starts or is told why not |
//! | `shortcut.rs` | spares a pass the lines that it can tell will not start |
//! | `methods.rs` | the ways to start a job, in the order that they are tried |
//! | `preempt.rs` | the last of those ways |
//! | `start.rs` | turns a waiting job into a running one |
//! | `forecast.rs` | publishes the planned starts |
//!
//! Start reading at [`Pass::go_through`].

mod forecast;
mod license_choice;
mod methods;
mod preempt;
mod schedule;
mod shortcut;
mod start;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub(crate) use schedule::Passes;
pub(crate) use shortcut::request_key;
use slalom_model::{Job, JobId, PendingReason, Shared};

use self::methods::StartOutcome;
use self::preempt::Preemptions;
use self::shortcut::FailedRequests;
use crate::Scheduler;
use crate::cluster::ClusterView;
use crate::placement::sharing::most_jobs_per_cpu;
use crate::placement::{Applicant, Feasibility};
use crate::planning::{Planner, Window, time_limits_for, waits_for_nodes};
use crate::queue::{KnownFeasibility, QueueRank, Shape, ready_components};
use crate::reservations;

/// With more lines than this, a pass does only what may start a job. The next forecast brings the
/// other lines' reasons for waiting up to date.
const FEW_LINES: usize = 200;

/// Which lines a pass looks at.
enum Scope {
    WholeQueue,
    /// The whole queue, even if nothing more can start, since every plan is to be made.
    Forecast,
    /// These lines, which are new. Nothing else has changed since the last pass.
    Arrivals(Vec<Shape>),
}

/// One pass.
struct Pass<'a> {
    scheduler: &'a mut Scheduler,
    planner: &'a mut Planner,
    failed_requests: FailedRequests,
    preemptions: Preemptions,
    /// It has done something that may let a job start which it has already left waiting.
    needs_another: bool,
}

/// The first job of a line, as the pass comes to it.
#[derive(Clone, Copy)]
struct LineFront<'a> {
    applicant: Applicant<'a>,
    rank: QueueRank,
    shape: Shape,
}

impl<'a> Pass<'a> {
    /// Runs a pass. True if there must be another.
    fn run(scheduler: &'a mut Scheduler, planner: &'a mut Planner, scope: &Scope) -> bool {
        let record_count = scheduler.index.queue.record_count();
        let activity = &mut scheduler.batch.activity;
        activity.queue_length.get_or_insert(record_count);

        let mut pass = Self {
            scheduler,
            planner,
            failed_requests: FailedRequests::default(),
            preemptions: Preemptions::default(),
            needs_another: false,
        };
        pass.go_through(scope);
        if !matches!(scope, Scope::Arrivals(_)) {
            pass.drop_lapsed_claims();
            pass.try_again_when_reservations_come_near();
        }
        pass.needs_another
    }

    /// Tries the first job of each line, best first. When one starts, the next of its line takes
    /// its place among the rest.
    fn go_through(&mut self, scope: &Scope) {
        let mut fronts = self.begin(scope);
        let may_end_early = !matches!(scope, Scope::Forecast)
            && self.scheduler.index.queue.line_count() > FEW_LINES
            && every_start_needs_idle_cpus(&self.scheduler.cluster());

        while let Some(Reverse((rank, shape))) = fronts.pop() {
            if may_end_early && self.scheduler.nodes.free_cpus() == 0 {
                break;
            }
            if matches!(scope, Scope::Arrivals(_)) {
                self.planner.move_to(rank);
            }
            if self.visit_line(rank, shape) == StartOutcome::Started
                && let Some(line) = self.scheduler.index.queue.line(shape)
            {
                fronts.push(Reverse((line.rank(&self.scheduler.cluster()), shape)));
            }
        }
    }

    /// Prepares the planner, and gives the lines to look at.
    fn begin(&mut self, scope: &Scope) -> BinaryHeap<Reverse<(QueueRank, Shape)>> {
        let cluster = self.scheduler.cluster();
        let queue = &self.scheduler.index.queue;
        if let Scope::Arrivals(shapes) = scope {
            self.planner.begin_arrivals_pass(&cluster, queue, shapes);
            let front_of = |shape: &Shape| Some((queue.line(*shape)?.rank(&cluster), *shape));
            return shapes.iter().filter_map(front_of).map(Reverse).collect();
        }
        self.planner.begin_full_pass(&cluster, queue);
        queue
            .lines()
            .map(|(shape, line)| Reverse((line.rank(&cluster), shape)))
            .collect()
    }

    /// Starts the line's first job, or publishes why it waits.
    fn visit_line(&mut self, rank: QueueRank, shape: Shape) -> StartOutcome {
        let cluster = self.scheduler.cluster();
        // A start may have taken it out of the queue: its array is throttled, say.
        let Some(line) = self.scheduler.index.queue.line(shape) else {
            return StartOutcome::NoResources;
        };
        if let Some(failure) = self.failed_requests.foresee(&cluster, line) {
            let reason = wait_for_nodes(
                &cluster,
                self.planner,
                (rank, shape),
                failure.feasibility,
                failure.reserved,
            );
            if line.is_new_outcome(rank.job(), &reason) {
                self.publish_reason(shape, rank.job(), reason);
            }
            return StartOutcome::NoResources;
        }

        let job = line.first().clone();
        let known = line.feasibility(&cluster).cloned();
        self.scheduler.batch.activity.jobs_tried += 1;
        let Err(reason) = self.try_to_start(&job, rank, shape, known) else {
            // This pass sees to the job that is now first in that line, but not to the jobs that
            // the start has made eligible.
            self.scheduler.take_pass_requests();
            self.scheduler.review_stale_jobs();
            self.needs_another |= self.scheduler.take_pass_requests();
            return StartOutcome::Started;
        };
        if !waits_for_nodes(&reason) {
            self.needs_another |= self.planner.forfeit_promise(&job, shape);
        }
        self.publish_reason(shape, job.id, reason);
        StartOutcome::NoResources
    }

    /// Starts the job, or gives the reason why it waits. `known` is what its line remembers.
    fn try_to_start(
        &mut self,
        job: &Shared<Job>,
        rank: QueueRank,
        shape: Shape,
        known: Option<Shared<Feasibility>>,
    ) -> Result<(), PendingReason> {
        let cluster = self.scheduler.cluster();
        let jobs = ready_components(&cluster, job)?;
        let open_partitions = match &known {
            Some(known) => {
                // It fits in none of its partitions, so no limit that is lifted could help.
                if known.allowed_partitions == known.open_partitions {
                    known.footprint.as_ref().map_err(Clone::clone)?;
                }
                Cow::Borrowed(&known.open_partitions[..])
            }
            None => Cow::Owned(cluster.open_partitions(job)?),
        };
        // A job that its limits hold back has neither nodes nor licenses kept for it.
        let mut variant = None;
        let allowed_partitions = match cluster.allowed_by_limits(&jobs, &open_partitions) {
            Ok(allowed) => allowed,
            // The limit may be on one license of a choice.
            Err(reason) => {
                let other = self.with_other_license(Applicant::new(&jobs, &open_partitions));
                cluster.allowed_by_limits(variant.insert(other.ok_or(reason)?), &open_partitions)?
            }
        };
        let applicant = Applicant::new(&jobs, &allowed_partitions);
        let mut has_licenses =
            variant.is_some() || self.planner.leaves_licenses_for(&cluster, applicant);
        if !has_licenses {
            variant = self.with_other_license(applicant);
            has_licenses = variant.is_some();
        }
        let applicant = match &variant {
            Some(jobs) => Applicant::new(jobs, &allowed_partitions),
            None => applicant,
        };
        let front = LineFront {
            applicant,
            rank,
            shape,
        };
        if has_licenses && self.try_start_methods(front)? == StartOutcome::Started {
            return Ok(());
        }

        let feasibility = match &known {
            Some(known) if known.allowed_partitions == *allowed_partitions => known.clone(),
            _ => self.find_feasibility(front, &open_partitions),
        };
        Err(self.leave_waiting(front, &feasibility, has_licenses))
    }

    /// Works out where the job could run on an empty cluster, and has its line remember that.
    fn find_feasibility(
        &mut self,
        front: LineFront,
        open_partitions: &[usize],
    ) -> Shared<Feasibility> {
        let cluster = self.scheduler.cluster();
        let feasibility = Shared::new(Feasibility::new(&cluster, front.applicant, open_partitions));
        let known = KnownFeasibility::new(&cluster, front.applicant.jobs, feasibility.clone());
        if let Some(line) = self.scheduler.index.queue.line_mut(front.shape) {
            line.remember_feasibility(known);
        }
        feasibility
    }

    /// Keeps for a job that has not started what it waits for, and gives the reason to show.
    fn leave_waiting(
        &mut self,
        front: LineFront,
        feasibility: &Feasibility,
        has_licenses: bool,
    ) -> PendingReason {
        let cluster = self.scheduler.cluster();
        let applicant = front.applicant;
        if let Err(reason) = check_could_ever_start(&cluster, applicant, feasibility) {
            return reason;
        }
        let may_reserve = cluster.may_reserve(applicant.leader());
        if may_reserve {
            self.planner
                .keep_licenses_for(&cluster, applicant, front.rank);
        }
        // A job that is short of licenses has no nodes kept for it, and gets no planned start.
        if !has_licenses {
            return PendingReason::Licenses;
        }
        if !may_reserve {
            return PendingReason::Resources;
        }
        let reserved = reservations::reason_if_shut_out(&cluster, applicant);
        let reason = wait_for_nodes(
            &cluster,
            self.planner,
            (front.rank, front.shape),
            feasibility,
            reserved.clone(),
        );
        self.note_failed_request(front, feasibility, reserved);
        reason
    }

    /// Time alone can bring a waiting job so near a reservation that it would no longer end before
    /// it. It then has another reason to wait, and holds up fewer of the jobs behind it.
    fn try_again_when_reservations_come_near(&mut self) {
        let cluster = self.scheduler.cluster();
        if cluster.calendar.is_empty() {
            return;
        }
        let collisions = self.scheduler.index.queue.lines().filter_map(|(_, line)| {
            let window = Window::for_limit(cluster.now, line.first().time_limit);
            cluster.calendar.next_collision(window)
        });
        if let Some(at) = collisions.min() {
            self.scheduler.ask_for_pass_at(at);
        }
    }

    /// Reasons are kept beside the records, so a pass rewrites no job that goes on waiting.
    fn publish_reason(&mut self, shape: Shape, job: JobId, reason: PendingReason) {
        if let Some(line) = self.scheduler.index.queue.line_mut(shape)
            && line.is_new_outcome(job, &reason)
        {
            line.set_outcome(job, reason.clone());
            self.scheduler.records.blocked.insert(shape, (job, reason));
        }
    }
}

/// Tells the planner that the line waits for nodes, and gives the reason to show. `reserved` is
/// that reason if reservations would keep the job out even of empty nodes.
fn wait_for_nodes(
    cluster: &ClusterView,
    planner: &mut Planner,
    (rank, shape): (QueueRank, Shape),
    feasibility: &Feasibility,
    reserved: Option<PendingReason>,
) -> PendingReason {
    match reserved {
        // Without backfill, it would hold up every job that could end before the reservation.
        Some(reason) if !cluster.scheduling_policy().backfills() => reason,
        _ => {
            let reason = planner.note_waiting(cluster, rank, shape, &feasibility.usable_nodes);
            reserved.unwrap_or(reason)
        }
    }
}

/// Fails if it would be in vain to empty nodes for the applicant.
fn check_could_ever_start(
    cluster: &ClusterView,
    applicant: Applicant,
    feasibility: &Feasibility,
) -> Result<(), PendingReason> {
    let footprint = feasibility.footprint.as_ref().map_err(Clone::clone)?;
    // Whole nodes or cores, or components together, may pass a limit that each request keeps
    // within.
    let takes_more = footprint.cpus > applicant.least_cpus() || applicant.jobs.len() > 1;
    if cluster.policy.enforce.limits && takes_more {
        let limits = time_limits_for(cluster, applicant.jobs, &footprint.allocations);
        cluster.check_start(applicant.jobs, &footprint.allocations, &limits)?;
    }
    Ok(())
}

/// False if the cluster lets jobs share CPUs or preempt.
fn every_start_needs_idle_cpus(cluster: &ClusterView) -> bool {
    let mut partitions = cluster.records.partitions.iter();
    cluster.policy.preemption.basis.is_none()
        && partitions.all(|partition| most_jobs_per_cpu(partition) <= 1)
}
