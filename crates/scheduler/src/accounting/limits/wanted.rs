//! What a job would take, in the resources that limits count.

use slalom_model::accounting::{Amounts, BILLING, NO_RESOURCE};
use slalom_model::{Allocation, Job, TimeLimit, Totals};

use crate::accounting::in_use::minutes_of;
use crate::cluster::ClusterView;
use crate::placement::{all_empty, allocate};
use crate::planning::time_limit_in;

pub(in crate::accounting) struct Wanted<'a> {
    pub amounts: Amounts,
    /// The most that it needs on any one node, as far as that is known.
    pub on_one_node: Amounts,
    /// What it is likely to be given, if that has been worked out. Whole cores, whole nodes and a
    /// range of nodes make it more than `amounts`, and it counts towards MinTRES.
    pub likely_amounts: Amounts,
    pub minutes: u64,
    /// `None` before the job is placed.
    pub allocation: Option<&'a Allocation>,
}

/// A limit that names no resource counts jobs, or their minutes, so a job has one of that.
pub(super) fn amount_of(amounts: &Amounts, resource: &str) -> u64 {
    if resource == NO_RESOURCE {
        1
    } else {
        amounts.get(resource)
    }
}

impl ClusterView<'_> {
    /// What these totals are billed by the partition's TRESBillingWeights, in thousandths. `None`
    /// if it has no weights, and so bills by CPUs.
    pub(crate) fn billed(&self, partition: &str, totals: &Totals, job: &Job) -> Option<u64> {
        let weights = &self.partition(partition)?.billing_weights;
        if weights.is_empty() {
            return None;
        }
        let amounts = Amounts::of(totals, &job.admitted.resources.licenses);
        let billing = weights.billing(&amounts, self.policy.priority.bills_largest);
        Some((billing * 1000.0).round() as u64)
    }

    /// The totals by resource, with the job's licenses and what the partition bills for them.
    pub(super) fn amounts_in(&self, partition: &str, totals: &Totals, job: &Job) -> Amounts {
        let mut amounts = Amounts::of(totals, &job.admitted.resources.licenses);
        let billing = match self.billed(partition, totals, job) {
            Some(thousandths) => thousandths / 1000,
            None => totals.cpus.into(),
        };
        amounts.0.insert(BILLING.to_owned(), billing);
        amounts
    }

    /// The least that the job could run with.
    pub(in crate::accounting) fn wanted_by_request(
        &self,
        job: &Job,
        partition: &str,
    ) -> Wanted<'static> {
        let totals = &job.admitted.totals;
        let resources = &job.admitted.resources;
        let amounts = self.amounts_in(partition, totals, job);

        // A job that may spread over more nodes could do with less on each.
        let cannot_spread = resources
            .nodes
            .is_some_and(|range| range.max == totals.nodes)
            || (totals.tasks <= totals.nodes && resources.gres_per_job.is_empty());
        let mut on_one_node = Amounts::default();
        if cannot_spread {
            for (resource, count) in amounts.iter() {
                on_one_node.add(resource, count.div_ceil(totals.nodes.max(1).into()));
            }
        }

        let least_time = match job.request.least_time() {
            Some(time) => time,
            None => time_limit_in(self, job, partition),
        };
        Wanted {
            amounts,
            on_one_node,
            likely_amounts: Amounts::default(),
            minutes: minutes_of(least_time),
            allocation: None,
        }
    }

    /// What the job would be given in the partition if no other job ran.
    pub(super) fn amounts_when_empty(&self, job: &Job, partition: &str) -> Option<Amounts> {
        let index = self.find_partition(partition)?;
        let allocation = allocate(self, job, &[index], &all_empty)?;
        Some(self.amounts_in(partition, &allocation.totals(), job))
    }

    pub(super) fn wanted_by_allocation<'a>(
        &self,
        job: &Job,
        allocation: &'a Allocation,
        time_limit: TimeLimit,
    ) -> Wanted<'a> {
        let partition = &allocation.partition;
        let mut on_one_node = Amounts::default();
        for share in &allocation.nodes {
            for (resource, count) in self.amounts_in(partition, &Totals::of([share]), job).0 {
                let most = on_one_node.0.entry(resource).or_default();
                *most = count.max(*most);
            }
        }
        Wanted {
            amounts: self.amounts_in(partition, &allocation.totals(), job),
            on_one_node,
            likely_amounts: Amounts::default(),
            minutes: minutes_of(time_limit),
            allocation: Some(allocation),
        }
    }
}
