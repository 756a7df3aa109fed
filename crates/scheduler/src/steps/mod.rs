//! A step's life: launched on its nodes, perhaps told to end, and over once each of them has said so.

mod cpus;
mod layout;
mod signals;
mod start;

use slalom_model::{
    Attempt, Cause, Ending, ExitStatus, Hold, JobState, Order, Outcome, Shared, Step, StepEnd,
    StepId, StepKey, Trouble, Usage,
};
pub use start::{StepRequest, StepStart};

use crate::Scheduler;
use crate::planning::release_time;
use crate::timers::Timer;

impl Scheduler {
    pub(crate) fn launch(&mut self, step: Step) {
        let id = step.key.attempt.job;
        step.nodes
            .iter()
            .for_each(|node| self.order_launch(step.key, &node.share.node));
        self.put_step(step.into());
        self.start_prologs(id);
    }

    /// Adds or replaces a step's record, and with it the timer for its time limit.
    pub(crate) fn put_step(&mut self, step: Shared<Step>) {
        if let Some(timer) = self
            .view
            .steps
            .get(&step.key)
            .and_then(|old| Timer::of_step(old))
        {
            self.index.timers.remove(&timer);
        }
        self.batch.steps.insert(step.key, step.clone());
        if step.outcome.is_none() {
            self.index.timers.extend(Timer::of_step(&step));
            self.view.steps.insert(step.key, step);
        } else {
            self.view.steps.remove(&step.key);
        }
    }

    /// Changes one node's part of a live step, and gives the new record.
    ///
    /// Edited where it is and held by nothing else, a wide step is copied once in a batch and not once for each node.
    fn edit_step(&mut self, key: StepKey, change: impl FnOnce(&mut Step)) -> Shared<Step> {
        self.batch.steps.remove(&key);
        let step = &mut self.view.steps[&key];
        change(step.edit());
        self.batch.steps.insert(key, step.clone());
        step.clone()
    }

    /// To each node on which the step still runs.
    pub(crate) fn order_step(&mut self, step: &Step, order: &Order) {
        for node in step.nodes.iter().filter(|node| node.end.is_none()) {
            self.order(&node.share.node, order.clone());
        }
    }

    pub(crate) fn steps_running_on(&self, attempt: Attempt, node: &str) -> Vec<StepKey> {
        self.view
            .steps_of(attempt)
            .filter(|step| self.running_part(step, node).is_some())
            .map(|step| step.key)
            .collect()
    }

    /// The node's position in the step, if the step still runs there. In a wide step it is most often that in the job.
    pub(crate) fn running_part(&self, step: &Step, node: &str) -> Option<usize> {
        let is_it = |position: &usize| {
            step.nodes
                .get(*position)
                .is_some_and(|own| own.share.node == node && own.end.is_none())
        };
        let in_job = || {
            let job = self.view.jobs.get(&step.key.attempt.job)?;
            Some(
                self.inventory
                    .slot(self.inventory.find(node)?)
                    .jobs
                    .get(&(release_time(job), job.id))?
                    .position,
            )
        };
        (step.nodes.len() > 1)
            .then(in_job)
            .flatten()
            .into_iter()
            .chain(0..step.nodes.len())
            .find(is_it)
    }

    pub(crate) fn end_step(&mut self, key: StepKey, ending: &Ending) {
        let Some(mut step) = self
            .view
            .steps
            .get(&key)
            .filter(|step| step.ending.is_none())
            .cloned()
        else {
            return;
        };
        // A step that outlasts its job's script is cancelled, however the script did.
        let ending = match ending {
            Ending::Completed | Ending::Failed | Ending::LaunchFailed => {
                Ending::Cancelled { by: None }
            }
            ending => ending.clone(),
        };
        self.order_step(
            &step,
            &Order::End {
                step: key,
                ending: ending.clone(),
            },
        );
        step.edit().ending = Some(ending);
        self.put_step(step);
    }

    /// Ends the node's part of a step that the node will never report on.
    pub(crate) fn lose_step(&mut self, key: StepKey, node: &str, cause: &str) {
        let trouble = Some(Trouble::Lost(cause.to_owned()));
        let end = StepEnd {
            exit: ExitStatus::default(),
            at: self.now,
            usage: Usage::default(),
            trouble,
        };
        self.step_ended(node, key, end);
    }

    /// The driver could not send a launch that the last conclusion ordered, so nothing runs on the node.
    ///
    /// The step fails. If the fault `may_pass`, a batch job is requeued and held instead: a failing disk would
    /// otherwise end every job in the queue, one after another.
    pub fn launch_failed(&mut self, node: &str, key: StepKey, cause: &str, may_pass: bool) {
        // No event may come to start the batch that saves this.
        self.index.timers.insert((self.now, Timer::Pass));
        let exit = ExitStatus::code(1);
        if may_pass
            && key.step == StepId::Batch
            && let Some(mut job) = self.view.jobs.get(&key.attempt.job).cloned()
            && matches!(job.state, JobState::Running { .. })
            && job.spec.cron.is_none()
        {
            job.edit().hold.get_or_insert(Hold::LaunchFailed);
            let outcome = Outcome {
                ending: Ending::Requeued,
                exit,
                at: self.now,
                explanation: Some(cause.to_owned()),
            };
            // Nothing ran, so trying again is safe even with --no-requeue.
            self.stop(job, outcome, true);
        }
        let trouble = Some(Trouble::LaunchFailed(cause.to_owned()));
        self.step_ended(
            node,
            key,
            StepEnd {
                exit,
                at: self.now,
                usage: Usage::default(),
                trouble,
            },
        );
    }

    /// A node can speak only for its own part of a step. The same report twice counts once.
    pub fn step_ended(&mut self, node: &str, key: StepKey, mut end: StepEnd) {
        self.order(node, Order::Forget(key));
        let position = self
            .view
            .steps
            .get(&key)
            .and_then(|step| self.running_part(step, node));
        let is_news = self.forget_stray(node, key) || position.is_some();
        if is_news
            && end.usage.unkillable_processes > 0
            && let Some(index) = self.inventory.find(node)
        {
            let reason = format!(
                "Kill task failed (JobId={} StepId={})",
                key.attempt.job, key.step
            );
            self.drain_until_resumed(index, &reason);
        }
        let Some(position) = position else { return };
        end.at = end.at.min(self.now).max(self.view.steps[&key].started_at);
        let mut step = self.edit_step(key, |step| step.nodes[position].end = Some(end.clone()));
        if let StepId::Hook(hook) = key.step {
            return self.hook_ended(hook, step, node, &end);
        }
        if let (Some(Trouble::NodeUnfit(cause)), Some(index)) =
            (&end.trouble, self.inventory.find(node))
        {
            self.drain(index, cause, Cause::Launch);
        }
        if step.nodes.iter().rev().any(|own| own.end.is_none()) {
            self.put_step(step);
            if matches!(end.trouble, Some(Trouble::Lost(_) | Trouble::NodeUnfit(_))) {
                self.end_step(
                    key,
                    &Ending::NodeFailed {
                        node: node.to_owned(),
                    },
                );
            } else if matches!(
                end.trouble,
                Some(Trouble::OutOfMemory(_) | Trouble::StepOutOfMemory(_))
            ) {
                self.end_step(key, &Ending::OutOfMemory);
                self.ran_out_of_memory(key.attempt.job, &end);
            }
            return self.note_part_ended(key.attempt);
        }
        let Some(mut job) = self.view.jobs.get(&key.attempt.job).cloned() else {
            return;
        };
        let was_completing = matches!(job.state, JobState::Completing { .. });
        let outcome = outcome_of(&step, was_completing);
        step.edit().outcome = Some(outcome.clone());
        self.put_step(step);
        if key.step == StepId::Batch {
            self.script_ended(job, node, &end, outcome);
        } else if key.step.is_listed() && !outcome.exit.is_success() {
            if let JobState::Running { run } | JobState::Completing { run, .. } =
                &mut job.edit().state
            {
                run.derived_exit = run.derived_exit.worst(outcome.exit);
            }
            self.put(job);
        }
        self.ran_out_of_memory(key.attempt.job, &end);
        if was_completing {
            self.start_controller_epilog_if_due(key.attempt);
            self.note_part_ended(key.attempt);
        }
    }
}

fn outcome_of(step: &Step, with_its_job: bool) -> Outcome {
    let ends = || {
        step.nodes
            .iter()
            .filter_map(|node| Some((&node.share.node, node.end.as_ref()?)))
    };
    let exit = ends().fold(ExitStatus::default(), |worst, (_, end)| {
        worst.worst(end.exit)
    });
    let trouble = ends().find_map(|(node, end)| Some((node, end.trouble.as_ref()?)));
    let (ending, explanation) = match (trouble, &step.ending) {
        (Some((_, Trouble::OutOfMemory(cause) | Trouble::StepOutOfMemory(cause))), _) => {
            (Ending::OutOfMemory, Some(cause))
        }
        (_, Some(_)) if with_its_job => (Ending::Cancelled { by: None }, None),
        (_, Some(ending)) => (ending.clone(), None),
        (Some((_, Trouble::LaunchFailed(cause) | Trouble::HookFailed(cause))), None) => {
            (Ending::LaunchFailed, Some(cause))
        }
        (Some((node, Trouble::Lost(cause) | Trouble::NodeUnfit(cause))), None) => {
            (Ending::NodeFailed { node: node.clone() }, Some(cause))
        }
        (None, None) if exit.signal != 0 => (Ending::Cancelled { by: None }, None),
        (None, None) if exit.code != 0 => (Ending::Failed, None),
        (None, None) => (Ending::Completed, None),
    };
    let at = ends()
        .map(|(_, end)| end.at)
        .max()
        .unwrap_or(step.started_at);
    Outcome {
        ending,
        exit,
        at,
        explanation: explanation.cloned(),
    }
}
