//! `sattach`: joins the input and output of a running step. Leaving does nothing to the step.

mod session;

use std::ffi::OsString;

use slalom_client::Client;
use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Fault, JobFilter, JobRef, Refusal, Shared, Step, StepId};
use slalom_options::Takes::Nothing;
use slalom_options::{Operands, Table, advisory, flag, set, standard, valued};
use slalom_protocol::calls;

use crate::exit_status::as_error;

#[derive(Default)]
pub struct Options {
    label: bool,
    layout: bool,
    pty: bool,
    quiet: bool,
    input_rank: Option<u32>,
    output_rank: Option<u32>,
    error_rank: Option<u32>,
}

pub fn table() -> Table<Options> {
    type O = Options;
    let mut rows = vec![
        flag(
            "label",
            "put the task's rank before each line",
            |own: &mut O, _| set(&mut own.label, true),
        )
        .short('l'),
        flag(
            "layout",
            "show which tasks run where, and do not attach",
            |own: &mut O, _| set(&mut own.layout, true),
        ),
        flag(
            "pty",
            "join the terminal of a step that srun --pty started",
            |own: &mut O, _| set(&mut own.pty, true),
        ),
        valued(
            "input-filter",
            "RANK",
            "send input to this task alone",
            |own: &mut O, given| set(&mut own.input_rank, Some(given.parse()?)),
        ),
        valued(
            "output-filter",
            "RANK",
            "show the output of this task alone",
            |own: &mut O, given| set(&mut own.output_rank, Some(given.parse()?)),
        ),
        valued(
            "error-filter",
            "RANK",
            "show the error output of this task alone",
            |own: &mut O, given| set(&mut own.error_rank, Some(given.parse()?)),
        ),
        flag("quiet", "say nothing but errors", |own: &mut O, _| {
            set(&mut own.quiet, true)
        })
        .short('Q'),
        advisory("verbose", Nothing, "sattach has no more to say").short('v'),
    ];
    let [help, usage, version] = standard(true);
    rows.extend([help, usage.short('u'), version]);
    Table {
        usage: "[OPTIONS] JOB.STEP",
        summary: "Shows a running step's latest output and all that follows, and passes input to it.\n\
                  It ends with the tasks. Ctrl-C leaves, and the step goes on.",
        examples: &["sattach --label 12.0", "sattach --output-filter=3 12.0"],
        operands: Operands::EndOptions,
        misuse_status: 1,
        rows,
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    run(arguments).map_err(as_error)
}

fn run(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let wanted = match &operands[..] {
        [word] => word.to_string_lossy().parse::<JobRef>().ok(),
        _ => None,
    };
    let wanted = wanted
        .filter(|wanted| matches!(wanted.step, Some(StepId::Numbered(_))))
        .ok_or_else(|| {
            Failure::error("Failed to parse job/step options").hint(
                "name one step that srun started, as in 12.0; `slalom logs` follows a batch script",
            )
        })?;
    let filters = [options.input_rank, options.output_rank, options.error_rank];
    if options.pty && filters.iter().any(Option::is_some) {
        return Err(Failure::error("don't specify both --pty and I/O filtering"));
    }
    let client = connect::client()?;
    let step = find(&client, &wanted)
        .map_err(|refusal| Failure::refused("Could not get job step info", &refusal))?;
    let task_count = step.world_size();
    if options.layout {
        show_layout(&step);
        return Ok(0);
    }
    if let Some(rank) = filters
        .into_iter()
        .flatten()
        .find(|rank| *rank >= task_count)
    {
        return Err(
            Failure::error(format_args!("Invalid task id {rank} for input or output")).hint(
                format_args!("the step's ranks go from 0 to {}", task_count - 1),
            ),
        );
    }
    session::run(&client, &options, &step, task_count)
}

fn find(client: &Client, wanted: &JobRef) -> Result<Shared<Step>, Refusal> {
    let steps = client
        .call(calls::jobs(
            JobFilter::of(JobRef {
                step: None,
                ..wanted.clone()
            }),
            true,
        ))?
        .steps;
    // An array's id also names the one task that has it for its own.
    let is_wanted = |step: &Shared<Step>| {
        Some(step.key.step) == wanted.step
            && (wanted.tasks.is_some()
                || wanted.component.is_some()
                || step.key.attempt.job == wanted.job)
    };
    steps
        .into_iter()
        .find(is_wanted)
        .ok_or_else(|| Fault::INVALID_JOB.because("`squeue --steps` lists those that run"))
}

fn show_layout(step: &Step) {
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

#[cfg(test)]
mod tests {
    #[test]
    fn every_option_of_slurms_has_a_row() {
        slalom_test_data::assert_has_every_option("sattach", &super::table());
    }
}
