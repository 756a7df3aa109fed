//! Picks the command, by the name that the program was called by or by its first argument.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use crate::failure::Failure;
use crate::{output, slalom};

/// Takes the arguments after the command's name, and gives the exit status.
pub type Main = fn(Vec<OsString>) -> Result<u8, Failure>;

pub struct Command {
    pub name: &'static str,
    pub summary: &'static str,
    pub main: Main,
}

pub const fn command(name: &'static str, summary: &'static str, main: Main) -> Command {
    Command { name, summary, main }
}

/// The commands that go by Slurm's names, which `slalom link` creates. Slalom's own are in [`slalom::COMMANDS`].
pub const SLURM_COMMANDS: &[Command] = &[
    // One row for each, in alphabetical order.
    command("sacct", "list past and present jobs, with what they used", crate::sacct::main),
    command("sackd", "pass a login host's commands on to the controller", crate::sackd::main),
    command("salloc", "get resources, and run a command that uses them", crate::salloc::main),
    command("sbatch", "submit a job script", crate::sbatch::main),
    command("scancel", "end or signal jobs", crate::scancel::main),
    command("scontrol", "show and change jobs, nodes and partitions", crate::scontrol::main),
    command("seff", "compare what a job used with what it was given", crate::seff::main),
    command("sinfo", "list partitions and the state of their nodes", crate::sinfo::main),
    command("slurmctld", "run a cluster's controller", crate::slurmctld::main),
    command("slurmd", "run jobs on a node", crate::slurmd::main),
    command("squeue", "list the jobs that wait or run", crate::squeue::main),
    command("srun", "run tasks, in a job or in one made for them", crate::srun::main),
    command("sstat", "show what running steps have used", crate::sstat::main),
    command("swait", "wait for jobs to end", crate::swait::main),
];

pub fn run(mut arguments: impl Iterator<Item = OsString>) -> ExitCode {
    let program = arguments.next().unwrap_or_default();
    let name = Path::new(&program).file_name().unwrap_or_default();
    let (name, main) = match SLURM_COMMANDS.iter().find(|command| name == command.name) {
        Some(command) => (command.name, command.main),
        None => ("slalom", slalom::main as Main),
    };
    output::speak_as(name);
    ExitCode::from(main(arguments.collect()).unwrap_or_else(Failure::report))
}
