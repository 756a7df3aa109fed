//! Each user's share of a daemon that takes commands, so that a flood queues only behind itself.
//!
//! A connection needs a [`ConnectionPermit`], and is refused without one. Its work needs a
//! [`RequestPermit`], and waits for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use slalom_model::{Fault, Refusal};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A peer that has not said what it wants by then is dropped.
pub const OPENING_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CONNECTIONS_PER_USER: usize = 10_000;
/// The usual soft limit, for when the real one cannot be read.
const USUAL_DESCRIPTORS: usize = 1024;

/// Each kind has permits of its own, so that a user's slow listings do not hold up that user's
/// submissions.
#[derive(Clone, Copy)]
pub enum PermitKind {
    Ordinary,
    Listing,
    History,
    /// Taking in a large request.
    Bulk,
}

/// For each user, in the order of [`PermitKind`].
const PERMITS_PER_KIND: [usize; 4] = [32, 8, 4, 4];

pub type RequestPermit = OwnedSemaphorePermit;
/// One user's, in the order of [`PermitKind`].
type RequestSemaphores = Arc<[Arc<Semaphore>; 4]>;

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
        .unwrap_or(USUAL_DESCRIPTORS)
}

/// Shares a daemon's connections among its users.
#[derive(Clone)]
pub struct ConnectionQuotas(Arc<Mutex<Connections>>);

struct Connections {
    free: usize,
    /// Only those who have a connection open.
    by_uid: HashMap<u32, UserConnections>,
}

struct UserConnections {
    open: usize,
    requests: RequestSemaphores,
}

/// One connection's place in its user's quota. It is free again when this is dropped.
pub struct ConnectionPermit {
    quotas: ConnectionQuotas,
    uid: u32,
    requests: RequestSemaphores,
    /// How many connections the user had before this one.
    open_before: usize,
    /// How many the user could have at that moment.
    user_limit: usize,
}

/// Commands try again for MessageTimeout after this fault, since nothing was done.
fn too_many_connections(uid: u32, open: usize) -> Refusal {
    let advice = "let some commands end, or replace many that wait by one job array";
    Fault::UNREACHABLE.because(format!(
        "uid {uid} has {open} connections open, which is one user's limit; {advice}"
    ))
}

impl ConnectionQuotas {
    pub fn new(total: usize) -> Self {
        Self(Arc::new(Mutex::new(Connections {
            free: total,
            by_uid: HashMap::new(),
        })))
    }

    /// A user gets at most half of what the others leave, so several floods at once still leave
    /// some.
    pub fn take(&self, uid: u32) -> Result<ConnectionPermit, Refusal> {
        let mut connections = self.lock();
        let open_before = connections.by_uid.get(&uid).map_or(0, |user| user.open);
        let left_by_others = open_before + connections.free;
        let user_limit = left_by_others.div_ceil(2).min(MAX_CONNECTIONS_PER_USER);
        if open_before >= user_limit {
            return Err(too_many_connections(uid, open_before));
        }
        connections.free -= 1;
        let user = connections
            .by_uid
            .entry(uid)
            .or_insert_with(|| UserConnections {
                open: 0,
                requests: Arc::new(PERMITS_PER_KIND.map(|count| Arc::new(Semaphore::new(count)))),
            });
        user.open += 1;
        Ok(ConnectionPermit {
            quotas: self.clone(),
            uid,
            requests: user.requests.clone(),
            open_before,
            user_limit,
        })
    }

    fn lock(&self) -> MutexGuard<'_, Connections> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ConnectionPermit {
    /// Waits until the user has fewer requests of that kind under way than the limit.
    pub async fn request_permit(&self, kind: PermitKind) -> RequestPermit {
        let semaphore = self.requests[kind as usize].clone();
        semaphore
            .acquire_owned()
            .await
            .expect("the semaphores are never closed")
    }

    /// For a request that may stay long: it must leave this many eighths of the user's connections
    /// to other requests.
    pub fn check_leaves(&self, eighths: usize) -> Result<(), Refusal> {
        let reserved = self.user_limit * eighths / 8;
        if self.open_before >= self.user_limit - reserved {
            return Err(too_many_connections(self.uid, self.open_before));
        }
        Ok(())
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        let mut connections = self.quotas.lock();
        connections.free += 1;
        if let Some(user) = connections.by_uid.get_mut(&self.uid)
            && user.open > 1
        {
            user.open -= 1;
        } else {
            connections.by_uid.remove(&self.uid);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_flood_gets_half_of_what_is_left_and_gives_it_back() {
        let quotas = ConnectionQuotas::new(64);
        let flood = |uid| Vec::from_iter(std::iter::from_fn(|| quotas.take(uid).ok()));
        let floods = [1, 2, 3].map(flood);
        assert_eq!(floods.each_ref().map(Vec::len), [32, 16, 8]);
        let may_stay = floods[0]
            .iter()
            .filter(|permit| permit.check_leaves(2).is_ok());
        assert_eq!(may_stay.count(), 24);
        drop(floods);
        assert_eq!(flood(3).len(), 32);
        assert!(quotas.lock().by_uid.is_empty());
    }
}
