//! Where a personal cluster keeps its state, and whether a daemon is using a folder.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{User, geteuid};

use super::{MachineIdentity, network_file_system, path_variable, short_host_name};
use crate::ConfigError;

/// The word after `slalom` that runs a personal cluster's daemon. Help leaves it out.
pub const DAEMON_COMMAND: &str = "personal-daemon";
/// A file in the state folder, which the daemon keeps locked for as long as it lives.
pub const DAEMON_LOCK_FILE: &str = "daemon.lock";
pub(super) const STORE_FILE: &str = "slalom.db";

const WRITABLE_BY_OTHERS: u32 = 0o022;

/// The state folder of this user's personal cluster on this machine. It need not exist.
///
/// It is in `~/.local/state/slalom`. If that is on a network file system, where SQLite is not safe,
/// it is in `/var/tmp/slalom-UID` instead.
pub(super) fn state_folder() -> Result<PathBuf, ConfigError> {
    let machine = MachineIdentity::of_this_machine();
    let in_home = state_home().map(|state_home| state_home.join("slalom"));
    if let Some(in_home) = &in_home
        && network_file_system(in_home).is_none()
    {
        return Ok(machine.folder_in(in_home));
    }

    let in_var_tmp = PathBuf::from(format!("/var/tmp/slalom-{}", geteuid()));
    check_is_private(&in_var_tmp)?;
    let local = machine.folder_in(&in_var_tmp);

    // Release 0.1.0 knew fewer network file systems, and may have put a store on this one. A new,
    // empty store must not hide it: its daemon can still be reached, and the next daemon says how
    // to move it.
    if let Some(in_home) = in_home {
        let on_network = in_home.join(short_host_name());
        if has_store(&on_network) && !has_store(&local) {
            return Ok(on_network);
        }
    }
    Ok(local)
}

/// `XDG_STATE_HOME`, or its default. A variable that holds a relative path is ignored.
fn state_home() -> Option<PathBuf> {
    let absolute_variable = |name| path_variable(name).filter(|path| path.is_absolute());
    if let Some(state_home) = absolute_variable("XDG_STATE_HOME") {
        return Some(state_home);
    }
    let home = match absolute_variable("HOME") {
        Some(home) => home,
        None => User::from_uid(geteuid()).ok()??.dir,
    };
    Some(home.join(".local/state"))
}

/// Anyone can create a name in /var/tmp, so a folder that exists there must be this user's alone.
fn check_is_private(folder: &Path) -> Result<(), ConfigError> {
    let Ok(metadata) = folder.symlink_metadata() else {
        return Ok(());
    };
    let is_private = metadata.is_dir()
        && metadata.uid() == geteuid().as_raw()
        && metadata.mode() & WRITABLE_BY_OTHERS == 0;
    if !is_private {
        return Err(ConfigError::unusable(format!(
            "{} is not a folder of yours alone; set XDG_STATE_HOME to a folder on a local disk",
            folder.display()
        )));
    }
    Ok(())
}

pub(super) fn has_store(folder: &Path) -> bool {
    folder.join(STORE_FILE).exists()
}

/// Whether a daemon holds the lock of the personal cluster in that folder.
pub fn has_daemon(folder: &Path) -> bool {
    let Ok(lock) = File::open(folder.join(DAEMON_LOCK_FILE)) else {
        return false;
    };
    matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock))
}

/// If the process is a personal cluster's daemon: the state folder on its command line. The
/// daemon's fork server and supervisors have the same command line.
pub fn folder_served_by(pid: i32) -> Option<PathBuf> {
    let command_line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let mut arguments = command_line.split(|byte| *byte == 0).skip(1);
    if arguments.next()? != DAEMON_COMMAND.as_bytes() {
        return None;
    }
    Some(OsStr::from_bytes(arguments.next()?).into())
}

#[cfg(test)]
mod tests {
    use std::fs::{Permissions, set_permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::check_is_private;

    #[test]
    fn a_local_folder_that_others_could_change_is_refused() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        set_permissions(folder, Permissions::from_mode(0o700)).unwrap();
        assert!(check_is_private(folder).is_ok());
        assert!(check_is_private(&folder.join("absent")).is_ok());

        symlink(folder, folder.join("link")).unwrap();
        assert!(check_is_private(&folder.join("link")).is_err());

        set_permissions(folder, Permissions::from_mode(0o777)).unwrap();
        assert!(check_is_private(folder).is_err());
    }
}
