//! What admission has concluded from a job's request.

use crate::{Job, Resources, Shared, Totals};

/// The terms on which the cluster has taken a job: its request, with what that left open filled in.
///
/// The scheduler works it out again whenever the job is updated or requeued. Read these fields
/// here, and not those of the same names in the request, which say only what the user typed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Admitted {
    /// Those of the requested partitions that take the job, or else the default one. The job runs
    /// in whichever can start it first.
    pub partitions: Vec<String>,
    pub account: Option<String>,
    pub qos: Option<String>,
    /// One of those that were asked for, or a MAGNETIC one that took this attempt in.
    pub reservation: Option<String>,
    /// With the default memory, and the CPUs that MaxMemPerCPU adds.
    pub resources: Shared<Resources>,
    /// The least that would satisfy `resources`, added up.
    pub totals: Totals,
    /// Whether the job may be run again, as after the failure of a node.
    pub requeue: bool,
}

impl Job {
    /// Whether a MAGNETIC reservation took this attempt in, which the job did not ask for.
    pub fn is_in_magnetic_reservation(&self) -> bool {
        self.admitted.reservation.is_some() && self.request.reservation.is_none()
    }

    /// As squeue and scontrol show it: a list stays as it was typed, also once the job runs.
    pub fn shown_reservation(&self) -> Option<&String> {
        let asked = self.request.reservation.as_ref();
        asked.or(self.admitted.reservation.as_ref())
    }

    /// Has the job do without its reservation from now on, as `scontrol update Reservation=` would.
    pub fn drop_reservation(&mut self) {
        self.admitted.edit().reservation = None;
        self.request.edit().reservation = None;
    }

    /// Where the job's mail goes: to its owner, unless it names someone. `None` if it has no mail.
    pub fn mail_user(&self) -> Option<&str> {
        match &self.request.mail_user {
            Some(address) => Some(address),
            None if self.request.mail_events.is_empty() => None,
            None => Some(&self.owner.user),
        }
    }
}
