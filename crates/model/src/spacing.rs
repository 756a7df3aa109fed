//! How a step's tasks are spaced over a node's sockets and cores. The scheduler chooses a step's CPUs by it, and the
//! node binds each task by it.

use crate::{Dealing, IndexSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spacing {
    pub cpus_per_task: u32,
    pub threads_per_core: Option<u32>,
    pub tasks_per_core: Option<u32>,
    pub tasks_per_socket: Option<u32>,
    pub over_sockets: Option<Dealing>,
    pub over_cores: Option<Dealing>,
}

/// At most `each` of the CPUs in every core of `size`.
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

/// All the CPUs of every core or socket of `size` that has one of `cpus`.
pub fn rounded_up(cpus: &IndexSet, size: u32) -> IndexSet {
    let units = cpus
        .ranges()
        .map(|range| range.start / size * size..range.end.next_multiple_of(size));
    IndexSet::from_ranges(units.collect())
}

/// The CPUs of the cores or sockets of `size` that are wholly in `cpus`.
pub fn rounded_down(cpus: &IndexSet, size: u32) -> IndexSet {
    let units = cpus
        .ranges()
        .map(|range| range.start.next_multiple_of(size)..range.end / size * size);
    IndexSet::from_ranges(units.collect())
}

#[derive(Clone)]
struct Socket {
    /// What is left of each core, the lowest CPU last.
    cores: Vec<Vec<u32>>,
    core: usize,
    left: u32,
    tasks: u32,
}

impl Socket {
    fn take(&mut self, moves_on: bool) -> Option<u32> {
        self.core = first_from(self.core, &self.cores, |core| !core.is_empty())?;
        let cpu = self.cores[self.core].pop();
        (self.left, self.core) = (self.left - 1, self.core + usize::from(moves_on));
        cpu
    }
}

/// Looks from `start` to the end, and then from the beginning.
fn first_from<T>(start: usize, items: &[T], suits: impl Fn(&T) -> bool) -> Option<usize> {
    (start..start + items.len())
        .map(|place| place % items.len())
        .find(|place| suits(&items[*place]))
}

impl Spacing {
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

    /// Each task's part of `cpus`, whose cores are `core_size` long. When they run out, all are dealt again.
    pub fn deal<K: PartialEq>(
        &self,
        cpus: &IndexSet,
        tasks: u32,
        core_size: u32,
        socket_of: impl Fn(u32) -> K,
    ) -> Vec<IndexSet> {
        let all: Vec<u32> = cpus.iter().collect();
        let socket = |cpus: &[u32]| {
            let cores = cpus.chunk_by(|left, right| left / core_size == right / core_size);
            let cores = cores
                .map(|core| core.iter().rev().copied().collect())
                .collect();
            Socket {
                cores,
                core: 0,
                left: cpus.len() as u32,
                tasks: 0,
            }
        };
        let full: Vec<Socket> = all
            .chunk_by(|left, right| socket_of(*left) == socket_of(*right))
            .map(socket)
            .collect();
        let (mut sockets, mut left, mut at) = (Vec::new(), 0, 0);
        let each = self.cpus_per_task.min(cpus.len());
        let next_task = |_| {
            if left < each {
                (sockets, left, at) = (full.clone(), cpus.len(), 0);
            }
            left -= each;
            self.take(&mut sockets, &mut at, each).unwrap_or_default()
        };
        (0..tasks).map(next_task).collect()
    }

    /// `at` is the socket whose turn it is.
    fn take(&self, sockets: &mut [Socket], at: &mut usize, count: u32) -> Option<IndexSet> {
        let over_sockets = self.over_sockets.unwrap_or(Dealing::Cyclic);
        let is_open = |socket: &Socket| {
            socket.left > 0 && self.tasks_per_socket.is_none_or(|most| socket.tasks < most)
        };
        let least = if over_sockets == Dealing::Cyclic {
            count
        } else {
            1
        };
        let start = first_from(*at, sockets, |socket| {
            is_open(socket) && socket.left >= least
        });
        *at = start
            .or_else(|| first_from(*at, sockets, is_open))
            .unwrap_or(*at % sockets.len().max(1));
        sockets.get_mut(*at)?.tasks += 1;
        let next_cpu = |place| {
            let is_last = place + 1 == count;
            let moves_on =
                |dealing| dealing == Dealing::FullCyclic || (dealing == Dealing::Cyclic && is_last);
            *at = first_from(*at, sockets, |socket| socket.left > 0)?;
            let cpu = sockets[*at].take(self.over_cores.is_some_and(moves_on));
            *at += usize::from(moves_on(over_sockets));
            cpu
        };
        (0..count).map(next_cpu).collect()
    }
}
