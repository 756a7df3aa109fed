//! What a node offers to a job: the usual offers, and what is withheld from any offer.

use std::borrow::Cow;

use slalom_model::{Allocation, Capacity, Job, NodeId, Shared, TimeLimit, Timestamp};

use super::switches::too_scattered_until;
use crate::cluster::ClusterView;
use crate::nodes::NodeState;
use crate::planning::Window;
use crate::queue::Shape;
use crate::reservations;

/// Given a node's id and state: what it offers, or `None` if it is not to be used.
pub(crate) trait Offers<'a>: Fn(NodeId, &'a NodeState) -> Option<Cow<'a, Capacity>> {}

impl<'a, F> Offers<'a> for F where F: Fn(NodeId, &'a NodeState) -> Option<Cow<'a, Capacity>> {}

/// [`Offers`] that also depend on the job, and on the time limit that it would have.
pub(crate) trait JobOffers<'a>:
    Fn(&Job, TimeLimit, NodeId, &'a NodeState) -> Option<Cow<'a, Capacity>>
{
}

impl<'a, F> JobOffers<'a> for F where
    F: Fn(&Job, TimeLimit, NodeId, &'a NodeState) -> Option<Cow<'a, Capacity>>
{
}

/// Every node, whatever its state, with nothing running.
pub(crate) fn all_empty(_: NodeId, node: &NodeState) -> Option<Cow<'_, Capacity>> {
    Some(Cow::Borrowed(&node.total))
}

/// What is free on the node now. `None` if it is full, out of service, or closed to the job's
/// owner.
pub(crate) fn free_now<'a>(
    cluster: &ClusterView,
    job: &Job,
    node: &'a NodeState,
) -> Option<Cow<'a, Capacity>> {
    if !node.node.takes_jobs() || node.free.cpus.is_empty() {
        return None;
    }
    if node.excludes_user(job.owner.uid, || cluster.may_keep_other_users_out(job)) {
        return None;
    }
    Some(Cow::Borrowed(&node.free))
}

/// What the job could have if it started now, whatever is planned for other jobs.
pub(crate) fn free_for<'a>(cluster: &ClusterView<'a>, job: &Job) -> impl Offers<'a> {
    let window = Window::for_limit(cluster.now, job.time_limit);
    move |node_id, node: &'a NodeState| {
        restrict(cluster, job, window, node_id, free_now(cluster, job, node)?)
    }
}

/// What the job may have of a node's offer during the window. Reservations take their part, and so
/// do the jobs for which preemption is clearing the node.
pub(crate) fn restrict<'a>(
    cluster: &ClusterView,
    job: &Job,
    window: Window,
    node_id: NodeId,
    mut offer: Cow<'a, Capacity>,
) -> Option<Cow<'a, Capacity>> {
    let claims = &cluster.records.preemption_claims;
    if window.from <= cluster.now && claims.are_on(node_id) {
        let shape = Shape::of(job);
        claims.withhold(node_id, &mut offer, |claimant| claimant != shape);
    }
    if cluster.calendar.is_empty() {
        return Some(offer);
    }
    reservations::trim_offer(cluster, job, window, node_id, offer)
}

/// A later start to try, if a reservation or `--switches` rules out these allocations in the
/// window.
pub(crate) fn restricted_until(
    cluster: &ClusterView,
    jobs: &[Shared<Job>],
    allocations: &[Allocation],
    window: Window,
) -> Option<Timestamp> {
    let mut until = None;
    for (job, allocation) in jobs.iter().zip(allocations) {
        until = until
            .max(too_scattered_until(cluster, job, allocation, window.from))
            .max(reservations::blocked_until(
                cluster, job, allocation, window,
            ));
    }
    until
}
