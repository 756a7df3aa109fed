//! Describes a job that is running or suspended.

use slalom_model::{Job, Run, duration};
use slalom_render::time::Clock;

/// What follows the job's name in the first sentence.
pub fn verdict(run: &Run, clock: &Clock) -> String {
    let elapsed = duration::short(run.elapsed_seconds(clock.now));
    let nodes = run.allocation.node_list();
    if run.suspended_since.is_some() {
        format!("is suspended after running for {elapsed} on {nodes}")
    } else {
        format!("has been running for {elapsed} on {nodes}")
    }
}

/// Sentences on when the job must end, or on how it can go on if it is suspended.
pub fn details(job: &Job, run: &Run, clock: &Clock) -> Vec<String> {
    if run.suspended_since.is_some() {
        return vec![how_it_resumes(job, run)];
    }
    let mut sentences = Vec::new();
    let limit = job.time_limit;
    if let Some(end) = run.limit_reached_at(limit) {
        let end = clock.show(end);
        sentences.push(format!("Its time limit of {limit} ends at {end}."));
    }
    if let Some(end) = run.reservation_ends_at {
        let end = clock.show(end);
        sentences.push(format!("Its reservation lets it run until {end}."));
    }
    if let Some(end) = run.grace_ends_at() {
        let end = clock.show(end);
        sentences.push(format!(
            "It has been preempted, and will be ended at {end}."
        ));
    }
    if job.runs_script() {
        let id = job.label();
        sentences.push(format!("`slalom logs -f {id}` follows its output."));
    }
    sentences
}

fn how_it_resumes(job: &Job, run: &Run) -> String {
    if run.is_displaced()
        && let Some(preemption) = run.preemption
    {
        let preemptor = preemption.by;
        return format!("Job {preemptor} has preempted it; it goes on when its CPUs are free.");
    }
    let id = job.label();
    format!("An administrator can continue it with `scontrol resume {id}`.")
}
