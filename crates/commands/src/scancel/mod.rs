//! `scancel`: ends or signals jobs, array tasks and steps.
//!
//! The ids and the filtering options make one `JobFilter` (`options.rs`), which `-i` narrows by
//! asking about each job (`confirm.rs`). [`main`] sends the filter with one [`action`]. The
//! controller picks the jobs, and answers with a result for each.

mod confirm;
mod options;

use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Fault, JobAction, JobFilter, JobRef, Reach, Signal};
use slalom_protocol::Acted;
use slalom_protocol::calls;

pub use options::{Options, table};

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (mut options, operands) = table().parse(arguments)?;
    for operand in operands {
        let ids = parse_job_ids(&operand.to_string_lossy())?;
        options.filter.jobs.extend(ids);
    }
    if options.filter == JobFilter::default() {
        return Err(Failure::error("No job identification provided")
            .hint("name jobs by id, or all yours with --me"));
    }
    if options.quiet && options.verbose {
        return Err(Failure::error(
            "don't specify both --verbose (-v) and --quiet (-Q)",
        ));
    }
    let client = connect::client_for(options.clusters.as_deref())?;
    if options.interactive {
        options.filter.jobs = confirm::ask(&client, &options.filter)?;
        if options.filter.jobs.is_empty() {
            return Ok(0);
        }
    }
    options.filter.cancels_cron_jobs = options.cron;
    let action = action(&options);
    let results = client
        .call(calls::act(options.filter.clone(), action.clone()))
        .map_err(|refusal| Failure::refused("Kill job error", &refusal))?;
    if results.is_empty() && options.verbose {
        output::error("No active jobs match ALL job filters");
    }
    let mut status = 0;
    for result in &results {
        status = status.max(report(result, &action, &options));
    }
    Ok(status)
}

fn parse_job_ids(text: &str) -> Result<Vec<JobRef>, Failure> {
    let invalid = || Failure::error(format_args!("Invalid job id {text}"));
    let ids = JobRef::parse_list(text).map_err(|cause| invalid().hint(cause))?;
    // An empty operand, as from an unset shell variable, must not leave the choice of jobs to the
    // other filters alone.
    if ids.is_empty() || ids.iter().any(|id| id.job.0 == 0) {
        return Err(invalid());
    }
    Ok(ids)
}

/// What `--signal`, `--batch` and `--full` ask to be done to each job.
pub fn action(options: &Options) -> JobAction {
    let reach = if options.full {
        Reach::Everything
    } else if options.batch {
        Reach::BatchShell
    } else {
        Reach::Steps
    };
    let signal = options.signal.unwrap_or(Signal::KILL);
    // Slurm's manual says that KILL spares the job, but Slurm cancels it, and scripts count on
    // that.
    if signal == Signal::KILL && reach != Reach::BatchShell {
        return JobAction::Cancel;
    }
    JobAction::Signal { signal, reach }
}

/// Prints what there is to say about one job or step, and returns its exit status.
fn report(result: &Acted, action: &JobAction, options: &Options) -> u8 {
    let id = &result.job;
    let is_step = id.contains('.');
    if options.verbose {
        let kind = if is_step { "step" } else { "job" };
        output::say(match action {
            JobAction::Signal { signal, .. } => format!("Signal {} to {kind} {id}", signal.0),
            _ => format!("Terminating {kind} {id}"),
        });
    }
    let Some(refusal) = &result.refusal else {
        return 0;
    };

    let is_unknown = refusal.fault == Fault::INVALID_JOB;
    let is_gone = is_unknown || refusal.fault == Fault::ALREADY_DONE;
    // A job that is gone is what a cancellation wanted. But a signal that reached nobody is a
    // failure, and so is a step that does not exist.
    let is_harmless = is_gone && *action == JobAction::Cancel && !(is_step && is_unknown);
    if (is_harmless && !options.verbose) || (is_gone && options.quiet) {
        return 0;
    }
    let kind = if is_step { "job step" } else { "job" };
    let failure = Failure::refused(format_args!("Kill job error on {kind} id {id}"), refusal);
    failure.status(if is_harmless { 0 } else { 1 }).report()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(words: &[&str]) -> Options {
        table()
            .parse(words.iter().map(OsString::from).collect())
            .unwrap()
            .0
    }

    #[test]
    fn every_option_of_slurms_has_a_row() {
        slalom_test_data::assert_has_every_option("scancel", &table());
    }

    #[test]
    fn batch_and_full_choose_who_is_signalled() {
        let signal = |name: &str, reach| JobAction::Signal {
            signal: name.parse().unwrap(),
            reach,
        };
        assert_eq!(action(&options(&[])), JobAction::Cancel);
        assert_eq!(action(&options(&["-s", "KILL"])), JobAction::Cancel);
        assert_eq!(action(&options(&["-f"])), JobAction::Cancel);
        assert_eq!(
            action(&options(&["--signal", "USR2"])),
            signal("USR2", Reach::Steps)
        );
        assert_eq!(
            action(&options(&["-bs10"])),
            signal("USR1", Reach::BatchShell)
        );
        assert_eq!(
            action(&options(&["-bf", "-s", "sigterm"])),
            signal("TERM", Reach::Everything)
        );
    }

    #[test]
    fn an_empty_value_never_widens_the_selection() {
        for option in [
            "--account=",
            "--name=",
            "--partition=",
            "--qos=",
            "--reservation=",
            "--wckey=",
        ] {
            assert_ne!(options(&[option]).filter, JobFilter::default(), "{option}");
        }
        for option in ["--nodelist=", "--state=", "--user="] {
            assert!(table().parse(vec![option.into()]).is_err(), "{option}");
        }
        assert!(parse_job_ids("").is_err());
    }
}
