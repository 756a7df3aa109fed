//! Which jobs are alike enough to wait in one line.

use slalom_model::Job;

use crate::jobs::fingerprint;

/// A hash of all that decides whether a job can start, and of all but age that decides its
/// priority.
///
/// A new option that affects either must be added here. Those in `Resources` are already. A
/// collision would only make a job wait behind one that is not like it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Shape(u64);

impl Shape {
    pub fn of(job: &Job) -> Self {
        // A heterogeneous job has a line to itself.
        if let Some(components) = job.components {
            return Self(fingerprint(components.leader));
        }
        let request = &job.request;
        let admitted = &job.admitted;
        let owner = (job.owner.uid, &admitted.account, &admitted.qos);
        let priority = (
            request.priority_adjustment(),
            request.priority,
            request.priority_ceiling,
        );
        let resources = (
            &admitted.partitions,
            &admitted.reservation,
            &request.reservation,
            &admitted.resources,
        );
        // A job that names no time limit is given what its deadline and its budgets leave.
        let open_ended_deadline = request.time_limit.is_none().then_some(request.deadline);
        let time = (
            job.time_limit,
            request.time_min,
            open_ended_deadline,
            job.notice_seconds(),
        );
        Self(fingerprint((owner, priority, resources, time)))
    }
}
