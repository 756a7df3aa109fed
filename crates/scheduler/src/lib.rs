//! Every scheduling decision, as a pure state machine. Internal to Slalom: no stable interface.
//!
//! It has no clock, thread, socket or randomness, and never iterates over a hash map. So the same
//! events always give the same decisions. A driver works in *batches*:
//!
//! 1. [`Scheduler::advance`] to the present time;
//! 2. one method for each event, such as [`Scheduler::submit`] or [`Scheduler::step_ended`];
//! 3. [`Scheduler::conclude`], which starts what can start. It gives the rows to commit, the orders
//!    to send once they are committed, and a [`Snapshot`] for queries.
//!
//! The records are the truth. The queue, the timers and what is in use on nodes are indexes, which
//! `jobs/records.rs` keeps in step with them. So a restart has nothing to restore but the records.
//!
//! Start with `scheduler.rs` for the parts, `batch.rs` for the order in which they run, `jobs/` for
//! a job's life, and `pass/` for how jobs are started. docs/architecture.md has a table of the
//! folders, and a glossary.

mod access;
mod accounting;
mod admission;
mod arrays;
mod batch;
mod cluster;
mod crontabs;
mod dependencies;
mod explain;
mod import;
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
mod site_records;
mod snapshot;
mod steps;
mod timers;
mod triggers;

pub use access::{Caller, Operation, authorize};
pub use accounting::{Private, Rights};
pub use arrays::ArrayExits;
pub use batch::{Activity, Conclusion, Mail};
pub use crontabs::{NewEntry, on_line};
pub use import::ImportedPast;
pub use jobs::{Accepted, Submitter, Trial};
pub use restore::Setup;
pub use scheduler::Scheduler;
pub use snapshot::Snapshot;
pub use steps::{StepRequest, StepStart};
pub use triggers::Firing;
