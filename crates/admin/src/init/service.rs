//! The daemons' systemd units: those that the .deb ships, for wherever this program lies.

use std::fs;
use std::path::{Path, PathBuf};

use slalom_client::systemd::quoted;

const OWN_FOLDER: &str = "/etc/systemd/system";
const PACKAGE_FOLDERS: [&str; 2] = ["/usr/lib/systemd/system", "/lib/systemd/system"];

#[derive(Clone, Copy)]
pub enum Daemon {
    Controller,
    Agent,
    Relay,
}

/// Slurm's units have the same names.
pub fn is_ours(unit: &Path) -> bool {
    fs::read_to_string(unit).is_ok_and(|text| text.contains("Description=Slalom"))
}

impl Daemon {
    pub const ALL: [Self; 3] = [Self::Controller, Self::Agent, Self::Relay];

    pub fn name(self) -> &'static str {
        match self {
            Self::Controller => "slurmctld",
            Self::Agent => "slurmd",
            Self::Relay => "sackd",
        }
    }

    fn text(self) -> &'static str {
        match self {
            Self::Controller => include_str!("../../../../packaging/systemd/slurmctld.service"),
            Self::Agent => include_str!("../../../../packaging/systemd/slurmd.service"),
            Self::Relay => include_str!("../../../../packaging/systemd/sackd.service"),
        }
    }

    fn unit_in(self, folder: &str) -> PathBuf {
        Path::new(folder).join(format!("{}.service", self.name()))
    }

    pub fn packaged_unit(self) -> Option<PathBuf> {
        PACKAGE_FOLDERS
            .into_iter()
            .map(|folder| self.unit_in(folder))
            .find(|unit| unit.exists())
    }

    /// The file to write, unless the package's unit is in force and runs this very program.
    pub fn unit_for(self, program: &Path) -> anyhow::Result<Option<(PathBuf, String)>> {
        let packaged = format!("/usr/bin/{}", self.name());
        let is_packaged = fs::canonicalize(&packaged).is_ok_and(|target| target == program);
        let own = self.unit_in(OWN_FOLDER);
        if is_packaged
            && self.packaged_unit().is_some_and(|unit| is_ours(&unit))
            && own.symlink_metadata().is_err()
        {
            return Ok(None);
        }
        let text = self
            .text()
            .replace(&packaged, &format!("{} {}", quoted(program)?, self.name()));
        Ok(Some((own, text)))
    }

    /// Its unit takes more arguments from this.
    pub fn defaults_file(self) -> PathBuf {
        Path::new("/etc/default").join(self.name())
    }

    pub fn defaults(self, arguments: &str) -> (PathBuf, String) {
        (
            self.defaults_file(),
            format!(
                "{}_OPTIONS=\"{}\"\n",
                self.name().to_uppercase(),
                arguments.trim()
            ),
        )
    }

    /// Whether it is set up to fetch its configuration from a controller.
    pub fn fetches(self) -> bool {
        let text = fs::read_to_string(self.defaults_file()).unwrap_or_default();
        text.lines()
            .any(|line| !line.trim_start().starts_with('#') && line.contains("--conf-server"))
    }
}
