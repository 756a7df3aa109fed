//! How a job's tasks are divided among the nodes that were chosen for it.
//!
//! As in Slurm, this takes two rounds. [`tasks_for_cpus`] decides how many tasks' worth of CPUs
//! each node gives: the first nodes as many as they can, and the last as few. Those are rounded up
//! to cores or nodes, so they may hold more tasks. [`spread_over_cpus`] then evens the tasks out.
//!
//! For `--ntasks=13` on nodes of four cores with two threads each:
//!
//! | | n1 | n2 |
//! |---|---|---|
//! | tasks for which CPUs are taken | 8 | 5 |
//! | CPUs | 8 | 6 |
//! | tasks | 7 | 6 |

use std::cmp::Reverse;

use slalom_model::{Distribution, GPU, NodeShare};

use super::selection::Candidate;
use super::{Demand, deal};

/// Divides the tasks, and the GRES that are counted for the whole job, among the chosen nodes.
pub(super) fn divide(demand: &Demand, chosen: &[Candidate]) -> Option<Vec<NodeShare>> {
    let mut gres_by_request = Vec::new();
    for (which, wanted) in demand.gres_per_job.iter().enumerate() {
        let most: Vec<u64> = chosen.iter().map(|node| node.gres[which]).collect();
        gres_by_request.push(deal(wanted.count, &most, Some(1))?);
    }

    let most_tasks: Vec<u64> = chosen.iter().map(|node| node.tasks.into()).collect();
    let total = demand.tasks.filter(|_| !demand.is_arbitrary());
    let tasks = match total {
        Some(total) if chosen.len() == 1 => vec![total.into()],
        Some(total) => following_gpus(demand, total, &most_tasks, &gres_by_request)
            .or_else(|| tasks_for_cpus(demand, total, chosen, &most_tasks))?,
        None => most_tasks,
    };

    let mut shares = Vec::with_capacity(chosen.len());
    for (at, node) in chosen.iter().enumerate() {
        let gres: Vec<u64> = gres_by_request.iter().map(|counts| counts[at]).collect();
        shares.push(node.share(demand, tasks[at] as u32, &gres)?);
    }
    if let Some(total) = total
        && chosen.len() > 1
    {
        spread_over_cpus(demand, total, chosen, &mut shares);
    }
    Some(shares)
}

/// With as many tasks for each of `--gpus`, the tasks go where the GPUs are, if they fit there.
fn following_gpus(
    demand: &Demand,
    total: u32,
    most_tasks: &[u64],
    gres_by_request: &[Vec<u64>],
) -> Option<Vec<u64>> {
    let ([wanted], [on_nodes]) = (&demand.gres_per_job[..], gres_by_request) else {
        return None;
    };
    if wanted.name != GPU || !u64::from(total).is_multiple_of(wanted.count) {
        return None;
    }
    let for_each_gpu = u64::from(total) / wanted.count;
    let tasks: Vec<u64> = on_nodes.iter().map(|gpus| gpus * for_each_gpu).collect();
    let fits = tasks
        .iter()
        .zip(most_tasks)
        .all(|(tasks, most)| tasks <= most);
    fits.then_some(tasks)
}

/// For how many tasks each node gives CPUs.
fn tasks_for_cpus(
    demand: &Demand,
    total: u32,
    chosen: &[Candidate],
    most_tasks: &[u64],
) -> Option<Vec<u64>> {
    let resources = demand.resources;
    let round = match resources.distribution {
        Some(Distribution::Plane(size)) => size.max(1),
        _ if resources.overcommit || demand.takes_whole_nodes() => 1,
        // A core is filled before the next node has its turn.
        _ => (demand.working_threads(chosen[0].hardware()) / demand.cpus_per_task()).max(1),
    };
    let round = Some(u64::from(round));
    let is_even = resources.spread
        || resources.overcommit
        || resources.tasks_per_node.is_some()
        || demand.takes_whole_nodes();
    if !is_even && let Some(tasks) = deal(total.into(), &first_come(demand, total, chosen), round) {
        return Some(tasks);
    }
    deal(total.into(), most_tasks, round)
}

/// The most tasks for each node, if each in turn takes all that it can but leaves a core's worth
/// for every other node that the job must have. The nodes of `--nodelist` go first, and then
/// under `LLN` the least loaded.
fn first_come(demand: &Demand, total: u32, chosen: &[Candidate]) -> Vec<u64> {
    let cpus_per_task = u64::from(demand.cpus_per_task());
    let least_cpus = u64::from(demand.resources.min_cpus_per_node.unwrap_or(1));
    let least_tasks = least_cpus.div_ceil(cpus_per_task);
    let mut order: Vec<usize> = (0..chosen.len()).collect();
    if demand.prefers_least_loaded() {
        order.sort_by_key(|at| Reverse(chosen[*at].free_cpus()));
    }
    order.sort_by_key(|at| !chosen[*at].is_named_by(demand));

    let mut most_tasks = vec![0; chosen.len()];
    let mut cpus_left = u64::from(total) * cpus_per_task;
    let mut nodes_left = u64::from(demand.min_nodes);
    for at in order {
        nodes_left = nodes_left.saturating_sub(1);
        let for_others = nodes_left * u64::from(demand.working_threads(chosen[at].hardware()));
        let wanted = cpus_left.saturating_sub(for_others) / cpus_per_task;
        most_tasks[at] = wanted.max(least_tasks).min(chosen[at].tasks.into());
        cpus_left = cpus_left.saturating_sub(most_tasks[at] * cpus_per_task);
    }
    most_tasks
}

/// Deals the tasks again, over the CPUs that the job has got. Tasks that have GPUs of their own
/// stay with those.
fn spread_over_cpus(demand: &Demand, total: u32, chosen: &[Candidate], shares: &mut [NodeShare]) {
    let resources = demand.resources;
    if resources.overcommit
        || !resources.gres_per_task.is_empty()
        || resources.tasks_per_gpu.is_some()
    {
        return;
    }
    let mut room = Vec::with_capacity(shares.len());
    for (node, share) in chosen.iter().zip(&*shares) {
        let hardware = node.hardware();
        let cpus = share.cpus_for_tasks().len();
        let cores = cpus.div_ceil(hardware.cpus_per_core());
        let working_cpus = cpus.min(cores * demand.working_threads(hardware));
        let tasks = working_cpus / demand.cpus_for_task(hardware);
        room.push(u64::from(tasks.min(node.tasks)));
    }
    let round = match resources.distribution {
        Some(Distribution::Plane(size)) => Some(size.max(1).into()),
        Some(Distribution::Cyclic) => Some(1),
        _ if resources.packs_nodes.unwrap_or(demand.policy.packs_nodes) => None,
        _ => Some(1),
    };
    let Some(tasks) = deal(total.into(), &room, round) else {
        return;
    };
    for (share, tasks) in shares.iter_mut().zip(tasks) {
        share.tasks = tasks as u32;
    }
}
