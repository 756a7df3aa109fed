//! Each part of a daemon says how it is, when asked.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use minicbor::{Decode, Encode};

use crate::lock;

/// From worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum State {
    /// Not known to work: it has not started, or has just failed.
    #[n(0)]
    Unknown,
    /// It works, but waits for something else.
    #[n(1)]
    Online,
    /// More work would have to wait.
    #[n(2)]
    Busy,
    #[n(3)]
    Ready,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Part {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub state: State,
    #[n(2)]
    pub detail: String,
}

type Probe = dyn Fn() -> (State, String) + Send + Sync;

static PROBES: Mutex<Vec<(&str, Weak<Probe>)>> = Mutex::new(Vec::new());

/// The part is gone once this is dropped.
pub struct Registration {
    _probe: Arc<Probe>,
}

/// A probe runs on the connections' thread, so it must never wait for the part that it describes.
#[must_use]
pub fn register(
    name: &'static str,
    probe: impl Fn() -> (State, String) + Send + Sync + 'static,
) -> Registration {
    let (probe, mut probes): (Arc<Probe>, _) = (Arc::new(probe), lock(&PROBES));
    probes.retain(|(_, probe)| probe.strong_count() > 0);
    probes.push((name, Arc::downgrade(&probe)));
    Registration { _probe: probe }
}

pub fn parts() -> Vec<Part> {
    let probes = lock(&PROBES).clone();
    let found = probes
        .iter()
        .filter_map(|(name, probe)| Some((*name, probe.upgrade()?())));
    let found = [("pool", crate::pool::probe())].into_iter().chain(found);
    found
        .map(|(name, (state, detail))| Part {
            name: name.to_owned(),
            state,
            detail,
        })
        .collect()
}

impl State {
    pub const ALL: [Self; 4] = [Self::Unknown, Self::Online, Self::Busy, Self::Ready];

    pub fn name(self) -> &'static str {
        ["unknown", "online", "busy", "ready"][self as usize]
    }
}

impl fmt::Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}: {}", self.name, self.state.name(), self.detail)
    }
}
