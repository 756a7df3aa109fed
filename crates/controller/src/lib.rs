//! The I/O around the scheduler: connections, commits and snapshots. Internal to Slalom: no stable interface.
//!
//! One thread (`engine/`) owns the scheduler and the store. Connections are tasks: they read from the latest
//! snapshot, and send whatever would change it to that thread, which answers only once the change is on disk.

mod connections;
mod controller;
mod engine;
mod failover;
mod identity;
mod monitoring;
mod programs;
mod purge;
mod requests;
mod startup;
mod store_location;

pub use connections::agents::AgentLink;
pub use engine::{Engine, Event, Surroundings, decision, load};
pub use failover::{own_name, own_rank, take_turns};
pub use identity::members::is_compute_node;
pub use startup::Listening;
pub use store_location::{store_location, store_location_in};
