//! `salloc`: gets an allocation, runs a command on this host, and gives the allocation back.
//!
//! [`main`] reads the options (`options.rs`) and waits for the job through `crate::allocation`.
//! `spawn.rs` starts the command, or the user's shell, with the job's variables, and `supervise.rs`
//! waits for it while watching signals and the job. salloc exits with the command's code.

mod options;
mod spawn;
mod supervise;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use slalom_console::{Failure, output};
use slalom_model::{ExitStatus, JobKind, Signal, Submission};
use slalom_options::request::{Command, Invocation};

use self::options::Arguments;
pub use self::options::{Options, table};
use crate::allocation;
use crate::cli_filter::ScriptLoader;
use crate::exit_status::with_error_status;

/// The bell rings after a wait this long, because the user has probably turned to something else.
const BELL_AFTER: Duration = Duration::from_secs(10);

pub fn main(arguments: Vec<OsString>, load_filter: ScriptLoader) -> Result<u8, Failure> {
    let arguments = Arguments::read(arguments, load_filter).map_err(with_error_status)?;
    let options = &arguments.leader;
    let request = &options.request;
    let submissions = submissions(&arguments).map_err(with_error_status)?;
    let client = arguments.client.clone();
    let component_count = submissions.len();

    let asked_at = Instant::now();
    let Some(granted) = allocation::allocate(&client, request, Command::Salloc, submissions)?
    else {
        return Ok(0);
    };
    let id = granted.job.id;
    options.say(format_args!("Granted job allocation {id}"));
    arguments.filters.after_submit(component_count, id, None);
    for component in std::iter::once(&granted.job).chain(granted.components.iter().skip(1)) {
        if let Some(allocation) = component.allocation() {
            options.say(format_args!(
                "Nodes {} are ready for job",
                allocation.node_list()
            ));
        }
    }
    let rings_bell = options.bell.unwrap_or(asked_at.elapsed() > BELL_AFTER);
    if rings_bell && std::io::stdout().is_terminal() {
        output::print("\x07");
    }
    if options.no_shell {
        return Ok(0);
    }

    let result = spawn::start(&arguments.command, options, &granted, &client)
        .and_then(|child| supervise::wait_for(child, options, &granted))
        // The cause comes before the line about giving the job back.
        .map_err(|failure| Failure::silent(with_error_status(failure).report()));
    let job_has_ended = result.as_ref().is_ok_and(|end| end.job_has_ended);
    if !job_has_ended {
        options.say(format_args!("Relinquishing job allocation {id}"));
        granted.finish(result.as_ref().map_or(ExitStatus::code(1), |end| end.exit));
    }
    exit_code(result?.exit)
}

/// One for each component of the job.
fn submissions(arguments: &Arguments) -> Result<Vec<Submission>, Failure> {
    let (kind, default_name) = if arguments.leader.no_shell {
        (JobKind::Detached, "no-shell")
    } else {
        (JobKind::Attended, "interactive")
    };
    let mut submissions = Vec::new();
    for component in std::iter::once(&arguments.leader).chain(&arguments.followers) {
        let program = arguments.command.first().cloned().map(Into::into);
        submissions.push(component.request.submission(
            &Invocation::ThisProcess,
            kind.clone(),
            default_name,
            program,
        )?);
    }
    Ok(submissions)
}

fn exit_code(exit: ExitStatus) -> Result<u8, Failure> {
    match i32::from(exit.signal) {
        0 => Ok(exit.code),
        // These are how a person ends a session, so they are no failure.
        libc::SIGHUP | libc::SIGINT | libc::SIGQUIT | libc::SIGKILL => Ok(exit.code),
        number => {
            let hint = format!("the command was ended by signal {}", Signal(number));
            Err(Failure::silent(1).hint(hint))
        }
    }
}
