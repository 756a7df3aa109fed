//! Where a store is, and the files that it has in a controller's state folder.

use std::fmt;
use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use slalom_config::{Config, Database, network_file_system};

use crate::Error;
use crate::error::about;
use crate::sql::{Connection, Postgres, Sqlite};

pub(crate) const FILE: &str = "slalom.db";
/// Says that there has been a store, in either backend, so that an empty one is not taken for a new cluster's.
const MARK_FILE: &str = "slalom.db-made";
const LOCK_FILE: &str = "slalom.lock";

#[derive(Clone)]
pub struct Location {
    pub folder: PathBuf,
    /// With a URL the store is in PostgreSQL, and otherwise a file in the folder.
    pub database: Database,
}

impl<P: AsRef<Path> + ?Sized> From<&P> for Location {
    fn from(folder: &P) -> Self {
        Self {
            folder: folder.as_ref().to_owned(),
            database: Database::default(),
        }
    }
}

/// Environments hold secrets. SQLite gives its own files the mode of the database.
pub(crate) fn create_private(path: &Path) -> Result<File, Error> {
    OpenOptions::new()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
        .map_err(about(path))
}

impl Location {
    pub fn of(config: &Config) -> Self {
        Self {
            folder: config.state_dir.clone(),
            database: config.store.database.clone(),
        }
    }

    /// Whether controllers on other hosts can reach it.
    pub fn is_shared(&self) -> bool {
        self.database.url.is_some()
    }

    /// Keeps every other controller out of the folder for as long as the file is open.
    pub fn lock(&self) -> Result<File, Error> {
        let path = self.folder.join(LOCK_FILE);
        let lock = create_private(&path)?;
        match lock.try_lock() {
            Ok(()) => Ok(lock),
            Err(TryLockError::WouldBlock) => Err(Error::InUse(self.folder.display().to_string())),
            Err(TryLockError::Error(cause)) => Err(Error::File { path, cause }),
        }
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.folder.join(FILE)
    }

    /// A store that is on a network file system already can still be read, to back it up or to move it.
    pub fn check_is_local(&self) -> Result<(), Error> {
        match network_file_system(&self.file()) {
            Some(kind) if !self.is_shared() => Err(Error::OnNetwork {
                folder: self.folder.clone(),
                kind: kind.into(),
            }),
            _ => Ok(()),
        }
    }

    pub(crate) fn has_had_store(&self) -> bool {
        self.folder.join(MARK_FILE).exists()
    }

    pub(crate) fn note_store(&self) -> Result<(), Error> {
        create_private(&self.folder.join(MARK_FILE)).map(drop)
    }

    pub(crate) fn connect(&self, may_write: bool) -> Result<Connection, Error> {
        Ok(match &self.database.url {
            Some(url) => Connection::Postgres(Box::new(Postgres::connect(url, &self.database)?)),
            None => Connection::Sqlite(Sqlite::open(&self.file(), may_write)?),
        })
    }
}

/// Never with a password.
impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.database.url {
            Some(url) => out.write_str(&crate::sql::describe(url)),
            None => self.file().display().fmt(out),
        }
    }
}
