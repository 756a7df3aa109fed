//! The connections on which tasks read the store, off the engine's thread and off their own.

use std::sync::Mutex;

use slalom_daemon::lock;
use slalom_model::{Fault, Refusal};
use slalom_store::{Error, Location, Reader};
use tokio::sync::Semaphore;

use crate::controller::blocking;

/// How many reads run at once. The others wait, first come first served.
const READERS_LIMIT: usize = 8;

pub(crate) struct Readers {
    location: Location,
    idle: Mutex<Vec<Reader>>,
    permits: Semaphore,
}

impl Readers {
    pub fn new(location: Location) -> Self {
        Self {
            location,
            idle: Mutex::default(),
            permits: Semaphore::new(READERS_LIMIT),
        }
    }

    /// Runs `query` on a thread of the pool. A connection on which it fails is not used again.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Refusal> {
        let _permit = self.permits.acquire().await;
        let idle = lock(&self.idle).pop();
        let location = self.location.clone();
        let read = blocking(move || {
            let reader = match idle {
                Some(reader) if !reader.is_outdated() => reader,
                _ => Reader::open(location)?,
            };
            let result = query(&reader)?;
            Ok((reader, result))
        });
        let (reader, result) = read.await?.map_err(unreadable)?;
        lock(&self.idle).push(reader);
        Ok(result)
    }

    /// For when SQLite's file has been replaced. They would keep the old one on the disk.
    pub fn close_idle(&self) {
        lock(&self.idle).clear();
    }
}

/// Logs a failed read, and gives the refusal for the request that needed it.
pub(crate) fn unreadable(error: Error) -> Refusal {
    tracing::error!("cannot read the store: {error}");
    // A command tries again after UNREACHABLE, and a new connection may do better.
    let fault = if error.ends_term() {
        Fault::UNREACHABLE
    } else {
        Fault::NOT_SAVED
    };
    fault.because(format!("the controller cannot read its store: {error}"))
}
