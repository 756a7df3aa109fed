//! Backs a store up, and restores it.
//!
//! A backup is a SQLite store in one file, whichever database it came from. So a restore also moves
//! a store between SQLite and PostgreSQL.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use slalom_model::{Digest, Timestamp};

use crate::error::about;
use crate::location::{
    LOG_ENDING, SQLITE_ENDINGS, create_private, sync_folder, unused_old_name, with_ending,
};
use crate::migration::{MIGRATIONS, apply_missing, known_format, migrate};
use crate::sql::{Connection, Sqlite, placeholders, values};
use crate::{Error, Location, Reader, Store};

/// A private file in the state folder, which is deleted when this is dropped.
pub struct Backup {
    path: PathBuf,
}

impl Backup {
    /// Copies the store as it is at one moment, in the format that it has. The controller may be
    /// running.
    pub fn of(location: &Location) -> Result<Self, Error> {
        Self::beside(&location.file(), &Reader::open(location.clone())?)
    }

    /// Copies what `source` sees into the folder of `file`.
    pub(crate) fn beside(file: &Path, source: &Reader) -> Result<Self, Error> {
        let backup = Self::empty_beside(file);
        let from = &source.connection;
        from.read(|| {
            let format = known_format(from, MIGRATIONS)?;
            if format == 0 {
                return Err(Error::Sql("it is empty".into()));
            }
            let to = backup.connect()?;
            migrate(&to, &MIGRATIONS[..format], None)?;
            to.write(|| {
                copy_tables(&data_tables(&to)?, from, &to)?;
                let epoch = source.lease()?.epoch;
                to.run("UPDATE lease SET epoch = ?1", values![epoch])
            })
        })?;
        Ok(backup)
    }

    /// Reads the bytes of a backup, or of a stopped controller's database and its write-ahead log.
    /// The copy is checked, and migrated to this version's format.
    pub fn read(
        location: &Location,
        database: impl Read,
        log: Option<impl Read>,
    ) -> Result<Self, Error> {
        let backup = Self::empty_beside(&location.file());
        write_private(database, &backup.path)?;
        if let Some(log) = log {
            write_private(log, &with_ending(&backup.path, LOG_ENDING))?;
        }
        let store = Store::on(backup.connect()?);
        if store.sql().format()? == 0 {
            return Err(Error::Damaged("it holds no store".into()));
        }
        let reader = &store.reader;
        let findings: Vec<String> =
            reader.rows("PRAGMA integrity_check(1)", &[], |row| row.get(0))?;
        if findings != ["ok"] {
            return Err(Error::Damaged(findings.concat().replace('\n', " ")));
        }
        // This takes the log into the file, or fails.
        reader.row("PRAGMA journal_mode = DELETE", &[], |_| Ok(()))?;
        migrate(store.sql(), MIGRATIONS, None)?;
        // A controller must be able to start from it.
        store.load(Timestamp(i64::MAX), Digest::default())?;
        Ok(backup)
    }

    /// Makes the backup the store. The caller holds the folder's lock.
    ///
    /// A PostgreSQL database is first watched for `quiet`, to see that no controller leads on
    /// another host, and its rows are replaced only with `force`. A SQLite database in the folder
    /// is set aside, under the name that is returned.
    pub fn restore(
        self,
        location: &Location,
        force: bool,
        quiet: Duration,
    ) -> Result<Option<PathBuf>, Error> {
        location.check_is_local()?;
        if location.is_shared() {
            self.copy_to_server(location, force, quiet)?;
        }
        // A mark without a database is refused, so after a crash from here on the folder is not
        // taken for a new cluster's.
        location.mark_as_having_store()?;
        let file = location.file();
        let set_aside = set_aside(&file)?;
        if !location.is_shared() {
            self.move_to(&file)?;
        }
        sync_folder(&file)?;
        Ok(set_aside)
    }

    fn copy_to_server(
        &self,
        location: &Location,
        force: bool,
        quiet: Duration,
    ) -> Result<(), Error> {
        let source = Store::on(self.connect()?);
        let target = Store::on(location.connect_to_write()?);
        let from = source.sql();
        let to = target.sql();
        to.make_durable()?;
        let mut last_epoch = source.reader.lease()?.epoch;
        if to.format()? > 0 {
            let lease = target.reader.lease()?;
            std::thread::sleep(quiet);
            if target.reader.lease()? != lease {
                return Err(Error::InUse("the database".into()));
            }
            if !force {
                return Err(Error::NotEmpty);
            }
            last_epoch = last_epoch.max(lease.epoch);
        }
        // The schema is in the same transaction, so that no controller ever finds half a store.
        to.write(|| {
            to.lock_schema()?;
            // The rows that are being replaced need no migration, and may be too damaged for one.
            if to.format()? > 0 {
                to.run("DELETE FROM jobs", &[])?;
                to.run("DELETE FROM job_history", &[])?;
            }
            apply_missing(to, MIGRATIONS)?;
            to.run(
                "UPDATE lease SET epoch = ?1, holder = '', cluster = ''",
                values![last_epoch + 1],
            )?;
            copy_tables(&data_tables(from)?, from, to)
        })
    }

    /// Gives the backup a name of its own. The file appears whole or not at all.
    pub(crate) fn move_to(&self, file: &Path) -> Result<(), Error> {
        self.open()?.sync_all().map_err(about(file))?;
        fs::rename(&self.path, file).map_err(about(file))
    }

    pub fn open(&self) -> Result<File, Error> {
        File::open(&self.path).map_err(about(&self.path))
    }

    fn empty_beside(file: &Path) -> Self {
        let backup = Self {
            path: file.with_file_name(format!("slalom.draft-{}", std::process::id())),
        };
        backup.remove_files();
        backup
    }

    fn remove_files(&self) {
        for ending in SQLITE_ENDINGS {
            let _ = fs::remove_file(with_ending(&self.path, ending));
        }
    }

    fn connect(&self) -> Result<Connection, Error> {
        Ok(Connection::Sqlite(Sqlite::open_to_write(&self.path)?))
    }
}

impl Drop for Backup {
    fn drop(&mut self) {
        self.remove_files();
    }
}

fn write_private(mut bytes: impl Read, path: &Path) -> Result<(), Error> {
    io::copy(&mut bytes, &mut create_private(path)?).map_err(about(path))?;
    Ok(())
}

/// Renames a SQLite database with its log, and gives the new name if there was a database.
fn set_aside(file: &Path) -> Result<Option<PathBuf>, Error> {
    let new_name = unused_old_name(file);
    let had_file = file.exists();
    for ending in SQLITE_ENDINGS {
        let path = with_ending(file, ending);
        if path.exists() {
            fs::rename(path, with_ending(&new_name, ending)).map_err(about(file))?;
        }
    }
    Ok(had_file.then_some(new_name))
}

struct Table {
    name: String,
    columns: usize,
}

/// Every table of a SQLite store but those that say who leads, which a restore must not bring back.
fn data_tables(sqlite: &Connection) -> Result<Vec<Table>, Error> {
    let query = "SELECT name, ncol FROM pragma_table_list
        WHERE schema = 'main' AND name NOT LIKE 'sqlite%' AND name NOT IN ('lease', 'standbys')";
    let mut tables = Vec::new();
    sqlite.each(query, &[], |row| {
        tables.push(Table {
            name: row.get(0)?,
            columns: row.get(1)?,
        });
        Ok(())
    })?;
    Ok(tables)
}

fn copy_tables(tables: &[Table], from: &Connection, to: &Connection) -> Result<(), Error> {
    for Table { name, columns } in tables {
        let insert = format!("INSERT INTO \"{name}\" VALUES ({})", placeholders(*columns));
        to.run(&format!("DELETE FROM \"{name}\""), &[])?;
        from.each(&format!("SELECT * FROM \"{name}\""), &[], |row| {
            let values = (0..*columns).map(|column| row.value(column));
            to.run(&insert, &values.collect::<Result<Vec<_>, _>>()?)
        })?;
    }
    Ok(())
}
