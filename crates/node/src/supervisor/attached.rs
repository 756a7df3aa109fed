//! The sattach commands that watch a step. They get copies of what goes to srun, and the step never
//! waits for them: one that falls behind misses output, and is told how much.

use std::collections::{HashSet, VecDeque};
use std::os::fd::{BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use slalom_protocol::frame;
use slalom_protocol::step::{FromSrun, Invitation, TaskEvent, ToSrun};

use super::diagnostics;
use super::srun_link::SrunLink;
use super::streams::Streams;
use super::task::Task;

/// With more than this unsent, a client misses output and diagnostics. What is still queued for it
/// then is a few events for each task.
const BACKLOG_LIMIT_BYTES: usize = 4 << 20;
/// How much of the latest output a new client is shown.
const RECENT_LIMIT_BYTES: usize = 16 << 10;
/// One more client replaces the oldest.
const CLIENT_LIMIT: usize = 16;
/// Short, because the step's output waits meanwhile.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the end of a finished step may wait for clients to fetch its last output.
const FINISH_GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct AttachedClients {
    clients: Vec<AttachedClient>,
    recent: VecDeque<ToSrun>,
    recent_bytes: usize,
    /// Set once the step has finished: when the remaining clients are dropped.
    disconnect_at: Option<Instant>,
}

struct AttachedClient {
    link: SrunLink,
    invitation: Invitation,
    input_received_bytes: u64,
    input_confirmed_bytes: u64,
    missed_bytes: usize,
}

fn output_bytes(message: &ToSrun) -> usize {
    if let ToSrun::Output { bytes, .. } = message {
        bytes.len()
    } else {
        0
    }
}

impl AttachedClient {
    /// Queues the message, if this client wants it and has room for it.
    fn forward(&mut self, message: &ToSrun) {
        let is_behind = self.link.backlog_bytes() > BACKLOG_LIMIT_BYTES;
        match message {
            ToSrun::Output { rank, channel, .. } if !self.invitation.shows(*rank, *channel) => {}
            ToSrun::Output { .. } | ToSrun::Diagnostic(_) if is_behind => {
                self.missed_bytes += output_bytes(message)
            }
            ToSrun::Output { .. } | ToSrun::Diagnostic(_) | ToSrun::Finished => {
                let missed = std::mem::take(&mut self.missed_bytes);
                if missed > 0 {
                    let text = format_args!(
                        "sattach fell behind the step, and missed {missed} bytes of output"
                    );
                    self.link
                        .send(&ToSrun::Diagnostic(diagnostics::error(text)));
                }
                self.link.send(message);
            }
            ToSrun::Tasks { .. } => self.link.send(message),
            _ => {}
        }
    }

    /// Gives the client's input to the tasks. Returns false if it has sent more than its window
    /// allows.
    ///
    /// A client can neither end the tasks' input nor send signals.
    fn pass_input(&mut self, messages: Vec<FromSrun>, streams: &mut Streams) -> bool {
        for message in messages {
            if let FromSrun::Input(bytes) = message {
                self.input_received_bytes += bytes.len() as u64;
                if !streams.add_attached_input(self.invitation.input_rank, &bytes) {
                    return false;
                }
            }
        }
        true
    }
}

impl AttachedClients {
    /// Connects to the sattach that sent the encoded [`Invitation`]. A failure is not reported,
    /// since sattach sees by itself that a node has not come.
    pub fn connect(&mut self, invitation: &[u8], node: &str) {
        if self.disconnect_at.is_some() {
            return;
        }
        let Ok(invitation) = frame::from_bytes::<Invitation>(invitation) else {
            return;
        };
        let Ok(link) = SrunLink::connect(
            &invitation.rendezvous,
            &invitation.secret,
            node,
            CONNECT_TIMEOUT,
        ) else {
            return;
        };
        if self.clients.len() == CLIENT_LIMIT {
            self.clients.remove(0);
        }
        self.clients.push(AttachedClient {
            link,
            invitation,
            input_received_bytes: 0,
            input_confirmed_bytes: 0,
            missed_bytes: 0,
        });
    }

    pub fn is_empty(&self) -> bool {
        self.clients.is_empty()
    }

    /// Call it with every message for srun.
    pub fn copy(&mut self, message: &ToSrun) {
        for client in &mut self.clients {
            if client.link.is_authenticated() {
                client.forward(message);
            }
        }
        if let ToSrun::Finished = message {
            self.disconnect_at = Some(Instant::now() + FINISH_GRACE);
        }
        self.keep_recent(message);
    }

    fn keep_recent(&mut self, message: &ToSrun) {
        let size = output_bytes(message);
        if size > RECENT_LIMIT_BYTES {
            // Output that comes this fast is not worth copying.
            self.recent.clear();
            self.recent_bytes = 0;
        } else if size > 0 {
            self.recent_bytes += size;
            self.recent.push_back(message.clone());
            while self.recent_bytes > RECENT_LIMIT_BYTES
                && let Some(oldest) = self.recent.pop_front()
            {
                self.recent_bytes -= output_bytes(&oldest);
            }
        }
    }

    /// When the remaining clients of a finished step are dropped.
    pub fn deadline(&self) -> Option<Instant> {
        if self.clients.is_empty() {
            None
        } else {
            self.disconnect_at
        }
    }

    /// Writes to each client, and drops those that have gone or are out of time.
    ///
    /// Input is confirmed only once the tasks have it, which holds sattach to its window.
    pub fn flush(&mut self, streams: &Streams) {
        let is_late = self
            .deadline()
            .is_some_and(|deadline| deadline <= Instant::now());
        self.clients.retain_mut(|client| {
            let may_confirm =
                self.disconnect_at.is_none() && client.link.backlog_bytes() <= BACKLOG_LIMIT_BYTES;
            if client.input_confirmed_bytes < client.input_received_bytes
                && may_confirm
                && !streams.has_attached_input()
            {
                client.input_confirmed_bytes = client.input_received_bytes;
                client
                    .link
                    .send(&ToSrun::InputTaken(client.input_received_bytes));
            }
            client.link.flush().is_ok() && !is_late
        });
    }

    pub fn interests(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        self.clients
            .iter()
            .filter_map(|client| client.link.interest())
    }

    /// Reads from the clients that are `ready`. One that has just proved itself is sent the recent
    /// output, and which tasks have exited.
    pub fn receive(
        &mut self,
        ready: &HashSet<RawFd>,
        streams: &mut Streams,
        tasks: &[Task],
        buffer: &mut [u8],
    ) {
        self.clients.retain_mut(|client| {
            if !client.link.is_among(ready) {
                return true;
            }
            let was_authenticated = client.link.is_authenticated();
            let Ok(messages) = client.link.receive(buffer) else {
                return false;
            };
            if client.link.is_authenticated() && !was_authenticated {
                for message in &self.recent {
                    client.forward(message);
                }
                for task in tasks {
                    if let Some(exit) = task.exit {
                        client.link.queue_event(task.rank, TaskEvent::Exited(exit));
                    }
                }
                if self.disconnect_at.is_some() {
                    client.forward(&ToSrun::Finished);
                }
            }
            client.pass_input(messages, streams)
        });
    }
}
