//! The promises, checked against what commands were told and what processes really ran.

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{
    Attempt, Ending, ExitStatus, Hook, IndexSet, Job, JobFilter, JobId, JobState, PendingReason, Phase, Shared, StepId,
    StepKey, Timestamp,
};
use slalom_scheduler::Snapshot;
use slalom_wire::{Launch, Work};

use crate::commands::Request;
use crate::nodes::label;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    /// It is in history under its id, with every task, and with the status that its script really had.
    NoAcceptedJobIsLost,
    NoRefusedJobExists,
    /// Within an attempt; and a request that is sent again makes no second job or step.
    NothingRunsTwice,
    NothingIsOverAllocated,
    ReloadedEqualsLive,
    AllWorkEnds,
    NothingPanics,
}

#[derive(Default)]
pub struct Audit {
    /// Commands, each with the id that it printed.
    pub accepted: Vec<(usize, JobId)>,
    /// Commands that said that nothing had happened.
    pub refused: Vec<usize>,
    /// Of the scripts that ran to their end.
    pub exits: BTreeMap<Attempt, ExitStatus>,
    runs: BTreeSet<String>,
    steps: BTreeMap<String, StepKey>,
}

pub fn live_jobs(snapshot: &Snapshot) -> Vec<Shared<Job>> {
    snapshot.select(&JobFilter { phases: Phase::LIVE.to_vec(), ..JobFilter::default() }).0
}

/// The live jobs with their steps and tallies, less what a pass works out anew.
fn records(snapshot: &Snapshot) -> Vec<impl PartialEq + std::fmt::Debug + use<>> {
    let record = |mut job: Shared<Job>| {
        if let JobState::Pending { reason, expected_start } = &mut job.edit().state {
            if *reason != PendingReason::ArrayTaskLimit {
                *reason = PendingReason::None;
            }
            *expected_start = None;
        }
        let attempt = job.current_attempt();
        let hooks =
            Hook::ALL.into_iter().filter_map(|hook| snapshot.step(StepKey { attempt, step: StepId::Hook(hook) }));
        let steps = Vec::from_iter(snapshot.steps_of(attempt).chain(hooks).cloned());
        let tally = job.array.as_ref().map(|array| snapshot.progress(&array.id.into()));
        (job, steps, tally)
    };
    live_jobs(snapshot).into_iter().map(record).collect()
}

fn cpus_on(job: &Job, node: &str) -> IndexSet {
    let share = job.allocation().and_then(|allocation| allocation.nodes.iter().find(|share| share.node == node));
    share.map(|share| share.cpus.clone()).unwrap_or_default()
}

impl World {
    pub fn audit_launch(&mut self, node: usize, launch: &Launch) {
        let (host, job, key) = (&self.nodes[node], &launch.job, launch.step.key);
        self.story.launches += 1;
        let place = match key.step {
            StepId::Batch => "any node".to_owned(),
            // One that a reboot cut short runs again.
            StepId::Hook(Hook::Epilog) => format!("{} in boot {}", host.name, host.boots),
            _ => host.name.clone(),
        };
        let (name, task, component) = (&job.spec.name, job.array_task(), job.component());
        let run = format!("{} of {name} {task:?} {component:?}, attempt {}, on {place}", key.step, job.attempt);
        let cpus = cpus_on(job, &host.name);
        let rival = host.processes.iter().find(|(other, process)| {
            let overlaps = !cpus_on(&process.launch.job, &host.name).intersection(&cpus).is_empty();
            other.attempt != key.attempt && overlaps
        });
        if let Some(rival) = rival.map(|(rival, _)| label(*rival)) {
            self.breach(Property::NothingIsOverAllocated, format_args!("{} has the CPUs of {rival}", label(key)));
        }
        if !self.audit.runs.insert(run.clone()) {
            self.breach(Property::NothingRunsTwice, run);
        }
        if let Some(spec) = &launch.step.spec
            && self.audit.steps.insert(spec.name.clone(), key).is_some_and(|earlier| earlier != key)
        {
            self.breach(Property::NothingRunsTwice, format_args!("{} became two steps", spec.name));
        }
        if matches!(&launch.work, Work::Script { script, .. } if script.0 != name.as_bytes()) {
            self.breach(Property::NoAcceptedJobIsLost, format_args!("{name} runs another's script"));
        }
    }

    /// After one of the leader's commits.
    pub fn audit_state(&mut self, live: &Snapshot) {
        if let Err(rule) = self.controllers[&self.leader].engine.scheduler.check_invariants() {
            self.breach(Property::NothingIsOverAllocated, rule);
        }
        if !self.one_in(4) {
            return;
        }
        let store = &self.controllers[&self.leader].engine.store;
        let mut reloaded = slalom_controller::load(store, &self.config, self.clock(self.skew)).unwrap();
        let (kept, stored) = (records(live), records(reloaded.view()));
        let rest = |snapshot: &Snapshot| {
            let nodes = Vec::from_iter(snapshot.nodes().map(|node| (node.service.clone(), node.used.clone())));
            (snapshot.next_job_id(), snapshot.licenses().to_vec(), nodes)
        };
        let (kept_rest, stored_rest) = (rest(live), rest(&reloaded.conclude().snapshot));
        if let Some(at) = (0..kept.len().max(stored.len())).find(|at| kept.get(*at) != stored.get(*at)) {
            self.note(format_args!("live:     {:?}", kept.get(at)));
            self.note(format_args!("reloaded: {:?}", stored.get(at)));
            self.breach(Property::ReloadedEqualsLive, "the jobs differ");
        } else if kept_rest != stored_rest {
            self.breach(Property::ReloadedEqualsLive, format_args!("{kept_rest:?} is reloaded as {stored_rest:?}"));
        }
    }

    pub fn unfinished(&self) -> Option<String> {
        let leader = self.controllers.get(&self.leader).filter(|_| self.controllers.len() == 1);
        let Some(leader) = leader.filter(|leader| leader.frozen_until <= self.now && leader.disk.is_sound(self.now))
        else {
            return Some("no controller is in sole charge".into());
        };
        let jobs = live_jobs(leader.engine.scheduler.view());
        let jobs = jobs.iter().map(|job| match &job.state {
            JobState::Pending { reason, .. } => format!("job {} waits for {reason}", job.label()),
            _ => format!("job {} is {}", job.label(), job.phase()),
        });
        let nodes = self.nodes.iter().filter(|node| !node.is_scrapped);
        let records = nodes.flat_map(|node| node.spool.keys().map(|step| format!("{} keeps {step}", node.name)));
        let commands = self.commands.iter().filter(|command| !command.is_over).map(|_| "a command waits".to_owned());
        let links = self.links.iter().filter(|link| link.stalled_until >= self.now).map(|_| "a message is late".into());
        jobs.chain(records).chain(commands).chain(links).next()
    }

    /// Once all has ended.
    pub fn audit_history(&mut self) {
        let (mut history, ever) = (Vec::new(), Timestamp(i64::MAX));
        let reader = &self.controllers[&self.leader].engine.store.reader;
        reader.each_finished(Timestamp(0), ever, |job| history.push(job)).unwrap();
        for command in 0..self.commands.len() {
            let Request::Submit(parts) = self.commands[command].request.clone() else { continue };
            let name = &parts[0].spec.name;
            let records = Vec::from_iter(history.iter().filter(|job| job.spec.name == *name));
            let ids = BTreeSet::from_iter(records.iter().map(|job| job.family().min(job.leader())));
            let tasks =
                records.iter().flat_map(|job| &job.array).flat_map(|array| Vec::from_iter(array.tasks.to_set().iter()));
            let found = (
                BTreeSet::from_iter(tasks).len(),
                BTreeSet::from_iter(records.iter().map(|job| job.component())).len(),
            );
            let is_whole =
                found == (parts[0].array.as_ref().map_or(0, |array| array.tasks.len() as usize), parts.len());
            let given = self.audit.accepted.iter().find(|(own, _)| *own == command).map(|(_, id)| *id);
            if ids.len() > 1 {
                self.breach(Property::NothingRunsTwice, format_args!("{name} became the jobs {ids:?}"));
            } else if given.is_some() && (ids.first() != given.as_ref() || !is_whole) {
                self.breach(
                    Property::NoAcceptedJobIsLost,
                    format_args!("{name} was given {given:?}; history has {ids:?}"),
                );
            } else if self.audit.refused.contains(&command) && !ids.is_empty() {
                self.breach(Property::NoRefusedJobExists, format_args!("{name} was refused, and became {ids:?}"));
            }
        }
        for job in history.iter().filter(|job| job.runs_script()) {
            let (outcome, real) = (job.outcome().unwrap(), self.audit.exits.get(&job.current_attempt()).copied());
            if matches!(outcome.ending, Ending::Completed | Ending::Failed) && real != Some(outcome.exit) {
                let what = format!("job {} is recorded with {}, but had {real:?}", job.label(), outcome.exit);
                self.breach(Property::NoAcceptedJobIsLost, what);
            }
        }
    }
}
