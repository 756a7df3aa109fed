//! The handle by which connections reach the engine, the latest snapshot and the store.

use std::sync::{Arc, Mutex, mpsc};

use slalom_config::Config;
use slalom_daemon::lock;
use slalom_model::{Fault, Refusal, Timestamp};
use slalom_scheduler::Snapshot;
use slalom_store::Reader;
use slalom_transport::quota::{self, Seats};
use tokio::sync::{Notify, Semaphore, broadcast, oneshot, watch};

use crate::connections::agents::Measurements;
use crate::engine::{Answer, Engine, Event, now, unreadable};
use crate::identity::user_directory::People;
use crate::monitoring::Monitor;
use crate::requests::interactive_jobs::Attendance;
use crate::requests::steps::StepLines;

/// How many history queries run at once.
const READERS_LIMIT: usize = 8;
/// A member's connection that falls this many behind is ended, and the member connects again.
const REVOCATIONS_LIMIT: usize = 256;

pub(crate) struct Controller {
    pub epoch: u64,
    pub started_at: Timestamp,
    pub config: watch::Sender<Arc<Config>>,
    pub snapshots: watch::Receiver<Arc<Snapshot>>,
    pub monitor: Arc<Monitor>,
    pub people: People,
    pub seats: Seats,
    /// The names of members whose connections must end.
    pub revocations: broadcast::Sender<String>,
    pub submit_hook: crate::requests::submit_hook::SubmitHook,
    pub attendance: Attendance,
    pub measurements: Measurements,
    pub step_lines: StepLines,
    pub names: crate::requests::mpi_names::Names,
    pub own_key: crate::identity::tokens::OwnKey,
    /// Each connected agent's task holds a receiver.
    pub connected: watch::Sender<()>,
    pub shutdown: Notify,
    /// Each connection has at most one event in here, and each agent one for each of its steps.
    events: mpsc::Sender<Event>,
    idle_readers: Mutex<Vec<Reader>>,
    reading: Semaphore,
}

impl Controller {
    pub fn new(
        epoch: u64,
        config: watch::Sender<Arc<Config>>,
        snapshots: watch::Receiver<Arc<Snapshot>>,
        monitor: Arc<Monitor>,
        script: Option<slalom_lua::Script>,
        events: mpsc::Sender<Event>,
    ) -> Self {
        Self {
            epoch,
            started_at: now(),
            config,
            people: People::new(snapshots.clone()),
            snapshots,
            monitor,
            // An eighth of the descriptors is for the lobby, and another is sure to be left for agents and the store.
            seats: Seats::new(quota::descriptors() / 4 * 3),
            revocations: broadcast::Sender::new(REVOCATIONS_LIMIT),
            submit_hook: Arc::new(script.into()),
            attendance: Attendance::default(),
            measurements: Measurements::default(),
            step_lines: StepLines::default(),
            names: Default::default(),
            own_key: Default::default(),
            connected: watch::Sender::new(()),
            shutdown: Notify::new(),
            events,
            idle_readers: Mutex::default(),
            reading: Semaphore::new(READERS_LIMIT),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshots.borrow().clone()
    }

    /// Runs `decision` in the next batch, and gives its result once that batch is on disk.
    pub async fn decide<T: Send + 'static>(
        &self,
        decision: impl FnOnce(&mut Engine) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (answer, answered) = oneshot::channel();
        let _ = self
            .events
            .send(crate::engine::decision(decision, move |result| {
                drop(answer.send(result))
            }));
        answered.await.unwrap_or_else(|_| {
            Err(Fault::TIMED_OUT.because("the controller stopped before it answered"))
        })
    }

    /// For an event that needs no answer.
    pub fn tell(&self, event: impl FnOnce(&mut Engine) + Send + 'static) {
        let _ = self
            .events
            .send(Box::new(move |engine: &mut Engine| -> Answer {
                event(engine);
                Box::new(drop)
            }));
    }

    /// After the store's file was replaced. They would keep the old one on the disk.
    pub fn close_idle_readers(&self) {
        lock(&self.idle_readers).clear();
    }

    /// Queries the store off the connections' thread. It sees at least what the latest snapshot does.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T, slalom_store::Error> + Send + 'static,
    ) -> Result<T, Refusal> {
        let _turn = self.reading.acquire().await;
        let (idle, config) = (lock(&self.idle_readers).pop(), self.config());
        let read = blocking(move || {
            let reader = match idle {
                Some(reader) if !reader.is_outdated() => reader,
                _ => Reader::open(crate::store_location(&config))?,
            };
            query(&reader).map(|result| (reader, result))
        });
        let (reader, result) = read.await?.map_err(|error| {
            // Its files may have been deleted, which the engine finds and mends in its next batch.
            self.tell(|_| ());
            unreadable(error)
        })?;
        lock(&self.idle_readers).push(reader);
        Ok(result)
    }
}

/// For work that would hold up every connection.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    slalom_daemon::pool::run(work)
        .await
        .map_err(|error| Fault::NOT_SUPPORTED.because(format!("the controller failed: {error}")))
}
