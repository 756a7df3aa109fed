//! The programs that srun runs on its own host before and after the step.
//!
//! They are `--prolog` and `--epilog`, or else the site's SrunProlog and SrunEpilog. They stay in
//! srun's process group, so that they have the terminal and get its Ctrl-C.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use slalom_console::{Failure, output};
use slalom_model::environment::{Environment, job_variables};

use super::launch::Part;

const NOT_FOUND_STATUS: i32 = 127;
const SIGNAL_STATUS_BASE: i32 = 128;
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// If the prolog fails, the step does not run.
pub fn run_prolog(part: &Part) -> Result<(), Failure> {
    let site = &part.setup.client.contact().hooks;
    let Some(program) = choose(&part.setup.options.prolog, &site.srun_prolog) else {
        return Ok(());
    };
    run(part, program, "prolog_srun", site.prolog_timeout_seconds).map_err(
        |HookFailure { status, cause }| {
            Failure::error(format_args!(
                "srun prolog failed rc = {status}. Aborting step."
            ))
            .hint(format_args!(
                "the srun prolog {} {cause}",
                program.display()
            ))
        },
    )
}

/// A failure is only reported.
pub fn run_epilog(part: &Part) {
    let site = &part.setup.client.contact().hooks;
    let Some(program) = choose(&part.setup.options.epilog, &site.srun_epilog) else {
        return;
    };
    if let Err(HookFailure { status, cause }) =
        run(part, program, "epilog_srun", site.epilog_timeout_seconds)
    {
        output::hint(format_args!(
            "the srun epilog {} {cause}",
            program.display()
        ));
        output::error(format_args!("srun epilog failed status={status}"));
    }
}

struct HookFailure {
    /// As a shell would give it.
    status: i32,
    /// It follows the program's name in a sentence.
    cause: String,
}

/// The user's choice replaces the site's, even if it is `none` or empty.
fn choose<'a>(users: &'a Option<OsString>, sites: &'a Option<PathBuf>) -> Option<&'a OsStr> {
    let program = match users {
        Some(program) => program.as_os_str(),
        None => sites.as_ref()?.as_os_str(),
    };
    if program.is_empty() || program.eq_ignore_ascii_case("none") {
        return None;
    }
    Some(program)
}

/// The program gets the step's command line as its arguments.
fn run(
    part: &Part,
    program: &OsStr,
    script_context: &str,
    timeout_seconds: Option<u32>,
) -> Result<(), HookFailure> {
    let cluster_name = &part.setup.client.contact().cluster_name;
    let mut environment = Environment::default();
    environment.set_all(job_variables(part.job, cluster_name));
    environment.set("SLURM_SCRIPT_CONTEXT", script_context);
    let mut command = Command::new(program);
    command.args(&part.setup.words);
    for (name, value) in environment.iter() {
        command.env(OsStr::from_bytes(name), OsStr::from_bytes(value));
    }
    let (status, cause) = match command
        .spawn()
        .and_then(|child| wait(child, timeout_seconds))
    {
        Ok(HookEnd::Exited(status)) if status.success() => return Ok(()),
        Ok(HookEnd::Exited(status)) => {
            let by_signal = SIGNAL_STATUS_BASE + status.signal().unwrap_or(0);
            (
                status.code().unwrap_or(by_signal),
                format!("ended with {status}"),
            )
        }
        Ok(HookEnd::TimedOut) => (SIGNAL_STATUS_BASE + libc::SIGKILL, "ran out of time".into()),
        Err(error) => (NOT_FOUND_STATUS, format!("cannot be run: {error}")),
    };
    Err(HookFailure { status, cause })
}

enum HookEnd {
    Exited(ExitStatus),
    /// It has been killed.
    TimedOut,
}

fn wait(mut child: Child, timeout_seconds: Option<u32>) -> io::Result<HookEnd> {
    let Some(seconds) = timeout_seconds else {
        return child.wait().map(HookEnd::Exited);
    };
    let deadline = Instant::now() + Duration::from_secs(seconds.into());
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(HookEnd::Exited(status));
        }
        if Instant::now() >= deadline {
            child.kill()?;
            child.wait()?;
            return Ok(HookEnd::TimedOut);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}
