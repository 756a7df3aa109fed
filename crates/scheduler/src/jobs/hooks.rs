//! The site's prologs and epilogs. Each is a hidden step, and so is stored, launched and reconciled like any other.
//!
//! A job's own steps are recorded at once, but are sent to a node only when the prologs before them have succeeded.
//! For when the epilogs start, see `stop/completing.rs`.

use std::collections::BTreeSet;

use slalom_model::{
    Allocation, Attempt, CONTROLLER_PLACE, Cause, Ending, ExitStatus, Hold, Hook, IndexSet, Job,
    JobId, JobState, NodeShare, Order, Outcome, Preparation, Shared, Step, StepEnd, StepId,
    StepKey, StepNode, Trouble,
};

use crate::Scheduler;

fn key_of(attempt: Attempt, hook: Hook) -> StepKey {
    StepKey {
        attempt,
        step: StepId::Hook(hook),
    }
}

fn on_controller() -> Vec<NodeShare> {
    vec![NodeShare {
        node: CONTROLLER_PLACE.to_owned(),
        ..NodeShare::default()
    }]
}

impl Scheduler {
    fn has_hook(&self, hook: Hook) -> bool {
        !self.policy.hooks.patterns(hook).is_empty()
    }

    pub(crate) fn preparation_for(&self, allocation: &Allocation) -> Option<Shared<Preparation>> {
        let (hooks, on_controller) = (&self.policy.hooks, self.has_hook(Hook::PrologSlurmctld));
        let on_nodes = self.has_hook(Hook::Prolog);
        (on_controller || on_nodes).then(|| {
            Shared::new(Preparation {
                on_controller,
                nodes: allocation
                    .nodes
                    .iter()
                    .filter(|_| on_nodes)
                    .map(|share| share.node.clone())
                    .collect(),
                at_allocation: hooks.at_allocation,
                holds_allocation: hooks.at_allocation && !hooks.never_holds_allocation,
                defers_batch: hooks.defers_batch,
            })
        })
    }

    /// Unless a prolog has yet to succeed, whose end will order it.
    pub(crate) fn order_launch(&mut self, key: StepKey, node: &str) {
        let left = self
            .records
            .jobs
            .get(&key.attempt.job)
            .and_then(|job| job.preparation());
        if !left.is_some_and(|left| left.holds_back(key.step, node)) {
            self.order(node, Order::Launch(key));
        }
    }

    /// Those that are due and have not been started.
    pub(crate) fn start_prologs(&mut self, id: JobId) {
        let Some(job) = self.records.jobs.get(&id).cloned() else {
            return;
        };
        let Some((left, allocation)) = job.preparation().zip(job.allocation()) else {
            return;
        };
        let attempt = job.current_attempt();
        if left.on_controller {
            if self.records.hooks_of(attempt).next().is_none() {
                self.start_hook(key_of(attempt, Hook::PrologSlurmctld), on_controller());
            }
            return;
        }
        let nodes_of = |steps: &mut dyn Iterator<Item = &Shared<Step>>| -> BTreeSet<String> {
            steps
                .flat_map(|step| &step.nodes)
                .map(|node| node.share.node.clone())
                .collect()
        };
        let (started, used) = (
            nodes_of(&mut self.records.hooks_of(attempt)),
            nodes_of(&mut self.records.steps_of(attempt)),
        );
        let is_due = |node: &&String| {
            !started.contains(*node) && (left.at_allocation || used.contains(*node))
        };
        let due: BTreeSet<&String> = left.nodes.iter().filter(is_due).collect();
        let shares = allocation
            .nodes
            .iter()
            .filter(|share| due.contains(&share.node))
            .cloned()
            .collect();
        self.start_hook(key_of(attempt, Hook::Prolog), shares);
        self.lose_hooks_on_abandoned_nodes(&job);
    }

    pub(crate) fn has_epilog(&self, job: &Job, hook: Hook) -> bool {
        !job.spec.is_unallocated && self.has_hook(hook)
    }

    /// Call it when a job begins to complete, and when a step or a prolog of one that was completing already is over.
    /// Just one of those calls finds nothing left.
    pub(crate) fn start_controller_epilog_if_due(&mut self, attempt: Attempt) {
        let Some(job) = self.records.jobs.get(&attempt.job) else {
            return;
        };
        let mut left = self
            .records
            .steps_of(attempt)
            .chain(self.records.hooks_of(attempt));
        let is_due = left.all(|step| step.key.step == StepId::Hook(Hook::Epilog));
        drop(left);
        if is_due && self.has_epilog(job, Hook::EpilogSlurmctld) {
            self.start_hook(key_of(attempt, Hook::EpilogSlurmctld), on_controller());
        }
    }

    /// If it already runs on other nodes, these join them.
    pub(crate) fn start_hook(&mut self, key: StepKey, shares: Vec<NodeShare>) {
        if shares.is_empty() {
            return;
        }
        let running = self.records.step(key).cloned();
        let mut step = running.unwrap_or_else(|| Step::new(key, Vec::new(), self.now).into());
        for share in shares {
            self.order(&share.node, Order::Launch(key));
            step.edit().nodes.push(StepNode {
                share,
                ranks: IndexSet::default(),
                end: None,
            });
        }
        self.put_step(step);
    }

    /// The node's end has been noted in `step`.
    pub(crate) fn hook_ended(
        &mut self,
        hook: Hook,
        mut step: Shared<Step>,
        node: &str,
        end: &StepEnd,
    ) {
        let attempt = step.key.attempt;
        let is_over = step.nodes.iter().rev().all(|own| own.end.is_some());
        if is_over {
            step.edit().outcome = Some(Outcome::new(Ending::Completed, end.at));
            if hook == Hook::Epilog {
                self.release_nodes_of(&step);
            }
        }
        self.put_step(step);
        if let Some(index) = self.nodes.find(node) {
            match (&end.trouble, hook) {
                (Some(Trouble::NodeUnfit(cause)), Hook::Prolog) => {
                    self.drain(index, cause, Cause::Launch)
                }
                (Some(Trouble::Lost(_)), _) if hook.is_prolog() || !self.nodes.is_up(node) => {}
                (Some(_), _) => self.drain_until_resumed(index, &format!("{hook} error")),
                (None, _) => {}
            }
        }
        let Some(job) = self.records.jobs.get(&attempt.job).cloned() else {
            return;
        };
        if !matches!(job.state, JobState::Running { .. }) {
            if is_over && hook.is_prolog() {
                self.start_controller_epilog_if_due(attempt);
            }
            self.note_part_ended(attempt);
        } else if end.exit.is_success() && end.trouble.is_none() {
            self.prolog_succeeded(job, node);
        } else {
            self.prolog_failed(job, hook, node, end);
        }
    }

    /// It replaces any reason that would be lifted without an administrator.
    pub(crate) fn drain_until_resumed(&mut self, index: usize, text: &str) {
        let reason = self.automatic_reason(text, Cause::Hook);
        self.change_service(index, |service| {
            service.drain = true;
            if service
                .reason
                .as_ref()
                .is_none_or(|old| !matches!(old.cause, Cause::Administrator | Cause::Hook))
            {
                service.reason = Some(reason);
            }
        });
    }

    fn prolog_succeeded(&mut self, mut job: Shared<Job>, node: &str) {
        let (attempt, Some(before)) = (job.current_attempt(), job.preparation().cloned()) else {
            return;
        };
        let JobState::Running { run } = &mut job.edit().state else {
            return;
        };
        let mut left = Preparation {
            on_controller: false,
            ..before.clone()
        };
        left.nodes.retain(|own| own != node);
        run.preparation = (!left.nodes.is_empty()).then(|| left.into());
        let suspended = run.suspended_since.is_some();
        self.put(job.clone());
        for step in self
            .records
            .steps_of(attempt)
            .filter(|step| step.ending.is_none())
            .cloned()
            .collect::<Vec<_>>()
        {
            // Only there can anything have changed.
            let is_affected =
                |own: &str| before.on_controller || own == node || step.key.step == StepId::Batch;
            for own in step
                .nodes
                .iter()
                .filter(|own| own.end.is_none())
                .map(|own| &own.share.node)
            {
                if is_affected(own) && before.holds_back(step.key.step, own) {
                    self.order_launch(step.key, own);
                    if suspended {
                        self.order(
                            own,
                            Order::Suspend {
                                step: step.key,
                                suspended,
                            },
                        );
                    }
                }
            }
        }
        if before.on_controller {
            self.start_prologs(job.id);
        }
    }

    fn prolog_failed(&mut self, mut job: Shared<Job>, hook: Hook, node: &str, end: &StepEnd) {
        let hooks = &self.policy.hooks;
        let requeue = job.spec.batch().is_some() && (job.admitted.requeue || hooks.forces_requeue);
        let cause = match &end.trouble {
            Some(Trouble::HookFailed(cause)) => cause,
            Some(Trouble::Lost(cause) | Trouble::NodeUnfit(cause)) => {
                return self.node_failed_under(job, node, cause, requeue);
            }
            _ => "it was ended",
        };
        let holds = (hook == Hook::Prolog && !hooks.requeues_without_hold)
            || job.attempt >= self.policy.requeues_before_hold;
        if requeue && holds {
            job.edit().hold.get_or_insert(Hold::LaunchFailed);
        }
        let ending = match hook {
            _ if requeue => Ending::Requeued,
            Hook::Prolog => Ending::LaunchFailed,
            _ => Ending::Cancelled { by: None },
        };
        let place = if node == CONTROLLER_PLACE {
            "the controller"
        } else {
            node
        };
        let explanation = Some(format!("the site's {hook} failed on {place}: {cause}"));
        self.stop(
            job,
            Outcome {
                ending,
                exit: ExitStatus::code(1),
                at: self.now,
                explanation,
            },
            requeue,
        );
    }

    pub(crate) fn hooks_running_on(&self, attempt: Attempt, node: &str) -> Vec<StepKey> {
        let is_there = |step: &&Shared<Step>| self.running_part(step, node).is_some();
        self.records
            .hooks_of(attempt)
            .filter(is_there)
            .map(|step| step.key)
            .collect()
    }

    /// The node is down and its agent cannot be asked, or it is gone from the configuration.
    pub(crate) fn is_abandoned(&self, node: &str) -> bool {
        let service = self
            .nodes
            .find(node)
            .map(|index| &self.nodes.get(index).node.service);
        !self.nodes.is_up(node) && service.is_none_or(|service| service.down || service.future)
    }

    fn lose_hooks_on_abandoned_nodes(&mut self, job: &Job) {
        for share in job
            .allocation()
            .iter()
            .flat_map(|allocation| &allocation.nodes)
        {
            if self.is_abandoned(&share.node) {
                self.lose_hooks_on(job.current_attempt(), &share.node, "the node is down");
            }
        }
    }

    pub(crate) fn lose_hooks_on(&mut self, attempt: Attempt, node: &str, cause: &str) {
        self.hooks_running_on(attempt, node)
            .into_iter()
            .for_each(|key| self.lose_step(key, node, cause));
    }

    /// Setting a node down is how an administrator frees a job from an Epilog that hangs.
    pub(crate) fn end_epilogs_on(&mut self, index: usize) {
        let node = self.nodes.name(index).to_owned();
        for id in self.jobs_on(index) {
            let step = key_of(self.records.jobs[&id].current_attempt(), Hook::Epilog);
            if self.hooks_running_on(step.attempt, &node).contains(&step) {
                self.order(
                    &node,
                    Order::End {
                        step,
                        ending: Ending::NodeFailed { node: node.clone() },
                    },
                );
            }
        }
    }

    /// An epilog that a reboot cut short runs again. A prolog does not, since its job has lost the node.
    pub(crate) fn reconcile_hooks(&mut self, attempt: Attempt, node: &str, is_new_life: bool) {
        for step in self.hooks_running_on(attempt, node) {
            match self.records.step(step).map(|step| step.ending.clone()) {
                _ if is_new_life && step.step == StepId::Hook(Hook::Prolog) => {
                    self.lose_step(step, node, "the node was restarted");
                }
                Some(Some(ending)) => self.order(node, Order::End { step, ending }),
                Some(None) => self.order(node, Order::Launch(step)),
                None => {}
            }
        }
    }

    /// The controller's own hooks end with it, so a new one starts them again.
    pub(crate) fn resume_controller_hooks(&mut self) {
        let hooks = self
            .records
            .steps
            .keys()
            .filter(|key| matches!(key.step, StepId::Hook(_)));
        for attempt in hooks.map(|key| key.attempt).collect::<BTreeSet<_>>() {
            self.reconcile_hooks(attempt, CONTROLLER_PLACE, false);
        }
    }
}
