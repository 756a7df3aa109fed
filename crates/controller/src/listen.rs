//! Accepts connections, finds out who is at the other end, and lets each kind of peer do only what is its own.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use slalom_config::{Config, Site};
use slalom_model::{Fault, Refusal};
use slalom_wire::frame::{self, REQUEST_LIMIT_BYTES, STRANGER_LIMIT_BYTES};
use slalom_wire::local::{self, Peer};
use slalom_wire::{Authority, Opening, Reply, Stream};
use tokio::io::BufReader;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::agents::config_files;
use crate::controller::Controller;

/// A peer that has not said what it wants by then is dropped.
const OPENING_PATIENCE: Duration = Duration::from_secs(30);
/// After a failed accept, which mostly means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

enum Identity {
    /// A process on this host.
    Local(Peer),
    /// It showed the certificate of this member.
    Member(String),
    /// It showed none, or one that has been revoked.
    Stranger(Arc<Authority>),
}

pub(crate) fn bind(config: &Config) -> anyhow::Result<TcpListener> {
    let port = config.controller_port;
    let addresses: Vec<SocketAddr> = match config.controllers.first().filter(|_| config.listen_on_own_address) {
        Some(host) => (host.address.as_str(), port)
            .to_socket_addrs()
            .with_context(|| format!("cannot find {}", host.address))?
            .collect(),
        None => vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()],
    };
    TcpListener::bind(&addresses[..]).with_context(|| format!("cannot listen on SlurmctldPort {port}"))
}

async fn accepted<T>(result: io::Result<T>) -> Option<T> {
    if let Err(error) = &result {
        tracing::warn!("cannot accept a connection: {error}");
        sleep(ACCEPT_PAUSE).await;
    }
    result.ok()
}

pub(crate) async fn locally(controller: Arc<Controller>, listener: UnixListener) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::UnixListener::from_std(listener)?;
    loop {
        let Some((stream, _)) = accepted(listener.accept().await).await else { continue };
        let controller = controller.clone();
        tokio::spawn(
            async move { controller.converse(Identity::Local(local::peer(&stream)?), Box::new(stream)).await },
        );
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
    loop {
        let Some((socket, _)) = accepted(listener.accept().await).await else { continue };
        let (controller, acceptor, authority) = (controller.clone(), acceptor.clone(), authority.clone());
        tokio::spawn(async move {
            socket.set_nodelay(true)?;
            let stream = timeout(OPENING_PATIENCE, acceptor.accept(socket)).await??;
            let member = match stream.get_ref().1.peer_certificates().and_then(<[_]>::first) {
                Some(certificate) => controller.member_with(certificate.to_vec()).await,
                None => None,
            };
            controller.converse(member.map_or(Identity::Stranger(authority), Identity::Member), Box::new(stream)).await
        });
    }
}

async fn opening(stream: &mut Stream, limit: u32) -> io::Result<Opening> {
    let opening = timeout(OPENING_PATIENCE, frame::receive(stream, limit)).await?;
    if let Some(error) = opening.as_ref().err().filter(|error| error.kind() == io::ErrorKind::InvalidData) {
        let refusal = Fault::NOT_SUPPORTED.because(format!("the controller does not understand the request: {error}"));
        frame::send(stream, &Reply::Refused(refusal)).await?;
    }
    opening
}

impl Controller {
    async fn converse(self: Arc<Self>, identity: Identity, stream: Stream) -> io::Result<()> {
        let mut stream: Stream = Box::new(BufReader::new(stream));
        let limit = if matches!(identity, Identity::Stranger(_)) { STRANGER_LIMIT_BYTES } else { REQUEST_LIMIT_BYTES };
        let is_personal = matches!(self.config().site, Site::Personal(_));
        let reply: Result<Reply, Refusal> = match (identity, opening(&mut stream, limit).await?) {
            (Identity::Local(peer), Opening::Request(request)) => return self.serve_request(peer, None, request, stream).await,
            (Identity::Member(host), Opening::Relay(peer)) => match opening(&mut stream, limit).await? {
                Opening::Request(request) => return self.serve_request(peer, Some(host), request, stream).await,
                _ => Err(Fault::ACCESS_DENIED.because("only a command's request can be relayed")),
            },
            (Identity::Local(peer), Opening::Agent { node, report }) if is_personal && peer.uid == nix::unistd::geteuid().as_raw() => {
                return self.serve_agent(node, *report, stream).await;
            }
            (Identity::Member(name), Opening::Agent { node, report }) if name == node => {
                return self.serve_agent(node, *report, stream).await;
            }
            (Identity::Member(_), Opening::Configuration) => Ok(Reply::Files(config_files(&self.config()))),
            (Identity::Stranger(authority), Opening::Join { name, token, public_key }) => {
                self.join(&authority, name, &token, public_key.0).await.map(Reply::Certificate)
            }
            (Identity::Stranger(_), _) => Err(Fault::ACCESS_DENIED.because(
                "this host has no certificate, or it was revoked; to join again, delete member.certificate from its spool folder",
            )),
            (Identity::Local(_) | Identity::Member(_), _) => Err(Fault::ACCESS_DENIED.because("that is not this peer's to ask")),
        };
        frame::send(&mut stream, &reply.unwrap_or_else(Reply::Refused)).await
    }
}
