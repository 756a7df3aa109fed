//! A user's own cluster: a controller and an agent in one background process, the daemon, which commands start.
//!
//! `starter` is what a command does for the daemon, `launch` starts it, and `serve` is its main. `lock` keeps it to one
//! for each state folder, and `stop` ends it. Jobs outlive the daemon, so the cure for most trouble is to replace it.

mod launch;
pub mod lock;
mod node_name;
mod serve;
mod starter;
pub mod stop;

use nix::unistd::{User, geteuid};
pub use slalom_config::DAEMON_COMMAND;

pub use self::launch::{START_WITHIN, create_folder, is_up, last_words, spawn, start};
pub use self::serve::{config, leave_the_command, listen, main};
pub use self::starter::PersonalStarter;

pub const LOG_FILE: &str = "slalom.log";

pub fn own_user() -> String {
    User::from_uid(geteuid())
        .ok()
        .flatten()
        .map_or_else(|| geteuid().to_string(), |user| user.name)
}
