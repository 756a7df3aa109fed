//! Stops and continues a job's processes, for an administrator or for a more urgent job.
//!
//! The clocks of the job and of its steps stand still meanwhile.

use slalom_model::{
    Attempt, Fault, Job, JobId, JobState, Order, Preemption, Refusal, Run, Shared, Timestamp,
};

use crate::Scheduler;
use crate::preemption::{outranks, tier_of_run};

impl Scheduler {
    /// Stops or restarts the clock of `run`, and those of the job's steps.
    pub(crate) fn set_clocks_stopped(&mut self, attempt: Attempt, run: &mut Run, stopped: bool) {
        if run.suspended_since.is_some() == stopped {
            return;
        }
        let seconds = run
            .suspended_since
            .map_or(0, |since| self.now.seconds() - since.seconds());
        run.suspended_seconds += seconds;
        run.suspended_since = stopped.then_some(self.now);
        // No step starts in a suspended job, so each has been stopped for as long as the job.
        for mut step in self.records.steps_of(attempt).cloned().collect::<Vec<_>>() {
            let changed = step.edit();
            changed.suspended_seconds += seconds;
            changed.suspended_since = run.suspended_since;
            self.put_step(step);
        }
    }

    fn set_suspended(&mut self, mut job: Shared<Job>, mut run: Run, suspended: bool) {
        if run.suspended_since.is_some() != suspended {
            self.set_clocks_stopped(job.current_attempt(), &mut run, suspended);
            for step in self
                .records
                .steps_of(job.current_attempt())
                .cloned()
                .collect::<Vec<_>>()
            {
                self.order_step(
                    &step,
                    &Order::Suspend {
                        step: step.key,
                        suspended,
                    },
                );
            }
        }
        job.edit().state = JobState::Running { run: run.into() };
        self.put(job);
    }

    /// As in Slurm, others may have the job's CPUs meanwhile, and it shares them if they still do when it resumes.
    pub(crate) fn suspend(&mut self, job: Shared<Job>, suspended: bool) -> Result<(), Refusal> {
        let mut run = match &job.state {
            JobState::Running { run } => Run::clone(run),
            JobState::Pending { .. } => return Err(Fault::JOB_PENDING.into()),
            JobState::Completing { .. } | JobState::Ended { .. } => {
                return Err(Fault::ALREADY_DONE.into());
            }
        };
        match (run.holds_cpus(), suspended) {
            (false, true) => return Err(Fault::JOB_NOT_RUNNING.because("it is suspended already")),
            (true, false) if run.is_displaced() => {
                return Err(Fault::DISABLED
                    .because("it was preempted, and resumes by itself when its CPUs are free"));
            }
            (true, false) => return Err(Fault::JOB_NOT_SUSPENDED.into()),
            _ => {}
        }
        (run.preemption, run.has_lent_cpus) =
            (run.preemption.filter(|_| !run.is_displaced()), true);
        self.set_suspended(job, run, suspended);
        Ok(())
    }

    /// One that is displaced already now waits for both.
    pub(crate) fn displace(&mut self, id: JobId, preemption: Preemption) {
        let job = self.records.jobs[&id].clone();
        let JobState::Running { run } = &job.state else {
            return;
        };
        let earlier = run.preemption.map_or(preemption.until, |own| own.until);
        let until = preemption
            .until
            .zip(earlier)
            .map(|(one, other)| one.max(other));
        let run = Run {
            preemption: Some(Preemption {
                until,
                ..preemption
            }),
            ..Run::clone(run)
        };
        self.set_suspended(job, run, true);
    }

    /// Whether another job has its CPUs, other than by sharing them. Of two that are displaced, the later goes on first.
    fn is_kept_off(&self, job: &Job, run: &Run) -> bool {
        let age = |job: &Job, run: &Run| -> (Timestamp, JobId) { (run.started_at, job.leader()) };
        let cluster = self.cluster();
        let keeps_off = |other: &Job, theirs: &Run| {
            let shares = run.jobs_per_cpu.min(theirs.jobs_per_cpu) > 1
                && run.allocation.partition == theirs.allocation.partition
                && !outranks(&cluster, other, tier_of_run(&cluster, theirs), job);
            let waits_behind = theirs.is_displaced()
                && theirs.suspended_since.is_some()
                && age(other, theirs) <= age(job, run);
            !shares && !waits_behind
        };
        run.allocation.nodes.iter().any(|share| {
            let holdings = self
                .nodes
                .find(&share.node)
                .into_iter()
                .flat_map(|index| &self.nodes.get(index).jobs);
            let on_its_cpus = holdings.filter(|(_, own)| {
                own.holds_cpus && !own.share().cpus.intersection(&share.cpus).is_empty()
            });
            on_its_cpus
                .map(|((_, id), _)| &self.records.jobs[id])
                .any(|other| other.run().is_some_and(|run| keeps_off(other, run)))
        })
    }

    /// The displaced parts of the job, if all can go on.
    pub(crate) fn ready_to_resume(&self, id: JobId) -> Option<Vec<Shared<Job>>> {
        let mut parts = self.records.running_components(&self.records.jobs[&id]);
        parts.retain(|part| part.run().is_some_and(Run::is_displaced));
        let is_ready =
            |part: &Shared<Job>| part.run().is_some_and(|run| !self.is_kept_off(part, run));
        (!parts.is_empty() && parts.iter().all(is_ready)).then_some(parts)
    }

    /// After the pass, so that the next urgent job takes over without waking them.
    pub(crate) fn resume_displaced(&mut self) {
        for id in self.index.displaced.clone() {
            for part in self.ready_to_resume(id).unwrap_or_default() {
                if let Some(run) = part.run().cloned() {
                    self.set_suspended(
                        part,
                        Run {
                            preemption: None,
                            ..run
                        },
                        false,
                    );
                }
            }
        }
    }
}
