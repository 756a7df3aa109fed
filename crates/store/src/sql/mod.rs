//! Runs a statement on SQLite or on PostgreSQL, and hides the little that differs between them.
//!
//! Each statement of the store is written once, in the SQL that the two have in common, with
//! SQLite's `?1` for parameters and its names for types. [`Value`]s go in and [`Row`]s come out.
//! Start with [`Connection`]. `session.rs` and `tls.rs` only open a connection to PostgreSQL.

mod key_list;
mod postgres;
mod session;
mod sqlite;
mod tls;
mod value;

use std::ops::ControlFlow;

pub(crate) use key_list::{KeyList, placeholders};
pub(crate) use postgres::Postgres;
pub(crate) use session::describe;
pub(crate) use sqlite::Sqlite;
pub(crate) use value::{Row, ToValue, Value, values};

use crate::{Error, progress};

pub(crate) enum Connection {
    Sqlite(Sqlite),
    Postgres(Box<Postgres>),
}

/// Takes a query's rows one at a time, and can end the query early.
type Visitor<'a> = dyn FnMut(&Row) -> Result<ControlFlow<()>, Error> + 'a;

#[derive(Clone, Copy)]
pub(crate) enum Access {
    Read,
    Write,
}

/// Calls the method of the same name on whichever database it is.
macro_rules! either {
    ($connection:expr, $backend:ident => $work:expr) => {
        match $connection {
            Connection::Sqlite($backend) => $work,
            Connection::Postgres($backend) => $work,
        }
    };
}

impl Connection {
    /// Runs a statement within [`Self::write`].
    ///
    /// On PostgreSQL it is only queued, so its failure may be reported by a later call.
    pub fn run(&self, statement: &str, values: &[Value]) -> Result<(), Error> {
        progress::report();
        either!(self, backend => backend.run(statement, values))
    }

    /// Visits a query's rows, holding one at a time. `visit` must not use this connection.
    pub fn each(
        &self,
        query: &str,
        values: &[Value],
        mut visit: impl FnMut(&Row) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.each_until(query, values, |row| visit(row).map(ControlFlow::Continue))
    }

    /// Like [`Self::each`], until `visit` breaks.
    pub fn each_until(
        &self,
        query: &str,
        values: &[Value],
        mut visit: impl FnMut(&Row) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let mut visit = |row: &Row| {
            progress::report();
            visit(row)
        };
        either!(self, backend => backend.each(query, values, &mut visit))
    }

    /// The lines of the database's plan for a query.
    pub fn explain(&self, query: &str, values: &[Value]) -> Result<Vec<String>, Error> {
        let (command, text_column) = match self {
            Self::Sqlite(_) => ("EXPLAIN QUERY PLAN", 3),
            Self::Postgres(_) => ("EXPLAIN", 0),
        };
        let mut lines = Vec::new();
        self.each(&format!("{command} {query}"), values, |row| {
            lines.push(row.get(text_column)?);
            Ok(())
        })?;
        Ok(lines)
    }

    /// Runs statements that change the schema.
    pub fn script(&self, statements: &str) -> Result<(), Error> {
        either!(self, backend => backend.script(statements))
    }

    /// Runs `body` as one transaction.
    pub fn write<T>(&self, body: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.transaction(Access::Write, body)
    }

    /// Runs `body` so that all its queries see the same moment.
    pub fn read<T>(&self, body: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.transaction(Access::Read, body)
    }

    fn transaction<T>(
        &self,
        access: Access,
        body: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let attempt = || {
            either!(self, backend => backend.begin(access))?;
            let value = body()?;
            either!(self, backend => backend.commit())?;
            Ok(value)
        };
        let result = attempt();
        if result.is_err() {
            either!(self, backend => backend.roll_back());
        }
        result
    }

    /// Runs a transaction that changes the epoch.
    ///
    /// A leader that froze in the middle of a commit holds the epoch's lock for ever. So this waits
    /// only briefly, then ends that leader's session and tries once more.
    pub fn write_past_frozen_leader<T>(
        &self,
        body: impl Fn() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Self::Postgres(postgres) = self else {
            return self.write(body);
        };
        let attempt = || {
            self.write(|| {
                postgres.limit_lock_wait()?;
                body()
            })
        };
        match attempt() {
            Err(Error::InUse(_)) => {
                postgres.end_lease_holders()?;
                attempt()
            }
            result => result,
        }
    }

    /// Fails the transaction unless the lease has this epoch, and keeps that from changing until it
    /// ends.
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
            found = Some(row.get::<u64>(0)?);
            Ok(())
        })?;
        if found == Some(epoch) {
            Ok(())
        } else {
            Err(Error::Superseded)
        }
    }

    /// The store's format, or zero if there is no store here.
    pub fn format(&self) -> Result<usize, Error> {
        either!(self, backend => backend.format())
    }

    pub fn set_format(&self, format: usize) -> Result<(), Error> {
        either!(self, backend => backend.set_format(format))
    }

    /// Until the transaction ends, keeps out another controller that would create the store at the
    /// same moment.
    pub fn lock_schema(&self) -> Result<(), Error> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(postgres) => postgres.lock_schema(),
        }
    }

    /// From now on a commit returns only once it is on disk.
    pub fn make_durable(&self) -> Result<(), Error> {
        either!(self, backend => backend.make_durable())
    }

    /// See [`crate::Store::clear_log`].
    pub fn clear_log(&self) -> Result<bool, Error> {
        match self {
            Self::Sqlite(sqlite) => sqlite.clear_log(),
            Self::Postgres(_) => Ok(true),
        }
    }

    /// Closing the connection then leaves SQLite's files as they are.
    pub fn skip_checkpoint_on_close(&self) -> Result<(), Error> {
        match self {
            Self::Sqlite(sqlite) => sqlite.skip_checkpoint_on_close(),
            Self::Postgres(_) => Ok(()),
        }
    }

    /// Fails if the server does not sync its commits. That setting can change while the server
    /// runs.
    pub fn check_fsync(&self) -> Result<(), Error> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(postgres) => postgres.check_fsync(),
        }
    }

    /// See [`crate::Store::use_for_lease`].
    pub fn use_for_lease(&self) -> Result<(), Error> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(postgres) => postgres.use_for_lease(),
        }
    }
}
