//! Every scheduling decision, as a pure state machine. Internal to Slalom: no stable interface.
//!
//! It has no clock, thread, socket or randomness, and never iterates over a hash map. A driver works in batches:
//!
//! 1. [`Scheduler::advance`] to the present time;
//! 2. one method for each event, such as [`Scheduler::submit`] or [`Scheduler::step_ended`];
//! 3. [`Scheduler::conclude`], which starts what can start and gives the rows to commit and the orders to send
//!    once they are committed.
//!
//! A job's record is the only truth about it. The queue, timers, node usage and the rest are indexes, kept in step
//! with the records in one place (`jobs/records.rs`), so a restart has nothing to restore but the records.

mod access;
mod accounting;
mod admission;
mod arrays;
mod batch;
mod cluster;
mod crontabs;
mod dependencies;
mod explain;
mod invariants;
mod jobs;
mod nodes;
mod pass;
mod placement;
mod planning;
mod preemption;
mod queue;
mod reservations;
mod restore;
mod scheduler;
mod snapshot;
mod steps;
mod timers;
mod triggers;

pub use access::{Caller, Operation, authorize};
pub use accounting::{Private, Rights};
pub use batch::{Activity, Conclusion, Mail};
pub use crontabs::{NewEntry, on_line};
pub use jobs::{Accepted, Submitter, Trial};
pub use restore::Setup;
pub use scheduler::Scheduler;
pub use snapshot::Snapshot;
pub use steps::{StepRequest, StepStart};
pub use triggers::Firing;
