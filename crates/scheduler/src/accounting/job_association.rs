//! The association and the QOS under which a job runs in one partition.

use std::collections::BTreeSet;

use slalom_model::accounting::{Amounts, Association, Directory, LimitScope, Qos, QosFlag};
use slalom_model::{Job, Partition, Shared};

use super::AccountingState;
use super::capacity::Capacities;
use super::in_use::JobGroup;
use crate::cluster::ClusterView;

pub(super) struct JobAssociation<'a> {
    /// The job's association, then each one above it. Empty if the job has none.
    pub lineage: Vec<&'a Association>,
    pub job_qos: Option<&'a Qos>,
    /// `None` also if it is the same as the job's.
    partition_qos: Option<&'a Qos>,
    uid: u32,
    capacities: &'a Capacities,
    /// The id of the partition's QOS, and what the partition has.
    partition_capacity: Option<(u32, &'a Amounts)>,
}

/// The name under which the directory knows the job's owner. It follows a `NewName`.
pub(super) fn user_name_of<'a>(directory: &'a Directory, job: &'a Job) -> &'a String {
    match directory.association_with_id(job.accounting.association) {
        Some(association) if association.key.is_user() => &association.key.user,
        _ => &job.owner.user,
    }
}

impl<'a> JobAssociation<'a> {
    /// The job's QOS and its partition's. The one whose limits prevail comes first.
    pub fn qos(&self) -> impl Iterator<Item = &'a Qos> + use<'a> {
        let job_prevails = self
            .job_qos
            .is_some_and(|qos| qos.has(QosFlag::OverPartQOS));
        let both = if job_prevails {
            [self.job_qos, self.partition_qos]
        } else {
            [self.partition_qos, self.job_qos]
        };
        both.into_iter().flatten()
    }

    /// Whether either QOS has the flag.
    pub fn has_flag(&self, flag: QosFlag) -> bool {
        self.qos().any(|qos| qos.has(flag))
    }

    /// What the limits of a Relative QOS are percentages of.
    pub fn capacity_for(&self, qos: &Qos) -> &'a Amounts {
        match self.partition_capacity {
            Some((id, capacity)) if id == qos.id => capacity,
            _ => &self.capacities.cluster,
        }
    }

    pub fn usage_factor(&self) -> f64 {
        self.job_qos.map_or(1.0, Qos::usage_factor)
    }

    /// The jobs that count together with this one against a limit of the QOS.
    pub fn group_in(&self, qos: &Qos, scope: LimitScope) -> Option<JobGroup> {
        match scope {
            LimitScope::Job => None,
            LimitScope::Group => Some(JobGroup::Qos(qos.id)),
            LimitScope::User => Some(JobGroup::UserInQos {
                qos: qos.id,
                uid: self.uid,
            }),
            LimitScope::Account => Some(JobGroup::AccountInQos {
                qos: qos.id,
                account: self.lineage.get(1)?.id,
            }),
        }
    }

    /// Every group that the job belongs to.
    pub fn groups(&self) -> BTreeSet<JobGroup> {
        let mut groups = BTreeSet::new();
        for association in &self.lineage {
            groups.insert(JobGroup::Association(association.id));
        }
        for qos in self.qos() {
            for scope in [LimitScope::Group, LimitScope::User, LimitScope::Account] {
                groups.extend(self.group_in(qos, scope));
            }
        }
        groups
    }
}

impl AccountingState {
    pub(super) fn association_of(&self, job: &Job, partition: &str) -> Option<&Association> {
        let account = job.admitted.account.as_ref()?;
        let user = user_name_of(&self.directory, job);
        self.directory.find(account, user, partition)
    }

    /// The job's own QOS, not its partition's.
    pub fn qos_of(&self, job: &Job) -> Option<&Qos> {
        self.qos_named(job.admitted.qos.as_ref()?)
    }

    fn qos_named(&self, name: &str) -> Option<&Qos> {
        self.directory.qos.get(name).map(|qos| &**qos)
    }

    pub(super) fn job_association(
        &self,
        job: &Job,
        partition_name: &str,
        partitions: &[Shared<Partition>],
    ) -> JobAssociation<'_> {
        let lineage = match self.association_of(job, partition_name) {
            Some(association) => self.directory.lineage(association).collect(),
            None => Vec::new(),
        };
        let partition_qos = partitions
            .iter()
            .find(|partition| partition.name == partition_name)
            .and_then(|partition| partition.qos.as_ref())
            .and_then(|name| self.qos_named(name));
        let capacity = self.capacities.partitions.get(partition_name);
        JobAssociation {
            lineage,
            job_qos: self.qos_of(job),
            partition_qos: partition_qos.filter(|qos| Some(&qos.name) != job.admitted.qos.as_ref()),
            uid: job.owner.uid,
            capacities: &self.capacities,
            partition_capacity: partition_qos.map(|qos| qos.id).zip(capacity),
        }
    }

    /// The groups that the job counts in. A waiting job counts in those of all its partitions.
    pub(super) fn groups_of(
        &self,
        job: &Job,
        partitions: &[Shared<Partition>],
    ) -> BTreeSet<JobGroup> {
        let mut groups = BTreeSet::new();
        for name in job.partitions() {
            groups.append(&mut self.job_association(job, name, partitions).groups());
        }
        groups
    }
}

impl<'a> ClusterView<'a> {
    pub(super) fn accounting(&self) -> &'a AccountingState {
        &self.records.accounting
    }

    /// The job's own QOS, not its partition's.
    pub(crate) fn qos_of(&self, job: &Job) -> Option<&'a Qos> {
        self.accounting().qos_of(job)
    }

    pub(super) fn job_association(&self, job: &Job, partition: &str) -> JobAssociation<'a> {
        self.accounting()
            .job_association(job, partition, &self.records.partitions)
    }
}
