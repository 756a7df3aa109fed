//! Accepts connections, finds out who is at the other end, and lets each kind of peer do only what is its own.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use nix::sys::socket::{Backlog, listen};
use slalom_config::Config;
use slalom_model::{Fault, Refusal};
use slalom_protocol::frame::{REQUEST_LIMIT_BYTES, STRANGER_LIMIT_BYTES};
use slalom_protocol::{Opening, Peer, Reply};
use slalom_transport::async_frame;
use slalom_transport::quota::{self, OPENING_PATIENCE};
use slalom_transport::{Authority, Stream, local};
use tokio::io::BufReader;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::connections::agents::config_files;
use crate::connections::intake;
use crate::connections::unauthenticated::Lobby;
use crate::controller::Controller;
use crate::identity::members::Credential;

const LOBBY_LIMIT: usize = 10_000;
/// After a failed accept, which mostly means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long commands wait for the engine after the machine has slept.
const WAKE_WITHIN: Duration = Duration::from_secs(2);

pub(crate) fn bind(config: &Config) -> anyhow::Result<TcpListener> {
    let port = config.controller_port;
    let addresses: Vec<SocketAddr> = match config
        .controllers
        .get(crate::failover::own_rank(config).unwrap_or(0))
        .filter(|_| config.listen_on_own_address)
    {
        Some(host) => (host.address.as_str(), port)
            .to_socket_addrs()
            .with_context(|| format!("cannot find {}", host.address))?
            .collect(),
        None => vec![
            (Ipv6Addr::UNSPECIFIED, port).into(),
            (Ipv4Addr::UNSPECIFIED, port).into(),
        ],
    };
    let listener = TcpListener::bind(&addresses[..])
        .with_context(|| format!("cannot listen on SlurmctldPort {port}"))?;
    listen(&listener, Backlog::MAXALLOWABLE)?;
    Ok(listener)
}

async fn accepted<T>(controller: &Controller, result: io::Result<T>) -> Option<T> {
    if let Err(error) = &result {
        tracing::warn!("cannot accept a connection: {error}");
        controller.monitor.note_accept_failure(error);
        sleep(ACCEPT_PAUSE).await;
    }
    result.ok()
}

pub(crate) async fn locally(controller: Arc<Controller>, listener: UnixListener) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::UnixListener::from_std(listener)?;
    let mut slept_seconds = crate::engine::sleep::total_seconds();
    loop {
        let Some((stream, _)) = accepted(&controller, listener.accept().await).await else {
            continue;
        };
        // Until the engine has had a batch since the machine woke, the snapshot shows the sleep as time spent running.
        if crate::engine::sleep::total_seconds() > slept_seconds {
            slept_seconds = crate::engine::sleep::total_seconds();
            let _ = timeout(WAKE_WITHIN, controller.decide(|_| Ok(()))).await;
        }
        let controller = controller.clone();
        tokio::spawn(async move {
            controller
                .serve_local(local::peer(&stream)?, buffered(stream))
                .await
        });
    }
}

pub(crate) async fn remotely(
    controller: Arc<Controller>,
    listener: TcpListener,
    acceptor: TlsAcceptor,
    authority: Arc<Authority>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let mut lobby = Lobby::new((quota::descriptors() / 8).min(LOBBY_LIMIT));
    loop {
        let Some((socket, from)) = accepted(&controller, listener.accept().await).await else {
            continue;
        };
        let (controller, acceptor, authority) =
            (controller.clone(), acceptor.clone(), authority.clone());
        let mut place = lobby.enter().await;
        tokio::spawn(async move {
            socket.set_nodelay(true)?;
            if place
                .during(slalom_daemon::http::is_spoken(&socket))
                .await?
            {
                return place.during(Box::pin(controller.serve_http(socket))).await;
            }
            let stream = place
                .during(async { timeout(OPENING_PATIENCE, acceptor.accept(socket)).await? })
                .await?;
            let revocations = controller.revocations.subscribe();
            let credential = match stream
                .get_ref()
                .1
                .peer_certificates()
                .and_then(<[_]>::first)
            {
                Some(certificate) => controller.member_with(certificate).await,
                None => None,
            };
            let Some(credential) = credential else {
                return place
                    .during(controller.serve_stranger(&authority, from.ip(), buffered(stream)))
                    .await;
            };
            drop(place);
            let serving = controller.serve_member(&authority, &credential, buffered(stream));
            controller
                .until_revoked(&credential.name, revocations, serving)
                .await
        });
        // Handshakes are dear, so a flood of them adds only one to each round of the other connections' work.
        tokio::task::yield_now().await;
    }
}

fn buffered(stream: impl slalom_transport::Duplex + 'static) -> Stream {
    Box::new(BufReader::new(stream))
}

async fn answer(mut stream: Stream, reply: Result<Reply, Refusal>) -> io::Result<()> {
    async_frame::send(&mut stream, &reply.unwrap_or_else(Reply::Refused)).await
}

fn not_its_own() -> Result<Reply, Refusal> {
    Err(Fault::ACCESS_DENIED.because("that is not this peer's to ask"))
}

impl Controller {
    /// A process on this host.
    async fn serve_local(self: Arc<Self>, peer: Peer, stream: Stream) -> io::Result<()> {
        let Some((opening, stream)) = self.serve_command(peer, None, stream).await? else {
            return Ok(());
        };
        let is_own = self.config().site.private_folder().is_some()
            && peer.uid == nix::unistd::geteuid().as_raw();
        match opening {
            Opening::Agent { node, report } if is_own => {
                self.serve_agent(node, *report, stream).await
            }
            _ => answer(stream, not_its_own()).await,
        }
    }

    async fn serve_member(
        self: &Arc<Self>,
        authority: &Authority,
        member: &Credential,
        mut stream: Stream,
    ) -> io::Result<()> {
        let reply = match intake::receive(&mut stream, REQUEST_LIMIT_BYTES, None)
            .await?
            .opening
        {
            Opening::Relay(peer) => {
                let Some((_, stream)) =
                    self.serve_command(peer, Some(&member.name), stream).await?
                else {
                    return Ok(());
                };
                return answer(
                    stream,
                    Err(Fault::ACCESS_DENIED.because("only a command's request can be relayed")),
                )
                .await;
            }
            Opening::Agent { node, report } if node == member.name => {
                return self.serve_agent(node, *report, stream).await;
            }
            Opening::Leadership => Ok(Reply::Leads { epoch: self.epoch }),
            Opening::Configuration => Ok(Reply::Files(config_files(&self.config()))),
            Opening::Renew { public_key } => self.renew(authority, member, public_key.0).await,
            _ => not_its_own(),
        };
        answer(stream, reply).await
    }

    /// It showed no certificate, or one that has been revoked.
    async fn serve_stranger(
        &self,
        authority: &Authority,
        from: IpAddr,
        mut stream: Stream,
    ) -> io::Result<()> {
        let reply = match intake::receive(&mut stream, STRANGER_LIMIT_BYTES, None).await?.opening {
            Opening::Leadership => Ok(Reply::Leads { epoch: self.epoch }),
            Opening::Join { name, token, public_key } => self.join(authority, name, from, &token, public_key.0).await,
            _ => Err(Fault::ACCESS_DENIED.because(
                "this host has no certificate, or it was revoked or replaced; to join again, delete member.certificate from its spool folder",
            )),
        };
        answer(stream, reply).await
    }
}
