//! The supervisor's ends of the connections on which tasks speak PMI-1 and PMI-2.
//!
//! A task either inherits one as `PMI_FD`, or each of its programs makes its own to `PMI_PORT`.
//! Only the port serves a program whose parent closed its descriptors, or that follows one of MPICH
//! 4, which shuts its socket down for good.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use nix::poll::PollFlags;
use nix::sys::socket::{Backlog, listen};
use nix::unistd::geteuid;
use slalom_pmi::{Answer, Call, Exchange, Session};
use slalom_protocol::step::{Asker, World};

use super::{Ready, SUPERVISOR};
use crate::kernel::tcp_peer;
use crate::supervisor::files::describe;

pub struct PmiConnections {
    world: Rc<World>,
    host: usize,
    listener: Option<TcpListener>,
    /// By the numbers under which they ask the exchange. Each holds a descriptor, so the open-file
    /// limit bounds them.
    open: BTreeMap<u32, PmiConnection>,
    next_number: u32,
}

struct PmiConnection {
    /// Until the task has closed its end, or has sent what is not PMI.
    socket: Option<File>,
    session: Session,
}

impl PmiConnections {
    pub fn new(world: Rc<World>, host: usize) -> Self {
        Self {
            world,
            host,
            listener: None,
            open: BTreeMap::new(),
            next_number: 0,
        }
    }

    /// Makes a connection for `PMI_FD`, and returns the task's end.
    pub fn open_for(&mut self, rank: u32) -> io::Result<OwnedFd> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        self.add(ours.into(), Session::new(self.world.clone(), rank));
        Ok(theirs.into())
    }

    /// Opens the port for `PMI_PORT`, and returns its address.
    pub fn listen(&mut self) -> io::Result<SocketAddr> {
        let listener = self
            .listener
            .insert(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
        listen(listener, Backlog::MAXALLOWABLE)?;
        listener.local_addr()
    }

    pub fn stop_listening(&mut self) {
        self.listener = None;
    }

    fn add(&mut self, socket: OwnedFd, session: Session) {
        self.open.insert(
            self.next_number,
            PmiConnection {
                socket: Some(socket.into()),
                session,
            },
        );
        self.next_number += 1;
    }

    /// Anybody on the host can reach the port, so only a connection whose other end is the job
    /// owner's is kept. The supervisor acts as that owner.
    fn accept(&mut self) -> io::Result<()> {
        let Some(listener) = &self.listener else {
            return Ok(());
        };
        listener.set_nonblocking(true)?;
        let (stream, caller) = listener.accept()?;
        if tcp_peer::owner(caller, listener.local_addr()?)? == Some(geteuid()) {
            stream.set_nonblocking(true).and(stream.set_nodelay(true))?;
            self.add(
                stream.into(),
                Session::of_caller(self.world.clone(), self.host, self.next_number),
            );
        }
        Ok(())
    }

    pub fn interests(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let listener = self
            .listener
            .iter()
            .map(|listener| (listener.as_fd(), PollFlags::POLLIN));
        listener.chain(self.open.values().filter_map(PmiConnection::interest))
    }

    /// Passes the calls of the connections that are `ready` to the exchange, and accepts a new one.
    pub fn read(&mut self, ready: &Ready, buffer: &mut [u8], exchange: &mut Exchange) {
        let mut begun_ranks = Vec::new();
        for (number, connection) in &mut self.open {
            if !connection.is_among(ready) {
                continue;
            }
            let was_running = connection.session.running_rank().is_some();
            connection.read(*number, buffer, exchange);
            if !was_running {
                begun_ranks.extend(connection.session.running_rank());
            }
        }
        self.open
            .retain(|_, connection| connection.socket.is_some());
        // A fence could not tell which of a rank's programs belongs with which of another rank's.
        if self.world.size() > 1
            && let Some(rank) = begun_ranks
                .into_iter()
                .find(|rank| self.running_programs(*rank) > 1)
        {
            let rank = self.world.describe(rank);
            let cause = format!(
                "{rank} runs two MPI programs at once; with --mpi=none each would run alone"
            );
            exchange.call(SUPERVISOR, Call::Fail(cause));
        }
        if self
            .listener
            .as_ref()
            .is_some_and(|listener| ready.contains(&listener.as_raw_fd()))
            && let Err(error) = self.accept()
            && !matches!(
                error.kind(),
                ErrorKind::WouldBlock | ErrorKind::ConnectionAborted
            )
        {
            self.stop_listening();
            let node = &self.world.hosts[self.host].node;
            let cause = describe(&error);
            let cause = format!(
                "{node} cannot take a connection to PMI_PORT ({cause}); --mpi=pmi2 needs none"
            );
            exchange.call(SUPERVISOR, Call::Fail(cause));
        }
    }

    fn running_programs(&self, rank: u32) -> usize {
        let connections = self.open.values();
        connections
            .filter(|connection| connection.session.running_rank() == Some(rank))
            .count()
    }

    /// Reads what a task sent before it ended.
    pub fn drain(&mut self, rank: u32, buffer: &mut [u8], exchange: &mut Exchange) {
        for (number, connection) in &mut self.open {
            if connection.session.rank() == Some(rank) {
                connection.read(*number, buffer, exchange);
            }
        }
    }

    pub fn close(&mut self, rank: u32) {
        self.open
            .retain(|_, connection| connection.session.rank() != Some(rank));
    }

    pub fn answer(&mut self, number: u32, answer: Answer, exchange: &mut Exchange) {
        if let Some(connection) = self.open.get_mut(&number) {
            connection.session.answer(answer);
            connection.advance(number, exchange);
        }
    }
}

impl PmiConnection {
    fn interest(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::POLLIN, self.session.has_room());
        flags.set(PollFlags::POLLOUT, !self.session.output.is_empty());
        if flags.is_empty() {
            return None;
        }
        Some((self.socket.as_ref()?.as_fd(), flags))
    }

    fn is_among(&self, ready: &Ready) -> bool {
        self.socket
            .as_ref()
            .is_some_and(|socket| ready.contains(&socket.as_raw_fd()))
    }

    fn read(&mut self, number: u32, buffer: &mut [u8], exchange: &mut Exchange) {
        if let Some(socket) = &mut self.socket
            && self.session.has_room()
        {
            match socket.read(buffer) {
                Ok(count @ 1..) => self.session.receive(&buffer[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => self.socket = None,
            }
        }
        self.advance(number, exchange);
    }

    /// Passes the session's next call to the exchange, and writes its replies to the task.
    fn advance(&mut self, number: u32, exchange: &mut Exchange) {
        let Some(socket) = &mut self.socket else {
            return;
        };
        match self.session.next_call() {
            Ok(Some(call)) => exchange.call(Asker::Pmi(number), call),
            Ok(None) => {}
            Err(cause) => {
                self.socket = None;
                exchange.call(SUPERVISOR, Call::Fail(cause));
                return;
            }
        }
        let output = &mut self.session.output;
        if output.is_empty() {
            return;
        }
        match socket.write(output) {
            Ok(written) => drop(output.drain(..written)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => output.clear(),
        }
    }
}
