//! The table `unlogged_completions`: the attempts that have ended, and that JobCompType's file or
//! script has yet to be given.
//!
//! A row comes in the commit that ends its job, and goes once the job has been logged. So no job
//! is lost from the log, whenever the controller stops.

use slalom_model::{Job, Shared};

use super::jobs::PAGE_ROWS;
use super::keys::attempt_key;
use crate::sql::{Connection, values};
use crate::{Error, Reader};

/// Call this before the job's row of history is written. That row may be written again later, as
/// when the job gets a comment, which is no new completion.
pub(crate) fn add_if_new(sql: &Connection, job: &Job) -> Result<(), Error> {
    let ended_at = job.outcome().map_or(job.submitted_at, |outcome| outcome.at);
    sql.run(
        "INSERT INTO unlogged_completions SELECT CAST(?1 AS BIGINT), CAST(?2 AS BIGINT)
        WHERE NOT EXISTS (SELECT 1 FROM job_history WHERE attempt = ?1) ON CONFLICT DO NOTHING",
        values![attempt_key(job.current_attempt()), ended_at.0],
    )
}

pub(crate) fn delete(sql: &Connection, attempt_key: i64) -> Result<(), Error> {
    let statement = "DELETE FROM unlogged_completions WHERE attempt = ?1";
    sql.run(statement, values![attempt_key])
}

impl Reader {
    /// A page of the attempts that are still to be logged, in the order in which they ended.
    pub fn unlogged_completions(&self) -> Result<Vec<Shared<Job>>, Error> {
        let query = format!(
            "SELECT record, request FROM unlogged_completions AS unlogged
            CROSS JOIN job_history WHERE job_history.attempt = unlogged.attempt
            ORDER BY unlogged.ended_at, unlogged.attempt LIMIT {PAGE_ROWS}"
        );
        self.page_of_jobs(&query, &[])
    }
}
