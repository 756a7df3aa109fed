//! The site's programs that the controller runs, or has agents run.
//!
//! Each file is one task. Mail, triggers' firings and orders for hooks come in from the engine
//! through bounded channels, after the batch that caused them is on disk. Only hooks report back.
//! `slalom_daemon::program` does the running. Start with `mail.rs`, which is the simplest.

pub(crate) mod health;
pub(crate) mod hooks;
pub(crate) mod mail;
pub(crate) mod triggers;
