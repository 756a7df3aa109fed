//! The agent's health probes, and the HTTP port that serves them. Nothing else uses that port.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use nix::unistd::{getegid, geteuid};
use slalom_config::Config;
use slalom_daemon::http::{self, Answer};
use slalom_daemon::probe::{self, Registration};
use slalom_model::Fault;
use slalom_protocol::health::State;
use slalom_protocol::{Bearer, Opening, Peer, Reply, Request, frame};
use slalom_transport::{Uplink, async_frame};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};

/// One more connection replaces the oldest, so that callers who stall keep nobody out.
const CALLERS_LIMIT: usize = 64;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Anyone can make the agent ask the controller about a token, so it asks about one at a time.
static TOKEN_CHECKS: Semaphore = Semaphore::const_new(1);

/// The agent updates it, and probes read it.
#[derive(Clone, Default)]
pub struct SharedStatus(Arc<Mutex<Status>>);

#[derive(Default)]
pub struct Status {
    pub is_connected: bool,
    pub connection_failure: Option<String>,
    pub spool_failure: Option<String>,
}

impl SharedStatus {
    pub fn lock(&self) -> MutexGuard<'_, Status> {
        slalom_daemon::lock(&self.0)
    }

    pub fn register(&self) -> Registration {
        let status = self.clone();
        probe::register("agent", move || match &*status.lock() {
            Status {
                spool_failure: Some(cause),
                ..
            } => (
                State::Unknown,
                format!("cannot write to the spool: {cause}"),
            ),
            Status {
                is_connected: true, ..
            } => (State::Ready, "connected to the controller".into()),
            Status {
                connection_failure: Some(cause),
                ..
            } => (State::Online, format!("no controller: {cause}")),
            Status { .. } => (State::Online, "starting".into()),
        })
    }
}

/// Jobs do not need the port, so the agent goes on if it is taken. Port 0 asks for none.
pub fn serve(config: &Config, node: &str, uplink: Arc<Uplink>) -> impl Future<Output = ()> + use<> {
    let address_and_port = config
        .node(node)
        .filter(|spec| spec.port > 0)
        .map(|spec| (spec.address.clone(), spec.port));
    let is_on_own_address = config.agent.listens_on_own_address;
    async move {
        let Some((address, port)) = address_and_port else {
            return;
        };
        match bind(is_on_own_address.then_some(address), port).await {
            Ok(listener) => answer_all(listener, uplink).await,
            Err(error) => {
                tracing::warn!("no probes are served, since port {port} is not free: {error}")
            }
        }
    }
}

async fn bind(address: Option<String>, port: u16) -> io::Result<TcpListener> {
    let bind = move |host: &str| std::net::TcpListener::bind((host, port));
    let listener = match address {
        Some(address) => slalom_daemon::pool::run(move || bind(&address))
            .await
            .map_err(io::Error::other)??,
        None => bind("::").or_else(|_| bind("0.0.0.0"))?,
    };
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

async fn answer_all(listener: TcpListener, uplink: Arc<Uplink>) {
    let mut callers = JoinSet::new();
    let mut by_age = VecDeque::<AbortHandle>::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        while callers.try_join_next().is_some() {}
        by_age.retain(|caller| !caller.is_finished());
        if by_age.len() >= CALLERS_LIMIT
            && let Some(oldest) = by_age.pop_front()
        {
            oldest.abort();
        }
        let uplink = uplink.clone();
        by_age.push_back(callers.spawn(http::serve(socket, move |question| {
            let uplink = uplink.clone();
            async move {
                question
                    .probe(|token, user| check_reader(uplink, Bearer { token, user }))
                    .await
            }
        })));
        tokio::task::yield_now().await;
    }
}

/// Asks the controller, which alone has the key, whether the token's holder may see its probes.
/// Whoever may, may see the agent's too.
async fn check_reader(uplink: Arc<Uplink>, bearer: Bearer) -> Result<(), Answer> {
    let _permit = TOKEN_CHECKS.acquire().await;
    let asked = async {
        let mut controller = uplink.connect().await?;
        async_frame::send(
            &mut controller,
            &Opening::Relay(Peer {
                uid: geteuid().as_raw(),
                gid: getegid().as_raw(),
            }),
        )
        .await?;
        async_frame::send(&mut controller, &Opening::OnBehalf(bearer, Request::Health)).await?;
        async_frame::receive(&mut controller, frame::NO_LIMIT).await
    };
    let refusal = match asked.await {
        Ok(Reply::Health(_)) => return Ok(()),
        Ok(Reply::Refused(refusal)) => refusal,
        _ => Fault::UNREACHABLE.because("the controller, which checks tokens, does not answer"),
    };
    Err(Answer::denial(&refusal))
}
