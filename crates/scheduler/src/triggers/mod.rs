//! strigger's triggers, each of which runs a program when something happens to a job or a node.
//!
//! [`Triggers`] holds them, and this file sets and clears them. No other code knows of them: at the
//! end of each batch, `firing.rs` compares the jobs and nodes that it touched with what the
//! triggers wait for, and gives the programs to run. `node_events.rs` finds what happened to the
//! nodes.

mod firing;
mod node_events;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use imbl::OrdMap;
use slalom_model::{
    Fault, JobId, Owner, Refusal, Shared, Timestamp, Trigger, TriggerEvent, TriggerFilter,
    TriggerSpec, TriggersAndCrontabs,
};

use self::firing::BatchView;
pub use self::firing::Firing;
use crate::accounting::Private;
use crate::nodes::{Inventory, unknown_node};
use crate::timers::Timer;
use crate::{Caller, Operation, Scheduler, Snapshot, authorize};

const PROGRAM_LIMIT_BYTES: usize = 8192;

/// The triggers, with indexes that let a batch look only at those that it concerns.
#[derive(Default)]
pub(crate) struct Triggers {
    by_id: OrdMap<u32, Shared<Trigger>>,
    last_id: u32,
    by_job: BTreeSet<(JobId, u32)>,
    /// Those that wait for something to happen to a node, or for a reconfiguration.
    on_nodes: BTreeSet<u32>,
    /// When to look at a trigger again. Looking too often does no harm.
    next_looks: BTreeSet<(Timestamp, u32)>,
    /// For each trigger, the idle nodes that have set it off, with when they were last busy.
    reported_idle: BTreeMap<u32, BTreeMap<String, Timestamp>>,
    /// In this batch.
    was_reconfigured: bool,
    /// What this batch has changed. `None` is a trigger that has gone.
    unsaved: BTreeMap<u32, Option<Shared<Trigger>>>,
    unsaved_last_id: Option<u32>,
}

impl Triggers {
    fn restore(saved: &TriggersAndCrontabs, now: Timestamp) -> Self {
        let mut triggers = Self {
            last_id: saved.last_trigger_id.unwrap_or(0),
            ..Self::default()
        };
        for trigger in saved.triggers.values().flatten() {
            triggers.insert(trigger.clone(), now);
        }
        triggers
    }

    fn watch_nodes(&self) -> bool {
        !self.on_nodes.is_empty()
    }

    pub fn note_reconfiguration(&mut self) {
        self.was_reconfigured = true;
    }

    /// Moves what this batch has changed into the rows for its commit.
    pub fn take_unsaved(&mut self, rows: &mut TriggersAndCrontabs) {
        rows.triggers = take(&mut self.unsaved);
        rows.last_trigger_id = self.unsaved_last_id.take();
    }

    /// `limit` is how many triggers there may be.
    fn add(
        &mut self,
        owner: Shared<Owner>,
        spec: TriggerSpec,
        limit: u32,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        for other in self.by_id.values() {
            if !other.is_spent && other.owner.uid == owner.uid && other.spec == spec {
                let cause = format!("trigger {} is the same", other.id);
                return Err(Fault::DUPLICATE_TRIGGER.because(cause));
            }
        }
        if self.by_id.len() >= limit as usize || self.last_id == u32::MAX {
            return Err(Fault::QUEUE_FULL.because(format!("MaxJobCount allows {limit} triggers")));
        }
        self.last_id += 1;
        self.unsaved_last_id = Some(self.last_id);
        let trigger = Shared::new(Trigger {
            id: self.last_id,
            owner,
            spec,
            due: Vec::new(),
            is_spent: false,
            timed_attempt: None,
        });
        self.unsaved.insert(trigger.id, Some(trigger.clone()));
        self.insert(trigger, now);
        Ok(())
    }

    /// Removes all that the filter names and the caller may clear. It fails if that is none.
    fn clear(&mut self, caller: &Caller, filter: &TriggerFilter) -> Result<(), Refusal> {
        let mut result =
            Err(Fault::NO_SUCH_TRIGGER.because("no trigger matches; one that has run is gone"));
        for trigger in matching(&self.by_id, filter) {
            match authorize(caller, Operation::ClearTrigger(&trigger)) {
                Ok(()) => {
                    self.remove(&trigger);
                    result = Ok(());
                }
                Err(refusal) if result.is_err() => result = Err(refusal),
                Err(_) => {}
            }
        }
        result
    }

    fn insert(&mut self, trigger: Shared<Trigger>, now: Timestamp) {
        if let Some(job) = trigger.spec.job {
            self.by_job.insert((job, trigger.id));
        }
        if trigger.spec.events.iter().any(|event| !event.needs_job()) {
            self.on_nodes.insert(trigger.id);
        }
        self.next_looks.insert((now, trigger.id));
        self.by_id.insert(trigger.id, trigger);
    }

    fn remove(&mut self, trigger: &Trigger) {
        if let Some(job) = trigger.spec.job {
            self.by_job.remove(&(job, trigger.id));
        }
        self.on_nodes.remove(&trigger.id);
        self.reported_idle.remove(&trigger.id);
        self.by_id.remove(&trigger.id);
        self.unsaved.insert(trigger.id, None);
    }
}

fn matching(all: &OrdMap<u32, Shared<Trigger>>, filter: &TriggerFilter) -> Vec<Shared<Trigger>> {
    let admitted = all.values().filter(|trigger| filter.matches(trigger));
    admitted.cloned().collect()
}

/// For an array or a heterogeneous job, whether all of it is.
fn is_job_over(records: &Snapshot, job: JobId) -> bool {
    let progress = records.progress(&job.into());
    progress.is_none_or(|progress| progress.is_over())
}

fn check_spec(
    spec: &TriggerSpec,
    caller: &Caller,
    records: &Snapshot,
    nodes: &Inventory,
) -> Result<(), Refusal> {
    if spec.events.is_empty()
        || !spec.program.starts_with('/')
        || spec.program.len() > PROGRAM_LIMIT_BYTES
    {
        return Err(Fault::INVALID_VALUE
            .because("a trigger has an event, and a program's full path of up to 8 kB"));
    }
    if let Some(name) = spec.nodes.iter().find(|name| nodes.find(name).is_none()) {
        return Err(unknown_node(name));
    }
    for event in &spec.events {
        let name = event.name();
        if spec.job.is_none() && event.needs_job() {
            return Err(Fault::INVALID_VALUE.because(format!("--{name} needs --jobid")));
        }
        if spec.job.is_some() && matches!(event, TriggerEvent::Idle | TriggerEvent::Reconfigured) {
            return Err(Fault::INVALID_VALUE.because(format!("--{name} does not go with --jobid")));
        }
    }
    if let Some(id) = spec.job {
        let job = records.jobs.get(&id).ok_or(Fault::INVALID_JOB)?;
        authorize(caller, Operation::UseJob(job))?;
        if is_job_over(records, id) {
            return Err(Fault::ALREADY_DONE.into());
        }
    }
    Ok(())
}

impl Snapshot {
    pub fn triggers(&self, filter: &TriggerFilter) -> Vec<Shared<Trigger>> {
        matching(&self.triggers, filter)
    }

    /// Without those of jobs that PrivateData hides from the caller.
    pub fn triggers_for(&self, caller: &Caller, filter: &TriggerFilter) -> Vec<Shared<Trigger>> {
        let mut triggers = self.triggers(filter);
        triggers.retain(|trigger| {
            let job = trigger.spec.job.and_then(|id| self.jobs.get(&id));
            job.is_none_or(|job| authorize(caller, Operation::See(Private::Job(job))).is_ok())
        });
        triggers
    }
}

impl Scheduler {
    pub(crate) fn restore_triggers(&mut self, saved: &TriggersAndCrontabs) {
        self.triggers = Triggers::restore(saved, self.now);
        self.records.triggers = self.triggers.by_id.clone();
        if self.triggers.watch_nodes() {
            // The first batch needs something to compare the nodes with.
            let nodes = self.nodes.all();
            self.records.nodes = nodes.map(|state| state.node.clone().into()).collect();
        }
    }

    /// The caller has been authorised to set triggers.
    pub fn set_trigger(
        &mut self,
        caller: &Caller,
        owner: Shared<Owner>,
        mut spec: TriggerSpec,
    ) -> Result<(), Refusal> {
        spec.events.sort();
        spec.events.dedup();
        spec.nodes.sort();
        spec.nodes.dedup();
        check_spec(&spec, caller, &self.records, &self.nodes)?;
        self.triggers
            .add(owner, spec, self.policy.max_job_count, self.now)
    }

    /// Of the triggers that the filter names, it clears all that the caller may.
    pub fn clear_triggers(
        &mut self,
        caller: &Caller,
        filter: &TriggerFilter,
    ) -> Result<(), Refusal> {
        self.triggers.clear(caller, filter)
    }

    /// At the end of a batch, before its nodes are published.
    pub(crate) fn fire_triggers(&mut self) -> Vec<Firing> {
        let firings = self.triggers.fire(&BatchView {
            now: self.now,
            records: &self.records,
            nodes: &self.nodes,
            changed_jobs: &self.batch.jobs,
            ended_attempts: &self.batch.finished,
        });
        if let Some((at, _)) = self.triggers.next_looks.first() {
            self.index.timers.insert((*at, Timer::Trigger));
        }
        self.records.triggers = self.triggers.by_id.clone();
        firings
    }
}
