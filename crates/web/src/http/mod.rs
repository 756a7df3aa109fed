//! The HTTP plumbing that slurmrestd and the dashboard share.

pub mod error;
pub mod job_events;
pub mod listener;
pub mod reply;
