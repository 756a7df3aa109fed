//! Forgets old history, with the scripts and environments that nothing else uses.
//!
//! A reader finds what has expired, which takes a scan of all jobs. The writer then deletes it a little at a time.

use std::collections::HashSet;

use slalom_model::{Digest, Job, Timestamp};

use crate::row::{array_or_leader, attempt_key, decode};
use crate::sql::{Connection, values};
use crate::{Error, Reader, Store};

/// The contents that were saved again while a scan ran, and that it may therefore think unused.
#[derive(Default)]
pub(crate) struct Sweep(Option<HashSet<Digest>>);

#[derive(Clone, Debug, Default)]
pub struct Expired {
    contents: Vec<Digest>,
    attempts: Vec<i64>,
}

fn contents(job: &Job) -> Option<[Digest; 2]> {
    job.spec.batch().map(|batch| [batch.script, batch.context])
}

impl Reader {
    /// The jobs whose every attempt, task and component ended before then. [`Store::begin_purge`] comes first.
    pub fn expired(&self, before: Timestamp) -> Result<Expired, Error> {
        let (mut old, mut kept_families, mut used) = (Vec::new(), HashSet::new(), HashSet::new());
        // Live jobs first, so that one that ends meanwhile is seen twice rather than never.
        for (query, is_history) in [("SELECT record FROM jobs", false), ("SELECT record FROM job_history", true)] {
            self.connection.each(query, &[], |row| {
                let job: Job = decode(row)?;
                let family = array_or_leader(&job).unwrap_or(job.id);
                if is_history && job.outcome().is_some_and(|outcome| outcome.at < before) {
                    old.push((attempt_key(job.current_attempt()), family, contents(&job)));
                } else {
                    kept_families.insert(family);
                    used.extend(contents(&job).into_iter().flatten());
                }
                Ok(())
            })?;
        }
        let (kept, gone): (Vec<_>, Vec<_>) = old.into_iter().partition(|(_, family, _)| kept_families.contains(family));
        used.extend(kept.into_iter().filter_map(|(_, _, contents)| contents).flatten());
        let theirs = gone.iter().filter_map(|(_, _, contents)| *contents).flatten();
        let contents = theirs.filter(|digest| used.insert(*digest)).collect();
        Ok(Expired { contents, attempts: gone.into_iter().map(|(attempt, _, _)| attempt).collect() })
    }
}

impl Expired {
    pub fn is_empty(&self) -> bool {
        self.contents.is_empty() && self.attempts.is_empty()
    }

    pub fn attempts(&self) -> usize {
        self.attempts.len()
    }

    /// Takes out a part for one commit. Contents go first, since only their jobs lead to them.
    pub fn take(&mut self, most: usize) -> Self {
        let contents = self.contents.split_off(self.contents.len().saturating_sub(most));
        let attempts = self.attempts.split_off(self.attempts.len().saturating_sub(most - contents.len()));
        Self { contents, attempts }
    }
}

impl Sweep {
    pub fn spare(&mut self, saved: impl Iterator<Item = Digest>) {
        if let Some(spared) = &mut self.0 {
            spared.extend(saved);
        }
    }

    pub fn delete(&self, sql: &Connection, expired: &Expired) -> Result<(), Error> {
        let is_unused = |digest: &&Digest| self.0.as_ref().is_some_and(|spared| !spared.contains(digest));
        for digest in expired.contents.iter().filter(is_unused) {
            sql.run("DELETE FROM contents WHERE digest = ?1", values![digest.0])?;
        }
        for attempt in &expired.attempts {
            sql.run("DELETE FROM step_history WHERE attempt = ?1", values![*attempt])?;
            sql.run("DELETE FROM job_history WHERE attempt = ?1", values![*attempt])?;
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
