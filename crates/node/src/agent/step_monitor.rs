//! The agent's side of one step: handing it to a supervisor, passing on orders, and learning its end.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use nix::unistd::Pid;
use slalom_model::{ExitStatus, Order, Shared, Signal, StepEnd, StepKey, Trouble};
use slalom_protocol::step::STEP_VARIABLE;
use slalom_protocol::{Account, Launch, Measurement, frame};
use slalom_transport::step::Inbox;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep, sleep_until};

use super::orphans;
use super::user_lookup::UserLookups;
use crate::assignment::{Assignment, FromSupervisor, NodeSettings, ToSupervisor};
use crate::kernel::fork_server::ForkClient;
use crate::kernel::{fd_passing, spawn};
use crate::spool::{RecordState, Spool};

/// How long after KillWait and UnkillableStepTimeout a supervisor may take to end its step, before it is taken to be
/// stuck itself and is killed.
const STUCK_AFTER: Duration = Duration::from_secs(20);
/// How long a step waits for this host's user directory, before the node is taken to be at fault.
const USER_LOOKUP_TIMEOUT: Duration = Duration::from_secs(60);
const USER_LOOKUP_PAUSE: Duration = Duration::from_secs(1);

/// What all watches share.
pub struct MonitorContext {
    pub spool: Spool,
    pub forks: Arc<ForkClient>,
    pub user_lookups: UserLookups,
    pub events: UnboundedSender<Event>,
}

pub enum Event {
    Ended {
        step: StepKey,
        end: StepEnd,
        spare: Option<IdleSupervisor>,
    },
    Measured {
        ticket: u64,
        measurement: Option<Measurement>,
    },
}

/// An idle supervisor. Its memory has held one user's jobs, so it runs no other's.
pub struct IdleSupervisor {
    pub uid: u32,
    pub channel: UnixStream,
}

pub struct StepMonitor {
    step: StepKey,
    context: Arc<MonitorContext>,
    node: Shared<NodeSettings>,
    orders: UnboundedReceiver<ToSupervisor>,
    outbox: Vec<u8>,
    /// The order to end the step, as a frame, which is repeated after a broken channel.
    end_order: Vec<u8>,
    unanswered: Vec<u64>,
    /// When to kill the supervisor or, once that has been done, to give up on it.
    stuck_at: Option<Instant>,
    has_killed_supervisor: bool,
}

fn unfit(cause: String) -> StepEnd {
    crate::end_now(ExitStatus::code(1), Some(Trouble::NodeUnfit(cause)))
}

impl StepMonitor {
    pub fn new(
        step: StepKey,
        context: Arc<MonitorContext>,
        node: Shared<NodeSettings>,
        orders: UnboundedReceiver<ToSupervisor>,
    ) -> Self {
        Self {
            step,
            context,
            node,
            orders,
            outbox: Vec::new(),
            end_order: Vec::new(),
            unanswered: Vec::new(),
            stuck_at: None,
            has_killed_supervisor: false,
        }
    }

    /// Waits for the settings that a survey of the GPUs will bring. Orders queue up meanwhile.
    pub async fn await_settings(
        &mut self,
        settings: tokio::sync::oneshot::Receiver<Shared<NodeSettings>>,
    ) {
        if let Ok(node) = settings.await {
            self.node = node;
        }
    }

    pub async fn start(mut self, launch: Box<Launch>, mut spare: Option<UnixStream>) {
        let uid = launch.job.owner.uid;
        let account = match self.await_account(&launch).await {
            Ok(account) => account,
            Err(end) => return self.report(*end, None),
        };
        let start = frame::encode(&ToSupervisor::Start(Assignment {
            launch,
            account,
            node: self.node.clone(),
        }));
        // A spare may have been killed while it waited, in which case a new supervisor gets the step.
        loop {
            let is_last_try = spare.is_none();
            let mut channel = match self.hand_over(&start, spare.take()).await {
                Ok(channel) => channel,
                Err(cause) => return self.report(unfit(cause), None),
            };
            if let Ok(end) = self.converse(&mut channel).await {
                // A supervisor that has processes left would take them for its next step's.
                let is_clean = end.usage.unkillable_processes == 0;
                return self.report(end, is_clean.then_some(IdleSupervisor { uid, channel }));
            }
            drop(channel);
            match self.settle(true).await {
                Some(end) => return self.report(end, None),
                None if is_last_try => {
                    return self.report(unfit("cannot fork a supervisor".into()), None);
                }
                None => {}
            }
        }
    }

    /// Asks again while the user directory fails, so that a short outage drains no node. The error is the step's end.
    async fn await_account(&mut self, launch: &Launch) -> Result<Shared<Account>, Box<StepEnd>> {
        let give_up_at = Instant::now() + USER_LOOKUP_TIMEOUT;
        let mut has_warned = false;
        loop {
            let cause = match self.context.user_lookups.of(launch).await {
                Ok(account) => return Ok(account),
                Err(cause) => cause,
            };
            if Instant::now() >= give_up_at {
                return Err(unfit(cause).into());
            }
            if !has_warned {
                tracing::warn!("step {} waits for the user directory: {cause}", self.step);
                has_warned = true;
            }
            sleep(USER_LOOKUP_PAUSE).await;
            while let Ok(order) = self.orders.try_recv() {
                self.take(&order);
            }
            if !self.end_order.is_empty() {
                return Err(crate::end_now(ExitStatus::signal(Signal::KILL.0 as u8), None).into());
            }
        }
    }

    /// For a step that an earlier agent started.
    pub async fn adopt(mut self) {
        let end = self
            .settle(false)
            .await
            .unwrap_or_else(|| lost("its record is gone", 0));
        self.report(end, None);
    }

    async fn hand_over(
        &self,
        start: &[u8],
        spare: Option<UnixStream>,
    ) -> Result<UnixStream, String> {
        let (spool, forks) = (&self.context.spool, &self.context.forks);
        let mut channel = match spare {
            Some(channel) => channel,
            None => forks
                .supervisor()
                .await
                .map_err(|error| format!("cannot fork a supervisor: {error}"))?,
        };
        let record = spool.create_record(self.step);
        let record = record
            .map_err(|error| format!("cannot write in {}: {error}", spool.folder().display()))?;
        // If this fails the supervisor has died, which the next read shows.
        let first = channel.async_io(Interest::WRITABLE, || {
            fd_passing::send(channel.as_fd(), start, record.0.as_fd())
        });
        if let Ok(sent) = first.await {
            let _ = channel.write_all(&start[sent..]).await;
        }
        Ok(channel)
    }

    async fn converse(&mut self, channel: &mut UnixStream) -> io::Result<StepEnd> {
        let mut inbox = Inbox::default();
        let (mut reader, mut writer) = channel.split();
        loop {
            let stuck_at = self.stuck_at;
            tokio::select! {
                biased;
                message = inbox.receive(&mut reader, frame::NO_LIMIT) => match message {
                    Err(error) => {
                        self.outbox = self.end_order.clone();
                        return Err(error);
                    }
                    Ok(FromSupervisor::Ended(end)) => {
                        // The next step's frames must not follow half of one.
                        let _ = writer.write_all(&self.outbox).await;
                        return Ok(end);
                    }
                    Ok(FromSupervisor::Measured { ticket, usage, pids }) => {
                        self.unanswered.retain(|open| *open != ticket);
                        let measurement = Some(Measurement { node: self.node.name.clone(), usage, pids });
                        let _ = self.context.events.send(Event::Measured { ticket, measurement });
                    }
                },
                written = writer.write(&self.outbox), if !self.outbox.is_empty() => match written {
                    Ok(count) => drop(self.outbox.drain(..count)),
                    Err(_) => self.outbox.clear(),
                },
                Some(order) = self.orders.recv() => self.take(&order),
                () = async { sleep_until(stuck_at.unwrap_or_else(Instant::now)).await }, if stuck_at.is_some() => {
                    if let Some(end) = self.deal_with_stuck_supervisor() {
                        return Ok(end);
                    }
                }
            }
        }
    }

    /// The first call kills it. If it has outlived that too, the second gives the step's end.
    fn deal_with_stuck_supervisor(&mut self) -> Option<StepEnd> {
        if self.has_killed_supervisor {
            return Some(lost("its supervisor cannot be killed", 1));
        }
        self.has_killed_supervisor = true;
        self.stuck_at = Some(Instant::now() + self.node.unkillable_timeout());
        if let Ok(RecordState::Running(supervisor)) = self.context.spool.record_state(self.step) {
            tracing::error!(
                "the supervisor of step {} is stuck, and is killed",
                self.step
            );
            spawn::send_signal(supervisor, Signal::KILL);
        }
        None
    }

    /// Queues it for whichever channel is or will be open.
    fn take(&mut self, order: &ToSupervisor) {
        match order {
            ToSupervisor::Measure { ticket } => self.unanswered.push(*ticket),
            ToSupervisor::Order(Order::End { .. }) if self.end_order.is_empty() => {
                self.end_order = frame::encode(order);
                self.stuck_at = Some(
                    Instant::now()
                        + self.node.kill_wait()
                        + self.node.unkillable_timeout()
                        + STUCK_AFTER,
                );
            }
            _ => {}
        }
        frame::append(&mut self.outbox, order);
    }

    /// Follows a step without a channel to its end. `None` if it never started.
    async fn settle(&mut self, mut was_just_alive: bool) -> Option<StepEnd> {
        let (spool, mut pause) = (self.context.spool.clone(), Duration::from_millis(1));
        let end = loop {
            match spool.record_state(self.step) {
                Ok(RecordState::Ended(end)) => break Some(*end),
                Ok(RecordState::NeverStarted) => {
                    spool.forget(self.step);
                    break None;
                }
                Ok(RecordState::Lost(supervisor)) => {
                    let unkillable = self
                        .kill_remains(was_just_alive.then_some(supervisor))
                        .await;
                    break Some(lost(
                        "its supervisor was killed, or the node restarted",
                        unkillable,
                    ));
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    let unkillable = self.kill_remains(None).await;
                    break Some(lost("its record is gone", unkillable));
                }
                Ok(RecordState::Running(_)) => {
                    was_just_alive = true;
                    let connected = spool.connect(self.step).and_then(|channel| {
                        channel.set_nonblocking(true)?;
                        UnixStream::from_std(channel)
                    });
                    if let Ok(mut channel) = connected
                        && let Ok(end) = self.converse(&mut channel).await
                    {
                        break Some(end);
                    }
                    while let Ok(order) = self.orders.try_recv() {
                        self.take(&order);
                    }
                    if self
                        .stuck_at
                        .is_some_and(|deadline| deadline <= Instant::now())
                        && let Some(end) = self.deal_with_stuck_supervisor()
                    {
                        break Some(end);
                    }
                }
                Ok(RecordState::Starting) | Err(_) => {}
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        };
        spool.remove_socket(self.step);
        end
    }

    /// Without their supervisor, a step's processes are known by its cgroup, its variable and descent from those.
    /// Its `session` counts too, but only while that number cannot have been given out again.
    /// Gives how many of them cannot be killed.
    async fn kill_remains(&self, session: Option<Pid>) -> u32 {
        let spool = self.context.spool.clone();
        let _ = slalom_daemon::pool::run(move || crate::cgroup::remove_leftovers(&spool)).await;
        let mark = self.node.step_tag(self.step);
        let unkillable = orphans::kill_all(self.node.unkillable_timeout(), move |process| {
            Some(process.session) == session
                || process.environment().get(STEP_VARIABLE) == Some(mark.as_bytes())
        })
        .await;
        if self.step.step == slalom_model::StepId::Batch {
            let _ = std::fs::remove_file(self.context.spool.script(self.step));
        }
        unkillable
    }

    fn report(mut self, end: StepEnd, spare: Option<IdleSupervisor>) {
        self.orders.close();
        while let Ok(order) = self.orders.try_recv() {
            self.take(&order);
        }
        for ticket in self.unanswered {
            let _ = self.context.events.send(Event::Measured {
                ticket,
                measurement: None,
            });
        }
        let _ = self.context.events.send(Event::Ended {
            step: self.step,
            end,
            spare,
        });
    }
}

fn lost(cause: &str, unkillable_processes: u32) -> StepEnd {
    let mut end = crate::end_now(
        ExitStatus::signal(Signal::KILL.0 as u8),
        Some(Trouble::Lost(cause.to_owned())),
    );
    end.usage.unkillable_processes = unkillable_processes;
    end
}
