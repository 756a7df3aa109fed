//! Reservations: nodes, cores, GPUs and licenses that are set aside for some users for some time.
//!
//! The reservations themselves are stored records. The [`Calendar`] is an index of them, which says
//! when and where each is in force. Whenever one changes, begins or ends, every index of the
//! scheduler is built anew: that is rare, and leaves nothing to get out of step.
//!
//! | file | what it does |
//! |---|---|
//! | `calendar.rs` | the index. Start reading here. |
//! | `restrictions.rs` | keeps other jobs off what is reserved, and a reservation's jobs on it |
//! | `alternatives.rs` | a job that names several reservations |
//! | `membership.rs` | which jobs may be in a reservation, and what that means for them |
//! | `settings.rs` | applies and checks scontrol's settings |
//! | `period.rs` | those of them that say when it is in force |
//! | `selection.rs` | chooses a reservation's nodes, cores and devices |
//! | `devices.rs` | arithmetic on its GPUs and other devices |
//! | `life_cycle.rs` | creates, changes, repairs and ends them. Only this file changes anything. |

mod alternatives;
mod calendar;
mod devices;
mod life_cycle;
mod membership;
mod period;
mod restrictions;
mod selection;
mod settings;

pub(crate) use alternatives::{in_other_listed_reservations, join_reservation};
pub(crate) use calendar::Calendar;
pub(crate) use membership::{
    check_membership, in_magnetic_reservations, job_ends_at, job_waits_until,
    leave_ended_reservation,
};
pub(crate) use restrictions::{
    blocked_until, confine_offer, reason_if_shut_out, reserved_licenses, shut_out_until, trim_offer,
};
use slalom_model::{Fault, Job, Refusal, Reservation, Shared};

use crate::Snapshot;

impl Snapshot {
    /// In the order in which they were made.
    pub fn reservations(&self) -> &[Shared<Reservation>] {
        &self.reservations
    }

    pub fn reservation(&self, name: &str) -> Option<&Shared<Reservation>> {
        let mut all = self.reservations.iter();
        all.find(|reservation| reservation.name == name)
    }

    pub(crate) fn reservation_of(&self, job: &Job) -> Option<&Shared<Reservation>> {
        self.reservation(job.admitted.reservation.as_ref()?)
    }
}

fn no_such_reservation(name: &str) -> Refusal {
    Fault::INVALID_RESERVATION.because(format!(
        "there is no reservation {name:?}; `sinfo -T` lists them"
    ))
}
