//! Several controllers on one PostgreSQL database: one leads, and the others stand by.
//!
//! Each controller waits until it holds the store's lease (`standby.rs`), and then leads for a
//! *term*, until it can no longer be sure that it does. A term has a runtime of its own, so when it
//! ends all its tasks and connections are gone, as after a crash. Nothing rests on a leader
//! noticing in time: the epoch fails its commits, and agents follow the higher epoch.
//!
//! Start with [`take_turns`].

mod standby;

use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Context, ensure};
use slalom_config::{Config, short_host_name};
use slalom_daemon::pool;
use slalom_daemon::progress::Progress;
use slalom_model::{Fault, Refusal};
use slalom_store::{Error, MIGRATIONS, Store};
use standby::{Claim, await_lease, hold_connections};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::connections::listen;
use crate::controller::Controller;
use crate::engine::{Command, StoreTask};
use crate::requests::submit_hook;
use crate::startup::Listening;
use crate::{monitoring, store_location};

const BEAT_INTERVAL: Duration = Duration::from_millis(200);
/// A standby that has missed more beats than this is taken to be down.
const MISSED_BEATS_LIMIT: u32 = 15;

/// This host's position among the SlurmctldHost lines.
pub fn own_rank(config: &Config) -> Option<usize> {
    let own_host = short_host_name();
    config.controllers.iter().position(|controller| {
        let short_name = controller.name.split('.').next().unwrap_or_default();
        short_name.eq_ignore_ascii_case(&own_host)
    })
}

/// This host's name, as its SlurmctldHost line has it.
pub fn own_name(config: &Config) -> String {
    own_rank(config).map_or_else(short_host_name, |rank| {
        config.controllers[rank].name.clone()
    })
}

/// Stands by and leads in turn, until `scontrol shutdown`. The state folder must exist.
pub async fn take_turns(mut config: Config) -> anyhow::Result<()> {
    let location = store_location(&config);
    let name = own_name(&config);
    ensure!(
        config.controllers.len() == 1 || own_rank(&config).is_some(),
        "no SlurmctldHost line names this host, {name}"
    );
    if config.store.database.has_password_in_url() {
        tracing::warn!(
            "every user can read the password in StoreUrl; move it to a StorePasswordFile"
        );
    }
    // A broken script is found now, rather than in the middle of a takeover.
    submit_hook::load(&config).map_err(anyhow::Error::msg)?;
    let _lock = location.lock()?;
    monitoring::configure(&config);
    // SIGHUP must not end a standby. It reads the configuration anew when it takes over.
    let _hangups = signal(SignalKind::hangup())?;
    let port = listen::bind(&config)?;
    port.set_nonblocking(true)?;
    let mut has_led = false;
    loop {
        let listener = tokio::net::TcpListener::from_std(port.try_clone()?)?;
        let waiting = {
            let config = config.clone();
            let name = name.clone();
            pool::run(move || await_lease(&config, &name, has_led))
        };
        let claim = tokio::select! {
            claim = waiting => claim?,
            () = hold_connections(&listener) => continue,
        };
        drop(listener);
        let Some(claim) = claim.with_context(|| format!("cannot use {location}"))? else {
            return Ok(());
        };
        config = reloaded(config);
        has_led = true;
        let term = {
            let config = config.clone();
            let port = port.try_clone()?;
            pool::run(move || lead(config, claim, port))
        };
        match term.await? {
            Err(error) if error.downcast_ref().is_some_and(Error::ends_term) => {
                tracing::warn!("no longer leading: {}", error.root_cause());
            }
            ended => return ended,
        }
    }
}

/// Reads the configuration anew, since the last leader may have been reconfigured.
fn reloaded(old: Config) -> Config {
    match Config::load(old.site.path()) {
        Ok(new) if !new.needs_restart_after(&old) => return new,
        Ok(_) => {
            tracing::error!("the configuration stays as it was, since the new one needs a restart")
        }
        Err(error) => tracing::error!(
            "the configuration stays as it was: {error}: {}",
            error.hint()
        ),
    }
    old
}

/// Leads for one term.
fn lead(config: Config, claim: Claim, port: TcpListener) -> anyhow::Result<()> {
    let Claim {
        epoch,
        mut store,
        lease_connection,
    } = claim;
    let location = store_location(&config);
    let (report_loss, lost) = oneshot::channel();
    let progress = Progress::default();
    let engine_progress = progress.clone();
    std::thread::Builder::new()
        .name("lease".into())
        .spawn(move || hold_lease(&lease_connection, epoch, &engine_progress, report_loss))?;
    store
        .migrate(MIGRATIONS)
        .with_context(|| format!("cannot migrate {location}"))?;
    let listening = Listening::with(config, store, epoch, Some(port), progress)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let ended = runtime.block_on(async {
        tokio::select! {
            ended = listening.serve() => ended,
            Ok(error) = lost => Err(error.into()),
        }
    });
    runtime.shutdown_background();
    ended?;
    let dismissed = Store::open_unlocked(location).and_then(|store| store.dismiss_standbys(None));
    dismissed.map_err(|error| anyhow::anyhow!("cannot tell the standbys to stop: {error}"))
}

/// Raises the beat until the term ends, but not while the engine is stuck: a standby then takes
/// over. If none does and the engine recovers, the term goes on.
fn hold_lease(store: &Store, epoch: u64, engine: &Progress, report_loss: oneshot::Sender<Error>) {
    let mut was_stuck = false;
    while !report_loss.is_closed() {
        let is_stuck = engine.is_stuck();
        if is_stuck && !was_stuck {
            tracing::error!("the scheduler is stuck, so the lease is left to a standby");
        }
        was_stuck = is_stuck;
        let held = if is_stuck {
            store.check_epoch(epoch)
        } else {
            store.beat(epoch)
        };
        match held {
            Err(error) if error.ends_term() => {
                let _ = report_loss.send(error);
                return;
            }
            _ => std::thread::sleep(BEAT_INTERVAL),
        }
    }
}

impl Controller {
    /// The hosts on which a controller stands by.
    pub(crate) async fn standbys(&self) -> Result<Vec<String>, Refusal> {
        if self.config().controllers.len() == 1 {
            return Ok(Vec::new());
        }
        self.read(|reader| reader.standbys(MISSED_BEATS_LIMIT))
            .await
    }

    /// Hands the lease to the controller of that rank, for `scontrol takeover`.
    ///
    /// That ends this term with no answer. The command asks again, and the successor says that it
    /// is done.
    pub(crate) async fn hand_over(&self, rank: u32) -> Result<(), Refusal> {
        let config = self.config();
        let Some(successor) = config
            .controllers
            .get(rank as usize)
            .map(|host| host.name.clone())
        else {
            return Err(Fault::INVALID_VALUE.because(format!(
                "there is no SlurmctldHost[{rank}]; they count from 0"
            )));
        };
        if own_rank(&config).unwrap_or(0) == rank as usize {
            return Ok(());
        }
        if config.store.database.url.is_none() {
            return Err(Fault::NOT_SUPPORTED
                .because("a standby needs PostgreSQL, by StoreUrl in slalom.conf"));
        }
        if !self.standbys().await?.contains(&successor) {
            return Err(
                Fault::INVALID_VALUE.because(format!("no slurmctld stands by on {successor}"))
            );
        }
        tracing::info!("handing over to {successor}");
        self.ask(|reply| Command::Store(StoreTask::HandOver { successor, reply }))
            .await
    }
}
