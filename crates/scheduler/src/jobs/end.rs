//! How a job ends.
//!
//! First its outcome is decided ([`Scheduler::stop`]), and its steps are told to end. It is then
//! *completing* (`completing.rs`). Once nothing of it is left on any node, it is ended or requeued.

use slalom_model::{
    Ending, ExitStatus, Fault, Hold, Hook, IndexSet, Job, JobId, JobState, Outcome, Refusal, Run,
    Shared, StepEnd, StepId, StepKey, Trouble,
};

use crate::{Caller, Operation, Scheduler, authorize};

impl Scheduler {
    /// Decides how a job ends. With `requeue` it waits again afterwards, as its next attempt.
    ///
    /// It does nothing to a job whose end is decided already.
    pub(crate) fn stop(&mut self, job: Shared<Job>, outcome: Outcome, requeue: bool) {
        match job.state.clone() {
            JobState::Pending { .. } => self.end(job, None, outcome),
            JobState::Running { run } => {
                // However a job exits in its grace time, it has been preempted.
                let has_exited = matches!(outcome.ending, Ending::Completed | Ending::Failed);
                if has_exited
                    && let Some((outcome, requeue)) = crate::preemption::as_victim(&run, &outcome)
                {
                    self.begin_completing(job, run, outcome, requeue);
                } else {
                    self.begin_completing(job, run, outcome, requeue);
                }
            }
            JobState::Completing { .. } | JobState::Ended { .. } => {}
        }
    }

    fn begin_completing(
        &mut self,
        mut job: Shared<Job>,
        mut run: Box<Run>,
        outcome: Outcome,
        requeue: bool,
    ) {
        let attempt = job.current_attempt();
        let ending = outcome.ending.clone();
        self.set_clocks_stopped(attempt, &mut run, false);
        job.edit().state = JobState::Completing {
            run,
            outcome,
            requeue,
        };
        let running = self.records.hooks_and_steps_of(attempt);
        let steps: Vec<StepKey> = running.map(|step| step.key).collect();
        let has_epilogs =
            self.has_epilog(&job, Hook::Epilog) || self.has_epilog(&job, Hook::EpilogSlurmctld);
        if steps.is_empty() && !has_epilogs {
            self.finish_completing(job);
            return;
        }
        self.put(job);
        for step in steps {
            // The Epilog may be running on nodes that the job gave back earlier.
            if step.step != StepId::Hook(Hook::Epilog) {
                self.end_step(step, &ending);
            }
        }
        self.start_controller_epilog_if_due(attempt);
        self.advance_completion(attempt.job);
    }

    /// Ends or requeues a completing job of which nothing is left on any node.
    pub(super) fn finish_completing(&mut self, mut job: Shared<Job>) {
        let JobState::Completing {
            mut run,
            outcome,
            requeue,
        } = job.state.clone()
        else {
            return;
        };
        // An ended job shows all the nodes that it had.
        run.released_nodes = Default::default();
        for resize in &mut run.resizes {
            resize.leaving = Default::default();
        }
        let run = Some(run);
        if requeue {
            job.edit().state = JobState::Ended { run, outcome };
            self.batch.finished.push(job.clone());
            self.queue_next_attempt(job);
        } else {
            self.end(job, run, outcome);
        }
    }

    fn end(&mut self, mut job: Shared<Job>, run: Option<Box<Run>>, outcome: Outcome) {
        job.edit().state = JobState::Ended { run, outcome };
        // The job of a crontab's entry waits for its next time instead.
        if self.requeue_if_cron_job(&job) {
            return;
        }
        self.put(job.clone());
        self.mail_end(&job);
    }

    /// Makes a completing job that was to be requeued end for good, with another outcome.
    pub(super) fn cancel_requeue(&mut self, job: &mut Shared<Job>, new_outcome: Outcome) {
        if let JobState::Completing {
            outcome, requeue, ..
        } = &mut job.edit().state
        {
            *outcome = new_outcome;
            *requeue = false;
            self.put(job.clone());
        }
    }

    /// The batch script has ended. That decides how the job ends, unless it is completing already.
    pub(crate) fn script_ended(
        &mut self,
        mut job: Shared<Job>,
        node: &str,
        end: &StepEnd,
        mut outcome: Outcome,
    ) {
        if let JobState::Completing { run, .. } = &mut job.edit().state {
            run.script_exit = Some(end.exit);
            self.put(job);
            return;
        }
        match &end.trouble {
            Some(Trouble::Lost(cause)) => {
                let requeue = job.admitted.requeue;
                self.lose_run(job, node, cause, requeue);
            }
            // Nothing ran, so trying again is safe even with --no-requeue.
            Some(Trouble::NodeUnfit(cause)) => self.node_failed_under(job, node, cause, true),
            Some(
                Trouble::LaunchFailed(_)
                | Trouble::HookFailed(_)
                | Trouble::OutOfMemory(_)
                | Trouble::StepOutOfMemory(_),
            ) => self.stop(job, outcome, false),
            None => {
                outcome.ending = if end.exit.is_success() {
                    Ending::Completed
                } else {
                    Ending::Failed
                };
                let exits_with =
                    |codes: &[u8]| end.exit.signal == 0 && codes.contains(&end.exit.code);
                let is_held = exits_with(&self.policy.requeue_hold_exit_codes);
                let requeue = is_held || exits_with(&self.policy.requeue_exit_codes);
                if is_held {
                    job.edit().hold.get_or_insert(Hold::SpecialExit);
                }
                self.stop(job, outcome, requeue);
            }
        }
    }

    /// A step has found its job over its memory limit. If the script or srun has ended first, that
    /// was the cause, and the job's outcome is corrected.
    pub(crate) fn ran_out_of_memory(&mut self, id: JobId, end: &StepEnd) {
        let Some(Trouble::OutOfMemory(cause)) = &end.trouble else {
            return;
        };
        let Some(mut job) = self.records.jobs.get(&id).cloned() else {
            return;
        };
        let out_of_memory = Outcome {
            ending: Ending::OutOfMemory,
            exit: end.exit,
            at: end.at,
            explanation: Some(cause.clone()),
        };
        match &mut job.edit().state {
            JobState::Running { .. } => self.stop(job, out_of_memory, false),
            JobState::Completing { outcome, .. }
                if matches!(outcome.ending, Ending::Completed | Ending::Failed) =>
            {
                *outcome = Outcome {
                    at: outcome.at,
                    ..out_of_memory
                };
                self.put(job);
            }
            _ => {}
        }
    }

    /// The node failed under a job that may have written output, which its next run must keep.
    fn lose_run(&mut self, mut job: Shared<Job>, node: &str, cause: &str, requeue: bool) {
        // A crontab's next run is no rerun.
        job.edit().follows_lost_run = job.request.cron.is_none();
        self.node_failed_under(job, node, cause, requeue);
    }

    /// Ends the job as NODE_FAIL. One that has been requeued too often is held as well.
    pub(crate) fn node_failed_under(
        &mut self,
        mut job: Shared<Job>,
        node: &str,
        cause: &str,
        requeue: bool,
    ) {
        // The job of a crontab's entry waits for its next time instead.
        let requeue = requeue && job.request.cron.is_none();
        if requeue && job.attempt >= self.policy.requeues_before_hold {
            job.edit().hold.get_or_insert(Hold::LaunchFailed);
        }
        let ending = Ending::NodeFailed {
            node: node.to_owned(),
        };
        let outcome = Outcome::explained(ending, self.now, cause);
        self.stop(job, outcome, requeue);
    }

    /// One of the job's nodes is out of service. If its agent cannot be asked, the steps there are
    /// given up for lost.
    pub(crate) fn lose_job_on(&mut self, id: JobId, node: &str, cause: &str) {
        let Some(job) = self.records.jobs.get(&id).cloned() else {
            return;
        };
        let attempt = job.current_attempt();
        if let JobState::Running { run } = &job.state
            && let nodes = &run.allocation.nodes
            && let Some(position) = nodes.iter().position(|share| share.node == node)
        {
            let is_batch_host =
                job.runs_script() && run.batch_share().is_some_and(|share| share.node == node);
            if job.request.survives_node_failure && nodes.len() > 1 && !is_batch_host {
                self.shrink(id, &IndexSet::from_iter([position as u32]));
            } else {
                let requeue = job.can_be_requeued();
                self.lose_run(job.clone(), node, cause, requeue);
            }
        }
        let is_connected = self.nodes.is_up(node);
        let ending = Ending::NodeFailed {
            node: node.to_owned(),
        };
        for step in self.steps_running_on(attempt, node) {
            if !self
                .records
                .step(step)
                .is_some_and(|step| step.survives_node_failure())
            {
                self.end_step(step, &ending);
            }
            if !is_connected {
                self.lose_step(step, node, cause);
            }
        }
        if !is_connected {
            self.lose_hooks_on(attempt, node, cause);
        }
    }

    /// srun or salloc gives its allocation back.
    pub fn finish(&mut self, caller: &Caller, id: JobId, exit: ExitStatus) -> Result<(), Refusal> {
        let job = self
            .records
            .jobs
            .get(&id)
            .cloned()
            .ok_or(Fault::INVALID_JOB)?;
        authorize(caller, Operation::UseJob(&job))?;
        if job.request.batch().is_some() {
            return Err(Fault::DISABLED.because("a batch job ends with its script"));
        }
        let ending = if job.is_pending() {
            Ending::Cancelled {
                by: Some(caller.uid),
            }
        } else if exit.is_success() {
            Ending::Completed
        } else {
            Ending::Failed
        };
        let outcome = Outcome {
            exit,
            ..Outcome::new(ending, self.now)
        };
        self.stop(job, outcome, false);
        Ok(())
    }

    /// The srun or salloc that made the job has gone without giving it back.
    pub fn abandon(&mut self, id: JobId) {
        let Some(job) = self.records.jobs.get(&id).cloned() else {
            return;
        };
        let cause = "the srun or salloc that it belonged to went away";
        let outcome = Outcome::explained(Ending::Cancelled { by: None }, self.now, cause);
        self.stop(job, outcome, false);
    }
}
