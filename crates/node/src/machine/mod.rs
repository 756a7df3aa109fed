//! Maps the scheduler's numbers for a node's CPUs and devices to what they are on this host.
//!
//! A [`Machine`] joins the node's line in slurm.conf with the [`Topology`] that sysfs shows. A
//! step's share of the node goes in, and kernel CPU numbers, NUMA nodes and device files come out.
//! There are three ways to number a CPU:
//!
//! | name | what it is |
//! |---|---|
//! | CPU | the scheduler's number. One CPU is a thread, or a whole core or socket. |
//! | thread index | a position in [`Machine::threads`], which goes socket by socket and core by core |
//! | kernel number | what affinity masks and cpusets take |

#[cfg(test)]
pub(crate) mod tests;
mod topology;

use std::collections::BTreeSet;
use std::path::Path;

use minicbor::{Decode, Encode};
use slalom_model::{GpuStatus, Hardware, IndexSet, NodeShare};

pub use self::topology::{Thread, Topology};
pub(crate) use self::topology::{read_line, read_set};

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Machine {
    /// As the scheduler has it.
    #[n(0)]
    pub hardware: Hardware,
    /// One for each thread of `hardware`, socket by socket and core by core.
    #[n(1)]
    pub threads: Vec<Thread>,
    /// All the NUMA nodes whose memory may be used.
    #[n(2)]
    pub memory_nodes: IndexSet,
    #[cbor(n(3), default)]
    pub gpu_status: GpuStatus,
}

/// The files of the node's devices, divided into those that a share may open and the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceFiles {
    pub allowed: Vec<String>,
    pub denied: Vec<String>,
}

impl Machine {
    pub fn new(topology: &Topology, hardware: Hardware) -> Self {
        Self {
            threads: topology.threads_for(&hardware),
            memory_nodes: topology.memory_nodes.clone(),
            hardware,
            ..Self::default()
        }
    }

    /// How many threads each of the scheduler's CPUs stands for.
    pub fn threads_per_cpu(&self) -> u32 {
        (self.threads.len() as u32 / self.hardware.cpus.max(1)).max(1)
    }

    /// The thread indexes of the scheduler's `cpus`.
    pub fn threads_of(&self, cpus: &IndexSet) -> IndexSet {
        let count = self.threads.len() as u32;
        let each = self.threads_per_cpu();
        // They wrap around, since a job may be older than a configuration with fewer CPUs.
        cpus.iter()
            .flat_map(|cpu| cpu * each..(cpu + 1) * each)
            .filter_map(|thread| thread.checked_rem(count))
            .collect()
    }

    /// The kernel's numbers for these thread indexes.
    pub fn kernel_numbers(&self, threads: &IndexSet) -> IndexSet {
        threads
            .iter()
            .map(|thread| self.threads[thread as usize].number)
            .collect()
    }

    /// The NUMA nodes that these thread indexes are in.
    pub fn numa_nodes_of(&self, threads: &IndexSet) -> IndexSet {
        threads
            .iter()
            .map(|thread| self.threads[thread as usize].numa_node)
            .collect()
    }

    /// The NUMA nodes whose memory is nearest to these thread indexes. If their own have no memory,
    /// all are as near.
    pub fn memory_near(&self, threads: &IndexSet) -> IndexSet {
        let local = self.numa_nodes_of(threads).intersection(&self.memory_nodes);
        if local.is_empty() {
            self.memory_nodes.clone()
        } else {
            local
        }
    }

    /// A share's CPUs, by the kernel's numbers.
    pub fn kernel_cpus(&self, share: &NodeShare) -> IndexSet {
        self.kernel_numbers(&self.threads_of(share.cpus_for_tasks()))
    }

    /// Which device files the share may open. A file that several devices have in common, as a
    /// card's MIG instances do, goes with any one of them.
    pub fn device_files(&self, share: &NodeShare) -> DeviceFiles {
        let allowed: BTreeSet<_> = self
            .hardware
            .devices_of(share)
            .flat_map(|device| device.files.clone())
            .collect();
        let mut denied = BTreeSet::new();
        for device in &self.hardware.devices {
            for file in &device.files {
                // A missing card is denied in case it comes back, unless its file has gone with it.
                let exists = !device.is_missing || Path::new(file).exists();
                if exists && !allowed.contains(file) {
                    denied.insert(file.clone());
                }
            }
        }
        DeviceFiles {
            denied: denied.into_iter().collect(),
            allowed: allowed.into_iter().collect(),
        }
    }

    /// Fails unless the host has every GPU of the share. A step must not run on another card, or on
    /// none.
    pub fn check_gpus(&self, share: &NodeShare) -> Result<(), String> {
        let cause = self
            .gpu_status
            .fault
            .as_ref()
            .map_or(String::new(), |fault| format!(": {fault}"));
        if let Some(gpu) = self
            .hardware
            .devices_of(share)
            .find(|device| device.is_missing)
        {
            return Err(format!("the job's {} is missing{cause}", gpu.title()));
        }
        let known: IndexSet = self.hardware.gpus().map(|gpu| gpu.index).collect();
        match share.gpus().difference(&known).iter().next() {
            Some(index) => Err(format!("the job's GPU {index} is missing{cause}")),
            None => Ok(()),
        }
    }
}
