//! `slalom restore`: replaces the store by a backup.

use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use slalom_console::{Failure, output};
use slalom_options::{Operands, Table, flag, set, standard};
use slalom_store::Backup;

use super::store_access::{file_operand, with_store};

/// The longest that the lease is watched, to be sure that no controller is renewing it.
const MAX_LEASE_WATCH_SECONDS: u64 = 2;

#[derive(Default)]
pub struct Options {
    force: bool,
}

#[rustfmt::skip]
pub fn table() -> Table<Options> {
    let mut rows = vec![
        flag("force", "replace what PostgreSQL holds",
            |options: &mut Options, _| set(&mut options.force, true)),
    ];
    rows.extend(standard(true));
    Table {
        usage: "restore [--force] FILE",
        summary: "Makes a backup, or a stopped controller's slalom.db, the cluster's store: the \
            one that slalom.conf names\n\
            now, so this also moves between SQLite and PostgreSQL. Stop every controller first.",
        examples: &[
            "slalom restore /srv/backups/slalom-2031-05-04.db",
            "slalom restore /var/spool/slurmctld/slalom.db",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let path = file_operand(&operands)?;
    // Both are opened before root becomes SlurmUser, who may be unable to read them.
    let file = open(&path)?;
    let write_ahead_log = open_write_ahead_log(&path)?;
    with_store(|location, settings| {
        let cannot_restore = || format!("cannot restore into {location}");
        let lock = location.lock().with_context(cannot_restore)?;
        let backup = Backup::read(location, file, write_ahead_log)
            .with_context(|| format!("cannot use {}", path.display()))?;
        let watch_seconds = u64::from(settings.lease_seconds).min(MAX_LEASE_WATCH_SECONDS);
        let old_store = backup
            .restore(location, options.force, Duration::from_secs(watch_seconds))
            .with_context(cannot_restore)?;
        drop(lock);
        output::line(format_args!("Restored into {location}"));
        if let Some(old_store) = old_store {
            let old_store = old_store.display();
            output::line(format_args!("The store that was here is now {old_store}"));
        }
        Ok(0)
    })
}

fn open(path: &Path) -> Result<File, Failure> {
    File::open(path).map_err(|error| Failure::error(format_args!("{}: {error}", path.display())))
}

/// The `-wal` file beside a SQLite database, if it has one.
fn open_write_ahead_log(database: &Path) -> Result<Option<File>, Failure> {
    let mut path = database.as_os_str().to_owned();
    path.push("-wal");
    let path = Path::new(&path);
    if !path.exists() {
        return Ok(None);
    }
    open(path).map(Some)
}
