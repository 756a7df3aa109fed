//! The table `requests`, which holds an array's request once for all its tasks.
//!
//! A task's row has an empty request in its record, and the digest of the real one in the column
//! `request`. An array has more than one request if some of its tasks were updated. A job that is
//! not in an array keeps its request in its record, so it never touches this table.
//!
//! A request is deleted with the last row that names it. A commit *releases* a row's request just
//! before it replaces or deletes that row, which only notes it in `released_requests`. At its end
//! it deletes those of them that no row names. So it looks for other users of a request once, and
//! not once for each of an array's tasks. It is all SQL, since a commit reads nothing back.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::LazyLock;

use ring::digest::SHA256;
use slalom_model::{Digest, Job, JobId, JobRequest, Shared};

use super::columns::{decode, encode};
use super::jobs::StoredJob;
use crate::sql::{Connection, values};
use crate::{Error, Reader};

static EMPTY_REQUEST: LazyLock<Shared<JobRequest>> = LazyLock::new(Shared::default);

/// The columns `record` and `request` of a job's row.
pub(crate) struct JobColumns {
    pub record: Vec<u8>,
    pub request: Option<Digest>,
}

/// Collects the requests that the rows of one commit name.
#[derive(Default)]
pub(crate) struct RequestWriter {
    /// For each array, the request of the task that came last. It saves encoding that request
    /// again.
    last_of_array: HashMap<JobId, (Shared<JobRequest>, Digest)>,
    records: HashMap<Digest, Vec<u8>>,
}

impl RequestWriter {
    /// Encodes a job, and sets its request aside if it is part of an array.
    pub fn split(&mut self, job: &Job) -> JobColumns {
        let Some(array) = &job.array else {
            return JobColumns {
                record: encode(job),
                request: None,
            };
        };
        let without_request = Job {
            request: EMPTY_REQUEST.clone(),
            ..job.clone()
        };
        JobColumns {
            record: encode(&without_request),
            request: Some(self.add(array.id, &job.request)),
        }
    }

    fn add(&mut self, array: JobId, request: &Shared<JobRequest>) -> Digest {
        if let Some((last, digest)) = self.last_of_array.get(&array)
            && last == request
        {
            return *digest;
        }
        let record = encode(request);
        let digest = digest_of(&record);
        self.last_of_array.insert(array, (request.clone(), digest));
        self.records.insert(digest, record);
        digest
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Call this after all the rows have been written.
    pub fn save(self, sql: &Connection) -> Result<(), Error> {
        for (digest, record) in self.records {
            sql.run(
                "INSERT INTO requests VALUES (?1, ?2) ON CONFLICT DO NOTHING",
                values![digest, record],
            )?;
        }
        Ok(())
    }
}

fn digest_of(record: &[u8]) -> Digest {
    let hash = ring::digest::digest(&SHA256, record);
    let mut digest = Digest::default();
    let length = digest.0.len();
    digest.0.copy_from_slice(&hash.as_ref()[..length]);
    digest
}

/// Releases the request of a live job, unless that is its `next` one too.
pub(crate) fn release_from_live_job(
    sql: &Connection,
    id: JobId,
    next: Option<Digest>,
) -> Result<(), Error> {
    sql.run(
        "INSERT INTO released_requests SELECT request FROM jobs
        WHERE id = ?1 AND request IS NOT NULL AND request IS DISTINCT FROM ?2
        ON CONFLICT DO NOTHING",
        values![id.0, next],
    )
}

/// The same for a finished attempt.
pub(crate) fn release_from_history(
    sql: &Connection,
    attempt_key: i64,
    next: Option<Digest>,
) -> Result<(), Error> {
    sql.run(
        "INSERT INTO released_requests SELECT request FROM job_history
        WHERE attempt = ?1 AND request IS NOT NULL AND request IS DISTINCT FROM ?2
        ON CONFLICT DO NOTHING",
        values![attempt_key, next],
    )
}

/// Deletes the released requests that no row names. Call it after the last row has been changed.
pub(crate) fn delete_unused(sql: &Connection) -> Result<(), Error> {
    // This reads one entry of each index. For NOT EXISTS, PostgreSQL may collect all of an array's.
    sql.run(
        "DELETE FROM requests WHERE digest IN (
            SELECT digest FROM released_requests AS released
            WHERE released.digest IS DISTINCT FROM (
                SELECT request FROM jobs WHERE request >= released.digest ORDER BY request LIMIT 1
            ) AND released.digest IS DISTINCT FROM (
                SELECT request FROM job_history WHERE request >= released.digest
                ORDER BY request LIMIT 1
            )
        )",
        &[],
    )?;
    // Without a condition, SQLite would write the table's page even when it is empty.
    sql.run(
        "DELETE FROM released_requests WHERE digest IS NOT NULL",
        &[],
    )
}

/// The requests that have been read, so that an array's tasks share one in memory too.
#[derive(Default)]
pub(crate) struct RequestCache {
    requests: HashMap<Digest, Shared<JobRequest>>,
    bytes: usize,
}

impl RequestCache {
    /// Gives a job its request back.
    pub fn complete(&mut self, reader: &Reader, stored: StoredJob) -> Result<Shared<Job>, Error> {
        let StoredJob { mut job, request } = stored;
        let Some(digest) = request else {
            return Ok(job);
        };
        let request = match self.requests.entry(digest) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let query = "SELECT record FROM requests WHERE digest = ?1";
                let found = reader.row(query, values![digest], |row| {
                    self.bytes += row.get::<&[u8]>(0)?.len();
                    decode(row)
                })?;
                let missing = || Error::Damaged(format!("job {} has lost its request", job.id));
                unknown.insert(found.ok_or_else(missing)?)
            }
        };
        job.edit().request = request.clone();
        Ok(job)
    }

    /// Whether [`Self::complete`] would need no read for this job.
    pub fn has_request_of(&self, stored: &StoredJob) -> bool {
        stored
            .request
            .is_none_or(|digest| self.requests.contains_key(&digest))
    }

    /// The size of all that it has read.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
