//! Which of a node's free CPUs a job gets, once it is known how many.
//!
//! It decides how many to take from each socket, and then takes the lowest free ones there.

use std::cmp::Reverse;

use slalom_model::{Hardware, IndexSet};

/// Whether a job's CPUs must be near its devices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nearness {
    Preferred,
    /// Every CPU is near a device and every device near a CPU, even if that takes more CPUs.
    Required,
}

/// The CPUs that a job needs on one node.
pub(super) struct CpuNeed<'a> {
    pub hardware: &'a Hardware,
    /// CPUs are allocated in groups of this many: singly, by core or by socket.
    pub unit: u32,
    /// A multiple of `unit`.
    pub count: u32,
    pub tasks: u32,
    pub cpus_per_task: u32,
    /// How many of each core's CPUs the tasks run on.
    pub working_threads: u32,
    pub tasks_per_socket: Option<u32>,
    /// The sockets take turns. Otherwise as few as possible are used.
    pub spreads: bool,
}

/// One socket's free CPUs, and how many of them the job is to get.
struct Socket {
    free: IndexSet,
    free_count: u32,
    taken: u32,
}

impl Socket {
    fn spare(&self) -> u32 {
        self.free_count - self.taken
    }
}

impl CpuNeed<'_> {
    /// How many CPUs must be allocated for the tasks to run on `working_cpus`.
    pub fn allocated_for(&self, working_cpus: u32) -> Option<u32> {
        let threads = self.hardware.cpus_per_core();
        let mut count = working_cpus;
        if self.working_threads < threads {
            let cores = working_cpus.div_ceil(self.working_threads);
            count = cores.checked_mul(threads)?;
        }
        count.checked_next_multiple_of(self.unit)
    }

    pub fn task_fits_in_a_socket(&self) -> bool {
        self.allocated_for(self.cpus_per_task)
            .is_some_and(|cpus| cpus <= self.hardware.cpus_per_socket())
    }

    /// Whether the lowest free CPUs are as good as any.
    pub fn is_indifferent(&self) -> bool {
        let hardware = self.hardware;
        let has_choice = hardware.sockets > 1
            && hardware.cores_per_socket > 1
            && self.count > hardware.cpus_per_core();
        !has_choice && self.tasks_per_socket.is_none()
    }

    /// Picks out of `free`, which holds whole units. `near_devices` has, for each of the job's
    /// devices, the CPUs that are near it.
    pub fn pick(
        &self,
        free: &IndexSet,
        near_devices: &[IndexSet],
        nearness: Nearness,
    ) -> Option<IndexSet> {
        let mut sockets = Vec::new();
        for socket in 0..self.hardware.sockets.max(1) {
            let free = free.intersection(&self.hardware.socket_cpus(socket).into());
            sockets.push(Socket {
                free_count: free.len(),
                free,
                taken: 0,
            });
        }
        if let Some(tasks_per_socket) = self.tasks_per_socket {
            self.take_for_tasks(&mut sockets, tasks_per_socket)?;
        }
        for cpus in near_devices {
            self.take_near(&mut sockets, cpus, nearness)?;
        }
        self.take_the_rest(&mut sockets, !near_devices.is_empty())?;

        let mut picked = IndexSet::default();
        for socket in &sockets {
            picked = picked.union(&socket.free.first_n(socket.taken));
        }
        Some(picked)
    }

    fn still_needed(&self, sockets: &[Socket]) -> u32 {
        let taken = sockets.iter().map(|socket| socket.taken).sum();
        self.count.saturating_sub(taken)
    }

    /// For `--ntasks-per-socket`: fills the sockets that can take the most tasks first.
    fn take_for_tasks(&self, sockets: &mut [Socket], tasks_per_socket: u32) -> Option<()> {
        let threads = self.hardware.cpus_per_core();
        let most_tasks = |socket: &Socket| {
            let mut working_cpus = socket.free_count;
            if self.working_threads < threads {
                working_cpus = socket.free_count / threads * self.working_threads;
            }
            (working_cpus / self.cpus_per_task).min(tasks_per_socket)
        };
        let mut emptiest_first: Vec<&mut Socket> = sockets.iter_mut().collect();
        emptiest_first.sort_by_key(|socket| Reverse(most_tasks(socket)));
        let mut tasks_left = self.tasks;
        for socket in emptiest_first {
            let tasks = most_tasks(socket).min(tasks_left);
            socket.taken = self.allocated_for(tasks * self.cpus_per_task)?;
            tasks_left -= tasks;
        }
        (tasks_left == 0).then_some(())
    }

    /// Takes one unit near a device, unless the job already has a socket that is near it.
    fn take_near(&self, sockets: &mut [Socket], near: &IndexSet, nearness: Nearness) -> Option<()> {
        let may_take_more = nearness == Nearness::Required || self.still_needed(sockets) > 0;
        let best = sockets
            .iter_mut()
            .filter(|socket| !socket.free.intersection(near).is_empty())
            .min_by_key(|socket| (socket.taken == 0, Reverse(socket.free_count)));
        match best {
            Some(socket) if socket.taken == 0 && may_take_more => socket.taken = self.unit,
            None if nearness == Nearness::Required => return None,
            _ => {}
        }
        Some(())
    }

    /// Takes what is still needed. A job with devices keeps to the sockets that it has, while they
    /// last.
    fn take_the_rest(&self, sockets: &mut [Socket], has_devices: bool) -> Option<()> {
        let spreads = if has_devices {
            sockets.iter().filter(|socket| socket.taken > 0).count() > 1
        } else {
            self.spreads
        };
        // When the sockets take turns, neither a task nor a core is split between them.
        let mut round = self.hardware.cpus_per_core();
        if self.tasks > 1 {
            round = round.max(self.allocated_for(self.cpus_per_task).unwrap_or(1));
        }
        let round = round.max(1).next_multiple_of(self.unit);
        let is_far = |socket: &Socket| has_devices && socket.taken == 0;

        while let needed @ 1.. = self.still_needed(sockets) {
            let open = sockets.iter_mut().filter(|socket| socket.spare() > 0);
            if spreads {
                let socket = open.min_by_key(|socket| (is_far(socket), socket.taken))?;
                let rest_of_round = round - socket.taken % round;
                socket.taken += rest_of_round.min(needed).min(socket.spare());
            } else {
                // The fullest socket that holds all the rest leaves the emptier ones whole. If none
                // holds it, the emptiest comes closest.
                let socket = open.min_by_key(|socket| {
                    let spare = socket.spare();
                    (is_far(socket), spare < needed, spare.abs_diff(needed))
                })?;
                socket.taken += needed.min(socket.spare());
            }
        }
        Some(())
    }
}
