//! Who may preempt whom, in which mode, and how soon.

use slalom_config::PreemptBasis;
use slalom_model::accounting::{Qos, QosPreemption};
use slalom_model::{Job, PreemptMode, Run, Timestamp};

use crate::cluster::ClusterView;
use crate::placement::Applicant;
use crate::queue::priority_of;

/// All that [`outranks`] minds of a job under preempt/qos.
#[derive(Hash)]
pub(crate) struct QosRights {
    qos: u32,
    /// If its priority decides which jobs it may preempt.
    priority: Option<i64>,
}

/// The job's QOS, if preemption goes by QOS.
fn deciding_qos<'a>(cluster: &ClusterView<'a>, job: &Job) -> Option<&'a Qos> {
    if cluster.policy.preemption.basis == Some(PreemptBasis::Qos) {
        cluster.qos_of(job)
    } else {
        None
    }
}

fn preempts_within(cluster: &ClusterView, qos: &Qos) -> bool {
    cluster.policy.preemption.within_qos || qos.has_preempt_mode(QosPreemption::Within)
}

/// PreemptMode=PRIORITY: the QOS's jobs preempt only those of a lower priority.
fn preempts_by_priority(qos: &Qos) -> bool {
    qos.has_preempt_mode(QosPreemption::Priority)
}

/// The tier of the partition that a job runs in. If that is gone, nobody outranks the job.
pub(crate) fn tier_of_run(cluster: &ClusterView, run: &Run) -> u16 {
    let partition = cluster.partition(&run.allocation.partition);
    partition.map_or(u16::MAX, |partition| partition.priority_tier)
}

/// The tier of the applicant's first partition, or the lowest of any component's.
pub(crate) fn tier_of_applicant(cluster: &ClusterView, applicant: Applicant) -> u16 {
    let mut tier = cluster.records.partitions[applicant.partitions[0]].priority_tier;
    for follower in applicant.followers() {
        let names = follower.admitted.partitions.iter();
        for partition in names.filter_map(|name| cluster.partition(name)) {
            tier = tier.min(partition.priority_tier);
        }
    }
    tier
}

/// Whether a job, in a partition of that tier, has the right to preempt the other.
pub(crate) fn outranks(cluster: &ClusterView, job: &Job, tier: u16, other: &Job) -> bool {
    match cluster.policy.preemption.basis {
        None => false,
        Some(PreemptBasis::PartitionTier) => match other.run() {
            Some(run) => tier > tier_of_run(cluster, run),
            None => tier > cluster.tier_of(other),
        },
        Some(PreemptBasis::Qos) => {
            let (Some(qos), Some(other_qos)) = (deciding_qos(cluster, job), &other.admitted.qos)
            else {
                return false;
            };
            if qos.name == *other_qos {
                preempts_within(cluster, qos)
                    && priority_of(cluster, job) > priority_of(cluster, other)
            } else {
                qos.preempts.contains(other_qos)
                    && (!preempts_by_priority(qos)
                        || priority_of(cluster, job) > priority_of(cluster, other))
            }
        }
    }
}

/// Jobs with the same rights and the same tier outrank the same jobs.
pub(crate) fn rights_of(cluster: &ClusterView, job: &Job) -> Option<QosRights> {
    let qos = deciding_qos(cluster, job)?;
    let compares_priorities = preempts_within(cluster, qos) || preempts_by_priority(qos);
    Some(QosRights {
        qos: qos.id,
        priority: compares_priorities.then(|| priority_of(cluster, job)),
    })
}

/// Whether there could be any job that this one outranks. It is cheap, and false for most jobs.
pub(crate) fn may_preempt(cluster: &ClusterView, job: &Job, tier: u16) -> bool {
    if cluster.calendar.lending_reservation(job).is_some() {
        return true;
    }
    let settings = &cluster.policy.preemption;
    match settings.basis {
        None => false,
        Some(PreemptBasis::PartitionTier) => cluster.records.partitions.iter().any(|partition| {
            let mode = partition.preempt_mode.unwrap_or(settings.mode);
            partition.priority_tier < tier && mode != PreemptMode::Off
        }),
        Some(PreemptBasis::Qos) => deciding_qos(cluster, job)
            .is_some_and(|qos| !qos.preempts.is_empty() || preempts_within(cluster, qos)),
    }
}

/// Among victims, those of the lowest rank go first. It is the QOS's priority, or else the tier.
pub(super) fn victim_rank(cluster: &ClusterView, job: &Job, run: &Run) -> u32 {
    match deciding_qos(cluster, job) {
        Some(qos) => qos.priority,
        None => tier_of_run(cluster, run).into(),
    }
}

/// What happens to the job if it is preempted. Its QOS or partition says, or else the cluster.
pub(super) fn preempt_mode(cluster: &ClusterView, job: &Job, run: &Run) -> PreemptMode {
    let specific_mode = match deciding_qos(cluster, job) {
        Some(qos) => qos.preempt_mode().find_map(|word| match word {
            QosPreemption::Cancel => Some(PreemptMode::Cancel),
            QosPreemption::Requeue => Some(PreemptMode::Requeue),
            QosPreemption::Suspend => Some(PreemptMode::Suspend),
            QosPreemption::Gang | QosPreemption::Within | QosPreemption::Priority => None,
        }),
        None => cluster
            .partition(&run.allocation.partition)
            .and_then(|partition| partition.preempt_mode),
    };
    let can_be_requeued = job.can_be_requeued();
    match specific_mode.unwrap_or(cluster.policy.preemption.mode) {
        PreemptMode::Requeue if !can_be_requeued => PreemptMode::Cancel,
        mode => mode,
    }
}

/// When the job will have run for PreemptExemptTime. Before that it can only be suspended.
pub(super) fn exempt_until(cluster: &ClusterView, job: &Job, run: &Run) -> Timestamp {
    let of_qos = cluster
        .qos_of(job)
        .and_then(|qos| qos.preempt_exempt_seconds);
    let seconds = i64::from(of_qos.unwrap_or(cluster.policy.preemption.exempt_seconds));
    if run.suspended_since.is_some() && run.elapsed_seconds(cluster.now) < seconds {
        return Timestamp::NEVER;
    }
    run.started_at.plus_seconds(seconds + run.suspended_seconds)
}

/// How long the job may go on once it has been told to leave.
pub(super) fn grace_seconds(cluster: &ClusterView, job: &Job, run: &Run) -> u32 {
    if let Some(qos) = deciding_qos(cluster, job) {
        return qos.grace_seconds;
    }
    let partition = cluster.partition(&run.allocation.partition);
    partition.map_or(0, |partition| partition.grace_seconds)
}
