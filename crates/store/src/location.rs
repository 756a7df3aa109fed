//! Where a store is, and the files that it has in a controller's state folder.

use std::fmt;
use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::error::about;
use crate::sql::{self, Connection, Postgres, Sqlite};

pub(crate) const DATABASE_FILE: &str = "slalom.db";
/// Says that there has been a store, on either database, so that an empty one is not taken for a
/// new cluster's.
const MARK_FILE: &str = "slalom.db-made";
const LOCK_FILE: &str = "slalom.lock";

/// What SQLite adds to a database's name for its write-ahead log.
pub(crate) const LOG_ENDING: &str = "-wal";
/// And for the index of that log.
pub(crate) const LOG_INDEX_ENDING: &str = "-shm";
pub(crate) const SQLITE_ENDINGS: [&str; 3] = ["", LOG_ENDING, LOG_INDEX_ENDING];

#[derive(Clone)]
pub struct Location {
    /// The controller's state folder. Without a `database`, the store is a SQLite file in it.
    pub folder: PathBuf,
    pub database: Option<Database>,
    /// The kind of network file system that the SQLite file would be on, if any.
    pub network_file_system: Option<&'static str>,
}

/// A database on a PostgreSQL server.
#[derive(Clone, Default)]
pub struct Database {
    /// It may hold a password, so it is never shown.
    pub url: String,
    pub password_file: Option<PathBuf>,
    /// The authority that must have signed the server's certificate.
    pub authority_file: Option<PathBuf>,
}

/// A SQLite store in a folder that is known to be on a local disk.
impl<P: AsRef<Path> + ?Sized> From<&P> for Location {
    fn from(folder: &P) -> Self {
        Self {
            folder: folder.as_ref().to_owned(),
            database: None,
            network_file_system: None,
        }
    }
}

impl Location {
    /// Whether controllers on other hosts can reach the store.
    pub fn is_shared(&self) -> bool {
        self.database.is_some()
    }

    /// Keeps every other controller out of the folder for as long as the returned file is open.
    pub fn lock(&self) -> Result<File, Error> {
        let path = self.folder.join(LOCK_FILE);
        let lock = create_private(&path)?;
        match lock.try_lock() {
            Ok(()) => Ok(lock),
            Err(TryLockError::WouldBlock) => Err(Error::InUse(self.folder.display().to_string())),
            Err(TryLockError::Error(cause)) => Err(Error::File { path, cause }),
        }
    }

    /// Where the SQLite database is, or would be.
    pub fn file(&self) -> PathBuf {
        self.folder.join(DATABASE_FILE)
    }

    /// Refuses a SQLite store on a network file system.
    ///
    /// Only writers check this, so that such a store can still be backed up and moved.
    pub fn check_is_local(&self) -> Result<(), Error> {
        match self.network_file_system {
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

    pub(crate) fn mark_as_having_store(&self) -> Result<(), Error> {
        create_private(&self.folder.join(MARK_FILE))?;
        Ok(())
    }

    pub(crate) fn connect_to_read(&self) -> Result<Connection, Error> {
        self.connect(Sqlite::open_to_read)
    }

    pub(crate) fn connect_to_write(&self) -> Result<Connection, Error> {
        self.connect(Sqlite::open_to_write)
    }

    fn connect(&self, open_file: fn(&Path) -> Result<Sqlite, Error>) -> Result<Connection, Error> {
        Ok(match &self.database {
            Some(database) => Connection::Postgres(Box::new(Postgres::connect(database)?)),
            None => Connection::Sqlite(open_file(&self.file())?),
        })
    }
}

/// It never shows a password.
impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.database {
            Some(database) => out.write_str(&sql::describe(&database.url)),
            None => self.file().display().fmt(out),
        }
    }
}

/// Opens or creates a file that only its owner can read, since environments hold secrets. SQLite
/// gives its other files the mode of the database.
pub(crate) fn create_private(path: &Path) -> Result<File, Error> {
    OpenOptions::new()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
        .map_err(about(path))
}

pub(crate) fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

/// The first of `FILE.old1`, `FILE.old2` and so on that no database has.
pub(crate) fn unused_old_name(file: &Path) -> PathBuf {
    let mut number = 1;
    loop {
        let name = with_ending(file, &format!(".old{number}"));
        let exists = |ending: &&str| with_ending(&name, ending).exists();
        if !SQLITE_ENDINGS.iter().any(exists) {
            return name;
        }
        number += 1;
    }
}

/// Makes the names in the folder of `file` durable.
pub(crate) fn sync_folder(file: &Path) -> Result<(), Error> {
    let folder = file.parent().unwrap_or(file);
    let opened = File::open(folder).map_err(about(folder))?;
    opened.sync_all().map_err(about(folder))
}
