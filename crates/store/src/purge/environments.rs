//! Finds the environments of ended jobs that are due to be deleted.
//!
//! Jobs with equal environments share one row of `contents`. So each job's end writes a *deadline*
//! for that job, and the environment goes with its last deadline, unless a live job has it. A job
//! that runs again replaces its deadline when it next ends.
//!
//! This holds only for jobs with [`slalom_model::Batch::environment_expires`]. The environments of
//! other jobs have digests of their own, and stay for as long as their history does.

use std::collections::HashSet;

use minicbor::bytes::ByteVec;
use slalom_model::{Digest, HistoryFilter, Job, JobId, Timestamp};

use crate::sql::{Connection, Row, values};
use crate::tables::columns::{decode, decode_at, encode};
use crate::tables::records::ENVIRONMENT_DEADLINES;
use crate::{Error, Expired, Reader};

/// How long a job keeps its environment, counted from its end.
#[derive(Clone, Copy, Debug, Default)]
pub struct EnvironmentAges {
    pub success_seconds: i64,
    /// For every other end.
    pub failure_seconds: i64,
}

/// The time at which one ended job stops keeping its environment.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    pub environment: Digest,
    job: JobId,
    at: Timestamp,
}

/// A deadline's key and record are strings of big-endian bytes, so that SQL can compare them.
fn deadline_key(environment: Digest, job: JobId) -> ByteVec {
    [&environment.0[..], &job.0.to_be_bytes()].concat().into()
}

fn deadline_record(at: Timestamp) -> ByteVec {
    at.0.max(0).to_be_bytes().to_vec().into()
}

/// The job's environment, if it is one that gets a deadline. Of a heterogeneous job, only the
/// leader has an environment.
pub(crate) fn expiring_environment(job: &Job) -> Option<Digest> {
    let batch = job.request.batch()?;
    if !batch.environment_expires || job.is_follower() {
        return None;
    }
    Some(batch.context)
}

pub(crate) fn save_deadline(
    sql: &Connection,
    job: &Job,
    ages: EnvironmentAges,
) -> Result<(), Error> {
    let (Some(environment), Some(outcome)) = (expiring_environment(job), job.outcome()) else {
        return Ok(());
    };
    let age_seconds = if job.succeeded() {
        ages.success_seconds
    } else {
        ages.failure_seconds
    };
    let record = deadline_record(outcome.at.plus_seconds(age_seconds));
    ENVIRONMENT_DEADLINES.save(sql, &deadline_key(environment, job.id), Some(&record))
}

impl Deadline {
    /// From a row of `record, key`.
    fn of(row: &Row) -> Result<Self, Error> {
        let record: ByteVec = decode(row)?;
        let key: ByteVec = decode_at(row, 1)?;
        Self::parse(&key, &record)
            .ok_or_else(|| Error::Damaged("an environment's deadline cannot be read".into()))
    }

    fn parse(key: &[u8], record: &[u8]) -> Option<Self> {
        let (environment, job) = key.split_last_chunk()?;
        Some(Self {
            environment: Digest(environment.try_into().ok()?),
            job: JobId(u32::from_be_bytes(*job)),
            at: Timestamp(i64::from_be_bytes(record.try_into().ok()?)),
        })
    }

    /// Deletes the deadline, unless its job has ended again since it was read.
    pub(super) fn delete(&self, sql: &Connection) -> Result<(), Error> {
        let key = encode(&deadline_key(self.environment, self.job));
        let record = encode(&deadline_record(self.at));
        sql.run(
            "DELETE FROM records WHERE kind = ?1 AND key = ?2 AND record = ?3",
            values![ENVIRONMENT_DEADLINES.name(), key, record],
        )
    }

    /// Deletes the environment, unless it has another deadline.
    pub(super) fn delete_environment(&self, sql: &Connection) -> Result<(), Error> {
        let first = encode(&deadline_key(self.environment, JobId(0)));
        let last = encode(&deadline_key(self.environment, JobId(u32::MAX)));
        sql.run(
            "DELETE FROM contents WHERE digest = ?1
            AND NOT EXISTS (SELECT key FROM records WHERE kind = ?2 AND key BETWEEN ?3 AND ?4)",
            values![self.environment, ENVIRONMENT_DEADLINES.name(), first, last],
        )
    }
}

impl Reader {
    /// At most `limit` of the deadlines that have passed.
    pub fn passed_deadlines(&self, now: Timestamp, limit: u32) -> Result<Vec<Deadline>, Error> {
        let now = encode(&deadline_record(now));
        self.rows(
            "SELECT record, key FROM records WHERE kind = ?1 AND record <= ?2 LIMIT ?3",
            values![ENVIRONMENT_DEADLINES.name(), now, limit],
            Deadline::of,
        )
    }

    pub fn next_deadline(&self) -> Result<Option<Timestamp>, Error> {
        let query = "SELECT record, key FROM records WHERE kind = ?1 ORDER BY record LIMIT 1";
        let first = self.row(query, values![ENVIRONMENT_DEADLINES.name()], Deadline::of)?;
        Ok(first.map(|deadline| deadline.at))
    }

    /// The job's environment. It is `None` once the job's own deadline has passed, even if another
    /// job keeps the same environment in the store.
    pub fn environment(&self, job: &Job, now: Timestamp) -> Result<Option<Vec<u8>>, Error> {
        let Some(batch) = job.request.batch() else {
            return Ok(None);
        };
        if job.is_ended() && batch.environment_expires {
            let key = encode(&deadline_key(batch.context, job.leader()));
            let deadline = self.row(
                "SELECT record, key FROM records WHERE kind = ?1 AND key = ?2",
                values![ENVIRONMENT_DEADLINES.name(), key],
                Deadline::of,
            )?;
            if deadline.is_none_or(|deadline| deadline.at <= now) {
                return Ok(None);
            }
        }
        self.content_if_kept(batch.context)
    }

    /// The environments of all ended jobs, whatever their deadlines, but for those that a live job
    /// has too. Call [`crate::Store::begin_purge`] first.
    pub fn environments_of_ended_jobs(&self) -> Result<Expired, Error> {
        let environment_of = |job: &Job| match job.request.batch() {
            Some(batch) if !job.is_follower() => Some(batch.context),
            _ => None,
        };
        let mut live = HashSet::new();
        self.each_live_job(|job| live.extend(environment_of(job)))?;
        let mut ended = HashSet::new();
        self.each_finished(HistoryFilter::default(), |job| {
            ended.extend(environment_of(&job));
        })?;
        Ok(Expired {
            contents: ended.difference(&live).copied().collect(),
            ..Expired::default()
        })
    }
}
