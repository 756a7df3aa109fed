//! PMI-1, PMI-2 and PMIx servers over one key-value exchange. Internal to Slalom: no stable interface.
//!
//! ```text
//! task ─── PMI ────▶ Session ──┐                    ┌──▶ the Exchanges of other hosts, along a tree
//!                              ├─ Call ─▶ Exchange ─┤
//! task ── TCP ──▶ pmix::serve ─┘                    └──▶ srun ──▶ the controller's Directory of names
//! ```
//!
//! [`Session`], [`Exchange`] and [`Directory`] do no I/O. The supervisor drives the first two, and starts
//! [`pmix::serve`] in a process of its own when a task first connects.

mod call;
mod exchange;
pub mod pmix;
mod published_names;
mod session;
#[cfg(test)]
mod world_tests;

pub use call::*;
pub use exchange::{Effect, Exchange, Fetch, Message};
pub use published_names::Directory;
pub use session::Session;
