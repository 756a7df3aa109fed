//! Multifactor priority. It is worked out when it is wanted, so time passing rewrites no job.

use std::collections::BTreeMap;
use std::sync::Arc;

use slalom_config::PrioritySettings;
use slalom_model::accounting::{Amounts, PriorityFactors};
use slalom_model::{Hardware, Job, License, NodeId, Partition, Shared, Timestamp, Totals};

use super::AccountingState;
use super::fair_share::FairShares;
use super::in_use::minutes_of;
use crate::Snapshot;
use crate::cluster::ClusterView;

/// What priorities depend on, besides the job and the directory.
///
/// `periodic.rs` replaces it from time to time. In between, the order of the queue holds.
#[derive(Clone, Default)]
pub(super) struct PriorityBasis {
    /// Jobs' ages are as of this moment.
    pub calculated_at: Timestamp,
    pub settings: PrioritySettings,
    /// `None` if neither priorities nor limits depend on them.
    pub fair_shares: Option<Arc<FairShares>>,
    pub maxima: Maxima,
}

/// What each factor is divided by, to bring it between 0 and 1.
#[derive(Clone, Default)]
pub(super) struct Maxima {
    association_priority: u32,
    partition_priority: u16,
    qos_priority: u32,
    cluster: Totals,
    /// By partition. Empty unless there is a PriorityWeightTRES.
    resources: BTreeMap<String, Amounts>,
}

impl Maxima {
    pub fn of(cluster: &ClusterView) -> Self {
        let settings = &cluster.policy.priority;
        if !settings.has_weights() {
            return Self::default();
        }
        let accounting = cluster.accounting();
        let partitions = &cluster.records.partitions;
        let hardware = |index: NodeId| &cluster.nodes.get(index).node.spec.hardware;

        let mut resources = BTreeMap::new();
        if !settings.weights.resources.is_empty() {
            for (partition, members) in partitions.iter().zip(cluster.partition_nodes) {
                let totals = totals_of(members.nodes.iter().map(hardware));
                let amounts = with_licenses(&totals, &cluster.records.licenses);
                resources.insert(partition.name.clone(), amounts);
            }
        }
        let partition_priorities = partitions
            .iter()
            .map(|partition| partition.priority_job_factor);
        let qos_priorities = accounting.directory.qos.values().map(|qos| qos.priority);
        Self {
            association_priority: accounting.summary.highest_association_priority(),
            partition_priority: partition_priorities.max().unwrap_or(0),
            qos_priority: qos_priorities.max().unwrap_or(0),
            cluster: totals_of(cluster.nodes.ids().map(hardware)),
            resources,
        }
    }
}

impl PriorityBasis {
    pub fn fair_share_factor(&self, association: u32) -> f64 {
        self.fair_shares
            .as_ref()
            .and_then(|shares| shares.get(&association)?.factor)
            .unwrap_or(0.0)
    }

    fn age_factor(&self, job: &Job) -> f64 {
        let since = if self.settings.always_accrues {
            job.submitted_at
        } else if let Some(eligible_at) = job.eligible_at {
            eligible_at.max(job.accounting.ages_from.unwrap_or(eligible_at))
        } else {
            return 0.0;
        };
        let seconds = (self.calculated_at.seconds() - since.seconds()).max(0);
        (seconds as f64 / f64::from(self.settings.max_age_seconds.max(1))).min(1.0)
    }

    fn size_factor(&self, job: &Job) -> f64 {
        let fraction = |part: u32, all: u32| (f64::from(part) / f64::from(all.max(1))).min(1.0);
        let cluster = &self.maxima.cluster;
        let cpus = fraction(job.admitted.totals.cpus, cluster.cpus);
        let size = if self.settings.size_by_time {
            cpus / minutes_of(job.time_limit).max(1) as f64
        } else {
            (cpus + fraction(job.admitted.totals.nodes, cluster.nodes)) / 2.0
        };
        if self.settings.favors_small {
            1.0 - size
        } else {
            size
        }
    }

    /// One for each weight of PriorityWeightTRES.
    fn resource_factors(&self, job: &Job, partition: &Partition) -> Vec<f64> {
        let weights = &self.settings.weights.resources;
        if weights.is_empty() {
            return Vec::new();
        }
        let requested = Amounts::of(&job.admitted.totals, &job.admitted.resources.licenses);
        let in_partition = self.maxima.resources.get(&partition.name);
        let factor = |(resource, _)| {
            normalize(
                requested.get(resource) as f64,
                in_partition.map_or(0, |amounts| amounts.get(resource)) as f64,
                self.settings.normalized.resources,
            )
        };
        weights.iter().map(factor).collect()
    }
}

/// PriorityFlags can turn the division off for each factor.
fn normalize(value: f64, maximum: f64, is_normalized: bool) -> f64 {
    if !is_normalized {
        value
    } else if maximum == 0.0 {
        0.0
    } else {
        value / maximum
    }
}

impl AccountingState {
    /// A factor without a weight is left at zero.
    pub(super) fn priority_factors(&self, job: &Job, partition: &Partition) -> PriorityFactors {
        let basis = &*self.priority_basis;
        let weights = &basis.settings.weights;
        let normalized = basis.settings.normalized;
        let association = self.association_of(job, &partition.name);

        let mut factors = PriorityFactors {
            resources: basis.resource_factors(job, partition),
            ..PriorityFactors::default()
        };
        if weights.age > 0 {
            factors.age = basis.age_factor(job);
        }
        if weights.association > 0
            && let Some(association) = association
        {
            let priority = self
                .directory
                .inherited(association, |source| source.priority);
            factors.association = normalize(
                priority.unwrap_or(0).into(),
                basis.maxima.association_priority.into(),
                normalized.association,
            );
        }
        if weights.fair_share > 0
            && let Some(association) = association
        {
            factors.fair_share = basis.fair_share_factor(association.id);
        }
        if weights.size > 0 {
            factors.size = basis.size_factor(job);
        }
        if weights.partition > 0 {
            factors.partition = normalize(
                partition.priority_job_factor.into(),
                basis.maxima.partition_priority.into(),
                normalized.partition,
            );
        }
        if weights.qos > 0
            && let Some(qos) = self.qos_of(job)
        {
            factors.qos = normalize(
                qos.priority.into(),
                basis.maxima.qos_priority.into(),
                normalized.qos,
            );
        }
        factors
    }
}

impl Snapshot {
    /// The highest priority that the job has in any of its partitions. `None` if no factor has a
    /// weight.
    pub(crate) fn weighted_priority(&self, job: &Job) -> Option<u32> {
        let settings = &self.accounting.priority_basis.settings;
        if !settings.has_weights() {
            return None;
        }
        partitions_of(job, &self.partitions)
            .map(|partition| self.accounting.priority_factors(job, partition))
            .map(|factors| {
                settings
                    .weights
                    .priority(&factors, job.request.priority_adjustment())
            })
            .max()
    }
}

pub(super) fn partitions_of<'a>(
    job: &'a Job,
    partitions: &'a [Shared<Partition>],
) -> impl Iterator<Item = &'a Shared<Partition>> {
    partitions
        .iter()
        .filter(|partition| job.admitted.partitions.contains(&partition.name))
}

pub(crate) fn totals_of<'a>(nodes: impl Iterator<Item = &'a Hardware>) -> Totals {
    let mut totals = Totals::default();
    for hardware in nodes {
        totals.nodes += 1;
        totals.cpus = totals.cpus.saturating_add(hardware.effective_cpu_count());
        totals.memory.0 = totals.memory.0.saturating_add(hardware.memory.0);
        for gres in &hardware.gres {
            totals.add_gres(&gres.name, &gres.kind, gres.count);
        }
    }
    totals
}

pub(crate) fn with_licenses(totals: &Totals, licenses: &[License]) -> Amounts {
    let mut amounts = Amounts::of(totals, &[]);
    for license in licenses {
        let resource = format!("license/{}", license.name).to_lowercase();
        amounts.add(&resource, license.total.into());
    }
    amounts
}
