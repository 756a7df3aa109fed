//! The probes of the store, the scheduler and the listener. Each gives a state and a sentence.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use slalom_daemon::probe::{self, Registration};
use slalom_protocol::health::State;

use super::recorder::SLOW;
use super::{Figures, Monitor};
use crate::controller::Controller;
use crate::engine::{Command, StoreTask};

/// How long the listener counts as busy after it could not accept a connection.
const ACCEPT_FAILURE_MEMORY: Duration = Duration::from_secs(2);
/// How often a store that has failed is tried again.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

impl Monitor {
    pub fn register_probes(self: &Arc<Self>) -> [Registration; 3] {
        let register = |name, describe: fn(&Figures) -> (State, String)| {
            let monitor = self.clone();
            probe::register(name, move || describe(&monitor.figures()))
        };
        [
            register("store", store),
            register("scheduler", scheduler),
            register("listener", listener),
        ]
    }

    pub fn note_accept_failure(&self, error: &io::Error) {
        self.figures().accept_failure = Some((Instant::now(), error.to_string()));
    }
}

/// `working` is how long the present piece of work has taken, if there is one.
fn busy_or_ready(working: Option<Duration>) -> State {
    match working {
        Some(time) if time > SLOW => State::Busy,
        _ => State::Ready,
    }
}

fn store(figures: &Figures) -> (State, String) {
    let saving = figures.commit_began.map(|began| began.elapsed());
    let doing = match saving {
        Some(time) => format!("saving for {time:.1?}"),
        None => "not saving".to_owned(),
    };
    let last = match figures.last_saved {
        Some((at, took)) => format!(
            "last saved at {} in {took:.1?}",
            at.iso(&slalom_model::local_zone())
        ),
        None => "nothing saved since the start".to_owned(),
    };
    match &figures.commit_failure {
        Some(cause) => (
            State::Unknown,
            format!("{doing}; {last}; the last commit failed: {cause}"),
        ),
        None => (busy_or_ready(saving), format!("{doing}; {last}")),
    }
}

fn scheduler(figures: &Figures) -> (State, String) {
    let working = figures.batch_began.map(|began| began.elapsed());
    let doing = match working {
        Some(time) => format!("in a batch for {time:.1?}"),
        None => "idle".to_owned(),
    };
    let batches = figures.batches.count();
    (
        busy_or_ready(working),
        format!("{doing}; {batches} batches so far"),
    )
}

fn listener(figures: &Figures) -> (State, String) {
    let serving = format!("{} requests under way", figures.requests_under_way);
    match &figures.accept_failure {
        Some((at, cause)) if at.elapsed() < ACCEPT_FAILURE_MEMORY => (
            State::Busy,
            format!("{serving}; cannot accept connections: {cause}"),
        ),
        _ => (State::Ready, serving),
    }
}

impl Controller {
    /// Finds out when a store that has failed works again. A controller that is not ready may be
    /// sent no work that would show it.
    pub(crate) async fn probe_failed_store(self: Arc<Self>) {
        loop {
            self.monitor.commit_failed.notified().await;
            tokio::time::sleep(RETRY_INTERVAL).await;
            let has_failed = self.monitor.figures().commit_failure.is_some();
            if has_failed {
                self.tell(Command::Store(StoreTask::Probe)).await;
            }
        }
    }
}
