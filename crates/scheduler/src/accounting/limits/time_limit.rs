//! How long a job's partition, QOS and associations let it run.

use slalom_model::accounting::{Measure, QosFlag};
use slalom_model::{Job, Partition, TimeLimit};

use super::wanted::amount_of;
use crate::cluster::ClusterView;

impl ClusterView<'_> {
    /// The partition's MaxTime, unless the job's QOS lifts that.
    pub(crate) fn max_time_in(&self, job: &Job, partition: &Partition) -> TimeLimit {
        // The default directory has no such QOS, which spares most clusters the look-up.
        if self.accounting().is_directory_stored
            && let Some(qos) = self.qos_of(job)
            && qos.has(QosFlag::PartitionTimeLimit)
        {
            return TimeLimit::Unlimited;
        }
        partition.max_time
    }

    /// What the job gets if it names no time limit, and what a longer one is cut to if it has
    /// `--time-min`.
    pub(crate) fn longest_time(&self, job: &Job, partition: &Partition) -> TimeLimit {
        match self.minutes_allowed_by_limits(job, &partition.name) {
            Some(minutes) => TimeLimit::Minutes(minutes.clamp(1, u32::MAX.into()) as u32)
                .min(self.max_time_in(job, partition)),
            None if job.request.time_limit.is_none() => partition.max_time,
            None => self.max_time_in(job, partition),
        }
    }

    /// `None` if no limit bounds the job's time.
    ///
    /// Limits that it shares with other jobs count only if the job names no time limit of its own.
    fn minutes_allowed_by_limits(&self, job: &Job, partition: &str) -> Option<u64> {
        if !self.policy.enforce.limits {
            return None;
        }
        let association = self.job_association(job, partition);
        let amounts = self.amounts_in(partition, &job.admitted.totals, job);
        let names_no_time = job.request.time_limit.is_none();
        let mut allowed = Vec::new();
        for limit in association.limits() {
            let resource_minutes = match (limit.budget(), limit.kind.measure()) {
                (None, Measure::Wall | Measure::Minutes) => limit.value,
                (None, Measure::MinutesLeft) if names_no_time => {
                    (limit.value as f64 / association.usage_factor().max(1.0)) as u64
                }
                (Some(payer), _) if names_no_time && self.policy.enforce.safe => {
                    (limit.value as f64 - self.minutes_used(payer, limit.resource)) as u64
                }
                _ => continue,
            };
            allowed.extend(resource_minutes.checked_div(amount_of(&amounts, limit.resource)));
        }
        allowed.into_iter().min()
    }
}
