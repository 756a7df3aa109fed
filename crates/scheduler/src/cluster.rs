//! A read-only view of the cluster, which is all that admission, placement and planning are given.

use slalom_config::Policy;
use slalom_model::Timestamp;

use crate::nodes::{Inventory, PartitionNodes};
use crate::placement::Tree;
use crate::reservations::Calendar;
use crate::{Scheduler, Snapshot};

/// The cluster at one moment. Nothing can be changed through it.
#[derive(Clone, Copy)]
#[allow(dead_code)]
pub(crate) struct ClusterView<'a> {
    pub now: Timestamp,
    pub policy: &'a Policy,
    /// The jobs, partitions, reservations, licenses and accounting.
    pub records: &'a Snapshot,
    /// What each node has, what is free on it, and which jobs hold the rest.
    pub nodes: &'a Inventory,
    /// Entry for entry as `records.partitions`.
    pub partition_nodes: &'a [PartitionNodes],
    pub switches: &'a Tree,
    /// When and where reservations are in force.
    pub calendar: &'a Calendar,
    scheduler: &'a Scheduler,
}

impl std::ops::Deref for ClusterView<'_> {
    type Target = Scheduler;

    fn deref(&self) -> &Scheduler {
        self.scheduler
    }
}

impl Scheduler {
    #[allow(dead_code)]
    pub(crate) fn cluster(&self) -> ClusterView<'_> {
        ClusterView {
            now: self.now,
            policy: &self.policy,
            records: &self.view,
            nodes: &self.inventory,
            partition_nodes: &self.reaches,
            switches: &self.index.tree,
            calendar: &self.calendar,
            scheduler: self,
        }
    }
}
