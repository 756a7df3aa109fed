//! The planner: it knows which jobs wait, and makes their plans when they are needed.

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{Allocation, Job, JobId, PendingReason, Shared, TimeLimit, Timestamp};

use super::kept::KeptFootprints;
use super::plan::{Effort, Plan, earliest_plan};
use super::promise::Promise;
use super::timeline::Timeline;
use super::waiting::{Unplanned, WaitingLines};
use super::{Footprint, Window, longest_duration_ms, shortest_duration_ms};
use crate::cluster::ClusterView;
use crate::jobs::fingerprint;
use crate::nodes::NodeSet;
use crate::placement::Applicant;
use crate::queue::{Queue, QueueRank, Shape, ready_components};
use crate::reservations;
use crate::snapshot::license_count;

/// Once this many of one user's lines have found no nodes in a partition, a pass tries no more of
/// them. That bounds its cost, and keeps nobody else waiting.
const FAILURES_LIMIT: usize = 200;

/// How many tasks of one array hold plans.
const PLANNED_TASKS_LIMIT: u32 = 20;

/// How many nodes a pass may look at in search of better footprints.
const PASS_EFFORT: usize = 2000;

/// How many more a forecast may look at.
const FORECAST_EFFORT: usize = 50_000;

#[derive(Default)]
pub(crate) struct Planner {
    /// The lines that the last full pass left waiting, and those that have arrived since.
    pub(super) waiting: WaitingLines,
    /// How many of those found no nodes, by [`failure_group`].
    failures: BTreeMap<u64, usize>,
    /// It lasts for one pass, so no plan is ever stale.
    pub(super) schedule: Schedule,
    kept: KeptFootprints,
    /// The lines that held the promise in this batch, and turned out to wait for something other
    /// than nodes. They get no other until the next batch.
    pub(super) forfeited_promises: BTreeSet<Shape>,
    /// The line and the job that have waited longest. It is kept from one pass over new lines to
    /// the next, so that a submission need not look at every line to find it.
    pub(super) oldest: Option<(Shape, JobId)>,
}

/// The plans of one pass.
#[derive(Default)]
pub(super) struct Schedule {
    /// `None` until the first plan is made, which most passes never need.
    pub timeline: Option<Timeline>,
    /// Of a folded array only the first task's, though more are booked.
    plans: Vec<(JobId, Plan)>,
    plans_left: u32,
    effort: Effort,
    pub promise: Promise,
    /// The job that last held the promise in this pass.
    pub promised_job: Option<JobId>,
}

/// All the plans that a forecast made, and what they cost.
pub(crate) struct AllPlans<'a> {
    pub plans: &'a [(JobId, Plan)],
    pub nodes_looked_at: usize,
}

/// Whether a job with this reason to wait would start if it had nodes.
pub(crate) fn waits_for_nodes(reason: &PendingReason) -> bool {
    matches!(
        reason,
        PendingReason::Resources | PendingReason::Priority | PendingReason::NodesReserved { .. }
    )
}

/// The same for the jobs of one user in the same partitions.
fn failure_group(job: &Job) -> u64 {
    fingerprint((job.owner.uid, &job.admitted.partitions))
}

/// The course of a pass.
impl Planner {
    /// Before the first pass of a batch.
    pub fn begin_batch(&mut self) {
        self.forfeited_promises.clear();
    }

    /// Before a pass over the whole queue: forgets who waits, and every plan.
    pub fn begin_full_pass(&mut self, cluster: &ClusterView, queue: &Queue) {
        self.waiting = WaitingLines::with_capacity(queue.line_count());
        self.failures.clear();
        self.oldest = None;
        self.drop_plans(cluster);

        // Kept footprints were chosen to avoid running jobs. Once those have all gone, a job that
        // waits out a reservation might go on claiming the only nodes that others could use.
        if !cluster.calendar.is_empty() && cluster.nodes.releases().len() == 0 {
            self.kept = KeptFootprints::default();
        }
        let jobs = &cluster.records.jobs;
        self.kept
            .sweep(|job| jobs.get(&job.id).is_some_and(|record| record.is(job)));
    }

    /// Before a pass over new lines alone: the lines that wait go on waiting, but time has passed,
    /// so their plans must be made again.
    pub fn begin_arrivals_pass(
        &mut self,
        cluster: &ClusterView,
        queue: &Queue,
        arrivals: &[Shape],
    ) {
        self.waiting.rewind();
        self.drop_plans(cluster);
        if cluster.scheduling_policy().reorders_queue() {
            self.update_oldest(queue, arrivals);
        }
    }

    /// In a pass over new lines alone, before each of them.
    pub fn move_to(&mut self, rank: QueueRank) {
        self.waiting.move_to(rank);
    }

    fn drop_plans(&mut self, cluster: &ClusterView) {
        let policy = cluster.scheduling_policy();
        self.schedule = Schedule {
            plans_left: policy.planned_jobs(cluster.policy),
            effort: Effort::allowing(PASS_EFFORT),
            ..Schedule::default()
        };
        if policy.reorders_queue() {
            self.schedule.promise = Promise::Due;
        }
    }

    /// Notes a line that waits for nodes, and gives the reason to show for it.
    pub fn note_waiting(
        &mut self,
        cluster: &ClusterView,
        rank: QueueRank,
        shape: Shape,
        usable_nodes: &NodeSet,
    ) -> PendingReason {
        // Asked here, and not when plans are made, so that later passes over new lines do not go
        // through the lines that deserve none.
        if cluster
            .scheduling_policy()
            .deserves_plan(cluster, rank.job())
        {
            self.waiting.add_unplanned(rank, shape);
        }
        self.waiting.contest(rank, usable_nodes)
    }

    /// Books jobs that are about to start, so that later plans leave them their resources.
    pub fn note_start(
        &mut self,
        cluster: &ClusterView,
        jobs: &[Shared<Job>],
        allocations: &[Allocation],
        limit: TimeLimit,
    ) {
        if let Some(timeline) = &mut self.schedule.timeline {
            let footprint = Footprint::new(cluster, jobs, allocations.to_vec());
            let mut window = Window::for_limit(cluster.now, limit);
            // It will be ended with its reservation.
            if let [job] = jobs
                && let Some(end) = reservations::job_ends_at(cluster, job)
            {
                window.until = window.until.min(end);
            }
            timeline.book(cluster.nodes, &footprint, window);
        }
    }

    /// False once too many lines of the job's owner have found no nodes.
    pub fn may_try(&self, job: &Job) -> bool {
        // The first test spares the hash.
        self.failures.is_empty()
            || (self.failures.get(&failure_group(job))).is_none_or(|count| *count < FAILURES_LIMIT)
    }

    /// Notes that placement found no nodes for the job.
    pub fn note_failure(&mut self, job: &Job) {
        *self.failures.entry(failure_group(job)).or_default() += 1;
    }

    /// Whether this pass has booked anything, or tried to.
    pub fn has_timeline(&self) -> bool {
        self.schedule.timeline.is_some()
    }

    pub fn plan_count(&self) -> usize {
        self.schedule.plans.len()
    }
}

/// Licenses are not on the timeline. Those that a waiting job needs are kept from the jobs behind
/// it.
impl Planner {
    /// Whether the applicant's licenses are free, beyond those of reservations and of jobs ahead.
    pub fn leaves_licenses_for(&self, cluster: &ClusterView, applicant: Applicant) -> bool {
        let wanted = applicant.licenses();
        if wanted.is_empty() {
            return true;
        }
        let window = Window::lasting(cluster.now, longest_duration_ms(cluster, applicant));
        for license in &cluster.records.licenses {
            if !wanted.iter().any(|wanted| wanted.name == license.name) {
                continue;
            }
            let free = u64::from(license.free());
            let mut needed = license_count(&wanted, &license.name)
                + reservations::reserved_licenses(
                    cluster,
                    applicant.leader(),
                    window,
                    &license.name,
                );
            let mut awaited = self.waiting.awaited_licenses(&license.name, window.until);
            while needed <= free
                && let Some(count) = awaited.next()
            {
                needed += count;
            }
            if needed > free {
                return false;
            }
        }
        true
    }

    /// Keeps the licenses of an applicant that waits from the jobs behind it. If reservations shut
    /// it out, that holds only for the time after them.
    pub fn keep_licenses_for(
        &mut self,
        cluster: &ClusterView,
        applicant: Applicant,
        rank: QueueRank,
    ) {
        let wanted = applicant.licenses();
        if wanted.is_empty() {
            return;
        }
        let from = reservations::shut_out_until(cluster, applicant, &wanted).unwrap_or(cluster.now);
        for license in wanted {
            self.waiting.add_license(rank, from, license);
        }
    }
}

/// Making plans.
impl Planner {
    /// Plans for the best waiting job that has no plan yet, if that is ahead of `ahead_of`. False
    /// if there is no such job, or the policy allows no more plans.
    pub(super) fn plan_next(
        &mut self,
        cluster: &ClusterView,
        queue: &Queue,
        ahead_of: Option<QueueRank>,
    ) -> bool {
        if self.schedule.plans_left == 0 {
            return false;
        }
        let Some(next) = self.waiting.take_unplanned(ahead_of) else {
            return false;
        };
        // A start since it was noted may have taken it out of the queue.
        let Some(line) = queue.line(next.shape) else {
            return true;
        };
        let Some(job) = line.job_at(next.rank) else {
            return true;
        };
        if !cluster.scheduling_policy().deserves_plan(cluster, job.id) {
            return true;
        }
        self.schedule.plans_left -= 1;

        if next.task + 1 < job.count().min(PLANNED_TASKS_LIMIT) {
            self.waiting.add_next_in_line(Unplanned {
                task: next.task + 1,
                ..next
            });
        } else if self.schedule.plans_left > 0
            && let Some(next_in_line) = line.job_after(next.rank)
        {
            self.waiting.add_next_in_line(Unplanned {
                rank: QueueRank::of(cluster, next_in_line),
                task: 0,
                shape: next.shape,
            });
        }

        // An ordinary plan is no later than the promise, and takes its place.
        if self.is_promised_to(job) {
            self.withdraw_promise(cluster);
        }
        let plan = self.book_plan(cluster, queue, next.shape, job, next.task, cluster.now);
        if let Some(plan) = plan
            && next.task == 0
        {
            self.schedule.plans.push((job.id, plan));
        }
        true
    }

    /// Plans for every waiting job ahead of that rank, as far as the policy allows.
    pub(super) fn plan_all_ahead_of(
        &mut self,
        cluster: &ClusterView,
        queue: &Queue,
        rank: QueueRank,
    ) {
        while self.plan_next(cluster, queue, Some(rank)) {}
    }

    /// After a full pass: makes the plans that it did not need, for a forecast.
    pub fn plan_all(&mut self, cluster: &ClusterView, queue: &Queue) -> AllPlans<'_> {
        self.schedule.effort = Effort::allowing(FORECAST_EFFORT);
        while self.plan_next(cluster, queue, None) {}
        AllPlans {
            plans: &self.schedule.plans,
            nodes_looked_at: self.schedule.effort.spent,
        }
    }

    /// Finds the job's earliest plan from `from` on, and books it.
    pub(super) fn book_plan(
        &mut self,
        cluster: &ClusterView,
        queue: &Queue,
        shape: Shape,
        job: &Shared<Job>,
        task: u32,
        from: Timestamp,
    ) -> Option<Plan> {
        let feasibility = queue.line(shape)?.feasibility(cluster)?;
        let known_footprint = match self.kept.get(job, task, feasibility) {
            Some(kept) => kept,
            None => feasibility.footprint.as_ref().ok()?,
        };
        let jobs = ready_components(cluster, job).ok()?;
        let applicant = Applicant::new(&jobs, &feasibility.allowed_partitions);
        let Schedule {
            timeline, effort, ..
        } = &mut self.schedule;
        let timeline = timeline.get_or_insert_with(|| Timeline::new(cluster));
        let plan = earliest_plan(cluster, applicant, known_footprint, timeline, from, effort)?;
        timeline.book(cluster.nodes, &plan.footprint, plan.window);
        if !plan.footprint.is(known_footprint) {
            self.kept.insert(job, task, feasibility, &plan.footprint);
        }
        Some(plan)
    }

    /// The nodes on which jobs ahead are planned to start while the applicant would run. The plans
    /// of jobs that `gives_way` to it are left out.
    pub fn nodes_planned_for_others(
        &mut self,
        cluster: &ClusterView,
        queue: &Queue,
        applicant: Applicant,
        rank: QueueRank,
        gives_way: impl Fn(&Job) -> bool,
    ) -> NodeSet {
        self.plan_all_ahead_of(cluster, queue, rank);
        let window = Window::lasting(cluster.now, shortest_duration_ms(cluster, applicant));
        let promise = match &self.schedule.promise {
            Promise::Booked(id, plan) => Some((id, plan)),
            Promise::None | Promise::Due => None,
        };
        let plans = self.schedule.plans.iter().map(|(id, plan)| (id, plan));
        let mut nodes = Vec::new();
        for (id, plan) in plans.chain(promise) {
            if plan.window.from < window.until
                && *id != applicant.leader().id
                && let Some(job) = cluster.records.jobs.get(id)
                && job.is_pending()
                && !gives_way(job)
            {
                nodes.extend(plan.footprint.node_ids());
            }
        }
        nodes.into_iter().collect()
    }
}
