//! An agent's way to its controller: the local socket in personal mode, otherwise mutual TLS, joining first if need be.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rcgen::KeyPair;
use rustls::ClientConfig;
use rustls::pki_types::{PrivatePkcs8KeyDer, ServerName};
use slalom_config::{Contact, Site};
use slalom_model::Bytes;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::Mutex;
use tokio_rustls::TlsConnector;

use crate::authority::{new_key, trusting};
use crate::credentials::{CONTROLLER_NAME, JoinFile, read_fields, write_fields};
use crate::{JOIN_FILE, Opening, Reply, frame, local, unexpected_reply};

const KEY: (&str, &str) = ("member.key", "slalom-key-1");
const CERTIFICATE: (&str, &str) = ("member.certificate", "slalom-certificate-1");

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

pub struct Uplink {
    contact: Contact,
    name: String,
    folder: PathBuf,
    joining: Mutex<()>,
}

impl Uplink {
    /// `name` is the node's, or a login host's with [`crate::LOGIN_PREFIX`]. The key and certificate are kept in
    /// `folder`, which must exist.
    pub fn new(contact: Contact, name: &str, folder: &Path) -> Self {
        Self { contact, name: name.to_owned(), folder: folder.to_owned(), joining: Mutex::new(()) }
    }

    /// One try. An error's text says what is wrong, for the log.
    pub async fn connect(&self) -> io::Result<Stream> {
        if let Site::Personal(_) = self.contact.site {
            let stream = local::connect(&self.contact)?;
            stream.set_nonblocking(true)?;
            return Ok(Box::new(UnixStream::from_std(stream)?));
        }
        let patience = Duration::from_secs(self.contact.message_timeout_seconds.max(1).into());
        tokio::time::timeout(patience, async { self.dial(self.member().await?).await }).await?
    }

    /// Connects, sends `opening` and reads its reply. A refusal is an error with the hint as its text.
    pub async fn open(&self, opening: &Opening) -> io::Result<(Stream, Reply)> {
        let mut stream = self.connect().await?;
        let reply = ask(&mut stream, opening).await?;
        Ok((stream, reply))
    }

    async fn dial(&self, config: ClientConfig) -> io::Result<Stream> {
        let host = self.contact.controllers.first().ok_or_else(|| io::Error::other("no SlurmctldHost is set"))?;
        let (address, port) = (host.address.as_str(), self.contact.controller_port);
        let locate = |error: io::Error| io::Error::new(error.kind(), format!("{address}:{port}: {error}"));
        let socket = TcpStream::connect((address, port)).await.map_err(locate)?;
        socket.set_nodelay(true)?;
        let name = ServerName::try_from(CONTROLLER_NAME).map_err(io::Error::other)?;
        Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name, socket).await.map_err(locate)?))
    }

    fn join_paths(&self) -> [PathBuf; 2] {
        [self.contact.state_dir.join(JOIN_FILE), self.contact.site.path().with_file_name(JOIN_FILE)]
    }

    /// The TLS identity of this member. A join file from another authority means that the cluster was made anew.
    async fn member(&self) -> io::Result<ClientConfig> {
        let _alone = self.joining.lock().await;
        let [own, copied] = self.join_paths().map(|path| JoinFile::read(&path));
        let join = match own {
            Ok(Some(join)) => Ok(Some(join)),
            Ok(None) | Err(_) => copied,
        };
        let key = self.key()?;
        let path = self.folder.join(CERTIFICATE.0);
        let [authority, certificate] = match (read_fields::<2>(&path, CERTIFICATE.1)?, join) {
            (Some(kept), Ok(Some(join))) if kept[0] == join.authority => kept,
            (Some(kept), Ok(None) | Err(_)) => kept,
            (_, Ok(Some(join))) => {
                let certificate = self.join(&join, &key).await?;
                write_fields(&path, CERTIFICATE.1, &[&join.authority, &certificate])?;
                [join.authority, certificate]
            }
            (None, Err(error)) => return Err(error),
            (None, Ok(None)) => {
                let [_, beside] = self.join_paths();
                let advice = "run `slalom join-file` on the controller's host and save what it prints as";
                return Err(io::Error::other(format!("there is no join file: {advice} {}", beside.display())));
            }
        };
        let builder = trusting(&authority)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        builder.with_client_auth_cert(vec![certificate.into()], key.into()).map_err(io::Error::other)
    }

    /// Saved before joining, so that a join that was cut off can be repeated.
    fn key(&self) -> io::Result<KeyPair> {
        let path = self.folder.join(KEY.0);
        if let Some([key]) = read_fields(&path, KEY.1)? {
            return KeyPair::try_from(key).map_err(io::Error::other);
        }
        let key = new_key()?;
        write_fields(&path, KEY.1, &[key.serialized_der()])?;
        Ok(key)
    }

    async fn join(&self, join: &JoinFile, key: &KeyPair) -> io::Result<Vec<u8>> {
        let config = trusting(&join.authority)?.with_no_client_auth();
        let (token, public_key) = (Bytes(join.token.clone()), Bytes(key.public_key_raw().to_vec()));
        match ask(&mut self.dial(config).await?, &Opening::Join { name: self.name.clone(), token, public_key }).await? {
            Reply::Certificate(certificate) => Ok(certificate.0),
            _ => Err(io::Error::other(unexpected_reply())),
        }
    }
}

async fn ask(stream: &mut Stream, opening: &Opening) -> io::Result<Reply> {
    frame::send(stream, opening).await?;
    match frame::receive(stream, frame::NO_LIMIT).await? {
        Reply::Refused(refusal) => {
            let cause = refusal.hint.unwrap_or_else(|| refusal.fault.to_string());
            Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("the controller refused: {cause}")))
        }
        reply => Ok(reply),
    }
}
