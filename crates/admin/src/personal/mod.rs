//! The daemon of a user's own cluster: a controller and an agent in one background process.
//!
//! `daemon` is its main, and `stop` ends it. Commands start it through [`slalom_client::personal`].

mod daemon;
pub(crate) mod enable;
mod node_name;
pub mod stop;

use nix::unistd::{User, geteuid};

pub use self::daemon::{config, leave_the_command, listen, main};

pub fn own_user() -> String {
    User::from_uid(geteuid())
        .ok()
        .flatten()
        .map_or_else(|| geteuid().to_string(), |user| user.name)
}
