//! Chooses the index by which a filter's attempts are found.
//!
//! The queries give the keys of at least the attempts that the filter matches. The filter itself is
//! applied to the records afterwards, so SQL need express only its most selective part.
//!
//! | the filter has | the index |
//! |---|---|
//! | job ids | the key, and `job_history_by_array` |
//! | else users | `job_history_by_user` |
//! | else accounts | `job_history_by_account` |
//! | else partitions | `job_history_by_partition` |
//! | else a period | `job_history_by_end` |
//! | none of these | the key |
//!
//! `attempt + 0` keeps the database from choosing the key's own index, which would scan the table.

use slalom_model::{HistoryFilter, JobRef};

use crate::Error;
use crate::sql::{ToValue, Value, values};
use crate::tables::jobs::{SEVERAL_PARTITIONS, account_key};
use crate::tables::keys::attempts_of;

/// A job that was live for longer than this is in the index `job_history_of_long_lives`.
const WEEK_MS: i64 = 7 * 24 * 3600 * 1000;
/// Users give whole seconds, and the columns have milliseconds.
const ROUNDING_MS: i64 = 1000;

/// Calls `run` with each query and its parameters. Each selects its lowest keys above `after`, at
/// most `limit` of them.
pub(super) fn for_each(
    filter: &HistoryFilter,
    after: i64,
    limit: usize,
    mut run: impl FnMut(&str, &[Value]) -> Result<(), Error>,
) -> Result<(), Error> {
    // In every condition, the parameters begin at ?2.
    let mut select = |condition: &str, values: &[Value]| {
        let query = format!(
            "SELECT attempt FROM job_history WHERE {condition} AND attempt + 0 > ?1
            ORDER BY attempt + 0 LIMIT {limit}"
        );
        run(&query, &[&[Value::Integer(after)], values].concat())
    };
    let jobs = &filter.jobs;
    if !jobs.jobs.is_empty() {
        for wanted in &jobs.jobs {
            select_named(wanted, &mut select)?;
        }
        return Ok(());
    }

    let period = Period::of(filter);
    if !jobs.users.is_empty() {
        for uid in &jobs.users {
            period.select_by("uid", uid.to_value(), &mut select)?;
        }
    } else if !jobs.accounts.is_empty() {
        for account in &jobs.accounts {
            period.select_by("account", Value::Bytes(&account_key(account)), &mut select)?;
        }
    } else if !jobs.partitions.is_empty() {
        let names = jobs.partitions.iter().map(String::as_bytes);
        for name in names.chain([SEVERAL_PARTITIONS]) {
            period.select_by("partition_name", Value::Bytes(name), &mut select)?;
        }
    } else if filter.from.is_some() || filter.until.is_some() {
        period.select_all(&mut select)?;
    } else {
        let query = format!(
            "SELECT attempt FROM job_history WHERE attempt > ?1 ORDER BY attempt LIMIT {limit}"
        );
        return run(&query, values![after]);
    }
    period.select_long_lives(&mut select)
}

/// Runs a query with this condition and these parameters.
type Select<'a> = dyn FnMut(&str, &[Value]) -> Result<(), Error> + 'a;

fn select_named(wanted: &JobRef, select: &mut Select) -> Result<(), Error> {
    let id = wanted.job.0;
    let Some(tasks) = &wanted.tasks else {
        let [first, last] = attempts_of(wanted.job);
        return select(
            "(attempt BETWEEN ?2 AND ?3 OR array_id = ?4)",
            values![first, last, id],
        );
    };
    select(
        "array_id = ?2 AND array_task BETWEEN ?3 AND ?4",
        values![id, tasks.first(), tasks.last()],
    )?;
    // The records that stand for several tasks.
    select("array_id = ?2 AND array_task IS NULL", values![id])
}

/// The attempts that were live at some time in a period.
///
/// All but a few had ended a week after the period, and those few have an index of their own. So a
/// period costs the same however much history follows it.
struct Period {
    from: i64,
    until: i64,
    week_later: i64,
}

impl Period {
    fn of(filter: &HistoryFilter) -> Self {
        let from = filter.from.map_or(i64::MIN, |from| from.0);
        let until = filter.until.map_or(i64::MAX, |until| until.0);
        let until = until.saturating_add(ROUNDING_MS);
        Self {
            from: from.saturating_sub(ROUNDING_MS),
            until,
            week_later: until.saturating_add(WEEK_MS),
        }
    }

    fn select_all(&self, select: &mut Select) -> Result<(), Error> {
        select(
            "ended_at BETWEEN ?2 AND ?3 AND submitted_at <= ?4",
            values![self.from, self.week_later, self.until],
        )
    }

    fn select_by(&self, column: &str, value: Value, select: &mut Select) -> Result<(), Error> {
        select(
            &format!("{column} = ?5 AND ended_at BETWEEN ?2 AND ?3 AND submitted_at <= ?4"),
            values![self.from, self.week_later, self.until, value],
        )
    }

    /// Those that the other two leave out, whoever's they are.
    fn select_long_lives(&self, select: &mut Select) -> Result<(), Error> {
        select(
            &format!(
                "ended_at - submitted_at > {WEEK_MS} AND ended_at > ?2 AND submitted_at <= ?3"
            ),
            values![self.week_later, self.until],
        )
    }
}
