//! The scheduler's records: jobs, steps, nodes, partitions, reservations and accounts.
//!
//! The scheduler keeps one [`Snapshot`] up to date, and publishes a copy after each batch. A copy
//! shares its structure with the original, so taking one costs next to nothing, and listings read
//! it on other threads while the scheduler goes on.
//!
//! `jobs.rs` finds records by id and by filter, `shown.rs` adds what a record leaves out,
//! `steps.rs` finds a job's steps, and `licenses.rs` counts licenses.

mod jobs;
mod licenses;
mod shown;
mod steps;

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::{OrdMap, Vector};
use slalom_config::Policy;
use slalom_model::{
    Job, JobId, License, Node, Partition, PendingReason, PlannedStart, Reservation, Shared, Trigger,
};

use crate::accounting::AccountingState;
use crate::arrays::Arrays;
use crate::crontabs::Crontabs;
use crate::dependencies::ConditionUpdates;
use crate::planning::RunHistory;
use crate::preemption::Claims;
use crate::queue::Shape;
use crate::steps::RunningSteps;
pub(crate) use licenses::license_count;

#[derive(Clone, Default)]
pub struct Snapshot {
    pub(crate) policy: Shared<Policy>,
    /// The live jobs, and those that ended within MinJobAge.
    pub(crate) jobs: OrdMap<JobId, Shared<Job>>,
    /// How many of `jobs` have not ended.
    pub(crate) live_records: u32,
    pub(crate) next_job_id: u32,
    pub(crate) arrays: Arrays,
    pub(crate) steps: RunningSteps,
    pub(crate) partitions: Arc<[Shared<Partition>]>,
    pub(crate) licenses: Vec<License>,
    pub(crate) reservations: Arc<[Shared<Reservation>]>,
    pub(crate) accounting: AccountingState,
    pub(crate) crontabs: Crontabs,

    // What the passes have found. It is kept here rather than in each job's record, so that a pass
    // writes nothing for jobs that go on waiting.
    /// The first job of each shape, and why it did not start in the last pass.
    pub(crate) blocked: OrdMap<Shape, (JobId, PendingReason)>,
    pub(crate) forecast: Arc<BTreeMap<JobId, PlannedStart>>,
    /// What preemption is clearing for which waiting jobs.
    pub(crate) preemption_claims: Shared<Claims>,
    /// What the adaptive policy has learned from the jobs that have ended.
    pub(crate) run_history: RunHistory,

    // Copies of what other parts own, as of the last conclusion.
    /// In the order of slurm.conf.
    pub(crate) nodes: Vector<Shared<Node>>,
    pub(crate) condition_updates: ConditionUpdates,
    pub(crate) triggers: OrdMap<u32, Shared<Trigger>>,
}

impl Snapshot {
    pub fn planned_starts(&self) -> impl Iterator<Item = &PlannedStart> {
        self.forecast.values()
    }

    pub fn next_job_id(&self) -> u32 {
        self.next_job_id
    }

    /// In the order of slurm.conf.
    pub fn nodes(&self) -> impl Iterator<Item = &Shared<Node>> {
        self.nodes.iter()
    }

    pub fn partitions(&self) -> &[Shared<Partition>] {
        &self.partitions
    }
}
