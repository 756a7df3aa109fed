//! The conversation with one node's agent.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use slalom_config::Config;
use slalom_daemon::lock;
use slalom_model::{Bytes, NodeReport, Refusal, Step};
use slalom_protocol::{FromAgent, Measurement, Reply, ToAgent, frame};
use slalom_transport::Stream;
use slalom_transport::async_frame;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use crate::controller::Controller;
use crate::engine::Engine;

/// An agent that falls this many batches behind is cut off, and catches up by reporting afresh.
const BACKLOG_LIMIT: usize = 16_384;
/// A few steps' ends. Each node has such a buffer.
const READ_BYTES: usize = 1024;
const MEASURE_PATIENCE: Duration = Duration::from_secs(5);

/// Dropping it ends the connection.
pub struct AgentLink {
    frames: mpsc::Sender<Vec<u8>>,
    /// Tells this connection from an earlier one of the same node.
    serial: u64,
}

impl AgentLink {
    /// With the frames to be sent, once the agent has been welcomed.
    pub fn open(serial: u64) -> (Self, mpsc::Receiver<Vec<u8>>) {
        let (frames, backlog) = mpsc::channel(BACKLOG_LIMIT);
        (Self { frames, serial }, backlog)
    }

    pub(crate) fn send(&self, frames: Vec<u8>) -> bool {
        self.frames.try_send(frames).is_ok()
    }

    pub fn is_closed(&self) -> bool {
        self.frames.is_closed()
    }
}

impl Engine {
    pub fn agent_connected(
        &mut self,
        node: String,
        report: NodeReport,
        link: AgentLink,
    ) -> Result<(), Refusal> {
        self.scheduler.node_connected(&node, report)?;
        self.agents.insert(node, link);
        Ok(())
    }

    pub fn agent_disconnected(&mut self, node: &str, serial: u64) {
        if self
            .agents
            .get(node)
            .is_some_and(|agent| agent.serial == serial)
        {
            self.agents.remove(node);
            self.scheduler.node_disconnected(node);
        }
    }

    pub(crate) fn tell_agents(&self, message: &ToAgent) {
        let frames = frame::encode(message);
        self.agents
            .values()
            .for_each(|agent| _ = agent.send(frames.clone()));
    }
}

/// The answers that sstat waits for, by node and ticket.
#[derive(Default)]
pub(crate) struct Measurements(Mutex<HashMap<(String, u64), oneshot::Sender<Measurement>>>);

fn next_serial() -> u64 {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    SERIAL.fetch_add(1, Ordering::Relaxed)
}

pub(crate) fn config_files(config: &Config) -> Vec<(String, Bytes)> {
    config
        .files()
        .into_iter()
        .map(|(name, text)| (name, Bytes(text)))
        .collect()
}

async fn write_all(
    mut out: impl AsyncWrite + Unpin,
    mut frames: mpsc::Receiver<Vec<u8>>,
) -> io::Result<()> {
    while let Some(bytes) = frames.recv().await {
        out.write_all(&bytes).await?;
        out.flush().await?;
    }
    Ok(())
}

impl Controller {
    pub(crate) async fn serve_agent(
        &self,
        node: String,
        report: NodeReport,
        mut stream: Stream,
    ) -> io::Result<()> {
        let _connected = self.connected.subscribe();
        let (serial, name) = (next_serial(), node.clone());
        let (link, backlog) = AgentLink::open(serial);
        let echo = link.frames.downgrade();
        let welcomed = self.decide(move |engine| engine.agent_connected(name, report, link));
        if let Err(refusal) = welcomed.await {
            return async_frame::send(&mut stream, &Reply::Refused(refusal)).await;
        }
        tracing::info!(node, "connected");
        let conversation = async {
            async_frame::send(&mut stream, &Reply::Done).await?;
            async_frame::send(&mut stream, &ToAgent::Welcome { epoch: self.epoch }).await?;
            let (input, output) = tokio::io::split(stream);
            let input = BufReader::with_capacity(READ_BYTES, input);
            tokio::select! {
                ended = write_all(output, backlog) => ended,
                ended = self.hear(&node, input, echo) => ended,
            }
        };
        if let Err(error) = conversation.await {
            tracing::info!(node, "disconnected: {error}");
        }
        self.tell(move |engine| engine.agent_disconnected(&node, serial));
        Ok(())
    }

    async fn hear(
        &self,
        node: &str,
        mut input: impl AsyncRead + Unpin,
        echo: mpsc::WeakSender<Vec<u8>>,
    ) -> io::Result<()> {
        loop {
            let seconds = self.config.borrow().policy.node_timeout_seconds;
            let patience = if seconds == 0 {
                Duration::MAX
            } else {
                Duration::from_secs(seconds.into())
            };
            let message = match timeout(
                patience,
                async_frame::receive(&mut input, frame::REQUEST_LIMIT_BYTES),
            )
            .await?
            {
                Err(error) if frame::is_from_newer_version(&error) => {
                    tracing::warn!(node, "skipped a message of a newer version: {error}");
                    continue;
                }
                message => message?,
            };
            let node = node.to_owned();
            match message {
                FromAgent::StepEnded { step, end } => {
                    self.tell(move |engine| engine.scheduler.step_ended(&node, step, end))
                }
                FromAgent::Alive {
                    load_hundredths,
                    free_memory,
                    can_launch,
                    enforced,
                } => {
                    echo.upgrade()
                        .map(|frames| frames.try_send(frame::encode(&ToAgent::Alive)));
                    self.tell(move |engine| {
                        engine.scheduler.node_enforces(&node, enforced);
                        engine
                            .scheduler
                            .node_alive(&node, load_hundredths, free_memory, can_launch)
                    });
                }
                FromAgent::HardwareChanged(hardware) => {
                    self.tell(move |engine| engine.scheduler.node_surveyed(&node, *hardware))
                }
                FromAgent::Measured {
                    ticket,
                    measurement,
                } => {
                    let waiting = lock(&self.measurements.0).remove(&(node, ticket));
                    if let Some((waiting, measurement)) = waiting.zip(measurement) {
                        let _ = waiting.send(measurement);
                    }
                }
            }
        }
    }

    /// From each of the step's nodes that answers in time.
    pub(crate) async fn measure(
        self: &Arc<Self>,
        step: &Step,
    ) -> Result<Vec<Measurement>, Refusal> {
        let (ticket, key) = (next_serial(), step.key);
        let nodes: Vec<String> = step
            .nodes
            .iter()
            .filter(|node| node.end.is_none())
            .map(|node| node.share.node.clone())
            .collect();
        let mut answers = Vec::new();
        for node in &nodes {
            let (answer, answered) = oneshot::channel();
            lock(&self.measurements.0).insert((node.clone(), ticket), answer);
            answers.push((node.clone(), answered));
        }
        self.tell(move |engine| {
            let question = frame::encode(&ToAgent::Measure { ticket, step: key });
            nodes
                .iter()
                .filter_map(|node| engine.agents.get(node))
                .for_each(|agent| _ = agent.send(question.clone()));
        });
        let (deadline, mut measurements) = (Instant::now() + MEASURE_PATIENCE, Vec::new());
        for (node, answered) in answers {
            let answer = timeout_at(deadline, answered).await;
            lock(&self.measurements.0).remove(&(node.clone(), ticket));
            measurements.extend(
                answer
                    .ok()
                    .and_then(Result::ok)
                    .map(|measurement| Measurement {
                        node,
                        ..measurement
                    }),
            );
        }
        Ok(measurements)
    }
}
