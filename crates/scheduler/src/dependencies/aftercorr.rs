//! `aftercorr`: each task of an array waits for its *counterpart*, the task with the same index in
//! another array.
//!
//! The waiting tasks stay folded in one record while their counterparts have not ended. When some
//! do end, the tasks that follow them are split off, so all the tasks of a record stand alike.

use std::collections::BTreeSet;

use slalom_model::{
    Condition, DependencyKind, Job, JobId, JobState, PendingReason, Shared, TaskSet,
};

use crate::Scheduler;

/// The jobs for whose tasks the tasks of this folded record wait.
fn followed_arrays(job: &Job) -> BTreeSet<JobId> {
    let mut arrays = BTreeSet::new();
    if !job.is_pending() || job.folded_tasks().is_none() {
        return arrays;
    }
    for awaited in &job.awaited.conditions {
        if let Condition::On { kind, job, .. } = awaited.condition
            && kind == DependencyKind::AfterCorr
        {
            arrays.insert(job);
        }
    }
    arrays
}

impl Scheduler {
    /// Puts a pending record whose dependency is new. Tasks whose counterparts have ended already
    /// get records of their own.
    pub(crate) fn put_with_new_dependency(&mut self, mut job: Shared<Job>) {
        let followed = followed_arrays(&job);
        if followed.is_empty() {
            self.put_pending(job);
            return;
        }
        // It stays out of the queue until its tasks have been told apart.
        job.edit().state = JobState::Pending {
            reason: PendingReason::Dependency,
            expected_start: None,
        };
        let mut records = vec![job.id];
        self.put(job);
        for id in followed {
            let Some(array) = self.dependencies.parents(&self.records).array(id) else {
                continue;
            };
            for ended in [array.succeeded_tasks(), array.failed_tasks()] {
                for record in records.clone() {
                    records.extend(self.split_followers(record, &ended));
                }
            }
        }
        self.stale.extend(records);
    }

    /// Lets the jobs that wait for `parent` know that it has started or ended.
    pub(crate) fn wake_dependents(&mut self, parent: &Job) {
        for follower in self.dependencies.parent_changed(parent, &self.records) {
            if parent.is_ended()
                && let Some(array) = &parent.array
            {
                self.split_followers(follower, &array.tasks.to_set());
            }
            self.stale.insert(follower);
        }
    }

    /// Splits the tasks whose counterparts have `ended` off a folded record. Gives the new record's
    /// id, unless none or all of its tasks were among them.
    fn split_followers(&mut self, folded: JobId, ended: &TaskSet) -> Option<JobId> {
        let record = self.records.jobs.get(&folded)?.clone();
        record.folded_tasks()?;
        let part = self.split_off(&record, ended)?;
        let id = part.id;
        self.put(part);
        self.stale.insert(id);
        (id != folded).then_some(id)
    }
}
