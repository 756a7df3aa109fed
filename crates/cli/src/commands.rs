//! Picks the command, by the name that the program was called by or by its first argument.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use slalom_pmi::pmix;

use crate::failure::Failure;
use crate::options::Support;
use crate::{output, slalom};

/// Takes the arguments after the command's name, and gives the exit status.
pub type Main = fn(Vec<OsString>) -> Result<u8, Failure>;

pub struct Command {
    pub name: &'static str,
    pub summary: &'static str,
    pub main: Main,
    /// For a command of Slurm's, how each of its options is treated.
    pub options: fn() -> Vec<Support>,
}

pub const fn command(name: &'static str, summary: &'static str, main: Main) -> Command {
    Command { name, summary, main, options: Vec::new }
}

/// The module of that name has the command's `main` and its option `table`.
macro_rules! slurm {
    ($name:ident, $summary:literal) => {
        Command {
            options: || crate::$name::table().support(),
            ..command(stringify!($name), $summary, crate::$name::main)
        }
    };
}

/// The commands that go by Slurm's names, which `slalom link` creates. Slalom's own are in [`slalom::COMMANDS`].
pub const SLURM_COMMANDS: &[Command] = &[
    // One row for each, in alphabetical order.
    slurm!(sacct, "list past and present jobs, with what they used"),
    slurm!(sacctmgr, "show and change accounts, users and QOS"),
    slurm!(sackd, "pass a login host's commands on to the controller"),
    slurm!(salloc, "get resources, and run a command that uses them"),
    slurm!(sattach, "join the input and output of a running step"),
    slurm!(sbatch, "submit a job script"),
    slurm!(sbcast, "copy a file to a job's nodes"),
    slurm!(scancel, "end or signal jobs"),
    slurm!(scontrol, "show and change jobs, nodes and partitions"),
    slurm!(scrontab, "keep a table of jobs that recur"),
    slurm!(sdiag, "show what the controller has done, and how long it took"),
    slurm!(seff, "compare what a job used with what it was given"),
    slurm!(sinfo, "list partitions and the state of their nodes"),
    slurm!(slurmctld, "run a cluster's controller"),
    slurm!(slurmd, "run jobs on a node"),
    slurm!(slurmrestd, "serve the REST interface"),
    slurm!(sprio, "show what waiting jobs' priorities are made of"),
    slurm!(squeue, "list the jobs that wait or run"),
    slurm!(sreport, "add up what accounts and users have used"),
    slurm!(srun, "run tasks, in a job or in one made for them"),
    slurm!(sshare, "show shares, usage and fair share"),
    slurm!(sstat, "show what running steps have used"),
    slurm!(strigger, "run a program when something happens to a job or a node"),
    slurm!(swait, "wait for jobs to end"),
];

pub fn run(mut arguments: impl Iterator<Item = OsString>) -> ExitCode {
    let program = arguments.next().unwrap_or_default();
    let name = Path::new(&program).file_name().unwrap_or_default();
    let (name, main) = match SLURM_COMMANDS.iter().find(|command| name == command.name) {
        Some(command) => (command.name, command.main),
        None if program == crate::sbcast::RECEIVER => ("sbcast", crate::sbcast::receive as Main),
        None if name == pmix::PROGRAM_NAME => return ExitCode::from(u8::from(pmix::serve().is_err())),
        None => ("slalom", slalom::main as Main),
    };
    output::speak_as(name);
    ExitCode::from(main(arguments.collect()).unwrap_or_else(Failure::report))
}
