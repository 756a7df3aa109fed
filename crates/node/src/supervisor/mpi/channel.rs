//! Frames both ways on a socket that never blocks. They can be queued before there is a socket.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use nix::poll::PollFlags;

use super::Ready;
use crate::inbox::Inbox;

/// In one turn of the supervisor's loop. It is more than a socket holds, so all that was written before is seen.
const READS_LIMIT: usize = 64;

#[derive(Default)]
pub struct Channel {
    pub socket: Option<File>,
    pub inbox: Inbox,
    pub outbox: VecDeque<Rc<[u8]>>,
    /// Of the first frame.
    written: usize,
}

impl Channel {
    pub fn over(socket: impl Into<OwnedFd>) -> Self {
        Self { socket: Some(socket.into().into()), ..Self::default() }
    }

    pub fn interest(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        let writing = if self.outbox.is_empty() { PollFlags::empty() } else { PollFlags::POLLOUT };
        Some((self.socket.as_ref()?.as_fd(), PollFlags::POLLIN | writing))
    }

    pub fn is_among(&self, ready: &Ready) -> bool {
        self.socket.as_ref().is_some_and(|socket| ready.contains(&socket.as_raw_fd()))
    }

    /// False once the other end has gone. What it sent before is in the inbox.
    pub fn fill(&mut self, buffer: &mut [u8]) -> bool {
        let Some(socket) = &mut self.socket else { return true };
        for _ in 0..READS_LIMIT {
            match socket.read(buffer) {
                Ok(0) => return false,
                Ok(count) => self.inbox.extend(&buffer[..count]),
                Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
            }
        }
        true
    }

    /// A broken connection shows at the next read.
    pub fn flush(&mut self) {
        while let (Some(socket), Some(frame)) = (&mut self.socket, self.outbox.front()) {
            let Ok(count) = socket.write(&frame[self.written..]) else { return };
            self.written += count;
            if self.written == frame.len() {
                self.outbox.pop_front();
                self.written = 0;
            }
        }
    }
}
