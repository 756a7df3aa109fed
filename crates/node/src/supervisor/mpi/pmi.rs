//! The supervisor's ends of the connections on which tasks speak PMI-1 and PMI-2.
//!
//! A task either inherits one as `PMI_FD`, or each of its programs makes its own to `PMI_PORT`. Only the port serves a
//! program whose parent closed its descriptors, or that follows one of MPICH 4, which shuts its socket down for good.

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

use super::{NOBODY, Ready};
use crate::kernel::tcp_peer;
use crate::supervisor::files::describe;

pub struct PmiConnections {
    world: Rc<World>,
    host: usize,
    listener: Option<TcpListener>,
    /// By the numbers under which they ask the exchange.
    open: BTreeMap<u32, PmiConnection>,
    count: u32,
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
            count: 0,
        }
    }

    /// Gives the task's end.
    pub fn open_for(&mut self, rank: u32) -> io::Result<OwnedFd> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        self.add(ours.into(), Session::new(self.world.clone(), rank));
        Ok(theirs.into())
    }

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
            self.count,
            PmiConnection {
                socket: Some(socket.into()),
                session,
            },
        );
        self.count += 1;
    }

    /// Anybody on the host can reach the port, so the kernel is asked who has. The supervisor acts as the job's owner.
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
                Session::of_caller(self.world.clone(), self.host, self.count),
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

    pub fn read(&mut self, ready: &Ready, buffer: &mut [u8], exchange: &mut Exchange) {
        let mut begun = Vec::new();
        for (number, descriptor) in self
            .open
            .iter_mut()
            .filter(|(_, descriptor)| descriptor.is_among(ready))
        {
            let before = descriptor.session.running_rank();
            descriptor.read(*number, buffer, exchange);
            begun.extend(
                descriptor
                    .session
                    .running_rank()
                    .filter(|_| before.is_none()),
            );
        }
        self.open
            .retain(|_, descriptor| descriptor.socket.is_some());
        // A fence could not tell which of them belongs with which program of another rank.
        let programs = |rank: u32| {
            self.open
                .values()
                .filter(|own| own.session.running_rank() == Some(rank))
                .count()
        };
        if let Some(rank) = begun
            .into_iter()
            .find(|rank| self.world.size() > 1 && programs(*rank) > 1)
        {
            let rank = self.world.describe(rank);
            let cause = format!(
                "{rank} runs two MPI programs at once; with --mpi=none each would run alone"
            );
            exchange.call(NOBODY, Call::Fail(cause));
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
            let (node, cause) = (&self.world.hosts[self.host].node, describe(&error));
            let cause = format!(
                "{node} cannot take a connection to PMI_PORT ({cause}); --mpi=pmi2 needs none"
            );
            exchange.call(NOBODY, Call::Fail(cause));
        }
    }

    /// Hears the last words of a task that has ended.
    pub fn drain(&mut self, rank: u32, buffer: &mut [u8], exchange: &mut Exchange) {
        let own = self
            .open
            .iter_mut()
            .filter(|(_, descriptor)| descriptor.session.rank() == Some(rank));
        own.for_each(|(number, descriptor)| descriptor.read(*number, buffer, exchange));
    }

    pub fn close(&mut self, rank: u32) {
        self.open
            .retain(|_, descriptor| descriptor.session.rank() != Some(rank));
    }

    pub fn answer(&mut self, number: u32, answer: Answer, exchange: &mut Exchange) {
        if let Some(descriptor) = self.open.get_mut(&number) {
            descriptor.session.answer(answer);
            descriptor.advance(number, exchange);
        }
    }
}

impl PmiConnection {
    fn interest(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::POLLIN, self.session.has_room());
        flags.set(PollFlags::POLLOUT, !self.session.output.is_empty());
        Some((self.socket.as_ref()?.as_fd(), flags)).filter(|_| !flags.is_empty())
    }

    fn is_among(&self, ready: &Ready) -> bool {
        self.socket
            .as_ref()
            .is_some_and(|socket| ready.contains(&socket.as_raw_fd()))
    }

    fn read(&mut self, number: u32, buffer: &mut [u8], exchange: &mut Exchange) {
        match self
            .socket
            .as_mut()
            .filter(|_| self.session.has_room())
            .map(|socket| socket.read(buffer))
        {
            Some(Ok(count @ 1..)) => self.session.receive(&buffer[..count]),
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            Some(_) => self.socket = None,
            None => {}
        }
        self.advance(number, exchange);
    }

    fn advance(&mut self, number: u32, exchange: &mut Exchange) {
        let Some(socket) = &mut self.socket else {
            return;
        };
        match self.session.next_call() {
            Ok(call) => call
                .into_iter()
                .for_each(|call| exchange.call(Asker::Pmi(number), call)),
            Err(cause) => {
                self.socket = None;
                return exchange.call(NOBODY, Call::Fail(cause));
            }
        }
        let output = &mut self.session.output;
        match (!output.is_empty()).then(|| socket.write(output)) {
            Some(Ok(written)) => drop(output.drain(..written)),
            Some(Err(error)) if error.kind() != ErrorKind::WouldBlock => output.clear(),
            Some(Err(_)) | None => {}
        }
    }
}
