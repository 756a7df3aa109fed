//! Asks a running step's agents what it has used so far, for sstat.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use slalom_daemon::lock;
use slalom_model::Step;
use slalom_protocol::{Measurement, ToAgent};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use crate::controller::Controller;
use crate::engine::{Command, Recipients};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// Where each node's answer goes, by the node's name.
type AwaitedNodes = HashMap<String, oneshot::Sender<Measurement>>;

/// The questions that agents have yet to answer. A *ticket* pairs an answer with its question.
#[derive(Default)]
pub(crate) struct Measurements {
    by_ticket: Mutex<BTreeMap<u64, AwaitedNodes>>,
    next_ticket: AtomicU64,
}

/// The question is forgotten when this is dropped.
struct Ticket<'a> {
    measurements: &'a Measurements,
    number: u64,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        lock(&self.measurements.by_ticket).remove(&self.number);
    }
}

impl Measurements {
    fn expect(&self, nodes: AwaitedNodes) -> Ticket<'_> {
        let number = self.next_ticket.fetch_add(1, Ordering::Relaxed);
        lock(&self.by_ticket).insert(number, nodes);
        Ticket {
            measurements: self,
            number,
        }
    }

    /// `measurement` is `None` if the step no longer runs on that node.
    pub(super) fn deliver(&self, node: String, ticket: u64, measurement: Option<Measurement>) {
        let mut by_ticket = lock(&self.by_ticket);
        let waiting = by_ticket
            .get_mut(&ticket)
            .and_then(|nodes| nodes.remove(&node));
        if let (Some(waiting), Some(measurement)) = (waiting, measurement) {
            let _ = waiting.send(Measurement {
                node,
                ..measurement
            });
        }
    }
}

impl Controller {
    /// Gives a measurement from each of the step's nodes that answers in time.
    pub(crate) async fn measure(&self, step: &Step) -> Vec<Measurement> {
        let mut awaited = AwaitedNodes::new();
        let mut answers = Vec::new();
        for part in step.running_parts() {
            let (sender, answer) = oneshot::channel();
            awaited.insert(part.share.node.clone(), sender);
            answers.push(answer);
        }
        let to = Recipients::Nodes(awaited.keys().cloned().collect());
        let ticket = self.measurements.expect(awaited);
        let message = ToAgent::Measure {
            ticket: ticket.number,
            step: step.key,
        };
        self.tell(Command::TellAgents { to, message }).await;

        let deadline = Instant::now() + ANSWER_TIMEOUT;
        let mut measurements = Vec::new();
        for answer in answers {
            if let Ok(Ok(measurement)) = timeout_at(deadline, answer).await {
                measurements.push(measurement);
            }
        }
        measurements
    }
}
