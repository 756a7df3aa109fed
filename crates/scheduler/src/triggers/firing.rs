//! Sets triggers off at the end of a batch, and fires those whose offset has passed.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use slalom_model::{Ending, Job, JobId, Phase, Shared, Timestamp, Trigger, TriggerEvent, hostlist};

use super::node_events::{NodeEvents, is_idle};
use super::{Triggers, is_job_over};
use crate::Snapshot;
use crate::nodes::Inventory;

/// A program to run, once the batch is on disk.
#[derive(Debug)]
pub struct Firing {
    pub trigger: Shared<Trigger>,
    /// A job's id, a host list or `reconfig`.
    pub argument: String,
}

/// The cluster at the end of a batch.
pub(super) struct BatchView<'a> {
    pub now: Timestamp,
    /// Its nodes are still those of the batch before.
    pub records: &'a Snapshot,
    pub nodes: &'a Inventory,
    pub changed_jobs: &'a BTreeSet<JobId>,
    pub ended_attempts: &'a [Shared<Job>],
}

/// Notes that the trigger's program is to run at that time.
fn set_off(trigger: &mut Trigger, at: Timestamp, argument: String) {
    let run = (at, argument);
    if !trigger.is_spent && trigger.due.last() != Some(&run) {
        trigger.due.push(run);
        trigger.is_spent = !trigger.spec.is_permanent;
    }
}

/// When the trigger's program runs for an event at that time.
fn with_offset(trigger: &Trigger, event_at: Timestamp) -> Timestamp {
    event_at.plus_seconds(trigger.spec.offset_seconds.into())
}

impl Triggers {
    pub(super) fn fire(&mut self, batch: &BatchView) -> Vec<Firing> {
        let was_reconfigured = take(&mut self.was_reconfigured);
        let mut firings = Vec::new();
        if self.by_id.is_empty() {
            self.next_looks.clear();
            return firings;
        }
        let node_events = if self.watch_nodes() {
            NodeEvents::since(&batch.records.nodes, batch.nodes)
        } else {
            NodeEvents::default()
        };
        // For --reconfig, a change in any node's state counts too.
        let has_cluster_changed = was_reconfigured || !node_events.events.is_empty();

        for id in self.take_concerned(batch, &node_events, has_cluster_changed) {
            let Some(old) = self.by_id.get(&id).cloned() else {
                continue;
            };
            let mut trigger = Trigger::clone(&old);
            // The nodes that have had one of the trigger's events.
            let mut nodes = BTreeSet::new();
            for (node, event) in &node_events.events {
                if old.spec.events.contains(event) && old.spec.watches(node) {
                    nodes.insert(node);
                }
            }
            match old.spec.job {
                Some(job) => self.watch_job(&mut trigger, job, &nodes, batch),
                None => self.watch_cluster(&mut trigger, &nodes, has_cluster_changed, batch),
            }
            for (_, argument) in trigger.due.extract_if(.., |(at, _)| *at <= batch.now) {
                let trigger = old.clone();
                firings.push(Firing { trigger, argument });
            }
            self.keep_or_remove(trigger, &old);
        }
        firings
    }

    /// The ids of the triggers that this batch may have set off, or whose time has come.
    fn take_concerned(
        &mut self,
        batch: &BatchView,
        node_events: &NodeEvents,
        has_cluster_changed: bool,
    ) -> BTreeSet<u32> {
        let mut ids = BTreeSet::new();
        if has_cluster_changed {
            ids.extend(&self.on_nodes);
        } else if node_events.has_idleness_changed {
            for id in &self.on_nodes {
                if self.by_id[id].spec.events.contains(&TriggerEvent::Idle) {
                    ids.insert(*id);
                }
            }
        }
        for id in batch.changed_jobs {
            let Some(job) = batch.records.jobs.get(id) else {
                continue;
            };
            for watched in [job.id, job.array_or_own_id(), job.leader()] {
                let of_job = self.by_job.range((watched, 0)..=(watched, u32::MAX));
                ids.extend(of_job.map(|(_, trigger)| *trigger));
            }
        }
        while let Some(&(at, id)) = self.next_looks.first()
            && at <= batch.now
        {
            self.next_looks.pop_first();
            ids.insert(id);
        }
        ids
    }

    fn keep_or_remove(&mut self, trigger: Trigger, old: &Trigger) {
        if let Some(next_run) = trigger.due.iter().map(|(at, _)| *at).min() {
            self.next_looks.insert((next_run, trigger.id));
        }
        if trigger.is_spent && trigger.due.is_empty() {
            self.remove(&trigger);
        } else if trigger != *old {
            let trigger = Shared::new(trigger);
            self.by_id.insert(old.id, trigger.clone());
            self.unsaved.insert(old.id, Some(trigger));
        }
    }

    /// For a trigger without a job. `nodes` are those that have had one of its events.
    fn watch_cluster(
        &mut self,
        trigger: &mut Trigger,
        nodes: &BTreeSet<&String>,
        has_cluster_changed: bool,
        batch: &BatchView,
    ) {
        let run_at = with_offset(trigger, batch.now);
        if !nodes.is_empty() {
            set_off(trigger, run_at, hostlist::fold(nodes.iter().copied()));
        }
        if has_cluster_changed && trigger.spec.events.contains(&TriggerEvent::Reconfigured) {
            set_off(trigger, run_at, "reconfig".to_owned());
        }
        if trigger.spec.events.contains(&TriggerEvent::Idle) {
            self.watch_idle_nodes(trigger, batch);
        }
    }

    /// A node sets the trigger off once in each idle spell, when that has lasted for the offset.
    fn watch_idle_nodes(&mut self, trigger: &mut Trigger, batch: &BatchView) {
        let reported = self.reported_idle.remove(&trigger.id).unwrap_or_default();
        let mut long_idle = BTreeMap::new();
        let mut newly_idle = Vec::new();
        let mut not_yet_due = Vec::new();
        for node in batch.nodes.all().map(|state| &state.node) {
            let name = &node.spec.name;
            if !is_idle(node) || !trigger.spec.watches(name) {
                continue;
            }
            let due_at = with_offset(trigger, node.last_busy_at);
            if due_at > batch.now {
                not_yet_due.push(due_at);
                continue;
            }
            if reported.get(name) != Some(&node.last_busy_at) {
                newly_idle.push(name);
            }
            long_idle.insert(name.clone(), node.last_busy_at);
        }
        self.reported_idle.insert(trigger.id, long_idle);
        if let Some(at) = not_yet_due.into_iter().min() {
            self.next_looks.insert((at, trigger.id));
        }
        if !newly_idle.is_empty() {
            set_off(trigger, batch.now, hostlist::fold(newly_idle));
        }
    }

    /// For a trigger on a job. `nodes` are those that have had one of its events.
    fn watch_job(
        &mut self,
        trigger: &mut Trigger,
        id: JobId,
        nodes: &BTreeSet<&String>,
        batch: &BatchView,
    ) {
        let run_at = with_offset(trigger, batch.now);
        // A node's failure may have requeued the job already, so its ended attempts count too.
        let ended = batch.ended_attempts.iter().filter(|job| job.id == id);
        for job in ended.chain(batch.records.jobs.get(&id)) {
            let Some(run) = job.run() else { continue };
            let mut shares = run.allocation.nodes.iter();
            if shares.any(|share| nodes.contains(&share.node)) {
                set_off(trigger, run_at, id.to_string());
            }
            if trigger.spec.events.contains(&TriggerEvent::TimeLimit)
                && trigger.timed_attempt < Some(job.attempt)
                && let Some(limit_at) = run.limit_reached_at(job.time_limit)
            {
                self.watch_time_limit(trigger, job, limit_at, batch.now);
            }
        }
        if is_job_over(batch.records, id) {
            if trigger.spec.events.contains(&TriggerEvent::Finished) {
                set_off(trigger, run_at, id.to_string());
            }
            trigger.is_spent = true;
        }
    }

    /// A negative offset sets the trigger off while the job still runs.
    fn watch_time_limit(
        &mut self,
        trigger: &mut Trigger,
        job: &Job,
        limit_at: Timestamp,
        now: Timestamp,
    ) {
        let run_at = with_offset(trigger, limit_at);
        let is_running = matches!(job.phase(), Phase::Running | Phase::Configuring);
        let has_timed_out = job
            .outcome()
            .is_some_and(|outcome| outcome.ending == Ending::TimedOut);
        if has_timed_out || (is_running && run_at <= now) {
            trigger.timed_attempt = Some(job.attempt);
            set_off(trigger, run_at, job.id.to_string());
        } else if is_running {
            self.next_looks.insert((run_at, trigger.id));
        }
    }
}
