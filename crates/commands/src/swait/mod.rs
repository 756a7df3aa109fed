//! swait: waits for jobs to end or, inside a job, for its steps.
//!
//! Slurm's swait only ever waits for steps. That is kept wherever the job itself would never end meanwhile: for the
//! caller's own job, and for an allocation that nothing is attached to.

mod progress_bar;

use std::ffi::OsString;
use std::time::{Duration, Instant};

use slalom_client::Client;
use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{JobFilter, JobId, JobKind, JobRef, Step, StepId};
use slalom_options::{Operands, Table, flag, set, standard, valued};
use slalom_protocol::calls;

use crate::progress_watcher::Watch;
use progress_bar::Bar;

/// Apart from 1, which means that the time ran out.
const ERROR_STATUS: u8 = 2;
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Options {
    timeout_seconds: u32,
    status: bool,
    quiet: bool,
    verbose: bool,
}

pub fn table() -> Table<Options> {
    let rows = [
        valued(
            "timeout",
            "SECONDS",
            "give up after this long, with status 1; 0 never does",
            |options: &mut Options, given| set(&mut options.timeout_seconds, given.parse()?),
        ),
        flag(
            "status",
            "exit with the worst status of the jobs, rather than 0",
            |options: &mut Options, _| set(&mut options.status, true),
        ),
        flag(
            "quiet",
            "no progress bar and no hints",
            |options: &mut Options, _| set(&mut options.quiet, true),
        )
        .short('Q'),
        flag(
            "verbose",
            "say what is waited for",
            |options: &mut Options, _| set(&mut options.verbose, true),
        )
        .short('v'),
    ];
    Table {
        usage: "[OPTIONS] [JOB[_TASKS]...]",
        summary: "Waits until jobs or arrays have ended. Inside a job, and with no id, it waits for that job's steps.",
        examples: &[
            "swait --status 12 && echo all succeeded",
            "swait --timeout=600 13_4",
        ],
        operands: Operands::Mixed,
        misuse_status: ERROR_STATUS,
        rows: rows.into_iter().chain(standard(true)).collect(),
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    run(arguments).map_err(|failure| {
        if failure.status == 0 {
            failure
        } else {
            failure.status(ERROR_STATUS)
        }
    })
}

fn run(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    if options.quiet && options.verbose {
        return Err(Failure::error("--quiet and --verbose exclude each other"));
    }
    let own = variable("SLURM_JOB_ID").map(JobId);
    let mut names = Vec::new();
    for operand in operands {
        names.extend(job_ids(&operand.to_string_lossy())?);
    }
    if names.is_empty() {
        names.push(
            own.ok_or_else(|| {
                Failure::error("no job to wait for").hint("outside a job, name one")
            })?
            .into(),
        );
    }
    let waiter = Waiter {
        client: connect::client()?,
        options,
        began: Instant::now(),
    };
    let mut worst = 0;
    for name in names {
        let Some(status) = waiter.wait(&name, own)? else {
            output::error(format_args!(
                "job {name} is still going after {} seconds",
                waiter.options.timeout_seconds
            ));
            return Ok(1);
        };
        worst = worst.max(status);
    }
    Ok(if waiter.options.status { worst } else { 0 })
}

fn variable(name: &str) -> Option<u32> {
    std::env::var(name).ok()?.parse().ok()
}

fn job_ids(text: &str) -> Result<Vec<JobRef>, Failure> {
    let invalid = || Failure::error(format_args!("Invalid job id {text}"));
    let ids = JobRef::parse_list(text).map_err(|cause| invalid().hint(cause))?;
    if ids.is_empty() || ids.iter().any(|id| id.step.is_some()) {
        Err(invalid())
    } else {
        Ok(ids)
    }
}

struct Waiter {
    client: Client,
    options: Options,
    began: Instant,
}

impl Waiter {
    /// The job's exit status, or `None` if the time ran out.
    fn wait(&self, name: &JobRef, own: Option<JobId>) -> Result<Option<u8>, Failure> {
        let running = JobFilter {
            phases: vec![slalom_model::Phase::Running],
            ..JobFilter::of(name.clone())
        };
        let running = self.client.call(calls::jobs(running, false))?.jobs;
        let endless = running
            .iter()
            .find(|job| Some(job.id) == own || job.spec.kind == JobKind::Detached);
        if self.options.verbose {
            output::say(format_args!(
                "waiting for {}job {name}",
                endless.map_or("", |_| "the steps of ")
            ));
        }
        match endless {
            Some(job) => self.wait_for_steps(
                job.id,
                variable("SLURM_STEP_ID").filter(|_| Some(job.id) == own),
            ),
            None => self.wait_for_end(name),
        }
    }

    fn time_left(&self) -> Duration {
        match self.options.timeout_seconds {
            0 => Duration::MAX,
            seconds => Duration::from_secs(seconds.into()).saturating_sub(self.began.elapsed()),
        }
    }

    fn wait_for_end(&self, name: &JobRef) -> Result<Option<u8>, Failure> {
        let (watch, mut bar) = (
            Watch::start(&self.client, name.clone()),
            Bar::new(self.options.quiet),
        );
        let refused = |refusal| Failure::refused(format_args!("job {name}"), &refusal);
        while let Some(progress) = watch.next(self.time_left()).map_err(refused)? {
            bar.draw(&progress);
            if progress.is_over() {
                drop(bar);
                if progress.failed > 0 && !self.options.quiet {
                    output::hint(format_args!(
                        "job {name} did not succeed; `slalom why {name}` says why"
                    ));
                }
                return Ok(Some(
                    progress
                        .worst_exit
                        .shell_status()
                        .max((progress.failed > 0).into()),
                ));
            }
        }
        Ok(None)
    }

    /// The controller reports a step's end only to its srun, so this asks until there is none.
    fn wait_for_steps(&self, job: JobId, own_step: Option<u32>) -> Result<Option<u8>, Failure> {
        let is_awaited = |step: &Step| {
            let is_another =
                matches!(step.key.step, StepId::Numbered(number) if Some(number) != own_step);
            is_another && step.key.attempt.job == job && step.outcome.is_none()
        };
        let mut pause = Duration::from_millis(5);
        while self
            .client
            .call(calls::jobs(JobFilter::of(job), true))?
            .steps
            .iter()
            .any(|step| is_awaited(step))
        {
            if self.time_left().is_zero() {
                return Ok(None);
            }
            std::thread::sleep(pause.min(self.time_left()));
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        Ok(Some(0))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_option_of_slurms_has_a_row() {
        slalom_test_data::assert_has_every_option("swait", &super::table());
    }
}
