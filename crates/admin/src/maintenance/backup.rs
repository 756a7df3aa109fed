//! `slalom backup` and `slalom restore`, which go straight to the store, on a controller's host.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use nix::unistd::{Uid, User, getegid, geteuid, setegid, seteuid};
use slalom_config::{Config, Site, StoreSettings};
use slalom_console::{Failure, output};
use slalom_options::{Operands, Table, flag, set, standard};
use slalom_store::{Backup, Location};

use crate::daemons::slurmctld::prepare_state_folder;

fn one_file(operands: Vec<OsString>) -> Result<PathBuf, Failure> {
    let [file] = <[_; 1]>::try_from(operands).map_err(|_| Failure::error("name one file"))?;
    Ok(file.into())
}

/// Root works as SlurmUser, whom the database knows and who must own whatever is made in the state folder.
fn with_store<T>(
    work: impl FnOnce(&Location, &StoreSettings) -> anyhow::Result<T>,
) -> Result<T, Failure> {
    let failed = |error: anyhow::Error| Failure::error(format_args!("{error:#}"));
    let config = match Site::find(None)? {
        Site::Cluster(path) => Config::load_for_tool(&path)?,
        Site::Personal(folder) => {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&folder)
                .map_err(Failure::error)?;
            return work(
                &slalom_controller::store_location_in(&folder),
                &StoreSettings::default(),
            )
            .map_err(failed);
        }
    };
    let is_entitled = geteuid().is_root()
        || matches!(User::from_uid(geteuid()), Ok(Some(user)) if user.name == config.slurm_user);
    let as_slurm_user = || {
        let (user, gid) = (prepare_state_folder(&config)?, getegid());
        user.iter()
            .try_for_each(|user| setegid(user.gid).and_then(|()| seteuid(user.uid)))?;
        let done = work(&slalom_controller::store_location(&config), &config.store);
        user.iter()
            .try_for_each(|_| seteuid(Uid::from_raw(0)).and_then(|()| setegid(gid)))?;
        done
    };
    as_slurm_user().map_err(|error| match is_entitled {
        true => failed(error),
        false => failed(error).hint("this is for root or SlurmUser, on a controller's host"),
    })
}

pub fn backup_table() -> Table<()> {
    let summary = "Writes the queue, the history, the accounts and the cluster's keys to a new file, as they are at one\n\
        moment. The controller may be running. Keep the file secret.";
    let examples = &["slalom backup /srv/backups/slalom-$(date +%F).db"];
    Table::plain("backup FILE", summary, examples)
}

pub fn backup(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let path = one_file(backup_table().parse(arguments)?.1)?;
    let exists = || {
        Failure::error(format_args!("{} exists", path.display()))
            .hint("a backup never replaces a file")
    };
    if path.symlink_metadata().is_ok() {
        return Err(exists());
    }
    let mut backup = with_store(|location, _| {
        Backup::of(location)
            .and_then(|backup| backup.open())
            .with_context(|| format!("cannot read {location}"))
    })?;
    save(&mut backup, &path).map_err(|error| {
        Failure::error(format_args!("cannot write {}: {error}", path.display()))
    })?;
    Ok(0)
}

/// The file appears whole or not at all.
fn save(backup: &mut File, path: &Path) -> io::Result<()> {
    let part = path.with_extension(format!("part{}", std::process::id()));
    let mut file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&part)?;
    let saved = io::copy(backup, &mut file)
        .and_then(|_| file.sync_all())
        .and_then(|()| fs::rename(&part, path));
    saved.inspect_err(|_| _ = fs::remove_file(&part))?;
    std::path::absolute(path)?
        .parent()
        .map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

pub fn restore_table() -> Table<bool> {
    let summary = "Makes a backup, or a stopped controller's slalom.db, the cluster's store: the one that slalom.conf names\n\
        now, so this also moves between SQLite and PostgreSQL. Stop every controller first.";
    let examples = &[
        "slalom restore /srv/backups/slalom-2031-05-04.db",
        "slalom restore /var/spool/slurmctld/slalom.db",
    ];
    let force = flag("force", "replace what PostgreSQL holds", |force, _| {
        set(force, true)
    });
    let rows = [force].into_iter().chain(standard(true)).collect();
    Table {
        usage: "restore [--force] FILE",
        summary,
        examples,
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

pub fn restore(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (force, operands) = restore_table().parse(arguments)?;
    let path = one_file(operands)?;
    let mut log_path = path.clone().into_os_string();
    log_path.push("-wal");
    let open = |path: &Path| {
        File::open(path)
            .map_err(|error| Failure::error(format_args!("{}: {error}", path.display())))
    };
    let (file, log) = (
        open(&path)?,
        Path::new(&log_path)
            .exists()
            .then(|| open(log_path.as_ref()))
            .transpose()?,
    );
    with_store(|location, settings| {
        let into = || format!("cannot restore into {location}");
        let lock = location.lock().with_context(into)?;
        let backup = Backup::read(location, file, log)
            .with_context(|| format!("cannot use {}", path.display()))?;
        let quiet = Duration::from_secs(settings.lease_seconds.min(2).into());
        let aside = backup.restore(location, force, quiet).with_context(into)?;
        drop(lock);
        output::line(format_args!("Restored into {location}"));
        aside.iter().for_each(|aside| {
            output::line(format_args!(
                "The store that was here is now {}",
                aside.display()
            ))
        });
        Ok(0)
    })
}
