//! `--batch-script` and `--env-vars`: what was stored with a batch job.

use std::io::IsTerminal;

use slalom_client::Client;
use slalom_console::{Failure, output};
use slalom_model::{Job, JobRef, Shared};
use slalom_protocol::calls;

#[derive(Clone, Copy)]
pub enum Stored {
    Script,
    Environment,
}

pub fn print(client: &Client, stored: Stored, jobs: &[Shared<Job>]) -> u8 {
    // The tasks of an array have one script and one environment.
    let families = jobs.chunk_by(|one, other| one.family() == other.family());
    families
        .map(|tasks| print_one(client, stored, tasks).map_or_else(Failure::report, |()| 0))
        .max()
        .unwrap_or(0)
}

fn print_one(client: &Client, stored: Stored, tasks: &[Shared<Job>]) -> Result<(), Failure> {
    let job = &tasks[0];
    // The task that keeps the environment for longest.
    let ranked = |task: &&Shared<Job>| {
        (
            !task.is_ended(),
            !task.succeeded(),
            task.outcome().map(|outcome| outcome.at),
        )
    };
    let keeper = tasks.iter().max_by_key(ranked).unwrap_or(job);
    let task = keeper.array.as_ref().map(|array| array.tasks.to_set());
    let name = JobRef {
        tasks: task,
        ..keeper.family().into()
    };
    let found = job
        .spec
        .batch()
        .map(|_| client.call(calls::script(name)))
        .transpose();
    let found =
        found.map_err(|refusal| Failure::refused(format_args!("job {}", job.label()), &refusal))?;
    let text = match (found, stored) {
        (None, _) => b"NONE\n".to_vec(),
        (Some((script, _)), Stored::Script) => script.0,
        (Some((_, None)), Stored::Environment) => {
            output::hint(format_args!(
                "the environment of job {} has been dropped; AccountingStoreFlags=job_env keeps those of new jobs",
                job.label()
            ));
            b"NONE\n".to_vec()
        }
        (Some((_, Some(context))), Stored::Environment) => context
            .environment
            .iter()
            .flat_map(|variable| variable.iter().chain(b"\n"))
            .copied()
            .collect(),
    };
    match stored {
        Stored::Script => output::line(format_args!("Batch Script for {}", job.label())),
        Stored::Environment => {
            output::line(format_args!(
                "Environment used for {} (must be batch to display)",
                job.label()
            ));
        }
    }
    output::line("-".repeat(80));
    if std::io::stdout().is_terminal() {
        String::from_utf8_lossy(&text)
            .lines()
            .for_each(|line| output::line(output::printable_line(line)));
    } else {
        output::print(text);
    }
    output::line("");
    Ok(())
}
