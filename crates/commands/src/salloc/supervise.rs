//! Waits for salloc's command, and reacts meanwhile to signals and to the end of the job.

use std::os::unix::process::ExitStatusExt;
use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use slalom_console::{Failure, output};
use slalom_model::{Ending, ExitStatus, JobId};

use super::Options;
use crate::allocation::{ENDING_SIGNALS, Event, GrantedJob, Signals};

pub struct CommandEnd {
    pub exit: ExitStatus,
    /// The job was cancelled or ran out of time first, so there is nothing to give back.
    pub job_has_ended: bool,
}

/// The command shares salloc's process group, so the terminal's signals reach it directly. salloc
/// ignores those, and passes on only SIGHUP and SIGTERM.
pub fn wait_for(
    mut child: Child,
    options: &Options,
    granted: &GrantedJob,
) -> Result<CommandEnd, Failure> {
    // Signals are blocked only once the child has started, or it would inherit the mask.
    let signals = Signals::catch(ENDING_SIGNALS.into_iter().chain([Signal::SIGCHLD]))?;
    let pid = Pid::from_raw(child.id().cast_signed());
    let mut job_has_ended = false;
    let mut last_notice = None;
    let exit = loop {
        if let Some(status) = child.try_wait().map_err(Failure::error)? {
            break exit_status(status);
        }
        let job_ending = match granted.next_event(&signals, None)? {
            Event::Signal(Signal::SIGHUP) => {
                let _ = kill(pid, Signal::SIGHUP);
                break ExitStatus::signal(Signal::SIGHUP as u8);
            }
            Event::Signal(Signal::SIGTERM) => {
                let _ = kill(pid, Signal::SIGTERM);
                None
            }
            Event::Signal(_) | Event::DeadlinePassed => None,
            Event::Changed(job) => {
                // A message from `scontrol notify` stays in the job, so print it only once.
                if let Some(notice) = job.run().and_then(|run| run.notice.as_ref())
                    && last_notice != Some(notice.0)
                {
                    last_notice = Some(notice.0);
                    output::say(&notice.1);
                }
                job.outcome().map(|outcome| outcome.ending.clone())
            }
            Event::Lost(_) => Some(Ending::Cancelled { by: None }),
        };
        if let Some(ending) = job_ending
            && !job_has_ended
        {
            job_has_ended = true;
            on_job_end(granted.job.id, &ending, options, pid);
        }
    };
    Ok(CommandEnd {
        exit,
        job_has_ended,
    })
}

/// The command goes on without its job, unless `--kill-command` was given.
fn on_job_end(id: JobId, ending: &Ending, options: &Options, command_pid: Pid) {
    if *ending == Ending::TimedOut {
        options.say(format_args!(
            "Job {id} has exceeded its time limit and its allocation has been revoked."
        ));
    } else {
        options.say(format_args!("Job allocation {id} has been revoked."));
    }
    if let Some(signal) = options.kill_signal
        && let Ok(signal) = Signal::try_from(signal.0)
    {
        let _ = kill(command_pid, signal);
    }
}

fn exit_status(status: std::process::ExitStatus) -> ExitStatus {
    let byte = |value: Option<i32>| u8::try_from(value.unwrap_or(0)).unwrap_or(0);
    ExitStatus {
        code: byte(status.code()),
        signal: byte(status.signal()),
    }
}
