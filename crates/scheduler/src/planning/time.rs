//! How long jobs are taken to hold their resources.

use slalom_model::{Allocation, Job, JobState, Partition, Run, Shared, TimeLimit, Timestamp};

use crate::cluster::ClusterView;
use crate::placement::Applicant;
use crate::preemption::cut_off_time;

/// The soonest that a running job without a time limit is taken to end: long after any that has
/// one.
pub(crate) const FAR_OFF: Timestamp = Timestamp(1 << 49);

/// Up to this many jobs without a limit that start in one millisecond are taken to end one by one.
const ENDS_PER_START_MS: u32 = 64;

/// The time from `from` up to, but not including, `until`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Window {
    pub fn lasting(from: Timestamp, duration_ms: i64) -> Self {
        Self {
            from,
            until: Timestamp(from.0.saturating_add(duration_ms)),
        }
    }

    /// The time that a job with that limit would run for, if it started at `from`.
    pub fn for_limit(from: Timestamp, limit: TimeLimit) -> Self {
        Self::lasting(from, planned_duration_ms(limit))
    }
}

/// How long the planner assumes that a waiting job will hold its resources.
///
/// A job with no time limit is taken to end after every running job, so backfill never starts it on
/// nodes that are planned for another job.
pub(super) fn planned_duration_ms(limit: TimeLimit) -> i64 {
    match limit.seconds() {
        Some(seconds) => seconds * 1000,
        None => 2 * FAR_OFF.0,
    }
}

/// When a job will have given back what it holds. For one that is already ending, that is long
/// past.
pub(crate) fn release_time(job: &Job) -> Timestamp {
    let JobState::Running { run } = &job.state else {
        return Timestamp(0);
    };
    let end = match (run.limit_reached_at(job.time_limit), suspension_ms(run)) {
        (Some(limit), Some(suspension_ms)) => Timestamp(limit.0 + suspension_ms),
        // Such jobs are taken to end one by one, in the order of their starts. If they all ended at
        // once, each newcomer would seem to be gone in time for a waiting job, and might starve it.
        _ => {
            let order = run.started_at.0 * i64::from(ENDS_PER_START_MS)
                + i64::from(job.id.0 % ENDS_PER_START_MS);
            Timestamp(FAR_OFF.0 + order)
        }
    };
    cut_off_time(run).map_or(end, |cut_off| cut_off.min(end))
}

/// How long the job's present suspension lasts: 0 if it is not suspended, `None` if nobody knows.
fn suspension_ms(run: &Run) -> Option<i64> {
    let Some(since) = run.suspended_since else {
        return Some(0);
    };
    Some(run.preemption?.until?.0 - since.0)
}

/// The time limit that the job would have in the partition, if it started now.
pub(crate) fn time_limit_under(
    cluster: &ClusterView,
    job: &Job,
    partition: &Partition,
) -> TimeLimit {
    let asked = job.request.time_limit.or(partition.default_time);
    let limit = asked
        .unwrap_or(TimeLimit::Unlimited)
        .min(cluster.longest_time(job, partition));
    let Some(deadline) = job.request.deadline else {
        return limit;
    };
    let minutes_left = (deadline.seconds() - cluster.now.seconds()) / 60;
    limit.min(TimeLimit::Minutes(
        minutes_left.clamp(1, u32::MAX.into()) as u32
    ))
}

/// [`time_limit_under`] the partition of that name.
pub(crate) fn time_limit_in(cluster: &ClusterView, job: &Job, partition: &str) -> TimeLimit {
    match cluster.partition(partition) {
        Some(partition) => time_limit_under(cluster, job, partition),
        None => job.time_limit,
    }
}

/// The time limit that each job would have on its allocation.
pub(crate) fn time_limits_for(
    cluster: &ClusterView,
    jobs: &[Shared<Job>],
    allocations: &[Allocation],
) -> Vec<TimeLimit> {
    jobs.iter()
        .zip(allocations)
        .map(|(job, allocation)| time_limit_in(cluster, job, &allocation.partition))
        .collect()
}

fn leader_limits(cluster: &ClusterView, applicant: Applicant) -> impl Iterator<Item = TimeLimit> {
    applicant.partitions.iter().map(move |index| {
        time_limit_under(
            cluster,
            applicant.leader(),
            &cluster.records.partitions[*index],
        )
    })
}

/// The least time that any of its partitions would give the applicant.
pub(crate) fn shortest_duration_ms(cluster: &ClusterView, applicant: Applicant) -> i64 {
    planned_duration_ms(leader_limits(cluster, applicant).min().unwrap_or_default())
}

/// The most time that the applicant, or any of its components, could be given.
pub(crate) fn longest_duration_ms(cluster: &ClusterView, applicant: Applicant) -> i64 {
    let followers = applicant.followers().iter().map(|job| job.time_limit);
    let limits = leader_limits(cluster, applicant).chain(followers);
    planned_duration_ms(limits.max().unwrap_or_default())
}
