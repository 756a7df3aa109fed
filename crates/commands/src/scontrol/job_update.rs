//! `scontrol update JobId=` and `scontrol update JobName=`. The keys are in `job_keys.rs`.

use slalom_console::{Failure, output};
use slalom_model::{Fault, JobAction, JobFilter};
use slalom_render::names;

use super::assignment::Assignment;
use super::job_keys;
use super::jobs::{act_on, job_ids, refused_for_job, report, send_action};
use super::options::Options;

pub fn by_id(options: &Options, ids: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    // Slurm parses a dependency in its controller, so it words a malformed one as a refusal for
    // the job.
    for assignment in assignments {
        if assignment.is("Dependency", 3)
            && let Err(failure) = job_keys::change(*assignment)
        {
            let refusal = Fault::DEPENDENCY.because(failure.hints.concat());
            return Err(refused_for_job(ids, &refusal));
        }
    }
    let action = update_action(assignments)?;
    let filter = JobFilter {
        jobs: job_ids(ids)?,
        ..JobFilter::default()
    };
    let status = act_on(options, [filter.clone()], &action)?;
    if status == 0 {
        super::resize_scripts::write_if_resized(filter, &action)?;
    }
    Ok(status)
}

/// Beside a name, `UserID=` is not a change: it narrows the choice of jobs.
pub fn by_name(options: &Options, name: &str, assignments: Vec<Assignment>) -> Result<u8, Failure> {
    let mut filter = JobFilter {
        names: vec![name.to_owned()],
        ..JobFilter::default()
    };
    let mut changes = Vec::new();
    for assignment in assignments {
        if assignment.is("UserID", 4) {
            let user = assignment.value;
            let uid = names::user_id(user).ok_or_else(|| {
                Failure::bare(format_args!("Invalid UserID: {user}")).then("Request aborted")
            })?;
            filter.users.push(uid);
        } else {
            changes.push(assignment);
        }
    }
    let owner = filter
        .users
        .first()
        .map(|uid| format!("user ID {uid} and "));
    let results = send_action(filter, update_action(&changes)?)?;
    if results.is_empty() {
        let owner = owner.unwrap_or_default();
        return Err(Failure::error(format_args!(
            "No jobs with {owner}name '{name}'"
        )));
    }
    Ok(report(options, &results))
}

fn update_action(assignments: &[Assignment]) -> Result<JobAction, Failure> {
    if assignments.is_empty() {
        return Err(Failure::bare("No changes specified"));
    }
    let mut changes = Vec::new();
    for assignment in assignments {
        if asks_for_all_nodes(assignment) {
            output::hint("NumNodes=ALL changes nothing: the job keeps its size");
        } else {
            changes.push(job_keys::change(*assignment)?);
        }
    }
    Ok(JobAction::Update(changes.into_iter().collect()))
}

/// Scripts for releases of Slurm in which a job could grow still write this.
fn asks_for_all_nodes(assignment: &Assignment) -> bool {
    let is_node_count = assignment.is("NumNodes", 4) || assignment.is("ReqNodes", 8);
    is_node_count && assignment.value.eq_ignore_ascii_case("all")
}
