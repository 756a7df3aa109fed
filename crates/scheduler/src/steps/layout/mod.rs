//! Chooses a step's nodes, GPUs, CPUs and memory, out of what its job has.
//!
//! | what is chosen | where |
//! |---|---|
//! | how many tasks, on how many nodes | [`Need::new`] in `need.rs` |
//! | which nodes | [`choose_nodes`] in `nodes.rs`, by the order of `rotation.rs` |
//! | which ranks on each node | [`assign_ranks`] in `ranks.rs` |
//! | which GPUs and other GRES | [`gres::choose_gres`] in `gres.rs` |
//! | which CPUs | [`cpus::choose_cpus`] in `cpus.rs` |
//! | how much memory | [`share_on`] in `share.rs`, which calls the last two for one node |
//!
//! [`fit`] does these in order. `offers.rs` says what other steps leave free, and `refusal.rs` why
//! a step does not fit. What a step inherits from its job is in the model's `step/inheritance.rs`.
//! Which of the step's CPUs and GPUs each *task* is bound to is chosen on the node, in `binding/`.

mod cpus;
mod gres;
mod need;
mod nodes;
mod offers;
mod ranks;
mod refusal;
mod rotation;
mod share;

use slalom_model::{
    Distribution, EffectiveStepSpec, Job, NodeShare, StepId, StepKey, StepNode, StepSpec,
};

use self::need::Need;
use self::nodes::choose_nodes;
use self::offers::Offer;
use self::ranks::assign_ranks;
pub(super) use self::rotation::next_step_node;
use self::share::share_on;
use super::Obstacle;
use crate::cluster::ClusterView;
use crate::placement::Care;

pub(super) struct Layout {
    pub nodes: Vec<StepNode>,
    pub distribution: Distribution,
}

/// `allocation` is what the job has on each of its nodes.
pub(super) fn lay_out(
    cluster: &ClusterView,
    job: &Job,
    allocation: &[NodeShare],
    spec: &StepSpec,
) -> Result<Layout, Obstacle> {
    let specialized: Vec<NodeShare>;
    let mut allocation = allocation;
    if job.admitted.resources.specialization.is_some() {
        specialized = allocation.iter().map(NodeShare::for_steps).collect();
        allocation = &specialized;
    }
    let parent = spec.parent.and_then(|number| {
        cluster.records.step(StepKey {
            attempt: job.current_attempt(),
            step: StepId::Numbered(number),
        })
    });
    let Some(parent) = parent else {
        return lay_out_in(cluster, job, allocation.iter(), spec, None);
    };
    // A nested step runs on its parent's resources, unless it needs more than those.
    let of_parent = parent.nodes.iter().map(|node| &node.share);
    let of_parent = of_parent.filter(|share| !job.has_given_back(&share.node));
    match lay_out_in(cluster, job, of_parent, spec, spec.parent) {
        Err(Obstacle::Refused(_)) => lay_out_in(cluster, job, allocation.iter(), spec, spec.parent),
        result => result,
    }
}

/// Lays the step out on `shares`, beside the other steps that have the same `parent`.
fn lay_out_in<'a>(
    cluster: &ClusterView,
    job: &Job,
    shares: impl Iterator<Item = &'a NodeShare>,
    spec: &StepSpec,
    parent: Option<u32>,
) -> Result<Layout, Obstacle> {
    let mut offers = offers::while_idle(cluster, job, shares);
    let need = Need::new(cluster, EffectiveStepSpec::new(spec, job), &offers)?;
    if (need.nodes.min as usize) < offers.len() {
        rotation::rank_offers(&mut offers, cluster.records, job, spec);
    }
    // A step that would not fit even alone is refused, since waiting could not help it.
    let Some(alone) = fit(&need, &offers) else {
        return Err(refusal::why_it_never_fits(&need, &offers).into());
    };
    let rivals = offers::rivals(cluster.records, job, spec, parent);
    if rivals.is_empty() {
        return Ok(alone);
    }
    offers::subtract_rivals(&mut offers, job, &rivals);
    fit(&need, &offers).ok_or_else(|| Obstacle::Busy(refusal::why_it_waits(&rivals)))
}

/// `None` if the step does not fit in what is offered.
fn fit(need: &Need, offers: &[Offer]) -> Option<Layout> {
    let chosen = choose_nodes(need, offers)?;
    let distribution = ranks::distribution(need, chosen.len());
    let ranks = assign_ranks(need, &chosen, distribution)?;
    let gres_parts = gres::divide_totals(need, &chosen)?;

    let mut nodes = Vec::new();
    for ((node, ranks), gres_part) in chosen.iter().zip(ranks).zip(gres_parts) {
        nodes.push(StepNode {
            share: share_on(need, node.offer, ranks.len(), &gres_part, Care::Best)?,
            ranks,
            end: None,
        });
    }
    Some(Layout {
        nodes,
        distribution,
    })
}
