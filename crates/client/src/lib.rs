//! How a command talks to its cluster: it sends a request and blocks for the reply.
//!
//! A [`Client`] connects to the controller or to this host's relay, and tries again where that is
//! safe ([`Tries`]). Whatever goes wrong comes back as a `Refusal` with a hint for the user. Start
//! reading at `client.rs`.

mod accounting;
mod client;
mod retry;

pub use client::*;
pub use retry::*;
