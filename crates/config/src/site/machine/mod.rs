//! Finds this machine's personal cluster among the state folders in a home.
//!
//! Several machines and containers may share a home, so each has a state folder of its own. The
//! folder is named after the host when it is made. But host names change, so a file in the folder
//! records which machine it belongs to. A folder with no such file, as release 0.1.0 left it, goes
//! by its name alone.
//!
//! Start reading at [`MachineIdentity::choose_folder`].

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use super::file_systems::may_be_shared_with_other_machines;
use super::personal::has_store;
use super::{folder_served_by, has_daemon, short_host_name};

/// The file in a state folder that records a [`MachineIdentity`].
const MACHINE_FILE: &str = "machine";
const MACHINE_ID_PATHS: [&str; 2] = ["/etc/machine-id", "/var/lib/dbus/machine-id"];
const MACHINE_ID_DIGITS: usize = 32;

/// What tells one machine from another. A part that is not known is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MachineIdentity {
    /// From machine-id(5). Containers often have none, and clones of a disk may have the same.
    pub machine_id: String,
    boot_id: String,
    /// The number of the UTS namespace, which holds the host name. It tells a renamed host from a
    /// container on that host. Outside containers it is the same at every boot.
    namespace: String,
    /// When process 1 started. A new container may get the namespace number of one that has ended,
    /// but not this.
    init_start: String,
    host_name: String,
}

/// Why a folder is taken to be this machine's, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// The host name is the same and the machine id is not, as after a new installation.
    NameDespiteId,
    /// The host name is the same, and there are no two machine ids to compare.
    Name,
    MachineId,
    MachineIdAndName,
    /// The same boot, namespace and process 1, which no other machine or container has.
    RunningSystem,
}

/// Learning and recording an identity.
impl MachineIdentity {
    pub fn of_this_machine() -> Self {
        let is_valid = |id: &String| {
            id.len() == MACHINE_ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let machine_id = MACHINE_ID_PATHS.into_iter().map(first_word).find(is_valid);
        Self {
            machine_id: machine_id.unwrap_or_default(),
            boot_id: first_word("/proc/sys/kernel/random/boot_id"),
            namespace: uts_namespace(Path::new("/proc/self")),
            init_start: init_start_time().unwrap_or_default(),
            host_name: short_host_name(),
        }
    }

    fn recorded_in(folder: &Path) -> Option<Self> {
        let text = fs::read_to_string(folder.join(MACHINE_FILE)).ok()?;
        let value_of = |key| {
            let value = text.lines().find_map(|line| line.strip_prefix(key))?;
            Some(value.to_owned())
        };
        Some(Self {
            machine_id: value_of("machine=")?,
            boot_id: value_of("boot=")?,
            namespace: value_of("namespace=")?,
            init_start: value_of("init=")?,
            host_name: value_of("host=")?,
        })
    }

    /// Records the folder as this machine's, for a daemon that is about to take its lock. A folder
    /// that another machine's daemon is using stays that machine's.
    pub fn claim(&self, folder: &Path) -> io::Result<()> {
        if has_daemon(folder) {
            self.update_host_name(folder)
        } else {
            self.record_in(folder)
        }
    }

    /// Records a new host name, unless the folder is another running system's. After its next boot,
    /// a machine with no id is known by that name alone.
    pub fn update_host_name(&self, folder: &Path) -> io::Result<()> {
        match Self::recorded_in(folder) {
            Some(recorded) if !self.is_same_running_system(&recorded) => Ok(()),
            _ => self.record_in(folder),
        }
    }

    fn record_in(&self, folder: &Path) -> io::Result<()> {
        let old = Self::recorded_in(folder).unwrap_or_default();
        let mut new = self.clone();
        // A container with its host's name and no id must not make the folder forget the host's id.
        if new.machine_id.is_empty() {
            new.machine_id.clone_from(&old.machine_id);
        }
        if new == old {
            return Ok(());
        }
        let text = format!(
            "machine={}\nboot={}\nnamespace={}\ninit={}\nhost={}\n",
            new.machine_id, new.boot_id, new.namespace, new.init_start, new.host_name
        );
        let draft = folder.join(format!("{MACHINE_FILE}.{}", std::process::id()));
        let outcome =
            fs::write(&draft, text).and_then(|()| fs::rename(&draft, folder.join(MACHINE_FILE)));
        if outcome.is_err() {
            let _ = fs::remove_file(&draft);
        }
        outcome
    }

    fn is_same_running_system(&self, other: &Self) -> bool {
        let is_same_boot = !self.boot_id.is_empty() && self.boot_id == other.boot_id;
        is_same_boot && self.namespace == other.namespace && self.init_start == other.init_start
    }
}

/// Choosing a folder.
impl MachineIdentity {
    /// This machine's state folder in `parent`. Neither need exist, and nothing is created.
    pub(super) fn folder_in(&self, parent: &Path) -> PathBuf {
        // The usual case, which needs no search.
        let named_after_host = parent.join(&self.host_name);
        if let Some(recorded) = Self::recorded_in(&named_after_host)
            && self.is_same_running_system(&recorded)
        {
            return named_after_host;
        }
        self.choose_folder(parent, may_be_shared_with_other_machines(parent))
    }

    /// The existing folder with the strongest evidence, or else the name for a new one.
    fn choose_folder(&self, parent: &Path, is_shared_disk: bool) -> PathBuf {
        let named_after_host = parent.join(&self.host_name);
        let mut candidates = Vec::new();
        for folder in subfolders(parent) {
            if let Some(evidence) = self.evidence_for(&folder, is_shared_disk) {
                // With equal evidence the host's name decides, and then which was used last.
                let rank = (evidence, folder == named_after_host, last_used_at(&folder));
                candidates.push((rank, folder));
            }
        }
        if let Some((_, folder)) = candidates.into_iter().max() {
            return folder;
        }
        if let Some(folder) = self.deleted_folder_in_use(parent) {
            return folder;
        }
        // The host's name is free, or else a daemon of this very machine took it during the search.
        if self
            .evidence_for(&named_after_host, is_shared_disk)
            .is_some()
        {
            return named_after_host;
        }
        let id = if self.machine_id.is_empty() {
            &self.boot_id
        } else {
            &self.machine_id
        };
        parent.join(format!("{}-{id:.8}", self.host_name))
    }

    /// Why the folder is this machine's, if it is.
    ///
    /// On a disk that other machines may use, a clone can have this machine's id and a namesake its
    /// name. So there neither counts alone.
    fn evidence_for(&self, folder: &Path, is_shared_disk: bool) -> Option<Evidence> {
        let is_named_after_host = folder.ends_with(&self.host_name);
        let Some(recorded) = Self::recorded_in(folder) else {
            return is_named_after_host.then_some(Evidence::Name);
        };
        if self.is_same_running_system(&recorded) {
            return Some(Evidence::RunningSystem);
        }
        let is_other_boot = recorded.boot_id != self.boot_id;
        if is_other_boot && has_daemon(folder) {
            // A daemon that has just started here has rewritten the file, so look again.
            if Self::recorded_in(folder).is_some_and(|newer| newer != recorded) {
                return self.evidence_for(folder, is_shared_disk);
            }
            // The daemon runs under another kernel, so the folder is another machine's.
            return None;
        }
        let both_have_ids = !self.machine_id.is_empty() && !recorded.machine_id.is_empty();
        let has_same_id = both_have_ids && recorded.machine_id == self.machine_id;
        let has_same_name = recorded.host_name == self.host_name;
        let has_had_name = has_same_name || is_named_after_host;
        if has_had_name && has_same_id {
            Some(Evidence::MachineIdAndName)
        } else if has_had_name && !both_have_ids {
            Some(Evidence::Name)
        } else if is_shared_disk {
            None
        } else if has_same_id && recorded.namespace == self.namespace && is_other_boot {
            Some(Evidence::MachineId)
        } else if has_same_name {
            Some(Evidence::NameDespiteId)
        } else {
            None
        }
    }

    /// A folder that was deleted while its daemon or its jobs ran. The next daemon must use the
    /// same path, so that it finds and ends them.
    fn deleted_folder_in_use(&self, parent: &Path) -> Option<PathBuf> {
        for process in fs::read_dir("/proc").ok()?.flatten() {
            if let Ok(pid) = process.file_name().to_string_lossy().parse()
                && let Some(folder) = folder_served_by(pid)
                && folder.parent() == Some(parent)
                && !folder.exists()
                && uts_namespace(&process.path()) == self.namespace
            {
                return Some(folder);
            }
        }
        None
    }

    /// Of the folders beside a new one, the one that is likeliest to have been this machine's under
    /// another name.
    pub fn possible_earlier_folder(&self, new: &Path) -> Option<PathBuf> {
        let may_have_been_ours = |folder: &Path| match Self::recorded_in(folder) {
            Some(recorded) => {
                recorded.machine_id == self.machine_id && recorded.boot_id != self.boot_id
            }
            None => true,
        };
        subfolders(new.parent()?)
            .into_iter()
            .filter(|folder| folder != new && has_store(folder) && may_have_been_ours(folder))
            .max_by_key(|folder| last_used_at(folder))
    }
}

/// The first word of a file. It is empty if the file cannot be read.
fn first_word(file: &str) -> String {
    let text = fs::read_to_string(file).unwrap_or_default();
    let word = text.split_whitespace().next().unwrap_or_default();
    word.to_owned()
}

/// `process` is a folder in /proc.
fn uts_namespace(process: &Path) -> String {
    match fs::metadata(process.join("ns/uts")) {
        Ok(namespace) => namespace.ino().to_string(),
        Err(_) => String::new(),
    }
}

fn init_start_time() -> Option<String> {
    // Fields count from 1, as in proc(5). The second is a name in brackets, which may hold spaces.
    const FIRST_FIELD_AFTER_NAME: usize = 3;
    const START_TIME_FIELD: usize = 22;
    let stat = fs::read_to_string("/proc/1/stat").ok()?;
    let (_, after_name) = stat.rsplit_once(") ")?;
    let start_time = after_name
        .split(' ')
        .nth(START_TIME_FIELD - FIRST_FIELD_AFTER_NAME)?;
    Some(start_time.to_owned())
}

fn subfolders(parent: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(parent) else {
        return Vec::new();
    };
    let paths = entries.flatten().map(|entry| entry.path());
    paths.filter(|path| path.is_dir()).collect()
}

fn last_used_at(folder: &Path) -> Option<SystemTime> {
    folder.metadata().ok()?.modified().ok()
}

#[cfg(test)]
mod tests;
