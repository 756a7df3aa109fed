//! The processes in a cgroup: how they enter it, what they have used, and freezing and killing
//! them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::unistd::Pid;
use slalom_model::Signal;

use super::Controller::{Cpuacct, Freezer, Memory};
use super::{Cgroup, Version};
use crate::kernel::cgroup_entry::CgroupEntry;
use crate::kernel::spawn::send_signal;

/// How long to wait for a cgroup to freeze. A process that waits for a disk cannot be frozen, but
/// cannot fork either.
const FREEZE_TIMEOUT: Duration = Duration::from_millis(100);
/// How long to wait for killed processes to leave. What is still there then is removed when an
/// agent next starts.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_micros(200);
/// The unit of v1's `cpuacct.stat`.
const TICK_MICROSECONDS: u64 = 10_000;

#[derive(Clone, Copy, Debug)]
pub struct CpuTime {
    pub user_microseconds: u64,
    pub system_microseconds: u64,
}

/// What a cgroup's controllers have counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct CgroupUsage {
    /// That of its ended processes too.
    pub cpu_time: Option<CpuTime>,
    /// Now, with each shared page once, and without the page cache.
    pub resident_bytes: Option<u64>,
}

/// Polls `is_done`, and gives up after `timeout`.
fn wait_until(timeout: Duration, mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    let mut pause = FIRST_PAUSE;
    while !is_done() && began.elapsed() < timeout {
        sleep(pause);
        pause = (pause * 2).min(timeout / 20);
    }
}

/// The folder and all those below it, each parent before its children.
fn with_descendants(folder: &Path) -> Vec<PathBuf> {
    let mut found = vec![folder.to_owned()];
    let mut visited = 0;
    while let Some(folder) = found.get(visited) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        found.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
        visited += 1;
    }
    found
}

impl Cgroup {
    pub fn open_entry(&self) -> Result<CgroupEntry, Errno> {
        // A thread that moves itself through `tasks` is spared the lock on every fork that
        // `cgroup.procs` takes.
        let open_list = |folder: &Path| File::options().write(true).open(folder.join("tasks"));
        let opened = match self.version {
            Version::V1 => self
                .folders()
                .map(open_list)
                .collect::<io::Result<_>>()
                .map(CgroupEntry::TaskFiles),
            Version::V2 => self
                .v2_path("")
                .and_then(File::open)
                .map(CgroupEntry::Folder),
        };
        opened.map_err(|error| Errno::try_from(error).unwrap_or(Errno::EIO))
    }

    pub fn usage(&self) -> CgroupUsage {
        let (cpu_time, keys) = match self.version {
            Version::V1 => (self.v1_cpu_time(), ["total_rss", "total_mapped_file"]),
            Version::V2 => (self.v2_cpu_time(), ["anon", "file_mapped"]),
        };
        let resident_bytes = self
            .counts(Memory, "memory.stat", keys)
            .map(|[anonymous, mapped]| anonymous + mapped);
        CgroupUsage {
            cpu_time,
            resident_bytes,
        }
    }

    fn v2_cpu_time(&self) -> Option<CpuTime> {
        let [user_microseconds, system_microseconds] =
            self.counts(Cpuacct, "cpu.stat", ["user_usec", "system_usec"])?;
        Some(CpuTime {
            user_microseconds,
            system_microseconds,
        })
    }

    /// The total is exact, but the system's part is in hundredths of a second.
    fn v1_cpu_time(&self) -> Option<CpuTime> {
        let total_nanoseconds: u64 = self
            .read(Cpuacct, "cpuacct.usage")
            .ok()?
            .trim()
            .parse()
            .ok()?;
        let total_microseconds = total_nanoseconds / 1000;
        let [system_ticks] = self.counts(Cpuacct, "cpuacct.stat", ["system"])?;
        let system_microseconds = total_microseconds.min(system_ticks * TICK_MICROSECONDS);
        Some(CpuTime {
            user_microseconds: total_microseconds - system_microseconds,
            system_microseconds,
        })
    }

    /// Runs `work` while no process can fork. They are never left frozen, where they could not be
    /// signalled or debugged.
    pub fn while_frozen(&self, work: impl FnOnce()) {
        if self.set_frozen(true).is_ok() {
            // If its state cannot be read, there is nothing to wait for.
            wait_until(FREEZE_TIMEOUT, || self.is_frozen().unwrap_or(true));
        }
        work();
        let _ = self.set_frozen(false);
    }

    fn set_frozen(&self, is_frozen: bool) -> io::Result<()> {
        match self.version {
            Version::V1 if is_frozen => self.write(Freezer, "freezer.state", "FROZEN"),
            Version::V1 => self.write(Freezer, "freezer.state", "THAWED"),
            Version::V2 => self.write(Freezer, "cgroup.freeze", u8::from(is_frozen)),
        }
    }

    fn is_frozen(&self) -> io::Result<bool> {
        Ok(match self.version {
            Version::V1 => self.read(Freezer, "freezer.state")?.contains("FROZEN"),
            Version::V2 => self.read(Freezer, "cgroup.events")?.contains("frozen 1"),
        })
    }

    /// Sends KILL to every process in it and below it. It does not wait for them to end.
    pub fn kill(&self) {
        if self.version == Version::V2 && self.write(Freezer, "cgroup.kill", 1).is_ok() {
            return;
        }
        self.while_frozen(|| {
            let lists = self
                .folders()
                .flat_map(with_descendants)
                .map(|folder| folder.join("cgroup.procs"));
            let listed: String = lists.flat_map(fs::read_to_string).collect();
            // A process of another namespace is listed as 0.
            for pid in listed.lines().flat_map(str::parse).filter(|pid| *pid > 1) {
                send_signal(Pid::from_raw(pid), Signal::KILL);
            }
        });
    }

    pub(super) fn remove_if_empty(&self) {
        for folder in self.folders() {
            let _ = fs::remove_dir(folder);
        }
    }

    /// Removes it with all below it, and kills what is in the way.
    pub(super) fn destroy(&self) {
        wait_until(REMOVAL_TIMEOUT, || {
            let mut is_gone = true;
            for top in self.folders() {
                for folder in with_descendants(top).iter().rev() {
                    if let Err(error) = fs::remove_dir(folder)
                        && error.kind() == io::ErrorKind::ResourceBusy
                    {
                        is_gone = false;
                    }
                }
            }
            if !is_gone {
                self.kill();
            }
            is_gone
        });
    }
}
