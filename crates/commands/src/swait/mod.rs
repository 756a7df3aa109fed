//! `swait`: waits for jobs to end or, inside a job, for its steps.
//!
//! Slurm's swait only ever waits for steps. This one does so where the job itself could never end
//! meanwhile, and otherwise waits for the job. [`main`] reads the ids, `waiter.rs` waits for each,
//! and `progress_bar.rs` shows how far an array has got.

mod progress_bar;
mod waiter;

use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::JobRef;
use slalom_options::{Operands, Table, flag, set, standard, valued};

use self::waiter::{WaitEnd, Waiter, enclosing_job};

const TIMEOUT_STATUS: u8 = 1;
/// For every other failure of swait itself.
const ERROR_STATUS: u8 = 2;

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
        summary: "Waits until jobs or arrays have ended. Inside a job, and with no id, it \
                  waits for that job's steps.",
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
        // Status 0 is the end of `--help` or `--version`.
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
    let names = jobs_to_wait_for(&operands)?;
    let waiter = Waiter::new(connect::client()?, &options);
    let mut worst_status = 0;
    for name in names {
        match waiter.wait(&name)? {
            WaitEnd::Ended(status) => worst_status = worst_status.max(status),
            WaitEnd::TimedOut => {
                let seconds = options.timeout_seconds;
                output::error(format_args!(
                    "job {name} is still going after {seconds} seconds"
                ));
                return Ok(TIMEOUT_STATUS);
            }
        }
    }
    Ok(if options.status { worst_status } else { 0 })
}

/// The jobs that the operands name, or else the job in which swait runs.
fn jobs_to_wait_for(operands: &[OsString]) -> Result<Vec<JobRef>, Failure> {
    if operands.is_empty() {
        let Some(job) = enclosing_job() else {
            return Err(Failure::error("no job to wait for").hint("outside a job, name one"));
        };
        return Ok(vec![job.into()]);
    }
    let mut names = Vec::new();
    for operand in operands {
        names.extend(parse_job_ids(&operand.to_string_lossy())?);
    }
    Ok(names)
}

fn parse_job_ids(text: &str) -> Result<Vec<JobRef>, Failure> {
    let invalid = || Failure::error(format_args!("Invalid job id {text}"));
    let ids = JobRef::parse_list(text).map_err(|cause| invalid().hint(cause))?;
    if ids.is_empty() || ids.iter().any(|id| id.step.is_some()) {
        return Err(invalid());
    }
    Ok(ids)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_option_of_slurms_has_a_row() {
        slalom_test_data::assert_has_every_option("swait", &super::table());
    }
}
