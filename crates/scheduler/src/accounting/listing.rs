//! What sshare, sprio and assoc_mgr show. All of it is read from a snapshot, on any thread.

use std::collections::BTreeMap;
use std::sync::Arc;

use slalom_model::accounting::{
    Association, AssociationShares, Consumption, Directory, Payer, PriorityWeights, Qos, QosUse,
    RankedJob,
};
use slalom_model::{Job, JobFilter, JobState, PendingReason, Shared, Timestamp};

use super::AccountingState;
use super::fair_share::{FairShares, fair_shares};
use super::in_use::JobGroup;
use super::priority::partitions_of;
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
        self.consumption(now, false).shares(is_wanted)
    }

    /// What jobs hold, and have used up to `now`. Counting the jobs that accrue takes a look at each.
    pub fn consumption(&self, now: Timestamp, counts_accruing: bool) -> ConsumptionView<'_> {
        let accounting = &self.accounting;
        let mut accruing = BTreeMap::new();
        if counts_accruing {
            for job in self.jobs.values().filter(|job| is_accruing(job, now)) {
                for group in accounting.groups_of(job, &self.partitions) {
                    *accruing.entry(group).or_default() += 1;
                }
            }
        }
        ConsumptionView {
            accounting,
            now,
            decay: Decay::new(&accounting.priority_basis.settings, now),
            accruing,
        }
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
}

/// An array's waiting tasks count as one, as they do against the limits on accrual.
fn is_accruing(job: &Job, now: Timestamp) -> bool {
    job.is_pending()
        && job.eligible_at.is_some_and(|at| at <= now)
        && job.accounting.ages_from != Some(Timestamp::NEVER)
}

/// What the jobs of each association and QOS hold and have used, at one moment.
pub struct ConsumptionView<'a> {
    accounting: &'a AccountingState,
    now: Timestamp,
    decay: Decay,
    accruing: BTreeMap<JobGroup, u64>,
}

impl ConsumptionView<'_> {
    /// sshare's rows, in the order of the tree.
    pub fn shares(&self, is_wanted: impl Fn(&Association) -> bool) -> Vec<AssociationShares> {
        let directory = self.accounting.directory();
        let fair_shares = self.accounting.fair_shares_to_show(self.now, self.decay);
        let mut rows = Vec::new();
        for (_, association) in directory.tree() {
            if is_wanted(association) {
                let id = association.id;
                rows.push(AssociationShares {
                    association: directory.associations[&association.key].clone(),
                    share: fair_shares.get(&id).copied().unwrap_or_default(),
                    consumption: self.of_payer(Payer::Association(id)),
                });
            }
        }
        rows
    }

    pub fn of_each_qos(&self) -> Vec<(Shared<Qos>, Consumption)> {
        let all = self.accounting.directory().qos.values();
        all.map(|qos| (qos.clone(), self.of_payer(Payer::Qos(qos.id))))
            .collect()
    }

    /// By the id of the QOS.
    pub fn within_each_qos(&self) -> BTreeMap<u32, QosUse> {
        let directory = self.accounting.directory();
        let mut uses: BTreeMap<u32, QosUse> = BTreeMap::new();
        for group in self.accounting.in_use.groups() {
            match group {
                JobGroup::UserInQos { qos, uid } => {
                    let users = &mut uses.entry(qos).or_default().users;
                    users.push((uid, self.of_group(group)));
                }
                JobGroup::AccountInQos { qos, account } => {
                    if let Some(association) = directory.association_with_id(account) {
                        let accounts = &mut uses.entry(qos).or_default().accounts;
                        accounts.push((association.key.account.clone(), self.of_group(group)));
                    }
                }
                JobGroup::Association(_) | JobGroup::Qos(_) => {}
            }
        }
        uses
    }

    fn of_payer(&self, payer: Payer) -> Consumption {
        let group = match payer {
            Payer::Association(id) => JobGroup::Association(id),
            Payer::Qos(id) => JobGroup::Qos(id),
        };
        Consumption {
            used: self.accounting.usage.used(payer, self.decay),
            ..self.of_group(group)
        }
    }

    /// Without past usage, which only payers have.
    fn of_group(&self, group: JobGroup) -> Consumption {
        let mut consumption = Consumption {
            accruing: self.accruing.get(&group).copied().unwrap_or(0),
            ..Consumption::default()
        };
        if let Some(in_use) = self.accounting.in_use.get(group) {
            consumption.submitted = in_use.submitted_jobs;
            consumption.running = in_use.running_jobs;
            for resource in in_use.resource_names() {
                let minutes_left = in_use.minutes_left(resource, self.now);
                consumption.held.add(resource, in_use.amount(resource));
                consumption.minutes_left.add(resource, minutes_left);
            }
        }
        consumption
    }
}
