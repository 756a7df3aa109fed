//! A job as its owner described it.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

use crate::{Bytes, Digest, MailEvents, Resources, Shared, TimeLimit, Timestamp, WarningSignal};

/// The scheduler fills in the partition, account, QOS and `requeue` when it accepts the job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct JobSpec {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub kind: JobKind,
    /// The job runs in whichever can start it first.
    #[n(2)]
    pub partitions: Vec<String>,
    #[n(3)]
    pub account: Option<String>,
    #[n(4)]
    pub qos: Option<String>,
    #[n(5)]
    pub reservation: Option<String>,
    #[n(6)]
    pub resources: Shared<Resources>,
    /// `None` takes the partition's; see [`crate::Job::time_limit`].
    #[n(7)]
    pub time_limit: Option<TimeLimit>,
    #[n(8)]
    pub time_min: Option<TimeLimit>,
    #[n(9)]
    pub begin: Option<Timestamp>,
    #[n(10)]
    pub deadline: Option<Timestamp>,
    #[n(11)]
    pub nice: i32,
    /// Set by an administrator in place of the computed priority.
    #[n(12)]
    pub priority: Option<u32>,
    #[n(13)]
    pub requeue: Option<bool>,
    #[n(14)]
    pub kill_on_invalid_dependency: Option<bool>,
    /// `--no-kill`: the job goes on when a node other than the batch script's fails.
    #[n(15)]
    pub survives_node_failure: bool,
    #[n(16)]
    pub warning: Option<WarningSignal>,
    #[n(17)]
    pub mail_events: MailEvents,
    #[n(18)]
    pub mail_user: Option<String>,
    #[n(19)]
    pub comment: Option<String>,
    /// Absolute.
    #[n(20)]
    pub work_dir: Bytes,
    #[n(21)]
    pub submit_dir: Bytes,
    #[n(22)]
    pub submit_host: String,
    #[n(23)]
    pub submit_session: u32,
    #[n(24)]
    pub submit_line: Bytes,
    /// The script's path or srun's program, for display.
    #[n(25)]
    pub command: Option<Bytes>,
    /// Options that the scheduler does not act on, by long name and as typed: `wckey`, `extra`, `mem-bind`, ...
    #[n(26)]
    pub notes: BTreeMap<String, String>,
    /// `srun --no-allocate`: the job holds nothing, and is never queued.
    #[cbor(n(27), default)]
    pub is_unallocated: bool,
    /// `reservation` was not asked for: a MAGNETIC one took this attempt in.
    #[cbor(n(35), default)]
    pub was_attracted: bool,
    /// The job is an entry of a crontab, and `begin` is its next time.
    #[n(40)]
    pub cron: Option<Shared<crate::CronSchedule>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum JobKind {
    #[n(0)]
    Batch(#[n(0)] Batch),
    /// Made by a command that stays with the job. The job ends when that command goes away.
    #[n(1)]
    Attended,
    /// `salloc --no-shell`: held until it is cancelled or reaches its time limit.
    #[default]
    #[n(2)]
    Detached,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Batch {
    /// Both digests are set by the controller.
    #[n(0)]
    pub script: Digest,
    #[n(1)]
    pub context: Digest,
    #[n(2)]
    pub arguments: Vec<Bytes>,
    /// File name patterns as typed, relative to the working directory.
    #[n(3)]
    pub stdin: Option<Bytes>,
    #[n(4)]
    pub stdout: Option<Bytes>,
    #[n(5)]
    pub stderr: Option<Bytes>,
    /// `None` follows JobFileAppend.
    #[n(6)]
    pub append: Option<bool>,
}

/// What a job's processes inherit from the command that submitted it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Context {
    /// `NAME=VALUE`, after `--export` has been applied.
    #[n(0)]
    pub environment: Vec<Bytes>,
    /// The variables go on top of those of the owner's login shell on the node.
    #[n(1)]
    pub on_login_environment: bool,
    #[n(2)]
    pub umask: u32,
    /// The submitter's soft limits.
    #[n(3)]
    pub limits: Vec<ProcessLimit>,
    /// `--propagate` chose `limits`; otherwise the node picks among them by its configuration.
    #[n(4)]
    pub limits_are_chosen: bool,
    #[cbor(n(5), default)]
    pub niceness: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct ProcessLimit {
    /// As `--propagate` spells it: `NOFILE`.
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub soft: u64,
}

impl JobSpec {
    pub fn batch(&self) -> Option<&Batch> {
        match &self.kind {
            JobKind::Batch(batch) => Some(batch),
            JobKind::Attended | JobKind::Detached => None,
        }
    }

    pub fn note(&self, option: &str) -> Option<&str> {
        self.notes.get(option).map(String::as_str)
    }
}
