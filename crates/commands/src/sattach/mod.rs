//! `sattach`: joins the input and output of a running step. Leaving does nothing to the step.
//!
//! [`main`] finds the step and checks the options against it. `session.rs` then has the controller
//! invite the step's supervisors to connect, and relays between them and the terminal.

mod options;
mod session;

use std::ffi::OsString;

use slalom_client::{Client, connect};
use slalom_console::{Failure, output};
use slalom_model::{Fault, JobFilter, JobRef, Refusal, Shared, Step, StepId};
use slalom_protocol::calls;

pub use self::options::{Options, table};
use crate::exit_status::with_error_status;

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    run(arguments).map_err(with_error_status)
}

fn run(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let name = step_name(&operands)?;
    let filter_ranks: Vec<u32> = [options.input_rank, options.output_rank, options.error_rank]
        .into_iter()
        .flatten()
        .collect();
    if options.pty && !filter_ranks.is_empty() {
        return Err(Failure::error("don't specify both --pty and I/O filtering"));
    }
    if options.quiet && options.verbose {
        return Err(Failure::error(
            "don't specify both --verbose (-v) and --quiet (-Q)",
        ));
    }

    let client = connect::client()?;
    let step = find_step(&client, &name)
        .map_err(|refusal| Failure::refused("Could not get job step info", &refusal))?;
    if options.layout {
        print_layout(&step);
        return Ok(0);
    }
    let task_count = step.world_size();
    if let Some(rank) = filter_ranks.iter().find(|rank| **rank >= task_count) {
        let line = format!("Invalid task id {rank} for input or output");
        let hint = format!("the step's ranks go from 0 to {}", task_count - 1);
        return Err(Failure::error(line).hint(hint));
    }
    if options.verbose {
        output::say(format_args!(
            "attaching to step {} on {}",
            step.key,
            step.node_list()
        ));
    }
    session::run(&client, &options, &step)
}

fn step_name(operands: &[OsString]) -> Result<JobRef, Failure> {
    const USAGE: &str = "Usage: sattach [options] <jobid.stepid>";
    const HINT: &str =
        "name one step that srun started, as in 12.0; `slalom logs` follows a batch script";
    let [word] = operands else {
        return Err(Failure::error("too many parameters").then(USAGE).hint(HINT));
    };
    let text = word.to_string_lossy();
    let Ok(name) = text.parse::<JobRef>() else {
        return Err(Failure::fatal(format_args!("Bad job/step specified: {text}")).hint(HINT));
    };
    let failure = match name.step {
        Some(StepId::Numbered(_)) => return Ok(name),
        Some(_) => Failure::error("Cannot be used with extern or batch steps"),
        None => Failure::error("Failed to parse stepid from command line options").then(USAGE),
    };
    Err(failure.hint(HINT))
}

fn find_step(client: &Client, name: &JobRef) -> Result<Shared<Step>, Refusal> {
    let filter = JobFilter::of(JobRef {
        step: None,
        ..name.clone()
    });
    let mut steps = client.call(calls::jobs(filter, true))?.steps;
    // A bare id lists a whole array or heterogeneous job. Here it means only the task or component
    // that has this id.
    if name.tasks.is_none() && name.component.is_none() {
        steps.retain(|step| step.key.attempt.job == name.job);
    }
    steps
        .into_iter()
        .find(|step| Some(step.key.step) == name.step)
        .ok_or_else(|| Fault::INVALID_JOB.because("`squeue --steps` lists those that run"))
}

fn print_layout(step: &Step) {
    let task_count: u32 = step.nodes.iter().map(|node| node.ranks.len()).sum();
    output::line("Job step layout:");
    output::line(format_args!(
        "\t{task_count} tasks, {} nodes ({})\n",
        step.nodes.len(),
        step.node_list()
    ));
    for (index, node) in step.nodes.iter().enumerate() {
        let ranks: Vec<String> = node.ranks.iter().map(|rank| rank.to_string()).collect();
        output::line(format_args!(
            "\tNode {index} ({}), {} task(s): {} ",
            node.share.node,
            ranks.len(),
            ranks.join(" ")
        ));
    }
}
