//! The daemon's log file. It names users and their jobs, so it is closed to other users. It can be
//! reopened by name once it has been rotated.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use slalom_os::private_file::{append_to, protect};

use crate::lock;

static PATH: OnceLock<PathBuf> = OnceLock::new();
static FILE: Mutex<Option<File>> = Mutex::new(None);

/// Writes to the log file, or nowhere if there is none.
pub struct Writer;

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&FILE)
            .as_mut()
            .map_or(Ok(bytes.len()), |file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts logging to `path`. If that fails, [`reopen`] tries again.
pub fn open(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let path = PATH.get_or_init(|| path);
    protect_rotated_copies(path);
    switch_to(path)
}

pub fn is_configured() -> bool {
    PATH.get().is_some()
}

/// If the name cannot be opened, logging goes on in the old file.
pub fn reopen() {
    let Some(path) = PATH.get() else { return };
    if let Err(error) = switch_to(path) {
        tracing::warn!("cannot reopen the log {}: {error}", path.display());
    }
}

/// For a daemon that is about to give up root, and must still be able to reopen its log.
pub fn give_to(uid: u32) -> io::Result<()> {
    match &*lock(&FILE) {
        Some(file) if file.metadata()?.is_file() => fchown(file, Some(uid), None),
        _ => Ok(()),
    }
}

fn switch_to(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let file = append_to(path)?;
    *lock(&FILE) = Some(file);
    Ok(())
}

/// logrotate's copies, such as `NAME.1`, `NAME.2.gz` and `NAME-20300120`, keep the mode that the
/// log had.
fn protect_rotated_copies(log: &Path) {
    let Some((folder, name)) = log.parent().zip(log.file_name()) else {
        return;
    };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let other_name = entry.file_name();
        let suffix = other_name
            .as_encoded_bytes()
            .strip_prefix(name.as_encoded_bytes());
        if matches!(suffix, Some([b'.' | b'-', b'0'..=b'9', ..])) {
            let _ = protect_copy(&entry);
        }
    }
}

/// A link may lead to a file that is no log, so only a plain file with one name is changed.
fn protect_copy(entry: &fs::DirEntry) -> io::Result<()> {
    let listed = entry.metadata()?;
    if !listed.is_file() || listed.nlink() != 1 {
        return Ok(());
    }
    let file = File::open(entry.path())?;
    let opened = file.metadata()?;
    if (opened.dev(), opened.ino()) == (listed.dev(), listed.ino()) {
        protect(&file)
    } else {
        Ok(())
    }
}
