//! Says in plain words which limit holds a job back, and by how much.

use slalom_model::accounting::{Amounts, CPU, LimitScope, MEMORY, Measure, NO_RESOURCE, NODE};
use slalom_model::{Job, PendingReason, duration};

use super::compare::{ExceededLimit, OtherJobs};
use super::in_force::{LimitInForce, SetBy};
use crate::cluster::ClusterView;
use crate::placement::{allocate, free_for};
use crate::planning::time_limit_in;

impl LimitInForce<'_> {
    /// An amount of what it counts, with the unit.
    fn show(&self, count: u64) -> String {
        let plural = if count == 1 { "" } else { "s" };
        match (self.kind.measure(), self.resource) {
            (Measure::Wall, _) => duration::long((count as i64).saturating_mul(60)),
            (_, NO_RESOURCE) => format!("{count} job{plural}"),
            (Measure::Minutes | Measure::MinutesLeft, MEMORY) => {
                format!("{count} megabyte-minute{plural}")
            }
            (Measure::Minutes | Measure::MinutesLeft, resource) => {
                format!("{count} {resource}-minute{plural}")
            }
            (_, CPU) => format!("{count} CPU{plural}"),
            (_, NODE) => format!("{count} node{plural}"),
            (_, MEMORY) => format!("{} of memory", Amounts::show_one(MEMORY, count)),
            (_, resource) => format!("{count} {resource}"),
        }
    }

    /// Such as `GrpTRES of account physics`.
    pub fn source(&self) -> String {
        let name = self.kind.name();
        match self.set_by {
            SetBy::Qos(qos) => format!("{name} of QOS {}", qos.name),
            SetBy::Association(association) => format!("{name} of {}", association.key),
        }
    }
}

impl ExceededLimit<'_> {
    /// A clause, without a capital or a full stop.
    pub fn sentence(&self) -> String {
        let limit = &self.limit;
        let source = limit.source();
        let value = limit.show(limit.value);
        let in_use = limit.show(self.in_use);
        let asked = limit.show(self.asked);
        let whom = match limit.kind.scope() {
            LimitScope::Job => "a job",
            LimitScope::Group => "all its jobs together",
            LimitScope::User => "each user",
            LimitScope::Account => "each account",
        };
        let allows = format!("{source} allows {whom} {value}");
        if limit.kind.is_budget() {
            return if self.in_use >= limit.value {
                format!("{allows}, and that is used up")
            } else {
                format!("it could use {asked}; {allows}, with {in_use} used or promised")
            };
        }
        match limit.kind.measure() {
            Measure::Running => {
                format!("{source} lets {whom} run {value} at a time, with {in_use} running now")
            }
            Measure::Submitted => {
                format!("{allows} waiting or running; this would add {asked} to {in_use}")
            }
            Measure::LeastResources => {
                format!("it asks for {asked}, and {source} demands at least {value}")
            }
            Measure::ResourcesOnOneNode => {
                format!("it needs {asked} on one node, and {allows} on each")
            }
            _ if self.in_use == 0 => format!("it needs {asked}, and {allows}"),
            _ => format!("it needs {asked} more, and {allows}, with {in_use} in use"),
        }
    }
}

impl ClusterView<'_> {
    /// Explains one of the reasons for waiting that accounts and QOS give.
    pub(crate) fn explain_accounting(&self, job: &Job, reason: &PendingReason) -> String {
        let user = &job.owner.user;
        let account = job.admitted.account.as_deref().unwrap_or_default();
        let qos = job.admitted.qos.as_deref().unwrap_or_default();
        match reason {
            PendingReason::InvalidAccount => format!(
                "{user} has no association with account {account:?} there; `scontrol update JobId={} Account=NAME` moves it",
                job.label()
            ),
            PendingReason::InvalidQos => {
                format!("{user} may no longer use QOS {qos:?} in account {account:?}")
            }
            PendingReason::UsageThreshold => format!(
                "the fair share of {user} is below the UsageThreshold of QOS {qos}; `sshare -U` shows it"
            ),
            _ => self
                .explain_exceeded_limit(job)
                .unwrap_or_else(|| format!("it is held back by the limit {reason}")),
        }
    }

    /// Repeats both checks of a scheduling pass: by the request, and by where the job would be put.
    fn explain_exceeded_limit(&self, job: &Job) -> Option<String> {
        let partitions = self.open_partitions(job).ok()?;
        let partition = &self.records.partitions[*partitions.first()?].name;
        let association = self.job_association(job, partition);
        if let Some(exceeded) = self.first_limit_exceeded_by_request(job, &association, partition) {
            return Some(exceeded.sentence());
        }

        let allocation = allocate(self, job, &partitions, &free_for(self, job))?;
        let association = self.job_association(job, &allocation.partition);
        let time_limit = time_limit_in(self, job, &allocation.partition);
        let wanted = self.wanted_by_allocation(job, &allocation, time_limit);
        let exceeded = self.first_exceeded_limit(&association, &wanted, OtherJobs::Running)?;
        Some(format!(
            "as placed on {}, {}",
            allocation.node_list(),
            exceeded.sentence()
        ))
    }
}
