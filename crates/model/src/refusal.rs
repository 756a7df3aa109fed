//! Why a request was refused.
//!
//! A [`Fault`] is the error line that Slurm's users and tools know. A [`Refusal`] adds a hint on
//! what to do, and is usually made as `Fault::INVALID_JOB.because("...")`.

use std::borrow::Cow;
use std::fmt;

use minicbor::{Decode, Encode};

/// Slurm's text for an error. There is no error number, so a command can print a fault that is
/// newer than itself.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Fault(#[n(0)] Cow<'static, str>);

macro_rules! faults {
    ($($name:ident $text:literal,)*) => {
        impl Fault {
            $(pub const $name: Self = Self(Cow::Borrowed($text));)*
        }
    };
}

faults! {
    ACCESS_DENIED "Access/permission denied",
    ACCOUNTING_POLICY
        "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)",
    ALREADY_DONE "Job/step already completing or completed",
    AUTHENTICATION "Protocol authentication error",
    BAD_TASK_COUNT "Task count specification invalid",
    CIRCULAR_DEPENDENCY "Circular job dependency",
    CRON_JOB "Cannot cancel scrontab jobs without --cron flag.",
    DEPENDENCY "Job dependency problem",
    DISABLED "Requested operation is presently disabled",
    DUPLICATE_TRIGGER "Duplicate event trigger",
    DUPLICATE_RESERVATION "Duplicate reservation name",
    GROUP_NOT_PERMITTED "User's group not permitted to use this partition",
    INVALID_ACCOUNT "Invalid account or account/partition combination specified",
    INVALID_ARRAY "Invalid job array specification",
    INVALID_BATCH_FEATURES "Job --batch option is invalid or not a subset of --constraint",
    INVALID_FEATURE "Invalid feature specification",
    INVALID_GRES "Invalid generic resource (gres) specification",
    INVALID_GROUP "Invalid group id",
    INVALID_JOB "Invalid job id specified",
    INVALID_LICENSE "Invalid license specification",
    INVALID_NICE "Invalid --nice value",
    INVALID_NODE "Invalid node name specified",
    INVALID_NODE_COUNT "Node count specification invalid",
    INVALID_NODE_STATE "Invalid node state transition",
    INVALID_PARTITION "Invalid partition name specified",
    INVALID_PREFERENCE "Invalid preferred feature specification",
    INVALID_QOS "Invalid qos specification",
    INVALID_WCKEY "Invalid wckey specification",
    INVALID_RESERVATION "Requested reservation is invalid",
    INVALID_TIME "Invalid time specified",
    INVALID_TIME_LIMIT "Requested time limit is invalid (missing or exceeds some limit)",
    INVALID_TIME_MIN "Invalid time-min specification (exceeds job's time or other limits)",
    INVALID_TRES "Invalid Trackable RESource (TRES) specification",
    INVALID_USER "Invalid user id",
    INVALID_VALUE "Invalid argument",
    REMOVES_DEFAULT_ACCOUNT "You can not remove the default account of a user",
    DEFAULT_QOS_NOT_ALLOWED "This request would make it so some associations would not have access to their default qos.",
    QOS_PREEMPTION_LOOP "QOS Preemption loop detected",
    OVER_ALLOCATED "You can not allocate more than 100% of a resource",
    PART_OF_SHARED_POOL "Invalid value for Allowed field when SharedPool enabled, must be 0 or 100% (without Absolute) or Count (with Absolute).",
    JOBS_ACTIVE "Job(s) active, cancel job(s) before remove",
    JOB_FINISHED "Job has already finished",
    JOB_HELD "Job is in held state, pending scheduler release",
    JOB_NOT_PENDING "Job is no longer pending execution",
    JOB_NOT_RUNNING "Job is not running",
    JOB_NOT_SUSPENDED "Job is not suspended",
    JOB_PENDING "Job is pending execution",
    MEMORY_UNAVAILABLE "Memory required by task is not available",
    NO_DEFAULT_PARTITION "No partition specified or system default partition",
    NO_SUCH_TRIGGER "No such process",
    NODES_BUSY "Requested nodes are busy",
    NODE_CONFIGURATION "Requested node configuration is not available",
    NOT_SAVED "I/O error writing script/environment to file",
    NOT_SUPPORTED "Requested operation not supported on this system",
    NOT_WHOLE_JOB "Operation not permitted on individual component of heterogeneous job",
    ONLY_BATCH "Only batch jobs are accepted or processed",
    PARTITION_CONFIGURATION "Requested partition configuration not available now",
    PARTITION_IN_USE "Partition is in use",
    PARTITION_UNAVAILABLE "Required partition not available (inactive or drain)",
    QUEUE_FULL "Resource temporarily unavailable",
    RESERVATION_DENIED "Access denied to requested reservation",
    RESERVATION_FOR_NOBODY "Reservation request lacks users, groups or accounts",
    RESERVATION_IN_USE "Requested reservation is in use",
    RESERVATION_OVERLAP "Requested reservation overlaps with another reservation",
    RESERVATION_STARTED "Reservation already started",
    STEP_LIMIT "Step limit reached for this job",
    TOO_LONG "Pathname of a file, directory or other parameter too long",
    TOO_MANY_CPUS "More processors requested than permitted",
    TOO_MANY_THREADS "Cannot request more threads per core than the job allocation",
    UNREACHABLE "Unable to contact slurm controller (connect failure)",
    TIMED_OUT "Socket timed out on send/recv operation",
}

impl Fault {
    /// A fault that is not in the table above.
    pub const fn from_text(text: &'static str) -> Self {
        Self(Cow::Borrowed(text))
    }

    /// A refusal with this fault and a hint.
    pub fn because(self, hint: impl Into<String>) -> Refusal {
        Refusal {
            hint: Some(hint.into()),
            ..self.into()
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// A fault, and what to print around it. It displays as the fault alone.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, thiserror::Error)]
#[error("{fault}")]
pub struct Refusal {
    #[n(0)]
    pub fault: Fault,
    /// An error line that Slurm prints first: `invalid partition specified: x`.
    #[n(1)]
    pub preface: Option<String>,
    /// The cause in plain words, for a `COMMAND: hint:` line.
    #[n(2)]
    pub hint: Option<String>,
    /// The lines in which the site's submit hook says why.
    #[cbor(n(3), default)]
    pub messages: Vec<String>,
}

impl Refusal {
    /// Why, as part of a sentence: the hint, or else Slurm's words.
    pub fn cause(&self) -> String {
        self.hint.clone().unwrap_or_else(|| self.fault.to_string())
    }

    pub fn with_preface(self, preface: impl Into<String>) -> Self {
        Self {
            preface: Some(preface.into()),
            ..self
        }
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self {
            fault,
            preface: None,
            hint: None,
            messages: Vec::new(),
        }
    }
}
