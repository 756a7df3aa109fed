//! A backup is a SQLite store in one file, whichever backend it came from. So restoring also moves between backends.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use slalom_model::{Digest, Timestamp};

use crate::error::about;
use crate::location::create_private;
use crate::open::{MIGRATIONS, migrate, unapplied};
use crate::sql::{Connection, Sqlite, values};
use crate::{Error, Location, Reader, Store};

/// What SQLite adds to a database's name for its log, and for the log's index.
pub(crate) const LOG_ENDING: &str = "-wal";
pub(crate) const LOG_INDEX_ENDING: &str = "-shm";
const ENDINGS: [&str; 3] = ["", LOG_ENDING, LOG_INDEX_ENDING];

/// A private file in the state folder, which goes when this is dropped.
pub struct Backup(PathBuf);

pub(crate) fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

/// The first of `FILE.old1`, `FILE.old2` and so on that no database has.
pub(crate) fn unused_old_name(file: &Path) -> PathBuf {
    let mut names = (1..).map(|number| with_ending(file, &format!(".old{number}")));
    names
        .find(|name| {
            ENDINGS
                .iter()
                .all(|ending| !with_ending(name, ending).exists())
        })
        .unwrap_or_default()
}

/// Makes the names in the folder of `file` durable.
pub(crate) fn sync_folder(file: &Path) -> Result<(), Error> {
    let folder = file.parent().unwrap_or(file);
    File::open(folder)
        .and_then(|folder| folder.sync_all())
        .map_err(about(folder))
}

/// Every table of `file` but those about who leads, which belong to the place and not to the data.
fn tables(file: &Connection) -> Result<Vec<(String, usize)>, Error> {
    let query = "SELECT name, ncol FROM pragma_table_list
        WHERE schema = 'main' AND name NOT LIKE 'sqlite%' AND name NOT IN ('lease', 'standbys')";
    let mut tables = Vec::new();
    file.each(query, &[], |row| {
        tables.push((row.get(0)?, row.get(1)?));
        Ok(())
    })?;
    Ok(tables)
}

fn copy(tables: &[(String, usize)], from: &Connection, to: &Connection) -> Result<(), Error> {
    for (table, columns) in tables {
        let places: Vec<String> = (1..=*columns).map(|place| format!("?{place}")).collect();
        let insert = format!("INSERT INTO \"{table}\" VALUES ({})", places.join(", "));
        to.run(&format!("DELETE FROM \"{table}\""), &[])?;
        from.each(&format!("SELECT * FROM \"{table}\""), &[], |row| {
            to.run(
                &insert,
                &(0..*columns)
                    .map(|column| row.value(column))
                    .collect::<Result<Vec<_>, _>>()?,
            )
        })?;
    }
    Ok(())
}

impl Backup {
    fn blank(beside: &Path) -> Self {
        let draft = Self(beside.with_file_name(format!("slalom.draft-{}", std::process::id())));
        draft.remove();
        draft
    }

    fn remove(&self) {
        ENDINGS
            .iter()
            .for_each(|ending| _ = fs::remove_file(with_ending(&self.0, ending)));
    }

    fn connect(&self) -> Result<Connection, Error> {
        Ok(Connection::Sqlite(Sqlite::open(&self.0, true)?))
    }

    /// As the store was at one moment, in the format that it has. The controller may be running.
    pub fn of(location: &Location) -> Result<Self, Error> {
        Self::beside(&location.file(), &Reader::open(location.clone())?)
    }

    /// A copy of what `source` sees, in the folder of `file`.
    pub(crate) fn beside(file: &Path, source: &Reader) -> Result<Self, Error> {
        let (from, backup) = (&source.connection, Self::blank(file));
        from.read(|| {
            let format = MIGRATIONS.len() - unapplied(from, MIGRATIONS)?.len();
            if format == 0 {
                return Err(Error::Sql("it is empty".into()));
            }
            let to = backup.connect()?;
            migrate(&to, &MIGRATIONS[..format], None)?;
            to.write(|| {
                copy(&tables(&to)?, from, &to)?;
                to.run(
                    "UPDATE lease SET epoch = ?1",
                    values![source.lease()?.epoch],
                )
            })
        })?;
        Ok(backup)
    }

    /// From the bytes of a backup, or of a stopped controller's database and its write-ahead log. It is checked, and
    /// brought to this version's format.
    pub fn read(
        location: &Location,
        database: impl Read,
        log: Option<impl Read>,
    ) -> Result<Self, Error> {
        let backup = Self::blank(&location.file());
        let save = |mut bytes: &mut dyn Read, path: &Path| {
            io::copy(&mut bytes, &mut create_private(path)?)
                .map(drop)
                .map_err(about(path))
        };
        save(&mut { database }, &backup.0)?;
        log.map_or(Ok(()), |mut log| {
            save(&mut log, &with_ending(&backup.0, LOG_ENDING))
        })?;
        let store = Store::on(backup.connect()?);
        if store.sql().format()? == 0 {
            return Err(Error::Damaged("it holds no store".into()));
        }
        let findings: Vec<String> = store
            .reader
            .rows("PRAGMA integrity_check(1)", &[], |row| row.get(0))?;
        if findings != ["ok"] {
            return Err(Error::Damaged(findings.concat().replace('\n', " ")));
        }
        // Takes the log into the file, or fails.
        store
            .reader
            .rows("PRAGMA journal_mode = DELETE", &[], |_| Ok(()))?;
        migrate(store.sql(), MIGRATIONS, None)?;
        store.load(Timestamp(i64::MAX), Digest::default())?;
        Ok(backup)
    }

    /// Makes it the store. The caller holds the folder's lock; a leader on another host shows within `quiet`.
    /// PostgreSQL's rows are replaced only by `force`. The folder's own database is set aside, under the name returned.
    pub fn restore(
        self,
        location: &Location,
        force: bool,
        quiet: Duration,
    ) -> Result<Option<PathBuf>, Error> {
        location.check_is_local()?;
        if location.is_shared() {
            restore_rows(&Store::on(self.connect()?), location, force, quiet)?;
        }
        // A mark without a database is refused, so a crash from here on is not taken for a new cluster.
        location.note_store()?;
        let file = location.file();
        let aside = unused_old_name(&file);
        let had_file = file.exists();
        for ending in ENDINGS
            .iter()
            .filter(|ending| with_ending(&file, ending).exists())
        {
            fs::rename(with_ending(&file, ending), with_ending(&aside, ending))
                .map_err(about(&file))?;
        }
        if !location.is_shared() {
            self.move_to(&file)?;
        }
        sync_folder(&file)?;
        Ok(had_file.then_some(aside))
    }

    /// The file appears whole or not at all.
    pub(crate) fn move_to(&self, file: &Path) -> Result<(), Error> {
        self.open()?
            .sync_all()
            .and_then(|()| fs::rename(&self.0, file))
            .map_err(about(file))
    }

    pub fn open(&self) -> Result<File, Error> {
        File::open(&self.0).map_err(about(&self.0))
    }
}

impl Drop for Backup {
    fn drop(&mut self) {
        self.remove();
    }
}

fn restore_rows(
    source: &Store,
    location: &Location,
    force: bool,
    quiet: Duration,
) -> Result<(), Error> {
    let (target, mut seen) = (Store::on(location.connect(true)?), None);
    let (from, to) = (source.sql(), target.sql());
    to.make_durable()?;
    if to.format()? > 0 {
        let lease = target.reader.lease()?;
        std::thread::sleep(quiet);
        seen = Some(lease.clone());
        if target.reader.lease()? != lease {
            return Err(Error::InUse("the database".into()));
        } else if !force {
            return Err(Error::NotEmpty);
        }
    }
    // One transaction with the schema, so that no controller ever finds a store that is only partly there.
    let epoch = source
        .reader
        .lease()?
        .epoch
        .max(seen.map_or(0, |lease| lease.epoch))
        + 1;
    to.write(|| {
        to.lock_schema()?;
        unapplied(to, MIGRATIONS)?
            .iter()
            .try_for_each(|migration| to.script(migration))?;
        to.set_format(MIGRATIONS.len())?;
        to.run(
            "UPDATE lease SET epoch = ?1, holder = '', cluster = ''",
            values![epoch],
        )?;
        copy(&tables(from)?, from, to)
    })
}
