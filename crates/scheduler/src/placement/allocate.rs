//! From a job to its allocation: tries its partitions, and the components of a heterogeneous job.

use std::borrow::Cow;
use std::collections::BTreeMap;

use slalom_model::{
    Allocation, Capacity, Job, LicenseCount, NodeId, NodeShare, Shared, TimeLimit, Timestamp,
};

use super::capacity::Arithmetic;
use super::offers::{JobOffers, Offers, restrict};
use super::{Demand, node_counts, selection, switches};
use crate::cluster::ClusterView;
use crate::nodes::NodeState;
use crate::planning::{Window, time_limit_under};

/// How many orders of its components are tried for one heterogeneous job.
const COMPONENT_ORDERS_LIMIT: usize = 8;

/// What wants to start as one: a job, or all the components of a heterogeneous job.
#[derive(Clone, Copy)]
pub(crate) struct Applicant<'a> {
    /// The leader comes first.
    pub jobs: &'a [Shared<Job>],
    /// The partitions that would start the leader, best first.
    pub partitions: &'a [usize],
    /// It will be offered only CPUs that are free now, so full nodes need not be asked.
    pub only_nodes_with_free_cpu: bool,
}

impl<'a> Applicant<'a> {
    pub fn new(jobs: &'a [Shared<Job>], partitions: &'a [usize]) -> Self {
        Self {
            jobs,
            partitions,
            only_nodes_with_free_cpu: false,
        }
    }

    /// The job itself, or its first component.
    pub fn leader(self) -> &'a Shared<Job> {
        &self.jobs[0]
    }

    /// The components after the first.
    pub fn followers(self) -> &'a [Shared<Job>] {
        &self.jobs[1..]
    }

    /// The licenses of all its jobs. One may be named more than once.
    pub fn licenses(self) -> Vec<LicenseCount> {
        let of_each = self.jobs.iter().map(|job| &job.admitted.resources.licenses);
        of_each.flatten().cloned().collect()
    }

    /// A number of CPUs that no placement would go below.
    pub fn least_cpus(self) -> u64 {
        let mut cpus = 0;
        for job in self.jobs {
            // The totals were worked out for the first partition, and may not hold in another.
            // Under `--core-spec`, tasks may run on CPUs that are not counted as free.
            if job.admitted.partitions.len() == 1 && job.admitted.resources.specialization.is_none()
            {
                cpus += u64::from(job.admitted.totals.cpus);
            } else {
                cpus += 1;
            }
        }
        cpus
    }
}

/// The job's share of each node that it would get, in the order of the nodes.
pub(crate) fn select_nodes<'a>(
    cluster: &ClusterView<'a>,
    demand: &Demand,
    offers: impl Offers<'a>,
) -> Option<Vec<NodeShare>> {
    node_counts::select_usable_count(cluster, demand, |demand| {
        if cluster.switches.is_flat() {
            selection::select_anywhere(cluster, demand, &offers)
        } else {
            switches::select_under_one_switch(cluster, demand, &offers)
        }
    })
}

fn allocation_for<'a>(
    cluster: &ClusterView<'a>,
    demand: &Demand,
    offers: impl Offers<'a>,
) -> Option<Allocation> {
    Some(Allocation {
        nodes: select_nodes(cluster, demand, offers)?,
        partition: demand.partition.name.clone(),
        licenses: demand.resources.licenses.clone(),
    })
}

/// An allocation for one job, in the first of `partitions` where the offers are enough.
pub(crate) fn allocate<'a>(
    cluster: &ClusterView<'a>,
    job: &Job,
    partitions: &[usize],
    offers: &impl Offers<'a>,
) -> Option<Allocation> {
    partitions.iter().find_map(|partition| {
        let demand = Demand::new(cluster, &job.admitted.resources, *partition);
        allocation_for(cluster, &demand, offers)
    })
}

/// An allocation for each of the applicant's jobs.
pub(crate) fn allocate_all<'a>(
    cluster: &ClusterView<'a>,
    applicant: Applicant,
    offers: impl JobOffers<'a>,
) -> Option<Vec<Allocation>> {
    let [job] = applicant.jobs else {
        let longest = applicant.jobs.iter().map(|job| job.time_limit).max()?;
        return allocate_components(cluster, applicant.jobs, |job, index, node| {
            offers(job, longest, index, node)
        });
    };
    applicant.partitions.iter().find_map(|partition| {
        let mut demand = Demand::new(cluster, &job.admitted.resources, *partition);
        demand.only_nodes_with_free_cpu = applicant.only_nodes_with_free_cpu;
        let limit = time_limit_under(cluster, job, demand.partition);
        let allocation = allocation_for(cluster, &demand, |index, node| {
            offers(job, limit, index, node)
        })?;
        Some(vec![allocation])
    })
}

/// [`allocate_all`] for a start at a certain time, so it also keeps to reservations, to the
/// resources that preemption is clearing for other jobs, and to `--switches`.
///
/// The jobs would run for `shortened_limit`, if that is less than their own limit.
pub(crate) fn allocate_at<'a>(
    cluster: &ClusterView<'a>,
    applicant: Applicant,
    start: Timestamp,
    shortened_limit: Option<TimeLimit>,
    offers: impl JobOffers<'a>,
) -> Option<Vec<Allocation>> {
    let longest = shortened_limit.unwrap_or(TimeLimit::Unlimited);
    let allocations = allocate_all(cluster, applicant, |job, limit, index, node| {
        let offer = offers(job, limit, index, node)?;
        let window = Window::for_limit(start, limit.min(longest));
        restrict(cluster, job, window, index, offer)
    })?;
    for (job, allocation) in applicant.jobs.iter().zip(&allocations) {
        if switches::too_scattered_until(cluster, job, allocation, start).is_some() {
            return None;
        }
    }
    Some(allocations)
}

/// An allocation for each component of a heterogeneous job, all out of the same offers.
pub(crate) fn allocate_together<'a>(
    cluster: &ClusterView<'a>,
    components: &[Shared<Job>],
    offers: &impl Offers<'a>,
) -> Option<Vec<Allocation>> {
    allocate_components(cluster, components, |_, index, node| offers(index, node))
}

/// Places the components one after another. Each gets nodes of its own while there are any, and
/// otherwise shares.
fn allocate_components<'a>(
    cluster: &ClusterView<'a>,
    components: &[Shared<Job>],
    offers: impl Fn(&Job, NodeId, &'a NodeState) -> Option<Cow<'a, Capacity>>,
) -> Option<Vec<Allocation>> {
    // Spreading out may leave no room for a later component, where packing would.
    let packed = allocate_in_turn(cluster, components, &offers, false)?;
    allocate_in_turn(cluster, components, &offers, true).or(Some(packed))
}

/// Those that name nodes go first. One that does not fit goes first in the next try, since an
/// earlier one may have taken its nodes while it had a choice.
fn allocate_in_turn<'a>(
    cluster: &ClusterView<'a>,
    components: &[Shared<Job>],
    offers: &impl Fn(&Job, NodeId, &'a NodeState) -> Option<Cow<'a, Capacity>>,
    keeps_apart: bool,
) -> Option<Vec<Allocation>> {
    let mut order: Vec<usize> = (0..components.len()).collect();
    order.sort_by_key(|offset| {
        let resources = &components[*offset].admitted.resources;
        resources.required_nodes.is_empty()
    });
    for _ in 0..components.len().min(COMPONENT_ORDERS_LIMIT) {
        let mut by_offset = BTreeMap::new();
        let mut taken: BTreeMap<NodeId, Capacity> = BTreeMap::new();
        for offset in &order {
            let job = &components[*offset];
            let what_is_left = |index: NodeId, node: &'a NodeState| {
                let mut offer = offers(job, index, node)?;
                if let Some(gone) = taken.get(&index) {
                    offer.to_mut().subtract(&gone.cpus, gone.memory, &gone.gres);
                }
                Some(offer)
            };
            let partitions = cluster.open_partitions(job).unwrap_or_default();
            let unused_nodes = |index: NodeId, node: &'a NodeState| {
                if taken.contains_key(&index) {
                    return None;
                }
                offers(job, index, node)
            };
            let mut allocation = None;
            if keeps_apart && !taken.is_empty() {
                allocation = allocate(cluster, job, &partitions, &unused_nodes);
            }
            let Some(allocation) =
                allocation.or_else(|| allocate(cluster, job, &partitions, &what_is_left))
            else {
                break;
            };
            for (index, share) in cluster.shares_by_node(&allocation) {
                taken
                    .entry(index)
                    .or_insert_with(|| cluster.nodes.get(index).total.emptied())
                    .add(&share.cpus, share.memory, &share.gres);
            }
            by_offset.insert(*offset, allocation);
        }
        let placed = by_offset.len();
        if placed == components.len() {
            return Some(by_offset.into_values().collect());
        }
        if placed == 0 {
            return None;
        }
        order[..=placed].rotate_right(1);
    }
    None
}
