//! The CPUs of each task, as a pure function of the machine, the step's share of it and the options.
//!
//! Sets here hold places in [`Machine::threads`]. Only a map or a mask speaks in the kernel's numbers.

use slalom_model::{BindUnit, Dealing, IndexSet, Spacing, rounded_down, rounded_up, thinned};
use slalom_protocol::step::binding::{CpuKind, List};

use super::mask;
use crate::machine::Machine;

/// A step's part of one node.
pub struct Layout<'a> {
    pub machine: &'a Machine,
    pub places: IndexSet,
    pub tasks: u32,
    pub spacing: Spacing,
}

impl Layout<'_> {
    fn core_size(&self) -> u32 {
        self.machine.hardware.threads_per_core.max(1)
    }

    fn socket_size(&self) -> u32 {
        self.machine.hardware.cores_per_socket.max(1) * self.core_size()
    }

    /// Where a CPU is a whole core, a task that asks for one gets all its threads.
    fn cpu_size(&self) -> u32 {
        (self.machine.threads.len() as u32 / self.machine.hardware.cpus.max(1)).max(1)
    }

    fn numa_node(&self, place: u32) -> u32 {
        self.machine.threads[place as usize].numa_node
    }

    /// What the options about threads, cores and sockets imply.
    pub fn implied_unit(&self, is_hinted: bool) -> Option<BindUnit> {
        match self.spacing {
            Spacing {
                tasks_per_core: Some(1),
                threads_per_core: None,
                ..
            } => Some(BindUnit::Cores),
            Spacing {
                tasks_per_core: Some(_),
                ..
            }
            | Spacing {
                threads_per_core: Some(_),
                ..
            } => Some(BindUnit::Threads),
            _ if is_hinted => Some(BindUnit::Threads),
            Spacing {
                tasks_per_socket: Some(_),
                ..
            } => Some(BindUnit::Sockets),
            _ => None,
        }
    }

    /// The unit of which the step has exactly as many as its tasks have CPUs.
    pub fn matching_unit(&self) -> Option<BindUnit> {
        let wanted = u64::from(self.tasks) * u64::from(self.spacing.cpus_per_task);
        let matches = |size: u32| {
            wanted * u64::from(size) == u64::from(self.places.len())
                && rounded_down(&self.places, size) == self.places
        };
        // Several CPUs of a task are not several sockets, unless those are no larger than cores.
        let sockets =
            (self.spacing.cpus_per_task == 1).then_some((BindUnit::Sockets, self.socket_size()));
        let mut units = sockets
            .into_iter()
            .chain([(BindUnit::Cores, self.core_size()), (BindUnit::Threads, 1)]);
        units.find(|(_, size)| matches(*size)).map(|(unit, _)| unit)
    }

    /// One set for each task, none of them empty or outside the step's own.
    pub fn bind(&self, kind: &CpuKind) -> Result<Vec<IndexSet>, String> {
        let (tasks, machine) = (self.tasks as usize, self.machine);
        let having = |test: &dyn Fn(u32) -> bool| {
            self.places
                .iter()
                .filter(|place| test(*place))
                .collect::<IndexSet>()
        };
        let numbered = |numbers: &IndexSet| {
            having(&|place| numbers.contains(machine.threads[place as usize].number))
        };
        let in_domains =
            |domains: &IndexSet| having(&|place| domains.contains(self.numa_node(place)));
        let (numbers, domains) = (
            machine.kernel_numbers(&self.places),
            self.domains_of(&self.places),
        );
        let in_turn = |all: &IndexSet| {
            all.iter()
                .cycle()
                .take(tasks)
                .map(|one| (one..one + 1).into())
                .collect::<Vec<_>>()
        };
        let checked = |list: &List, own: &IndexSet, what: &str| {
            let sets: Vec<IndexSet> = list.for_tasks().take(tasks).cloned().collect();
            match sets
                .iter()
                .position(|set| set.is_empty() || !set.difference(own).is_empty())
            {
                Some(task) => Err(format!(
                    "CPU binding outside of job step allocation, allocated CPUs are: {}. \
                     Unable to satisfy cpu bind request: task {task} asks for {what} [{}], and the step has [{own}]",
                    mask(&numbers),
                    sets[task]
                )),
                None => Ok(sets),
            }
        };
        Ok(match kind {
            CpuKind::Unit(unit) => self.bind_to(*unit),
            CpuKind::Rank => in_turn(&numbers).iter().map(numbered).collect(),
            CpuKind::DomainRank => in_turn(&domains).iter().map(in_domains).collect(),
            CpuKind::Cpus(list) => checked(list, &numbers, "CPUs")?
                .iter()
                .map(numbered)
                .collect(),
            CpuKind::Domains(list) => checked(list, &domains, "NUMA nodes")?
                .iter()
                .map(in_domains)
                .collect(),
        })
    }

    fn domains_of(&self, places: &IndexSet) -> IndexSet {
        places.iter().map(|place| self.numa_node(place)).collect()
    }

    fn bind_to(&self, unit: BindUnit) -> Vec<IndexSet> {
        let (core_size, socket_size, cpu_size) =
            (self.core_size(), self.socket_size(), self.cpu_size());
        let mut spacing = self.spacing;
        let allowed = thinned(
            &self.places,
            core_size,
            spacing.threads_per_core.unwrap_or(core_size).max(1),
        );
        // Each CPU is dealt as its first thread.
        let cpus = thinned(&self.places, cpu_size, 1);
        let mut threads = spacing.working_threads(core_size);
        if unit == BindUnit::Cores {
            // Tasks share cores only if they must.
            let wanted = self.tasks.saturating_mul(spacing.cpus_per_task);
            threads = (1..threads)
                .find(|each| thinned(&cpus, core_size, *each).len() >= wanted)
                .unwrap_or(threads);
            spacing.over_cores = spacing.over_cores.or(Some(Dealing::Cyclic));
        }
        let socket_of = |place| {
            (
                place / socket_size,
                (unit == BindUnit::Domains).then(|| self.numa_node(place)),
            )
        };
        let dealt = spacing.deal(
            &thinned(&cpus, core_size, threads),
            self.tasks,
            core_size,
            socket_of,
        );
        let widen = |own: &IndexSet| match unit {
            BindUnit::None => self.places.clone(),
            BindUnit::Threads => own.clone(),
            BindUnit::Cores => rounded_up(own, core_size.max(cpu_size)).intersection(&allowed),
            BindUnit::Sockets => rounded_up(own, socket_size).intersection(&allowed),
            BindUnit::Domains => {
                let domains = self.domains_of(own);
                allowed
                    .iter()
                    .filter(|place| domains.contains(self.numa_node(*place)))
                    .collect()
            }
        };
        dealt.iter().map(widen).collect()
    }
}
