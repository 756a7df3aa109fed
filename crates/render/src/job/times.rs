//! When a job starts and ends, and how long it has run.

use slalom_model::{JobState, KeptOption, Timestamp, duration};

use super::JobView;

impl JobView<'_> {
    /// Actual or expected. A job that ended in the queue starts as it ends.
    pub fn start(self) -> Option<Timestamp> {
        match &self.job.state {
            JobState::Pending { expected_start, .. } => {
                let planned = expected_start.as_ref().and_then(|planned| planned.at);
                planned.or(self
                    .job
                    .eligible_at
                    .filter(|at| *at > self.context.clock.now))
            }
            _ => self
                .job
                .run()
                .map(|run| run.started_at)
                .or(self.job.outcome().map(|outcome| outcome.at)),
        }
    }

    /// Actual or expected.
    pub fn end(self) -> Option<Timestamp> {
        match (self.job.outcome(), self.job.run()) {
            (Some(outcome), _) => Some(outcome.at),
            (None, Some(run)) => run.limit_reached_at(self.job.time_limit),
            (None, None) => Some(self.start()?.plus_seconds(self.job.time_limit.seconds()?)),
        }
    }

    /// The last time that the scheduler is known to have decided about it.
    pub fn evaluated_at(self) -> Timestamp {
        self.job
            .run()
            .map_or(self.job.submitted_at, |run| run.started_at)
    }

    /// When it was last suspended or resumed.
    pub fn suspended_at(self) -> Option<Timestamp> {
        let run = self.job.run()?;
        run.suspended_since.or(run.resumed_at)
    }

    pub fn preempted_at(self) -> Option<Timestamp> {
        Some(self.job.run()?.preemption?.at)
    }

    pub fn elapsed_seconds(self) -> i64 {
        self.job.elapsed_seconds(self.context.clock.now)
    }

    pub fn seconds_before_suspension(self) -> i64 {
        match (self.job.run(), self.suspended_at()) {
            (Some(run), Some(at)) => run.elapsed_seconds(at),
            _ => 0,
        }
    }

    pub fn boot_delay_seconds(self) -> i64 {
        let typed = self.kept(KeptOption::BootDelay);
        let seconds = typed.and_then(|text| duration::parse_seconds(text).ok()?);
        seconds.unwrap_or(0)
    }

    pub fn switch_wait_seconds(self) -> i64 {
        self.resources()
            .switches
            .and_then(|limit| limit.wait_seconds)
            .map_or(0, i64::from)
    }
}
