//! What is enforced of accounts and QOS, what is private, and how priority is worked out.

use slalom_model::accounting::{PriorityWeights, UsageReset};

/// AccountingStorageEnforce.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Enforcement {
    pub associations: bool,
    pub limits: bool,
    pub qos: bool,
    /// A job starts only if what is left of its budgets covers its time limit, and is never ended for them.
    pub safe: bool,
}

/// PrivateData, of slurm.conf and slurmdbd.conf together.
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
}

impl Privacy {
    /// `all` in slurm.conf.
    pub(crate) fn hide_all(&mut self) {
        self.hide_accounting();
        *self = Self {
            jobs: true,
            usage: true,
            nodes: true,
            partitions: true,
            reservations: true,
            ..*self
        };
    }

    /// `all` in slurmdbd.conf.
    pub(crate) fn hide_accounting(&mut self) {
        *self = Self {
            accounts: true,
            history: true,
            reports: true,
            users: true,
            ..*self
        };
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrioritySettings {
    /// False for priority/basic.
    pub is_multifactor: bool,
    pub weights: PriorityWeights,
    pub period_seconds: u32,
    /// Zero means that usage never decays.
    pub half_life_seconds: u32,
    pub reset: Option<UsageReset>,
    pub max_age_seconds: u32,
    pub favors_small: bool,
    pub dampening: u16,
    /// The rest are PriorityFlags.
    pub is_fair_tree: bool,
    pub always_accrues: bool,
    pub size_by_time: bool,
    pub bills_largest: bool,
    pub normalized: Normalized,
}

/// Which factors are divided by the highest that there is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Normalized {
    pub association: bool,
    pub partition: bool,
    pub qos: bool,
    pub resources: bool,
}

impl Normalized {
    pub const fn all(are: bool) -> Self {
        Self {
            association: are,
            partition: are,
            qos: are,
            resources: are,
        }
    }
}

impl PrioritySettings {
    /// Otherwise jobs go in the order of their submission.
    pub fn weighs(&self) -> bool {
        self.is_multifactor && !self.weights.are_all_zero()
    }
}

impl Default for PrioritySettings {
    fn default() -> Self {
        const WEEK_SECONDS: u32 = 7 * 86_400;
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
