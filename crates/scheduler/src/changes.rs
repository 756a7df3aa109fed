//! What goes to the store after a batch, and what comes back from it after a restart.

use slalom_model::accounting::Entry;
use slalom_model::{
    Job, JobId, MailEvents, Order, Partition, Reservation, Service, Shared, Step, Verdict,
};

use crate::Snapshot;

/// Rows to commit in one transaction.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub live: Vec<Shared<Job>>,
    /// Jobs that are live no longer.
    pub retired: Vec<JobId>,
    /// Attempts that have ended, for history.
    pub finished: Vec<Shared<Job>>,
    /// Running and ended.
    pub steps: Vec<Shared<Step>>,
    pub nodes: Vec<(String, Shared<Service>)>,
    /// All of them, if any has changed.
    pub partitions: Option<Vec<Shared<Partition>>>,
    pub next_job_id: Option<u32>,
    /// All of them, if any has changed.
    pub reservations: Option<Vec<Shared<Reservation>>>,
    /// By key. `None` deletes the row.
    pub accounting: Vec<(String, Option<Entry>)>,
    pub standing: crate::StandingOrders,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.live.is_empty()
            && self.finished.is_empty()
            && self.steps.is_empty()
            && self.standing.is_empty()
            && self.nodes.is_empty()
            && self.accounting.is_empty()
            && self.partitions.is_none()
            && self.reservations.is_none()
            && self.next_job_id.is_none()
    }
}

#[derive(Debug, Default)]
pub struct Saved {
    /// The live jobs, and those that ended recently. Of two attempts of one job, the later counts.
    pub jobs: Vec<Shared<Job>>,
    /// The ended jobs among the last [`crate::KEYED_IDS`] ids. Only their retry keys count.
    pub last_submitted: Vec<Shared<Job>>,
    /// For every array among `jobs`, how its finished tasks ended.
    pub verdicts: Vec<Verdict>,
    /// Those still running.
    pub steps: Vec<Shared<Step>>,
    pub nodes: Vec<(String, Shared<Service>)>,
    /// As scontrol left them, if the configuration has not changed since.
    pub partitions: Option<Vec<Shared<Partition>>>,
    pub next_job_id: u32,
    pub reservations: Vec<Shared<Reservation>>,
    pub accounting: Vec<Entry>,
    pub standing: crate::StandingOrders,
}

/// A batch's result. Nothing else in it may be acted on before `changes` are on disk.
pub struct Conclusion {
    pub changes: Changes,
    pub snapshot: Snapshot,
    /// By node name.
    pub orders: Vec<(String, Order)>,
    pub mail: Vec<Mail>,
    pub firings: Vec<crate::Firing>,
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
