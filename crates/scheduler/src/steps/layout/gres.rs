//! Which of its job's GPUs and other generic resources (GRES) a step gets.

use slalom_model::{EffectiveStepSpec, GPU, GresRequest, GresShare, gpus_in};

use super::need::Need;
use super::nodes::Candidate;
use super::offers::Offer;
use crate::placement::capacity::{Arithmetic, including, pick_lowest, scaled};
use crate::placement::{DeviceNeed, deal};

/// Divides what the step asks for in total, as with `--gpus`, evenly among its nodes. It gives each
/// node's part, or `None` if they have too few free.
pub(super) fn divide_totals(need: &Need, nodes: &[Candidate]) -> Option<Vec<Vec<GresRequest>>> {
    let mut parts = vec![Vec::new(); nodes.len()];
    for total in &need.asked.gres_per_job {
        let free: Vec<u64> = nodes
            .iter()
            .map(|node| node.offer.free.count(total))
            .collect();
        let counts = deal(total.count, &free, Some(1))?;
        for (part, count) in parts.iter_mut().zip(counts) {
            part.push(GresRequest {
                count,
                ..total.clone()
            });
        }
    }
    Some(parts)
}

/// How many of each GRES the step wants on a node where it has so many tasks.
///
/// A total is met by the counts for each node or task where there are any. Otherwise the node's
/// `part_of_totals` applies.
pub(super) fn wanted_on_node(
    need: &Need,
    tasks: u32,
    part_of_totals: &[GresRequest],
) -> Option<Vec<GresRequest>> {
    let for_tasks = scaled(need.spec.gres_per_task(), tasks);
    let mut wanted = including(need.asked.gres_per_node.clone(), for_tasks)?;
    let counted_by_node_or_task = wanted.len();
    for part in part_of_totals {
        let mut counted = wanted[..counted_by_node_or_task].iter();
        if counted.all(|gres| gres.name != part.name) {
            wanted.push(part.clone());
        }
    }
    Some(wanted)
}

/// The very devices that the step gets on one node. `None` if too few are free.
///
/// A step that neither asks for a number nor inherits one, such as the job's `--gpus-per-task`,
/// shares the job's, unless it has `--gres=none`. Otherwise it gets the lowest-numbered of
/// the job's free ones. Which CPUs they are near counted when the job got them, and not here.
pub(super) fn choose_gres(
    need: &Need,
    offer: &Offer,
    tasks: u32,
    wanted: &[GresRequest],
) -> Option<Vec<GresShare>> {
    if wanted.is_empty() && !need.spec.step.without_gres {
        return Some(inherited(need, offer));
    }
    let one_task_per_gpu = need.spec.one_task_per_gpu();
    let keeps_tasks_apart = one_task_per_gpu.unwrap_or(need.policy.one_task_per_gpu)
        && !need.spec.gres_per_task().is_empty();
    let devices = DeviceNeed {
        hardware: offer.hardware?,
        policy: need.policy,
        wanted,
        spans_gpus: true,
        separate_tasks: keeps_tasks_apart.then_some(tasks),
    };
    devices.pick(&offer.free.gres)
}

/// What the job asked for on the node, which is less than it has if it took the whole node.
fn inherited(need: &Need, offer: &Offer) -> Vec<GresShare> {
    let all = &offer.whole.gres;
    let Some(request) = need.spec.inherited_gres_request() else {
        return all.clone();
    };
    let mut wanted = request.gres_per_node.clone();
    for (total, by_node) in request.gres_per_job.iter().zip(&need.inherited_totals) {
        if request
            .gres_per_node
            .iter()
            .all(|gres| gres.name != total.name)
        {
            wanted.push(GresRequest {
                count: by_node[offer.position],
                ..total.clone()
            });
        }
    }
    // By itself, `--ntasks-per-gpu` asks for the GPUs that the node's tasks need.
    if let Some(each) = request.tasks_per_gpu
        && gpus_in(&wanted) == 0
    {
        let gpus = offer.whole.tasks.div_ceil(each.max(1));
        let held = offer.whole.gpus().len();
        wanted.push(GresRequest::new(GPU, None, gpus.min(held).into()));
    }
    // Where steps are kept off other GPUs by their variables, `--exclusive` must not hide them all.
    if wanted.is_empty() && need.policy.mode.hides_gpus_by_variables {
        return all.clone();
    }
    pick_lowest(all, &wanted).unwrap_or_else(|| all.clone())
}

/// Divides each GRES that the job asked for in total evenly among its nodes.
pub(super) fn divide_inherited_totals(spec: EffectiveStepSpec, offers: &[Offer]) -> Vec<Vec<u64>> {
    let Some(request) = spec.inherited_gres_request() else {
        return Vec::new();
    };
    let mut by_total = Vec::new();
    for total in &request.gres_per_job {
        let held: Vec<u64> = offers.iter().map(|offer| offer.free.count(total)).collect();
        // A job that has lost nodes may have fewer than its total.
        by_total.push(deal(total.count, &held, Some(1)).unwrap_or(held));
    }
    by_total
}
