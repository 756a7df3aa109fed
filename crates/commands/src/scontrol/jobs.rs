//! The verbs that act on jobs, such as `hold`, `requeue` and `top`.
//!
//! Most turn their words into job filters, send each with one `JobAction`, and report the
//! controller's result for each job.

use std::ops::ControlFlow;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{
    Fault, JobAction, JobFilter, JobRef, JobState, Phase, Refusal, duration, hostlist,
};
use slalom_protocol::{Acted, calls};
use slalom_render::time::Clock;

use super::assignment::Assignment;
use super::options::Options;

/// For a verb whose words only name jobs.
pub fn act(options: &Options, words: &[String], action: JobAction) -> Result<u8, Failure> {
    act_on(options, filters(words)?, &action)
}

/// `requeue` and `requeuehold`. The word `Incomplete` leaves out jobs that have ended.
pub fn requeue(options: &Options, words: &[String], hold: bool) -> Result<u8, Failure> {
    let mut special_exit = false;
    let mut only_incomplete = false;
    let mut job_words = Vec::new();
    for word in words {
        if word.eq_ignore_ascii_case("State=SpecialExit") || word.eq_ignore_ascii_case("State=SE") {
            special_exit = true;
        } else if word.eq_ignore_ascii_case("incomplete") {
            only_incomplete = true;
        } else {
            job_words.push(word.clone());
        }
    }
    if job_words.is_empty() {
        return Err(Failure::bare("too few arguments for keyword:requeue"));
    }
    let mut filters = filters(&job_words)?;
    if only_incomplete {
        for filter in &mut filters {
            filter.phases = vec![Phase::Running, Phase::Suspended];
        }
    }
    let hold = hold || special_exit;
    act_on(options, filters, &JobAction::Requeue { hold, special_exit })
}

pub fn top(options: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let ids = job_ids(&words[0])?;
    // From last to first, so that the first ends up on top.
    let filters = ids.into_iter().rev().map(JobFilter::of);
    act_on(options, filters, &JobAction::Top)
}

pub fn notify(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let filter = JobFilter::of(job_id(&words[0])?);
    let message = words[1..].join(" ");
    for result in send_action(filter, JobAction::Notify(message))? {
        if let Some(refusal) = &result.refusal {
            return Err(Failure::refused_bare("job notify failure", refusal));
        }
    }
    Ok(0)
}

/// `wait_job`.
pub fn wait_until_running(options: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let job = job_id(&words[0])?;
    let result = connect::client()?.follow(calls::wait(job.clone()), |progress| {
        if progress.running > 0 || progress.is_over() {
            ControlFlow::Break(progress)
        } else {
            ControlFlow::Continue(())
        }
    });
    let progress = result.map_err(|refusal| {
        let cause = refusal.hint.clone().unwrap_or_else(|| refusal.to_string());
        Failure::bare(format_args!("scontrol: Problem running job {job}")).hint(cause)
    })?;
    if progress.running == 0 {
        let line = format!("scontrol: Job {job} no longer running");
        return Err(Failure::bare(line));
    }
    if !options.style.quiet {
        output::say(format_args!("Nodes are ready for job {job}"));
    }
    Ok(0)
}

/// `completing`.
pub fn list_completing(_: &mut Options, _: &[String]) -> Result<u8, Failure> {
    let filter = JobFilter {
        phases: vec![Phase::Completing],
        ..JobFilter::default()
    };
    let clock = Clock::read();
    let listing = connect::client()?.call(calls::jobs(filter, false))?;
    for job in &listing.jobs {
        let JobState::Completing { outcome, .. } = &job.state else {
            continue;
        };
        let nodes = hostlist::fold(listing.completing_on.get(&job.id).into_iter().flatten());
        output::line(format_args!(
            "JobId={} EndTime={} CompletingTime={} Nodes(COMPLETING)={nodes} ",
            job.id,
            clock.show(outcome.at),
            duration::long(clock.now.seconds() - outcome.at.seconds()),
        ));
    }
    Ok(0)
}

/// Parses a list of job ids. It refuses an empty list, because a filter without ids means all jobs.
pub fn job_ids(text: &str) -> Result<Vec<JobRef>, Failure> {
    let invalid = || Failure::bare(format_args!("{} for job {text}", Fault::INVALID_JOB));
    let ids = JobRef::parse_list(text).map_err(|cause| invalid().hint(cause))?;
    if ids.is_empty() || ids.iter().any(|id| id.step.is_some()) {
        return Err(invalid());
    }
    Ok(ids)
}

pub fn job_id(text: &str) -> Result<JobRef, Failure> {
    match &job_ids(text)?[..] {
        [id] => Ok(id.clone()),
        _ => Err(Failure::error(format_args!("{text} is more than one job"))),
    }
}

/// A filter for the words that are ids (`12,13` or `JobId=12`), and another for those that are
/// names (`JobName=x`). A single filter would pick only the jobs that match both.
fn filters(words: &[String]) -> Result<Vec<JobFilter>, Failure> {
    let mut by_id = JobFilter::default();
    let mut by_name = JobFilter::default();
    for word in words {
        let assignment = Assignment::of(word);
        let has_key = |key, shortest| word.contains('=') && assignment.is(key, shortest);
        if has_key("JobId", 3) {
            by_id.jobs.extend(job_ids(assignment.value)?);
        } else if has_key("JobName", 4) || has_key("Name", 4) {
            by_name.names.push(assignment.value.to_owned());
        } else {
            by_id.jobs.extend(job_ids(word)?);
        }
    }
    let mut filters = vec![by_id, by_name];
    filters.retain(|filter| *filter != JobFilter::default());
    Ok(filters)
}

/// Sends the action for each filter in turn, prints the results, and returns the worst status.
pub fn act_on(
    options: &Options,
    filters: impl IntoIterator<Item = JobFilter>,
    action: &JobAction,
) -> Result<u8, Failure> {
    let mut status = 0;
    for filter in filters {
        let names = filter.names.join(" or ");
        let results = send_action(filter, action.clone())?;
        if results.is_empty() && !names.is_empty() && !options.style.quiet {
            output::hint(format_args!(
                "no job of yours in the queue is called {names}"
            ));
        }
        status = status.max(report(options, &results));
        // Except for an array, Slurm ends these verbs with a line that names another.
        let mut plain_jobs = results.iter().filter(|result| !result.job.contains('_'));
        if matches!(action, JobAction::Hold { .. } | JobAction::Release)
            && let Some(refusal) = plain_jobs.find_map(|result| result.refusal.as_ref())
            && !options.style.quiet
        {
            output::complain(format_args!("slurm_suspend error:{refusal}"));
        }
    }
    Ok(status)
}

pub fn send_action(filter: JobFilter, action: JobAction) -> Result<Vec<Acted>, Failure> {
    Ok(connect::client()?.call(calls::act(filter, action))?)
}

/// Prints the site's messages and each refusal, and returns the exit status.
pub fn report(options: &Options, results: &[Acted]) -> u8 {
    for message in results.iter().flat_map(|result| &result.messages) {
        output::say(message);
    }
    let mut status = 0;
    for result in results {
        if let Some(refusal) = &result.refusal {
            let failure = refused_for_job(&result.job, refusal);
            status = status.max(if options.style.quiet {
                failure.status
            } else {
                failure.report()
            });
        } else if options.verbose {
            output::say(format_args!("changed job {}", result.job));
        }
    }
    status
}

/// Slurm words a refusal differently for an array's tasks.
pub fn refused_for_job(id: &str, refusal: &Refusal) -> Failure {
    let line = match id.split_once('_') {
        Some((array, task)) if task.parse::<u32>().is_ok() => {
            format!("{array}_[{task}]: {refusal}")
        }
        Some(_) => format!("{id}: {refusal}"),
        None => format!("{refusal} for job {id}"),
    };
    // Only sbatch prints a refusal's preface.
    let without_preface = Refusal {
        preface: None,
        ..refusal.clone()
    };
    Failure::prefacing(&without_preface).then(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_are_named_by_id_or_by_name_and_never_by_nothing() {
        let found = filters(&["1,2_[3,4]", "job=5", "JobName=a b"].map(String::from)).unwrap();
        assert_eq!(found[0].jobs, JobRef::parse_list("1 2_[3-4] 5").unwrap());
        assert_eq!(found[1].names, ["a b"]);
        for word in ["", ",", "JobId=", "name", "1.0"] {
            assert!(filters(&[word.to_owned()]).is_err(), "{word}");
        }
    }
}
