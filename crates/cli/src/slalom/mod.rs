//! `slalom` itself: its own commands, and Slurm's as `slalom sbatch ...`.

mod backup;
mod check;
mod compatibility;
mod completion;
mod doctor;
mod enable;
pub mod init;
mod link;
mod logind;
pub mod logs;
mod manual;
mod members;
pub mod personal;
mod purge;
mod revoke_tokens;
mod sandbox;
mod simulate;
mod status;
mod systemd;
pub mod why;
mod why_ended;

use std::ffi::OsString;
use std::fmt::Write;

use crate::commands::{Command, SLURM_COMMANDS, command};
use crate::failure::Failure;
use crate::{dashboard, output};

const USAGE: &str = "COMMAND [ARGUMENTS]";
const SUMMARY: &str = "A workload manager that stands in for Slurm. With no slurm.conf, the first of Slurm's commands\n\
                       starts a cluster of your own on this machine. Each command takes --help.";
const EXAMPLES: &[&str] = &[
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
        members::join_file,
        members::join_file_table
    ),
    command!(
        "revoke",
        "withdraw a host's certificate",
        members::revoke,
        members::revoke_table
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
        purge::main,
        purge::table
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

pub fn main(mut arguments: Vec<OsString>) -> Result<u8, Failure> {
    let word = if arguments.is_empty() {
        "help".into()
    } else {
        arguments.remove(0)
    };
    if let Some(command) = COMMANDS.iter().find(|command| word == command.name) {
        return (command.main)(arguments);
    }
    if let Some(command) = SLURM_COMMANDS.iter().find(|command| word == command.name) {
        output::speak_as(command.name);
        return (command.main)(arguments);
    }
    match &*word.to_string_lossy() {
        personal::DAEMON_COMMAND => return personal::main(arguments),
        sandbox::keeper::COMMAND => return sandbox::keeper::main(arguments),
        sandbox::cluster::COMMAND => return sandbox::cluster::main(arguments),
        completion::QUERY_COMMAND => completion::answer(&arguments),
        "help" | "--help" | "-h" => output::print(help()),
        "--version" | "-V" => output::line(format_args!("slalom {}", env!("CARGO_PKG_VERSION"))),
        word => {
            return Err(Failure::error(format_args!("unknown command {word:?}"))
                .hint("`slalom help` lists them"));
        }
    }
    Ok(0)
}

fn help() -> String {
    let mut text = format!("Usage: slalom {USAGE}\n\n{SUMMARY}\n");
    for (title, commands) in [
        ("Slalom's commands", COMMANDS),
        ("Slurm's commands", SLURM_COMMANDS),
    ] {
        let _ = writeln!(text, "\n{title}:");
        for command in commands {
            let _ = writeln!(text, "  {:20}{}", command.name, command.summary);
        }
    }
    format!("{text}\nExamples:\n  {}\n", EXAMPLES.join("\n  "))
}
