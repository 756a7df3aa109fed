//! Finds the cluster that a command or daemon belongs to.

pub(crate) mod file_systems;
pub(crate) mod personal_folder;

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{User, geteuid, gethostname};

use crate::{ConfigError, MachineIdentity, Site, network_file_system};

/// Names a job's cluster, as [`Site::path`] gives it, because some tools delete `SLURM_CONF`.
pub const CLUSTER_VARIABLE: &str = "SLALOM_CLUSTER";

/// How the name of a sandbox's folder begins.
pub const SANDBOX_PREFIX: &str = "slalom-sandbox-";

const STANDARD_PLACES: [&str; 2] = ["/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"];

impl Site {
    /// The first of: `explicit` (a daemon's `-f`), a surrounding sandbox, `SLURM_CONF`, [`CLUSTER_VARIABLE`], a
    /// slurm.conf in a standard place, and this user's personal cluster. It creates nothing.
    pub fn find(explicit: Option<&Path>) -> Result<Self, ConfigError> {
        if let Some(sandbox) = Self::of_surrounding_sandbox().filter(|_| explicit.is_none()) {
            return Ok(sandbox);
        }
        if let Some(file) = explicit
            .map(Path::to_owned)
            .or_else(|| variable("SLURM_CONF"))
        {
            return Ok(Self::Cluster(absolute(&file)?));
        }
        if let Some(path) = variable(CLUSTER_VARIABLE) {
            let path = absolute(&path)?;
            return Ok(if path.is_dir() {
                Self::Personal(path)
            } else {
                Self::Cluster(path)
            });
        }
        // A file that is there but cannot be read is an error to report, not a reason to start a personal cluster.
        match STANDARD_PLACES
            .iter()
            .map(Path::new)
            .find(|file| file.symlink_metadata().is_ok())
        {
            Some(file) => Ok(Self::Cluster(file.to_owned())),
            None => personal_folder().map(Self::Personal),
        }
    }

    /// The personal cluster that this user had before the machine got a slurm.conf. It may still be running.
    pub fn hidden_personal(&self) -> Option<Self> {
        STANDARD_PLACES
            .iter()
            .find(|file| self.path() == Path::new(file))?;
        personal_folder().ok().map(Self::Personal)
    }

    /// Some tools, such as tox, pass on no variable but PATH, and their jobs must not reach a real cluster.
    pub fn of_surrounding_sandbox() -> Option<Self> {
        let on_path = || {
            let is_ours = |bin: &PathBuf| bin.is_absolute() && bin.ends_with("bin");
            let files = std::env::split_paths(&variable("PATH")?)
                .filter(is_ours)
                .collect::<Vec<_>>()
                .into_iter();
            files
                .map(|bin| Self::Cluster(bin.with_file_name("slurm.conf")))
                .find(|site| site.sandbox().is_some())
        };
        variable(CLUSTER_VARIABLE)
            .map(Self::Cluster)
            .or_else(on_path)
            .filter(|site| site.sandbox().is_some())
    }

    /// A sandbox's folder, which holds its slurm.conf and, in `bin`, its commands.
    pub fn sandbox(&self) -> Option<&Path> {
        let Self::Cluster(file) = self else {
            return None;
        };
        let is_named = |name: &std::ffi::OsStr| {
            name.as_encoded_bytes()
                .starts_with(SANDBOX_PREFIX.as_bytes())
        };
        file.parent().filter(|folder| {
            file.ends_with("slurm.conf") && folder.file_name().is_some_and(is_named)
        })
    }

    /// A personal cluster and a sandbox have no port. All reach them by a socket in this folder, which is one user's.
    pub fn private_folder(&self) -> Option<&Path> {
        if let Self::Personal(folder) = self {
            Some(folder)
        } else {
            self.sandbox()
        }
    }

    /// slurm.conf, or a personal cluster's state folder.
    pub fn path(&self) -> &Path {
        let (Self::Cluster(path) | Self::Personal(path)) = self;
        path
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|value: &OsString| !value.is_empty())
        .map(PathBuf::from)
}

pub(crate) fn absolute(path: &Path) -> Result<PathBuf, ConfigError> {
    std::path::absolute(path)
        .map_err(|error| ConfigError::unusable(format!("{}: {error}", path.display())))
}

/// This machine's name, up to the first dot.
pub fn short_host_name() -> String {
    let name = gethostname().unwrap_or_default();
    name.to_string_lossy()
        .split('.')
        .next()
        .filter(|name| !name.is_empty())
        .unwrap_or("localhost")
        .to_owned()
}

fn personal_folder() -> Result<PathBuf, ConfigError> {
    let given = |name| variable(name).filter(|path| path.is_absolute());
    let home = || given("HOME").or_else(|| Some(User::from_uid(geteuid()).ok()??.dir));
    let state_home = given("XDG_STATE_HOME").or_else(|| Some(home()?.join(".local/state")));
    let machine = MachineIdentity::of_this_machine();
    let usual = state_home.map(|state_home| state_home.join("slalom"));
    if let Some(usual) = usual
        .as_deref()
        .filter(|usual| network_file_system(usual).is_none())
    {
        return Ok(machine.folder_in(usual));
    }
    let local = machine.folder_in(&own_folder(PathBuf::from(format!(
        "/var/tmp/slalom-{}",
        geteuid()
    )))?);
    // Earlier releases knew fewer network file systems. An empty store must not hide the one that they put there: its
    // daemon can still be reached, and the next says how to move it.
    let has_store = |folder: &Path| folder.join("slalom.db").exists();
    match usual.map(|usual| usual.join(short_host_name())) {
        Some(on_network) if has_store(&on_network) && !has_store(&local) => Ok(on_network),
        _ => Ok(local),
    }
}

/// Anyone can create a name in /var/tmp, so one that exists has to be this user's alone.
fn own_folder(folder: PathBuf) -> Result<PathBuf, ConfigError> {
    match folder.symlink_metadata() {
        Ok(found)
            if !found.is_dir()
                || found.uid() != geteuid().as_raw()
                || found.mode() & 0o022 != 0 =>
        {
            Err(ConfigError::unusable(format!(
                "{} is not a folder of yours alone; set XDG_STATE_HOME to a folder on a local disk",
                folder.display()
            )))
        }
        _ => Ok(folder),
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{Permissions, set_permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::own_folder;

    #[test]
    fn a_local_folder_that_others_could_change_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        set_permissions(folder.path(), Permissions::from_mode(0o700)).unwrap();
        symlink(folder.path(), path("link")).unwrap();
        assert!(own_folder(path("absent")).is_ok() && own_folder(folder.path().to_owned()).is_ok());
        assert!(own_folder(path("link")).is_err());
        set_permissions(folder.path(), Permissions::from_mode(0o777)).unwrap();
        assert!(own_folder(folder.path().to_owned()).is_err());
    }
}
