//! A step's share of one node: first its GRES, then CPUs near those, then memory for both.

use slalom_model::{GresRequest, NodeShare, gpus_in};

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
    let gpus = gpus_in(&wanted_gres);

    let cpus = choose_cpus(need, offer, tasks, gpus, &gres, care)?;

    let of_job = offer.whole.memory;
    let memory = need.spec.memory(cpus.working, gpus, of_job);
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
    })
}
