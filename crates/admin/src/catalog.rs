//! The list of commands, from which `main`, the links, the manual pages and the completions follow.

use std::ffi::OsString;

use slalom_commands::{
    logs, sacct, sacctmgr, salloc, sattach, sbatch, sbcast, scancel, scontrol, scrontab, sdiag,
    seff, sinfo, sprio, squeue, sreport, srun, sshare, sstat, strigger, swait, why,
};
use slalom_console::Failure;
use slalom_options::Table;
use slalom_web::{dashboard, slurmrestd};

use crate::daemons::{sackd, slurmctld, slurmd};
use crate::maintenance::{backup, join_file, purge_environments, revoke_tokens};
use crate::personal::enable;
use crate::{check, compatibility, completion, doctor, init, link, sandbox, simulate, status};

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
        Command {
            name: $name,
            summary: $summary,
            main: $main,
            table: || $table().inert(),
        }
    };
}

/// The commands that go by Slurm's names, which `slalom link` creates. Slalom's own are in [`COMMANDS`].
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

pub const USAGE: &str = "COMMAND [ARGUMENTS]";
pub const SUMMARY: &str = "A workload manager that stands in for Slurm. With no slurm.conf, the first of Slurm's commands\n\
                       starts a cluster of your own on this machine. Each command takes --help.";
pub const EXAMPLES: &[&str] = &[
    "slalom link",
    "slalom sbatch --wrap 'echo hello'",
    "slalom why 1",
];

pub const COMMANDS: &[Command] = &[
    command!(
        "status",
        "show whether the cluster is running, and what it has",
        status::status,
        status::status_table
    ),
    command!(
        "stop",
        "stop your personal cluster",
        status::stop,
        status::stop_table
    ),
    command!(
        "enable",
        "keep your personal cluster running across reboots",
        enable::enable,
        enable::enable_table
    ),
    command!(
        "disable",
        "undo enable",
        enable::disable,
        enable::disable_table
    ),
    command!(
        init,
        "share this machine among its users, or add it to a cluster"
    ),
    command!(
        doctor,
        "find what is wrong on this host, and say how to mend it"
    ),
    command!(
        "join-file",
        "print the file that lets another host join",
        join_file::join_file,
        join_file::join_file_table
    ),
    command!(
        "revoke",
        "withdraw a host's certificate",
        join_file::revoke,
        join_file::revoke_table
    ),
    command!(
        "revoke-tokens",
        "end every token, by replacing their key",
        revoke_tokens::main,
        revoke_tokens::table
    ),
    command!(
        "backup",
        "write the cluster's state and history to a file",
        backup::backup,
        backup::backup_table
    ),
    command!(
        "restore",
        "put a backup back, or move a store to PostgreSQL",
        backup::restore,
        backup::restore_table
    ),
    command!(
        "purge-environments",
        "drop the stored environments of ended jobs",
        purge_environments::main,
        purge_environments::table
    ),
    command!(
        check,
        "say what Slalom makes of a slurm.conf or a job script"
    ),
    command!(
        compatibility,
        "list what becomes of each of Slurm's options and keys"
    ),
    command!(link, "put Slurm's command names, and slalom, in a folder"),
    command!(
        "completions",
        "print completions for bash, zsh or fish",
        completion::main,
        completion::table
    ),
    command!(dashboard, "watch the cluster in a browser"),
    command!(logs, "print or follow a job's output"),
    command!(
        sandbox,
        "run a command with a throw-away cluster of made-up nodes"
    ),
    command!(
        simulate,
        "replay a workload under other policies or configurations"
    ),
    command!(why, "say why a job waits, or why it ended as it did"),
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
