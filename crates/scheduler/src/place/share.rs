//! What some of a job's tasks take from one node.

use slalom_config::AllocationUnit;
use slalom_model::{
    Capacity, GresRequest, IndexSet, Megabytes, MemoryRequest, NodeShare, Oversubscribe, Sharing, gpus_in,
};

use super::Demand;
use crate::capacity::Arithmetic;
use crate::inventory::Slot;

/// The CPUs of the cores or sockets that are wholly in `cpus`.
fn whole_units(cpus: &IndexSet, unit: u32) -> IndexSet {
    let rounded = cpus.ranges().map(|range| range.start.next_multiple_of(unit)..range.end / unit * unit);
    rounded.filter(|range| !range.is_empty()).fold(IndexSet::default(), |all, range| all.union(&range.into()))
}

impl Demand<'_> {
    pub fn max_memory_per_node(&self) -> Option<Megabytes> {
        match self.partition.max_memory.or(self.policy.max_memory) {
            Some(MemoryRequest::PerNode(most @ Megabytes(1..))) => Some(most),
            _ => None,
        }
    }

    pub fn takes_whole_nodes(&self) -> bool {
        self.resources.sharing == Sharing::Exclusive
            || self.partition.oversubscribe == Oversubscribe::Exclusive
            || self.policy.allocation_unit == AllocationUnit::Node
    }

    /// `per_job` is this node's part of each resource that is counted for the whole job.
    pub fn share(&self, slot: &Slot, offer: &Capacity, tasks: u32, per_job: &[u64]) -> Option<NodeShare> {
        let wanted = self.resources;
        let times =
            |gres: &GresRequest, times: u64| GresRequest { count: gres.count.saturating_mul(times), ..gres.clone() };
        let gres: Vec<GresRequest> = (wanted.gres_per_node.iter().cloned())
            .chain(wanted.gres_per_task.iter().map(|gres| times(gres, tasks.into())))
            .chain(wanted.gres_per_socket.iter().map(|gres| times(gres, wanted.sockets_per_node.unwrap_or(1).into())))
            .chain(
                self.gres_per_job
                    .iter()
                    .zip(per_job)
                    .map(|(gres, count)| GresRequest { count: *count, ..gres.clone() }),
            )
            .collect();
        let gpus = gpus_in(&gres);
        let (mut cpus, mut working_cpus) = self.pick_cpus(slot, offer, tasks, gpus)?;
        let mut gres = offer.pick_gres(&gres)?;
        if self.takes_whole_nodes() {
            if offer.cpus.len() < slot.total.cpus.len() {
                return None;
            }
            (cpus, working_cpus) = (offer.cpus.clone(), offer.cpus.len());
            gres = offer.gres.iter().filter(|gres| gres.count > 0).cloned().collect();
        }
        if let Some(most) = self.partition.max_cpus_per_node {
            // The offer may count on some of the partition's jobs having ended.
            let held = slot.cpus_by_partition.get(&self.partition.name).map(|held| held.difference(&offer.cpus));
            if cpus.len() + held.map_or(0, |held| held.len()) > most {
                return None;
            }
        }
        let all = slot.total.memory.min(self.max_memory_per_node().unwrap_or(Megabytes::MAX));
        let memory = match wanted.memory {
            None if !self.policy.memory_is_consumable => Megabytes(0),
            None | Some(MemoryRequest::PerNode(Megabytes(0)) | MemoryRequest::PerCpu(Megabytes(0))) => all,
            Some(MemoryRequest::PerNode(size)) => size,
            Some(MemoryRequest::PerCpu(size)) => Megabytes(size.0.saturating_mul(working_cpus.into())),
            Some(MemoryRequest::PerGpu(size)) => Megabytes(size.0.saturating_mul(gpus)),
        };
        // A default must not be what keeps a job off a node.
        let memory = if wanted.memory_is_default { memory.min(all) } else { memory };
        let has_room = memory <= all && (memory <= offer.memory || !self.policy.memory_is_consumable);
        has_room.then(|| NodeShare { node: slot.node.spec.name.clone(), cpus, memory, gres, tasks })
    }

    /// The CPUs to allocate, and how many of them the job may run on.
    fn pick_cpus(&self, slot: &Slot, offer: &Capacity, tasks: u32, gpus: u64) -> Option<(IndexSet, u32)> {
        let (wanted, hardware) = (self.resources, &slot.node.spec.hardware);
        let cpus_per_task = wanted.cpus_per_task.unwrap_or(1).max(1);
        let needed = (if wanted.overcommit { 1 } else { tasks })
            .checked_mul(cpus_per_task)?
            .max(u32::try_from(gpus).ok()?.checked_mul(self.cpus_per_gpu().unwrap_or(0))?)
            .max(wanted.min_cpus_per_node.unwrap_or(1));
        // A node may be configured with one CPU for each core, whatever threads it has.
        let threads = (hardware.cpus / hardware.sockets.saturating_mul(hardware.cores_per_socket).max(1)).max(1);
        let tasks_per_core = wanted.tasks_per_core.or(self.policy.one_task_per_core.then_some(1));
        let working_threads = threads
            .min(wanted.threads_per_core.unwrap_or(threads))
            .min(tasks_per_core.map_or(threads, |each| each.saturating_mul(cpus_per_task)))
            .max(1);
        let unit = match self.policy.allocation_unit {
            AllocationUnit::Socket => (hardware.cpus / hardware.sockets.max(1)).max(1),
            AllocationUnit::Cpu if working_threads == threads => 1,
            AllocationUnit::Cpu | AllocationUnit::Core | AllocationUnit::Node => threads,
        };
        let count =
            if working_threads == threads { needed } else { needed.div_ceil(working_threads).checked_mul(threads)? };
        let count = count.checked_next_multiple_of(unit)?;
        let cpus = if unit == 1 { offer.cpus.first_n(count) } else { whole_units(&offer.cpus, unit).first_n(count) };
        let working =
            if wanted.threads_per_core.is_some() && unit > 1 { count / threads * working_threads } else { count };
        (cpus.len() == count).then_some((cpus, working))
    }
}
