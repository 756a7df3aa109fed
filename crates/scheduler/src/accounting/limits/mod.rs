//! Whether starting a job would exceed a limit of its associations or its QOS.
//!
//! A job is checked twice: by its request before it is placed, and by what it would really be
//! given, which can be more, just before it starts. This file has the questions that a scheduling
//! pass asks.
//!
//! - `in_force.rs`: which limits apply to a job.
//! - `wanted.rs`: what the job would take.
//! - `compare.rs`: one against the other, given what other jobs hold and have used.
//! - `time_limit.rs`: how long those limits let a job run.
//! - `explain.rs`: an exceeded limit, as a sentence.

mod compare;
mod explain;
mod in_force;
mod time_limit;
mod wanted;

use slalom_model::accounting::{Measure, QosFlag};
use slalom_model::{Allocation, Job, PendingReason, Shared, TimeLimit};

pub(super) use self::compare::{ExceededLimit, OtherJobs};
use super::in_use::{Change, HeldResources, InUseByGroup};
use super::job_association::JobAssociation;
use crate::cluster::ClusterView;
use crate::queue::priority_of;

impl ClusterView<'_> {
    /// Those of `partitions` in which no limit holds the job back.
    ///
    /// `jobs` are one job, or all the components of one, and `partitions` are for the first. If
    /// none is left, the error is what is in the way in the first.
    pub(crate) fn allowed_by_limits(
        &self,
        jobs: &[Shared<Job>],
        partitions: &[usize],
    ) -> Result<Vec<usize>, PendingReason> {
        if !self.policy.enforce.associations {
            return Ok(partitions.to_vec());
        }
        for component in &jobs[1..] {
            self.partitions_within_limits(component, &self.open_partitions(component)?)?;
        }
        self.partitions_within_limits(&jobs[0], partitions)
    }

    fn partitions_within_limits(
        &self,
        job: &Job,
        partitions: &[usize],
    ) -> Result<Vec<usize>, PendingReason> {
        let mut allowed = Vec::new();
        let mut first_reason = None;
        for &index in partitions {
            match self.check_request(job, &self.records.partitions[index].name) {
                Ok(()) => allowed.push(index),
                Err(reason) => first_reason = first_reason.or(Some(reason)),
            }
        }
        match first_reason {
            Some(reason) if allowed.is_empty() => Err(reason),
            _ => Ok(allowed),
        }
    }

    fn check_request(&self, job: &Job, partition: &str) -> Result<(), PendingReason> {
        let association = self.job_association(job, partition);
        self.check_account_and_qos(&association)?;
        if !self.policy.enforce.limits || !association.has_limits() {
            return Ok(());
        }
        match self.first_limit_exceeded_by_request(job, &association, partition) {
            Some(exceeded) => Err(exceeded.pending_reason()),
            None => Ok(()),
        }
    }

    /// Whether the job's owner may still use its account and its QOS.
    fn check_account_and_qos(&self, association: &JobAssociation) -> Result<(), PendingReason> {
        let accounting = self.accounting();
        let Some(of_user) = association.lineage.first() else {
            return Err(PendingReason::InvalidAccount);
        };
        if self.policy.enforce.qos {
            let qos = association.job_qos.ok_or(PendingReason::InvalidQos)?;
            let allowed = accounting.directory.allowed_qos(of_user);
            if !allowed.contains(qos.name.as_str()) {
                return Err(PendingReason::InvalidQos);
            }
        }
        if self.policy.enforce.limits
            && let Some(qos) = association.job_qos
            && qos.has(QosFlag::EnforceUsageThreshold)
            && let Some(threshold) = qos.usage_threshold
            && accounting.priority_basis.fair_share_factor(of_user.id) < threshold.0
        {
            return Err(PendingReason::UsageThreshold);
        }
        Ok(())
    }

    /// Whether what other jobs hold could keep this one out of the partition.
    pub(crate) fn is_under_limits(&self, job: &Job, partition: usize) -> bool {
        let name = &self.records.partitions[partition].name;
        self.policy.enforce.limits && self.job_association(job, name).has_limits()
    }

    /// Checks a job that is about to start, or all the components of one, by what each is given.
    pub(crate) fn check_start(
        &self,
        jobs: &[Shared<Job>],
        allocations: &[Allocation],
        time_limits: &[TimeLimit],
    ) -> Result<(), PendingReason> {
        if !self.policy.enforce.limits {
            return Ok(());
        }
        let mut earlier_components = InUseByGroup::default();
        for ((job, allocation), time_limit) in jobs.iter().zip(allocations).zip(time_limits) {
            let association = self.job_association(job, &allocation.partition);
            let wanted = self.wanted_by_allocation(job, allocation, *time_limit);
            let others = OtherJobs::RunningAnd(&earlier_components);
            if let Some(exceeded) = self.first_exceeded_limit(&association, &wanted, others) {
                return Err(exceeded.pending_reason());
            }
            if jobs.len() > 1 {
                let held = HeldResources {
                    amounts: wanted.amounts,
                    allocation,
                    ends_at: self.now.plus_seconds(wanted.minutes as i64 * 60),
                    usage_factor: association.usage_factor(),
                };
                earlier_components.count(&association.groups(), 1, Some(&held), Change::Add);
            }
        }
        Ok(())
    }

    /// Whether a job that waits for resources may have some kept for it. The QOS flag NoReserve and
    /// the limit MinPrioThreshold forbid that.
    pub(crate) fn may_reserve(&self, job: &Job) -> bool {
        if !self.accounting().tracks_jobs {
            return true;
        }
        let Some(partition) = job.admitted.partitions.first() else {
            return true;
        };
        let association = self.job_association(job, partition);
        if association.has_flag(QosFlag::NoReserve) {
            return false;
        }
        if !self.policy.enforce.limits {
            return true;
        }
        let limits = association.limits().into_iter();
        limits
            .filter(|limit| limit.kind.measure() == Measure::Threshold)
            .all(|threshold| priority_of(self, job).max(1).unsigned_abs() >= threshold.value)
    }
}
