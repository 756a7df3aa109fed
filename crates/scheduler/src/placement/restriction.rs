//! What keeps a job off resources that are free: reservations, room being made for another job, and `--switches`.

use std::borrow::Cow;

use slalom_model::{Allocation, Capacity, Job, Shared, TimeLimit, Timestamp};

use crate::Scheduler;
use crate::nodes::NodeState;
use crate::planning::{Applicant, Window};
use crate::queue::Shape;

impl Scheduler {
    /// [`Self::allocate_all`] for a start at `from`, and a stay no longer than `shortened`.
    pub(crate) fn allocate_at<'a>(
        &'a self,
        applicant: Applicant,
        (from, shortened): (Timestamp, Option<TimeLimit>),
        offers: impl Fn(&Job, TimeLimit, usize, &'a NodeState) -> Option<Cow<'a, Capacity>>,
    ) -> Option<Vec<Allocation>> {
        if !self.index.has_special_rules {
            return self.allocate_all(applicant, offers);
        }
        let given = self.allocate_all(applicant, |job, limit, index, slot| {
            let window = self.stay_from(from, limit.min(shortened.unwrap_or_default()));
            self.restrict(job, window, index, offers(job, limit, index, slot)?)
        })?;
        let is_scattered =
            |(job, own): (&Shared<Job>, _)| self.too_scattered_until(job, own, from).is_some();
        (!applicant.jobs.iter().zip(&given).any(is_scattered)).then_some(given)
    }

    pub(crate) fn restrict<'a>(
        &self,
        job: &Job,
        window: Window,
        index: usize,
        mut offer: Cow<'a, Capacity>,
    ) -> Option<Cow<'a, Capacity>> {
        if window.from <= self.now && self.index.earmarks.are_on(index) {
            let own = Shape::of(job);
            self.index
                .earmarks
                .withhold(index, &mut offer, |shape| shape != own);
        }
        self.fence_off(job, window, index, offer)
    }

    /// A later moment to try, if the jobs could not have those allocations in that window.
    pub(crate) fn restricted_until(
        &self,
        jobs: &[Shared<Job>],
        given: &[Allocation],
        window: Window,
    ) -> Option<Timestamp> {
        let scattered = jobs
            .iter()
            .zip(given)
            .filter_map(|(job, own)| self.too_scattered_until(job, own, window.from));
        scattered
            .chain(self.fenced_until(jobs, given, window))
            .max()
    }

    /// Whether the cluster has reservations, preemption, oversubscription or a tree of switches.
    pub(crate) fn find_special_rules(&self) -> bool {
        let shares_cpus = self
            .view
            .partitions
            .iter()
            .any(|partition| crate::placement::sharing::most_jobs_per_cpu(partition) > 1);
        shares_cpus
            || self.policy.preemption.basis.is_some()
            || !self.view.reservations.is_empty()
            || !self.index.tree.is_flat()
    }
}
