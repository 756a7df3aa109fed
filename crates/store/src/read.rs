//! History queries, and stored scripts and environments.

use std::collections::BTreeMap;
use std::path::Path;

use minicbor::Decode;
use rusqlite::{Connection, OpenFlags, Params, Row, params};
use slalom_model::{
    Attempt, Digest, HistoryFilter, Job, JobId, JobRef, RetryKey, Shared, Step, StepKey, Timestamp, Verdict,
};

use crate::Error;
use crate::open::FILE;
use crate::row::{attempt_key, attempts_of, decode, step_number};

pub struct Reader {
    pub(crate) connection: Connection,
}

impl Reader {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        Ok(Self { connection: Connection::open_with_flags(folder.join(FILE), flags)? })
    }

    pub(crate) fn rows<T>(
        &self,
        query: &str,
        values: impl Params,
        convert: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Error> {
        Ok(self.connection.prepare_cached(query)?.query_map(values, convert)?.collect::<Result<_, _>>()?)
    }

    /// Keeps only what `keep` makes something of, so that a long scan holds little.
    fn scan<T>(&self, query: &str, values: impl Params, keep: &impl Fn(Job) -> Option<T>) -> Result<Vec<T>, Error> {
        let mut statement = self.connection.prepare_cached(query)?;
        let kept = statement.query_map(values, |row| decode(row).map(keep))?.filter_map(Result::transpose);
        Ok(kept.collect::<Result<_, _>>()?)
    }

    pub(crate) fn setting<T: for<'b> Decode<'b, ()>>(&self, name: &str) -> Result<Option<T>, Error> {
        Ok(self.rows("SELECT value FROM settings WHERE name = ?", [name], decode)?.pop())
    }

    pub fn content(&self, digest: Digest) -> Result<Vec<u8>, Error> {
        let mut statement = self.connection.prepare_cached("SELECT content FROM contents WHERE digest = ?")?;
        Ok(statement.query_row([digest.0], |row| row.get(0))?)
    }

    /// At least the finished attempts of what an id names.
    pub(crate) fn scan_named<T>(&self, wanted: &JobRef, keep: &impl Fn(Job) -> Option<T>) -> Result<Vec<T>, Error> {
        let ([first, last], array) = (attempts_of(wanted.job), wanted.job.0);
        match &wanted.tasks {
            None => {
                let query =
                    "SELECT record FROM job_history WHERE attempt BETWEEN ? AND ? OR array_id = ? ORDER BY attempt";
                self.scan(query, params![first, last, array], keep)
            }
            Some(tasks) => {
                let query = "SELECT record FROM job_history WHERE array_id = ?1 AND array_task BETWEEN ?2 AND ?3
                    UNION ALL SELECT record FROM job_history WHERE array_id = ?1 AND array_task IS NULL";
                self.scan(query, params![array, tasks.first(), tasks.last()], keep)
            }
        }
    }

    /// The finished attempts that the filter admits.
    pub fn history(&self, filter: &HistoryFilter) -> Result<BTreeMap<Attempt, Shared<Job>>, Error> {
        let admitted = |job: Job| filter.admits(&job).then(|| (job.current_attempt(), Shared::new(job)));
        let from = filter.from.map_or(i64::MIN, |from| from.0.saturating_sub(1000));
        let until = filter.until.map_or(i64::MAX, |until| until.0.saturating_add(1000));
        let mut found = BTreeMap::new();
        if !filter.jobs.jobs.is_empty() {
            for wanted in &filter.jobs.jobs {
                found.extend(
                    self.scan_named(wanted, &|job| Some(job).filter(|job| wanted.touches(job)).and_then(admitted))?,
                );
            }
        } else if filter.jobs.users.is_empty() {
            let query = "SELECT record FROM job_history WHERE ended_at >= ? AND submitted_at <= ?";
            found.extend(self.scan(query, [from, until], &admitted)?);
        } else {
            for uid in &filter.jobs.users {
                let query = "SELECT record FROM job_history WHERE uid = ? AND ended_at >= ? AND submitted_at <= ?";
                found.extend(self.scan(query, params![uid, from, until], &admitted)?);
            }
        }
        Ok(found)
    }

    pub fn first_submission(&self) -> Result<Option<Timestamp>, Error> {
        let query = "SELECT submitted_at FROM job_history ORDER BY attempt LIMIT 1";
        Ok(self.rows(query, [], |row| row.get(0).map(Timestamp))?.pop())
    }

    /// Every attempt that was live at some time in the period, one at a time.
    pub fn each_finished(&self, from: Timestamp, until: Timestamp, mut visit: impl FnMut(Job)) -> Result<(), Error> {
        let query = "SELECT record FROM job_history WHERE ended_at >= ? AND submitted_at <= ?";
        self.rows(query, [from.0, until.0], |row| decode(row).map(&mut visit)).map(drop)
    }

    /// For these jobs and all the tasks of these arrays; each job's attempts in order.
    pub fn verdicts(&self, jobs: impl IntoIterator<Item = JobId>) -> Result<Vec<Verdict>, Error> {
        let mut verdicts = Vec::new();
        for job in jobs {
            verdicts.extend(self.scan_named(&job.into(), &|job| job.verdict())?);
        }
        Ok(verdicts)
    }

    pub fn ended_steps(&self, attempt: Attempt) -> Result<Vec<Shared<Step>>, Error> {
        self.rows("SELECT record FROM step_history WHERE attempt = ? ORDER BY number", [attempt_key(attempt)], decode)
    }

    pub fn ended_step(&self, key: StepKey) -> Result<Option<Shared<Step>>, Error> {
        let query = "SELECT record FROM step_history WHERE attempt = ? AND number = ?";
        Ok(self.rows(query, [attempt_key(key.attempt), step_number(key.step)], decode)?.pop())
    }

    pub fn ended_step_made_by(&self, retry_key: RetryKey) -> Result<Option<Shared<Step>>, Error> {
        Ok(self.rows("SELECT record FROM step_history WHERE retry_key = ?", [retry_key.0], decode)?.pop())
    }
}
