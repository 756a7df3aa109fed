//! Chooses the jobs to preempt: those of the lowest rank, as few as can be found, and none that is not needed.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{Allocation, Capacity, IndexSet, Job, JobId, JobState, Link, PreemptMode, Shared, Timestamp};

use crate::Scheduler;
use crate::capacity::Arithmetic;
use crate::inventory::Slot;
use crate::plan::{Amounts, Applicant};
use crate::queue::Shape;

/// After a restart, the room that a job needs may be on a node whose agent has yet to connect. It is given this long.
const ROLL_CALL_SECONDS: i64 = 30;

#[derive(Clone)]
pub(crate) struct Victim {
    /// The job, or all the running components of one.
    pub parts: Vec<Shared<Job>>,
    pub mode: PreemptMode,
    /// It is leaving or suspended already, so to count on it harms nobody.
    pub is_preempted: bool,
    /// Its tier, or its QOS's priority.
    rank: u32,
    cpus: u64,
    nodes: IndexSet,
    started_at: Timestamp,
}

pub(crate) struct Choice {
    pub allocations: Vec<Allocation>,
    pub victims: Vec<Victim>,
}

/// The jobs that could make room for an applicant in one partition.
#[derive(Clone)]
pub(crate) struct Candidates {
    all: Vec<Victim>,
    /// Each part's place in `all`.
    positions: BTreeMap<JobId, usize>,
    /// Of all of them together.
    pub cpus: u64,
    /// When there will be more, without anything else having changed.
    pub next_at: Option<Timestamp>,
}

impl Candidates {
    pub fn note_eviction(&mut self, victim: &Victim) {
        self.all[self.positions[&victim.parts[0].id]].is_preempted = true;
    }
}

/// Positions among the candidates.
type Chosen = BTreeSet<usize>;

/// One search for room.
struct Search<'a> {
    scheduler: &'a Scheduler,
    applicant: Applicant<'a>,
    candidates: &'a Candidates,
    closed: &'a IndexSet,
}

impl Scheduler {
    fn victim(
        &self,
        applicant: Applicant,
        tier: u16,
        job: &Shared<Job>,
        next_at: &mut Option<Timestamp>,
    ) -> Option<Victim> {
        let run = job.run()?;
        let is_leaving = matches!(job.state, JobState::Completing { .. }) || run.grace_ends_at().is_some();
        let parts = if is_leaving { vec![job.clone()] } else { self.running_parts(job) };
        let runs = || parts.iter().filter_map(|part| Some((part, part.run()?)));
        let mut mode = PreemptMode::Cancel;
        for (part, run) in runs().filter(|_| !is_leaving) {
            let is_outranked = applicant.jobs.iter().all(|own| self.outranks(own, tier, part));
            mode = mode.max(Some(self.preempt_mode(part, run)).filter(|own| is_outranked && *own != PreemptMode::Off)?);
        }
        let exempt_until = runs().map(|(part, run)| self.exempt_until(part, run)).max()?;
        if mode == PreemptMode::Suspend && !runs().all(|(_, run)| run.holds_cpus() && run.grace_ends_at().is_none()) {
            return None;
        } else if mode != PreemptMode::Suspend && !is_leaving && exempt_until > self.now {
            *next_at = Some(next_at.map_or(exempt_until, |at| at.min(exempt_until)));
            return None;
        }
        let shares = runs().flat_map(|(_, run)| &run.allocation.nodes);
        Some(Victim {
            is_preempted: is_leaving || (mode == PreemptMode::Suspend && run.is_displaced()),
            rank: self.deciding_qos(job).map_or(self.tier_of_run(run).into(), |qos| qos.priority),
            nodes: self.inventory.find_all(shares.clone().map(|share| &share.node)),
            cpus: shares.map(|share| u64::from(share.cpus.len())).sum(),
            started_at: run.started_at,
            mode,
            parts,
        })
    }

    pub(crate) fn candidates(&self, applicant: Applicant, tier: u16) -> Candidates {
        let (mut all, mut positions, mut next_at) = (Vec::new(), BTreeMap::new(), None);
        let claim = self.claim_of_all(applicant);
        let ids: BTreeSet<_> = claim.iter().flat_map(|index| self.jobs_on(index as usize)).collect();
        let nodes = claim.iter().map(|index| &self.inventory.slot(index as usize).node);
        let awaited = nodes.filter(|node| node.service.takes_jobs()).filter_map(|node| match node.link {
            Link::Unknown { since } => Some(since.plus_seconds(ROLL_CALL_SECONDS)).filter(|until| *until > self.now),
            Link::Up | Link::Silent { .. } => None,
        });
        let roll_call_ends_at = awaited.max();
        for id in ids {
            if !positions.contains_key(&id)
                && let Some(victim) = self.victim(applicant, tier, &self.view.jobs[&id], &mut next_at)
                && (victim.is_preempted || roll_call_ends_at.is_none())
            {
                positions.extend(victim.parts.iter().map(|part| (part.id, all.len())));
                all.push(victim);
            }
        }
        Candidates {
            cpus: all.iter().map(|victim| victim.cpus).sum(),
            all,
            positions,
            next_at: roll_call_ends_at.or(next_at),
        }
    }

    /// Whether the applicant would fit if every candidate gave way.
    pub(crate) fn preemption_would_help(&self, applicant: Applicant, candidates: &Candidates) -> bool {
        let search = Search { scheduler: self, applicant, candidates, closed: &IndexSet::default() };
        search.allocate(&(0..candidates.all.len()).collect(), None).is_some()
    }

    /// Room away from the `closed` nodes and every earmark. With `is_under_way`, room has been made for it before.
    pub(crate) fn choose_victims(
        &self,
        applicant: Applicant,
        candidates: &Candidates,
        closed: &IndexSet,
        is_under_way: bool,
    ) -> Option<Choice> {
        let (search, all) = (Search { scheduler: self, applicant, candidates, closed }, &candidates.all);
        let (free, rest): (Vec<usize>, Vec<usize>) = (0..all.len()).partition(|at| all[*at].is_preempted);
        let suspendable: Vec<_> = rest.iter().copied().filter(|at| all[*at].mode == PreemptMode::Suspend).collect();
        let needed = applicant.least_cpus();
        let best_of = |pool: &[usize]| {
            // The smallest first, and then the smallest that would do alone or else the largest.
            let sizes: [&dyn Fn(u64) -> u64; 2] =
                [&|cpus| cpus, &|cpus| if cpus >= needed { cpus } else { u64::MAX - cpus }];
            let orders: &[&dyn Fn(u64) -> u64] = if self.policy.preemption.youngest_first { &[&|_| 0] } else { &sizes };
            let choices = orders.iter().filter_map(|size| {
                let mut order = pool.to_vec();
                order
                    .sort_by_cached_key(|at| (all[*at].rank, size(all[*at].cpus), Reverse((all[*at].started_at, *at))));
                search.fewest(&free, &order)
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
        search.fewest(&free, &[]).or_else(|| is_under_way.then(|| best_of(&suspendable))?).or_else(|| best_of(&rest))
    }

    /// The jobs that are ending to make room for this one, or for one of its shape.
    pub(crate) fn making_way_for(&self, job: &Job) -> Vec<JobId> {
        let nodes = self.index.earmarks.nodes_of(Shape::of(job));
        let ids: BTreeSet<_> = nodes.iter().flat_map(|index| self.jobs_on(index as usize)).collect();
        ids.into_iter().filter(|id| self.view.jobs[id].run().is_some_and(|run| run.grace_ends_at().is_some())).collect()
    }
}

impl<'a> Search<'a> {
    /// What the node would have free. A suspended job keeps its memory and devices.
    fn offer(&self, chosen: &Chosen, job: &Job, index: usize, slot: &'a Slot) -> Option<Cow<'a, Capacity>> {
        let scheduler = self.scheduler;
        let is_private = job.spec.partitions.iter().any(|partition| scheduler.keeps_other_users_out(job, partition));
        let mut offer = Capacity { cpus: slot.total.cpus.clone(), ..slot.free.clone() };
        for ((_, id), holding) in &slot.jobs {
            let position = self.candidates.positions.get(id).filter(|at| chosen.contains(at));
            let (mode, share) = (position.map(|at| self.candidates.all[*at].mode), holding.share());
            if mode.is_some_and(|mode| mode != PreemptMode::Suspend) {
                offer.add(&IndexSet::default(), share.memory, &share.gres);
            } else if (is_private || holding.is_private) && holding.owner != job.owner.uid {
                return None;
            } else if mode.is_none() && holding.holds_cpus {
                offer.cpus = offer.cpus.difference(&share.cpus);
            }
        }
        let mut offer = Cow::Owned(offer);
        scheduler.index.earmarks.withhold(index, &mut offer, |shape| shape == Shape::of(job));
        Some(offer)
    }

    fn allocate(&self, chosen: &Chosen, only: Option<&IndexSet>) -> Option<Vec<Allocation>> {
        let scheduler = self.scheduler;
        let touched: IndexSet = chosen.iter().flat_map(|at| self.candidates.all[*at].nodes.iter()).collect();
        scheduler.allocate_at(self.applicant, (scheduler.now, None), |job, _, index, slot| {
            let is_open = !self.closed.contains(index as u32) && only.is_none_or(|only| only.contains(index as u32));
            let has_room = slot.node.takes_jobs() && (touched.contains(index as u32) || !slot.free.cpus.is_empty());
            (is_open && has_room).then(|| self.offer(chosen, job, index, slot))?
        })
    }

    /// Takes the shortest start of `order` that is enough, and then spares whom it can.
    fn fewest(&self, free: &[usize], order: &[usize]) -> Option<Choice> {
        let first = |count: usize| free.iter().chain(&order[..count]).copied().collect::<Chosen>();
        // Most jobs need few victims among many, so the count doubles until it is enough.
        let (mut least, mut most) = (0, 0);
        let mut rough = loop {
            match self.allocate(&first(most), None) {
                Some(allocations) => break allocations,
                None if most == order.len() => return None,
                None => (least, most) = (most + 1, (2 * most + 1).min(order.len())),
            }
        };
        while least < most {
            let middle = least.midpoint(most);
            match self.allocate(&first(middle), None) {
                Some(allocations) => (most, rough) = (middle, allocations),
                None => least = middle + 1,
            }
        }
        let enough = first(most);
        let (scheduler, inventory) = (self.scheduler, &self.scheduler.inventory);
        let mut needs: BTreeMap<usize, (Amounts, &Job)> = BTreeMap::new();
        for (job, allocation) in self.applicant.jobs.iter().zip(&rough) {
            for (index, share) in allocation.nodes.iter().filter_map(|on| Some((inventory.find(&on.node)?, on))) {
                let amounts = scheduler.amounts(inventory.slot(index), share);
                needs.entry(index).and_modify(|(sum, _)| sum.add(&amounts, 1)).or_insert((amounts, job));
            }
        }
        let nodes_of =
            |at: usize| self.candidates.all[at].nodes.iter().filter_map(|index| needs.get_key_value(&(index as usize)));
        let near: Chosen = enough.into_iter().filter(|at| nodes_of(*at).next().is_some()).collect();
        let mut chosen = near.clone();
        for at in order.iter().rev().chain(free).filter(|at| near.contains(at)) {
            chosen.remove(at);
            let has_room = |(index, (need, job)): (&usize, &(Amounts, &Job))| {
                let (slot, window) = (inventory.slot(*index), scheduler.stay_from(scheduler.now, job.time_limit));
                let offer =
                    self.offer(&chosen, job, *index, slot).and_then(|all| scheduler.restrict(job, window, *index, all));
                offer.is_some_and(|offer| Amounts::of_capacity(&slot.total, &offer).covers(need))
            };
            if !nodes_of(*at).all(has_room) {
                chosen.insert(*at);
            }
        }
        // Sparing went by counts, which say nothing of where the CPUs and devices lie.
        let only = needs.keys().map(|index| *index as u32).collect();
        let (allocations, chosen) = self.allocate(&chosen, Some(&only)).map_or((rough, near), |own| (own, chosen));
        Some(Choice { allocations, victims: chosen.into_iter().map(|at| self.candidates.all[at].clone()).collect() })
    }
}
