//! The supervisor's end of one task's `PMI_FD`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::PollFlags;
use slalom_pmi::{Answer, Asker, Call, Exchange, Session, World};

use super::Ready;
use crate::supervisor::streams::raw_terminal;

pub struct Descriptor {
    rank: u32,
    /// Until the task has closed its end, or has sent what is not PMI.
    socket: Option<File>,
    session: Session,
}

impl Descriptor {
    /// Also gives the task's end. MPICH 4 shuts a socket down for good, so a shell, which may run many programs,
    /// gets a raw terminal in its place.
    pub fn open(world: Rc<World>, rank: u32, is_for_shell: bool) -> io::Result<(Self, OwnedFd)> {
        let file = |end: UnixStream| File::from(OwnedFd::from(end));
        let sockets = || UnixStream::pair().map(|(ours, theirs)| (file(ours), file(theirs)));
        let (ours, theirs) = if is_for_shell { raw_terminal() } else { sockets() }?;
        fcntl(&ours, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok((Self { rank, socket: Some(ours), session: Session::new(world, rank) }, theirs.into()))
    }

    pub fn interest(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::POLLIN, self.session.has_room());
        flags.set(PollFlags::POLLOUT, !self.session.output.is_empty());
        Some((self.socket.as_ref()?.as_fd(), flags)).filter(|_| !flags.is_empty())
    }

    pub fn is_among(&self, ready: &Ready) -> bool {
        self.socket.as_ref().is_some_and(|socket| ready.contains(&socket.as_raw_fd()))
    }

    pub fn read(&mut self, buffer: &mut [u8], exchange: &mut Exchange) {
        match self.socket.as_mut().filter(|_| self.session.has_room()).map(|socket| socket.read(buffer)) {
            Some(Ok(count @ 1..)) => self.session.receive(&buffer[..count]),
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
            Some(_) => self.socket = None,
            None => {}
        }
        self.advance(exchange);
    }

    pub fn answer(&mut self, answer: Answer, exchange: &mut Exchange) {
        self.session.answer(answer);
        self.advance(exchange);
    }

    fn advance(&mut self, exchange: &mut Exchange) {
        let Some(socket) = &mut self.socket else { return };
        match self.session.next_call() {
            Ok(call) => call.into_iter().for_each(|call| exchange.call(Asker::Rank(self.rank), call)),
            Err(cause) => {
                self.socket = None;
                return exchange.call(Asker::Rank(self.rank), Call::Fail(cause));
            }
        }
        let output = &mut self.session.output;
        match (!output.is_empty()).then(|| socket.write(output)) {
            Some(Ok(written)) => drop(output.drain(..written)),
            Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => output.clear(),
            Some(Err(_)) | None => {}
        }
    }
}
