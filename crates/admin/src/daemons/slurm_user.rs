//! SlurmUser, who owns the state folder and as whom the controller runs.

use std::ffi::CString;
use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, chown};

use anyhow::Context;
use nix::unistd::{User, geteuid, initgroups, setgid, setuid};
use slalom_config::Config;

/// Creates the state folder if there is none, and as root gives a new one to SlurmUser.
///
/// Returns the user to switch to: SlurmUser, if this process is root and SlurmUser is not.
pub fn prepare_state_folder(config: &Config) -> anyhow::Result<Option<User>> {
    let folder = &config.state_dir;
    let is_new = !folder.exists();
    DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    if !geteuid().is_root() {
        return Ok(None);
    }
    let name = &config.slurm_user;
    let user = User::from_name(name)?
        .with_context(|| format!("SlurmUser is {name:?}, and there is no such user"))?;
    if is_new {
        chown(folder, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
    }
    if user.uid.is_root() {
        return Ok(None);
    }
    Ok(Some(user))
}

/// Prepares the state folder, and then drops root's privileges for good.
pub fn become_slurm_user(config: &Config) -> anyhow::Result<()> {
    let Some(user) = prepare_state_folder(config)? else {
        return Ok(());
    };
    let name = &user.name;
    if let Err(error) = slalom_daemon::log_file::give_to(user.uid.as_raw()) {
        tracing::warn!("cannot give the log to {name}: {error}");
    }
    initgroups(&CString::new(name.as_str())?, user.gid)?;
    setgid(user.gid)
        .and_then(|()| setuid(user.uid))
        .with_context(|| format!("cannot become {name}"))
}
