//! What reservations take out of a node's offer, and out of the licenses.

use std::borrow::Cow;

use slalom_model::ReservationFlag::{Flexible, Maintenance};
use slalom_model::{Allocation, Capacity, Job, LicenseCount, NodeId, PendingReason, Timestamp};

use super::calendar::{ReservedPart, ReservedWindow};
use super::{devices, job_ends_at};
use crate::cluster::ClusterView;
use crate::placement::{Applicant, allocate_all, usable_nodes};
use crate::planning::{FAR_OFF, Window, shortest_duration_ms};
use crate::snapshot::license_count;

/// What the job's own reservation lets it have of a node's offer, at any time.
pub(crate) fn confine_offer<'a>(
    cluster: &ClusterView,
    job: &Job,
    node: NodeId,
    mut offer: Cow<'a, Capacity>,
) -> Option<Cow<'a, Capacity>> {
    if let Some(reserved) = cluster.calendar.window_of(job)
        && reserved.confines_its_jobs()
    {
        match reserved.part_of(node) {
            ReservedPart::Nothing => return None,
            ReservedPart::Cpus(cpus) => {
                let offer = offer.to_mut();
                offer.cpus = offer.cpus.intersection(cpus);
                let asked_for = &reserved.reservation.gres;
                devices::confine(&mut offer.gres, asked_for, reserved.gres_on(node));
            }
            ReservedPart::WholeNode => {}
        }
    }
    Some(offer)
}

/// What all reservations let the job have of a node's offer, during the window.
pub(crate) fn trim_offer<'a>(
    cluster: &ClusterView,
    job: &Job,
    window: Window,
    node: NodeId,
    offer: Cow<'a, Capacity>,
) -> Option<Cow<'a, Capacity>> {
    let mut offer = confine_offer(cluster, job, node, offer)?;
    let window = cut_at_own_end(cluster, job, window);
    for (reserved, _) in cluster.calendar.closed_to(job, window) {
        let reserved_cpus = match reserved.part_of(node) {
            ReservedPart::Nothing => continue,
            ReservedPart::Cpus(cpus) => cpus,
            ReservedPart::WholeNode => return None,
        };
        let offer = offer.to_mut();
        if window.from > cluster.now {
            // What is free later is known only by count, so it is taken to include what is
            // reserved.
            let left = offer.cpus.len().saturating_sub(reserved_cpus.len());
            offer.cpus = offer.cpus.first_n(left);
            devices::withhold_by_count(&mut offer.gres, reserved.gres_on(node));
        } else {
            offer.cpus = offer.cpus.difference(reserved_cpus);
            devices::withhold(&mut offer.gres, reserved.gres_on(node));
        }
    }
    Some(offer)
}

/// A job in a reservation is gone when that is over, so it meets no reservation that comes after.
fn cut_at_own_end(cluster: &ClusterView, job: &Job, mut window: Window) -> Window {
    if let Some(end) = job_ends_at(cluster, job)
        && end > window.from
    {
        window.until = window.until.min(end);
    }
    window
}

/// A later start to try, if reservations keep the job from having that allocation in the window.
pub(crate) fn blocked_until(
    cluster: &ClusterView,
    job: &Job,
    allocation: &Allocation,
    window: Window,
) -> Option<Timestamp> {
    // Its own reservation must be in force when it starts.
    if let Some(reserved) = cluster.calendar.window_of(job)
        && !reserved.reservation.has(Flexible)
    {
        let from_then_on = Window {
            until: Timestamp::NEVER,
            ..window
        };
        let next_period = reserved.period_during(from_then_on);
        let start = next_period.map_or(FAR_OFF, |period| period.start);
        if start > window.from {
            return Some(start);
        }
    }
    let leaves_too_little = |reserved: &ReservedWindow| {
        let mut shares = cluster.shares_by_node(allocation);
        shares.any(|(node, share)| match reserved.part_of(node) {
            ReservedPart::Nothing => false,
            ReservedPart::Cpus(cpus) => {
                let total = &cluster.nodes.get(node).total;
                cpus.len() + share.cpus.len() > total.cpus.len()
                    || devices::are_too_few(&total.gres, &share.gres, reserved.gres_on(node))
            }
            ReservedPart::WholeNode => true,
        })
    };
    cluster
        .calendar
        .closed_to(job, cut_at_own_end(cluster, job, window))
        .filter(|(reserved, _)| leaves_too_little(reserved))
        .map(|(_, period)| period.end)
        .max()
}

/// The reason to show, if reservations would keep the applicant from starting now even on empty
/// nodes.
pub(crate) fn reason_if_shut_out(
    cluster: &ClusterView,
    applicant: Applicant,
) -> Option<PendingReason> {
    if cluster.calendar.is_empty() {
        return None;
    }
    let job = applicant.leader();
    let window = Window::lasting(cluster.now, shortest_duration_ms(cluster, applicant));
    let nodes = usable_nodes(cluster, job, applicant.partitions);
    let in_the_way = cluster.calendar.in_the_way(job, &nodes, window);
    let is_maintenance = in_the_way
        .map(|(reserved, _)| reserved.reservation.has(Maintenance))
        .max()?;
    let on_empty_nodes = allocate_all(cluster, applicant, |job, limit, index, node| {
        if !node.node.takes_jobs() {
            return None;
        }
        let window = Window::for_limit(cluster.now, limit);
        trim_offer(cluster, job, window, index, Cow::Borrowed(&node.total))
    });
    match on_empty_nodes {
        Some(_) => None,
        None => Some(PendingReason::NodesReserved { is_maintenance }),
    }
}

/// A moment before which the applicant cannot start, if reservations leave it too few nodes or too
/// few of the licenses that it wants.
pub(crate) fn shut_out_until(
    cluster: &ClusterView,
    applicant: Applicant,
    wanted: &[LicenseCount],
) -> Option<Timestamp> {
    let window = Window::lasting(cluster.now, shortest_duration_ms(cluster, applicant));
    let closed = cluster.calendar.closed_to(applicant.leader(), window);
    let first_end = closed.clone().map(|(_, period)| period.end).min()?;
    let lacks_licenses = cluster.records.licenses.iter().any(|license| {
        let reserved: u64 = closed
            .clone()
            .map(|(reserved, _)| license_count(&reserved.reservation.licenses, &license.name))
            .sum();
        license_count(wanted, &license.name) > u64::from(license.total).saturating_sub(reserved)
    });
    (lacks_licenses || reason_if_shut_out(cluster, applicant).is_some()).then_some(first_end)
}

/// How many of that license other reservations will want in the window, beyond what their jobs hold
/// already.
pub(crate) fn reserved_licenses(
    cluster: &ClusterView,
    job: &Job,
    window: Window,
    license: &str,
) -> u64 {
    let mut count = 0;
    // Licenses are never lent, since only nodes can be taken back by preemption.
    let closed = cluster.calendar.closed_with_notice(job, window, None);
    for (ReservedWindow { reservation, .. }, _) in closed {
        let reserved = license_count(&reservation.licenses, license);
        if reserved == 0 {
            continue;
        }
        let held: u64 = cluster
            .calendar
            .members_of(&reservation.name)
            .filter_map(|id| cluster.records.jobs[&id].allocation())
            .map(|allocation| license_count(&allocation.licenses, license))
            .sum();
        count += reserved.saturating_sub(held);
    }
    count
}
