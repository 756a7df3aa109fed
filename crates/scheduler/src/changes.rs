//! What a batch gives its driver: rows to commit, and what to do once they are committed.

use slalom_model::{Changes, Job, MailEvents, Order, Refusal, RetryKey, Shared, StepKey};

use crate::Snapshot;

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
    /// The records that waited only for resources when the first pass began. `None` if there was no pass.
    pub queue_length: Option<u64>,
    pub jobs_tried: u64,
    /// The most that one pass made.
    pub plans: u64,
    /// The passes were cut short while they asked for more and started nothing. That is a fault in the scheduler.
    pub is_spinning: bool,
}

#[derive(Debug)]
pub struct Mail {
    pub job: Shared<Job>,
    /// Exactly one event.
    pub event: MailEvents,
    /// It speaks for the whole array.
    pub is_summary: bool,
}
