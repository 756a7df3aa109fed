//! What all of the controller's tasks share, and how they reach the engine and the store.

use std::sync::Arc;

use slalom_config::Config;
use slalom_model::{Fault, Refusal, Timestamp};
use slalom_scheduler::Snapshot;
use slalom_store::Reader;
use slalom_transport::quota::{self, ConnectionQuotas};
use tokio::sync::{Notify, oneshot, watch};

use crate::connections::measurements::Measurements;
use crate::engine::thread::EngineHandle;
use crate::engine::{Command, Responder, Response};
use crate::identity::tokens::OwnTokenKey;
use crate::identity::user_directory::UserDirectory;
use crate::monitoring::Monitor;
use crate::purge::PurgeLocks;
use crate::readers::Readers;
use crate::requests::interactive_jobs::InteractiveJobs;
use crate::requests::mpi_names::MpiNames;
use crate::requests::submit_hook::SubmitHook;
use crate::store_location;

pub(crate) struct Controller {
    pub epoch: u64,
    pub started_at: Timestamp,
    pub config: watch::Sender<Arc<Config>>,
    pub engine: EngineHandle,
    pub readers: Arc<Readers>,
    pub monitor: Arc<Monitor>,
    pub users: UserDirectory,
    /// Each user's quota of connections.
    pub quotas: ConnectionQuotas,
    pub submit_hook: SubmitHook,
    pub interactive_jobs: InteractiveJobs,
    pub measurements: Measurements,
    pub mpi_names: MpiNames,
    pub own_token_key: OwnTokenKey,
    pub purge_locks: PurgeLocks,
    /// Held from reading rows of history until they are rewritten, so that no amendment is lost.
    pub amending_history: tokio::sync::Mutex<()>,
    /// Counts the connected agents: each one's task holds a receiver.
    pub connected_agents: watch::Sender<()>,
    pub shutdown: Notify,
}

impl Controller {
    pub fn new(
        epoch: u64,
        config: Arc<Config>,
        engine: EngineHandle,
        monitor: Arc<Monitor>,
        script: Option<slalom_lua::Script>,
    ) -> Self {
        // An eighth of the descriptors is for unauthenticated connections, and another eighth is
        // sure to be left for agents and the store.
        let descriptors_for_commands = quota::descriptors() / 4 * 3;
        Self {
            epoch,
            started_at: now(),
            readers: Arc::new(Readers::new(store_location(&config))),
            config: watch::Sender::new(config),
            users: UserDirectory::new(engine.snapshots.clone()),
            engine,
            monitor,
            quotas: ConnectionQuotas::new(descriptors_for_commands),
            submit_hook: Arc::new(script.into()),
            interactive_jobs: InteractiveJobs::default(),
            measurements: Measurements::default(),
            mpi_names: MpiNames::default(),
            own_token_key: OwnTokenKey::default(),
            purge_locks: PurgeLocks::default(),
            amending_history: tokio::sync::Mutex::default(),
            connected_agents: watch::Sender::new(()),
            shutdown: Notify::new(),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    /// The state as of the last commit.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.engine.snapshots.borrow().clone()
    }

    /// Queues the command that `make` builds around a responder, and waits for its answer.
    pub async fn ask<T>(&self, make: impl FnOnce(Responder<T>) -> Command) -> Result<T, Refusal> {
        let (responder, response) = oneshot::channel();
        self.tell(make(responder)).await;
        answer_of(response).await
    }

    /// Queues a command. It waits only for room in the queue.
    pub async fn tell(&self, command: Command) {
        self.engine.commands.send(command).await;
    }

    /// Waits until a batch has run that began after this call.
    pub async fn await_batch(&self) -> Result<(), Refusal> {
        self.ask(|reply| Command::RunBatch { reply }).await
    }

    /// Queries the store. The query sees at least what the latest snapshot does.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T, slalom_store::Error> + Send + 'static,
    ) -> Result<T, Refusal> {
        let result = self.readers.read(query).await;
        if result.is_err() {
            // The store's files may have been deleted, which the engine finds and mends in its
            // next batch. The refusal does not wait for that.
            let (reply, _) = oneshot::channel();
            self.tell(Command::RunBatch { reply }).await;
        }
        result
    }

    /// Takes one step of a long query, and gives the query back with the step's result. Between two
    /// steps, other reads get their turn.
    pub async fn read_on<Q: Send + 'static, T: Send + 'static>(
        &self,
        mut query: Q,
        step: impl FnOnce(&mut Q, &Reader) -> Result<T, slalom_store::Error> + Send + 'static,
    ) -> Result<(Q, T), Refusal> {
        self.read(move |reader| {
            let result = step(&mut query, reader)?;
            Ok((query, result))
        })
        .await
    }
}

pub(crate) async fn answer_of<T>(response: Response<T>) -> Result<T, Refusal> {
    let stopped = |_| Fault::TIMED_OUT.because("the controller stopped before it answered");
    response.await.map_err(stopped)?
}

/// Runs work on the pool that would otherwise hold up every connection.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    slalom_daemon::pool::run(work)
        .await
        .map_err(|error| Fault::NOT_SUPPORTED.because(format!("the controller failed: {error}")))
}

pub(crate) fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_millisecond())
}
