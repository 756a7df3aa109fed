//! A job's account and QOS: filled in and checked when it is submitted or changed, and recorded when it starts.

use std::collections::BTreeSet;

use slalom_model::accounting::{DEFAULT_QOS, Measure, NODE, QosFlag, ROOT};
use slalom_model::{Allocation, Fault, Job, Partition, Refusal};

use crate::Scheduler;
use crate::accounting::limits::{Breach, Company};

fn refusal(breach: &Breach) -> Refusal {
    Fault::ACCOUNTING_POLICY
        .because(breach.sentence())
        .prefaced(breach.bound.reason())
}

fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().take(20).collect::<Vec<_>>().join(", ")
}

impl Scheduler {
    /// Fills in the defaults, and what the QOS means for the job's number of nodes. It may give a note.
    pub(crate) fn choose_terms(&self, job: &mut Job, partition: &str) -> Option<String> {
        let (directory, user) = (&self.view.directory, &job.owner.user);
        let default = || {
            directory
                .users
                .get(user)
                .map(|user| user.default_account.clone())
        };
        let spec = job.spec.edit();
        spec.account = spec
            .account
            .take()
            .or_else(default)
            .or_else(|| (job.owner.uid == 0).then(|| ROOT.to_owned()));
        // Names are kept in lower case. One that means nothing here stays as it was typed.
        let known = |name: &Option<String>, is_known: &dyn Fn(&String) -> bool| {
            name.as_ref()
                .map(|name| name.to_lowercase())
                .filter(is_known)
                .or_else(|| name.clone())
        };
        spec.account = known(&spec.account, &|name| directory.accounts.contains_key(name));
        let find = |account: &Option<String>| directory.find(account.as_ref()?, user, partition);
        let (mut association, mut note) = (find(&spec.account), None);
        // Where nothing is enforced, naming somebody else's account must not leave the job uncharged.
        if association.is_none()
            && self.books.is_stored
            && !self.policy.enforce.associations
            && !self.policy.lenient
            && let Some(own) = find(&default())
        {
            let named = spec
                .account
                .replace(own.key.account.clone())
                .unwrap_or_default();
            note = Some(format!(
                "{user} is not in account {named:?}, so the job is charged to {}",
                own.key.account
            ));
            association = Some(own);
        }
        spec.qos = known(&spec.qos, &|name| directory.qos.contains_key(name)).or_else(|| {
            let only = |allowed: BTreeSet<&str>| {
                allowed
                    .first()
                    .filter(|_| allowed.len() == 1)
                    .map(|own| (*own).to_owned())
            };
            let own = association.and_then(|own| {
                directory
                    .default_qos(own)
                    .map(str::to_owned)
                    .or_else(|| only(directory.allowed_qos(own)))
            });
            Some(own.unwrap_or_else(|| DEFAULT_QOS.to_owned()))
        });
        let has = |flag| self.qos_of(job).is_some_and(|qos| qos.has(flag));
        let exempt = (
            has(QosFlag::PartitionMaxNodes),
            has(QosFlag::PartitionMinNodes),
        );
        let most_nodes = self.policy.enforce.limits.then(|| {
            let bounds = self.terms(job, partition).bounds().into_iter();
            bounds
                .filter(|own| own.resource == NODE && own.limit.measure() == Measure::Resources)
                .map(|own| own.value)
                .min()
        });
        let resources = job.spec.edit().resources.edit();
        (resources.beyond_max_nodes, resources.below_min_nodes) = exempt;
        if let Some((range, most)) = resources.nodes.as_mut().zip(most_nodes.flatten()) {
            range.max = range
                .max
                .min(most.try_into().unwrap_or(u32::MAX).max(range.min));
        }
        note
    }

    /// Whether the job's owner may use its account and QOS in that partition.
    pub(crate) fn check_association(
        &self,
        job: &Job,
        partition: &Partition,
    ) -> Result<(), Refusal> {
        let (directory, user, qos) = (&self.view.directory, &job.owner.user, self.qos_of(job));
        if let Some(qos) = qos.filter(|qos| {
            qos.has(QosFlag::RequiresReservation) && job.admitted().reservation.is_none()
        }) {
            return Err(Fault::INVALID_QOS.because(format!(
                "QOS {} is only for jobs with --reservation",
                qos.name
            )));
        }
        if !self.policy.enforce.associations {
            return Ok(());
        }
        let Some(association) = self.view.association_of(job, &partition.name) else {
            let own = directory
                .associations
                .keys()
                .filter(|key| key.user == *user);
            let own: BTreeSet<_> = own.map(|key| key.account.as_str()).collect();
            return Err(Fault::INVALID_ACCOUNT.because(match job.admitted().account.as_deref() {
                _ if own.is_empty() => {
                    format!("{user} is in no account; an administrator or a coordinator can add them")
                }
                Some(account) if own.contains(account) => {
                    format!("{user} is in account {account} only for other partitions than {:?}", partition.name)
                }
                account => {
                    format!("{user} is not in account {:?}, but in: {}", account.unwrap_or_default(), listed(own))
                }
            }));
        };
        let (allowed, name) = (
            directory.allowed_qos(association),
            job.admitted().qos.as_deref().unwrap_or_default(),
        );
        // A QOS that does not exist would be a way round the limits of those that do.
        let is_made_up = self.policy.enforce.limits && qos.is_none() && name != DEFAULT_QOS;
        if is_made_up || (self.policy.enforce.qos && !allowed.contains(name)) {
            let (key, allowed) = (&association.key, listed(allowed));
            return Err(Fault::INVALID_QOS
                .because(format!("{key} may not use QOS {name:?}, only: {allowed}")));
        }
        Ok(())
    }

    /// Refuses a job that is one too many, or that could not start even alone and whose QOS has DenyOnLimit.
    /// Otherwise it gives a note on what the job would wait for.
    pub(crate) fn check_limits(
        &self,
        job: &Job,
        partition: &Partition,
    ) -> Result<Option<String>, Refusal> {
        if !self.policy.enforce.limits {
            return Ok(None);
        }
        let terms = self.terms(job, &partition.name);
        self.check_room(&[job], &partition.name)?;
        if terms.has(QosFlag::DenyOnLimit)
            && let Some(breach) = self.budget_too_small(job, &terms, &partition.name)
        {
            return Err(refusal(&breach));
        }
        match self.breach(
            &terms,
            &self.ask_by_request(job, &partition.name),
            Company::Nobody,
        ) {
            Some(breach) if terms.has(QosFlag::DenyOnLimit) => Err(refusal(&breach)),
            Some(breach) => Ok(Some(format!("the job will wait: {}", breach.sentence()))),
            None => {
                let missing = partition
                    .qos
                    .as_ref()
                    .filter(|name| !self.view.directory.qos.contains_key(*name));
                Ok(missing.map(|name| {
                    format!("the partition's QOS {name:?} does not exist, so it sets no limits")
                }))
            }
        }
    }

    /// Whether the last of these jobs, which are submitted together, keeps within MaxSubmitJobs and its kin.
    pub(crate) fn check_room(&self, jobs: &[&Job], partition: &str) -> Result<(), Refusal> {
        let Some(job) = jobs.last().filter(|_| self.policy.enforce.limits) else {
            return Ok(());
        };
        // A job that is only being changed has its place already.
        let in_queue = self.view.jobs.get(&job.id).filter(|old| !old.is_ended());
        let counted = in_queue.map(|old| self.scopes_of(old)).unwrap_or_default();
        for bound in self.terms(job, partition).bounds() {
            let is_new =
                |scope: &_| bound.limit.measure() == Measure::Submitted && !counted.contains(scope);
            let Some(scope) = bound.scope.filter(is_new) else {
                continue;
            };
            let in_use = self
                .books
                .tallies
                .get(scope)
                .map_or(0, |tally| tally.submitted);
            let alike = jobs
                .iter()
                .filter(|other| self.scopes_of(other).contains(&scope));
            let asked = alike.map(|other| u64::from(other.count())).sum();
            if in_use + asked > bound.value {
                return Err(refusal(&Breach {
                    bound,
                    in_use,
                    asked,
                }));
            }
        }
        Ok(())
    }

    /// At submission, and again with the allocation that the job starts on.
    pub(crate) fn record_standing(&self, job: &mut Job, allocation: Option<&Allocation>) {
        let Some(partition) = allocation
            .map(|own| &own.partition)
            .or(job.admitted().partitions.first())
            .cloned()
        else {
            return;
        };
        job.standing.association = self
            .view
            .association_of(job, &partition)
            .map_or(0, |own| own.id);
        job.standing.qos = self.qos_of(job).map_or(0, |qos| qos.id);
        job.standing.priority = self.view.weighted_priority(job);
        let bills = self
            .partition(&partition)
            .is_some_and(|own| !own.billing_weights.is_empty());
        match allocation {
            Some(own) => {
                job.standing.billed_thousandths = bills
                    .then(|| self.billed(&partition, &own.totals(), job))
                    .flatten()
            }
            None => {
                job.requested.edit().billing = self
                    .billed(&partition, &job.requested, job)
                    .map(|billed| billed / 1000)
            }
        }
    }
}
