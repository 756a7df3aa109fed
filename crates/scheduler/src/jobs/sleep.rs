//! Counts the time for which a one-machine cluster slept, as a laptop does, as a suspension of its
//! running jobs.

use slalom_model::{Job, JobState, Run, Shared, Timestamp};

use crate::Scheduler;

impl Scheduler {
    /// The machine has slept for `seconds` since the last batch.
    ///
    /// Call it before [`Self::advance`] to the same `now`, which would end the jobs that slept past
    /// their limits.
    pub fn count_sleep(&mut self, seconds: i64, now: Timestamp) {
        // A job that was suspended anyway has lost no more time.
        let mut sleepers: Vec<(Shared<Job>, Run)> = Vec::new();
        for job in self.records.jobs.values() {
            if let JobState::Running { run } = &job.state
                && run.suspended_since.is_none()
            {
                sleepers.push((job.clone(), Run::clone(run)));
            }
        }

        // The sleep is taken to have begun at the last batch. Suspending the jobs then stops their
        // accounts from being charged for it.
        for (job, run) in &sleepers {
            let mut suspended = run.clone();
            suspended.suspended_since = Some(self.now);
            self.put_running(job.clone(), suspended);
        }
        self.now = self.now.plus_seconds(seconds).min(now).max(self.now);
        for (job, mut run) in sleepers {
            let steps: Vec<_> = self
                .records
                .steps_of(job.current_attempt())
                .cloned()
                .collect();
            for mut step in steps {
                step.edit().suspended_seconds += seconds;
                self.put_step(step);
            }
            run.suspended_seconds += seconds;
            self.put_running(job, run);
        }
    }
}
