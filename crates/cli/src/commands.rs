//! Picks the command, by the name that the program was called by or by its first argument.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use slalom_pmi::pmix;

use crate::failure::Failure;
use crate::options::Table;
use crate::{
    output, sacct, sacctmgr, sackd, salloc, sattach, sbatch, sbcast, scancel, scontrol, scrontab,
    sdiag, seff, sinfo, slalom, slurmctld, slurmd, slurmrestd, sprio, squeue, sreport, srun,
    sshare, sstat, strigger, swait,
};

/// Takes the arguments after the command's name, and gives the exit status.
pub type Main = fn(Vec<OsString>) -> Result<u8, Failure>;

pub struct Command {
    pub name: &'static str,
    pub summary: &'static str,
    pub main: Main,
    /// For the manual page, the completions and the compatibility page.
    pub table: fn() -> Table<()>,
}

/// A row, from a module of the command's name that has a `main` and an option `table`, or from those two by their paths.
macro_rules! command {
    ($module:ident, $summary:literal) => {
        command!(stringify!($module), $summary, $module::main, $module::table)
    };
    ($name:expr, $summary:literal, $main:path, $table:path) => {
        $crate::commands::Command {
            name: $name,
            summary: $summary,
            main: $main,
            table: || $table().inert(),
        }
    };
}
pub(crate) use command;

/// The commands that go by Slurm's names, which `slalom link` creates. Slalom's own are in [`slalom::COMMANDS`].
pub const SLURM_COMMANDS: &[Command] = &[
    // One row for each, in alphabetical order.
    command!(sacct, "list past and present jobs, with what they used"),
    command!(sacctmgr, "show and change accounts, users and QOS"),
    command!(sackd, "pass a login host's commands on to the controller"),
    command!(salloc, "get resources, and run a command that uses them"),
    command!(sattach, "join the input and output of a running step"),
    command!(sbatch, "submit a job script"),
    command!(sbcast, "copy a file to a job's nodes"),
    command!(scancel, "end or signal jobs"),
    command!(scontrol, "show and change jobs, nodes and partitions"),
    command!(scrontab, "keep a table of jobs that recur"),
    command!(
        sdiag,
        "show what the controller has done, and how long it took"
    ),
    command!(seff, "compare what a job used with what it was given"),
    command!(sinfo, "list partitions and the state of their nodes"),
    command!(slurmctld, "run a cluster's controller"),
    command!(slurmd, "run jobs on a node"),
    command!(slurmrestd, "serve the REST interface"),
    command!(sprio, "show what waiting jobs' priorities are made of"),
    command!(squeue, "list the jobs that wait or run"),
    command!(sreport, "add up what accounts and users have used"),
    command!(srun, "run tasks, in a job or in one made for them"),
    command!(sshare, "show shares, usage and fair share"),
    command!(sstat, "show what running steps have used"),
    command!(
        strigger,
        "run a program when something happens to a job or a node"
    ),
    command!(swait, "wait for jobs to end"),
];

/// Each name that the program answers to.
pub fn names() -> impl Iterator<Item = &'static str> {
    SLURM_COMMANDS
        .iter()
        .map(|command| command.name)
        .chain(["slalom"])
}

impl Command {
    /// The usage and the help of each verb, for a command that keeps those in a table.
    pub fn verbs(&self) -> Vec<(String, &'static str)> {
        let verbs = if self.name == "scontrol" {
            scontrol::VERBS
        } else {
            &[]
        };
        let working = verbs.iter().filter(|verb| verb.action.is_some());
        working
            .map(|verb| (format!("{} {}", verb.name, verb.usage), verb.help))
            .collect()
    }
}

pub fn run(mut arguments: impl Iterator<Item = OsString>) -> ExitCode {
    let program = arguments.next().unwrap_or_default();
    let name = Path::new(&program).file_name().unwrap_or_default();
    let (name, main) = match SLURM_COMMANDS.iter().find(|command| name == command.name) {
        Some(command) => (command.name, command.main),
        None if program == sbcast::RECEIVER => ("sbcast", sbcast::receive as Main),
        None if name == pmix::PROGRAM_NAME => {
            return ExitCode::from(u8::from(pmix::serve().is_err()));
        }
        None => ("slalom", slalom::main as Main),
    };
    output::speak_as(name);
    ExitCode::from(main(arguments.collect()).unwrap_or_else(Failure::report))
}
