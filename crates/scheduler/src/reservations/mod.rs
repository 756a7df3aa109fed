//! Reservations: who is in one, and what happens as one begins and ends.
//!
//! The records are stored. Each has a [`Fence`], an index that says what placement must keep to, and whenever one
//! changes, begins or ends every index is built anew: that is rare, and leaves nothing to get out of step.

mod choice;
mod edit;
mod windows;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use slalom_model::ReservationFlag::{Flexible, Maintenance, NoHoldAfter};
use slalom_model::{
    Fault, Hold, Job, JobId, JobState, NodeReservation, PendingReason, Refusal, Reservation,
    Shared, Timestamp,
};
pub(crate) use windows::Fence;

use crate::timers::Timer;
use crate::{Scheduler, Snapshot};

#[derive(Default)]
pub(crate) struct Calendar {
    /// Entry for entry as `view.reservations`.
    pub fences: Vec<Fence>,
    /// The live jobs that name each.
    members: BTreeSet<(String, JobId)>,
    /// For those with PURGE_COMP. After a restart the count starts again.
    idle_since: BTreeMap<String, Timestamp>,
    /// The inventory's, when the nodes were last looked over.
    revision: u64,
    pub is_changed: bool,
}

impl Calendar {
    pub fn note_member(&mut self, job: &Job, arriving: bool) {
        if let Some(key) = job
            .admitted()
            .reservation
            .clone()
            .map(|name| (name, job.id))
        {
            _ = if arriving {
                self.members.insert(key)
            } else {
                self.members.remove(&key)
            };
        }
    }

    fn members_of(&self, name: &str) -> impl Iterator<Item = JobId> + use<'_> {
        self.members
            .range((name.to_owned(), JobId(0))..=(name.to_owned(), JobId(u32::MAX)))
            .map(|(_, id)| *id)
    }
}

impl Snapshot {
    /// In the order of their making.
    pub fn reservations(&self) -> &[Shared<Reservation>] {
        &self.reservations
    }

    pub fn reservation(&self, name: &str) -> Option<&Shared<Reservation>> {
        self.reservations.iter().find(|own| own.name == name)
    }

    pub(crate) fn reservation_of(&self, job: &Job) -> Option<&Shared<Reservation>> {
        self.reservation(job.admitted().reservation.as_ref()?)
    }
}

fn no_such_reservation(name: &str) -> Refusal {
    Fault::INVALID_RESERVATION.because(format!(
        "there is no reservation {name:?}; `sinfo -T` lists them"
    ))
}

impl Scheduler {
    pub fn delete_reservation(&mut self, name: &str) -> Result<(), Refusal> {
        self.view
            .reservation(name)
            .ok_or_else(|| no_such_reservation(name))?;
        if let Some(id) = self.calendar.members_of(name).next() {
            let cause = format!(
                "job {} is in it; `squeue -R {name}` lists them all",
                self.view.jobs[&id].label()
            );
            return Err(Fault::RESERVATION_IN_USE.because(cause));
        }
        self.replace_reservations(
            self.view
                .reservations
                .iter()
                .filter(|own| own.name != name)
                .cloned()
                .collect(),
        );
        Ok(())
    }

    fn replace_reservations(&mut self, all: Vec<Shared<Reservation>>) {
        (self.view.reservations, self.calendar.is_changed) = (all.into(), true);
        self.reindex();
    }

    /// Before any job is entered.
    pub(crate) fn index_reservations(&mut self) {
        self.calendar.members.clear();
        self.calendar
            .idle_since
            .retain(|name, _| self.view.reservation(name).is_some());
        self.calendar.fences = self
            .view
            .reservations
            .iter()
            .map(|own| self.fence(own))
            .collect();
        (0..self.inventory.len())
            .for_each(|index| self.inventory.edit(index).node.reservation = None);
        for Fence {
            reservation, nodes, ..
        } in &self.calendar.fences
        {
            let (period, is_maintenance) = (reservation.period, reservation.has(Maintenance));
            self.index.timers.insert((
                if period.start > self.now {
                    period.start
                } else {
                    period.end
                },
                Timer::Calendar,
            ));
            let is_shown =
                period.contains(self.now) && (is_maintenance || reservation.core_counts.is_empty());
            for index in nodes.iter().filter(|_| is_shown) {
                let shown = &mut self.inventory.edit(index as usize).node.reservation;
                if shown.is_none() || is_maintenance {
                    *shown = Some(
                        NodeReservation {
                            name: reservation.name.clone(),
                            is_maintenance,
                        }
                        .into(),
                    );
                }
            }
        }
    }

    fn purge_time(&self, reservation: &Reservation) -> Option<Timestamp> {
        Some(
            self.calendar
                .idle_since
                .get(&reservation.name)?
                .plus_seconds(reservation.purge_seconds?.into()),
        )
    }

    /// A reservation has begun, ended or been idle for too long.
    pub(crate) fn turn_calendar(&mut self) {
        let mut kept = Vec::new();
        for mut reservation in self.view.reservations.iter().cloned().collect::<Vec<_>>() {
            let end = reservation.period.end;
            if end > self.now && self.purge_time(&reservation).is_none_or(|at| at > self.now) {
                kept.push(reservation);
                continue;
            }
            self.calendar.idle_since.remove(&reservation.name);
            let next = reservation
                .periods(end.max(self.now), &self.policy.zone)
                .next();
            match next {
                Some(period) => {
                    reservation.edit().period = period;
                    kept.push(reservation);
                }
                None if reservation.has(NoHoldAfter) || reservation.has(Flexible) => {
                    self.set_free(&reservation.name)
                }
                None => {}
            }
        }
        self.replace_reservations(kept);
    }

    fn set_free(&mut self, name: &str) {
        for id in self.calendar.members_of(name).collect::<Vec<_>>() {
            let mut job = self.view.jobs[&id].clone();
            if job.is_pending() {
                job.edit().spec.edit().reservation = None;
                self.put(job);
            }
        }
    }

    /// In every batch, if there are reservations: follows their nodes, and times their idleness.
    pub(crate) fn tend_reservations(&mut self) {
        if take(&mut self.calendar.revision) != self.inventory.revision() {
            let mended: Vec<_> = self
                .view
                .reservations
                .iter()
                .map(|own| self.mended(own))
                .collect();
            // One at a time, lest two take the same spare node.
            if let Some(position) = mended.iter().position(Option::is_some) {
                let mut all = self.view.reservations.to_vec();
                all.splice(
                    position..=position,
                    mended[position].clone().map(Shared::new),
                );
                self.replace_reservations(all);
                return self.tend_reservations();
            }
        }
        self.calendar.revision = self.inventory.revision();
        for reservation in self
            .view
            .reservations
            .clone()
            .iter()
            .filter(|own| own.purge_seconds.is_some())
        {
            let name = &reservation.name;
            if !reservation.period.contains(self.now)
                || self.calendar.members_of(name).next().is_some()
            {
                self.calendar.idle_since.remove(name);
            } else {
                self.calendar
                    .idle_since
                    .entry(name.clone())
                    .or_insert(self.now);
                self.index
                    .timers
                    .extend(self.purge_time(reservation).map(|at| (at, Timer::Calendar)));
            }
        }
    }

    pub(crate) fn is_admitted(
        &self,
        reservation: &Reservation,
        job: &Job,
        groups: &[String],
    ) -> bool {
        let is_within = |top: &String| {
            let account = job.admitted().account.as_deref().unwrap_or_default();
            account.eq_ignore_ascii_case(top) || self.view.directory().is_under(account, top)
        };
        reservation.admits(job, groups, is_within)
    }

    /// `groups` are the owner's, or `None` if an administrator vouches for the job. Gives a note for the submitter.
    pub(crate) fn check_reservation(
        &self,
        job: &Job,
        groups: Option<&[String]>,
    ) -> Result<Option<String>, Refusal> {
        let Some(name) = &job.admitted().reservation else {
            return Ok(None);
        };
        let reservation = self
            .view
            .reservation(name)
            .ok_or_else(|| no_such_reservation(name))?;
        if job.owner.uid != 0
            && groups.is_some_and(|groups| !self.is_admitted(reservation, job, groups))
        {
            return Err(Fault::RESERVATION_DENIED.because(format!(
                "`scontrol show reservation {name}` says whom it is for"
            )));
        }
        let (Some(end), Some(limit)) = (self.end_of_welcome(job), job.time_limit.seconds()) else {
            return Ok(None);
        };
        let left = end.seconds() - reservation.period.start.max(self.now).seconds();
        let shown = slalom_model::duration::short(left);
        Ok((left < limit)
            .then(|| format!("the job will be ended with its reservation, after at most {shown}")))
    }

    /// When a job that started now would be ended because its reservation is over.
    pub(crate) fn end_of_welcome(&self, job: &Job) -> Option<Timestamp> {
        let reservation = self
            .view
            .reservation_of(job)
            .filter(|own| !own.has(Flexible))?;
        Some(
            reservation
                .period
                .end
                .plus_seconds(self.policy.reservation_overrun.seconds()?),
        )
    }

    /// After a change to the reservation, which had the end `before`. Jobs from an earlier time of it are left alone.
    fn move_ends(&mut self, name: &str, before: Timestamp) {
        for id in self.calendar.members_of(name).collect::<Vec<_>>() {
            let mut job = self.view.jobs[&id].clone();
            let end = self.end_of_welcome(&job);
            if let JobState::Running { run } = &mut job.edit().state
                && run.reservation_ends_at.is_none_or(|at| at >= before)
                && run.reservation_ends_at != end
            {
                run.reservation_ends_at = end;
                self.put(job);
            }
        }
    }

    /// A waiting job whose reservation has gone is held, so that it does not run where its owner did not mean it to.
    pub(crate) fn outlive_reservation(&self, job: &mut Shared<Job>) {
        if job.admitted().reservation.is_some()
            && (job.spec.was_attracted || self.view.reservation_of(job).is_none())
        {
            let job = job.edit();
            let spec = job.spec.edit();
            spec.reservation = None;
            if !take(&mut spec.was_attracted) {
                job.hold.get_or_insert(Hold::ReservationEnded);
            }
        }
    }

    /// When the job's reservation begins, if the job must wait for that.
    pub(crate) fn reserved_start(&self, job: &Job) -> Option<Timestamp> {
        let reservation = self
            .view
            .reservation_of(job)
            .filter(|own| !own.has(Flexible))?;
        Some(reservation.period.start).filter(|start| *start > self.now)
    }

    /// A clause for `slalom why`.
    pub(crate) fn explain_reserved(&self, job: &Job, reason: &PendingReason) -> String {
        let (own, stay) = (
            job.admitted().reservation.as_deref().unwrap_or_default(),
            self.stay_from(self.now, job.time_limit),
        );
        let claim = self.claim(job, &self.open_partitions(job).unwrap_or_default());
        let in_the_way = self
            .fences_against(job)
            .filter(|fence| !fence.nodes.intersection(&claim).is_empty());
        let first = in_the_way
            .filter_map(|fence| Some((fence.during(stay)?, fence)))
            .min_by_key(|(at, _)| at.start);
        match (self.reserved_start(job), first) {
            (Some(start), _) => format!("its reservation {own:?} begins {}", self.when(start)),
            (None, Some((period, Fence { reservation, .. })))
                if *reason != PendingReason::Reservation =>
            {
                let is_private = self.policy.private.reservations;
                let name = if is_private {
                    String::new()
                } else {
                    format!(" ({})", reservation.name)
                };
                let ends = self.when(period.end);
                let purpose = if reservation.has(Maintenance) {
                    "for maintenance"
                } else {
                    "for others"
                };
                match (period.start.seconds() - self.now.seconds()) / 60 {
                    ..=0 => {
                        format!("nodes that it needs are reserved {purpose}{name} until {ends}")
                    }
                    minutes => format!(
                        "it would still be running when nodes that it needs are reserved {purpose}{name}, {}; \
                         with --time={minutes} or less it would end in time",
                        self.when(period.start)
                    ),
                }
            }
            _ => format!(
                "reservation {own:?} does not have {}",
                crate::admission::describe(job)
            ),
        }
    }
}
