//! What accounting enforces, what it keeps private, and how priority is computed.

use slalom_model::accounting::{PriorityWeights, UsageReset};

use super::WEEK_SECONDS;

/// The words of AccountingStorageEnforce.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Enforcement {
    pub associations: bool,
    pub limits: bool,
    pub qos: bool,
    /// A job starts only if what is left of its budgets, such as GrpTRESMins, covers its time
    /// limit. It is then never ended for running over one.
    pub safe: bool,
    /// A job's wckey must be one of its owner's.
    pub wckeys: bool,
}

/// The words of PrivateData, in slurm.conf and slurmdbd.conf together. Each hides something from
/// ordinary users.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Privacy {
    pub accounts: bool,
    pub jobs: bool,
    pub usage: bool,
    pub users: bool,
    pub nodes: bool,
    pub partitions: bool,
    pub reservations: bool,
    /// `jobs` in slurmdbd.conf: it hides jobs in sacct, but not in squeue.
    pub history: bool,
    /// `usage` in slurmdbd.conf: it hides usage in sreport, but not in sshare.
    pub reports: bool,
    pub events: bool,
    /// `reservations` in slurmdbd.conf: it hides them in sacctmgr and sreport, but not in scontrol.
    pub reservation_history: bool,
}

impl Privacy {
    /// `all` in slurm.conf.
    pub(crate) fn hide_all(&mut self) {
        self.hide_accounting();
        self.jobs = true;
        self.usage = true;
        self.nodes = true;
        self.partitions = true;
        self.reservations = true;
    }

    /// PrivateData as it would be written in slurmdbd.conf.
    pub(crate) fn show_accounting(&self) -> String {
        let mut words = Vec::new();
        for (is_private, word) in [
            (self.accounts, "accounts"),
            (self.events, "events"),
            (self.history || self.jobs, "jobs"),
            (
                self.reservation_history || self.reservations,
                "reservations",
            ),
            (self.reports || self.usage, "usage"),
            (self.users, "users"),
        ] {
            if is_private {
                words.push(word);
            }
        }
        if words.is_empty() {
            words.push("none");
        }
        words.join(",")
    }

    /// Takes all that slurmdbd.conf can set from `other`.
    pub(crate) fn take_accounting(&mut self, other: Self) {
        self.accounts = other.accounts;
        self.events = other.events;
        self.history = other.history;
        self.reservation_history = other.reservation_history;
        self.reports = other.reports;
        self.users = other.users;
    }

    /// `all` in slurmdbd.conf.
    pub(crate) fn hide_accounting(&mut self) {
        self.accounts = true;
        self.events = true;
        self.history = true;
        self.reservation_history = true;
        self.reports = true;
        self.users = true;
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrioritySettings {
    /// PriorityType. False for priority/basic.
    pub is_multifactor: bool,
    pub weights: PriorityWeights,
    /// PriorityCalcPeriod.
    pub period_seconds: u32,
    /// PriorityDecayHalfLife. Zero means that usage never decays.
    pub half_life_seconds: u32,
    /// PriorityUsageResetPeriod.
    pub reset: Option<UsageReset>,
    pub max_age_seconds: u32,
    pub favors_small: bool,
    /// FairShareDampeningFactor.
    pub dampening: u16,
    /// False under PriorityFlags=NO_FAIR_TREE.
    pub is_fair_tree: bool,
    /// PriorityFlags=ACCRUE_ALWAYS: a job gains age also while it is held or has a dependency.
    pub always_accrues: bool,
    /// PriorityFlags=SMALL_RELATIVE_TO_TIME: the size factor is divided by the time limit.
    pub size_by_time: bool,
    /// PriorityFlags=MAX_TRES: a job is billed for its largest weighted resource, not their sum.
    pub bills_largest: bool,
    pub normalized: Normalized,
}

/// Which priority factors are divided by the highest in the cluster. PriorityFlags=NO_NORMAL_...
/// turns one off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Normalized {
    pub association: bool,
    pub partition: bool,
    pub qos: bool,
    pub resources: bool,
}

impl Normalized {
    pub const fn all(is_normalized: bool) -> Self {
        Self {
            association: is_normalized,
            partition: is_normalized,
            qos: is_normalized,
            resources: is_normalized,
        }
    }
}

impl PrioritySettings {
    /// Whether priority is a weighted sum of factors. If not, jobs go in the order of submission.
    pub fn has_weights(&self) -> bool {
        self.is_multifactor && !self.weights.are_all_zero()
    }
}

impl Default for PrioritySettings {
    fn default() -> Self {
        Self {
            is_multifactor: true,
            weights: PriorityWeights::default(),
            period_seconds: 300,
            half_life_seconds: WEEK_SECONDS,
            reset: None,
            max_age_seconds: WEEK_SECONDS,
            favors_small: false,
            dampening: 1,
            is_fair_tree: true,
            always_accrues: false,
            size_by_time: false,
            bills_largest: false,
            normalized: Normalized::all(true),
        }
    }
}
