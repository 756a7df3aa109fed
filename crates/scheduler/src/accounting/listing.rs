//! What sshare, sprio and sreport show. All of it is read from a snapshot, on any thread.

use std::sync::Arc;

use slalom_model::accounting::{
    Amounts, Association, AssociationShares, Consumption, Directory, Payer, PriorityWeights, Qos,
    RankedJob,
};
use slalom_model::{Job, JobFilter, JobState, PendingReason, Shared, Timestamp};

use super::AccountingState;
use super::fair_share::{FairShares, fair_shares};
use super::in_use::JobGroup;
use super::priority::{partitions_of, totals_of, with_licenses};
use super::usage::Decay;
use crate::Snapshot;

impl Snapshot {
    pub fn directory(&self) -> &Shared<Directory> {
        self.accounting.directory()
    }

    /// sshare's rows, in the order of the tree, with usage as of `now`.
    pub fn shares(
        &self,
        now: Timestamp,
        is_wanted: impl Fn(&Association) -> bool,
    ) -> Vec<AssociationShares> {
        let accounting = &self.accounting;
        let directory = self.directory();
        let decay = Decay::new(&accounting.priority_basis.settings, now);
        let fair_shares = accounting.fair_shares_to_show(now, decay);
        let mut rows = Vec::new();
        for (_, association) in directory.tree() {
            if is_wanted(association) {
                let id = association.id;
                rows.push(AssociationShares {
                    association: directory.associations[&association.key].clone(),
                    share: fair_shares.get(&id).copied().unwrap_or_default(),
                    consumption: accounting.consumption(Payer::Association(id), now, decay),
                });
            }
        }
        rows
    }

    /// What the jobs of each QOS hold, and have used up to `now`.
    pub fn consumption_by_qos(&self, now: Timestamp) -> Vec<(Shared<Qos>, Consumption)> {
        let decay = Decay::new(&self.accounting.priority_basis.settings, now);
        let mut rows = Vec::new();
        for qos in self.directory().qos.values() {
            let consumption = self.accounting.consumption(Payer::Qos(qos.id), now, decay);
            rows.push((qos.clone(), consumption));
        }
        rows
    }

    /// `None` under priority/basic.
    pub fn weights(&self) -> Option<&PriorityWeights> {
        let settings = &self.accounting.priority_basis.settings;
        settings.is_multifactor.then_some(&settings.weights)
    }

    /// sprio's rows: one for each partition of each job that may start and has a computed priority.
    pub fn ranked(&self, filter: &JobFilter) -> Vec<RankedJob> {
        let (jobs, _unknown_ids) = self.select(filter);
        let mut rows = Vec::new();
        for job in jobs.iter().filter(|job| has_computed_priority(job)) {
            for partition in partitions_of(job, &self.partitions) {
                if filter.partitions.is_empty() || filter.partitions.contains(&partition.name) {
                    rows.push(RankedJob {
                        job: job.clone(),
                        partition: partition.name.clone(),
                        factors: self.accounting.priority_factors(job, partition),
                    });
                }
            }
        }
        rows
    }

    /// All the resources that the cluster has.
    pub fn capacity(&self) -> Amounts {
        let totals = totals_of(self.nodes().map(|node| &node.spec.hardware));
        with_licenses(&totals, &self.licenses)
    }
}

fn has_computed_priority(job: &Job) -> bool {
    let JobState::Pending { reason, .. } = &job.state else {
        return false;
    };
    *reason != PendingReason::BeginTime
        && job.eligible_at.is_some()
        && job.request.priority.is_none()
}

impl AccountingState {
    /// The fair shares that order the queue or, if those are out of date, the ones that will.
    fn fair_shares_to_show(&self, now: Timestamp, decay: Decay) -> Arc<FairShares> {
        let basis = &self.priority_basis;
        match &basis.fair_shares {
            Some(shares) if self.are_fair_shares_current(now) => shares.clone(),
            _ => fair_shares(&self.directory, &self.usage, &basis.settings, decay).into(),
        }
    }

    fn consumption(&self, payer: Payer, now: Timestamp, decay: Decay) -> Consumption {
        let mut consumption = Consumption {
            used: self.usage.used(payer, decay),
            ..Consumption::default()
        };
        let group = match payer {
            Payer::Association(id) => JobGroup::Association(id),
            Payer::Qos(id) => JobGroup::Qos(id),
        };
        if let Some(in_use) = self.in_use.get(group) {
            consumption.submitted = in_use.submitted_jobs;
            consumption.running = in_use.running_jobs;
            for resource in in_use.resource_names() {
                let minutes_left = in_use.minutes_left(resource, now);
                consumption.held.add(resource, in_use.amount(resource));
                consumption.minutes_left.add(resource, minutes_left);
            }
        }
        consumption
    }
}
