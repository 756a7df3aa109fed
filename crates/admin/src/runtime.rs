//! A tokio runtime for code that is otherwise synchronous.

use std::io;

use tokio::runtime::{Builder, Runtime};

/// Runs its tasks on the calling thread, so that a daemon can still fork once it has been dropped.
pub fn single_threaded() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}
