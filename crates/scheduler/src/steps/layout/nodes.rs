//! Which of its job's nodes a step runs on.

use std::cmp::Reverse;

use super::need::{Need, count_named, usable};
use super::offers::Offer;
use super::share::share_on;
use crate::placement::capacity::Arithmetic;
use crate::placement::{Care, largest};

/// A node that can take at least one of the step's tasks.
pub(super) struct Candidate<'a> {
    pub offer: &'a Offer<'a>,
    pub most_tasks: u64,
    /// Whether `--nodelist` names it.
    is_named: bool,
    /// Its position in the order of the job's nodes.
    order: usize,
}

/// The step's nodes, in the job's order. `None` if too few can take a task.
///
/// It takes as many nodes as it may: those that it names, then those that it prefers. If its tasks
/// or GPUs would not fit on those, it takes the nodes with the most room instead. If it
/// packs its tasks, it takes no more of them than it needs.
pub(super) fn choose_nodes<'a>(need: &Need, offers: &'a [Offer]) -> Option<Vec<Candidate<'a>>> {
    let named = need.asked.required_nodes.to_set();
    let mut candidates = Vec::new();
    for (order, offer) in usable(need.spec.step, offers).enumerate() {
        if let Some(most_tasks) = most_tasks_on(need, offer) {
            candidates.push(Candidate {
                offer,
                most_tasks,
                is_named: named.contains(&offer.whole.node),
                order,
            });
        }
    }

    // With more names than nodes, the names are a list to choose from.
    let named_wanted = count_named(need.asked, offers).min(need.nodes.max) as usize;
    if candidates.iter().filter(|node| node.is_named).count() < named_wanted {
        return None;
    }

    let most_nodes = most_nodes(need);
    candidates.sort_by_key(|node| (!node.is_named, node.offer.preference));
    let first_ones = candidates.iter().take(most_nodes);
    if first_ones.map(|node| node.most_tasks).sum::<u64>() < need.tasks.into() {
        candidates.sort_by_key(|node| (!node.is_named, Reverse(node.most_tasks)));
    }
    for total in &need.asked.gres_per_job {
        let free_on = |node: &Candidate| node.offer.free.count(total);
        if candidates.iter().take(most_nodes).map(free_on).sum::<u64>() < total.count {
            candidates.sort_by_key(|node| (!node.is_named, Reverse(free_on(node))));
        }
    }
    candidates.truncate(most_nodes);
    if need.takes_fewest_nodes() {
        let least_nodes = named_wanted.max(need.nodes.min as usize);
        candidates.truncate(fewest_that_hold(need, &candidates).max(least_nodes));
    }
    candidates.sort_by_key(|node| node.order);
    (candidates.len() >= need.nodes.min as usize).then_some(candidates)
}

/// How many of the first candidates it takes to hold the tasks.
fn fewest_that_hold(need: &Need, candidates: &[Candidate]) -> usize {
    let mut room = 0;
    for (at, node) in candidates.iter().enumerate() {
        room += node.most_tasks;
        if room >= need.tasks.into() {
            return at + 1;
        }
    }
    candidates.len()
}

/// Each node gets at least one of a GRES that is counted in total, as with `--gpus`.
fn most_nodes(need: &Need) -> usize {
    let totals = need.asked.gres_per_job.iter().map(|gres| gres.count.max(1));
    totals.fold(need.nodes.max.into(), u64::min) as usize
}

/// `None` if the node cannot take even one task.
fn most_tasks_on(need: &Need, offer: &Offer) -> Option<u64> {
    let fits = |tasks: u64| share_on(need, offer, tasks as u32, &[], Care::Any).is_some();
    let mut totals = need.asked.gres_per_job.iter();
    if !fits(1) || totals.any(|gres| offer.free.count(gres) == 0) {
        return None;
    }
    let at_most = need
        .tasks
        .min(need.asked.tasks_per_node.unwrap_or(u32::MAX))
        .min(need.policy.launching.max_tasks_per_node);
    Some(largest(1, at_most.into(), fits))
}
