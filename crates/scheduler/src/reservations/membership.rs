//! Which jobs may be in a reservation, and when that lets them start and makes them end.

use slalom_model::ReservationFlag::{Flexible, Magnetic};
use slalom_model::{Fault, Hold, Job, Refusal, Reservation, Shared, Timestamp, duration};

use super::no_such_reservation;
use crate::cluster::ClusterView;
use crate::placement::Applicant;
use crate::planning::Window;

/// Whether the reservation is for the job's owner, who is in `groups`, and for its account.
fn allows(cluster: &ClusterView, reservation: &Reservation, job: &Job, groups: &[String]) -> bool {
    let account = job.admitted.account.as_deref().unwrap_or_default();
    let is_within = |top: &String| {
        account.eq_ignore_ascii_case(top) || cluster.records.directory().is_under(account, top)
    };
    reservation.allows(job, groups, is_within)
}

/// Refuses a job that names a reservation which it may not use. Else it may give a note for the
/// submitter. `groups` are the owner's, or `None` if an administrator vouches for the job.
pub(crate) fn check_membership(
    cluster: &ClusterView,
    job: &Job,
    groups: Option<&[String]>,
) -> Result<Option<String>, Refusal> {
    let Some(name) = &job.admitted.reservation else {
        return Ok(None);
    };
    let Some(reservation) = cluster.records.reservation(name) else {
        return Err(no_such_reservation(name));
    };
    if reservation.floating.is_some() {
        return Err(Fault::RESERVATION_DENIED.because("no job can run in one with TIME_FLOAT"));
    }
    let is_root = job.owner.uid == 0;
    if !is_root && groups.is_some_and(|groups| !allows(cluster, reservation, job, groups)) {
        return Err(Fault::RESERVATION_DENIED.because(format!(
            "`scontrol show reservation {name}` says whom it is for"
        )));
    }
    if !is_root && groups.is_some() && !reservation.allows_qos_and_partitions(job) {
        let cause = format!("`scontrol show reservation {name}` gives its QOS and partitions");
        let refusal = Fault::NODE_CONFIGURATION.because(cause);
        return Err(refusal.with_preface("Problem using reservation"));
    }

    let (Some(end), Some(limit_seconds)) = (job_ends_at(cluster, job), job.time_limit.seconds())
    else {
        return Ok(None);
    };
    let seconds_left = end.seconds() - reservation.period.start.max(cluster.now).seconds();
    if seconds_left >= limit_seconds {
        return Ok(None);
    }
    Ok(Some(format!(
        "the job will be ended with its reservation, after at most {}",
        duration::short(seconds_left)
    )))
}

/// The job's reservation, unless FLEX lets the job run outside its time.
fn binding_reservation<'a>(cluster: &ClusterView<'a>, job: &Job) -> Option<&'a Reservation> {
    let reservation = cluster.records.reservation_of(job)?;
    (!reservation.has(Flexible)).then_some(&**reservation)
}

/// When the job's reservation begins, if the job must wait for that.
pub(crate) fn job_waits_until(cluster: &ClusterView, job: &Job) -> Option<Timestamp> {
    let start = binding_reservation(cluster, job)?.period.start;
    (start > cluster.now).then_some(start)
}

/// When the job, if it started now, would be ended because its reservation is over.
pub(crate) fn job_ends_at(cluster: &ClusterView, job: &Job) -> Option<Timestamp> {
    let end = binding_reservation(cluster, job)?.period.end;
    Some(end.plus_seconds(cluster.policy.reservation_overrun.seconds()?))
}

/// For a waiting job. If its reservation has gone it is held, so that it does not run where its
/// owner did not mean it to. One that a MAGNETIC reservation took in simply leaves that.
pub(crate) fn leave_ended_reservation(cluster: &ClusterView, job: &mut Shared<Job>) {
    if job.admitted.reservation.is_none() {
        return;
    }
    super::alternatives::choose_again(cluster, job);
    if job.is_in_magnetic_reservation() {
        job.edit().admitted.edit().reservation = None;
    } else if cluster.records.reservation_of(job).is_none() {
        let job = job.edit();
        job.drop_reservation();
        job.hold.get_or_insert(Hold::ReservationEnded);
    }
}

/// The job as it would be in each MAGNETIC reservation that would take it in now, and outlast it.
pub(crate) fn in_magnetic_reservations(
    cluster: &ClusterView,
    applicant: Applicant,
) -> Vec<Shared<Job>> {
    let mut variants = Vec::new();
    let [job] = applicant.jobs else {
        return variants;
    };
    if job.admitted.reservation.is_some() {
        return variants;
    }
    for reservation in cluster.records.reservations() {
        let is_in_force =
            reservation.period.contains(cluster.now) && reservation.floating.is_none();
        if !reservation.has(Magnetic) || !is_in_force {
            continue;
        }
        let end = Window::for_limit(cluster.now, job.time_limit).until;
        let ends_in_time = end <= reservation.period.end || reservation.has(Flexible);
        if ends_in_time
            && allows(cluster, reservation, job, &[])
            && reservation.allows_qos_and_partitions(job)
        {
            let mut inside = job.clone();
            inside.edit().admitted.edit().reservation = Some(reservation.name.clone());
            variants.push(inside);
        }
    }
    variants
}
