//! The connections to the TLS port that have not shown a member's certificate.
//!
//! They have no user to count against. So there is room for only so many, and one more takes the place of the oldest:
//! a member needs its place only for a handshake, and those that stall cannot keep it out. But the oldest is left the
//! time that a whole lobby of handshakes takes, or else a cluster that connects all at once would keep itself out.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use slalom_daemon::lock;
use tokio::sync::oneshot;

type Places = Arc<Mutex<BTreeMap<u64, (Instant, oneshot::Sender<()>)>>>;

/// About what one costs the controller.
const HANDSHAKE: Duration = Duration::from_millis(1);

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
        Self {
            places: Places::default(),
            size,
            arrivals: 0,
        }
    }

    pub async fn enter(&mut self) -> Place {
        let stay = HANDSHAKE * self.size as u32;
        let is_crowded = || {
            let places = lock(&self.places);
            places.len() >= self.size
                && places
                    .values()
                    .next()
                    .is_some_and(|(since, _)| since.elapsed() < stay)
        };
        while is_crowded() {
            tokio::time::sleep(HANDSHAKE).await;
        }
        let (mut places, (keep, lost)) = (lock(&self.places), oneshot::channel());
        if places.len() >= self.size {
            places.pop_first();
        }
        self.arrivals += 1;
        places.insert(self.arrivals, (Instant::now(), keep));
        Place {
            places: self.places.clone(),
            arrival: self.arrivals,
            lost,
        }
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
