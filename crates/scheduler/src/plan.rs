//! Planned starts for the jobs at the front of the queue, and backfilling around them.
//!
//! A plan says when running jobs will have freed enough, and on which nodes. A job from further back may use those
//! nodes only if it ends by then, or fits in what the planned job will leave over.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{Allocation, Capacity, Job, JobId, JobState, TimeLimit, Timestamp};

use crate::Scheduler;
use crate::capacity::Arithmetic;
use crate::inventory::Slot;
use crate::place::largest;

/// How many waiting jobs one pass tries to plan for.
const PLANNED_JOBS_LIMIT: usize = 16;

pub(crate) struct Plan {
    /// `NEVER` if it waits for a job that has no time limit.
    pub at: Timestamp,
    pub allocation: Allocation,
    /// The running jobs on its nodes that must end first.
    pub in_the_way: Vec<JobId>,
    /// By node: what the job will leave over.
    spare: BTreeMap<usize, Capacity>,
}

/// Each node is in at most one plan.
#[derive(Default)]
pub(crate) struct Plans {
    tried: usize,
    by_node: BTreeMap<usize, (Timestamp, Capacity)>,
}

fn ends_by(end: Timestamp, planned: Timestamp) -> bool {
    planned != Timestamp::NEVER && end <= planned
}

impl Plans {
    pub fn add(&mut self, scheduler: &Scheduler, job: &Job) {
        self.tried += 1;
        if self.tried <= PLANNED_JOBS_LIMIT
            && let Some(plan) = scheduler.plan(job, |index| !self.by_node.contains_key(&index))
        {
            self.by_node.extend(plan.spare.into_iter().map(|(index, spare)| (index, (plan.at, spare))));
        }
    }

    /// A job that outlasts a planned start uses up some of what was left over.
    pub fn note_start(&mut self, scheduler: &Scheduler, allocation: &Allocation, limit: TimeLimit) {
        let end = scheduler.end_after(limit);
        for share in &allocation.nodes {
            let planned = scheduler.inventory.find(&share.node).and_then(|index| self.by_node.get_mut(&index));
            if let Some((_, spare)) = planned.filter(|(at, _)| !ends_by(end, *at)) {
                let cpus = spare.cpus.first_n(share.cpus.len());
                spare.subtract(&cpus, share.memory, &share.gres);
            }
        }
    }
}

impl Scheduler {
    fn end_after(&self, limit: TimeLimit) -> Timestamp {
        limit.seconds().map_or(Timestamp::NEVER, |seconds| self.now.plus_seconds(seconds))
    }

    pub(crate) fn expected_end(&self, job: &Job) -> Timestamp {
        match &job.state {
            JobState::Running { run } => run.limit_reached_at(job.time_limit).unwrap_or(Timestamp::NEVER).max(self.now),
            _ => self.now,
        }
    }

    /// The earliest start on the allowed nodes, if running jobs take all their time and nothing else starts.
    pub(crate) fn plan(&self, job: &Job, is_allowed: impl Fn(usize) -> bool) -> Option<Plan> {
        let partitions = self.open_partitions(job).ok()?;
        let claim = self.claim(job, &partitions);
        let nodes = claim.iter().map(|index| index as usize).filter(|index| is_allowed(*index));
        let holders = nodes.flat_map(|index| self.inventory.slot(index).jobs.keys());
        let ends: BTreeSet<(Timestamp, JobId)> =
            holders.map(|id| (self.expected_end(&self.view.jobs[id]), *id)).collect();
        let ends: Vec<_> = ends.into_iter().collect();
        let shares = |id: &JobId| self.view.jobs[id].allocation().map_or(&[][..], |allocation| &allocation.nodes);
        let after = |count: usize| {
            let mut freed: BTreeMap<usize, Capacity> = BTreeMap::new();
            for share in ends[..count].iter().flat_map(|(_, id)| shares(id)) {
                if let Some(index) = self.inventory.find(&share.node) {
                    let free = freed.entry(index).or_insert_with(|| self.inventory.slot(index).free.clone());
                    free.add(&share.cpus, share.memory, &share.gres);
                }
            }
            let offer = |index: usize, slot: &Slot| freed.get(&index).unwrap_or(&slot.free).clone();
            let offers = |index, slot: &Slot| {
                (is_allowed(index) && slot.node.takes_jobs()).then(|| Cow::Owned(offer(index, slot)))
            };
            let allocation = self.allocate(job, &partitions, &offers)?;
            let spare = allocation.nodes.iter().filter_map(|share| {
                let index = self.inventory.find(&share.node)?;
                let mut spare = offer(index, self.inventory.slot(index));
                spare.subtract(&share.cpus, share.memory, &share.gres);
                Some((index, spare))
            });
            Some((spare.collect::<BTreeMap<_, _>>(), allocation))
        };
        after(ends.len())?;
        let can_stay = largest(0, ends.len() as u64, |staying| after(ends.len() - staying as usize).is_some());
        let must_end = &ends[..ends.len() - can_stay as usize];
        let (spare, allocation) = after(must_end.len())?;
        let is_there = |id: &JobId| shares(id).iter().any(|share| allocation.share_on(&share.node).is_some());
        let in_the_way = must_end.iter().map(|(_, id)| *id).filter(is_there).collect();
        Some(Plan { at: must_end.last().map_or(self.now, |(at, _)| *at), allocation, in_the_way, spare })
    }

    /// Room that delays no plan. A job with `--time-min` is given a shorter limit if that lets it in.
    pub(crate) fn backfill(&self, job: &Job, partitions: &[usize], plans: &Plans) -> Option<(Allocation, TimeLimit)> {
        let free = self.free_for(job);
        let lasting = |partition: usize, limit: TimeLimit| {
            let end = self.end_after(limit);
            let offers = |index, slot| {
                let free = free(index, slot)?;
                match plans.by_node.get(&index) {
                    Some((at, spare)) if !ends_by(end, *at) => Some(Cow::Owned(free.at_most(spare))),
                    _ => Some(free),
                }
            };
            self.allocate(job, &[partition], &offers)
        };
        partitions.iter().find_map(|partition| {
            let limit = self.limit_in(job, &self.view.partitions[*partition].name);
            if let Some(allocation) = lasting(*partition, limit) {
                return Some((allocation, limit));
            }
            let Some(TimeLimit::Minutes(least)) = job.spec.time_min else { return None };
            lasting(*partition, TimeLimit::Minutes(least))?;
            let most = limit.seconds().map_or(u32::MAX.into(), |seconds| seconds as u64 / 60);
            let minutes = largest(least.into(), most, |minutes| {
                lasting(*partition, TimeLimit::Minutes(minutes as u32)).is_some()
            });
            let limit = TimeLimit::Minutes(minutes as u32);
            Some((lasting(*partition, limit)?, limit))
        })
    }
}
