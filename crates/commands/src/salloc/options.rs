//! salloc's own options, beside those that it shares with sbatch and srun.

use std::ffi::OsString;
use std::io::IsTerminal;

use slalom_client::{Client, connect};
use slalom_console::{Failure, output};
use slalom_model::Signal;
use slalom_options::request::{self, Command, Invocation, Request, components};
use slalom_options::{Given, Operands, Row, Table, flag, optional, set, standard};

use crate::cli_filter::{CliFilters, ScriptLoader};

/// Slurm's exit status for a mistake in the options.
const MISUSE_STATUS: u8 = 255;

#[derive(Default)]
pub struct Options {
    pub(super) request: Request,
    /// `None` rings the bell only after a long wait.
    pub(super) bell: Option<bool>,
    pub(super) no_shell: bool,
    /// Sent to the command if the job ends first.
    pub(super) kill_signal: Option<Signal>,
}

impl Options {
    /// Prints a line, unless `--quiet` was given.
    pub(super) fn say(&self, text: impl std::fmt::Display) {
        if !self.request.quiet {
            output::say(text);
        }
    }
}

impl AsMut<Request> for Options {
    fn as_mut(&mut self) -> &mut Request {
        &mut self.request
    }
}

pub fn table() -> Table<Options> {
    let mut rows = request::rows(Command::Salloc);
    rows.extend(salloc_rows());
    rows.extend(standard(true));
    Table {
        usage: "[OPTIONS] [COMMAND [ARGUMENTS]]",
        summary: "Waits for resources, then runs a command or your shell on this host, where srun \
                  starts tasks on them.\n\
                  The resources are given back when the command ends.",
        examples: &[
            "salloc --nodes=2 --time=30",
            "salloc --ntasks=8 mpirun ./solver",
            "salloc --no-shell --gpus=1",
        ],
        operands: Operands::EndOptions,
        misuse_status: MISUSE_STATUS,
        rows,
    }
}

fn salloc_rows() -> Vec<Row<Options>> {
    vec![
        flag(
            "no-shell",
            "run nothing, and leave the job for `srun --jobid`",
            |options: &mut Options, _| set(&mut options.no_shell, true),
        )
        .whole_command(),
        optional(
            "kill-command",
            "SIGNAL",
            "signal the command if the job ends first",
            kill_command,
        )
        .whole_command()
        .short('K')
        .variables(&["SALLOC_KILL_CMD"]),
        flag(
            "bell",
            "ring the terminal's bell when the job starts",
            |options: &mut Options, _| set(&mut options.bell, Some(true)),
        )
        .whole_command()
        .variables(&["SALLOC_BELL"]),
        flag(
            "no-bell",
            "never ring it, not even after a long wait",
            |options: &mut Options, _| set(&mut options.bell, Some(false)),
        )
        .whole_command()
        .variables(&["SALLOC_NO_BELL"]),
    ]
}

fn kill_command(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let signal = if given.value.is_some() {
        given
            .parse()
            .map_err(|failure| failure.status(MISUSE_STATUS))?
    } else if std::io::stdin().is_terminal() {
        // An interactive shell ignores SIGTERM.
        Signal(libc::SIGHUP)
    } else {
        Signal::TERM
    };
    set(&mut options.kill_signal, Some(signal))
}

/// A whole command line, with the `SALLOC_*` variables applied.
pub(super) struct Arguments {
    /// The job, or its first component.
    pub leader: Options,
    /// The later components of a heterogeneous job.
    pub followers: Vec<Options>,
    /// The program and its arguments. Empty means a shell.
    pub command: Vec<OsString>,
    pub client: Client,
    pub filters: CliFilters,
}

impl Arguments {
    /// It also prints the warnings about the options.
    pub fn read(arguments: Vec<OsString>, load_filter: ScriptLoader) -> Result<Self, Failure> {
        let table = table();
        let (command_line, command) = components::lex(&table, arguments)?;
        let given_by_component =
            components::spread(&table, &[], &table.given_by_variables(), &command_line);
        // Help and mistakes are printed even if the cluster cannot be found.
        table.apply(&mut Options::default(), &given_by_component[0])?;
        let client = connect::client()?;
        let filters = CliFilters::load(client.contact(), load_filter, &command)?;
        let defaults = filters.defaults(&table)?;

        let mut followers = Vec::new();
        for mut component in given_by_component {
            component.splice(..0, defaults.clone());
            filters.before_submit(&table, followers.len(), &mut component)?;
            let mut options = Options::default();
            let warnings = table.apply(&mut options, &component)?;
            let request = &mut options.request;
            request.hints.extend(warnings);
            request.all_options = component;
            request.resolve(Command::Salloc, &Invocation::ThisProcess)?;
            followers.push(options);
        }
        let mut leader = followers.remove(0);

        let request = &mut leader.request;
        for follower in &mut followers {
            request.take_warnings(&mut follower.request);
        }
        if leader.no_shell && !command.is_empty() {
            let hint = "with --no-shell the command is not run";
            request.hints.push(hint.into());
        }
        request.warn();
        request.check_cluster(&client)?;
        if let Some(folder) = &request.directory
            && !folder.is_dir()
        {
            let line = format!("chdir({}): No such file or directory", folder.display());
            return Err(Failure::error(line));
        }
        Ok(Self {
            leader,
            followers,
            command,
            client,
            filters,
        })
    }
}
