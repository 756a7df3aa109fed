//! An agent's way to its controller: the local socket in personal mode, otherwise mutual TLS,
//! joining first if need be.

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

use crate::address::Address;
use crate::authority::{join_file_for, new_key, trusting};
use crate::credentials::{JoinFile, read_fields, write_fields};
use crate::leader_watcher::LeaderWatcher;
use crate::membership::Membership;
use crate::{JOIN_FILE, LOGIN_PREFIX, async_frame, local};

const KEY_FILE: &str = "member.key";
const KEY_LABEL: &str = "slalom-key-1";
/// The clock can jump or the host sleep, so the time to renew is looked at again this often.
const RENEWAL_CHECK: Duration = Duration::from_secs(600);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
/// A connection of any kind: a Unix socket, TCP or TLS.
pub type Stream = Box<dyn Duplex>;

pub struct Uplink {
    contact: Contact,
    name: String,
    folder: PathBuf,
    /// Held while the certificate is read, asked for or written, so that one task joins at a time.
    joining: Mutex<()>,
    /// Only with several controllers.
    leader_watcher: OnceLock<LeaderWatcher>,
}

impl Uplink {
    /// `name` is the node's, or a login host's with [`crate::LOGIN_PREFIX`]. The key and
    /// certificate are kept in `folder`, which must exist.
    pub fn new(contact: Contact, name: &str, folder: &Path) -> Self {
        Self {
            contact,
            name: name.to_owned(),
            folder: folder.to_owned(),
            joining: Mutex::new(()),
            leader_watcher: OnceLock::new(),
        }
    }

    /// One try. An error's text says what is wrong, for the log.
    pub async fn connect(&self) -> io::Result<Stream> {
        if !self.contact.mode.uses_network {
            let stream = local::connect(&self.contact)?;
            stream.set_nonblocking(true)?;
            return Ok(Box::new(UnixStream::from_std(stream)?));
        }
        let dialling = async { self.dial(self.member().await?.settings()?).await };
        if let Ok(dialled) = tokio::time::timeout(self.message_timeout(), dialling).await {
            return dialled;
        }
        let explained = self
            .leader_watcher
            .get()
            .and_then(LeaderWatcher::explain_silence);
        let usual = "it does not answer; its log says if it waits for its database";
        Err(io::Error::new(
            io::ErrorKind::TimedOut,
            explained.as_deref().unwrap_or(usual),
        ))
    }

    fn message_timeout(&self) -> Duration {
        Duration::from_secs(self.contact.message_timeout_seconds.max(1).into())
    }

    /// Joins if need be, takes a new key and certificate if they are due, and says when to call
    /// again. Open connections stay, and the old pair stays good, so a lost answer or a crash costs
    /// nothing.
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
                let _joining = self.joining.lock().await;
                member.write(&self.folder)?;
            }
            Ok(member.until_renewal().min(RENEWAL_CHECK))
        };
        tokio::time::timeout(self.message_timeout(), renewal).await?
    }

    /// Connects, sends `opening` and reads its reply. A refusal is an error with the hint as its
    /// text.
    pub async fn open(&self, opening: &Opening) -> io::Result<(Stream, Reply)> {
        let mut stream = self.connect().await?;
        let reply = ask(&mut stream, opening).await?;
        Ok((stream, reply))
    }

    /// To the leader. With several controllers, the stream fails once another has taken over.
    async fn dial(&self, config: ClientConfig) -> io::Result<Stream> {
        let port = self.contact.controller_port;
        let tls = Arc::new(config);
        let address = |host: &ControllerHost| Address {
            host: host.address.clone(),
            port,
        };
        match &self.contact.controllers[..] {
            [] => Err(io::Error::other("no SlurmctldHost is set")),
            [only] => address(only).dial(tls).await,
            all => {
                self.leader_watcher
                    .get_or_init(|| {
                        LeaderWatcher::start(all.iter().map(address).collect(), tls.clone())
                    })
                    .dial(tls)
                    .await
            }
        }
    }

    /// Shakes hands with the controller as one who trusts that file's authority. It neither joins
    /// nor writes.
    pub async fn try_join_file(&self, path: &Path) -> io::Result<()> {
        let join = JoinFile::read(path)?.ok_or(io::ErrorKind::NotFound)?;
        let dialling = self.dial(trusting(&join.authority)?.with_no_client_auth());
        tokio::time::timeout(self.message_timeout(), dialling)
            .await?
            .map(drop)
    }

    /// Where a host other than a controller's has its join file: beside slurm.conf.
    fn copied_join_path(&self) -> PathBuf {
        self.contact.site.path().with_file_name(JOIN_FILE)
    }

    fn read_join_file(&self) -> io::Result<Option<JoinFile>> {
        let state_dir = &self.contact.state_dir;
        match JoinFile::read(&state_dir.join(JOIN_FILE)) {
            // The nodes' join file does not admit a controller's host, but there the authority's
            // key is at hand, from which that host's own follows.
            Ok(Some(for_nodes)) => Ok(Some(
                join_file_for(&self.name, state_dir).unwrap_or(for_nodes),
            )),
            Ok(None) | Err(_) => JoinFile::read(&self.copied_join_path()),
        }
    }

    /// The problem, with how to get a join file.
    fn needs_join_file(&self, problem: &str) -> io::Error {
        let command = match self.name.strip_prefix(LOGIN_PREFIX) {
            Some(host) => format!("slalom join-file {host}"),
            None => "slalom join-file".to_owned(),
        };
        io::Error::other(format!(
            "{problem}: run `{command}` on the controller's host and save what it prints as {}",
            self.copied_join_path().display()
        ))
    }

    /// The TLS identity of this member. A join file from another authority means that the cluster
    /// was made anew.
    async fn member(&self) -> io::Result<Membership> {
        let _joining = self.joining.lock().await;
        match (Membership::read(&self.folder)?, self.read_join_file()) {
            (Some(saved), Ok(Some(join))) if saved.authority == join.authority => {
                if saved.has_expired() {
                    self.join(join, &saved.key()?).await
                } else {
                    Ok(saved)
                }
            }
            (_, Ok(Some(join))) => self.join(join, &self.first_key()?).await,
            (Some(saved), _) if !saved.has_expired() => Ok(saved),
            (_, Err(error)) => Err(error),
            (Some(_), Ok(None)) => Err(self.needs_join_file("this host's certificate has expired")),
            (None, Ok(None)) => Err(self.needs_join_file("there is no join file")),
        }
    }

    /// This host's first key. It is saved before joining, so that a join that was cut off can be
    /// repeated.
    fn first_key(&self) -> io::Result<KeyPair> {
        let path = self.folder.join(KEY_FILE);
        if let Some([key]) = read_fields(&path, KEY_LABEL)? {
            return KeyPair::try_from(key).map_err(io::Error::other);
        }
        let key = new_key()?;
        write_fields(&path, KEY_LABEL, &[key.serialized_der()])?;
        Ok(key)
    }

    /// Trades the join file's token for a certificate, and saves that.
    async fn join(&self, join: JoinFile, key: &KeyPair) -> io::Result<Membership> {
        let config = trusting(&join.authority)?.with_no_client_auth();
        let opening = Opening::Join {
            name: self.name.clone(),
            token: Bytes(join.token),
            public_key: Bytes(key.public_key_raw().to_vec()),
        };
        let reply = ask(&mut self.dial(config).await?, &opening).await?;
        let member = Membership::granted(join.authority, key, reply)?;
        member.write(&self.folder)?;
        Ok(member)
    }
}

/// Sends the opening and reads its reply. A refusal becomes an error.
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
