//! An agent's way to its controller: the local socket in personal mode, otherwise mutual TLS, joining first if need be.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rcgen::KeyPair;
use rustls::ClientConfig;
use slalom_config::{Contact, ControllerHost};
use slalom_model::Bytes;
use slalom_protocol::{Opening, Reply, frame};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use crate::async_frame;
use crate::authority::{join_file_for, new_key, trusting};
use crate::credentials::{JoinFile, read_fields, write_fields};
use crate::lookout::{Address, Lookout};
use crate::membership::Membership;
use crate::{JOIN_FILE, LOGIN_PREFIX, local};

const KEY: (&str, &str) = ("member.key", "slalom-key-1");
/// The clock can jump or the host sleep, so the time to renew is looked at again this often.
const RENEWAL_CHECK: Duration = Duration::from_secs(600);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

pub struct Uplink {
    contact: Contact,
    name: String,
    folder: PathBuf,
    joining: Mutex<()>,
    lookout: OnceLock<Lookout>,
}

impl Uplink {
    /// `name` is the node's, or a login host's with [`crate::LOGIN_PREFIX`]. The key and certificate are kept in
    /// `folder`, which must exist.
    pub fn new(contact: Contact, name: &str, folder: &Path) -> Self {
        Self {
            contact,
            name: name.to_owned(),
            folder: folder.to_owned(),
            joining: Mutex::new(()),
            lookout: OnceLock::new(),
        }
    }

    /// One try. An error's text says what is wrong, for the log.
    pub async fn connect(&self) -> io::Result<Stream> {
        if self.contact.site.private_folder().is_some() {
            let stream = local::connect(&self.contact)?;
            stream.set_nonblocking(true)?;
            return Ok(Box::new(UnixStream::from_std(stream)?));
        }
        let dialling = async { self.dial(self.member().await?.settings()?).await };
        tokio::time::timeout(self.patience(), dialling)
            .await
            .map_err(|_| {
                let usual =
                    || "it does not answer; its log says if it waits for its database".to_owned();
                io::Error::new(
                    io::ErrorKind::TimedOut,
                    self.lookout
                        .get()
                        .and_then(Lookout::explain_silence)
                        .unwrap_or_else(usual),
                )
            })?
    }

    fn patience(&self) -> Duration {
        Duration::from_secs(self.contact.message_timeout_seconds.max(1).into())
    }

    /// Joins if need be, takes a new key and certificate if they are due, and says when to call again. Open connections
    /// stay, and the old pair stays good, so a lost answer or a crash costs nothing.
    pub async fn renew(&self) -> io::Result<Duration> {
        let renewal = async {
            let mut member = self.member().await?;
            if member.until_renewal().is_zero() {
                let key = new_key()?;
                let opening = Opening::Renew {
                    public_key: Bytes(key.public_key_raw().to_vec()),
                };
                let reply = ask(&mut self.dial(member.settings()?).await?, &opening).await?;
                member = Membership::granted(member.authority, &key, reply)?;
                let _alone = self.joining.lock().await;
                member.write(&self.folder)?;
            }
            Ok(member.until_renewal().min(RENEWAL_CHECK))
        };
        tokio::time::timeout(self.patience(), renewal).await?
    }

    /// Connects, sends `opening` and reads its reply. A refusal is an error with the hint as its text.
    pub async fn open(&self, opening: &Opening) -> io::Result<(Stream, Reply)> {
        let mut stream = self.connect().await?;
        let reply = ask(&mut stream, opening).await?;
        Ok((stream, reply))
    }

    /// To the leader. With several controllers, the stream fails once another has taken over.
    async fn dial(&self, config: ClientConfig) -> io::Result<Stream> {
        let (port, tls) = (self.contact.controller_port, Arc::new(config));
        let address = |host: &ControllerHost| Address {
            host: host.address.clone(),
            port,
        };
        match &self.contact.controllers[..] {
            [] => Err(io::Error::other("no SlurmctldHost is set")),
            [only] => address(only).dial(tls).await,
            all => {
                self.lookout
                    .get_or_init(|| Lookout::start(all.iter().map(address).collect(), tls.clone()))
                    .dial(tls)
                    .await
            }
        }
    }

    /// Shakes hands with the controller as one who trusts that file's authority. It neither joins nor writes.
    pub async fn try_join_file(&self, path: &Path) -> io::Result<()> {
        let join = JoinFile::read(path)?.ok_or(io::ErrorKind::NotFound)?;
        let dialling = self.dial(trusting(&join.authority)?.with_no_client_auth());
        tokio::time::timeout(self.patience(), dialling)
            .await?
            .map(drop)
    }

    fn join_paths(&self) -> [PathBuf; 2] {
        [
            self.contact.state_dir.join(JOIN_FILE),
            self.contact.site.path().with_file_name(JOIN_FILE),
        ]
    }

    /// The TLS identity of this member. A join file from another authority means that the cluster was made anew.
    async fn member(&self) -> io::Result<Membership> {
        let _alone = self.joining.lock().await;
        let [own, copied] = self.join_paths().map(|path| JoinFile::read(&path));
        let join = match own {
            // On a controller's host, which the nodes' join file does not admit, the authority's key is at hand too.
            Ok(Some(join)) => Ok(Some(
                join_file_for(&self.name, &self.contact.state_dir).unwrap_or(join),
            )),
            Ok(None) | Err(_) => copied,
        };
        let advice = || {
            let [_, beside] = self.join_paths();
            let command = match self.name.strip_prefix(LOGIN_PREFIX) {
                Some(host) => format!("slalom join-file {host}"),
                None => "slalom join-file".to_owned(),
            };
            format!(
                "run `{command}` on the controller's host and save what it prints as {}",
                beside.display()
            )
        };
        match (Membership::read(&self.folder)?, join) {
            (Some(kept), Ok(Some(join))) if kept.authority == join.authority => {
                match kept.has_expired() {
                    true => self.join(join, &kept.key()?).await,
                    false => Ok(kept),
                }
            }
            (_, Ok(Some(join))) => self.join(join, &self.key()?).await,
            (Some(kept), _) if !kept.has_expired() => Ok(kept),
            (_, Err(error)) => Err(error),
            (Some(_), Ok(None)) => Err(io::Error::other(format!(
                "this host's certificate has expired: {}",
                advice()
            ))),
            (None, Ok(None)) => Err(io::Error::other(format!(
                "there is no join file: {}",
                advice()
            ))),
        }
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

    async fn join(&self, join: JoinFile, key: &KeyPair) -> io::Result<Membership> {
        let config = trusting(&join.authority)?.with_no_client_auth();
        let (token, public_key) = (Bytes(join.token), Bytes(key.public_key_raw().to_vec()));
        let opening = Opening::Join {
            name: self.name.clone(),
            token,
            public_key,
        };
        let member = Membership::granted(
            join.authority,
            key,
            ask(&mut self.dial(config).await?, &opening).await?,
        )?;
        member.write(&self.folder).map(|()| member)
    }
}

async fn ask(stream: &mut Stream, opening: &Opening) -> io::Result<Reply> {
    async_frame::send(stream, opening).await?;
    match async_frame::receive(stream, frame::NO_LIMIT).await? {
        Reply::Refused(refusal) => {
            let cause = refusal.hint.unwrap_or_else(|| refusal.fault.to_string());
            Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                format!("the controller refused: {cause}"),
            ))
        }
        reply => Ok(reply),
    }
}
