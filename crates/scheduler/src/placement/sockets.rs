//! Which of a node's free CPUs a job gets, once it is known how many.

use std::cmp::Reverse;

use slalom_model::{Hardware, IndexSet};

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
    /// The sockets take turns, where otherwise as few as possible are used.
    pub spreads: bool,
}

impl CpuNeed<'_> {
    /// How many must be allocated for tasks to have `working`.
    pub fn allocated_for(&self, working: u32) -> Option<u32> {
        let threads = self.hardware.cpus_per_core();
        let is_thinned = self.working_threads < threads;
        let count = if is_thinned {
            working
                .div_ceil(self.working_threads)
                .checked_mul(threads)?
        } else {
            working
        };
        count.checked_next_multiple_of(self.unit)
    }

    /// Whether the lowest free CPUs are as good as any.
    pub fn is_indifferent(&self) -> bool {
        let hardware = self.hardware;
        let has_choice = hardware.sockets > 1
            && hardware.cores_per_socket > 1
            && self.count > hardware.cpus_per_core();
        !has_choice && self.tasks_per_socket.is_none()
    }

    /// `free` holds whole units. Some CPU is taken from each of `near` while the count lasts, or with `insists` even
    /// beyond it.
    pub fn pick(&self, free: &IndexSet, near: &[IndexSet], insists: bool) -> Option<IndexSet> {
        let hardware = self.hardware;
        let of_socket = |socket| free.intersection(&hardware.socket_cpus(socket).into());
        let sockets: Vec<IndexSet> = (0..hardware.sockets.max(1)).map(of_socket).collect();
        let rooms: Vec<u32> = sockets.iter().map(IndexSet::len).collect();
        let mut takes = self.for_tasks(&rooms)?;
        let left = |takes: &[u32]| self.count.saturating_sub(takes.iter().sum());
        for cpus in near {
            let close = (0..rooms.len()).filter(|at| !sockets[*at].intersection(cpus).is_empty());
            match close.min_by_key(|at| (takes[*at] == 0, Reverse(rooms[*at]))) {
                Some(at) if takes[at] == 0 && (insists || left(&takes) > 0) => {
                    takes[at] = self.unit
                }
                None if insists => return None,
                _ => {}
            }
        }
        let spreads = if near.is_empty() {
            self.spreads
        } else {
            takes.iter().filter(|take| **take > 0).count() > 1
        };
        let whole_task = self
            .allocated_for(self.cpus_per_task)
            .filter(|_| self.tasks > 1)
            .unwrap_or(1);
        let turn = whole_task
            .max(hardware.cpus_per_core())
            .next_multiple_of(self.unit);
        while let left @ 1.. = left(&takes) {
            let room = |at: usize| rooms[at] - takes[at];
            let open = (0..rooms.len()).filter(|at| room(*at) > 0);
            let is_far = |at: usize| !near.is_empty() && takes[at] == 0;
            // The tightest socket that holds all the rest leaves the roomy ones whole.
            let tightness = |at: usize| {
                if room(at) >= left {
                    (0, room(at))
                } else {
                    (1, u32::MAX - room(at))
                }
            };
            let at = match spreads {
                true => open.min_by_key(|at| (is_far(*at), takes[*at])),
                false => open.min_by_key(|at| (is_far(*at), tightness(*at))),
            }?;
            let more = if spreads {
                turn - takes[at] % turn
            } else {
                left
            };
            takes[at] += more.min(left).min(room(at));
        }
        Some(
            sockets
                .iter()
                .zip(takes)
                .fold(IndexSet::default(), |all, (cpus, take)| {
                    all.union(&cpus.first_n(take))
                }),
        )
    }

    /// What `--ntasks-per-socket` takes from each socket.
    fn for_tasks(&self, rooms: &[u32]) -> Option<Vec<u32>> {
        let mut takes = vec![0; rooms.len()];
        let Some(most) = self.tasks_per_socket else {
            return Some(takes);
        };
        let threads = self.hardware.cpus_per_core();
        let working = |room: u32| {
            if self.working_threads < threads {
                room / threads * self.working_threads
            } else {
                room
            }
        };
        let tasks_in = |at: usize| (working(rooms[at]) / self.cpus_per_task).min(most);
        let (mut order, mut left): (Vec<usize>, _) = ((0..rooms.len()).collect(), self.tasks);
        order.sort_by_key(|at| Reverse(tasks_in(*at)));
        for at in order {
            let tasks = tasks_in(at).min(left);
            (takes[at], left) = (
                self.allocated_for(tasks * self.cpus_per_task)?,
                left - tasks,
            );
        }
        (left == 0).then_some(takes)
    }
}
