//! What users and administrators can do to jobs and nodes.

use minicbor::{Decode, Encode};

use crate::{
    ArraySpec, Dependency, GresRequest, JobChange, JobPatch, JobRequest, RetryKey, Signal,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Submission {
    #[n(0)]
    pub retry_key: RetryKey,
    #[n(1)]
    pub request: JobRequest,
    #[n(2)]
    pub array: Option<ArraySpec>,
    #[n(3)]
    pub dependency: Dependency,
    #[n(4)]
    pub hold: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum JobAction {
    /// Of a step, if the job was named with one.
    #[n(0)]
    Cancel,
    #[n(1)]
    Signal {
        #[n(0)]
        signal: Signal,
        #[n(1)]
        reach: Reach,
    },
    /// `as_user` is `scontrol uhold`: the owner may release it even though an administrator placed
    /// it.
    #[n(2)]
    Hold {
        #[n(0)]
        as_user: bool,
    },
    #[n(3)]
    Release,
    #[n(4)]
    Requeue {
        #[n(0)]
        hold: bool,
        /// Held, and in the state SPECIAL_EXIT.
        #[cbor(n(1), default)]
        special_exit: bool,
    },
    #[n(5)]
    Suspend,
    #[n(6)]
    Resume,
    #[n(7)]
    Update(#[n(0)] JobPatch),
    #[n(8)]
    Notify(#[n(0)] String),
    /// Ahead of the owner's other waiting jobs.
    #[n(9)]
    Top,
    /// Sets the time limit of the step that the job was named with, or else of all its steps.
    #[n(20)]
    LimitSteps(#[n(0)] crate::TimeLimit),
}

impl JobAction {
    pub fn update(changes: impl IntoIterator<Item = JobChange>) -> Self {
        Self::Update(changes.into_iter().collect())
    }
}

/// Which of a job's processes a signal is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Reach {
    #[n(0)]
    Steps,
    #[n(1)]
    BatchShell,
    #[n(2)]
    Everything,
}

/// `scontrol update NodeName=` and `scontrol reboot`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct NodeChange {
    #[n(0)]
    pub state: Option<NodeTransition>,
    #[n(1)]
    pub reason: Option<String>,
    /// For these two, an empty text clears the value.
    #[n(2)]
    pub comment: Option<String>,
    #[n(3)]
    pub extra: Option<String>,
    /// Features, weight and GRES last until `scontrol reconfigure`. The first two also end when
    /// slurm.conf says something else than it did. These are the available features.
    #[n(4)]
    pub features: Option<Vec<String>>,
    #[n(5)]
    pub weight: Option<u32>,
    /// Those of the available features that jobs can ask for.
    #[n(6)]
    pub active_features: Option<Vec<String>>,
    /// All of its GRES: what is left out is taken out of use.
    #[n(7)]
    pub gres: Option<Vec<GresRequest>>,
    /// Seconds until it is put back in service. A negative number withdraws that.
    #[n(8)]
    pub resume_after: Option<i64>,
    /// `scontrol reboot FORCE`: its jobs end as if it had failed.
    #[cbor(n(9), default)]
    pub ends_jobs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum NodeTransition {
    #[n(0)]
    Down,
    #[n(1)]
    Drain,
    #[n(2)]
    Fail,
    #[n(3)]
    Future,
    /// Refused for a node that is in service.
    #[n(4)]
    Resume,
    #[n(5)]
    Idle,
    #[n(6)]
    Undrain,
    /// Once the node is idle. `asap` drains it until then.
    #[n(7)]
    Reboot {
        #[n(0)]
        asap: bool,
        #[n(1)]
        then_down: bool,
        #[n(2)]
        then_resume: bool,
    },
    #[n(8)]
    CancelReboot,
}

/// How far a job, or all the tasks of an array, have got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Progress {
    #[n(0)]
    pub pending: u32,
    #[n(1)]
    pub running: u32,
    #[n(2)]
    pub succeeded: u32,
    #[n(3)]
    pub failed: u32,
    #[n(4)]
    pub worst_exit: crate::ExitStatus,
}

impl Progress {
    pub fn is_over(&self) -> bool {
        self.pending == 0 && self.running == 0
    }
}
