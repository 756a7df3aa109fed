//! Tells a thread that is stuck from one that is idle or only slow.
//!
//! A watched thread calls [`note`] after each small piece of work, and [`rest`] before it waits for
//! more. It is stuck while it has work and has noted nothing for the limit, however long the whole
//! of that work takes.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::lock;

/// `None` while the thread has no work.
type LastNote = Mutex<Option<Instant>>;

static LIMIT_SECONDS: AtomicU32 = AtomicU32::new(u32::MAX);
static ALL: Mutex<Vec<Weak<LastNote>>> = Mutex::new(Vec::new());

thread_local! {
    static OF_THIS_THREAD: RefCell<Option<Progress>> = const { RefCell::new(None) };
}

#[derive(Clone)]
pub struct Progress(Arc<LastNote>);

/// The thread is watched until this is dropped.
pub struct Watched(());

impl Default for Progress {
    fn default() -> Self {
        let last_note = Arc::default();
        let mut all = lock(&ALL);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&last_note));
        Self(last_note)
    }
}

impl Progress {
    #[must_use]
    pub fn watch_this_thread(&self) -> Watched {
        OF_THIS_THREAD.set(Some(self.clone()));
        note();
        Watched(())
    }

    pub fn is_stuck(&self) -> bool {
        let limit = Duration::from_secs(LIMIT_SECONDS.load(Ordering::Relaxed).into());
        let last_note = *lock(&self.0);
        last_note.is_some_and(|at| at.elapsed() > limit)
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        rest();
        OF_THIS_THREAD.set(None);
    }
}

pub fn set_limit(seconds: u32) {
    LIMIT_SECONDS.store(seconds, Ordering::Relaxed);
}

/// It does nothing on a thread that is not watched.
pub fn note() {
    set_last_note(Some(Instant::now()));
}

pub fn rest() {
    set_last_note(None);
}

fn set_last_note(at: Option<Instant>) {
    OF_THIS_THREAD.with_borrow(|progress| {
        if let Some(progress) = progress {
            *lock(&progress.0) = at;
        }
    });
}

pub fn is_any_thread_stuck() -> bool {
    lock(&ALL)
        .iter()
        .filter_map(Weak::upgrade)
        .any(|last_note| Progress(last_note).is_stuck())
}
