//! A step: a batch script, or the tasks that one srun started.

use std::fmt;

use minicbor::{Decode, Encode};

use crate::{
    Bytes, Digest, Distribution, Ending, ExitStatus, IndexSet, JobId, NodeShare, Outcome, Phase,
    Resources, RetryKey, Signal, StepId, TimeLimit, Timestamp, Totals, hostlist,
};

/// One attempt of one job. Nodes tell a requeued job from its earlier self by this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Attempt {
    #[n(0)]
    pub job: JobId,
    #[n(1)]
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct StepKey {
    #[n(0)]
    pub attempt: Attempt,
    #[n(1)]
    pub step: StepId,
}

impl fmt::Display for StepKey {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.attempt.job, self.step)
    }
}

/// What srun asks of its job. Whatever it leaves open is taken from the job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct StepSpec {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub resources: Resources,
    /// `--relative`: the position in the job's node list to start from.
    #[n(2)]
    pub relative: Option<u32>,
    /// Only the CPUs that the tasks need, rather than all the job's on each node.
    #[n(3)]
    pub exact: bool,
    /// Uses up nothing, and waits for no other step.
    #[n(4)]
    pub overlap: bool,
    /// `--gres=none`.
    #[n(5)]
    pub without_gres: bool,
    /// The numbered step whose task ran this srun. The new step lives on that one's resources.
    #[n(6)]
    pub parent: Option<u32>,
    #[n(7)]
    pub time_limit: Option<TimeLimit>,
    #[n(8)]
    pub submit_line: Bytes,
    #[n(9)]
    pub submit_host: String,
    #[n(10)]
    pub submit_pid: u32,
    /// It gets a [`StepId::Broadcast`].
    #[cbor(n(11), default)]
    pub is_broadcast: bool,
    /// It is the [`StepId::Interactive`]: one task, which like a batch script has all of the job's first node.
    #[cbor(n(12), default)]
    pub is_interactive: bool,
    /// Set if srun is itself a process of a step.
    #[n(13)]
    pub relay: Option<SignalRelay>,
}

/// The signals that srun passes on to its tasks, and the step among whose processes it gets them.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct SignalRelay {
    #[n(0)]
    pub job: JobId,
    #[n(1)]
    pub step: StepId,
    #[n(2)]
    pub signals: Vec<Signal>,
}

/// A signal that is kept for nodes whose agents were not connected when it was sent.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct MissedSignal {
    #[n(0)]
    pub signal: Signal,
    #[n(1)]
    pub shell_only: bool,
    /// Positions in the step's nodes.
    #[n(2)]
    pub nodes: IndexSet,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Step {
    #[n(0)]
    pub key: StepKey,
    /// `None` for the batch step.
    #[n(1)]
    pub spec: Option<Box<StepSpec>>,
    #[cbor(n(2), with = "crate::node_runs")]
    pub nodes: Vec<StepNode>,
    #[n(3)]
    pub distribution: Distribution,
    #[n(4)]
    pub started_at: Timestamp,
    /// Why it has been told to end.
    #[n(5)]
    pub ending: Option<Ending>,
    /// Set once every node has reported.
    #[n(6)]
    pub outcome: Option<Outcome>,
    /// srun's instructions to the supervisors, which the store keeps until the step ends.
    #[n(7)]
    pub instructions: Option<Digest>,
    #[n(8)]
    pub retry_key: Option<RetryKey>,
    /// If it is one part of a heterogeneous step. Its ranks then go on from those of the part before.
    #[n(9)]
    pub world: Option<crate::Shared<crate::World>>,
    /// Set while its job is suspended.
    #[n(10)]
    pub suspended_since: Option<Timestamp>,
    /// Earlier suspensions, which do not count against the step's time limit.
    #[cbor(n(11), default)]
    pub suspended_seconds: i64,
    #[cbor(n(12), default)]
    pub missed_signals: Vec<MissedSignal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct StepNode {
    #[n(0)]
    pub share: NodeShare,
    #[n(1)]
    pub ranks: IndexSet,
    #[n(2)]
    pub end: Option<StepEnd>,
}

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
    /// The node is at fault and nothing ran: a full spool, say. The node is drained until that is over.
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
    /// Those that outlived SIGKILL for UnkillableStepTimeout, and were left on the node.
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
    #[n(2)]
    pub max_rank: u32,
    #[n(3)]
    pub min: u64,
    #[n(4)]
    pub min_rank: u32,
}

impl Step {
    pub fn name(&self) -> &str {
        self.spec.as_ref().map_or("batch", |spec| &spec.name)
    }

    pub fn phase(&self) -> Phase {
        self.outcome
            .as_ref()
            .map_or(Phase::Running, |outcome| outcome.ending.phase())
    }

    /// Seconds spent suspended up to `until`.
    pub fn seconds_suspended(&self, until: Timestamp) -> i64 {
        let current = self
            .suspended_since
            .map_or(0, |since| until.seconds() - since.seconds());
        self.suspended_seconds + current.max(0)
    }

    /// Seconds spent running up to `until`.
    pub fn elapsed_seconds(&self, until: Timestamp) -> i64 {
        (until.seconds() - self.started_at.seconds() - self.seconds_suspended(until)).max(0)
    }

    pub fn node_list(&self) -> String {
        hostlist::fold(self.nodes.iter().map(|node| &node.share.node))
    }

    pub fn totals(&self) -> Totals {
        Totals::of(self.nodes.iter().map(|node| &node.share))
    }
}

impl crate::Job {
    pub fn current_attempt(&self) -> Attempt {
        Attempt {
            job: self.id,
            number: self.attempt,
        }
    }
}
