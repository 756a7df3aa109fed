//! `slalom` itself: its own commands, and Slurm's as `slalom sbatch ...`.

mod backup;
mod check;
mod compatibility;
mod link;
pub mod logs;
mod members;
pub mod personal;
mod simulate;
mod status;
pub mod why;
mod why_ended;

use std::ffi::OsString;
use std::fmt::Write;

use crate::commands::{Command, SLURM_COMMANDS, command};
use crate::failure::Failure;
use crate::output;

pub const COMMANDS: &[Command] = &[
    command("status", "show whether the cluster is running, and what it has", status::status),
    command("stop", "stop your personal cluster", status::stop),
    command("join-file", "print the file that lets another host join", members::join_file),
    command("revoke", "withdraw a host's certificate", members::revoke),
    command("backup", "write the cluster's state and history to a file", backup::backup),
    command("restore", "put a backup back, or move a store to PostgreSQL", backup::restore),
    command("check", "say what Slalom makes of a slurm.conf or a job script", check::main),
    command("compatibility", "list what becomes of each of Slurm's options and keys", compatibility::main),
    command("link", "put Slurm's command names, and slalom, in a folder", link::main),
    command("dashboard", "watch the cluster in a browser", crate::dashboard::main),
    command("logs", "print or follow a job's output", logs::main),
    command("simulate", "replay a workload under other policies or configurations", simulate::main),
    command("why", "say why a job waits, or why it ended as it did", why::main),
];

pub fn main(mut arguments: Vec<OsString>) -> Result<u8, Failure> {
    let word = if arguments.is_empty() { "help".into() } else { arguments.remove(0) };
    if let Some(command) = COMMANDS.iter().find(|command| word == command.name) {
        return (command.main)(arguments);
    }
    if let Some(command) = SLURM_COMMANDS.iter().find(|command| word == command.name) {
        output::speak_as(command.name);
        return (command.main)(arguments);
    }
    match &*word.to_string_lossy() {
        personal::DAEMON_COMMAND => return personal::main(arguments),
        "help" | "--help" | "-h" => output::print(help()),
        "--version" | "-V" => output::line(format_args!("slalom {}", env!("CARGO_PKG_VERSION"))),
        word => return Err(Failure::error(format_args!("unknown command {word:?}")).hint("`slalom help` lists them")),
    }
    Ok(0)
}

fn help() -> String {
    let mut text = "Usage: slalom COMMAND [ARGUMENTS]\n\nA workload manager that stands in for Slurm.\n".to_owned();
    for (title, commands) in [("Slalom's commands", COMMANDS), ("Slurm's commands", SLURM_COMMANDS)] {
        let _ = writeln!(text, "\n{title}:");
        for command in commands {
            let _ = writeln!(text, "  {:12}{}", command.name, command.summary);
        }
    }
    text + "\nEach takes --help.\n"
}
