//! Measures what tasks use, for sstat and sacct.
//!
//! There are three sources. The `rusage` of each reaped process is exact for CPU time and for that
//! one process's peak. Only a sample of the living processes sees those that are large together. A
//! task's cgroup, where it has one, is best: it misses no process, and counts a shared page once.

use std::collections::HashMap;

use nix::unistd::Pid;
use slalom_model::{Spread, Usage};
use slalom_os::processes::{Process, descendants};

use super::task::Task;
use crate::cgroup::{CgroupUsage, CpuTime};

/// The unit of `ru_inblock` and `ru_oublock`.
const BLOCK_BYTES: u64 = 512;

/// The figures that only grow while a process lives.
#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    user_microseconds: u64,
    system_microseconds: u64,
    major_faults: u64,
    read_bytes: u64,
    written_bytes: u64,
}

#[derive(Debug, Default)]
pub struct TaskUsage {
    reaped: Counts,
    /// What had been reaped and what was alive, at the sample where each count was highest.
    sampled: Counts,
    cgroup_cpu_time: Option<CpuTime>,
    /// The peak, like `virtual_bytes`.
    resident_bytes: u64,
    virtual_bytes: u64,
}

impl Counts {
    fn merge(self, other: Self, how: fn(u64, u64) -> u64) -> Self {
        Self {
            user_microseconds: how(self.user_microseconds, other.user_microseconds),
            system_microseconds: how(self.system_microseconds, other.system_microseconds),
            major_faults: how(self.major_faults, other.major_faults),
            read_bytes: how(self.read_bytes, other.read_bytes),
            written_bytes: how(self.written_bytes, other.written_bytes),
        }
    }
}

impl TaskUsage {
    pub fn add_reaped(&mut self, usage: &libc::rusage) {
        let count = |value: libc::c_long| u64::try_from(value).unwrap_or(0);
        let microseconds =
            |time: libc::timeval| count(time.tv_sec) * 1_000_000 + count(time.tv_usec);
        let counts = Counts {
            user_microseconds: microseconds(usage.ru_utime),
            system_microseconds: microseconds(usage.ru_stime),
            major_faults: count(usage.ru_majflt),
            read_bytes: count(usage.ru_inblock) * BLOCK_BYTES,
            written_bytes: count(usage.ru_oublock) * BLOCK_BYTES,
        };
        self.reaped = self.reaped.merge(counts, u64::saturating_add);
        self.resident_bytes = self.resident_bytes.max(count(usage.ru_maxrss) << 10);
    }

    pub fn add_cgroup_usage(&mut self, usage: CgroupUsage) {
        self.cgroup_cpu_time = usage.cpu_time.or(self.cgroup_cpu_time);
        self.resident_bytes = self.resident_bytes.max(usage.resident_bytes.unwrap_or(0));
    }

    fn add_sample(&mut self, processes: &[&Process], mut cgroup_usage: CgroupUsage) {
        let mut so_far = self.reaped;
        for process in processes {
            let (read_bytes, written_bytes) = process.bytes_read_and_written().unwrap_or_default();
            let counts = Counts {
                user_microseconds: process.user_microseconds,
                system_microseconds: process.system_microseconds,
                major_faults: process.major_faults,
                read_bytes,
                written_bytes,
            };
            so_far = so_far.merge(counts, u64::saturating_add);
        }
        self.sampled = self.sampled.merge(so_far, u64::max);
        let total =
            |size: fn(&&Process) -> u64| processes.iter().map(size).fold(0, u64::saturating_add);
        if cgroup_usage.resident_bytes.is_none() {
            cgroup_usage.resident_bytes = Some(total(|process| process.resident_bytes));
        }
        self.add_cgroup_usage(cgroup_usage);
        self.virtual_bytes = self
            .virtual_bytes
            .max(total(|process| process.virtual_bytes));
    }

    fn counts(&self) -> Counts {
        let mut counts = self.reaped.merge(self.sampled, u64::max);
        if let Some(exact) = self.cgroup_cpu_time {
            counts.user_microseconds = exact.user_microseconds;
            counts.system_microseconds = exact.system_microseconds;
        }
        counts
    }
}

/// Adds a sample of the living processes to each task's usage, and returns all their pids.
///
/// An orphan counts for the task whose process group it is in, or else for the first.
pub fn sample(tasks: &mut [Task]) -> Vec<u32> {
    let processes = descendants(Pid::this());
    let mut task_by_pid: HashMap<Pid, usize> = HashMap::new();
    for (index, task) in tasks.iter().enumerate() {
        for pid in [task.pid(), task.group].into_iter().flatten() {
            task_by_pid.insert(pid, index);
        }
    }
    let mut processes_by_task = vec![Vec::new(); tasks.len().max(1)];
    for process in &processes {
        let index = [process.pid, process.parent, process.group]
            .iter()
            .find_map(|pid| task_by_pid.get(pid))
            .copied()
            .unwrap_or(0);
        task_by_pid.insert(process.pid, index);
        processes_by_task[index].push(process);
    }
    for (task, task_processes) in tasks.iter_mut().zip(processes_by_task) {
        let cgroup_usage = task.cgroup.as_ref().map(|cgroup| cgroup.usage());
        task.usage
            .add_sample(&task_processes, cgroup_usage.unwrap_or_default());
    }
    processes
        .iter()
        .map(|process| process.pid.as_raw().unsigned_abs())
        .collect()
}

/// The total, the highest and the lowest of each figure over the tasks. A tie goes to the lowest
/// rank.
pub fn summarise(tasks: &[Task]) -> Usage {
    let spread = |measure: fn(&TaskUsage) -> u64| {
        let values = || tasks.iter().map(|task| (measure(&task.usage), task.rank));
        let (max, max_rank) = values()
            .rev()
            .max_by_key(|(value, _)| *value)
            .unwrap_or_default();
        let (min, min_rank) = values().min().unwrap_or_default();
        Spread {
            total: values()
                .map(|(value, _)| value)
                .fold(0, u64::saturating_add),
            max,
            max_rank,
            min,
            min_rank,
        }
    };
    Usage {
        unkillable_processes: 0,
        user_microseconds: spread(|usage| usage.counts().user_microseconds).total,
        system_microseconds: spread(|usage| usage.counts().system_microseconds).total,
        cpu_microseconds: spread(|usage| {
            usage.counts().user_microseconds + usage.counts().system_microseconds
        }),
        resident_bytes: spread(|usage| usage.resident_bytes),
        // A task may have ended before the first sample, and was at least as large as its resident size.
        virtual_bytes: spread(|usage| usage.virtual_bytes.max(usage.resident_bytes)),
        major_faults: spread(|usage| usage.counts().major_faults),
        read_bytes: spread(|usage| usage.counts().read_bytes),
        written_bytes: spread(|usage| usage.counts().written_bytes),
    }
}
