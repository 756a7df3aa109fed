//! A supervisor's connection to srun, or to an sattach. Once made, it never blocks.

use std::collections::HashSet;
use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{setsockopt, sockopt};
use slalom_protocol::frame;
use slalom_protocol::step::{
    CHUNK_BYTES, FRAME_LIMIT_BYTES, FromSrun, Greeting, Party, Rendezvous, Secret, TaskEvent,
    ToSrun,
};
use slalom_transport::step::{Inbox, StepSocket};

use super::attached::AttachedClients;
use super::files::describe;

/// With this much unsent, the tasks' output is left in their pipes.
const OUTPUT_PAUSE_BYTES: usize = 4 * CHUNK_BYTES;
/// With more than this unsent, srun counts as gone. Only messages that cannot be left in a pipe get
/// that far, such as an endless series of `scontrol notify` while srun reads nothing.
const OUTBOX_LIMIT_BYTES: usize = 256 << 20;
/// After this much silence the kernel starts to ask whether srun's host is still there.
const KEEPALIVE_SECONDS: u32 = 60;
/// How long to wait for srun's part of the TLS handshake before the tasks are prepared.
const HANDSHAKE_TIMEOUT_MILLISECONDS: u16 = 2000;

#[derive(Default)]
pub struct SrunLink {
    /// `None` once srun has gone. What is sent is then dropped, so that the tasks can still write
    /// their last output without being killed for it.
    socket: Option<StepSocket>,
    /// The secret and the node's name that srun's proof must fit. `None` once it has.
    awaited_proof: Option<(Secret, String)>,
    inbox: Inbox,
    outbox: Vec<u8>,
    /// The ranks to which each event has happened since the last flush, to be sent as one message.
    events: Vec<(TaskEvent, Vec<u32>)>,
    /// The rank and pid of each task that has started since the last flush.
    pids: Vec<(u32, i32)>,
    pub attached: AttachedClients,
}

/// Connects to srun, sattach or another supervisor, with TLS if the rendezvous says so. It never
/// falls back from that.
pub fn dial(rendezvous: &Rendezvous, secret: &Secret, timeout: Duration) -> io::Result<StepSocket> {
    let socket = open_socket(rendezvous, timeout)?;
    match rendezvous {
        Rendezvous::Tcp {
            takes_tls: true, ..
        } => StepSocket::calling_with_tls(socket, secret),
        Rendezvous::Tcp { .. } | Rendezvous::Local(_) => Ok(StepSocket::plain(socket)),
    }
}

fn open_socket(rendezvous: &Rendezvous, timeout: Duration) -> io::Result<OwnedFd> {
    match rendezvous {
        Rendezvous::Local(name) => {
            let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
            socket.set_nonblocking(true).map(|()| socket.into())
        }
        Rendezvous::Tcp { host, port, .. } => {
            let mut connected = Err(io::ErrorKind::AddrNotAvailable.into());
            for address in (host.as_str(), *port).to_socket_addrs()? {
                connected = connected.or_else(|_| TcpStream::connect_timeout(&address, timeout));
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
    pub fn connect(
        rendezvous: &Rendezvous,
        secret: &Secret,
        node: &str,
        timeout: Duration,
    ) -> Result<Self, String> {
        let socket = dial(rendezvous, secret, timeout).map_err(|error| match rendezvous {
            Rendezvous::Tcp { host, port, .. } => {
                format!("cannot reach srun at {host}:{port}: {}", describe(&error))
            }
            Rendezvous::Local(_) => format!("cannot reach srun: {}", describe(&error)),
        })?;
        let outbox = frame::encode(&Greeting {
            node: node.to_owned(),
            proof: secret.proof(Party::Supervisor, node),
        });
        let mut link = Self {
            socket: Some(socket),
            awaited_proof: Some((secret.clone(), node.to_owned())),
            outbox,
            ..Self::default()
        };
        // srun can answer while the tasks are prepared. A failure shows again at the next write.
        let _ = link.write();
        Ok(link)
    }

    /// Gets the greeting out now, because preparing the tasks can block for longer than srun waits
    /// for it. If srun is busy or the handshake fails, the supervisor's loop takes over.
    pub fn finish_handshake(&mut self) {
        let mut buffer = [0; 4096];
        while let Some(socket) = &mut self.socket
            && socket.is_handshaking()
        {
            let (descriptor, flags) = socket.interest(false);
            if poll(
                &mut [PollFd::new(descriptor, flags)],
                HANDSHAKE_TIMEOUT_MILLISECONDS,
            ) != Ok(1)
            {
                return;
            }
            let read = socket.read(&mut buffer, |bytes| self.inbox.extend(bytes));
            if read.is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock)
                || self.write().is_err()
            {
                return;
            }
        }
    }

    pub fn interest(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        Some(self.socket.as_ref()?.interest(!self.outbox.is_empty()))
    }

    pub fn is_among(&self, ready: &HashSet<RawFd>) -> bool {
        self.socket
            .as_ref()
            .is_some_and(|socket| ready.contains(&socket.as_fd().as_raw_fd()))
    }

    /// The address from which this host reaches srun, unless that is by a Unix socket.
    pub fn local_address(&self) -> Option<std::net::IpAddr> {
        let copy = TcpStream::from(self.socket.as_ref()?.as_fd().try_clone_to_owned().ok()?);
        copy.local_addr().ok().map(|address| address.ip())
    }

    pub fn is_open(&self) -> bool {
        self.socket.is_some()
    }

    pub fn close(&mut self) {
        self.socket = None;
        self.outbox = Vec::new();
    }

    pub fn is_authenticated(&self) -> bool {
        self.awaited_proof.is_none()
    }

    pub fn backlog_bytes(&self) -> usize {
        self.outbox.len()
    }

    /// Whether more of the tasks' output may be read.
    pub fn has_room(&self) -> bool {
        self.outbox.len() < OUTPUT_PAUSE_BYTES
    }

    /// Queues a message for [`Self::flush`], and a copy for each sattach.
    pub fn send(&mut self, message: &ToSrun) {
        if let ToSrun::Finished = message {
            self.send_queued_events();
        }
        self.attached.copy(message);
        frame::append(&mut self.outbox, message);
    }

    pub fn queue_event(&mut self, rank: u32, event: TaskEvent) {
        match self.events.iter_mut().find(|(same, _)| *same == event) {
            Some((_, ranks)) => ranks.push(rank),
            None => self.events.push((event, vec![rank])),
        }
    }

    pub fn queue_pid(&mut self, rank: u32, pid: nix::unistd::Pid) {
        self.pids.push((rank, pid.as_raw()));
    }

    fn send_queued_events(&mut self) {
        if !self.pids.is_empty() {
            frame::append(
                &mut self.outbox,
                &ToSrun::Pids(std::mem::take(&mut self.pids)),
            );
        }
        for (event, ranks) in std::mem::take(&mut self.events) {
            self.send(&ToSrun::Tasks {
                ranks: ranks.into_iter().collect(),
                event,
            });
        }
    }

    /// Sends as much as the connection takes. An error means that srun has gone.
    pub fn flush(&mut self) -> io::Result<()> {
        self.send_queued_events();
        self.write()
    }

    fn write(&mut self) -> io::Result<()> {
        let Some(socket) = &mut self.socket else {
            self.outbox.clear();
            return Ok(());
        };
        if self.outbox.len() > OUTBOX_LIMIT_BYTES {
            return Err(io::Error::other("srun has stopped reading"));
        }
        let taken = socket.write(&self.outbox)?;
        self.outbox.drain(..taken);
        Ok(())
    }

    /// An error means that srun has gone, or that it is not srun.
    pub fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Vec<FromSrun>> {
        let socket = self.socket.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        if let Err(error) = socket.read(buffer, |bytes| self.inbox.extend(bytes))
            && error.kind() != io::ErrorKind::WouldBlock
        {
            return Err(error);
        }
        let mut messages = Vec::new();
        while let Some(message) = self.inbox.take(FRAME_LIMIT_BYTES)? {
            match (&self.awaited_proof, &message) {
                (None, _) => messages.push(message),
                (Some((secret, node)), FromSrun::Welcome(proof))
                    if secret.accepts(*proof, Party::Srun, node) =>
                {
                    self.awaited_proof = None
                }
                (Some(_), _) => return Err(io::ErrorKind::PermissionDenied.into()),
            }
        }
        Ok(messages)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_srun_that_leaves_too_much_unread_counts_as_gone() {
        let (ours, _srun) = UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        let mut link = SrunLink {
            socket: Some(StepSocket::plain(ours.into())),
            ..SrunLink::default()
        };
        let line = ToSrun::Diagnostic("x".repeat(4 << 20));
        while link.backlog_bytes() <= OUTBOX_LIMIT_BYTES {
            link.flush().unwrap();
            link.send(&line);
        }
        assert!(link.flush().is_err());
    }
}
