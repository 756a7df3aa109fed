//! The connection with one supervisor: checks who it is, and then carries frames both ways.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use slalom_protocol::frame;
use slalom_protocol::step::{FRAME_LIMIT_BYTES, Greeting, Party, Secret, TaskEvent, ToSrun};
use slalom_transport::Stream;
use slalom_transport::step::Inbox;
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};

use super::outbound::FrameQueue;
use super::{Console, Event, EventSender, NodeEvent};

/// How long a new connection may take to say who it is.
const GREETING_TIMEOUT: Duration = Duration::from_secs(30);

/// A connection from a supervisor that has proved that it knows the step's secret.
pub struct Connection {
    /// The name under which the supervisor greeted.
    pub node: String,
    stream: Stream,
    inbox: Inbox,
}

/// Sends an [`Event::Connected`] if the peer greets in time with a valid proof, and else hangs up.
pub(super) async fn authenticate(
    handshake: impl Future<Output = io::Result<Stream>>,
    secret: Secret,
    events: EventSender,
) {
    let mut inbox = Inbox::default();
    let read_greeting = async {
        let mut stream = handshake.await?;
        let greeting = inbox
            .receive(&mut stream, frame::UNAUTHENTICATED_LIMIT_BYTES)
            .await?;
        io::Result::Ok((stream, greeting))
    };
    let result = tokio::time::timeout(GREETING_TIMEOUT, read_greeting).await;
    let Ok(Ok((stream, Greeting { node, proof }))) = result else {
        return;
    };
    if secret.accepts(proof, Party::Supervisor, &node) {
        let connection = Connection {
            node,
            stream,
            inbox,
        };
        let _ = events.send(Event::Connected(connection));
    }
}

impl Connection {
    /// Writes the queued frames and reads the supervisor's until it is done, and then closes.
    pub async fn serve(
        self,
        node_index: usize,
        frames: FrameQueue,
        console: Console,
        events: EventSender,
    ) {
        let (reader, writer) = tokio::io::split(self.stream);
        let report = |event| {
            let _ = events.send(Event::Node(node_index, event));
        };
        let last_event = tokio::select! {
            event = read_frames(reader, self.inbox, &console, report) => event,
            never = write_frames(writer, frames) => match never {},
        };
        report(last_event);
    }
}

/// Returns the connection's last event.
async fn read_frames(
    mut reader: ReadHalf<Stream>,
    mut inbox: Inbox,
    console: &Console,
    report: impl Fn(NodeEvent),
) -> NodeEvent {
    while let Ok(message) = inbox.receive(&mut reader, FRAME_LIMIT_BYTES).await {
        match message {
            ToSrun::Output {
                rank,
                channel,
                bytes,
            } => console.task_output(rank, channel, bytes.0).await,
            ToSrun::Diagnostic(line) => console.supervisor_line(line),
            ToSrun::Tasks { ranks, event } => {
                if event == TaskEvent::Drained {
                    for rank in ranks.iter() {
                        console.end_of_task_output(rank);
                    }
                }
                report(NodeEvent::Tasks(ranks, event));
            }
            ToSrun::InputTaken(count) => report(NodeEvent::InputTaken(count)),
            ToSrun::Pids(pids) => report(NodeEvent::Pids(pids)),
            ToSrun::Mpi(news) => report(NodeEvent::Mpi(news)),
            ToSrun::Finished => return NodeEvent::Finished,
        }
    }
    NodeEvent::Disconnected
}

/// It never returns. Even after a write has failed, what the supervisor has sent must still be
/// read.
async fn write_frames(mut writer: WriteHalf<Stream>, mut frames: FrameQueue) -> Infallible {
    while let Some(frame) = frames.recv().await {
        if writer.write_all(&frame).await.is_err() || writer.flush().await.is_err() {
            break;
        }
    }
    std::future::pending().await
}
