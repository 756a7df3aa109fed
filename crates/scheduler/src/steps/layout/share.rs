//! A step's share of one node: first its GRES, then CPUs near those, then memory for both.

use slalom_model::{GPU, GresRequest, NodeShare};

use super::cpus::choose_cpus;
use super::gres::{choose_gres, wanted_on_node};
use super::need::Need;
use super::offers::Offer;
use crate::placement::Care;

/// The share for so many tasks. `None` if they do not fit in what is free.
///
/// `gres_part` is this node's part of the GRES that the step asks for in total.
pub(super) fn share_on(
    need: &Need,
    offer: &Offer,
    tasks: u32,
    gres_part: &[GresRequest],
    care: Care,
) -> Option<NodeShare> {
    let wanted_gres = wanted_on_node(need, tasks, gres_part)?;
    let gres = choose_gres(need, offer, tasks, &wanted_gres)?;
    let all_gpus = gres.iter().filter(|gres| gres.name == GPU);
    let gpus = all_gpus.map(|gres| gres.count).sum();

    let cpus = choose_cpus(need, offer, tasks, gpus, &gres, care)?;

    let of_job = offer.whole.memory;
    let mut memory = need.spec.memory(cpus.usable, gpus, of_job);
    // CPUs that the tasks do not need must not be what makes the step too large.
    let for_tasks = tasks.saturating_mul(need.spacing.cpus_per_task);
    if of_job.0 > 0 && need.spec.memory(for_tasks, gpus, of_job) <= of_job {
        memory = memory.min(of_job);
    }
    // A job has no memory where the cluster does not count it.
    if need.spec.holds_memory() && of_job.0 > 0 && memory > offer.free.memory {
        return None;
    }
    Some(NodeShare {
        node: offer.whole.node.clone(),
        cpus: cpus.held,
        memory,
        gres,
        tasks,
        switches: offer.whole.switches.clone(),
        idle_threads: (cpus.spare > 0).then_some(cpus.spare),
        task_cpus: None,
    })
}
