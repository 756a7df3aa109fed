//! Accepts connections, finds out who is at the other end, and lets each kind of peer do only what
//! is its own.
//!
//! | the peer | is known by | and may |
//! |---|---|---|
//! | a process on this host | the kernel | send a request, or be a personal cluster's agent |
//! | a member | its certificate | be that node's agent, relay a request, renew, fetch slurm.conf |
//! | any other host | nothing | join, ask who leads, or read probes and metrics over HTTP |

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use nix::sys::socket::{Backlog, listen};
use nix::unistd::geteuid;
use slalom_config::Config;
use slalom_daemon::http;
use slalom_model::{Fault, Refusal};
use slalom_protocol::frame::{REQUEST_LIMIT_BYTES, UNAUTHENTICATED_LIMIT_BYTES};
use slalom_protocol::{Opening, Peer, Reply};
use slalom_transport::quota::{self, OPENING_TIMEOUT};
use slalom_transport::{Authority, Duplex, Stream, async_frame, local};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::intake::receive_opening;
use super::unauthenticated::{Slot, UnauthenticatedConnections};
use crate::controller::Controller;
use crate::engine::machine_slept_seconds;
use crate::failover::own_rank;
use crate::identity::members::ProvenMember;
use crate::requests::administration::config_files;

/// There are fewer if the daemon has under eight times as many descriptors.
const UNAUTHENTICATED_LIMIT: usize = 10_000;
/// The pause after a failed accept, which mostly means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long commands wait for the engine after the machine has slept.
const WAKE_TIMEOUT: Duration = Duration::from_secs(2);

/// Opens SlurmctldPort.
pub(crate) fn bind(config: &Config) -> anyhow::Result<TcpListener> {
    let port = config.controller_port;
    let own_host = config.controllers.get(own_rank(config).unwrap_or(0));
    let addresses: Vec<SocketAddr> = match own_host {
        Some(host) if config.listen_on_own_address => (host.address.as_str(), port)
            .to_socket_addrs()
            .with_context(|| format!("cannot find {}", host.address))?
            .collect(),
        _ => vec![
            (Ipv6Addr::UNSPECIFIED, port).into(),
            (Ipv4Addr::UNSPECIFIED, port).into(),
        ],
    };
    let listener = TcpListener::bind(&addresses[..])
        .with_context(|| format!("cannot listen on SlurmctldPort {port}"))?;
    listen(&listener, Backlog::MAXALLOWABLE)?;
    Ok(listener)
}

pub(crate) async fn on_local_socket(
    controller: Arc<Controller>,
    listener: UnixListener,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::UnixListener::from_std(listener)?;
    let mut slept_seconds = machine_slept_seconds();
    loop {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) => {
                controller.pause_after_failed_accept(&error).await;
                continue;
            }
        };
        // Until the engine has run a batch since the machine woke, the snapshot shows the sleep as
        // time spent running.
        if machine_slept_seconds() > slept_seconds {
            slept_seconds = machine_slept_seconds();
            let _ = timeout(WAKE_TIMEOUT, controller.await_batch()).await;
        }
        let controller = controller.clone();
        tokio::spawn(async move {
            let peer = local::peer(&socket)?;
            controller.serve_local(peer, buffered(socket)).await
        });
    }
}

pub(crate) async fn on_port(
    controller: Arc<Controller>,
    listener: TcpListener,
    acceptor: TlsAcceptor,
    authority: Arc<Authority>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let capacity = (quota::descriptors() / 8).min(UNAUTHENTICATED_LIMIT);
    let mut unauthenticated = UnauthenticatedConnections::new(capacity);
    loop {
        let (socket, from) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                controller.pause_after_failed_accept(&error).await;
                continue;
            }
        };
        let remote = RemoteConnection {
            socket,
            from: from.ip(),
            slot: unauthenticated.admit().await,
        };
        tokio::spawn(
            controller
                .clone()
                .serve_remote(remote, acceptor.clone(), authority.clone()),
        );
        // Handshakes are costly, so a flood of them adds only one to each round of the other
        // connections' work.
        tokio::task::yield_now().await;
    }
}

/// A connection to the port, before anything is known of its peer.
struct RemoteConnection {
    socket: TcpStream,
    from: IpAddr,
    slot: Slot,
}

fn buffered(stream: impl Duplex + 'static) -> Stream {
    Box::new(BufReader::new(stream))
}

async fn answer(mut stream: Stream, reply: Result<Reply, Refusal>) -> io::Result<()> {
    async_frame::send(&mut stream, &reply.unwrap_or_else(Reply::Refused)).await
}

fn not_for_this_peer() -> Refusal {
    Fault::ACCESS_DENIED.because("that is not this peer's to ask")
}

impl Controller {
    async fn pause_after_failed_accept(&self, error: &io::Error) {
        tracing::warn!("cannot accept a connection: {error}");
        self.monitor.note_accept_failure(error);
        sleep(ACCEPT_PAUSE).await;
    }

    /// Serves a process on this host.
    async fn serve_local(self: Arc<Self>, peer: Peer, stream: Stream) -> io::Result<()> {
        let Some((opening, stream)) = self.serve_command(peer, None, stream).await? else {
            return Ok(());
        };
        // The agents of a personal cluster or a sandbox have no certificates.
        let may_be_agent = !self.config().mode.uses_network && peer.uid == geteuid().as_raw();
        match opening {
            Opening::Agent { node, report } if may_be_agent => {
                self.serve_agent(node, report, stream).await
            }
            _ => answer(stream, Err(not_for_this_peer())).await,
        }
    }

    async fn serve_remote(
        self: Arc<Self>,
        connection: RemoteConnection,
        acceptor: TlsAcceptor,
        authority: Arc<Authority>,
    ) -> io::Result<()> {
        let RemoteConnection {
            socket,
            from,
            mut slot,
        } = connection;
        socket.set_nodelay(true)?;
        if slot.unless_displaced(http::is_spoken(&socket)).await? {
            return slot
                .unless_displaced(Box::pin(self.serve_http(socket)))
                .await;
        }
        let handshake = async { timeout(OPENING_TIMEOUT, acceptor.accept(socket)).await? };
        let stream = slot.unless_displaced(handshake).await?;
        // Before the member is looked up, so that no revocation falls in between.
        let revocations = self.engine.revocations.subscribe();
        let (_, session) = stream.get_ref();
        let member = match session.peer_certificates() {
            Some([certificate, ..]) => self.member_with(certificate).await,
            _ => None,
        };
        let Some(member) = member else {
            let serving = self.serve_non_member(&authority, from, buffered(stream));
            return slot.unless_displaced(serving).await;
        };
        drop(slot);
        let serving = self.serve_member(&authority, &member, buffered(stream));
        self.until_revoked(&member.name, revocations, serving).await
    }

    async fn serve_member(
        self: &Arc<Self>,
        authority: &Authority,
        member: &ProvenMember,
        mut stream: Stream,
    ) -> io::Result<()> {
        let received = receive_opening(&mut stream, REQUEST_LIMIT_BYTES, None).await?;
        let reply = match received.opening {
            Opening::Relay(peer) => return self.serve_relayed(peer, &member.name, stream).await,
            Opening::Agent { node, report } if node == member.name => {
                return self.serve_agent(node, report, stream).await;
            }
            Opening::Leadership => Ok(Reply::Leads { epoch: self.epoch }),
            Opening::Configuration => Ok(Reply::Files(config_files(&self.config()))),
            Opening::Renew { public_key } => self.renew(authority, member, &public_key).await,
            _ => Err(not_for_this_peer()),
        };
        answer(stream, reply).await
    }

    /// Serves a command on another host, for whose identity a member vouches.
    async fn serve_relayed(
        self: &Arc<Self>,
        peer: Peer,
        member: &str,
        stream: Stream,
    ) -> io::Result<()> {
        let Some((_, stream)) = self.serve_command(peer, Some(member), stream).await? else {
            return Ok(());
        };
        let refusal = Fault::ACCESS_DENIED.because("only a command's request can be relayed");
        answer(stream, Err(refusal)).await
    }

    /// Serves a host that showed no certificate, or one that has been revoked.
    async fn serve_non_member(
        &self,
        authority: &Authority,
        from: IpAddr,
        mut stream: Stream,
    ) -> io::Result<()> {
        let received = receive_opening(&mut stream, UNAUTHENTICATED_LIMIT_BYTES, None).await?;
        let reply = match received.opening {
            Opening::Leadership => Ok(Reply::Leads { epoch: self.epoch }),
            Opening::Join {
                name,
                token,
                public_key,
            } => self.join(authority, name, from, &token, public_key.0).await,
            _ => Err(Fault::ACCESS_DENIED.because(
                "this host has no certificate, or it was revoked or replaced; to join again, \
                 delete member.certificate from its spool folder",
            )),
        };
        answer(stream, reply).await
    }
}
