//! The little that differs between SQLite and PostgreSQL.
//!
//! Statements are written in what the two have in common, with SQLite's `?1` for parameters and its names for types.

mod postgres;
mod session;
mod sqlite;
mod tls;
mod value;

pub(crate) use postgres::Postgres;
pub(crate) use session::describe;
pub(crate) use sqlite::Sqlite;
pub(crate) use value::{Row, ToValue, Value, values};

use crate::{Error, progress};

pub(crate) enum Connection {
    Sqlite(Sqlite),
    Postgres(Box<Postgres>),
}

macro_rules! either {
    ($connection:expr, $backend:ident => $work:expr) => {
        match $connection {
            Connection::Sqlite($backend) => $work,
            Connection::Postgres($backend) => $work,
        }
    };
}

impl Connection {
    /// Within [`Self::write`]. It may only be queued, and its failure be that of whatever comes after it.
    pub fn run(&self, statement: &str, values: &[Value]) -> Result<(), Error> {
        progress::note();
        either!(self, backend => backend.run(statement, values))
    }

    /// Holds one row at a time.
    pub fn each(
        &self,
        query: &str,
        values: &[Value],
        mut visit: impl FnMut(&Row) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut visit = |row: &Row| {
            progress::note();
            visit(row)
        };
        either!(self, backend => backend.each(query, values, &mut visit))
    }

    /// Statements that change the schema.
    pub fn script(&self, statements: &str) -> Result<(), Error> {
        either!(self, backend => backend.script(statements))
    }

    /// One transaction.
    pub fn write<T>(&self, body: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.transaction(true, body)
    }

    /// Its queries all see the same moment.
    pub fn read<T>(&self, body: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.transaction(false, body)
    }

    fn transaction<T>(
        &self,
        writes: bool,
        body: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let result = either!(self, backend => backend.begin(writes)).and_then(|()| body());
        let result =
            result.and_then(|value| either!(self, backend => backend.commit()).map(|()| value));
        if result.is_err() {
            either!(self, backend => backend.roll_back());
        }
        result
    }

    /// A transaction that changes the epoch, and does not wait for a frozen controller to finish its own.
    pub fn write_past_holder<T>(&self, body: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
        let Self::Postgres(postgres) = self else {
            return self.write(body);
        };
        let impatiently = || self.write(|| postgres.limit_lock_wait().and_then(|()| body()));
        match impatiently() {
            Err(Error::InUse(_)) => postgres.end_lease_holders().and_then(|()| impatiently()),
            result => result,
        }
    }

    /// Fails the transaction unless the lease has this epoch, and keeps that from changing until it ends.
    pub fn hold_epoch(&self, epoch: u64) -> Result<(), Error> {
        match self {
            // A writer has the whole database to itself.
            Self::Sqlite(_) => self.check_epoch(epoch),
            Self::Postgres(postgres) => postgres.hold_epoch(epoch),
        }
    }

    pub fn check_epoch(&self, epoch: u64) -> Result<(), Error> {
        let mut found = None;
        self.each("SELECT epoch FROM lease", &[], |row| {
            row.get(0).map(|epoch: u64| found = Some(epoch))
        })?;
        if found == Some(epoch) {
            Ok(())
        } else {
            Err(Error::Superseded)
        }
    }

    /// Zero if there is no store here.
    pub fn format(&self) -> Result<usize, Error> {
        either!(self, backend => backend.format())
    }

    pub fn set_format(&self, format: usize) -> Result<(), Error> {
        either!(self, backend => backend.set_format(format))
    }

    /// Until the transaction ends, against another controller that starts at the same moment.
    pub fn lock_schema(&self) -> Result<(), Error> {
        if let Self::Postgres(postgres) = self {
            postgres.lock_schema()
        } else {
            Ok(())
        }
    }

    /// From now on a commit returns only once it is on disk.
    pub fn make_durable(&self) -> Result<(), Error> {
        either!(self, backend => backend.make_durable())
    }

    /// See [`crate::Store::clear_log`].
    pub fn clear_log(&self) -> Result<bool, Error> {
        if let Self::Sqlite(sqlite) = self {
            sqlite.clear_log()
        } else {
            Ok(true)
        }
    }

    /// Closing the connection then leaves SQLite's files as they are.
    pub fn skip_checkpoint_on_close(&self) -> Result<(), Error> {
        if let Self::Sqlite(sqlite) = self {
            sqlite.skip_checkpoint_on_close()
        } else {
            Ok(())
        }
    }

    /// Fails if the server does not sync its commits. It can be told so while it runs.
    pub fn check_fsync(&self) -> Result<(), Error> {
        if let Self::Postgres(postgres) = self {
            postgres.check_fsync()
        } else {
            Ok(())
        }
    }

    pub fn use_for_lease(&self) -> Result<(), Error> {
        if let Self::Postgres(postgres) = self {
            postgres.use_for_lease()
        } else {
            Ok(())
        }
    }
}
