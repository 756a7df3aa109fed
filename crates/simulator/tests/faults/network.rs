//! Connections as TCP has them. Each way keeps its order; messages can be late for any time, and a break loses any
//! number of the last ones. The two ends learn of a break at different times.

use std::collections::VecDeque;

use slalom_model::{NodeReport, Refusal};
use slalom_protocol::{FromAgent, ToAgent};

use crate::commands::{Answer, Request};
use crate::world::{SECOND, World};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Agent(usize),
    Command(usize),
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
    /// By [`End`]: what is on its way there, and whether it still listens.
    queues: [VecDeque<Message>; 2],
    is_open: [bool; 2],
}

impl End {
    fn other(self) -> Self {
        if self == Self::Peer {
            Self::Controller
        } else {
            Self::Peer
        }
    }
}

impl World {
    /// Any controller that lives may be the one that is reached.
    pub fn dial(&mut self, peer: Peer) -> Option<usize> {
        let controller = *self.chance.choice(self.controllers.keys())?;
        self.links.push(Link {
            controller,
            peer,
            stalled_until: 0,
            queues: Default::default(),
            is_open: [true; 2],
        });
        Some(self.links.len() - 1)
    }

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

    /// What that end has sent may still arrive.
    pub fn close(&mut self, link: usize, end: End) {
        self.send(link, end.other(), Message::Closed);
        self.links[link].is_open[end as usize] = false;
    }

    /// That end is gone, with some of what it had sent.
    pub fn abort(&mut self, link: usize, end: End) {
        let queue = &mut self.links[link].queues[end.other() as usize];
        queue.truncate(self.chance.usize(..=queue.len()));
        self.close(link, end);
    }

    /// That end finds the connection dead, or gives up on it.
    pub fn hang_up(&mut self, link: usize, end: End) {
        if !self.links[link].is_open[end as usize] {
            return;
        }
        self.close(link, end);
        match (end, self.links[link].peer) {
            (End::Controller, _) => self.controller_hears(link, Message::Closed),
            (End::Peer, Peer::Agent(node)) => self.agent_hears(node, Message::Closed),
            (End::Peer, Peer::Command(command)) => self.command_hears(command, Message::Closed),
        }
    }

    /// In place of heartbeats: each end of an agent's connection gives up on a silence that is long enough.
    pub fn watch_silence(&mut self, link: usize, until: i64) {
        let node_timeout = i64::from(self.config.policy.node_timeout_seconds);
        for (end, seconds) in [
            (End::Peer, self.chance.i64(20..50)),
            (End::Controller, node_timeout),
        ] {
            let at = self.now + seconds * SECOND;
            if at < until && matches!(self.links[link].peer, Peer::Agent(_)) {
                self.at(at, move |world| world.hang_up(link, end));
            }
        }
    }

    fn arrive(&mut self, link: usize, at: End) {
        let Link {
            controller,
            peer,
            stalled_until,
            ..
        } = self.links[link];
        let cut_until = if let Peer::Agent(node) = peer {
            self.nodes[node].cut_until
        } else {
            0
        };
        let frozen = self
            .controllers
            .get(&controller)
            .filter(|_| at == End::Controller);
        let until = stalled_until
            .max(cut_until)
            .max(frozen.map_or(0, |controller| controller.frozen_until));
        if until > self.now {
            self.watch_silence(link, until);
            let later = until + self.chance.i64(0..20);
            return self.at(later, move |world| world.arrive(link, at));
        }
        let message = self.links[link].queues[at as usize].pop_front();
        match (
            message.filter(|_| self.links[link].is_open[at as usize]),
            at,
            peer,
        ) {
            (None, ..) => {}
            (Some(Message::Closed), ..) => self.hang_up(link, at),
            (Some(message), End::Controller, _) => self.controller_hears(link, message),
            (Some(message), End::Peer, Peer::Agent(node)) => self.agent_hears(node, message),
            (Some(message), End::Peer, Peer::Command(command)) => {
                self.command_hears(command, message)
            }
        }
    }
}
