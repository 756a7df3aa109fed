//! `--batch-script` and `--env-vars`: what was stored with a batch job.

use std::io::IsTerminal;

use slalom_client::Client;
use slalom_console::{Failure, output};
use slalom_model::{Job, JobRef, Shared};
use slalom_protocol::calls;

/// Which of the two is asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stored {
    Script,
    Environment,
}

/// Shown when there is no script or environment.
const NONE: &[u8] = b"NONE\n";
const RULE_WIDTH: usize = 80;

/// Prints it for each job, and goes on after a failure. Returns the exit status.
pub fn print(client: &Client, stored: Stored, jobs: &[Shared<Job>]) -> u8 {
    let mut status = 0;
    // The tasks of an array have one script and one environment.
    for tasks in jobs.chunk_by(|one, other| one.array_or_own_id() == other.array_or_own_id()) {
        match fetch(client, stored, tasks) {
            Ok(text) => {
                for task in tasks {
                    print_with_title(stored, task, &text);
                }
            }
            Err(failure) => status = status.max(failure.report()),
        }
    }
    status
}

/// `tasks` is one job, or tasks of one array.
fn fetch(client: &Client, stored: Stored, tasks: &[Shared<Job>]) -> Result<Vec<u8>, Failure> {
    let job = &tasks[0];
    if job.request.batch().is_none() {
        return Ok(NONE.to_vec());
    }
    let (script, context) = client
        .call(calls::script(task_to_ask(tasks)))
        .map_err(|refusal| Failure::refused(format_args!("job {}", job.label()), &refusal))?;
    match (stored, context) {
        (Stored::Script, _) => Ok(script.0),
        (Stored::Environment, Some(context)) => {
            let mut text = Vec::new();
            for variable in context.environment.iter() {
                text.extend_from_slice(variable);
                text.push(b'\n');
            }
            Ok(text)
        }
        (Stored::Environment, None) => {
            output::hint(format_args!(
                "the environment of job {} has been dropped; AccountingStoreFlags=job_env keeps \
                 those of new jobs",
                job.label()
            ));
            Ok(NONE.to_vec())
        }
    }
}

/// The task whose environment is kept longest: one that has not ended, or else one that did not
/// succeed, and of those the last to end.
fn task_to_ask(tasks: &[Shared<Job>]) -> JobRef {
    let retention = |task: &&Shared<Job>| {
        let ended_at = task.outcome().map(|outcome| outcome.at);
        (!task.is_ended(), !task.succeeded(), ended_at)
    };
    let task = tasks.iter().max_by_key(retention).unwrap_or(&tasks[0]);
    JobRef {
        tasks: task.array.as_ref().map(|array| array.tasks.to_set()),
        ..task.array_or_own_id().into()
    }
}

fn print_with_title(stored: Stored, job: &Job, text: &[u8]) {
    let label = job.label();
    output::line(match stored {
        Stored::Script => format!("Batch Script for {label}"),
        Stored::Environment => format!("Environment used for {label} (must be batch to display)"),
    });
    output::line("-".repeat(RULE_WIDTH));
    if std::io::stdout().is_terminal() {
        // A user's text must not reach a terminal as control codes.
        for line in String::from_utf8_lossy(text).lines() {
            output::line(output::printable_line(line));
        }
    } else {
        output::print(text);
    }
    if matches!(stored, Stored::Environment) {
        output::line("");
    }
}
