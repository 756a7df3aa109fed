//! Frames both ways on a socket that never blocks. They can be queued before there is a socket.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use nix::poll::PollFlags;
use slalom_transport::step::{Inbox, StepSocket};

use super::Ready;

/// In one turn of the supervisor's loop. It is more than a socket holds, so all that was written before is seen.
const READS_LIMIT: usize = 64;

#[derive(Default)]
pub struct FrameChannel {
    pub socket: Option<StepSocket>,
    pub inbox: Inbox,
    pub outbox: VecDeque<Rc<[u8]>>,
    /// Of the first frame.
    written: usize,
}

impl FrameChannel {
    pub fn over(socket: impl Into<OwnedFd>) -> Self {
        Self::on(StepSocket::plain(socket.into()))
    }

    pub fn on(socket: StepSocket) -> Self {
        Self {
            socket: Some(socket),
            ..Self::default()
        }
    }

    pub fn interest(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        Some(self.socket.as_ref()?.interest(!self.outbox.is_empty()))
    }

    pub fn is_among(&self, ready: &Ready) -> bool {
        self.socket
            .as_ref()
            .is_some_and(|socket| ready.contains(&socket.as_fd().as_raw_fd()))
    }

    /// False once the other end has gone. What it sent before is in the inbox.
    pub fn fill(&mut self, buffer: &mut [u8]) -> bool {
        let Some(socket) = &mut self.socket else {
            return true;
        };
        for _ in 0..READS_LIMIT {
            if let Err(error) = socket.read(buffer, |bytes| self.inbox.extend(bytes)) {
                return error.kind() == io::ErrorKind::WouldBlock;
            }
        }
        true
    }

    /// A broken connection shows at the next read.
    pub fn flush(&mut self) {
        let Some(socket) = &mut self.socket else {
            return;
        };
        if self.outbox.is_empty() {
            // TLS may still have something to send.
            let _ = socket.write(&[]);
        }
        while let Some(frame) = self.outbox.front() {
            let Ok(count @ 1..) = socket.write(&frame[self.written..]) else {
                return;
            };
            self.written += count;
            if self.written == frame.len() {
                self.outbox.pop_front();
                self.written = 0;
            }
        }
    }
}
