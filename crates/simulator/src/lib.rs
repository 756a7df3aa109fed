//! Replays a recorded workload through the real scheduler, on a virtual clock. `slalom simulate`
//! uses it to compare scheduling policies.
//!
//! A [`Trace`] is read from a file or from a cluster's history. [`replay`] runs it on a cluster and
//! returns a [`Replay`], which says how long each job waited. [`Measures`] sum one replay up, and
//! [`report`] draws several as an HTML page. Start reading at `replay/mod.rs`.
//!
//! The simulation of crashes and lost messages is separate, in `tests/faults`.
//!
//! The crate is internal to Slalom, and has no stable interface.

mod measures;
mod replay;
mod report;
mod trace;

pub use measures::{Measures, TITLES};
pub use replay::{CompletedJob, Replay, plain_machine, replay};
pub use report::report;
pub use trace::{Skipped, Trace, TraceError, TraceJob};
