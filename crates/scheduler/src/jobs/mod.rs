//! A job's life, from its submission to its end.

mod actions;
mod completing;
mod end;
mod heterogeneous;
mod hooks;
mod mail;
mod pending;
mod records;
mod requeue;
mod retry_keys;
mod sleep;
mod submit;
mod suspend;
mod trial;
mod unallocated;
mod update;

pub(crate) use records::{fingerprint, is_queued};
pub(crate) use retry_keys::RetryKeys;
pub(crate) use submit::check_queue_takes;
pub use submit::{Accepted, Submitter};
pub use trial::Trial;
