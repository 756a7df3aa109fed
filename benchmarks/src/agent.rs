//! One emulated agent. It joins, reports and answers as a real one does, and runs nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, UNIX_EPOCH};

use slalom_model::{ExitStatus, NodeReport, Order, StepEnd, StepKey, Timestamp, Usage};
use slalom_protocol::frame::HEADER_BYTES;
use slalom_protocol::{FromAgent, Opening, ToAgent, frame};
use slalom_transport::{Stream, Uplink};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, watch};

use crate::controller::node_name;
use crate::fleet::{Ends, FleetState, Launched, WideLaunch};

/// These three are a real agent's.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const ALIVE_INTERVAL: Duration = Duration::from_secs(30);
const READ_BYTES: usize = 4096;
/// A launch for a job with more nodes than this is kept, and later frames are compared with it
/// before they are decoded.
const WIDE_NODES: usize = 64;

pub struct Agent {
    index: u32,
    fleet: Arc<FleetState>,
    /// Without the steps.
    report: NodeReport,
    running: BTreeSet<StepKey>,
    ended: BTreeMap<StepKey, StepEnd>,
    outbox: Vec<u8>,
}

pub fn now() -> Timestamp {
    Timestamp(UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64)
}

/// How long the first frame is, with its header, once that much is known.
fn frame_length(bytes: &[u8]) -> Option<usize> {
    bytes
        .first_chunk()
        .map(|header| HEADER_BYTES + u32::from_be_bytes(*header) as usize)
}

impl Agent {
    pub fn new(index: u32, fleet: Arc<FleetState>, report: NodeReport) -> Self {
        Self {
            index,
            fleet,
            report,
            running: BTreeSet::new(),
            ended: BTreeMap::new(),
            outbox: Vec::new(),
        }
    }

    /// Keeps connecting and serving, whenever it may dial.
    pub async fn run(
        mut self,
        uplink: Uplink,
        mut may_dial: watch::Receiver<bool>,
        mut steps_to_end: mpsc::UnboundedReceiver<StepKey>,
    ) {
        let mut pause = FIRST_PAUSE;
        while may_dial.wait_for(|may| *may).await.is_ok() {
            let running = self.running.iter().copied().collect();
            let ended = self.ended.clone().into_iter().collect();
            let report = Box::new(NodeReport {
                running,
                ended,
                ..self.report.clone()
            });
            let opening = Opening::Agent {
                node: node_name(self.index),
                report,
            };
            let ended = match uplink.open(&opening).await {
                Ok((stream, _)) => {
                    pause = FIRST_PAUSE;
                    self.fleet.connected.fetch_add(1, Relaxed);
                    let ended = self.serve_connection(stream, &mut steps_to_end).await;
                    self.fleet.connected.fetch_sub(1, Relaxed);
                    ended
                }
                Err(error) => Err(error),
            };
            // Once the agents may not dial, the controller is being killed on purpose.
            if let Err(error) = ended
                && *may_dial.borrow()
            {
                let mut failures = self.fleet.failures.lock().expect("no holder panics");
                *failures.entry(error.to_string()).or_default() += 1;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 5 / 4).min(LONGEST_PAUSE);
        }
    }

    async fn serve_connection(
        &mut self,
        mut stream: Stream,
        steps_to_end: &mut mpsc::UnboundedReceiver<StepKey>,
    ) -> io::Result<()> {
        let mut inbox = Vec::new();
        let mut alive = tokio::time::interval(ALIVE_INTERVAL);
        self.outbox.clear();
        loop {
            inbox.reserve(
                frame_length(&inbox)
                    .map_or(0, |length| length - inbox.len())
                    .max(READ_BYTES),
            );
            tokio::select! {
                read = stream.read_buf(&mut inbox) => match read? {
                    0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                    _ => self.take_frames(&mut inbox)?,
                },
                Some(step) = steps_to_end.recv() => self.end(step),
                _ = alive.tick() => {
                    let free_memory = self.report.hardware.memory;
                    let alive = FromAgent::Alive { load_hundredths: 0, free_memory, can_launch: true, enforced: None };
                    frame::append(&mut self.outbox, &alive);
                }
            }
            if !self.outbox.is_empty() {
                stream.write_all(&std::mem::take(&mut self.outbox)).await?;
                stream.flush().await?;
            }
        }
    }

    fn take_frames(&mut self, inbox: &mut Vec<u8>) -> io::Result<()> {
        let mut rest = &inbox[..];
        while let Some((whole, after)) =
            frame_length(rest).and_then(|length| rest.split_at_checked(length))
        {
            self.take_frame(&whole[HEADER_BYTES..])?;
            rest = after;
        }
        if rest.len() < inbox.len() {
            *inbox = rest.to_vec();
        }
        Ok(())
    }

    fn take_frame(&mut self, body: &[u8]) -> io::Result<()> {
        self.fleet
            .received_bytes
            .fetch_add(body.len() as u64, Relaxed);
        // Real nodes would each decode a wide step's launch on a CPU of their own, so here it is
        // decoded once for all.
        let fleet = self.fleet.clone();
        let last_wide = || fleet.last_wide_launch.read().expect("no holder panics");
        if let Some(last) = &*last_wide()
            && last.frame == body
        {
            self.launch(last.step, last.width);
            return Ok(());
        }
        match frame::from_bytes(body)? {
            ToAgent::Launch(launch) => {
                let step = launch.step.key;
                let width = launch.job.allocation().map_or(0, |held| held.nodes.len());
                if width > WIDE_NODES {
                    *fleet.last_wide_launch.write().expect("no holder panics") = Some(WideLaunch {
                        frame: body.to_vec(),
                        step,
                        width,
                    });
                }
                self.launch(step, width);
            }
            ToAgent::Order(Order::End { step, .. }) => self.end(step),
            ToAgent::Order(Order::Forget(step)) if self.ended.remove(&step).is_some() => {
                self.fleet.saved_ends.fetch_add(1, Relaxed);
            }
            _ => {}
        }
        Ok(())
    }

    fn launch(&mut self, step: StepKey, width: usize) {
        if self.ended.contains_key(&step) || !self.running.insert(step) {
            return;
        }
        match self.fleet.ends {
            Ends::AtOnce => self.end(step),
            Ends::WhenTold => {
                let _ = self.fleet.launches.send(Launched {
                    node: self.index,
                    step,
                    width,
                    at: Instant::now(),
                });
            }
        }
    }

    fn end(&mut self, step: StepKey) {
        self.running.remove(&step);
        let end = || StepEnd {
            exit: ExitStatus::default(),
            at: now(),
            usage: Usage::default(),
            trouble: None,
        };
        let end = self.ended.entry(step).or_insert_with(end).clone();
        frame::append(&mut self.outbox, &FromAgent::StepEnded { step, end });
    }
}
