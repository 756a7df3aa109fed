//! The scheduling policies, which say which jobs may overtake which.
//!
//! To add one, add a name to `slalom_config::Strategy`, and an implementation here.

use slalom_config::{Policy, Strategy};
use slalom_model::{Job, JobId, Timestamp};

use crate::cluster::ClusterView;

/// Where the policies differ. The defaults are those of EASY backfill.
pub(crate) trait SchedulingPolicy {
    /// Whether a job may use nodes that a job ahead of it could use, if it delays no plan.
    fn backfills(&self) -> bool {
        true
    }

    /// How many waiting jobs hold plans, which no job behind them may delay.
    fn planned_jobs(&self, _settings: &Policy) -> u32 {
        1
    }

    /// Whether nodes may be kept idle for this job. If not, the next one is planned for instead.
    fn deserves_plan(&self, _cluster: &ClusterView, _job: JobId) -> bool {
        true
    }

    /// Whether it uses [`Self::priority_bonus`] and [`Self::promised_start`]. Then the order of the
    /// queue changes with time, and jobs that ask for the same may fare differently.
    fn reorders_queue(&self) -> bool {
        false
    }

    /// Points that are added to the job's priority.
    fn priority_bonus(&self, _job: &Job, _now: Timestamp) -> i64 {
        0
    }

    /// A start for the job that has waited longest, which even jobs ahead of it may not delay.
    fn promised_start(&self, _oldest: &Job, _now: Timestamp) -> Option<Timestamp> {
        None
    }
}

/// First come, first served: a job may use only nodes that no job ahead of it could use.
struct Fcfs;

impl SchedulingPolicy for Fcfs {
    fn backfills(&self) -> bool {
        false
    }
}

/// A job may start if it does not delay the first job that waits.
struct Easy;

impl SchedulingPolicy for Easy {}

/// Conservative backfill: a job may start if it delays none of the first `bf_max_job_test` jobs
/// that wait.
struct Slurm;

impl SchedulingPolicy for Slurm {
    fn planned_jobs(&self, settings: &Policy) -> u32 {
        settings.planned_jobs
    }
}

impl<'a> ClusterView<'a> {
    pub fn scheduling_policy(&self) -> &'a dyn SchedulingPolicy {
        match self.policy.strategy {
            Strategy::Fcfs => &Fcfs,
            Strategy::Easy => &Easy,
            Strategy::Slurm => &Slurm,
            Strategy::Adaptive => &self.records.run_history,
        }
    }
}
