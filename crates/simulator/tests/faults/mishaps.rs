//! The faults. Most strike soon after a request, when there is most to lose.

use slalom_model::{NodeChange, NodeTransition, Owner};

use crate::disk::Ailment;
use crate::network::{End, Peer};
use crate::nodes::label;
use crate::world::{SECOND, STORM_ENDS, World};

impl World {
    pub fn plan_mishaps(&mut self) {
        for _ in 0..self.chance.u8(0..8) {
            self.after(0..STORM_ENDS, Self::mishap);
        }
        if self.one_in(4) {
            self.after(0..STORM_ENDS, |world| {
                world.blame("n3 is switched off for good");
                world.power_off(2);
                world.nodes[2].is_scrapped = true;
            });
        }
    }

    pub fn threaten_request(&mut self, link: usize) {
        match self.chance.u8(..12) {
            0 => self.after(0..90, move |world| world.break_link(link)),
            1 | 2 => self.after(0..100, Self::mishap),
            3 => self.after(0..5 * SECOND, Self::mishap),
            _ => {}
        }
    }

    fn blame(&mut self, what: impl std::fmt::Display) {
        self.story.mishaps += 1;
        self.note(format_args!("FAULT {what}"));
    }

    /// Mostly short, and sometimes past every timeout.
    fn duration(&mut self) -> i64 {
        let longest = self
            .chance
            .choice([SECOND, 10 * SECOND, 250 * SECOND])
            .unwrap();
        self.chance.i64(1..longest)
    }

    /// One end hears of it at once. The other may go on receiving what was sent, much later.
    fn break_link(&mut self, link: usize) {
        let (end, lasts) = (
            self.chance
                .choice([End::Peer, End::Peer, End::Controller])
                .unwrap(),
            self.duration(),
        );
        let whose = match self.links[link].peer {
            Peer::Agent(node) => format!("n{}", node + 1),
            Peer::Command(command) => format!("command {command}"),
        };
        self.blame(format_args!(
            "the connection of {whose} breaks, and what is in it is {lasts} ms late"
        ));
        self.links[link].stalled_until = self.now + lasts;
        self.watch_silence(link, self.now + lasts);
        self.hang_up(link, end);
    }

    fn mishap(&mut self) {
        let (node, lasts, leader) = (
            self.chance.usize(..self.nodes.len()),
            self.duration(),
            self.leader,
        );
        let (name, until) = (self.nodes[node].name.clone(), self.now + lasts);
        match self.chance.u8(..17) {
            0 => {
                self.blame("the controller is killed");
                self.kill_controller(leader);
            }
            1..=4 => {
                let all = [
                    Ailment::Full,
                    Ailment::SyncFails,
                    Ailment::DiesBeforeCommit,
                    Ailment::DiesAfterCommit,
                ];
                let ailment = self.chance.choice(all).unwrap();
                self.blame(format_args!("commits suffer {ailment:?} for {lasts} ms"));
                self.controllers
                    .entry(leader)
                    .and_modify(|leader| leader.disk.ailment = Some((ailment, until)));
            }
            5 | 6 => {
                self.blame(format_args!("the controller is frozen for {lasts} ms"));
                self.controllers
                    .entry(leader)
                    .and_modify(|leader| leader.frozen_until = until);
                for link in self.open_links(End::Peer, |link| link.controller == leader) {
                    self.watch_silence(link, until);
                }
                if !self.one_in(3) {
                    self.after(0..lasts.min(5 * SECOND), Self::start_controller);
                }
            }
            7 | 8 => {
                self.blame(format_args!("{name} is cut off for {lasts} ms"));
                self.nodes[node].cut_until = until;
                for link in self.open_links(End::Controller, |link| link.peer == Peer::Agent(node))
                {
                    self.watch_silence(link, until);
                }
            }
            9 => {
                let links = self.open_links(End::Peer, |link| link.peer == Peer::Agent(node));
                links.into_iter().for_each(|link| self.break_link(link));
            }
            10 => {
                self.blame(format_args!("the agent of {name} is killed"));
                self.kill_agent(node);
                self.at(until, move |world| world.start_agent(node));
            }
            11 => {
                self.blame(format_args!("{name} reboots"));
                self.power_off(node);
                self.at(until, move |world| world.start_agent(node));
            }
            12 => {
                let Some(&step) = self.chance.choice(self.nodes[node].processes.keys()) else {
                    return;
                };
                self.blame(format_args!(
                    "the supervisor of {} on {name} is killed",
                    label(step)
                ));
                self.kill_supervisor(node, step);
            }
            13 => {
                self.blame(format_args!("the spool of {name} is full for {lasts} ms"));
                self.nodes[node].spool_full_until = until;
                self.at(until, move |world| world.say_alive(node));
            }
            14 => {
                self.blame(format_args!("an administrator sets {name} down"));
                let state = Some(NodeTransition::Down);
                let change = NodeChange {
                    state,
                    reason: Some("on purpose".into()),
                    ..NodeChange::default()
                };
                self.tell(leader, move |engine| {
                    drop(
                        engine
                            .scheduler
                            .change_nodes(&Owner::default(), &[name], &change),
                    )
                });
            }
            kind => {
                let jump = lasts * self.chance.choice([-1000, -1, 1, 1000]).unwrap();
                let is_on_node = kind == 15 && self.one_in(2);
                self.blame(format_args!(
                    "the clock of {} jumps by {jump} ms",
                    if is_on_node { &name } else { "head" }
                ));
                *if is_on_node {
                    &mut self.nodes[node].skew
                } else {
                    &mut self.skew
                } += jump;
            }
        }
    }
}
