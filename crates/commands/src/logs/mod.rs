//! `slalom logs`: prints a batch job's output, wherever it went.
//!
//! [`main`] finds the job in the queue or the history. `files.rs` names its output files and opens
//! them safely, and `printer.rs` prints or follows them. The files are read on this host, so they
//! must be on a file system that it shares with the job's first node.

mod files;
mod printer;

use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::Failure;
use slalom_model::{JobRef, TaskSet};
use slalom_options::{Operands, Table, flag, set, standard};

pub use self::files::{files, tail};
use self::printer::Printer;
use crate::sacct::lookup;

#[derive(Default)]
pub struct Options {
    follow: bool,
}

pub fn table() -> Table<Options> {
    let mut rows = vec![
        flag(
            "follow",
            "wait for the job, and keep printing until it ends",
            |options: &mut Options, _| set(&mut options.follow, true),
        )
        .short('f'),
    ];
    rows.extend(standard(true));
    Table {
        usage: "logs [-f] JOB",
        summary: "Prints a batch job's output, and its error file, if it has one, to standard \
                  error.\n\
                  For an array it prints task after task.",
        examples: &[
            "slalom logs -f $(sbatch --parsable job.sh)",
            "slalom logs 13_4",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let name = lookup::operand(&operands)?;
    let client = connect::client()?;
    let mut jobs = lookup::find(&client, &name, false)?.jobs;
    // Of a heterogeneous job, only the first component runs the script.
    jobs.dedup_by_key(|job| job.leader());
    if jobs.iter().any(|job| job.request.batch().is_none()) {
        let hint = "it is not a batch job, so its output went to the srun or salloc that made it";
        return Err(Failure::error(format_args!("job {name} has no output file")).hint(hint));
    }

    let has_several_tasks = jobs.len() > 1 || jobs[0].count() > 1;
    let mut printer = Printer::new(has_several_tasks);
    for job in &jobs {
        if !options.follow || job.is_ended() {
            printer.print_rest(job);
        } else if let Some(array) = &job.array {
            for index in array.tasks.to_set().iter() {
                let task = JobRef {
                    tasks: Some(TaskSet::single(index)),
                    ..array.id.into()
                };
                printer.follow(&client, &task)?;
            }
        } else {
            printer.follow(&client, &name)?;
        }
    }

    if !printer.has_tried_a_file() {
        let mut hint = format!("`slalom why {name}` says why");
        if !options.follow && jobs.iter().any(|job| job.is_pending()) {
            hint.insert_str(0, "-f waits for it, and ");
        }
        return Err(Failure::error(format_args!("job {name} has not started")).hint(hint));
    }
    Ok(printer.exit_status())
}
