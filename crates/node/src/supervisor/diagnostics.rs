//! The lines that a supervisor adds to a job's error output, in slurmstepd's form.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;

use jiff::tz::TimeZone;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use slalom_model::{Ending, Job, StepId, StepKey, Timestamp};

pub fn error(text: impl Display) -> String {
    format!("slurmstepd: error: {text}\n")
}

pub fn hint(text: impl Display) -> String {
    format!("slurmstepd: hint: {text}\n")
}

/// Says that the controller has ended the job or step, and why.
pub fn cancelled(
    step: StepKey,
    node: &str,
    ending: &Ending,
    at: Timestamp,
    zone: &TimeZone,
) -> String {
    let subject = match step.step {
        StepId::Batch => format!("JOB {}", step.attempt.job),
        _ => format!("STEP {step}"),
    };
    let cause = match ending {
        Ending::TimedOut => " DUE TO TIME LIMIT",
        Ending::Requeued => " DUE TO JOB REQUEUE",
        Ending::Preempted => " DUE TO PREEMPTION",
        Ending::NodeFailed { .. } => " DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS",
        _ => "",
    };
    error(format_args!(
        "*** {subject} ON {node} CANCELLED AT {}{cause} ***",
        at.iso(zone)
    ))
}

/// Says why a job whose last run was lost with its node starts again.
pub fn rerun(job: &Job, has_kept_output: bool) -> String {
    let output = if has_kept_output {
        "any output above is from before"
    } else {
        "--open-mode=truncate dropped its output"
    };
    hint(format_args!(
        "job {} starts again (restart {}), because its node failed or restarted under the last run; {output}",
        job.label(),
        job.attempt
    ))
}

/// Writes `line` if that does not block. A line for a full pipe is dropped.
pub fn write(mut file: &File, line: &str) {
    let mut writable = [PollFd::new(file.as_fd(), PollFlags::POLLOUT)];
    if poll(&mut writable, PollTimeout::ZERO) == Ok(1) {
        let _ = file.write(&line.as_bytes()[..line.len().min(libc::PIPE_BUF)]);
    }
}

#[cfg(test)]
mod tests {
    use slalom_model::{Attempt, JobId};

    use super::*;

    #[test]
    fn an_end_is_announced_in_slurms_words() {
        let attempt = Attempt {
            job: JobId(12),
            number: 0,
        };
        let line = |step, ending| {
            cancelled(
                StepKey { attempt, step },
                "n1",
                &ending,
                Timestamp(0),
                &TimeZone::UTC,
            )
        };
        assert_eq!(
            line(StepId::Batch, Ending::TimedOut),
            "slurmstepd: error: *** JOB 12 ON n1 CANCELLED AT 1970-01-01T00:00:00 DUE TO TIME LIMIT ***\n"
        );
        assert_eq!(
            line(StepId::Numbered(0), Ending::Cancelled { by: None }),
            "slurmstepd: error: *** STEP 12.0 ON n1 CANCELLED AT 1970-01-01T00:00:00 ***\n"
        );
    }
}
