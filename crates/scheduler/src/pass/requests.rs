//! Spares a pass the shapes that it can tell will not start.
//!
//! Most shapes wait for nothing but room, and many users ask for the same. Room only shrinks as a pass goes on, so once
//! one job has found none, the jobs behind it with the same [`Wish`] need not be looked at.

use slalom_config::Strategy;
use slalom_model::IndexSet;

use super::backfill::Ahead;
use crate::Scheduler;
use crate::jobs::fingerprint;
use crate::planning::Applicant;
use crate::queue::{Line, Shape, Wish};

impl Scheduler {
    /// The nodes that the line's first job waits for, if it is sure to find no room on them.
    pub(super) fn claim_if_hopeless<'a>(
        &self,
        line: &'a Line,
        ahead: &Ahead,
    ) -> Option<&'a IndexSet> {
        let wish = line.wish?;
        let is_open_to_all = self.index.private_jobs == 0;
        let is_hopeless = wish.least_cpus > self.inventory.free_cpus()
            || (is_open_to_all && ahead.vain_wishes.contains(&wish));
        let prospect = line
            .prospect
            .as_ref()
            .filter(|known| is_hopeless && known.revision == self.inventory.revision());
        prospect.map(|known| &known.claim)
    }

    /// For an applicant that has just found no room. `open` are its partitions before any limit is looked at.
    pub(super) fn note_vain_wish(
        &mut self,
        applicant: Applicant,
        open: &[usize],
        shape: Shape,
        ahead: &mut Ahead,
    ) {
        let Some(line) = self.index.queue.lines.get(&shape) else {
            return;
        };
        let Some(wish) = line.wish.or_else(|| self.wish_of(applicant, open)) else {
            return;
        };
        // It may have been passed over rather than tried.
        if ahead.may_try(&applicant.jobs[0]) {
            ahead.vain_wishes.insert(wish);
        }
        self.index
            .queue
            .lines
            .entry(shape)
            .and_modify(|line| line.wish = Some(wish));
    }

    /// `None` if more than room decides whether the job can start.
    fn wish_of(&self, applicant: Applicant, open: &[usize]) -> Option<Wish> {
        let [job] = applicant.jobs else { return None };
        let (spec, partitions) = (
            &job.spec,
            open.iter().map(|index| &self.view.partitions[*index]),
        );
        let is_special = self.index.has_special_rules
            || self.policy.strategy == Strategy::Adaptive
            || job.components.is_some()
            || spec.deadline.is_some()
            || !spec.resources.licenses.is_empty()
            || applicant.partitions != open
            || open
                .iter()
                .any(|index| self.cluster().is_under_limits(job, *index))
            || self.may_keep_other_users_out(job);
        let limits =
            || Vec::from_iter(partitions.map(|partition| self.limit_under(job, partition)));
        (!is_special).then(|| Wish {
            least_cpus: applicant.least_cpus(),
            request: fingerprint((open, &spec.resources, limits(), spec.time_min)),
        })
    }
}
