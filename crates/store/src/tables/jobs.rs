//! The tables `jobs` and `job_history`. A job moves from the first to the second in the transaction
//! that ends it.

use std::collections::HashMap;
use std::ops::ControlFlow;

use slalom_model::{Changes, Digest, Job, JobId, Shared};

use super::columns::decode;
use super::keys::attempt_key;
use super::requests::{self, RequestCache, RequestWriter};
use crate::sql::{Connection, Row, Value, values};
use crate::{Error, Reader};

/// A page of jobs or steps has at most this many rows.
pub(crate) const PAGE_ROWS: usize = 256;
/// A page also ends with the row that takes it past this size, since one record can have megabytes.
pub(crate) const PAGE_BYTES: usize = 1 << 20;

/// The value of `partition_name` for a job that ended while it waited in several partitions.
pub(crate) const SEVERAL_PARTITIONS: &[u8] = b"";

pub(crate) fn save(sql: &Connection, changes: &Changes) -> Result<(), Error> {
    let mut requests = RequestWriter::default();
    let mut requests_of_finished = HashMap::new();
    for job in &changes.finished {
        if let Some(request) = save_finished(sql, job, &mut requests)? {
            requests_of_finished.insert(job.id, request);
        }
    }
    for job in &changes.live {
        save_live(sql, job, &mut requests)?;
    }
    // An array's record retires only in a commit that writes a record of that array.
    let has_arrays = !requests.is_empty();
    for id in &changes.retired {
        if has_arrays {
            requests::release_from_live_job(sql, *id, requests_of_finished.get(id).copied())?;
        }
        sql.run("DELETE FROM jobs WHERE id = ?1", values![id.0])?;
    }
    if has_arrays {
        requests.save(sql)?;
        requests::delete_unused(sql)?;
    }
    Ok(())
}

fn save_live(sql: &Connection, job: &Job, requests: &mut RequestWriter) -> Result<(), Error> {
    let row = requests.split(job);
    if row.request.is_some() {
        requests::release_from_live_job(sql, job.id, row.request)?;
    }
    sql.run(
        "INSERT INTO jobs (id, record, request) VALUES (?1, ?2, ?3)
        ON CONFLICT (id) DO UPDATE SET record = ?2, request = ?3",
        values![job.id.0, row.record, row.request],
    )
}

/// Gives the digest of the job's request, if it is an array's.
fn save_finished(
    sql: &Connection,
    job: &Job,
    requests: &mut RequestWriter,
) -> Result<Option<Digest>, Error> {
    let key = attempt_key(job.current_attempt());
    let row = requests.split(job);
    if row.request.is_some() {
        requests::release_from_history(sql, key, row.request)?;
    }
    let ended_at = job.outcome().map_or(job.submitted_at, |outcome| outcome.at);
    sql.run(
        "INSERT INTO job_history (
            attempt, array_id, array_task, uid, submitted_at, ended_at, record, request, account,
            partition_name
        ) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
        ON CONFLICT (attempt) DO UPDATE
        SET array_id = ?2, array_task = ?3, uid = ?4, submitted_at = ?5, ended_at = ?6, record = ?7,
            request = ?8, account = ?9, partition_name = ?10",
        values![
            key,
            array_or_leader(job).map(|id| id.0),
            job.array_task(),
            job.owner.uid,
            job.submitted_at.0,
            ended_at.0,
            row.record,
            row.request,
            account_column(job),
            partition_column(job)
        ],
    )?;
    Ok(row.request)
}

/// Rewrites the rows of history that still exist.
pub(crate) fn replace_finished(sql: &Connection, jobs: &[Shared<Job>]) -> Result<(), Error> {
    let mut requests = RequestWriter::default();
    for job in jobs {
        let mut exists = false;
        sql.each(
            "SELECT attempt FROM job_history WHERE attempt = ?1",
            values![attempt_key(job.current_attempt())],
            |_| {
                exists = true;
                Ok(())
            },
        )?;
        if exists {
            save_finished(sql, job, &mut requests)?;
        }
    }
    if !requests.is_empty() {
        requests.save(sql)?;
        requests::delete_unused(sql)?;
    }
    Ok(())
}

/// Deletes attempts from the history, with their steps.
pub(crate) fn delete_finished(sql: &Connection, keys: &[i64]) -> Result<(), Error> {
    if keys.is_empty() {
        return Ok(());
    }
    for key in keys {
        requests::release_from_history(sql, *key, None)?;
        sql.run("DELETE FROM step_history WHERE attempt = ?1", values![*key])?;
        sql.run("DELETE FROM job_history WHERE attempt = ?1", values![*key])?;
    }
    requests::delete_unused(sql)
}

/// The array or the heterogeneous job that a job is part of.
pub(crate) fn array_or_leader(job: &Job) -> Option<JobId> {
    match &job.array {
        Some(array) => Some(array.id),
        None => job.components.map(|components| components.leader),
    }
}

pub(crate) fn account_column(job: &Job) -> Option<Vec<u8>> {
    job.admitted.account.as_deref().map(account_key)
}

/// Accounts are compared without regard to case.
pub(crate) fn account_key(account: &str) -> Vec<u8> {
    account.to_ascii_lowercase().into_bytes()
}

pub(crate) fn partition_column(job: &Job) -> &[u8] {
    match job.partitions() {
        [partition] => partition.as_bytes(),
        _ => SEVERAL_PARTITIONS,
    }
}

/// A job as its row has it. [`RequestCache::complete`] makes it whole.
pub(crate) struct StoredJob {
    pub job: Shared<Job>,
    /// If this is set, the job's own request is empty.
    pub request: Option<Digest>,
}

impl StoredJob {
    /// From a row that begins with `record, request`.
    pub fn of(row: &Row) -> Result<Self, Error> {
        Ok(Self {
            job: decode(row)?,
            request: row.get(1)?,
        })
    }
}

impl Reader {
    /// The first jobs of a query that selects `record, request`: about [`PAGE_BYTES`] of them, and
    /// at least one if there is any.
    pub(crate) fn page_of_jobs(
        &self,
        query: &str,
        values: &[Value],
    ) -> Result<Vec<Shared<Job>>, Error> {
        // One transaction, so that no purge deletes a request between the two reads.
        self.connection.read(|| {
            let mut rows = Vec::new();
            let mut bytes = 0;
            self.connection.each_until(query, values, |row| {
                rows.push(StoredJob::of(row)?);
                bytes += row.get::<&[u8]>(0)?.len();
                if bytes >= PAGE_BYTES {
                    return Ok(ControlFlow::Break(()));
                }
                Ok(ControlFlow::Continue(()))
            })?;
            let mut requests = RequestCache::default();
            let mut jobs = Vec::with_capacity(rows.len());
            for stored in rows {
                if requests.bytes() >= PAGE_BYTES && !requests.has_request_of(&stored) {
                    break;
                }
                jobs.push(requests.complete(self, stored)?);
            }
            Ok(jobs)
        })
    }

    /// Visits the live jobs, a page at a time.
    pub(crate) fn each_live_job(&self, mut visit: impl FnMut(&Job)) -> Result<(), Error> {
        let query =
            format!("SELECT record, request FROM jobs WHERE id > ?1 ORDER BY id LIMIT {PAGE_ROWS}");
        let mut last_id = -1_i64;
        loop {
            let page = self.page_of_jobs(&query, values![last_id])?;
            let Some(last) = page.last() else {
                return Ok(());
            };
            last_id = last.id.0.into();
            for job in &page {
                visit(job);
            }
        }
    }
}
