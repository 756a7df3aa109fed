//! What keeps a job waiting.

use std::fmt;
use std::ops::RangeInclusive;

use minicbor::{Decode, Encode};

use crate::{Condition, Job, JobId, Timestamp};

/// Displays as Slurm's `Reason`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum PendingReason {
    /// In line, and not yet looked at.
    #[default]
    #[n(0)]
    None,
    #[n(1)]
    Resources,
    #[n(2)]
    Priority,
    #[n(3)]
    Licenses,
    #[n(4)]
    Held(#[n(0)] Hold),
    #[n(5)]
    BeginTime,
    #[n(6)]
    Dependency,
    #[n(7)]
    DependencyNeverSatisfied,
    #[n(8)]
    ArrayTaskLimit,
    #[n(9)]
    PartitionDown,
    #[n(10)]
    PartitionInactive,
    #[n(11)]
    PartitionTimeLimit,
    #[n(12)]
    PartitionNodeLimit,
    #[n(13)]
    PartitionConfig,
    /// The job needs some of these nodes (a folded list), which are out of service.
    #[n(14)]
    NodesUnavailable(#[n(0)] String),
    /// The cluster has changed since submission, and no longer has what the job asks for.
    #[n(15)]
    BadConstraints,
    /// Its reservation has not begun, or is too small.
    #[n(30)]
    Reservation,
    /// It would run into another's reservation.
    #[n(31)]
    NodesReserved {
        #[n(0)]
        is_maintenance: bool,
    },
    /// A limit of an association or a QOS, by Slurm's name for the reason.
    #[n(20)]
    Limit(#[n(0)] String),
    /// The job's owner has no association for it, or may not use its QOS, though that was not so at
    /// submission.
    #[n(21)]
    InvalidAccount,
    #[n(22)]
    InvalidQos,
    #[n(23)]
    UsageThreshold,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Hold {
    #[n(0)]
    User,
    /// Only an administrator may release it.
    #[n(1)]
    Admin,
    #[n(2)]
    Requeued,
    #[n(3)]
    LaunchFailed,
    #[n(5)]
    ReservationEnded,
    /// `requeuehold State=SpecialExit`, or RequeueExitHold. The job shows as SPECIAL_EXIT.
    #[n(6)]
    SpecialExit,
}

/// Those reasons to wait that accounting remembers. It takes two bytes in every job's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Obstacle {
    #[n(0)]
    Held(#[n(0)] Hold),
    #[n(1)]
    Dependency,
    #[n(2)]
    BeginTime,
    #[n(3)]
    Reservation,
    #[n(4)]
    PartitionDown,
    #[n(5)]
    ArrayTaskLimit,
}

impl Obstacle {
    pub fn of(reason: &PendingReason) -> Option<Self> {
        Some(match reason {
            PendingReason::Held(hold) => Self::Held(*hold),
            PendingReason::Dependency => Self::Dependency,
            PendingReason::BeginTime => Self::BeginTime,
            PendingReason::Reservation => Self::Reservation,
            PendingReason::PartitionDown => Self::PartitionDown,
            PendingReason::ArrayTaskLimit => Self::ArrayTaskLimit,
            _ => return None,
        })
    }

    pub fn reason(self) -> PendingReason {
        match self {
            Self::Held(hold) => PendingReason::Held(hold),
            Self::Dependency => PendingReason::Dependency,
            Self::BeginTime => PendingReason::BeginTime,
            Self::Reservation => PendingReason::Reservation,
            Self::PartitionDown => PendingReason::PartitionDown,
            Self::ArrayTaskLimit => PendingReason::ArrayTaskLimit,
        }
    }
}

impl fmt::Display for PendingReason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::None => "None",
            Self::Resources => "Resources",
            Self::Priority => "Priority",
            Self::Licenses => "Licenses",
            Self::Held(Hold::User) => "JobHeldUser",
            Self::Held(Hold::Admin) => "JobHeldAdmin",
            Self::Held(Hold::Requeued) => "job requeued in held state",
            Self::Held(Hold::SpecialExit) => "job requeued in special exit state",
            Self::Held(Hold::LaunchFailed) => "launch failed requeued held",
            Self::BeginTime => "BeginTime",
            Self::Dependency => "Dependency",
            Self::DependencyNeverSatisfied => "DependencyNeverSatisfied",
            Self::ArrayTaskLimit => "JobArrayTaskLimit",
            Self::PartitionDown => "PartitionDown",
            Self::PartitionInactive => "PartitionInactive",
            Self::PartitionTimeLimit => "PartitionTimeLimit",
            Self::PartitionNodeLimit => "PartitionNodeLimit",
            Self::PartitionConfig => "PartitionConfig",
            Self::NodesUnavailable(nodes) => {
                return write!(out, "ReqNodeNotAvail, UnavailableNodes:{nodes}");
            }
            Self::BadConstraints => "BadConstraints",
            Self::Held(Hold::ReservationEnded) => "ReservationDeleted",
            Self::Reservation => "Reservation",
            Self::NodesReserved {
                is_maintenance: true,
            } => "ReqNodeNotAvail, Reserved for maintenance",
            Self::NodesReserved {
                is_maintenance: false,
            } => "ReqNodeNotAvail, May be reserved for other job",
            Self::Limit(name) => name,
            Self::InvalidAccount => "InvalidAccount",
            Self::InvalidQos => "InvalidQOS",
            Self::UsageThreshold => "QOSUsageThreshold",
        })
    }
}

/// What is left of a job's dependency: a condition drops out once it is met.
/// Displays as `afterok:12(unfulfilled),afterany:13_*(failed)`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Awaited {
    /// One condition is enough.
    #[n(0)]
    pub any: bool,
    #[n(1)]
    pub conditions: Vec<AwaitedCondition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct AwaitedCondition {
    #[n(0)]
    pub condition: Condition,
    #[n(1)]
    pub failed: bool,
    /// It names an array and means all its tasks.
    #[n(2)]
    pub whole_array: bool,
    /// For `after:JOB+MINUTES` once that job has started.
    #[n(3)]
    pub met_at: Option<Timestamp>,
}

/// One of a job's conditions, by its position in the list that the job's record has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct ConditionKey {
    #[n(0)]
    pub job: JobId,
    #[n(1)]
    pub position: u32,
}

/// What has become of one condition since the job's record was written.
///
/// It is stored by itself, so that a job with many conditions is not rewritten for each of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum ConditionUpdate {
    #[n(0)]
    Met,
    #[n(1)]
    Failed,
    /// See [`AwaitedCondition::met_at`].
    #[n(2)]
    MetAt(#[n(0)] Timestamp),
}

impl ConditionKey {
    pub const MIN: Self = Self {
        job: JobId(0),
        position: 0,
    };
    pub const MAX: Self = Self {
        job: JobId(u32::MAX),
        position: u32::MAX,
    };

    /// The range in which all the keys of one job lie.
    pub fn all_of(job: JobId) -> RangeInclusive<Self> {
        Self { job, ..Self::MIN }..=Self { job, ..Self::MAX }
    }

    /// The key of each condition in the job's record.
    pub fn each_of(job: &Job) -> impl Iterator<Item = Self> {
        let positions = 0..job.awaited.conditions.len() as u32;
        positions.map(|position| Self {
            job: job.id,
            position,
        })
    }
}

impl AwaitedCondition {
    /// The condition after an update. `None` if it has been met.
    pub fn updated(&self, update: ConditionUpdate) -> Option<Self> {
        let mut condition = self.clone();
        match update {
            ConditionUpdate::Met => return None,
            ConditionUpdate::Failed => condition.failed = true,
            ConditionUpdate::MetAt(at) => condition.met_at = Some(at),
        }
        Some(condition)
    }
}

impl Awaited {
    pub fn is_met(&self) -> bool {
        self.conditions.is_empty()
    }

    pub fn is_hopeless(&self) -> bool {
        let failed = self
            .conditions
            .iter()
            .filter(|awaited| awaited.failed)
            .count();
        failed > 0 && (!self.any || failed == self.conditions.len())
    }
}

impl fmt::Display for Awaited {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (index, awaited) in self.conditions.iter().enumerate() {
            if index > 0 {
                out.write_str(if self.any { "?" } else { "," })?;
            }
            match &awaited.condition {
                Condition::Singleton => out.write_str("singleton")?,
                Condition::On {
                    kind,
                    job,
                    task,
                    delay_minutes,
                } => {
                    write!(out, "{kind}:{job}")?;
                    match task {
                        Some(task) => write!(out, "_{task}")?,
                        None if awaited.whole_array => out.write_str("_*")?,
                        None => {}
                    }
                    if *delay_minutes > 0 {
                        write!(out, "+{delay_minutes}")?;
                    }
                }
            }
            out.write_str(if awaited.failed {
                "(failed)"
            } else {
                "(unfulfilled)"
            })?;
        }
        Ok(())
    }
}
