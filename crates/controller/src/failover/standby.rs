//! A controller that waits for the lease.

use std::collections::VecDeque;
use std::thread::sleep;
use std::time::Duration;

use slalom_config::Config;
use slalom_daemon::probe;
use slalom_protocol::health::State;
use slalom_store::{Error, Store};
use tokio::net::TcpListener;
use tokio::time::{Instant, timeout};

use crate::engine::now;
use crate::identity::authority;

const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
/// Longer than an agent keeps its connection to a standby.
const HOLD_FOR: Duration = Duration::from_secs(15);

pub(crate) struct Claim {
    pub epoch: u64,
    pub store: Store,
    /// A second connection, for the beat.
    pub beating: Store,
}

/// Blocks until `name` holds the lease, or until `scontrol shutdown` dismisses it. It waits for a database that is
/// away, and fails if the store cannot be used. A setting that has worked since the start is not doubted.
pub(crate) fn await_lease(
    config: &Config,
    name: &str,
    mut has_connected: bool,
) -> Result<Option<Claim>, Error> {
    // The last error, which is the store's probe for as long as it is kept.
    let (location, mut trouble) = (
        crate::store_location(config),
        None::<(String, probe::Registration)>,
    );
    loop {
        let watched = Store::open_unlocked(location.clone()).and_then(|store| {
            has_connected = true;
            trouble = None;
            watch(store, config, name)
        });
        match watched {
            Err(Error::Misconfigured(_) | Error::NotDurable) if !has_connected => return watched,
            Ok(_)
            | Err(
                Error::Newer { .. } | Error::Damaged(_) | Error::Vanished(_) | Error::Foreign(_),
            ) => {
                return watched;
            }
            Err(error)
                if trouble
                    .as_ref()
                    .is_none_or(|(cause, _)| *cause != error.to_string()) =>
            {
                tracing::warn!("waiting for {location}: {error}");
                let detail = error.to_string();
                trouble = Some((
                    detail.clone(),
                    probe::register("store", move || (State::Unknown, detail.clone())),
                ));
            }
            Err(_) => {}
        }
        sleep(RECONNECT_PAUSE);
    }
}

/// It counts looks rather than time, so that a stall of its own or of the database is not held against the leader.
fn watch(store: Store, config: &Config, name: &str) -> Result<Option<Claim>, Error> {
    let (patience, mut silence, mut last) = (
        Duration::from_secs(config.store.lease_seconds.into()),
        Duration::ZERO,
        None,
    );
    store.use_for_lease()?;
    loop {
        let lease = store.reader.lease()?;
        if !lease.cluster.is_empty() && lease.cluster != config.cluster_name {
            return Err(Error::Foreign(lease.cluster));
        }
        let is_news = last.as_ref() != Some(&lease);
        silence = if is_news {
            Duration::ZERO
        } else {
            silence + LOOK_INTERVAL
        };
        // The folder's lock shows that this host's last controller is gone.
        if lease.holder.is_empty() || lease.holder == name || silence >= patience {
            let mut own = Store::open_unlocked(crate::store_location(config))?;
            if let Some(epoch) = own.claim(
                &lease,
                name,
                &config.cluster_name,
                now().seconds().unsigned_abs(),
            )? {
                if silence >= patience {
                    tracing::warn!(
                        "taking over from {}, which has been silent for {patience:?}",
                        lease.holder
                    );
                }
                store.dismiss_standbys(Some(name))?;
                return Ok(Some(Claim {
                    epoch,
                    store: own,
                    beating: store,
                }));
            }
        }
        if last.is_none() {
            tracing::info!("standing by, while {} leads", lease.holder);
            store.register_standby(name)?;
        }
        if is_news {
            authority::fetch(&store, &config.state_dir)?;
        }
        if !store.report_standby_alive(name, &lease)? {
            return Ok(None);
        }
        last = Some(lease);
        sleep(LOOK_INTERVAL);
    }
}

/// Answers probes, and keeps agents' connections open, unread.
/// Dropping this closes them, which tells the agents to ask again who leads.
pub(crate) async fn hold_callers(listener: &TcpListener) {
    let (mut held, limit) = (VecDeque::new(), slalom_transport::quota::descriptors() / 4);
    loop {
        match timeout(HOLD_FOR, listener.accept()).await {
            Ok(Ok((caller, _))) => {
                // It ends its task when it is dropped.
                let mut holding = tokio::task::JoinSet::new();
                holding.spawn(crate::monitoring::serve_as_standby(caller));
                held.push_back((Instant::now(), holding));
            }
            Ok(Err(_)) => tokio::time::sleep(RECONNECT_PAUSE).await,
            Err(_) => {}
        }
        while held.len() > limit
            || held
                .front()
                .is_some_and(|(since, _)| since.elapsed() > HOLD_FOR)
        {
            held.pop_front();
        }
    }
}
