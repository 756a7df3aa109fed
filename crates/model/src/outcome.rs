//! How a job or a step ended.

use std::fmt;

use minicbor::{Decode, Encode};

use crate::{ArrayTasks, Attempt, JobId, Phase, Signal, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Outcome {
    #[n(0)]
    pub ending: Ending,
    #[n(1)]
    pub exit: ExitStatus,
    #[n(2)]
    pub at: Timestamp,
    /// A sentence on what went wrong, where the ending does not say it all: `cannot open /x/out:
    /// Permission denied`.
    #[n(3)]
    pub explanation: Option<String>,
}

/// Why a job or a step ended.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Ending {
    #[n(0)]
    Completed,
    #[n(1)]
    Failed,
    /// The script or program could not be started.
    #[n(2)]
    LaunchFailed,
    /// By the user with that uid or, with `None`, by Slalom itself.
    #[n(3)]
    Cancelled {
        #[n(0)]
        by: Option<u32>,
    },
    #[n(4)]
    TimedOut,
    #[n(5)]
    NodeFailed {
        #[n(0)]
        node: String,
    },
    #[n(6)]
    OutOfMemory,
    #[n(7)]
    MissedDeadline,
    #[n(8)]
    Requeued,
    /// Cancelled because its dependency could never be met.
    #[n(9)]
    DependencyFailed,
    #[n(12)]
    Preempted,
    /// Only in what [`crate::Job::by_size`] gives, so it is never stored or sent.
    #[n(20)]
    Resized,
}

impl Ending {
    pub fn phase(&self) -> Phase {
        match self {
            Self::Completed => Phase::Completed,
            Self::Failed | Self::LaunchFailed => Phase::Failed,
            Self::Cancelled { .. } | Self::DependencyFailed => Phase::Cancelled,
            Self::TimedOut => Phase::Timeout,
            Self::NodeFailed { .. } => Phase::NodeFail,
            Self::OutOfMemory => Phase::OutOfMemory,
            Self::MissedDeadline => Phase::Deadline,
            Self::Requeued => Phase::Requeued,
            Self::Preempted => Phase::Preempted,
            Self::Resized => Phase::Resizing,
        }
    }
}

impl Outcome {
    pub fn new(ending: Ending, at: Timestamp) -> Self {
        Self {
            ending,
            exit: ExitStatus::default(),
            at,
            explanation: None,
        }
    }

    /// With a sentence on what went wrong.
    pub fn explained(ending: Ending, at: Timestamp, explanation: impl Into<String>) -> Self {
        Self {
            explanation: Some(explanation.into()),
            ..Self::new(ending, at)
        }
    }

    /// [`Self::reason`] with the signal, if there was one: `RaisedSignal:15(Terminated)`.
    pub fn reason_in_full(&self) -> String {
        let reason = self.reason();
        match self.exit.signal {
            signal @ 1.. if self.ending == Ending::Failed => {
                format!("{reason}:{signal}({})", Signal(signal.into()).description())
            }
            _ => reason.to_owned(),
        }
    }

    /// The word in Slurm's `Reason` field.
    pub fn reason(&self) -> &'static str {
        match self.ending {
            Ending::Failed if self.exit.signal != 0 => "RaisedSignal",
            Ending::Failed => "NonZeroExitCode",
            Ending::LaunchFailed => "JobLaunchFailure",
            Ending::TimedOut => "TimeLimit",
            Ending::NodeFailed { .. } => "NodeDown",
            Ending::OutOfMemory => "OutOfMemory",
            Ending::MissedDeadline => "DeadLine",
            Ending::DependencyFailed => "DependencyNeverSatisfied",
            Ending::Completed
            | Ending::Cancelled { .. }
            | Ending::Requeued
            | Ending::Preempted
            | Ending::Resized => "None",
        }
    }
}

/// A process's exit code, or the signal that killed it. At most one of the two is not zero.
/// Displays as `3:0`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct ExitStatus {
    #[n(0)]
    pub code: u8,
    #[n(1)]
    pub signal: u8,
}

impl ExitStatus {
    pub fn code(code: u8) -> Self {
        Self { code, signal: 0 }
    }

    pub fn signal(signal: u8) -> Self {
        Self { code: 0, signal }
    }

    pub fn is_success(self) -> bool {
        self == Self::default()
    }

    /// As a shell would report it: the exit code, or 128 plus the signal.
    pub fn shell_status(self) -> u8 {
        if self.signal == 0 {
            self.code
        } else {
            self.signal.saturating_add(128)
        }
    }

    /// The one with the higher [`Self::shell_status`].
    pub fn worst(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |exit| exit.shell_status())
    }
}

impl fmt::Display for ExitStatus {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.code, self.signal)
    }
}

/// The few facts about an ended attempt that decide a dependency on it. They are read from history
/// once its record has left memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EndedAttempt {
    pub attempt: Attempt,
    pub array: Option<(JobId, ArrayTasks)>,
    pub succeeded: bool,
    pub exit: ExitStatus,
    /// When it started or, failing that, ended.
    pub began_at: Timestamp,
}
