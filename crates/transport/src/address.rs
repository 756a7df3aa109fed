//! The address of one controller, and a TLS connection to it.

use std::io;
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::Stream;
use crate::credentials::CONTROLLER_NAME;

#[derive(Clone)]
pub(crate) struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Puts the address before the error's text.
    pub fn locate(&self, error: io::Error) -> io::Error {
        io::Error::new(
            error.kind(),
            format!("{}:{}: {error}", self.host, self.port),
        )
    }

    pub async fn connect(&self) -> io::Result<TcpStream> {
        TcpStream::connect((self.host.as_str(), self.port))
            .await
            .map_err(|error| self.locate(error))
    }

    /// Shakes hands.
    pub async fn secure(&self, socket: TcpStream, tls: Arc<ClientConfig>) -> io::Result<Stream> {
        socket.set_nodelay(true)?;
        let name = ServerName::try_from(CONTROLLER_NAME).map_err(io::Error::other)?;
        let handshake = TlsConnector::from(tls).connect(name, socket);
        let stream = handshake.await.map_err(|error| self.locate(error))?;
        Ok(Box::new(stream))
    }

    pub async fn dial(&self, tls: Arc<ClientConfig>) -> io::Result<Stream> {
        self.secure(self.connect().await?, tls).await
    }
}
