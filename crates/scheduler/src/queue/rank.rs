//! The order of the queue: jobs in a reservation, then partition tier, priority and submission.

use std::cmp::Reverse;

use slalom_config::Policy;
use slalom_model::{Job, JobId, TaskSet, Timestamp};

use crate::cluster::ClusterView;

/// A job's position in the whole queue. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueRank {
    has_reservation: Reverse<bool>,
    tier: Reverse<u16>,
    priority: Reverse<i64>,
    pub(super) order: OrderInLine,
}

impl QueueRank {
    pub fn of(cluster: &ClusterView, job: &Job) -> Self {
        let bonus = cluster.scheduling_policy().priority_bonus(job, cluster.now);
        Self {
            has_reservation: Reverse(job.admitted.reservation.is_some()),
            tier: Reverse(cluster.tier_of(job)),
            priority: Reverse(priority_of(cluster, job) + bonus),
            order: OrderInLine::of(cluster.policy, job),
        }
    }

    pub fn job(self) -> JobId {
        self.order.job
    }
}

/// The job's priority, before any bonus from the scheduling policy. The higher goes first.
pub(crate) fn priority_of(cluster: &ClusterView, job: &Job) -> i64 {
    let set_or_weighted = job
        .request
        .priority
        .or_else(|| cluster.records.weighted_priority(job));
    let priority = match set_or_weighted {
        Some(priority) => i64::from(priority),
        None => 1 + job.request.priority_adjustment(),
    };
    match job.request.priority_ceiling {
        Some(ceiling) => priority.min(ceiling.into()),
        None => priority,
    }
}

/// A job's position in its line, and among any jobs of equal priority. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OrderInLine {
    /// Where age counts towards priority, this keeps a line in order of priority.
    ageing_since: Option<Timestamp>,
    /// The id of its array, or else its own.
    array: JobId,
    task: u32,
    job: JobId,
}

impl OrderInLine {
    pub fn of(policy: &Policy, job: &Job) -> Self {
        let task = job
            .array_task()
            .or_else(|| job.folded_tasks().and_then(TaskSet::first));
        Self {
            ageing_since: ageing_since(policy, job),
            array: job.array_or_own_id(),
            task: task.unwrap_or(0),
            job: job.id,
        }
    }
}

/// When the job began to gain priority with age. `None` if no job gains any, or all do from their
/// submission on.
fn ageing_since(policy: &Policy, job: &Job) -> Option<Timestamp> {
    let settings = &policy.priority;
    if !settings.has_weights() || settings.always_accrues {
        return None;
    }
    let max_age_ms = i64::from(settings.max_age_seconds) * 1000;
    let ms_per_point = max_age_ms.checked_div(settings.weights.age.into())?;
    // A delay too short to cost a point does not cost the job its position either.
    match job.eligible_at.max(job.accounting.ages_from) {
        Some(at) if job.request.priority.is_none() && at.0 - job.submitted_at.0 >= ms_per_point => {
            Some(at)
        }
        _ => Some(job.submitted_at),
    }
}
