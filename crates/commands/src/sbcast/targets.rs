//! Works out which nodes of which jobs get the file.

use std::collections::HashSet;

use slalom_client::Client;
use slalom_model::{Fault, Job, JobFilter, JobRef, Refusal, Shared, Step, StepId};
use slalom_protocol::calls;

pub struct Target {
    pub job: Shared<Job>,
    /// Empty means all the job's nodes.
    pub nodes: Vec<String>,
}

/// One target for the job or step that `name` means, or one for each running component of a
/// heterogeneous job. A node that several components share gets the file once.
///
/// `chosen` is the value of `--nodelist`, and is empty if that was not given.
pub fn find(client: &Client, name: &JobRef, chosen: &[String]) -> Result<Vec<Target>, Refusal> {
    let filter = JobFilter::of(JobRef {
        step: None,
        ..name.clone()
    });
    let listing = client.call(calls::jobs(filter, true))?;
    // An array's bare id lists all its tasks. Here it means only the task that has this id.
    let named_job = listing
        .jobs
        .iter()
        .find(|job| name.tasks.is_some() || job.id == name.job || job.components.is_some())
        .ok_or(Fault::INVALID_JOB)?;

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

    if let Some(step) = name.step {
        if targets.is_empty() {
            return Err(Fault::INVALID_JOB.because(format!("step {step} is not running")));
        }
    } else if named_job.components.is_none() || targets.is_empty() {
        // The controller will refuse the copy if the job does not run or lacks one of the nodes.
        return Ok(vec![Target {
            job: named_job.clone(),
            nodes: chosen.to_vec(),
        }]);
    }
    if let Some(node) = chosen.iter().find(|node| !covered.contains(node)) {
        return Err(Fault::NODE_CONFIGURATION.because(format!("{node} is not one of its nodes")));
    }
    Ok(targets)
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
