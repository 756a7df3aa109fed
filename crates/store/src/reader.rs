//! History queries.

use std::collections::BTreeMap;
use std::path::PathBuf;

use slalom_model::{
    Attempt, HistoryFilter, Job, JobId, JobRef, RetryKey, Shared, Step, StepKey, Timestamp, Verdict,
};

use crate::files::FileId;
use crate::sql::{Connection, Row, Value, values};
use crate::tables::columns::{attempt_key, attempts_of, decode, step_number};
use crate::{Error, Location};

/// The attempts that were live between ?1 and ?2. All but a few had ended a week later, at ?3, and those few have an
/// index of their own. So a period costs the same however much history follows it.
const IN_PERIOD: &str = "SELECT record FROM job_history WHERE ended_at BETWEEN ?1 AND ?3 AND submitted_at <= ?2
    UNION ALL SELECT record FROM job_history
    WHERE ended_at - submitted_at > 604800000 AND ended_at > ?3 AND ended_at >= ?1 AND submitted_at <= ?2";
/// The same for the user ?4. Adding 0 keeps the second half from the user's index.
const USERS_IN_PERIOD: &str =
    "SELECT record FROM job_history WHERE uid = ?4 AND ended_at BETWEEN ?1 AND ?3 AND submitted_at <= ?2
    UNION ALL SELECT record FROM job_history
    WHERE ended_at - submitted_at > 604800000 AND ended_at > ?3 AND ended_at >= ?1 AND submitted_at <= ?2
    AND uid + 0 = ?4";

fn week_after(milliseconds: i64) -> i64 {
    milliseconds.saturating_add(604_800_000)
}

pub struct Reader {
    pub(crate) connection: Connection,
    /// The SQLite database that it opened.
    pub(crate) file: Option<(PathBuf, FileId)>,
}

impl Reader {
    pub fn open(location: impl Into<Location>) -> Result<Self, Error> {
        let location = location.into();
        let mut file = None;
        if !location.is_shared() {
            file = FileId::at(&location.file())?.map(|id| (location.file(), id));
        }
        Ok(Self {
            connection: location.connect(false)?,
            file,
        })
    }

    /// Whether the store has been written anew to another file, so that this reader sees no more commits.
    pub fn is_outdated(&self) -> bool {
        let Some((path, opened)) = &self.file else {
            return false;
        };
        matches!(FileId::at(path), Ok(Some(found)) if found != *opened)
    }

    pub(crate) fn rows<T>(
        &self,
        query: &str,
        values: &[Value],
        mut convert: impl FnMut(&Row) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut rows = Vec::new();
        self.connection
            .each(query, values, |row| convert(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// Keeps only what `keep` makes something of, so that a long scan holds little.
    fn scan<T>(
        &self,
        query: &str,
        values: &[Value],
        keep: &impl Fn(Job) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let mut kept = Vec::new();
        self.connection.each(query, values, |row| {
            decode(row).map(|job| kept.extend(keep(job)))
        })?;
        Ok(kept)
    }

    /// At least the finished attempts of what an id names.
    pub(crate) fn scan_named<T>(
        &self,
        wanted: &JobRef,
        keep: &impl Fn(Job) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let ([first, last], array) = (attempts_of(wanted.job), wanted.job.0);
        match &wanted.tasks {
            None => {
                let query = "SELECT record FROM job_history WHERE attempt BETWEEN ?1 AND ?2 OR array_id = ?3 ORDER BY attempt";
                self.scan(query, values![first, last, array], keep)
            }
            Some(tasks) => {
                let query = "SELECT record FROM job_history WHERE array_id = ?1 AND array_task BETWEEN ?2 AND ?3
                    UNION ALL SELECT record FROM job_history WHERE array_id = ?1 AND array_task IS NULL";
                self.scan(query, values![array, tasks.first(), tasks.last()], keep)
            }
        }
    }

    /// The finished attempts that the filter admits.
    pub fn history(&self, filter: &HistoryFilter) -> Result<BTreeMap<Attempt, Shared<Job>>, Error> {
        let admitted = |job: Job| {
            filter
                .admits(&job)
                .then(|| (job.current_attempt(), Shared::new(job)))
        };
        let from = filter
            .from
            .map_or(i64::MIN, |from| from.0.saturating_sub(1000));
        let until = filter
            .until
            .map_or(i64::MAX, |until| until.0.saturating_add(1000));
        let mut found = BTreeMap::new();
        if !filter.jobs.jobs.is_empty() {
            for wanted in &filter.jobs.jobs {
                found.extend(self.scan_named(wanted, &|job| {
                    Some(job)
                        .filter(|job| wanted.touches(job))
                        .and_then(admitted)
                })?);
            }
        } else if filter.jobs.users.is_empty() {
            found.extend(self.scan(
                IN_PERIOD,
                values![from, until, week_after(until)],
                &admitted,
            )?);
        } else {
            for uid in &filter.jobs.users {
                found.extend(self.scan(
                    USERS_IN_PERIOD,
                    values![from, until, week_after(until), uid],
                    &admitted,
                )?);
            }
        }
        Ok(found)
    }

    pub fn first_submission(&self) -> Result<Option<Timestamp>, Error> {
        let query = "SELECT submitted_at FROM job_history ORDER BY attempt LIMIT 1";
        Ok(self
            .rows(query, &[], |row| row.get(0).map(Timestamp))?
            .pop())
    }

    /// Every attempt that was live at some time in the period, one at a time.
    pub fn each_finished(
        &self,
        from: Timestamp,
        until: Timestamp,
        mut visit: impl FnMut(Job),
    ) -> Result<(), Error> {
        self.rows(
            IN_PERIOD,
            values![from.0, until.0, week_after(until.0)],
            |row| decode(row).map(&mut visit),
        )
        .map(drop)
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
        self.rows(
            "SELECT record FROM step_history WHERE attempt = ?1 ORDER BY number",
            values![attempt_key(attempt)],
            decode,
        )
    }

    pub fn ended_step(&self, key: StepKey) -> Result<Option<Shared<Step>>, Error> {
        let query = "SELECT record FROM step_history WHERE attempt = ?1 AND number = ?2";
        Ok(self
            .rows(
                query,
                values![attempt_key(key.attempt), step_number(key.step)],
                decode,
            )?
            .pop())
    }

    pub fn ended_step_made_by(&self, retry_key: RetryKey) -> Result<Option<Shared<Step>>, Error> {
        Ok(self
            .rows(
                "SELECT record FROM step_history WHERE retry_key = ?1",
                values![retry_key.0],
                decode,
            )?
            .pop())
    }
}
