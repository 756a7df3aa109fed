//! Finds which of several controllers leads, and notices when another takes over.
//!
//! Each controller but the leader is asked for its epoch. A standby does not answer: it holds the connection until it
//! takes over, so the news spreads at once and nothing polls. The highest epoch wins, and every connection to the
//! controller before it fails from then on, even if that one is frozen or cut off.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use slalom_protocol::{Opening, Reply, frame, unexpected_reply};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use crate::Stream;
use crate::async_frame;
use crate::credentials::CONTROLLER_NAME;

/// Shorter than the kernel's growing pauses, so that a host that comes back is found soon.
const CONNECT_PATIENCE: Duration = Duration::from_secs(1);
/// A standby's host may go without a word, so its connection is made anew this often.
const STANDBY_PATIENCE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a caller waits for a successor when the leader refuses the connection.
const SUCCESSOR_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    fn locate(&self, error: io::Error) -> io::Error {
        io::Error::new(
            error.kind(),
            format!("{}:{}: {error}", self.host, self.port),
        )
    }

    async fn connect(&self) -> io::Result<TcpStream> {
        TcpStream::connect((self.host.as_str(), self.port))
            .await
            .map_err(|error| self.locate(error))
    }

    async fn secure(&self, socket: TcpStream, tls: Arc<ClientConfig>) -> io::Result<Stream> {
        socket.set_nodelay(true)?;
        let name = ServerName::try_from(CONTROLLER_NAME).map_err(io::Error::other)?;
        Ok(Box::new(
            TlsConnector::from(tls)
                .connect(name, socket)
                .await
                .map_err(|error| self.locate(error))?,
        ))
    }

    pub async fn dial(&self, tls: Arc<ClientConfig>) -> io::Result<Stream> {
        self.secure(self.connect().await?, tls).await
    }

    async fn epoch(&self, tls: Arc<ClientConfig>) -> io::Result<u64> {
        let socket = timeout(CONNECT_PATIENCE, self.connect())
            .await
            .map_err(|late| self.locate(late.into()))??;
        let asking = async {
            let mut stream = self.secure(socket, tls).await?;
            async_frame::send(&mut stream, &Opening::Leadership).await?;
            match async_frame::receive(&mut stream, frame::STRANGER_LIMIT_BYTES).await? {
                Reply::Leads { epoch } => Ok(epoch),
                _ => Err(self.locate(io::Error::other(unexpected_reply()))),
            }
        };
        timeout(STANDBY_PATIENCE, asking)
            .await
            .map_err(|_| self.locate(io::Error::other(STANDS_BY)))?
    }
}

const STANDS_BY: &str = "it stands by, or does not answer";

#[derive(Clone, Copy)]
struct Leader {
    rank: usize,
    epoch: u64,
}

pub(crate) struct Lookout {
    addresses: Vec<Address>,
    leader: watch::Sender<Option<Leader>>,
    /// The latest that a caller has used, since certificates are renewed.
    tls: watch::Sender<Arc<ClientConfig>>,
    /// Why each controller was last found not to lead.
    troubles: watch::Sender<Vec<String>>,
    _watching: JoinSet<()>,
}

fn deposed(
    leader: &watch::Sender<Option<Leader>>,
    rank: usize,
) -> impl Future<Output = ()> + Send + use<> {
    let mut leader = leader.subscribe();
    async move {
        drop(
            leader
                .wait_for(|leader| leader.is_none_or(|leader| leader.rank != rank))
                .await,
        )
    }
}

impl Lookout {
    pub fn start(addresses: Vec<Address>, tls: Arc<ClientConfig>) -> Self {
        let (leader, tls) = (watch::Sender::new(None::<Leader>), watch::Sender::new(tls));
        let silent = addresses
            .iter()
            .map(|address| address.locate(io::Error::other(STANDS_BY)).to_string());
        let (troubles, mut watching) = (
            watch::Sender::new(silent.collect::<Vec<_>>()),
            JoinSet::new(),
        );
        for (rank, address) in addresses.iter().cloned().enumerate() {
            let (leader, tls, troubles) = (leader.clone(), tls.clone(), troubles.clone());
            watching.spawn(async move {
                let mut pause = FIRST_PAUSE;
                loop {
                    let (began, tls) = (tokio::time::Instant::now(), tls.borrow().clone());
                    match address.epoch(tls).await {
                        Ok(epoch) => {
                            leader.send_if_modified(|known| {
                                let outranks = known.is_none_or(|known| known.epoch < epoch);
                                outranks
                                    .then(|| *known = Some(Leader { rank, epoch }))
                                    .is_some()
                            });
                            deposed(&leader, rank).await;
                        }
                        Err(error) => {
                            troubles.send_modify(|troubles| troubles[rank] = error.to_string())
                        }
                    }
                    pause = if began.elapsed() > SUCCESSOR_PATIENCE {
                        FIRST_PAUSE
                    } else {
                        LONGEST_PAUSE.min(pause * 2)
                    };
                    sleep(pause).await;
                }
            });
        }
        Self {
            addresses,
            leader,
            tls,
            troubles,
            _watching: watching,
        }
    }

    /// It waits for a leader without end.
    pub async fn dial(&self, tls: Arc<ClientConfig>) -> io::Result<Stream> {
        self.tls.send_replace(tls.clone());
        loop {
            let known = self
                .leader
                .subscribe()
                .wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|known| *known);
            let rank = known.map_or(0, |leader| leader.rank);
            let mut deposed = Box::pin(deposed(&self.leader, rank));
            let dialled = tokio::select! {
                dialled = self.addresses[rank].dial(tls.clone()) => dialled,
                () = &mut deposed => continue,
            };
            match dialled {
                Ok(stream) => {
                    return Ok(Box::new(UntilDeposed {
                        stream,
                        deposed: Some(deposed),
                    }));
                }
                Err(error) => timeout(SUCCESSOR_PATIENCE, deposed)
                    .await
                    .map_err(|_| error)?,
            }
        }
    }

    pub fn explain_silence(&self) -> Option<String> {
        self.leader
            .borrow()
            .is_none()
            .then(|| format!("no controller leads: {}", self.troubles.borrow().join("; ")))
    }
}

struct UntilDeposed {
    stream: Stream,
    deposed: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

impl UntilDeposed {
    fn stream(&mut self, context: &mut Context) -> io::Result<Pin<&mut Stream>> {
        self.deposed
            .take_if(|deposed| deposed.as_mut().poll(context).is_ready());
        match self.deposed {
            Some(_) => Ok(Pin::new(&mut self.stream)),
            None => Err(io::Error::new(
                io::ErrorKind::ConnectionAborted,
                "another controller has taken over",
            )),
        }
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
