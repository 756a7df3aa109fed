//! How a job makes way for a more urgent one.

use minicbor::{Decode, Encode};

use crate::{JobId, Run, Timestamp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum PreemptMode {
    #[default]
    #[n(0)]
    Off,
    #[n(1)]
    Cancel,
    #[n(2)]
    Requeue,
    #[n(3)]
    Suspend,
}

/// What is being done to a job that has been preempted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Preemption {
    #[n(0)]
    pub mode: PreemptMode,
    /// The job that it makes way for.
    #[n(1)]
    pub by: JobId,
    #[n(2)]
    pub at: Timestamp,
    /// When its grace time ends or, if it is suspended, when it should be able to resume. `None` if
    /// that is unknown.
    #[n(3)]
    pub until: Option<Timestamp>,
}

impl PreemptMode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "OFF",
            Self::Cancel => "CANCEL",
            Self::Requeue => "REQUEUE",
            Self::Suspend => "SUSPEND",
        }
    }
}

impl Run {
    /// Whether it is suspended for a more urgent job. It keeps its CPUs, and resumes when the other
    /// job has left them.
    pub fn is_displaced(&self) -> bool {
        self.preemption
            .is_some_and(|preemption| preemption.mode == PreemptMode::Suspend)
    }

    /// When it will be ended for a more urgent job.
    pub fn grace_ends_at(&self) -> Option<Timestamp> {
        let preemption = self.preemption?;
        if preemption.mode == PreemptMode::Suspend {
            return None;
        }
        preemption.until
    }

    /// A job that an administrator has suspended keeps its memory and devices, but not its CPUs.
    pub fn holds_cpus(&self) -> bool {
        self.suspended_since.is_none() || self.is_displaced()
    }
}
