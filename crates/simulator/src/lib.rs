//! Drives the real scheduler with a virtual clock. Internal to Slalom: no stable interface.
//!
//! A [`Trace`] is replayed on a cluster, which gives a [`Replay`]; [`Measures`] sum one up, and [`report`] draws several.

mod measures;
mod replay;
mod report;
mod trace;

pub use measures::{Measures, TITLES};
pub use replay::{Replay, Served, plain_machine, replay};
pub use report::report;
pub use trace::{Skipped, Trace, TraceError, TraceJob};
