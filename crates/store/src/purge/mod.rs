//! Deletes old history, with the scripts and environments that nothing else uses.
//!
//! A reader finds what has expired, which takes a scan of all jobs. The writer then deletes it a little at a time.

pub(crate) mod environments;

use std::collections::{HashMap, HashSet};

use slalom_model::{Attempt, Digest, Job, JobId, Timestamp};

use crate::sql::{Connection, values};
use crate::tables::columns::{array_or_leader, attempt_key, decode};
use crate::{Commit, Deadline, Error, Reader, Store};

/// The contents that were saved or used again while a scan ran, and that it may therefore think unused.
#[derive(Default)]
pub(crate) struct Sweep(Option<HashSet<Digest>>);

#[derive(Clone, Debug, Default)]
pub struct Expired {
    pub(crate) contents: Vec<Digest>,
    pub(crate) attempts: Vec<i64>,
    /// Each with whether a live job has its environment.
    pub(crate) deadlines: Vec<(Deadline, bool)>,
}

/// An attempt that ended before the time of the purge.
struct OldAttempt {
    attempt: Attempt,
    family: JobId,
    contents: Option<[Digest; 2]>,
}

fn contents(job: &Job) -> Option<[Digest; 2]> {
    job.spec.batch().map(|batch| [batch.script, batch.context])
}

impl Reader {
    /// The attempts that ended before then. [`Store::begin_purge`] comes first.
    ///
    /// A job's last attempt stays until all the tasks or components beside it are as old, since a restart and
    /// dependencies go by them. An earlier attempt, such as a past run of a crontab's entry, goes by its own age.
    pub fn expired(&self, before: Timestamp) -> Result<Expired, Error> {
        let mut old = Vec::new();
        let mut kept_families = HashSet::new();
        let mut used = HashSet::new();
        // Only of the jobs that have had more than one.
        let mut last_attempts: HashMap<JobId, u32> = HashMap::new();
        // Live jobs first, so that one that ends meanwhile is seen twice rather than never.
        for (query, is_history) in [
            ("SELECT record FROM jobs", false),
            ("SELECT record FROM job_history", true),
        ] {
            self.connection.each(query, &[], |row| {
                let job: Job = decode(row)?;
                let family = array_or_leader(&job).unwrap_or(job.id);
                if job.attempt > 0 {
                    let last = last_attempts.entry(job.id).or_default();
                    *last = job.attempt.max(*last);
                }
                if is_history && job.outcome().is_some_and(|outcome| outcome.at < before) {
                    old.push(OldAttempt {
                        attempt: job.current_attempt(),
                        family,
                        contents: contents(&job),
                    });
                } else {
                    kept_families.insert(family);
                    used.extend(contents(&job).into_iter().flatten());
                }
                Ok(())
            })?;
        }
        let mut attempts = Vec::new();
        let mut their_contents = HashSet::new();
        for OldAttempt {
            attempt,
            family,
            contents,
        } in old
        {
            let is_last = last_attempts
                .get(&attempt.job)
                .is_none_or(|last| *last == attempt.number);
            if is_last && kept_families.contains(&family) {
                used.extend(contents.into_iter().flatten());
            } else {
                attempts.push(attempt_key(attempt));
                their_contents.extend(contents.into_iter().flatten());
            }
        }
        Ok(Expired {
            contents: their_contents.difference(&used).copied().collect(),
            attempts,
            deadlines: Vec::new(),
        })
    }
}

impl Expired {
    /// `in_use` are the environments of the jobs that were live at some moment after [`Store::begin_purge`].
    pub fn of_deadlines(passed: Vec<Deadline>, in_use: &HashSet<Digest>) -> Self {
        let deadlines = passed
            .into_iter()
            .map(|deadline| (deadline, in_use.contains(&deadline.environment)));
        Self {
            deadlines: deadlines.collect(),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.contents.is_empty() && self.attempts.is_empty() && self.deadlines.is_empty()
    }

    pub fn attempts(&self) -> usize {
        self.attempts.len()
    }

    /// Takes out a part for one commit. Contents go first, since only their jobs lead to them.
    pub fn take(&mut self, most: usize) -> Self {
        let contents = self
            .contents
            .split_off(self.contents.len().saturating_sub(most));
        let attempts = self
            .attempts
            .split_off(self.attempts.len().saturating_sub(most - contents.len()));
        let deadlines = self
            .deadlines
            .split_off(self.deadlines.len().saturating_sub(most));
        Self {
            contents,
            attempts,
            deadlines,
        }
    }
}

impl Sweep {
    /// A requeued job brings no contents, so those that the commit's jobs name count too.
    pub fn spare(&mut self, commit: &Commit) {
        let Some(spared) = &mut self.0 else { return };
        spared.extend(commit.contents.iter().map(|(digest, _)| *digest));
        for job in commit.changes.live.iter().chain(&commit.changes.finished) {
            if !job.is_follower() {
                spared.extend(contents(job).into_iter().flatten());
            }
        }
    }

    fn may_delete(&self, digest: &Digest) -> bool {
        self.0
            .as_ref()
            .is_some_and(|spared| !spared.contains(digest))
    }

    pub fn delete(&self, sql: &Connection, expired: &Expired) -> Result<(), Error> {
        for digest in &expired.contents {
            if self.may_delete(digest) {
                sql.run("DELETE FROM contents WHERE digest = ?1", values![digest.0])?;
            }
        }
        for attempt in &expired.attempts {
            sql.run(
                "DELETE FROM step_history WHERE attempt = ?1",
                values![*attempt],
            )?;
            sql.run(
                "DELETE FROM job_history WHERE attempt = ?1",
                values![*attempt],
            )?;
        }
        // An environment that is spared gets a new deadline when the job that has it ends.
        for (deadline, is_in_use) in &expired.deadlines {
            deadline.delete(sql)?;
            if !is_in_use && self.may_delete(&deadline.environment) {
                deadline.delete_environment(sql)?;
            }
        }
        Ok(())
    }
}

impl Store {
    pub fn begin_purge(&mut self) {
        self.purge = Sweep(Some(HashSet::new()));
    }

    pub fn end_purge(&mut self) {
        self.purge = Sweep(None);
    }
}
