//! Records what the cluster has, so that a report on a past period goes by the nodes of that time.

use slalom_model::accounting::{Amounts, BILLING, CPU, MEMORY, NODE};
use slalom_model::{ClusterSize, Node, hostlist};

use super::journal::{Journal, OpenRecord};
use crate::accounting::{totals_of, with_licenses};
use crate::cluster::ClusterView;

#[derive(Default)]
pub(super) struct SizeRecord {
    open: Option<OpenRecord<ClusterSize>>,
    /// The record began before every agent had said what its node has. It is corrected as they do.
    is_provisional: bool,
    /// The revision of the nodes that the record was last compared with.
    compared_revision: u64,
}

impl SizeRecord {
    pub fn restore(&mut self, open: OpenRecord<ClusterSize>) {
        self.open = Some(open);
    }

    pub fn update(&mut self, cluster: &ClusterView, is_layout_new: bool, journal: &mut Journal) {
        if !is_layout_new && !self.may_have_been_reported(cluster) {
            return;
        }
        self.compared_revision = cluster.nodes.revision();
        let awaits_reports = cluster.nodes.all().any(|state| awaits_report(&state.node));
        let nodes = match &self.open {
            Some(open) if !is_layout_new => open.fact.nodes.clone(),
            _ => hostlist::fold(cluster.nodes.all().map(|state| &state.node.spec.name)),
        };
        let size = ClusterSize {
            nodes,
            resources: resources_of_cluster(cluster),
        };

        let mut start = cluster.now;
        if let Some(mut open) = self.open.take() {
            let is_same_layout = has_same_layout(&open.fact, &size);
            if is_same_layout && self.is_provisional && open.fact != size {
                open.fact = size.clone();
                journal.save(&open);
            }
            // After a restart, what was detected before holds until the agents are back.
            if open.fact == size || (is_same_layout && awaits_reports) {
                self.is_provisional &= awaits_reports;
                self.open = Some(open);
                return;
            }
            start = journal.end(open, cluster.now);
        }
        self.open = Some(journal.begin_at(start, size));
        self.is_provisional = awaits_reports;
    }

    /// Whether an agent may have reported in this batch what slurm.conf leaves to it.
    fn may_have_been_reported(&self, cluster: &ClusterView) -> bool {
        if self.compared_revision == cluster.nodes.revision() {
            return false;
        }
        let mut touched = cluster.nodes.touched().into_iter();
        touched.any(|id| has_detected_hardware(&cluster.nodes.get(id).node))
    }
}

fn has_detected_hardware(node: &Node) -> bool {
    let spec = &node.spec;
    spec.memory_is_detected || spec.gpus_are_detected || spec.takes_host_gpus
}

/// Nobody waits for a node that is down.
fn awaits_report(node: &Node) -> bool {
    let is_expected = !(node.service.down || node.service.future);
    has_detected_hardware(node) && node.host.detected.is_none() && is_expected
}

/// Whether the two agree in all that no agent's report can change.
fn has_same_layout(old: &ClusterSize, new: &ClusterSize) -> bool {
    let configured = |size: &ClusterSize| {
        let mut resources = size.resources.clone();
        let is_kept = |name: &str| name == CPU || name.starts_with("license/");
        resources.0.retain(|name, _| is_kept(name));
        resources
    };
    old.nodes == new.nodes && configured(old) == configured(new)
}

fn resources_of_cluster(cluster: &ClusterView) -> Amounts {
    let nodes = || cluster.nodes.all().map(|state| &state.node);
    let totals = totals_of(nodes().map(|node| &node.spec.hardware));
    let mut resources = with_licenses(&totals, &cluster.records.licenses);
    let memory = nodes().map(|node| memory_of(cluster, node));
    let memory = memory.fold(0, u64::saturating_add);
    resources.0.insert(MEMORY.to_owned(), memory);

    let mut partitions = cluster.records.partitions.iter();
    if partitions.any(|partition| !partition.billing_weights.is_empty()) {
        let billing = nodes().map(|node| resources_of_node(cluster, node).get(BILLING));
        let billing = billing.fold(0, u64::saturating_add);
        resources.0.insert(BILLING.to_owned(), billing);
    }
    resources
}

/// RealMemory counts as it is configured, though the agent may find a little less.
fn memory_of(cluster: &ClusterView, node: &Node) -> u64 {
    if node.spec.memory_is_detected {
        return node.spec.hardware.memory.0;
    }
    cluster.nodes.get(node.id).configured.hardware.memory.0
}

/// Its billing is the highest that any of its partitions would charge for all of it.
pub(super) fn resources_of_node(cluster: &ClusterView, node: &Node) -> Amounts {
    let totals = totals_of([&node.spec.hardware].into_iter());
    let mut resources = Amounts::of(&totals, &[]);
    resources
        .0
        .insert(MEMORY.to_owned(), memory_of(cluster, node));

    let by_largest = cluster.policy.priority.bills_largest;
    let mut highest = None;
    let partitions = cluster.records.partitions.iter();
    for (partition, members) in partitions.zip(cluster.partition_nodes) {
        let weights = &partition.billing_weights;
        if !weights.is_empty() && members.nodes.contains(node.id) {
            highest = highest.max(Some(weights.billing(&resources, by_largest) as u64));
        }
    }
    if let Some(billing) = highest {
        resources.0.insert(BILLING.to_owned(), billing);
    }
    resources.0.remove(NODE);
    resources
}
