//! Opens the server's addresses, and speaks HTTP on each connection to them, inside TLS if there is a certificate.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use slalom_transport::Stream;
use slalom_transport::quota::{self, OPENING_PATIENCE};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// After a failed accept, which mostly means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Listener {
    socket: Socket,
    tls: Option<TlsAcceptor>,
}

enum Socket {
    Network(TcpListener, SocketAddr),
    File(UnixListener, PathBuf),
}

pub fn tls(certificate: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain
        .with_context(|| format!("cannot read certificates from {}", certificate.display()))?;
    let key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read a key from {}", key.display()))?;
    let builder = ServerConfig::builder_with_provider(slalom_transport::provider());
    let config = builder
        .with_protocol_versions(&[&tokio_rustls::rustls::version::TLS13])?
        .with_no_client_auth()
        .with_single_cert(chain, key);
    Ok(Arc::new(
        config.with_context(|| format!("cannot serve TLS with {}", certificate.display()))?,
    )
    .into())
}

impl Listener {
    /// `[HOST]:PORT`, where no host means loopback, or `unix:PATH`, on which there is never TLS.
    pub fn bind(address: &str, tls: Option<TlsAcceptor>) -> anyhow::Result<Self> {
        if let Some(path) = address
            .strip_prefix("unix://")
            .or(address.strip_prefix("unix:"))
        {
            let is_socket = Path::new(path)
                .symlink_metadata()
                .is_ok_and(|file| file.file_type().is_socket());
            if is_socket && UnixStream::connect(path).is_err() {
                std::fs::remove_file(path)?;
            }
            return Ok(Self {
                socket: Socket::File(UnixListener::bind(path)?, path.into()),
                tls: None,
            });
        }
        anyhow::ensure!(
            tls.is_some() || !address.starts_with("https://"),
            "that needs --cert-file and --key-file"
        );
        let address = address.trim_start_matches("https://");
        let host = if address.starts_with(':') {
            "127.0.0.1"
        } else {
            ""
        };
        let socket = TcpListener::bind(format!("{host}{address}"))?;
        let address = socket.local_addr()?;
        Ok(Self {
            socket: Socket::Network(socket, address),
            tls,
        })
    }

    /// With the port that the kernel chose, if 0 was asked for.
    pub fn url(&self) -> String {
        match &self.socket {
            Socket::Network(_, address) if self.tls.is_some() => format!("https://{address}"),
            Socket::Network(_, address) => format!("http://{address}"),
            Socket::File(_, path) => format!("unix:{}", path.display()),
        }
    }

    async fn serve(self, router: Router, room: Arc<Semaphore>) -> io::Result<()> {
        tracing::info!("listening on {}", self.url());
        match self.socket {
            Socket::Network(socket, address) => {
                if self.tls.is_none() && !address.ip().is_loopback() {
                    tracing::warn!(
                        "tokens will cross the network in the clear; give --cert-file and --key-file"
                    );
                }
                socket.set_nonblocking(true)?;
                let socket = tokio::net::TcpListener::from_std(socket)?;
                let accept = || async {
                    let (stream, _) = socket.accept().await?;
                    stream
                        .set_nodelay(true)
                        .map(|()| Box::new(stream) as Stream)
                };
                accept_all(accept, self.tls, router, room).await
            }
            Socket::File(socket, _) => {
                socket.set_nonblocking(true)?;
                let socket = tokio::net::UnixListener::from_std(socket)?;
                accept_all(
                    || async { Ok(Box::new(socket.accept().await?.0) as Stream) },
                    None,
                    router,
                    room,
                )
                .await
            }
        }
    }
}

/// It ends only if a listener cannot be used.
pub async fn serve(listeners: Vec<Listener>, router: Router) -> anyhow::Result<()> {
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    let room = Arc::new(Semaphore::new(quota::descriptors() / 4));
    let mut all: JoinSet<_> = listeners
        .into_iter()
        .map(|one| one.serve(router.clone(), room.clone()))
        .collect();
    Ok(all
        .join_next()
        .await
        .context("there is no address to listen on")???)
}

/// Without room, connections wait in the kernel's backlog.
async fn accept_all<Accepting: Future<Output = io::Result<Stream>>>(
    accept: impl Fn() -> Accepting,
    tls: Option<TlsAcceptor>,
    router: Router,
    room: Arc<Semaphore>,
) -> io::Result<()> {
    loop {
        let place = room.clone().acquire_owned().await;
        let Ok(stream) = accept()
            .await
            .inspect_err(|error| tracing::warn!("cannot accept a connection: {error}"))
        else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let conversation = converse(stream, tls.clone(), router.clone());
        tokio::spawn(async move {
            if let Err(error) = conversation.await {
                tracing::debug!("a connection ended: {error}");
            }
            drop(place);
        });
    }
}

async fn converse(stream: Stream, tls: Option<TlsAcceptor>, router: Router) -> io::Result<()> {
    let stream: Stream = match tls {
        Some(acceptor) => Box::new(timeout(OPENING_PATIENCE, acceptor.accept(stream)).await??),
        None => stream,
    };
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(OPENING_PATIENCE);
    http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .await
        .map_err(io::Error::other)
}
