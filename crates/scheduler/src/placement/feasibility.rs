//! Where a job could run once every running job has ended.

use slalom_model::{Job, PendingReason, Shared, hostlist};

use super::{Applicant, all_empty, allocate_all};
use crate::cluster::ClusterView;
use crate::nodes::NodeSet;
use crate::planning::Footprint;
use crate::reservations;

/// What holds for a request however busy the nodes are. The queue keeps it for each line.
pub(crate) struct Feasibility {
    /// The partitions that would start the job, best first.
    pub open_partitions: Vec<usize>,
    /// Those of them in which no limit holds it back. The fields below are about these alone.
    pub allowed_partitions: Vec<usize>,
    /// The nodes that it might run on.
    pub usable_nodes: NodeSet,
    /// Where it would run if those nodes were all empty, or why it could not even then.
    pub footprint: Result<Shared<Footprint>, PendingReason>,
}

impl Feasibility {
    /// The applicant's partitions are those of `open_partitions` that its limits allow.
    pub fn new(cluster: &ClusterView, applicant: Applicant, open_partitions: &[usize]) -> Self {
        Self {
            open_partitions: open_partitions.to_vec(),
            allowed_partitions: applicant.partitions.to_vec(),
            usable_nodes: usable_nodes_of_all(cluster, applicant),
            footprint: footprint_when_empty(cluster, applicant),
        }
    }

    /// Their footprints may be on different nodes, since which are best depends on their load.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.open_partitions == other.open_partitions
            && self.allowed_partitions == other.allowed_partitions
            && self.usable_nodes == other.usable_nodes
            && self.footprint.as_ref().err() == other.footprint.as_ref().err()
    }
}

/// Where the applicant would run if no other job did, or why it could not start even then.
pub(crate) fn footprint_when_empty(
    cluster: &ClusterView,
    applicant: Applicant,
) -> Result<Shared<Footprint>, PendingReason> {
    let within_reservation = |job: &Job, _, index, node| {
        reservations::confine_offer(cluster, job, index, all_empty(index, node)?)
    };
    let in_service = allocate_all(cluster, applicant, |job, limit, index, node| {
        if !node.node.takes_jobs() {
            return None;
        }
        within_reservation(job, limit, index, node)
    });
    if let Some(allocations) = in_service {
        return Ok(Footprint::new(cluster, applicant.jobs, allocations).into());
    }

    // Lift one condition after another to find which is to blame.
    if allocate_all(cluster, applicant, |_, _, index, node| {
        all_empty(index, node)
    })
    .is_none()
    {
        return Err(PendingReason::BadConstraints);
    }
    if allocate_all(cluster, applicant, within_reservation).is_none() {
        return Err(PendingReason::Reservation);
    }
    let usable = usable_nodes_of_all(cluster, applicant);
    let out_of_service = usable
        .iter()
        .map(|index| &cluster.nodes.get(index).node)
        .filter(|node| !node.takes_jobs())
        .map(|node| &node.spec.name);
    Err(PendingReason::NodesUnavailable(hostlist::fold(
        out_of_service,
    )))
}

/// The nodes that any of the applicant's jobs might run on.
pub(crate) fn usable_nodes_of_all(cluster: &ClusterView, applicant: Applicant) -> NodeSet {
    let mut nodes = usable_nodes(cluster, applicant.leader(), applicant.partitions);
    for job in applicant.followers() {
        let partitions = cluster.open_partitions(job).unwrap_or_default();
        nodes = nodes.union(&usable_nodes(cluster, job, &partitions));
    }
    nodes
}

/// The nodes that the job might run on, going by `--nodelist`, its partitions and its reservation.
pub(crate) fn usable_nodes(cluster: &ClusterView, job: &Job, partitions: &[usize]) -> NodeSet {
    let named = cluster
        .nodes
        .find_all(job.admitted.resources.required_nodes.iter());
    if named.len() >= job.admitted.totals.nodes {
        return named;
    }
    let mut nodes = NodeSet::default();
    for partition in partitions {
        nodes = nodes.union(&cluster.partition_nodes[*partition].nodes);
    }
    match cluster.calendar.nodes_confining(job) {
        Some(reserved) => nodes.intersection(reserved),
        None => nodes,
    }
}
