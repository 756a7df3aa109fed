//! The end of a batch of events: start what can start, and give the driver all that has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use slalom_model::{
    ArraySettings, Changes, Job, JobId, MailEvents, Order, Refusal, RetryKey, Shared, StepKey,
};

use crate::{Scheduler, Snapshot};

/// What has happened since the last conclusion.
#[derive(Default)]
pub(crate) struct Batch {
    /// The jobs whose records have been replaced.
    pub jobs: BTreeSet<JobId>,
    /// The attempts that have ended.
    pub finished: Vec<Shared<Job>>,
    pub arrays: BTreeMap<JobId, Option<ArraySettings>>,

    pub partitions_changed: bool,
    pub ids_taken: bool,
    pub orders: Vec<(String, Order)>,

    pub mail: Vec<Mail>,
    pub activity: Activity,
}

/// A batch's result. Nothing else in it may be acted on before `changes` are on disk.
pub struct Conclusion {
    pub changes: Changes,
    pub snapshot: Snapshot,
    /// By node name.
    pub orders: Vec<(String, Order)>,
    pub mail: Vec<Mail>,
    pub firings: Vec<crate::Firing>,
    /// The steps that waited, and have now started or been refused.
    pub decided_steps: Vec<(RetryKey, Result<StepKey, Refusal>)>,
    pub activity: Activity,
}

/// What a batch did, for the log and for statistics.
#[derive(Debug, Default)]
pub struct Activity {
    pub submitted: Vec<Shared<Job>>,
    pub started: Vec<Shared<Job>>,
    /// Started on a node that a job ahead of them waits for.
    pub backfilled: u64,
    pub backfilled_components: u64,
    /// The records that waited only for resources when the first pass began. `None` if there was no
    /// pass.
    pub queue_length: Option<u64>,
    pub jobs_tried: u64,
    /// The most that one pass made.
    pub plans: u64,
    /// The passes were cut short while they asked for more and started nothing. That is a fault in
    /// the scheduler.
    pub is_spinning: bool,
}

#[derive(Debug)]
pub struct Mail {
    pub job: Shared<Job>,
    /// Exactly one event.
    pub event: MailEvents,
    /// If it speaks for a whole array, how that array's tasks have ended so far.
    pub summary: Option<crate::ArrayExits>,
}

impl Scheduler {
    /// Ends the batch.
    pub fn conclude(&mut self) -> Conclusion {
        // First all that frees resources or changes the queue, then the pass that uses them.
        self.advance_completions();
        self.maintain_reservations();
        self.review_stale_jobs();
        self.run_accounting_period_if_due();
        self.schedule();
        self.ask_for_refills();
        self.set_accounting_timer();
        let decided_steps = self.start_waiting_steps();
        self.reboot_idle_nodes();
        let firings = self.fire_triggers();
        self.update_site_records();

        let mut batch = take(&mut self.batch);
        let changes = self.changed_rows(&mut batch);
        self.records.condition_updates = self.dependencies.updates();
        Conclusion {
            changes,
            snapshot: self.records.clone(),
            orders: batch.orders,
            mail: batch.mail,
            activity: batch.activity,
            firings,
            decided_steps,
        }
    }

    fn changed_rows(&mut self, batch: &mut Batch) -> Changes {
        let nodes = self.nodes.conclude(&mut self.records.nodes);
        let mut changes = Changes {
            finished: take(&mut batch.finished),
            arrays: take(&mut batch.arrays).into_iter().collect(),
            conditions: self.dependencies.conclude(),
            steps: self.records.steps.take_changed(),
            nodes: nodes.services,
            node_descriptions: nodes.descriptions,
            accounting: self.records.accounting.take_unsaved_rows(),
            site_records: self.site_records.take_unsaved(),
            ..Changes::default()
        };
        for id in &batch.jobs {
            match self.records.jobs.get(id) {
                Some(job) if !job.is_ended() => changes.live.push(job.clone()),
                _ => changes.retired.push(*id),
            }
        }
        for job in &mut changes.finished {
            self.records.arrays.fill_in_throttle(job);
        }
        if batch.ids_taken {
            changes.next_job_id = Some(self.records.next_job_id);
        }
        if batch.partitions_changed {
            changes.partitions = Some(self.records.partitions.to_vec());
        }
        if self.calendar.take_unsaved_changes() {
            changes.reservations = Some(self.records.reservations.to_vec());
        }
        let rows = &mut changes.triggers_and_crontabs;
        self.triggers.take_unsaved(rows);
        self.records.crontabs.take_unsaved(rows);
        changes
    }
}
