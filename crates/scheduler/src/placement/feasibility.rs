//! Where a job could run: among given offers, now, and once every running job has ended.

use std::borrow::Cow;

use slalom_model::{
    Allocation, Capacity, IndexSet, Job, PendingReason, Shared, TimeLimit, hostlist,
};

use crate::Scheduler;
use crate::nodes::NodeState;
use crate::placement::{Demand, Offers, all_empty};
use crate::planning::{Applicant, Room};
use crate::queue::Prospect;

impl Scheduler {
    /// In the first of the job's partitions where the offers are enough.
    pub(crate) fn allocate<'a>(
        &'a self,
        job: &Job,
        partitions: &[usize],
        offers: &impl Offers<'a>,
    ) -> Option<Allocation> {
        partitions
            .iter()
            .find_map(|index| self.meet(&self.demand(&job.admitted().resources, *index), offers))
    }

    fn meet<'a>(&'a self, demand: &Demand, offers: &impl Offers<'a>) -> Option<Allocation> {
        let nodes = self.place(demand, offers)?;
        Some(Allocation {
            partition: demand.partition.name.clone(),
            nodes,
            licenses: demand.resources.licenses.clone(),
        })
    }

    /// One for each component. What a node offers may depend on the job and on how long it would stay.
    pub(crate) fn allocate_all<'a>(
        &'a self,
        applicant: Applicant,
        offers: impl Fn(&Job, TimeLimit, usize, &'a NodeState) -> Option<Cow<'a, Capacity>>,
    ) -> Option<Vec<Allocation>> {
        let [job] = applicant.jobs else {
            let longest = applicant.jobs.iter().map(|job| job.time_limit).max()?;
            return self.allocate_each(applicant.jobs, |job, index, slot| {
                offers(job, longest, index, slot)
            });
        };
        applicant.partitions.iter().find_map(|partition| {
            let limit = self.limit_under(job, &self.view.partitions[*partition]);
            let mut demand = self.demand(&job.admitted().resources, *partition);
            demand.only_vacant = applicant.only_vacant;
            Some(vec![self.meet(&demand, &|index, slot| {
                offers(job, limit, index, slot)
            })?])
        })
    }

    /// Whether the job may go on the node now, if there is room.
    pub(crate) fn is_open_to(&self, job: &Job, slot: &NodeState) -> bool {
        let is_private = || self.may_keep_other_users_out(job);
        slot.node.takes_jobs()
            && !slot.free.cpus.is_empty()
            && !slot.bars(job.owner.uid, is_private)
    }

    /// What is free on a node now, if this job may go there.
    pub(crate) fn free_for<'a>(&'a self, job: &'a Job) -> impl Offers<'a> + use<'a> {
        move |index, slot: &'a NodeState| {
            let free = self
                .is_open_to(job, slot)
                .then_some(Cow::Borrowed(&slot.free))?;
            self.restrict(job, self.stay_from(self.now, job.time_limit), index, free)
        }
    }

    /// The applicant has those of the `open` partitions that its limits allow.
    pub(crate) fn prospect(&self, applicant: Applicant, open: &[usize]) -> Prospect {
        Prospect {
            revision: self.inventory.revision(),
            partitions: open.to_vec(),
            allowed: applicant.partitions.to_vec(),
            claim: self.claim_of_all(applicant),
            room: self.room_in_service(applicant),
        }
    }

    /// Fails if the job could not start even when every running job has ended.
    pub(crate) fn room_in_service(
        &self,
        applicant: Applicant,
    ) -> Result<Shared<Room>, PendingReason> {
        let whole = |job: &Job, _, index, slot| self.confine(job, index, all_empty(index, slot)?);
        let in_service = self.allocate_all(applicant, |job, limit, index, slot| {
            whole(job, limit, index, slot).filter(|_| slot.node.takes_jobs())
        });
        if let Some(allocations) = in_service {
            return Ok(self.room(applicant.jobs, allocations).into());
        }
        self.allocate_all(applicant, |_, _, index, slot| all_empty(index, slot))
            .ok_or(PendingReason::BadConstraints)?;
        self.allocate_all(applicant, whole)
            .ok_or(PendingReason::Reservation)?;
        let claim = self.claim_of_all(applicant);
        let out = claim
            .iter()
            .map(|index| self.inventory.slot(index as usize))
            .filter(|slot| !slot.node.takes_jobs());
        Err(PendingReason::NodesUnavailable(hostlist::fold(
            out.map(|slot| &slot.node.spec.name),
        )))
    }

    pub(crate) fn claim_of_all(&self, applicant: Applicant) -> IndexSet {
        applicant.jobs[1..].iter().fold(
            self.claim(&applicant.jobs[0], applicant.partitions),
            |all, job| all.union(&self.claim(job, &self.open_partitions(job).unwrap_or_default())),
        )
    }

    /// The nodes that the job might run on.
    pub(crate) fn claim(&self, job: &Job, partitions: &[usize]) -> IndexSet {
        let named = self
            .inventory
            .find_all(&job.admitted().resources.required_nodes);
        if named.len() >= job.requested.nodes {
            return named;
        }
        let all = partitions.iter().fold(IndexSet::default(), |all, index| {
            all.union(&self.reaches[*index].nodes)
        });
        self.confinement(job)
            .map(|reserved| all.intersection(reserved))
            .unwrap_or(all)
    }
}
