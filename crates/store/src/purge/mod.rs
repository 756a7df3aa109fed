//! Deletes old history, and the scripts and environments that nothing else uses.
//!
//! A purge runs while the controller goes on committing:
//!
//! 1. [`Store::begin_purge`] starts noting the contents that commits use.
//! 2. A [`Reader`] finds what has [`Expired`], which can take a scan of all jobs.
//! 3. Commits delete it a part at a time, but spare the contents that were noted.
//! 4. [`Store::end_purge`].
//!
//! This file finds old history. `environments.rs` finds environments, which go much sooner.

pub(crate) mod environments;

use std::collections::{HashMap, HashSet};

use slalom_model::{
    Attempt, Digest, FactKind, HistoryFilter, Job, JobId, Shared, SiteRecordId, Timestamp,
};

use crate::sql::Connection;
use crate::tables::jobs::{self, array_or_leader};
use crate::tables::keys::attempt_key;
use crate::tables::{completions, contents, site_records};
use crate::{Commit, Deadline, Error, Reader, Store};

/// Rows that a purge has found it may delete.
#[derive(Clone, Debug, Default)]
pub struct Expired {
    contents: Vec<Digest>,
    /// By key.
    attempts: Vec<i64>,
    deadlines: Vec<PassedDeadline>,
    site_records: Vec<SiteRecordId>,
    /// The keys of attempts whose notes for JobCompType go.
    completions: Vec<i64>,
}

#[derive(Clone, Debug)]
struct PassedDeadline {
    deadline: Deadline,
    /// A live job has the same environment, so only the deadline goes.
    is_environment_in_use: bool,
}

impl Expired {
    /// `in_use` are the environments of the jobs that were live at some moment after
    /// [`Store::begin_purge`].
    pub fn of_deadlines(passed: Vec<Deadline>, in_use: &HashSet<Digest>) -> Self {
        let deadlines = passed.into_iter().map(|deadline| PassedDeadline {
            deadline,
            is_environment_in_use: in_use.contains(&deadline.environment),
        });
        Self {
            deadlines: deadlines.collect(),
            ..Self::default()
        }
    }

    /// For jobs that JobCompType has logged. This needs no [`Store::begin_purge`].
    pub fn of_logged_completions(jobs: &[Shared<Job>]) -> Self {
        let keys = jobs.iter().map(|job| attempt_key(job.current_attempt()));
        Self {
            completions: keys.collect(),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.contents.is_empty()
            && self.attempts.is_empty()
            && self.deadlines.is_empty()
            && self.site_records.is_empty()
            && self.completions.is_empty()
    }

    /// How many attempts of jobs, and site records, it has.
    pub fn records(&self) -> usize {
        self.attempts.len() + self.site_records.len()
    }

    pub fn append(&mut self, other: Self) {
        self.contents.extend(other.contents);
        self.attempts.extend(other.attempts);
        self.deadlines.extend(other.deadlines);
        self.site_records.extend(other.site_records);
        self.completions.extend(other.completions);
    }

    /// Takes out a part for one commit.
    ///
    /// Contents go before attempts. A purge finds contents only through their jobs, so after an
    /// interruption it would otherwise never find them again.
    pub fn take(&mut self, most: usize) -> Self {
        let contents = take_last(&mut self.contents, most);
        Self {
            attempts: take_last(&mut self.attempts, most - contents.len()),
            deadlines: take_last(&mut self.deadlines, most),
            site_records: take_last(&mut self.site_records, most),
            completions: take_last(&mut self.completions, most),
            contents,
        }
    }
}

fn take_last<T>(items: &mut Vec<T>, most: usize) -> Vec<T> {
    items.split_off(items.len().saturating_sub(most))
}

/// The digests of a batch job's script and environment.
fn contents_of(job: &Job) -> Option<[Digest; 2]> {
    job.request
        .batch()
        .map(|batch| [batch.script, batch.context])
}

impl Reader {
    /// The attempts that ended before a time, and their contents. Call [`Store::begin_purge`]
    /// first.
    ///
    /// A job's last attempt stays until all the tasks or components beside it are as old, since a
    /// restart and dependencies go by them. An earlier attempt, such as a past run of a crontab's
    /// entry, goes by its own age.
    pub fn expired(&self, before: Timestamp) -> Result<Expired, Error> {
        let mut survey = Survey::default();
        // Live jobs first, so that one that ends meanwhile is seen twice rather than never.
        self.each_live_job(|job| survey.add_kept(job))?;
        self.each_finished(HistoryFilter::default(), |job| {
            if job.outcome().is_some_and(|outcome| outcome.at < before) {
                survey.add_old(&job);
            } else {
                survey.add_kept(&job);
            }
        })?;
        Ok(survey.into_expired())
    }

    /// At most `limit` of the site records of one kind that ended before a time.
    pub fn expired_site_records(
        &self,
        kind: FactKind,
        before: Timestamp,
        limit: usize,
    ) -> Result<Expired, Error> {
        Ok(Expired {
            site_records: self.site_records_ended_before(kind, before, limit)?,
            ..Expired::default()
        })
    }
}

/// What a purge has learnt from the jobs that it has scanned.
#[derive(Default)]
struct Survey {
    old: Vec<OldAttempt>,
    /// The jobs, arrays and heterogeneous jobs of which something is live or recent.
    kept_families: HashSet<JobId>,
    kept_contents: HashSet<Digest>,
    /// Only for the jobs that have had more than one attempt.
    last_attempts: HashMap<JobId, u32>,
}

/// An attempt that ended before the time of the purge.
struct OldAttempt {
    attempt: Attempt,
    family: JobId,
    contents: Option<[Digest; 2]>,
}

fn family_of(job: &Job) -> JobId {
    array_or_leader(job).unwrap_or(job.id)
}

impl Survey {
    fn add_kept(&mut self, job: &Job) {
        self.note_attempt(job);
        self.kept_families.insert(family_of(job));
        self.kept_contents
            .extend(contents_of(job).into_iter().flatten());
    }

    fn add_old(&mut self, job: &Job) {
        self.note_attempt(job);
        self.old.push(OldAttempt {
            attempt: job.current_attempt(),
            family: family_of(job),
            contents: contents_of(job),
        });
    }

    fn note_attempt(&mut self, job: &Job) {
        if job.attempt > 0 {
            let last = self.last_attempts.entry(job.id).or_default();
            *last = job.attempt.max(*last);
        }
    }

    fn into_expired(mut self) -> Expired {
        let mut attempts = Vec::new();
        let mut their_contents = HashSet::new();
        for old in self.old {
            let last_attempt = self.last_attempts.get(&old.attempt.job);
            let is_last = last_attempt.is_none_or(|last| *last == old.attempt.number);
            let contents = old.contents.into_iter().flatten();
            if is_last && self.kept_families.contains(&old.family) {
                self.kept_contents.extend(contents);
            } else {
                attempts.push(attempt_key(old.attempt));
                their_contents.extend(contents);
            }
        }
        let unused = their_contents.difference(&self.kept_contents);
        Expired {
            contents: unused.copied().collect(),
            attempts,
            ..Expired::default()
        }
    }
}

/// Keeps a purge from deleting contents that came into use after its scan began.
#[derive(Default)]
pub(crate) struct PurgeGuard {
    /// `None` while there is no purge. No content may be deleted then.
    spared: Option<HashSet<Digest>>,
}

impl PurgeGuard {
    pub fn spare_contents_of(&mut self, commit: &Commit) {
        let Some(spared) = &mut self.spared else {
            return;
        };
        spared.extend(commit.contents.iter().map(|(digest, _)| *digest));
        // A requeued job brings no contents with it, but uses the ones that it names.
        for job in commit.changes.live.iter().chain(&commit.changes.finished) {
            if !job.is_follower() {
                spared.extend(contents_of(job).into_iter().flatten());
            }
        }
    }

    fn may_delete(&self, digest: &Digest) -> bool {
        let spared = self.spared.as_ref();
        spared.is_some_and(|spared| !spared.contains(digest))
    }

    pub fn delete(&self, sql: &Connection, expired: &Expired) -> Result<(), Error> {
        for digest in &expired.contents {
            if self.may_delete(digest) {
                contents::delete(sql, *digest)?;
            }
        }
        jobs::delete_finished(sql, &expired.attempts)?;
        for key in expired.completions.iter().chain(&expired.attempts) {
            completions::delete(sql, *key)?;
        }
        for id in &expired.site_records {
            site_records::delete(sql, *id)?;
        }
        // An environment that stays gets a new deadline when the job that has it ends.
        for passed in &expired.deadlines {
            passed.deadline.delete(sql)?;
            if !passed.is_environment_in_use && self.may_delete(&passed.deadline.environment) {
                passed.deadline.delete_environment(sql)?;
            }
        }
        Ok(())
    }
}

impl Store {
    pub fn begin_purge(&mut self) {
        self.purge.spared = Some(HashSet::new());
    }

    pub fn end_purge(&mut self) {
        self.purge.spared = None;
    }
}
