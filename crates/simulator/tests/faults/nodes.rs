//! Nodes: the agent's real decisions, over a model of its spool and of the steps' processes.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{
    ExitStatus, Hardware, Megabytes, NodeReport, NodeSpec, Order, StepEnd, StepId, StepKey,
    Timestamp, Trouble, Usage,
};
use slalom_node::step_table::{Action, NewestEpoch, StepTable};
use slalom_protocol::{FromAgent, Launch, ToAgent};

use crate::network::{End, Message, Peer};
use crate::world::{FAULTS_END, SECOND, World};

const FIRST_PAUSE: i64 = 50;
const LONGEST_PAUSE: i64 = 20 * SECOND;
const SIGKILL: u8 = 9;
const SIGTERM: u8 = 15;

/// A step's supervisor and tasks.
pub struct Process {
    pub launch: Box<Launch>,
    is_told_to_end: bool,
    /// The node's count of boots, which tells the process from an earlier run of the same epilog.
    boots: u32,
}

struct Agent {
    /// The handle says whether the step has been told to end, which may be before its process
    /// exists.
    step_table: StepTable<Cell<bool>>,
    newest_epoch: NewestEpoch,
    link: Option<usize>,
    /// The longest pause before it connects again.
    pause: i64,
    started_at: Timestamp,
}

#[derive(Default)]
pub struct Node {
    pub name: String,
    pub cut_off_until: i64,
    pub spool_full_until: i64,
    pub skew: i64,
    pub is_off_for_good: bool,
    pub boots: u32,
    pub processes: BTreeMap<StepKey, Process>,
    /// The records of the steps that have started, each with its end once it has one.
    pub spool: BTreeMap<StepKey, Option<StepEnd>>,
    /// The steps whose processes are stopped, or will be as soon as they exist.
    suspended: BTreeSet<StepKey>,
    hardware: Hardware,
    agent: Option<Agent>,
    agents_killed: u32,
}

impl Node {
    pub fn new(spec: &NodeSpec) -> Self {
        Self {
            name: spec.name.clone(),
            hardware: spec.hardware.clone(),
            ..Self::default()
        }
    }

    /// What its agent reports when it has nothing in its spool.
    pub fn idle_report(&self) -> NodeReport {
        NodeReport {
            hardware: self.hardware.clone(),
            incarnation: self.boots.to_string(),
            ..NodeReport::default()
        }
    }
}

pub fn label(step: StepKey) -> String {
    format!("{step}#{}", step.attempt.number)
}

impl World {
    pub fn start_agent(&mut self, node: usize) {
        let started_at = self.clock(self.nodes[node].skew);
        let host = &mut self.nodes[node];
        if host.agent.is_some() || host.is_off_for_good {
            return;
        }
        let mut step_table = StepTable::default();
        let mut lost = Vec::new();
        for (step, end) in &host.spool {
            match end {
                Some(end) => step_table.note_ended(*step, end.clone()),
                None => step_table.note_running(*step, Cell::default()),
            }
            if end.is_none() && !host.processes.contains_key(step) {
                lost.push(*step);
            }
        }
        host.agent = Some(Agent {
            step_table,
            newest_epoch: NewestEpoch::default(),
            link: None,
            pause: FIRST_PAUSE,
            started_at,
        });
        self.trace(format_args!("the agent of n{} starts", node + 1));
        for step in lost {
            self.report_lost(node, step);
        }
        self.connect(node);
    }

    pub fn kill_agent(&mut self, node: usize) {
        self.nodes[node].agents_killed += 1;
        if let Some(link) = self.nodes[node].agent.take().and_then(|agent| agent.link) {
            self.abort(link, End::Peer);
        }
    }

    /// Cuts the power. The spool is not synced, so each record may lose its end or be gone. The
    /// controller gets no word.
    pub fn power_off(&mut self, node: usize) {
        let silence = self
            .random
            .i64(0..i64::from(self.config.policy.node_timeout_seconds) * SECOND);
        for link in self.open_links(End::Peer, |link| link.peer == Peer::Agent(node)) {
            self.links[link].stalled_until = self.now + silence;
        }
        self.kill_agent(node);
        let host = &mut self.nodes[node];
        host.boots += 1;
        host.processes.clear();
        host.spool.retain(|_, _| self.random.bool());
        for end in host.spool.values_mut() {
            if self.random.bool() {
                *end = None;
            }
        }
    }

    pub fn kill_supervisor(&mut self, node: usize, step: StepKey) {
        self.nodes[node].processes.remove(&step);
        self.report_lost(node, step);
    }

    /// Plans something for the agent to do within that time, unless it is killed first.
    fn agent_will(&mut self, node: usize, within: i64, act: impl FnOnce(&mut Self) + 'static) {
        let killed = self.nodes[node].agents_killed;
        if self.nodes[node].agent.is_some() {
            self.after(0..within, move |world| {
                if world.nodes[node].agents_killed == killed {
                    act(world);
                }
            });
        }
    }

    fn agent(&mut self, node: usize) -> &mut Agent {
        self.nodes[node].agent.as_mut().expect("it lives")
    }

    fn report_lost(&mut self, node: usize, step: StepKey) {
        let trouble = Some(Trouble::Lost("its supervisor was killed".into()));
        self.agent_will(node, 100, move |world| {
            world.report_end(node, step, ExitStatus::signal(SIGKILL), trouble);
        });
    }

    fn connect(&mut self, node: usize) {
        let mut link = None;
        if self.nodes[node].cut_off_until <= self.now {
            link = self.connect_to_controller(Peer::Agent(node));
        }
        let Some(link) = link else {
            return self.agent_receives(node, Message::Closed);
        };
        let agent = self.agent(node);
        let (running, ended) = agent.step_table.report();
        let started_at = agent.started_at;
        agent.link = Some(link);
        let controller = self.links[link].controller;
        self.trace(format_args!(
            "n{} reports to controller {controller}: runs {:?}, has ended {:?}",
            node + 1,
            Vec::from_iter(running.iter().map(|step| label(*step))),
            Vec::from_iter(ended.iter().map(|(step, _)| label(*step))),
        ));
        let report = NodeReport {
            running,
            ended,
            started_at,
            ..self.nodes[node].idle_report()
        };
        self.send(link, End::Controller, Message::Report(Box::new(report)));
    }

    fn say(&mut self, node: usize, message: FromAgent) {
        if let Some(link) = self.nodes[node].agent.as_ref().and_then(|agent| agent.link) {
            self.send(link, End::Controller, Message::FromAgent(Box::new(message)));
        }
    }

    pub fn say_alive(&mut self, node: usize) {
        let can_launch = self.nodes[node].spool_full_until <= self.now;
        self.say(
            node,
            FromAgent::Alive {
                load_hundredths: 0,
                free_memory: Megabytes(0),
                can_launch,
                enforced: None,
            },
        );
    }

    pub fn agent_receives(&mut self, node: usize, message: Message) {
        let agent = self.agent(node);
        match message {
            Message::ToAgent(ToAgent::Welcome { epoch }) => {
                match (agent.newest_epoch.admit(epoch), agent.link) {
                    (Err(_), Some(link)) => self.hang_up(link, End::Peer),
                    _ => {
                        agent.pause = FIRST_PAUSE;
                        self.say_alive(node);
                    }
                }
            }
            Message::ToAgent(ToAgent::Launch(launch)) => {
                self.obey(node, &Order::Launch(launch.step.key), Some(launch))
            }
            Message::ToAgent(ToAgent::Order(order)) => self.obey(node, &order, None),
            Message::Closed => {
                agent.link = None;
                agent.pause = (agent.pause * 4).min(LONGEST_PAUSE);
                let pause = agent.pause;
                self.agent_will(node, pause, move |world| world.connect(node));
            }
            _ => {}
        }
    }

    fn obey(&mut self, node: usize, order: &Order, launch: Option<Box<Launch>>) {
        let now = self.clock(self.nodes[node].skew);
        let step_table = &mut self.agent(node).step_table;
        match (step_table.consider(order, now), order, launch) {
            (Some((step, Action::Start)), _, Some(launch)) => {
                step_table.note_running(step, Cell::default());
                self.agent_will(node, 200, move |world| world.spawn(node, launch));
            }
            (Some((step, Action::PassOn(handle))), Order::End { .. }, _) => {
                handle.set(true);
                self.terminate(node, step);
            }
            (Some((step, Action::PassOn(_))), Order::Suspend { suspended, .. }, _) => {
                if *suspended {
                    self.nodes[node].suspended.insert(step);
                } else {
                    self.nodes[node].suspended.remove(&step);
                }
            }
            (Some((step, Action::Report(end))), ..) => {
                self.say(node, FromAgent::StepEnded { step, end: *end })
            }
            (Some((step, Action::DeleteRecord)), ..) => {
                self.nodes[node].spool.remove(&step);
            }
            _ => {}
        }
    }

    fn spawn(&mut self, node: usize, launch: Box<Launch>) {
        let step = launch.step.key;
        let boots = self.nodes[node].boots;
        if self.nodes[node].spool_full_until > self.now {
            self.report_end(
                node,
                step,
                ExitStatus::code(1),
                Some(Trouble::NodeUnfit("the spool is full".into())),
            );
            return self.at(
                self.nodes[node].spool_full_until + 2 * SECOND,
                move |world| world.say_alive(node),
            );
        }
        self.trace(format_args!(
            "n{} starts {} of {}",
            node + 1,
            label(step),
            launch.job.request.name
        ));
        self.audit_launch(node, &launch);
        let is_hook = matches!(step.step, StepId::Hook(_));
        let fails = if is_hook {
            self.now < FAULTS_END && self.one_in(30)
        } else {
            self.one_in(5)
        };
        let longest = if is_hook || self.one_in(2) {
            3 * SECOND
        } else {
            100 * SECOND
        };
        self.after(0..longest, move |world| {
            world.exit(node, step, boots, ExitStatus::code(fails.into()))
        });
        if step.step == StepId::Batch {
            self.plan_steps(node, &launch);
        }
        self.nodes[node].spool.insert(step, None);
        self.nodes[node].processes.insert(
            step,
            Process {
                launch,
                is_told_to_end: false,
                boots,
            },
        );
        if self
            .agent(node)
            .step_table
            .handle(step)
            .is_some_and(Cell::get)
        {
            self.terminate(node, step);
        }
    }

    fn terminate(&mut self, node: usize, step: StepKey) {
        let Some(process) = self.nodes[node].processes.get_mut(&step) else {
            return;
        };
        let boots = process.boots;
        if !process.is_told_to_end {
            process.is_told_to_end = true;
            self.after(0..5 * SECOND, move |world| {
                world.exit(node, step, boots, ExitStatus::signal(SIGTERM))
            });
        }
    }

    /// A step's processes exit, unless they are stopped or already gone.
    fn exit(&mut self, node: usize, step: StepKey, boots: u32, exit: ExitStatus) {
        let host = &self.nodes[node];
        let is_stopped = host.suspended.contains(&step) && host.processes.contains_key(&step);
        if is_stopped && exit.signal == 0 {
            return self.after(SECOND..20 * SECOND, move |world| {
                world.exit(node, step, boots, exit)
            });
        }
        if self.nodes[node].boots != boots || self.nodes[node].processes.remove(&step).is_none() {
            return;
        }
        if step.step == StepId::Batch && exit.signal == 0 {
            self.audit.exits.insert(step.attempt, exit);
        }
        let has_failed = matches!(step.step, StepId::Hook(_)) && exit.code != 0;
        let end = self.report_end(
            node,
            step,
            exit,
            has_failed.then(|| Trouble::HookFailed("exit 1".into())),
        );
        self.nodes[node].spool.insert(step, Some(end));
    }

    fn report_end(
        &mut self,
        node: usize,
        step: StepKey,
        exit: ExitStatus,
        trouble: Option<Trouble>,
    ) -> StepEnd {
        let why = trouble
            .as_ref()
            .map_or_else(String::new, |trouble| format!(" {trouble:?}"));
        self.trace(format_args!(
            "n{} ends {} with {exit}{why}",
            node + 1,
            label(step)
        ));
        let end = StepEnd {
            exit,
            at: self.clock(self.nodes[node].skew),
            usage: Usage::default(),
            trouble,
        };
        if let Some(agent) = &mut self.nodes[node].agent {
            agent.step_table.note_ended(step, end.clone());
        }
        self.say(
            node,
            FromAgent::StepEnded {
                step,
                end: end.clone(),
            },
        );
        end
    }
}
