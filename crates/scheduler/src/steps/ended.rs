//! The end of a step: each of its nodes reports, and the last report gives it an outcome.

use slalom_model::{
    Cause, Ending, ExitStatus, Hold, JobState, Order, Outcome, Shared, Step, StepEnd, StepId,
    StepKey, StepKind, Timestamp, Trouble, Usage,
};

use crate::Scheduler;
use crate::timers::Timer;

impl Scheduler {
    /// A node can speak only for its own part of a step. The same report twice counts once.
    pub fn step_ended(&mut self, node: &str, key: StepKey, mut end: StepEnd) {
        self.order(node, Order::Forget(key));
        let step = self.records.steps.get(key);
        let position = step.and_then(|step| self.running_part(step, node));
        let was_stray = self.forget_stray(node, key);
        if (was_stray || position.is_some()) && end.usage.unkillable_processes > 0 {
            self.drain_for_unkillable_processes(node, key);
        }
        let Some(position) = position else { return };

        // The node's clock may be off.
        end.at = end.at.min(self.now);
        let step = self.records.steps.edit(key, |step| {
            end.at = end.at.max(step.started_at);
            step.nodes[position].end = Some(end.clone());
        });
        if let StepKind::Hook(hook) = step.kind() {
            return self.hook_ended(hook, step, node, &end);
        }
        if let Some(Trouble::NodeUnfit(cause)) = &end.trouble
            && let Some(index) = self.nodes.find(node)
        {
            self.drain(index, cause, Cause::Launch);
        }
        // Nodes tend to report in order, so one that still runs is found soonest from the back.
        if step.nodes.iter().rev().any(|part| part.end.is_none()) {
            self.step_ended_in_part(step, node, &end);
        } else {
            self.step_ended_everywhere(step, node, &end);
        }
    }

    /// Ends the node's part of a step that the node will never report on.
    pub(crate) fn lose_step(&mut self, key: StepKey, node: &str, cause: &str) {
        let trouble = Trouble::Lost(cause.to_owned());
        let end = unreported_end(ExitStatus::default(), trouble, self.now);
        self.step_ended(node, key, end);
    }

    /// The driver could not send a launch that the last conclusion ordered, so nothing runs there.
    ///
    /// The step fails. If the fault `may_pass`, a batch job is requeued and held instead: a failing
    /// disk would otherwise end every job in the queue, one after another.
    pub fn launch_failed(&mut self, node: &str, key: StepKey, cause: &str, may_pass: bool) {
        // No other event may come to start the batch that saves this.
        self.index.timers.insert((self.now, Timer::Pass));
        let exit = ExitStatus::code(1);
        if may_pass
            && key.step == StepId::Batch
            && let Some(mut job) = self.records.jobs.get(&key.attempt.job).cloned()
            && matches!(job.state, JobState::Running { .. })
            && job.request.cron.is_none()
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
        let trouble = Trouble::LaunchFailed(cause.to_owned());
        self.step_ended(node, key, unreported_end(exit, trouble, self.now));
    }

    fn drain_for_unkillable_processes(&mut self, node: &str, key: StepKey) {
        if let Some(index) = self.nodes.find(node) {
            let job = key.attempt.job;
            let reason = format!("Kill task failed (JobId={job} StepId={})", key.step);
            self.drain_until_resumed(index, &reason);
        }
    }

    /// The step goes on elsewhere, unless it has lost this node or ran out of memory on it.
    fn step_ended_in_part(&mut self, step: Shared<Step>, node: &str, end: &StepEnd) {
        let key = step.key;
        let survives = step.survives_node_failure();
        self.put_step(step);
        match end.trouble {
            Some(Trouble::Lost(_)) if survives => {}
            Some(Trouble::Lost(_) | Trouble::NodeUnfit(_)) => {
                let node = node.to_owned();
                self.end_step(key, &Ending::NodeFailed { node });
            }
            Some(Trouble::OutOfMemory(_) | Trouble::StepOutOfMemory(_)) => {
                self.end_step(key, &Ending::OutOfMemory);
                self.ran_out_of_memory(key.attempt.job, end);
            }
            Some(Trouble::LaunchFailed(_) | Trouble::HookFailed(_)) | None => {}
        }
        self.note_part_ended(key.attempt);
    }

    /// `node` and `end` are those of the last report.
    fn step_ended_everywhere(&mut self, mut step: Shared<Step>, node: &str, end: &StepEnd) {
        let key = step.key;
        let Some(mut job) = self.records.jobs.get(&key.attempt.job).cloned() else {
            return;
        };
        let is_job_ending = matches!(job.state, JobState::Completing { .. });
        let is_leaving_nodes = job
            .run()
            .is_some_and(|run| run.leaving_shares().next().is_some());
        let outcome = outcome_of(&step, is_job_ending);
        step.edit().outcome = Some(outcome.clone());
        self.put_step(step);

        if key.step == StepId::Batch {
            self.script_ended(job, node, end, outcome);
        } else if key.step.is_listed() && !outcome.exit.is_success() {
            if let JobState::Running { run } | JobState::Completing { run, .. } =
                &mut job.edit().state
            {
                // As in Slurm, any exit code counts for more than any signal.
                run.derived_exit = std::cmp::max_by_key(run.derived_exit, outcome.exit, |exit| {
                    (exit.code, exit.signal)
                });
            }
            self.put(job);
        }
        self.ran_out_of_memory(key.attempt.job, end);
        if is_job_ending {
            self.start_controller_epilog_if_due(key.attempt);
        }
        if is_job_ending || is_leaving_nodes {
            self.note_part_ended(key.attempt);
        }
    }
}

/// Stands in for the report that a node will not send.
fn unreported_end(exit: ExitStatus, trouble: Trouble, now: Timestamp) -> StepEnd {
    StepEnd {
        exit,
        at: now,
        usage: Usage::default(),
        trouble: Some(trouble),
    }
}

/// Sums up the reports of all the step's nodes.
fn outcome_of(step: &Step, is_job_ending: bool) -> Outcome {
    let mut exit = ExitStatus::default();
    let mut at = step.started_at;
    let mut first_trouble = None;
    for part in &step.nodes {
        let Some(end) = &part.end else { continue };
        exit = exit.worst(end.exit);
        at = at.max(end.at);
        if let Some(trouble) = &end.trouble {
            first_trouble.get_or_insert((&part.share.node, trouble));
        }
    }
    let (ending, explanation) = match (first_trouble, &step.ending) {
        (Some((_, Trouble::OutOfMemory(cause) | Trouble::StepOutOfMemory(cause))), _) => {
            (Ending::OutOfMemory, Some(cause))
        }
        (_, Some(_)) if is_job_ending => (Ending::Cancelled { by: None }, None),
        (_, Some(ordered)) => (ordered.clone(), None),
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
    Outcome {
        ending,
        exit,
        at,
        explanation: explanation.cloned(),
    }
}
