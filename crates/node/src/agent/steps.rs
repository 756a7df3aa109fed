//! The steps that this node runs, and those whose end the controller has yet to commit.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use slalom_model::{Order, Shared, StepEnd, StepKey};
use slalom_protocol::{FromAgent, Launch};
use tokio::net::UnixStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::step_monitor::{Event, IdleSupervisor, MonitorContext, StepMonitor};
use super::step_table::{Action, StepTable};
use crate::assignment::{NodeSettings, ToSupervisor};
use crate::kernel::fork_server::ForkClient;
use crate::spool::{RecordState, Spool};

/// A supervisor that is done waits this long for its owner's next step. In a stream of short jobs that saves the
/// fork, which would be most of the node's cost.
const SPARE_LIFETIME: Duration = Duration::from_secs(1);

pub struct Steps {
    known: StepTable<UnboundedSender<ToSupervisor>>,
    context: Arc<MonitorContext>,
    node: Shared<NodeSettings>,
    /// Each step has a bounded number of events, and of orders, so these queues need no bound of their own.
    events: UnboundedReceiver<Event>,
    watches: JoinSet<()>,
    /// The oldest first.
    spares: Vec<(Instant, IdleSupervisor)>,
    /// Launches that wait for a survey of the GPUs.
    held: Vec<oneshot::Sender<Shared<NodeSettings>>>,
}

impl Steps {
    /// Takes over whatever an earlier agent left in the spool.
    pub async fn recover(
        spool: Spool,
        forks: Arc<ForkClient>,
        node: Shared<NodeSettings>,
    ) -> anyhow::Result<Self> {
        let (sender, events) = unbounded_channel();
        let context = Arc::new(MonitorContext {
            spool: spool.clone(),
            forks,
            user_lookups: Default::default(),
            events: sender,
        });
        let mut steps = Self {
            known: StepTable::default(),
            context,
            node,
            events,
            watches: JoinSet::new(),
            spares: Vec::new(),
            held: Vec::new(),
        };
        if !spool.folder().exists() {
            return Ok(steps);
        }
        for step in spool.recorded_steps().context("cannot read the spool")? {
            loop {
                match spool
                    .record_state(step)
                    .with_context(|| format!("cannot read the record of step {step}"))?
                {
                    RecordState::Starting => {
                        sleep(Duration::from_millis(1)).await;
                        continue;
                    }
                    RecordState::NeverStarted => spool.forget(step),
                    RecordState::Ended(end) => {
                        spool.remove_socket(step);
                        steps.note_ended(step, *end);
                    }
                    RecordState::Running(_) | RecordState::Lost(_) => {
                        let watch = steps.watch(step);
                        steps.watches.spawn(watch.adopt());
                    }
                }
                break;
            }
        }
        Ok(steps)
    }

    pub fn forks(&self) -> Arc<ForkClient> {
        self.context.forks.clone()
    }

    pub fn reconfigure(&mut self, node: Shared<NodeSettings>) {
        self.node = node;
    }

    pub fn settings(&self) -> &NodeSettings {
        &self.node
    }

    /// Lets the launches go on that have waited for a survey.
    pub fn release_held(&mut self) {
        for launch in self.held.drain(..) {
            let _ = launch.send(self.node.clone());
        }
    }

    pub fn report(&self) -> (Vec<StepKey>, Vec<(StepKey, StepEnd)>) {
        self.known.report()
    }

    fn note_ended(&mut self, step: StepKey, end: StepEnd) {
        let count = end.usage.unkillable_processes;
        if count > 0 {
            tracing::error!(job = %step.attempt.job, "step {step} has left {count} processes that cannot be killed");
            tokio::spawn(super::site_programs::report_unkillable(
                self.node.clone(),
                step,
            ));
        }
        self.known.note_ended(step, end);
    }

    fn watch(&mut self, step: StepKey) -> StepMonitor {
        let (sender, orders) = unbounded_channel();
        self.known.note_running(step, sender);
        StepMonitor::new(step, self.context.clone(), self.node.clone(), orders)
    }

    /// This and the next two give the answer to the controller, if there is one at once.
    ///
    /// A launch that `awaits_survey` goes on at [`Self::release_held`].
    pub fn launch(&mut self, launch: Box<Launch>, awaits_survey: bool) -> Option<FromAgent> {
        match self
            .known
            .consider(&Order::Launch(launch.step.key), crate::now())?
        {
            (step, Action::Report(end)) => Some(FromAgent::StepEnded { step, end: *end }),
            (_, Action::PassOn(_) | Action::DeleteRecord) => None,
            (step, Action::Start) => {
                // A spare has the groups of its last job, which a hook must not inherit.
                let is_hook = matches!(step.step, slalom_model::StepId::Hook(_));
                let spare = if is_hook {
                    None
                } else {
                    self.take_spare(launch.job.owner.uid)
                };
                let mut watch = self.watch(step);
                let mut settings = None;
                if awaits_survey {
                    let (sender, receiver) = oneshot::channel();
                    self.held.push(sender);
                    settings = Some(receiver);
                }
                self.watches.spawn(async move {
                    if let Some(settings) = settings {
                        watch.await_settings(settings).await;
                    }
                    watch.start(launch, spare).await;
                });
                None
            }
        }
    }

    pub fn order(&mut self, order: Order) -> Option<FromAgent> {
        match self.known.consider(&order, crate::now())? {
            (step, Action::Report(end)) => return Some(FromAgent::StepEnded { step, end: *end }),
            (_, Action::PassOn(watch)) => drop(watch.send(ToSupervisor::Order(order))),
            (step, Action::DeleteRecord) => self.context.spool.forget(step),
            (_, Action::Start) => {}
        }
        None
    }

    pub fn measure(&mut self, ticket: u64, step: StepKey) -> Option<FromAgent> {
        match self.known.handle(step) {
            Some(watch) if watch.send(ToSupervisor::Measure { ticket }).is_ok() => None,
            _ => Some(FromAgent::Measured {
                ticket,
                measurement: None,
            }),
        }
    }

    fn take_spare(&mut self, uid: u32) -> Option<UnixStream> {
        let newest = self
            .spares
            .iter()
            .rposition(|(_, spare)| spare.uid == uid)?;
        Some(self.spares.remove(newest).1.channel)
    }

    /// The next thing to tell the controller. It may be dropped at any point.
    pub async fn next(&mut self) -> FromAgent {
        loop {
            let expiry = self.spares.first().map(|(expiry, _)| *expiry);
            let event = tokio::select! {
                biased;
                Some(event) = self.events.recv() => event,
                () = async { sleep_until(expiry.unwrap_or_else(Instant::now)).await }, if expiry.is_some() => {
                    self.spares.retain(|(expiry, _)| *expiry > Instant::now());
                    continue;
                }
            };
            match event {
                Event::Measured {
                    ticket,
                    measurement,
                } => {
                    return FromAgent::Measured {
                        ticket,
                        measurement,
                    };
                }
                Event::Ended { step, end, spare } => {
                    while self.watches.try_join_next().is_some() {}
                    self.spares
                        .extend(spare.map(|spare| (Instant::now() + SPARE_LIFETIME, spare)));
                    self.note_ended(step, end.clone());
                    return FromAgent::StepEnded { step, end };
                }
            }
        }
    }
}
