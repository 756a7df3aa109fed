//! The site's programs.

pub(crate) mod health;
pub(crate) mod hooks;
pub(crate) mod mail;
pub(crate) mod program;
pub(crate) mod triggers;
