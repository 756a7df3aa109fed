//! Opens the controller's store and sockets, and starts its parts.

use std::os::unix::net::UnixListener;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Context;
use slalom_config::Config;
use slalom_daemon::progress::{self, Progress, Watched};
use slalom_store::Store;
use slalom_transport::local::{self, Door};
use slalom_transport::{Authority, quota};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};

use crate::connections::listen;
use crate::controller::Controller;
use crate::engine::{Engine, now};
use crate::monitoring::{self, Monitor, Recorder};
use crate::programs::mail;

/// A stuck engine must not keep the controller from stopping.
const LAST_CHECK_WITHIN: Duration = Duration::from_secs(4);

/// A controller that has its store and its sockets. Commands that connect now are answered once it is served.
pub struct Listening {
    engine: Engine,
    epoch: u64,
    local: UnixListener,
    remote: Option<(std::net::TcpListener, Authority)>,
    script: Option<slalom_lua::Script>,
    progress: Progress,
}

/// For a thread that does the engine's work.
fn watch_this_thread(progress: &Progress) -> Watched {
    slalom_store::report_progress_to(progress::note);
    progress.watch_this_thread()
}

/// When the controller stops, it has the engine check the store's files once more.
///
/// Files that were deleted since the last commit can only be written anew while they are still open.
struct LastCheck(Arc<Controller>);

impl Drop for LastCheck {
    fn drop(&mut self) {
        let (done, is_done) = mpsc::channel();
        self.0
            .tell(move |engine| drop(done.send(engine.store.check_files())));
        if let Ok(Err(error)) = is_done.recv_timeout(LAST_CHECK_WITHIN) {
            tracing::error!("cannot keep the store: {error}");
        }
    }
}

impl Listening {
    /// On the SQLite store in the state folder, which must exist.
    pub fn open(config: Config) -> anyhow::Result<Self> {
        let is_backup = crate::failover::own_rank(&config).is_some_and(|rank| rank > 0);
        anyhow::ensure!(
            !is_backup,
            "this host is a backup controller, which needs PostgreSQL: set StoreUrl in slalom.conf"
        );
        let cannot = |doing| format!("cannot {doing} {}", crate::store_location(&config));
        let mut store =
            Store::open(crate::store_location(&config)).with_context(|| cannot("open"))?;
        let epoch = store
            .take_epoch(now().seconds().unsigned_abs())
            .with_context(|| cannot("write to"))?;
        let port = config
            .site
            .private_folder()
            .is_none()
            .then(|| listen::bind(&config))
            .transpose()?;
        Self::with(config, store, epoch, port, Progress::default())
    }

    pub(crate) fn with(
        config: Config,
        mut store: Store,
        epoch: u64,
        port: Option<std::net::TcpListener>,
        progress: Progress,
    ) -> anyhow::Result<Self> {
        let _watched = watch_this_thread(&progress);
        let script = crate::requests::submit_hook::load(&config).map_err(anyhow::Error::msg)?;
        let location = crate::store_location(&config);
        let authority = port
            .as_ref()
            .map(|_| crate::identity::authority::authority(&mut store, &config.state_dir));
        let remote = port.zip(
            authority
                .transpose()
                .context("cannot set up the cluster's certificates")?,
        );
        let local = local::listen(&config.contact(), Door::Controller)
            .context("cannot listen for commands")?;
        let engine = Engine::new(store, Arc::new(config), now());
        let engine = engine.with_context(|| format!("cannot load {location}"))?;
        Ok(Self {
            engine,
            epoch,
            local,
            remote,
            script,
            progress,
        })
    }

    /// Until `scontrol shutdown`.
    pub async fn serve(self) -> anyhow::Result<()> {
        let Self {
            mut engine,
            epoch,
            local,
            remote,
            script,
            progress,
        } = self;
        let (own_hooks, hook_orders) = tokio::sync::mpsc::unbounded_channel();
        engine.own_hooks = Some(own_hooks);
        let (firings, fired) = tokio::sync::mpsc::channel(crate::programs::triggers::WAITING_LIMIT);
        engine.firings = Some(firings);
        let owners_wanted = engine.owners.start_asking();
        quota::allow_all_descriptors();
        // A write past a file size limit is then an error like a full disk's, rather than the end of the process.
        let _too_large = signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?;
        monitoring::configure(&engine.config);
        let monitor = Monitor::new();
        let (_probes, recorder) = (
            monitor.register_probes(),
            Recorder::new(monitor.clone(), &engine),
        );
        let (events, queued) = mpsc::channel();
        let (publisher, mut snapshots) = watch::channel(Arc::new(engine.scheduler.view().clone()));
        let (letters, outbox) = tokio::sync::mpsc::channel(mail::OUTBOX_LIMIT);
        let config = watch::Sender::new(engine.config.clone());
        let ends = engine.ends.clone();
        let (report_end, mut engine_ended) = oneshot::channel();
        std::thread::Builder::new()
            .name("engine".into())
            .spawn(move || {
                let _watched = watch_this_thread(&progress);
                report_end.send(engine.run(&queued, &publisher, &letters, recorder))
            })?;
        snapshots.mark_unchanged();
        let controller = Arc::new(Controller::new(
            epoch, config, snapshots, monitor, script, events,
        ));
        let has_files = !crate::store_location(&controller.config()).is_shared();
        let _last_check = has_files.then(|| LastCheck(controller.clone()));
        // The first batch publishes the nodes. Whether it could be saved shows in the log.
        let _ = controller.decide(|_| Ok(())).await;
        controller.expect_attendants();
        tokio::spawn(crate::programs::hooks::obey_all(
            controller.clone(),
            hook_orders,
        ));
        tokio::spawn(crate::engine::owners::answer_all(
            controller.clone(),
            owners_wanted,
        ));
        tokio::spawn(crate::programs::health::order_checks(controller.clone()));
        tokio::spawn(crate::programs::triggers::run_all(
            controller.clone(),
            fired,
        ));
        tokio::spawn(crate::purge::purge_history(controller.clone()));
        tokio::spawn(crate::purge::environments::drop_when_due(
            controller.clone(),
            ends,
        ));
        tokio::spawn(controller.clone().retry_store());
        tokio::spawn(mail::send_all(controller.clone(), outbox));
        tokio::spawn(listen::locally(controller.clone(), local));
        if let Some((listener, authority)) = remote {
            tokio::spawn(listen::remotely(
                controller.clone(),
                listener,
                authority.acceptor()?,
                Arc::new(authority),
            ));
        }
        tracing::info!(
            epoch,
            "the controller of cluster {} is up",
            controller.config().cluster_name
        );
        let mut hangup = signal(SignalKind::hangup())?;
        loop {
            tokio::select! {
                () = controller.shutdown.notified() => return Ok(()),
                ended = &mut engine_ended => return ended.context("the scheduler failed")?.context("cannot use the store"),
                _ = hangup.recv() => if let Err(refusal) = controller.reconfigure().await {
                    tracing::error!("not reconfigured: {}", refusal.hint.unwrap_or_default());
                },
            }
        }
    }
}
