//! Opens the server's addresses, and speaks HTTP on each connection to them, inside TLS if there is
//! a certificate.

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
use slalom_transport::quota::{self, OPENING_TIMEOUT};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::version::TLS13;

/// After a failed accept, which mostly means that descriptors have run out.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// The open-file limit, divided by this, is the most connections that are served at once.
const DESCRIPTORS_PER_CONNECTION: usize = 4;

/// An open address. It needs no runtime yet, so it can be opened before root is given up.
pub struct Listener {
    socket: Socket,
    tls: Option<TlsAcceptor>,
}

enum Socket {
    Tcp(TcpListener, SocketAddr),
    Unix(UnixListener, PathBuf),
}

/// A [`Socket`] that has been handed to tokio.
enum AsyncSocket {
    Tcp(tokio::net::TcpListener),
    Unix(tokio::net::UnixListener),
}

/// Reads a chain of certificates and its private key, both in PEM.
pub fn load_tls(certificate_file: &Path, key_file: &Path) -> anyhow::Result<TlsAcceptor> {
    let certificate_name = certificate_file.display();
    let chain = CertificateDer::pem_file_iter(certificate_file)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read certificates from {certificate_name}"))?;
    let key = PrivateKeyDer::from_pem_file(key_file)
        .with_context(|| format!("cannot read a key from {}", key_file.display()))?;
    let config = ServerConfig::builder_with_provider(slalom_transport::provider())
        .with_protocol_versions(&[&TLS13])?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .with_context(|| format!("cannot serve TLS with {certificate_name}"))?;
    Ok(Arc::new(config).into())
}

/// Serves `router` on every listener. It returns only if one of them cannot be used.
pub async fn serve(listeners: Vec<Listener>, router: Router) -> anyhow::Result<()> {
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit)?;
    let max_connections = quota::descriptors() / DESCRIPTORS_PER_CONNECTION;
    let connection_permits = Arc::new(Semaphore::new(max_connections));
    let mut tasks = JoinSet::new();
    for listener in listeners {
        tasks.spawn(listener.accept_forever(router.clone(), connection_permits.clone()));
    }
    let first_to_end = tasks.join_next().await;
    let result = first_to_end.context("there is no address to listen on")??;
    Ok(result?)
}

impl Listener {
    /// `[HOST]:PORT`, where no host means loopback, or `unix:PATH`, on which there is never TLS.
    pub fn bind(address: &str, tls: Option<TlsAcceptor>) -> anyhow::Result<Self> {
        let unix_path = address
            .strip_prefix("unix://")
            .or(address.strip_prefix("unix:"));
        match unix_path {
            Some(path) => Self::bind_unix(Path::new(path)),
            None => Self::bind_tcp(address, tls),
        }
    }

    fn bind_unix(path: &Path) -> anyhow::Result<Self> {
        let is_socket = path
            .symlink_metadata()
            .is_ok_and(|file| file.file_type().is_socket());
        // A socket on which nobody listens was left by an earlier server.
        if is_socket && UnixStream::connect(path).is_err() {
            std::fs::remove_file(path)?;
        }
        let socket = Socket::Unix(UnixListener::bind(path)?, path.into());
        Ok(Self { socket, tls: None })
    }

    fn bind_tcp(address: &str, tls: Option<TlsAcceptor>) -> anyhow::Result<Self> {
        if address.starts_with("https://") && tls.is_none() {
            anyhow::bail!("that needs --cert-file and --key-file");
        }
        if address.starts_with("http://") && tls.is_some() {
            anyhow::bail!("with a certificate, every port serves TLS");
        }
        let address = address
            .trim_start_matches("https://")
            .trim_start_matches("http://");
        let listener = if address.starts_with(':') {
            TcpListener::bind(format!("127.0.0.1{address}"))?
        } else {
            TcpListener::bind(address)?
        };
        let bound_address = listener.local_addr()?;
        let socket = Socket::Tcp(listener, bound_address);
        Ok(Self { socket, tls })
    }

    /// With the port that the kernel chose, if 0 was asked for.
    pub fn url(&self) -> String {
        match &self.socket {
            Socket::Tcp(_, address) if self.tls.is_some() => format!("https://{address}"),
            Socket::Tcp(_, address) => format!("http://{address}"),
            Socket::Unix(_, path) => format!("unix:{}", path.display()),
        }
    }

    /// While there is no permit, new connections wait in the kernel's backlog.
    async fn accept_forever(self, router: Router, permits: Arc<Semaphore>) -> io::Result<()> {
        tracing::info!("listening on {}", self.url());
        if let Socket::Tcp(_, address) = &self.socket
            && self.tls.is_none()
            && !address.ip().is_loopback()
        {
            tracing::warn!(
                "tokens will cross the network in the clear; give --cert-file and --key-file"
            );
        }
        let socket = AsyncSocket::new(self.socket)?;
        loop {
            let permit = permits.clone().acquire_owned().await;
            let stream = match socket.accept().await {
                Ok(stream) => stream,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(ACCEPT_RETRY_DELAY).await;
                    continue;
                }
            };
            let connection = serve_connection(stream, self.tls.clone(), router.clone());
            tokio::spawn(async move {
                if let Err(error) = connection.await {
                    tracing::debug!("a connection ended: {error}");
                }
                drop(permit);
            });
        }
    }
}

impl AsyncSocket {
    fn new(socket: Socket) -> io::Result<Self> {
        match socket {
            Socket::Tcp(listener, _) => {
                listener.set_nonblocking(true)?;
                Ok(Self::Tcp(tokio::net::TcpListener::from_std(listener)?))
            }
            Socket::Unix(listener, _) => {
                listener.set_nonblocking(true)?;
                Ok(Self::Unix(tokio::net::UnixListener::from_std(listener)?))
            }
        }
    }

    async fn accept(&self) -> io::Result<Stream> {
        match self {
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Ok(Box::new(stream))
            }
            Self::Unix(listener) => {
                let (stream, _) = listener.accept().await?;
                Ok(Box::new(stream))
            }
        }
    }
}

async fn serve_connection(
    stream: Stream,
    tls: Option<TlsAcceptor>,
    router: Router,
) -> io::Result<()> {
    let stream: Stream = match tls {
        Some(acceptor) => Box::new(timeout(OPENING_TIMEOUT, acceptor.accept(stream)).await??),
        None => stream,
    };
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new());
    http.header_read_timeout(OPENING_TIMEOUT);
    http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .await
        .map_err(io::Error::other)
}
