//! The order in which a step prefers its job's nodes, so that small steps spread over them.
//!
//! Nodes where no step runs come first. Among equals, each step begins after the last node that the
//! step before it took. So `srun -N1` four times over in a job of three nodes runs on the first,
//! the second, the third and the first again.

use std::collections::BTreeSet;

use slalom_model::{Job, Run, Step, StepKind, StepSpec};

use super::offers::Offer;
use crate::Snapshot;

/// Whether the step leaves it open where its nodes begin.
fn is_rotated(spec: &StepSpec) -> bool {
    spec.kind == StepKind::Tasks
        && spec.parent.is_none()
        && spec.relative.is_none()
        && spec.resources.excluded_nodes.is_empty()
}

/// Sets each offer's [`Offer::preference`], unless the step is to keep the job's order.
pub(super) fn rank_offers(offers: &mut [Offer], records: &Snapshot, job: &Job, spec: &StepSpec) {
    if !is_rotated(spec) {
        return;
    }
    let mut in_use = BTreeSet::new();
    for step in records.steps_of(job.current_attempt()) {
        if step.kind() == StepKind::Tasks {
            in_use.extend(step.running_parts().map(|part| &part.share.node));
        }
        if in_use.len() >= offers.len() {
            break;
        }
    }
    let first = job.run().map_or(0, |run| run.next_step_node as usize);
    for offer in offers {
        offer.preference = (in_use.contains(&offer.whole.node), offer.position < first);
    }
}

/// What [`Run::next_step_node`] becomes when `step` starts. The nodes that it names do not count.
pub(in crate::steps) fn next_step_node(run: &Run, step: &Step) -> u32 {
    let all = &run.allocation.nodes;
    let Some(spec) = &step.spec else {
        return run.next_step_node;
    };
    let has_chosen = is_rotated(spec) || spec.relative.is_some();
    if !has_chosen || step.nodes.len() >= all.len() {
        return run.next_step_node;
    }
    let named = spec.resources.required_nodes.to_set();
    let taken: BTreeSet<&String> = step.nodes.iter().map(|node| &node.share.node).collect();
    let first = spec.relative.unwrap_or(run.next_step_node);
    let last_taken = (0..)
        .zip(all)
        .filter(|(_, share)| taken.contains(&share.node) && !named.contains(&share.node))
        .map(|(position, _)| position)
        .max_by_key(|position| (*position < first, *position));
    last_taken.map_or(run.next_step_node, |position| position + 1)
}
