//! sattach's options.

use slalom_console::Failure;
use slalom_options::{Given, Operands, Table, flag, set, standard, valued};

#[derive(Default)]
pub struct Options {
    pub(super) label: bool,
    pub(super) layout: bool,
    pub(super) pty: bool,
    pub(super) quiet: bool,
    pub(super) verbose: bool,
    pub(super) input_rank: Option<u32>,
    pub(super) output_rank: Option<u32>,
    pub(super) error_rank: Option<u32>,
}

pub fn table() -> Table<Options> {
    let [help, usage, version] = standard(true);
    let rows = vec![
        flag(
            "label",
            "put the task's rank before each line",
            |options: &mut Options, _| set(&mut options.label, true),
        )
        .short('l'),
        flag(
            "layout",
            "show which tasks run where, and do not attach",
            |options, _| set(&mut options.layout, true),
        ),
        flag(
            "pty",
            "join the terminal of a step that srun --pty started",
            |options, _| set(&mut options.pty, true),
        ),
        valued(
            "input-filter",
            "RANK",
            "send input to this task alone",
            |options, given| set(&mut options.input_rank, Some(rank(given)?)),
        ),
        valued(
            "output-filter",
            "RANK",
            "show the output and error output of this task alone",
            |options, given| set(&mut options.output_rank, Some(rank(given)?)),
        ),
        valued(
            "error-filter",
            "RANK",
            "show the error output of this task alone",
            |options, given| set(&mut options.error_rank, Some(rank(given)?)),
        ),
        flag(
            "quiet",
            "say nothing but errors",
            |options: &mut Options, _| set(&mut options.quiet, true),
        )
        .short('Q'),
        flag(
            "verbose",
            "say which step is joined",
            |options: &mut Options, _| set(&mut options.verbose, true),
        )
        .short('v'),
        help,
        usage.short('u'),
        version,
    ];
    Table {
        usage: "[OPTIONS] JOB.STEP",
        summary: "Shows a running step's latest output and all that follows, and passes input to \
                  it.\n\
                  It ends with the tasks. Ctrl-C leaves, and the step goes on.",
        examples: &["sattach --label 12.0", "sattach --output-filter=3 12.0"],
        operands: Operands::EndOptions,
        misuse_status: 1,
        rows,
    }
}

fn rank(given: &Given) -> Result<u32, Failure> {
    let text = given.text();
    text.parse().map_err(|_| {
        let line = format!("Invalid numeric value \"{text}\" for {}.", given.long);
        Failure::error(line).hint("it takes the rank of one task")
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_option_of_slurms_has_a_row() {
        slalom_test_data::assert_has_every_option("sattach", &super::table());
    }
}
