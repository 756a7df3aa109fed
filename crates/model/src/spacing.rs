//! Which of a node's CPUs go to which task of a step: the socket and core levels of
//! `--distribution`.
//!
//! The scheduler chooses a step's CPUs by these rules, and the node binds each task by the same.
//! Start at [`TaskCpuLayout::deal`]. CPUs are numbered socket by socket and core by core, so a
//! CPU's core is its number divided by the number of CPUs in a core.

use crate::{CpuDistribution, IndexSet};

/// The options of a step that bear on where its tasks run within a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskCpuLayout {
    pub cpus_per_task: u32,
    pub threads_per_core: Option<u32>,
    pub tasks_per_core: Option<u32>,
    pub tasks_per_socket: Option<u32>,
    pub over_sockets: Option<CpuDistribution>,
    pub over_cores: Option<CpuDistribution>,
}

/// Of `cpus`, the first `each` in every core. A core has `size` CPUs.
pub fn thinned(cpus: &IndexSet, size: u32, each: u32) -> IndexSet {
    if each >= size {
        return cpus.clone();
    }
    let all: Vec<u32> = cpus.iter().collect();
    let cores = all.chunk_by(|left, right| left / size == right / size);
    cores
        .flat_map(|core| core.iter().take(each as usize))
        .copied()
        .collect()
}

/// All the CPUs of every core or socket that has one of `cpus`. A core or socket has `size` CPUs.
pub fn rounded_up(cpus: &IndexSet, size: u32) -> IndexSet {
    let units = cpus
        .ranges()
        .map(|range| range.start / size * size..range.end.next_multiple_of(size));
    IndexSet::from_ranges(units.collect())
}

/// The CPUs of the cores or sockets that are wholly in `cpus`. A core or socket has `size` CPUs.
pub fn rounded_down(cpus: &IndexSet, size: u32) -> IndexSet {
    let units = cpus
        .ranges()
        .map(|range| range.start.next_multiple_of(size)..range.end / size * size);
    IndexSet::from_ranges(units.collect())
}

/// What is still free of one socket while CPUs are handed out.
#[derive(Clone)]
struct Socket {
    /// The free CPUs of each core, with the lowest last.
    cores: Vec<Vec<u32>>,
    /// The core to look at first.
    next_core: usize,
    free_cpus: u32,
    /// How many tasks have their first CPU here.
    tasks: u32,
}

impl Socket {
    fn new(cpus: &[u32], core_size: u32) -> Self {
        let cores = cpus
            .chunk_by(|left, right| left / core_size == right / core_size)
            .map(|core| core.iter().rev().copied().collect())
            .collect();
        Self {
            cores,
            next_core: 0,
            free_cpus: cpus.len() as u32,
            tasks: 0,
        }
    }

    /// With `then_next_core`, the CPU after this one comes from the following core.
    fn take_cpu(&mut self, then_next_core: bool) -> Option<u32> {
        self.next_core = find_wrapping(self.next_core, &self.cores, |core| !core.is_empty())?;
        let cpu = self.cores[self.next_core].pop();
        self.free_cpus -= 1;
        if then_next_core {
            self.next_core += 1;
        }
        cpu
    }
}

/// The index of the first item that matches, looking from `start` to the end and then from the
/// beginning.
fn find_wrapping<T>(start: usize, items: &[T], matches: impl Fn(&T) -> bool) -> Option<usize> {
    (start..start + items.len())
        .map(|index| index % items.len())
        .find(|index| matches(&items[*index]))
}

/// Whether the CPU after this one comes from the next socket, or core.
fn advances(dealing: CpuDistribution, is_tasks_last_cpu: bool) -> bool {
    match dealing {
        CpuDistribution::Block => false,
        CpuDistribution::Cyclic => is_tasks_last_cpu,
        CpuDistribution::FullCyclic => true,
    }
}

impl TaskCpuLayout {
    /// How many of a core's `threads` are given to tasks.
    pub fn working_threads(&self, threads: u32) -> u32 {
        let for_tasks = self
            .tasks_per_core
            .map_or(threads, |each| each.saturating_mul(self.cpus_per_task));
        threads
            .min(self.threads_per_core.unwrap_or(threads))
            .min(for_tasks)
            .max(1)
    }

    /// The CPUs of each of `tasks` tasks, taken from `cpus`. A core has `core_size` CPUs.
    ///
    /// When too few are left for another task, all count as free again, so tasks then share them.
    pub fn deal<K: PartialEq>(
        &self,
        cpus: &IndexSet,
        tasks: u32,
        core_size: u32,
        socket_of: impl Fn(u32) -> K,
    ) -> Vec<IndexSet> {
        let all_cpus: Vec<u32> = cpus.iter().collect();
        let unused_sockets: Vec<Socket> = all_cpus
            .chunk_by(|left, right| socket_of(*left) == socket_of(*right))
            .map(|cpus| Socket::new(cpus, core_size))
            .collect();
        let cpus_per_task = self.cpus_per_task.min(cpus.len());

        let mut sockets = Vec::new();
        let mut free_cpus = 0;
        let mut next_socket = 0;
        let mut cpus_by_task = Vec::with_capacity(tasks as usize);
        for _ in 0..tasks {
            if free_cpus < cpus_per_task {
                sockets.clone_from(&unused_sockets);
                free_cpus = cpus.len();
                next_socket = 0;
            }
            free_cpus -= cpus_per_task;
            let taken = self.take_for_task(&mut sockets, &mut next_socket, cpus_per_task);
            cpus_by_task.push(taken.unwrap_or_default());
        }
        cpus_by_task
    }

    /// Takes `count` CPUs for one task, looking at `next_socket` first, and advances that.
    fn take_for_task(
        &self,
        sockets: &mut [Socket],
        next_socket: &mut usize,
        count: u32,
    ) -> Option<IndexSet> {
        let over_sockets = self.over_sockets.unwrap_or(CpuDistribution::Cyclic);
        let over_cores = self.over_cores.unwrap_or(CpuDistribution::Block);
        let accepts_task = |socket: &Socket| {
            socket.free_cpus > 0 && self.tasks_per_socket.is_none_or(|most| socket.tasks < most)
        };
        // A cyclic distribution prefers a socket that can hold the whole task.
        let wanted = if over_sockets == CpuDistribution::Cyclic {
            count
        } else {
            1
        };
        let is_preferred = |socket: &Socket| accepts_task(socket) && socket.free_cpus >= wanted;
        *next_socket = find_wrapping(*next_socket, sockets, is_preferred)
            .or_else(|| find_wrapping(*next_socket, sockets, accepts_task))
            .unwrap_or(*next_socket % sockets.len().max(1));
        sockets.get_mut(*next_socket)?.tasks += 1;

        let mut cpus = Vec::with_capacity(count as usize);
        for number in 1..=count {
            let is_last = number == count;
            *next_socket = find_wrapping(*next_socket, sockets, |socket| socket.free_cpus > 0)?;
            let cpu = sockets[*next_socket].take_cpu(advances(over_cores, is_last));
            if advances(over_sockets, is_last) {
                *next_socket += 1;
            }
            cpus.push(cpu?);
        }
        Some(cpus.into_iter().collect())
    }
}
