//! A job's account and QOS: chosen and checked when it is submitted or changed, and recorded again
//! when it starts.

use std::collections::BTreeSet;

use slalom_model::accounting::{Association, DEFAULT_QOS, Measure, NODE, QosFlag, ROOT};
use slalom_model::{Allocation, Fault, Job, Owner, Partition, Refusal};

use super::limits::{ExceededLimit, OtherJobs};
use crate::cluster::ClusterView;

/// How many accounts or QOS a hint lists.
const NAMES_LISTED: usize = 20;

/// The account and QOS that a job runs under.
pub(crate) struct AccountAndQos {
    pub account: Option<String>,
    pub qos: String,
    /// For the submitter, if the account is not the one that they named.
    pub note: Option<String>,
}

fn refusal_for(exceeded: &ExceededLimit) -> Refusal {
    Fault::ACCOUNTING_POLICY
        .because(exceeded.sentence())
        .with_preface(exceeded.limit.reason())
}

fn listed(names: BTreeSet<&str>) -> String {
    Vec::from_iter(names.into_iter().take(NAMES_LISTED)).join(", ")
}

/// Names are kept in lower case. One that means nothing here stays as it was typed.
fn in_stored_case(typed: &str, exists: impl Fn(&String) -> bool) -> String {
    let lower = typed.to_lowercase();
    if exists(&lower) {
        lower
    } else {
        typed.to_owned()
    }
}

impl ClusterView<'_> {
    /// From the account and QOS that the job names, or else its owner's defaults.
    pub(crate) fn choose_account_and_qos(
        &self,
        owner: &Owner,
        named_account: Option<&str>,
        named_qos: Option<&str>,
        partition: &str,
    ) -> AccountAndQos {
        let accounting = self.accounting();
        let directory = &accounting.directory;
        let user = &owner.user;
        let association_with = |account: Option<&str>| directory.find(account?, user, partition);

        let listed_user = directory.users.get(user);
        let default_account = listed_user.map(|user| user.default_account.as_str());
        let mut account = named_account
            .or(default_account)
            .or((owner.uid == 0).then_some(ROOT))
            .map(|name| in_stored_case(name, |name| directory.accounts.contains_key(name)));
        let mut association = association_with(account.as_deref());

        // Where nothing is enforced, naming somebody else's account must not leave a job uncharged.
        let mut note = None;
        if association.is_none()
            && accounting.is_directory_stored
            && !self.policy.enforce.associations
            && self.policy.mode.falls_back_to_default_account
            && let Some(default) = association_with(default_account)
        {
            let charged = &default.key.account;
            let named = account.replace(charged.clone()).unwrap_or_default();
            note = Some(format!(
                "{user} is not in account {named:?}, so the job is charged to {charged}"
            ));
            association = Some(default);
        }

        let qos = match named_qos {
            Some(name) => in_stored_case(name, |name| directory.qos.contains_key(name)),
            None => self.default_qos_of(association).to_owned(),
        };
        AccountAndQos { account, qos, note }
    }

    /// The association's DefaultQOS, or else the only QOS that it may use, or else `normal`.
    fn default_qos_of<'a>(&'a self, association: Option<&'a Association>) -> &'a str {
        let directory = &self.accounting().directory;
        let Some(association) = association else {
            return DEFAULT_QOS;
        };
        if let Some(default) = directory.default_qos(association) {
            return default;
        }
        let allowed = directory.allowed_qos(association);
        match allowed.first() {
            Some(only) if allowed.len() == 1 => only,
            _ => DEFAULT_QOS,
        }
    }

    /// The lowest of the limits on nodes that apply to the job in that partition.
    pub(crate) fn most_nodes_by_limits(&self, job: &Job, partition: &str) -> Option<u32> {
        if !self.policy.enforce.limits {
            return None;
        }
        let limits = self.job_association(job, partition).limits().into_iter();
        limits
            .filter(|limit| limit.resource == NODE && limit.kind.measure() == Measure::Resources)
            .map(|limit| limit.value.try_into().unwrap_or(u32::MAX))
            .min()
    }

    /// Whether the job's owner may use its account and QOS in that partition.
    pub(crate) fn check_association(
        &self,
        job: &Job,
        partition: &Partition,
    ) -> Result<(), Refusal> {
        let qos = self.qos_of(job);
        if let Some(qos) = qos
            && qos.has(QosFlag::RequiresReservation)
            && job.admitted.reservation.is_none()
        {
            let cause = format!("QOS {} is only for jobs with --reservation", qos.name);
            return Err(Fault::INVALID_QOS.because(cause));
        }
        if let Some(qos) = qos
            && qos.has(QosFlag::Relative)
            && let Some(owner) = self.partition_with_qos(&qos.name)
        {
            let cause = format!(
                "QOS {} is relative to partition {owner}, and not for jobs",
                qos.name
            );
            return Err(Fault::INVALID_QOS.because(cause));
        }
        let enforce = &self.policy.enforce;
        if !enforce.associations {
            return Ok(());
        }
        let Some(association) = self.accounting().association_of(job, &partition.name) else {
            return Err(Fault::INVALID_ACCOUNT.because(self.why_no_association(job, partition)));
        };

        let allowed = self.accounting().directory.allowed_qos(association);
        let name = job.admitted.qos.as_deref().unwrap_or_default();
        // A QOS that does not exist would be a way round the limits of those that do.
        let is_made_up = enforce.limits && qos.is_none() && name != DEFAULT_QOS;
        if is_made_up || (enforce.qos && !allowed.contains(name)) {
            return Err(Fault::INVALID_QOS.because(format!(
                "{} may not use QOS {name:?}, only: {}",
                association.key,
                listed(allowed)
            )));
        }
        Ok(())
    }

    fn partition_with_qos(&self, qos: &str) -> Option<&str> {
        let mut partitions = self.records.partitions.iter();
        let found = partitions.find(|partition| partition.qos.as_deref() == Some(qos))?;
        Some(&found.name)
    }

    fn why_no_association(&self, job: &Job, partition: &Partition) -> String {
        let user = &job.owner.user;
        let named = job.admitted.account.as_deref().unwrap_or_default();
        let keys = self.accounting().directory.associations_of_user(user);
        let accounts: BTreeSet<&str> = keys.map(|key| key.account.as_str()).collect();
        if accounts.is_empty() {
            format!("{user} is in no account; an administrator or a coordinator can add them")
        } else if accounts.contains(named) {
            let partition = &partition.name;
            format!("{user} is in account {named} only for other partitions than {partition:?}")
        } else {
            let accounts = listed(accounts);
            format!("{user} is not in account {named:?}, but in: {accounts}")
        }
    }

    /// Refuses a job that is one too many, or that could not start even alone and whose QOS has
    /// DenyOnLimit. Otherwise it may give a note on what the job would wait for.
    pub(crate) fn check_limits(
        &self,
        job: &Job,
        partition: &Partition,
    ) -> Result<Option<String>, Refusal> {
        if !self.policy.enforce.limits {
            return Ok(None);
        }
        self.check_submit_limits(&[job], &partition.name)?;

        let association = self.job_association(job, &partition.name);
        let denies = association.has_flag(QosFlag::DenyOnLimit);
        if denies
            && let Some(exceeded) = self.first_budget_too_small(job, &association, &partition.name)
        {
            return Err(refusal_for(&exceeded));
        }
        let wanted = self.wanted_by_request(job, &partition.name);
        if let Some(exceeded) = self.first_exceeded_limit(&association, &wanted, OtherJobs::None) {
            if denies {
                return Err(refusal_for(&exceeded));
            }
            return Ok(Some(format!("the job will wait: {}", exceeded.sentence())));
        }

        if let Some(name) = &partition.qos
            && !self.accounting().directory.qos.contains_key(name)
        {
            let note = format!("the partition's QOS {name:?} does not exist, so it sets no limits");
            return Ok(Some(note));
        }
        Ok(None)
    }

    /// Whether the last of these jobs, which are submitted together, keeps within MaxSubmitJobs and
    /// its kin.
    pub(crate) fn check_submit_limits(
        &self,
        jobs: &[&Job],
        partition: &str,
    ) -> Result<(), Refusal> {
        if !self.policy.enforce.limits {
            return Ok(());
        }
        let Some(job) = jobs.last() else {
            return Ok(());
        };
        let accounting = self.accounting();
        let groups_of = |job: &Job| accounting.groups_of(job, &self.records.partitions);
        // A job that is only being changed is counted in these already.
        let old_groups = match self.records.jobs.get(&job.id) {
            Some(old) if !old.is_ended() => groups_of(old),
            _ => BTreeSet::new(),
        };
        for limit in self.job_association(job, partition).limits() {
            let Some(group) = limit.group else { continue };
            if limit.kind.measure() != Measure::Submitted || old_groups.contains(&group) {
                continue;
            }
            let in_use = accounting.in_use.get(group);
            let in_use = in_use.map_or(0, |in_use| in_use.submitted_jobs);
            let joining = jobs.iter().filter(|job| groups_of(job).contains(&group));
            let asked = joining.map(|job| u64::from(job.count())).sum();
            if in_use + asked > limit.value {
                return Err(refusal_for(&ExceededLimit {
                    limit,
                    in_use,
                    asked,
                }));
            }
        }
        Ok(())
    }

    /// Writes into the job's record its association, QOS, priority and billing: at submission, and
    /// again with the allocation that it starts on.
    pub(crate) fn record_accounting(&self, job: &mut Job, allocation: Option<&Allocation>) {
        let partition = match allocation {
            Some(allocation) => Some(&allocation.partition),
            None => job.admitted.partitions.first(),
        };
        let Some(partition) = partition.cloned() else {
            return;
        };
        let association = self.accounting().association_of(job, &partition);
        job.accounting.association = association.map_or(0, |association| association.id);
        job.accounting.qos = self.qos_of(job).map_or(0, |qos| qos.id);
        job.accounting.wckey = self.wckey_id(job);
        job.accounting.priority = self.records.weighted_priority(job);

        let has_weights = self
            .partition(&partition)
            .is_some_and(|partition| !partition.billing_weights.is_empty());
        match allocation {
            // Adding up an allocation is not worth it where there is nothing to bill.
            Some(_) if !has_weights => job.accounting.billed_thousandths = None,
            Some(allocation) => {
                let totals = allocation.totals();
                job.accounting.billed_thousandths = self.billed(&partition, &totals, job);
            }
            None => {
                let billed = self.billed(&partition, &job.admitted.totals, job);
                job.admitted.edit().totals.billing = billed.map(|thousandths| thousandths / 1000);
            }
        }
    }
}
