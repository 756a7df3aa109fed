//! How the store, the scheduler and the listener are.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use slalom_daemon::probe::{self, Registration};
use slalom_protocol::health::State;
use slalom_store::Commit;

use super::recorder::SLOW;
use super::{Figures, Monitor};
use crate::controller::Controller;

/// How long the listener counts as busy after it could not accept a connection.
const ACCEPT_FAILURE_MEMORY: Duration = Duration::from_secs(2);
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

fn store(figures: &Figures) -> (State, String) {
    let saving = figures.commit_began.map(|began| began.elapsed());
    let doing = saving.map_or("not saving".to_owned(), |time| {
        format!("saving for {time:.1?}")
    });
    let last =
        figures
            .last_saved
            .map_or("nothing saved since the start".to_owned(), |(at, took)| {
                format!(
                    "last saved at {} in {took:.1?}",
                    at.iso(&jiff::tz::TimeZone::system())
                )
            });
    match &figures.commit_failure {
        Some(cause) => (
            State::Unknown,
            format!("{doing}; {last}; the last commit failed: {cause}"),
        ),
        None => (
            if saving > Some(SLOW) {
                State::Busy
            } else {
                State::Ready
            },
            format!("{doing}; {last}"),
        ),
    }
}

fn scheduler(figures: &Figures) -> (State, String) {
    let working = figures.batch_began.map(|began| began.elapsed());
    let doing = working.map_or("idle".to_owned(), |time| {
        format!("in a batch for {time:.1?}")
    });
    let detail = format!("{doing}; {} batches so far", figures.batches.count());
    (
        if working > Some(SLOW) {
            State::Busy
        } else {
            State::Ready
        },
        detail,
    )
}

fn listener(figures: &Figures) -> (State, String) {
    let serving = format!("{} requests under way", figures.requests_under_way);
    match figures
        .accept_failure
        .as_ref()
        .filter(|(at, _)| at.elapsed() < ACCEPT_FAILURE_MEMORY)
    {
        Some((_, cause)) => (
            State::Busy,
            format!("{serving}; cannot accept connections: {cause}"),
        ),
        None => (State::Ready, serving),
    }
}

impl Controller {
    /// A controller that is not ready may be sent no work, so it finds out by itself when its store works again.
    pub(crate) async fn retry_store(self: Arc<Self>) {
        loop {
            self.monitor.commit_failed.notified().await;
            tokio::time::sleep(RETRY_INTERVAL).await;
            if self.monitor.figures().commit_failure.is_some() {
                let (monitor, fence) = (self.monitor.clone(), Commit::barrier());
                self.tell(move |engine| drop(monitor.commit(&mut engine.store, &fence)));
            }
        }
    }
}
