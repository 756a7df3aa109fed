//! A job as listings show it: its record, with what is kept elsewhere filled in.
//!
//! A waiting job's priority, reason and planned start change with time and with other jobs. Its
//! array's throttle and its dependency's progress are stored by themselves. Keeping all that out of
//! the record is what spares a long queue from being rewritten. So never `put` what this gives.

use slalom_model::{Job, JobState, PendingReason, Shared};

use super::Snapshot;
use crate::queue::Shape;

impl Snapshot {
    pub(crate) fn shown(&self, record: &Shared<Job>) -> Shared<Job> {
        let mut job = record.clone();
        self.arrays.fill_in_throttle(&mut job);
        if !record.is_pending() {
            return job;
        }
        let priority = self.weighted_priority(record);
        if priority != record.accounting.priority {
            job.edit().accounting.priority = priority;
        }
        if let Some(awaited) = self.condition_updates.updated(record) {
            job.edit().awaited = awaited;
        }
        if self.waits_only_for_resources(record) {
            job.edit().state = JobState::Pending {
                reason: self.reason_from_last_pass(record),
                expected_start: self.forecast.get(&record.id).cloned(),
            };
        }
        job
    }

    /// Whether the job is queued, or is a deferred task of an array that is below its throttle.
    fn waits_only_for_resources(&self, job: &Job) -> bool {
        match job.pending_reason() {
            Some(PendingReason::None) => true,
            Some(PendingReason::ArrayTaskLimit) => self.arrays.free_slots_of(job) != Some(0),
            _ => false,
        }
    }

    fn reason_from_last_pass(&self, job: &Job) -> PendingReason {
        match self.blocked.get(&Shape::of(job)) {
            // Only the first of a line waits for resources. The others wait for it.
            Some((first, PendingReason::Resources)) if *first != job.leader() => {
                PendingReason::Priority
            }
            Some((_, reason)) => reason.clone(),
            None => self
                .reason_of_leader(job)
                .unwrap_or(PendingReason::Priority),
        }
    }

    /// The most tasks of the job's array that may run at once.
    pub(crate) fn array_throttle(&self, job: &Job) -> Option<u32> {
        self.arrays.of(job)?.throttle()
    }
}
