//! Sets triggers off. Nothing else knows of them: at the end of a batch, the jobs and nodes that it touched are
//! compared with what the triggers wait for.

use std::collections::BTreeSet;
use std::mem::take;

use slalom_model::{
    Ending, JobId, Node, Phase, Shared, Timestamp, Trigger, TriggerEvent, TriggerSpec, hostlist,
};

use super::Firing;
use crate::Scheduler;
use crate::timers::Timer;

/// What has happened to the node of that name.
type NodeEvent = (String, TriggerEvent);

fn is_idle(node: &Node) -> bool {
    node.jobs == 0 && node.takes_jobs()
}

/// For each event, whether the node is in the state that the event begins.
fn conditions(node: &Node) -> [(TriggerEvent, bool); 6] {
    let service = &node.service;
    [
        (TriggerEvent::Down, service.down),
        (TriggerEvent::Drained, service.drain && node.jobs == 0),
        (TriggerEvent::Draining, service.drain && node.jobs > 0),
        (TriggerEvent::Failing, service.failing),
        (TriggerEvent::Up, !service.down),
        (
            TriggerEvent::Resumed,
            !(service.down || service.drain || service.failing),
        ),
    ]
}

fn set_off(trigger: &mut Shared<Trigger>, at: Timestamp, argument: String) {
    let trigger = trigger.edit();
    let run = (at, argument);
    if !trigger.is_spent && trigger.due.last() != Some(&run) {
        trigger.due.push(run);
        trigger.is_spent = !trigger.spec.is_permanent;
    }
}

impl Scheduler {
    /// Call it before the nodes are published.
    pub(crate) fn review_triggers(&mut self) -> Vec<Firing> {
        let was_reconfigured = take(&mut self.watches.was_reconfigured);
        if self.view.triggers.is_empty() {
            self.watches.wakes.clear();
            return Vec::new();
        }
        let (events, has_idle_changed) = self.node_events();
        let mut concerned = BTreeSet::new();
        if was_reconfigured || !events.is_empty() {
            concerned.extend(&self.watches.on_nodes);
        } else if has_idle_changed {
            let waits_for_idle = |id: &&u32| {
                self.view.triggers[*id]
                    .spec
                    .events
                    .contains(&TriggerEvent::Idle)
            };
            concerned.extend(self.watches.on_nodes.iter().filter(waits_for_idle));
        }
        let jobs = self
            .batch
            .jobs
            .iter()
            .filter_map(|id| self.view.jobs.get(id));
        for job in jobs.flat_map(|job| [job.id, job.family(), job.leader()]) {
            concerned.extend(
                self.watches
                    .by_job
                    .range((job, 0)..=(job, u32::MAX))
                    .map(|(_, id)| *id),
            );
        }
        while self
            .watches
            .wakes
            .first()
            .is_some_and(|(at, _)| *at <= self.now)
        {
            concerned.extend(self.watches.wakes.pop_first().map(|(_, id)| id));
        }
        let mut firings = Vec::new();
        for id in concerned {
            if let Some(trigger) = self.view.triggers.get(&id).cloned() {
                self.review_trigger(trigger, &events, was_reconfigured, &mut firings);
            }
        }
        self.index.timers.extend(
            self.watches
                .wakes
                .first()
                .map(|(at, _)| (*at, Timer::Trigger)),
        );
        firings
    }

    /// Also says whether any node has begun or ceased to be idle.
    fn node_events(&self) -> (Vec<NodeEvent>, bool) {
        let (mut events, mut has_idle_changed) = (Vec::new(), false);
        if self.watches.on_nodes.is_empty() {
            return (events, false);
        }
        for index in self.inventory.touched() {
            let (node, published) = (&self.inventory.slot(index).node, &self.view.nodes);
            let name = &node.spec.name;
            // A new configuration may have moved it.
            let moved = || {
                published
                    .binary_search_by(|old| hostlist::natural_order(&old.spec.name, name))
                    .ok()
            };
            let old = published
                .get(index)
                .filter(|old| old.spec.name == *name)
                .or_else(|| published.get(moved()?));
            let Some(old) = old else { continue };
            has_idle_changed |= is_idle(old) != is_idle(node)
                || (is_idle(node) && old.last_busy_at != node.last_busy_at);
            let begun = conditions(node)
                .into_iter()
                .zip(conditions(old))
                .filter(|((_, is), (_, was))| *is && !was);
            events.extend(begun.map(|((event, _), _)| (name.clone(), event)));
        }
        (events, has_idle_changed)
    }

    fn review_trigger(
        &mut self,
        old: Shared<Trigger>,
        events: &[NodeEvent],
        was_reconfigured: bool,
        firings: &mut Vec<Firing>,
    ) {
        let (mut trigger, spec) = (old.clone(), &old.spec);
        let at = self.now.plus_seconds(spec.offset_seconds.into());
        let awaited = events
            .iter()
            .filter(|(node, event)| spec.events.contains(event) && spec.watches(node));
        let nodes: BTreeSet<&String> = awaited.map(|(node, _)| node).collect();
        if let Some(job) = spec.job {
            self.review_job_trigger(&mut trigger, job, &nodes);
        } else {
            if !nodes.is_empty() {
                set_off(&mut trigger, at, hostlist::fold(nodes));
            }
            if spec.events.contains(&TriggerEvent::Reconfigured)
                && (was_reconfigured || !events.is_empty())
            {
                set_off(&mut trigger, at, "reconfig".to_owned());
            }
            if let Some(nodes) = self.newly_idle(old.id, spec) {
                set_off(&mut trigger, self.now, nodes);
            }
        }
        for (_, argument) in trigger.edit().due.extract_if(.., |(at, _)| *at <= self.now) {
            firings.push(Firing {
                trigger: old.clone(),
                argument,
            });
        }
        self.watches
            .wakes
            .extend(trigger.due.iter().map(|(at, _)| (*at, old.id)).min());
        if trigger.is_spent && trigger.due.is_empty() {
            self.drop_trigger(&trigger);
        } else if trigger != old {
            self.view.triggers.insert(old.id, trigger.clone());
            self.batch.standing.triggers.insert(old.id, Some(trigger));
        }
    }

    /// `nodes` are those that have had one of the trigger's events.
    fn review_job_trigger(
        &mut self,
        trigger: &mut Shared<Trigger>,
        id: JobId,
        nodes: &BTreeSet<&String>,
    ) {
        let (offset, events) = (
            i64::from(trigger.spec.offset_seconds),
            trigger.spec.events.clone(),
        );
        // The event may have requeued the job already.
        let attempts = self
            .batch
            .finished
            .iter()
            .filter(|job| job.id == id)
            .chain(self.view.jobs.get(&id));
        for (job, run) in attempts.filter_map(|job| Some((job, job.run()?))) {
            if run
                .allocation
                .nodes
                .iter()
                .any(|share| nodes.contains(&share.node))
            {
                set_off(trigger, self.now.plus_seconds(offset), id.to_string());
            }
            let is_awaited = events.contains(&TriggerEvent::TimeLimit)
                && trigger.timed_attempt < Some(job.attempt);
            let Some(limit) = run.limit_reached_at(job.time_limit).filter(|_| is_awaited) else {
                continue;
            };
            let (at, is_running) = (
                limit.plus_seconds(offset),
                matches!(job.phase(), Phase::Running | Phase::Configuring),
            );
            if job
                .outcome()
                .is_some_and(|outcome| outcome.ending == Ending::TimedOut)
                || (is_running && at <= self.now)
            {
                trigger.edit().timed_attempt = Some(job.attempt);
                set_off(trigger, at, id.to_string());
            } else if is_running {
                self.watches.wakes.insert((at, trigger.id));
            }
        }
        if self.is_over(id) {
            if events.contains(&TriggerEvent::Finished) {
                set_off(trigger, self.now.plus_seconds(offset), id.to_string());
            }
            trigger.edit().is_spent = true;
        }
    }

    /// The nodes that have now been idle for the trigger's offset, and have not yet set it off in this spell.
    fn newly_idle(&mut self, id: u32, spec: &TriggerSpec) -> Option<String> {
        if !spec.events.contains(&TriggerEvent::Idle) {
            return None;
        }
        let nodes = self.inventory.slots().iter().map(|slot| &slot.node);
        let due_at = |node: &Node| node.last_busy_at.plus_seconds(spec.offset_seconds.into());
        let idle = nodes.filter(|node| is_idle(node) && spec.watches(&node.spec.name));
        let (due, early): (Vec<_>, Vec<_>) = idle.partition(|node| due_at(node) <= self.now);
        self.watches
            .wakes
            .extend(early.iter().map(|node| (due_at(node), id)).min());
        let spells = due
            .iter()
            .map(|node| (node.spec.name.clone(), node.last_busy_at));
        let reported = self
            .watches
            .reported_idle
            .insert(id, spells.collect())
            .unwrap_or_default();
        let new = due
            .iter()
            .filter(|node| reported.get(&node.spec.name) != Some(&node.last_busy_at));
        Some(hostlist::fold(new.map(|node| &node.spec.name))).filter(|list| !list.is_empty())
    }
}
