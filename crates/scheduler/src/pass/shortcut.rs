//! Spares a pass the lines that it can tell will not start.
//!
//! Most lines wait for nothing but idle resources, and many users ask for the same. Such a line has
//! a [`RequestKey`]. It cannot start if the cluster has fewer free CPUs than it needs. And what is
//! free only shrinks as a pass goes on, so it cannot start if a line with the same key has just
//! failed to.
//!
//! Whether a line gets a key depends on its own request, not on what else the cluster has.

use std::collections::BTreeMap;

use slalom_model::PendingReason;

use super::methods::has_only_idle_cpus_to_hope_for;
use super::{LineFront, Pass};
use crate::cluster::ClusterView;
use crate::jobs::fingerprint;
use crate::placement::{Applicant, Feasibility, switch_wait_ends_at};
use crate::planning::{Window, shortest_duration_ms, time_limit_under};
use crate::queue::{Line, RequestKey};

/// The requests for which this pass has found no resources.
#[derive(Default)]
pub(super) struct FailedRequests {
    /// Each with the reason to show, if reservations would keep it out even of empty nodes.
    reserved_by_key: BTreeMap<RequestKey, Option<PendingReason>>,
}

/// What trying a line would have found.
pub(super) struct ForeseenFailure<'a> {
    pub feasibility: &'a Feasibility,
    pub reserved: Option<PendingReason>,
}

impl FailedRequests {
    /// `Some` if the line's first job is sure to find no resources.
    pub fn foresee<'a>(
        &self,
        cluster: &ClusterView,
        line: &'a Line,
    ) -> Option<ForeseenFailure<'a>> {
        let key = line.request_key(cluster)?;
        let feasibility = line.feasibility(cluster)?;
        let lacks_cpus = key.least_cpus > cluster.nodes.free_cpus();
        let meets_reservation = || {
            let window = Window::lasting(cluster.now, key.shortest_duration_ms);
            let calendar = cluster.calendar;
            let mut in_the_way =
                calendar.in_the_way(line.first(), &feasibility.usable_nodes, window);
            in_the_way.next().is_some()
        };
        if lacks_cpus && (cluster.calendar.is_empty() || !meets_reservation()) {
            return Some(ForeseenFailure {
                feasibility,
                reserved: None,
            });
        }
        // A job that keeps other users off its nodes leaves them open to its own owner.
        if !lacks_cpus && cluster.nodes.has_private_jobs() {
            return None;
        }
        Some(ForeseenFailure {
            feasibility,
            reserved: self.reserved_by_key.get(&key)?.clone(),
        })
    }

    /// For when resources may have come free in the middle of a pass.
    pub fn forget(&mut self) {
        self.reserved_by_key.clear();
    }
}

impl Pass<'_> {
    /// For a line that has just been left waiting for nodes.
    pub(super) fn note_failed_request(
        &mut self,
        front: LineFront,
        feasibility: &Feasibility,
        reserved: Option<PendingReason>,
    ) {
        let cluster = self.scheduler.cluster();
        let revisions = cluster.revisions();
        let line = self.scheduler.index.queue.line(front.shape);
        let known_key = line.and_then(|line| line.request_key(&cluster));
        let Some(key) = known_key.or_else(|| request_key(&cluster, front.applicant, feasibility))
        else {
            return;
        };
        // It may have been passed over rather than tried.
        if self.planner.may_try(front.applicant.leader()) {
            self.failed_requests.reserved_by_key.insert(key, reserved);
        }
        if known_key.is_none()
            && let Some(line) = self.scheduler.index.queue.line_mut(front.shape)
        {
            line.remember_request_key(revisions, key);
        }
    }
}

/// `None` if more than the idle resources decides whether the applicant can start.
pub(crate) fn request_key(
    cluster: &ClusterView,
    applicant: Applicant,
    feasibility: &Feasibility,
) -> Option<RequestKey> {
    let job = applicant.leader();
    let admitted = &job.admitted;
    let partitions = &feasibility.open_partitions;
    let depends_on_the_job =
        cluster.scheduling_policy().reorders_queue() || job.components.is_some();
    let depends_on_the_time =
        || job.request.deadline.is_some() || switch_wait_ends_at(cluster, job).is_some();
    let depends_on_other_jobs = || {
        !admitted.resources.licenses.is_empty()
            || feasibility.allowed_partitions != *partitions
            || partitions
                .iter()
                .any(|index| cluster.is_under_limits(job, *index))
            || cluster.may_keep_other_users_out(job)
    };
    if depends_on_the_job
        || depends_on_the_time()
        || depends_on_other_jobs()
        || !has_only_idle_cpus_to_hope_for(cluster, applicant)
    {
        return None;
    }
    let time_limits: Vec<_> = partitions
        .iter()
        .map(|index| time_limit_under(cluster, job, &cluster.records.partitions[*index]))
        .collect();
    let resources = (partitions, &admitted.reservation, &admitted.resources);
    Some(RequestKey {
        hash: fingerprint((
            resources,
            time_limits,
            job.request.time_min,
            job.notice_seconds(),
        )),
        least_cpus: applicant.least_cpus(),
        shortest_duration_ms: shortest_duration_ms(cluster, applicant),
    })
}
