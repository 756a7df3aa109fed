//! Enters each job into what its association and QOS hold, and charges them while it runs.

use std::collections::BTreeMap;

use slalom_config::Policy;
use slalom_model::accounting::{Amounts, BILLING, Entry, NO_RESOURCE, Payer, Qos};
use slalom_model::{Job, JobState, Partition, Shared};

use super::in_use::{Change, HeldResources, InUseByGroup, minutes_of};
use super::summary::DirectorySummary;
use super::usage::{ByResource, Charge};
use super::{AccountingState, Context};
use crate::jobs::is_queued;

impl AccountingState {
    /// Follows a job's record as it is added or replaced.
    pub(super) fn track_job(&mut self, old: Option<&Job>, new: &Job, context: Context) {
        if !self.tracks_jobs {
            return;
        }
        if let Some(old) = old {
            if runs_unchanged(old, new) {
                return;
            }
            self.count_job(old, Change::Remove, context);
            self.refund_time_after_end(old, new, context);
        }
        self.count_job(new, Change::Add, context);
    }

    /// Counts every job afresh, after a change to the directory, partitions or configuration.
    pub(super) fn track_all_jobs(&mut self, context: Context) {
        self.usage.stop_all(context.decay());
        self.usage.read_qos_flags(&self.directory);
        self.in_use = InUseByGroup::default();
        self.queued_records = 0;
        self.running_jobs = 0;
        self.tracks_jobs = self.needs_to_track_jobs(context.policy);
        if self.tracks_jobs {
            for job in context.jobs.values() {
                self.count_job(job, Change::Add, context);
            }
        }
    }

    /// Charges the jobs that ran on while there was no controller. `saved` are the stored rows.
    pub(super) fn charge_for_downtime(&mut self, saved: &[Entry], context: Context) {
        if !self.tracks_jobs {
            return;
        }
        let mut saved_at = BTreeMap::new();
        for entry in saved {
            if let Entry::Used(payer, used) = entry {
                saved_at.insert(*payer, used.at);
            }
        }
        let decay = context.decay();
        for job in context.jobs.values() {
            let (Some(run), Some(charge)) = (job.run(), self.charge_for(job, context.partitions))
            else {
                continue;
            };
            for payer in charge.payers {
                let since = match saved_at.get(&payer) {
                    Some(saved_at) => run.started_at.max(*saved_at),
                    None => run.started_at,
                };
                self.usage
                    .count_past(payer, &charge.rates, since, Change::Add, decay);
            }
        }
    }

    fn needs_to_track_jobs(&self, policy: &Policy) -> bool {
        policy.enforce.limits
            || policy.priority.has_weights()
            || (policy.priority.is_multifactor && self.is_directory_stored)
    }

    fn count_job(&mut self, job: &Job, change: Change, context: Context) {
        if job.is_ended() {
            return;
        }
        if is_queued(job) {
            change.apply(&mut self.queued_records);
        }
        if !job.is_pending() {
            change.apply(&mut self.running_jobs);
        }
        let groups = self.groups_of(job, context.partitions);
        let held = self.held_by(job);
        self.in_use
            .count(&groups, job.count(), held.as_ref(), change);
        if let Some(charge) = self.charge_for(job, context.partitions) {
            self.usage.count_job(&charge, change, context.decay());
        }
    }

    /// A node may report an end long after it happened, and the job was charged meanwhile.
    fn refund_time_after_end(&mut self, old: &Job, new: &Job, context: Context) {
        if let Some(outcome) = new.outcome()
            && outcome.at < context.now
            && let Some(run) = old.run()
            && let Some(charge) = self.charge_for(old, context.partitions)
        {
            let since = run.started_at.max(outcome.at);
            let decay = context.decay();
            for payer in charge.payers {
                self.usage
                    .count_past(payer, &charge.rates, since, Change::Remove, decay);
            }
        }
    }

    fn held_by<'a>(&self, job: &'a Job) -> Option<HeldResources<'a>> {
        let run = job.run()?;
        let limit_seconds = minutes_of(job.time_limit) as i64 * 60;
        Some(HeldResources {
            amounts: allocated_amounts(job)?,
            allocation: &run.allocation,
            ends_at: run
                .started_at
                .plus_seconds(run.suspended_seconds + limit_seconds),
            usage_factor: self.qos_of(job).map_or(1.0, Qos::usage_factor),
        })
    }

    /// What the job is charged each second. `None` unless it is running and not suspended.
    pub(super) fn charge_for(&self, job: &Job, partitions: &[Shared<Partition>]) -> Option<Charge> {
        let JobState::Running { run } = &job.state else {
            return None;
        };
        if run.suspended_since.is_some() {
            return None;
        }
        let association = self.job_association(job, &run.allocation.partition, partitions);

        let mut rates = ByResource::new();
        for (resource, count) in allocated_amounts(job)?.0 {
            rates.insert(resource, count as f64);
        }
        if let Some(thousandths) = job.accounting.billed_thousandths {
            rates.insert(BILLING.to_owned(), thousandths as f64 / 1000.0);
        }
        rates.insert(NO_RESOURCE.to_owned(), 1.0);
        for rate in rates.values_mut() {
            *rate *= association.usage_factor();
        }

        let associations = association.lineage.iter();
        let payers = associations
            .map(|association| Payer::Association(association.id))
            .chain(association.qos().map(|qos| Payer::Qos(qos.id)))
            .collect();
        Some(Charge { payers, rates })
    }

    /// Whether the indexes are what counting these jobs and the directory afresh would give.
    pub fn indexes_match<'a>(
        &self,
        jobs: impl Iterator<Item = &'a Shared<Job>>,
        partitions: &[Shared<Partition>],
    ) -> bool {
        let mut in_use = InUseByGroup::default();
        if self.tracks_jobs {
            for job in jobs.filter(|job| !job.is_ended()) {
                let groups = self.groups_of(job, partitions);
                let held = self.held_by(job);
                in_use.count(&groups, job.count(), held.as_ref(), Change::Add);
            }
        }
        in_use == self.in_use && DirectorySummary::of(&self.directory) == self.summary
    }
}

pub(super) fn allocated_amounts(job: &Job) -> Option<Amounts> {
    Some(Amounts::of(&job.allocated()?, &job.allocation()?.licenses))
}

/// Whether both records are of a running job, and differ in nothing that accounting counts.
fn runs_unchanged(old: &Job, new: &Job) -> bool {
    let (JobState::Running { run: before }, JobState::Running { run: after }) =
        (&old.state, &new.state)
    else {
        return false;
    };
    before.allocation.is(&after.allocation)
        && before.suspended_since == after.suspended_since
        && before.suspended_seconds == after.suspended_seconds
        && old.time_limit == new.time_limit
}
