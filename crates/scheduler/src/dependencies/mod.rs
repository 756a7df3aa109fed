//! `--dependency`: which waiting jobs depend on which others, and how much of that is still unmet.
//!
//! A job's record lists the conditions that it waits for. The jobs that those name are its
//! *parents*. When a parent starts or ends, only the conditions that name it are checked again, and
//! the job's counts of unmet and failed conditions say whether that decides anything. If it does
//! not, the record stays as it is, and the news is stored as one small [`ConditionUpdate`]. So a
//! parent's end costs the same however many other parents the job has. Updates are folded into the
//! record when it is next written.
//!
//! | file | its job |
//! |---|---|
//! | `parents.rs` | says how far a parent has got, and so whether a condition is met |
//! | `validate.rs` | checks a dependency when it is given |
//! | `waiters.rs` | finds the conditions that a parent's start or end concerns |
//! | `singleton.rs` | `--dependency=singleton` |
//! | `aftercorr.rs` | splits an array whose tasks wait for those of another |
//!
//! Start with [`Dependencies::check_due_conditions`].

mod aftercorr;
mod parents;
mod singleton;
mod validate;
mod waiters;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use imbl::OrdMap;
use slalom_model::{
    Awaited, AwaitedCondition, Condition, ConditionKey, ConditionUpdate, EndedAttempt, Job, JobId,
    Shared, Timestamp,
};

use crate::Snapshot;
pub(crate) use parents::{Parents, RecalledJobs};
use singleton::JobsByName;
use waiters::Waiters;

#[derive(Default)]
pub(crate) struct Dependencies {
    updates: ConditionUpdates,
    /// The updates to store at the end of the batch. `None` deletes one.
    unsaved: BTreeMap<ConditionKey, Option<ConditionUpdate>>,
    /// For each pending job that still has conditions.
    counts: BTreeMap<JobId, Counts>,
    waiters: Waiters,
    /// The conditions whose parents have started or ended since they were last checked.
    due: BTreeSet<ConditionKey>,
    jobs_by_name: JobsByName,
    recalled: RecalledJobs,
}

/// What has happened to jobs' conditions since their records were written. A copy is cheap.
#[derive(Clone, Default)]
pub(crate) struct ConditionUpdates(OrdMap<ConditionKey, ConditionUpdate>);

/// How many of a job's conditions may yet be met, and how many never will be.
#[derive(Clone, Copy, Default)]
struct Counts {
    unmet: u32,
    failed: u32,
}

impl Counts {
    /// Whether the update makes the whole dependency met, or impossible to meet.
    fn is_decided_by(self, update: ConditionUpdate, one_is_enough: bool) -> bool {
        match (update, one_is_enough) {
            (ConditionUpdate::Met, true) => true,
            (ConditionUpdate::Met, false) => self.unmet == 1 && self.failed == 0,
            (ConditionUpdate::Failed, true) => self.unmet == 1,
            (ConditionUpdate::Failed, false) => self.failed == 0,
            (ConditionUpdate::MetAt(_), _) => false,
        }
    }
}

impl ConditionUpdates {
    /// The record's conditions that have not been met, as they stand now.
    fn current<'a>(
        &'a self,
        record: &'a Job,
    ) -> impl Iterator<Item = (ConditionKey, AwaitedCondition)> + 'a {
        let keys = (0..).map(|position| ConditionKey {
            job: record.id,
            position,
        });
        let conditions = keys.zip(&record.awaited.conditions);
        conditions.filter_map(|(key, condition)| Some((key, self.applied(key, condition)?)))
    }

    /// `None` if the condition has been met.
    fn applied(&self, key: ConditionKey, condition: &AwaitedCondition) -> Option<AwaitedCondition> {
        match self.0.get(&key) {
            Some(update) => condition.updated(*update),
            None => Some(condition.clone()),
        }
    }

    /// What is left of the record's dependency, if that differs from what the record says.
    pub fn updated(&self, record: &Job) -> Option<Awaited> {
        if record.awaited.is_met() {
            return None;
        }
        self.0.range(ConditionKey::all_of(record.id)).next()?;
        let conditions = self.current(record).map(|(_, condition)| condition);
        Some(Awaited {
            any: record.awaited.any,
            conditions: conditions.collect(),
        })
    }
}

impl Dependencies {
    /// With the stored updates, and no jobs yet.
    pub fn restored(updates: Vec<(ConditionKey, ConditionUpdate)>) -> Self {
        Self {
            updates: ConditionUpdates(updates.into_iter().collect()),
            ..Self::default()
        }
    }

    /// Undoes every [`Self::add`], before the records are entered again.
    pub fn clear_records(&mut self) {
        self.counts.clear();
        self.waiters = Waiters::default();
        self.due.clear();
        self.jobs_by_name = JobsByName::default();
    }

    /// Enters the record of a job that has not ended.
    pub fn add(&mut self, job: &Job) {
        self.jobs_by_name.add(job);
        if !job.is_pending() || job.awaited.is_met() {
            return;
        }
        let mut counts = Counts::default();
        for (key, condition) in self.updates.current(job) {
            if condition.failed {
                counts.failed += 1;
            } else {
                counts.unmet += 1;
                self.waiters.add(job, key, &condition);
            }
        }
        self.counts.insert(job.id, counts);
    }

    /// Undoes [`Self::add`], and drops the record's updates. The record that replaces it must have
    /// been through [`Self::bring_up_to_date`].
    pub fn remove(&mut self, job: &Job) {
        self.jobs_by_name.remove(job);
        if self.counts.remove(&job.id).is_none() {
            return;
        }
        for (key, condition) in self.updates.current(job) {
            self.waiters.remove(job, key, &condition);
        }
        for key in ConditionKey::each_of(job) {
            self.due.remove(&key);
            if self.updates.0.remove(&key).is_some() {
                self.unsaved.insert(key, None);
            }
        }
    }

    /// Folds the updates into a changed copy of a record, unless it has another dependency by now.
    pub fn bring_up_to_date(&self, job: &mut Shared<Job>, records: &Snapshot) {
        if let Some(awaited) = self.updated(job, records) {
            job.edit().awaited = awaited;
        }
    }

    fn updated(&self, job: &Job, records: &Snapshot) -> Option<Awaited> {
        if job.awaited.is_met() {
            return None;
        }
        let record = records.jobs.get(&job.id)?;
        if record.awaited != job.awaited {
            return None;
        }
        self.updates.updated(record)
    }

    /// Whether a parent of the job has started or ended, and that has yet to be looked at.
    pub fn has_due_conditions(&self, job: JobId) -> bool {
        self.due.range(ConditionKey::all_of(job)).next().is_some()
    }

    /// Notes that `parent` has started or ended. Gives the folded records that wait for it with
    /// `aftercorr`, which may have to be split.
    pub fn parent_changed(&mut self, parent: &Job, records: &Snapshot) -> Vec<JobId> {
        let array = records.arrays.get(parent.array_or_own_id());
        self.due.extend(self.waiters.concerned_by(parent, array));
        self.waiters
            .following_each_task_of(parent.array_or_own_id())
    }

    /// The singletons that have nothing left to wait for, now that the record `old` is replaced.
    pub fn freed_singletons(&self, old: &Job) -> Vec<JobId> {
        self.jobs_by_name.freed_singletons(old)
    }

    /// When the next `after:JOB+MINUTES` is met.
    pub fn next_wake(&self) -> Option<Timestamp> {
        self.waiters.next_delay_end()
    }

    /// Checks the conditions whose parents have changed, or whose delays are over. Gives the jobs
    /// whose dependencies that decides, one way or the other: their records must be rewritten.
    pub fn check_due_conditions(&mut self, records: &Snapshot, now: Timestamp) -> Vec<JobId> {
        self.due.extend(self.waiters.take_ended_delays(now));
        let mut decided = Vec::new();
        for key in take(&mut self.due) {
            let job = &records.jobs[&key.job];
            let stored = &job.awaited.conditions[key.position as usize];
            let Some(condition) = self.updates.applied(key, stored) else {
                continue;
            };
            let Some(update) = self.check(job, &condition, records, now) else {
                continue;
            };
            if self.counts[&job.id].is_decided_by(update, job.awaited.any) {
                decided.push(job.id);
            } else {
                self.apply(job, key, &condition, update);
            }
        }
        decided
    }

    fn apply(
        &mut self,
        job: &Job,
        key: ConditionKey,
        condition: &AwaitedCondition,
        update: ConditionUpdate,
    ) {
        self.updates.0.insert(key, update);
        self.unsaved.insert(key, Some(update));
        self.waiters.remove(job, key, condition);
        let counts = self.counts.entry(job.id).or_default();
        counts.unmet -= 1;
        match condition.updated(update) {
            None => {}
            Some(condition) if condition.failed => counts.failed += 1,
            Some(condition) => {
                counts.unmet += 1;
                self.waiters.add(job, key, &condition);
            }
        }
    }

    /// Checks every condition of the job. Gives what is left of its dependency, if that has
    /// changed.
    pub fn review(&self, job: &Job, records: &Snapshot, now: Timestamp) -> Option<Awaited> {
        if job.awaited.is_met() {
            return None;
        }
        let updated = self.updated(job, records);
        let before = updated.as_ref().unwrap_or(&job.awaited);
        let mut left = Awaited {
            any: before.any,
            conditions: Vec::new(),
        };
        for condition in &before.conditions {
            match self.check(job, condition, records, now) {
                Some(ConditionUpdate::Met) if before.any => return Some(Awaited::default()),
                Some(update) => left.conditions.extend(condition.updated(update)),
                None => left.conditions.push(condition.clone()),
            }
        }
        if left == *before { None } else { Some(left) }
    }

    /// What has become of one condition. `None` if it stands as it did.
    fn check(
        &self,
        job: &Job,
        condition: &AwaitedCondition,
        records: &Snapshot,
        now: Timestamp,
    ) -> Option<ConditionUpdate> {
        if condition.failed {
            return None;
        }
        if condition.condition != Condition::Singleton {
            return self.parents(records).check(job, condition, now);
        }
        if self.jobs_by_name.holds_back(job) {
            None
        } else {
            Some(ConditionUpdate::Met)
        }
    }

    pub fn parents<'a>(&'a self, records: &'a Snapshot) -> Parents<'a> {
        Parents::new(records, &self.recalled)
    }

    /// Makes jobs that only history knows available as parents, until the end of the batch.
    pub fn recall(&mut self, ended_attempts: &[EndedAttempt]) {
        self.recalled.extend(ended_attempts);
    }

    /// For the snapshot.
    pub fn updates(&self) -> ConditionUpdates {
        self.updates.clone()
    }

    /// Ends the batch, and gives the rows to store.
    pub fn conclude(&mut self) -> Vec<(ConditionKey, Option<ConditionUpdate>)> {
        self.recalled = RecalledJobs::default();
        take(&mut self.unsaved).into_iter().collect()
    }
}
