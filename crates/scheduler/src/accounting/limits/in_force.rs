//! The association and the QOS under which a job would run in one partition, and which of their limits hold.

use std::collections::BTreeSet;

use slalom_model::Job;
use slalom_model::accounting::{Association, Extent, Limit, Measure, Qos, QosFlag, UsedBy};

use crate::accounting::in_use::Scope;
use crate::{Scheduler, Snapshot};

pub(in crate::accounting) struct Terms<'a> {
    /// The job's association, then each one above it. Empty if it has none.
    pub lineage: Vec<&'a Association>,
    pub own_qos: Option<&'a Qos>,
    partition_qos: Option<&'a Qos>,
    uid: u32,
}

#[derive(Clone, Copy)]
pub(in crate::accounting) enum Holder<'a> {
    Qos(&'a Qos),
    Association(&'a Association),
}

/// One limit in force, for one resource.
#[derive(Clone, Copy)]
pub(in crate::accounting) struct Bound<'a> {
    pub limit: Limit,
    pub resource: &'a str,
    pub value: u64,
    /// Who set it.
    pub holder: Holder<'a>,
    /// The jobs that count against it.
    pub scope: Option<Scope>,
}

impl Bound<'_> {
    pub fn reason(&self) -> String {
        self.limit
            .reason(matches!(self.holder, Holder::Qos(_)), self.resource)
    }

    /// The meter that a budget is read from.
    pub fn budget(&self) -> Option<UsedBy> {
        match (self.limit.extent(), self.limit.measure(), self.holder) {
            (Extent::Group, Measure::Wall | Measure::Minutes, Holder::Qos(qos)) => {
                Some(UsedBy::Qos(qos.id))
            }
            (Extent::Group, Measure::Wall | Measure::Minutes, Holder::Association(own)) => {
                Some(UsedBy::Association(own.id))
            }
            _ => None,
        }
    }
}

impl<'a> Terms<'a> {
    /// The one that prevails comes first.
    pub fn qos(&self) -> impl Iterator<Item = &'a Qos> + use<'a> {
        let (own, other) = (self.own_qos, self.partition_qos);
        let both = if own.is_some_and(|qos| qos.has(QosFlag::OverPartQOS)) {
            [own, other]
        } else {
            [other, own]
        };
        both.into_iter().flatten()
    }

    /// In either QOS.
    pub fn has(&self, flag: QosFlag) -> bool {
        self.qos().any(|qos| qos.has(flag))
    }

    pub fn has_limits(&self) -> bool {
        let sets = self
            .qos()
            .map(|qos| &qos.limits)
            .chain(self.lineage.iter().map(|own| &own.limits));
        sets.flat_map(|limits| limits.iter()).next().is_some()
    }

    pub fn usage_factor(&self) -> f64 {
        self.own_qos.map_or(1.0, Qos::usage_factor)
    }

    fn scope_in(&self, qos: &Qos, extent: Extent) -> Option<Scope> {
        match extent {
            Extent::Job => None,
            Extent::Group => Some(Scope::Qos(qos.id)),
            Extent::User => Some(Scope::UserInQos {
                qos: qos.id,
                uid: self.uid,
            }),
            Extent::Account => Some(Scope::AccountInQos {
                qos: qos.id,
                account: self.lineage.get(1)?.id,
            }),
        }
    }

    pub fn scopes(&self) -> Vec<Scope> {
        let extents = [Extent::Group, Extent::User, Extent::Account];
        let of_qos = self
            .qos()
            .flat_map(|qos| extents.map(|extent| self.scope_in(qos, extent)))
            .flatten();
        self.lineage
            .iter()
            .map(|own| Scope::Association(own.id))
            .chain(of_qos)
            .collect()
    }

    /// For each limit and resource, the first to set it prevails: the two QOS, then the associations on the way up.
    /// But if it is an association that first sets a group's limit, those above it hold as well.
    pub fn bounds(&self) -> Vec<Bound<'a>> {
        let (mut bounds, mut settled) = (Vec::new(), BTreeSet::new());
        let scale = self.qos().find_map(|qos| qos.limit_factor);
        for holder in self
            .qos()
            .map(Holder::Qos)
            .chain(self.lineage.iter().map(|own| Holder::Association(own)))
        {
            let limits = match holder {
                Holder::Qos(qos) => &qos.limits,
                Holder::Association(own) => &own.limits,
            };
            for (limit, amounts) in limits.iter() {
                let (scope, is_last, scale) = match (holder, limit.extent()) {
                    (Holder::Qos(qos), extent) => (self.scope_in(qos, extent), true, None),
                    (Holder::Association(own), Extent::Group) => {
                        (Some(Scope::Association(own.id)), false, scale)
                    }
                    (Holder::Association(_), Extent::Job) => (None, true, scale),
                    (Holder::Association(_), _) => {
                        (Some(Scope::Association(self.lineage[0].id)), true, scale)
                    }
                };
                let scale = scale.filter(|_| {
                    matches!(
                        limit.measure(),
                        Measure::Resources | Measure::ResourcesOnOneNode
                    )
                });
                for (resource, value) in amounts.iter() {
                    let is_first = if is_last {
                        settled.insert((limit, resource))
                    } else {
                        !settled.contains(&(limit, resource))
                    };
                    let value = scale.map_or(value, |factor| (value as f64 * factor.0) as u64);
                    bounds.extend(is_first.then_some(Bound {
                        limit,
                        resource,
                        value,
                        holder,
                        scope,
                    }));
                }
            }
        }
        // What the job asks for by itself is named before what others are using, and devices last.
        bounds.sort_by_key(|bound| {
            (
                bound.limit.extent() != Extent::Job,
                bound.resource.contains('/'),
            )
        });
        bounds
    }
}

impl Snapshot {
    pub(in crate::accounting) fn association_of(
        &self,
        job: &Job,
        partition: &str,
    ) -> Option<&Association> {
        self.directory
            .find(job.admitted().account.as_ref()?, &job.owner.user, partition)
    }

    pub(in crate::accounting) fn qos_of(&self, job: &Job) -> Option<&Qos> {
        self.directory
            .qos
            .get(job.admitted().qos.as_ref()?)
            .map(|qos| &**qos)
    }
}

impl Scheduler {
    /// The job's own, not its partition's.
    pub(crate) fn qos_of(&self, job: &Job) -> Option<&Qos> {
        self.view.qos_of(job)
    }

    pub(in crate::accounting) fn terms(&self, job: &Job, partition: &str) -> Terms<'_> {
        let (directory, own_qos) = (&self.view.directory, self.qos_of(job));
        let lineage = self
            .view
            .association_of(job, partition)
            .into_iter()
            .flat_map(|own| directory.lineage(own));
        let named = self
            .partition(partition)
            .and_then(|partition| partition.qos.as_ref());
        let partition_qos = named
            .filter(|name| Some(*name) != job.admitted().qos.as_ref())
            .and_then(|name| directory.qos.get(name));
        Terms {
            lineage: lineage.collect(),
            own_qos,
            partition_qos: partition_qos.map(|qos| &**qos),
            uid: job.owner.uid,
        }
    }
}
