//! When and where each reservation is in force, and which jobs are in it.

use std::collections::{BTreeMap, BTreeSet};

use slalom_config::Policy;
use slalom_model::ReservationFlag::{AnyNodes, Flexible, Maintenance, Overlap};
use slalom_model::{
    GresShare, IndexSet, Job, JobId, NodeId, Period, Reservation, Shared, Timestamp,
};

use crate::nodes::{Inventory, NodeSet};
use crate::planning::{FAR_OFF, Window};

/// How many periods of a recurring reservation are worked out. A job that fits between none of them
/// has no planned start.
pub(super) const PERIODS_LIMIT: usize = 400;

/// One reservation, in the form that placement needs.
pub(crate) struct ReservedWindow {
    pub reservation: Shared<Reservation>,
    pub(super) nodes: NodeSet,
    /// On the nodes that it has only part of.
    cpus: BTreeMap<NodeId, IndexSet>,
    /// The devices that it has on those.
    gres: BTreeMap<NodeId, Vec<GresShare>>,
    /// The present or next one, and those after it.
    periods: Vec<Period>,
}

/// What a reservation has of one node.
#[derive(Clone, Copy)]
pub(super) enum ReservedPart<'a> {
    Nothing,
    Cpus(&'a IndexSet),
    WholeNode,
}

impl ReservedWindow {
    fn new(
        reservation: &Shared<Reservation>,
        inventory: &Inventory,
        policy: &Policy,
        now: Timestamp,
    ) -> Self {
        let mut cpus = BTreeMap::new();
        let mut gres = BTreeMap::new();
        for node in &reservation.nodes {
            if let (Some(id), Some(reserved_cpus)) = (inventory.find(&node.name), &node.cpus) {
                cpus.insert(id, reserved_cpus.clone());
                gres.insert(id, node.gres.clone());
            }
        }
        Self {
            reservation: reservation.clone(),
            nodes: inventory.find_all(reservation.nodes.iter().map(|node| &node.name)),
            cpus,
            gres,
            periods: coming_periods(reservation, policy, now),
        }
    }

    /// Empty also where it has the whole node.
    pub(super) fn gres_on(&self, node: NodeId) -> &[GresShare] {
        self.gres.get(&node).map_or(&[], Vec::as_slice)
    }

    /// The first of its periods that reaches into the window.
    pub fn period_during(&self, window: Window) -> Option<Period> {
        let over = self
            .periods
            .partition_point(|period| period.end <= window.from);
        let next = *self.periods.get(over)?;
        (next.start < window.until).then_some(next)
    }

    pub(super) fn part_of(&self, node: NodeId) -> ReservedPart<'_> {
        if !self.nodes.contains(node) {
            return ReservedPart::Nothing;
        }
        match self.cpus.get(&node) {
            Some(cpus) => ReservedPart::Cpus(cpus),
            None => ReservedPart::WholeNode,
        }
    }

    /// Whether its jobs may run nowhere else.
    pub(super) fn confines_its_jobs(&self) -> bool {
        !self.reservation.has(Flexible) && !self.reservation.has(AnyNodes)
    }

    /// Whether its jobs may use what the other has, because it was allowed to overlap that.
    fn overrides(&self, other: &Self) -> bool {
        let is_stronger = self.reservation.has(Maintenance)
            || (self.reservation.has(Overlap) && !other.reservation.has(Maintenance));
        is_stronger && self.confines_its_jobs()
    }
}

fn coming_periods(reservation: &Reservation, policy: &Policy, now: Timestamp) -> Vec<Period> {
    if reservation.floating.is_some() {
        let period = reservation.period_at(now);
        return Vec::from_iter((period.start < period.end).then_some(period));
    }
    let periods = reservation.periods(now, &policy.zone);
    let mut periods: Vec<Period> = periods.take(PERIODS_LIMIT).collect();
    // The last stands for all that have not been worked out.
    if let Some(last) = periods.get_mut(PERIODS_LIMIT - 1) {
        last.end = FAR_OFF;
    }
    periods
}

#[derive(Default)]
pub(crate) struct Calendar {
    /// Entry for entry as the reservations.
    pub(super) windows: Vec<ReservedWindow>,
    /// Of all their periods, in order. Those that float are left out, as they come no nearer.
    starts: Vec<Timestamp>,
    /// Each live job that names a reservation, with that name.
    members: BTreeSet<(String, JobId)>,
    /// For those with PURGE_COMP. After a restart the count starts again.
    pub(super) idle_since: BTreeMap<String, Timestamp>,
    /// The nodes' revision when the reservations were last checked against them.
    pub(super) checked_nodes_revision: u64,
    pub(super) has_unsaved_changes: bool,
}

impl Calendar {
    /// Indexes these reservations in place of the earlier ones. Their jobs must then be added.
    pub fn set_reservations(
        &mut self,
        reservations: &[Shared<Reservation>],
        inventory: &Inventory,
        policy: &Policy,
        now: Timestamp,
    ) {
        self.members.clear();
        self.idle_since
            .retain(|name, _| reservations.iter().any(|kept| kept.name == *name));
        self.windows = reservations
            .iter()
            .map(|reservation| ReservedWindow::new(reservation, inventory, policy, now))
            .collect();
        self.starts.clear();
        for window in &self.windows {
            if window.reservation.floating.is_none() {
                self.starts
                    .extend(window.periods.iter().map(|period| period.start));
            }
        }
        self.starts.sort_unstable();
    }

    /// Moves the reservations with TIME_FLOAT on. If there are any, it gives all reservations as
    /// they then are.
    pub(super) fn float(
        &mut self,
        policy: &Policy,
        now: Timestamp,
    ) -> Option<Vec<Shared<Reservation>>> {
        let mut has_moved = false;
        for window in &mut self.windows {
            let period = window.reservation.period_at(now);
            if period != window.reservation.period {
                window.reservation.edit().period = period;
                window.periods = coming_periods(&window.reservation, policy, now);
                has_moved = true;
            }
        }
        let all = self.windows.iter().map(|window| window.reservation.clone());
        has_moved.then(|| all.collect())
    }

    /// Whether the reservations have changed since this was last called.
    pub fn take_unsaved_changes(&mut self) -> bool {
        std::mem::take(&mut self.has_unsaved_changes)
    }

    pub fn is_empty(&self) -> bool {
        self.windows.is_empty()
    }

    /// For every job that has not ended.
    pub fn add_job(&mut self, job: &Job) {
        if let Some(name) = &job.admitted.reservation {
            self.members.insert((name.clone(), job.id));
        }
    }

    pub fn remove_job(&mut self, job: &Job) {
        if let Some(name) = &job.admitted.reservation {
            self.members.remove(&(name.clone(), job.id));
        }
    }

    pub(super) fn members_of(&self, name: &str) -> impl Iterator<Item = JobId> + use<'_> {
        let first = (name.to_owned(), JobId(0));
        let last = (name.to_owned(), JobId(u32::MAX));
        self.members.range(first..=last).map(|(_, id)| *id)
    }

    /// Whether both have the same jobs, and the same resources for each reservation.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let is_same = |(one, other): (&ReservedWindow, &ReservedWindow)| {
            one.reservation.is(&other.reservation)
                && one.nodes == other.nodes
                && one.cpus == other.cpus
        };
        self.members == other.members
            && self.windows.len() == other.windows.len()
            && self.windows.iter().zip(&other.windows).all(is_same)
    }

    /// That of the reservation which the job is in.
    pub(super) fn window_of(&self, job: &Job) -> Option<&ReservedWindow> {
        let name = job.admitted.reservation.as_ref()?;
        let mut windows = self.windows.iter();
        windows.find(|window| window.reservation.name == *name)
    }

    /// The name of the job's reservation, if that lets other jobs in for as long as its own do not
    /// want the room.
    pub fn lending_reservation(&self, job: &Job) -> Option<&str> {
        let reservation = &self.window_of(job)?.reservation;
        reservation
            .max_start_delay_seconds
            .map(|_| reservation.name.as_str())
    }

    /// Whether `other` is, or would be, in the job's reservation only by such a loan.
    pub fn has_lent_to(&self, job: &Job, other: &Job) -> bool {
        let Some(window) = self.window_of(job) else {
            return false;
        };
        let reservation = &window.reservation;
        let is_on_its_nodes = || {
            let Some(allocation) = other.allocation() else {
                return true;
            };
            let mut shares = allocation.nodes.iter();
            shares.any(|share| reservation.nodes.iter().any(|node| node.name == share.node))
        };
        reservation.lends_with(other.notice_seconds())
            && other.admitted.reservation != job.admitted.reservation
            && is_on_its_nodes()
    }

    /// The only nodes that the job may have, if its reservation says so.
    pub fn nodes_confining(&self, job: &Job) -> Option<&NodeSet> {
        let window = self.window_of(job)?;
        window.confines_its_jobs().then_some(&window.nodes)
    }

    /// The reservations that keep the job out at some time in the window, each with its first
    /// period there.
    pub(super) fn closed_to<'a>(
        &'a self,
        job: &Job,
        window: Window,
    ) -> impl Iterator<Item = (&'a ReservedWindow, Period)> + Clone + use<'a> {
        self.closed_with_notice(job, window, job.notice_seconds())
    }

    /// The same, as if the job had promised to leave within that time, or had not.
    pub(super) fn closed_with_notice<'a>(
        &'a self,
        job: &Job,
        window: Window,
        notice_seconds: Option<u32>,
    ) -> impl Iterator<Item = (&'a ReservedWindow, Period)> + Clone + use<'a> {
        let of_job = self.window_of(job);
        let is_open = move |other: &ReservedWindow| {
            other.reservation.lends_with(notice_seconds)
                || of_job.is_some_and(|of_job| {
                    of_job.reservation.is(&other.reservation) || of_job.overrides(other)
                })
        };
        self.windows
            .iter()
            .filter(move |other| !is_open(other))
            .filter_map(move |other| Some((other, other.period_during(window)?)))
    }

    /// Those of [`Self::closed_to`] that have any of these nodes.
    pub fn in_the_way<'a>(
        &'a self,
        job: &Job,
        nodes: &'a NodeSet,
        window: Window,
    ) -> impl Iterator<Item = (&'a ReservedWindow, Period)> + use<'a> {
        self.closed_to(job, window)
            .filter(|(reserved, _)| !reserved.nodes.intersection(nodes).is_empty())
    }

    /// If a job could run in that window now: the first later start from which a run of that length
    /// would reach into one more reserved period.
    pub fn next_collision(&self, window: Window) -> Option<Timestamp> {
        let reached = self.starts.partition_point(|start| *start < window.until);
        let margin_ms = self.starts.get(reached)?.0 - window.until.0;
        Some(Timestamp(window.from.0 + margin_ms + 1))
    }

    /// The next moment at which each reservation gives its nodes back.
    pub fn next_ends(&self) -> impl Iterator<Item = Timestamp> {
        let periods = self
            .windows
            .iter()
            .filter_map(|window| window.periods.first());
        periods.map(|period| period.end)
    }
}
