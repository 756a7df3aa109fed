//! Chooses a reservation's nodes and cores, clear of other reservations and of the jobs that will still be running.

use slalom_model::ReservationFlag::{
    AllNodes, IgnoreJobs, Maintenance, NamedNodes, Overlap, PartitionNodes, Static,
};
use slalom_model::{
    Constraint, Fault, IndexSet, Period, Refusal, Reservation, ReservedNode, hostlist, rounded_down,
};

use super::Fence;
use super::windows::PERIODS_LIMIT;
use crate::Scheduler;
use crate::placement::deal;
use crate::snapshot::license_count;

/// What a reservation is chosen against.
struct Survey<'a> {
    new: &'a Reservation,
    /// What it had, if that was for all of the new time: the jobs there have been accepted already.
    had: IndexSet,
    /// The other reservations of the same time.
    rivals: Vec<&'a Fence>,
}

impl Scheduler {
    fn coincide(&self, one: &Reservation, other: &Reservation) -> bool {
        let from = one.period.start.max(other.period.start).max(self.now);
        let times = |own: &Reservation| {
            own.periods(from, &self.policy.zone)
                .take(PERIODS_LIMIT)
                .collect::<Vec<_>>()
        };
        let theirs = times(other);
        let meets = |own: &Period| {
            theirs
                .get(theirs.partition_point(|next| next.end <= own.start))
                .is_some_and(|next| next.start < own.end)
        };
        times(one).iter().any(meets)
    }

    fn survey<'a>(&'a self, new: &'a Reservation, old: Option<&Reservation>) -> Survey<'a> {
        let overlaps = |own: &Reservation| own.has(Maintenance) || own.has(Overlap);
        let is_rival = |Fence {
                            reservation: other, ..
                        }: &&Fence| {
            other.name != new.name
                && !overlaps(new)
                && !overlaps(other)
                && self.coincide(new, other)
        };
        let had = old
            .filter(|old| old.period.start <= new.period.start)
            .into_iter()
            .flat_map(|old| &old.nodes);
        let had = self.inventory.find_all(had.map(|on| &on.name));
        Survey {
            new,
            had,
            rivals: self.calendar.fences.iter().filter(is_rival).collect(),
        }
    }

    /// The CPUs of a node that no rival has, and then those of them that no job will still have.
    fn unclaimed(&self, survey: &Survey, index: usize) -> (IndexSet, IndexSet) {
        let (slot, new) = (self.inventory.slot(index), survey.new);
        let parts = survey
            .rivals
            .iter()
            .filter_map(|fence| fence.part_of(index));
        let unreserved = parts.fold(slot.total.cpus.clone(), |left, part| {
            left.difference(part.unwrap_or(&left))
        });
        let minds_jobs = !new.has(IgnoreJobs) && !survey.had.contains(index as u32);
        let staying = slot.jobs.iter().filter(|((until, id), _)| {
            minds_jobs
                && *until > new.period.start.max(self.now)
                && self.view.jobs[id].admitted().reservation.as_ref() != Some(&new.name)
        });
        let idle = staying.fold(unreserved.clone(), |left, (_, holding)| {
            left.difference(&holding.share().cpus)
        });
        (unreserved, idle)
    }

    /// The cores that it could have there. One that wants whole nodes can have all or none.
    fn cores_for(&self, survey: &Survey, index: usize) -> (IndexSet, u32) {
        let (slot, (_, idle)) = (self.inventory.slot(index), self.unclaimed(survey, index));
        let threads = slot.node.spec.hardware.cpus_per_core();
        let is_usable = !survey.new.core_counts.is_empty() || idle == slot.total.cpus;
        (
            if is_usable {
                rounded_down(&idle, threads)
            } else {
                IndexSet::default()
            },
            threads,
        )
    }

    /// Settles the nodes and cores of a new or changed reservation, and checks its licenses.
    pub(super) fn furnish(
        &self,
        new: &mut Reservation,
        old: Option<&Reservation>,
    ) -> Result<(), Refusal> {
        let is_counted =
            new.node_count.is_some() || (!new.core_counts.is_empty() && !new.has(NamedNodes));
        if new.has(PartitionNodes) {
            new.flags.remove(&AllNodes);
        } else if is_counted && new.partition.is_none() && new.nodes.is_empty() {
            new.partition = self
                .view
                .partitions
                .iter()
                .find(|own| own.is_default)
                .map(|own| own.name.clone());
        }
        let survey = self.survey(new, old);
        self.check_reserved_licenses(&survey)?;
        let nodes = if is_counted {
            self.pick_nodes(&survey)?
        } else {
            self.named_nodes(new)
        };
        let nodes = self.take_parts(&survey, &nodes, old)?;
        new.nodes = nodes;
        Ok(())
    }

    fn check_reserved_licenses(&self, survey: &Survey) -> Result<(), Refusal> {
        for wanted in &survey.new.licenses {
            let total = self
                .view
                .licenses
                .iter()
                .find(|own| own.name == wanted.name)
                .map_or(0, |own| own.total);
            let rivals = survey
                .rivals
                .iter()
                .map(|fence| license_count(&fence.reservation.licenses, &wanted.name));
            let left = u64::from(total).saturating_sub(rivals.sum());
            if u64::from(wanted.count) > left {
                let cause = format!(
                    "only {left} licenses called {:?} can be reserved for that time",
                    wanted.name
                );
                return Err(Fault::INVALID_LICENSE.because(cause));
            }
        }
        Ok(())
    }

    /// The partition's nodes, or else all.
    fn pool(&self, new: &Reservation) -> IndexSet {
        let partition = new
            .partition
            .as_ref()
            .and_then(|name| self.find_partition(name));
        partition.map_or(IndexSet::below(self.inventory.len() as u32), |index| {
            self.reaches[index].nodes.clone()
        })
    }

    fn named_nodes(&self, new: &Reservation) -> IndexSet {
        if !(new.has(AllNodes)
            || new.has(PartitionNodes)
            || (new.partition.is_some() && !new.has(NamedNodes)))
        {
            return self.inventory.find_all(new.nodes.iter().map(|on| &on.name));
        }
        let plans = new.features.clone().unwrap_or_default().plans();
        let features = |index: &u32| &self.inventory.slot(*index as usize).node.spec.features;
        self.pool(new)
            .iter()
            .filter(|index| plans.iter().any(|plan| plan.admits(features(index))))
            .collect()
    }

    /// Those that it has or was given come first, then those in no other reservation, then idle ones, then the lightest.
    fn pick_nodes(&self, survey: &Survey) -> Result<IndexSet, Refusal> {
        let new = survey.new;
        let given = self.inventory.find_all(new.nodes.iter().map(|on| &on.name));
        let node = |index: u32| &self.inventory.slot(index as usize).node;
        let is_usable = |index: &u32| {
            node(*index).service.takes_jobs() || (given.contains(*index) && new.has(Static))
        };
        let cores = |index: u32| {
            Some(self.cores_for(survey, index as usize)).map(|(cpus, threads)| cpus.len() / threads)
        };
        let pool = self.pool(new).union(&given);
        let mut usable: Vec<_> = pool
            .iter()
            .filter(is_usable)
            .filter_map(|index| Some((index, cores(index)?)))
            .collect();
        let (count, total) = match new.core_counts[..] {
            [] | [_] => (
                new.node_count,
                new.core_counts.first().copied().unwrap_or(0),
            ),
            ref each => (Some(each.len() as u32), 0),
        };
        let least = new.core_counts.iter().copied().max().filter(|_| total == 0);
        let least = least
            .or(count.map(|count| total.div_ceil(count.max(1))))
            .unwrap_or(1)
            .max(1);
        usable.retain(|(_, cores)| *cores >= least);
        let overlapped = self
            .calendar
            .fences
            .iter()
            .filter(|fence| self.coincide(new, &fence.reservation));
        let overlapped = overlapped.fold(IndexSet::default(), |all, fence| all.union(&fence.nodes));
        usable.sort_by_key(|(index, _)| {
            (
                !given.contains(*index),
                overlapped.contains(*index),
                node(*index).jobs > 0,
                node(*index).spec.weight,
            )
        });
        let found = new
            .features
            .as_ref()
            .map_or_else(|| Constraint::default().plans(), Constraint::plans);
        let found = found.into_iter().find_map(|plan| {
            let suitable = || {
                usable
                    .iter()
                    .filter(|(index, _)| plan.admits(&node(*index).spec.features))
            };
            let mut picked = IndexSet::default();
            for (test, wanted) in &plan.counts {
                let having = suitable()
                    .map(|(index, _)| *index)
                    .filter(|index| test.admits(&node(*index).spec.features));
                let having: IndexSet = having.take(*wanted as usize).collect();
                picked = picked.union(Some(&having).filter(|having| having.len() == *wanted)?);
            }
            let mut cores: u32 = suitable()
                .filter(|(index, _)| picked.contains(*index))
                .map(|(_, cores)| cores)
                .sum();
            let mut rest = suitable()
                .filter(|(index, _)| !picked.contains(*index))
                .collect::<Vec<_>>()
                .into_iter();
            while count.map_or(cores < total, |count| picked.len() < count) {
                let (index, more) = rest.next()?;
                (picked, cores) = (picked.union(&(*index..index + 1).into()), cores + more);
            }
            Some(picked)
        });
        found.ok_or_else(|| {
            let cause = "too few nodes suit it and are clear of other reservations and of jobs at that time";
            Fault::NODES_BUSY.because(format!("{cause}; Flags=IGNORE_JOBS disregards the jobs"))
        })
    }

    fn take_parts(
        &self,
        survey: &Survey,
        nodes: &IndexSet,
        old: Option<&Reservation>,
    ) -> Result<Vec<ReservedNode>, Refusal> {
        let name = |index: u32| self.inventory.name(index as usize).to_owned();
        let counts = &survey.new.core_counts;
        if counts.is_empty() {
            let total = |index: u32| &self.inventory.slot(index as usize).total.cpus;
            let rival = survey
                .rivals
                .iter()
                .find(|fence| !fence.nodes.intersection(nodes).is_empty());
            if let Some(Fence {
                reservation,
                nodes: theirs,
                ..
            }) = rival
            {
                let common = hostlist::fold(theirs.intersection(nodes).iter().map(name));
                let cause = format!(
                    "{} has {common} at that time; Flags=OVERLAP allows that",
                    reservation.name
                );
                return Err(Fault::RESERVATION_OVERLAP.because(cause));
            }
            let busy = nodes
                .iter()
                .filter(|index| self.unclaimed(survey, *index as usize).1 != *total(*index));
            return match hostlist::fold(busy.map(name)) {
                busy if busy.is_empty() => Ok(nodes
                    .iter()
                    .map(|index| ReservedNode {
                        name: name(index),
                        cpus: None,
                    })
                    .collect()),
                busy => Err(Fault::NODES_BUSY.because(format!(
                    "jobs on {busy} may run into it; Flags=IGNORE_JOBS allows that"
                ))),
            };
        }
        let free: Vec<_> = nodes
            .iter()
            .map(|index| self.cores_for(survey, index as usize))
            .collect();
        let room: Vec<u64> = free
            .iter()
            .map(|(cpus, threads)| u64::from(cpus.len() / threads))
            .collect();
        let each = match counts[..] {
            [total] => deal(total.into(), &room, Some(1)),
            _ if counts.len() == room.len() => {
                Some(counts.iter().map(|count| u64::from(*count)).collect())
            }
            _ => {
                return Err(Fault::INVALID_VALUE
                    .because("CoreCnt is one total, or one number for each node"));
            }
        };
        let each = each.filter(|each| each.iter().zip(&room).all(|(wanted, room)| wanted <= room));
        let each = each.ok_or_else(|| {
            Fault::NODES_BUSY.because("those nodes cannot spare that many cores at that time")
        })?;
        let part = |((index, (cpus, threads)), count): ((u32, &(IndexSet, u32)), u64)| {
            let (name, count) = (name(index), count as u32 * threads);
            let before =
                old.and_then(|old| old.nodes.iter().find(|on| on.name == name)?.cpus.as_ref());
            let kept = before
                .map(|before| before.intersection(cpus).first_n(count))
                .unwrap_or_default();
            ReservedNode {
                name,
                cpus: Some(kept.union(&cpus.difference(&kept).first_n(count - kept.len()))),
            }
        };
        Ok(nodes.iter().zip(&free).zip(each).map(part).collect())
    }

    /// The reservation with other nodes, if it follows a partition that has changed or can replace one that is down.
    pub(super) fn mended(&self, old: &Reservation) -> Option<Reservation> {
        let is_out = |on: &ReservedNode| {
            self.inventory
                .find(&on.name)
                .is_none_or(|index| !self.inventory.slot(index).node.service.takes_jobs())
        };
        let mut new = old.clone();
        if old.has(PartitionNodes) && old.core_counts.is_empty() {
            self.find_partition(old.partition.as_ref()?)?;
            let whole = |index: u32| ReservedNode {
                name: self.inventory.name(index as usize).to_owned(),
                cpus: None,
            };
            new.nodes = self.named_nodes(old).iter().map(whole).collect();
        } else if old.node_count.is_some()
            && !old.has(Static)
            && !old.has(Maintenance)
            && old.nodes.iter().any(is_out)
        {
            self.furnish(&mut new, Some(old)).ok()?;
        }
        (new.nodes != old.nodes).then_some(new)
    }
}
