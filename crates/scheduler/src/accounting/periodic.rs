//! What time alone changes: jobs' ages, fair shares, and what is left of budgets.
//!
//! They are looked at once in each PriorityCalcPeriod, and only while there is a job that they
//! could matter to, so an idle cluster does not wake.

use std::collections::BTreeMap;
use std::sync::Arc;

use slalom_config::Policy;
use slalom_model::accounting::{Limit, Measure};
use slalom_model::{Job, JobId, Shared, Timestamp};

use super::fair_share::fair_shares;
use super::in_use::JobGroup;
use super::priority::{Maxima, PriorityBasis};
use super::tracking::allocated_amounts;
use super::{AccountingState, Context};

/// How far fair shares may lag, where there is no reason to wait for PriorityCalcPeriod.
const FRESH_SECONDS: u32 = 5;
/// With at most this many associations, calculating fair shares costs no more than a commit.
const SMALL_DIRECTORY: usize = 1000;

#[derive(Clone, Default)]
pub(super) struct Schedule {
    /// As of the end of the last batch.
    were_jobs_queued: bool,
    /// When the fair shares must be calculated again, because the directory has changed.
    fair_shares_due_at: Option<Timestamp>,
    /// The time for which the scheduler's timer is set.
    pub timer: Option<Timestamp>,
}

/// When a new [`PriorityBasis`] gets new fair shares.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FairShareUpdate {
    Now,
    /// At once if the directory is small, and otherwise within [`FRESH_SECONDS`].
    ///
    /// Fair shares depend on every association, so a run of edits shares one calculation.
    Soon,
}

impl AccountingState {
    fn next_calculation(&self) -> Timestamp {
        let basis = &self.priority_basis;
        let mut seconds = basis.settings.period_seconds;
        // While nothing waits there is no order to disturb, so a new job gets fresh figures.
        if !self.schedule.were_jobs_queued {
            seconds = seconds.min(FRESH_SECONDS);
        }
        let periodic = basis.calculated_at.plus_seconds(seconds.into());
        periodic.min(self.schedule.fair_shares_due_at.unwrap_or(periodic))
    }

    pub(super) fn are_fair_shares_current(&self, now: Timestamp) -> bool {
        self.schedule.fair_shares_due_at.is_none() && now < self.next_calculation()
    }

    fn time_matters_to_queue(&self, policy: &Policy) -> bool {
        let weights = &policy.priority.weights;
        let priorities_change =
            policy.priority.has_weights() && (weights.age > 0 || weights.fair_share > 0);
        let limits_change = policy.enforce.limits
            && (self.summary.has_budgets()
                || self.summary.has_run_minute_limits()
                || self.summary.has_usage_thresholds());
        self.queued_records > 0 && (priorities_change || limits_change)
    }

    /// With `AccountingStorageEnforce=safe` no job starts that its budget cannot cover. Here
    /// MaxTRESMins counts as a budget too, which is each job's own.
    fn budgets_can_run_out(&self, policy: &Policy) -> bool {
        policy.enforce.limits
            && !policy.enforce.safe
            && (self.summary.has_budgets() || self.summary.has_job_minute_limits())
            && self.running_jobs > 0
    }

    /// Whether the periodic work must be done before the next scheduling pass.
    pub(super) fn is_calculation_due(&self, policy: &Policy, now: Timestamp) -> bool {
        self.time_matters_to_queue(policy) && self.next_calculation() <= now
    }

    /// Decides, at the end of a batch, when to wake for the periodic work.
    pub(super) fn plan_next_calculation(&mut self, policy: &Policy) -> Option<Timestamp> {
        self.schedule.were_jobs_queued = self.queued_records > 0;
        self.schedule.timer = if self.time_matters_to_queue(policy) {
            Some(self.next_calculation())
        } else if self.budgets_can_run_out(policy) {
            let period = policy.priority.period_seconds.into();
            Some(self.priority_basis.calculated_at.plus_seconds(period))
        } else {
            None
        };
        self.schedule.timer
    }

    pub(super) fn renew_priority_basis(
        &mut self,
        maxima: Maxima,
        update: FairShareUpdate,
        context: Context,
    ) {
        let policy = context.policy;
        let settings = &policy.priority;
        let needs_fair_shares = (settings.has_weights() && settings.weights.fair_share > 0)
            || (policy.enforce.limits && self.summary.has_usage_thresholds());
        let old = &self.priority_basis;
        let keeps_old_shares = update == FairShareUpdate::Soon
            && self.directory.associations.len() > SMALL_DIRECTORY
            && old.fair_shares.is_some()
            && old.settings == *settings;

        let due_at = self.schedule.fair_shares_due_at.take();
        let fair_shares = if !needs_fair_shares {
            None
        } else if keeps_old_shares {
            let soon = context.now.plus_seconds(FRESH_SECONDS.into());
            let due_at = due_at.unwrap_or(soon).min(self.next_calculation());
            self.schedule.fair_shares_due_at = Some(due_at);
            self.priority_basis.fair_shares.clone()
        } else {
            Some(fair_shares(&self.directory, &self.usage, settings, context.decay()).into())
        };
        self.priority_basis = Arc::new(PriorityBasis {
            calculated_at: context.now,
            settings: settings.clone(),
            fair_shares,
            maxima,
        });
        self.revision += 1;
    }

    /// The running jobs that draw on a budget that is used up, each with a sentence that says
    /// which.
    pub(super) fn jobs_over_budget(&self, context: Context) -> Vec<(JobId, String)> {
        let mut found = Vec::new();
        if !self.budgets_can_run_out(context.policy) {
            return found;
        }
        let decay = context.decay();
        for job in context.jobs.values() {
            let (Some(allocation), Some(charge)) =
                (job.allocation(), self.charge_for(job, context.partitions))
            else {
                continue;
            };
            let association = self.job_association(job, &allocation.partition, context.partitions);
            for limit in association.limits() {
                let is_used_up = match limit.budget() {
                    Some(payer) => {
                        self.usage.minutes(payer, limit.resource, decay) >= limit.value as f64
                            && charge.rates.get(limit.resource) > Some(&0.0)
                    }
                    None if limit.kind == Limit::MaxTresMins => {
                        minutes_used_by(job, limit.resource, context.now) > limit.value as f64
                    }
                    None => false,
                };
                if is_used_up {
                    found.push((job.id, format!("{} is used up", limit.source())));
                    break;
                }
            }
        }
        found
    }

    /// Applies MaxJobsAccrue and its kin, and gives the records that this changes.
    ///
    /// Only so many of the oldest eligible jobs gain priority with age. Each of the others begins
    /// to when one of those has left the queue.
    pub(super) fn limit_accrual(&self, context: Context) -> Vec<Shared<Job>> {
        let mut changed = Vec::new();
        let policy = context.policy;
        if !policy.enforce.limits
            || !self.summary.has_accrual_limits()
            || policy.priority.weights.age == 0
        {
            return changed;
        }
        let mut eligible: Vec<&Shared<Job>> = context
            .jobs
            .values()
            .filter(|job| job.is_pending() && job.eligible_at.is_some_and(|at| at <= context.now))
            .collect();
        eligible.sort_by_key(|job| (job.eligible_at.max(job.accounting.ages_from), job.id));

        let mut accruing: BTreeMap<JobGroup, u64> = BTreeMap::new();
        for job in eligible {
            let Some(partition) = job.admitted.partitions.first() else {
                continue;
            };
            let association = self.job_association(job, partition, context.partitions);
            let is_barred = association.limits().iter().any(|limit| {
                let is_full = |group| accruing.get(&group).copied().unwrap_or(0) >= limit.value;
                limit.kind.measure() == Measure::Accruing && limit.group.is_some_and(is_full)
            });
            if !is_barred {
                for group in self.groups_of(job, context.partitions) {
                    *accruing.entry(group).or_default() += 1;
                }
            }
            let was_barred = job.accounting.ages_from == Some(Timestamp::NEVER);
            if is_barred != was_barred {
                let mut job = job.clone();
                job.edit().accounting.ages_from = Some(if is_barred {
                    Timestamp::NEVER
                } else {
                    context.now
                });
                changed.push(job);
            }
        }
        changed
    }
}

/// The resource's minutes that a running job has used, whatever its UsageFactor. They can pass the
/// MaxTRESMins under which it started only if that is lowered, or its time limit is raised.
fn minutes_used_by(job: &Job, resource: &str, now: Timestamp) -> f64 {
    let (Some(run), Some(amounts)) = (job.run(), allocated_amounts(job)) else {
        return 0.0;
    };
    amounts.get(resource) as f64 * run.elapsed_seconds(now) as f64 / 60.0
}
