//! sbcast's options.

use slalom_console::Failure;
use slalom_model::{JobRef, hostlist};
use slalom_options::Takes::{Nothing, Optional, Required};
use slalom_options::{
    Given, Operands, Row, Table, advisory, flag, optional, refused, set, standard, valued,
};

use super::LibraryOptions;

/// Why `--compress` has no effect, here and in srun.
pub const NO_COMPRESSION: &str = "files are sent as they are";

#[derive(Default)]
pub struct Options {
    pub(super) force: bool,
    pub(super) preserve: bool,
    pub(super) verbose: bool,
    pub(super) job: Option<JobRef>,
    /// Empty means all the nodes of the job or step.
    pub(super) nodes: Vec<String>,
    pub(super) libraries: LibraryOptions,
    pub(super) timeout_seconds: Option<u32>,
}

pub fn table() -> Table<Options> {
    let mut rows = rows();
    rows.extend(standard(true));
    Table {
        usage: "[OPTIONS] SOURCE DEST",
        summary: "Copies a file to each of a job's nodes, where it belongs to the job's owner.",
        examples: &[
            "sbcast input.db /tmp/input.db",
            "sbcast --force --jobid=12 solver /tmp/solver",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

fn rows() -> Vec<Row<Options>> {
    vec![
        flag(
            "force",
            "replace a file that is there",
            |options: &mut Options, _| set(&mut options.force, true),
        )
        .short('f')
        .variables(&["SBCAST_FORCE"]),
        flag(
            "preserve",
            "keep the file's times",
            |options: &mut Options, _| set(&mut options.preserve, true),
        )
        .short('p')
        .variables(&["SBCAST_PRESERVE"]),
        valued(
            "jobid",
            "JOB[.STEP]",
            "copy to the nodes of this job or step",
            |options: &mut Options, given| set(&mut options.job, Some(given.parse()?)),
        )
        .short('j')
        .variables(&["SLURM_JOB_ID"]),
        valued(
            "nodelist",
            "NODES",
            "copy to these of the job's nodes",
            nodes,
        )
        .short('w'),
        valued(
            "timeout",
            "SECONDS",
            "give up on a node that has not answered by then",
            timeout,
        )
        .short('t')
        .variables(&["SBCAST_TIMEOUT"]),
        flag(
            "verbose",
            "say what goes where",
            |options: &mut Options, _| set(&mut options.verbose, true),
        )
        .short('v'),
        optional(
            "send-libs",
            "yes|no",
            "also copy its shared libraries, to DEST_libs",
            |options: &mut Options, given| options.libraries.set_sending(given),
        )
        .variables(&["SBCAST_SEND_LIBS"]),
        advisory("compress", Optional("TYPE"), NO_COMPRESSION)
            .short('C')
            .variables(&["SBCAST_COMPRESS"]),
        valued(
            "exclude",
            "PATHS",
            "send no library from under these",
            |options: &mut Options, given| options.libraries.set_excluded(given),
        )
        .variables(&["SBCAST_EXCLUDE"]),
        advisory("size", Required("SIZE"), "the file is streamed")
            .short('s')
            .variables(&["SBCAST_SIZE"]),
        advisory(
            "treewidth",
            Required("COUNT"),
            "each node connects to sbcast by itself",
        )
        .short('F')
        .aliases(&["fanout"])
        .variables(&["SBCAST_FANOUT"]),
        refused(
            "no-allocation",
            Nothing,
            "a copy belongs to a job; `srun --no-allocate --bcast` copies a program",
        )
        .short('Z'),
    ]
}

fn nodes(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let names = hostlist::expand(&given.text()).map_err(|cause| given.invalid(cause))?;
    set(&mut options.nodes, names)
}

/// 0 is the same as giving no timeout.
fn timeout(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let seconds: u32 = given.parse()?;
    set(
        &mut options.timeout_seconds,
        (seconds > 0).then_some(seconds),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_option_of_slurms_has_a_row() {
        slalom_test_data::assert_has_every_option("sbcast", &super::table());
    }
}
