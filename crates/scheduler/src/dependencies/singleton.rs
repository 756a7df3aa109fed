//! `--dependency=singleton`: a job waits while another of its owner's jobs with the same name runs, or is older.
//!
//! The tasks of one array, and the components of one heterogeneous job, count as one job here.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use slalom_model::{Condition, Job, JobId};

use crate::jobs::fingerprint;

/// A live record. Those of one owner and name sort together, the oldest job first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    user_and_name: u64,
    /// The id of the array or heterogeneous job that the record is part of, or else its own.
    whole_job: JobId,
    record: JobId,
}

impl Entry {
    fn of(job: &Job) -> Self {
        Self {
            user_and_name: fingerprint((job.owner.uid, &job.spec.name)),
            whole_job: job.family().min(job.leader()),
            record: job.id,
        }
    }

    /// All entries with this owner and name.
    fn namesakes(self) -> RangeInclusive<Self> {
        let first = Self {
            whole_job: JobId(0),
            record: JobId(0),
            ..self
        };
        let last = Self {
            whole_job: JobId(u32::MAX),
            record: JobId(u32::MAX),
            ..self
        };
        first..=last
    }
}

/// The live jobs, by owner and name.
#[derive(Default)]
pub(crate) struct Namesakes {
    started: BTreeSet<Entry>,
    pending: BTreeSet<Entry>,
    /// The pending records that still wait for their `singleton`.
    singletons: BTreeSet<Entry>,
}

impl Namesakes {
    pub fn add(&mut self, job: &Job) {
        let entry = Entry::of(job);
        if !job.is_pending() {
            self.started.insert(entry);
            return;
        }
        self.pending.insert(entry);
        if job
            .awaited
            .conditions
            .iter()
            .any(|awaited| awaited.condition == Condition::Singleton)
        {
            self.singletons.insert(entry);
        }
    }

    pub fn remove(&mut self, job: &Job) {
        let entry = Entry::of(job);
        self.started.remove(&entry);
        self.pending.remove(&entry);
        self.singletons.remove(&entry);
    }

    /// Whether the job, as a singleton, has another to wait for.
    pub fn holds_back(&self, job: &Job) -> bool {
        self.is_behind_another(Entry::of(job))
    }

    fn is_behind_another(&self, own: Entry) -> bool {
        // They are sorted by job, so if any belongs to another job, the first or the last does.
        let mut started = self.started.range(own.namesakes());
        for other in [started.next(), started.next_back()].into_iter().flatten() {
            if other.whole_job != own.whole_job {
                return true;
            }
        }
        let oldest = self.pending.range(own.namesakes()).next();
        oldest.is_some_and(|other| other.whole_job < own.whole_job)
    }

    /// The singletons that have nothing left to wait for, now that the record `old` has been replaced.
    pub fn freed_singletons(&self, old: &Job) -> Vec<JobId> {
        let entry = Entry::of(old);
        let old_set = if old.is_pending() {
            &self.pending
        } else {
            &self.started
        };
        // A job that kept its name and its stage frees nobody. Otherwise each of an array's freed records would list
        // all the others again as it is settled.
        if old_set.contains(&entry) {
            return Vec::new();
        }
        let singletons = self.singletons.range(entry.namesakes());
        let free = singletons.take_while(|entry| !self.is_behind_another(**entry));
        free.map(|entry| entry.record).collect()
    }
}
