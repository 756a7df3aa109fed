//! scontrol's changes to partitions. They last until slurm.conf is read again.

use slalom_model::accounting::QosFlag;
use slalom_model::{Fault, Job, Partition, Refusal, Shared};

use super::{PartitionNodes, unknown_node};
use crate::Scheduler;

fn qos_named_by(partition: &Partition) -> impl Iterator<Item = &String> {
    let lists = partition.allow_qos.iter().chain(&partition.deny_qos);
    lists.chain(&partition.qos)
}

const RELATIVE_QOS_SHARED: Fault = Fault::from_text(
    "Invalid QOS specification, relative QOS can only be used in a single partition per cluster.",
);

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
        for qos in qos_named_by(&partition) {
            let is_new = old.is_none_or(|old| qos_named_by(old).all(|name| name != qos));
            if is_new
                && !self
                    .records
                    .directory()
                    .qos
                    .contains_key(&qos.to_lowercase())
            {
                return Err(Fault::INVALID_QOS.because(format!("there is no QOS {qos:?}")));
            }
        }
        self.check_relative_qos(&partition)?;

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

    /// The limits of a Relative QOS are shares of its partition, so it can have only one.
    fn check_relative_qos(&self, partition: &Partition) -> Result<(), Refusal> {
        let qos = partition
            .qos
            .as_ref()
            .and_then(|name| self.records.directory().qos.get(name));
        if !qos.is_some_and(|qos| qos.has(QosFlag::Relative)) {
            return Ok(());
        }
        let mut partitions = self.records.partitions.iter();
        match partitions.find(|other| other.qos == partition.qos && other.name != partition.name) {
            Some(other) => Err(RELATIVE_QOS_SHARED.because(format!("{} has it", other.name))),
            None => Ok(()),
        }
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
