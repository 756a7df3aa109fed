//! How long the environment of an ended job is kept.
//!
//! Jobs with equal environments share one row of `contents`. So the end of each job writes a *deadline* for that job,
//! and the environment goes with its last deadline, unless a live job has it. A job that runs again replaces its
//! deadline when it next ends.
//!
//! This holds only for jobs with [`slalom_model::Batch::environment_expires`]. The others' environments have digests of
//! their own, and stay for as long as their history does.

use std::collections::HashSet;

use minicbor::bytes::ByteVec;
use slalom_model::{Digest, Job, JobId, Timestamp};

use crate::sql::{Connection, Row, values};
use crate::tables::columns::{decode, decode_at, encode};
use crate::tables::records::ENVIRONMENT_DEADLINES;
use crate::{Error, Expired, Reader};

/// Counted from the job's end.
#[derive(Clone, Copy, Debug, Default)]
pub struct EnvironmentAges {
    pub success_seconds: i64,
    /// For every other end.
    pub failure_seconds: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    pub environment: Digest,
    job: JobId,
    at: Timestamp,
}

/// Keys and times are strings of big-endian bytes, so that SQL can compare them.
fn key(environment: Digest, job: JobId) -> ByteVec {
    [&environment.0[..], &job.0.to_be_bytes()].concat().into()
}

fn record(at: Timestamp) -> ByteVec {
    at.0.max(0).to_be_bytes().to_vec().into()
}

/// From a row's record and key.
fn deadline(row: &Row) -> Result<Deadline, Error> {
    let at: ByteVec = decode(row)?;
    let key: ByteVec = decode_at(row, 1)?;
    let read = || {
        let (environment, job) = key.split_last_chunk()?;
        Some(Deadline {
            environment: Digest(environment.try_into().ok()?),
            job: JobId(u32::from_be_bytes(*job)),
            at: Timestamp(i64::from_be_bytes(at[..].try_into().ok()?)),
        })
    };
    read().ok_or_else(|| Error::Damaged("an environment's deadline cannot be read".into()))
}

/// Of a heterogeneous job, only the leader has an environment.
pub(crate) fn expiring_environment(job: &Job) -> Option<Digest> {
    let batch = job.spec.batch()?;
    (batch.environment_expires && !job.is_follower()).then_some(batch.context)
}

pub(crate) fn save_deadline(
    sql: &Connection,
    job: &Job,
    ages: EnvironmentAges,
) -> Result<(), Error> {
    let (Some(environment), Some(outcome)) = (expiring_environment(job), job.outcome()) else {
        return Ok(());
    };
    let age = if job.succeeded() {
        ages.success_seconds
    } else {
        ages.failure_seconds
    };
    ENVIRONMENT_DEADLINES.save(
        sql,
        &key(environment, job.id),
        Some(&record(outcome.at.plus_seconds(age))),
    )
}

impl Deadline {
    /// It stays if the job has ended again since it was read.
    pub(crate) fn delete(&self, sql: &Connection) -> Result<(), Error> {
        sql.run(
            "DELETE FROM records WHERE kind = ?1 AND key = ?2 AND record = ?3",
            values![
                ENVIRONMENT_DEADLINES.name(),
                encode(&key(self.environment, self.job)),
                encode(&record(self.at))
            ],
        )
    }

    /// It stays if it has another deadline.
    pub(crate) fn delete_environment(&self, sql: &Connection) -> Result<(), Error> {
        let [first, last] = [0, u32::MAX].map(|job| encode(&key(self.environment, JobId(job))));
        sql.run(
            "DELETE FROM contents WHERE digest = ?1
            AND NOT EXISTS (SELECT key FROM records WHERE kind = ?2 AND key BETWEEN ?3 AND ?4)",
            values![
                self.environment.0,
                ENVIRONMENT_DEADLINES.name(),
                first,
                last
            ],
        )
    }
}

impl Reader {
    /// At most `limit` of them.
    pub fn passed_deadlines(&self, now: Timestamp, limit: u32) -> Result<Vec<Deadline>, Error> {
        let query = "SELECT record, key FROM records WHERE kind = ?1 AND record <= ?2 LIMIT ?3";
        self.rows(
            query,
            values![ENVIRONMENT_DEADLINES.name(), encode(&record(now)), limit],
            deadline,
        )
    }

    pub fn next_deadline(&self) -> Result<Option<Timestamp>, Error> {
        let query = "SELECT record, key FROM records WHERE kind = ?1 ORDER BY record LIMIT 1";
        Ok(self
            .rows(query, values![ENVIRONMENT_DEADLINES.name()], deadline)?
            .pop()
            .map(|first| first.at))
    }

    /// `None` once the job's own deadline has passed, even if another job keeps the same environment in the store.
    pub fn environment(&self, job: &Job, now: Timestamp) -> Result<Option<Vec<u8>>, Error> {
        let Some(batch) = job.spec.batch() else {
            return Ok(None);
        };
        if job.is_ended() && batch.environment_expires {
            let query = "SELECT record, key FROM records WHERE kind = ?1 AND key = ?2";
            let key = encode(&key(batch.context, job.leader()));
            let found = self
                .rows(query, values![ENVIRONMENT_DEADLINES.name(), key], deadline)?
                .pop();
            if found.is_none_or(|deadline| deadline.at <= now) {
                return Ok(None);
            }
        }
        self.content_if_kept(batch.context)
    }

    /// Those of all ended jobs, whatever their deadlines, unless a live job has the same.
    /// [`crate::Store::begin_purge`] comes first.
    pub fn environments_of_ended_jobs(&self) -> Result<Expired, Error> {
        let environments_in = |query: &str| {
            let mut found = HashSet::new();
            self.connection.each(query, &[], |row| {
                let job: Job = decode(row)?;
                if !job.is_follower() {
                    found.extend(job.spec.batch().map(|batch| batch.context));
                }
                Ok(())
            })?;
            Ok::<_, Error>(found)
        };
        let live = environments_in("SELECT record FROM jobs")?;
        let ended = environments_in("SELECT record FROM job_history")?;
        Ok(Expired {
            contents: ended.difference(&live).copied().collect(),
            ..Expired::default()
        })
    }
}
