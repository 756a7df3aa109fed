//! Chooses the jobs to preempt: those of the lowest rank, as few as can be found, and none that is not needed.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{Allocation, Capacity, IndexSet, Job, PreemptMode};

use super::{Candidates, Victim};
use crate::Scheduler;
use crate::nodes::NodeState;
use crate::placement::capacity::Arithmetic;
use crate::planning::{Amounts, Applicant};
use crate::queue::Shape;

pub(crate) struct Choice {
    pub allocations: Vec<Allocation>,
    pub victims: Vec<Victim>,
}

/// What stays the same while room is made for one job of a shape after another, in one partition.
pub(crate) struct Quest<'a> {
    applicant: Applicant<'a>,
    /// For each node, the fewest CPUs that would be of use there. `None` if it is not to be used.
    least_cpus: Vec<Option<u64>>,
    least_nodes: u32,
    /// The orders in which to take the candidates, by their positions.
    orders: OnceCell<Vec<Vec<usize>>>,
}

/// Whether the candidate at a position gives way.
type Chosen<'a> = &'a dyn Fn(usize) -> bool;

/// One search for room.
struct Search<'a> {
    scheduler: &'a Scheduler,
    quest: &'a Quest<'a>,
    candidates: &'a Candidates,
}

impl Quest<'_> {
    pub fn keep_off(&mut self, nodes: &IndexSet) {
        nodes
            .iter()
            .for_each(|index| self.least_cpus[index as usize] = None);
    }
}

impl Scheduler {
    pub(crate) fn quest<'a>(&self, applicant: Applicant<'a>) -> Quest<'a> {
        let partition = applicant.partitions[0];
        let demand = (applicant.jobs.len() == 1)
            .then(|| self.demand(&applicant.jobs[0].admitted().resources, partition));
        let least = |(index, slot): (usize, &NodeState)| match &demand {
            _ if !slot.node.takes_jobs() => None,
            None => Some(1),
            Some(demand) => (self.reaches[partition].nodes.contains(index as u32)
                && demand.suits(index, slot))
            .then(|| demand.least_cpus_on(slot, applicant.least_cpus()).max(1)),
        };
        Quest {
            applicant,
            least_cpus: self
                .inventory
                .slots()
                .iter()
                .enumerate()
                .map(least)
                .collect(),
            least_nodes: demand.as_ref().map_or(1, |demand| demand.min_nodes),
            orders: OnceCell::new(),
        }
    }

    /// Whether the applicant would fit if every candidate gave way.
    pub(crate) fn preemption_would_help(&self, quest: &Quest, candidates: &Candidates) -> bool {
        Search {
            scheduler: self,
            quest,
            candidates,
        }
        .allocate(&|_| true, |_| true)
        .is_some()
    }

    /// The smallest first, and then the smallest that would do alone or else the largest.
    fn orders_of(&self, all: &[Victim], needed: u64) -> Vec<Vec<usize>> {
        let sizes: [&dyn Fn(u64) -> u64; 2] = [&|cpus| cpus, &|cpus| {
            if cpus >= needed {
                cpus
            } else {
                u64::MAX - cpus
            }
        }];
        let sizes: &[&dyn Fn(u64) -> u64] = if self.policy.preemption.youngest_first {
            &[&|_| 0]
        } else {
            &sizes
        };
        let by = |size: &&dyn Fn(u64) -> u64| {
            let mut order: Vec<_> = (0..all.len()).collect();
            order.sort_by_cached_key(|at| {
                (
                    all[*at].rank,
                    size(all[*at].cpus),
                    Reverse((all[*at].started_at, *at)),
                )
            });
            order
        };
        let mut orders: Vec<_> = sizes.iter().map(by).collect();
        orders.dedup();
        orders
    }

    /// Room away from every earmark. With `is_under_way`, room has been made for it before.
    pub(crate) fn choose_victims(
        &self,
        quest: &Quest,
        candidates: &Candidates,
        is_under_way: bool,
    ) -> Option<Choice> {
        let (search, all) = (
            Search {
                scheduler: self,
                quest,
                candidates,
            },
            &candidates.all,
        );
        let spare = search.spare_cpus();
        let best_of = |is_fit: &dyn Fn(&Victim) -> bool| {
            let orders = quest
                .orders
                .get_or_init(|| self.orders_of(all, quest.applicant.least_cpus()));
            let choices = orders.iter().filter_map(|order| {
                let order = order
                    .iter()
                    .copied()
                    .filter(|at| !all[*at].is_preempted && is_fit(&all[*at]));
                search.fewest(&spare, &order.collect::<Vec<_>>())
            });
            choices.min_by_key(|choice| {
                let harmed = || choice.victims.iter().filter(|victim| !victim.is_preempted);
                (
                    harmed().map(|victim| victim.rank).max(),
                    harmed().count(),
                    harmed().map(|victim| victim.cpus).sum::<u64>(),
                )
            })
        };
        (search.fewest(&spare, &[]))
            .or_else(|| {
                is_under_way.then(|| best_of(&|victim| victim.mode == PreemptMode::Suspend))?
            })
            .or_else(|| best_of(&|_| true))
    }
}

impl<'a> Search<'a> {
    /// What the node would have free. A suspended job keeps its memory and devices.
    fn offer(
        &self,
        chosen: Chosen,
        job: &Job,
        index: usize,
        slot: &'a NodeState,
    ) -> Option<Cow<'a, Capacity>> {
        let scheduler = self.scheduler;
        let is_private = scheduler.may_keep_other_users_out(job);
        let mut offer = Capacity {
            cpus: slot.total.cpus.clone(),
            ..slot.free.clone()
        };
        for ((_, id), holding) in &slot.jobs {
            let position = self.candidates.positions.get(id).filter(|at| chosen(**at));
            let (mode, share) = (
                position.map(|at| self.candidates.all[*at].mode),
                holding.share(),
            );
            if mode.is_some_and(|mode| mode != PreemptMode::Suspend) {
                offer.add(&IndexSet::default(), share.memory, &share.gres);
            } else if (is_private || holding.is_private) && holding.owner != job.owner.uid {
                return None;
            } else if mode.is_none() && holding.holds_cpus {
                offer.cpus = offer.cpus.difference(&share.cpus);
            }
        }
        let mut offer = Cow::Owned(offer);
        if scheduler.index.earmarks.are_on(index) {
            let own = Shape::of(job);
            scheduler
                .index
                .earmarks
                .withhold(index, &mut offer, |shape| shape == own);
        }
        Some(offer)
    }

    fn allocate(
        &self,
        chosen: Chosen,
        is_meant: impl Fn(usize) -> bool,
    ) -> Option<Vec<Allocation>> {
        let scheduler = self.scheduler;
        scheduler.allocate_at(
            self.quest.applicant,
            (scheduler.now, None),
            |job, _, index, slot| {
                (is_meant(index) && self.quest.least_cpus[index].is_some())
                    .then(|| self.offer(chosen, job, index, slot))?
            },
        )
    }

    /// For each node, the most CPUs that it could have for the applicant if nobody more were preempted.
    fn spare_cpus(&self) -> Vec<u64> {
        let (inventory, all) = (&self.scheduler.inventory, &self.candidates.all);
        let mut spare: Vec<u64> = inventory
            .slots()
            .iter()
            .map(|slot| slot.free.cpus.len().into())
            .collect();
        let mut is_done = vec![false; spare.len()];
        for (index, _) in all
            .iter()
            .filter(|victim| victim.is_preempted)
            .flat_map(|victim| &victim.nodes)
        {
            if !std::mem::replace(&mut is_done[*index], true) {
                let slot = inventory.slot(*index);
                let offer = self.offer(
                    &|at| all[at].is_preempted,
                    &self.quest.applicant.jobs[0],
                    *index,
                    slot,
                );
                spare[*index] = offer
                    .map_or(slot.total.cpus.len(), |offer| offer.cpus.len())
                    .into();
            }
        }
        spare
    }

    /// Counting only CPUs, which is cheap: the shortest start of `order` that could be enough, and for each node the
    /// shortest that could make it of use.
    fn thresholds(&self, spare: &[u64], order: &[usize]) -> Option<(usize, Vec<usize>)> {
        let (quest, needed) = (self.quest, self.quest.applicant.least_cpus());
        let (mut gathered, mut opens_at) = (vec![0; spare.len()], vec![usize::MAX; spare.len()]);
        let (mut nodes, mut cpus, mut least) = (0, 0, None);
        let mut gather = |count: usize, index: usize, more: u64| {
            gathered[index] += more;
            if opens_at[index] <= count {
                cpus += more;
            } else if quest.least_cpus[index].is_some_and(|least| gathered[index] >= least) {
                (opens_at[index], nodes, cpus) = (count, nodes + 1, cpus + gathered[index]);
            }
            if least.is_none() && nodes >= quest.least_nodes && cpus >= needed {
                least = Some(count);
            }
        };
        spare
            .iter()
            .enumerate()
            .for_each(|(index, more)| gather(0, index, *more));
        for (before, at) in order.iter().enumerate() {
            self.candidates.all[*at]
                .nodes
                .iter()
                .for_each(|(index, more)| gather(before + 1, *index, *more));
        }
        Some((least?, opens_at))
    }

    /// Takes the shortest start of `order` that is enough, and then spares whom it can.
    fn fewest(&self, spare: &[u64], order: &[usize]) -> Option<Choice> {
        let (scheduler, inventory, all) = (
            self.scheduler,
            &self.scheduler.inventory,
            &self.candidates.all,
        );
        let (mut least, opens_at) = self.thresholds(spare, order)?;
        let mut turns = vec![usize::MAX; all.len()];
        order
            .iter()
            .enumerate()
            .for_each(|(before, at)| turns[*at] = before + 1);
        let turn = |at: usize| if all[at].is_preempted { 0 } else { turns[at] };
        let with_first =
            |count: usize| self.allocate(&|at| turn(at) <= count, |index| opens_at[index] <= count);
        // That is enough unless something other than CPUs is short, and then the strides double until it is.
        let (mut most, mut stride) = (least, 1);
        let mut rough = loop {
            match with_first(most) {
                Some(allocations) => break allocations,
                None if most == order.len() => return None,
                None => {
                    (least, most, stride) = (most + 1, (most + stride).min(order.len()), 2 * stride)
                }
            }
        };
        while least < most {
            let middle = least.midpoint(most);
            match with_first(middle) {
                Some(allocations) => (most, rough) = (middle, allocations),
                None => least = middle + 1,
            }
        }
        let mut needs: BTreeMap<usize, (Amounts, &Job)> = BTreeMap::new();
        for (job, allocation) in self.quest.applicant.jobs.iter().zip(&rough) {
            for (index, share) in allocation
                .nodes
                .iter()
                .filter_map(|on| Some((inventory.find(&on.node)?, on)))
            {
                let amounts = scheduler.amounts(inventory.slot(index), share);
                needs
                    .entry(index)
                    .and_modify(|(sum, _)| sum.add(&amounts, 1))
                    .or_insert((amounts, job));
            }
        }
        let holders = needs
            .keys()
            .flat_map(|index| inventory.slot(*index).jobs.keys());
        let positions = holders.filter_map(|(_, id)| self.candidates.positions.get(id).copied());
        let near: BTreeSet<usize> = positions.filter(|at| turn(*at) <= most).collect();
        let (mut chosen, mut last_first) = (near.clone(), Vec::from_iter(near.iter().copied()));
        last_first.sort_by_key(|at| Reverse(turn(*at)));
        for at in last_first {
            chosen.remove(&at);
            let has_room = |(index, (need, job)): (&usize, &(Amounts, &Job))| {
                let (slot, window) = (
                    inventory.slot(*index),
                    scheduler.stay_from(scheduler.now, job.time_limit),
                );
                let offer = self.offer(&|at| chosen.contains(&at), job, *index, slot);
                let offer = offer.and_then(|all| scheduler.restrict(job, window, *index, all));
                offer.is_some_and(|offer| Amounts::of_capacity(&slot.total, &offer).covers(need))
            };
            if !all[at]
                .nodes
                .iter()
                .filter_map(|(index, _)| needs.get_key_value(index))
                .all(has_room)
            {
                chosen.insert(at);
            }
        }
        // Sparing went by counts, which say nothing of where the CPUs and devices lie.
        let exact = self.allocate(&|at| chosen.contains(&at), |index| {
            needs.contains_key(&index)
        });
        let (allocations, chosen) = exact.map_or((rough, near), |own| (own, chosen));
        Some(Choice {
            allocations,
            victims: chosen.into_iter().map(|at| all[at].clone()).collect(),
        })
    }
}
