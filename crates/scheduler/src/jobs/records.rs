//! The one place where a job's record changes, and with it every index.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use slalom_model::{Job, JobId, JobState, PendingReason, Shared};

use crate::Scheduler;
use crate::planning::release_time;
use crate::timers::Timer;

/// The same on every run, unlike a hash map's.
pub(crate) fn fingerprint(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

pub(crate) fn is_queued(job: &Job) -> bool {
    matches!(
        job.state,
        JobState::Pending {
            reason: PendingReason::None,
            ..
        }
    ) && !job.is_follower()
}

/// Whether the nodes that `other` still holds see no difference between the two.
fn occupies_alike(one: &Job, other: &Job) -> bool {
    match (&one.state, &other.state) {
        (JobState::Running { run }, JobState::Running { run: next })
        | (JobState::Completing { run, .. }, JobState::Completing { run: next, .. }) => {
            run.allocation.is(&next.allocation)
                && run
                    .released_nodes
                    .difference(&next.released_nodes)
                    .is_empty()
                && release_time(one) == release_time(other)
                && (run.holds_cpus(), run.is_displaced())
                    == (next.holds_cpus(), next.is_displaced())
        }
        _ => false,
    }
}

impl Scheduler {
    /// Adds or replaces a record.
    pub(crate) fn put(&mut self, mut job: Shared<Job>) {
        self.dependencies.bring_up_to_date(&mut job, &self.records);
        if self.dependencies.has_due_conditions(job.id) {
            self.stale.insert(job.id);
        }
        let old = self.records.jobs.insert(job.id, job.clone());
        if let Some(old) = &old {
            self.leave(old, Some(&job));
        }
        self.enter(&job, old.as_deref());
        self.account_for_job(old.as_deref(), &job);
        self.batch.jobs.insert(job.id);
        if job.is_ended() {
            self.batch.finished.push(job.clone());
            self.records.run_history.learn(&self.policy, &job, self.now);
        }
        if let Some(all) = job.components {
            self.stale.insert(all.leader);
            self.needs_pass |= job.is_pending();
        }
        if let Some(array) = &job.array {
            let misplaced = self
                .throttled_tasks
                .misplaced(array.id, &self.records.arrays);
            self.stale.extend(misplaced);
        }
        let stage = |job: &Job| (job.is_pending(), job.is_ended());
        if old.as_deref().map_or((true, false), stage) != stage(&job) {
            self.wake_dependents(&job);
        }
        if let Some(old) = &old {
            let freed = self.dependencies.freed_singletons(old);
            self.stale.extend(freed);
        }
    }

    /// Drops an ended job from memory. History still has it.
    pub(crate) fn forget(&mut self, id: JobId) {
        let Some(job) = self.records.jobs.remove(&id) else {
            return;
        };
        self.leave(&job, None);
        self.forget_array_if_unused(job.family());
    }

    pub(crate) fn enter(&mut self, job: &Shared<Job>, replaced: Option<&Job>) {
        self.records.arrays.add(job);
        self.index
            .timers
            .extend(self.wake_time(job).map(|at| (at, Timer::Job(job.id))));
        if job.is_ended() {
            return;
        }
        self.records.live_records += 1;
        self.calendar.add_job(job);
        self.dependencies.add(job);
        self.throttled_tasks.add(job, &self.records.arrays);
        if !job.is_pending() && !replaced.is_some_and(|old| occupies_alike(old, job)) {
            self.occupy(job, true);
        }
        if is_queued(job) {
            self.enqueue(job);
        }
    }

    fn leave(&mut self, job: &Job, replacement: Option<&Job>) {
        self.records.arrays.remove(job);
        if let Some(at) = self.wake_time(job) {
            self.index.timers.remove(&(at, Timer::Job(job.id)));
        }
        if job.is_ended() {
            return;
        }
        self.records.live_records -= 1;
        self.calendar.remove_job(job);
        self.dependencies.remove(job);
        self.throttled_tasks.remove(job);
        if let Some(new) = replacement.filter(|new| occupies_alike(job, new)) {
            self.leave_released_nodes(job, new);
        } else if !job.is_pending() {
            self.occupy(job, false);
            self.needs_pass = true;
        }
        if is_queued(job) {
            self.dequeue(job);
        }
    }

    fn occupy(&mut self, job: &Job, arriving: bool) {
        let Some((run, allocation)) = job.run().map(|run| (run, &run.allocation)) else {
            return;
        };
        if run.is_displaced() {
            _ = if arriving {
                self.index.displaced.insert(job.id)
            } else {
                self.index.displaced.remove(&job.id)
            };
        }
        let positions = run.held_positions();
        self.nodes
            .occupy(&self.records, job, &positions, arriving, self.now);
        for held in &allocation.licenses {
            for license in self
                .records
                .licenses
                .iter_mut()
                .filter(|license| license.name == held.name)
            {
                license.used = if arriving {
                    license.used + held.count
                } else {
                    license.used - held.count
                };
            }
        }
    }

    fn leave_released_nodes(&mut self, old: &Job, new: &Job) {
        let Some((before, after)) = old.run().zip(new.run()) else {
            return;
        };
        let released = after.released_nodes.difference(&before.released_nodes);
        if !released.is_empty() {
            self.nodes
                .occupy(&self.records, old, &released, false, self.now);
            self.needs_pass = true;
        }
    }

    pub(crate) fn take_job_id(&mut self) -> JobId {
        let id = JobId(self.records.next_job_id);
        self.records.next_job_id += 1;
        self.batch.ids_taken = true;
        id
    }
}
