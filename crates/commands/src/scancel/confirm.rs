//! `scancel -i`: a question for each job.

use std::io::{self, BufRead};

use slalom_client::Client;
use slalom_console::{Failure, output};
use slalom_model::{Job, JobFilter, JobRef};
use slalom_protocol::calls;

/// The jobs and steps that the user said yes to, and the ids that name nothing.
pub fn ask(client: &Client, filter: &JobFilter) -> Result<Vec<JobRef>, Failure> {
    let listing = client
        .call(calls::jobs(filter.clone(), false))
        .map_err(|refusal| Failure::refused("slurm_load_jobs", &refusal))?;
    let mut chosen = listing.unknown;
    for job in listing.jobs.iter().filter(|job| !job.is_ended()) {
        for target in targets(job, &filter.jobs) {
            let kind = if target.step.is_some() {
                "step_id"
            } else {
                "job_id"
            };
            let question = format!(
                "Cancel {kind}={target} name={} partition={} [y/n]? ",
                job.spec.name,
                job.partitions().join(",")
            );
            match answer(&question, &mut io::stdin().lock()) {
                Some(true) => chosen.push(target),
                Some(false) => {}
                None => return Ok(chosen),
            }
        }
    }
    Ok(chosen)
}

/// What `named` means of this record. Tasks go by index, because an array's id would mean all the others too.
fn targets(job: &Job, named: &[JobRef]) -> Vec<JobRef> {
    let whole = job.reference();
    if named.is_empty() {
        return vec![whole];
    }
    let narrowed = |name: &JobRef| {
        let shared = whole
            .tasks
            .as_ref()
            .zip(name.tasks.as_ref())
            .map(|(all, wanted)| all.intersection(wanted));
        JobRef {
            tasks: shared.or_else(|| whole.tasks.clone()),
            step: name.step,
            ..whole.clone()
        }
    };
    named
        .iter()
        .filter(|name| name.touches(job))
        .map(narrowed)
        .collect()
}

/// `None` once there is nobody to answer.
fn answer(question: &str, input: &mut impl BufRead) -> Option<bool> {
    loop {
        output::print(output::printable(question).as_bytes());
        match input.split(b'\n').next()?.ok()?.trim_ascii().first() {
            Some(b'y' | b'Y') => return Some(true),
            Some(b'n' | b'N') => return Some(false),
            _ => {}
        }
    }
}
