//! The connections to the TLS port that have not shown a member's certificate.
//!
//! They have no user to count against. So there is room for only so many, and one more takes the place of the oldest:
//! a member needs its place only for a handshake, and those that stall cannot keep it out.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use crate::controller::lock;

type Places = Arc<Mutex<BTreeMap<u64, oneshot::Sender<()>>>>;

pub(crate) struct Lobby {
    places: Places,
    size: usize,
    arrivals: u64,
}

/// It is free again when this is dropped.
pub(crate) struct Place {
    places: Places,
    arrival: u64,
    lost: oneshot::Receiver<()>,
}

impl Lobby {
    pub fn new(size: usize) -> Self {
        Self { places: Places::default(), size, arrivals: 0 }
    }

    pub fn enter(&mut self) -> Place {
        let (mut places, (keep, lost)) = (lock(&self.places), oneshot::channel());
        if places.len() >= self.size {
            places.pop_first();
        }
        self.arrivals += 1;
        places.insert(self.arrivals, keep);
        Place { places: self.places.clone(), arrival: self.arrivals, lost }
    }
}

impl Place {
    /// Gives `work` up if the place is lost first.
    pub async fn during<T>(&mut self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        tokio::select! {
            done = work => done,
            _ = &mut self.lost => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.places).remove(&self.arrival);
    }
}
