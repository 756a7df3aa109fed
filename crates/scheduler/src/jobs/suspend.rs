//! Stops and continues a job's processes. The clocks of the job and of its steps stand still
//! meanwhile.
//!
//! An administrator suspends and resumes a job by hand. A job that is suspended for a more urgent
//! one is *displaced*, and resumes by itself once its CPUs are free.

use slalom_model::{
    Attempt, Fault, Job, JobId, JobState, Order, Period, Preemption, Refusal, Run, Shared,
};

use crate::Scheduler;
use crate::cluster::ClusterView;
use crate::preemption::{outranks, tier_of_run};

/// The run of a job that can be suspended or resumed.
fn current_run(job: &Job) -> Result<Run, Refusal> {
    match &job.state {
        JobState::Running { run } => Ok(Run::clone(run)),
        JobState::Pending { .. } => Err(Fault::JOB_PENDING.into()),
        JobState::Completing { .. } | JobState::Ended { .. } => Err(Fault::ALREADY_DONE.into()),
    }
}

/// The displaced components of the job, if all of them can go on.
pub(crate) fn ready_to_resume(cluster: &ClusterView, id: JobId) -> Option<Vec<Shared<Job>>> {
    let mut components = cluster
        .records
        .running_components(&cluster.records.jobs[&id]);
    components.retain(|job| job.run().is_some_and(Run::is_displaced));
    if components.is_empty() || components.iter().any(|job| has_cpus_taken(cluster, job)) {
        return None;
    }
    Some(components)
}

/// Whether another job keeps this displaced one off its CPUs.
fn has_cpus_taken(cluster: &ClusterView, job: &Job) -> bool {
    let Some(run) = job.run() else {
        return false;
    };
    for (node, share) in cluster.shares_by_node(&run.allocation) {
        for ((_, other), holding) in &cluster.nodes.get(node).jobs {
            let has_same_cpus = !holding.share().cpus.intersection(&share.cpus).is_empty();
            let other = &cluster.records.jobs[other];
            if holding.holds_cpus && has_same_cpus && keeps_off(cluster, other, job) {
                return true;
            }
        }
    }
    false
}

/// For two jobs that have a CPU in common: whether `other` keeps `displaced` from resuming.
fn keeps_off(cluster: &ClusterView, other: &Job, displaced: &Job) -> bool {
    let (Some(other_run), Some(run)) = (other.run(), displaced.run()) else {
        return false;
    };
    let may_share = run.jobs_per_cpu.min(other_run.jobs_per_cpu) > 1
        && run.allocation.partition == other_run.allocation.partition
        && !outranks(cluster, other, tier_of_run(cluster, other_run), displaced);
    // Of two that are displaced, the one that started later goes on first.
    let is_no_later =
        (other_run.started_at, other.leader()) <= (run.started_at, displaced.leader());
    let waits_its_turn =
        other_run.is_displaced() && other_run.suspended_since.is_some() && is_no_later;
    !may_share && !waits_its_turn
}

impl Scheduler {
    /// `scontrol suspend`. As in Slurm, others may have the job's CPUs meanwhile, and it shares
    /// them if they still do when it resumes.
    pub(super) fn suspend(&mut self, job: Shared<Job>) -> Result<(), Refusal> {
        let mut run = current_run(&job)?;
        // It is suspended already.
        if !run.holds_cpus() {
            return Ok(());
        }
        // From now on it waits for the administrator, not for the job that displaced it.
        if run.is_displaced() {
            run.preemption = None;
        }
        run.has_lent_cpus = true;
        self.set_suspended(job, run, true);
        Ok(())
    }

    /// `scontrol resume`.
    pub(super) fn resume(&mut self, job: Shared<Job>) -> Result<(), Refusal> {
        let mut run = current_run(&job)?;
        if run.is_displaced() {
            let cause = "it was preempted, and resumes by itself when its CPUs are free";
            return Err(Fault::DISABLED.because(cause));
        }
        if run.holds_cpus() {
            return Err(Fault::JOB_NOT_SUSPENDED.into());
        }
        run.has_lent_cpus = true;
        self.set_suspended(job, run, false);
        Ok(())
    }

    /// Suspends a job for a more urgent one. One that is displaced already then waits for both.
    pub(crate) fn displace(&mut self, id: JobId, mut preemption: Preemption) {
        let job = self.records.jobs[&id].clone();
        let Ok(mut run) = current_run(&job) else {
            return;
        };
        if let Some(earlier) = run.preemption {
            preemption.until = match (preemption.until, earlier.until) {
                (Some(one), Some(other)) => Some(one.max(other)),
                _ => None,
            };
        }
        run.preemption = Some(preemption);
        self.set_suspended(job, run, true);
    }

    /// Call this after the pass, so that the next urgent job takes over without waking them.
    pub(crate) fn resume_displaced(&mut self) {
        for id in self.index.displaced.clone() {
            for job in ready_to_resume(&self.cluster(), id).unwrap_or_default() {
                if let Ok(mut run) = current_run(&job) {
                    run.preemption = None;
                    self.set_suspended(job, run, false);
                }
            }
        }
    }

    /// Gives the job this run, and tells its nodes if it is to stop or to go on.
    fn set_suspended(&mut self, job: Shared<Job>, mut run: Run, suspended: bool) {
        let attempt = job.current_attempt();
        if run.suspended_since.is_some() != suspended {
            self.set_clocks_stopped(attempt, &mut run, suspended);
            if !suspended {
                run.resumed_at = Some(self.now);
            }
            let steps: Vec<_> = self.records.steps_of(attempt).cloned().collect();
            for step in steps {
                let order = Order::Suspend {
                    step: step.key,
                    suspended,
                };
                self.order_step(&step, &order);
            }
        }
        self.put_running(job, run);
    }

    /// Stops or restarts the clock of `run`, and those of the job's steps.
    pub(super) fn set_clocks_stopped(&mut self, attempt: Attempt, run: &mut Run, stopped: bool) {
        let stopped_seconds = match (run.suspended_since, stopped) {
            (Some(_), true) | (None, false) => return,
            (Some(since), false) => self.now.seconds() - since.seconds(),
            (None, true) => 0,
        };
        if let Some(start) = run.suspended_since
            && run.suspensions.len() < Run::MAX_SUSPENSIONS
        {
            run.suspensions.push(Period {
                start,
                end: self.now,
            });
        }
        run.suspended_seconds += stopped_seconds;
        run.suspended_since = stopped.then_some(self.now);
        // No step starts in a suspended job, so each has been stopped for as long as the job.
        let steps: Vec<_> = self.records.steps_of(attempt).cloned().collect();
        for mut step in steps {
            let changed = step.edit();
            changed.suspended_seconds += stopped_seconds;
            changed.suspended_since = run.suspended_since;
            self.put_step(step);
        }
    }
}
