//! OverSubscribe: when no CPUs are idle, the jobs of one partition may run on the same ones.
//!
//! Memory and devices are never shared.

use std::borrow::Cow;

use slalom_model::{Allocation, Capacity, IndexSet, Job, Oversubscribe, Partition, Sharing};

use super::{Applicant, allocate_at, largest, restrict};
use crate::cluster::ClusterView;
use crate::nodes::{NodeSet, NodeState};
use crate::planning::{Window, time_limit_in};

/// How many jobs the partition allows on one CPU.
pub(crate) fn most_jobs_per_cpu(partition: &Partition) -> u16 {
    match partition.oversubscribe {
        Oversubscribe::Yes(jobs) | Oversubscribe::Force(jobs) => jobs,
        Oversubscribe::No | Oversubscribe::Exclusive => 1,
    }
}

/// How many jobs, itself among them, may be on each of the job's CPUs.
pub(crate) fn jobs_per_cpu(job: &Job, partition: &Partition) -> u16 {
    let is_forced = matches!(partition.oversubscribe, Oversubscribe::Force(_));
    if is_forced || job.admitted.resources.sharing == Sharing::Oversubscribe {
        most_jobs_per_cpu(partition)
    } else {
        1
    }
}

/// Whether the applicant may share CPUs in any of its partitions.
pub(crate) fn may_share(cluster: &ClusterView, applicant: Applicant) -> bool {
    let partitions = &cluster.records.partitions;
    let shares_in = |index: &usize| jobs_per_cpu(applicant.leader(), &partitions[*index]) > 1;
    applicant.partitions.iter().any(shares_in)
}

/// The CPUs that are in more than `most` of the sets.
pub(crate) fn held_by_more_than<'a>(
    most: usize,
    sets: impl Iterator<Item = &'a IndexSet>,
) -> IndexSet {
    // Layer n has the CPUs that are in more than n of the sets so far.
    let mut layers: Vec<IndexSet> = Vec::new();
    for cpus in sets {
        let mut carry = cpus.clone();
        for layer in &mut layers {
            let in_both = layer.intersection(&carry);
            *layer = layer.union(&carry);
            carry = in_both;
        }
        if !carry.is_empty() {
            layers.push(carry);
        }
    }
    layers.into_iter().nth(most).unwrap_or_default()
}

/// An allocation on the least crowded CPUs that will do, away from `closed_nodes`.
pub(crate) fn allocate_shared(
    cluster: &ClusterView,
    applicant: Applicant,
    closed_nodes: &NodeSet,
) -> Option<Vec<Allocation>> {
    // The components of a heterogeneous job are in several partitions, and get only idle CPUs.
    let [job] = applicant.jobs else { return None };
    applicant.partitions.iter().find_map(|partition_index| {
        let partition = &cluster.records.partitions[*partition_index];
        let most_jobs = jobs_per_cpu(job, partition);
        if most_jobs <= 1 {
            return None;
        }
        let applicant = Applicant {
            partitions: std::slice::from_ref(partition_index),
            ..applicant
        };
        // On CPUs that could take `spare` more jobs after this one.
        let allocate_leaving = |spare: u64| {
            allocate_at(
                cluster,
                applicant,
                cluster.now,
                None,
                |job, _, index, node| {
                    if closed_nodes.contains(index) {
                        return None;
                    }
                    let jobs_per_cpu = most_jobs - spare as u16;
                    shareable(cluster, job, &partition.name, jobs_per_cpu, node).map(Cow::Owned)
                },
            )
        };
        allocate_leaving(0)?;
        let spare = largest(0, u64::from(most_jobs) - 2, |spare| {
            allocate_leaving(spare).is_some()
        });
        let mut allocations = allocate_leaving(spare)?;
        swap_busy_cpus_for_idle(cluster, job, &mut allocations[0]);
        Some(allocations)
    })
}

/// What the node offers if each CPU may have `jobs_per_cpu` jobs of the partition.
fn shareable(
    cluster: &ClusterView,
    job: &Job,
    partition: &str,
    jobs_per_cpu: u16,
    node: &NodeState,
) -> Option<Capacity> {
    let is_private = || cluster.records.keeps_other_users_out(job, partition);
    if !node.node.takes_jobs() || node.excludes_user(job.owner.uid, is_private) {
        return None;
    }
    let holdings = node.jobs.values().filter(|holding| holding.holds_cpus);
    let held_cpus = holdings.clone().map(|holding| &holding.share().cpus);
    let full = held_by_more_than(usize::from(jobs_per_cpu) - 1, held_cpus);
    let mut cpus = node.total.cpus.difference(&full);
    for holding in holdings {
        if !holding.shares_cpus || holding.allocation.partition != partition {
            cpus = cpus.difference(&holding.share().cpus);
        }
    }
    Some(Capacity {
        cpus,
        ..node.free.clone()
    })
}

/// An offer does not say which of its CPUs are idle, so busy ones may have been picked ahead of
/// them. This swaps them, where the job does not mind which CPUs it has.
fn swap_busy_cpus_for_idle(cluster: &ClusterView, job: &Job, allocation: &mut Allocation) {
    let wanted = &job.admitted.resources;
    if wanted.tasks_per_socket.is_some()
        || wanted.tasks_per_core.is_some()
        || wanted.threads_per_core.is_some()
    {
        return;
    }
    let limit = time_limit_in(cluster, job, &allocation.partition);
    let window = Window::for_limit(cluster.now, limit);
    for share in &mut allocation.nodes {
        // These CPUs may have been chosen to be near the devices.
        if !share.gres.is_empty() {
            continue;
        }
        let Some(index) = cluster.nodes.find(&share.node) else {
            continue;
        };
        let free = &cluster.nodes.get(index).free;
        let Some(offer) = restrict(cluster, job, window, index, Cow::Borrowed(free)) else {
            continue;
        };
        let idle = offer.cpus.difference(&share.cpus);
        let busy = share.cpus.difference(&free.cpus);
        let count = idle.len().min(busy.len());
        let kept = share.cpus.difference(&busy.first_n(count));
        share.cpus = kept.union(&idle.first_n(count));
    }
}
