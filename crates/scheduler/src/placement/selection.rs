//! Which nodes a job gets.
//!
//! Nodes are asked in order of preference how much of the job they could take. Those that could
//! take any are *candidates*. Enough candidates are picked, and `division.rs` goes on from there.

use std::borrow::Cow;
use std::cmp::Reverse;

use slalom_model::{Capacity, Constraint, ConstraintAlternative, Hardware, NodeId, NodeShare};

use super::division::divide;
use super::{Care, Demand, Offers, largest};
use crate::cluster::ClusterView;
use crate::nodes::NodeState;

/// A job's nodes are chosen from this many more than it wants, if that will do. So the cost follows
/// the job's size rather than the cluster's.
const SPARE_CANDIDATES: usize = 64;

/// Sorting the nodes with a free CPU is cheaper than asking all, while at most one node in this
/// many has one.
const FEW_FREE_RATIO: usize = 8;

/// A node that could take part of the job.
pub(super) struct Candidate<'a> {
    node_id: NodeId,
    /// In the order of slurm.conf.
    position: usize,
    node: &'a NodeState,
    offer: Cow<'a, Capacity>,
    /// The most tasks that it could take.
    pub tasks: u32,
    /// The most that it could give of each of [`Demand::gres_per_job`].
    pub gres: Vec<u64>,
}

/// How much of a demand some candidates could take together.
struct Supply {
    nodes: u32,
    tasks: u64,
    gres: Vec<u64>,
}

/// Selects nodes of the demand's partition, with no regard to switches.
pub(super) fn select_anywhere<'a>(
    cluster: &ClusterView<'a>,
    demand: &Demand,
    offers: &impl Offers<'a>,
) -> Option<Vec<NodeShare>> {
    let nodes = cluster.nodes;
    let partition = &cluster.partition_nodes[demand.partition_index];
    let prefers_least_loaded = demand.prefers_least_loaded();
    let with_free_cpu = partition
        .nodes
        .ranges()
        .flat_map(|range| nodes.with_free_cpu(range));
    if demand.only_nodes_with_free_cpu && partition.is_in_order && !prefers_least_loaded {
        return select_in_order(cluster, demand, offers, with_free_cpu);
    }

    let mut order = Cow::Borrowed(&partition.by_weight[..]);
    if demand.only_nodes_with_free_cpu
        && nodes.with_free_cpu_count() <= order.len() / FEW_FREE_RATIO
    {
        order = with_free_cpu.collect();
        order
            .to_mut()
            .sort_by_key(|node_id| nodes.weight_order(*node_id));
    }
    if prefers_least_loaded {
        order
            .to_mut()
            .sort_by_key(|node_id| Reverse(nodes.get(*node_id).free.cpus.len()));
    }
    select_in_order(cluster, demand, offers, order.iter().copied())
}

/// Tries each way to meet the job's features, on the nodes in that order of preference.
fn select_in_order<'a>(
    cluster: &ClusterView<'a>,
    demand: &Demand,
    offers: &impl Offers<'a>,
    order: impl Iterator<Item = NodeId> + Clone,
) -> Option<Vec<NodeShare>> {
    // What --prefer names replaces the constraint, if it can be had.
    let preferred = demand
        .resources
        .prefer
        .iter()
        .flat_map(Constraint::alternatives);
    let required = match &demand.resources.constraint {
        Some(constraint) => constraint.alternatives(),
        None => Constraint::default().alternatives(),
    };
    preferred.chain(required).find_map(|features| {
        let candidates = order.clone().filter_map(|node_id| {
            let node = cluster.nodes.get(node_id);
            if !demand.suits(node_id, node) || !features.matches(&node.node.spec.features) {
                return None;
            }
            Candidate::new(cluster, demand, node_id, offers(node_id, node)?)
        });
        let chosen = choose(demand, &features, candidates)?;
        divide(demand, &chosen)
    })
}

impl<'a> Candidate<'a> {
    /// `None` if the offer is too small for the least that a node of the job must take.
    fn new(
        cluster: &ClusterView<'a>,
        demand: &Demand,
        node_id: NodeId,
        offer: Cow<'a, Capacity>,
    ) -> Option<Self> {
        let node = cluster.nodes.get(node_id);
        let (least_tasks, most_tasks) = demand.tasks_on(node);
        let one_of_each = vec![1; demand.gres_per_job.len()];
        let fits =
            |tasks, gres: &[u64]| demand.share(node, &offer, tasks, gres, Care::Any).is_some();
        if offer.cpus.is_empty() || least_tasks > most_tasks || !fits(least_tasks, &one_of_each) {
            return None;
        }
        let tasks = largest(least_tasks.into(), most_tasks.into(), |tasks| {
            fits(tasks as u32, &one_of_each)
        });
        let mut gres = Vec::new();
        for (which, wanted) in demand.gres_per_job.iter().enumerate() {
            gres.push(largest(1, wanted.count, |count| {
                let mut counts = one_of_each.clone();
                counts[which] = count;
                fits(least_tasks, &counts)
            }));
        }
        Some(Self {
            node_id,
            position: cluster.nodes.position(node_id),
            node,
            offer,
            tasks: tasks as u32,
            gres,
        })
    }

    pub fn hardware(&self) -> &Hardware {
        &self.node.node.spec.hardware
    }

    pub fn free_cpus(&self) -> u32 {
        self.node.free.cpus.len()
    }

    /// What it gives for so many tasks, and so many of each of [`Demand::gres_per_job`].
    pub fn share(&self, demand: &Demand, tasks: u32, gres: &[u64]) -> Option<NodeShare> {
        demand.share(self.node, &self.offer, tasks, gres, Care::Best)
    }

    pub fn is_named_by(&self, demand: &Demand) -> bool {
        demand.required.contains(self.node_id)
    }

    fn is_enough_alone(&self, demand: &Demand) -> bool {
        let mut supply = Supply::none(demand);
        supply.add(self);
        supply.meets(demand, 1) && (demand.required.is_empty() || self.is_named_by(demand))
    }
}

impl Supply {
    fn none(demand: &Demand) -> Self {
        Self {
            nodes: 0,
            tasks: 0,
            gres: vec![0; demand.gres_per_job.len()],
        }
    }

    fn add(&mut self, candidate: &Candidate) {
        self.nodes += 1;
        self.tasks += u64::from(candidate.tasks);
        for (sum, count) in self.gres.iter_mut().zip(&candidate.gres) {
            *sum = sum.saturating_add(*count);
        }
    }

    fn meets(&self, demand: &Demand, wanted_nodes: u32) -> bool {
        let mut gres = self.gres.iter().zip(&demand.gres_per_job);
        self.nodes >= wanted_nodes
            && self.tasks >= demand.tasks.unwrap_or(0).into()
            && gres.all(|(sum, wanted)| *sum >= wanted.count)
    }
}

/// Gathers candidates until the job's nodes can be picked from them. Each time that they cannot,
/// it gathers twice as many.
fn choose<'a>(
    demand: &Demand,
    features: &ConstraintAlternative,
    candidates: impl Iterator<Item = Candidate<'a>>,
) -> Option<Vec<Candidate<'a>>> {
    let one_node_may_do = demand.wanted_nodes == 1 && features.counts.is_empty();
    let mut gathered = Vec::new();
    let mut next_try_at = (demand.wanted_nodes as usize).saturating_add(SPARE_CANDIDATES);
    for candidate in candidates {
        if one_node_may_do && candidate.is_enough_alone(demand) {
            return Some(vec![candidate]);
        }
        gathered.push(candidate);
        if gathered.len() == next_try_at {
            next_try_at *= 2;
            if let Some(chosen) = choose_among(demand, features, &mut gathered) {
                return Some(chosen);
            }
        }
    }
    choose_among(demand, features, &mut gathered)
}

/// Takes the job's nodes out of `candidates`, and gives them in the order of slurm.conf.
fn choose_among<'a>(
    demand: &Demand,
    features: &ConstraintAlternative,
    candidates: &mut Vec<Candidate<'a>>,
) -> Option<Vec<Candidate<'a>>> {
    let wanted_nodes = demand
        .wanted_nodes
        .min(candidates.len() as u32)
        .max(demand.min_nodes);
    let picked = if demand.resources.contiguous {
        pick_contiguous(demand, candidates, wanted_nodes)?
    } else {
        pick_in_best_order(demand, features, candidates, wanted_nodes)?
    };
    let mut chosen = Vec::new();
    for (candidate, is_picked) in candidates.drain(..).zip(picked) {
        if is_picked {
            chosen.push(candidate);
        }
    }
    chosen.sort_by_key(|candidate| candidate.position);
    Some(chosen)
}

/// Sorts the candidates in one way after another, until [`pick`] finds enough at their front.
fn pick_in_best_order(
    demand: &Demand,
    features: &ConstraintAlternative,
    candidates: &mut [Candidate],
    wanted_nodes: u32,
) -> Option<Vec<bool>> {
    // The order of preference, if just the wanted number of nodes will do.
    if let Some(picked) = pick(demand, features, candidates, wanted_nodes, wanted_nodes) {
        return Some(picked);
    }
    // The lightest nodes, and among those the ones with the most to give.
    candidates.sort_by_cached_key(|candidate| {
        let supply = (candidate.gres.clone(), candidate.tasks);
        (candidate.node.node.spec.weight, Reverse(supply))
    });
    if let Some(picked) = pick(demand, features, candidates, wanted_nodes, demand.max_nodes) {
        return Some(picked);
    }
    candidates.sort_by_key(|candidate| Reverse(candidate.tasks));
    if let Some(picked) = pick(demand, features, candidates, wanted_nodes, demand.max_nodes) {
        return Some(picked);
    }
    candidates.sort_by_cached_key(|candidate| Reverse(candidate.gres.clone()));
    pick(demand, features, candidates, wanted_nodes, demand.max_nodes)
}

/// For each candidate, whether the job gets it: the nodes that the job names, then those that its
/// counted features need, then others in order until there is enough.
fn pick(
    demand: &Demand,
    features: &ConstraintAlternative,
    candidates: &[Candidate],
    wanted_nodes: u32,
    max_nodes: u32,
) -> Option<Vec<bool>> {
    let mut picked: Vec<bool> = candidates
        .iter()
        .map(|candidate| candidate.is_named_by(demand))
        .collect();
    let named = picked.iter().filter(|is_picked| **is_picked).count();
    if named < demand.required.len() as usize {
        return None;
    }

    for (feature, count) in &features.counts {
        let mut having: Vec<usize> = (0..candidates.len())
            .filter(|at| feature.matches(&candidates[*at].node.node.spec.features))
            .collect();
        having.sort_by_key(|at| !picked[*at]);
        for at in having.get(..*count as usize)? {
            picked[*at] = true;
        }
    }

    let mut supply = Supply::none(demand);
    for (candidate, is_picked) in candidates.iter().zip(&picked) {
        if *is_picked {
            supply.add(candidate);
        }
    }
    for (candidate, is_picked) in candidates.iter().zip(&mut picked) {
        if supply.meets(demand, wanted_nodes) {
            break;
        }
        if !*is_picked {
            supply.add(candidate);
            *is_picked = true;
        }
    }
    (supply.meets(demand, wanted_nodes) && supply.nodes <= max_nodes).then_some(picked)
}

/// For `--contiguous`: the first run of neighbours that is enough. With `--nodelist` it is the one
/// that begins nearest to the named nodes, so that it has none to spare.
fn pick_contiguous(
    demand: &Demand,
    candidates: &mut [Candidate],
    wanted_nodes: u32,
) -> Option<Vec<bool>> {
    candidates.sort_by_key(|candidate| candidate.position);
    let first_named = candidates.iter().position(|node| node.is_named_by(demand));
    let beginnings: Vec<usize> = match first_named {
        Some(named) => (0..=named).rev().collect(),
        None => (0..candidates.len()).collect(),
    };
    for wanted_nodes in [wanted_nodes, demand.min_nodes] {
        for &first in &beginnings {
            if let Some(length) = sufficient_run(demand, &candidates[first..], wanted_nodes) {
                let mut picked = vec![false; candidates.len()];
                picked[first..first + length].fill(true);
                return Some(picked);
            }
        }
    }
    None
}

/// How many neighbours from the first candidate on are enough, if any number is.
fn sufficient_run(demand: &Demand, candidates: &[Candidate], wanted_nodes: u32) -> Option<usize> {
    let mut supply = Supply::none(demand);
    let mut named = 0;
    for (offset, candidate) in candidates
        .iter()
        .enumerate()
        .take(demand.max_nodes as usize)
    {
        if candidate.position != candidates[0].position + offset {
            return None;
        }
        supply.add(candidate);
        named += u32::from(candidate.is_named_by(demand));
        if supply.meets(demand, wanted_nodes) && named == demand.required.len() {
            return Some(offset + 1);
        }
    }
    None
}
