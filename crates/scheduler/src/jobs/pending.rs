//! Works out what, besides resources, keeps a pending job waiting. A job with no such reason is in the queue.

use slalom_model::{
    Ending, Job, JobState, MailEvents, Outcome, PendingReason, PlannedStart, Shared,
};

use crate::Scheduler;

impl Scheduler {
    pub(crate) fn settle_stale(&mut self) {
        while let Some(id) = self.stale.pop_first() {
            self.keep_together(id);
            let Some(job) = self
                .view
                .jobs
                .get(&id)
                .filter(|job| job.is_pending())
                .cloned()
            else {
                continue;
            };
            let settled = self.settled(job.clone());
            if !settled.is(&job) {
                self.put_settled(settled, job.awaited.is_hopeless());
            }
        }
    }

    /// `put` for a pending job that has been changed.
    pub(crate) fn put_pending(&mut self, job: Shared<Job>) {
        let was_hopeless = job.awaited.is_hopeless();
        self.put_settled(self.settled(job), was_hopeless);
    }

    fn put_settled(&mut self, job: Shared<Job>, was_hopeless: bool) {
        self.put(job.clone());
        if job.awaited.is_hopeless() && !was_hopeless {
            self.mail(&job, MailEvents::INVALID_DEPEND);
            if job
                .spec
                .kill_on_invalid_dependency
                .unwrap_or(self.policy.kill_invalid_dependency)
            {
                self.stop(job, Outcome::new(Ending::DependencyFailed, self.now), false);
            }
        }
    }

    /// The very same record if nothing has changed.
    pub(crate) fn settled(&self, mut job: Shared<Job>) -> Shared<Job> {
        if let Some(awaited) = self.review_dependency(&job) {
            job.edit().awaited = awaited;
        }
        self.outlive_reservation(&mut job);
        self.take_array_throttle(&mut job);
        let reason = self.reason_to_wait(&job).unwrap_or_default();
        let begin = job
            .spec
            .begin
            .filter(|begin| *begin > self.now)
            .max(self.reserved_start(&job));
        let eligible_at = match job.hold.is_none() && job.awaited.is_met() {
            true => begin
                .or(job.eligible_at.filter(|at| *at <= self.now))
                .or(Some(self.now)),
            false => None,
        };
        let expected_start = begin
            .filter(|_| eligible_at.is_some())
            .map(|at| PlannedStart {
                at: Some(at),
                nodes: None,
            });
        let state = JobState::Pending {
            reason,
            expected_start,
        };
        if (&state, eligible_at) != (&job.state, job.eligible_at) {
            let changed = job.edit();
            (changed.state, changed.eligible_at) = (state, eligible_at);
        }
        job
    }

    fn reason_to_wait(&self, job: &Job) -> Option<PendingReason> {
        if let Some(hold) = job.hold {
            Some(PendingReason::Held(hold))
        } else if job.awaited.is_hopeless() {
            Some(PendingReason::DependencyNeverSatisfied)
        } else if !job.awaited.is_met() {
            Some(PendingReason::Dependency)
        } else if job.spec.begin.is_some_and(|begin| begin > self.now) {
            Some(PendingReason::BeginTime)
        } else if self.reserved_start(job).is_some() {
            Some(PendingReason::Reservation)
        } else if self.is_throttled(job) {
            Some(PendingReason::ArrayTaskLimit)
        } else if self
            .view
            .lacking_license(&job.admitted().resources.licenses)
            .is_some()
        {
            Some(PendingReason::Licenses)
        } else {
            self.open_partitions(job).err()
        }
    }
}
