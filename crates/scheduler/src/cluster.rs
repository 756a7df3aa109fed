//! A read-only view of the cluster, which is all that admission, placement and planning are given.

use std::collections::BTreeSet;

use slalom_config::Policy;
use slalom_model::{Allocation, JobId, NodeId, NodeShare, Timestamp};

use crate::nodes::{Inventory, NodeSet, PartitionNodes};
use crate::placement::SwitchTree;
use crate::reservations::Calendar;
use crate::{Scheduler, Snapshot};

/// The cluster at one moment. Nothing can be changed through it.
///
/// [`Scheduler::cluster`] gives one of the live state, and [`Snapshot::with_cluster`] of a
/// snapshot.
#[derive(Clone, Copy)]
pub(crate) struct ClusterView<'a> {
    pub now: Timestamp,
    pub policy: &'a Policy,
    /// The jobs, partitions, reservations, licenses and accounting.
    pub records: &'a Snapshot,
    /// What each node has, what is free on it, and which jobs hold the rest.
    pub nodes: &'a Inventory,
    /// Entry for entry as `records.partitions`.
    pub partition_nodes: &'a [PartitionNodes],
    pub switches: &'a SwitchTree,
    /// When and where reservations are in force.
    pub calendar: &'a Calendar,
}

/// Counts of the changes that are not to any job, and that may yet change what a job can do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Revisions {
    pub nodes: u64,
    pub accounting: u64,
}

impl<'a> ClusterView<'a> {
    pub fn revisions(&self) -> Revisions {
        Revisions {
            nodes: self.nodes.revision(),
            accounting: self.records.accounting.revision(),
        }
    }

    /// Each share of the allocation with its node's id, unless that node has been removed.
    pub fn shares_by_node<'s>(
        &self,
        allocation: &'s Allocation,
    ) -> impl Iterator<Item = (NodeId, &'s NodeShare)> + use<'a, 's> {
        let nodes = self.nodes;
        let shares = allocation.nodes.iter();
        shares.filter_map(move |share| Some((nodes.find(&share.node)?, share)))
    }

    /// The jobs that hold resources on any of these nodes.
    pub fn jobs_on_any_of(&self, nodes: &NodeSet) -> BTreeSet<JobId> {
        nodes
            .iter()
            .flat_map(|node_id| self.nodes.get(node_id).jobs.keys())
            .map(|(_, id)| *id)
            .collect()
    }
}

impl Scheduler {
    pub(crate) fn cluster(&self) -> ClusterView<'_> {
        ClusterView {
            now: self.now,
            policy: &self.policy,
            records: &self.records,
            nodes: &self.nodes,
            partition_nodes: &self.partition_nodes,
            switches: &self.index.switches,
            calendar: &self.calendar,
        }
    }
}

impl Snapshot {
    /// Answers a question about the cluster as it was in this snapshot, if the time were `now`.
    ///
    /// A snapshot has only the records, which is why taking one costs next to nothing. The indexes
    /// of a view are built from them here, on the caller's thread, by a look at every node and job.
    pub(crate) fn with_cluster<T>(
        &self,
        now: Timestamp,
        answer: impl FnOnce(&ClusterView) -> T,
    ) -> T {
        let policy = &*self.policy;
        let nodes = Inventory::from_snapshot(self, now);
        let partition_nodes: Vec<PartitionNodes> = self
            .partitions
            .iter()
            .map(|partition| PartitionNodes::of(partition, &nodes))
            .collect();
        let mut calendar = Calendar::default();
        calendar.set_reservations(&self.reservations, &nodes, policy, now);
        for job in self.jobs.values().filter(|job| !job.is_ended()) {
            calendar.add_job(job);
        }
        answer(&ClusterView {
            now,
            policy,
            records: self,
            nodes: &nodes,
            partition_nodes: &partition_nodes,
            switches: &SwitchTree::new(&policy.switches, &nodes),
            calendar: &calendar,
        })
    }
}
