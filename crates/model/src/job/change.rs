//! The single changes that can be made to a job once it is submitted. `patch.rs` applies them.

use minicbor::{Decode, Encode};

use crate::{
    Bytes, Constraint, Dependency, GresRequest, HostList, LicenseCount, MailEvents, Megabytes,
    MemoryRequest, NodeRange, Sharing, Specialization, SwitchLimit, TimeLimit, Timestamp,
};

/// One key of `scontrol update JobId=`. `None` or an empty value clears the field.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum JobChange {
    #[n(0)]
    Name(#[n(0)] String),
    #[n(1)]
    Comment(#[n(0)] Option<String>),
    /// A key of [`crate::JobOptions::kept_options`]. Only an administrator may set `admin-comment`
    /// and `system-comment`.
    #[n(2)]
    Kept(#[n(0)] String, #[n(1)] Option<String>),
    #[n(3)]
    TimeLimit(#[n(0)] TimeLimit),
    /// Minutes to add to the limit in force, or if negative to take from it.
    #[n(4)]
    TimeLimitBy(#[n(0)] i64),
    /// Sets a running job's limit so that it ends then.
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
    #[n(30)]
    SiteFactor(#[n(0)] i32),
    /// The job loses the priority that it has gained with age.
    #[n(31)]
    ResetAccrueTime,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum ResourceChange {
    #[n(0)]
    Nodes(#[n(0)] NodeRange),
    #[n(1)]
    Tasks(#[n(0)] u32),
    /// The job's CPUs in all. It sets the count of tasks, or the size of the only task.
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
    RequiredNodes(#[n(0)] HostList),
    #[n(13)]
    ExcludedNodes(#[n(0)] HostList),
    #[n(14)]
    Sharing(#[n(0)] Sharing),
    #[n(15)]
    Contiguous(#[n(0)] bool),
    #[n(20)]
    Switches(#[n(0)] SwitchLimit),
    /// The time after `@` in `--switches`, in seconds.
    #[n(21)]
    SwitchWait(#[n(0)] u32),
    /// Turning it off leaves an exclusive job exclusive.
    #[n(30)]
    Oversubscribe(#[n(0)] bool),
    #[n(31)]
    SocketsPerNode(#[n(0)] u32),
    #[n(32)]
    CoresPerSocket(#[n(0)] u32),
    #[n(33)]
    ThreadsPerCore(#[n(0)] u32),
    #[n(34)]
    GresPerJob(#[n(0)] Vec<GresRequest>),
    #[n(35)]
    GresPerSocket(#[n(0)] Vec<GresRequest>),
    /// Without `cpus`, the CPUs of a task stay as they are.
    #[n(36)]
    PerTask {
        #[n(0)]
        cpus: Option<u32>,
        #[n(1)]
        gres: Vec<GresRequest>,
    },
    #[n(37)]
    CpusPerGpu(#[n(0)] Option<u32>),
    #[n(38)]
    MemoryPerGpu(#[n(0)] Option<Megabytes>),
    #[n(50)]
    Specialization(#[n(0)] Option<Specialization>),
    /// Any one of these licenses will do.
    #[n(51)]
    LicenseChoices(#[n(0)] Vec<LicenseCount>),
}
