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
//! with the records in one place (`records.rs`), so a restart has nothing to restore but the records.

mod access;
mod accounting;
mod act;
mod admit;
mod changes;
mod connect;
mod crontabs;
mod dependency;
mod explain;
mod family;
mod heterogeneous;
mod hooks;
mod invariants;
mod inventory;
mod mail;
mod node_change;
mod partitions;
mod pass;
mod placement;
mod planning;
mod preemption;
mod queue;
mod records;
mod requeue;
mod reservations;
mod retry_keys;
mod settle;
mod singleton;
mod sleep;
mod snapshot;
mod standing;
mod state;
mod steps;
mod stop;
mod submit;
mod suspend;
mod timers;
mod triggers;
mod unallocated;
mod update;

pub use access::{Caller, Operation, authorize};
pub use accounting::{Private, Rights};
pub use changes::{Activity, Changes, Conclusion, Mail, Saved};
pub use crontabs::{NewEntry, on_line};
pub use retry_keys::KEYED_IDS;
pub use snapshot::Snapshot;
pub use standing::StandingOrders;
pub use state::{Scheduler, Setup};
pub use steps::{StepRequest, StepStart};
pub use submit::{Accepted, Submitter, Trial};
pub use triggers::Firing;
pub use update::change_spec;
