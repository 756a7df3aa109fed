//! Connections as TCP has them. Each way keeps its order; messages can be late for any time, and a
//! break loses any number of the last ones. The two ends learn of a break at different times.

use std::collections::VecDeque;

use slalom_model::{NodeReport, Refusal};
use slalom_protocol::{FromAgent, ToAgent};

use crate::requests::{Answer, Request};
use crate::world::{SECOND, World};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Agent(usize),
    Client(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Controller,
    Peer,
}

pub enum Message {
    Report(Box<NodeReport>),
    FromAgent(Box<FromAgent>),
    ToAgent(ToAgent),
    Request(Request),
    Reply(Result<Answer, Refusal>),
    Closed,
}

pub struct Link {
    pub controller: usize,
    pub peer: Peer,
    pub stalled_until: i64,
    /// By [`End`]: what is on its way there.
    queues: [VecDeque<Message>; 2],
    /// By [`End`]: whether it still listens.
    is_open: [bool; 2],
}

impl End {
    fn other(self) -> Self {
        match self {
            Self::Controller => Self::Peer,
            Self::Peer => Self::Controller,
        }
    }
}

impl World {
    /// Gives the new link. Any controller that lives may be the one that is reached.
    pub fn connect_to_controller(&mut self, peer: Peer) -> Option<usize> {
        let controller = *self.random.choice(self.controllers.keys())?;
        self.links.push(Link {
            controller,
            peer,
            stalled_until: 0,
            queues: Default::default(),
            is_open: [true; 2],
        });
        Some(self.links.len() - 1)
    }

    /// The links that are open at that end, among those that `admits` picks.
    pub fn open_links(&self, end: End, admits: impl Fn(&Link) -> bool) -> Vec<usize> {
        let is_meant =
            |link: &usize| self.links[*link].is_open[end as usize] && admits(&self.links[*link]);
        (0..self.links.len()).filter(is_meant).collect()
    }

    pub fn send(&mut self, link: usize, to: End, message: Message) {
        if self.links[link].is_open[to.other() as usize] {
            self.links[link].queues[to as usize].push_back(message);
            self.after(1..40, move |world| world.arrive(link, to));
        }
    }

    /// Closes one end in good order. What it has sent may still arrive.
    pub fn close(&mut self, link: usize, end: End) {
        self.send(link, end.other(), Message::Closed);
        self.links[link].is_open[end as usize] = false;
    }

    /// Closes one end as a crash does, which loses some of what it has sent.
    pub fn abort(&mut self, link: usize, end: End) {
        let queue = &mut self.links[link].queues[end.other() as usize];
        queue.truncate(self.random.usize(..=queue.len()));
        self.close(link, end);
    }

    /// Closes one end and tells its owner, who has found the connection dead or given up on it.
    pub fn hang_up(&mut self, link: usize, end: End) {
        if !self.links[link].is_open[end as usize] {
            return;
        }
        self.close(link, end);
        self.deliver(link, end, Message::Closed);
    }

    fn deliver(&mut self, link: usize, to: End, message: Message) {
        match (to, self.links[link].peer) {
            (End::Controller, _) => self.controller_receives(link, message),
            (End::Peer, Peer::Agent(node)) => self.agent_receives(node, message),
            (End::Peer, Peer::Client(client)) => self.client_receives(client, message),
        }
    }

    /// In place of heartbeats: each end of an agent's connection gives up on a silence that is long
    /// enough.
    pub fn time_out_silence(&mut self, link: usize, until: i64) {
        let node_timeout = i64::from(self.config.policy.node_timeout_seconds);
        for (end, seconds) in [
            (End::Peer, self.random.i64(20..50)),
            (End::Controller, node_timeout),
        ] {
            let at = self.now + seconds * SECOND;
            if at < until && matches!(self.links[link].peer, Peer::Agent(_)) {
                self.at(at, move |world| world.hang_up(link, end));
            }
        }
    }

    /// Until when nothing reaches that end.
    fn blocked_until(&self, link: usize, at: End) -> i64 {
        let link = &self.links[link];
        let mut until = link.stalled_until;
        if let Peer::Agent(node) = link.peer {
            until = until.max(self.nodes[node].cut_off_until);
        }
        if at == End::Controller
            && let Some(controller) = self.controllers.get(&link.controller)
        {
            until = until.max(controller.frozen_until);
        }
        until
    }

    /// The oldest message to that end arrives, or is put off while the way is blocked.
    fn arrive(&mut self, link: usize, at: End) {
        let until = self.blocked_until(link, at);
        if until > self.now {
            self.time_out_silence(link, until);
            let later = until + self.random.i64(0..20);
            self.at(later, move |world| world.arrive(link, at));
            return;
        }
        let message = self.links[link].queues[at as usize].pop_front();
        if !self.links[link].is_open[at as usize] {
            return;
        }
        match message {
            Some(Message::Closed) => self.hang_up(link, at),
            Some(message) => self.deliver(link, at, message),
            None => {}
        }
    }
}
