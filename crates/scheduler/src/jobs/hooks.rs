//! The site's prologs and epilogs, its *hooks*. Each is a hidden step, and so is stored, launched
//! and reconciled like any other.
//!
//! This file has what all hooks share. `prologs.rs` says when prologs start and what waits for
//! them, and `completing.rs` when epilogs do.

use std::collections::BTreeSet;

use slalom_model::{
    Attempt, CONTROLLER_NODE_NAME, Cause, Ending, Hook, IndexSet, Job, JobState, NodeId, NodeShare,
    Order, Outcome, Shared, Step, StepEnd, StepId, StepKey, StepNode, Trouble,
};

use crate::Scheduler;

fn key_of(attempt: Attempt, hook: Hook) -> StepKey {
    StepKey {
        attempt,
        step: StepId::Hook(hook),
    }
}

impl Scheduler {
    pub(super) fn has_hook(&self, hook: Hook) -> bool {
        !self.policy.hooks.patterns(hook).is_empty()
    }

    pub(super) fn has_epilog(&self, job: &Job, hook: Hook) -> bool {
        !job.request.is_unallocated && self.has_hook(hook)
    }

    /// Starts the hook on these nodes. If it already runs on others, these join them.
    pub(super) fn start_hook(&mut self, attempt: Attempt, hook: Hook, shares: Vec<NodeShare>) {
        if shares.is_empty() {
            return;
        }
        let key = key_of(attempt, hook);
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

    /// The controller runs its own hooks as if it were a node.
    pub(super) fn start_hook_on_controller(&mut self, attempt: Attempt, hook: Hook) {
        let controller = NodeShare {
            node: CONTROLLER_NODE_NAME.to_owned(),
            ..NodeShare::default()
        };
        self.start_hook(attempt, hook, vec![controller]);
    }

    /// Call it when a job begins to complete, and when a step or a prolog of one that was
    /// completing already is over. Just one of those calls finds nothing left.
    pub(crate) fn start_controller_epilog_if_due(&mut self, attempt: Attempt) {
        let Some(job) = self.records.jobs.get(&attempt.job) else {
            return;
        };
        let is_epilog = |step: &Shared<Step>| step.key.step == StepId::Hook(Hook::Epilog);
        let is_due = self.records.hooks_and_steps_of(attempt).all(is_epilog);
        if is_due && self.has_epilog(job, Hook::EpilogSlurmctld) {
            self.start_hook_on_controller(attempt, Hook::EpilogSlurmctld);
        }
    }

    /// The hook has ended on one node, and that has been noted in `step`.
    pub(crate) fn hook_ended(
        &mut self,
        hook: Hook,
        mut step: Shared<Step>,
        node: &str,
        end: &StepEnd,
    ) {
        let attempt = step.key.attempt;
        // Nodes tend to end in order, so the last is the likeliest to be running still.
        let is_over = step.nodes.iter().rev().all(|part| part.end.is_some());
        if is_over {
            step.edit().outcome = Some(Outcome::new(Ending::Completed, end.at));
            if hook == Hook::Epilog {
                self.release_nodes_of(&step);
            }
        }
        self.put_step(step);
        if let Some(trouble) = &end.trouble {
            self.drain_for_failed_hook(hook, node, trouble);
        }

        let Some(job) = self.records.jobs.get(&attempt.job).cloned() else {
            return;
        };
        if matches!(job.state, JobState::Running { .. }) {
            if job.has_given_back(node) {
                self.note_part_ended(attempt);
            } else {
                self.prolog_ended(job, hook, node, end);
            }
            return;
        }
        if is_over && hook.is_prolog() {
            self.start_controller_epilog_if_due(attempt);
        }
        self.note_part_ended(attempt);
    }

    fn drain_for_failed_hook(&mut self, hook: Hook, node: &str, trouble: &Trouble) {
        let Some(id) = self.nodes.find(node) else {
            return;
        };
        match trouble {
            Trouble::NodeUnfit(cause) if hook == Hook::Prolog => {
                self.drain(id, cause, Cause::Launch)
            }
            // The site's program did not fail: its node or its supervisor did.
            Trouble::Lost(_) if hook.is_prolog() || !self.nodes.is_up(node) => {}
            _ => self.drain_until_resumed(id, &format!("{hook} error")),
        }
    }

    pub(crate) fn hooks_running_on(&self, attempt: Attempt, node: &str) -> Vec<StepKey> {
        let hooks = self.records.hooks_of(attempt);
        let running = hooks.filter(|step| self.running_part(step, node).is_some());
        running.map(|step| step.key).collect()
    }

    pub(super) fn lose_hooks_on(&mut self, attempt: Attempt, node: &str, cause: &str) {
        for key in self.hooks_running_on(attempt, node) {
            self.lose_step(key, node, cause);
        }
    }

    /// Setting a node down is how an administrator frees a job from an Epilog that hangs.
    pub(crate) fn end_epilogs_on(&mut self, id: NodeId) {
        let node = self.nodes.name(id).to_owned();
        for job in self.nodes.jobs_on(id) {
            let attempt = self.records.jobs[&job].current_attempt();
            let step = key_of(attempt, Hook::Epilog);
            if self.hooks_running_on(attempt, &node).contains(&step) {
                let ending = Ending::NodeFailed { node: node.clone() };
                self.order(&node, Order::End { step, ending });
            }
        }
    }

    /// Repeats the orders for the job's hooks on a node whose agent has just connected.
    ///
    /// An epilog that a reboot cut short runs again. A prolog does not, since its job has lost the
    /// node.
    pub(crate) fn reconcile_hooks(
        &mut self,
        attempt: Attempt,
        node: &str,
        is_new_incarnation: bool,
    ) {
        for step in self.hooks_running_on(attempt, node) {
            if is_new_incarnation && step.step == StepId::Hook(Hook::Prolog) {
                self.lose_step(step, node, "the node was restarted");
            } else if let Some(record) = self.records.step(step) {
                let order = match record.ending.clone() {
                    Some(ending) => Order::End { step, ending },
                    None => Order::Launch(step),
                };
                self.order(node, order);
            }
        }
    }

    /// The controller's own hooks end with it, so a new controller starts them again.
    pub(crate) fn resume_controller_hooks(&mut self) {
        let mut attempts = BTreeSet::new();
        for step in self.records.steps.all() {
            if let StepId::Hook(_) = step.key.step {
                attempts.insert(step.key.attempt);
            }
        }
        for attempt in attempts {
            self.reconcile_hooks(attempt, CONTROLLER_NODE_NAME, false);
        }
    }
}
