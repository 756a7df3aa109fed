//! The agent's connection to the controller, which it makes again whenever it breaks.
//!
//! What is sent while there is no connection is dropped. Nothing is lost by that, since each
//! connection opens with a report of all steps.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use slalom_model::NodeReport;
use slalom_protocol::{FromAgent, Opening, Reply, ToAgent, frame};
use slalom_transport::step::Inbox;
use slalom_transport::{Stream, Uplink};
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::Instant;

use super::probes::SharedStatus;
use super::step_table::NewestEpoch;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The least time that the controller gets to answer an `Alive`.
const SILENCE_LIMIT: Duration = Duration::from_secs(20);
/// With more than this unsent, the controller is taken to have stopped reading, and the connection
/// is made again.
const OUTBOX_LIMIT_BYTES: usize = 64 << 20;

pub enum Event {
    /// Answer with [`ControllerLink::introduce`].
    Connected,
    Message(ToAgent),
}

pub struct ControllerLink {
    uplink: Arc<Uplink>,
    node: String,
    state: State,
    newest_epoch: NewestEpoch,
    /// The wait before the next try to connect. It grows with each failure.
    pause: Duration,
    status: SharedStatus,
}

enum State {
    Dialling(Pin<Box<dyn Future<Output = io::Result<Stream>> + Send>>),
    Open(Box<Open>),
}

struct Open {
    reader: ReadHalf<Stream>,
    writer: WriteHalf<Stream>,
    inbox: Inbox,
    outbox: Vec<u8>,
    is_flushed: bool,
    /// The controller has replied to the report with `Done`.
    is_accepted: bool,
    /// When the first `Alive` was sent after which nothing has come.
    unanswered_since: Option<Instant>,
}

fn dial(uplink: Arc<Uplink>, after: Duration) -> State {
    State::Dialling(Box::pin(async move {
        if !after.is_zero() {
            tokio::time::sleep(after).await;
        }
        uplink.connect().await
    }))
}

impl ControllerLink {
    pub fn new(uplink: Arc<Uplink>, node: String, status: SharedStatus) -> Self {
        let state = dial(uplink.clone(), Duration::ZERO);
        Self {
            uplink,
            node,
            state,
            newest_epoch: NewestEpoch::default(),
            pause: FIRST_PAUSE,
            status,
        }
    }

    /// Queues the report with which a connection opens.
    pub fn introduce(&mut self, report: NodeReport) {
        if let State::Open(open) = &mut self.state {
            open.outbox = frame::encode(&Opening::Agent {
                node: self.node.clone(),
                report: Box::new(report),
            });
        }
    }

    pub fn send(&mut self, message: &FromAgent) {
        if let State::Open(open) = &mut self.state
            && let Err(error) = open.queue(message)
        {
            self.reconnect(&error);
        }
    }

    /// Sends an `Alive`, which the controller answers. If it has long been silent, connects again
    /// instead.
    pub fn send_heartbeat(&mut self, message: &FromAgent) {
        let State::Open(open) = &mut self.state else {
            return;
        };
        let unanswered_since = open.unanswered_since.get_or_insert_with(Instant::now);
        if unanswered_since.elapsed() > SILENCE_LIMIT {
            self.reconnect(&io::Error::other("it has stopped answering"));
        } else {
            self.send(message);
        }
    }

    /// Waits for a connection or a message, and meanwhile writes what is queued. It is cancel safe.
    pub async fn next(&mut self) -> Event {
        loop {
            match self.advance().await {
                Ok(event) => return event,
                Err(error)
                    if frame::is_from_newer_version(&error)
                        && matches!(&self.state, State::Open(open) if open.is_accepted) =>
                {
                    tracing::warn!("skipped a message of a newer version: {error}");
                }
                Err(error) => self.reconnect(&error),
            }
        }
    }

    async fn advance(&mut self) -> io::Result<Event> {
        let message = match &mut self.state {
            State::Open(open) => open.receive().await?,
            State::Dialling(dialling) => {
                let stream = dialling.await?;
                self.state = State::Open(Box::new(Open::new(stream)));
                return Ok(Event::Connected);
            }
        };
        if let ToAgent::Welcome { epoch } = message {
            if let Err(newest) = self.newest_epoch.admit(epoch) {
                let advice = "if its state was replaced on purpose, restart this agent";
                return Err(io::Error::other(format!(
                    "it is older than the one of epoch {newest}; {advice}"
                )));
            }
            tracing::info!("{} is connected to the controller", self.node);
            self.pause = FIRST_PAUSE;
            let mut status = self.status.lock();
            status.is_connected = true;
            status.connection_failure = None;
        }
        Ok(Event::Message(message))
    }

    /// Drops the connection and starts to make another. A failure is logged unless it is the same
    /// as the last.
    fn reconnect(&mut self, error: &io::Error) {
        let text = match error.kind() {
            io::ErrorKind::UnexpectedEof => "it closed the connection".to_owned(),
            _ => error.to_string(),
        };
        let mut status = self.status.lock();
        status.is_connected = false;
        if status.connection_failure.as_ref() != Some(&text) {
            tracing::warn!("no controller, trying again: {text}");
            status.connection_failure = Some(text);
        }
        self.state = dial(self.uplink.clone(), self.pause);
        self.pause = (self.pause * 5 / 4).min(LONGEST_PAUSE);
    }
}

impl Open {
    fn new(stream: Stream) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self {
            reader,
            writer,
            inbox: Inbox::default(),
            outbox: Vec::new(),
            is_flushed: true,
            is_accepted: false,
            unanswered_since: None,
        }
    }

    fn queue(&mut self, message: &FromAgent) -> io::Result<()> {
        if self.outbox.len() > OUTBOX_LIMIT_BYTES {
            return Err(io::Error::other("it has stopped reading"));
        }
        frame::append(&mut self.outbox, message);
        Ok(())
    }

    async fn receive(&mut self) -> io::Result<ToAgent> {
        loop {
            let has_output = !self.outbox.is_empty() || !self.is_flushed;
            let reading = async {
                if !self.is_accepted {
                    check_accepted(
                        self.inbox
                            .receive(&mut self.reader, frame::NO_LIMIT)
                            .await?,
                    )?;
                    self.is_accepted = true;
                }
                self.inbox.receive(&mut self.reader, frame::NO_LIMIT).await
            };
            let writing = async {
                while !self.outbox.is_empty() {
                    self.is_flushed = false;
                    match self.writer.write(&self.outbox).await? {
                        0 => return Err(io::ErrorKind::WriteZero.into()),
                        written => drop(self.outbox.drain(..written)),
                    }
                }
                self.writer.flush().await?;
                self.is_flushed = true;
                io::Result::Ok(())
            };
            tokio::select! {
                biased;
                written = writing, if has_output => written?,
                message = reading => {
                    self.unanswered_since = None;
                    return message;
                }
            }
        }
    }
}

fn check_accepted(reply: Reply) -> io::Result<()> {
    match reply {
        Reply::Done => Ok(()),
        Reply::Refused(refusal) => Err(io::Error::other(format!(
            "it refused: {}",
            refusal.hint.unwrap_or_else(|| refusal.fault.to_string())
        ))),
        _ => Err(io::Error::other(slalom_protocol::unexpected_reply())),
    }
}

#[cfg(test)]
mod tests {
    use slalom_model::Megabytes;

    use super::*;

    #[test]
    fn a_controller_that_leaves_too_much_unread_is_given_up_on() {
        let (ours, _controller) = tokio::io::duplex(1);
        let mut open = Open::new(Box::new(ours));
        let message = FromAgent::Alive {
            load_hundredths: 0,
            free_memory: Megabytes(0),
            can_launch: true,
            enforced: Some("x".repeat(1 << 20)),
        };
        for _ in 0..OUTBOX_LIMIT_BYTES >> 20 {
            open.queue(&message).unwrap();
        }
        assert!(open.queue(&message).is_err());
    }
}
