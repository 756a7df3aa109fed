//! topology/tree: a job goes under the lowest switch where it fits, and there on as few leaf
//! switches as will do.

use std::borrow::Cow;
use std::cmp::Reverse;

use slalom_model::{Allocation, Capacity, Job, NodeId, NodeShare, Switch, Timestamp};

use super::selection::select_anywhere;
use super::{Demand, Offers, largest};
use crate::cluster::ClusterView;
use crate::nodes::{Inventory, NodeSet, NodeState, NodeTable};

/// The switches of topology.conf.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct SwitchTree {
    /// The lowest first.
    switches: Vec<Subtree>,
    /// For each node, the switches above it from the top down: `spine.leaf2`.
    paths: NodeTable<Option<String>>,
}

/// A switch, with all the nodes below it.
#[derive(Debug, PartialEq)]
struct Subtree {
    /// 0 for a leaf.
    level: u32,
    nodes: NodeSet,
}

impl SwitchTree {
    pub fn new(configured: &[Switch], inventory: &Inventory) -> Self {
        let mut tree = Self::default();
        if configured.is_empty() {
            return tree;
        }
        let mut lowest_first: Vec<&Switch> = configured.iter().collect();
        lowest_first.sort_by_key(|switch| switch.level);
        tree.paths = inventory.table(|_| None);
        // A node that hangs on several switches of one level has only the first in its path.
        let mut top_levels = inventory.table(|_| None);
        for switch in lowest_first {
            let nodes = inventory.find_all(&switch.nodes);
            for node_id in nodes.iter() {
                if top_levels[node_id] == Some(switch.level) {
                    continue;
                }
                top_levels[node_id] = Some(switch.level);
                tree.paths[node_id] = Some(match &tree.paths[node_id] {
                    Some(below) => format!("{}.{below}", switch.name),
                    None => switch.name.clone(),
                });
            }
            tree.switches.push(Subtree {
                level: switch.level,
                nodes,
            });
        }
        tree
    }

    pub fn is_flat(&self) -> bool {
        self.switches.is_empty()
    }

    /// The node's `SLURM_TOPOLOGY_ADDR`, if it is under any switch.
    pub fn path_to(&self, node_id: NodeId) -> Option<&String> {
        if self.is_flat() {
            return None;
        }
        self.paths[node_id].as_ref()
    }

    /// The part of `nodes` that is under each leaf, where there is any.
    fn split_by_leaf(&self, nodes: &NodeSet) -> Vec<NodeSet> {
        self.switches
            .iter()
            .take_while(|switch| switch.level == 0)
            .map(|leaf| leaf.nodes.intersection(nodes))
            .filter(|part| !part.is_empty())
            .collect()
    }

    /// How many leaves the nodes span. A node may hang on several, so the fullest count first.
    fn count_leaves(&self, nodes: &NodeSet) -> u32 {
        let mut parts = self.split_by_leaf(nodes);
        parts.sort_by_key(|part| Reverse(part.len()));
        let mut covered = NodeSet::default();
        let mut leaves = 0;
        for part in &parts {
            if !part.difference(&covered).is_empty() {
                covered = covered.union(part);
                leaves += 1;
            }
        }
        leaves
    }
}

/// Selects nodes that one switch joins. Nodes that none joins cannot serve one job, unless
/// topology.conf names none of them.
pub(super) fn select_under_one_switch<'a>(
    cluster: &ClusterView<'a>,
    demand: &Demand,
    offers: &impl Offers<'a>,
) -> Option<Vec<NodeShare>> {
    let anywhere = select_anywhere(cluster, demand, offers)?;
    if anywhere.len() == 1 {
        return Some(anywhere);
    }
    let search = SwitchSearch::new(cluster, demand, offers);
    let wanted_nodes = anywhere.len().min(demand.wanted_nodes as usize);
    let mut found = search.lowest_switch(wanted_nodes);
    if found.is_none() && wanted_nodes > demand.min_nodes as usize {
        found = search.lowest_switch(1);
    }
    let Some((switch, shares)) = found else {
        let is_in_tree = |share: &NodeShare| {
            let node_id = cluster.nodes.find(&share.node);
            node_id.is_some_and(|node_id| cluster.switches.path_to(node_id).is_some())
        };
        return (!anywhere.iter().any(is_in_tree)).then_some(anywhere);
    };
    if switch.level == 0 {
        return Some(shares);
    }
    let least_nodes = shares.len().min(wanted_nodes);
    Some(search.fewest_leaves(switch, least_nodes).unwrap_or(shares))
}

/// Tries one demand on several parts of the tree, and asks each node for its offer only once.
struct SwitchSearch<'s, 'a> {
    cluster: &'s ClusterView<'a>,
    demand: &'s Demand<'s>,
    offers: NodeTable<Option<Cow<'a, Capacity>>>,
}

impl<'s, 'a> SwitchSearch<'s, 'a> {
    fn new(cluster: &'s ClusterView<'a>, demand: &'s Demand<'s>, offers: &impl Offers<'a>) -> Self {
        let mut by_node = cluster.nodes.table(|_| None);
        for node_id in &cluster.partition_nodes[demand.partition_index].by_weight {
            let node = cluster.nodes.get(*node_id);
            if demand.suits(*node_id, node) {
                by_node[*node_id] = offers(*node_id, node);
            }
        }
        Self {
            cluster,
            demand,
            offers: by_node,
        }
    }

    fn offered_cpus(&self, nodes: &NodeSet) -> u64 {
        let offers = nodes.iter().flat_map(|node_id| &self.offers[node_id]);
        offers.map(|offer| u64::from(offer.cpus.len())).sum()
    }

    /// Shares on at least `least_nodes` of those nodes, and on no others.
    fn select_within(&self, nodes: &NodeSet, least_nodes: usize) -> Option<Vec<NodeShare>> {
        let demand = self.demand;
        if nodes.len() < demand.min_nodes || !demand.required.difference(nodes).is_empty() {
            return None;
        }
        let offers = |node_id: NodeId, _: &'a NodeState| {
            if nodes.contains(node_id) {
                self.offers[node_id].clone()
            } else {
                None
            }
        };
        select_anywhere(self.cluster, demand, &offers).filter(|shares| shares.len() >= least_nodes)
    }

    /// The lowest switch under which the job gets that many nodes. Within a level, the one with the
    /// least to spare goes first, which leaves the emptier ones to larger jobs.
    fn lowest_switch(&self, least_nodes: usize) -> Option<(&'a Subtree, Vec<NodeShare>)> {
        let mut switches = Vec::new();
        for switch in &self.cluster.switches.switches {
            let cpus = self.offered_cpus(&switch.nodes);
            if cpus >= self.demand.min_nodes.into() {
                switches.push((switch, cpus));
            }
        }
        switches.sort_by_key(|(switch, cpus)| (switch.level, *cpus));
        switches
            .into_iter()
            .find_map(|(switch, _)| Some((switch, self.select_within(&switch.nodes, least_nodes)?)))
    }

    /// Shares on as few of the switch's leaves as will do: those with nodes that the job names,
    /// then those that offer the most.
    fn fewest_leaves(&self, switch: &Subtree, least_nodes: usize) -> Option<Vec<NodeShare>> {
        let mut leaves = self.cluster.switches.split_by_leaf(&switch.nodes);
        leaves.sort_by_cached_key(|leaf| {
            let is_optional = leaf.intersection(&self.demand.required).is_empty();
            (is_optional, Reverse(self.offered_cpus(leaf)))
        });
        let select_without_last = |count: u64| {
            let mut nodes = NodeSet::default();
            for leaf in &leaves[..leaves.len() - count as usize] {
                nodes = nodes.union(leaf);
            }
            self.select_within(&nodes, least_nodes)
        };
        let spare = largest(0, leaves.len() as u64, |count| {
            select_without_last(count).is_some()
        });
        select_without_last(spare)
    }
}

/// Until when the job holds out for `--switches`. `None` if it does not ask for that.
pub(crate) fn switch_wait_ends_at(cluster: &ClusterView, job: &Job) -> Option<Timestamp> {
    let wanted = job.admitted.resources.switches?;
    if wanted.count == 0 || cluster.switches.is_flat() {
        return None;
    }
    let seconds = wanted
        .wait_seconds
        .unwrap_or(u32::MAX)
        .min(cluster.policy.max_switch_wait_seconds);
    let since = job.eligible_at.unwrap_or(cluster.now);
    Some(since.plus_seconds(seconds.into()))
}

/// When the job would accept an allocation on too many leaves, if that is later than `start`.
pub(super) fn too_scattered_until(
    cluster: &ClusterView,
    job: &Job,
    allocation: &Allocation,
    start: Timestamp,
) -> Option<Timestamp> {
    let until = switch_wait_ends_at(cluster, job).filter(|until| *until > start)?;
    let names = allocation.nodes.iter().map(|share| &share.node);
    let leaves = cluster
        .switches
        .count_leaves(&cluster.nodes.find_all(names));
    (leaves > job.admitted.resources.switches?.count).then_some(until)
}
