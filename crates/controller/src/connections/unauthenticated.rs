//! Limits the connections to the TLS port that have not shown a member's certificate.
//!
//! They have no user to count against. So there is room for only so many, and one more displaces
//! the oldest. A member needs its slot only for a handshake, so connections that stall cannot keep
//! it out. But the oldest is first given the time that a handshake for every slot would take, or
//! else a cluster that connects all at once would keep itself out.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use slalom_daemon::lock;
use tokio::sync::oneshot;

/// About what one handshake costs the controller.
const HANDSHAKE_TIME: Duration = Duration::from_millis(1);

/// By the order of their arrival.
type Occupants = Arc<Mutex<BTreeMap<u64, Occupant>>>;

struct Occupant {
    since: Instant,
    /// Dropping this displaces the connection.
    _keep: oneshot::Sender<()>,
}

pub(super) struct UnauthenticatedConnections {
    occupants: Occupants,
    capacity: usize,
    arrivals: u64,
}

/// One connection's slot. It is free again when this is dropped.
pub(super) struct Slot {
    occupants: Occupants,
    arrival: u64,
    displaced: oneshot::Receiver<()>,
}

impl UnauthenticatedConnections {
    pub fn new(capacity: usize) -> Self {
        Self {
            occupants: Occupants::default(),
            capacity,
            arrivals: 0,
        }
    }

    pub async fn admit(&mut self) -> Slot {
        while self.must_wait() {
            tokio::time::sleep(HANDSHAKE_TIME).await;
        }
        let mut occupants = lock(&self.occupants);
        if occupants.len() >= self.capacity {
            occupants.pop_first();
        }
        self.arrivals += 1;
        let (keep, displaced) = oneshot::channel();
        let occupant = Occupant {
            since: Instant::now(),
            _keep: keep,
        };
        occupants.insert(self.arrivals, occupant);
        Slot {
            occupants: self.occupants.clone(),
            arrival: self.arrivals,
            displaced,
        }
    }

    /// Whether every slot is taken, and the oldest has not yet had its time.
    fn must_wait(&self) -> bool {
        let least_stay = HANDSHAKE_TIME * self.capacity as u32;
        let occupants = lock(&self.occupants);
        let oldest = occupants.values().next();
        occupants.len() >= self.capacity
            && oldest.is_some_and(|oldest| oldest.since.elapsed() < least_stay)
    }
}

impl Slot {
    /// Runs `work`, but gives it up if the connection is displaced first.
    pub async fn unless_displaced<T>(
        &mut self,
        work: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        tokio::select! {
            done = work => done,
            _ = &mut self.displaced => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        lock(&self.occupants).remove(&self.arrival);
    }
}
