//! What srun sends its hosts. Each has a queue from the start, so one that connects late misses nothing.

use std::sync::Arc;

use slalom_model::Bytes;
use slalom_protocol::frame;
use slalom_protocol::step::{FromSrun, INPUT_WINDOW_BYTES};
use tokio::sync::mpsc::{Receiver, UnboundedReceiver, UnboundedSender, unbounded_channel};

/// What a host says it has taken once it has no reader.
const WANTS_NONE: u64 = u64::MAX;

struct Host {
    /// Bounded by the input window.
    frames: UnboundedSender<Arc<[u8]>>,
    unclaimed: Option<UnboundedReceiver<Arc<[u8]>>>,
    input_taken: u64,
}

pub struct Outbound {
    hosts: Vec<Host>,
    input: Option<Receiver<Vec<u8>>>,
    input_sent: u64,
    /// How far the input may go before the hosts' progress must be looked at again.
    input_allowed: u64,
}

impl Outbound {
    /// Takes each host's first message.
    pub fn new(firsts: impl Iterator<Item = FromSrun>, input: Option<Receiver<Vec<u8>>>) -> Self {
        let host = |first| {
            let (frames, queue) = unbounded_channel();
            let _ = frames.send(frame::encode(&first).into());
            Host {
                frames,
                unclaimed: Some(queue),
                input_taken: 0,
            }
        };
        Self {
            hosts: firsts.map(host).collect(),
            input,
            input_sent: 0,
            input_allowed: INPUT_WINDOW_BYTES,
        }
    }

    pub fn take_queue(&mut self, host: usize) -> Option<UnboundedReceiver<Arc<[u8]>>> {
        self.hosts[host].unclaimed.take()
    }

    pub fn broadcast(&self, message: &FromSrun) {
        self.send_where(message, |_| true);
    }

    pub fn send_to(&self, host: usize, message: &FromSrun) {
        let _ = self.hosts[host].frames.send(frame::encode(message).into());
    }

    fn send_where(&self, message: &FromSrun, chosen: fn(&&Host) -> bool) {
        let frame: Arc<[u8]> = frame::encode(message).into();
        self.hosts
            .iter()
            .filter(chosen)
            .for_each(|host| drop(host.frames.send(frame.clone())));
    }

    pub fn input_taken(&mut self, host: usize, count: u64) {
        self.hosts[host].input_taken = count;
    }

    /// Sends one piece, once there is one and the slowest reader has room for it. It may be dropped at any point.
    pub async fn forward_input(&mut self) {
        if self.input_sent >= self.input_allowed {
            let readers = self
                .hosts
                .iter()
                .filter(|host| !host.frames.is_closed() && host.input_taken != WANTS_NONE);
            let slowest = readers.map(|host| host.input_taken).min();
            self.input_allowed =
                slowest.map_or(0, |taken| taken.saturating_add(INPUT_WINDOW_BYTES));
        }
        let Some(input) = self
            .input
            .as_mut()
            .filter(|_| self.input_sent < self.input_allowed)
        else {
            return std::future::pending().await;
        };
        match input.recv().await {
            Some(piece) => {
                self.input_sent += piece.len() as u64;
                self.send_where(&FromSrun::Input(Bytes(piece)), |host| {
                    host.input_taken != WANTS_NONE
                });
            }
            None => self.input = None,
        }
    }
}
