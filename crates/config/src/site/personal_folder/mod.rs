//! Finds this machine's personal cluster among the state folders in a home.
//!
//! Several machines and containers may share a home, so each has a folder of its own. The folder is named after the
//! host when it is made, but host names change, so a file in it says whose it is. A folder with no such file, as version
//! 0.1.0 left it, goes by its name alone.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::short_host_name;
use crate::site::file_systems::is_open_to_other_kernels;

/// The word after `slalom` that runs the daemon. It is not for people, so help leaves it out.
pub const DAEMON_COMMAND: &str = "personal-daemon";
/// In a personal cluster's folder. Its daemon holds it locked for as long as it lives.
pub const DAEMON_LOCK_FILE: &str = "daemon.lock";
const MACHINE_FILE: &str = "machine";
const STORE_FILE: &str = "slalom.db";

/// What tells one machine from another. An id that is not known is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MachineIdentity {
    /// From machine-id(5). Containers often have none, and clones of a disk may have the same.
    pub machine_id: String,
    boot_id: String,
    /// The UTS namespace, which holds the host name. It tells a renamed host from a container on that host.
    /// Outside containers it is the same at every boot.
    namespace: String,
    /// When process 1 started. A new container may get the namespace number of one that has ended, but not this.
    init_start: String,
    host_name: String,
}

/// Why a folder is taken to be this machine's, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// Only the name is the same, as after a new installation.
    NameDespiteId,
    Name,
    MachineId,
    MachineIdAndName,
    /// The same boot, namespace and process 1, which no other machine or container has.
    RunningSystem,
}

fn first_word(file: impl AsRef<Path>) -> String {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.split_whitespace()
        .next()
        .unwrap_or_default()
        .to_owned()
}

/// Whether a daemon holds the lock of the personal cluster in that folder.
pub fn has_daemon(folder: &Path) -> bool {
    let lock = File::open(folder.join(DAEMON_LOCK_FILE));
    lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// `process` is a folder in /proc.
fn namespace_of(process: &Path) -> String {
    fs::metadata(process.join("ns/uts"))
        .map(|namespace| namespace.ino().to_string())
        .unwrap_or_default()
}

fn init_start() -> Option<String> {
    // It is the 22nd field, and the second is a name in brackets that may hold spaces.
    let status = fs::read_to_string("/proc/1/stat").ok()?;
    Some(status.rsplit_once(") ")?.1.split(' ').nth(19)?.to_owned())
}

/// The argument of a daemon's command line, which its fork server and its supervisors have too.
pub fn folder_served_by(pid: i32) -> Option<PathBuf> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let mut words = line.split(|byte| *byte == 0).skip(1);
    if words.next()? != DAEMON_COMMAND.as_bytes() {
        return None;
    }
    Some(OsStr::from_bytes(words.next()?).into())
}

fn subfolders(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .collect()
}

impl MachineIdentity {
    pub fn of_this_machine() -> Self {
        let is_id = |id: &String| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let machine_id = ["/etc/machine-id", "/var/lib/dbus/machine-id"]
            .into_iter()
            .map(first_word)
            .find(is_id);
        Self {
            machine_id: machine_id.unwrap_or_default(),
            boot_id: first_word("/proc/sys/kernel/random/boot_id"),
            namespace: namespace_of(Path::new("/proc/self")),
            init_start: init_start().unwrap_or_default(),
            host_name: short_host_name(),
        }
    }

    fn noted_in(folder: &Path) -> Option<Self> {
        let text = fs::read_to_string(folder.join(MACHINE_FILE)).ok()?;
        let value = |key| {
            text.lines()
                .find_map(|line| line.strip_prefix(key))
                .map(str::to_owned)
        };
        Some(Self {
            machine_id: value("machine=")?,
            boot_id: value("boot=")?,
            namespace: value("namespace=")?,
            init_start: value("init=")?,
            host_name: value("host=")?,
        })
    }

    fn is_same_running_system(&self, other: &Self) -> bool {
        let is_same_boot = !self.boot_id.is_empty() && self.boot_id == other.boot_id;
        is_same_boot && self.namespace == other.namespace && self.init_start == other.init_start
    }

    /// Makes the folder this machine's, for a daemon that is about to take its lock. One that is in use stays as it is.
    pub fn claim(&self, folder: &Path) -> io::Result<()> {
        if has_daemon(folder) {
            self.update_note(folder)
        } else {
            self.note_in(folder)
        }
    }

    /// Notes a new host name, which is all that a machine with no id is known by after its next boot.
    pub fn update_note(&self, folder: &Path) -> io::Result<()> {
        match Self::noted_in(folder) {
            Some(noted) if !self.is_same_running_system(&noted) => Ok(()),
            _ => self.note_in(folder),
        }
    }

    fn note_in(&self, folder: &Path) -> io::Result<()> {
        let noted = Self::noted_in(folder).unwrap_or_default();
        let mut own = self.clone();
        // A container with its host's name and no id must not make the folder forget the host's.
        if own.machine_id.is_empty() {
            own.machine_id.clone_from(&noted.machine_id);
        }
        if own == noted {
            return Ok(());
        }
        let Self {
            machine_id,
            boot_id,
            namespace,
            init_start,
            host_name,
        } = own;
        let draft = folder.join(format!("{MACHINE_FILE}.{}", std::process::id()));
        let text = format!(
            "machine={machine_id}\nboot={boot_id}\nnamespace={namespace}\ninit={init_start}\nhost={host_name}\n"
        );
        let written =
            fs::write(&draft, text).and_then(|()| fs::rename(&draft, folder.join(MACHINE_FILE)));
        written.inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    /// This machine's folder in `parent`, which need not exist yet. It creates nothing.
    pub(crate) fn folder_in(&self, parent: &Path) -> PathBuf {
        let named = parent.join(&self.host_name);
        if Self::noted_in(&named).is_some_and(|noted| self.is_same_running_system(&noted)) {
            return named;
        }
        self.choose_folder(parent, is_open_to_other_kernels(parent))
    }

    fn choose_folder(&self, parent: &Path, is_shared_disk: bool) -> PathBuf {
        let named = parent.join(&self.host_name);
        // Of equals, the one with the host's name wins, and then the one that was used last.
        let rank = |folder: PathBuf| {
            Some((
                self.evidence_for(&folder, is_shared_disk)?,
                folder == named,
                last_used_at(&folder),
                folder,
            ))
        };
        if let Some((.., folder)) = subfolders(parent).into_iter().filter_map(rank).max() {
            return folder;
        }
        if let Some(folder) = self.deleted_folder_in_use(parent) {
            return folder;
        }
        // Its daemon may have started, and noted this very machine, while the folders were looked at.
        if self.evidence_for(&named, is_shared_disk).is_some() {
            return named;
        }
        let id = if self.machine_id.is_empty() {
            &self.boot_id
        } else {
            &self.machine_id
        };
        parent.join(format!("{}-{id:.8}", self.host_name))
    }

    /// `is_shared_disk` if other machines may use the folder's parent too. A clone has this one's id, and a namesake has
    /// its name, so then neither counts alone.
    fn evidence_for(&self, folder: &Path, is_shared_disk: bool) -> Option<Evidence> {
        let Some(noted) = Self::noted_in(folder) else {
            return folder.ends_with(&self.host_name).then_some(Evidence::Name);
        };
        if self.is_same_running_system(&noted) {
            return Some(Evidence::RunningSystem);
        }
        // A daemon that runs under another kernel shows that the folder is another machine's.
        if noted.boot_id != self.boot_id && has_daemon(folder) {
            let has_just_started = Self::noted_in(folder).is_some_and(|newer| newer != noted);
            return if has_just_started {
                self.evidence_for(folder, is_shared_disk)
            } else {
                None
            };
        }
        let has_ids = !self.machine_id.is_empty() && !noted.machine_id.is_empty();
        let has_same_id = has_ids && noted.machine_id == self.machine_id;
        let has_had_name = noted.host_name == self.host_name || folder.ends_with(&self.host_name);
        if has_had_name && has_same_id {
            Some(Evidence::MachineIdAndName)
        } else if has_had_name && !has_ids {
            Some(Evidence::Name)
        } else if is_shared_disk {
            None
        } else if has_same_id && noted.namespace == self.namespace && noted.boot_id != self.boot_id
        {
            Some(Evidence::MachineId)
        } else if noted.host_name == self.host_name {
            Some(Evidence::NameDespiteId)
        } else {
            None
        }
    }

    /// A folder that was deleted under its daemon or its jobs. The next daemon must have the same, to find and end them.
    fn deleted_folder_in_use(&self, parent: &Path) -> Option<PathBuf> {
        for process in fs::read_dir("/proc").ok()?.flatten() {
            if let Ok(pid) = process.file_name().to_string_lossy().parse()
                && let Some(folder) = folder_served_by(pid)
                && folder.parent() == Some(parent)
                && !folder.exists()
                && namespace_of(&process.path()) == self.namespace
            {
                return Some(folder);
            }
        }
        None
    }

    /// Beside a new folder, the one that is likeliest to have been this machine's under another name.
    pub fn possible_earlier_folder(&self, new: &Path) -> Option<PathBuf> {
        let may_be_own = |folder: &PathBuf| match Self::noted_in(folder) {
            Some(noted) => noted.machine_id == self.machine_id && noted.boot_id != self.boot_id,
            None => true,
        };
        let mut others = subfolders(new.parent()?);
        others.retain(|other| other != new && other.join(STORE_FILE).exists() && may_be_own(other));
        others.into_iter().max_by_key(|other| last_used_at(other))
    }
}

fn last_used_at(folder: &Path) -> Option<SystemTime> {
    folder.metadata().and_then(|found| found.modified()).ok()
}

#[cfg(test)]
mod tests;
