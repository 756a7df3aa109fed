//! Cgroups v2 and v1 behind one interface.
//!
//! ```text
//! the agent's own cgroup / slalom-HASH / job_12 / step_0 / task_3
//! ```
//!
//! The hash is that of the spool's path, so that agents can share a host. Supervisors stay outside, where no limit of
//! a job's can kill them. Nobody owns the upper levels: each step makes what it lacks, and removes what is empty.

mod agent;
mod devices;
mod memory;
mod processes;
mod step;

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use minicbor::{Decode, Encode};
use slalom_model::{Bytes, IndexSet};

pub use self::agent::{prepare_agent_cgroup, remove_leftovers};
pub use self::devices::Device;
pub use self::memory::{MemoryLimit, OomScope};
pub use self::processes::CgroupUsage;
pub use self::step::{StepCgroups, StepLimits};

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

/// One cgroup, which need not exist: a folder in v2, and in v1 a folder in each hierarchy that is used.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Cgroup {
    #[n(0)]
    pub version: Version,
    #[n(1)]
    folders: Vec<Folder>,
}

#[derive(Clone, Debug, Encode, Decode)]
struct Folder {
    #[n(0)]
    folder: Bytes,
    #[n(1)]
    controllers: Vec<Controller>,
}

impl Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if *self == Self::V1 {
            "cgroup v1"
        } else {
            "cgroup v2"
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
        ["cpuset", "memory", "devices", "freezer", "cpuacct"][self as usize]
    }

    /// In v2, only a cgroup whose parent has enabled it has such a controller.
    fn must_be_enabled(self) -> bool {
        matches!(self, Self::Cpuset | Self::Memory)
    }
}

impl Folder {
    fn child(&self, name: &str) -> Self {
        Self {
            folder: self.folder.as_path().join(name).into(),
            controllers: self.controllers.clone(),
        }
    }
}

/// Keeps the kind, and says what was tried.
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

impl Cgroup {
    fn child(&self, name: &str) -> Self {
        Self {
            version: self.version,
            folders: self.folders.iter().map(|place| place.child(name)).collect(),
        }
    }

    fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().map(|place| place.folder.as_path())
    }

    fn has(&self, controller: Controller) -> bool {
        self.folders
            .iter()
            .any(|place| place.controllers.contains(&controller))
    }

    fn path(&self, controller: Controller, file: &str) -> io::Result<PathBuf> {
        let place = self
            .folders
            .iter()
            .find(|place| place.controllers.contains(&controller));
        let missing = || {
            io::Error::other(format!(
                "{} has no {} controller here",
                self.version,
                controller.name()
            ))
        };
        Ok(place.ok_or_else(missing)?.folder.as_path().join(file))
    }

    fn write(&self, controller: Controller, file: &str, value: impl Display) -> io::Result<()> {
        write(&self.path(controller, file)?, value)
    }

    fn read(&self, controller: Controller, file: &str) -> io::Result<String> {
        let path = self.path(controller, file)?;
        fs::read_to_string(&path).map_err(explain("read", &path))
    }

    /// From a file of lines such as `oom_kill 2`.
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

    /// With whatever is missing above it. A step that ends meanwhile may take that away again, but only until this
    /// cgroup is there.
    fn create(&self) -> io::Result<()> {
        const TRIES: usize = 100;
        self.folders().try_for_each(|folder| {
            let was_overtaken = |made: &io::Result<()>| {
                let causes = [libc::ENOENT, libc::ENODEV, libc::EEXIST];
                made.as_ref()
                    .is_err_and(|error| causes.contains(&error.raw_os_error().unwrap_or(0)))
            };
            let made = (0..TRIES)
                .map(|_| fs::create_dir_all(folder))
                .find(|made| !was_overtaken(made));
            made.unwrap_or_else(|| fs::create_dir_all(folder))
                .map_err(explain("create", folder))
        })
    }

    /// Lets its children be limited. In v2 it can then hold no process itself.
    fn enable_controllers_for_children(&self) -> io::Result<()> {
        let wanted = Controller::ALL
            .into_iter()
            .filter(|own| own.must_be_enabled() && self.has(*own));
        let words: Vec<String> = wanted
            .map(|controller| format!("+{}", controller.name()))
            .collect();
        match self.version {
            Version::V2 if !words.is_empty() => self.write(
                Controller::Freezer,
                "cgroup.subtree_control",
                words.join(" "),
            ),
            _ => Ok(()),
        }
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
