//! `--nodes=1,5,9`: a job that can use only certain numbers of nodes.

use slalom_model::{NodeRange, NodeShare, Resources};

use super::Demand;
use crate::cluster::ClusterView;

/// What `select` gives for the demand, on a number of nodes that the job can use.
///
/// The job is first placed as if any count would do. If it cannot use the count that this gives,
/// only the nearest two can be right, so the cost does not grow with the length of the list.
pub(super) fn select_usable_count(
    cluster: &ClusterView,
    demand: &Demand,
    select: impl Fn(&Demand) -> Option<Vec<NodeShare>>,
) -> Option<Vec<NodeShare>> {
    let shares = select(demand)?;
    let Some(counts) = &demand.resources.node_counts else {
        return Some(shares);
    };
    let found = shares.len() as u32;
    if counts.contains(found) {
        return Some(shares);
    }
    let below = counts.iter().rfind(|count| *count < found);
    let above = counts.iter().find(|count| *count > found);
    for count in below.into_iter().chain(above) {
        if !(demand.min_nodes..=demand.max_nodes).contains(&count) {
            continue;
        }
        let resources = Resources {
            nodes: Some(NodeRange {
                min: count,
                max: count,
            }),
            ..demand.resources.clone()
        };
        let mut exact = Demand::new(cluster, &resources, demand.partition_index);
        exact.only_nodes_with_free_cpu = demand.only_nodes_with_free_cpu;
        if let Some(shares) = select(&exact) {
            return Some(shares);
        }
    }
    None
}
