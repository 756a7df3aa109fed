//! The scheduler's state. `restore.rs` builds it, and `batch.rs` ends each batch of events.

use std::collections::BTreeSet;

use slalom_config::Policy;
use slalom_model::{EndedAttempt, Interner, JobId, Order, Shared, Timestamp};

use crate::Snapshot;
use crate::arrays::ThrottledTasks;
use crate::batch::Batch;
use crate::dependencies::Dependencies;
use crate::jobs::RetryKeys;
use crate::nodes::{Inventory, PartitionNodes};
use crate::pass::Passes;
use crate::placement::SwitchTree;
use crate::queue::Queue;
use crate::reservations::Calendar;
use crate::site_records::SiteRecords;
use crate::steps::WaitingSteps;
use crate::timers::Timer;
use crate::triggers::Triggers;

/// The parts of the scheduler, each of which keeps its own state private.
///
/// Its methods are the events. Each asks the parts what follows from the event, and passes the
/// results from one part to the next. Code that only reads takes [`Self::cluster`] instead.
#[derive(Default)]
pub struct Scheduler {
    pub(crate) now: Timestamp,
    /// Each snapshot has the same.
    pub(crate) policy: Shared<Policy>,
    /// The jobs, steps, partitions, reservations and accounts. Change a job only through `put`.
    pub(crate) records: Snapshot,
    pub(crate) nodes: Inventory,
    /// Entry for entry as `records.partitions`.
    pub(crate) partition_nodes: Vec<PartitionNodes>,
    pub(crate) index: Indexes,
    pub(crate) retry_keys: RetryKeys,
    pub(crate) interner: Interner,
    pub(crate) dependencies: Dependencies,
    pub(crate) throttled_tasks: ThrottledTasks,
    pub(crate) passes: Passes,
    pub(crate) calendar: Calendar,
    pub(crate) triggers: Triggers,
    pub(crate) site_records: SiteRecords,
    pub(crate) waiting_steps: WaitingSteps,

    /// Pending jobs whose reason for waiting may have changed, and leaders whose components have.
    pub(crate) stale: BTreeSet<JobId>,
    /// Something has happened that may let a job start.
    pub(crate) needs_pass: bool,
    pub(crate) batch: Batch,
}

/// What follows wholly from the records, and is thrown away to be built again.
#[derive(Default)]
pub(crate) struct Indexes {
    pub queue: Queue,
    pub timers: BTreeSet<(Timestamp, Timer)>,
    pub switches: SwitchTree,
    /// The jobs that are suspended for more urgent ones.
    pub displaced: BTreeSet<JobId>,
    /// The jobs that may have nodes to give back, if they are completing.
    pub completing_with_news: BTreeSet<JobId>,
}

impl Scheduler {
    /// The state as of the latest event. Its nodes are as of the last conclusion.
    pub fn view(&self) -> &Snapshot {
        &self.records
    }

    /// Makes jobs that only history knows available as parents of new dependencies, until the end
    /// of the batch. See [`Snapshot::forgotten_parents`]. Give earlier attempts first.
    pub fn recall(&mut self, ended_attempts: &[EndedAttempt]) {
        self.dependencies.recall(ended_attempts);
    }

    /// The order is sent to the node's agent once the batch is on disk.
    pub(crate) fn order(&mut self, node: &str, order: Order) {
        self.batch.orders.push((node.to_owned(), order));
    }
}
