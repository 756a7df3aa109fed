//! Controllers. Each is a real engine and a real dispatcher on the one store. The tasks that serve
//! its connections are modelled here.

use std::collections::BTreeMap;
use std::mem::take;

use slalom_controller::engine::{
    AgentBacklog, AgentLink, Command, Dispatch, Dispatcher, Engine, Responder, Response,
};
use slalom_model::{CONTROLLER_NODE_NAME, ExitStatus, NodeReport, Order, StepEnd, Usage};
use slalom_protocol::{FromAgent, ToAgent, frame};
use slalom_store::{Error, Store};
use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::oneshot;

use crate::audit::Property;
use crate::disk::{BatchRecord, Disk, SimulatedSurroundings};
use crate::network::{End, Message, Peer};
use crate::requests::{Progress, RequestTask};
use crate::world::{Flaw, SECOND, World};

pub struct Controller {
    pub engine: Engine,
    pub disk: Disk,
    pub frozen_until: i64,
    epoch: u64,
    dispatcher: Dispatcher,
    queue: Vec<Command>,
    next_batch_at: Option<i64>,
    /// By link.
    agents: BTreeMap<usize, AgentTask>,
    /// By link.
    requests: BTreeMap<usize, RequestTask>,
}

/// Stands for the task that serves an agent's connection.
struct AgentTask {
    backlog: AgentBacklog,
    /// Until the engine has answered the agent's report.
    greeting: Option<Greeting>,
}

struct Greeting {
    response: Response<()>,
    /// Nothing more is read from an agent before it has been welcomed.
    unread: Vec<Message>,
}

/// For a command whose answer nobody reads.
pub fn unread<T>() -> Responder<T> {
    oneshot::channel().0
}

impl World {
    /// The new controller takes the epoch from any that still lives.
    pub fn start_controller(&mut self) {
        let now = self.controller_clock();
        let mut store = Store::open_unlocked(self.folder.path()).unwrap();
        let epoch = store.take_epoch(now.seconds().unsigned_abs()).unwrap();
        let controller = Controller {
            engine: Engine::new(store, self.config.clone(), now).unwrap(),
            disk: Disk::default(),
            frozen_until: 0,
            epoch,
            dispatcher: Dispatcher::new(self.folder.path().into()),
            queue: Vec::new(),
            next_batch_at: None,
            agents: BTreeMap::new(),
            requests: BTreeMap::new(),
        };
        // The old leader learns of the new one from its lease at the latest.
        let old = self.leader;
        self.after(0..20 * SECOND, move |world| {
            world.queue_command(old, Command::RunBatch { reply: unread() });
        });
        self.leader += 1;
        let id = self.leader;
        self.controllers.insert(id, controller);
        self.trace(format_args!("controller {id} starts"));
        self.plan_batch(id, self.now);
    }

    /// If it was the leader, another starts after a while.
    pub fn kill_controller(&mut self, id: usize) {
        let Some(mut controller) = self.controllers.remove(&id) else {
            return;
        };
        self.trace(format_args!("controller {id} is gone"));
        controller
            .disk
            .settle_unsynced_commit(controller.engine.store_mut(), &mut self.random);
        for link in self.open_links(End::Controller, |link| link.controller == id) {
            self.abort(link, End::Controller);
        }
        let longest_pause = if self.one_in(4) {
            100 * SECOND
        } else {
            3 * SECOND
        };
        self.after(0..longest_pause, move |world| {
            if world.leader == id {
                world.start_controller();
            }
        });
    }

    /// The command's batch runs a little later. That wait stands for the commit before it, during
    /// which other commands join the batch.
    pub fn queue_command(&mut self, id: usize, command: Command) {
        let Some(controller) = self.controllers.get_mut(&id) else {
            return;
        };
        controller.queue.push(command);
        let longest_wait = if self.one_in(10) { 2 * SECOND } else { 30 };
        let at = self.now + self.random.i64(0..longest_wait);
        self.plan_batch(id, at);
    }

    /// Makes the controller's next batch run no later than `at`.
    fn plan_batch(&mut self, id: usize, at: i64) {
        let Some(controller) = self.controllers.get_mut(&id) else {
            return;
        };
        if controller.next_batch_at.is_none_or(|planned| at < planned) {
            controller.next_batch_at = Some(at);
            self.at(at, move |world| world.run_batch_if_due(id));
        }
    }

    /// For a controller that is known to live.
    fn controller(&mut self, id: usize) -> &mut Controller {
        self.controllers.get_mut(&id).expect("it lives")
    }

    pub fn controller_receives(&mut self, link: usize, message: Message) {
        let id = self.links[link].controller;
        if !self.controllers.contains_key(&id) {
            return;
        }
        match self.links[link].peer {
            Peer::Agent(node) => self.receive_from_agent(id, link, node, message),
            Peer::Client(_) => self.receive_from_client(id, link, message),
        }
    }

    fn receive_from_client(&mut self, id: usize, link: usize, message: Message) {
        let controller = self.controller(id);
        let command = match message {
            Message::Request(request) => {
                let (task, command) = RequestTask::begin(request, &controller.engine);
                controller.requests.insert(link, task);
                Some(command)
            }
            // The client has gone.
            _ => match controller.requests.remove(&link) {
                Some(task) => task.abandon(),
                None => None,
            },
        };
        if let Some(command) = command {
            self.queue_command(id, command);
        }
    }

    fn receive_from_agent(&mut self, id: usize, link: usize, node: usize, message: Message) {
        let node = self.nodes[node].name.clone();
        let controller = self.controller(id);
        let task = controller.agents.get_mut(&link);
        if let Some(greeting) = task.and_then(|task| task.greeting.as_mut()) {
            greeting.unread.push(message);
            return;
        }
        let command = match message {
            Message::Report(report) => controller.greet_agent(link, node, report),
            Message::FromAgent(message) => match *message {
                FromAgent::StepEnded { step, end } => Command::StepEnded { node, step, end },
                FromAgent::Alive {
                    load_hundredths,
                    free_memory,
                    can_launch,
                    enforced,
                } => Command::NodeAlive {
                    node,
                    load_hundredths,
                    free_memory,
                    can_launch,
                    enforced,
                },
                _ => return,
            },
            _ => {
                controller.agents.remove(&link);
                let connection = link as u64;
                Command::AgentDisconnected { node, connection }
            }
        };
        self.queue_command(id, command);
    }

    fn run_batch_if_due(&mut self, id: usize) {
        let now = self.now;
        let Some(controller) = self.controllers.get_mut(&id) else {
            return;
        };
        if controller.next_batch_at != Some(now) {
            return;
        }
        controller.next_batch_at = None;
        if controller.frozen_until > now {
            let at = controller.frozen_until + self.random.i64(0..40);
            self.plan_batch(id, at);
            return;
        }

        let (result, record) = self.run_batch(id);
        if record.is_spinning {
            let what = "the scheduler asks for one pass after another, and starts nothing";
            self.report_violation(Property::EveryPassEnds, what);
        }
        for line in &record.trace {
            self.trace(format_args!("controller {id} {line}"));
        }
        self.send_replies(id);
        self.welcome_agents(id);
        match result {
            Ok(_) if record.dies_after_replying => self.kill_controller(id),
            Ok(wait) => {
                if let Some(snapshot) = &record.published
                    && record.has_written
                    && id == self.leader
                {
                    self.audit_state(snapshot);
                }
                for dispatch in record.dispatches {
                    self.dispatch(id, dispatch);
                }
                self.send_backlogs(id);
                if let Some(wait) = wait {
                    self.plan_batch(id, now + (wait.as_millis() as i64).max(1));
                }
            }
            Err(Error::Superseded) => self.kill_controller(id),
            Err(error) => {
                let what = format!("the store is unreadable: {error}");
                self.report_violation(Property::ReloadedEqualsLive, what);
            }
        }
    }

    fn run_batch(
        &mut self,
        id: usize,
    ) -> (Result<Option<std::time::Duration>, Error>, BatchRecord) {
        let clock = self.controller_clock();
        // It is taken out, so that the leader's store can be borrowed beside it.
        let mut controller = self.controllers.remove(&id).unwrap();
        controller
            .disk
            .fault
            .take_if(|(_, until)| *until <= self.now);
        let mut around = SimulatedSurroundings::new(clock, &mut controller.disk, &mut self.random);
        around.flaw = self.flaw;
        if self.flaw == Some(Flaw::IgnoresEpoch) {
            let leader = self.controllers.get_mut(&self.leader);
            around.leaders_store = leader.map(|leader| leader.engine.store_mut());
        }
        let result = controller
            .engine
            .run_batch(take(&mut controller.queue), &mut around);
        let record = around.record;
        self.note_suspensions(controller.engine.scheduler().view());
        self.controllers.insert(id, controller);
        (result, record)
    }

    fn send_replies(&mut self, id: usize) {
        for (link, mut task) in take(&mut self.controller(id).requests) {
            match task.poll() {
                Progress::Waiting => {
                    self.controller(id).requests.insert(link, task);
                }
                Progress::HistoryOutdated(request) => {
                    self.receive_from_client(id, link, Message::Request(request));
                }
                Progress::Answered(result) => {
                    self.send(link, End::Peer, Message::Reply(result));
                    self.close(link, End::Controller);
                }
            }
        }
    }

    fn welcome_agents(&mut self, id: usize) {
        let links = Vec::from_iter(self.controller(id).agents.keys().copied());
        for link in links {
            let controller = self.controller(id);
            let task = controller.agents.get_mut(&link);
            let Some(mut greeting) = task.and_then(|task| task.greeting.take()) else {
                continue;
            };
            if !matches!(greeting.response.try_recv(), Ok(Ok(()))) {
                controller.agents.remove(&link);
                self.close(link, End::Controller);
                continue;
            }
            let epoch = controller.epoch;
            self.send(
                link,
                End::Peer,
                Message::ToAgent(ToAgent::Welcome { epoch }),
            );
            for message in greeting.unread {
                self.controller_receives(link, message);
            }
        }
    }

    fn dispatch(&mut self, id: usize, dispatch: Dispatch) {
        let left = self.controller(id).dispatcher.send(dispatch);
        for command in left.commands {
            self.queue_command(id, command);
        }
        // The controller's own hooks always succeed.
        for order in left.controller_orders {
            let (Order::Launch(step) | Order::End { step, .. }) = order else {
                continue;
            };
            let end = StepEnd {
                exit: ExitStatus::default(),
                at: self.controller_clock(),
                usage: Usage::default(),
                trouble: None,
            };
            let node = CONTROLLER_NODE_NAME.to_owned();
            self.after(0..2 * SECOND, move |world| {
                world.queue_command(id, Command::StepEnded { node, step, end });
            });
        }
    }

    /// Sends each agent its frames, and ends the connections whose links the engine has dropped.
    fn send_backlogs(&mut self, id: usize) {
        let mut frames = Vec::new();
        let mut dropped = Vec::new();
        for (link, task) in &mut self.controller(id).agents {
            loop {
                match task.backlog.try_next() {
                    Ok(bytes) => frames.push((*link, bytes)),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => {
                        dropped.push(*link);
                        break;
                    }
                }
            }
        }
        for (link, bytes) in frames {
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let message = frame::read(&mut rest, frame::NO_LIMIT).unwrap();
                self.send(link, End::Peer, Message::ToAgent(message));
            }
        }
        for link in dropped {
            self.hang_up(link, End::Controller);
        }
    }
}

impl Controller {
    fn greet_agent(&mut self, link: usize, node: String, report: Box<NodeReport>) -> Command {
        let (agent_link, backlog) = AgentLink::open(link as u64);
        let (reply, response) = oneshot::channel();
        let greeting = Some(Greeting {
            response,
            unread: Vec::new(),
        });
        self.agents.insert(link, AgentTask { backlog, greeting });
        Command::AgentConnected {
            node,
            report,
            link: agent_link,
            reply,
        }
    }
}
