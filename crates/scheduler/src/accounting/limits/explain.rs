//! A limit that is in the way, in plain words.

use slalom_model::accounting::{Amounts, CPU, Extent, MEMORY, Measure, NO_RESOURCE, NODE};
use slalom_model::{Job, PendingReason, duration};

use crate::Scheduler;
use crate::accounting::in_use::Tallies;
use crate::accounting::limits::in_force::{Bound, Holder};
use crate::accounting::limits::{Breach, Company};

impl Bound<'_> {
    /// An amount of what it counts.
    fn show(&self, count: u64) -> String {
        let counted = |noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        match (self.limit.measure(), self.resource) {
            (Measure::Wall, _) => duration::long((count as i64).saturating_mul(60)),
            (_, NO_RESOURCE) => counted("job"),
            (Measure::Minutes | Measure::MinutesLeft, MEMORY) => counted("megabyte-minute"),
            (Measure::Minutes | Measure::MinutesLeft, resource) => {
                counted(&format!("{resource}-minute"))
            }
            (_, CPU) => counted("CPU"),
            (_, NODE) => counted("node"),
            (_, MEMORY) => format!("{} of memory", Amounts::show_one(MEMORY, count)),
            (_, resource) => format!("{count} {resource}"),
        }
    }

    /// `GrpTRES of account physics`.
    pub(in crate::accounting) fn source(&self) -> String {
        match self.holder {
            Holder::Qos(qos) => format!("{} of QOS {}", self.limit.name(), qos.name),
            Holder::Association(own) => format!("{} of {}", self.limit.name(), own.key),
        }
    }
}

impl Breach<'_> {
    /// A clause, without a capital or a full stop.
    pub(in crate::accounting) fn sentence(&self) -> String {
        let bound = &self.bound;
        let (source, value) = (bound.source(), bound.show(bound.value));
        let (in_use, asked) = (bound.show(self.in_use), bound.show(self.asked));
        let whom = match bound.limit.extent() {
            Extent::Job => "a job",
            Extent::Group => "all its jobs together",
            Extent::User => "each user",
            Extent::Account => "each account",
        };
        let allows = format!("{source} allows {whom} {value}");
        match bound.limit.measure() {
            _ if bound.budget().is_some() && self.in_use >= bound.value => {
                format!("{allows}, and that is used up")
            }
            _ if bound.budget().is_some() => {
                format!("it could use {asked}; {allows}, with {in_use} used or promised")
            }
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

impl Scheduler {
    /// For the reasons that accounts and QOS give.
    pub(crate) fn explain_accounting(&self, job: &Job, reason: &PendingReason) -> String {
        let (user, spec) = (&job.owner.user, &job.spec);
        let (account, qos) = (
            spec.account.as_deref().unwrap_or_default(),
            spec.qos.as_deref().unwrap_or_default(),
        );
        match reason {
            PendingReason::InvalidAccount => format!(
                "{user} has no association with account {account:?} there; `scontrol update JobId={} Account=NAME` moves it",
                job.label()
            ),
            PendingReason::InvalidQos => {
                format!("{user} may no longer use QOS {qos:?} in account {account:?}")
            }
            PendingReason::UsageThreshold => {
                format!(
                    "the fair share of {user} is below the UsageThreshold of QOS {qos}; `sshare -U` shows it"
                )
            }
            _ => self
                .breach_now(job)
                .unwrap_or_else(|| format!("it is held back by the limit {reason}")),
        }
    }

    fn breach_now(&self, job: &Job) -> Option<String> {
        let (partitions, starting) = (self.open_partitions(job).ok()?, Tallies::default());
        let name = &self.view.partitions[*partitions.first()?].name;
        if let Some(breach) = self.breach(
            &self.terms(job, name),
            &self.ask_by_request(job, name),
            Company::Running(&starting),
        ) {
            return Some(breach.sentence());
        }
        let allocation = self.allocate(job, &partitions, &self.free_for(job))?;
        let ask =
            self.ask_by_allocation(job, &allocation, self.limit_in(job, &allocation.partition));
        let breach = self.breach(
            &self.terms(job, &allocation.partition),
            &ask,
            Company::Running(&starting),
        )?;
        Some(format!(
            "as placed on {}, {}",
            allocation.node_list(),
            breach.sentence()
        ))
    }
}
