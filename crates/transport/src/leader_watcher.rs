//! Finds which of several controllers leads, and notices when another takes over.
//!
//! Each controller but the leader is asked for its epoch. A standby does not answer: it holds the
//! connection until it takes over, so the news spreads at once and nothing polls. The highest epoch
//! wins, and every connection to the controller before it fails from then on, even if that one is
//! frozen or cut off.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use rustls::ClientConfig;
use slalom_protocol::{Opening, Reply, frame, unexpected_reply};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::address::Address;
use crate::{Stream, async_frame};

/// Shorter than the kernel's growing pauses, so that a host that comes back is found soon.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// A standby's host may vanish without closing anything, so its connection is made anew this often.
const STANDBY_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a caller waits for a successor when the leader refuses the connection.
const SUCCESSOR_TIMEOUT: Duration = Duration::from_millis(250);

const STANDS_BY: &str = "it stands by, or does not answer";

#[derive(Clone, Copy)]
struct Leader {
    /// Its place among the SlurmctldHost lines.
    rank: usize,
    epoch: u64,
}

pub(crate) struct LeaderWatcher {
    addresses: Vec<Address>,
    knowledge: Knowledge,
    /// One for each controller. They end when this is dropped.
    _tasks: JoinSet<()>,
}

/// What the watcher shares with its tasks.
#[derive(Clone)]
struct Knowledge {
    leader: watch::Sender<Option<Leader>>,
    /// The latest that a caller has used, since certificates are renewed.
    tls: watch::Sender<Arc<ClientConfig>>,
    /// Why each controller was last found not to lead.
    errors: watch::Sender<Vec<String>>,
}

impl Knowledge {
    /// Takes the controller for the leader, unless one with as high an epoch is known.
    fn consider(&self, candidate: Leader) {
        self.leader.send_if_modified(|known| {
            let is_newer = known.is_none_or(|known| known.epoch < candidate.epoch);
            if is_newer {
                *known = Some(candidate);
            }
            is_newer
        });
    }

    /// Waits without end for a leader, and gives its rank.
    async fn wait_for_leader(&self) -> usize {
        let mut leader = self.leader.subscribe();
        let known = leader.wait_for(Option::is_some).await;
        known
            .ok()
            .and_then(|known| *known)
            .map_or(0, |leader| leader.rank)
    }

    /// Completes once the controller of that rank is not the leader.
    fn deposed(&self, rank: usize) -> impl Future<Output = ()> + Send + use<> {
        let mut leader = self.leader.subscribe();
        async move {
            let _ = leader
                .wait_for(|leader| leader.is_none_or(|leader| leader.rank != rank))
                .await;
        }
    }
}

/// Only a leader answers.
async fn ask_for_epoch(address: &Address, tls: Arc<ClientConfig>) -> io::Result<u64> {
    let socket = timeout(CONNECT_TIMEOUT, address.connect())
        .await
        .map_err(|late| address.locate(late.into()))??;
    let asking = async {
        let mut stream = address.secure(socket, tls).await?;
        async_frame::send(&mut stream, &Opening::Leadership).await?;
        match async_frame::receive(&mut stream, frame::UNAUTHENTICATED_LIMIT_BYTES).await? {
            Reply::Leads { epoch } => Ok(epoch),
            _ => Err(address.locate(io::Error::other(unexpected_reply()))),
        }
    };
    timeout(STANDBY_TIMEOUT, asking)
        .await
        .map_err(|_| address.locate(io::Error::other(STANDS_BY)))?
}

/// Keeps asking one controller for its epoch, except while it leads.
async fn watch_controller(address: Address, rank: usize, knowledge: Knowledge) {
    let mut pause = FIRST_PAUSE;
    loop {
        let began = Instant::now();
        let tls = knowledge.tls.borrow().clone();
        match ask_for_epoch(&address, tls).await {
            Ok(epoch) => {
                knowledge.consider(Leader { rank, epoch });
                knowledge.deposed(rank).await;
            }
            Err(error) => knowledge
                .errors
                .send_modify(|errors| errors[rank] = error.to_string()),
        }
        // Only tries that end at once, as a refused connection does, need slowing down.
        pause = if began.elapsed() > SUCCESSOR_TIMEOUT {
            FIRST_PAUSE
        } else {
            LONGEST_PAUSE.min(pause * 2)
        };
        sleep(pause).await;
    }
}

impl LeaderWatcher {
    pub fn start(addresses: Vec<Address>, tls: Arc<ClientConfig>) -> Self {
        let errors = addresses
            .iter()
            .map(|address| address.locate(io::Error::other(STANDS_BY)).to_string())
            .collect();
        let knowledge = Knowledge {
            leader: watch::Sender::new(None),
            tls: watch::Sender::new(tls),
            errors: watch::Sender::new(errors),
        };
        let mut tasks = JoinSet::new();
        for (rank, address) in addresses.iter().enumerate() {
            tasks.spawn(watch_controller(address.clone(), rank, knowledge.clone()));
        }
        Self {
            addresses,
            knowledge,
            _tasks: tasks,
        }
    }

    /// Connects to the leader. It waits for one without end.
    pub async fn dial(&self, tls: Arc<ClientConfig>) -> io::Result<Stream> {
        self.knowledge.tls.send_replace(tls.clone());
        loop {
            let rank = self.knowledge.wait_for_leader().await;
            let mut deposed = Box::pin(self.knowledge.deposed(rank));
            let dialled = tokio::select! {
                dialled = self.addresses[rank].dial(tls.clone()) => dialled,
                () = &mut deposed => continue,
            };
            let error = match dialled {
                Ok(stream) => {
                    let deposed: Option<Deposed> = Some(deposed);
                    return Ok(Box::new(UntilDeposed { stream, deposed }));
                }
                Err(error) => error,
            };
            if timeout(SUCCESSOR_TIMEOUT, deposed).await.is_err() {
                return Err(error);
            }
        }
    }

    /// Why no controller is known to lead. `None` if one is.
    pub fn explain_silence(&self) -> Option<String> {
        if self.knowledge.leader.borrow().is_some() {
            return None;
        }
        let errors = self.knowledge.errors.borrow().join("; ");
        Some(format!("no controller leads: {errors}"))
    }
}

type Deposed = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A connection to the leader, which fails once another controller has taken over.
struct UntilDeposed {
    stream: Stream,
    /// `None` once that has happened.
    deposed: Option<Deposed>,
}

impl UntilDeposed {
    fn stream(&mut self, context: &mut Context) -> io::Result<Pin<&mut Stream>> {
        if let Some(deposed) = &mut self.deposed
            && deposed.as_mut().poll(context).is_pending()
        {
            return Ok(Pin::new(&mut self.stream));
        }
        self.deposed = None;
        Err(io::Error::new(
            io::ErrorKind::ConnectionAborted,
            "another controller has taken over",
        ))
    }
}

impl AsyncRead for UntilDeposed {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        out: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_read(context, out)
    }
}

impl AsyncWrite for UntilDeposed {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.stream(context)?.poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_shutdown(context)
    }
}
