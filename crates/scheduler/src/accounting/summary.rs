//! Facts about the whole directory, kept up to date row by row so that no edit reads all of it.

use imbl::OrdMap;
use slalom_model::accounting::{Directory, Entry, LimitScope, Limits, Measure};

use super::in_use::Change;

#[derive(Clone, Default, PartialEq)]
pub(super) struct DirectorySummary {
    /// How many limits there are of each kind that time alone can reach or lift.
    budgets: u32,
    job_minute_limits: u32,
    run_minute_limits: u32,
    accrual_limits: u32,
    usage_thresholds: u32,
    /// How many associations have each priority.
    association_priorities: OrdMap<u32, u32>,
}

impl DirectorySummary {
    pub fn of(directory: &Directory) -> Self {
        let mut summary = Self::default();
        for entry in directory.entries() {
            summary.count(&entry, Change::Add);
        }
        summary
    }

    pub fn count(&mut self, entry: &Entry, change: Change) {
        match entry {
            Entry::Association(association) => {
                self.count_limits(&association.limits, change);
                if let Some(priority) = association.priority {
                    let count = self.association_priorities.entry(priority).or_default();
                    change.apply(count);
                    if *count == 0 {
                        self.association_priorities.remove(&priority);
                    }
                }
            }
            Entry::Qos(qos) => {
                self.count_limits(&qos.limits, change);
                if qos.usage_threshold.is_some() {
                    change.apply(&mut self.usage_thresholds);
                }
            }
            Entry::Account(_)
            | Entry::User(_)
            | Entry::Resource(_)
            | Entry::LastIds(_)
            | Entry::Used(..) => {}
        }
    }

    fn count_limits(&mut self, limits: &Limits, change: Change) {
        for (limit, _) in limits.iter() {
            match (limit.scope(), limit.measure()) {
                (LimitScope::Group, Measure::Wall | Measure::Minutes) => {
                    change.apply(&mut self.budgets);
                }
                (_, Measure::Minutes) => change.apply(&mut self.job_minute_limits),
                (_, Measure::MinutesLeft) => change.apply(&mut self.run_minute_limits),
                (_, Measure::Accruing) => change.apply(&mut self.accrual_limits),
                _ => {}
            }
        }
    }

    /// GrpWall or GrpTRESMins.
    pub fn has_budgets(&self) -> bool {
        self.budgets > 0
    }

    /// MaxTRESMins.
    pub fn has_job_minute_limits(&self) -> bool {
        self.job_minute_limits > 0
    }

    /// GrpTRESRunMins or its kin.
    pub fn has_run_minute_limits(&self) -> bool {
        self.run_minute_limits > 0
    }

    /// MaxJobsAccrue or its kin.
    pub fn has_accrual_limits(&self) -> bool {
        self.accrual_limits > 0
    }

    pub fn has_usage_thresholds(&self) -> bool {
        self.usage_thresholds > 0
    }

    pub fn highest_association_priority(&self) -> u32 {
        let highest = self.association_priorities.get_max();
        highest.map_or(0, |(priority, _)| *priority)
    }
}
