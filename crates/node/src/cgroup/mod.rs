//! Cgroups v2 and v1 behind one interface, for limiting a step's CPUs, memory and devices.
//!
//! ```text
//! the agent's own cgroup / slalom-HASH / job_12 / step_0 / task_3
//! ```
//!
//! The hash is that of the spool's path, so that agents can share a host. Supervisors stay outside,
//! where no limit of a job's can kill them. Nobody owns the upper levels: each step makes what it
//! lacks, and removes what is empty.
//!
//! Start at [`StepCgroups::create`], which a supervisor calls with the step's limits. The agent has
//! prepared its own cgroup for that ([`agent`]), and removes the [`leftovers`] of supervisors that
//! die. This file reads and writes a cgroup's files, and [`memory`], [`devices`] and [`processes`]
//! know which files those are.

mod agent;
mod devices;
mod leftovers;
mod memory;
mod processes;
mod step;

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use minicbor::{Decode, Encode};
use slalom_model::{Bytes, IndexSet};

pub use self::agent::prepare_agent_cgroup;
pub use self::devices::Device;
pub use self::leftovers::remove_leftovers;
pub use self::memory::{MemoryLimit, OomScope};
pub use self::processes::{CgroupUsage, CpuTime};
pub use self::step::{CpuSets, StepCgroups, StepLimits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Version {
    #[n(0)]
    V1,
    #[n(1)]
    V2,
}

/// In v2 the last three are part of every cgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Controller {
    #[n(0)]
    Cpuset,
    #[n(1)]
    Memory,
    #[n(2)]
    Devices,
    #[n(3)]
    Freezer,
    #[n(4)]
    Cpuacct,
}

/// One cgroup, which need not exist: a folder in v2, and in v1 a folder in each hierarchy that is
/// used.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Cgroup {
    #[n(0)]
    pub version: Version,
    #[n(1)]
    folders: Vec<Folder>,
}

/// A cgroup's folder in one hierarchy, and the controllers that are used there.
#[derive(Clone, Debug, Encode, Decode)]
struct Folder {
    #[n(0)]
    path: Bytes,
    #[n(1)]
    controllers: Vec<Controller>,
}

impl Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::V1 => "cgroup v1",
            Self::V2 => "cgroup v2",
        })
    }
}

impl Controller {
    const ALL: [Self; 5] = [
        Self::Cpuset,
        Self::Memory,
        Self::Devices,
        Self::Freezer,
        Self::Cpuacct,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Cpuset => "cpuset",
            Self::Memory => "memory",
            Self::Devices => "devices",
            Self::Freezer => "freezer",
            Self::Cpuacct => "cpuacct",
        }
    }

    /// In v2, only a cgroup whose parent has enabled it has such a controller.
    fn must_be_enabled(self) -> bool {
        matches!(self, Self::Cpuset | Self::Memory)
    }
}

impl Folder {
    fn child(&self, name: &str) -> Self {
        Self {
            path: self.path.as_path().join(name).into(),
            controllers: self.controllers.clone(),
        }
    }
}

/// Adds to an error what was tried, and keeps its kind.
fn explain(action: impl Display, path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| {
        io::Error::new(
            error.kind(),
            format!("cannot {action} {}: {error}", path.display()),
        )
    }
}

fn write(path: &Path, value: impl Display) -> io::Result<()> {
    let text = value.to_string();
    let written = File::options()
        .write(true)
        .open(path)
        .and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(explain(format_args!("write {text:?} to"), path))
}

/// Makes a folder and its parents. A step that ends meanwhile may remove an empty parent again, so
/// that is retried.
fn create_folder(folder: &Path) -> io::Result<()> {
    const RETRIES: usize = 100;
    for _ in 0..RETRIES {
        match fs::create_dir_all(folder) {
            Err(error)
                if matches!(
                    error.raw_os_error(),
                    Some(libc::ENOENT | libc::ENODEV | libc::EEXIST)
                ) => {}
            created => return created,
        }
    }
    fs::create_dir_all(folder)
}

impl Cgroup {
    fn child(&self, name: &str) -> Self {
        Self {
            version: self.version,
            folders: self
                .folders
                .iter()
                .map(|folder| folder.child(name))
                .collect(),
        }
    }

    fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().map(|folder| folder.path.as_path())
    }

    fn has(&self, controller: Controller) -> bool {
        self.folders
            .iter()
            .any(|folder| folder.controllers.contains(&controller))
    }

    /// The path of one of the controller's files.
    fn path(&self, controller: Controller, file: &str) -> io::Result<PathBuf> {
        let folder = self
            .folders
            .iter()
            .find(|folder| folder.controllers.contains(&controller));
        let missing = || {
            io::Error::other(format!(
                "{} has no {} controller here",
                self.version,
                controller.name()
            ))
        };
        Ok(folder.ok_or_else(missing)?.path.as_path().join(file))
    }

    /// The path of a file of v2 that belongs to no controller. Every cgroup of v2 has the freezer.
    fn v2_path(&self, file: &str) -> io::Result<PathBuf> {
        self.path(Controller::Freezer, file)
    }

    fn write(&self, controller: Controller, file: &str, value: impl Display) -> io::Result<()> {
        write(&self.path(controller, file)?, value)
    }

    fn read(&self, controller: Controller, file: &str) -> io::Result<String> {
        let path = self.path(controller, file)?;
        fs::read_to_string(&path).map_err(explain("read", &path))
    }

    /// The numbers for `keys` in a file of lines such as `oom_kill 2`. A missing key counts as 0.
    fn counts<const N: usize>(
        &self,
        controller: Controller,
        file: &str,
        keys: [&str; N],
    ) -> Option<[u64; N]> {
        let text = self.read(controller, file).ok()?;
        let count = |key: &str| {
            text.lines()
                .find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
        };
        Some(keys.map(|key| count(key).unwrap_or(0)))
    }

    /// Makes it, with whatever is missing above it.
    fn create(&self) -> io::Result<()> {
        for folder in self.folders() {
            create_folder(folder).map_err(explain("create", folder))?;
        }
        Ok(())
    }

    /// Lets its children be limited. In v2 it can then hold no process itself.
    fn enable_controllers_for_children(&self) -> io::Result<()> {
        let words: Vec<String> = Controller::ALL
            .into_iter()
            .filter(|controller| controller.must_be_enabled() && self.has(*controller))
            .map(|controller| format!("+{}", controller.name()))
            .collect();
        if self.version == Version::V1 || words.is_empty() {
            return Ok(());
        }
        write(&self.v2_path("cgroup.subtree_control")?, words.join(" "))
    }

    /// The CPUs and the memory nodes that it has to give.
    fn cpuset(&self) -> io::Result<(IndexSet, IndexSet)> {
        let read = |file| {
            self.read(Controller::Cpuset, file)?
                .trim()
                .parse()
                .map_err(io::Error::other)
        };
        match self.version {
            Version::V1 => Ok((
                read("cpuset.effective_cpus")?,
                read("cpuset.effective_mems")?,
            )),
            Version::V2 => Ok((
                read("cpuset.cpus.effective")?,
                read("cpuset.mems.effective")?,
            )),
        }
    }
}
