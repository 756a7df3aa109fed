//! The daemons' thread pool, probes and log.
//!
//! A process has one of each, so a personal cluster's controller and agent share them. Nothing here wakes by itself.

mod capture;
pub mod http;
pub mod log;
pub mod log_file;
pub mod pool;
pub mod probe;
pub mod program;
pub mod progress;
pub mod service_manager;
pub mod startup;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use capture::Capture;

/// A panic on another thread does not make the value unusable.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
