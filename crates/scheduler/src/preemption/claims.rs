//! The resources that victims are leaving, kept for the lines that preempted them.
//!
//! Claims are not stored. A line makes its own anew in each pass, or else they lapse with that
//! pass.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{Capacity, Job, JobId, NodeId, NodeShare};

use crate::cluster::ClusterView;
use crate::nodes::NodeSet;
use crate::placement::capacity::Arithmetic;
use crate::queue::Shape;

#[derive(Clone)]
struct Claim {
    claimant: Shape,
    share: NodeShare,
}

#[derive(Clone, Default)]
pub(crate) struct Claims {
    /// By the node's id. No list is empty.
    by_node: BTreeMap<NodeId, Vec<Claim>>,
    /// Each line that has any, with the partition that they are in.
    partitions: BTreeMap<Shape, usize>,
}

impl Claims {
    pub fn add(&mut self, claimant: Shape, partition: usize, node: NodeId, share: NodeShare) {
        self.partitions.insert(claimant, partition);
        let claims = self.by_node.entry(node).or_default();
        claims.push(Claim { claimant, share });
    }

    /// Removes all of the line's.
    pub fn remove(&mut self, claimant: Shape) {
        self.partitions.remove(&claimant);
        self.by_node.retain(|_, claims| {
            claims.retain(|claim| claim.claimant != claimant);
            !claims.is_empty()
        });
    }

    pub fn claimants(&self) -> impl Iterator<Item = Shape> {
        self.partitions.keys().copied()
    }

    pub fn has(&self, claimant: Shape) -> bool {
        self.partitions.contains_key(&claimant)
    }

    pub fn partition_of(&self, claimant: Shape) -> Option<usize> {
        self.partitions.get(&claimant).copied()
    }

    pub fn nodes_of(&self, claimant: Shape) -> NodeSet {
        self.by_node
            .iter()
            .filter(|(_, claims)| claims.iter().any(|claim| claim.claimant == claimant))
            .map(|(node, _)| *node)
            .collect()
    }

    pub fn are_on(&self, node: NodeId) -> bool {
        self.by_node.contains_key(&node)
    }

    /// Takes out of the node's offer what is claimed by the lines that `counts`.
    pub fn withhold(
        &self,
        node: NodeId,
        offer: &mut Cow<Capacity>,
        counts: impl Fn(Shape) -> bool,
    ) {
        for Claim { claimant, share } in self.by_node.get(&node).into_iter().flatten() {
            if counts(*claimant) {
                let offer = offer.to_mut();
                offer.subtract(&share.cpus, share.memory, &share.gres);
            }
        }
    }
}

/// The jobs that are in their grace time on the nodes that this job's line has claimed.
pub(crate) fn jobs_leaving_for(cluster: &ClusterView, job: &Job) -> Vec<JobId> {
    let nodes = cluster.records.preemption_claims.nodes_of(Shape::of(job));
    let mut on_those_nodes: BTreeSet<JobId> = cluster.jobs_on_any_of(&nodes);
    on_those_nodes.retain(|id| {
        let run = cluster.records.jobs[id].run();
        run.is_some_and(|run| run.grace_ends_at().is_some())
    });
    on_those_nodes.into_iter().collect()
}
