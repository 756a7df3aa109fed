//! Writes one batch in one transaction.

use minicbor::Encode;
use rusqlite::{Connection, ffi, params};
use slalom_model::{Digest, Job, Step};
use slalom_scheduler::Changes;

use crate::row::{NEXT_JOB_ID, PARTITIONS, RESERVATIONS, attempt_key, encode, step_number};
use crate::{Error, Store};

#[derive(Clone, Default)]
pub struct Commit {
    pub changes: Changes,
    pub contents: Vec<(Digest, Vec<u8>)>,
    /// By name; `None` revokes.
    pub members: Vec<(String, Option<Member>)>,
    /// Identifies the configured partitions that `changes.partitions` started from.
    pub configuration: Digest,
    /// It writes even if it is empty. Once it has succeeded, an earlier commit that ended in [`Error::InDoubt`] can
    /// either be read or is gone for good.
    pub is_fence: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub public_key: Vec<u8>,
    pub certificate: Vec<u8>,
}

impl Store {
    /// On return it is on disk. An empty one only checks the epoch, since orders and answers may rest on it too.
    pub fn commit(&mut self, commit: &Commit) -> Result<(), Error> {
        let changes = &commit.changes;
        if changes.is_empty() && commit.members.is_empty() && !commit.is_fence {
            return check_epoch(&self.reader.connection, self.epoch);
        }
        let sql = self.reader.connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
        check_epoch(&sql, self.epoch)?;
        if commit.is_fence {
            run(&sql, "UPDATE lease SET beat = beat + 1", params![])?;
        }
        for (digest, content) in &commit.contents {
            run(&sql, "INSERT OR IGNORE INTO contents VALUES (?, ?)", params![digest.0, content])?;
        }
        for id in &changes.retired {
            run(&sql, "DELETE FROM jobs WHERE id = ?", params![id.0])?;
        }
        for job in &changes.live {
            run(&sql, "INSERT OR REPLACE INTO jobs VALUES (?, ?)", params![job.id.0, encode(job)])?;
        }
        changes.finished.iter().try_for_each(|job| save_finished(&sql, job))?;
        changes.steps.iter().try_for_each(|step| save_step(&sql, step))?;
        crate::standing::save(&sql, &changes.standing)?;
        for (name, service) in &changes.nodes {
            run(&sql, "INSERT OR REPLACE INTO nodes VALUES (?, ?)", params![name, encode(service)])?;
        }
        for (key, entry) in &changes.accounting {
            match entry {
                Some(entry) => {
                    run(&sql, "INSERT OR REPLACE INTO accounting VALUES (?, ?)", params![key, encode(entry)])?
                }
                None => run(&sql, "DELETE FROM accounting WHERE key = ?", params![key])?,
            }
        }
        for (name, member) in &commit.members {
            match member {
                Some(member) => run(
                    &sql,
                    "INSERT OR REPLACE INTO members VALUES (?, ?, ?)",
                    params![name, member.public_key, member.certificate],
                )?,
                None => run(&sql, "DELETE FROM members WHERE name = ?", params![name])?,
            }
        }
        changes
            .partitions
            .iter()
            .try_for_each(|partitions| set(&sql, PARTITIONS, &(commit.configuration, partitions)))?;
        changes.reservations.iter().try_for_each(|all| set(&sql, RESERVATIONS, all))?;
        changes.next_job_id.iter().try_for_each(|id| set(&sql, NEXT_JOB_ID, id))?;
        sql.commit().map_err(|error| match error.sqlite_error().map(|error| error.extended_code) {
            Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE) => error.into(),
            // As after a failed sync: the log holds the whole transaction, and recovery after a crash would apply it.
            _ => Error::InDoubt(error.to_string()),
        })
    }

    /// Later than every earlier one, and at least `floor`. With the time as the floor, a store that was made anew
    /// still outranks the one before it. From now on, the commits of whoever held the last one fail.
    pub fn take_epoch(&mut self, floor: u64) -> Result<u64, Error> {
        let raise = "UPDATE lease SET epoch = max(epoch + 1, ?) RETURNING epoch";
        self.epoch = self.reader.rows(raise, [floor], |row| row.get(0))?.pop().ok_or(Error::Superseded)?;
        Ok(self.epoch)
    }
}

fn check_epoch(sql: &Connection, own: u64) -> Result<(), Error> {
    let epoch: u64 = sql.prepare_cached("SELECT epoch FROM lease")?.query_row([], |row| row.get(0))?;
    if epoch == own { Ok(()) } else { Err(Error::Superseded) }
}

pub(crate) fn run(sql: &Connection, statement: &str, values: &[&dyn rusqlite::ToSql]) -> rusqlite::Result<()> {
    sql.prepare_cached(statement)?.execute(values).map(drop)
}

pub(crate) fn set(sql: &Connection, name: &str, value: &impl Encode<()>) -> rusqlite::Result<()> {
    run(sql, "INSERT OR REPLACE INTO settings VALUES (?, ?)", params![name, encode(value)])
}

fn save_finished(sql: &Connection, job: &Job) -> rusqlite::Result<()> {
    let key = attempt_key(job.current_attempt());
    let array = job.array.as_ref().map(|array| array.id.0).or(job.components.map(|all| all.leader.0));
    let ended_at = job.outcome().map_or(job.submitted_at, |outcome| outcome.at);
    let values = params![key, array, job.array_task(), job.owner.uid, job.submitted_at.0, ended_at.0, encode(job)];
    run(sql, "INSERT OR REPLACE INTO job_history VALUES (?, ?, ?, ?, ?, ?, ?)", values)
}

fn save_step(sql: &Connection, step: &Step) -> rusqlite::Result<()> {
    let (attempt, number) = (attempt_key(step.key.attempt), step_number(step.key.step));
    if step.outcome.is_none() {
        return run(sql, "INSERT OR REPLACE INTO steps VALUES (?, ?, ?)", params![attempt, number, encode(step)]);
    }
    run(sql, "DELETE FROM steps WHERE attempt = ? AND number = ?", params![attempt, number])?;
    if matches!(step.key.step, slalom_model::StepId::Hook(_)) {
        return Ok(());
    }
    if let Some(instructions) = step.instructions {
        run(sql, "DELETE FROM contents WHERE digest = ?", params![instructions.0])?;
    }
    let values = params![attempt, number, step.retry_key.map(|key| key.0), encode(step)];
    run(sql, "INSERT OR REPLACE INTO step_history VALUES (?, ?, ?, ?)", values)
}
