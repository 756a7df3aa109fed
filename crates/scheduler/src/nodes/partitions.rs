//! Which nodes a partition reaches, which jobs it holds back, and scontrol's changes to it.

use slalom_model::{
    Fault, IndexSet, Job, Partition, PartitionState, PendingReason, Refusal, Shared, Sharing,
};

use crate::cluster::ClusterView;
use crate::nodes::Inventory;
use crate::nodes::unknown_node;
use crate::{Scheduler, Snapshot};

#[derive(PartialEq)]
pub(crate) struct PartitionNodes {
    pub nodes: IndexSet,
    /// The same nodes in the order that they are tried: the lightest first.
    pub by_weight: Vec<usize>,
    /// Whether `by_weight` is also in order of position.
    pub is_in_order: bool,
    pub cpus: u64,
    /// One that has the most CPUs.
    pub largest: Option<usize>,
}

impl PartitionNodes {
    pub fn of(partition: &Partition, inventory: &Inventory) -> Self {
        let nodes = inventory.find_all(&partition.nodes);
        let mut by_weight: Vec<usize> = nodes.iter().map(|index| index as usize).collect();
        by_weight.sort_by_key(|index| inventory.get(*index).node.spec.weight);
        let cpus = by_weight
            .iter()
            .map(|index| u64::from(inventory.get(*index).total.cpus.len()))
            .sum();
        let largest = by_weight
            .iter()
            .copied()
            .max_by_key(|index| inventory.get(*index).total.cpus.len());
        Self {
            nodes,
            is_in_order: by_weight.is_sorted(),
            by_weight,
            cpus,
            largest,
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
        job.admitted.resources.sharing == Sharing::ExclusiveUser
            || self
                .partition(partition)
                .is_some_and(|partition| partition.exclusive_user)
    }

    pub fn no_such_partition(&self, name: &str) -> Refusal {
        if self.policy.private.partitions {
            return Fault::INVALID_PARTITION.because(format!("there is no partition {name:?}"));
        }
        let shown = self.partitions.iter().filter(|partition| !partition.hidden);
        let names: Vec<_> = shown.map(|partition| partition.name.as_str()).collect();
        Fault::INVALID_PARTITION.because(format!(
            "there is no partition {name:?}; there are: {}",
            names.join(", ")
        ))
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

    pub(crate) fn tier_of(&self, job: &Job) -> u16 {
        let partitions = job
            .admitted
            .partitions
            .iter()
            .filter_map(|name| self.partition(name));
        partitions
            .map(|partition| partition.priority_tier)
            .max()
            .unwrap_or(0)
    }

    /// Whether it would keep other users out in any of its partitions.
    pub(crate) fn may_keep_other_users_out(&self, job: &Job) -> bool {
        job.admitted
            .partitions
            .iter()
            .any(|partition| self.records.keeps_other_users_out(job, partition))
    }

    /// The limit of this partition that the job is over, if any.
    pub(crate) fn exceeded_limit(&self, job: &Job, index: usize) -> Option<PendingReason> {
        let (partition, reach) = (
            &self.records.partitions[index],
            &self.partition_nodes[index],
        );
        let most_nodes = job
            .admitted
            .resources
            .nodes
            .map_or(job.requested.nodes, |range| range.max);
        let (fewest, most) = partition.node_range(&job.admitted.resources);
        let least_time = job.spec.time_min.or(job.spec.time_limit);
        if u64::from(job.requested.cpus) > reach.cpus {
            Some(PendingReason::PartitionConfig)
        } else if job.requested.nodes > most.min(reach.nodes.len()) || most_nodes < fewest {
            Some(PendingReason::PartitionNodeLimit)
        } else {
            least_time
                .filter(|time| *time > self.max_time_in(job, partition))
                .map(|_| PendingReason::PartitionTimeLimit)
        }
    }

    /// The job's partitions that would start it, best first; or why the first would not.
    pub(crate) fn open_partitions(&self, job: &Job) -> Result<Vec<usize>, PendingReason> {
        let (mut open, mut closed) = (Vec::new(), None);
        for index in job
            .admitted
            .partitions
            .iter()
            .filter_map(|name| self.find_partition(name))
        {
            let reason = match self.records.partitions[index].state {
                _ if !self.policy.starts_jobs => Some(PendingReason::PartitionDown),
                PartitionState::Down => Some(PendingReason::PartitionDown),
                PartitionState::Inactive => Some(PendingReason::PartitionInactive),
                PartitionState::Up | PartitionState::Drain => self.exceeded_limit(job, index),
            };
            match reason {
                None => open.push(index),
                reason => closed = closed.or(reason),
            }
        }
        open.sort_by_key(|index| std::cmp::Reverse(self.records.partitions[*index].priority_tier));
        if open.is_empty() {
            Err(closed.unwrap_or(PendingReason::PartitionConfig))
        } else {
            Ok(open)
        }
    }
}

impl Scheduler {
    /// Adds the partition, or replaces the one of its name.
    pub fn set_partition(&mut self, partition: Partition) -> Result<(), Refusal> {
        if let Some(missing) = partition
            .nodes
            .iter()
            .find(|name| self.nodes.find(name).is_none())
        {
            return Err(unknown_node(missing));
        }
        let is_new = |qos: &&String| {
            self.records
                .partition(&partition.name)
                .is_none_or(|old| old.qos.as_ref() != Some(qos))
        };
        if let Some(qos) = partition
            .qos
            .as_ref()
            .filter(is_new)
            .filter(|qos| !self.records.directory().qos.contains_key(*qos))
        {
            return Err(Fault::INVALID_QOS.because(format!("there is no QOS {qos:?}")));
        }
        let mut partitions = self.records.partitions.to_vec();
        if partition.is_default {
            partitions
                .iter_mut()
                .for_each(|other| other.edit().is_default = false);
        }
        match self.cluster().find_partition(&partition.name) {
            Some(index) => partitions[index] = partition.into(),
            None => partitions.push(partition.into()),
        }
        self.replace_partitions(partitions);
        Ok(())
    }

    pub fn delete_partition(&mut self, name: &str) -> Result<(), Refusal> {
        let index = self
            .cluster()
            .find_partition(name)
            .ok_or_else(|| self.records.no_such_partition(name))?;
        let uses_it =
            |job: &&Shared<Job>| !job.is_ended() && job.partitions().iter().any(|own| own == name);
        if let Some(job) = self.records.jobs.values().find(uses_it) {
            return Err(Fault::PARTITION_IN_USE.because(format!("job {} is in it", job.label())));
        }
        let mut partitions = self.records.partitions.to_vec();
        partitions.remove(index);
        self.replace_partitions(partitions);
        Ok(())
    }

    fn replace_partitions(&mut self, partitions: Vec<Shared<Partition>>) {
        self.records.partitions = partitions.into();
        self.batch.partitions_changed = true;
        self.reindex();
    }
}
