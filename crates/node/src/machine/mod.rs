//! What a node's CPU numbers and devices stand for on this host.

pub(crate) mod discovery;
#[cfg(test)]
mod tests;
mod topology;

use std::collections::BTreeSet;

use minicbor::{Decode, Encode};
use slalom_model::{Hardware, IndexSet, NodeShare};

pub use self::topology::{Thread, Topology};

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
}

/// A share of a node, in the kernel's numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelCpus {
    pub cpus: IndexSet,
    /// Those that are local to `cpus`. They may have less memory than the share.
    pub memory_nodes: IndexSet,
}

/// The files of the node's devices, parted into those that a share may open and the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceFiles {
    pub allowed: Vec<String>,
    pub denied: Vec<String>,
}

impl Machine {
    pub fn new(topology: &Topology, hardware: Hardware) -> Self {
        Self { threads: topology.threads_for(&hardware), memory_nodes: topology.memory_nodes.clone(), hardware }
    }

    /// The places in `threads` that the scheduler's CPUs stand for. A CPU may be a whole core or socket.
    pub fn places_of(&self, cpus: &IndexSet) -> IndexSet {
        let (count, each) = (self.threads.len() as u32, (self.threads.len() as u32 / self.hardware.cpus.max(1)).max(1));
        // A job may be older than a configuration with fewer CPUs.
        cpus.iter().flat_map(|cpu| cpu * each..(cpu + 1) * each).filter_map(|place| place.checked_rem(count)).collect()
    }

    /// The kernel's numbers for places in `threads`.
    pub fn numbers(&self, places: &IndexSet) -> IndexSet {
        places.iter().map(|place| self.threads[place as usize].number).collect()
    }

    /// A CPU whose own NUMA node has no memory is as near to one as to another.
    pub fn memory_near(&self, places: &IndexSet) -> IndexSet {
        let domains: IndexSet = places.iter().map(|place| self.threads[place as usize].domain).collect();
        let local = domains.intersection(&self.memory_nodes);
        if local.is_empty() { self.memory_nodes.clone() } else { local }
    }

    pub fn kernel_cpus(&self, share: &NodeShare) -> KernelCpus {
        let places = self.places_of(&share.cpus);
        KernelCpus { cpus: self.numbers(&places), memory_nodes: self.memory_near(&places) }
    }

    /// The NUMA nodes of a job that a cpuset confines. The scheduler counts memory for the whole node, so a job is kept to
    /// those of its CPUs only if it has no more than those CPUs' part of it: otherwise it could run out below its limit.
    pub fn confined_memory(&self, job: &NodeShare) -> IndexSet {
        let fair_part =
            self.hardware.memory.0.saturating_mul(job.cpus.len().into()) / u64::from(self.hardware.cpus.max(1));
        if (1..=fair_part).contains(&job.memory.0) {
            self.kernel_cpus(job).memory_nodes
        } else {
            self.memory_nodes.clone()
        }
    }

    /// A file that several devices have in common, as a card's MIG instances do, goes with any one of them.
    pub fn device_files(&self, share: &NodeShare) -> DeviceFiles {
        let allowed: BTreeSet<_> = self.hardware.devices_of(share).flat_map(|device| device.files.clone()).collect();
        let all: BTreeSet<_> = self.hardware.devices.iter().flat_map(|device| device.files.clone()).collect();
        DeviceFiles { denied: all.difference(&allowed).cloned().collect(), allowed: allowed.into_iter().collect() }
    }
}
