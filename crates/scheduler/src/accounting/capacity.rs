//! What the cluster and each partition have, of which the limits of a Relative QOS are percentages.

use std::collections::BTreeMap;

use slalom_model::NodeId;
use slalom_model::accounting::{Amounts, QosFlag};

use super::priority::{totals_of, with_licenses};
use crate::cluster::ClusterView;

const WHOLE_PERCENT: u64 = 100;

/// Empty unless some QOS has the flag Relative.
#[derive(Default)]
pub(super) struct Capacities {
    pub cluster: Amounts,
    /// Only the partitions that have a QOS.
    pub partitions: BTreeMap<String, Amounts>,
}

impl Capacities {
    pub fn of(cluster: &ClusterView) -> Self {
        let mut all_qos = cluster.accounting().directory.qos.values();
        if !all_qos.any(|qos| qos.has(QosFlag::Relative)) {
            return Self::default();
        }
        let hardware = |id: NodeId| &cluster.nodes.get(id).node.spec.hardware;
        let licenses = cluster.records.licenses();
        let mut partitions = BTreeMap::new();
        for (partition, members) in cluster
            .records
            .partitions
            .iter()
            .zip(cluster.partition_nodes)
        {
            if partition.qos.is_some() {
                let totals = totals_of(members.nodes.iter().map(hardware));
                partitions.insert(partition.name.clone(), with_licenses(&totals, licenses));
            }
        }
        Self {
            cluster: with_licenses(&totals_of(cluster.nodes.ids().map(hardware)), licenses),
            partitions,
        }
    }
}

/// So many percent of a resource, rounded down. More than 100 counts as 100.
pub(super) fn percent_of(capacity: &Amounts, resource: &str, percent: u64) -> u64 {
    capacity
        .get(resource)
        .saturating_mul(percent.min(WHOLE_PERCENT))
        / WHOLE_PERCENT
}
