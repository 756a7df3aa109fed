//! Chooses the partitions that a job may wait in, and checks that each can take it.

use slalom_config::EnforceLimits;
use slalom_model::{
    Fault, Job, JobRequest, Megabytes, MemoryRequest, Partition, PartitionState, PendingReason,
    Refusal,
};

use super::partition_access::check_access;
use super::{EarlierChoices, describe, impossible};
use crate::cluster::ClusterView;
use crate::explain::explain_reason;
use crate::placement::{Demand, all_empty, select_nodes};

/// A partition to try.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    /// In the list of partitions.
    pub index: usize,
    claim: Claim,
}

/// What the job has to do with a partition so far.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    /// It asks to join the partition's queue.
    Joining,
    /// It is in that queue already.
    Member,
    /// It asked for the partition, and was left out of it last time. It is tried again because the
    /// request may have changed.
    LeftOut,
}

/// The partitions that take the job.
pub(super) struct Suitable {
    pub names: Vec<String>,
    /// What the job will wait for in the first of them.
    pub hint: Option<String>,
}

fn takes_new_jobs(partition: &Partition) -> bool {
    !matches!(
        partition.state,
        PartitionState::Drain | PartitionState::Inactive
    )
}

pub(super) fn names(cluster: &ClusterView, candidates: &[Candidate]) -> Vec<String> {
    let name = |candidate: &Candidate| cluster.records.partitions[candidate.index].name.clone();
    candidates.iter().map(name).collect()
}

/// The partition whose defaults the job gets: the first, of those that have not left it out before.
pub(super) fn source_of_defaults(candidates: &[Candidate]) -> usize {
    let first = candidates
        .iter()
        .find(|candidate| candidate.claim != Claim::LeftOut);
    first.unwrap_or(&candidates[0]).index
}

/// The partitions to try, in the order of the request. There is at least one.
pub(super) fn candidates(
    cluster: &ClusterView,
    request: &JobRequest,
    earlier: &EarlierChoices,
) -> Result<Vec<Candidate>, Refusal> {
    let mut candidates: Vec<Candidate> = Vec::new();
    for (name, claim) in claims(cluster, request, earlier)? {
        let Some(mut index) = cluster.find_partition(name) else {
            let preface = format!("invalid partition specified: {name}");
            return Err(cluster
                .records
                .no_such_partition(name)
                .with_preface(preface));
        };
        let partition = &cluster.records.partitions[index];
        if claim == Claim::Joining
            && !takes_new_jobs(partition)
            && let Some(alternate) = &partition.alternate
        {
            index = cluster.find_partition(alternate).unwrap_or(index);
        }
        if !candidates.iter().any(|known| known.index == index) {
            candidates.push(Candidate { index, claim });
        }
    }
    Ok(candidates)
}

fn claims<'a>(
    cluster: &ClusterView<'a>,
    request: &'a JobRequest,
    earlier: &'a EarlierChoices,
) -> Result<Vec<(&'a String, Claim)>, Refusal> {
    let chosen = earlier.partitions();
    if chosen.is_empty() {
        let mut asked: Vec<&String> = request.partitions.iter().collect();
        if asked.is_empty() {
            asked = default_partitions(cluster, request)?;
        }
        return Ok(Vec::from_iter(
            asked.into_iter().map(|name| (name, Claim::Joining)),
        ));
    }

    let claim = if earlier.is_in_partitions() {
        Claim::Member
    } else {
        Claim::Joining
    };
    let mut claims = Vec::new();
    for name in &request.partitions {
        if chosen.contains(name) {
            claims.push((name, claim));
        } else if let Some(index) = cluster.find_partition(name) {
            match &cluster.records.partitions[index].alternate {
                Some(alternate) if chosen.contains(alternate) => claims.push((alternate, claim)),
                _ => claims.push((name, Claim::LeftOut)),
            }
        }
    }
    // This adds a default partition, and an alternate that is no longer one.
    claims.extend(chosen.iter().map(|name| (name, claim)));
    Ok(claims)
}

/// The partition of each of the job's reservations, or else the cluster's default.
fn default_partitions<'a>(
    cluster: &ClusterView<'a>,
    request: &JobRequest,
) -> Result<Vec<&'a String>, Refusal> {
    let mut partitions = cluster.records.partitions.iter();
    let of_cluster = partitions
        .find(|partition| partition.is_default)
        .map(|partition| &partition.name);
    let mut names = Vec::new();
    for name in request.reservations() {
        let reservation = cluster.records.reservation(name);
        let partition = reservation.and_then(|reservation| reservation.partition.as_ref());
        if let Some(partition) = partition.or(of_cluster)
            && !names.contains(&partition)
        {
            names.push(partition);
        }
    }
    if names.is_empty() {
        names.push(of_cluster.ok_or_else(|| {
            Fault::NO_DEFAULT_PARTITION
                .because("no partition has Default=YES, so name one with --partition")
        })?);
    }
    Ok(names)
}

/// Leaves out the candidates that do not take the job. It is refused if none does or, under
/// EnforcePartLimits=ALL, if any does not.
pub(super) fn suitable(
    cluster: &ClusterView,
    job: &Job,
    candidates: &[Candidate],
    groups: Option<&[String]>,
) -> Result<Suitable, Refusal> {
    let mut names = Vec::new();
    let mut hint = None;
    let mut first_refusal = None;
    for &candidate in candidates {
        match check(cluster, job, candidate, groups) {
            Ok(note) => {
                if names.is_empty() {
                    hint = note;
                }
                names.push(cluster.records.partitions[candidate.index].name.clone());
            }
            Err(_) if candidate.claim == Claim::LeftOut => {}
            Err(refusal) => {
                first_refusal.get_or_insert(refusal);
            }
        }
    }
    let must_suit_all = cluster.policy.enforce_partition_limits == EnforceLimits::All;
    match first_refusal {
        Some(refusal) if must_suit_all || names.is_empty() => Err(refusal),
        _ => Ok(Suitable { names, hint }),
    }
}

/// Whether the partition takes the job, if only to let it wait. It may give a hint on that wait.
fn check(
    cluster: &ClusterView,
    job: &Job,
    candidate: Candidate,
    mut groups: Option<&[String]>,
) -> Result<Option<String>, Refusal> {
    let partition = &*cluster.records.partitions[candidate.index];
    cluster.check_association(job, partition)?;
    if candidate.claim != Claim::Member && !takes_new_jobs(partition) {
        let cause = format!("partition {:?} takes no new jobs", partition.name);
        return Err(Fault::PARTITION_UNAVAILABLE.because(cause));
    }
    // An operator who changes something else has not vouched for this partition.
    if candidate.claim == Claim::LeftOut {
        groups.get_or_insert(&[]);
    }
    check_access(job, partition, cluster.records.directory(), groups)?;
    check_memory_limit(cluster, job, candidate.index)?;
    let size_hint = match check_size(cluster, job, candidate.index) {
        Ok(()) => None,
        // Its owner can still mend it with `scontrol update` before releasing it.
        Err(refusal) if job.hold.is_some() => {
            let cause = refusal.hint.unwrap_or_default();
            Some(format!("the job cannot start as it is: {cause}"))
        }
        Err(refusal) => return Err(refusal),
    };
    check_enforced_limits(cluster, job, candidate.index)?;
    Ok(cluster.check_limits(job, partition)?.or(size_hint))
}

/// MaxMemPerNode, unless the job can spread over enough nodes to keep within it.
fn check_memory_limit(cluster: &ClusterView, job: &Job, index: usize) -> Result<(), Refusal> {
    let demand = Demand::new(cluster, &job.admitted.resources, index);
    let totals = &job.admitted.totals;
    let memory_per_node = Megabytes(totals.memory.0 / u64::from(totals.nodes.max(1)));
    let takes_what_there_is = matches!(
        job.admitted.resources.memory,
        None | Some(MemoryRequest::PerNode(Megabytes(0)))
    );
    if let Some(most) = demand.max_memory_per_node()
        && !takes_what_there_is
        && memory_per_node > most
        && select_nodes(cluster, &demand, all_empty).is_none()
    {
        let cause = format!("{memory_per_node} on one node is over MaxMemPerNode, which is {most}");
        return Err(Fault::MEMORY_UNAVAILABLE.because(cause));
    }
    Ok(())
}

/// Whether the job fits the partition's nodes.
fn check_size(cluster: &ClusterView, job: &Job, index: usize) -> Result<(), Refusal> {
    impossible::check_gpu_total(&job.admitted.resources)?;
    let demand = Demand::new(cluster, &job.admitted.resources, index);
    // A job that needs more nodes than the partition gives may wait for it to grow, if a single
    // node could do its part.
    let exceeded = cluster.exceeded_limit(job, index);
    if let Some(PendingReason::PartitionConfig | PendingReason::PartitionNodeLimit) = exceeded {
        impossible::check_one_node(cluster, job, index)?;
    } else if select_nodes(cluster, &demand, all_empty).is_none() {
        impossible::check_one_node(cluster, job, index)?;
        let name = &cluster.records.partitions[index].name;
        let cause = format!("no set of nodes in {name:?} has all of: {}", describe(job));
        return Err(Fault::NODE_CONFIGURATION.because(cause));
    }
    Ok(())
}

/// The partition's limits, under EnforcePartLimits.
fn check_enforced_limits(cluster: &ClusterView, job: &Job, index: usize) -> Result<(), Refusal> {
    let policy = cluster.policy;
    let is_enforced = policy.mode.always_enforces_partition_limits
        || policy.enforce_partition_limits != EnforceLimits::No;
    if !is_enforced {
        return Ok(());
    }
    match cluster.exceeded_limit(job, index) {
        Some(reason) => {
            let fault = match reason {
                PendingReason::PartitionTimeLimit => Fault::INVALID_TIME_LIMIT,
                PendingReason::PartitionNodeLimit => Fault::INVALID_NODE_COUNT,
                _ => Fault::TOO_MANY_CPUS,
            };
            Err(fault.because(explain_reason(cluster, job, &reason)))
        }
        None => Ok(()),
    }
}
