//! `--dependency=singleton`: a job waits while another of its owner's jobs with the same name runs,
//! or is older.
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
            user_and_name: fingerprint((job.owner.uid, &job.request.name)),
            whole_job: job.array_or_own_id().min(job.leader()),
            record: job.id,
        }
    }

    /// All entries with this owner and name.
    fn same_name(self) -> RangeInclusive<Self> {
        let with_id = |id| Self {
            whole_job: id,
            record: id,
            ..self
        };
        with_id(JobId(0))..=with_id(JobId(u32::MAX))
    }
}

/// The live jobs, by owner and name.
#[derive(Default)]
pub(super) struct JobsByName {
    started: BTreeSet<Entry>,
    pending: BTreeSet<Entry>,
    /// The pending records that still wait for their `singleton`.
    singletons: BTreeSet<Entry>,
}

impl JobsByName {
    pub fn add(&mut self, job: &Job) {
        let entry = Entry::of(job);
        if !job.is_pending() {
            self.started.insert(entry);
            return;
        }
        self.pending.insert(entry);
        let mut conditions = job.awaited.conditions.iter();
        if conditions.any(|awaited| awaited.condition == Condition::Singleton) {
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

    fn is_behind_another(&self, entry: Entry) -> bool {
        // They are sorted by job, so if any belongs to another job, the first or the last does.
        let mut started = self.started.range(entry.same_name());
        for other in [started.next(), started.next_back()].into_iter().flatten() {
            if other.whole_job != entry.whole_job {
                return true;
            }
        }
        let oldest = self.pending.range(entry.same_name()).next();
        oldest.is_some_and(|other| other.whole_job < entry.whole_job)
    }

    /// The singletons that have nothing left to wait for, now that the record `old` is replaced.
    pub fn freed_singletons(&self, old: &Job) -> Vec<JobId> {
        let entry = Entry::of(old);
        let old_set = if old.is_pending() {
            &self.pending
        } else {
            &self.started
        };
        // A job that kept its name and its stage frees nobody. Without this test, each freed record
        // of an array would list all the others again as it is reviewed.
        if old_set.contains(&entry) {
            return Vec::new();
        }
        let singletons = self.singletons.range(entry.same_name());
        let free = singletons.take_while(|entry| !self.is_behind_another(**entry));
        free.map(|entry| entry.record).collect()
    }
}
