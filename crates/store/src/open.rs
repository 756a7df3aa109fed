//! Opens the database: alone, private, and in this version's format.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::Reader;

pub(crate) const FILE: &str = "slalom.db";
const LOCK_FILE: &str = "slalom.lock";
/// The format's version is how many of these have been applied. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("../migrations/001_first.sql")];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another controller is using {0}")]
    InUse(PathBuf),
    #[error("{path} has format {found}, and this version of Slalom knows only up to {known}; it was left untouched")]
    Newer { path: PathBuf, found: usize, known: usize },
    #[error("another controller has taken over")]
    Superseded,
    #[error("{path}: {cause}")]
    File { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
}

pub struct Store {
    /// The writer's own connection, which sees what it has committed.
    pub reader: Reader,
    /// What the lease must say for a commit to count.
    pub(crate) epoch: u64,
    _lock: Option<File>,
}

/// Environments hold secrets. SQLite gives its own files the mode of the database.
fn create(path: PathBuf) -> Result<File, Error> {
    let file = OpenOptions::new().create(true).append(true).mode(0o600).open(&path);
    file.map_err(|cause| Error::File { path, cause })
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let lock = create(folder.join(LOCK_FILE))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::InUse(folder.to_owned()),
            TryLockError::Error(cause) => Error::File { path: folder.join(LOCK_FILE), cause },
        })?;
        Ok(Self { _lock: Some(lock), ..Self::open_unlocked(folder)? })
    }

    /// Beside other controllers, as in PostgreSQL: only the epoch keeps them apart.
    pub fn open_unlocked(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(FILE);
        create(path.clone())?;
        let mut connection = Connection::open(&path)?;
        let found: usize = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let unapplied = MIGRATIONS.get(found..).ok_or(Error::Newer { path, found, known: MIGRATIONS.len() })?;
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
        if !unapplied.is_empty() {
            let transaction = connection.transaction()?;
            unapplied.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
            transaction.commit()?;
        }
        connection.set_prepared_statement_cache_capacity(32);
        Ok(Self { reader: Reader { connection }, epoch: 0, _lock: None })
    }
}
