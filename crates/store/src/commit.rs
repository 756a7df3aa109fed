//! Writes one batch in one transaction.

use minicbor::{Decode, Encode};
use slalom_model::{Bytes, Changes, Digest, Job, Step};

use crate::purge::environments;
use crate::sql::{Connection, values};
use crate::tables::columns::{
    NEXT_JOB_ID, PARTITIONS, RESERVATIONS, SLEPT_SECONDS, TOKEN_KEY, array_or_leader, attempt_key,
    encode, step_number,
};
use crate::tables::contents;
use crate::tables::records::{ACCOUNTING, CREDENTIALS, MEMBERS, NODES, set};
use crate::{EnvironmentAges, Error, Expired, FormerParent, Store};

#[derive(Clone, Default)]
pub struct Commit {
    pub changes: Changes,
    pub contents: Vec<(Digest, Vec<u8>)>,
    /// By name; `None` revokes.
    pub members: Vec<(String, Option<Member>)>,
    /// The files by which controllers prove themselves, by name.
    pub credentials: Vec<(String, Bytes)>,
    pub token_key: Option<Bytes>,
    /// How long the machine has slept since it booted, as far as the running jobs' records take that into account.
    pub slept_seconds: Option<i64>,
    pub former_parents: Vec<FormerParent>,
    pub expired: Expired,
    /// For the jobs in `changes.finished`.
    pub environment_ages: EnvironmentAges,
    /// Identifies the configured partitions that `changes.partitions` started from.
    pub configuration: Digest,
    /// It writes even if it is empty. Once it has succeeded, an earlier commit that ended in [`Error::InDoubt`] can
    /// either be read or is gone for good.
    pub is_fence: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Member {
    #[cbor(n(0), with = "minicbor::bytes")]
    pub public_key: Vec<u8>,
    #[cbor(n(1), with = "minicbor::bytes")]
    pub certificate: Vec<u8>,
}

impl Commit {
    pub fn is_empty(&self) -> bool {
        let is_only_changes = self.members.is_empty()
            && self.credentials.is_empty()
            && self.slept_seconds.is_none()
            && self.former_parents.is_empty()
            && self.expired.is_empty();
        self.changes.is_empty() && is_only_changes && self.token_key.is_none() && !self.is_fence
    }
}

impl Store {
    /// On return it is on disk. An empty one only checks the epoch, since orders and answers may rest on it too.
    pub fn commit(&mut self, commit: &Commit) -> Result<(), Error> {
        self.purge.spare(commit);
        self.with_files_checked(|store| {
            let sql = store.sql();
            if commit.is_empty() {
                return sql.check_epoch(store.epoch);
            }
            sql.write(|| {
                sql.hold_epoch(store.epoch)?;
                store.purge.delete(sql, &commit.expired)?;
                save(sql, commit)
            })
        })
    }
}

fn save(sql: &Connection, commit: &Commit) -> Result<(), Error> {
    let changes = &commit.changes;
    if commit.is_fence {
        sql.run("UPDATE lease SET beat = beat + 1", &[])?;
    }
    contents::save(sql, commit)?;
    for id in &changes.retired {
        sql.run("DELETE FROM jobs WHERE id = ?1", values![id.0])?;
    }
    for job in &changes.live {
        let statement = "INSERT INTO jobs VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET record = excluded.record";
        sql.run(statement, values![job.id.0, encode(job)])?;
    }
    for job in &changes.finished {
        save_finished(sql, job)?;
        environments::save_deadline(sql, job, commit.environment_ages)?;
    }
    for former in &commit.former_parents {
        former.save(sql)?;
    }
    changes
        .steps
        .iter()
        .try_for_each(|step| save_step(sql, step))?;
    crate::standing::save(sql, &changes.triggers_and_crontabs)?;
    changes
        .nodes
        .iter()
        .try_for_each(|(name, service)| NODES.save(sql, name, Some(service)))?;
    changes
        .accounting
        .iter()
        .try_for_each(|(key, entry)| ACCOUNTING.save(sql, key, entry.as_ref()))?;
    commit
        .members
        .iter()
        .try_for_each(|(name, member)| MEMBERS.save(sql, name, member.as_ref()))?;
    commit
        .credentials
        .iter()
        .try_for_each(|(name, file)| CREDENTIALS.save(sql, name, Some(file)))?;
    changes
        .partitions
        .iter()
        .try_for_each(|partitions| set(sql, PARTITIONS, &(commit.configuration, partitions)))?;
    commit
        .token_key
        .iter()
        .try_for_each(|key| set(sql, TOKEN_KEY, key))?;
    commit
        .slept_seconds
        .iter()
        .try_for_each(|seconds| set(sql, SLEPT_SECONDS, seconds))?;
    changes
        .reservations
        .iter()
        .try_for_each(|all| set(sql, RESERVATIONS, all))?;
    changes
        .next_job_id
        .iter()
        .try_for_each(|id| set(sql, NEXT_JOB_ID, id))
}

fn save_finished(sql: &Connection, job: &Job) -> Result<(), Error> {
    let key = attempt_key(job.current_attempt());
    let array = array_or_leader(job).map(|id| id.0);
    let ended_at = job.outcome().map_or(job.submitted_at, |outcome| outcome.at);
    sql.run(
        "INSERT INTO job_history VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (attempt) DO UPDATE
        SET array_id = ?2, array_task = ?3, uid = ?4, submitted_at = ?5, ended_at = ?6, record = ?7",
        values![key, array, job.array_task(), job.owner.uid, job.submitted_at.0, ended_at.0, encode(job)],
    )
}

fn save_step(sql: &Connection, step: &Step) -> Result<(), Error> {
    let (attempt, number) = (attempt_key(step.key.attempt), step_number(step.key.step));
    if step.outcome.is_none() {
        let statement = "INSERT INTO steps VALUES (?1, ?2, ?3) ON CONFLICT (attempt, number) DO UPDATE SET record = ?3";
        return sql.run(statement, values![attempt, number, encode(step)]);
    }
    sql.run(
        "DELETE FROM steps WHERE attempt = ?1 AND number = ?2",
        values![attempt, number],
    )?;
    if matches!(step.key.step, slalom_model::StepId::Hook(_)) {
        return Ok(());
    }
    if let Some(instructions) = step.instructions {
        sql.run(
            "DELETE FROM contents WHERE digest = ?1",
            values![instructions.0],
        )?;
    }
    sql.run(
        "INSERT INTO step_history VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT (attempt, number) DO UPDATE SET retry_key = ?3, record = ?4",
        values![
            attempt,
            number,
            step.retry_key.map(|key| key.0),
            encode(step)
        ],
    )
}
