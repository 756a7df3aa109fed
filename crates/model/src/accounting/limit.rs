//! The limits that an association or a QOS can set. Each is a measure, taken over some set of jobs.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

use super::{Amounts, CPU, MEMORY, NODE};
use crate::duration;

/// Whose jobs a limit adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitScope {
    /// None: it is about the job alone.
    Job,
    /// All those of the QOS, or of the association and everything below it.
    Group,
    /// One user's in the QOS, or those of one user's association.
    User,
    /// One account's in the QOS.
    Account,
}

/// What a limit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Running jobs.
    Running,
    /// Pending or running jobs.
    Submitted,
    /// Pending jobs that gain priority with age.
    Accruing,
    /// Minutes: a job's time limit, or what a group's jobs have used.
    Wall,
    Resources,
    ResourcesOnOneNode,
    LeastResources,
    /// Resources times minutes: all that a job could use, or what a group's jobs have used.
    Minutes,
    /// Resources times the minutes that running jobs have left.
    MinutesLeft,
    /// The priority below which a job gets no planned start.
    Threshold,
}

macro_rules! limits {
    ($($number:tt $variant:ident $name:literal $scope:ident $measure:ident $reason:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
        #[cbor(index_only)]
        pub enum Limit {
            $(#[n($number)] $variant,)*
        }

        impl Limit {
            /// In the order in which they are checked.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// As sacctmgr takes it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn scope(self) -> LimitScope {
                match self { $(Self::$variant => LimitScope::$scope,)* }
            }

            pub fn measure(self) -> Measure {
                match self { $(Self::$variant => Measure::$measure,)* }
            }

            /// A star stands for the resource.
            fn reason_pattern(self) -> &'static str {
                match self { $(Self::$variant => $reason,)* }
            }
        }
    };
}

// The stored number, the variant, sacctmgr's name, the scope, the measure, and the pattern of the
// reason for waiting.
limits! {
    0 MaxWall "MaxWall" Job Wall "MaxWallDurationPerJobLimit",
    1 MaxTresMins "MaxTRESMins" Job Minutes "Max*MinutesPerJob",
    2 MaxTres "MaxTRES" Job Resources "Max*PerJob",
    3 MaxTresPerNode "MaxTRESPerNode" Job ResourcesOnOneNode "Max*PerNode",
    4 MinTres "MinTRES" Job LeastResources "Min*",
    5 GrpJobs "GrpJobs" Group Running "GrpJobsLimit",
    6 GrpSubmit "GrpSubmitJobs" Group Submitted "GrpSubmitJobsLimit",
    7 GrpJobsAccrue "GrpJobsAccrue" Group Accruing "",
    8 GrpWall "GrpWall" Group Wall "GrpWallLimit",
    9 MaxJobsPerAccount "MaxJobsPerAccount" Account Running "MaxJobsPerAccount",
    10 MaxSubmitPerAccount "MaxSubmitJobsPerAccount" Account Submitted "MaxSubmitJobsPerAccount",
    11 MaxJobsAccruePerAccount "MaxJobsAccruePerAccount" Account Accruing "",
    12 MaxJobs "MaxJobs" User Running "MaxJobsLimit",
    13 MaxSubmit "MaxSubmitJobs" User Submitted "MaxSubmitJobLimit",
    14 MaxJobsAccrue "MaxJobsAccrue" User Accruing "",
    15 GrpTresMins "GrpTRESMins" Group Minutes "Grp*Minutes",
    16 GrpTres "GrpTRES" Group Resources "Grp*",
    17 GrpTresRunMins "GrpTRESRunMins" Group MinutesLeft "Grp*RunMinutes",
    18 MaxTresPerAccount "MaxTRESPerAccount" Account Resources "Max*PerAccount",
    19 MaxTresRunMinsPerAccount "MaxTRESRunMinsPerAccount" Account MinutesLeft "Max*RunMinsPerAccount",
    20 MaxTresPerUser "MaxTRESPerUser" User Resources "Max*PerUser",
    21 MaxTresRunMinsPerUser "MaxTRESRunMinsPerUser" User MinutesLeft "Max*RunMinsPerUser",
    22 MinPrioThreshold "MinPrioThreshold" Job Threshold "",
}

/// The reasons that Slurm spells otherwise than their pattern would.
const IRREGULAR_REASONS: &[(&str, &str)] = &[
    ("AssocGrpCpu", "AssocGrpCpuLimit"),
    ("AssocGrpMem", "AssocGrpMemLimit"),
    ("AssocGrpNode", "AssocGrpNodeLimit"),
    ("AssocGrpCpuMinutes", "AssocGrpCPUMinutesLimit"),
    ("AssocGrpCpuRunMinutes", "AssocGrpCPURunMinutesLimit"),
    ("AssocMaxCpuPerJob", "AssocMaxCpuPerJobLimit"),
    ("AssocMaxNodePerJob", "AssocMaxNodePerJobLimit"),
    ("AssocMaxCpuMinutesPerJob", "AssocMaxCpuMinutesPerJobLimit"),
    ("QOSGrpCpu", "QOSGrpCpuLimit"),
    ("QOSGrpMemory", "QOSGrpMemLimit"),
    ("QOSGrpNode", "QOSGrpNodeLimit"),
    ("QOSGrpCpuMinutes", "QOSGrpCPUMinutesLimit"),
    ("QOSGrpCpuRunMinutes", "QOSGrpCPURunMinutesLimit"),
    ("QOSMaxCpuPerJob", "QOSMaxCpuPerJobLimit"),
    ("QOSMaxNodePerJob", "QOSMaxNodePerJobLimit"),
    ("QOSMaxCpuMinutesPerJob", "QOSMaxCpuMinutesPerJobLimit"),
    ("QOSMaxCpuPerUser", "QOSMaxCpuPerUserLimit"),
    ("QOSMaxNodePerUser", "QOSMaxNodePerUserLimit"),
    ("QOSMaxJobsLimit", "QOSMaxJobsPerUserLimit"),
    ("QOSMaxSubmitJobLimit", "QOSMaxSubmitJobPerUserLimit"),
    ("QOSMinCpu", "QOSMinCpuNotSatisfied"),
];

impl Limit {
    /// Whether it has a value for each resource, rather than just one.
    pub fn is_by_resource(self) -> bool {
        use Measure::*;
        matches!(
            self.measure(),
            Resources | ResourcesOnOneNode | LeastResources | Minutes | MinutesLeft
        )
    }

    /// Whether it bounds what a group's jobs have used over time: GrpWall or GrpTRESMins.
    pub fn is_budget(self) -> bool {
        self.scope() == LimitScope::Group
            && matches!(self.measure(), Measure::Wall | Measure::Minutes)
    }

    pub fn is_only_for_qos(self) -> bool {
        self.scope() == LimitScope::Account || matches!(self, Self::MinTres | Self::MaxTresPerUser)
    }

    /// Whether an association without a value has its parent's. A group's limit is instead shared
    /// with all below it.
    pub fn is_inherited(self) -> bool {
        self.scope() != LimitScope::Group
    }

    /// Slurm's `Reason` for a job that this limit holds back.
    pub fn reason(self, of_qos: bool, resource: &str) -> String {
        let word = match resource.split('/').next().unwrap_or_default() {
            CPU => "Cpu",
            MEMORY if of_qos => "Memory",
            MEMORY => "Mem",
            NODE => "Node",
            "billing" => "Billing",
            "energy" => "Energy",
            "gres" => "GRES",
            "license" => "License",
            _ => "Unknown",
        };
        let prefix = if self.scope() == LimitScope::Account || self == Self::MaxTresRunMinsPerUser {
            ""
        } else if of_qos {
            "QOS"
        } else {
            "Assoc"
        };
        let regular = format!("{prefix}{}", self.reason_pattern().replace('*', word));
        IRREGULAR_REASONS
            .iter()
            .find(|(by_pattern, _)| *by_pattern == regular)
            .map_or(regular, |(_, spelled)| (*spelled).to_owned())
    }

    /// `4`, `01:30:00` or `cpu=4,mem=8G`.
    pub fn show(self, value: &Amounts) -> String {
        match value.0.get(NO_RESOURCE) {
            None => value.to_string(),
            Some(minutes) if self.measure() == Measure::Wall => {
                duration::long((*minutes as i64).saturating_mul(60))
            }
            Some(count) => count.to_string(),
        }
    }
}

/// Where a limit has just one value, it goes by this name.
pub const NO_RESOURCE: &str = "";

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Limits(#[n(0)] BTreeMap<Limit, Amounts>);

impl Limits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, limit: Limit) -> Option<&Amounts> {
        self.0.get(&limit)
    }

    pub fn get(&self, limit: Limit, resource: &str) -> Option<u64> {
        self.of(limit)?.0.get(resource).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Limit, &Amounts)> {
        self.0.iter().map(|(limit, value)| (*limit, value))
    }

    /// `None` lifts it.
    pub fn set(&mut self, limit: Limit, resource: &str, value: Option<u64>) {
        let amounts = &mut self.0.entry(limit).or_default().0;
        match value {
            Some(value) => amounts.insert(resource.to_owned(), value),
            None => amounts.remove(resource),
        };
        if amounts.is_empty() {
            self.0.remove(&limit);
        }
    }
}
