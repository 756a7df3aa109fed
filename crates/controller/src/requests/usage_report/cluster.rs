//! Divides the whole cluster's time: allocated, down, planned down, planned and idle.
//!
//! What a reservation holds counts as allocated, or as planned down if it is for maintenance,
//! whether or not jobs use it. Each second is counted once: a job inside a reservation adds only
//! what that does not hold, a node that reservations share counts in one of them, and a node's
//! outage is taken out of its reservation's time.

use slalom_model::accounting::{Amounts, CPU, Report};
use slalom_model::{Job, Outage, Period, Timestamp};

use super::hours::{Cpus, Hours};
use super::reservations::{Reservations, ReservedTime};
use super::{Held, add_resource_seconds, overlap, seconds_of};

pub(super) struct ClusterSums {
    period: Period,
    /// All but its rows and its waiting time.
    report: Report,
    /// The end of the last record of the cluster's size.
    sized_until: Timestamp,
    hours: Hours,
}

impl ClusterSums {
    pub fn new(period: Period) -> Self {
        Self {
            period,
            report: Report::default(),
            sized_until: period.start,
            hours: Hours::of(period),
        }
    }

    /// Give these in the order of their starts. Where two overlap, as the record of a Slurm cluster
    /// and that of its successor can, the earlier counts.
    pub fn add_size(&mut self, period: Period, resources: Amounts) {
        let unsized_part = Period {
            start: self.sized_until,
            end: self.period.end,
        };
        let within = overlap(period, unsized_part);
        if within.start > within.end || within.end == self.period.start {
            return;
        }
        let seconds = seconds_of(within);
        self.sized_until = within.end;
        self.report.seconds += seconds;
        add_resource_seconds(&mut self.report.reported, &resources, seconds);
        self.add_free(resources.get(CPU).into(), within);
        if seconds > 0 {
            self.report.capacity = resources;
        }
    }

    /// For when all reservations are known, and before any outage is added.
    pub fn settle_shared_nodes(&mut self, reservations: &mut Reservations) {
        reservations.divide_nodes();
        reservations.leave_out_ceded(self.period, |cpus, part| self.add_free(cpus, part));
    }

    pub fn add_outage(&mut self, period: Period, outage: &Outage, reservations: &mut Reservations) {
        let within = overlap(period, self.period);
        let cpus = outage.resources.get(CPU);
        self.add_free(-i128::from(cpus), within);

        let mut maintenance_seconds = 0;
        for reservation in reservations.on_node(&outage.node, within) {
            let lost_cpus = cpus.min(reservation.terms.resources.get(CPU));
            for part in reservation.parts_with(&outage.node, within) {
                reservation.lose(lost_cpus.saturating_mul(seconds_of(part)));
                self.add_free(lost_cpus.into(), part);
                if reservation.is_maintenance() {
                    maintenance_seconds += seconds_of(part);
                }
            }
        }
        let seconds = seconds_of(within);
        let planned_seconds = if outage.is_planned {
            seconds
        } else {
            maintenance_seconds.min(seconds)
        };
        let report = &mut self.report;
        add_resource_seconds(&mut report.planned_down, &outage.resources, planned_seconds);
        add_resource_seconds(
            &mut report.down,
            &outage.resources,
            seconds - planned_seconds,
        );
    }

    /// A job that waits for its reservation wants nothing of the rest of the cluster.
    pub fn add_waiting_time(&mut self, job: &Job) {
        let (Some(start), None) = (job.eligible_at, &job.admitted.reservation) else {
            return;
        };
        let started_at = job.run().map(|run| run.started_at);
        let ended_at = job.outcome().map(|outcome| outcome.at);
        let end = started_at.or(ended_at).unwrap_or(Timestamp::NEVER);
        let wanted = i128::from(job.admitted.totals.cpus) * i128::from(job.count());
        let waited = overlap(Period { start, end }, self.period);
        self.hours.add(Cpus { free: 0, wanted }, waited);
    }

    pub fn add_job(&mut self, held: &Held, within: Period) {
        let seconds = held.seconds_in(within);
        add_resource_seconds(&mut self.report.allocated, &held.resources, seconds);
        self.add_free(-i128::from(held.resources.get(CPU)), within);
    }

    /// Takes back what [`Self::add_job`] counted, as far as the reservation counts it too.
    pub fn leave_to_reservation(&mut self, held: &Held, part: Period, reservation: &ReservedTime) {
        if !reservation.is_tracked() {
            return;
        }
        for (resource, reserved) in reservation.terms.resources.iter() {
            let count = held.resources.get(resource).min(reserved);
            if let Some(sum) = self.report.allocated.0.get_mut(resource) {
                *sum = sum.saturating_sub(count.saturating_mul(held.seconds_in(part)));
            }
            if resource == CPU {
                self.add_free(count.into(), part);
            }
        }
    }

    pub fn add_reservation(&mut self, reservation: &ReservedTime, within: Period) {
        let sums = if reservation.is_maintenance() {
            &mut self.report.planned_down
        } else {
            &mut self.report.allocated
        };
        add_resource_seconds(sums, &reservation.offered_in(within), 1);
        self.add_free(-i128::from(reservation.terms.resources.get(CPU)), within);
    }

    fn add_free(&mut self, free: i128, part: Period) {
        self.hours.add(Cpus { free, wanted: 0 }, part);
    }

    pub fn into_report(self) -> Report {
        let waiting = self.hours.waiting();
        Report {
            planned: waiting.planned,
            overcommitted: waiting.overcommitted,
            ..self.report
        }
    }
}
