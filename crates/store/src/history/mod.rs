//! Queries of finished jobs and steps, for sacct, sreport, dependencies and purges.
//!
//! A filter goes in, and the matching attempts come out in the order of their ids, a page at a
//! time. No transaction stays open between pages, and any [`Reader`] can read the next one. So a
//! query's memory is bounded whatever the size of its answer, and a slow consumer holds nothing.
//!
//! Start with [`HistoryScan`]. `key_queries.rs` chooses the index, and `steps.rs` adds the steps.

mod key_queries;
mod steps;

use std::collections::{BTreeSet, VecDeque};

use slalom_model::{EndedAttempt, HistoryFilter, Job, JobId, NamedJobs, Shared, Timestamp};
pub use steps::StepScan;

use crate::sql::{KeyList, values};
use crate::tables::columns::decode;
use crate::tables::jobs::PAGE_ROWS;
use crate::tables::keys::{BEFORE_ALL_KEYS, attempt_key, attempts_of};
use crate::{Error, Reader};

/// How many keys a scan looks up at a time: 2 MB of them.
///
/// The indexes are in the order of time, so each look-up goes through all the matching entries to
/// find the lowest keys. Only an answer with more jobs than this pays for that twice.
const KEYS_AT_A_TIME: usize = 1 << 18;

/// A query of the finished attempts that a filter matches, and how far it has got.
///
/// It first finds keys through an index, and then reads their rows a page at a time.
pub struct HistoryScan {
    filter: HistoryFilter,
    named: NamedJobs,
    /// In ascending order. Their rows have yet to be read.
    unread_keys: VecDeque<i64>,
    /// If there may be more keys, they are all higher than this one.
    more_keys_after: Option<i64>,
    keys_at_a_time: usize,
}

impl HistoryScan {
    pub fn new(filter: HistoryFilter) -> Self {
        Self {
            named: NamedJobs::of(&filter.jobs.jobs),
            filter,
            unread_keys: VecDeque::new(),
            more_keys_after: Some(BEFORE_ALL_KEYS),
            keys_at_a_time: KEYS_AT_A_TIME,
        }
    }

    /// Trades memory for look-ups: see `KEYS_AT_A_TIME`.
    pub fn with_keys_at_a_time(self, keys_at_a_time: usize) -> Self {
        Self {
            keys_at_a_time,
            ..self
        }
    }

    pub fn is_finished(&self) -> bool {
        self.unread_keys.is_empty() && self.more_keys_after.is_none()
    }

    /// The next attempts. A page can be empty before the end, if the filter rejects all its rows.
    pub fn next_page(&mut self, reader: &Reader) -> Result<Vec<Shared<Job>>, Error> {
        if self.unread_keys.is_empty() {
            self.find_more_keys(reader)?;
        }
        let Some(keys) = KeyList::of(self.unread_keys.iter().copied().take(PAGE_ROWS)) else {
            return Ok(Vec::new());
        };
        let query = format!(
            "SELECT record, request FROM job_history WHERE attempt IN ({}) ORDER BY attempt",
            keys.placeholders()
        );
        let mut jobs = reader.page_of_jobs(&query, &keys.values())?;
        // A page of large records ends early. One with no rows at all has just been purged.
        let last_read = match jobs.last() {
            Some(job) => attempt_key(job.current_attempt()),
            None => keys.last(),
        };
        let read = self.unread_keys.partition_point(|key| *key <= last_read);
        if read == 0 {
            return Err(Error::Damaged("a job is under another's key".into()));
        }
        self.unread_keys.drain(..read);
        jobs.retain(|job| self.filter.matches(job) && self.named.matches(job));
        Ok(jobs)
    }

    fn find_more_keys(&mut self, reader: &Reader) -> Result<(), Error> {
        let Some(after) = self.more_keys_after else {
            return Ok(());
        };
        let limit = self.keys_at_a_time;
        let keep_lowest = |keys: &mut Vec<i64>| {
            keys.sort_unstable();
            keys.dedup();
            keys.truncate(limit);
        };
        let mut keys = Vec::new();
        key_queries::for_each(&self.filter, after, limit, |query, values| {
            keys.extend(reader.rows(query, values, |row| row.get::<i64>(0))?);
            if keys.len() >= 2 * limit {
                keep_lowest(&mut keys);
            }
            Ok(())
        })?;
        keep_lowest(&mut keys);
        self.more_keys_after = if keys.len() == limit {
            keys.last().copied()
        } else {
            None
        };
        self.unread_keys = keys.into();
        Ok(())
    }

    /// How the database would find the scan's keys, in its own words.
    pub fn explain(&self, reader: &Reader) -> Result<Vec<String>, Error> {
        let mut lines = Vec::new();
        let limit = self.keys_at_a_time;
        key_queries::for_each(&self.filter, BEFORE_ALL_KEYS, limit, |query, values| {
            lines.extend(reader.connection.explain(query, values)?);
            Ok(())
        })?;
        Ok(lines)
    }
}

impl Reader {
    /// Visits every finished attempt that the filter matches, in the order of their ids.
    pub fn each_finished(
        &self,
        filter: HistoryFilter,
        mut visit: impl FnMut(Shared<Job>),
    ) -> Result<(), Error> {
        let mut scan = HistoryScan::new(filter);
        while !scan.is_finished() {
            for job in scan.next_page(self)? {
                visit(job);
            }
        }
        Ok(())
    }

    /// When the finished job with the lowest id was submitted.
    pub fn first_submission(&self) -> Result<Option<Timestamp>, Error> {
        let query = "SELECT submitted_at FROM job_history ORDER BY attempt LIMIT 1";
        self.row(query, &[], |row| row.get(0).map(Timestamp))
    }

    /// How these jobs ended, and all the tasks of these arrays. Each job's attempts are in order.
    pub fn ended_attempts(&self, jobs: &BTreeSet<JobId>) -> Result<Vec<EndedAttempt>, Error> {
        let query = "SELECT record FROM job_history
            WHERE attempt BETWEEN ?1 AND ?2 OR array_id = ?3
            ORDER BY attempt + 0";
        let mut ended_attempts = Vec::new();
        for id in jobs {
            let [first, last] = attempts_of(*id);
            self.connection
                .each(query, values![first, last, id.0], |row| {
                    // This needs nothing of the request, so an array's is not read.
                    ended_attempts.extend(decode::<Job>(row)?.as_ended_attempt());
                    Ok(())
                })?;
        }
        Ok(ended_attempts)
    }
}
