//! Jobs, nodes, resources and Slurm's small languages. Internal to Slalom: no stable interface.
//!
//! These types are also what the store keeps and what the wire carries, as CBOR with numbered fields. To stay
//! readable by other versions, never renumber or reuse a number, and make a new field an `Option` or
//! `#[cbor(default)]`.

pub mod accounting;
mod action;
mod allocation;
mod bytes;
mod crontab;
mod device;
pub mod environment;
mod filter;
mod heterogeneous;
mod hook;
mod job;
mod node;
mod node_runs;
pub mod node_state;
mod order;
mod outcome;
mod partition;
pub mod paths;
mod pending;
mod persistence;
mod phase;
mod preemption;
mod refusal;
mod reservation;
mod resources;
mod shared;
mod spacing;
mod step;
mod switch;
pub mod syntax;
mod trigger;

pub use action::*;
pub use allocation::*;
pub use bytes::*;
pub use crontab::*;
pub use device::*;
pub use filter::*;
pub use heterogeneous::*;
pub use hook::*;
pub use job::*;
pub use node::*;
pub use order::*;
pub use outcome::*;
pub use partition::*;
pub use pending::*;
pub use persistence::*;
pub use phase::*;
pub use preemption::*;
pub use refusal::*;
pub use reservation::*;
pub use resources::*;
pub use shared::*;
pub use spacing::*;
pub use step::*;
pub use switch::*;
pub use syntax::*;
pub use trigger::*;

/// The Slurm release whose behaviour Slalom follows, as commands called by a Slurm name report it.
pub const SLURM_VERSION: &str = "26.05.0";
