//! scancel: ends or signals jobs, array tasks and steps.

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
        options
            .filter
            .jobs
            .extend(job_ids(&operand.to_string_lossy())?);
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
    Ok(results
        .iter()
        .map(|result| report(result, &action, &options))
        .max()
        .unwrap_or(0))
}

fn job_ids(text: &str) -> Result<Vec<JobRef>, Failure> {
    let invalid = || Failure::error(format_args!("Invalid job id {text}"));
    let ids = JobRef::parse_list(text).map_err(|cause| invalid().hint(cause))?;
    // An empty operand must not leave the other filters to choose alone.
    if ids.is_empty() || ids.iter().any(|id| id.job.0 == 0) {
        Err(invalid())
    } else {
        Ok(ids)
    }
}

pub fn action(options: &Options) -> JobAction {
    let reach = match (options.full, options.batch) {
        (true, _) => Reach::Everything,
        (false, true) => Reach::BatchShell,
        (false, false) => Reach::Steps,
    };
    match (options.signal, reach) {
        // Slurm's manual says that KILL spares the job, but Slurm cancels it, and scripts count on that.
        (None | Some(Signal::KILL), Reach::Steps | Reach::Everything) => JobAction::Cancel,
        (signal, reach) => JobAction::Signal {
            signal: signal.unwrap_or(Signal::KILL),
            reach,
        },
    }
}

/// Prints what there is to say about one job, and gives its exit status.
fn report(result: &Acted, action: &JobAction, options: &Options) -> u8 {
    let is_step = result.job.contains('.');
    let kind = if is_step { "step" } else { "job" };
    match action {
        _ if !options.verbose => {}
        JobAction::Signal { signal, .. } => {
            output::say(format_args!("Signal {} to {kind} {}", signal.0, result.job))
        }
        _ => output::say(format_args!("Terminating {kind} {}", result.job)),
    }
    let Some(refusal) = &result.refusal else {
        return 0;
    };
    let is_gone = [Fault::INVALID_JOB, Fault::ALREADY_DONE].contains(&refusal.fault);
    // A job that is gone is what a cancellation wanted, but a signal that reached nobody is a failure.
    let is_harmless = is_gone
        && *action == JobAction::Cancel
        && !(is_step && refusal.fault == Fault::INVALID_JOB);
    if (is_harmless && !options.verbose) || (is_gone && options.quiet) {
        return 0;
    }
    let doing = format!(
        "Kill job error on job {}id {}",
        if is_step { "step " } else { "" },
        result.job
    );
    Failure::refused(doing, refusal)
        .status((!is_harmless).into())
        .report()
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
        assert!(job_ids("").is_err());
    }
}
