//! scontrol's changes to partitions. They last until slurm.conf is read again.

use slalom_model::{Fault, Job, Partition, Refusal, Shared};

use super::{PartitionNodes, unknown_node};
use crate::Scheduler;

impl Scheduler {
    /// Adds the partition, or replaces the one of its name.
    pub fn set_partition(&mut self, partition: Partition) -> Result<(), Refusal> {
        for name in &partition.nodes {
            if self.nodes.find(name).is_none() {
                return Err(unknown_node(name));
            }
        }
        // slurm.conf may name a QOS before it is made, so only a new name is checked.
        let old = self.records.partition(&partition.name);
        if let Some(qos) = &partition.qos
            && old.is_none_or(|old| old.qos != partition.qos)
            && !self.records.directory().qos.contains_key(qos)
        {
            return Err(Fault::INVALID_QOS.because(format!("there is no QOS {qos:?}")));
        }

        let mut partitions = self.records.partitions.to_vec();
        if partition.is_default {
            for other in &mut partitions {
                other.edit().is_default = false;
            }
        }
        match self.cluster().find_partition(&partition.name) {
            Some(index) => partitions[index] = partition.into(),
            None => partitions.push(partition.into()),
        }
        self.replace_partitions(partitions);
        Ok(())
    }

    /// It is refused while a job waits or runs in the partition.
    pub fn delete_partition(&mut self, name: &str) -> Result<(), Refusal> {
        let Some(index) = self.cluster().find_partition(name) else {
            return Err(self.records.no_such_partition(name));
        };
        let is_in_it = |job: &Job| job.partitions().iter().any(|partition| partition == name);
        for job in self.records.jobs.values() {
            if !job.is_ended() && is_in_it(job) {
                let cause = format!("job {} is in it", job.label());
                return Err(Fault::PARTITION_IN_USE.because(cause));
            }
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

    /// Works out afresh which nodes each partition has, and in which order they are tried.
    pub(crate) fn index_partitions(&mut self) {
        let members = |partition: &Shared<Partition>| PartitionNodes::of(partition, &self.nodes);
        self.partition_nodes = self.records.partitions.iter().map(members).collect();
    }
}
