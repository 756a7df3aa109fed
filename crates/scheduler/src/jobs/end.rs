//! How a job ends: its outcome is decided, its steps are told to end, and once they have it is ended or requeued.

use slalom_model::{
    Ending, ExitStatus, Fault, Hold, Hook, Job, JobId, JobState, MailEvents, Outcome,
    PendingReason, Refusal, Shared, StepEnd, Trouble,
};

use crate::{Caller, Operation, Scheduler, authorize};

impl Scheduler {
    /// A running job keeps each node until that confirms that its processes are gone.
    pub(crate) fn stop(&mut self, mut job: Shared<Job>, outcome: Outcome, requeue: bool) {
        // However a job exits in its grace time, it has been preempted.
        let has_exited = matches!(outcome.ending, Ending::Completed | Ending::Failed);
        let preempted = job
            .run()
            .filter(|_| has_exited)
            .and_then(|run| crate::preemption::as_victim(run, &outcome));
        let (outcome, requeue) = preempted.unwrap_or((outcome, requeue));
        let (id, attempt, ending) = (job.id, job.current_attempt(), outcome.ending.clone());
        match job.state.clone() {
            JobState::Pending { .. } => self.end(job, JobState::Ended { run: None, outcome }),
            JobState::Running { mut run } => {
                self.set_clocks_stopped(attempt, &mut run, false);
                let steps: Vec<_> = self
                    .view
                    .hooks_of(attempt)
                    .chain(self.view.steps_of(attempt))
                    .map(|step| step.key)
                    .collect();
                job.edit().state = JobState::Completing {
                    run,
                    outcome,
                    requeue,
                };
                let has_epilogs = self.has_epilog(&job, Hook::Epilog)
                    || self.has_epilog(&job, Hook::EpilogSlurmctld);
                if steps.is_empty() && !has_epilogs {
                    return self.clear(job);
                }
                self.put(job);
                steps
                    .into_iter()
                    .for_each(|key| self.end_step(key, &ending));
                self.start_controller_epilog_if_due(attempt);
                self.advance_completion(id);
            }
            JobState::Completing { .. } | JobState::Ended { .. } => {}
        }
    }

    /// Nothing of a completing job is left on any node.
    pub(super) fn clear(&mut self, mut job: Shared<Job>) {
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
        let ended = JobState::Ended {
            run: Some(run),
            outcome,
        };
        if !requeue {
            return self.end(job, ended);
        }
        job.edit().state = ended;
        self.batch.finished.push(job.clone());
        self.wait_again(job);
    }

    fn end(&mut self, mut job: Shared<Job>, state: JobState) {
        job.edit().state = state;
        if self.recur(&job) {
            return;
        }
        self.put(job.clone());
        self.mail_end(&job);
    }

    /// The next attempt of a job whose last has ended.
    pub(crate) fn wait_again(&mut self, mut job: Shared<Job>) {
        let attempt = self.next_attempt(&job);
        let was_lost = job
            .outcome()
            .is_some_and(|outcome| matches!(outcome.ending, Ending::NodeFailed { .. }));
        let next = job.edit();
        next.attempt = attempt;
        // As in Slurm, any other requeue starts the output files afresh.
        next.follows_lost_run &= was_lost;
        // What it depends on is judged anew, since that may have been requeued too.
        next.awaited
            .conditions
            .iter_mut()
            .for_each(|awaited| awaited.failed = false);
        next.state = JobState::Pending {
            reason: PendingReason::None,
            expected_start: None,
        };
        (next.submitted_at, next.eligible_at) = (self.now, None);
        self.mail(&job, MailEvents::REQUEUE);
        self.put_pending(job);
    }

    /// The batch script has ended of its own accord.
    pub(crate) fn script_ended(
        &mut self,
        mut job: Shared<Job>,
        node: &str,
        end: &StepEnd,
        mut outcome: Outcome,
    ) {
        if !matches!(job.state, JobState::Running { .. }) {
            return;
        }
        let may_requeue = job.spec.requeue == Some(true);
        let exits_with = |codes: &[u8]| end.exit.signal == 0 && codes.contains(&end.exit.code);
        let requeue = match &end.trouble {
            Some(Trouble::Lost(cause)) => return self.lose_run(job, node, cause, may_requeue),
            // Nothing ran, so trying again is safe even with --no-requeue.
            Some(Trouble::NodeUnfit(cause)) => {
                return self.node_failed_under(job, node, cause, true);
            }
            Some(Trouble::LaunchFailed(_) | Trouble::HookFailed(_)) => false,
            Some(Trouble::OutOfMemory(_) | Trouble::StepOutOfMemory(_)) => false,
            None => {
                outcome.ending = if end.exit.is_success() {
                    Ending::Completed
                } else {
                    Ending::Failed
                };
                let holds = exits_with(&self.policy.requeue_hold_exit_codes);
                if holds {
                    job.edit().hold.get_or_insert(Hold::Requeued);
                }
                holds || exits_with(&self.policy.requeue_exit_codes)
            }
        };
        self.stop(job, outcome, requeue);
    }

    /// A step has found its job over its memory limit. If the script or srun has ended first, this is why.
    pub(crate) fn ran_out_of_memory(&mut self, id: JobId, end: &StepEnd) {
        let (Some(mut job), Some(Trouble::OutOfMemory(cause))) =
            (self.view.jobs.get(&id).cloned(), &end.trouble)
        else {
            return;
        };
        let found = Outcome {
            ending: Ending::OutOfMemory,
            exit: end.exit,
            at: end.at,
            explanation: Some(cause.clone()),
        };
        match &mut job.edit().state {
            JobState::Running { .. } => self.stop(job, found, false),
            JobState::Completing { outcome, .. }
                if matches!(outcome.ending, Ending::Completed | Ending::Failed) =>
            {
                *outcome = Outcome {
                    at: outcome.at,
                    ..found
                };
                self.put(job);
            }
            _ => {}
        }
    }

    /// The node failed under a job that may have written output, which its next run must keep.
    fn lose_run(&mut self, mut job: Shared<Job>, node: &str, cause: &str, requeue: bool) {
        // A crontab's next run is no rerun.
        job.edit().follows_lost_run = job.spec.cron.is_none();
        self.node_failed_under(job, node, cause, requeue);
    }

    pub(crate) fn node_failed_under(
        &mut self,
        mut job: Shared<Job>,
        node: &str,
        cause: &str,
        requeue: bool,
    ) {
        // An entry of a crontab waits for its next time instead.
        let requeue = requeue && job.spec.cron.is_none();
        if requeue && job.attempt >= self.policy.requeues_before_hold {
            job.edit().hold.get_or_insert(Hold::LaunchFailed);
        }
        let outcome = Outcome::new(
            Ending::NodeFailed {
                node: node.to_owned(),
            },
            self.now,
        );
        self.stop(
            job,
            Outcome {
                explanation: Some(cause.to_owned()),
                ..outcome
            },
            requeue,
        );
    }

    /// One of the job's nodes is out of service. If its agent cannot be asked, the steps there are given up for lost.
    pub(crate) fn lose_job_on(&mut self, id: JobId, node: &str, cause: &str) {
        let Some(job) = self.view.jobs.get(&id).cloned() else {
            return;
        };
        if let JobState::Running { run } = &job.state {
            let is_batch = job.spec.batch().is_some();
            let is_vital = run.allocation.nodes.len() == 1
                || (job.runs_script() && run.allocation.nodes[0].node == node);
            if is_vital || !job.spec.survives_node_failure {
                self.lose_run(
                    job.clone(),
                    node,
                    cause,
                    is_batch && job.spec.requeue == Some(true),
                );
            }
        }
        let ending = Ending::NodeFailed {
            node: node.to_owned(),
        };
        for key in self.steps_running_on(job.current_attempt(), node) {
            self.end_step(key, &ending);
            if !self.inventory.is_up(node) {
                self.lose_step(key, node, cause);
            }
        }
        if !self.inventory.is_up(node) {
            self.lose_hooks_on(job.current_attempt(), node, cause);
        }
    }

    /// srun or salloc gives its allocation back.
    pub fn finish(&mut self, caller: &Caller, id: JobId, exit: ExitStatus) -> Result<(), Refusal> {
        let job = self.view.jobs.get(&id).cloned().ok_or(Fault::INVALID_JOB)?;
        authorize(caller, Operation::UseJob(&job))?;
        let ending = match job.state {
            _ if job.spec.batch().is_some() => {
                return Err(Fault::DISABLED.because("a batch job ends with its script"));
            }
            JobState::Pending { .. } => Ending::Cancelled {
                by: Some(caller.uid),
            },
            _ if exit.is_success() => Ending::Completed,
            _ => Ending::Failed,
        };
        self.stop(
            job,
            Outcome {
                exit,
                ..Outcome::new(ending, self.now)
            },
            false,
        );
        Ok(())
    }

    /// The command that made an attended job has gone without giving it back.
    pub fn abandon(&mut self, id: JobId) {
        if let Some(job) = self.view.jobs.get(&id).cloned() {
            let explanation = Some("the srun or salloc that it belonged to went away".to_owned());
            self.stop(
                job,
                Outcome {
                    explanation,
                    ..Outcome::new(Ending::Cancelled { by: None }, self.now)
                },
                false,
            );
        }
    }
}
