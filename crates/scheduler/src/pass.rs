//! One pass over the queue: start every job that can start without delaying a job ahead of it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use slalom_model::{Allocation, Capacity, IndexSet, Job, PendingReason, Shared, TimeLimit, hostlist};

use crate::Scheduler;
use crate::inventory::Slot;
use crate::place::{Offers, all_empty};
use crate::plan::Plans;
use crate::records::fingerprint;

/// Once this many of one user's shapes have failed to start in a partition, a pass tries no more of them. That bounds
/// its cost, and keeps nobody else waiting.
const BLOCKED_SHAPES_LIMIT: usize = 200;

/// The nodes that are in service, with nothing running.
pub(crate) fn all_in_service(_: usize, slot: &Slot) -> Option<Cow<'_, Capacity>> {
    slot.node.takes_jobs().then_some(Cow::Borrowed(&slot.total))
}

#[derive(Default)]
struct Ahead {
    /// The nodes that the jobs which wait for resources could use.
    claimed: IndexSet,
    /// Those jobs, until one behind them could start. Planning is dear, and most passes need none.
    unplanned: Vec<Shared<Job>>,
    plans: Plans,
    /// The licenses that jobs wait for, which those behind them may not take.
    licenses: Vec<String>,
}

impl Scheduler {
    pub(crate) fn pass(&mut self) {
        let (mut blocked, mut ahead, mut passed, mut again) = (BTreeMap::new(), Ahead::default(), None, false);
        let mut failures: BTreeMap<u64, usize> = BTreeMap::new();
        while let Some((place, shape)) = self.index.queue.head_after(passed) {
            let job = self.view.jobs[&place.id].clone();
            let failures = failures.entry(fingerprint((job.owner.uid, &job.spec.partitions))).or_default();
            if *failures >= BLOCKED_SHAPES_LIMIT {
                passed = Some(place);
                continue;
            }
            let room = match job.components {
                Some(_) => self.find_room_together(&job, &mut ahead),
                None => self.find_room(&job, &mut ahead).map(|room| vec![room]),
            };
            match room {
                Ok(room) => {
                    room.iter().for_each(|(allocation, limit)| ahead.plans.note_start(self, allocation, *limit));
                    self.start_together(&job, room);
                    // This loop sees to the job that is now first in that line, but not to those that a start frees.
                    self.needs_pass = false;
                    self.settle_stale();
                    again |= self.needs_pass;
                }
                Err(reason) => {
                    *failures += 1;
                    blocked.insert(shape, (job.id, reason));
                    passed = Some(place);
                }
            }
        }
        self.needs_pass = again;
        self.view.blocked = Arc::new(blocked);
    }

    /// In the first of the job's partitions where the offers are enough.
    pub(crate) fn allocate<'a>(
        &'a self,
        job: &Job,
        partitions: &[usize],
        offers: &impl Offers<'a>,
    ) -> Option<Allocation> {
        let resources = &job.spec.resources;
        partitions.iter().find_map(|index| {
            let partition = self.view.partitions[*index].name.clone();
            let nodes = self.place(&self.demand(resources, *index), offers)?;
            Some(Allocation { partition, nodes, licenses: resources.licenses.clone() })
        })
    }

    /// What is free on a node now, if this job may go there.
    pub(crate) fn free_for<'a>(&self, job: &Job) -> impl Offers<'a> + use<'a> {
        let is_private = job.spec.partitions.iter().any(|partition| self.keeps_other_users_out(job, partition));
        let uid = job.owner.uid;
        move |_, slot: &'a Slot| {
            (slot.node.takes_jobs() && !slot.bars(uid, is_private)).then_some(Cow::Borrowed(&slot.free))
        }
    }

    fn find_room(&self, job: &Shared<Job>, ahead: &mut Ahead) -> Result<(Allocation, TimeLimit), PendingReason> {
        let partitions = self.open_partitions(job)?;
        let licenses = &job.spec.resources.licenses;
        if licenses.iter().any(|license| ahead.licenses.contains(&license.name)) {
            return Err(PendingReason::Licenses);
        }
        if let Some(short) = self.view.short_license(licenses) {
            ahead.licenses.extend(self.check_in_service(job, &partitions).is_ok().then(|| short.name.clone()));
            return Err(PendingReason::Licenses);
        }
        let free = self.free_for(job);
        let Some(allocation) = self.allocate(job, &partitions, &free) else {
            self.check_in_service(job, &partitions)?;
            let claim = self.claim(job, &partitions);
            let is_behind = !claim.intersection(&ahead.claimed).is_empty();
            ahead.claimed = ahead.claimed.union(&claim);
            ahead.unplanned.push(job.clone());
            return Err(if is_behind { PendingReason::Priority } else { PendingReason::Resources });
        };
        let nodes = self.inventory.find_all(allocation.nodes.iter().map(|share| &share.node));
        let with_limit = |allocation: Allocation| {
            let limit = self.limit_in(job, &allocation.partition);
            (allocation, limit)
        };
        if nodes.intersection(&ahead.claimed).is_empty() {
            return Ok(with_limit(allocation));
        }
        let found = if self.policy.backfill {
            ahead.unplanned.drain(..).for_each(|waiting| ahead.plans.add(self, &waiting));
            self.backfill(job, &partitions, &ahead.plans)
        } else {
            let unclaimed = |index: usize, slot| free(index, slot).filter(|_| !ahead.claimed.contains(index as u32));
            self.allocate(job, &partitions, &unclaimed).map(with_limit)
        };
        found.ok_or(PendingReason::Priority)
    }

    /// A heterogeneous job keeps off the nodes that jobs ahead wait for. While it waits, each component is planned for.
    fn find_room_together(
        &self,
        leader: &Job,
        ahead: &mut Ahead,
    ) -> Result<Vec<(Allocation, TimeLimit)>, PendingReason> {
        let components = self.ready_components(leader)?;
        let licenses = crate::heterogeneous::licenses_of(&components);
        let short = self.view.short_license(&licenses);
        if short.is_some() || licenses.iter().any(|license| ahead.licenses.contains(&license.name)) {
            ahead.licenses.extend(short.map(|short| short.name.clone()));
            return Err(PendingReason::Licenses);
        }
        let unclaimed = |job: &Job, index: usize, slot| {
            self.free_for(job)(index, slot).filter(|_| !ahead.claimed.contains(index as u32))
        };
        if let Some(room) = self.room_together(&components, unclaimed) {
            return Ok(room);
        }
        let claim = self.claim_together(&components)?;
        let is_behind = !claim.intersection(&ahead.claimed).is_empty();
        ahead.claimed = ahead.claimed.union(&claim);
        ahead.unplanned.extend(components);
        Err(if is_behind { PendingReason::Priority } else { PendingReason::Resources })
    }

    /// Fails if the job could not start even when every running job has ended.
    pub(crate) fn check_in_service(&self, job: &Job, partitions: &[usize]) -> Result<(), PendingReason> {
        if self.allocate(job, partitions, &all_in_service).is_some() {
            return Ok(());
        }
        self.allocate(job, partitions, &all_empty).ok_or(PendingReason::BadConstraints)?;
        let claim = self.claim(job, partitions);
        let out = claim.iter().map(|index| self.inventory.slot(index as usize)).filter(|slot| !slot.node.takes_jobs());
        Err(PendingReason::NodesUnavailable(hostlist::fold(out.map(|slot| &slot.node.spec.name))))
    }

    /// The nodes that the job might run on.
    pub(crate) fn claim(&self, job: &Job, partitions: &[usize]) -> IndexSet {
        let named = self.inventory.find_all(&job.spec.resources.required_nodes);
        if named.len() >= job.requested.nodes {
            return named;
        }
        partitions.iter().fold(IndexSet::default(), |all, index| all.union(&self.reaches[*index].nodes))
    }
}
