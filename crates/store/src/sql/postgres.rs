//! A connection to a PostgreSQL server.
//!
//! A transaction's statements are queued and sent together, so a commit is one round trip.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::future::poll_fn;
use std::ops::ControlFlow;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Statement};

use super::{Access, Row, Value, Visitor, session, values};
use crate::{Database, Error, progress};

/// A longer transaction is sent in parts, so that it is never all in memory.
const QUEUE_LIMIT: usize = 2048;
/// The advisory lock that guards the schema. Any number would do that nothing else locks.
const SCHEMA_LOCK: i64 = 0x736c_616c_6f6d;

type Parameters = Vec<Box<dyn ToSql + Send + Sync>>;

pub(crate) struct Postgres {
    client: Client,
    prepared: RefCell<HashMap<String, Statement>>,
    queue: RefCell<Vec<(Statement, Parameters)>>,
    /// How long to wait for an answer. Most statements have no limit, since they may rightly take
    /// long.
    answer_limit: Cell<Option<Duration>>,
    runtime: OwnRuntime,
}

/// The runtime that drives one connection. Unlike a bare runtime, it may be dropped by a task of
/// another.
struct OwnRuntime(Option<Runtime>);

impl OwnRuntime {
    fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.0
            .as_ref()
            .expect("it is taken only when it is dropped")
            .block_on(work)
    }
}

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

fn parameters(statement: &Statement, values: &[Value]) -> Parameters {
    let owned = |(value, column): (&Value, &Type)| -> Box<dyn ToSql + Send + Sync> {
        match (*value, column) {
            (Value::Integer(number), _) => Box::new(number),
            (Value::Text(text), _) => Box::new(text.to_owned()),
            (Value::Bytes(bytes), _) => Box::new(bytes.to_vec()),
            (Value::Null, &Type::INT8) => Box::new(None::<i64>),
            (Value::Null, &Type::TEXT) => Box::new(None::<String>),
            (Value::Null, _) => Box::new(None::<Vec<u8>>),
        }
    };
    values.iter().zip(statement.params()).map(owned).collect()
}

impl Postgres {
    pub fn connect(database: &Database) -> Result<Self, Error> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::Disconnected(error.to_string()))?;
        let runtime = OwnRuntime(Some(runtime));
        let client = runtime.wait(session::connect(database))?;
        Ok(Self {
            client,
            prepared: RefCell::default(),
            queue: RefCell::default(),
            answer_limit: Cell::new(None),
            runtime,
        })
    }

    fn wait<T, E: Into<Error>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Error> {
        self.runtime.wait(async {
            let Some(limit) = self.answer_limit.get() else {
                return work.await.map_err(E::into);
            };
            match tokio::time::timeout(limit, work).await {
                Ok(answer) => answer.map_err(E::into),
                Err(_) => Err(Error::Disconnected(format!("no answer within {limit:?}"))),
            }
        })
    }

    fn prepare(&self, text: &str) -> Result<Statement, Error> {
        if let Some(statement) = self.prepared.borrow().get(text) {
            return Ok(statement.clone());
        }
        let statement = self.wait(self.client.prepare(&text.replace('?', "$")))?;
        self.prepared
            .borrow_mut()
            .insert(text.to_owned(), statement.clone());
        Ok(statement)
    }

    pub fn run(&self, statement: &str, values: &[Value]) -> Result<(), Error> {
        let statement = self.prepare(statement)?;
        let parameters = parameters(&statement, values);
        self.queue.borrow_mut().push((statement, parameters));
        if self.queue.borrow().len() >= QUEUE_LIMIT {
            self.flush()?;
        }
        Ok(())
    }

    /// Sends all that is queued, and then waits for the answers. After one that fails, the server
    /// skips the rest.
    fn flush(&self) -> Result<(), Error> {
        let mut queue = self.queue.take();
        self.wait::<_, Error>(async {
            let mut answers = Vec::with_capacity(queue.len());
            for (statement, parameters) in &mut queue {
                let mut answer = Box::pin(
                    self.client
                        .execute_raw(&*statement, std::mem::take(parameters)),
                );
                // The first poll sends it. If that fails, the COMMIT behind it must not be sent
                // either.
                let first_poll = poll_fn(|context| Poll::Ready(answer.as_mut().poll(context)));
                match first_poll.await {
                    Poll::Ready(result) => {
                        result?;
                    }
                    Poll::Pending => answers.push(answer),
                }
            }
            for answer in answers {
                answer.await?;
                progress::report();
            }
            Ok(())
        })
    }

    pub fn each(&self, query: &str, values: &[Value], visit: &mut Visitor) -> Result<(), Error> {
        self.flush()?;
        let statement = self.prepare(query)?;
        self.wait::<_, Error>(async {
            let mut rows = pin!(
                self.client
                    .query_raw(&statement, parameters(&statement, values))
                    .await?
            );
            while let Some(row) = rows.try_next().await? {
                if visit(&Row::Postgres(&row))?.is_break() {
                    break;
                }
            }
            Ok(())
        })
    }

    /// Runs statements that have no parameters, without queueing them.
    fn run_now(&self, statements: &str) -> Result<(), Error> {
        self.flush()?;
        self.wait(self.client.batch_execute(statements))
    }

    pub fn script(&self, statements: &str) -> Result<(), Error> {
        self.run_now(
            &statements
                .replace("INTEGER", "BIGINT")
                .replace("BLOB", "BYTEA")
                .replace(" WITHOUT ROWID", ""),
        )
    }

    pub fn begin(&self, access: Access) -> Result<(), Error> {
        match access {
            Access::Read => self.run("BEGIN ISOLATION LEVEL REPEATABLE READ", &[]),
            Access::Write => self.run("BEGIN ISOLATION LEVEL READ COMMITTED", &[]),
        }
    }

    pub fn commit(&self) -> Result<(), Error> {
        self.run("COMMIT", &[])?;
        self.flush()
    }

    /// Its error is ignored: it fails only if the connection breaks, which rolls back too.
    pub fn roll_back(&self) {
        self.queue.take();
        let _ = self.run_now("ROLLBACK");
    }

    /// The COMMIT is on its way before any answer is read, so a wrong epoch has to be an error on
    /// the server: a division by zero. The lock is on the row's key, the epoch, so it holds up a
    /// takeover but not the beat.
    pub fn hold_epoch(&self, epoch: u64) -> Result<(), Error> {
        self.run(
            "SELECT 1 / count(*) FROM (SELECT FROM lease WHERE epoch = ?1 FOR KEY SHARE) AS held",
            values![epoch],
        )
    }

    /// Limits how long a claim of the lease waits for the lock, and how long it may hold it. A
    /// claim that stalled would otherwise lock out a leader that has recovered.
    pub fn limit_lock_wait(&self) -> Result<(), Error> {
        self.run("SET LOCAL idle_in_transaction_session_timeout = '5s'", &[])?;
        self.run("SET LOCAL lock_timeout = '250ms'", &[])
    }

    /// Ends the sessions that hold the lease's lock while they wait for their controller. A role
    /// may end its own sessions, so this needs no privilege.
    pub fn end_lease_holders(&self) -> Result<(), Error> {
        self.run_now(
            "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE relation = 'lease'::regclass AND datname = current_database() AND pid <> pg_backend_pid()
                AND mode <> 'AccessShareLock' AND wait_event_type = 'Client'",
        )
    }

    pub fn lock_schema(&self) -> Result<(), Error> {
        self.run_now(&format!("SELECT pg_advisory_xact_lock({SCHEMA_LOCK})"))
    }

    pub fn format(&self) -> Result<usize, Error> {
        let mut has_table = false;
        let query =
            "SELECT FROM pg_tables WHERE tablename = 'format' AND schemaname = current_schema()";
        self.each(query, &[], &mut |_| {
            has_table = true;
            Ok(ControlFlow::Continue(()))
        })?;
        let mut format = 0;
        if has_table {
            self.each("SELECT version FROM format", &[], &mut |row| {
                format = row.get(0)?;
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(format)
    }

    pub fn set_format(&self, format: usize) -> Result<(), Error> {
        self.run_now(&format!(
            "CREATE TABLE IF NOT EXISTS format (version BIGINT NOT NULL);
            DELETE FROM format; INSERT INTO format VALUES ({format})"
        ))
    }

    /// Turns `synchronous_commit` on. A stronger setting, which waits for replicas, stays.
    pub fn make_durable(&self) -> Result<(), Error> {
        self.check_fsync()?;
        self.run_now(
            "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
        )
    }

    pub fn check_fsync(&self) -> Result<(), Error> {
        self.each(
            "SELECT WHERE current_setting('fsync') = 'off'",
            &[],
            &mut |_| Err(Error::NotDurable),
        )
    }

    pub fn use_for_lease(&self) -> Result<(), Error> {
        self.answer_limit.set(Some(session::SILENCE_LIMIT));
        self.run_now("SET synchronous_commit = off")
    }
}
