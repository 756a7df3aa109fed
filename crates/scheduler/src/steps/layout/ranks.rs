//! Which ranks run on each of a step's nodes: the first level of `--distribution`.

use std::collections::BTreeMap;

use slalom_model::{Distribution, HostList, IndexSet};

use super::need::Need;
use super::nodes::Candidate;
use crate::placement::deal;

/// If neither step nor job names one, it is block, or cyclic if there are no more tasks than the
/// fewest nodes that would do.
pub(super) fn distribution(need: &Need, nodes: usize) -> Distribution {
    let nodes = match need.asked.nodes {
        Some(range) => range.min as usize,
        None if need.takes_fewest_nodes() => 1,
        None => nodes,
    };
    match need.spec.distribution() {
        Some(distribution) => distribution,
        None if need.fills_cpus || need.tasks as usize > nodes => Distribution::Block,
        None => Distribution::Cyclic,
    }
}

/// The ranks of each node. `None` if the nodes have room for too few tasks.
pub(super) fn assign_ranks(
    need: &Need,
    nodes: &[Candidate],
    distribution: Distribution,
) -> Option<Vec<IndexSet>> {
    if need.spec.names_node_of_each_task() {
        return Some(ranks_as_named(&need.asked.required_nodes, nodes));
    }
    // How many ranks in a row a node gets, before the next node has its turn.
    let run_length = match distribution {
        Distribution::Cyclic => 1,
        Distribution::Plane(size) => u64::from(size.max(1)),
        Distribution::Block | Distribution::Arbitrary => u64::MAX,
    };
    let mut tasks_left = tasks_on_each(need, nodes, distribution)?;
    let mut ranks = vec![Vec::new(); nodes.len()];
    let mut next_rank = 0;
    while next_rank < need.tasks {
        for (on_node, left) in ranks.iter_mut().zip(&mut tasks_left) {
            let count = run_length.min(*left) as u32;
            on_node.extend(next_rank..next_rank + count);
            next_rank += count;
            *left -= u64::from(count);
        }
    }
    Some(ranks.into_iter().map(IndexSet::from_iter).collect())
}

/// With the arbitrary distribution, each rank runs on the node at its position in `--nodelist`.
fn ranks_as_named(names: &HostList, nodes: &[Candidate]) -> Vec<IndexSet> {
    let mut by_node: BTreeMap<String, Vec<u32>> = BTreeMap::new();
    for (rank, name) in (0..).zip(names.iter()) {
        by_node.entry(name).or_default().push(rank);
    }
    let ranks_on = |node: &Candidate| by_node.remove(&node.offer.whole.node).unwrap_or_default();
    nodes
        .iter()
        .map(ranks_on)
        .map(IndexSet::from_iter)
        .collect()
}

/// How many tasks each node gets.
fn tasks_on_each(need: &Need, nodes: &[Candidate], distribution: Distribution) -> Option<Vec<u64>> {
    let tasks = u64::from(need.tasks);
    let room: Vec<u64> = nodes.iter().map(|node| node.most_tasks).collect();
    match distribution {
        Distribution::Block if need.packs_nodes() => {
            // A job's tasks are packed already, as far as its `--ntasks-per-node` allows.
            let is_limited = need.spec.job_tasks_per_node().is_some();
            let keeps_limit = need.spec.step.has_own_job || need.asked.packs_nodes.is_none();
            if is_limited
                && keeps_limit
                && let Some(counts) = as_in_job(tasks, nodes)
            {
                return Some(counts);
            }
            deal(tasks, &room, None)
        }
        Distribution::Plane(size) => deal(tasks, &room, Some(size.max(1).into())),
        _ if need.spacing.cpus_per_task != need.spec.cpus_of_job(1) => deal(tasks, &room, Some(1)),
        _ => as_in_job(tasks, nodes).or_else(|| deal(tasks, &room, Some(1))),
    }
}

/// A step with the very tasks that its job has on these nodes has them where the job does.
fn as_in_job(tasks: u64, nodes: &[Candidate]) -> Option<Vec<u64>> {
    let mut counts = Vec::new();
    for node in nodes {
        let count = u64::from(node.offer.whole.tasks);
        if count > node.most_tasks {
            return None;
        }
        counts.push(count);
    }
    (counts.iter().sum::<u64>() == tasks).then_some(counts)
}
