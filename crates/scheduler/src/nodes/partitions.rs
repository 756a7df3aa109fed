//! Which nodes a partition has, and which jobs it holds back.
//!
//! Where a partition is given by a number, that is its index in the snapshot's list.

use std::cmp::Reverse;

use slalom_model::{
    Fault, Job, NodeId, Partition, PartitionState, PendingReason, Refusal, Sharing,
};

use super::{Inventory, NodeSet};
use crate::Snapshot;
use crate::cluster::ClusterView;

#[derive(PartialEq)]
pub(crate) struct PartitionNodes {
    pub nodes: NodeSet,
    /// The same nodes in the order that they are tried: the lightest first, then as in slurm.conf.
    pub by_weight: Vec<NodeId>,
    /// Whether `by_weight` is also in order of id.
    pub is_in_order: bool,
    pub cpus: u64,
    /// One of those that have the most CPUs.
    pub largest: Option<NodeId>,
}

impl PartitionNodes {
    pub fn of(partition: &Partition, inventory: &Inventory) -> Self {
        let nodes = inventory.find_all(&partition.nodes);
        let mut by_weight: Vec<NodeId> = nodes.iter().collect();
        by_weight.sort_by_key(|id| inventory.weight_order(*id));
        let cpus_of = |id: &NodeId| u64::from(inventory.get(*id).total.cpus.len());
        Self {
            nodes,
            is_in_order: by_weight.is_sorted(),
            cpus: by_weight.iter().map(cpus_of).sum(),
            largest: by_weight.iter().copied().max_by_key(cpus_of),
            by_weight,
        }
    }
}

impl Snapshot {
    pub(crate) fn partition(&self, name: &str) -> Option<&Partition> {
        let mut partitions = self.partitions.iter().map(|partition| &**partition);
        partitions.find(|partition| partition.name == name)
    }

    /// Whether the job, in that partition, keeps other users off its nodes.
    pub(crate) fn keeps_other_users_out(&self, job: &Job, partition: &str) -> bool {
        let partition = self.partition(partition);
        job.admitted.resources.sharing == Sharing::ExclusiveUser
            || partition.is_some_and(|partition| partition.exclusive_user)
    }

    /// The refusal lists the partitions that there are, unless PrivateData hides them.
    pub fn no_such_partition(&self, name: &str) -> Refusal {
        let mut cause = format!("there is no partition {name:?}");
        if !self.policy.private.partitions {
            let shown = self.partitions.iter().filter(|partition| !partition.hidden);
            let names: Vec<&str> = shown.map(|partition| partition.name.as_str()).collect();
            cause += &format!("; there are: {}", names.join(", "));
        }
        Fault::INVALID_PARTITION.because(cause)
    }
}

impl<'a> ClusterView<'a> {
    pub(crate) fn find_partition(&self, name: &str) -> Option<usize> {
        let mut partitions = self.records.partitions.iter();
        partitions.position(|partition| partition.name == name)
    }

    pub(crate) fn partition(&self, name: &str) -> Option<&'a Partition> {
        self.records.partition(name)
    }

    /// The highest PriorityTier among the job's partitions.
    pub(crate) fn tier_of(&self, job: &Job) -> u16 {
        let names = job.admitted.partitions.iter();
        let partitions = names.filter_map(|name| self.partition(name));
        let tiers = partitions.map(|partition| partition.priority_tier);
        tiers.max().unwrap_or(0)
    }

    /// Whether it would keep other users out in any of its partitions.
    pub(crate) fn may_keep_other_users_out(&self, job: &Job) -> bool {
        let mut names = job.admitted.partitions.iter();
        names.any(|name| self.records.keeps_other_users_out(job, name))
    }

    /// The limit of this partition that the job is over, if any.
    pub(crate) fn exceeded_limit(&self, job: &Job, index: usize) -> Option<PendingReason> {
        let partition = &self.records.partitions[index];
        let members = &self.partition_nodes[index];
        // `--core-spec` may free CPUs that the partition does not count.
        let may_free_cpus = job.admitted.resources.specialization.is_some();
        if u64::from(job.admitted.totals.cpus) > members.cpus && !may_free_cpus {
            return Some(PendingReason::PartitionConfig);
        }

        let resources = &job.admitted.resources;
        let fewest_wanted = job.admitted.totals.nodes;
        let most_wanted = resources.nodes.map_or(fewest_wanted, |range| range.max);
        let (fewest_allowed, most_allowed) = partition.node_range(resources);
        if fewest_wanted > most_allowed.min(members.nodes.len()) || most_wanted < fewest_allowed {
            return Some(PendingReason::PartitionNodeLimit);
        }

        if let Some(least_time) = job.request.least_time()
            && least_time > self.max_time_in(job, partition)
        {
            return Some(PendingReason::PartitionTimeLimit);
        }
        None
    }

    /// The job's partitions that would start it, the highest tier first; or why the first would
    /// not.
    pub(crate) fn open_partitions(&self, job: &Job) -> Result<Vec<usize>, PendingReason> {
        let mut open = Vec::new();
        let mut first_reason = None;
        for name in &job.admitted.partitions {
            let Some(index) = self.find_partition(name) else {
                continue;
            };
            let reason = match self.records.partitions[index].state {
                _ if !self.policy.starts_jobs => Some(PendingReason::PartitionDown),
                PartitionState::Down => Some(PendingReason::PartitionDown),
                PartitionState::Inactive => Some(PendingReason::PartitionInactive),
                PartitionState::Up | PartitionState::Drain => self.exceeded_limit(job, index),
            };
            match reason {
                Some(reason) => first_reason = first_reason.or(Some(reason)),
                None => open.push(index),
            }
        }
        if open.is_empty() {
            return Err(first_reason.unwrap_or(PendingReason::PartitionConfig));
        }
        open.sort_by_key(|index| Reverse(self.records.partitions[*index].priority_tier));
        Ok(open)
    }
}
