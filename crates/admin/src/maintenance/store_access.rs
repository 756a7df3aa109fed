//! What `slalom backup` and `slalom restore` share: finding the store, and acting as its owner.

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, User, getegid, geteuid, setegid, seteuid};
use slalom_config::{Config, Site, StoreSettings};
use slalom_console::Failure;
use slalom_store::Location;

use crate::daemons::slurm_user::prepare_state_folder;
use crate::failures::error_with_causes;

/// The path of the backup, which must be the only operand.
pub fn file_operand(operands: &[OsString]) -> Result<PathBuf, Failure> {
    match operands {
        [file] => Ok(file.into()),
        _ => Err(Failure::error("name one file")),
    }
}

/// Runs `work` on this cluster's store, after creating the state folder if there is none.
pub fn with_store<T>(
    work: impl FnOnce(&Location, &StoreSettings) -> anyhow::Result<T>,
) -> Result<T, Failure> {
    match Site::find(None)? {
        Site::Personal(state_folder) => with_personal_store(&state_folder, work),
        Site::Cluster(slurm_conf) => with_shared_store(&Config::load_for_tool(&slurm_conf)?, work),
    }
}

fn with_personal_store<T>(
    state_folder: &Path,
    work: impl FnOnce(&Location, &StoreSettings) -> anyhow::Result<T>,
) -> Result<T, Failure> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(state_folder)
        .map_err(Failure::error)?;
    let location = slalom_controller::store_location_in(state_folder);
    work(&location, &StoreSettings::default()).map_err(error_with_causes)
}

fn with_shared_store<T>(
    config: &Config,
    work: impl FnOnce(&Location, &StoreSettings) -> anyhow::Result<T>,
) -> Result<T, Failure> {
    let is_root_or_slurm_user = geteuid().is_root()
        || matches!(User::from_uid(geteuid()), Ok(Some(user)) if user.name == config.slurm_user);
    let location = slalom_controller::store_location(config);
    as_slurm_user(config, || work(&location, &config.store)).map_err(|error| {
        let failure = error_with_causes(error);
        if is_root_or_slurm_user {
            failure
        } else {
            failure.hint("this is for root or SlurmUser, on a controller's host")
        }
    })
}

/// Root takes SlurmUser's effective ids while `work` runs. That is the user whom the database
/// knows, and who must own whatever is made in the state folder.
fn as_slurm_user<T>(
    config: &Config,
    work: impl FnOnce() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let Some(slurm_user) = prepare_state_folder(config)? else {
        return work();
    };
    let original_gid = getegid();
    setegid(slurm_user.gid)?;
    seteuid(slurm_user.uid)?;
    let result = work();
    seteuid(Uid::from_raw(0))?;
    setegid(original_gid)?;
    result
}
