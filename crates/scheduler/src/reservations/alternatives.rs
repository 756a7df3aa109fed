//! `--reservation=east,west`: a job that may run in any of several reservations.
//!
//! A waiting job is a member of one of them, the best for now, and all other code knows only that
//! one. If it cannot start there, the pass tries it in the others that have begun.

use slalom_model::{Job, Refusal, Shared};

use super::{check_membership, confine_offer, job_waits_until, reserved_licenses};
use crate::cluster::ClusterView;
use crate::placement::{Applicant, all_empty, allocate};
use crate::planning::Window;

fn has_alternatives(job: &Job) -> bool {
    job.request.reservations().nth(1).is_some()
}

fn as_member_of(job: &Job, name: &str) -> Job {
    let mut member = job.clone();
    member.admitted.edit().reservation = Some(name.to_owned());
    member
}

/// Whether the job would fit in its reservation if that were empty.
fn fits(cluster: &ClusterView, job: &Job) -> bool {
    let names = job.admitted.partitions.iter();
    let partitions = Vec::from_iter(names.filter_map(|name| cluster.find_partition(name)));
    let reserved = |id, node| confine_offer(cluster, job, id, all_empty(id, node)?);
    has_licenses(cluster, job) && allocate(cluster, job, &partitions, &reserved).is_some()
}

/// Whether other reservations leave the licenses that the job wants.
fn has_licenses(cluster: &ClusterView, job: &Job) -> bool {
    let window = Window::for_limit(cluster.now, job.time_limit);
    job.admitted.resources.licenses.iter().all(|wanted| {
        let mut all = cluster.records.licenses.iter();
        let license = all.find(|license| license.name == wanted.name);
        let total = license.map_or(0, |license| u64::from(license.total));
        u64::from(wanted.count) + reserved_licenses(cluster, job, window, &wanted.name) <= total
    })
}

/// Of the reservations in which the job fits, the first that has begun, or else the next to begin.
fn best_reservation(cluster: &ClusterView, job: &Job) -> Option<String> {
    let best = job.request.reservations().min_by_key(|name| {
        let member = as_member_of(job, name);
        (!fits(cluster, &member), job_waits_until(cluster, &member))
    });
    best.map(str::to_owned)
}

/// Takes the names that exist, each once. So a list is never longer than the cluster's own.
fn existing_names<'a>(cluster: &ClusterView, job: &'a Job) -> Vec<&'a str> {
    let mut names = Vec::new();
    for name in job.request.reservations() {
        if cluster.records.reservation(name).is_some() && !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// For admission: makes the job a member of one of its reservations, and may give a note for the
/// submitter. It must be allowed in all of them.
pub(crate) fn join_reservation(
    cluster: &ClusterView,
    job: &mut Job,
    groups: Option<&[String]>,
) -> Result<Option<String>, Refusal> {
    if has_alternatives(job) {
        for name in job.request.reservations() {
            check_membership(cluster, &as_member_of(job, name), groups)?;
        }
        let mut distinct = job.clone();
        distinct.request.edit().reservation = Some(existing_names(cluster, job).join(","));
        job.admitted.edit().reservation = best_reservation(cluster, &distinct);
    }
    check_membership(cluster, job, groups)
}

/// For a waiting job: forgets those of its reservations that have gone, unless all have, and moves
/// it to the best of the rest, unless its own has begun.
pub(super) fn choose_again(cluster: &ClusterView, job: &mut Shared<Job>) {
    if !has_alternatives(job) {
        return;
    }
    let names = existing_names(cluster, job);
    if names.is_empty() {
        return;
    }
    if names.len() < job.request.reservations().count() {
        let list = names.join(",");
        job.edit().request.edit().reservation = Some(list);
    }
    // Choosing costs a placement for each name, and the pass tries the others anyway.
    if cluster.records.reservation_of(job).is_some() && job_waits_until(cluster, job).is_none() {
        return;
    }
    let best = best_reservation(cluster, job);
    if best != job.admitted.reservation {
        job.edit().admitted.edit().reservation = best;
    }
}

/// The job as it would be in each of its other reservations that has begun, in their order.
pub(crate) fn in_other_listed_reservations(
    cluster: &ClusterView,
    applicant: Applicant,
) -> Vec<Shared<Job>> {
    let mut variants = Vec::new();
    let [job] = applicant.jobs else {
        return variants;
    };
    for name in job.request.reservations() {
        if job.admitted.reservation.as_deref() == Some(name) {
            continue;
        }
        let member = as_member_of(job, name);
        if job_waits_until(cluster, &member).is_none() {
            variants.push(member.into());
        }
    }
    variants
}
