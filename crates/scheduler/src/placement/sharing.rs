//! OverSubscribe: when no CPUs are idle, the jobs of one partition may run on the same ones.

use std::borrow::Cow;

use slalom_model::{Allocation, Capacity, IndexSet, Job, Oversubscribe, Partition, Sharing};

use crate::Scheduler;
use crate::nodes::NodeState;
use crate::placement::largest;
use crate::planning::Applicant;

pub(crate) fn most_jobs_per_cpu(partition: &Partition) -> u16 {
    match partition.oversubscribe {
        Oversubscribe::Yes(jobs) | Oversubscribe::Force(jobs) => jobs,
        Oversubscribe::No | Oversubscribe::Exclusive => 1,
    }
}

/// How many jobs, itself among them, may be on each of the job's CPUs.
pub(crate) fn jobs_per_cpu(job: &Job, partition: &Partition) -> u16 {
    let is_forced = matches!(partition.oversubscribe, Oversubscribe::Force(_));
    if is_forced || job.admitted().resources.sharing == Sharing::Oversubscribe {
        most_jobs_per_cpu(partition)
    } else {
        1
    }
}

/// The CPUs that are in more than `most` of the sets.
pub(crate) fn held_by_more_than<'a>(
    most: usize,
    sets: impl Iterator<Item = &'a IndexSet>,
) -> IndexSet {
    let mut layers: Vec<IndexSet> = Vec::new();
    for cpus in sets {
        let mut rising = cpus.clone();
        for layer in &mut layers {
            (rising, *layer) = (layer.intersection(&rising), layer.union(&rising));
        }
        layers.extend((!rising.is_empty()).then_some(rising));
    }
    layers.into_iter().nth(most).unwrap_or_default()
}

impl Scheduler {
    /// Memory and devices are never shared.
    fn shareable(
        &self,
        job: &Job,
        partition: &str,
        jobs: u16,
        slot: &NodeState,
    ) -> Option<Capacity> {
        let is_private = || self.keeps_other_users_out(job, partition);
        if !slot.node.takes_jobs() || slot.bars(job.owner.uid, is_private) {
            return None;
        }
        let holdings = || slot.jobs.values().filter(|holding| holding.holds_cpus);
        let full = held_by_more_than(
            usize::from(jobs) - 1,
            holdings().map(|holding| &holding.share().cpus),
        );
        let closed = holdings()
            .filter(|holding| !holding.shares_cpus || holding.allocation.partition != partition);
        let cpus = closed.fold(slot.total.cpus.difference(&full), |left, holding| {
            left.difference(&holding.share().cpus)
        });
        Some(Capacity {
            cpus,
            ..slot.free.clone()
        })
    }

    /// Allocations on the least crowded CPUs that will do, away from the `closed` nodes.
    pub(crate) fn allocate_shared(
        &self,
        applicant: Applicant,
        closed: &IndexSet,
    ) -> Option<Vec<Allocation>> {
        // The components of a heterogeneous job are in several partitions, and get only idle CPUs.
        let [job] = applicant.jobs else { return None };
        applicant.partitions.iter().find_map(|index| {
            let partition = &self.view.partitions[*index];
            let most = Some(jobs_per_cpu(job, partition)).filter(|most| *most > 1)?;
            let applicant = Applicant {
                partitions: std::slice::from_ref(index),
                ..applicant
            };
            let sparing = |spared: u64| {
                self.allocate_at(applicant, (self.now, None), |job, _, index, slot| {
                    let offer = (!closed.contains(index as u32))
                        .then(|| self.shareable(job, &partition.name, most - spared as u16, slot));
                    offer.flatten().map(Cow::Owned)
                })
            };
            sparing(0)?;
            let mut given = sparing(largest(0, u64::from(most) - 2, |spared| {
                sparing(spared).is_some()
            }))?;
            self.use_idle_cpus(job, &mut given[0]);
            Some(given)
        })
    }

    /// Placement cannot tell an idle CPU from a busy one. Where the job does not mind which it has, they are swapped.
    fn use_idle_cpus(&self, job: &Job, allocation: &mut Allocation) {
        let wanted = &job.admitted().resources;
        let is_choosy = wanted
            .tasks_per_socket
            .or(wanted.tasks_per_core)
            .or(wanted.threads_per_core)
            .is_some();
        let window = self.stay_from(self.now, self.limit_in(job, &allocation.partition));
        for share in allocation
            .nodes
            .iter_mut()
            .filter(|share| !is_choosy && share.gres.is_empty())
        {
            let Some(index) = self.inventory.find(&share.node) else {
                continue;
            };
            let free = &self.inventory.slot(index).free;
            let Some(offer) = self.restrict(job, window, index, Cow::Borrowed(free)) else {
                continue;
            };
            let (idle, busy) = (
                offer.cpus.difference(&share.cpus),
                share.cpus.difference(&free.cpus),
            );
            let count = idle.len().min(busy.len());
            share.cpus = share
                .cpus
                .difference(&busy.first_n(count))
                .union(&idle.first_n(count));
        }
    }
}
