//! What MPI libraries need from their launcher: PMI-1, PMI-2 and PMIx servers, over one key-value
//! exchange. Internal to Slalom: no stable interface.
//!
//! ```text
//! task ─── PMI ────▶ Session ──┐                    ┌──▶ the Exchanges of other hosts, along a tree
//!                              ├─ Call ─▶ Exchange ─┤
//! task ── TCP ──▶ pmix::serve ─┘                    └──▶ srun ──▶ the controller's PublishedNames
//! ```
//!
//! The ranks of an MPI program find each other by putting their addresses under keys, waiting at a
//! *fence* (a barrier that also shares what was put), and getting the others'. All three interfaces
//! turn their requests into [`Call`]s, and each call gets an [`Answer`]. Start at [`Call`], and
//! then read [`Exchange`].
//!
//! [`Session`], [`Exchange`] and [`PublishedNames`] do no I/O. The supervisor drives the first two,
//! and starts [`pmix::serve`] in a process of its own when a task first connects.

mod call;
mod exchange;
pub mod pmix;
mod published_names;
mod session;
#[cfg(test)]
mod world_tests;

pub use call::*;
pub use exchange::{Effect, Exchange, Fetch, Message};
pub use published_names::PublishedNames;
pub use session::Session;
