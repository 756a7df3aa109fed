//! What a job can offer a new step on each of its nodes.

use std::collections::BTreeMap;

use slalom_model::{
    Capacity, EffectiveStepSpec, Hardware, Job, Megabytes, NodeShare, Step, StepId, StepSpec,
};

use crate::Snapshot;
use crate::cluster::ClusterView;
use crate::placement::capacity::Arithmetic;

pub(super) struct Offer<'a> {
    /// All that the job has on the node. For a nested step, all that its parent has.
    pub whole: &'a NodeShare,
    /// Its position among the job's nodes.
    pub position: usize,
    /// Whether a step runs there, and whether it has had its turn. The lowest is taken first.
    pub preference: (bool, bool),
    /// What other steps leave of `whole`.
    pub free: Capacity,
    /// `None` if the node is no longer in the cluster.
    pub hardware: Option<&'a Hardware>,
}

/// The offers if no other step were running. They leave out the nodes that the job has lost.
pub(super) fn while_idle<'a, 'share: 'a>(
    cluster: &ClusterView<'a>,
    job: &Job,
    shares: impl Iterator<Item = &'share NodeShare>,
) -> Vec<Offer<'a>> {
    let mut offers = Vec::new();
    for share in shares {
        let index = cluster.nodes.find(&share.node);
        let node = index.map(|index| &cluster.nodes.get(index).node);
        let is_lost = node.is_none_or(|node| node.service.down);
        // `srun --no-allocate` goes to a node whatever its state.
        if !is_lost || job.request.is_unallocated {
            offers.push(Offer {
                whole: share,
                position: offers.len(),
                preference: (false, false),
                free: Capacity::of_share(share),
                hardware: node.map(|node| &node.spec.hardware),
            });
        }
    }
    offers
}

/// The running steps that a new one may not share resources with: those with the same `parent`.
/// With `--overlap`, a step neither has rivals nor is one.
pub(super) fn rivals<'a>(
    records: &'a Snapshot,
    job: &Job,
    spec: &StepSpec,
    parent: Option<u32>,
) -> Vec<&'a Step> {
    let mut rivals = Vec::new();
    if spec.overlap {
        return rivals;
    }
    for step in records.steps_of(job.current_attempt()) {
        if let Some(other) = &step.spec
            && !other.overlap
            && other.parent == parent
            && Some(step.key.step) != parent.map(StepId::Numbered)
        {
            rivals.push(&**step);
        }
    }
    rivals
}

/// Takes what the rivals hold out of the offers.
pub(super) fn subtract_rivals(offers: &mut [Offer], job: &Job, rivals: &[&Step]) {
    let mut free_by_node: BTreeMap<&String, &mut Capacity> = offers
        .iter_mut()
        .map(|offer| (&offer.whole.node, &mut offer.free))
        .collect();
    for rival in rivals {
        let Some(spec) = &rival.spec else { continue };
        let spec = EffectiveStepSpec::new(spec, job);
        for part in rival.running_parts() {
            let share = &part.share;
            let Some(free) = free_by_node.get_mut(&share.node) else {
                continue;
            };
            let memory = if spec.holds_memory() {
                share.memory
            } else {
                Megabytes(0)
            };
            let gres = if spec.holds_gres() {
                &share.gres[..]
            } else {
                &[]
            };
            free.subtract(&share.cpus, memory, gres);
        }
    }
}
