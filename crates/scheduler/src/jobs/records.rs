//! The one place where a job's record changes, and with it every index.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use slalom_model::{Job, JobId, JobState, PendingReason, Run, Shared};

use crate::Scheduler;
use crate::planning::release_time;
use crate::timers::Timer;

/// A hash that is the same on every run, unlike a hash map's.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Whether the job waits only for resources. Of a heterogeneous job, only the leader is queued.
pub(crate) fn is_queued(job: &Job) -> bool {
    job.pending_reason() == Some(&PendingReason::None) && !job.is_follower()
}

/// The runs of both records, if the nodes that `new` still holds see no difference between them.
///
/// Most changes to a running job are of this kind. They then cost nothing for each of its nodes.
fn runs_holding_alike<'a>(old: &'a Job, new: &'a Job) -> Option<(&'a Run, &'a Run)> {
    use JobState::{Completing, Running};
    let (before, after) = match (&old.state, &new.state) {
        (Running { run: before }, Running { run: after })
        | (Completing { run: before, .. }, Completing { run: after, .. }) => (before, after),
        _ => return None,
    };
    let taken_back = before.released_nodes.difference(&after.released_nodes);
    let is_alike = before.allocation.is(&after.allocation)
        && taken_back.is_empty()
        && before.resizes == after.resizes
        && release_time(old) == release_time(new)
        && before.holds_cpus() == after.holds_cpus()
        && before.is_displaced() == after.is_displaced();
    is_alike.then_some((before, after))
}

/// Whether the job has started, ended or been requeued, which is what dependencies wait for.
fn changes_stage(old: Option<&Job>, new: &Job) -> bool {
    let was_pending = old.is_none_or(Job::is_pending);
    let was_ended = old.is_some_and(Job::is_ended);
    was_pending != new.is_pending() || was_ended != new.is_ended()
}

impl Scheduler {
    /// Adds or replaces a record, and marks as stale the jobs that the change may concern.
    pub(crate) fn put(&mut self, mut job: Shared<Job>) {
        self.dependencies.bring_up_to_date(&mut job, &self.records);
        if self.dependencies.has_due_conditions(job.id) {
            self.stale.insert(job.id);
        }
        let free_slots_before = self.records.arrays.free_slots_of(&job);
        let old = self.records.jobs.insert(job.id, job.clone());
        let old = old.as_deref();
        if let Some(old) = old {
            self.remove_from_indexes(old, Some(&job));
        }
        self.add_to_indexes(&job, old);
        self.account_for_job(old, &job);
        self.batch.jobs.insert(job.id);
        if job.is_ended() {
            self.batch.finished.push(job.clone());
            self.records.run_history.learn(&self.policy, &job, self.now);
        }

        if let Some(components) = job.components {
            self.stale.insert(components.leader);
            self.needs_pass |= job.is_pending();
        }
        if job.array.is_some() {
            let arrays = &self.records.arrays;
            let misplaced = self
                .throttled_tasks
                .misplaced(&job, old, free_slots_before, arrays);
            self.stale.extend(misplaced);
        }
        if changes_stage(old, &job) {
            self.wake_dependents(&job);
        }
        if let Some(old) = old {
            self.stale.extend(self.dependencies.freed_singletons(old));
        }
    }

    /// `put` for a running job whose run has changed.
    pub(super) fn put_running(&mut self, mut job: Shared<Job>, run: Run) {
        job.edit().state = JobState::Running { run: run.into() };
        self.put(job);
    }

    /// Drops an ended job from memory. History still has it.
    pub(super) fn forget(&mut self, id: JobId) {
        if let Some(job) = self.records.jobs.remove(&id) {
            self.remove_from_indexes(&job, None);
            self.forget_array_if_unused(job.array_or_own_id());
        }
    }

    pub(crate) fn take_job_id(&mut self) -> JobId {
        let id = JobId(self.records.next_job_id);
        self.records.next_job_id += 1;
        self.batch.ids_taken = true;
        id
    }

    pub(crate) fn add_to_indexes(&mut self, job: &Shared<Job>, replaced: Option<&Job>) {
        self.records.arrays.add(job);
        if let Some(at) = self.wake_time(job) {
            self.index.timers.insert((at, Timer::Job(job.id)));
        }
        if job.is_ended() {
            return;
        }
        self.records.live_records += 1;
        self.calendar.add_job(job);
        self.dependencies.add(job);
        self.throttled_tasks.add(job, &self.records.arrays);
        if is_queued(job) {
            self.enqueue(job);
        }
        if let Some(run) = job.run()
            && replaced.is_none_or(|old| runs_holding_alike(old, job).is_none())
        {
            self.take_resources(job, run);
        }
    }

    fn remove_from_indexes(&mut self, job: &Job, replacement: Option<&Job>) {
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
        if is_queued(job) {
            self.dequeue(job);
        }
        if let Some((before, after)) = replacement.and_then(|new| runs_holding_alike(job, new)) {
            let released = after.released_nodes.difference(&before.released_nodes);
            if !released.is_empty() {
                self.nodes
                    .remove_job_at(job, &after.allocation, &released, self.now);
                self.needs_pass = true;
            }
        } else if let Some(run) = job.run() {
            self.give_back_resources(job, run);
            self.needs_pass = true;
        }
    }

    fn take_resources(&mut self, job: &Job, run: &Run) {
        if run.is_displaced() {
            self.index.displaced.insert(job.id);
        }
        self.nodes.add_job(&self.records, job, self.now);
        for held in &run.allocation.licenses {
            if let Some(license) = self.records.license_mut(&held.name) {
                license.used += held.count;
            }
        }
    }

    fn give_back_resources(&mut self, job: &Job, run: &Run) {
        self.index.displaced.remove(&job.id);
        self.nodes.remove_job(job, self.now);
        for held in &run.allocation.licenses {
            if let Some(license) = self.records.license_mut(&held.name) {
                license.used -= held.count;
            }
        }
    }
}
