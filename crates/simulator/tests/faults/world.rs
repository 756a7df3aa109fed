//! One run: faults and work for some minutes of virtual time, then calm until all has ended.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fastrand::Rng;
use slalom_config::Config;
use slalom_model::Timestamp;
use tempfile::TempDir;

use crate::audit::{Audit, Property, Queue};
use crate::commands::Command;
use crate::configuration::SlurmConf;
use crate::controllers::Controller;
use crate::network::Link;
use crate::nodes::Node;

/// Times are in milliseconds since the run began.
pub const SECOND: i64 = 1000;
pub const STORM_ENDS: i64 = 400 * SECOND;
const ALL_ENDS_BY: i64 = STORM_ENDS + 7200 * SECOND;
const BEGINNING: i64 = 1_800_000_000 * SECOND;

/// A mistake put in on purpose, to show that the checks would catch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    RepliesBeforeCommit,
    IgnoresEpoch,
    TrustsFailedSync,
}

pub struct Story {
    pub trace: Vec<String>,
    pub breach: Option<(Property, String)>,
    pub mishaps: usize,
    pub launches: usize,
}

type Happening = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub chance: Rng,
    pub now: i64,
    pub flaw: Option<Flaw>,
    pub slurm_conf: SlurmConf,
    /// As the file says now.
    pub config: Arc<Config>,
    /// Those that live, by the order in which they were started.
    pub controllers: BTreeMap<usize, Controller>,
    /// The one that took the last epoch.
    pub leader: usize,
    /// How far the controllers' clocks are off.
    pub skew: i64,
    pub nodes: Vec<Node>,
    pub commands: Vec<Command>,
    pub links: Vec<Link>,
    pub audit: Audit,
    pub story: Story,
    pub folder: TempDir,
    agenda: BTreeMap<(i64, u64), Happening>,
    planned: u64,
}

pub fn simulate(seed: u64, flaw: Option<Flaw>) -> Story {
    let mut chance = Rng::with_seed(seed);
    let slurm_conf = SlurmConf::choose(&mut chance);
    let config = slurm_conf.original.clone();
    let mut world = World {
        chance,
        now: 0,
        flaw,
        controllers: BTreeMap::new(),
        leader: 0,
        skew: 0,
        nodes: config.nodes.iter().map(Node::new).collect(),
        slurm_conf,
        config,
        commands: Vec::new(),
        links: Vec::new(),
        audit: Audit::default(),
        story: Story {
            trace: Vec::new(),
            breach: None,
            mishaps: 0,
            launches: 0,
        },
        // In memory if possible, where a sync costs nothing.
        folder: tempfile::tempdir_in("/dev/shm")
            .or_else(|_| tempfile::tempdir())
            .unwrap(),
        agenda: BTreeMap::new(),
        planned: 0,
    };
    if catch_unwind(AssertUnwindSafe(|| world.run())).is_err() {
        world.breach(Property::NothingPanics, "its message is above");
    }
    world.story
}

impl World {
    fn run(&mut self) {
        self.note(format!("the policy is {:?}", self.config.policy.strategy));
        self.start_controller();
        (0..self.nodes.len()).for_each(|node| self.start_agent(node));
        self.plan_work();
        self.plan_mishaps();
        self.at(STORM_ENDS + 30 * SECOND, Self::see_to_the_end);
        while let Some(((at, _), happening)) = self
            .agenda
            .pop_first()
            .filter(|_| self.story.breach.is_none())
        {
            self.now = at;
            happening(self);
        }
    }

    fn see_to_the_end(&mut self) {
        match self.unfinished() {
            None => {
                self.audit_history();
                self.agenda.clear();
            }
            Some(what) if self.now > ALL_ENDS_BY => self.breach(Property::AllWorkEnds, what),
            Some(_) => {
                // A change of policy has the scheduler look at every job again, which would hide a stranded one.
                match self.audit_quiet_queue() {
                    Queue::IsBusy => self.administer(),
                    Queue::MayBeStranded => {}
                    Queue::WaitsWithCause => {
                        self.administer();
                        self.undo_policy();
                    }
                }
                self.at(self.now + 60 * SECOND, Self::see_to_the_end);
            }
        }
    }

    pub fn at(&mut self, time: i64, happening: impl FnOnce(&mut Self) + 'static) {
        self.planned += 1;
        self.agenda
            .insert((time.max(self.now), self.planned), Box::new(happening));
    }

    pub fn after(&mut self, delay: Range<i64>, happening: impl FnOnce(&mut Self) + 'static) {
        let time = self.now + self.chance.i64(delay);
        self.at(time, happening);
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.chance.u32(..count) == 0
    }

    pub fn clock(&self, skew: i64) -> Timestamp {
        Timestamp(BEGINNING + self.now + skew)
    }

    pub fn note(&mut self, line: impl Display) {
        self.story.trace.push(format!(
            "{:5}.{:03} {line}",
            self.now / SECOND,
            self.now % SECOND
        ));
    }

    pub fn breach(&mut self, property: Property, what: impl Display) {
        self.note(format_args!("BROKEN {property:?}: {what}"));
        self.story
            .breach
            .get_or_insert((property, what.to_string()));
    }
}
