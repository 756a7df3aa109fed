//! Controllers: each a real engine on the one store, with its connections' tasks played by hand.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::mpsc;

use slalom_controller::{AgentLink, Engine, Event, decision};
use slalom_model::{CONTROLLER_PLACE, ExitStatus, Order, Refusal, StepEnd, Usage};
use slalom_protocol::{FromAgent, ToAgent, frame};
use slalom_store::{Error, Store};
use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::mpsc::{Receiver, UnboundedReceiver, unbounded_channel};

use crate::audit::Property;
use crate::commands::Answer;
use crate::disk::{Around, Disk};
use crate::network::{End, Message, Peer};
use crate::world::{Flaw, SECOND, World};

/// By link.
enum Said {
    Reply(usize, Result<Answer, Refusal>),
    Welcome(usize, bool),
}

struct Session {
    backlog: Receiver<Vec<u8>>,
    /// Nothing is read from an agent before it has been welcomed.
    unread: Option<Vec<Message>>,
}

pub struct Controller {
    pub engine: Engine,
    pub disk: Disk,
    pub frozen_until: i64,
    epoch: u64,
    events: Vec<Event>,
    steps_at: Option<i64>,
    sessions: BTreeMap<usize, Session>,
    mouth: mpsc::Sender<Said>,
    said: mpsc::Receiver<Said>,
    own_hooks: UnboundedReceiver<Order>,
}

impl World {
    /// It takes the epoch from any that still lives.
    pub fn start_controller(&mut self) {
        let now = self.clock(self.skew);
        let mut store = Store::open_unlocked(self.folder.path()).unwrap();
        let epoch = store.take_epoch(now.seconds().unsigned_abs()).unwrap();
        let mut engine = Engine::new(store, self.config.clone(), now).unwrap();
        let ((mouth, said), (hook_orders, own_hooks)) = (mpsc::channel(), unbounded_channel());
        engine.own_hooks = Some(hook_orders);
        let (disk, events, sessions) = Default::default();
        // The one before learns of it from its lease at the latest.
        let old = self.leader;
        self.after(0..20 * SECOND, move |world| world.tell(old, |_| {}));
        self.leader += 1;
        let (id, steps_at) = (self.leader, None);
        let controller = Controller {
            engine,
            disk,
            frozen_until: 0,
            epoch,
            events,
            steps_at,
            sessions,
            mouth,
            said,
            own_hooks,
        };
        self.controllers.insert(id, controller);
        self.note(format_args!("controller {id} starts"));
        self.step_by(id, self.now);
    }

    pub fn kill_controller(&mut self, id: usize) {
        let Some(mut controller) = self.controllers.remove(&id) else {
            return;
        };
        self.note(format_args!("controller {id} is gone"));
        controller
            .disk
            .maybe_land(&mut controller.engine.store, &mut self.chance);
        for link in self.open_links(End::Controller, |link| link.controller == id) {
            self.abort(link, End::Controller);
        }
        let pause = if self.one_in(4) {
            100 * SECOND
        } else {
            3 * SECOND
        };
        self.after(0..pause, move |world| {
            if world.leader == id {
                world.start_controller();
            }
        });
    }

    pub fn tell(&mut self, id: usize, event: impl FnOnce(&mut Engine) + Send + 'static) {
        let event = |engine: &mut Engine| {
            event(engine);
            Ok(())
        };
        self.queue(id, decision(event, drop));
    }

    /// The wait stands for the commit before, during which other events join the batch.
    fn queue(&mut self, id: usize, event: Event) {
        let Some(controller) = self.controllers.get_mut(&id) else {
            return;
        };
        controller.events.push(event);
        let wait = if self.one_in(10) { 2 * SECOND } else { 30 };
        let at = self.now + self.chance.i64(0..wait);
        self.step_by(id, at);
    }

    fn step_by(&mut self, id: usize, at: i64) {
        let Some(controller) = self.controllers.get_mut(&id) else {
            return;
        };
        if controller.steps_at.is_none_or(|planned| at < planned) {
            controller.steps_at = Some(at);
            self.at(at, move |world| world.step(id));
        }
    }

    pub fn controller_hears(&mut self, link: usize, message: Message) {
        let (id, peer) = (self.links[link].controller, self.links[link].peer);
        let Some(controller) = self.controllers.get_mut(&id) else {
            return;
        };
        let mouth = controller.mouth.clone();
        let Peer::Agent(node) = peer else {
            let Message::Request(request) = message else {
                return;
            };
            let early =
                Some(mouth.clone()).filter(|_| self.flaw == Some(Flaw::RepliesBeforeCommit));
            let decide = move |engine: &mut Engine| {
                let result = request.serve(engine);
                early.map(|mouth| mouth.send(Said::Reply(link, result.clone())));
                result
            };
            return self.queue(
                id,
                decision(decide, move |result| {
                    drop(mouth.send(Said::Reply(link, result)))
                }),
            );
        };
        let name = self.nodes[node].name.clone();
        if let Some(Session {
            unread: Some(unread),
            ..
        }) = controller.sessions.get_mut(&link)
        {
            return unread.push(message);
        }
        match message {
            Message::Report(report) => {
                let (agent, backlog) = AgentLink::open(link as u64);
                controller.sessions.insert(
                    link,
                    Session {
                        backlog,
                        unread: Some(Vec::new()),
                    },
                );
                let answer = move |result: Result<(), _>| {
                    drop(mouth.send(Said::Welcome(link, result.is_ok())))
                };
                self.queue(
                    id,
                    decision(
                        move |engine| engine.agent_connected(name, *report, agent),
                        answer,
                    ),
                );
            }
            Message::FromAgent(message) => self.tell(id, move |engine| match *message {
                FromAgent::StepEnded { step, end } => engine.scheduler.step_ended(&name, step, end),
                FromAgent::Alive {
                    load_hundredths,
                    free_memory,
                    can_launch,
                    ..
                } => {
                    engine
                        .scheduler
                        .node_alive(&name, load_hundredths, free_memory, can_launch);
                }
                _ => {}
            }),
            _ => {
                controller.sessions.remove(&link);
                self.tell(id, move |engine| {
                    engine.agent_disconnected(&name, link as u64)
                });
            }
        }
    }

    fn step(&mut self, id: usize) {
        let now = self.now;
        let Some(controller) = self
            .controllers
            .get_mut(&id)
            .filter(|own| own.steps_at == Some(now))
        else {
            return;
        };
        controller.steps_at = None;
        if controller.frozen_until > now {
            let at = controller.frozen_until + self.chance.i64(0..40);
            return self.step_by(id, at);
        }
        let (mut controller, clock) =
            (self.controllers.remove(&id).unwrap(), self.clock(self.skew));
        controller.disk.ailment.take_if(|(_, until)| *until <= now);
        let successor = self
            .controllers
            .get_mut(&self.leader)
            .filter(|_| self.flaw == Some(Flaw::IgnoresEpoch));
        let mut around = Around {
            borrowed_epoch: successor.map(|successor| &mut successor.engine.store),
            trusts_failed_sync: self.flaw == Some(Flaw::TrustsFailedSync),
            ..Around::new(clock, &mut controller.disk, &mut self.chance)
        };
        let result = controller
            .engine
            .step(take(&mut controller.events), &mut around);
        let Around {
            notes,
            has_written,
            published,
            is_spinning,
            ..
        } = around;
        self.note_suspensions(controller.engine.scheduler.view());
        self.controllers.insert(id, controller);
        if is_spinning {
            self.breach(
                Property::EveryPassEnds,
                "the scheduler asks for one pass after another, and starts nothing",
            );
        }
        notes
            .into_iter()
            .for_each(|note| self.note(format_args!("controller {id} {note}")));
        self.pass_on_answers(id);
        match result {
            Ok(sleep) => {
                if let Some(snapshot) = published.filter(|_| has_written && id == self.leader) {
                    self.audit_state(&snapshot);
                }
                self.pass_on_orders(id);
                sleep
                    .into_iter()
                    .for_each(|sleep| self.step_by(id, now + (sleep.as_millis() as i64).max(1)));
            }
            Err(Error::Superseded) => self.kill_controller(id),
            Err(error) => self.breach(
                Property::ReloadedEqualsLive,
                format_args!("the store is unreadable: {error}"),
            ),
        }
    }

    fn pass_on_answers(&mut self, id: usize) {
        while let Ok(said) = self.controllers[&id].said.try_recv() {
            let controller = self.controllers.get_mut(&id).unwrap();
            match said {
                Said::Reply(link, result) => {
                    self.send(link, End::Peer, Message::Reply(result));
                    self.close(link, End::Controller);
                }
                Said::Welcome(link, false) => {
                    controller.sessions.remove(&link);
                    self.close(link, End::Controller);
                }
                Said::Welcome(link, true) => {
                    let unread = controller
                        .sessions
                        .get_mut(&link)
                        .and_then(|session| session.unread.take());
                    let welcome = ToAgent::Welcome {
                        epoch: controller.epoch,
                    };
                    self.send(link, End::Peer, Message::ToAgent(welcome));
                    unread
                        .into_iter()
                        .flatten()
                        .for_each(|message| self.controller_hears(link, message));
                }
            }
        }
    }

    fn pass_on_orders(&mut self, id: usize) {
        let (at, mut frames, mut dropped) = (self.clock(self.skew), Vec::new(), Vec::new());
        let controller = self.controllers.get_mut(&id).unwrap();
        for (link, session) in &mut controller.sessions {
            loop {
                match session.backlog.try_recv() {
                    Ok(bytes) => frames.push((*link, bytes)),
                    Err(error) => {
                        break dropped
                            .extend((error == TryRecvError::Disconnected).then_some(*link));
                    }
                }
            }
        }
        for order in Vec::from_iter(std::iter::from_fn(|| controller.own_hooks.try_recv().ok())) {
            let (Order::Launch(step) | Order::End { step, .. }) = order else {
                continue;
            };
            let end = StepEnd {
                exit: ExitStatus::default(),
                at,
                usage: Usage::default(),
                trouble: None,
            };
            self.after(0..2 * SECOND, move |world| {
                world.tell(id, move |engine| {
                    engine.scheduler.step_ended(CONTROLLER_PLACE, step, end)
                });
            });
        }
        for (link, bytes) in frames {
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                self.send(
                    link,
                    End::Peer,
                    Message::ToAgent(frame::read(&mut rest, frame::NO_LIMIT).unwrap()),
                );
            }
        }
        dropped
            .into_iter()
            .for_each(|link| self.hang_up(link, End::Controller));
    }
}
