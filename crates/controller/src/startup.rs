//! Opens the controller's store and sockets, starts its threads and tasks, and waits for the end.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use anyhow::Context;
use slalom_config::Config;
use slalom_daemon::progress::Progress;
use slalom_store::Store;
use slalom_transport::local::{self, Service};
use slalom_transport::{Authority, quota};
use tokio::signal::unix::{SignalKind, signal};
use tokio::spawn;

use crate::connections::listen;
use crate::controller::{Controller, now};
use crate::engine::thread::{self, watch_this_thread};
use crate::engine::{Command, Engine, QueueSlot, StoreTask};
use crate::failover::own_rank;
use crate::identity::{authority, owner_lookup};
use crate::monitoring::{self, Monitor};
use crate::programs::{health, hooks, mail, triggers};
use crate::purge::{environments, history};
use crate::requests::submit_hook;
use crate::store_location;

/// A stuck engine must not keep the controller from stopping.
const LAST_FILE_CHECK_TIMEOUT: Duration = Duration::from_secs(4);

/// A controller that has its store and its sockets. Commands that connect now are answered once
/// [`Self::serve`] runs.
pub struct Listening {
    engine: Engine,
    epoch: u64,
    local: UnixListener,
    /// `None` for a personal cluster or a sandbox, which no other host reaches.
    remote: Option<(TcpListener, Authority)>,
    script: Option<slalom_lua::Script>,
    progress: Progress,
}

impl Listening {
    /// Opens the SQLite store in the state folder, which must exist.
    pub fn open(config: Config) -> anyhow::Result<Self> {
        let is_backup = own_rank(&config).is_some_and(|rank| rank > 0);
        anyhow::ensure!(
            !is_backup,
            "this host is a backup controller, which needs PostgreSQL: set StoreUrl in slalom.conf"
        );
        let location = store_location(&config);
        let mut store =
            Store::open(location.clone()).with_context(|| format!("cannot open {location}"))?;
        let epoch = store
            .take_epoch(now().seconds().unsigned_abs())
            .with_context(|| format!("cannot write to {location}"))?;
        let port = if config.mode.uses_network {
            Some(listen::bind(&config)?)
        } else {
            None
        };
        Self::with(config, store, epoch, port, Progress::default())
    }

    /// For a controller that holds `epoch` of the store.
    pub(crate) fn with(
        config: Config,
        mut store: Store,
        epoch: u64,
        port: Option<TcpListener>,
        progress: Progress,
    ) -> anyhow::Result<Self> {
        let _watched = watch_this_thread(&progress);
        let script = submit_hook::load(&config).map_err(anyhow::Error::msg)?;
        let mut remote = None;
        if let Some(port) = port {
            let authority = authority::open_or_create(&mut store, &config.state_dir)
                .context("cannot set up the cluster's certificates")?;
            remote = Some((port, authority));
        }
        let local = local::listen(&config.contact(), Service::Controller)
            .context("cannot listen for commands")?;
        let location = store_location(&config);
        let engine = Engine::new(store, Arc::new(config), now())
            .with_context(|| format!("cannot load {location}"))?;
        Ok(Self {
            engine,
            epoch,
            local,
            remote,
            script,
            progress,
        })
    }

    /// Serves until `scontrol shutdown`, or until the engine stops.
    pub async fn serve(self) -> anyhow::Result<()> {
        let config = self.engine.config().clone();
        quota::allow_all_descriptors();
        // A write past a limit on file size is then an error like a full disk's, rather than the
        // end of the process.
        let _file_too_large = signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?;
        monitoring::configure(&config);
        let monitor = Monitor::new();
        let _probes = monitor.register_probes();

        let (engine, mut outputs) = thread::start(self.engine, monitor.clone(), self.progress)?;
        let mut _last_file_check = None;
        if !store_location(&config).is_shared() {
            _last_file_check = Some(LastFileCheck(Some(engine.commands.reserve().await)));
        }
        let controller = Controller::new(self.epoch, config.clone(), engine, monitor, self.script);
        let controller = Arc::new(controller);
        // The dispatcher may wait for this task, so it runs before anything waits for the engine.
        spawn(hooks::obey_orders(controller.clone(), outputs.hook_orders));
        // The first batch publishes the nodes. Whether it could be saved shows in the log.
        let _ = controller.await_batch().await;
        controller.await_all_interactive_commands();

        spawn(owner_lookup::serve(
            controller.clone(),
            outputs.owner_lookups,
        ));
        spawn(health::order_checks(controller.clone()));
        spawn(triggers::run_programs(controller.clone(), outputs.firings));
        spawn(mail::send_all(controller.clone(), outputs.mail));
        spawn(crate::completion_log::log_all(controller.clone()));
        spawn(history::purge_regularly(controller.clone()));
        spawn(environments::drop_when_due(
            controller.clone(),
            outputs.ends,
        ));
        spawn(controller.clone().probe_failed_store());
        spawn(listen::on_local_socket(controller.clone(), self.local));
        if let Some((port, authority)) = self.remote {
            let acceptor = authority.acceptor()?;
            spawn(listen::on_port(
                controller.clone(),
                port,
                acceptor,
                Arc::new(authority),
            ));
        }
        tracing::info!(
            epoch = self.epoch,
            "the controller of cluster {} is up",
            config.cluster_name
        );

        let mut hangups = signal(SignalKind::hangup())?;
        loop {
            tokio::select! {
                () = controller.shutdown.notified() => return Ok(()),
                stopped = &mut outputs.stopped => {
                    return stopped.context("the scheduler failed")?.context("cannot use the store");
                }
                _ = hangups.recv() => {
                    if let Err(refusal) = controller.reconfigure().await {
                        tracing::error!("not reconfigured: {}", refusal.hint.unwrap_or_default());
                    }
                }
            }
        }
    }
}

/// When this is dropped, it has the engine check SQLite's files once more.
///
/// Files that were deleted since the last commit can be recreated only while they are still open.
struct LastFileCheck(Option<QueueSlot>);

impl Drop for LastFileCheck {
    fn drop(&mut self) {
        let (done, is_done) = sync_channel(1);
        if let Some(slot) = self.0.take() {
            slot.send(Command::Store(StoreTask::CheckFiles { done }));
            let _ = is_done.recv_timeout(LAST_FILE_CHECK_TIMEOUT);
        }
    }
}
