//! The systemd user unit of a personal cluster.
//!
//! Its file lies in the home, and the state folder has a link to it. So a folder says by itself
//! whether systemd runs its cluster. The other way round, a home that hosts share would point into
//! a folder that anyone could make on the rest.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use slalom_config::DAEMON_COMMAND;
use slalom_config::{MachineIdentity, short_host_name};

use crate::personal::LOG_FILE;
use crate::personal::launch::START_WITHIN;
use crate::systemd::{Systemd, literal, quoted};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// It takes two if systemd had not yet seen the last daemon end.
const START_TRIES: u32 = 2;

pub struct Unit {
    pub name: String,
    link: PathBuf,
}

/// With `stand_in` for each character that a unit cannot hold.
fn plain(name: &str, stand_in: &str) -> String {
    name.replace(
        |letter: char| !letter.is_ascii_alphanumeric() && letter != '-',
        stand_in,
    )
}

/// What ConditionHost may be for this machine. Its id outlasts a change of its name.
fn host_conditions() -> Vec<String> {
    let machine_id = MachineIdentity::of_this_machine().machine_id;
    if !machine_id.is_empty() {
        return vec![machine_id];
    }
    let host = plain(&short_host_name(), "?");
    vec![format!("{host}.*"), host]
}

impl Unit {
    /// It is named after the folder, which keeps its name when the host does not.
    fn of(folder: &Path) -> Self {
        let name = format!(
            "slalom-{}.service",
            plain(
                &folder.file_name().unwrap_or_default().to_string_lossy(),
                "_"
            )
        );
        Self {
            link: folder.join(&name),
            name,
        }
    }

    /// `None` unless `slalom enable` has made one for this state folder.
    pub fn find(folder: &Path) -> Option<Self> {
        Some(Self::of(folder)).filter(|unit| unit.link.exists())
    }

    /// The unit file's content.
    pub fn text(folder: &Path, program: &Path) -> anyhow::Result<String> {
        let command = format!("{} {DAEMON_COMMAND} {}", quoted(program)?, quoted(folder)?);
        let log = literal(&folder.join(LOG_FILE))?;
        let fill = |line: &str| match line.split_once('=') {
            Some((key, "@command@")) => format!("{key}={command}\n"),
            Some((key, "@host@")) => host_conditions()
                .iter()
                .map(|host| format!("{key}=|{host}\n"))
                .collect(),
            _ => line.replace("@log@", &log) + "\n",
        };
        Ok(include_str!("personal.service").lines().map(fill).collect())
    }

    /// Writes the unit, enables it, and links it from the state folder.
    pub fn install(folder: &Path, text: &str) -> anyhow::Result<Self> {
        let unit = Self::of(folder);
        let is_new = Self::find(folder).is_none();
        let units = std::env::home_dir()
            .context("there is no home folder")?
            .join(".config/systemd/user");
        let file = units.join(&unit.name);
        let written = fs::create_dir_all(&units).and_then(|()| fs::write(&file, text));
        written.with_context(|| format!("cannot write {}", file.display()))?;
        if let Err(error) = Systemd::User.control(&["enable", &file.to_string_lossy()]) {
            if is_new {
                let _ = fs::remove_file(&file);
            }
            return Err(error);
        }
        let _ = fs::remove_file(&unit.link);
        symlink(&file, &unit.link)
            .with_context(|| format!("cannot write {}", unit.link.display()))?;
        Ok(unit)
    }

    /// systemd reads its units again only after the stop. Without its file a unit has no KillMode,
    /// and the daemon's end would take the jobs along.
    pub fn remove(self) -> anyhow::Result<()> {
        if self.is_enabled() {
            Systemd::User.control(&["disable", "--no-reload", &self.name])?;
        }
        for path in [fs::read_link(&self.link)?, self.link.clone()] {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        // Both fail where there is no such unit, or no systemd any more.
        let _ = Systemd::User.control(&["stop", &self.name]);
        ensure!(!self.is_active(), "systemd does not stop {}", self.name);
        let _ = Systemd::User.control(&["daemon-reload"]);
        Ok(())
    }

    pub fn is_enabled(&self) -> bool {
        Systemd::User.control(&["is-enabled", &self.name]).is_ok()
    }

    pub fn is_active(&self) -> bool {
        Systemd::User.is_active(&self.name)
    }

    /// Starts the unit, and says whether the cluster came up.
    pub fn start(&self, is_up: impl Fn() -> bool) -> bool {
        let began = Instant::now();
        let comes_up = || loop {
            if is_up() {
                return true;
            }
            if began.elapsed() > START_WITHIN || !self.is_active() {
                return false;
            }
            sleep(POLL_INTERVAL);
        };
        (0..START_TRIES)
            .any(|_| Systemd::User.control(&["start", &self.name]).is_ok() && comes_up())
    }
}
