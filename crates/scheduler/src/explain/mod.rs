//! `slalom why`: why a job waits, in plain sentences.
//!
//! A snapshot and a job's id go in. The first sentence is about the job's reason for waiting
//! (`reason.rs`). If that is only a lack of resources, more follow: who is ahead, who is in the
//! way, when it should start, and what smaller request would start now (`queued.rs`).

mod queued;
mod reason;

pub(crate) use reason::explain_reason;
use slalom_model::{Fault, Job, JobId, JobState, PendingReason, Refusal, Timestamp, duration};

use crate::Snapshot;
use crate::cluster::ClusterView;
use crate::placement::{allocate, free_for};

/// `1 CPU`, `2 CPUs`.
pub(crate) fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `1:30:00 from now`.
fn from_now(cluster: &ClusterView, at: Timestamp) -> String {
    let seconds = (at.seconds() - cluster.now.seconds()).max(0);
    format!("{} from now", duration::short(seconds))
}

/// With a capital and a full stop.
fn as_sentence(clause: &str) -> String {
    let mut letters = clause.chars();
    let capital = letters.next().into_iter().flat_map(char::to_uppercase);
    capital.chain(letters).chain(['.']).collect()
}

impl Snapshot {
    /// Why the job waits, as of `now`. Nothing for a job that is not pending.
    ///
    /// It looks at every job and every node, so it is not for the thread that decides.
    pub fn explain(&self, id: JobId, now: Timestamp) -> Result<Vec<String>, Refusal> {
        let job = self.job(id).ok_or(Fault::INVALID_JOB)?;
        let JobState::Pending { reason, .. } = &job.state else {
            return Ok(Vec::new());
        };
        let clauses = self.with_cluster(now, |cluster| {
            if let Some(clause) = explain_wait_for_component(cluster, &job) {
                return vec![clause];
            }
            let mut clauses = vec![explain_reason(cluster, &job, reason)];
            if matches!(reason, PendingReason::Resources | PendingReason::Priority) {
                match job.components {
                    None => clauses.extend(queued::explain_wait_for_resources(cluster, &job)),
                    Some(_) => clauses.extend(explain_component_resources(cluster, &job)),
                }
            }
            clauses
        });
        Ok(clauses.iter().map(|clause| as_sentence(clause)).collect())
    }
}

/// Whether its own record has no reason to wait but resources. It may show another component's.
fn is_ready(cluster: &ClusterView, job: &Job) -> bool {
    matches!(
        cluster.records.jobs[&job.id].state,
        JobState::Pending {
            reason: PendingReason::None,
            ..
        }
    )
}

/// For a component of a heterogeneous job that is ready while another is not.
fn explain_wait_for_component(cluster: &ClusterView, job: &Job) -> Option<String> {
    if !is_ready(cluster, job) {
        return None;
    }
    let components = cluster.records.components(job);
    let other = components.iter().find(|other| !is_ready(cluster, other))?;
    Some(format!(
        "it starts together with {}, which is not ready",
        other.label()
    ))
}

/// For a component of a heterogeneous job that waits for resources.
fn explain_component_resources(cluster: &ClusterView, job: &Job) -> Option<String> {
    let count = job.components?.count;
    let partitions = cluster.open_partitions(job).unwrap_or_default();
    Some(
        match allocate(cluster, job, &partitions, &free_for(cluster, job)) {
            Some(_) => format!("that is free, but all {count} components must have room at once"),
            None => "that is not free now".to_owned(),
        },
    )
}
