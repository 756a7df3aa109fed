//! What the command sends to the nodes: orders, signals and the tasks' input.
//!
//! Each node has a queue of frames from the start, so one that connects late misses nothing.

use std::sync::Arc;

use slalom_model::Bytes;
use slalom_protocol::frame;
use slalom_protocol::step::{FromSrun, INPUT_WINDOW_BYTES, Party, Secret};
use tokio::sync::mpsc::{Receiver, UnboundedReceiver, UnboundedSender, unbounded_channel};

/// The count of bytes taken that a node reports once none of its tasks reads input.
const WANTS_NO_INPUT: u64 = u64::MAX;

pub type FrameQueue = UnboundedReceiver<Arc<[u8]>>;

struct Node {
    /// The input window bounds it.
    frames: UnboundedSender<Arc<[u8]>>,
    /// The other end of `frames`, until the node's connection takes it.
    queue: Option<FrameQueue>,
    input_bytes_taken: u64,
}

impl Node {
    fn wants_input(&self) -> bool {
        self.input_bytes_taken != WANTS_NO_INPUT
    }
}

pub struct Outbound {
    nodes: Vec<Node>,
    /// `None` if there is no input, or no more.
    input: Option<Receiver<Vec<u8>>>,
    input_bytes_sent: u64,
    /// How far the input may go before the nodes' progress must be looked at again.
    input_bytes_allowed: u64,
}

impl Outbound {
    /// Each supervisor's queue starts with its welcome, which proves that the command knows the
    /// secret.
    pub fn new(supervisors: &[String], secret: &Secret, input: Option<Receiver<Vec<u8>>>) -> Self {
        let mut nodes = Vec::with_capacity(supervisors.len());
        for name in supervisors {
            let (frames, queue) = unbounded_channel();
            let welcome = FromSrun::Welcome(secret.proof(Party::Srun, name));
            let _ = frames.send(frame::encode(&welcome).into());
            nodes.push(Node {
                frames,
                queue: Some(queue),
                input_bytes_taken: 0,
            });
        }
        Self {
            nodes,
            input,
            input_bytes_sent: 0,
            input_bytes_allowed: INPUT_WINDOW_BYTES,
        }
    }

    /// The frames for a node's connection to write. Only the first caller gets them.
    pub fn take_queue(&mut self, node: usize) -> Option<FrameQueue> {
        self.nodes[node].queue.take()
    }

    /// Stops queueing for a node that has not connected, so that it does not hold the input back.
    pub fn discard_queue(&mut self, node: usize) {
        self.nodes[node].queue = None;
    }

    pub fn send_to_all(&self, message: &FromSrun) {
        send(self.nodes.iter(), message);
    }

    pub fn send_to(&self, node: usize, message: &FromSrun) {
        send([&self.nodes[node]], message);
    }

    pub fn set_input_taken(&mut self, node: usize, byte_count: u64) {
        self.nodes[node].input_bytes_taken = byte_count;
    }

    /// Sends one chunk of input, once there is one and the slowest reader has room for it.
    ///
    /// It is cancel-safe. The main loop must call it anew after each event, because it does not
    /// wake when the window opens.
    pub async fn forward_input(&mut self) {
        if !self.has_room_for_input() {
            return std::future::pending().await;
        }
        let Some(input) = &mut self.input else {
            return std::future::pending().await;
        };
        let Some(chunk) = input.recv().await else {
            self.input = None;
            return;
        };
        self.input_bytes_sent += chunk.len() as u64;
        let readers = self.nodes.iter().filter(|node| node.wants_input());
        send(readers, &FromSrun::Input(Bytes(chunk)));
    }

    fn has_room_for_input(&mut self) -> bool {
        if self.input_bytes_sent >= self.input_bytes_allowed {
            let slowest = self
                .nodes
                .iter()
                .filter(|node| node.wants_input() && !node.frames.is_closed())
                .map(|node| node.input_bytes_taken)
                .min();
            self.input_bytes_allowed =
                slowest.map_or(0, |taken| taken.saturating_add(INPUT_WINDOW_BYTES));
        }
        self.input_bytes_sent < self.input_bytes_allowed
    }
}

/// The message is encoded once, and the nodes' queues share its bytes.
fn send<'a>(nodes: impl IntoIterator<Item = &'a Node>, message: &FromSrun) {
    let frame: Arc<[u8]> = frame::encode(message).into();
    for node in nodes {
        let _ = node.frames.send(frame.clone());
    }
}
