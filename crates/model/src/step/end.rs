//! How a step ended on one node, and what it used there.

use minicbor::{Decode, Encode};

use crate::{ExitStatus, Timestamp};

/// A supervisor's exit record: how a step's processes on one node ended.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct StepEnd {
    /// The worst among the tasks.
    #[n(0)]
    pub exit: ExitStatus,
    /// By the node's clock.
    #[n(1)]
    pub at: Timestamp,
    #[n(2)]
    pub usage: Usage,
    #[n(3)]
    pub trouble: Option<Trouble>,
}

/// An end that was not the program's own doing, each with a sentence on the cause.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Trouble {
    /// The job is at fault: a missing interpreter, an output file that its owner cannot write.
    #[n(0)]
    LaunchFailed(#[n(0)] String),
    /// The node is at fault and nothing ran: a full spool, say. The node is drained until that is
    /// over.
    #[n(1)]
    NodeUnfit(#[n(0)] String),
    /// The supervisor or the node died without leaving a record.
    #[n(2)]
    Lost(#[n(0)] String),
    /// The job has passed its limit, and ends whole.
    #[n(3)]
    OutOfMemory(#[n(0)] String),
    /// The step has passed a lower limit of its own. Its job goes on.
    #[n(9)]
    StepOutOfMemory(#[n(0)] String),
    /// One of the site's prologs or epilogs failed, or ran out of time.
    #[n(4)]
    HookFailed(#[n(0)] String),
}

/// What a step's tasks on one node have used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Usage {
    #[n(0)]
    pub user_microseconds: u64,
    #[n(1)]
    pub system_microseconds: u64,
    #[n(2)]
    pub cpu_microseconds: Spread,
    /// Each task's peak.
    #[n(3)]
    pub resident_bytes: Spread,
    #[n(4)]
    pub virtual_bytes: Spread,
    #[n(5)]
    pub major_faults: Spread,
    #[n(6)]
    pub read_bytes: Spread,
    #[n(7)]
    pub written_bytes: Spread,
    /// The processes that outlived SIGKILL for UnkillableStepTimeout, and were left on the node.
    #[cbor(n(8), default)]
    pub unkillable_processes: u32,
}

/// One measure over some tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Spread {
    #[n(0)]
    pub total: u64,
    #[n(1)]
    pub max: u64,
    /// The task that has the most.
    #[n(2)]
    pub max_rank: u32,
    #[n(3)]
    pub min: u64,
    #[n(4)]
    pub min_rank: u32,
}

impl Spread {
    /// Of tasks that have no reading, as on most nodes of a step that has come from Slurm.
    pub const UNMEASURED: Self = Self {
        total: 0,
        max: 0,
        max_rank: 0,
        min: 1,
        min_rank: 0,
    };
}
