//! Opens a store, and brings it to this version's format.

use std::path::Path;

use crate::files::{OwnFiles, check_log_is_there};
use crate::sql::Connection;
use crate::{Error, Location, Reader};

/// The format's version is how many of these have been applied. A released one never changes.
pub const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/001_first.sql"),
    include_str!("../migrations/002_padded_secrets.sql"),
];

pub struct Store {
    /// The writer's own connection, which sees what it has committed.
    pub reader: Reader,
    /// What the lease must say for a commit to count.
    pub(crate) epoch: u64,
    pub(crate) purge: crate::purge::Sweep,
    /// After `reader`, so that it is dropped after it.
    pub(crate) files: Option<OwnFiles>,
}

/// Those of `migrations` that the store has not had.
pub(crate) fn unapplied<'a>(
    sql: &Connection,
    migrations: &'a [&'a str],
) -> Result<&'a [&'a str], Error> {
    let found = sql.format()?;
    migrations.get(found..).ok_or(Error::Newer {
        found,
        known: migrations.len(),
    })
}

/// All or none. A store that controllers know of is migrated only by the holder of its epoch.
pub(crate) fn migrate(
    sql: &Connection,
    migrations: &[&str],
    epoch: Option<u64>,
) -> Result<(), Error> {
    if unapplied(sql, migrations)?.is_empty() {
        return Ok(());
    }
    sql.write(|| {
        epoch.map_or_else(|| sql.lock_schema(), |epoch| sql.hold_epoch(epoch))?;
        unapplied(sql, migrations)?
            .iter()
            .try_for_each(|migration| sql.script(migration))?;
        sql.set_format(migrations.len())
    })
}

impl Store {
    /// The SQLite store in a folder, alone.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let location = Location::from(folder);
        location.check_is_local()?;
        let lock = location.lock()?;
        check_log_is_there(&location)?;
        let mut store = Self::open_unlocked(folder)?;
        store.files = Some(OwnFiles::new(location, lock)?);
        Ok(store)
    }

    /// Beside other controllers: only the epoch keeps them apart. An older format stays until an epoch is taken,
    /// since its leader may still be running.
    pub fn open_unlocked(location: impl Into<Location>) -> Result<Self, Error> {
        let location = location.into();
        let vanished = || Error::Vanished(location.folder.clone());
        // SQLite would delete the log of an empty file, which may be all that is left.
        let is_blank =
            !location.is_shared() && !location.file().metadata().is_ok_and(|file| file.len() > 0);
        if is_blank && location.has_had_store() {
            return Err(vanished());
        }
        let connection = location.connect(true)?;
        let is_new = unapplied(&connection, MIGRATIONS)?.len() == MIGRATIONS.len();
        if is_new && location.has_had_store() {
            return Err(vanished());
        }
        connection.make_durable()?;
        if is_new {
            migrate(&connection, MIGRATIONS, None)?;
        }
        location.note_store()?;
        Ok(Self::on(connection))
    }

    pub(crate) fn on(connection: Connection) -> Self {
        Self {
            reader: Reader {
                connection,
                file: None,
            },
            epoch: 0,
            purge: Default::default(),
            files: None,
        }
    }

    pub(crate) fn sql(&self) -> &Connection {
        &self.reader.connection
    }

    /// A controller does this with [`MIGRATIONS`], once it has claimed the lease.
    pub fn migrate(&mut self, migrations: &[&str]) -> Result<(), Error> {
        self.with_files_checked(|store| migrate(store.sql(), migrations, Some(store.epoch)))
    }
}
