//! Limits beside what is in use: `GrpJobs=10(3)`, where `N` stands for no limit.

use slalom_model::accounting::{Amounts, Consumption, Limit, Measure, NO_RESOURCE};
use slalom_protocol::About;
use slalom_render::tres::every_resource;

/// The limits of one association or QOS, and what some of its jobs use.
pub struct LimitsView<'a> {
    pub about: &'a About,
    pub consumption: &'a Consumption,
    pub amounts_of: &'a dyn Fn(Limit) -> Amounts,
}

impl LimitsView<'_> {
    /// Such as `10` or `cpu=8,node=2`. It is empty if the limit is not set.
    pub fn value(&self, limit: Limit) -> String {
        let amounts = (self.amounts_of)(limit);
        if let Some(count) = amounts.0.get(NO_RESOURCE) {
            return count.to_string();
        }
        let mut parts = Vec::new();
        for resource in every_resource(self.about) {
            if let Some(count) = amounts.0.get(resource) {
                parts.push(format!("{resource}={count}"));
            }
        }
        parts.join(",")
    }

    /// Such as `10(3)` or `cpu=8(2),mem=N(100)`.
    pub fn with_usage(&self, limit: Limit) -> String {
        let amounts = (self.amounts_of)(limit);
        let of_resource = |resource: &str| {
            let in_use = self.in_use(limit, resource);
            match amounts.0.get(resource) {
                Some(most) => format!("{most}({in_use})"),
                None => format!("N({in_use})"),
            }
        };
        if !limit.is_by_resource() {
            return of_resource(NO_RESOURCE);
        }
        let parts: Vec<_> = every_resource(self.about)
            .map(|resource| format!("{resource}={}", of_resource(resource)))
            .collect();
        parts.join(",")
    }

    /// Like [`Self::with_usage`], but empty if the limit is not set.
    pub fn with_usage_if_set(&self, limit: Limit) -> String {
        if self.value(limit).is_empty() {
            return String::new();
        }
        self.with_usage(limit)
    }

    /// `GrpJobs=10(3) GrpWall=N(0.00)`.
    pub fn line(&self, limits: &[Limit]) -> String {
        let pair = |limit: &Limit| format!("{}={}", limit.name(), self.with_usage(*limit));
        limits.iter().map(pair).collect::<Vec<_>>().join(" ")
    }

    /// The lines on a group's resources, which associations and QOS both have.
    pub fn group_resource_lines(&self) -> [String; 3] {
        [Limit::GrpTres, Limit::GrpTresMins, Limit::GrpTresRunMins].map(|limit| self.line(&[limit]))
    }

    /// The lines on one job's resources, likewise.
    pub fn job_resource_lines(&self) -> [String; 3] {
        [
            format!("MaxTRESPJ={}", self.value(Limit::MaxTres)),
            format!("MaxTRESPN={}", self.value(Limit::MaxTresPerNode)),
            format!("MaxTRESMinsPJ={}", self.value(Limit::MaxTresMins)),
        ]
    }

    fn in_use(&self, limit: Limit, resource: &str) -> String {
        let consumption = self.consumption;
        let minutes_used = consumption.used.get(resource) / 60.0;
        match limit.measure() {
            Measure::Running => consumption.running.to_string(),
            Measure::Submitted => consumption.submitted.to_string(),
            Measure::Accruing => consumption.accruing.to_string(),
            Measure::Wall => format!("{minutes_used:.2}"),
            Measure::Minutes => (minutes_used as u64).to_string(),
            Measure::MinutesLeft => consumption.minutes_left.get(resource).to_string(),
            _ => consumption.held.get(resource).to_string(),
        }
    }
}
