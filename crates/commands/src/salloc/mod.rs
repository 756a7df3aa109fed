//! `salloc`: gets resources, runs a command here with the job's variables, and gives the resources back.

mod command;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use slalom_console::{Failure, output};
use slalom_model::{ExitStatus, JobKind, Signal};
use slalom_options::request::{self, Command, Invocation, Request, components};
use slalom_options::{Given, Operands, Row, Table, flag, optional, standard};

use crate::allocation;
use crate::exit_status::as_error;

/// After a wait this long the user has probably turned to something else.
const BELL_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Options {
    request: Request,
    bell: Option<bool>,
    no_shell: bool,
    /// For the command, if the job ends first.
    kill_signal: Option<Signal>,
}

impl AsMut<Request> for Options {
    fn as_mut(&mut self) -> &mut Request {
        &mut self.request
    }
}

pub fn table() -> Table<Options> {
    let mut rows = request::rows(Command::Salloc);
    rows.extend(own_rows());
    rows.extend(standard(true));
    Table {
        usage: "[OPTIONS] [COMMAND [ARGUMENTS]]",
        summary: "Waits for resources, then runs a command or your shell on this host, where srun starts tasks on them.\n\
                  The resources are given back when the command ends.",
        examples: &[
            "salloc --nodes=2 --time=30",
            "salloc --ntasks=8 mpirun ./solver",
            "salloc --no-shell --gpus=1",
        ],
        operands: Operands::EndOptions,
        misuse_status: 255,
        rows,
    }
}

fn own_rows() -> Vec<Row<Options>> {
    vec![
        flag(
            "no-shell",
            "run nothing, and leave the job for `srun --jobid`",
            |options, _| {
                options.no_shell = true;
                Ok(())
            },
        ),
        optional(
            "kill-command",
            "SIGNAL",
            "signal the command if the job ends first",
            kill_command,
        )
        .short('K')
        .variables(&["SALLOC_KILL_CMD"]),
        flag(
            "bell",
            "ring the terminal's bell when the job starts",
            |options: &mut Options, _| {
                options.bell = Some(true);
                Ok(())
            },
        )
        .variables(&["SALLOC_BELL"]),
        flag(
            "no-bell",
            "never ring it, not even after a long wait",
            |options: &mut Options, _| {
                options.bell = Some(false);
                Ok(())
            },
        )
        .variables(&["SALLOC_NO_BELL"]),
    ]
}

fn kill_command(options: &mut Options, given: &Given) -> Result<(), Failure> {
    options.kill_signal = Some(match given.value {
        Some(_) => given.parse().map_err(|failure| failure.status(255))?,
        // An interactive shell ignores SIGTERM.
        None if std::io::stdin().is_terminal() => Signal(libc::SIGHUP),
        None => Signal::TERM,
    });
    Ok(())
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, followers, words) = read(arguments).map_err(as_error)?;
    let request = &options.request;
    let (kind, name) = if options.no_shell {
        (JobKind::Detached, "no-shell")
    } else {
        (JobKind::Attended, "interactive")
    };
    let submission = |part: &Options| {
        part.request.submission(
            &Invocation::ThisProcess,
            kind.clone(),
            name,
            words.first().cloned().map(Into::into),
        )
    };
    let parts = [&options]
        .into_iter()
        .chain(&followers)
        .map(submission)
        .collect::<Result<_, _>>()
        .map_err(as_error)?;
    let client = request.client().map_err(as_error)?;

    let began = Instant::now();
    let Some(grant) = allocation::allocate(&client, request, Command::Salloc, parts)? else {
        return Ok(0);
    };
    let (id, say) = (grant.job.id, |text: String| {
        if !request.quiet {
            output::say(text)
        }
    });
    say(format!("Granted job allocation {id}"));
    if options.bell.unwrap_or(began.elapsed() > BELL_AFTER) && std::io::stdout().is_terminal() {
        output::print("\x07");
    }
    if options.no_shell {
        return Ok(0);
    }
    let end = command::run(&words, &options, &grant, &client);
    if !matches!(
        end,
        Ok(command::End {
            job_is_over: true,
            ..
        })
    ) {
        say(format!("Relinquishing job allocation {id}"));
        grant.finish(end.as_ref().map_or(ExitStatus::code(1), |end| end.exit));
    }
    let exit = end?.exit;
    match i32::from(exit.signal) {
        // These are how a person ends a session.
        0 | libc::SIGHUP | libc::SIGINT | libc::SIGQUIT | libc::SIGKILL => Ok(exit.code),
        signal => Err(Failure::silent(1).hint(format_args!(
            "the command was ended by signal {}",
            Signal(signal)
        ))),
    }
}

/// Gives the options of the job or its first component, those of any later components, and the command.
fn read(arguments: Vec<OsString>) -> Result<(Options, Vec<Options>, Vec<OsString>), Failure> {
    let table = table();
    let (typed, words) = components::lex(&table, arguments)?;
    let mut parts = Vec::new();
    for given in components::spread(&[], &table.given_by_variables(), &typed) {
        let mut options = Options::default();
        let advisory = table.apply(&mut options, &given)?;
        options.request.hints.extend(advisory);
        options
            .request
            .settle(Command::Salloc, &Invocation::ThisProcess)?;
        parts.push(options);
    }
    let mut options = parts.remove(0);
    parts
        .iter_mut()
        .for_each(|part| options.request.take_warnings(&mut part.request));
    if options.no_shell && !words.is_empty() {
        options
            .request
            .hints
            .push("with --no-shell the command is not run".into());
    }
    options.request.warn();
    if let Some(folder) = options
        .request
        .directory
        .as_ref()
        .filter(|folder| !folder.is_dir())
    {
        return Err(Failure::error(format_args!(
            "chdir({}): No such file or directory",
            folder.display()
        )));
    }
    Ok((options, parts, words))
}
