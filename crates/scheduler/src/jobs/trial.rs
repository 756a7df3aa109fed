//! `--test-only`: says whether a job would be accepted, and where and when it would run.

use slalom_model::{
    Allocation, EndedAttempt, Fault, Job, NodeShare, Refusal, Submission, Timestamp,
};

use super::heterogeneous::draft_components;
use super::submit::draft;
use crate::cluster::ClusterView;
use crate::dependencies::{Parents, RecalledJobs};
use crate::explain::explain_reason;
use crate::placement::{all_empty, allocate, allocate_together, free_for};
use crate::planning::plan_alone;
use crate::{Accepted, Snapshot, Submitter, reservations};

/// Slurm shows a wait without end as a year.
const LONGEST_WAIT_SECONDS: i64 = 365 * 86_400;

pub struct Trial {
    pub accepted: Accepted,
    pub starts_at: Timestamp,
    pub allocation: Allocation,
}

impl Snapshot {
    /// Tries out a job of one component or more. Nothing is changed.
    ///
    /// `old_parents` says how the [`Self::forgotten_parents`] of its dependencies ended.
    pub fn trial(
        &self,
        now: Timestamp,
        submitter: &Submitter,
        components: Vec<Submission>,
        old_parents: &[EndedAttempt],
    ) -> Result<Trial, Refusal> {
        let mut recalled = RecalledJobs::default();
        recalled.extend(old_parents);
        let parents = Parents::new(self, &recalled);
        self.with_cluster(now, |cluster| match <[_; 1]>::try_from(components) {
            Ok([submission]) => try_one(cluster, parents, submitter, submission),
            Err(components) => try_together(cluster, parents, submitter, components),
        })
    }
}

fn try_one(
    cluster: &ClusterView,
    parents: Parents,
    submitter: &Submitter,
    submission: Submission,
) -> Result<Trial, Refusal> {
    let accepted = draft(cluster, parents, submitter, submission).map_err(|mut refusal| {
        // Slurm's --test-only prints no line before this error.
        if refusal.fault == Fault::NODE_CONFIGURATION {
            refusal.preface = None;
        }
        refusal
    })?;
    let (starts_at, allocation) = expected_start(cluster, &accepted.job)?;
    Ok(Trial {
        accepted,
        starts_at,
        allocation,
    })
}

/// A heterogeneous job starts no sooner than its last component could.
fn try_together(
    cluster: &ClusterView,
    parents: Parents,
    submitter: &Submitter,
    submissions: Vec<Submission>,
) -> Result<Trial, Refusal> {
    let (components, notes) = draft_components(cluster, parents, submitter, submissions.clone())?;
    let mut starts_at = cluster.now;
    for submission in submissions {
        starts_at = starts_at.max(try_one(cluster, parents, submitter, submission)?.starts_at);
    }
    let leader = components[0].clone();
    let allocations = allocate_together(cluster, &components, &free_for(cluster, &leader))
        .or_else(|| allocate_together(cluster, &components, &all_empty))
        .ok_or(Fault::NODE_CONFIGURATION)?;
    Ok(Trial {
        accepted: Accepted { job: leader, notes },
        starts_at,
        allocation: merged(allocations),
    })
}

fn expected_start(
    cluster: &ClusterView,
    job: &slalom_model::Shared<Job>,
) -> Result<(Timestamp, Allocation), Refusal> {
    let partitions = cluster.open_partitions(job).map_err(|reason| {
        Fault::PARTITION_CONFIGURATION.because(explain_reason(cluster, job, &reason))
    })?;
    let (planned_start, allocation) = match plan_alone(cluster, job) {
        Some(plan) => (plan.start(), plan.footprint.allocations[0].clone()),
        None => {
            let allocation = allocate(cluster, job, &partitions, &all_empty);
            (None, allocation.ok_or(Fault::NODE_CONFIGURATION)?)
        }
    };
    let latest = cluster.now.plus_seconds(LONGEST_WAIT_SECONDS);
    let planned_start = planned_start.unwrap_or(latest).min(latest);
    let reservation_start = reservations::job_waits_until(cluster, job);
    let earliest = job
        .request
        .begin
        .max(reservation_start)
        .unwrap_or(cluster.now);
    Ok((planned_start.max(earliest), allocation))
}

/// The first allocation, with the nodes and CPUs of all the others.
fn merged(mut allocations: Vec<Allocation>) -> Allocation {
    let mut merged = allocations.remove(0);
    for share in allocations.into_iter().flat_map(|other| other.nodes) {
        let is_same_node = |known: &&mut NodeShare| known.node == share.node;
        match merged.nodes.iter_mut().find(is_same_node) {
            Some(known) => known.cpus = known.cpus.union(&share.cpus),
            None => merged.nodes.push(share),
        }
    }
    merged
}
