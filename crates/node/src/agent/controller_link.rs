//! The agent's connection to the controller, which it makes again whenever it breaks.
//!
//! What is sent while there is none is dropped: the report that opens the next one makes it good.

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
    is_accepted: bool,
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

    pub fn introduce(&mut self, report: NodeReport) {
        if let State::Open(open) = &mut self.state {
            open.outbox = frame::encode(&Opening::Agent {
                node: self.node.clone(),
                report: Box::new(report),
            });
        }
    }

    pub fn send(&mut self, message: &FromAgent) {
        if let State::Open(open) = &mut self.state {
            frame::append(&mut open.outbox, message);
        }
    }

    /// Sends a message that the controller answers, or gives up on one that has not answered the last.
    pub fn probe(&mut self, message: &FromAgent) {
        let State::Open(open) = &mut self.state else {
            return;
        };
        if open
            .unanswered_since
            .get_or_insert_with(Instant::now)
            .elapsed()
            > SILENCE_LIMIT
        {
            return self.fail(&io::Error::other("it has stopped answering"));
        }
        self.send(message);
    }

    /// Also writes what is queued. It may be dropped at any point.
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
                Err(error) => self.fail(&error),
            }
        }
    }

    async fn advance(&mut self) -> io::Result<Event> {
        let message = match &mut self.state {
            State::Open(open) => open.receive().await?,
            State::Dialling(dialling) => {
                let (reader, writer) = tokio::io::split(dialling.await?);
                let (inbox, outbox) = Default::default();
                let open = Open {
                    reader,
                    writer,
                    inbox,
                    outbox,
                    is_flushed: true,
                    is_accepted: false,
                    unanswered_since: None,
                };
                self.state = State::Open(Box::new(open));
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
            let signs = &mut *self.status.lock();
            (self.pause, signs.is_connected, signs.controller_failure) = (FIRST_PAUSE, true, None);
        }
        Ok(Event::Message(message))
    }

    fn fail(&mut self, error: &io::Error) {
        let text = match error.kind() {
            io::ErrorKind::UnexpectedEof => "it closed the connection".to_owned(),
            _ => error.to_string(),
        };
        let signs = &mut *self.status.lock();
        signs.is_connected = false;
        if signs.controller_failure.as_ref() != Some(&text) {
            tracing::warn!("no controller, trying again: {text}");
            signs.controller_failure = Some(text);
        }
        self.state = dial(self.uplink.clone(), self.pause);
        self.pause = (self.pause * 5 / 4).min(LONGEST_PAUSE);
    }
}

impl Open {
    async fn receive(&mut self) -> io::Result<ToAgent> {
        loop {
            let has_output = !self.outbox.is_empty() || !self.is_flushed;
            let reading = async {
                if !self.is_accepted {
                    accepted(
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
                self.writer.flush().await.map(|()| self.is_flushed = true)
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

fn accepted(reply: Reply) -> io::Result<()> {
    match reply {
        Reply::Done => Ok(()),
        Reply::Refused(refusal) => Err(io::Error::other(format!(
            "it refused: {}",
            refusal.hint.unwrap_or_else(|| refusal.fault.to_string())
        ))),
        _ => Err(io::Error::other(slalom_protocol::unexpected_reply())),
    }
}
