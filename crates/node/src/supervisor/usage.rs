//! What tasks have used: the kernel's account of each process that ends, and samples of the living tree.
//!
//! The account is exact for CPU time and for one process's peak. Only a sample sees processes that are large together.
//! A task's cgroup, where it has one, knows better: it misses no process, and counts a shared page once.

use std::collections::HashMap;

use nix::unistd::Pid;
use slalom_model::{Spread, Usage};
use slalom_os::processes::{Process, descendants};

use super::task::Task;
use crate::cgroup::CgroupUsage;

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
    cgroup_microseconds: Option<[u64; 2]>,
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
            read_bytes: count(usage.ru_inblock) * 512,
            written_bytes: count(usage.ru_oublock) * 512,
        };
        self.reaped = self.reaped.merge(counts, u64::saturating_add);
        self.resident_bytes = self.resident_bytes.max(count(usage.ru_maxrss) << 10);
    }

    pub fn add_cgroup_usage(&mut self, consumption: CgroupUsage) {
        self.cgroup_microseconds = consumption.cpu_microseconds.or(self.cgroup_microseconds);
        self.resident_bytes = self
            .resident_bytes
            .max(consumption.resident_bytes.unwrap_or(0));
    }

    fn add_sample(&mut self, processes: &[&Process], mut consumption: CgroupUsage) {
        let counts = processes.iter().map(|process| {
            let (read_bytes, written_bytes) = process.traffic().unwrap_or_default();
            let Process {
                user_microseconds,
                system_microseconds,
                major_faults,
                ..
            } = **process;
            Counts {
                user_microseconds,
                system_microseconds,
                major_faults,
                read_bytes,
                written_bytes,
            }
        });
        let so_far = counts.fold(self.reaped, |sum, counts| {
            sum.merge(counts, u64::saturating_add)
        });
        self.sampled = self.sampled.merge(so_far, u64::max);
        let total =
            |size: fn(&&Process) -> u64| processes.iter().map(size).fold(0, u64::saturating_add);
        consumption
            .resident_bytes
            .get_or_insert_with(|| total(|process| process.resident_bytes));
        self.add_cgroup_usage(consumption);
        self.virtual_bytes = self
            .virtual_bytes
            .max(total(|process| process.virtual_bytes));
    }

    fn counts(&self) -> Counts {
        let counts = self.reaped.merge(self.sampled, u64::max);
        let exact = |[user_microseconds, system_microseconds]: [u64; 2]| Counts {
            user_microseconds,
            system_microseconds,
            ..counts
        };
        self.cgroup_microseconds.map_or(counts, exact)
    }
}

/// Gives the step's pids. An orphan counts for the task whose process group it is in, or else for the first.
pub fn sample(tasks: &mut [Task]) -> Vec<u32> {
    let processes = descendants(Pid::this());
    let known = tasks.iter().enumerate().flat_map(|(index, task)| {
        [task.pid(), task.group]
            .into_iter()
            .flatten()
            .map(move |pid| (pid, index))
    });
    let mut owners: HashMap<Pid, usize> = known.collect();
    let mut shares = vec![Vec::new(); tasks.len().max(1)];
    for process in &processes {
        let owner = [process.pid, process.parent, process.group]
            .iter()
            .find_map(|pid| owners.get(pid))
            .copied()
            .unwrap_or(0);
        owners.insert(process.pid, owner);
        shares[owner].push(process);
    }
    for (task, share) in tasks.iter_mut().zip(shares) {
        task.usage.add_sample(
            &share,
            task.cgroup
                .as_ref()
                .map(|cgroup| cgroup.usage())
                .unwrap_or_default(),
        );
    }
    processes
        .iter()
        .map(|process| process.pid.as_raw().unsigned_abs())
        .collect()
}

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
        virtual_bytes: spread(|usage| usage.virtual_bytes),
        major_faults: spread(|usage| usage.counts().major_faults),
        read_bytes: spread(|usage| usage.counts().read_bytes),
        written_bytes: spread(|usage| usage.counts().written_bytes),
    }
}
