//! The daemons as systemd services. Their units are those that the .deb ships, adapted to wherever
//! this program lies.

use std::fs;
use std::path::{Path, PathBuf};

use slalom_client::systemd::quoted;

use super::installation::NewFile;

/// A unit here takes precedence over a package's.
const LOCAL_UNIT_FOLDER: &str = "/etc/systemd/system";
const PACKAGE_UNIT_FOLDERS: [&str; 2] = ["/usr/lib/systemd/system", "/lib/systemd/system"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Slurmctld,
    Slurmd,
    Sackd,
}

impl Service {
    pub const ALL: [Self; 3] = [Self::Slurmctld, Self::Slurmd, Self::Sackd];

    pub fn name(self) -> &'static str {
        match self {
            Self::Slurmctld => "slurmctld",
            Self::Slurmd => "slurmd",
            Self::Sackd => "sackd",
        }
    }

    fn shipped_unit_text(self) -> &'static str {
        match self {
            Self::Slurmctld => include_str!("../../../../packaging/systemd/slurmctld.service"),
            Self::Slurmd => include_str!("../../../../packaging/systemd/slurmd.service"),
            Self::Sackd => include_str!("../../../../packaging/systemd/sackd.service"),
        }
    }

    fn unit_path_in(self, folder: &str) -> PathBuf {
        Path::new(folder).join(format!("{}.service", self.name()))
    }

    /// The unit of this name that a package has installed, whether Slalom's or Slurm's.
    fn packaged_unit(self) -> Option<PathBuf> {
        PACKAGE_UNIT_FOLDERS
            .into_iter()
            .map(|folder| self.unit_path_in(folder))
            .find(|unit| unit.exists())
    }

    /// Slurm's units have the same names as Slalom's.
    pub fn unit_of_another_package(self) -> Option<PathBuf> {
        self.packaged_unit().filter(|unit| !is_slaloms_unit(unit))
    }

    /// A unit that runs `program`. `None` if the package's unit is in force and runs it already.
    pub fn unit_to_write(self, program: &Path) -> anyhow::Result<Option<NewFile>> {
        let packaged_command = format!("/usr/bin/{}", self.name());
        let local_unit = self.unit_path_in(LOCAL_UNIT_FOLDER);
        if fs::canonicalize(&packaged_command).is_ok_and(|target| target == program)
            && let Some(packaged_unit) = self.packaged_unit()
            && is_slaloms_unit(&packaged_unit)
            && local_unit.symlink_metadata().is_err()
        {
            return Ok(None);
        }
        let command = format!("{} {}", quoted(program)?, self.name());
        let shipped_text = self.shipped_unit_text();
        let text = shipped_text.replace(&packaged_command, &command);
        Ok(Some((local_unit, text)))
    }

    /// The file from which the unit takes more arguments for the daemon.
    pub fn defaults_file(self) -> PathBuf {
        Path::new("/etc/default").join(self.name())
    }

    /// A defaults file that gives the daemon these arguments.
    pub fn defaults_with(self, arguments: &str) -> NewFile {
        let name = self.name().to_uppercase();
        let text = format!("{name}_OPTIONS=\"{arguments}\"\n");
        (self.defaults_file(), text)
    }

    /// Whether the daemon is set up to fetch its configuration from a controller.
    pub fn fetches_configuration(self) -> bool {
        let text = fs::read_to_string(self.defaults_file()).unwrap_or_default();
        text.lines()
            .any(|line| !line.trim_start().starts_with('#') && line.contains("--conf-server"))
    }
}

fn is_slaloms_unit(unit: &Path) -> bool {
    fs::read_to_string(unit).is_ok_and(|text| text.contains("Description=Slalom"))
}
