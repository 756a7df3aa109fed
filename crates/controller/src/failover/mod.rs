//! Controllers on PostgreSQL take turns. Each stands by until it holds the lease, and leads until it cannot be sure of
//! that any more.
//!
//! A term has a runtime of its own, so when it ends every task and connection of it is gone, as after a crash. Nothing
//! rests on a leader noticing in time: the epoch fails its commits, and agents follow the higher one.

pub(crate) mod standby;

use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Context, ensure};
use slalom_config::{Config, short_host_name};
use slalom_daemon::pool;
use slalom_daemon::progress::Progress;
use slalom_model::{Fault, Refusal};
use slalom_store::{Error, MIGRATIONS, Store};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::controller::Controller;
use crate::engine::unreadable;
use crate::failover::standby::{Claim, await_lease, hold_callers};
use crate::startup::Listening;

const BEAT_INTERVAL: Duration = Duration::from_millis(200);
/// A standby that has missed more is taken to be down.
const MISSED_BEATS_LIMIT: u32 = 15;

/// Where this host stands among the SlurmctldHost lines.
pub fn own_rank(config: &Config) -> Option<usize> {
    let own = short_host_name();
    config.controllers.iter().position(|host| {
        host.name
            .split('.')
            .next()
            .is_some_and(|name| name.eq_ignore_ascii_case(&own))
    })
}

/// As its SlurmctldHost line has it.
pub fn own_name(config: &Config) -> String {
    own_rank(config).map_or_else(short_host_name, |rank| {
        config.controllers[rank].name.clone()
    })
}

/// Until `scontrol shutdown`. The state folder must exist.
pub async fn take_turns(mut config: Config) -> anyhow::Result<()> {
    let (location, name) = (crate::store_location(&config), own_name(&config));
    ensure!(
        config.controllers.len() == 1 || own_rank(&config).is_some(),
        "no SlurmctldHost line names this host, {name}"
    );
    if config.store.database.has_password_in_url() {
        tracing::warn!(
            "every user can read the password in StoreUrl; move it to a StorePasswordFile"
        );
    }
    // Now, rather than in the middle of a takeover.
    crate::requests::submit_hook::load(&config).map_err(anyhow::Error::msg)?;
    let _lock = location.lock()?;
    crate::monitoring::configure(&config);
    // A standby outlives the signal, and reads the configuration anew when it takes over.
    let _hangups = signal(SignalKind::hangup())?;
    let port = crate::connections::listen::bind(&config)?;
    port.set_nonblocking(true)?;
    let mut has_led = false;
    loop {
        let (own, name, callers) = (
            config.clone(),
            name.clone(),
            tokio::net::TcpListener::from_std(port.try_clone()?)?,
        );
        let claim = tokio::select! {
            claim = pool::run(move || await_lease(&own, &name, has_led)) => claim?,
            () = hold_callers(&callers) => continue,
        };
        drop(callers);
        let Some(claim) = claim.with_context(|| format!("cannot use {location}"))? else {
            return Ok(());
        };
        (config, has_led) = (reloaded(config), true);
        let (own, port) = (config.clone(), port.try_clone()?);
        match pool::run(move || lead(own, claim, port)).await? {
            Err(error) if error.downcast_ref().is_some_and(Error::ends_term) => {
                tracing::warn!("no longer leading: {}", error.root_cause());
            }
            ended => return ended,
        }
    }
}

/// The leader may have been reconfigured since this controller started.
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

fn lead(config: Config, claim: Claim, port: TcpListener) -> anyhow::Result<()> {
    let (
        Claim {
            epoch,
            mut store,
            beating,
        },
        location,
    ) = (claim, crate::store_location(&config));
    let (report_loss, lost) = oneshot::channel();
    let progress = Progress::default();
    let of_engine = progress.clone();
    std::thread::Builder::new()
        .name("lease".into())
        .spawn(move || hold_lease(&beating, epoch, &of_engine, report_loss))?;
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

/// Raises the beat until the term ends, but not while the engine is stuck: a standby then takes over. If none does and
/// the engine recovers, the term goes on.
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
            Err(error) if error.ends_term() => return drop(report_loss.send(error)),
            _ => std::thread::sleep(BEAT_INTERVAL),
        }
    }
}

impl Controller {
    pub(crate) async fn standbys(&self) -> Result<Vec<String>, Refusal> {
        match self.config().controllers.len() {
            1 => Ok(Vec::new()),
            _ => {
                self.read(|reader| reader.standbys(MISSED_BEATS_LIMIT))
                    .await
            }
        }
    }

    /// Handing over ends this term, unanswered. The command asks again, and the successor says that it is done.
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
        } else if config.store.database.url.is_none() {
            return Err(Fault::NOT_SUPPORTED
                .because("a standby needs PostgreSQL, by StoreUrl in slalom.conf"));
        } else if !self.standbys().await?.contains(&successor) {
            return Err(
                Fault::INVALID_VALUE.because(format!("no slurmctld stands by on {successor}"))
            );
        }
        tracing::info!("handing over to {successor}");
        self.decide(move |engine| engine.store.hand_over(&successor).map_err(unreadable))
            .await
    }
}
