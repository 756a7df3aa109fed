//! What every daemon needs besides its own work.
//!
//! [`startup`] detaches, opens the [`log`] and runs the daemon until it is told to stop; start
//! reading there. [`pool`] runs work that blocks. Each part registers a [`probe`], which [`http`]
//! serves, and [`progress`] tells [`service_manager`] whether the engine is stuck.
//!
//! A process has one of each, so a personal cluster's controller and agent share them. Nothing here
//! wakes by itself.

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

/// Locks the mutex. A panic on another thread does not make the value unusable.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
