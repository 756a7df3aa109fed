//! What commands do for a user's own cluster, whose daemon nobody else starts.
//!
//! `starter` decides when a request starts or replaces the daemon, and `launch` starts it, through
//! its systemd `unit` if it has one. `lock` keeps it to one for each state folder, and `stopped`
//! remembers a `slalom stop`. Jobs outlive the daemon, so the cure for most trouble is to replace
//! it.

pub mod launch;
pub mod lock;
pub mod starter;
pub mod stopped;
pub mod unit;

pub const LOG_FILE: &str = "slalom.log";
