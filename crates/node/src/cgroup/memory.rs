//! Limits on memory and swap, and learning which of them was reached.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use nix::sys::eventfd::{EfdFlags, EventFd};

use super::Controller::Memory;
use super::{Cgroup, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryLimit {
    pub ram_bytes: u64,
    /// On top of the RAM.
    pub swap_bytes: Option<u64>,
    /// Only v1 has it.
    pub swappiness: Option<u8>,
}

/// What had no more memory to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OomScope {
    Node,
    Job,
    Step,
}

impl Cgroup {
    fn swap_file(&self) -> &'static str {
        if self.version == Version::V1 {
            "memory.memsw.limit_in_bytes"
        } else {
            "memory.swap.max"
        }
    }

    /// A kernel may be started without swap accounting.
    pub fn can_limit_swap(&self) -> bool {
        self.path(Memory, self.swap_file())
            .is_ok_and(|file| file.exists())
    }

    pub(super) fn limit_memory(&self, limit: &MemoryLimit) -> io::Result<()> {
        let swap_bytes = limit.swap_bytes.filter(|_| self.can_limit_swap());
        if self.version == Version::V2 {
            self.write(Memory, "memory.max", limit.ram_bytes)?;
            swap_bytes
                .iter()
                .try_for_each(|bytes| self.write(Memory, self.swap_file(), bytes))?;
            // All its processes die together, so that no script goes on without the stage that failed.
            return self.write(Memory, "memory.oom.group", 1);
        }
        // The sum may at no time be below the RAM, and a job's later step may bring a new configuration.
        let set_ram = || self.write(Memory, "memory.limit_in_bytes", limit.ram_bytes);
        let sum = swap_bytes.map(|bytes| bytes.saturating_add(limit.ram_bytes));
        let first_try = set_ram();
        sum.iter()
            .try_for_each(|bytes| self.write(Memory, self.swap_file(), bytes))?;
        first_try.or_else(|_| set_ram())?;
        limit
            .swappiness
            .iter()
            .try_for_each(|value| self.write(Memory, "memory.swappiness", value))
    }

    /// With the page cache. Before Linux 5.19, v2 keeps none.
    pub fn peak_bytes(&self) -> Option<u64> {
        let file = if self.version == Version::V1 {
            "memory.max_usage_in_bytes"
        } else {
            "memory.peak"
        };
        self.read(Memory, file).ok()?.trim().parse().ok()
    }

    /// In v2: whether its own limit was the cause, rather than one above or below it.
    pub(super) fn has_reached_limit(&self) -> bool {
        self.counts(Memory, "memory.events.local", ["oom"])
            .is_some_and(|[count]| count > 0)
    }

    pub(super) fn oom_kills(&self) -> u64 {
        let file = if self.version == Version::V1 {
            "memory.oom_control"
        } else {
            "memory.events"
        };
        self.counts(Memory, file, ["oom_kill"])
            .map_or(0, |[count]| count)
    }
}

/// v1 kills only one process, and rings in the cgroup that ran out and then in each below it. So a limit was reached
/// where it has rung more often than one level up.
pub(super) struct OomNotifiers {
    /// For the agent's jobs together, the job and the step, each with its count so far.
    levels: [(EventFd, u64); 3],
}

impl OomNotifiers {
    pub fn set(cgroups: [&Cgroup; 3]) -> io::Result<Self> {
        let [all, job, step] = cgroups.map(|cgroup| {
            let alarm = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
            let control = File::open(cgroup.path(Memory, "memory.oom_control")?)?;
            let request = format!("{} {}", alarm.as_raw_fd(), control.as_raw_fd());
            cgroup
                .write(Memory, "cgroup.event_control", request)
                .map(|()| (alarm, 0))
        });
        Ok(Self {
            levels: [all?, job?, step?],
        })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.levels[2].0.as_fd()
    }

    pub fn oom_scope(&mut self) -> Option<OomScope> {
        // From below, so that no ring is counted at one level and missed at the one above.
        self.levels
            .iter_mut()
            .rev()
            .for_each(|(alarm, count)| *count += alarm.read().unwrap_or(0));
        match self.levels.each_ref().map(|(_, count)| *count) {
            [all, job, _] if job > all => Some(OomScope::Job),
            [_, job, step] => (step > job).then_some(OomScope::Step),
        }
    }
}
