//! Preemption: which jobs may be made to give way to which, and how they do.
//!
//! What is being done to a victim is in its record, so a restart neither forgets it nor picks another. Victims that
//! must end are told first, and the room is earmarked until they have gone. Those to be suspended run until the start.

mod claims;
mod search;
mod victims;

pub(crate) use claims::Earmarks;
pub(crate) use search::Choice;
use slalom_config::PreemptBasis;
use slalom_model::accounting::{Qos, QosPreemption};
use slalom_model::{
    Ending, Job, JobId, JobState, Outcome, PreemptMode, Preemption, Reach, Run, Shared, Signal,
    Timestamp,
};
pub(crate) use victims::{Candidates, Victim};

use crate::Scheduler;

/// When a job will be ended whatever its time limit, and even if it is suspended.
pub(crate) fn cut_off_time(run: &Run) -> Option<Timestamp> {
    run.grace_ends_at()
        .into_iter()
        .chain(run.reservation_ends_at)
        .min()
}

/// The outcome of a job that ends as a victim, and whether it is to be requeued.
pub(crate) fn as_victim(run: &Run, outcome: &Outcome) -> Option<(Outcome, bool)> {
    let preemption = run
        .preemption
        .filter(|own| own.mode != PreemptMode::Suspend)?;
    let explanation = Some(format!("it made way for job {}", preemption.by));
    Some((
        Outcome {
            ending: Ending::Preempted,
            explanation,
            ..*outcome
        },
        preemption.mode == PreemptMode::Requeue,
    ))
}

impl Scheduler {
    fn deciding_qos(&self, job: &Job) -> Option<&Qos> {
        self.cluster()
            .qos_of(job)
            .filter(|_| self.policy.preemption.basis == Some(PreemptBasis::Qos))
    }

    /// Of the partition that it runs in.
    pub(crate) fn tier_of_run(&self, run: &Run) -> u16 {
        self.partition(&run.allocation.partition)
            .map_or(u16::MAX, |partition| partition.priority_tier)
    }

    /// Whether a job, in a partition of that tier, has the right to preempt the other.
    pub(crate) fn outranks(&self, job: &Job, tier: u16, other: &Job) -> bool {
        match self.policy.preemption.basis {
            None => false,
            Some(PreemptBasis::PartitionTier) => {
                tier > other
                    .run()
                    .map_or_else(|| self.tier_of(other), |run| self.tier_of_run(run))
            }
            Some(PreemptBasis::Qos) => self
                .cluster()
                .qos_of(job)
                .zip(other.admitted().qos.as_ref())
                .is_some_and(|(own, theirs)| match own.name == *theirs {
                    true => {
                        self.preempts_within(own) && self.priority_of(job) > self.priority_of(other)
                    }
                    false => own.preempts.contains(theirs),
                }),
        }
    }

    fn preempts_within(&self, qos: &Qos) -> bool {
        self.policy.preemption.within_qos || qos.preempt_mode.contains(&QosPreemption::Within)
    }

    /// All that [`Self::outranks`] minds of the job, besides its tier.
    pub(crate) fn rights_of(&self, job: &Job) -> Option<(u32, Option<i64>)> {
        self.deciding_qos(job).map(|qos| {
            (
                qos.id,
                self.preempts_within(qos).then(|| self.priority_of(job)),
            )
        })
    }

    /// A cheap test, which most jobs fail.
    pub(crate) fn may_preempt(&self, job: &Job, tier: u16) -> bool {
        let rules = &self.policy.preemption;
        match rules.basis {
            None => false,
            Some(PreemptBasis::PartitionTier) => (self.view.partitions.iter()).any(|lower| {
                lower.priority_tier < tier
                    && lower.preempt_mode.unwrap_or(rules.mode) != PreemptMode::Off
            }),
            Some(PreemptBasis::Qos) => self
                .cluster()
                .qos_of(job)
                .is_some_and(|own| !own.preempts.is_empty() || self.preempts_within(own)),
        }
    }

    fn preempt_mode(&self, job: &Job, run: &Run) -> PreemptMode {
        let own = match self.deciding_qos(job) {
            Some(qos) => qos.preempt_mode.iter().find_map(|word| match word {
                QosPreemption::Cancel => Some(PreemptMode::Cancel),
                QosPreemption::Requeue => Some(PreemptMode::Requeue),
                QosPreemption::Suspend => Some(PreemptMode::Suspend),
                QosPreemption::Gang | QosPreemption::Within => None,
            }),
            None => self
                .partition(&run.allocation.partition)
                .and_then(|partition| partition.preempt_mode),
        };
        match own.unwrap_or(self.policy.preemption.mode) {
            PreemptMode::Requeue
                if job.spec.batch().is_none() || job.spec.requeue != Some(true) =>
            {
                PreemptMode::Cancel
            }
            mode => mode,
        }
    }

    /// When the job will have run for PreemptExemptTime. Before that it can only be suspended.
    fn exempt_until(&self, job: &Job, run: &Run) -> Timestamp {
        let own = self
            .cluster()
            .qos_of(job)
            .and_then(|qos| qos.preempt_exempt_seconds);
        let seconds = i64::from(own.unwrap_or(self.policy.preemption.exempt_seconds));
        if run.suspended_since.is_some() && run.elapsed_seconds(self.now) < seconds {
            return Timestamp::NEVER;
        }
        run.started_at.plus_seconds(seconds + run.suspended_seconds)
    }

    fn grace_seconds(&self, job: &Job, run: &Run) -> u32 {
        let of_partition = || {
            self.partition(&run.allocation.partition)
                .map_or(0, |partition| partition.grace_seconds)
        };
        self.deciding_qos(job)
            .map_or_else(of_partition, |qos| qos.grace_seconds)
    }

    /// Ends the victim, or warns its tasks that its grace time has begun.
    pub(crate) fn evict(&mut self, victim: &Victim, by: JobId) {
        let grace = victim
            .parts
            .iter()
            .filter_map(|part| Some(self.grace_seconds(part, part.run()?)))
            .max()
            .unwrap_or(0);
        let until = Some(self.now.plus_seconds(grace.into()));
        for part in &victim.parts {
            let mut job = self.view.jobs[&part.id].clone();
            let JobState::Running { run } = &mut job.edit().state else {
                continue;
            };
            // One that was displaced stays suspended, and no longer waits for its CPUs.
            run.has_lent_cpus |= run.is_displaced();
            run.preemption = Some(Preemption {
                mode: victim.mode,
                by,
                at: self.now,
                until,
            });
            let is_awake = run.suspended_since.is_none();
            let sends_warning = self.policy.preemption.sends_user_signal
                && part.spec.warning.is_some()
                && !run.warned;
            run.warned |= sends_warning;
            self.put(job.clone());
            if sends_warning {
                self.send_warning(&job);
            }
            if !self.cut_off_if_due(&job) && is_awake && !sends_warning {
                self.signal_job(&job, None, Signal::CONT, Reach::Steps);
                self.signal_job(&job, None, Signal::TERM, Reach::Steps);
            }
        }
    }

    /// Ends a job whose grace time or reservation is over.
    pub(crate) fn cut_off_if_due(&mut self, job: &Shared<Job>) -> bool {
        let JobState::Running { run } = &job.state else {
            return false;
        };
        if cut_off_time(run).is_none_or(|at| at > self.now) {
            return false;
        }
        let explanation = job
            .admitted()
            .reservation
            .as_ref()
            .map(|name| format!("its reservation {name:?} was over"));
        let outcome = Outcome {
            explanation,
            ..Outcome::new(Ending::TimedOut, self.now)
        };
        let (outcome, requeue) = as_victim(run, &outcome).unwrap_or((outcome, false));
        self.stop(job.clone(), outcome, requeue);
        true
    }
}
