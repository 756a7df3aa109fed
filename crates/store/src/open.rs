//! Opens a store for writing, and creates it if the cluster is new.

use crate::files::{OwnFiles, check_log_is_there};
use crate::migration::{MIGRATIONS, known_format, migrate};
use crate::purge::PurgeGuard;
use crate::sql::Connection;
use crate::{Error, Location, Reader};

/// The connection that writes.
pub struct Store {
    /// The writer's own connection, which sees what it has committed.
    pub reader: Reader,
    /// A commit counts only while the lease has this epoch.
    pub(crate) epoch: u64,
    pub(crate) purge: PurgeGuard,
    /// `None` if other controllers may share the store. Declared after `reader`, because the files
    /// must stay open until the connection has closed.
    pub(crate) files: Option<OwnFiles>,
}

impl Store {
    /// Opens a SQLite store, and locks every other controller out of its folder.
    pub fn open(location: impl Into<Location>) -> Result<Self, Error> {
        let location = location.into();
        location.check_is_local()?;
        let lock = location.lock()?;
        check_log_is_there(&location)?;
        let mut store = Self::open_unlocked(location.clone())?;
        store.files = Some(OwnFiles::new(location, lock)?);
        Ok(store)
    }

    /// Opens a store that other controllers may have open too. Only the epoch keeps them apart.
    ///
    /// A store of an older format is not migrated here, since its leader may still be running.
    pub fn open_unlocked(location: impl Into<Location>) -> Result<Self, Error> {
        let location = location.into();
        let vanished = || Error::Vanished(location.folder.clone());
        // SQLite would delete the write-ahead log of an empty file, and that log may be all that
        // is left. So this is checked before connecting.
        let has_bytes = location.file().metadata().is_ok_and(|file| file.len() > 0);
        if !location.is_shared() && !has_bytes && location.has_had_store() {
            return Err(vanished());
        }
        let connection = location.connect_to_write()?;
        let is_new = known_format(&connection, MIGRATIONS)? == 0;
        if is_new && location.has_had_store() {
            return Err(vanished());
        }
        connection.make_durable()?;
        if is_new {
            migrate(&connection, MIGRATIONS, None)?;
        }
        location.mark_as_having_store()?;
        Ok(Self::on(connection))
    }

    pub(crate) fn on(connection: Connection) -> Self {
        Self {
            reader: Reader {
                connection,
                file: None,
            },
            epoch: 0,
            purge: PurgeGuard::default(),
            files: None,
        }
    }

    pub(crate) fn sql(&self) -> &Connection {
        &self.reader.connection
    }
}
