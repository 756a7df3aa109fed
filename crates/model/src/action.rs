//! What users and administrators can do to jobs and nodes.

use minicbor::{Decode, Encode};

use crate::{
    ArraySpec, Bytes, Constraint, Dependency, GresRequest, JobSpec, LicenseCount, MailEvents,
    Megabytes, MemoryRequest, NodeRange, RetryKey, Sharing, Signal, TimeLimit, Timestamp,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Submission {
    #[n(0)]
    pub retry_key: RetryKey,
    #[n(1)]
    pub spec: JobSpec,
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
    /// `as_user` is `scontrol uhold`: the owner may release it even though an administrator placed it.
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
    },
    #[n(5)]
    Suspend,
    #[n(6)]
    Resume,
    /// All of the changes, or none.
    #[n(7)]
    Update(#[n(0)] Vec<JobChange>),
    #[n(8)]
    Notify(#[n(0)] String),
    /// Ahead of the owner's other waiting jobs.
    #[n(9)]
    Top,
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

/// One key of `scontrol update JobId=`. `None` and empty clear a value.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum JobChange {
    #[n(0)]
    Name(#[n(0)] String),
    #[n(1)]
    Comment(#[n(0)] Option<String>),
    /// A key of [`JobSpec::notes`]. Only an administrator may set `admin-comment` and `system-comment`.
    #[n(2)]
    Note(#[n(0)] String, #[n(1)] Option<String>),
    #[n(3)]
    TimeLimit(#[n(0)] TimeLimit),
    /// Minutes more, or less.
    #[n(4)]
    TimeLimitBy(#[n(0)] i64),
    #[n(5)]
    EndTime(#[n(0)] Timestamp),
    #[n(6)]
    TimeMin(#[n(0)] Option<TimeLimit>),
    #[n(7)]
    Begin(#[n(0)] Timestamp),
    #[n(8)]
    Deadline(#[n(0)] Option<Timestamp>),
    #[n(9)]
    Dependency(#[n(0)] Dependency),
    #[n(10)]
    Partitions(#[n(0)] Vec<String>),
    #[n(11)]
    Account(#[n(0)] Option<String>),
    #[n(12)]
    Qos(#[n(0)] Option<String>),
    #[n(13)]
    Reservation(#[n(0)] Option<String>),
    #[n(14)]
    Nice(#[n(0)] i32),
    /// Zero holds the job.
    #[n(15)]
    Priority(#[n(0)] u32),
    #[n(16)]
    Requeue(#[n(0)] bool),
    #[n(17)]
    MailEvents(#[n(0)] MailEvents),
    #[n(18)]
    MailUser(#[n(0)] Option<String>),
    #[n(19)]
    ArrayThrottle(#[n(0)] Option<u32>),
    #[n(20)]
    WorkDir(#[n(0)] Bytes),
    #[n(21)]
    Stdin(#[n(0)] Bytes),
    #[n(22)]
    Stdout(#[n(0)] Bytes),
    #[n(23)]
    Stderr(#[n(0)] Bytes),
    #[n(24)]
    Resources(#[n(0)] ResourceChange),
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum ResourceChange {
    #[n(0)]
    Nodes(#[n(0)] NodeRange),
    #[n(1)]
    Tasks(#[n(0)] u32),
    /// In all. It sets the number of tasks.
    #[n(2)]
    Cpus(#[n(0)] u32),
    #[n(3)]
    TasksPerNode(#[n(0)] u32),
    #[n(4)]
    CpusPerTask(#[n(0)] u32),
    #[n(5)]
    MinCpusPerNode(#[n(0)] u32),
    #[n(6)]
    Memory(#[n(0)] MemoryRequest),
    #[n(7)]
    TmpDisk(#[n(0)] Megabytes),
    #[n(8)]
    GresPerNode(#[n(0)] Vec<GresRequest>),
    #[n(9)]
    Licenses(#[n(0)] Vec<LicenseCount>),
    #[n(10)]
    Constraint(#[n(0)] Option<Constraint>),
    #[n(11)]
    Prefer(#[n(0)] Option<Constraint>),
    #[n(12)]
    RequiredNodes(#[n(0)] Vec<String>),
    #[n(13)]
    ExcludedNodes(#[n(0)] Vec<String>),
    #[n(14)]
    Sharing(#[n(0)] Sharing),
    #[n(15)]
    Contiguous(#[n(0)] bool),
    #[n(20)]
    Switches(#[n(0)] crate::SwitchLimit),
    /// In seconds.
    #[n(21)]
    SwitchWait(#[n(0)] u32),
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
    /// These two last until `scontrol reconfigure`, or until slurm.conf says something else than it did.
    #[n(4)]
    pub features: Option<Vec<String>>,
    #[n(5)]
    pub weight: Option<u32>,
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
