//! A supervisor's connection to srun. Once made, it never blocks.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use nix::poll::PollFlags;
use nix::sys::socket::{setsockopt, sockopt};
use slalom_wire::frame;

use super::files::describe;
use super::onlookers::Onlookers;
use crate::inbox::Inbox;
use crate::step::{CHUNK_BYTES, FRAME_LIMIT_BYTES, FromSrun, Greeting, Party, Rendezvous, Secret, TaskEvent, ToSrun};

/// With this much unsent, the tasks' output is left in their pipes.
const OUTBOX_LIMIT_BYTES: usize = 4 * CHUNK_BYTES;
/// After this much silence the kernel starts to ask whether srun's host is still there.
const KEEPALIVE_SECONDS: u32 = 60;

#[derive(Default)]
pub struct SrunLink {
    /// Once srun has gone, what is sent is dropped. The tasks may have last words, which must not kill them.
    socket: Option<File>,
    /// Until srun has proved itself.
    doubt: Option<(Secret, String)>,
    inbox: Inbox,
    outbox: Vec<u8>,
    events: Vec<(TaskEvent, Vec<u32>)>,
    pids: Vec<(u32, i32)>,
    pub onlookers: Onlookers,
}

pub fn dial(rendezvous: &Rendezvous, patience: Duration) -> io::Result<OwnedFd> {
    match rendezvous {
        Rendezvous::Local(name) => {
            let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
            socket.set_nonblocking(true).map(|()| socket.into())
        }
        Rendezvous::Tcp { host, port } => {
            let mut connected = Err(io::ErrorKind::AddrNotAvailable.into());
            for address in (host.as_str(), *port).to_socket_addrs()? {
                connected = connected.or_else(|_| TcpStream::connect_timeout(&address, patience));
            }
            let socket = connected?;
            socket.set_nodelay(true)?;
            setsockopt(&socket, sockopt::KeepAlive, &true)?;
            setsockopt(&socket, sockopt::TcpKeepIdle, &KEEPALIVE_SECONDS)?;
            socket.set_nonblocking(true).map(|()| socket.into())
        }
    }
}

impl SrunLink {
    pub fn connect(rendezvous: &Rendezvous, secret: &Secret, node: &str, patience: Duration) -> Result<Self, String> {
        let socket = dial(rendezvous, patience).map_err(|error| match rendezvous {
            Rendezvous::Tcp { host, port } => format!("cannot reach srun at {host}:{port}: {}", describe(&error)),
            Rendezvous::Local(_) => format!("cannot reach srun: {}", describe(&error)),
        })?;
        let outbox = frame::encode(&Greeting { node: node.to_owned(), proof: secret.proof(Party::Supervisor, node) });
        let doubt = Some((secret.clone(), node.to_owned()));
        let mut link = Self { socket: Some(socket.into()), doubt, outbox, ..Self::default() };
        // srun can answer while the tasks are prepared. A failure shows again at the next write.
        let _ = link.write();
        Ok(link)
    }

    pub fn interest(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        let writing = if self.outbox.is_empty() { PollFlags::empty() } else { PollFlags::POLLOUT };
        Some((self.socket.as_ref()?.as_fd(), PollFlags::POLLIN | writing))
    }

    /// From which this host reaches srun, unless that is by a Unix socket.
    pub fn own_address(&self) -> Option<std::net::IpAddr> {
        let copy = TcpStream::from(OwnedFd::from(self.socket.as_ref()?.try_clone().ok()?));
        copy.local_addr().ok().map(|address| address.ip())
    }

    pub fn is_open(&self) -> bool {
        self.socket.is_some()
    }

    pub fn close(&mut self) {
        (self.socket, self.outbox) = Default::default();
    }

    pub fn is_trusted(&self) -> bool {
        self.doubt.is_none()
    }

    pub fn backlog_bytes(&self) -> usize {
        self.outbox.len()
    }

    pub fn has_room(&self) -> bool {
        self.outbox.len() < OUTBOX_LIMIT_BYTES
    }

    pub fn send(&mut self, message: &ToSrun) {
        if let ToSrun::Finished = message {
            self.queue_events();
        }
        self.onlookers.overhear(message);
        frame::append(&mut self.outbox, message);
    }

    pub fn note(&mut self, rank: u32, event: TaskEvent) {
        match self.events.iter_mut().find(|(same, _)| *same == event) {
            Some((_, ranks)) => ranks.push(rank),
            None => self.events.push((event, vec![rank])),
        }
    }

    pub fn note_pid(&mut self, rank: u32, pid: nix::unistd::Pid) {
        self.pids.push((rank, pid.as_raw()));
    }

    fn queue_events(&mut self) {
        if !self.pids.is_empty() {
            frame::append(&mut self.outbox, &ToSrun::Pids(std::mem::take(&mut self.pids)));
        }
        for (event, ranks) in std::mem::take(&mut self.events) {
            self.send(&ToSrun::Tasks { ranks: ranks.into_iter().collect(), event });
        }
    }

    /// Sends as much as the connection takes.
    pub fn flush(&mut self) -> io::Result<()> {
        self.queue_events();
        self.write()
    }

    fn write(&mut self) -> io::Result<()> {
        let Some(socket) = &mut self.socket else {
            self.outbox.clear();
            return Ok(());
        };
        match (!self.outbox.is_empty()).then(|| socket.write(&self.outbox)) {
            Some(Ok(written)) => drop(self.outbox.drain(..written)),
            Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            Some(Err(_)) | None => {}
        }
        Ok(())
    }

    /// An error means that srun has gone, or that it is not srun.
    pub fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Vec<FromSrun>> {
        match self.socket.as_ref().ok_or(io::ErrorKind::NotConnected)?.read(buffer) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => self.inbox.extend(&buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        let mut messages = Vec::new();
        while let Some(message) = self.inbox.take(FRAME_LIMIT_BYTES)? {
            match (&self.doubt, &message) {
                (None, _) => messages.push(message),
                (Some((secret, node)), FromSrun::Welcome(proof)) if secret.accepts(*proof, Party::Srun, node) => {
                    self.doubt = None
                }
                (Some(_), _) => return Err(io::ErrorKind::PermissionDenied.into()),
            }
        }
        Ok(messages)
    }
}
