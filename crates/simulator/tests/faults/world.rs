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
use crate::clients::Client;
use crate::configuration::SlurmConf;
use crate::controllers::Controller;
use crate::network::Link;
use crate::nodes::Node;

/// Times are in milliseconds since the run began.
pub const SECOND: i64 = 1000;
/// No fault begins after this.
pub const FAULTS_END: i64 = 400 * SECOND;
/// Work that is not done by then never will be.
const ALL_ENDS_BY: i64 = FAULTS_END + 7200 * SECOND;
/// What a right clock shows when the run begins.
const BEGINNING: i64 = 1_800_000_000 * SECOND;

/// A mistake put in on purpose, to show that the checks would catch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    RepliesBeforeCommit,
    IgnoresEpoch,
    TrustsFailedSync,
}

#[derive(Default)]
pub struct RunReport {
    pub trace: Vec<String>,
    /// The first promise that was broken, and how.
    pub violation: Option<(Property, String)>,
    pub faults: usize,
    pub launches: usize,
}

type Event = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub random: Rng,
    pub now: i64,
    pub flaw: Option<Flaw>,
    pub slurm_conf: SlurmConf,
    /// What slurm.conf says now.
    pub config: Arc<Config>,
    /// The controllers that live, numbered in the order in which they were started.
    pub controllers: BTreeMap<usize, Controller>,
    /// The number of the controller that took the last epoch.
    pub leader: usize,
    /// How far the controllers' clocks are off.
    pub controller_skew: i64,
    pub nodes: Vec<Node>,
    pub clients: Vec<Client>,
    pub links: Vec<Link>,
    pub audit: Audit,
    pub report: RunReport,
    pub folder: TempDir,
    /// What is yet to happen, by time and then in the order in which it was planned.
    events: BTreeMap<(i64, u64), Event>,
    events_planned: u64,
}

pub fn simulate(seed: u64, flaw: Option<Flaw>) -> RunReport {
    let mut random = Rng::with_seed(seed);
    let slurm_conf = SlurmConf::choose(&mut random);
    let config = slurm_conf.original.clone();
    let mut world = World {
        random,
        now: 0,
        flaw,
        controllers: BTreeMap::new(),
        leader: 0,
        controller_skew: 0,
        nodes: config.nodes.iter().map(Node::new).collect(),
        slurm_conf,
        config,
        clients: Vec::new(),
        links: Vec::new(),
        audit: Audit::default(),
        report: RunReport::default(),
        // In memory if possible, where a sync costs nothing.
        folder: tempfile::tempdir_in("/dev/shm")
            .or_else(|_| tempfile::tempdir())
            .unwrap(),
        events: BTreeMap::new(),
        events_planned: 0,
    };
    if catch_unwind(AssertUnwindSafe(|| world.run())).is_err() {
        world.report_violation(Property::NothingPanics, "its message is above");
    }
    world.report
}

impl World {
    fn run(&mut self) {
        self.trace(format!("the policy is {:?}", self.config.policy.strategy));
        self.start_controller();
        for node in 0..self.nodes.len() {
            self.start_agent(node);
        }
        self.plan_work();
        self.plan_faults();
        self.at(FAULTS_END + 30 * SECOND, Self::finish_or_intervene);
        while self.report.violation.is_none()
            && let Some(((at, _), event)) = self.events.pop_first()
        {
            self.now = at;
            event(self);
        }
    }

    /// Once a minute after the faults: ends the run if all is done, and otherwise does what an
    /// administrator would.
    fn finish_or_intervene(&mut self) {
        match self.unfinished() {
            None => {
                self.audit_history();
                self.events.clear();
            }
            Some(what) if self.now > ALL_ENDS_BY => {
                self.report_violation(Property::AllWorkEnds, what)
            }
            Some(_) => {
                // A change of policy has the scheduler look at every job again, which would hide a
                // stranded one.
                match self.audit_quiet_queue() {
                    Queue::IsBusy => self.administer(),
                    Queue::MayBeStranded => {}
                    Queue::WaitsWithCause => {
                        self.administer();
                        self.undo_policy();
                    }
                }
                self.at(self.now + 60 * SECOND, Self::finish_or_intervene);
            }
        }
    }

    pub fn at(&mut self, time: i64, event: impl FnOnce(&mut Self) + 'static) {
        self.events_planned += 1;
        self.events
            .insert((time.max(self.now), self.events_planned), Box::new(event));
    }

    /// Plans an event after a random delay in that range.
    pub fn after(&mut self, delay: Range<i64>, event: impl FnOnce(&mut Self) + 'static) {
        let time = self.now + self.random.i64(delay);
        self.at(time, event);
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    pub fn controller_clock(&self) -> Timestamp {
        self.clock(self.controller_skew)
    }

    /// What a clock shows that is off by `skew`.
    pub fn clock(&self, skew: i64) -> Timestamp {
        Timestamp(BEGINNING + self.now + skew)
    }

    pub fn trace(&mut self, line: impl Display) {
        self.report.trace.push(format!(
            "{:5}.{:03} {line}",
            self.now / SECOND,
            self.now % SECOND
        ));
    }

    pub fn report_violation(&mut self, property: Property, what: impl Display) {
        self.trace(format_args!("BROKEN {property:?}: {what}"));
        self.report
            .violation
            .get_or_insert((property, what.to_string()));
    }
}
