//! Works out what keeps a pending job waiting, other than resources. A job with no such reason is
//! in the queue.
//!
//! An event does not do this itself. It marks the jobs that it concerns as *stale*, and those are
//! reviewed before the next scheduling pass, so a job is reviewed once however many events concern
//! it.

use slalom_model::{
    Ending, Job, JobState, MailEvents, Obstacle, Outcome, PendingReason, PlannedStart, Shared,
};

use crate::{Scheduler, reservations};

impl Scheduler {
    /// Reviews every stale job. That can make others stale, as when a job is cancelled because its
    /// dependency has failed, and those are reviewed too.
    pub(crate) fn review_stale_jobs(&mut self) {
        loop {
            let decided = self
                .dependencies
                .check_due_conditions(&self.records, self.now);
            self.stale.extend(decided);
            let Some(id) = self.stale.pop_first() else {
                return;
            };
            self.keep_together(id);
            let Some(job) = self.records.jobs.get(&id).cloned() else {
                continue;
            };
            if !job.is_pending() {
                continue;
            }
            let reviewed = self.reviewed(job.clone());
            if !reviewed.is(&job) {
                self.put_reviewed(reviewed, job.awaited.is_hopeless());
            }
        }
    }

    /// `put` for a pending job that has been changed.
    pub(crate) fn put_pending(&mut self, job: Shared<Job>) {
        let was_hopeless = job.awaited.is_hopeless();
        self.put_reviewed(self.reviewed(job), was_hopeless);
    }

    fn put_reviewed(&mut self, job: Shared<Job>, was_hopeless: bool) {
        self.put(job.clone());
        if was_hopeless || !job.awaited.is_hopeless() {
            return;
        }
        self.mail(&job, MailEvents::INVALID_DEPEND);
        let asked = job.request.kill_on_invalid_dependency;
        if asked.unwrap_or(self.policy.kill_invalid_dependency) {
            let outcome = Outcome::new(Ending::DependencyFailed, self.now);
            self.stop(job, outcome, false);
        }
    }

    /// The job with its dependency, its reason to wait and its eligible time brought up to date.
    /// It is the very same record if nothing has changed.
    pub(crate) fn reviewed(&self, mut job: Shared<Job>) -> Shared<Job> {
        if let Some(awaited) = self.dependencies.review(&job, &self.records, self.now) {
            job.edit().awaited = awaited;
        }
        reservations::leave_ended_reservation(&self.cluster(), &mut job);

        let asked_begin = job.request.begin.filter(|begin| *begin > self.now);
        let begin = asked_begin.max(reservations::job_waits_until(&self.cluster(), &job));
        let mut eligible_at = None;
        let mut expected_start = None;
        if job.hold.is_none() && job.awaited.is_met() {
            let eligible_since = job.eligible_at.filter(|at| *at <= self.now);
            eligible_at = Some(begin.or(eligible_since).unwrap_or(self.now));
            expected_start = begin.map(|at| PlannedStart {
                at: Some(at),
                nodes: None,
            });
        }
        let state = JobState::Pending {
            reason: self.reason_to_wait(&job),
            expected_start,
        };
        if state != job.state || eligible_at != job.eligible_at {
            let former_obstacle = job.pending_reason().and_then(Obstacle::of);
            let changed = job.edit();
            changed.accounting.waited_for = former_obstacle.or(changed.accounting.waited_for);
            changed.state = state;
            changed.eligible_at = eligible_at;
        }
        job
    }

    /// The first reason that applies, or [`PendingReason::None`].
    fn reason_to_wait(&self, job: &Job) -> PendingReason {
        if let Some(hold) = job.hold {
            return PendingReason::Held(hold);
        }
        if job.awaited.is_hopeless() {
            return PendingReason::DependencyNeverSatisfied;
        }
        if !job.awaited.is_met() {
            return PendingReason::Dependency;
        }
        if job.request.begin.is_some_and(|begin| begin > self.now) {
            return PendingReason::BeginTime;
        }
        if reservations::job_waits_until(&self.cluster(), job).is_some() {
            return PendingReason::Reservation;
        }
        let licenses = &job.admitted.resources.licenses;
        if self.records.lacking_license(licenses).is_some() {
            return PendingReason::Licenses;
        }
        if let Err(reason) = self.cluster().open_partitions(job) {
            return reason;
        }
        if self.throttled_tasks.defers(job, &self.records.arrays) {
            return PendingReason::ArrayTaskLimit;
        }
        PendingReason::None
    }
}
