//! The reservations of a period, with what their jobs used and what their nodes' outages cost them.

use std::collections::{HashMap, HashSet};

use slalom_model::ReservationFlag::{IgnoreJobs, Maintenance, Overlap};
use slalom_model::accounting::{Amounts, CPU, ReservationUse};
use slalom_model::{Job, Period, ReservationTerms, SiteRecordId, hostlist};

use super::{Held, add_resource_seconds, overlap, seconds_of};

/// One record of a reservation.
pub(super) struct ReservedTime {
    id: SiteRecordId,
    pub period: Period,
    pub terms: ReservationTerms,
    /// The resource-seconds that its jobs held.
    used: Amounts,
    /// For nodes that were out of service, or counted in another reservation.
    lost_cpu_seconds: u64,
    /// When each node counted in another reservation. A node's periods may overlap.
    ceded: HashMap<String, Vec<Period>>,
}

impl ReservedTime {
    /// With IGNORE_JOBS, other jobs may have held the same CPUs. So only jobs are counted then.
    pub fn is_tracked(&self) -> bool {
        !self.terms.has(IgnoreJobs)
    }

    pub fn is_maintenance(&self) -> bool {
        self.terms.has(Maintenance)
    }

    fn may_share_nodes(&self) -> bool {
        self.is_maintenance() || self.terms.has(Overlap)
    }

    /// The parts of that time in which the node counts in this reservation.
    pub fn parts_with(&self, node: &str, within: Period) -> Vec<Period> {
        let whole = overlap(self.period, within);
        let mut ceded = self.ceded.get(node).cloned().unwrap_or_default();
        ceded.sort_by_key(|period| period.start);
        let mut parts = Vec::new();
        let mut start = whole.start;
        for period in ceded {
            parts.push(overlap(
                whole,
                Period {
                    start,
                    end: period.start,
                },
            ));
            start = start.max(period.end);
        }
        parts.push(Period {
            start,
            end: whole.end,
        });
        parts.retain(|part| seconds_of(*part) > 0);
        parts
    }

    pub fn lose(&mut self, cpu_seconds: u64) {
        self.lost_cpu_seconds = self.lost_cpu_seconds.saturating_add(cpu_seconds);
    }

    /// The resource-seconds that jobs could have used in the report's part of its period.
    pub fn offered_in(&self, within: Period) -> Amounts {
        let mut offered = Amounts::default();
        add_resource_seconds(&mut offered, &self.terms.resources, seconds_of(within));
        if let Some(cpu_seconds) = offered.0.get_mut(CPU) {
            *cpu_seconds = cpu_seconds.saturating_sub(self.lost_cpu_seconds);
        }
        offered
    }

    /// Those of them that no job used.
    pub fn idle_in(&self, within: Period) -> Amounts {
        let mut idle = self.offered_in(within);
        for (resource, seconds) in &mut idle.0 {
            *seconds = seconds.saturating_sub(self.used.get(resource));
        }
        idle
    }
}

#[derive(Default)]
pub(super) struct Reservations {
    /// In the order of their starts.
    records: Vec<ReservedTime>,
    /// The positions of each reservation's records.
    by_name: HashMap<String, Vec<usize>>,
    /// By the folded list, which the occurrences of a reservation share.
    node_sets: HashMap<String, HashSet<String>>,
}

impl Reservations {
    /// Give these in the order of their starts.
    pub fn add(&mut self, id: SiteRecordId, period: Period, terms: ReservationTerms) {
        let positions = self.by_name.entry(terms.name.clone()).or_default();
        positions.push(self.records.len());
        self.records.push(ReservedTime {
            id,
            period,
            terms,
            used: Amounts::default(),
            lost_cpu_seconds: 0,
            ceded: HashMap::new(),
        });
    }

    pub fn all(&self) -> &[ReservedTime] {
        &self.records
    }

    /// From the first start to the last end.
    pub fn span(&self) -> Option<Period> {
        let ends = self.records.iter().map(|record| record.period.end);
        Some(Period {
            start: self.records.first()?.period.start,
            end: ends.max()?,
        })
    }

    /// Counts a part of the job's run in its reservation. It gives each record that the job ran
    /// under, with the time that they share.
    pub fn add_job(
        &mut self,
        job: &Job,
        held: &Held,
        part: Period,
    ) -> Vec<(&ReservedTime, Period)> {
        let name = job.admitted.reservation.as_ref();
        let Some(positions) = name.and_then(|name| self.by_name.get(name)) else {
            return Vec::new();
        };
        let records = &mut self.records;
        let first = positions.partition_point(|at| records[*at].period.end <= part.start);
        let mut shared_times = Vec::new();
        for position in &positions[first..] {
            let record = &mut records[*position];
            if record.period.start >= part.end {
                break;
            }
            let shared = overlap(record.period, part);
            add_resource_seconds(&mut record.used, &held.resources, held.seconds_in(shared));
            shared_times.push((*position, shared));
        }
        let with_record = |(position, shared): (usize, Period)| (&self.records[position], shared);
        shared_times.into_iter().map(with_record).collect()
    }

    /// Expands the lists of nodes, and settles where a node counts while several reservations have
    /// it: in the one for maintenance, or else in the earliest.
    pub fn divide_nodes(&mut self) {
        for record in &self.records {
            let list = &record.terms.nodes;
            if !self.node_sets.contains_key(list) {
                let nodes = hostlist::expand(list).unwrap_or_default();
                self.node_sets
                    .insert(list.clone(), HashSet::from_iter(nodes));
            }
        }
        for position in 0..self.records.len() {
            let Some((early, later)) = self.records[position..].split_first_mut() else {
                break;
            };
            let end = early.period.end;
            for late in later.iter_mut().take_while(|late| late.period.start < end) {
                let may_share = early.may_share_nodes() || late.may_share_nodes();
                if !(may_share && early.is_tracked() && late.is_tracked()) {
                    continue;
                }
                let period = overlap(early.period, late.period);
                let shared = self.node_sets[&early.terms.nodes]
                    .intersection(&self.node_sets[&late.terms.nodes]);
                let yielding = if late.is_maintenance() && !early.is_maintenance() {
                    &mut *early
                } else {
                    late
                };
                for node in shared {
                    yielding.ceded.entry(node.clone()).or_default().push(period);
                }
            }
        }
    }

    /// Takes what counts in another reservation out of each one's time. It calls `add_free` with
    /// the CPUs that are thus not taken twice, in each part of the period.
    ///
    /// A record has only the sum of its CPUs, so its nodes are taken to be alike.
    pub fn leave_out_ceded(&mut self, period: Period, mut add_free: impl FnMut(i128, Period)) {
        for record in &mut self.records {
            let within = overlap(record.period, period);
            let node_count = self.node_sets[&record.terms.nodes].len().max(1);
            let cpus = record.terms.resources.get(CPU) / node_count as u64;
            let mut ceded_seconds = 0;
            for node in record.ceded.keys() {
                ceded_seconds += seconds_of(within);
                add_free(cpus.into(), within);
                for part in record.parts_with(node, within) {
                    ceded_seconds -= seconds_of(part);
                    add_free(-i128::from(cpus), part);
                }
            }
            record.lose(cpus.saturating_mul(ceded_seconds));
        }
    }

    /// The tracked records that have the node. Call [`Self::divide_nodes`] first.
    pub fn on_node(
        &mut self,
        node: &str,
        period: Period,
    ) -> impl Iterator<Item = &mut ReservedTime> {
        let node_sets = &self.node_sets;
        self.records.iter_mut().filter(move |record| {
            record.is_tracked()
                && seconds_of(overlap(record.period, period)) > 0
                && node_sets[&record.terms.nodes].contains(node)
        })
    }

    pub fn into_uses(self) -> Vec<ReservationUse> {
        let as_use = |record: ReservedTime| ReservationUse {
            id: record.id,
            period: record.period,
            terms: record.terms,
            used: record.used,
        };
        self.records.into_iter().map(as_use).collect()
    }
}
