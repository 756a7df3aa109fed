//! The table `requests`, which holds an array's request once for all its tasks.
//!
//! A task's row has an empty request in its record, and the digest of the real one in the column
//! `request`. An array has more than one request if some of its tasks were updated. A job that is
//! not in an array keeps its request in its record, so it never touches this table.
//!
//! A request is deleted with the last row that names it. A commit *releases* a row's request just
//! before it replaces or deletes that row, and inserts the requests of all its new rows at its
//! end. So a request that one row releases and a later row names is there after the commit.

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

/// Deletes the request of a live job, unless another row names it or it is the job's `next` too.
pub(crate) fn release_from_live_job(
    sql: &Connection,
    id: JobId,
    next: Option<Digest>,
) -> Result<(), Error> {
    sql.run(
        "DELETE FROM requests
        WHERE digest = (SELECT request FROM jobs WHERE id = ?1 AND request IS DISTINCT FROM ?2)
            AND NOT EXISTS (SELECT 1 FROM job_history WHERE request = requests.digest)
            AND NOT EXISTS (SELECT 1 FROM jobs WHERE request = requests.digest AND id <> ?1)",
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
        "DELETE FROM requests
        WHERE digest = (
                SELECT request FROM job_history WHERE attempt = ?1 AND request IS DISTINCT FROM ?2
            )
            AND NOT EXISTS (SELECT 1 FROM jobs WHERE request = requests.digest)
            AND NOT EXISTS (
                SELECT 1 FROM job_history WHERE request = requests.digest AND attempt <> ?1
            )",
        values![attempt_key, next],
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

    /// The size of all that it has read.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
