//! `slalom backup`: copies the store to a new file.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::Context;
use slalom_console::Failure;
use slalom_options::Table;
use slalom_store::Backup;

use super::store_access::{file_operand, with_store};
use crate::failures::cannot;

pub fn table() -> Table<()> {
    let summary = "Writes the queue, the history, the accounts and the cluster's keys to a new \
        file, as they are at one\n\
        moment. The controller may be running. Keep the file secret.";
    let examples = &["slalom backup /srv/backups/slalom-$(date +%F).db"];
    Table::plain("backup FILE", summary, examples)
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let ((), operands) = table().parse(arguments)?;
    let path = file_operand(&operands)?;
    if path.symlink_metadata().is_ok() {
        return Err(Failure::error(format_args!("{} exists", path.display()))
            .hint("a backup never replaces a file"));
    }
    let mut backup = with_store(|location, _| {
        Backup::of(location)
            .and_then(|backup| backup.open())
            .with_context(|| format!("cannot read {location}"))
    })?;
    save_atomically(&mut backup, &path).map_err(|error| cannot("write", &path, error))?;
    Ok(0)
}

/// Writes a temporary file and renames it, so that `path` appears whole or not at all.
fn save_atomically(backup: &mut File, path: &Path) -> io::Result<()> {
    let temporary_path = path.with_extension(format!("part{}", std::process::id()));
    let mut temporary = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&temporary_path)?;
    let saved = io::copy(backup, &mut temporary)
        .and_then(|_| temporary.sync_all())
        .and_then(|()| fs::rename(&temporary_path, path));
    if let Err(error) = saved {
        let _ = fs::remove_file(&temporary_path);
        return Err(error);
    }
    if let Some(folder) = std::path::absolute(path)?.parent() {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}
