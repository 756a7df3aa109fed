//! Keeps the tasks of a throttled array out of the queue while they could not start.
//!
//! An array may have thousands of records that wait only for its throttle, as after `aftercorr`.
//! Queueing them all whenever a task ends, and taking them out when the next starts, would cost the
//! square of their number. So only as many tasks are queued as may start, the lowest indices first.
//! The others are *deferred*: they wait with the reason `ArrayTaskLimit`.
//!
//! Each shape of request is counted apart, so a task that scontrol has made smaller can still pass
//! larger ones.

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{Job, JobId, PendingReason};

use super::Arrays;
use crate::queue::Shape;

/// The records of throttled arrays that wait for nothing but resources or the throttle.
#[derive(Default)]
pub(crate) struct ThrottledTasks {
    by_array: BTreeMap<JobId, BTreeMap<Shape, SameShape>>,
}

/// A record's lowest task, and its id.
type Entry = (u32, JobId);

#[derive(Default)]
struct SameShape {
    queued: BTreeSet<Entry>,
    /// How many tasks `queued` stands for.
    queued_tasks: u32,
    deferred: BTreeSet<Entry>,
}

impl SameShape {
    /// Whether the record belongs in the queue while the array may start `free_slots` more tasks.
    fn allows(&self, entry: Entry, free_slots: u32) -> bool {
        if self.queued.last().is_some_and(|last| entry <= *last) {
            return true;
        }
        let is_next = self.deferred.first().is_none_or(|first| entry <= *first);
        is_next && self.queued_tasks < free_slots
    }

    /// The next record that must enter the queue or leave it.
    fn misplaced(&self, free_slots: u32) -> Option<JobId> {
        if free_slots == 0 {
            return self.queued.last().map(|(_, id)| *id);
        }
        let (task, id) = *self.deferred.first()?;
        self.allows((task, id), free_slots).then_some(id)
    }
}

fn entry_of(job: &Job) -> Entry {
    (job.first_array_task().unwrap_or(0), job.id)
}

impl ThrottledTasks {
    /// Takes note of a new record, if it is one of those that are kept here.
    pub fn add(&mut self, job: &Job, arrays: &Arrays) {
        let is_queued = match job.pending_reason() {
            Some(PendingReason::None) => true,
            Some(PendingReason::ArrayTaskLimit) => false,
            _ => return,
        };
        if arrays.of(job).and_then(|array| array.throttle()).is_none() {
            return;
        }
        let shapes = self.by_array.entry(job.array_or_own_id()).or_default();
        let records = shapes.entry(Shape::of(job)).or_default();
        if !is_queued {
            records.deferred.insert(entry_of(job));
        } else if records.queued.insert(entry_of(job)) {
            records.queued_tasks += job.count();
        }
    }

    pub fn remove(&mut self, job: &Job) {
        if !job.is_pending() {
            return;
        }
        let Some(shapes) = self.by_array.get_mut(&job.array_or_own_id()) else {
            return;
        };
        let shape = Shape::of(job);
        let Some(records) = shapes.get_mut(&shape) else {
            return;
        };
        if records.queued.remove(&entry_of(job)) {
            records.queued_tasks -= job.count();
        }
        records.deferred.remove(&entry_of(job));
        if records.queued.is_empty() && records.deferred.is_empty() {
            shapes.remove(&shape);
        }
        if shapes.is_empty() {
            self.by_array.remove(&job.array_or_own_id());
        }
    }

    /// Whether a record that waits for nothing else must stay out of the queue.
    pub fn defers(&self, job: &Job, arrays: &Arrays) -> bool {
        let Some(free_slots) = arrays.free_slots_of(job) else {
            return false;
        };
        if free_slots == 0 {
            return true;
        }
        let shapes = self.by_array.get(&job.array_or_own_id());
        let records = shapes.and_then(|shapes| shapes.get(&Shape::of(job)));
        records.is_some_and(|records| !records.allows(entry_of(job), free_slots))
    }

    /// The next records that must enter the queue or leave it, after `job` has replaced `old`.
    /// `free_slots_before` is what the array had with `old`.
    ///
    /// It gives one for each shape. Moving that one changes the array, so this is asked again.
    pub fn misplaced(
        &self,
        job: &Job,
        old: Option<&Job>,
        free_slots_before: Option<u32>,
        arrays: &Arrays,
    ) -> Vec<JobId> {
        let Some(shapes) = self.by_array.get(&job.array_or_own_id()) else {
            return Vec::new();
        };
        let free_slots = arrays.free_slots_of(job);
        let misplaced = |records: &SameShape| records.misplaced(free_slots.unwrap_or(u32::MAX));
        if free_slots != free_slots_before {
            return shapes.values().filter_map(misplaced).collect();
        }
        // Otherwise no other shape is concerned. Looking at them all for each record that moves
        // would cost the square of their number.
        old.into_iter()
            .chain([job])
            .filter_map(|record| shapes.get(&Shape::of(record)))
            .filter_map(misplaced)
            .collect()
    }
}
