//! The CPUs of each task, as a pure function of the machine, the step's share of it and the rule.
//!
//! Sets here hold thread indexes (see [`crate::machine`]). Only a user's map or mask has the
//! kernel's numbers.

use slalom_model::{
    BindUnit, CpuDistribution, IndexSet, TaskCpuLayout, rounded_down, rounded_up, thinned,
};
use slalom_protocol::step::binding::{CpuKind, List};

use super::verbose::mask;
use crate::machine::Machine;

/// A step's part of one node.
pub struct Layout<'a> {
    pub machine: &'a Machine,
    pub threads: IndexSet,
    pub task_count: u32,
    pub spacing: TaskCpuLayout,
}

impl Layout<'_> {
    /// In threads, like the next.
    fn core_size(&self) -> u32 {
        self.machine.hardware.threads_per_core.max(1)
    }

    fn socket_size(&self) -> u32 {
        self.machine.hardware.cores_per_socket.max(1) * self.core_size()
    }

    fn numa_node(&self, thread: u32) -> u32 {
        self.machine.threads[thread as usize].numa_node
    }

    /// The unit that the options about threads and cores imply.
    pub fn implied_unit(&self, is_hinted: bool) -> Option<BindUnit> {
        let spacing = &self.spacing;
        if spacing.tasks_per_core == Some(1) && spacing.threads_per_core.is_none() {
            Some(BindUnit::Cores)
        } else if spacing.tasks_per_core.is_some()
            || spacing.threads_per_core.is_some()
            || is_hinted
        {
            Some(BindUnit::Threads)
        } else {
            None
        }
    }

    /// Automatic binding: the unit of which the step has exactly as many as its tasks have CPUs.
    pub fn matching_unit(&self) -> Option<BindUnit> {
        let wanted = u64::from(self.task_count) * u64::from(self.spacing.cpus_per_task);
        let matches = |size: u32| {
            wanted * u64::from(size) == u64::from(self.threads.len())
                && rounded_down(&self.threads, size) == self.threads
        };
        // Several CPUs of a task are not several sockets, unless those are no larger than cores.
        if self.spacing.cpus_per_task == 1 && matches(self.socket_size()) {
            Some(BindUnit::Sockets)
        } else if matches(self.core_size()) {
            Some(BindUnit::Cores)
        } else if matches(1) {
            Some(BindUnit::Threads)
        } else {
            None
        }
    }

    /// One set for each task, none of them empty or outside the step's threads.
    pub fn bind(&self, kind: &CpuKind) -> Result<Vec<IndexSet>, String> {
        let step_numbers = self.machine.kernel_numbers(&self.threads);
        let step_nodes = self.machine.numa_nodes_of(&self.threads);
        let with_numbers = |numbers: &IndexSet| -> IndexSet {
            let is_named =
                |thread: &u32| numbers.contains(self.machine.threads[*thread as usize].number);
            self.threads.iter().filter(is_named).collect()
        };
        let in_nodes = |nodes: &IndexSet| self.in_numa_nodes(&self.threads, nodes);
        Ok(match kind {
            CpuKind::Unit(unit) => self.bind_to(*unit),
            CpuKind::Rank => self
                .one_each(&step_numbers)
                .iter()
                .map(with_numbers)
                .collect(),
            CpuKind::DomainRank => self.one_each(&step_nodes).iter().map(in_nodes).collect(),
            CpuKind::Cpus(list) => self
                .listed(list, &step_numbers, "CPUs")?
                .iter()
                .map(with_numbers)
                .collect(),
            CpuKind::Domains(list) => self
                .listed(list, &step_nodes, "NUMA nodes")?
                .iter()
                .map(in_nodes)
                .collect(),
        })
    }

    /// Those of `threads` that are in one of `nodes`.
    fn in_numa_nodes(&self, threads: &IndexSet, nodes: &IndexSet) -> IndexSet {
        threads
            .iter()
            .filter(|thread| nodes.contains(self.numa_node(*thread)))
            .collect()
    }

    /// Gives each task the next member of `all`, starting again after the last.
    fn one_each(&self, all: &IndexSet) -> Vec<IndexSet> {
        let members = all.iter().cycle().take(self.task_count as usize);
        members.map(|member| (member..member + 1).into()).collect()
    }

    /// Each task's item of a map or a list of masks. It fails for one that is empty or not within
    /// `allowed`.
    fn listed(&self, list: &List, allowed: &IndexSet, what: &str) -> Result<Vec<IndexSet>, String> {
        let sets: Vec<IndexSet> = list
            .for_tasks()
            .take(self.task_count as usize)
            .cloned()
            .collect();
        for (task, set) in sets.iter().enumerate() {
            if set.is_empty() || !set.difference(allowed).is_empty() {
                return Err(format!(
                    "CPU binding outside of job step allocation, allocated CPUs are: {}. \
                     Unable to satisfy cpu bind request: task {task} asks for {what} [{set}], \
                     and the step has [{allowed}]",
                    mask(&self.machine.kernel_numbers(&self.threads)),
                ));
            }
        }
        Ok(sets)
    }

    /// Deals the CPUs to the tasks as the scheduler does, and then widens each task's to whole
    /// units.
    fn bind_to(&self, unit: BindUnit) -> Vec<IndexSet> {
        let core_size = self.core_size();
        let socket_size = self.socket_size();
        // Where a CPU is a whole core, a task that asks for one gets all its threads.
        let cpu_size = self.machine.threads_per_cpu();
        let mut spacing = self.spacing;
        let allowed = thinned(
            &self.threads,
            core_size,
            spacing.threads_per_core.unwrap_or(core_size).max(1),
        );
        // Each CPU is dealt as its first thread.
        let cpus = thinned(&self.threads, cpu_size, 1);
        let mut threads_per_core = spacing.working_threads(core_size);
        if unit == BindUnit::Cores {
            // Tasks share cores only if they must.
            let wanted = self.task_count.saturating_mul(spacing.cpus_per_task);
            threads_per_core = (1..threads_per_core)
                .find(|each| thinned(&cpus, core_size, *each).len() >= wanted)
                .unwrap_or(threads_per_core);
            spacing.over_cores = spacing.over_cores.or(Some(CpuDistribution::Cyclic));
        }
        // When binding to NUMA nodes, each of them counts as a socket.
        let socket_of = |thread| {
            (
                thread / socket_size,
                (unit == BindUnit::Domains).then(|| self.numa_node(thread)),
            )
        };
        let dealt = spacing.deal(
            &thinned(&cpus, core_size, threads_per_core),
            self.task_count,
            core_size,
            socket_of,
        );
        let widen = |task: &IndexSet| match unit {
            BindUnit::None => self.threads.clone(),
            BindUnit::Threads => task.clone(),
            BindUnit::Cores => rounded_up(task, core_size.max(cpu_size)).intersection(&allowed),
            BindUnit::Sockets => rounded_up(task, socket_size).intersection(&allowed),
            BindUnit::Domains => self.in_numa_nodes(&allowed, &self.machine.numa_nodes_of(task)),
        };
        dealt.iter().map(widen).collect()
    }
}
