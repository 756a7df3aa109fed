//! A connection to a SQLite file. Each statement runs at once.

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{ErrorCode, OpenFlags, ToSql, ffi, params_from_iter};

use super::{Access, Row, Value, Visitor};
use crate::Error;
use crate::location::create_private;

/// How long a statement waits for another connection's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// More than the store has statements, so that each is prepared once.
const PREPARED_STATEMENTS: usize = 96;

pub(crate) struct Sqlite(rusqlite::Connection);

impl ToSql for Value<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match *self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(number),
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => bytes.into(),
        }))
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Sql(error.to_string()),
        }
    }
}

impl Sqlite {
    pub fn open_to_read(path: &Path) -> Result<Self, Error> {
        Self::open(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
    }

    pub fn open_to_write(path: &Path) -> Result<Self, Error> {
        // A file that exists is not opened here. Closing that descriptor would drop the locks of
        // this process's other connections.
        if !path.exists() {
            create_private(path)?;
        }
        Self::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE)
    }

    fn open(path: &Path, access: OpenFlags) -> Result<Self, Error> {
        let connection =
            rusqlite::Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(PREPARED_STATEMENTS);
        Ok(Self(connection))
    }

    pub fn run(&self, statement: &str, values: &[Value]) -> Result<(), Error> {
        let mut statement = self.0.prepare_cached(statement)?;
        statement.execute(params_from_iter(values))?;
        Ok(())
    }

    pub fn each(&self, query: &str, values: &[Value], visit: &mut Visitor) -> Result<(), Error> {
        let mut statement = self.0.prepare_cached(query)?;
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            if visit(&Row::Sqlite(row))?.is_break() {
                break;
            }
        }
        Ok(())
    }

    pub fn script(&self, statements: &str) -> Result<(), Error> {
        Ok(self.0.execute_batch(statements)?)
    }

    pub fn begin(&self, access: Access) -> Result<(), Error> {
        match access {
            Access::Read => self.run("BEGIN", &[]),
            Access::Write => self.run("BEGIN IMMEDIATE", &[]),
        }
    }

    pub fn commit(&self) -> Result<(), Error> {
        let Err(error) = self.0.prepare_cached("COMMIT")?.execute([]) else {
            return Ok(());
        };
        match error.sqlite_error().map(|error| error.extended_code) {
            Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE) => Err(error.into()),
            // After a failed sync, say, the log holds the whole transaction, and recovery after a
            // crash would apply it.
            _ => Err(Error::InDoubt(error.to_string())),
        }
    }

    /// Its error is ignored, since some failures have rolled the transaction back already.
    pub fn roll_back(&self) {
        let _ = self.run("ROLLBACK", &[]);
    }

    pub fn format(&self) -> Result<usize, Error> {
        Ok(self
            .0
            .pragma_query_value(None, "user_version", |row| row.get(0))?)
    }

    pub fn set_format(&self, format: usize) -> Result<(), Error> {
        Ok(self.0.pragma_update(None, "user_version", format)?)
    }

    pub fn make_durable(&self) -> Result<(), Error> {
        self.script(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON",
        )?;
        // The first read creates the write-ahead log.
        self.format()?;
        Ok(())
    }

    pub fn clear_log(&self) -> Result<bool, Error> {
        self.0.busy_timeout(Duration::ZERO)?;
        let was_busy = self
            .0
            .query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| {
                row.get::<_, bool>(0)
            });
        self.0.busy_timeout(BUSY_TIMEOUT)?;
        Ok(!was_busy?)
    }

    pub fn skip_checkpoint_on_close(&self) -> Result<(), Error> {
        self.0
            .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        Ok(())
    }
}
