//! Each user's share of a daemon that takes commands, so that a flood queues only behind itself.
//!
//! A connection needs a seat, and is refused without one. Its work needs a turn, and waits for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use slalom_model::{Fault, Refusal};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A peer that has not said what it wants by then is dropped.
pub const OPENING_PATIENCE: Duration = Duration::from_secs(30);
const SEATS_LIMIT: usize = 10_000;

/// Each kind has turns of its own, so that a user's slow listings do not hold up that user's submissions.
#[derive(Clone, Copy)]
pub enum Chore {
    Ordinary,
    Listing,
    History,
    /// Taking in a large request.
    Bulk,
}

/// For each user, in the order of [`Chore`].
const TURNS: [usize; 4] = [32, 8, 4, 4];

pub type Turn = OwnedSemaphorePermit;
type Turns = Arc<[Arc<Semaphore>; 4]>;

/// Up to the hard limit, since every connection and every running step holds one.
pub fn allow_all_descriptors() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}

/// How many descriptors this process may have.
pub fn descriptors() -> usize {
    getrlimit(Resource::RLIMIT_NOFILE)
        .ok()
        .and_then(|(soft, _)| soft.try_into().ok())
        .unwrap_or(1024)
}

#[derive(Clone)]
pub struct Seats(Arc<Mutex<Hall>>);

struct Hall {
    free: usize,
    taken: HashMap<u32, (usize, Turns)>,
}

/// It is free again when this is dropped.
pub struct Seat {
    seats: Seats,
    uid: u32,
    turns: Turns,
    /// How many the user held before this one, and could have.
    held: usize,
    most: usize,
}

/// Commands try again for MessageTimeout after this fault, since nothing was done.
fn crowded(uid: u32, held: usize) -> Refusal {
    let advice = "let some commands end, or replace many that wait by one job array";
    Fault::UNREACHABLE.because(format!(
        "uid {uid} has {held} connections open, which is one user's limit; {advice}"
    ))
}

impl Seats {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Mutex::new(Hall {
            free: count,
            taken: HashMap::new(),
        })))
    }

    /// A user gets at most half of what the others leave, so several floods at once still leave some.
    pub fn take(&self, uid: u32) -> Result<Seat, Refusal> {
        let Hall { free, taken } = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let held = taken.get(&uid).map_or(0, |(held, _)| *held);
        let most = (held + *free).div_ceil(2).min(SEATS_LIMIT);
        if held >= most {
            return Err(crowded(uid, held));
        }
        let new = || {
            (
                0,
                Arc::new(TURNS.map(|count| Arc::new(Semaphore::new(count)))),
            )
        };
        let (count, turns) = taken.entry(uid).or_insert_with(new);
        (*count, *free) = (held + 1, *free - 1);
        Ok(Seat {
            seats: self.clone(),
            uid,
            turns: turns.clone(),
            held,
            most,
        })
    }
}

impl Seat {
    pub async fn turn(&self, chore: Chore) -> Turn {
        self.turns[chore as usize]
            .clone()
            .acquire_owned()
            .await
            .expect("turns are never closed")
    }

    /// For a request that may stay long: it must leave this many eighths of the user's seats to others.
    pub fn check_leaves(&self, eighths: usize) -> Result<(), Refusal> {
        if self.held < self.most - self.most * eighths / 8 {
            Ok(())
        } else {
            Err(crowded(self.uid, self.held))
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let Hall { free, taken } =
            &mut *self.seats.0.lock().unwrap_or_else(PoisonError::into_inner);
        *free += 1;
        match taken.get_mut(&self.uid) {
            Some((held @ 2.., _)) => *held -= 1,
            _ => drop(taken.remove(&self.uid)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_flood_gets_half_of_what_is_left_and_gives_it_back() {
        let seats = Seats::new(64);
        let flood = |uid| Vec::from_iter(std::iter::from_fn(|| seats.take(uid).ok()));
        let floods = [1, 2, 3].map(flood);
        assert_eq!(floods.each_ref().map(Vec::len), [32, 16, 8]);
        assert_eq!(
            floods[0]
                .iter()
                .filter(|seat| seat.check_leaves(2).is_ok())
                .count(),
            24
        );
        drop(floods);
        assert_eq!(flood(3).len(), 32);
        assert!(
            seats
                .0
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .taken
                .is_empty()
        );
    }
}
