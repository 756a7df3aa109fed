//! The controller: all the I/O around the scheduler. Internal to Slalom: no stable interface.
//!
//! Commands' requests and agents' reports come in over sockets. Out go replies, orders to agents,
//! rows to the store, and runs of the site's programs.
//!
//! Each connection is a task. A request that only looks reads the latest snapshot, or the store. A
//! request that changes something becomes a [`engine::Command`] for the engine, the one thread that
//! owns the scheduler, and is answered once the change is on disk.
//!
//! To follow a request, read `connections/listen.rs`, `requests/mod.rs` and `engine/mod.rs`.
//!
//! | where | what |
//! |---|---|
//! | `startup.rs` | opens the store and the sockets, and starts all the rest |
//! | `controller.rs`, `readers.rs` | how a task reaches the engine, the snapshot and the store |
//! | `connections/` | accepting connections, quotas, and the conversation with an agent |
//! | `identity/` | who a caller is: users, tokens and hosts' certificates |
//! | `requests/` | serving each kind of request |
//! | `engine/` | deciding, committing, and sending orders |
//! | `programs/` | the site's mail program, hooks, triggers and health checks |
//! | `purge/` | deleting old history and environments |
//! | `failover/` | standing by, and leading |
//! | `monitoring/` | sdiag, probes, metrics and the log of jobs |

mod completion_log;
mod connections;
mod controller;
pub mod engine;
mod failover;
mod identity;
mod monitoring;
mod programs;
mod purge;
mod readers;
mod requests;
mod startup;
mod store_location;

pub use engine::load;
pub use failover::{own_name, own_rank, take_turns};
pub use identity::members::is_compute_node;
pub use identity::tokens::read_key_set;
pub use startup::Listening;
pub use store_location::{store_location, store_location_in};
