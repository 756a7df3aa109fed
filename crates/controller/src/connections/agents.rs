//! The conversation with one node's agent.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use slalom_model::NodeReport;
use slalom_protocol::{FromAgent, Reply, ToAgent, frame};
use slalom_transport::{Stream, async_frame};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use crate::controller::Controller;
use crate::engine::{AgentBacklog, AgentLink, Command};

/// Room for a few steps' ends. It is small because each node has such a buffer.
const READ_BUFFER_BYTES: usize = 1024;

static CONNECTIONS: AtomicU64 = AtomicU64::new(0);

impl Controller {
    /// `report` is what the agent runs and has finished. This returns when the connection ends.
    pub(super) async fn serve_agent(
        &self,
        node: String,
        report: Box<NodeReport>,
        mut stream: Stream,
    ) -> io::Result<()> {
        let _counted = self.connected_agents.subscribe();
        let connection = CONNECTIONS.fetch_add(1, Ordering::Relaxed);
        let (link, backlog) = AgentLink::open(connection);
        let send_to_agent = link.weak_sender();
        let connected = self.ask(|reply| Command::AgentConnected {
            node: node.clone(),
            report,
            link,
            reply,
        });
        if let Err(refusal) = connected.await {
            return async_frame::send(&mut stream, &Reply::Refused(refusal)).await;
        }
        tracing::info!(node, "connected");
        let conversation = async {
            async_frame::send(&mut stream, &Reply::Done).await?;
            async_frame::send(&mut stream, &ToAgent::Welcome { epoch: self.epoch }).await?;
            let (input, output) = tokio::io::split(stream);
            let input = BufReader::with_capacity(READ_BUFFER_BYTES, input);
            tokio::select! {
                ended = write_backlog(output, backlog) => ended,
                ended = self.read_from_agent(&node, input, send_to_agent) => ended,
            }
        };
        if let Err(error) = conversation.await {
            tracing::info!(node, "disconnected: {error}");
        }
        self.tell(Command::AgentDisconnected { node, connection })
            .await;
        Ok(())
    }

    /// Until the connection fails, or the agent is silent for SlurmdTimeout.
    async fn read_from_agent(
        &self,
        node: &str,
        mut input: impl AsyncRead + Unpin,
        send_to_agent: impl Fn(Vec<u8>),
    ) -> io::Result<()> {
        loop {
            let silence_limit = match self.config.borrow().policy.node_timeout_seconds {
                0 => Duration::MAX,
                seconds => Duration::from_secs(seconds.into()),
            };
            let next = async_frame::receive(&mut input, frame::REQUEST_LIMIT_BYTES);
            let message = match timeout(silence_limit, next).await? {
                Err(error) if frame::is_from_newer_version(&error) => {
                    tracing::warn!(node, "skipped a message of a newer version: {error}");
                    continue;
                }
                message => message?,
            };
            let node = node.to_owned();
            let command = match message {
                FromAgent::StepEnded { step, end } => Command::StepEnded { node, step, end },
                FromAgent::Alive {
                    load_hundredths,
                    free_memory,
                    can_launch,
                    enforced,
                } => {
                    send_to_agent(frame::encode(&ToAgent::Alive));
                    Command::NodeAlive {
                        node,
                        load_hundredths,
                        free_memory,
                        can_launch,
                        enforced,
                    }
                }
                FromAgent::HardwareChanged(hardware) => Command::HardwareChanged { node, hardware },
                FromAgent::Measured {
                    ticket,
                    measurement,
                } => {
                    self.measurements.deliver(node, ticket, measurement);
                    continue;
                }
            };
            self.tell(command).await;
        }
    }
}

/// Until the engine drops the link.
async fn write_backlog(
    mut out: impl AsyncWrite + Unpin,
    mut backlog: AgentBacklog,
) -> io::Result<()> {
    while let Some(bytes) = backlog.next().await {
        out.write_all(&bytes).await?;
        out.flush().await?;
    }
    Ok(())
}
