//! `scancel -i`: asks about each job before it is cancelled.

use std::io::{self, BufRead};

use slalom_console::output;
use slalom_model::{Job, JobRef, Shared};

enum Answer {
    Yes,
    No,
    EndOfInput,
}

/// Returns the jobs and steps that the user said yes to.
///
/// `jobs` are those that the command would act on, and `typed_ids` the ids that it was given.
pub fn ask(jobs: &[Shared<Job>], typed_ids: &[JobRef]) -> Vec<JobRef> {
    let mut chosen = Vec::new();
    for job in jobs {
        for target in targets(job, typed_ids) {
            match read_answer(&question(job, &target), &mut io::stdin().lock()) {
                Answer::Yes => chosen.push(target),
                Answer::No => {}
                Answer::EndOfInput => return chosen,
            }
        }
    }
    chosen
}

/// The parts of this job's record that the typed ids name: the job, some tasks, or steps.
///
/// Array tasks are named by their indices, because the array's id would mean all its other tasks
/// too.
fn targets(job: &Job, typed_ids: &[JobRef]) -> Vec<JobRef> {
    let whole = job.reference();
    if typed_ids.is_empty() {
        return vec![whole];
    }
    let mut targets = Vec::new();
    for id in typed_ids.iter().filter(|id| id.matches(job)) {
        let mut target = whole.clone();
        target.step = id.step;
        if let (Some(all), Some(wanted)) = (&whole.tasks, &id.tasks) {
            target.tasks = Some(all.intersection(wanted));
        }
        targets.push(target);
    }
    targets
}

fn question(job: &Job, target: &JobRef) -> String {
    let kind = match target.step {
        Some(_) => "step_id",
        None => "job_id",
    };
    let name = &job.request.name;
    let partitions = job.partitions().join(",");
    format!("Cancel {kind}={target} name={name} partition={partitions} [y/n]? ")
}

/// Repeats the question until a line starts with y or n.
fn read_answer(question: &str, input: &mut impl BufRead) -> Answer {
    loop {
        output::print(output::printable(question).as_bytes());
        let Some(Ok(line)) = input.split(b'\n').next() else {
            return Answer::EndOfInput;
        };
        match line.trim_ascii().first() {
            Some(b'y' | b'Y') => return Answer::Yes,
            Some(b'n' | b'N') => return Answer::No,
            _ => {}
        }
    }
}
