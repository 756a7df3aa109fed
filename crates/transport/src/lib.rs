//! Connections between Slalom's programs, and the proof of who is at the other end.
//!
//! On one host that is a Unix socket, whose peer the kernel names ([`local`]). Between hosts it is
//! mutual TLS under the controller's own [`Authority`], which an agent reaches through an
//! [`Uplink`]. REST callers present tokens ([`Claims`]), and [`quota`] bounds each user's share of
//! a daemon. What is sent is defined in `slalom-protocol`. Start reading at `uplink.rs`.

mod address;
pub mod async_frame;
mod authority;
mod credentials;
mod key_set;
mod leader_watcher;
pub mod local;
mod membership;
pub mod quota;
pub mod step;
mod token;
mod uplink;
pub mod users;

pub use authority::*;
pub use credentials::*;
pub use key_set::KeySet;
pub use token::*;
pub use uplink::*;
