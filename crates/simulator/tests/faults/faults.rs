//! The faults. Most strike soon after a request, when there is most to lose.

use std::fmt::Display;

use slalom_controller::engine::Command;
use slalom_model::{NodeChange, NodeTransition, Shared};

use crate::controllers::unread;
use crate::disk::DiskFault;
use crate::network::{End, Peer};
use crate::nodes::label;
use crate::world::{FAULTS_END, SECOND, World};

/// Strikes. It is given a node, which it may ignore, and how long to last.
type Fault = fn(&mut World, usize, i64);

/// Each with its weight in the random choice.
const FAULTS: &[(u8, Fault)] = &[
    (1, World::kill_leader),
    (4, World::fail_commits),
    (2, World::freeze_leader),
    (2, World::cut_node_off),
    (1, World::break_agent_links),
    (1, World::restart_agent),
    (1, World::reboot_node),
    (1, World::kill_some_supervisor),
    (1, World::fill_spool),
    (1, World::set_node_down),
    (2, World::jump_clock),
];

impl World {
    pub fn plan_faults(&mut self) {
        for _ in 0..self.random.u8(0..8) {
            self.after(0..FAULTS_END, Self::strike);
        }
        if self.one_in(4) {
            self.after(0..FAULTS_END, |world| {
                let last = world.nodes.len() - 1;
                world.announce(format!(
                    "{} is switched off for good",
                    world.nodes[last].name
                ));
                world.power_off(last);
                world.nodes[last].is_off_for_good = true;
            });
        }
    }

    /// One request in three meets a fault on its way, or soon after.
    pub fn maybe_strike_request(&mut self, link: usize) {
        match self.random.u8(..12) {
            0 => self.after(0..90, move |world| world.break_link(link)),
            1 | 2 => self.after(0..100, Self::strike),
            3 => self.after(0..5 * SECOND, Self::strike),
            _ => {}
        }
    }

    fn strike(&mut self) {
        let node = self.random.usize(..self.nodes.len());
        let duration = self.fault_duration();
        let mut weighted: Vec<&Fault> = Vec::new();
        for (weight, fault) in FAULTS {
            weighted.extend(std::iter::repeat_n(fault, usize::from(*weight)));
        }
        let fault = self.random.choice(weighted).unwrap();
        fault(self, node, duration);
    }

    fn announce(&mut self, fault: impl Display) {
        self.report.faults += 1;
        self.trace(format_args!("FAULT {fault}"));
    }

    /// Mostly short, and sometimes past every timeout.
    fn fault_duration(&mut self) -> i64 {
        let longest = self.random.choice([SECOND, 10 * SECOND, 250 * SECOND]);
        self.random.i64(1..longest.unwrap())
    }

    /// One end hears of the break at once. The other may go on receiving what was sent, much later.
    fn break_link(&mut self, link: usize) {
        let end = self
            .random
            .choice([End::Peer, End::Peer, End::Controller])
            .unwrap();
        let delay = self.fault_duration();
        let whose = match self.links[link].peer {
            Peer::Agent(node) => self.nodes[node].name.clone(),
            Peer::Client(client) => format!("client {client}"),
        };
        self.announce(format!(
            "the connection of {whose} breaks, and what is in it is {delay} ms late"
        ));
        self.links[link].stalled_until = self.now + delay;
        self.time_out_silence(link, self.now + delay);
        self.hang_up(link, end);
    }

    fn kill_leader(&mut self, _: usize, _: i64) {
        self.announce("the controller is killed");
        self.kill_controller(self.leader);
    }

    fn fail_commits(&mut self, _: usize, duration: i64) {
        use DiskFault::{DiesAfterCommit, DiesBeforeCommit, Full, SyncFails};
        let fault = self
            .random
            .choice([Full, SyncFails, DiesBeforeCommit, DiesAfterCommit])
            .unwrap();
        self.announce(format!("commits suffer {fault:?} for {duration} ms"));
        if let Some(leader) = self.controllers.get_mut(&self.leader) {
            leader.disk.fault = Some((fault, self.now + duration));
        }
    }

    /// Mostly another controller takes over meanwhile.
    fn freeze_leader(&mut self, _: usize, duration: i64) {
        self.announce(format!("the controller is frozen for {duration} ms"));
        let id = self.leader;
        let until = self.now + duration;
        if let Some(leader) = self.controllers.get_mut(&id) {
            leader.frozen_until = until;
        }
        for link in self.open_links(End::Peer, |link| link.controller == id) {
            self.time_out_silence(link, until);
        }
        if !self.one_in(3) {
            self.after(0..duration.min(5 * SECOND), Self::start_controller);
        }
    }

    fn cut_node_off(&mut self, node: usize, duration: i64) {
        self.announce(format!(
            "{} is cut off for {duration} ms",
            self.nodes[node].name
        ));
        let until = self.now + duration;
        self.nodes[node].cut_off_until = until;
        for link in self.open_links(End::Controller, |link| link.peer == Peer::Agent(node)) {
            self.time_out_silence(link, until);
        }
    }

    fn break_agent_links(&mut self, node: usize, _: i64) {
        for link in self.open_links(End::Peer, |link| link.peer == Peer::Agent(node)) {
            self.break_link(link);
        }
    }

    fn restart_agent(&mut self, node: usize, duration: i64) {
        self.announce(format!("the agent of {} is killed", self.nodes[node].name));
        self.kill_agent(node);
        self.at(self.now + duration, move |world| world.start_agent(node));
    }

    fn reboot_node(&mut self, node: usize, duration: i64) {
        self.announce(format!("{} reboots", self.nodes[node].name));
        self.power_off(node);
        self.at(self.now + duration, move |world| world.start_agent(node));
    }

    fn kill_some_supervisor(&mut self, node: usize, _: i64) {
        let Some(&step) = self.random.choice(self.nodes[node].processes.keys()) else {
            return;
        };
        let name = &self.nodes[node].name;
        self.announce(format!(
            "the supervisor of {} on {name} is killed",
            label(step)
        ));
        self.kill_supervisor(node, step);
    }

    fn fill_spool(&mut self, node: usize, duration: i64) {
        self.announce(format!(
            "the spool of {} is full for {duration} ms",
            self.nodes[node].name
        ));
        let until = self.now + duration;
        self.nodes[node].spool_full_until = until;
        self.at(until, move |world| world.say_alive(node));
    }

    fn set_node_down(&mut self, node: usize, _: i64) {
        let name = self.nodes[node].name.clone();
        self.announce(format!("an administrator sets {name} down"));
        self.queue_for_leader(Command::ChangeNodes {
            by: Shared::default(),
            nodes: vec![name],
            change: NodeChange {
                state: Some(NodeTransition::Down),
                reason: Some("on purpose".into()),
                ..NodeChange::default()
            },
            reply: unread(),
        });
    }

    fn jump_clock(&mut self, node: usize, size: i64) {
        let jump = size * self.random.choice([-1000, -1, 1, 1000]).unwrap();
        if self.one_in(4) {
            self.announce(format!(
                "the clock of {} jumps by {jump} ms",
                self.nodes[node].name
            ));
            self.nodes[node].skew += jump;
        } else {
            self.announce(format!("the controllers' clock jumps by {jump} ms"));
            self.controller_skew += jump;
        }
    }
}
