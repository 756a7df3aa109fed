//! Works out which nodes of which jobs get the file.

use std::collections::HashSet;

use slalom_client::Client;
use slalom_console::Failure;
use slalom_model::{Fault, Job, JobFilter, JobRef, Refusal, Shared, Step, StepId, hostlist};
use slalom_protocol::calls;

/// The exit status if the job exists, but cannot be copied to.
const LOOKUP_STATUS: u8 = 255;

pub struct Target {
    pub job: Shared<Job>,
    /// Empty means all the job's nodes.
    pub nodes: Vec<String>,
}

/// One target for the job or step that `name` means, or one for each running component of a
/// heterogeneous job. A node that several components share gets the file once.
///
/// `chosen` is the value of `--nodelist`, and is empty if that was not given.
pub fn find(client: &Client, name: &JobRef, chosen: &[String]) -> Result<Vec<Target>, Failure> {
    let filter = JobFilter::of(JobRef {
        step: None,
        ..name.clone()
    });
    let listing = client
        .call(calls::jobs(filter, true))
        .map_err(|refusal| lookup_error(name, &refusal))?;
    // An array's bare id lists all its tasks. Here it means only the task that has this id.
    let named_job = listing
        .jobs
        .iter()
        .find(|job| name.tasks.is_some() || job.id == name.job || job.components.is_some())
        .ok_or_else(|| no_such_job(name))?;
    if named_job.is_pending() {
        return Err(lookup_error(name, &Fault::JOB_PENDING.into()));
    }

    let mut targets = Vec::new();
    let mut covered = HashSet::new();
    for job in &listing.jobs {
        if job.leader() != named_job.leader() || job.outcome().is_some() {
            continue;
        }
        let candidates = match name.step {
            Some(step) => nodes_of_step(job, step, &listing.steps),
            None => nodes_of_job(job),
        };
        let mut nodes = Vec::new();
        for node in candidates {
            let is_chosen = chosen.is_empty() || chosen.contains(node);
            if is_chosen && covered.insert(node) {
                nodes.push(node.clone());
            }
        }
        if !nodes.is_empty() {
            let job = job.clone();
            targets.push(Target { job, nodes });
        }
    }

    if targets.is_empty() && (chosen.is_empty() || named_job.outcome().is_some()) {
        let refusal = match name.step {
            Some(step) => Fault::INVALID_JOB.because(format!("step {step} is not running")),
            None => Fault::ALREADY_DONE.into(),
        };
        return Err(lookup_error(name, &refusal));
    }
    if let Some(node) = chosen.iter().find(|node| !covered.contains(node)) {
        let chosen = hostlist::fold(chosen);
        let line = format!("Not all nodes in --nodelist/-w '{chosen}' are in job {name}.");
        let hint = format!("{node} is not one of its nodes");
        return Err(Failure::error(line).hint(hint).status(LOOKUP_STATUS));
    }
    if let [only] = &mut targets[..]
        && name.step.is_none()
        && chosen.is_empty()
    {
        // The controller knows which of the job's nodes are still in service.
        only.nodes.clear();
    }
    Ok(targets)
}

fn lookup_error(name: &JobRef, refusal: &Refusal) -> Failure {
    Failure::refused(format_args!("Slurm job {name} lookup error"), refusal).status(LOOKUP_STATUS)
}

fn no_such_job(name: &JobRef) -> Failure {
    if name.component.is_some() {
        return lookup_error(name, &Fault::INVALID_JOB.into());
    }
    Failure::error(format_args!(
        "Failed to load JobId={}: 'Invalid job id specified'",
        name.job
    ))
}

fn nodes_of_job(job: &Job) -> Vec<&String> {
    match job.allocation() {
        Some(allocation) => allocation.nodes.iter().map(|share| &share.node).collect(),
        None => Vec::new(),
    }
}

fn nodes_of_step<'a>(job: &Job, id: StepId, steps: &'a [Shared<Step>]) -> Vec<&'a String> {
    steps
        .iter()
        .filter(|step| step.key.attempt.job == job.id && step.key.step == id)
        .flat_map(|step| &step.nodes)
        .map(|node| &node.share.node)
        .collect()
}
