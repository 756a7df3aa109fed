//! Starts the controller's parts, and is the handle by which connections reach them.

use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};

use anyhow::Context;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use slalom_config::{Config, Site};
use slalom_model::{Fault, Refusal, Timestamp};
use slalom_scheduler::Snapshot;
use slalom_store::{Location, Reader, Store};
use slalom_wire::Authority;
use slalom_wire::local::{self, Door};
use slalom_wire::quota::{self, Seats};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, Semaphore, broadcast, oneshot, watch};

use crate::agents::Measurements;
use crate::attendance::Attendance;
use crate::engine::{Answer, Engine, Event, now, unreadable};
use crate::following::StepLines;
use crate::monitoring::{self, Monitor, Recorder};
use crate::people::People;
use crate::{listen, mail};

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
    pub submit_hook: crate::submit_hook::SubmitHook,
    pub attendance: Attendance,
    pub measurements: Measurements,
    pub step_lines: StepLines,
    pub names: crate::names::Names,
    pub own_key: crate::tokens::OwnKey,
    /// Each connected agent's task holds a receiver.
    pub connected: watch::Sender<()>,
    pub shutdown: Notify,
    /// Each connection has at most one event in here, and each agent one for each of its steps.
    events: mpsc::Sender<Event>,
    idle_readers: Mutex<Vec<Reader>>,
    reading: Semaphore,
}

/// A controller that has its store and its sockets. Commands that connect now are answered once it is served.
pub struct Listening {
    engine: Engine,
    epoch: u64,
    local: UnixListener,
    remote: Option<(std::net::TcpListener, Authority)>,
    script: Option<slalom_lua::Script>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

impl Listening {
    /// On the SQLite store in the state folder, which must exist.
    pub fn open(config: Config) -> anyhow::Result<Self> {
        let is_backup = crate::leadership::own_rank(&config).is_some_and(|rank| rank > 0);
        anyhow::ensure!(
            !is_backup,
            "this host is a backup controller, which needs PostgreSQL: set StoreUrl in slalom.conf"
        );
        let cannot = |doing| format!("cannot {doing} {}", Location::of(&config));
        let mut store = Store::open(&config.state_dir).with_context(|| cannot("open"))?;
        let epoch = store.take_epoch(now().seconds().unsigned_abs()).with_context(|| cannot("write to"))?;
        let port = matches!(config.site, Site::Cluster(_)).then(|| listen::bind(&config)).transpose()?;
        Self::with(config, store, epoch, port)
    }

    pub(crate) fn with(
        config: Config,
        mut store: Store,
        epoch: u64,
        port: Option<std::net::TcpListener>,
    ) -> anyhow::Result<Self> {
        let script = crate::submit_hook::load(&config).map_err(anyhow::Error::msg)?;
        let location = Location::of(&config);
        let authority = port.as_ref().map(|_| crate::credentials::authority(&mut store, &config.state_dir));
        let remote = port.zip(authority.transpose().context("cannot set up the cluster's certificates")?);
        let local = local::listen(&config.contact(), Door::Controller).context("cannot listen for commands")?;
        let engine = Engine::new(store, Arc::new(config), now());
        let engine = engine.with_context(|| format!("cannot load {location}"))?;
        Ok(Self { engine, epoch, local, remote, script })
    }

    /// Until `scontrol shutdown`.
    pub async fn serve(self) -> anyhow::Result<()> {
        let Self { mut engine, epoch, local, remote, script } = self;
        let (own_hooks, hook_orders) = tokio::sync::mpsc::unbounded_channel();
        engine.own_hooks = Some(own_hooks);
        let (firings, fired) = tokio::sync::mpsc::channel(crate::triggers::WAITING_LIMIT);
        engine.firings = Some(firings);
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
        // A write past a file size limit is then an error like a full disk's, rather than the end of the process.
        let _too_large = signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?;
        monitoring::configure(&engine.config);
        let monitor = Monitor::new();
        let (_probes, recorder) = (monitor.register_probes(), Recorder::new(monitor.clone(), &engine));
        let (events, queued) = mpsc::channel();
        let (publisher, mut snapshots) = watch::channel(Arc::new(engine.scheduler.view().clone()));
        let (letters, outbox) = tokio::sync::mpsc::channel(mail::OUTBOX_LIMIT);
        let config = watch::Sender::new(engine.config.clone());
        let (report_end, mut engine_ended) = oneshot::channel();
        std::thread::Builder::new()
            .name("engine".into())
            .spawn(move || report_end.send(engine.run(&queued, &publisher, &letters, recorder)))?;
        snapshots.mark_unchanged();
        let controller = Arc::new(Controller {
            epoch,
            started_at: now(),
            config,
            snapshots,
            monitor,
            people: People::default(),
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
        });
        // The first batch publishes the nodes. Whether it could be saved shows in the log.
        let _ = controller.decide(|_| Ok(())).await;
        controller.expect_attendants();
        tokio::spawn(crate::hooks::obey_all(controller.clone(), hook_orders));
        tokio::spawn(crate::health::order_checks(controller.clone()));
        tokio::spawn(crate::triggers::run_all(controller.clone(), fired));
        tokio::spawn(crate::purging::purge_history(controller.clone()));
        tokio::spawn(controller.clone().retry_store());
        tokio::spawn(mail::send_all(controller.clone(), outbox));
        tokio::spawn(listen::locally(controller.clone(), local));
        if let Some((listener, authority)) = remote {
            tokio::spawn(listen::remotely(controller.clone(), listener, authority.acceptor()?, Arc::new(authority)));
        }
        tracing::info!(epoch, "the controller of cluster {} is up", controller.config().cluster_name);
        let mut hangup = signal(SignalKind::hangup())?;
        loop {
            tokio::select! {
                () = controller.shutdown.notified() => return Ok(()),
                ended = &mut engine_ended => return ended.context("the scheduler failed")?.context("cannot read the store"),
                _ = hangup.recv() => if let Err(refusal) = controller.reconfigure().await {
                    tracing::error!("not reconfigured: {}", refusal.hint.unwrap_or_default());
                },
            }
        }
    }
}

impl Controller {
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
        let _ = self.events.send(crate::engine::decision(decision, move |result| drop(answer.send(result))));
        answered.await.unwrap_or_else(|_| Err(Fault::TIMED_OUT.because("the controller stopped before it answered")))
    }

    /// For an event that needs no answer.
    pub fn tell(&self, event: impl FnOnce(&mut Engine) + Send + 'static) {
        let _ = self.events.send(Box::new(move |engine: &mut Engine| -> Answer {
            event(engine);
            Box::new(drop)
        }));
    }

    /// Queries the store off the connections' thread. It sees at least what the latest snapshot does.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T, slalom_store::Error> + Send + 'static,
    ) -> Result<T, Refusal> {
        let _turn = self.reading.acquire().await;
        let (idle, config) = (lock(&self.idle_readers).pop(), self.config());
        let (reader, result) = blocking(move || {
            let reader = idle.map_or_else(|| Reader::open(Location::of(&config)), Ok)?;
            query(&reader).map(|result| (reader, result))
        })
        .await?
        .map_err(unreadable)?;
        lock(&self.idle_readers).push(reader);
        Ok(result)
    }
}

/// For work that would hold up every connection.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Refusal> {
    slalom_monitor::pool::run(work)
        .await
        .map_err(|error| Fault::NOT_SUPPORTED.because(format!("the controller failed: {error}")))
}
