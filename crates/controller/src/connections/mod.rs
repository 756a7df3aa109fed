//! Accepts connections.

pub(crate) mod agents;
pub(crate) mod intake;
pub(crate) mod listen;
pub(crate) mod unauthenticated;
