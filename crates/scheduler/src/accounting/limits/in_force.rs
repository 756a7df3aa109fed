//! Which limits apply to a job, out of all that its QOS and associations set.

use std::collections::BTreeSet;

use slalom_model::accounting::{
    Association, Limit, LimitScope, Limits, Measure, Payer, Qos, QosFlag,
};

use crate::accounting::capacity::percent_of;
use crate::accounting::in_use::JobGroup;
use crate::accounting::job_association::JobAssociation;

#[derive(Clone, Copy)]
pub(in crate::accounting) enum SetBy<'a> {
    Qos(&'a Qos),
    Association(&'a Association),
}

impl<'a> SetBy<'a> {
    fn limits(self) -> &'a Limits {
        match self {
            Self::Qos(qos) => &qos.limits,
            Self::Association(association) => &association.limits,
        }
    }
}

/// One limit that applies to a job, for one resource.
#[derive(Clone, Copy)]
pub(in crate::accounting) struct LimitInForce<'a> {
    pub kind: Limit,
    pub resource: &'a str,
    pub value: u64,
    pub set_by: SetBy<'a>,
    /// The jobs that count against it. `None` if it is about the job alone.
    pub group: Option<JobGroup>,
}

impl LimitInForce<'_> {
    /// Slurm's `Reason` for a job that it holds back.
    pub fn reason(&self) -> String {
        let is_of_qos = matches!(self.set_by, SetBy::Qos(_));
        self.kind.reason(is_of_qos, self.resource)
    }

    /// If it is a budget (GrpWall or GrpTRESMins), whose usage counts against it.
    pub fn budget(&self) -> Option<Payer> {
        if !self.kind.is_budget() {
            return None;
        }
        Some(match self.set_by {
            SetBy::Qos(qos) => Payer::Qos(qos.id),
            SetBy::Association(association) => Payer::Association(association.id),
        })
    }
}

impl<'a> JobAssociation<'a> {
    /// In order of precedence: the two QOS, then the associations on the way up.
    fn limit_setters(&self) -> impl Iterator<Item = SetBy<'a>> {
        let associations = self.lineage.iter().copied().map(SetBy::Association);
        self.qos().map(SetBy::Qos).chain(associations)
    }

    pub fn has_limits(&self) -> bool {
        self.limit_setters()
            .any(|set_by| !set_by.limits().is_empty())
    }

    /// The limits in force, in the order in which they are checked.
    ///
    /// For each limit and resource, the first to set it prevails. The exception is an association's
    /// limit for a group (`Grp...`), beside which those of the associations above it hold as well.
    pub fn limits(&self) -> Vec<LimitInForce<'a>> {
        let mut in_force = Vec::new();
        let mut decided = BTreeSet::new();
        for set_by in self.limit_setters() {
            for (kind, amounts) in set_by.limits().iter() {
                let overrides_later =
                    matches!(set_by, SetBy::Qos(_)) || kind.scope() != LimitScope::Group;
                for (resource, value) in amounts.iter() {
                    if decided.contains(&(kind, resource)) {
                        continue;
                    }
                    if overrides_later {
                        decided.insert((kind, resource));
                    }
                    in_force.push(LimitInForce {
                        kind,
                        resource,
                        value: self.scaled(value, kind, resource, set_by),
                        set_by,
                        group: self.group_for(kind, set_by),
                    });
                }
            }
        }
        // A job's reason names what it asks for by itself before what others use, and GRES last.
        in_force.sort_by_key(|limit| {
            let counts_other_jobs = limit.kind.scope() != LimitScope::Job;
            (counts_other_jobs, limit.resource.contains('/'))
        });
        in_force
    }

    /// A QOS's LimitFactor scales the associations' limits on resources. Those of a Relative QOS
    /// are percentages.
    fn scaled(&self, value: u64, kind: Limit, resource: &str, set_by: SetBy) -> u64 {
        let is_on_resources = matches!(
            kind.measure(),
            Measure::Resources | Measure::ResourcesOnOneNode
        );
        if let SetBy::Qos(qos) = set_by
            && qos.has(QosFlag::Relative)
            && (is_on_resources || kind.measure() == Measure::LeastResources)
        {
            return percent_of(self.capacity_for(qos), resource, value);
        }
        if is_on_resources
            && matches!(set_by, SetBy::Association(_))
            && let Some(factor) = self.qos().find_map(|qos| qos.limit_factor)
        {
            return (value as f64 * factor.0) as u64;
        }
        value
    }

    fn group_for(&self, kind: Limit, set_by: SetBy) -> Option<JobGroup> {
        match (set_by, kind.scope()) {
            (SetBy::Qos(qos), scope) => self.group_in(qos, scope),
            (SetBy::Association(_), LimitScope::Job) => None,
            (SetBy::Association(setter), LimitScope::Group) => {
                Some(JobGroup::Association(setter.id))
            }
            // Wherever it is inherited from, it counts the jobs of the user's own association.
            (SetBy::Association(_), LimitScope::User | LimitScope::Account) => {
                Some(JobGroup::Association(self.lineage[0].id))
            }
        }
    }
}
