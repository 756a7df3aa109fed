//! What some of a job's tasks take from one node.

use slalom_config::AllocationUnit;
use slalom_model::{
    Capacity, Dealing, GresRequest, GresShare, Hardware, IndexSet, Megabytes, MemoryRequest,
    NodeShare, Oversubscribe, Sharing, gpus_in, rounded_down,
};

use super::Demand;
use super::devices::{DeviceNeed, unshared};
use super::sockets::CpuNeed;
use crate::nodes::NodeState;
use crate::placement::capacity::{including, scaled};

/// Most shares are made only to see whether they fit, and then the lowest CPUs and devices will do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Care {
    Any,
    Best,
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

    /// No share of the node has fewer, given that the whole job has at least `in_all`.
    pub fn least_cpus_on(&self, slot: &NodeState, in_all: u64) -> u64 {
        match self
            .resources
            .cpus_per_task
            .filter(|_| !self.resources.overcommit)
        {
            _ if self.takes_whole_nodes() => slot.total.cpus.len().into(),
            _ if self.max_nodes == 1 => in_all,
            each => each.unwrap_or(1).into(),
        }
    }

    /// `per_job` is this node's part of each resource that is counted for the whole job.
    pub fn share(
        &self,
        slot: &NodeState,
        offer: &Capacity,
        tasks: u32,
        per_job: &[u64],
        care: Care,
    ) -> Option<NodeShare> {
        let wanted = self.resources;
        let mut gres = including(
            self.gres_per_node.clone(),
            scaled(&wanted.gres_per_task, tasks),
        )?;
        let per_job = self.gres_per_job.iter().zip(per_job);
        gres.extend(per_job.map(|(gres, count)| GresRequest {
            count: *count,
            ..gres.clone()
        }));
        let gpus = gpus_in(&gres);
        let need = self.cpu_need(&slot.node.spec.hardware, tasks, gpus)?;
        let (mut cpus, mut gres) = self.pick(&need, offer, &gres, care)?;
        let mut working_cpus = match wanted.threads_per_core.is_some() && need.unit > 1 {
            true => cpus.len() / need.hardware.cpus_per_core() * need.working_threads,
            false => cpus.len(),
        };
        if self.takes_whole_nodes() {
            if offer.cpus.len() < slot.total.cpus.len() {
                return None;
            }
            (cpus, working_cpus) = (offer.cpus.clone(), offer.cpus.len());
            gres = offer
                .gres
                .iter()
                .filter(|gres| gres.count > 0)
                .cloned()
                .collect();
        }
        if let Some(most) = self.partition.max_cpus_per_node {
            // The offer may count on some of the partition's jobs having ended.
            let held = slot
                .cpus_by_partition
                .get(&self.partition.name)
                .map(|held| held.difference(&offer.cpus));
            if cpus.len() + held.map_or(0, |held| held.len()) > most {
                return None;
            }
        }
        let all = slot
            .total
            .memory
            .min(self.max_memory_per_node().unwrap_or(Megabytes::MAX));
        let memory = match wanted.memory {
            None if !self.policy.memory_is_consumable => Megabytes(0),
            None
            | Some(MemoryRequest::PerNode(Megabytes(0)) | MemoryRequest::PerCpu(Megabytes(0))) => {
                all
            }
            Some(MemoryRequest::PerNode(size)) => size,
            Some(MemoryRequest::PerCpu(size)) => {
                Megabytes(size.0.saturating_mul(working_cpus.into()))
            }
            Some(MemoryRequest::PerGpu(size)) => Megabytes(size.0.saturating_mul(gpus)),
        };
        // A default must not be what keeps a job off a node.
        let memory = if wanted.memory_is_default {
            memory.min(all)
        } else {
            memory
        };
        let has_room =
            memory <= all && (memory <= offer.memory || !self.policy.memory_is_consumable);
        has_room.then(|| NodeShare {
            node: slot.node.spec.name.clone(),
            cpus,
            memory,
            gres,
            tasks,
            switches: None,
        })
    }

    fn pick(
        &self,
        need: &CpuNeed,
        offer: &Capacity,
        wanted: &[GresRequest],
        care: Care,
    ) -> Option<(IndexSet, Vec<GresShare>)> {
        let (resources, policy, hardware) = (self.resources, self.policy, need.hardware);
        let whole_units = (need.unit > 1).then(|| rounded_down(&offer.cpus, need.unit));
        let free = Some(whole_units.as_ref().unwrap_or(&offer.cpus))
            .filter(|free| free.len() >= need.count)?;
        let is_choosy = care == Care::Best || need.tasks_per_socket.is_some();
        let cpus = || match is_choosy && !need.is_indifferent() {
            true => need.pick(free, &[], false),
            false => Some(free.first_n(need.count)),
        };
        if wanted.is_empty() {
            return Some((cpus()?, Vec::new()));
        }
        let is_separate = resources
            .one_task_per_gpu
            .unwrap_or(policy.one_task_per_gpu)
            && !resources.gres_per_task.is_empty();
        let separate_tasks = is_separate.then_some(need.tasks);
        let devices = DeviceNeed {
            hardware,
            policy,
            wanted,
            spans_gpus: policy.shards_span_gpus,
            separate_tasks,
        };
        let offered = unshared(hardware, &offer.gres);
        let insists = resources
            .cpus_near_gpus
            .or(policy.cpus_near_gpus.then_some(true));
        let per_socket = Some(&resources.gres_per_socket[..]).filter(|each| !each.is_empty());
        let per_socket = per_socket.map(|each| (each, resources.sockets_per_node.unwrap_or(1)));
        let is_choosy = insists.unwrap_or(is_choosy) || per_socket.is_some();
        match is_choosy && !self.takes_whole_nodes() && devices.has_affinity() {
            true => {
                devices.pick_with_cpus(&offered, (need, free), per_socket, insists == Some(true))
            }
            false => Some((cpus()?, devices.pick(&offered)?)),
        }
    }

    fn cpu_need<'h>(&self, hardware: &'h Hardware, tasks: u32, gpus: u64) -> Option<CpuNeed<'h>> {
        let (wanted, threads) = (self.resources, hardware.cpus_per_core());
        let cpus_per_task = wanted.cpus_per_task.unwrap_or(1).max(1);
        let needed = (if wanted.overcommit { 1 } else { tasks })
            .checked_mul(cpus_per_task)?
            .max(
                u32::try_from(gpus)
                    .ok()?
                    .checked_mul(self.cpus_per_gpu().unwrap_or(0))?,
            )
            .max(wanted.min_cpus_per_node.unwrap_or(1));
        let tasks_per_core = wanted
            .tasks_per_core
            .or(self.policy.one_task_per_core.then_some(1));
        let working_threads = threads
            .min(wanted.threads_per_core.unwrap_or(threads))
            .min(tasks_per_core.map_or(threads, |each| each.saturating_mul(cpus_per_task)))
            .max(1);
        let unit = match self.policy.allocation_unit {
            AllocationUnit::Socket => hardware.cpus_per_socket(),
            AllocationUnit::Cpu if working_threads == threads => 1,
            AllocationUnit::Cpu | AllocationUnit::Core | AllocationUnit::Node => threads,
        };
        let is_dealt = wanted
            .over_sockets
            .map_or(!self.policy.fills_sockets, |dealing| {
                dealing != Dealing::Block
            });
        // As in Slurm, tasks of one CPU take the sockets in turn, and the CPUs of wider ones are kept together.
        let spreads = is_dealt && cpus_per_task == 1 && needed == tasks;
        let mut need = CpuNeed {
            hardware,
            unit,
            count: 0,
            tasks,
            cpus_per_task,
            working_threads,
            tasks_per_socket: None,
            spreads,
        };
        need.count = need.allocated_for(needed)?;
        let fits_a_socket = |_: &u32| {
            need.allocated_for(cpus_per_task)
                .is_some_and(|one| one <= hardware.cpus_per_socket())
        };
        need.tasks_per_socket = wanted
            .tasks_per_socket
            .filter(|_| !wanted.overcommit)
            .filter(fits_a_socket);
        Some(need)
    }
}
