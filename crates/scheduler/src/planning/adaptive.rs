//! The adaptive policy: jobs that are likely to be short and small go first.
//!
//! A second of waiting adds 1/run to a job's slowdown, and a job keeps others waiting in proportion
//! to its CPUs times its run. So jobs go in order of the first over the second (Smith's rule),
//! raised by how far each has been slowed already. Two rules bound the wait: an *overdue* job goes
//! to the front, and the oldest job is *promised* a start.
//!
//! Run times are guessed from the owner's last jobs, and only for the order: plans still go by time
//! limits. The constants were tuned once, on three public traces and on the same at other loads.

use std::collections::VecDeque;

use imbl::OrdMap;
use slalom_config::{Policy, Strategy};
use slalom_model::{Job, JobId, Shared, TimeLimit, Timestamp};

use super::policy::SchedulingPolicy;
use crate::cluster::ClusterView;

/// After this long a job goes ahead of all that have waited less.
const OVERDUE_SECONDS: i64 = 66 * 3600;
/// The bonus of an overdue job, which is more than any priority.
const OVERDUE_POINTS: i64 = 1 << 40;
/// No other job may keep the oldest from starting once it has waited this long.
const PROMISED_SECONDS: i64 = 72 * 3600;
/// A job that is likely to run no longer is worth keeping CPUs idle for.
const BRIEF_SECONDS: f64 = 200.0;
/// As in bounded slowdown, a shorter run counts as this long.
const SHORTEST_SECONDS: f64 = 10.0;
/// What stands in for the limit of a job that has none.
const NOMINAL_LIMIT_SECONDS: i64 = 86_400;

/// How much the latest job counts in an average.
const LATEST_JOB_WEIGHT: f64 = 0.6;
/// How much jobs of the same kind count, beside all of the owner's.
const SAME_KIND_WEIGHT: f64 = 0.7;
const KINDS_REMEMBERED: usize = 64;

/// The bonus is the logarithm of a product of four factors, each raised to its power.
const URGENCY_POWER: f64 = 1.5;
const RUN_TIME_POWER: f64 = -0.3;
const CPUS_POWER: f64 = -1.0;
const SLOWDOWN_POWER: f64 = 2.0;
/// This many points of priority make up for a factor of e in that product.
const POINTS_PER_E: f64 = 1000.0;

/// Averages over some of a user's jobs.
#[derive(Clone, Copy)]
struct RunEstimate {
    /// The mean of 1/run, which a few quick failures raise far more than they lower the mean run.
    urgency: f64,
    /// The mean of run/limit.
    share_of_limit: f64,
}

impl RunEstimate {
    const FOR_NEW_USER: Self = Self {
        urgency: 0.01,
        share_of_limit: 0.3,
    };

    fn moved_towards(self, other: Self, weight: f64) -> Self {
        let mix = |from: f64, to: f64| from + weight * (to - from);
        Self {
            urgency: mix(self.urgency, other.urgency),
            share_of_limit: mix(self.share_of_limit, other.share_of_limit),
        }
    }

    /// No job runs past its limit, so none is less urgent than that.
    fn urgency_within(self, limit_seconds: f64) -> f64 {
        self.urgency.max(1.0 / limit_seconds)
    }
}

/// A user's jobs of one size and time limit tend to run equally long.
#[derive(Clone, Copy, PartialEq)]
struct JobKind {
    cpus: u32,
    time_limit: TimeLimit,
}

impl JobKind {
    fn of(job: &Job) -> Self {
        Self {
            cpus: job.admitted.totals.cpus,
            time_limit: job.request.time_limit.unwrap_or_default(),
        }
    }
}

#[derive(Clone)]
struct UserHistory {
    overall: RunEstimate,
    /// The latest first.
    by_kind: VecDeque<(JobKind, RunEstimate)>,
}

/// How long each user's jobs have run. It is not stored: an average forgets within a few jobs
/// anyway.
#[derive(Clone, Default)]
pub(crate) struct RunHistory {
    by_uid: OrdMap<u32, Shared<UserHistory>>,
}

fn limit_seconds(job: &Job) -> f64 {
    let seconds = job.time_limit.seconds().unwrap_or(NOMINAL_LIMIT_SECONDS);
    seconds.max(1) as f64
}

pub(super) fn waiting_since(job: &Job) -> Timestamp {
    job.eligible_at.unwrap_or(job.submitted_at)
}

fn is_overdue(job: &Job, now: Timestamp) -> bool {
    waiting_since(job).plus_seconds(OVERDUE_SECONDS) <= now
}

impl RunHistory {
    /// Takes in a job that has ended, if it has run and the policy is this one.
    pub fn learn(&mut self, policy: &Policy, ended: &Job, now: Timestamp) {
        if policy.strategy != Strategy::Adaptive || ended.run().is_none() {
            return;
        }
        let seconds = ended.elapsed_seconds(now) as f64;
        let observed = RunEstimate {
            urgency: 1.0 / seconds.max(SHORTEST_SECONDS),
            share_of_limit: seconds / limit_seconds(ended),
        };
        let new_user = || {
            Shared::new(UserHistory {
                overall: observed,
                by_kind: VecDeque::new(),
            })
        };
        let user = self
            .by_uid
            .entry(ended.owner.uid)
            .or_insert_with(new_user)
            .edit();
        user.overall = user.overall.moved_towards(observed, LATEST_JOB_WEIGHT);

        let kind = JobKind::of(ended);
        let position = user.by_kind.iter().position(|(known, _)| *known == kind);
        let earlier = position
            .and_then(|position| user.by_kind.remove(position))
            .map_or(observed, |(_, estimate)| estimate);
        let estimate = earlier.moved_towards(observed, LATEST_JOB_WEIGHT);
        user.by_kind.push_front((kind, estimate));
        user.by_kind.truncate(KINDS_REMEMBERED);
    }

    fn estimate_for(&self, job: &Job) -> RunEstimate {
        let Some(user) = self.by_uid.get(&job.owner.uid) else {
            return RunEstimate::FOR_NEW_USER;
        };
        let kind = JobKind::of(job);
        match user.by_kind.iter().find(|(known, _)| *known == kind) {
            Some((_, same_kind)) => user.overall.moved_towards(*same_kind, SAME_KIND_WEIGHT),
            None => user.overall,
        }
    }
}

impl SchedulingPolicy for RunHistory {
    /// Draining nodes for a long job costs more than it saves, until that job is overdue.
    fn deserves_plan(&self, cluster: &ClusterView, job: JobId) -> bool {
        let Some(job) = cluster.records.jobs.get(&job) else {
            return false;
        };
        is_overdue(job, cluster.now)
            || self.estimate_for(job).urgency_within(limit_seconds(job)) > 1.0 / BRIEF_SECONDS
    }

    fn reorders_queue(&self) -> bool {
        true
    }

    fn priority_bonus(&self, job: &Job, now: Timestamp) -> i64 {
        let waited_seconds = now.seconds() - waiting_since(job).seconds();
        if is_overdue(job, now) {
            return OVERDUE_POINTS + waited_seconds;
        }
        let estimate = self.estimate_for(job);
        let limit_seconds = limit_seconds(job);
        let run_seconds = (estimate.share_of_limit * limit_seconds).max(SHORTEST_SECONDS);
        let cpus = f64::from(job.admitted.totals.cpus.max(1));
        let slowdown = 1.0 + waited_seconds as f64 / run_seconds;
        let logarithm = estimate.urgency_within(limit_seconds).ln() * URGENCY_POWER
            + run_seconds.ln() * RUN_TIME_POWER
            + cpus.ln() * CPUS_POWER
            + slowdown.ln() * SLOWDOWN_POWER;
        (logarithm * POINTS_PER_E) as i64
    }

    /// An overdue job needs no promise, since it is first in the queue.
    fn promised_start(&self, oldest: &Job, now: Timestamp) -> Option<Timestamp> {
        if is_overdue(oldest, now) {
            return None;
        }
        Some(waiting_since(oldest).plus_seconds(PROMISED_SECONDS))
    }
}
