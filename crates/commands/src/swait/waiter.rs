//! Waits for one job after another, within one timeout for them all.

use std::time::{Duration, Instant};

use slalom_client::Client;
use slalom_console::{Failure, output};
use slalom_model::{JobFilter, JobId, JobKind, JobRef, Phase, StepId};
use slalom_protocol::calls;

use super::Options;
use super::progress_bar::ProgressBar;
use crate::progress_watcher::ProgressWatcher;

const FIRST_POLL_INTERVAL: Duration = Duration::from_millis(5);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(200);

pub enum WaitEnd {
    /// With the job's exit status, or the worst of an array's.
    Ended(u8),
    TimedOut,
}

pub struct Waiter<'a> {
    client: Client,
    options: &'a Options,
    started_at: Instant,
}

/// The job in which this process runs, if any.
pub fn enclosing_job() -> Option<JobId> {
    number_in_variable("SLURM_JOB_ID").map(JobId)
}

fn number_in_variable(name: &str) -> Option<u32> {
    std::env::var(name).ok()?.parse().ok()
}

impl<'a> Waiter<'a> {
    pub fn new(client: Client, options: &'a Options) -> Self {
        Self {
            client,
            options,
            started_at: Instant::now(),
        }
    }

    pub fn wait(&self, name: &JobRef) -> Result<WaitEnd, Failure> {
        if let Some(job) = self.job_that_cannot_end(name)? {
            self.say_verbose(format_args!("waiting for the steps of job {name}"));
            self.wait_for_steps(job)
        } else {
            self.say_verbose(format_args!("waiting for job {name}"));
            self.wait_for_end(name)
        }
    }

    /// The named job, if it would never end while swait waits: it is the job in which swait runs,
    /// or an allocation from `salloc --no-shell`.
    fn job_that_cannot_end(&self, name: &JobRef) -> Result<Option<JobId>, Failure> {
        let filter = JobFilter {
            phases: vec![Phase::Running],
            ..JobFilter::of(name.clone())
        };
        let running = self.client.call(calls::jobs(filter, false))?.jobs;
        let enclosing = enclosing_job();
        let job = running
            .iter()
            .find(|job| Some(job.id) == enclosing || job.request.kind == JobKind::Detached);
        Ok(job.map(|job| job.id))
    }

    fn wait_for_end(&self, name: &JobRef) -> Result<WaitEnd, Failure> {
        let watcher = ProgressWatcher::start(&self.client, name.clone());
        let mut bar = ProgressBar::new(self.options.quiet);
        let end = loop {
            let update = watcher
                .next(self.time_left())
                .map_err(|refusal| Failure::refused(format_args!("job {name}"), &refusal))?;
            let Some(progress) = update else {
                return Ok(WaitEnd::TimedOut);
            };
            bar.draw(&progress);
            if progress.is_over() {
                break progress;
            }
        };
        drop(bar);

        let has_failed = end.failed > 0;
        if has_failed && !self.options.quiet {
            output::hint(format_args!(
                "job {name} did not succeed; `slalom why {name}` says why"
            ));
        }
        let status = end.worst_exit.shell_status().max(has_failed.into());
        Ok(WaitEnd::Ended(status))
    }

    /// This polls, because the controller reports a step's end only to the step's srun.
    fn wait_for_steps(&self, job: JobId) -> Result<WaitEnd, Failure> {
        let mut interval = FIRST_POLL_INTERVAL;
        while self.has_other_running_step(job)? {
            if self.time_left().is_zero() {
                return Ok(WaitEnd::TimedOut);
            }
            std::thread::sleep(interval.min(self.time_left()));
            interval = (interval * 2).min(MAX_POLL_INTERVAL);
        }
        Ok(WaitEnd::Ended(0))
    }

    /// Only srun's steps count, and not the one in which swait itself runs.
    fn has_other_running_step(&self, job: JobId) -> Result<bool, Failure> {
        let enclosing_step = if enclosing_job() == Some(job) {
            number_in_variable("SLURM_STEP_ID")
        } else {
            None
        };
        let listing = self.client.call(calls::jobs(JobFilter::of(job), true))?;
        Ok(listing.steps.iter().any(|step| {
            let StepId::Numbered(number) = step.key.step else {
                return false;
            };
            step.key.attempt.job == job && step.outcome.is_none() && Some(number) != enclosing_step
        }))
    }

    fn time_left(&self) -> Duration {
        if self.options.timeout_seconds == 0 {
            return Duration::MAX;
        }
        let timeout = Duration::from_secs(self.options.timeout_seconds.into());
        timeout.saturating_sub(self.started_at.elapsed())
    }

    fn say_verbose(&self, text: impl std::fmt::Display) {
        if self.options.verbose {
            output::say(text);
        }
    }
}
