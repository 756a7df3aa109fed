//! What some of a job's tasks take from one node: how many CPUs, how much memory, which devices.

use slalom_config::AllocationUnit;
use slalom_model::{
    Capacity, CpuDistribution, Distribution, GPU, GresRequest, GresShare, Hardware, IndexSet,
    Megabytes, MemoryRequest, NodeShare, Oversubscribe, Sharing, gpus_in, rounded_down, rounded_up,
};

use super::Demand;
use super::capacity::{including, scaled};
use super::devices::{DeviceNeed, GpusPerSocket, without_conflicting_gpus};
use super::socket_limit::within_socket_limit;
use super::sockets::{CpuNeed, Nearness};
use crate::nodes::NodeState;

/// How carefully CPUs and devices are chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Care {
    /// The share is made only to see whether it fits, so the lowest numbers will do.
    Any,
    /// The share may be used, so sockets and the nearness of devices count.
    Best,
}

impl Demand<'_> {
    /// `MaxMemPerNode`, of the partition or else of the cluster.
    pub fn max_memory_per_node(&self) -> Option<Megabytes> {
        match self.partition.max_memory.or(self.policy.max_memory) {
            Some(MemoryRequest::PerNode(most @ Megabytes(1..))) => Some(most),
            _ => None,
        }
    }

    pub(super) fn takes_whole_nodes(&self) -> bool {
        self.resources.sharing == Sharing::Exclusive
            || self.partition.oversubscribe == Oversubscribe::Exclusive
            || self.policy.allocation_unit == AllocationUnit::Node
    }

    /// The fewest CPUs in any share of the node, given that the whole job has at least `job_cpus`.
    pub fn least_cpus_on(&self, node: &NodeState, job_cpus: u64) -> u64 {
        if self.takes_whole_nodes() {
            node.total.cpus.len().into()
        } else if self.max_nodes == 1 {
            job_cpus
        } else if self.resources.overcommit {
            1
        } else {
            self.resources.cpus_per_task.unwrap_or(1).into()
        }
    }

    /// What that many tasks would take out of the node's offer, if it is enough.
    ///
    /// `job_gres_counts` is this node's part of each of [`Demand::gres_per_job`].
    pub(super) fn share(
        &self,
        node: &NodeState,
        offer: &Capacity,
        tasks: u32,
        job_gres_counts: &[u64],
        care: Care,
    ) -> Option<NodeShare> {
        let offer = &*within_socket_limit(self.partition, node, offer);
        let hardware = &node.node.spec.hardware;
        let mut wanted_gres = self.gres_on_one_node(tasks, job_gres_counts)?;
        let mut need = self.cpu_need(hardware, tasks, gpus_in(&wanted_gres))?;
        if let Some(for_sockets) = self.gres_for_more_sockets(&need) {
            wanted_gres = including(for_sockets, wanted_gres)?;
            need = self.cpu_need(hardware, tasks, gpus_in(&wanted_gres))?;
        }
        let mut gpus = gpus_in(&wanted_gres);
        let task_cpus = self.task_cpus(need.hardware);
        let (mut cpus, mut gres) = if let Some(cpus) = &task_cpus {
            let for_tasks = Capacity {
                cpus: cpus.clone(),
                ..offer.clone()
            };
            self.pick_cpus_and_devices(&need, &for_tasks, &wanted_gres, care)?
        } else if self.takes_uneven_sockets(need.hardware) {
            self.pick_uneven_sockets(&need, offer, &wanted_gres, care)?
        } else {
            self.pick_cpus_and_devices(&need, offer, &wanted_gres, care)?
        };

        if self.takes_whole_nodes() {
            if offer.cpus.len() < node.total.cpus.len() {
                return None;
            }
            cpus = offer.cpus.clone();
            gres = offer.gres.clone();
            gres.retain(|gres| gres.count > 0);
            let all_gpus = gres.iter().filter(|gres| gres.name == GPU);
            gpus = all_gpus.map(|gres| gres.count).sum();
        }
        if self.exceeds_max_cpus_per_node(node, offer, &cpus) {
            return None;
        }
        let for_tasks = task_cpus.as_ref().unwrap_or(&cpus);
        let idle_threads = self.idle_threads(need.hardware, for_tasks);
        let memory = self.memory_on(node, offer, for_tasks.len() - idle_threads, gpus)?;
        Some(NodeShare {
            node: node.node.spec.name.clone(),
            cpus,
            memory,
            gres,
            tasks,
            switches: None,
            idle_threads: (idle_threads > 0).then_some(idle_threads),
            task_cpus,
        })
    }

    /// The CPUs of such a node that `--core-spec` or `--thread-spec` leaves for tasks, if given.
    pub(super) fn task_cpus(&self, hardware: &Hardware) -> Option<IndexSet> {
        let wanted = self.resources.specialization?;
        Some(hardware.cpus_left_by(wanted, self.policy.specializes_first_cores))
    }

    pub(super) fn cpus_per_task(&self) -> u32 {
        self.resources.cpus_per_task.unwrap_or(1).max(1)
    }

    /// How many of each core's CPUs the tasks run on.
    pub(super) fn working_threads(&self, hardware: &Hardware) -> u32 {
        let wanted = self.resources;
        let threads = hardware.cpus_per_core();
        let tasks_per_core = wanted
            .tasks_per_core
            .or(self.policy.one_task_per_core.then_some(1));
        // Tasks that divide the CPUs of their GPUs among them can use all of a core.
        let divides_cpus = wanted.cpus_per_gpu.is_some() && wanted.tasks.is_some();
        let for_tasks = match tasks_per_core {
            Some(each) if !divides_cpus => each.saturating_mul(self.cpus_per_task()),
            _ => threads,
        };
        threads
            .min(wanted.threads_per_core.unwrap_or(threads))
            .min(for_tasks)
            .max(1)
    }

    /// How many of `cpus` the job may not use, because of `--threads-per-core`.
    fn idle_threads(&self, hardware: &Hardware, cpus: &IndexSet) -> u32 {
        let threads = hardware.cpus_per_core();
        let allowed = self.resources.threads_per_core.unwrap_or(threads).max(1);
        cpus.len() / threads * threads.saturating_sub(allowed)
    }

    /// The working CPUs that a task takes. Under `--ntasks-per-core=1` those are whole cores.
    pub(super) fn cpus_for_task(&self, hardware: &Hardware) -> u32 {
        let cpus = self.cpus_per_task();
        if self.resources.tasks_per_core != Some(1) {
            return cpus;
        }
        let rounded = cpus.checked_next_multiple_of(self.working_threads(hardware));
        rounded.unwrap_or(cpus)
    }

    /// For how many tasks CPUs are taken on a node that runs `tasks`.
    ///
    /// As in Slurm, every node gives CPUs for all of `--ntasks-per-node`, even if `--ntasks` leaves
    /// it fewer. But a node need not have room for more tasks than the whole job has.
    fn tasks_with_cpus(&self, hardware: &Hardware, tasks: u32) -> u32 {
        if self.resources.overcommit {
            return 1;
        }
        let Some(each) = self.resources.tasks_per_node else {
            return tasks;
        };
        let cores = hardware.effective_cpu_count() / hardware.cpus_per_core();
        let most_tasks = cores * self.working_threads(hardware) / self.cpus_for_task(hardware);
        if each > most_tasks && self.tasks.is_some_and(|total| total < each) {
            return tasks;
        }
        each.max(tasks)
    }

    fn gres_on_one_node(&self, tasks: u32, job_gres_counts: &[u64]) -> Option<Vec<GresRequest>> {
        let for_tasks = scaled(&self.resources.gres_per_task, tasks);
        let mut wanted = including(self.gres_per_node.clone(), for_tasks)?;
        for (gres, count) in self.gres_per_job.iter().zip(job_gres_counts) {
            wanted.push(GresRequest {
                count: *count,
                ..gres.clone()
            });
        }
        Some(wanted)
    }

    /// `--gpus-per-socket` holds for each socket that the CPUs take, if those are more than
    /// `--sockets-per-node` and no other option counts the GPUs.
    fn gres_for_more_sockets(&self, need: &CpuNeed) -> Option<Vec<GresRequest>> {
        let resources = self.resources;
        let per_socket = &resources.gres_per_socket;
        if per_socket.is_empty() || resources.all_gres().count() > per_socket.len() {
            return None;
        }
        let sockets = need.count.div_ceil(need.hardware.cpus_per_socket().max(1));
        (sockets > resources.sockets_per_node.unwrap_or(1)).then(|| scaled(per_socket, sockets))
    }

    /// Whether the partition's jobs would then hold more of the node than `MaxCPUsPerNode`.
    fn exceeds_max_cpus_per_node(
        &self,
        node: &NodeState,
        offer: &Capacity,
        cpus: &IndexSet,
    ) -> bool {
        let Some(most) = self.partition.max_cpus_per_node else {
            return false;
        };
        // The offer may count on some of the partition's jobs having ended.
        let still_held = match node.cpus_by_partition.get(&self.partition.name) {
            Some(held) => held.difference(&offer.cpus).len(),
            None => 0,
        };
        cpus.len() + still_held > most
    }

    /// The memory that goes with those CPUs and GPUs. `None` if the node cannot give that much.
    fn memory_on(
        &self,
        node: &NodeState,
        offer: &Capacity,
        working_cpus: u32,
        gpus: u64,
    ) -> Option<Megabytes> {
        let allowed = self.max_memory_per_node().unwrap_or(Megabytes::MAX);
        let most = node.total.memory.min(allowed);
        let mut memory = match self.resources.memory {
            None if !self.policy.memory_is_consumable => Megabytes(0),
            None
            | Some(MemoryRequest::PerNode(Megabytes(0)) | MemoryRequest::PerCpu(Megabytes(0))) => {
                most
            }
            Some(MemoryRequest::PerNode(size)) => size,
            Some(MemoryRequest::PerCpu(size)) => {
                Megabytes(size.0.saturating_mul(working_cpus.into()))
            }
            Some(MemoryRequest::PerGpu(size)) => Megabytes(size.0.saturating_mul(gpus)),
        };
        // A default must not be what keeps a job off a node.
        if self.resources.memory_is_default {
            memory = memory.min(most);
        }
        let is_offered = memory <= offer.memory || !self.policy.memory_is_consumable;
        (memory <= most && is_offered).then_some(memory)
    }

    /// Whether jobs get whole sockets, which specialized cores may leave with different sizes.
    fn takes_uneven_sockets(&self, hardware: &Hardware) -> bool {
        self.policy.allocation_unit == AllocationUnit::Socket
            && !hardware.specialized_cpus.is_empty()
    }

    /// Picks cores among the sockets that no job uses, and then takes the rest of their sockets.
    fn pick_uneven_sockets(
        &self,
        need: &CpuNeed,
        offer: &Capacity,
        wanted_gres: &[GresRequest],
        care: Care,
    ) -> Option<(IndexSet, Vec<GresShare>)> {
        let socket_size = need.hardware.cpus_per_socket();
        let unused = offer.cpus.union(&need.hardware.specialized_cpus);
        let offer = Capacity {
            cpus: rounded_down(&unused, socket_size).intersection(&offer.cpus),
            ..offer.clone()
        };
        let (cores, gres) = self.pick_cpus_and_devices(need, &offer, wanted_gres, care)?;
        Some((
            rounded_up(&cores, socket_size).intersection(&offer.cpus),
            gres,
        ))
    }

    fn pick_cpus_and_devices(
        &self,
        need: &CpuNeed,
        offer: &Capacity,
        wanted_gres: &[GresRequest],
        care: Care,
    ) -> Option<(IndexSet, Vec<GresShare>)> {
        let whole_units;
        let free_cpus = if need.unit > 1 {
            whole_units = rounded_down(&offer.cpus, need.unit);
            &whole_units
        } else {
            &offer.cpus
        };
        if free_cpus.len() < need.count {
            return None;
        }
        let minds_sockets = care == Care::Best || need.tasks_per_socket.is_some();
        let cpus_alone = || {
            if minds_sockets && !need.is_indifferent() {
                need.pick(free_cpus, &[], Nearness::Preferred)
            } else {
                Some(free_cpus.first_n(need.count))
            }
        };
        if wanted_gres.is_empty() {
            return Some((cpus_alone()?, Vec::new()));
        }

        let resources = self.resources;
        let one_task_per_gpu = resources
            .one_task_per_gpu
            .unwrap_or(self.policy.one_task_per_gpu);
        let has_separate_tasks = one_task_per_gpu && !resources.gres_per_task.is_empty();
        let devices = DeviceNeed {
            hardware: need.hardware,
            policy: self.policy,
            wanted: wanted_gres,
            spans_gpus: self.policy.shards_span_gpus,
            separate_tasks: has_separate_tasks.then_some(need.tasks),
        };
        let free_gres = without_conflicting_gpus(need.hardware, &offer.gres);

        let per_socket = GpusPerSocket::of(resources);
        let must_be_near = resources
            .cpus_near_gpus
            .unwrap_or(self.policy.cpus_near_gpus);
        let prefers_near = minds_sockets && resources.cpus_near_gpus != Some(false);
        let minds_nearness = must_be_near || prefers_near || per_socket.is_some();
        if !minds_nearness || self.takes_whole_nodes() || !devices.has_affinity() {
            return Some((cpus_alone()?, devices.pick(&free_gres)?));
        }
        let nearness = if must_be_near {
            Nearness::Required
        } else {
            Nearness::Preferred
        };
        devices.pick_with_cpus(&free_gres, need, free_cpus, per_socket, nearness)
    }

    /// How many CPUs those tasks and GPUs need on such a node. `None` if the count overflows.
    fn cpu_need<'h>(&self, hardware: &'h Hardware, tasks: u32, gpus: u64) -> Option<CpuNeed<'h>> {
        let wanted = self.resources;
        let cpus_per_task = self.cpus_per_task();
        let tasks_with_cpus = self.tasks_with_cpus(hardware, tasks);
        let for_tasks = tasks_with_cpus.checked_mul(self.cpus_for_task(hardware))?;
        let for_gpus = u32::try_from(gpus).ok()?.checked_mul(self.cpus_per_gpu())?;
        let working_cpus = for_tasks
            .max(for_gpus)
            .max(wanted.min_cpus_per_node.unwrap_or(1));

        let threads = hardware.cpus_per_core();
        let working_threads = self.working_threads(hardware);
        // A job that specializes cores has the whole node, so its tasks may use whatever is left.
        let allocation_unit = match wanted.specialization {
            Some(_) => AllocationUnit::Cpu,
            None => self.policy.allocation_unit,
        };
        let unit = match allocation_unit {
            AllocationUnit::Socket if self.takes_uneven_sockets(hardware) => threads,
            AllocationUnit::Socket => hardware.cpus_per_socket(),
            AllocationUnit::Cpu if working_threads == threads => 1,
            AllocationUnit::Cpu | AllocationUnit::Core | AllocationUnit::Node => threads,
        };

        let counts_only_cpus = self.policy.allocation_unit == AllocationUnit::Cpu;
        let is_cyclic = match wanted.over_sockets {
            Some(dealing) => dealing != CpuDistribution::Block,
            None => !self.policy.fills_sockets && !counts_only_cpus,
        };
        let is_plane = matches!(wanted.distribution, Some(Distribution::Plane(_)));
        let keeps_together = is_plane || wanted.tasks_per_node.is_some() || for_gpus > for_tasks;
        let mut need = CpuNeed {
            hardware,
            unit,
            count: 0,
            tasks,
            cpus_per_task,
            working_threads,
            tasks_per_socket: None,
            // As in Slurm, tasks of one CPU take the sockets in turn, and the CPUs of wider tasks
            // are kept together.
            spreads: is_cyclic
                && cpus_per_task == 1
                && !keeps_together
                && !self.takes_uneven_sockets(hardware),
        };
        need.count = need.allocated_for(working_cpus)?;
        if wanted.tasks_per_socket.is_some() && !wanted.overcommit && need.task_fits_in_a_socket() {
            need.tasks_per_socket = wanted.tasks_per_socket;
        }
        Some(need)
    }
}
