//! Accepts connections, and finds out what each is for.
//!
//! Connections come in on the local socket and on the TLS port. A command's goes on to
//! `requests/` once it is within its user's quota. An agent's stays here for as long as it lives,
//! and what the agent says becomes commands for the engine. Start with `listen.rs`.

mod agents;
pub(crate) mod intake;
pub(crate) mod listen;
pub(crate) mod measurements;
mod unauthenticated;
