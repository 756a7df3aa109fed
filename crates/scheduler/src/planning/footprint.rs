//! What a plan occupies. Plans go by counts: which CPUs a job gets is settled only when it starts.

use std::collections::BTreeMap;

use slalom_config::Policy;
use slalom_model::{Allocation, Capacity, GresShare, Job, Megabytes, NodeId, NodeShare, Shared};

use crate::cluster::ClusterView;
use crate::placement::capacity::lowest_of;

/// Counts are cut to this so that their sums cannot overflow, even where a node's memory is not yet
/// known and so counts as boundless.
const LARGEST_COUNT: u64 = 1 << 48;

/// Part of one node's resources, by count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Amounts {
    pub cpus: i64,
    memory: i64,
    /// Entry for entry as in the node's hardware.
    gres: Vec<i64>,
}

fn signed(count: u64) -> i64 {
    count.min(LARGEST_COUNT) as i64
}

fn unsigned(amount: i64) -> u64 {
    amount.max(0) as u64
}

impl Amounts {
    pub(super) fn of_cpus(cpus: u64) -> Self {
        Self {
            cpus: signed(cpus),
            ..Self::default()
        }
    }

    /// What a job's share takes from a node that has `total`.
    pub fn of_share(policy: &Policy, total: &Capacity, share: &NodeShare) -> Self {
        let memory = if policy.memory_is_consumable {
            share.memory
        } else {
            Megabytes(0)
        };
        Self::new(total, share.cpus.len(), memory, &share.gres)
    }

    /// `part` of a node that has `total`.
    pub fn of_capacity(total: &Capacity, part: &Capacity) -> Self {
        Self::new(total, part.cpus.len(), part.memory, &part.gres)
    }

    fn new(total: &Capacity, cpus: u32, memory: Megabytes, gres: &[GresShare]) -> Self {
        let count_of = |entry: &GresShare| {
            if entry.is_never_used_up {
                return 0;
            }
            gres.iter()
                .find(|gres| gres.name == entry.name && gres.kind == entry.kind)
                .map_or(0, |gres| signed(gres.count))
        };
        Self {
            cpus: cpus.into(),
            memory: signed(memory.0),
            gres: total.gres.iter().map(count_of).collect(),
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, |one, other| one + other);
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        self.combine(other, |one, other| one - other);
    }

    /// Lowers each count that is above the other's.
    pub(super) fn lower_to(&mut self, other: &Self) {
        self.combine(other, i64::min);
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        self.cpus = operation(self.cpus, other.cpus);
        self.memory = operation(self.memory, other.memory);
        for (count, other) in self.gres.iter_mut().zip(&other.gres) {
            *count = operation(*count, *other);
        }
    }

    pub fn covers(&self, need: &Self) -> bool {
        let mut gres = self.gres.iter().zip(&need.gres);
        self.cpus >= need.cpus
            && self.memory >= need.memory
            && gres.all(|(count, needed)| count >= needed)
    }

    /// The lowest-numbered CPUs and devices of `capacity`, up to these amounts.
    pub(super) fn taken_from(&self, capacity: &Capacity) -> Capacity {
        let take = |(gres, amount): (&GresShare, &i64)| {
            if gres.is_never_used_up {
                gres.clone()
            } else {
                lowest_of(gres, gres.count.min(unsigned(*amount)))
            }
        };
        Capacity {
            cpus: capacity.cpus.first_n(unsigned(self.cpus) as u32),
            memory: capacity.memory.min(Megabytes(unsigned(self.memory))),
            gres: capacity.gres.iter().zip(&self.gres).map(take).collect(),
        }
    }
}

/// Where a job would run: amounts on certain nodes.
pub(crate) struct Footprint {
    /// One for each component. Their nodes hold, but the numbers of CPUs and devices are examples.
    pub allocations: Vec<Allocation>,
    /// By the node's id, in order.
    pub(super) nodes: Vec<(NodeId, Amounts)>,
    /// On all nodes together.
    pub cpus: u64,
    /// Empty unless its partition has MaxCPUsPerNode or MaxCPUsPerSocket.
    pub(super) capped: Vec<CappedShare>,
}

/// A job's CPUs on a node of which its partition's jobs may hold only some.
pub(super) struct CappedShare {
    pub node_id: NodeId,
    pub partition: String,
    /// How many CPUs of the node the partition's jobs may hold together.
    pub cap: u32,
    pub cpus: Amounts,
}

impl Footprint {
    /// A job that keeps other users out is planned on whole nodes, so that no job of theirs is let
    /// in ahead of it.
    pub fn new(cluster: &ClusterView, jobs: &[Shared<Job>], allocations: Vec<Allocation>) -> Self {
        let mut nodes: BTreeMap<NodeId, Amounts> = BTreeMap::new();
        let mut whole_nodes = Vec::new();
        let mut capped = Vec::new();
        for (job, allocation) in jobs.iter().zip(&allocations) {
            let is_private = cluster
                .records
                .keeps_other_users_out(job, &allocation.partition);
            let partition = cluster.partition(&allocation.partition);
            for (node_id, share) in cluster.shares_by_node(allocation) {
                let total = &cluster.nodes.get(node_id).total;
                let amounts = Amounts::of_share(cluster.policy, total, share);
                nodes
                    .entry(node_id)
                    .and_modify(|sum| sum.add(&amounts))
                    .or_insert(amounts);
                let hardware = &cluster.nodes.get(node_id).node.spec.hardware;
                if let Some(cap) = partition.and_then(|partition| partition.cpu_cap(hardware)) {
                    capped.push(CappedShare {
                        node_id,
                        partition: allocation.partition.clone(),
                        cap,
                        cpus: Amounts::of_cpus(share.cpus.len().into()),
                    });
                }
                if is_private {
                    whole_nodes.push(node_id);
                }
            }
        }
        for node_id in whole_nodes {
            let total = &cluster.nodes.get(node_id).total;
            nodes.insert(node_id, Amounts::of_capacity(total, total));
        }
        Self {
            allocations,
            cpus: nodes.values().map(|amounts| amounts.cpus as u64).sum(),
            nodes: nodes.into_iter().collect(),
            capped,
        }
    }

    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.iter().map(|(node_id, _)| *node_id)
    }

    pub(super) fn is_on(&self, node: NodeId) -> bool {
        self.nodes
            .binary_search_by_key(&node, |(node_id, _)| *node_id)
            .is_ok()
    }
}
