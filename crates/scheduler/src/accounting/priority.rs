//! Multifactor priority. It is worked out when it is wanted, so time passing rewrites no job.

use std::collections::BTreeMap;

use slalom_config::PrioritySettings;
use slalom_model::accounting::{Amounts, FairShare, PriorityFactors, PriorityWeights, RankedJob};
use slalom_model::{Job, JobFilter, JobState, Partition, PendingReason, Timestamp, Totals};

use crate::accounting::in_use::minutes_of;
use crate::{Scheduler, Snapshot};

/// What priorities depend on, besides the job and the directory. It changes only in a review, so that the order of the
/// queue holds in between.
#[derive(Clone, Default)]
pub(crate) struct Ranking {
    pub(super) at: Timestamp,
    settings: PrioritySettings,
    /// By association. Empty until something needs it.
    pub(super) shares: BTreeMap<u32, FairShare>,
    highest_association: u32,
    highest_partition: u16,
    highest_qos: u32,
    cluster: Totals,
    partitions: BTreeMap<String, Amounts>,
}

impl Ranking {
    pub(super) fn fair_share(&self, association: u32) -> f64 {
        self.shares
            .get(&association)
            .and_then(|share| share.factor)
            .unwrap_or(0.0)
    }

    fn age(&self, job: &Job) -> f64 {
        let since = match self.settings.always_accrues {
            true => Some(job.submitted_at),
            false => job
                .eligible_at
                .map(|at| at.max(job.standing.ages_from.unwrap_or(at))),
        };
        let seconds = since.map_or(0, |since| (self.at.seconds() - since.seconds()).max(0));
        (seconds as f64 / f64::from(self.settings.max_age_seconds.max(1))).min(1.0)
    }

    fn size(&self, job: &Job) -> f64 {
        let part = |own: u32, all: u32| (f64::from(own) / f64::from(all.max(1))).min(1.0);
        let cpus = part(job.requested.cpus, self.cluster.cpus);
        let size = match self.settings.size_by_time {
            true => cpus / minutes_of(job.time_limit).max(1) as f64,
            false => (cpus + part(job.requested.nodes, self.cluster.nodes)) / 2.0,
        };
        if self.settings.favors_small {
            1.0 - size
        } else {
            size
        }
    }
}

fn scaled(value: f64, highest: f64, is_normalized: bool) -> f64 {
    match is_normalized {
        true if highest == 0.0 => 0.0,
        true => value / highest,
        false => value,
    }
}

impl Snapshot {
    /// `None` under priority/basic.
    pub fn weights(&self) -> Option<&PriorityWeights> {
        let settings = &self.ranking.settings;
        settings.is_multifactor.then_some(&settings.weights)
    }

    /// A factor without a weight is left at zero.
    fn factors(&self, job: &Job, partition: &Partition) -> PriorityFactors {
        let ranking = &*self.ranking;
        let (weights, normalized) = (&ranking.settings.weights, ranking.settings.normalized);
        let association = self.association_of(job, &partition.name);
        let weighed =
            |weight: u32, factor: &dyn Fn() -> f64| if weight == 0 { 0.0 } else { factor() };
        let asked = (!weights.resources.is_empty())
            .then(|| Amounts::of(&job.requested, &job.admitted().resources.licenses));
        let resource = |(name, _): (&str, f64)| {
            let all = ranking
                .partitions
                .get(&partition.name)
                .map_or(0, |all| all.get(name));
            scaled(
                asked.as_ref().map_or(0, |asked| asked.get(name)) as f64,
                all as f64,
                normalized.resources,
            )
        };
        PriorityFactors {
            age: weighed(weights.age, &|| ranking.age(job)),
            association: weighed(weights.association, &|| {
                let own = association
                    .and_then(|own| self.directory.inherited(own, |own| own.priority))
                    .unwrap_or(0);
                scaled(
                    own.into(),
                    ranking.highest_association.into(),
                    normalized.association,
                )
            }),
            fair_share: weighed(weights.fair_share, &|| {
                association.map_or(0.0, |own| ranking.fair_share(own.id))
            }),
            size: weighed(weights.size, &|| ranking.size(job)),
            partition: weighed(weights.partition, &|| {
                scaled(
                    partition.priority_job_factor.into(),
                    ranking.highest_partition.into(),
                    normalized.partition,
                )
            }),
            qos: weighed(weights.qos, &|| {
                scaled(
                    self.qos_of(job).map_or(0, |qos| qos.priority).into(),
                    ranking.highest_qos.into(),
                    normalized.qos,
                )
            }),
            resources: weights.resources.iter().map(resource).collect(),
        }
    }

    fn partitions_of<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Partition> {
        self.partitions
            .iter()
            .filter(|partition| job.admitted().partitions.contains(&partition.name))
            .map(|own| &**own)
    }

    /// The highest that the job has in any of its partitions. `None` if nothing has a weight.
    pub(crate) fn weighted_priority(&self, job: &Job) -> Option<u32> {
        let settings = Some(&self.ranking.settings).filter(|settings| settings.weighs())?;
        self.partitions_of(job)
            .map(|own| {
                settings
                    .weights
                    .priority(&self.factors(job, own), job.spec.nice)
            })
            .max()
    }

    /// The jobs that may start and whose priority is computed.
    pub fn ranked(&self, filter: &JobFilter) -> Vec<RankedJob> {
        let mut ranked = Vec::new();
        for job in self.select(filter).0 {
            let is_early = matches!(
                job.state,
                JobState::Pending {
                    reason: PendingReason::BeginTime,
                    ..
                }
            );
            if job.is_pending()
                && job.eligible_at.is_some()
                && !is_early
                && job.spec.priority.is_none()
            {
                let is_meant = |own: &&Partition| {
                    filter.partitions.is_empty() || filter.partitions.contains(&own.name)
                };
                ranked.extend(
                    self.partitions_of(&job)
                        .filter(is_meant)
                        .map(|own| RankedJob {
                            job: job.clone(),
                            partition: own.name.clone(),
                            factors: self.factors(&job, own),
                        }),
                );
            }
        }
        ranked
    }

    /// All that the cluster has.
    pub fn capacity(&self) -> Amounts {
        self.with_licenses(&totals_of(
            self.nodes.iter().map(|node| &node.spec.hardware),
        ))
    }

    fn with_licenses(&self, totals: &Totals) -> Amounts {
        let mut amounts = Amounts::of(totals, &[]);
        self.licenses.iter().for_each(|own| {
            amounts.add(
                &format!("license/{}", own.name).to_lowercase(),
                own.total.into(),
            )
        });
        amounts
    }
}

fn totals_of<'a>(nodes: impl Iterator<Item = &'a slalom_model::Hardware>) -> Totals {
    let mut totals = Totals::default();
    for hardware in nodes {
        (totals.nodes, totals.cpus) = (totals.nodes + 1, totals.cpus.saturating_add(hardware.cpus));
        totals.memory.0 = totals.memory.0.saturating_add(hardware.memory.0);
        hardware
            .gres
            .iter()
            .for_each(|gres| totals.add_gres(&gres.name, &gres.kind, gres.count));
    }
    totals
}

impl Scheduler {
    pub(super) fn ranking_now(&self) -> Ranking {
        let (settings, directory) = (self.policy.priority.clone(), &self.view.directory);
        let needs_shares =
            (settings.weighs() && settings.weights.fair_share > 0) || self.books.has_thresholds;
        let shares = if needs_shares {
            self.fair_shares()
        } else {
            BTreeMap::new()
        };
        if !settings.weighs() {
            return Ranking {
                at: self.now,
                settings,
                shares,
                ..Ranking::default()
            };
        }
        let hardware = |index: usize| &self.inventory.slot(index).node.spec.hardware;
        let partitions = self
            .view
            .partitions
            .iter()
            .zip(&self.reaches)
            .filter(|_| !settings.weights.resources.is_empty());
        let partitions = partitions.map(|(partition, reach)| {
            let totals = totals_of(reach.nodes.iter().map(|index| hardware(index as usize)));
            (partition.name.clone(), self.view.with_licenses(&totals))
        });
        Ranking {
            at: self.now,
            shares,
            highest_association: directory
                .associations
                .values()
                .filter_map(|own| own.priority)
                .max()
                .unwrap_or(0),
            highest_partition: self
                .view
                .partitions
                .iter()
                .map(|own| own.priority_job_factor)
                .max()
                .unwrap_or(0),
            highest_qos: directory
                .qos
                .values()
                .map(|qos| qos.priority)
                .max()
                .unwrap_or(0),
            cluster: totals_of((0..self.inventory.len()).map(hardware)),
            partitions: partitions.collect(),
            settings,
        }
    }
}
