//! Writes one batch of the controller in one transaction.

use minicbor::{Decode, Encode};
use slalom_model::{Bytes, Changes, Digest, Job, Shared, SiteRecord};

use crate::purge::environments;
use crate::sql::Connection;
use crate::tables::records::{
    ACCOUNTING, ARRAYS, CONDITIONS, CREDENTIALS, CRONTABS, LAST_TRIGGER_ID, MEMBERS, NEXT_JOB_ID,
    NODE_DESCRIPTIONS, NODES, PARTITIONS, RESERVATIONS, SLEPT_SECONDS, TOKEN_KEY, TRIGGERS,
};
use crate::tables::{completions, contents, jobs, site_records, steps};
use crate::{EnvironmentAges, Error, Expired, FormerParent, Store};

/// Everything that one transaction writes or deletes.
#[derive(Clone, Default)]
pub struct Commit {
    /// What the scheduler changed. The other fields are the controller's own.
    pub changes: Changes,
    /// The scripts, environments and instructions of the new jobs and steps.
    pub contents: Vec<(Digest, Vec<u8>)>,
    /// By name. `None` revokes the member.
    pub members: Vec<(String, Option<Member>)>,
    /// The certificate authority and the join file, by file name.
    pub credentials: Vec<(String, Bytes)>,
    pub token_key: Option<Bytes>,
    /// How much of the machine's sleep since it booted the running jobs' records account for.
    pub slept_seconds: Option<i64>,
    pub former_parents: Vec<FormerParent>,
    /// These replace their rows of history, unless those have been purged.
    pub amended_history: Vec<Shared<Job>>,
    /// Events, reservations and transactions of another origin, such as a Slurm cluster. Each
    /// should have an end, since nothing will give it one.
    pub foreign_site_records: Vec<SiteRecord>,
    /// Rows to delete.
    pub expired: Expired,
    /// How long the jobs in `changes.finished` keep their environments.
    pub environment_ages: EnvironmentAges,
    /// Whether the jobs in `changes.finished` are noted for JobCompType.
    pub logs_completions: bool,
    /// Identifies the configured partitions that `changes.partitions` started from.
    pub configuration: Digest,
    /// See [`Self::barrier`].
    pub is_barrier: bool,
}

/// A host that has joined the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Member {
    #[cbor(n(0), with = "minicbor::bytes")]
    pub public_key: Vec<u8>,
    #[cbor(n(1), with = "minicbor::bytes")]
    pub certificate: Vec<u8>,
}

impl Commit {
    /// A commit that changes no data, but still writes to the disk.
    ///
    /// Once it has succeeded, an earlier commit that ended in [`Error::InDoubt`] either can be read
    /// or is gone for good.
    pub fn barrier() -> Self {
        Self {
            is_barrier: true,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
            && self.members.is_empty()
            && self.credentials.is_empty()
            && self.token_key.is_none()
            && self.slept_seconds.is_none()
            && self.former_parents.is_empty()
            && self.amended_history.is_empty()
            && self.foreign_site_records.is_empty()
            && self.expired.is_empty()
            && !self.is_barrier
    }
}

impl Store {
    /// On return the commit is on disk.
    ///
    /// An empty commit still checks the epoch, since a controller that no longer leads must not
    /// answer or give orders either.
    pub fn commit(&mut self, commit: &Commit) -> Result<(), Error> {
        self.purge.spare_contents_of(commit);
        self.with_files_checked(|store| {
            let sql = store.sql();
            if commit.is_empty() {
                return sql.check_epoch(store.epoch);
            }
            sql.write(|| {
                sql.hold_epoch(store.epoch)?;
                if commit.is_barrier {
                    sql.run("UPDATE lease SET beat = beat + 1", &[])?;
                }
                store.purge.delete(sql, &commit.expired)?;
                save(sql, commit)
            })
        })
    }
}

/// Writes all but what is to be deleted, within a transaction.
pub(crate) fn save(sql: &Connection, commit: &Commit) -> Result<(), Error> {
    save_jobs_and_steps(sql, commit)?;
    save_scheduler_records(sql, commit)?;
    save_controller_records(sql, commit)
}

fn save_jobs_and_steps(sql: &Connection, commit: &Commit) -> Result<(), Error> {
    contents::save(sql, commit)?;
    if commit.logs_completions {
        for job in &commit.changes.finished {
            completions::add_if_new(sql, job)?;
        }
    }
    jobs::save(sql, &commit.changes)?;
    jobs::replace_finished(sql, &commit.amended_history)?;
    for job in &commit.changes.finished {
        environments::save_deadline(sql, job, commit.environment_ages)?;
    }
    for step in &commit.changes.steps {
        steps::save(sql, step)?;
    }
    Ok(())
}

fn save_scheduler_records(sql: &Connection, commit: &Commit) -> Result<(), Error> {
    let changes = &commit.changes;
    for (array, settings) in &changes.arrays {
        ARRAYS.save(sql, array, settings.as_ref())?;
    }
    for (key, update) in &changes.conditions {
        CONDITIONS.save(sql, key, update.as_ref())?;
    }
    for (id, description) in &changes.node_descriptions {
        NODE_DESCRIPTIONS.save(sql, id, Some(description))?;
    }
    for (name, service) in &changes.nodes {
        NODES.save(sql, name, Some(service))?;
    }
    for (key, entry) in &changes.accounting {
        ACCOUNTING.save(sql, key, entry.as_ref())?;
    }
    site_records::save(sql, &changes.site_records)?;
    for (id, trigger) in &changes.triggers_and_crontabs.triggers {
        TRIGGERS.save(sql, id, trigger.as_ref())?;
    }
    for (uid, crontab) in &changes.triggers_and_crontabs.crontabs {
        CRONTABS.save(sql, uid, crontab.as_ref())?;
    }
    if let Some(id) = &changes.triggers_and_crontabs.last_trigger_id {
        LAST_TRIGGER_ID.save(sql, id)?;
    }
    if let Some(partitions) = &changes.partitions {
        PARTITIONS.save(sql, &(commit.configuration, partitions))?;
    }
    if let Some(reservations) = &changes.reservations {
        RESERVATIONS.save(sql, reservations)?;
    }
    if let Some(id) = &changes.next_job_id {
        NEXT_JOB_ID.save(sql, id)?;
    }
    Ok(())
}

fn save_controller_records(sql: &Connection, commit: &Commit) -> Result<(), Error> {
    for former_parent in &commit.former_parents {
        former_parent.save(sql)?;
    }
    site_records::add_foreign(sql, &commit.foreign_site_records)?;
    for (name, member) in &commit.members {
        MEMBERS.save(sql, name, member.as_ref())?;
    }
    for (name, file) in &commit.credentials {
        CREDENTIALS.save(sql, name, Some(file))?;
    }
    if let Some(key) = &commit.token_key {
        TOKEN_KEY.save(sql, key)?;
    }
    if let Some(seconds) = &commit.slept_seconds {
        SLEPT_SECONDS.save(sql, seconds)?;
    }
    Ok(())
}
