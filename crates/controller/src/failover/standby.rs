//! A controller that waits for the lease.

use std::collections::VecDeque;
use std::thread::sleep;
use std::time::Duration;

use slalom_config::Config;
use slalom_daemon::probe;
use slalom_protocol::health::State;
use slalom_store::{Error, Lease, Store};
use slalom_transport::quota;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::controller::now;
use crate::identity::authority;
use crate::monitoring::serve_as_standby;
use crate::store_location;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// Longer than an agent keeps its connection to a standby.
const HOLD_FOR: Duration = Duration::from_secs(15);

/// A lease that has just been taken.
pub(super) struct Claim {
    pub epoch: u64,
    pub store: Store,
    /// A second connection, for the beat.
    pub lease_connection: Store,
}

/// An error of the database that is being waited out. The store's probe shows it meanwhile.
struct Outage {
    cause: String,
    _probe: probe::Registration,
}

impl Outage {
    fn of(cause: String) -> Self {
        let detail = cause.clone();
        Self {
            cause,
            _probe: probe::register("store", move || (State::Unknown, detail.clone())),
        }
    }
}

/// Blocks until `name` holds the lease. `None` means that `scontrol shutdown` has dismissed it.
///
/// It waits for a database that is away, and fails if the store cannot be used. Once the controller
/// `has_connected`, its settings are known to be right, so a refusal of them is waited out too.
pub(super) fn await_lease(
    config: &Config,
    name: &str,
    mut has_connected: bool,
) -> Result<Option<Claim>, Error> {
    let location = store_location(config);
    let mut outage: Option<Outage> = None;
    loop {
        let error = match Store::open_unlocked(location.clone()) {
            Ok(store) => {
                has_connected = true;
                outage = None;
                match watch_lease(store, config, name) {
                    Ok(claim) => return Ok(claim),
                    Err(error) => error,
                }
            }
            Err(error) => error,
        };
        let is_final = match error {
            Error::Misconfigured(_) | Error::NotDurable => !has_connected,
            Error::Newer { .. } | Error::Damaged(_) | Error::Vanished(_) | Error::Foreign(_) => {
                true
            }
            _ => false,
        };
        if is_final {
            return Err(error);
        }
        let cause = error.to_string();
        if outage.as_ref().is_none_or(|outage| outage.cause != cause) {
            tracing::warn!("waiting for {location}: {cause}");
            outage = Some(Outage::of(cause));
        }
        sleep(RETRY_PAUSE);
    }
}

/// Polls the lease until it can be claimed.
///
/// The leader's silence is counted in polls rather than by the clock, so that a stall of this
/// process or of the database is not held against the leader.
fn watch_lease(store: Store, config: &Config, name: &str) -> Result<Option<Claim>, Error> {
    let lease_time = Duration::from_secs(config.store.lease_seconds.into());
    let mut silence = Duration::ZERO;
    let mut last_seen: Option<Lease> = None;
    store.use_for_lease()?;
    loop {
        let lease = store.reader.lease()?;
        if !lease.cluster.is_empty() && lease.cluster != config.cluster_name {
            return Err(Error::Foreign(lease.cluster));
        }
        let has_changed = last_seen.as_ref() != Some(&lease);
        if has_changed {
            silence = Duration::ZERO;
        } else {
            silence += POLL_INTERVAL;
        }
        let is_leader_silent = silence >= lease_time;
        // If the holder is this host, the folder's lock shows that its last controller is gone.
        if lease.holder.is_empty() || lease.holder == name || is_leader_silent {
            let mut writer = Store::open_unlocked(store_location(config))?;
            let floor = now().seconds().unsigned_abs();
            if let Some(epoch) = writer.claim(&lease, name, &config.cluster_name, floor)? {
                if is_leader_silent {
                    let leader = &lease.holder;
                    tracing::warn!(
                        "taking over from {leader}, which has been silent for {lease_time:?}"
                    );
                }
                store.dismiss_standbys(Some(name))?;
                return Ok(Some(Claim {
                    epoch,
                    store: writer,
                    lease_connection: store,
                }));
            }
        }
        if last_seen.is_none() {
            tracing::info!("standing by, while {} leads", lease.holder);
            store.register_standby(name)?;
        }
        if has_changed {
            authority::write_to_folder(&store, &config.state_dir)?;
        }
        if !store.report_standby_alive(name, &lease)? {
            return Ok(None);
        }
        last_seen = Some(lease);
        sleep(POLL_INTERVAL);
    }
}

/// Answers probes, and keeps agents' connections open without reading them. It never returns.
///
/// Dropping the future closes those connections, which tells the agents to ask again who leads.
pub(super) async fn hold_connections(listener: &TcpListener) {
    let limit = quota::descriptors() / 4;
    // Oldest first. Each set has one task, which ends when the set is dropped.
    let mut held = VecDeque::new();
    loop {
        match timeout(HOLD_FOR, listener.accept()).await {
            Ok(Ok((socket, _))) => {
                let mut task = JoinSet::new();
                task.spawn(serve_as_standby(socket));
                held.push_back((Instant::now(), task));
            }
            Ok(Err(_)) => tokio::time::sleep(RETRY_PAUSE).await,
            Err(_) => {}
        }
        while let Some((since, _)) = held.front()
            && (held.len() > limit || since.elapsed() > HOLD_FOR)
        {
            held.pop_front();
        }
    }
}
