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

/// Whose memory ran out.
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
        let swap_bytes = match limit.swap_bytes {
            Some(bytes) if self.can_limit_swap() => Some(bytes),
            _ => None,
        };
        if self.version == Version::V2 {
            self.write(Memory, "memory.max", limit.ram_bytes)?;
            if let Some(bytes) = swap_bytes {
                self.write(Memory, self.swap_file(), bytes)?;
            }
            // All its processes die together, so that no script goes on without the stage that
            // failed.
            return self.write(Memory, "memory.oom.group", 1);
        }
        // v1 limits RAM, and the sum of RAM and swap. The sum may at no time be below the RAM, and
        // a job's later step may bring a new configuration. So RAM is tried before the sum, and
        // again after it.
        let set_ram = || self.write(Memory, "memory.limit_in_bytes", limit.ram_bytes);
        let first_try = set_ram();
        if let Some(bytes) = swap_bytes {
            self.write(
                Memory,
                self.swap_file(),
                bytes.saturating_add(limit.ram_bytes),
            )?;
        }
        if first_try.is_err() {
            set_ram()?;
        }
        if let Some(swappiness) = limit.swappiness {
            self.write(Memory, "memory.swappiness", swappiness)?;
        }
        Ok(())
    }

    /// The most memory that it has held, with the page cache. Before Linux 5.19, v2 does not keep
    /// that.
    pub fn peak_bytes(&self) -> Option<u64> {
        let file = if self.version == Version::V1 {
            "memory.max_usage_in_bytes"
        } else {
            "memory.peak"
        };
        self.read(Memory, file).ok()?.trim().parse().ok()
    }

    /// In v2: whether it ran out of memory for its own limit, rather than for one above or below
    /// it.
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

/// Tells under v1 whose limit was reached.
///
/// v1 kills only one process. It notifies the cgroup that ran out, and then each below it. So a
/// limit was reached in the cgroup that has been notified more often than its parent.
pub(super) struct OomNotifiers {
    all_jobs: OomNotifier,
    job: OomNotifier,
    step: OomNotifier,
}

struct OomNotifier {
    event: EventFd,
    count: u64,
}

impl OomNotifier {
    fn register(cgroup: &Cgroup) -> io::Result<Self> {
        let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let control = File::open(cgroup.path(Memory, "memory.oom_control")?)?;
        let request = format!("{} {}", event.as_raw_fd(), control.as_raw_fd());
        cgroup.write(Memory, "cgroup.event_control", request)?;
        Ok(Self { event, count: 0 })
    }

    /// How often it has been notified so far.
    fn count(&mut self) -> u64 {
        self.count += self.event.read().unwrap_or(0);
        self.count
    }
}

impl OomNotifiers {
    pub fn register(all_jobs: &Cgroup, job: &Cgroup, step: &Cgroup) -> io::Result<Self> {
        Ok(Self {
            all_jobs: OomNotifier::register(all_jobs)?,
            job: OomNotifier::register(job)?,
            step: OomNotifier::register(step)?,
        })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.step.event.as_fd()
    }

    pub fn oom_scope(&mut self) -> Option<OomScope> {
        // From below, so that no notification is counted at one level and missed at the one above.
        let step = self.step.count();
        let job = self.job.count();
        let all_jobs = self.all_jobs.count();
        if job > all_jobs {
            Some(OomScope::Job)
        } else if step > job {
            Some(OomScope::Step)
        } else {
            None
        }
    }
}
