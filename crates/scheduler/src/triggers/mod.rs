//! strigger: sets and clears triggers. `firing.rs` sets them off.

mod firing;

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{
    Fault, JobId, Owner, Refusal, Shared, Timestamp, Trigger, TriggerEvent, TriggerFilter,
    TriggerSpec,
};

use crate::accounting::Private;
use crate::nodes::unknown_node;
use crate::{Caller, Operation, Scheduler, Snapshot, authorize};

const PROGRAM_LIMIT_BYTES: usize = 8192;

/// A program to run, once the batch is on disk.
#[derive(Debug)]
pub struct Firing {
    pub trigger: Shared<Trigger>,
    /// A job's id, a host list or `reconfig`.
    pub argument: String,
}

/// Indexes of the triggers, which let a batch look only at those that it concerns.
#[derive(Default)]
pub(crate) struct Watches {
    last_id: u32,
    by_job: BTreeSet<(JobId, u32)>,
    on_nodes: BTreeSet<u32>,
    /// When to look at a trigger again. Looking too often does no harm.
    wakes: BTreeSet<(Timestamp, u32)>,
    /// For each trigger, the idle nodes that have set it off, with when they were last busy.
    reported_idle: BTreeMap<u32, BTreeMap<String, Timestamp>>,
    pub was_reconfigured: bool,
}

impl Snapshot {
    pub fn triggers(&self, filter: &TriggerFilter) -> Vec<Shared<Trigger>> {
        self.triggers
            .values()
            .filter(|trigger| filter.admits(trigger))
            .cloned()
            .collect()
    }

    /// Without those of jobs that PrivateData hides from the caller.
    pub fn triggers_for(&self, caller: &Caller, filter: &TriggerFilter) -> Vec<Shared<Trigger>> {
        let may_see = |trigger: &Shared<Trigger>| {
            let job = trigger.spec.job.and_then(|id| self.jobs.get(&id));
            job.is_none_or(|job| authorize(caller, Operation::See(Private::Job(job))).is_ok())
        };
        self.triggers(filter).into_iter().filter(may_see).collect()
    }
}

impl Scheduler {
    pub(crate) fn restore_triggers(
        &mut self,
        triggers: impl Iterator<Item = Shared<Trigger>>,
        last_id: u32,
    ) {
        triggers.for_each(|trigger| self.watch(trigger));
        self.watches.last_id = last_id;
        if !self.watches.on_nodes.is_empty() {
            // The first batch needs something to compare the nodes with.
            self.view.nodes = self
                .inventory
                .slots()
                .iter()
                .map(|slot| slot.node.clone().into())
                .collect();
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
        self.check_trigger(caller, &spec)?;
        let is_same = |other: &&Shared<Trigger>| {
            !other.is_spent && other.owner.uid == owner.uid && other.spec == spec
        };
        if let Some(same) = self.view.triggers.values().find(is_same) {
            return Err(
                Fault::DUPLICATE_TRIGGER.because(format!("trigger {} is the same", same.id))
            );
        }
        let limit = self.policy.max_job_count;
        let id = self
            .watches
            .last_id
            .checked_add(1)
            .filter(|_| self.view.triggers.len() < limit as usize);
        let id = id.ok_or_else(|| {
            Fault::QUEUE_FULL.because(format!("MaxJobCount allows {limit} triggers"))
        })?;
        let trigger = Shared::new(Trigger {
            id,
            owner,
            spec,
            due: Vec::new(),
            is_spent: false,
            timed_attempt: None,
        });
        (self.watches.last_id, self.batch.standing.last_trigger_id) = (id, Some(id));
        self.batch
            .standing
            .triggers
            .insert(id, Some(trigger.clone()));
        self.watch(trigger);
        Ok(())
    }

    fn check_trigger(&self, caller: &Caller, spec: &TriggerSpec) -> Result<(), Refusal> {
        if spec.events.is_empty()
            || !spec.program.starts_with('/')
            || spec.program.len() > PROGRAM_LIMIT_BYTES
        {
            return Err(Fault::INVALID_VALUE
                .because("a trigger has an event, and a program's full path of up to 8 kB"));
        }
        if let Some(name) = spec
            .nodes
            .iter()
            .find(|name| self.inventory.find(name).is_none())
        {
            return Err(unknown_node(name));
        }
        let misfits = |event: &&TriggerEvent| match spec.job {
            Some(_) => matches!(event, TriggerEvent::Idle | TriggerEvent::Reconfigured),
            None => event.needs_job(),
        };
        if let Some(event) = spec.events.iter().find(misfits) {
            let verb = if spec.job.is_some() {
                "does not go with"
            } else {
                "needs"
            };
            return Err(Fault::INVALID_VALUE.because(format!("--{} {verb} --jobid", event.name())));
        }
        let Some(id) = spec.job else { return Ok(()) };
        let job = self.view.jobs.get(&id).ok_or(Fault::INVALID_JOB)?;
        authorize(caller, Operation::UseJob(job))?;
        if self.is_over(id) {
            Err(Fault::ALREADY_DONE.into())
        } else {
            Ok(())
        }
    }

    /// Of those that the filter names, it clears all that the caller may.
    pub fn clear_triggers(
        &mut self,
        caller: &Caller,
        filter: &TriggerFilter,
    ) -> Result<(), Refusal> {
        let mut result =
            Err(Fault::NO_SUCH_TRIGGER.because("no trigger matches; one that has run is gone"));
        for trigger in self.view.triggers(filter) {
            let decision = authorize(caller, Operation::ClearTrigger(&trigger));
            if decision.is_ok() {
                self.drop_trigger(&trigger);
            }
            result = result.or(decision);
        }
        result
    }

    fn watch(&mut self, trigger: Shared<Trigger>) {
        self.watches
            .by_job
            .extend(trigger.spec.job.map(|job| (job, trigger.id)));
        if !trigger.spec.events.iter().all(|event| event.needs_job()) {
            self.watches.on_nodes.insert(trigger.id);
        }
        self.watches.wakes.insert((self.now, trigger.id));
        self.view.triggers.insert(trigger.id, trigger);
    }

    fn drop_trigger(&mut self, trigger: &Trigger) {
        if let Some(job) = trigger.spec.job {
            self.watches.by_job.remove(&(job, trigger.id));
        }
        self.watches.on_nodes.remove(&trigger.id);
        self.watches.reported_idle.remove(&trigger.id);
        self.view.triggers.remove(&trigger.id);
        self.batch.standing.triggers.insert(trigger.id, None);
    }

    /// For an array or a heterogeneous job, all of it.
    fn is_over(&self, job: JobId) -> bool {
        self.view
            .progress(&job.into())
            .is_none_or(|progress| progress.is_over())
    }
}
