//! Creates, changes, repairs and ends reservations.

use slalom_model::ReservationFlag::{Flexible, Maintenance, NoHoldAfter, Replace};
use slalom_model::{
    Fault, JobId, JobState, NodeReservation, Refusal, Reservation, ReservationSetting, Shared,
    Timestamp,
};

use super::{job_ends_at, no_such_reservation, selection, settings};
use crate::Scheduler;
use crate::timers::Timer;

/// scontrol's commands. Each takes all of its settings, or none.
impl Scheduler {
    /// Gives the reservation's name, which it makes up if `name` is empty.
    pub fn create_reservation(
        &mut self,
        name: &str,
        settings: &[ReservationSetting],
    ) -> Result<String, Refusal> {
        let reservation = settings::new_reservation(&self.cluster(), name, settings)?;
        let name = reservation.name.clone();
        let mut all = self.records.reservations.to_vec();
        all.push(reservation.into());
        self.replace_reservations(all);
        Ok(name)
    }

    /// Creates one that a Slurm cluster had. It may have begun already.
    pub(crate) fn import_reservation(
        &mut self,
        name: &str,
        settings: &[ReservationSetting],
    ) -> Result<(), Refusal> {
        let now = self.now;
        for setting in settings {
            if let ReservationSetting::Start(at) = setting {
                self.now = now.min(*at);
            }
        }
        let created = self.create_reservation(name, settings);
        self.now = now;
        created.map(drop)
    }

    pub fn update_reservation(
        &mut self,
        name: &str,
        settings: &[ReservationSetting],
    ) -> Result<(), Refusal> {
        let Some(old) = self.records.reservation(name) else {
            return Err(no_such_reservation(name));
        };
        let old_end = old.period.end;
        let new = settings::changed_reservation(&self.cluster(), old, settings)?;
        self.replace_reservation(new);
        if !settings.contains(&ReservationSetting::Skip) {
            self.move_job_ends(name, old_end);
        }
        // Its end may now be past.
        self.advance(self.now);
        Ok(())
    }

    pub fn delete_reservation(&mut self, name: &str) -> Result<(), Refusal> {
        if self.records.reservation(name).is_none() {
            return Err(no_such_reservation(name));
        }
        if let Some(id) = self.calendar.members_of(name).next() {
            let job = self.records.jobs[&id].label();
            let cause = format!("job {job} is in it; `squeue -R {name}` lists them all");
            return Err(Fault::RESERVATION_IN_USE.because(cause));
        }
        let mut all = self.records.reservations.to_vec();
        all.retain(|reservation| reservation.name != name);
        self.replace_reservations(all);
        Ok(())
    }

    /// In place of the one of its name.
    fn replace_reservation(&mut self, new: Reservation) {
        let mut all = self.records.reservations.to_vec();
        if let Some(old) = all.iter_mut().find(|old| old.name == new.name) {
            *old = new.into();
        }
        self.replace_reservations(all);
    }

    fn replace_reservations(&mut self, all: Vec<Shared<Reservation>>) {
        self.records.reservations = all.into();
        self.calendar.has_unsaved_changes = true;
        self.reindex();
    }

    /// Has the reservation's running jobs end with it. Those from an earlier period are left alone.
    fn move_job_ends(&mut self, name: &str, old_end: Timestamp) {
        let members: Vec<JobId> = self.calendar.members_of(name).collect();
        for id in members {
            let mut job = self.records.jobs[&id].clone();
            let new_end = job_ends_at(&self.cluster(), &job);
            if let JobState::Running { run } = &mut job.edit().state
                && run.reservation_ends_at.is_none_or(|at| at >= old_end)
                && run.reservation_ends_at != new_end
            {
                run.reservation_ends_at = new_end;
                self.put(job);
            }
        }
    }
}

/// When the reservation next begins or ends.
fn next_change(reservation: &Reservation, now: Timestamp) -> Option<Timestamp> {
    let period = reservation.period;
    let first_change = match reservation.floating {
        None => period.start,
        // From then on, nothing is left of it.
        Some(floating) if floating.has_fixed_end => period.end.plus_seconds(-floating.lead_seconds),
        Some(_) => return None,
    };
    Some(if first_change > now {
        first_change
    } else {
        period.end
    })
}

/// What happens by itself.
impl Scheduler {
    /// Part of building the indexes anew, before any job is entered.
    pub(crate) fn index_reservations(&mut self) {
        let reservations = &self.records.reservations;
        self.calendar
            .set_reservations(reservations, &self.nodes, &self.policy, self.now);
        for reservation in reservations.iter() {
            if let Some(at) = next_change(reservation, self.now) {
                self.index.timers.insert((at, Timer::Calendar));
            }
        }
        self.show_reservations_on_nodes();
    }

    /// At the start of every batch. This needs no saving, as the period follows from the time.
    pub(crate) fn float_reservations(&mut self) {
        if let Some(all) = self.calendar.float(&self.policy, self.now) {
            self.records.reservations = all.into();
        }
    }

    /// A node shows the first reservation that has all of it now, unless one is for maintenance.
    fn show_reservations_on_nodes(&mut self) {
        for id in Vec::from_iter(self.nodes.ids()) {
            self.nodes.edit(id, |state| state.node.reservation = None);
        }
        for window in &self.calendar.windows {
            let reservation = &window.reservation;
            let is_maintenance = reservation.has(Maintenance);
            let is_in_force =
                reservation.period.contains(self.now) && reservation.floating.is_none();
            if !is_in_force || !(is_maintenance || reservation.has_whole_nodes()) {
                continue;
            }
            let label = NodeReservation {
                name: reservation.name.clone(),
                is_maintenance,
            };
            for id in window.nodes.iter() {
                if is_maintenance || self.nodes.get(id).node.reservation.is_none() {
                    let shown = Some(label.clone().into());
                    self.nodes.edit(id, |state| state.node.reservation = shown);
                }
            }
        }
    }

    /// For when a reservation has begun, ended or been idle for too long. One that is over moves on
    /// to its next period, if it recurs, and is else removed.
    pub(crate) fn advance_reservations(&mut self) {
        let mut kept = Vec::new();
        for mut reservation in self.records.reservations.clone().iter().cloned() {
            let end = reservation.period.end;
            let is_purged = self
                .purge_time(&reservation)
                .is_some_and(|at| at <= self.now);
            if end > self.now && !is_purged {
                kept.push(reservation);
                continue;
            }
            self.calendar.idle_since.remove(&reservation.name);
            let next_period = reservation
                .periods(end.max(self.now), &self.policy.zone)
                .next();
            if let Some(period) = next_period {
                reservation.edit().period = period;
                kept.push(reservation);
            } else if reservation.has(NoHoldAfter) || reservation.has(Flexible) {
                self.let_jobs_run_outside(&reservation.name);
            }
        }
        self.replace_reservations(kept);
    }

    /// Takes the waiting jobs out of a reservation that is ending, so that they are not held.
    /// One that has named another too will move there.
    fn let_jobs_run_outside(&mut self, name: &str) {
        let members: Vec<JobId> = self.calendar.members_of(name).collect();
        for id in members {
            let mut job = self.records.jobs[&id].clone();
            let goes_on = |other: &str| {
                let reservation = self.records.reservation(other);
                other != name && reservation.is_some_and(|other| other.period.end > self.now)
            };
            if job.is_pending() && !job.request.reservations().any(goes_on) {
                job.edit().drop_reservation();
                self.put(job);
            }
        }
    }

    /// At the end of every batch.
    pub(crate) fn maintain_reservations(&mut self) {
        if self.calendar.is_empty() {
            return;
        }
        if self.calendar.checked_nodes_revision != self.nodes.revision() || self.needs_refill() {
            self.repair_reservations();
            self.calendar.checked_nodes_revision = self.nodes.revision();
        }
        self.time_idle_reservations();
    }

    /// After the pass, whose jobs may have taken nodes of a reservation with REPLACE. The next
    /// batch then comes at once, and gives it others.
    pub(crate) fn ask_for_refills(&mut self) {
        if self.needs_refill() {
            self.index.timers.insert((self.now, Timer::Pass));
        }
    }

    fn needs_refill(&self) -> bool {
        let mut all = self.records.reservations.iter();
        all.any(|old| old.has(Replace) && selection::repaired(&self.cluster(), old).is_some())
    }

    /// Gives other nodes to the reservations that need them. They are repaired one at a time, so
    /// that two cannot take the same spare node.
    fn repair_reservations(&mut self) {
        // A repaired reservation needs no second repair.
        for _ in 0..self.records.reservations.len() {
            let cluster = self.cluster();
            let mut all = self.records.reservations.iter();
            let Some(repaired) = all.find_map(|old| selection::repaired(&cluster, old)) else {
                return;
            };
            self.replace_reservation(repaired);
        }
    }

    /// For PURGE_COMP: notes since when each such reservation has had no jobs.
    fn time_idle_reservations(&mut self) {
        for reservation in self.records.reservations.clone().iter() {
            if reservation.purge_seconds.is_none() {
                continue;
            }
            let name = &reservation.name;
            let has_jobs = self.calendar.members_of(name).next().is_some();
            if has_jobs || !reservation.period.contains(self.now) {
                self.calendar.idle_since.remove(name);
                continue;
            }
            self.calendar
                .idle_since
                .entry(name.clone())
                .or_insert(self.now);
            if let Some(at) = self.purge_time(reservation) {
                self.index.timers.insert((at, Timer::Calendar));
            }
        }
    }

    /// When the reservation will have been idle for too long.
    fn purge_time(&self, reservation: &Reservation) -> Option<Timestamp> {
        let idle_since = self.calendar.idle_since.get(&reservation.name)?;
        Some(idle_since.plus_seconds(reservation.purge_seconds?.into()))
    }
}
