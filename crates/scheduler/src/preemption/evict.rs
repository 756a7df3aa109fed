//! Ends a victim: at once, or when its grace time is over.

use slalom_model::{
    Ending, Job, JobId, JobState, Outcome, PreemptMode, Preemption, Reach, Run, Shared, Signal,
    Timestamp,
};

use super::candidates::Victim;
use super::rules::grace_seconds;
use crate::Scheduler;

/// When a job will be ended whatever its time limit, and even if it is suspended: at the end of its
/// grace time or of its reservation.
pub(crate) fn cut_off_time(run: &Run) -> Option<Timestamp> {
    let ends = run.grace_ends_at().into_iter();
    ends.chain(run.reservation_ends_at).min()
}

/// If the job has been told to leave: the outcome that replaces `outcome`, and whether the job is
/// to be requeued.
pub(crate) fn as_victim(run: &Run, outcome: &Outcome) -> Option<(Outcome, bool)> {
    let preemption = run.preemption?;
    if preemption.mode == PreemptMode::Suspend {
        return None;
    }
    let outcome = Outcome {
        ending: Ending::Preempted,
        explanation: Some(format!("it made way for job {}", preemption.by)),
        ..*outcome
    };
    Some((outcome, preemption.mode == PreemptMode::Requeue))
}

impl Scheduler {
    /// Ends the victim, or warns its tasks that its grace time has begun.
    pub(crate) fn evict(&mut self, victim: &Victim, by: JobId) {
        let cluster = self.cluster();
        let grace_of = |job: &Shared<Job>| {
            if victim.is_borrower {
                return job.notice_seconds();
            }
            Some(grace_seconds(&cluster, job, job.run()?))
        };
        let sends_user_signal = self.policy.preemption.sends_user_signal || victim.is_borrower;
        let longest_grace = victim.components().iter().filter_map(grace_of).max();
        let preemption = Preemption {
            mode: victim.mode,
            by,
            at: self.now,
            until: Some(self.now.plus_seconds(longest_grace.unwrap_or(0).into())),
        };
        for component in victim.components() {
            self.evict_component(component.id, preemption, sends_user_signal);
        }
    }

    fn evict_component(&mut self, id: JobId, preemption: Preemption, sends_user_signal: bool) {
        let mut job = self.records.jobs[&id].clone();
        let has_warning = sends_user_signal && job.request.warning.is_some();
        let JobState::Running { run } = &mut job.edit().state else {
            return;
        };
        // One that was suspended by preemption stays suspended, and no longer waits for its CPUs.
        run.has_lent_cpus |= run.is_displaced();
        run.preemption = Some(preemption);
        let is_suspended = run.suspended_since.is_some();
        let sends_warning = has_warning && !run.warned;
        run.warned |= sends_warning;
        self.put(job.clone());

        if sends_warning {
            self.send_warning(&job);
        }
        let has_ended = self.cut_off_if_due(&job);
        if !has_ended && !is_suspended && !sends_warning {
            self.signal_job(&job, None, Signal::CONT, Reach::Steps);
            self.signal_job(&job, None, Signal::TERM, Reach::Steps);
        }
    }

    /// Ends a job whose grace time or reservation is over. True if it did.
    pub(crate) fn cut_off_if_due(&mut self, job: &Shared<Job>) -> bool {
        let JobState::Running { run } = &job.state else {
            return false;
        };
        if cut_off_time(run).is_none_or(|at| at > self.now) {
            return false;
        }
        let reservation = job.admitted.reservation.as_ref();
        let timed_out = Outcome {
            explanation: reservation.map(|name| format!("its reservation {name:?} was over")),
            ..Outcome::new(Ending::TimedOut, self.now)
        };
        let (outcome, requeue) = as_victim(run, &timed_out).unwrap_or((timed_out, false));
        self.stop(job.clone(), outcome, requeue);
        true
    }
}
