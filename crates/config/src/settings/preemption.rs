//! Which jobs may preempt which, and what happens to the victims.

use slalom_model::PreemptMode;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PreemptionRules {
    /// PreemptType. With `None`, nothing is preempted.
    pub basis: Option<PreemptBasis>,
    /// PreemptMode, for a victim whose partition or QOS names none.
    pub mode: PreemptMode,
    /// PreemptMode has WITHIN: a job may preempt one of its own QOS that has a lower priority.
    pub within_qos: bool,
    /// PreemptExemptTime.
    pub exempt_seconds: u32,
    /// youngest_first: the jobs that have run for the least time are preempted first, whatever
    /// their size.
    pub youngest_first: bool,
    /// send_user_signal: a victim gets its own `--signal` at once, in place of the SIGTERM that
    /// begins its grace time.
    pub sends_user_signal: bool,
    /// PreemptMode has GANG. It changes nothing, and is kept to be shown.
    pub(crate) names_gang: bool,
}

/// What gives one job the right to preempt another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreemptBasis {
    /// preempt/partition_prio.
    PartitionTier,
    /// preempt/qos.
    Qos,
}

impl PreemptionRules {
    /// PreemptMode as scontrol shows it: `GANG,SUSPEND`.
    pub fn shown_mode(&self) -> String {
        let mut words = Vec::new();
        if self.names_gang {
            words.push("GANG");
        }
        if self.within_qos {
            words.push("WITHIN");
        }
        if self.mode != PreemptMode::Off || words.is_empty() {
            words.push(self.mode.name());
        }
        words.join(",")
    }
}
