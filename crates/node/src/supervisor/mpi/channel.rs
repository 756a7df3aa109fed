//! Frames in both directions on a socket that never blocks. They can be queued before there is a
//! socket.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::rc::Rc;

use nix::poll::PollFlags;
use slalom_transport::step::{Inbox, StepSocket};

use super::Ready;

/// The largest frame that is accepted. A fence's frame holds the data of all ranks.
pub const FRAME_LIMIT_BYTES: u32 = 1 << 30;
/// With more than this unsent, the other end is taken to have stopped reading.
const OUTBOX_LIMIT_BYTES: u64 = 2 * FRAME_LIMIT_BYTES as u64;
/// The most reads in one round of the step's loop. It is more than a socket holds, so all that was
/// written before is seen.
const READS_LIMIT: usize = 64;

#[derive(Default)]
pub struct FrameChannel {
    pub socket: Option<StepSocket>,
    pub inbox: Inbox,
    outbox: VecDeque<Rc<[u8]>>,
    /// The size of all the frames in `outbox`.
    outbox_bytes: u64,
    /// How much of the first frame has been written.
    written: usize,
}

impl FrameChannel {
    pub fn new(socket: StepSocket) -> Self {
        Self {
            socket: Some(socket),
            ..Self::default()
        }
    }

    pub fn queue(&mut self, frame: Rc<[u8]>) {
        self.outbox_bytes += frame.len() as u64;
        self.outbox.push_back(frame);
    }

    /// Takes over the frames that were queued in `unconnected`, to be sent after its own.
    pub fn queue_all_of(&mut self, unconnected: Self) {
        for frame in unconnected.outbox {
            self.queue(frame);
        }
    }

    pub fn queued_frames(&self) -> usize {
        self.outbox.len()
    }

    /// If so, the owner must drop the channel.
    pub fn is_over_limit(&self) -> bool {
        self.outbox_bytes > OUTBOX_LIMIT_BYTES
    }

    pub fn interest(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        Some(self.socket.as_ref()?.interest(!self.outbox.is_empty()))
    }

    pub fn is_among(&self, ready: &Ready) -> bool {
        self.socket
            .as_ref()
            .is_some_and(|socket| ready.contains(&socket.as_fd().as_raw_fd()))
    }

    /// Reads into the inbox. Returns false once the other end has gone; what it sent before is in
    /// the inbox.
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

    /// Writes as much as the socket takes. A broken connection shows at the next read.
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
                self.outbox_bytes -= frame.len() as u64;
                self.outbox.pop_front();
                self.written = 0;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn only_unsent_frames_count_towards_the_limit() {
        let (ours, _theirs) = UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        let mut channel = FrameChannel::new(StepSocket::plain(ours.into()));
        channel.queue(Rc::from(*b"sent at once"));
        channel.flush();

        let large: Rc<[u8]> = vec![0; 1 << 20].into();
        let mut unconnected = FrameChannel::default();
        for _ in 0..OUTBOX_LIMIT_BYTES >> 20 {
            unconnected.queue(large.clone());
        }
        channel.queue_all_of(unconnected);
        assert!(!channel.is_over_limit());
        channel.queue(Rc::from([0]));
        assert!(channel.is_over_limit());
    }
}
