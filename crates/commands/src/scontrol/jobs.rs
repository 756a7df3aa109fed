//! The verbs that act on jobs.

use std::ops::ControlFlow;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Fault, JobAction, JobFilter, JobRef, JobState, Phase, Refusal, duration};
use slalom_protocol::Acted;
use slalom_protocol::calls;
use slalom_render::names;
use slalom_render::time::Clock;

use super::assignment::Assignment;
use super::job_keys;
use super::options::Options;

/// A preface is what sbatch prints first; scontrol does not.
fn refused(job: &str, refusal: &Refusal) -> Failure {
    let line = if job.contains('_') {
        format!("{job}: {refusal}")
    } else {
        format!("{refusal} for job {job}")
    };
    Failure::prefacing(&Refusal {
        preface: None,
        ..refusal.clone()
    })
    .then(line)
}

/// Never empty, because a filter without jobs means all of them.
pub fn job_ids(text: &str) -> Result<Vec<JobRef>, Failure> {
    let invalid = || Failure::bare(format_args!("{} for job {text}", Fault::INVALID_JOB));
    let ids = JobRef::parse_list(text).map_err(|cause| invalid().hint(cause))?;
    if ids.is_empty() || ids.iter().any(|id| id.step.is_some()) {
        Err(invalid())
    } else {
        Ok(ids)
    }
}

pub fn job_id(text: &str) -> Result<JobRef, Failure> {
    let several = |_| Failure::error(format_args!("{text} is more than one job"));
    <[JobRef; 1]>::try_from(job_ids(text)?)
        .map(|[id]| id)
        .map_err(several)
}

/// A filter for the ids, as `12,13` or `JobId=12`, and one for the names, as `JobName=x`.
fn selections(words: &[String]) -> Result<Vec<JobFilter>, Failure> {
    let (mut by_id, mut by_name) = (JobFilter::default(), JobFilter::default());
    for word in words {
        match Assignment::of(word) {
            _ if !word.contains('=') => by_id.jobs.extend(job_ids(word)?),
            named if named.is("JobId", 3) => by_id.jobs.extend(job_ids(named.value)?),
            named if named.is("JobName", 4) || named.is("Name", 4) => {
                by_name.names.push(named.value.to_owned())
            }
            _ => by_id.jobs.extend(job_ids(word)?),
        }
    }
    Ok([by_id, by_name]
        .into_iter()
        .filter(|filter| *filter != JobFilter::default())
        .collect())
}

fn send(filter: JobFilter, action: JobAction) -> Result<Vec<Acted>, Failure> {
    Ok(connect::client()?.call(calls::act(filter, action))?)
}

fn report(options: &Options, results: &[Acted]) -> u8 {
    results
        .iter()
        .flat_map(|result| &result.messages)
        .for_each(output::say);
    let report_one = |result: &Acted| match &result.refusal {
        Some(refusal) => refused(&result.job, refusal).report(),
        None => {
            if options.verbose {
                output::say(format_args!("changed job {}", result.job));
            }
            0
        }
    };
    results.iter().map(report_one).max().unwrap_or(0)
}

fn act_on(
    options: &Options,
    filters: impl IntoIterator<Item = JobFilter>,
    action: &JobAction,
) -> Result<u8, Failure> {
    let mut status = 0;
    for filter in filters {
        let names = filter.names.join(" or ");
        let results = send(filter, action.clone())?;
        if results.is_empty() && !names.is_empty() && !options.style.quiet {
            output::hint(format_args!(
                "no job of yours in the queue is called {names}"
            ));
        }
        status = status.max(report(options, &results));
    }
    Ok(status)
}

pub fn act(options: &Options, words: &[String], action: JobAction) -> Result<u8, Failure> {
    act_on(options, selections(words)?, &action)
}

pub fn requeue(options: &Options, words: &[String], hold: bool) -> Result<u8, Failure> {
    if let Some(state) = words
        .iter()
        .find(|word| Assignment::of(word).is("State", 5))
    {
        return Err(Failure::error(format_args!("{state} is not supported"))
            .hint("Slalom has no SPECIAL_EXIT state; plain requeuehold keeps the job until it is released"));
    }
    let (incomplete, jobs): (Vec<_>, Vec<_>) = words
        .iter()
        .cloned()
        .partition(|word| word.eq_ignore_ascii_case("incomplete"));
    if jobs.is_empty() {
        return Err(Failure::bare("too few arguments for keyword:requeue"));
    }
    let phases = if incomplete.is_empty() {
        Vec::new()
    } else {
        vec![Phase::Running, Phase::Suspended]
    };
    let filters = selections(&jobs)?.into_iter().map(|filter| JobFilter {
        phases: phases.clone(),
        ..filter
    });
    act_on(options, filters, &JobAction::Requeue { hold })
}

/// Last to first, so that the first ends up on top.
pub fn top(options: &mut Options, words: &[String]) -> Result<u8, Failure> {
    act_on(
        options,
        job_ids(&words.join(","))?
            .into_iter()
            .rev()
            .map(JobFilter::of),
        &JobAction::Top,
    )
}

pub fn notify(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let results = send(
        JobFilter::of(job_id(&words[0])?),
        JobAction::Notify(words[1..].join(" ")),
    )?;
    match results.iter().find_map(|result| result.refusal.as_ref()) {
        Some(refusal) => Err(Failure::refused_bare("job notify failure", refusal)),
        None => Ok(0),
    }
}

fn update(assignments: &[Assignment]) -> Result<JobAction, Failure> {
    match assignments {
        [] => Err(Failure::bare("No changes specified")),
        _ => Ok(JobAction::Update(
            assignments
                .iter()
                .copied()
                .map(job_keys::change)
                .collect::<Result<_, _>>()?,
        )),
    }
}

pub fn update_by_id(
    options: &Options,
    ids: &str,
    assignments: &[Assignment],
) -> Result<u8, Failure> {
    // Slurm's controller reads a dependency, so a malformed one is refused for the job.
    let dependencies = assignments
        .iter()
        .filter(|assignment| assignment.is("Dependency", 3));
    if let Some(failure) = dependencies
        .copied()
        .find_map(|assignment| job_keys::change(assignment).err())
    {
        return Err(refused(
            ids,
            &Fault::DEPENDENCY.because(failure.hints.concat()),
        ));
    }
    let action = update(assignments)?;
    act_on(
        options,
        [JobFilter {
            jobs: job_ids(ids)?,
            ..JobFilter::default()
        }],
        &action,
    )
}

pub fn update_by_name(
    options: &Options,
    name: &str,
    assignments: Vec<Assignment>,
) -> Result<u8, Failure> {
    let (users, changes): (Vec<_>, Vec<_>) = assignments
        .into_iter()
        .partition(|assignment| assignment.is("UserID", 4));
    let user_id = |user: &Assignment| {
        names::user_id(user.value)
            .ok_or_else(|| Failure::error(format_args!("Invalid UserID: {}", user.value)))
    };
    let users = users.iter().map(user_id).collect::<Result<_, _>>()?;
    let results = send(
        JobFilter {
            names: vec![name.to_owned()],
            users,
            ..JobFilter::default()
        },
        update(&changes)?,
    )?;
    if results.is_empty() {
        return Err(Failure::error(format_args!("No jobs with name '{name}'")));
    }
    Ok(report(options, &results))
}

pub fn wait_until_running(options: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let job = job_id(&words[0])?;
    let is_running = connect::client()?.follow(calls::wait(job.clone()), |progress| {
        if progress.running > 0 || progress.is_over() {
            ControlFlow::Break(progress.running > 0)
        } else {
            ControlFlow::Continue(())
        }
    });
    match is_running {
        Ok(true) if options.style.quiet => {}
        Ok(true) => output::say(format_args!("Nodes are ready for job {job}")),
        Ok(false) => {
            return Err(Failure::bare(format_args!(
                "scontrol: Job {job} no longer running"
            )));
        }
        Err(refusal) => {
            let cause = refusal.hint.clone().unwrap_or_else(|| refusal.to_string());
            return Err(
                Failure::bare(format_args!("scontrol: Problem running job {job}")).hint(cause),
            );
        }
    }
    Ok(0)
}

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
        let nodes =
            slalom_model::hostlist::fold(listing.completing_on.get(&job.id).into_iter().flatten());
        output::line(format_args!(
            "JobId={} EndTime={} CompletingTime={} Nodes(COMPLETING)={nodes} ",
            job.id,
            clock.show(outcome.at),
            duration::long(clock.now.seconds() - outcome.at.seconds()),
        ));
    }
    Ok(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_are_named_by_id_or_by_name_and_never_by_nothing() {
        let filters = selections(&["1,2_[3,4]", "job=5", "JobName=a b"].map(String::from)).unwrap();
        assert_eq!(filters[0].jobs, JobRef::parse_list("1 2_[3-4] 5").unwrap());
        assert_eq!(filters[1].names, ["a b"]);
        for word in ["", ",", "JobId=", "name", "1.0"] {
            assert!(selections(&[word.to_owned()]).is_err(), "{word}");
        }
    }
}
