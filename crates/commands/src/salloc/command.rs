//! The command that salloc runs, and what signals and the end of the job do to it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, User, getuid};
use slalom_client::Client;
use slalom_config::{CLUSTER_VARIABLE, Contact, Site};
use slalom_console::{Failure, output};
use slalom_model::environment::{Variables, component_variables, describes_a_job, job_variables};
use slalom_model::{Ending, ExitStatus};
use slalom_protocol::calls;

use super::Options;
use crate::allocation::ENDING_SIGNALS;
use crate::allocation::granted_job::{Event, Grant, Signals};

pub struct End {
    pub exit: ExitStatus,
    /// It was cancelled or ran out of time, so there is nothing to give back.
    pub job_is_over: bool,
}

/// The command shares salloc's process group, so the terminal's signals reach it directly, and salloc sits them out.
pub fn run(
    words: &[OsString],
    options: &Options,
    grant: &Grant,
    client: &Client,
) -> Result<End, Failure> {
    let mut child = match words {
        [] => spawn(&session(client.contact())?, options, grant, client),
        _ => spawn(words, options, grant, client),
    }?;
    // Only now, because a child would inherit the blocking.
    let signals = Signals::catch(ENDING_SIGNALS.into_iter().chain([Signal::SIGCHLD]))?;
    let (pid, id, mut job_is_over) = (Pid::from_raw(child.id().cast_signed()), grant.job.id, false);
    let mut shown = None;
    loop {
        if let Some(status) = child.try_wait().map_err(Failure::error)? {
            let number =
                |value: Option<i32>| value.and_then(|value| value.try_into().ok()).unwrap_or(0);
            return Ok(End {
                exit: ExitStatus {
                    code: number(status.code()),
                    signal: number(status.signal()),
                },
                job_is_over,
            });
        }
        let ending = match grant.next_event(&signals, None)? {
            Event::Signal(Signal::SIGHUP) => {
                let _ = kill(pid, Signal::SIGHUP);
                return Ok(End {
                    exit: ExitStatus::signal(Signal::SIGHUP as u8),
                    job_is_over,
                });
            }
            Event::Signal(Signal::SIGTERM) => {
                let _ = kill(pid, Signal::SIGTERM);
                continue;
            }
            Event::Signal(_) | Event::TimeUp => continue,
            Event::Changed(job) => {
                if let Some(notice) = job.run().and_then(|run| run.notice.as_ref())
                    && shown.replace(notice.0) != Some(notice.0)
                {
                    output::say(&notice.1);
                }
                job.outcome().map(|outcome| outcome.ending.clone())
            }
            Event::Lost(_) => Some(Ending::Cancelled { by: None }),
        };
        let Some(ending) = ending.filter(|_| !job_is_over) else {
            continue;
        };
        job_is_over = true;
        match ending {
            _ if options.request.quiet => {}
            Ending::TimedOut => {
                output::say(format_args!(
                    "Job {id} has exceeded its time limit and its allocation has been revoked."
                ));
            }
            _ => output::say(format_args!("Job allocation {id} has been revoked.")),
        }
        if let Some(signal) = options
            .kill_signal
            .and_then(|signal| Signal::try_from(signal.0).ok())
        {
            let _ = kill(pid, signal);
        }
    }
}

/// On a workstation the command itself can use GPUs, and would otherwise take those of other jobs.
fn gpu_variables(grant: &Grant, client: &Client) -> Result<Variables, Failure> {
    let share = grant.job.allocation().and_then(|held| held.nodes.first());
    let (Site::Personal(_), Some(share)) = (&client.contact().site, share) else {
        return Ok(Variables::new());
    };
    let hardware = client
        .call(calls::cluster())?
        .nodes
        .first()
        .map(|node| node.spec.hardware.clone())
        .unwrap_or_default();
    Ok(slalom_model::environment::Gpus::of(&hardware, share, false).job_variables(true))
}

fn spawn(
    words: &[OsString],
    options: &Options,
    grant: &Grant,
    client: &Client,
) -> Result<Child, Failure> {
    let (contact, gpus) = (client.contact(), gpu_variables(grant, client)?);
    let name = PathBuf::from(&words[0]);
    let folder = grant.job.spec.work_dir.as_path();
    let start = |program: &Path| {
        let mut command = std::process::Command::new(program);
        if std::env::var_os("SLURM_JOB_ID").is_some() {
            for (name, _) in
                std::env::vars_os().filter(|(name, _)| describes_a_job(name.as_bytes()))
            {
                command.env_remove(name);
            }
        }
        if !gpus.is_empty() {
            for name in slalom_model::environment::inherited_gpu_variables() {
                command.env_remove(name);
            }
        }
        if options.request.directory.is_some() {
            command.current_dir(folder).env("PWD", folder);
        }
        command
            .envs(job_variables(&grant.job, &contact.cluster_name))
            .env(CLUSTER_VARIABLE, contact.site.path());
        command
            .envs(component_variables(&grant.components, None))
            .envs(gpus.clone());
        command.envs(slalom_protocol::step::launcher_variables(|name| {
            Some(std::env::var_os(name)?.into_encoded_bytes())
        }));
        command.args(words.iter().skip(1)).spawn()
    };
    // As in Slurm, a command that is not on PATH may be in the working folder.
    let started = match start(&name) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => start(&folder.join(&name)),
        started => started,
    };
    started.map_err(|error| {
        Failure::error(format_args!(
            "Unable to exec command \"{}\": {error}",
            name.display()
        ))
        .hint("salloc runs its command on this host; srun starts programs on the job's nodes")
    })
}

/// What runs in place of a command: the user's shell, here or as the job's interactive step.
fn session(contact: &Contact) -> Result<Vec<OsString>, Failure> {
    if !contact.launching.has_interactive_step {
        return Ok(vec![shell().into()]);
    }
    // The site's options are shell text. Whichever srun is on PATH may be another product's.
    let script = format!(
        "SHELL=$1; exec \"$0\" srun {}",
        contact.launching.interactive_options
    );
    let program = std::env::current_exe().map_err(Failure::error)?;
    Ok(vec![
        "/bin/sh".into(),
        "-c".into(),
        script.into(),
        program.into(),
        shell().into(),
    ])
}

fn shell() -> PathBuf {
    let own = || Some(User::from_uid(getuid()).ok()??.shell);
    std::env::var_os("SHELL")
        .map(PathBuf::from)
        .or_else(own)
        .unwrap_or("/bin/sh".into())
}
