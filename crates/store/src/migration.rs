//! Brings a store to this version's format.
//!
//! A migration is a file of SQL in `migrations/` and, if SQL cannot do all of it, a Rust function
//! that runs after that file. All the migrations that a store lacks run in one transaction.

use std::ops::ControlFlow;

use slalom_model::Job;

use crate::sql::{Connection, values};
use crate::tables::columns::decode;
use crate::tables::jobs::{self, PAGE_BYTES, PAGE_ROWS};
use crate::tables::requests::RequestWriter;
use crate::{Error, Store};

type Rewrite = fn(&Connection) -> Result<(), Error>;

/// The step from one format to the next.
#[derive(Clone, Copy)]
pub struct Migration {
    script: &'static str,
    rewrite: Option<Rewrite>,
}

/// A store's format is the number of these that it has had. A released one never changes.
pub const MIGRATIONS: &[Migration] = &[
    Migration::of_sql(include_str!("../migrations/001_first.sql")),
    Migration {
        script: include_str!("../migrations/002_array_requests_and_indexes.sql"),
        rewrite: Some(rewrite_jobs_for_format_2),
    },
    Migration::of_sql(include_str!("../migrations/003_site_records.sql")),
];

impl Migration {
    /// A migration with no step in Rust.
    pub const fn of_sql(script: &'static str) -> Self {
        Self {
            script,
            rewrite: None,
        }
    }
}

impl Store {
    /// A controller calls this with [`MIGRATIONS`], once it has claimed the lease.
    pub fn migrate(&mut self, migrations: &[Migration]) -> Result<(), Error> {
        self.with_files_checked(|store| {
            let from = known_format(store.sql(), migrations)?;
            let to = migrations.len();
            if (1..to).contains(&from) {
                tracing::info!(
                    from,
                    to,
                    "migrating the store; commands wait until that is done"
                );
            }
            migrate(store.sql(), migrations, Some(store.epoch))
        })
    }
}

/// The store's format. It fails if that is newer than the last of `migrations`.
pub(crate) fn known_format(sql: &Connection, migrations: &[Migration]) -> Result<usize, Error> {
    let found = sql.format()?;
    let known = migrations.len();
    if found > known {
        return Err(Error::Newer { found, known });
    }
    Ok(found)
}

/// Applies the migrations that the store lacks, all or none.
///
/// A store that controllers use may be migrated only by the holder of its `epoch`. `None` is for a
/// new store or a backup.
pub(crate) fn migrate(
    sql: &Connection,
    migrations: &[Migration],
    epoch: Option<u64>,
) -> Result<(), Error> {
    if known_format(sql, migrations)? == migrations.len() {
        return Ok(());
    }
    sql.write(|| {
        match epoch {
            Some(epoch) => sql.hold_epoch(epoch)?,
            None => sql.lock_schema()?,
        }
        apply_missing(sql, migrations)
    })
}

/// Within a transaction that keeps other controllers from migrating too.
pub(crate) fn apply_missing(sql: &Connection, migrations: &[Migration]) -> Result<(), Error> {
    let format = known_format(sql, migrations)?;
    for migration in &migrations[format..] {
        sql.script(migration.script)?;
        if let Some(rewrite) = migration.rewrite {
            rewrite(sql)?;
        }
    }
    sql.set_format(migrations.len())
}

/// Moves arrays' requests to their own table, and fills in the columns of the new indexes.
fn rewrite_jobs_for_format_2(sql: &Connection) -> Result<(), Error> {
    for_each_page(sql, "jobs", "id", |page| {
        let mut requests = RequestWriter::default();
        for (id, job) in page {
            let row = requests.split(job);
            sql.run(
                "UPDATE jobs SET record = ?2, request = ?3 WHERE id = ?1",
                values![id, row.record, row.request],
            )?;
        }
        requests.save(sql)
    })?;
    for_each_page(sql, "job_history", "attempt", |page| {
        let mut requests = RequestWriter::default();
        for (attempt, job) in page {
            let row = requests.split(job);
            let account = jobs::account_column(job);
            let partition = jobs::partition_column(job);
            sql.run(
                "UPDATE job_history SET record = ?2, request = ?3, account = ?4, partition_name = ?5
                WHERE attempt = ?1",
                values![attempt, row.record, row.request, account, partition],
            )?;
        }
        requests.save(sql)
    })
}

/// Gives `rewrite` every job of a table with its key, a page at a time, so that memory does not
/// grow with the table.
fn for_each_page(
    sql: &Connection,
    table: &str,
    key: &str,
    rewrite: impl Fn(&[(i64, Job)]) -> Result<(), Error>,
) -> Result<(), Error> {
    let query = format!(
        "SELECT record, {key} FROM {table} WHERE {key} > ?1 ORDER BY {key} LIMIT {PAGE_ROWS}"
    );
    let mut last_key = i64::MIN;
    loop {
        let mut page: Vec<(i64, Job)> = Vec::new();
        let mut bytes = 0;
        sql.each_until(&query, values![last_key], |row| {
            page.push((row.get(1)?, decode(row)?));
            bytes += row.get::<&[u8]>(0)?.len();
            if bytes >= PAGE_BYTES {
                return Ok(ControlFlow::Break(()));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let Some((key, _)) = page.last() else {
            return Ok(());
        };
        last_key = *key;
        rewrite(&page)?;
    }
}
