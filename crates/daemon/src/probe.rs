//! Each part of a daemon says how it is, when asked.

use std::sync::{Arc, Mutex, Weak};

use slalom_protocol::health::{Part, State};

use crate::lock;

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
    let probe: Arc<Probe> = Arc::new(probe);
    let mut probes = lock(&PROBES);
    probes.retain(|(_, probe)| probe.strong_count() > 0);
    probes.push((name, Arc::downgrade(&probe)));
    Registration { _probe: probe }
}

/// Asks the thread pool and every registered part.
pub fn parts() -> Vec<Part> {
    let part = |name: &str, (state, detail)| Part {
        name: name.to_owned(),
        state,
        detail,
    };
    let probes = lock(&PROBES).clone();
    let mut parts = vec![part("pool", crate::pool::probe())];
    for (name, probe) in probes {
        if let Some(probe) = probe.upgrade() {
            parts.push(part(name, probe()));
        }
    }
    parts
}
