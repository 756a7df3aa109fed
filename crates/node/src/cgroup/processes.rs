//! The processes in a cgroup: how they enter it, what they have used, and their end.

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

/// A process that waits for a disk cannot be frozen, and cannot fork either.
const FREEZE_TIMEOUT: Duration = Duration::from_millis(100);
/// For killed processes to leave. What is still there then is removed when an agent next starts.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(10);

/// What a cgroup's controllers have counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct CgroupUsage {
    /// In user mode and in the system, by its ended processes too.
    pub cpu_microseconds: Option<[u64; 2]>,
    /// Now, with each shared page once, and without the page cache.
    pub resident_bytes: Option<u64>,
}

/// Gives up after `patience`.
fn wait_until(timeout: Duration, mut is_done: impl FnMut() -> bool) {
    let (began, mut pause) = (Instant::now(), Duration::from_micros(200));
    while !is_done() && began.elapsed() < timeout {
        sleep(pause);
        pause = (pause * 2).min(timeout / 20);
    }
}

/// Each parent before its children.
fn with_descendants(folder: &Path) -> Vec<PathBuf> {
    let (mut found, mut visited) = (vec![folder.to_owned()], 0);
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
        // A thread that moves itself through `tasks` is spared the lock on every fork that `cgroup.procs` takes.
        let open_list = |folder: &Path| File::options().write(true).open(folder.join("tasks"));
        let opened = match self.version {
            Version::V1 => self
                .folders()
                .map(open_list)
                .collect::<io::Result<_>>()
                .map(CgroupEntry::TaskFiles),
            Version::V2 => self
                .path(Freezer, "")
                .and_then(File::open)
                .map(CgroupEntry::Folder),
        };
        opened.map_err(|error| Errno::try_from(error).unwrap_or(Errno::EIO))
    }

    pub fn usage(&self) -> CgroupUsage {
        let (cpu_microseconds, keys) = match self.version {
            Version::V1 => (
                self.v1_cpu_microseconds(),
                ["total_rss", "total_mapped_file"],
            ),
            Version::V2 => (
                self.counts(Cpuacct, "cpu.stat", ["user_usec", "system_usec"]),
                ["anon", "file_mapped"],
            ),
        };
        let resident_bytes = self
            .counts(Memory, "memory.stat", keys)
            .map(|[own, mapped]| own + mapped);
        CgroupUsage {
            cpu_microseconds,
            resident_bytes,
        }
    }

    /// The total is exact, but the system's part is in hundredths of a second.
    fn v1_cpu_microseconds(&self) -> Option<[u64; 2]> {
        let total = self
            .read(Cpuacct, "cpuacct.usage")
            .ok()?
            .trim()
            .parse::<u64>()
            .ok()?
            / 1000;
        let system = total.min(self.counts(Cpuacct, "cpuacct.stat", ["system"])?[0] * 10_000);
        Some([total - system, system])
    }

    /// No process forks during `work`. They are never left frozen, where they could not be signalled or debugged.
    pub fn while_frozen(&self, work: impl FnOnce()) {
        let (file, freeze, thaw, report, frozen) = match self.version {
            Version::V1 => (
                "freezer.state",
                "FROZEN",
                "THAWED",
                "freezer.state",
                "FROZEN",
            ),
            Version::V2 => ("cgroup.freeze", "1", "0", "cgroup.events", "frozen 1"),
        };
        if self.write(Freezer, file, freeze).is_ok() {
            wait_until(FREEZE_TIMEOUT, || {
                self.read(Freezer, report)
                    .map_or(true, |state| state.contains(frozen))
            });
        }
        work();
        let _ = self.write(Freezer, file, thaw);
    }

    /// Does not wait for them to end.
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
            let pids = listed.lines().flat_map(str::parse).filter(|pid| *pid > 1);
            pids.for_each(|pid| send_signal(Pid::from_raw(pid), Signal::KILL));
        });
    }

    pub(super) fn remove_if_empty(&self) {
        self.folders()
            .for_each(|folder| drop(fs::remove_dir(folder)));
    }

    /// Removes it with all below it, and kills what is in the way.
    pub(super) fn destroy(&self) {
        wait_until(REMOVAL_TIMEOUT, || {
            let is_busy = |folder: &PathBuf| {
                fs::remove_dir(folder)
                    .is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy)
            };
            let deepest_first = self
                .folders()
                .flat_map(|folder| with_descendants(folder).into_iter().rev());
            let is_gone = deepest_first.filter(is_busy).count() == 0;
            if !is_gone {
                self.kill();
            }
            is_gone
        });
    }
}
