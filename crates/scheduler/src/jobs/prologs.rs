//! The prologs that a job's steps wait for: first PrologSlurmctld, then the Prolog on each node.
//!
//! A job's own steps are recorded at once, but are sent to a node only when the prologs before them
//! have succeeded. The job's [`PendingPrologs`] says which have yet to.

use std::collections::BTreeSet;

use slalom_model::{
    Allocation, CONTROLLER_NODE_NAME, Ending, ExitStatus, Hold, Hook, Job, JobId, JobState, Order,
    Outcome, PendingPrologs, Run, Shared, Step, StepEnd, StepId, StepKey, Trouble,
};

use crate::Scheduler;

/// The nodes that any of these steps is on.
fn nodes_of<'a>(steps: impl Iterator<Item = &'a Shared<Step>>) -> BTreeSet<&'a String> {
    let parts = steps.flat_map(|step| &step.nodes);
    parts.map(|part| &part.share.node).collect()
}

impl Scheduler {
    /// The prologs that a job which starts on this allocation must run. `None` if the site has
    /// none.
    pub(crate) fn preparation_for(
        &self,
        allocation: &Allocation,
    ) -> Option<Shared<PendingPrologs>> {
        let on_controller = self.has_hook(Hook::PrologSlurmctld);
        let mut nodes = Vec::new();
        if self.has_hook(Hook::Prolog) {
            nodes.extend(allocation.nodes.iter().map(|share| share.node.clone()));
        } else if !on_controller {
            return None;
        }
        let settings = &self.policy.hooks;
        Some(Shared::new(PendingPrologs {
            on_controller,
            nodes,
            at_allocation: settings.at_allocation,
            holds_allocation: settings.at_allocation && !settings.never_holds_allocation,
            defers_batch: settings.defers_batch,
        }))
    }

    /// Orders a step's launch on one node, unless a prolog has yet to succeed, whose end will.
    pub(crate) fn order_launch(&mut self, key: StepKey, node: &str) {
        let job = self.records.jobs.get(&key.attempt.job);
        let unfinished = job.and_then(|job| job.preparation());
        if !unfinished.is_some_and(|unfinished| unfinished.holds_back(key.step, node)) {
            self.order(node, Order::Launch(key));
        }
    }

    /// Starts those of the job's prologs that are due and have not been started.
    pub(crate) fn start_prologs(&mut self, id: JobId) {
        let Some(job) = self.records.jobs.get(&id).cloned() else {
            return;
        };
        let (Some(unfinished), Some(allocation)) = (job.preparation(), job.allocation()) else {
            return;
        };
        let attempt = job.current_attempt();
        if unfinished.on_controller {
            if self.records.hooks_of(attempt).next().is_none() {
                self.start_hook_on_controller(attempt, Hook::PrologSlurmctld);
            }
            return;
        }

        // Without PrologFlags=Alloc, a node's Prolog waits for the first step there.
        let needing: BTreeSet<&String> = unfinished.nodes.iter().collect();
        let started = nodes_of(self.records.hooks_of(attempt));
        let with_steps = nodes_of(self.records.steps_of(attempt));
        let mut due = Vec::new();
        for share in &allocation.nodes {
            let node = &share.node;
            if needing.contains(node)
                && !started.contains(node)
                && (unfinished.at_allocation || with_steps.contains(node))
            {
                due.push(share.clone());
            }
        }
        self.start_hook(attempt, Hook::Prolog, due);
        for share in &allocation.nodes {
            if self.nodes.is_abandoned(&share.node) {
                self.lose_hooks_on(attempt, &share.node, "the node is down");
            }
        }
    }

    /// A prolog of a running job has ended on one node, or on the controller.
    pub(super) fn prolog_ended(&mut self, job: Shared<Job>, hook: Hook, node: &str, end: &StepEnd) {
        if end.exit.is_success() && end.trouble.is_none() {
            self.prolog_succeeded(job, node);
        } else {
            self.prolog_failed(job, hook, node, end);
        }
    }

    fn prolog_succeeded(&mut self, job: Shared<Job>, node: &str) {
        self.stop_awaiting(job, |place| place == node);
    }

    /// The job has given these nodes back, so nothing waits for their Prolog.
    pub(super) fn stop_awaiting_prologs_on(&mut self, id: JobId, nodes: &BTreeSet<String>) {
        self.stop_awaiting(self.records.jobs[&id].clone(), |place| {
            nodes.contains(place)
        });
    }

    /// Launches the steps that waited only for the prologs on some nodes, or on the controller.
    fn stop_awaiting(&mut self, job: Shared<Job>, is_over_on: impl Fn(&str) -> bool) {
        let JobState::Running { run } = &job.state else {
            return;
        };
        let Some(before) = job.preparation().cloned() else {
            return;
        };
        let mut after = before.clone();
        after.on_controller &= !is_over_on(CONTROLLER_NODE_NAME);
        after.nodes.retain(|waiting| !is_over_on(waiting));
        let is_awaiting_any = after.on_controller || !after.nodes.is_empty();
        let mut run = Run::clone(run);
        run.preparation = is_awaiting_any.then(|| after.into());
        let suspended = run.suspended_since.is_some();
        self.put_running(job.clone(), run);

        let steps: Vec<_> = self
            .records
            .steps_of(job.current_attempt())
            .cloned()
            .collect();
        for step in steps.iter().filter(|step| step.ending.is_none()) {
            let key = step.key;
            for part in step.running_parts() {
                let name = &part.share.node;
                // A node's Prolog holds back only that node, and perhaps the batch script.
                let is_affected =
                    before.on_controller || is_over_on(name) || key.step == StepId::Batch;
                if is_affected && before.holds_back(key.step, name) && !job.has_given_back(name) {
                    self.order_launch(key, name);
                    if suspended {
                        self.order(
                            name,
                            Order::Suspend {
                                step: key,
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
        let settings = &self.policy.hooks;
        let requeue =
            job.request.batch().is_some() && (job.admitted.requeue || settings.forces_requeue);
        let cause = match &end.trouble {
            Some(Trouble::Lost(cause) | Trouble::NodeUnfit(cause)) => {
                self.node_failed_under(job, node, cause, requeue);
                return;
            }
            Some(Trouble::HookFailed(cause)) => cause,
            _ => "it was ended",
        };
        let holds_at_once = hook == Hook::Prolog && !settings.requeues_without_hold;
        let has_failed_often = job.attempt >= self.policy.requeues_before_hold;
        if requeue && (holds_at_once || has_failed_often) {
            job.edit().hold.get_or_insert(Hold::LaunchFailed);
        }
        let ending = if requeue {
            Ending::Requeued
        } else if hook == Hook::Prolog {
            Ending::LaunchFailed
        } else {
            Ending::Cancelled { by: None }
        };
        let host = if node == CONTROLLER_NODE_NAME {
            "the controller"
        } else {
            node
        };
        let explanation = format!("the site's {hook} failed on {host}: {cause}");
        let outcome = Outcome {
            exit: ExitStatus::code(1),
            ..Outcome::explained(ending, self.now, explanation)
        };
        self.stop(job, outcome, requeue);
    }
}
