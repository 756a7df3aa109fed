//! What reservations take out of a node's offer, and out of the licenses.

use std::borrow::Cow;
use std::collections::BTreeMap;

use slalom_model::ReservationFlag::{AnyNodes, Flexible, Magnetic, Maintenance, Overlap};
use slalom_model::{
    Allocation, Capacity, IndexSet, Job, LicenseCount, PendingReason, Period, Reservation, Shared,
    TimeLimit, Timestamp,
};

use crate::Scheduler;
use crate::planning::{Applicant, Window, milliseconds};
use crate::snapshot::license_count;

/// How many times of a recurring reservation are worked out. A job that fits between none of them has no planned start.
pub(super) const PERIODS_LIMIT: usize = 400;

pub(crate) struct Fence {
    pub reservation: Shared<Reservation>,
    pub nodes: IndexSet,
    /// On the nodes that it has only part of.
    cpus: BTreeMap<usize, IndexSet>,
    periods: Vec<Period>,
}

impl Fence {
    /// The first of its times that reaches into the window.
    pub fn during(&self, window: Window) -> Option<Period> {
        let next = self.periods.get(
            self.periods
                .partition_point(|period| period.end <= window.from),
        );
        next.copied().filter(|period| period.start < window.until)
    }

    /// The CPUs that it has on the node: `Some(None)` is all of them.
    pub fn part_of(&self, index: usize) -> Option<Option<&IndexSet>> {
        self.nodes
            .contains(index as u32)
            .then(|| self.cpus.get(&index))
    }

    /// Whether its jobs may run nowhere else.
    fn confines(&self) -> bool {
        !self.reservation.has(Flexible) && !self.reservation.has(AnyNodes)
    }
}

impl Scheduler {
    pub(super) fn fence(&self, reservation: &Shared<Reservation>) -> Fence {
        let parts = reservation
            .nodes
            .iter()
            .filter_map(|on| Some((self.inventory.find(&on.name)?, on.cpus.clone()?)));
        let mut periods: Vec<_> = reservation
            .periods(self.now, &self.policy.zone)
            .take(PERIODS_LIMIT)
            .collect();
        if let Some(last) = periods.get_mut(PERIODS_LIMIT - 1) {
            last.end = crate::planning::FAR_OFF;
        }
        let nodes = self
            .inventory
            .find_all(reservation.nodes.iter().map(|on| &on.name));
        Fence {
            reservation: reservation.clone(),
            nodes,
            cpus: parts.collect(),
            periods,
        }
    }

    pub(crate) fn stay_from(&self, from: Timestamp, limit: TimeLimit) -> Window {
        Window::lasting(from, milliseconds(limit))
    }

    fn own_fence(&self, job: &Job) -> Option<&Fence> {
        let name = job.admitted().reservation.as_ref()?;
        self.calendar
            .fences
            .iter()
            .find(|fence| fence.reservation.name == *name)
    }

    /// The only nodes that the job may have, if its reservation says so.
    pub(crate) fn confinement(&self, job: &Job) -> Option<&IndexSet> {
        self.own_fence(job)
            .filter(|fence| fence.confines())
            .map(|fence| &fence.nodes)
    }

    /// Those that keep the job out. Its own reservation may have been allowed to overlap others.
    pub(super) fn fences_against<'a>(
        &'a self,
        job: &Job,
    ) -> impl Iterator<Item = &'a Fence> + use<'a> {
        let own = self.own_fence(job).map(|fence| &fence.reservation);
        self.calendar.fences.iter().filter(
            move |Fence {
                      reservation: other, ..
                  }| {
                own.is_none_or(|own| {
                    let outranks =
                        own.has(Maintenance) || (own.has(Overlap) && !other.has(Maintenance));
                    let is_confined = !own.has(Flexible) && !own.has(AnyNodes);
                    !(own.is(other) || (outranks && is_confined))
                })
            },
        )
    }

    /// A job in a reservation is gone when that is over.
    fn cut_short(&self, job: &Job, window: Window) -> Window {
        let end = self.end_of_welcome(job).filter(|end| *end > window.from);
        Window {
            until: end.map_or(window.until, |end| end.min(window.until)),
            ..window
        }
    }

    /// What the job's own reservation lets it have of an offer, at any time.
    pub(crate) fn confine<'a>(
        &self,
        job: &Job,
        index: usize,
        mut offer: Cow<'a, Capacity>,
    ) -> Option<Cow<'a, Capacity>> {
        if let Some(fence) = self.own_fence(job).filter(|fence| fence.confines())
            && let Some(cpus) = fence.part_of(index)?
        {
            offer.to_mut().cpus = offer.cpus.intersection(cpus);
        }
        Some(offer)
    }

    /// What all reservations let the job have of an offer, for that time.
    pub(crate) fn fence_off<'a>(
        &self,
        job: &Job,
        window: Window,
        index: usize,
        offer: Cow<'a, Capacity>,
    ) -> Option<Cow<'a, Capacity>> {
        let (mut offer, window) = (
            self.confine(job, index, offer)?,
            self.cut_short(job, window),
        );
        for fence in self.fences_against(job) {
            if let Some(part) = fence
                .part_of(index)
                .filter(|_| fence.during(window).is_some())
            {
                // What is free later is known only by count, so it is taken to include the reserved CPUs.
                let cpus = match window.from > self.now {
                    true => offer
                        .cpus
                        .first_n(offer.cpus.len().saturating_sub(part?.len())),
                    false => offer.cpus.difference(part?),
                };
                offer.to_mut().cpus = cpus;
            }
        }
        Some(offer)
    }

    /// When the next reservation that is in the way of those allocations is over.
    pub(crate) fn fenced_until(
        &self,
        jobs: &[Shared<Job>],
        given: &[Allocation],
        window: Window,
    ) -> Option<Timestamp> {
        let until = |(job, allocation): (&Shared<Job>, &Allocation)| {
            let own = self
                .own_fence(job)
                .filter(|fence| !fence.reservation.has(Flexible));
            let next = own.map(|fence| {
                fence.during(Window {
                    until: Timestamp::NEVER,
                    ..window
                })
            });
            if let Some(start) =
                next.map(|next| next.map_or(crate::planning::FAR_OFF, |period| period.start))
                && start > window.from
            {
                return Some(start);
            }
            let is_in_the_way = |fence: &Fence| {
                allocation.nodes.iter().any(|share| {
                    let Some(index) = self.inventory.find(&share.node) else {
                        return false;
                    };
                    let all = self.inventory.slot(index).total.cpus.len();
                    fence.part_of(index).is_some_and(|part| {
                        part.is_none_or(|cpus| cpus.len() + share.cpus.len() > all)
                    })
                })
            };
            let window = self.cut_short(job, window);
            let periods = self
                .fences_against(job)
                .filter_map(|fence| fence.during(window).filter(|_| is_in_the_way(fence)));
            periods.map(|period| period.end).max()
        };
        jobs.iter().zip(given).filter_map(until).max()
    }

    /// The next moment at which each reservation gives its nodes back.
    pub(crate) fn reservation_ends(&self) -> impl Iterator<Item = Timestamp> {
        self.calendar
            .fences
            .iter()
            .filter_map(|fence| Some(fence.periods.first()?.end))
    }

    /// Why the job could not start now even on empty nodes, if reservations are why.
    pub(crate) fn reserved_against(&self, applicant: Applicant) -> Option<PendingReason> {
        self.calendar.fences.first()?;
        let (job, stay) = (
            &applicant.jobs[0],
            Window::lasting(self.now, self.shortest_stay(applicant)),
        );
        let claim = self.claim(job, applicant.partitions);
        let is_in_the_way = |fence: &&Fence| {
            fence.during(stay).is_some() && !fence.nodes.intersection(&claim).is_empty()
        };
        let is_maintenance = self
            .fences_against(job)
            .filter(is_in_the_way)
            .map(|fence| fence.reservation.has(Maintenance))
            .max()?;
        let room = self.allocate_all(applicant, |job, limit, index, slot| {
            let all = slot
                .node
                .takes_jobs()
                .then_some(Cow::Borrowed(&slot.total))?;
            self.fence_off(job, self.stay_from(self.now, limit), index, all)
        });
        room.is_none()
            .then_some(PendingReason::NodesReserved { is_maintenance })
    }

    /// A moment before which the job cannot start, if reservations leave it too few nodes or too few of its licenses.
    pub(crate) fn shut_out_until(
        &self,
        applicant: Applicant,
        wanted: &[LicenseCount],
    ) -> Option<Timestamp> {
        let (job, stay) = (
            &applicant.jobs[0],
            Window::lasting(self.now, self.shortest_stay(applicant)),
        );
        let in_the_way = || {
            self.fences_against(job)
                .filter(|fence| fence.during(stay).is_some())
        };
        let first_end = in_the_way()
            .filter_map(|fence| Some(fence.during(stay)?.end))
            .min()?;
        let lacks_licenses = self.view.licenses.iter().any(|license| {
            let reserved: u64 = in_the_way()
                .map(|fence| license_count(&fence.reservation.licenses, &license.name))
                .sum();
            license_count(wanted, &license.name) > u64::from(license.total).saturating_sub(reserved)
        });
        (lacks_licenses || self.reserved_against(applicant).is_some()).then_some(first_end)
    }

    /// The licenses that others' reservations will want while the job runs, and that their jobs do not hold already.
    pub(crate) fn licenses_reserved_against(&self, job: &Job, stay: Window) -> Vec<LicenseCount> {
        let mut reserved = Vec::new();
        for Fence { reservation, .. } in self
            .fences_against(job)
            .filter(|fence| fence.during(stay).is_some())
        {
            for license in &reservation.licenses {
                let members = self.calendar.members_of(&reservation.name);
                let held = members.filter_map(|id| self.view.jobs[&id].allocation());
                let used: u64 = held
                    .map(|own| license_count(&own.licenses, &license.name))
                    .sum();
                let count = u64::from(license.count).saturating_sub(used) as u32;
                reserved.push(LicenseCount {
                    count,
                    ..license.clone()
                });
            }
        }
        reserved
    }

    /// The job as it would be in each MAGNETIC reservation that would take it now, and outlast it.
    pub(crate) fn attracted(&self, applicant: Applicant) -> Vec<Shared<Job>> {
        let [job] = applicant.jobs else {
            return Vec::new();
        };
        let attracts = |own: &&Shared<Reservation>| {
            own.has(Magnetic)
                && job.admitted().reservation.is_none()
                && own.period.contains(self.now)
                && (own.has(Flexible)
                    || self.stay_from(self.now, job.time_limit).until <= own.period.end)
                && self.is_admitted(own, job, &[])
        };
        let inside = |reservation: &Shared<Reservation>| {
            let mut job = job.clone();
            let spec = job.edit().spec.edit();
            (spec.reservation, spec.was_attracted) = (Some(reservation.name.clone()), true);
            job
        };
        self.view
            .reservations
            .iter()
            .filter(attracts)
            .map(inside)
            .collect()
    }
}
