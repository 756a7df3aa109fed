//! The sizes that a job has had, if it has given nodes back while it ran.
//!
//! Such a job stays one record, whose allocation is its present one. Each [`Resize`] has only the
//! nodes that it took away, so the record grows no larger than the job once was. [`Job::by_size`]
//! makes from it the several records that accounting shows.

use std::borrow::Cow;

use minicbor::{Decode, Encode};

use crate::{
    Allocation, Ending, IndexSet, Job, JobState, NodeShare, Outcome, Run, Shared, Timestamp,
};

/// One occasion on which a running job gave nodes back, or lost one and went on.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Resize {
    #[n(0)]
    pub at: Timestamp,
    /// What the job had on those nodes. It has no licenses.
    #[n(1)]
    pub removed: Shared<Allocation>,
    /// Where they were in the allocation before.
    #[n(2)]
    pub positions: IndexSet,
    /// The positions in `removed` of the nodes that the job is still *leaving*. It holds those until
    /// its steps and the Epilog there are over.
    #[n(3)]
    pub leaving: IndexSet,
    /// For how long the job had been suspended until then.
    #[n(4)]
    pub suspended_seconds: i64,
    /// What it was billed before.
    #[n(5)]
    pub billed_thousandths: Option<u64>,
}

impl Resize {
    pub fn leaving_shares(&self) -> impl Iterator<Item = &NodeShare> {
        let positions = self.leaving.iter();
        positions.filter_map(|position| self.removed.nodes.get(position as usize))
    }

    /// The allocation from which this resize made `after`.
    fn undo(&self, after: &Allocation) -> Allocation {
        let mut kept = after.nodes.iter();
        let mut removed = self.removed.nodes.iter();
        let mut nodes = Vec::new();
        for position in 0..kept.len() + removed.len() {
            if self.positions.contains(position as u32) {
                nodes.extend(removed.next().cloned());
            } else {
                nodes.extend(kept.next().cloned());
            }
        }
        Allocation {
            partition: after.partition.clone(),
            nodes,
            licenses: after.licenses.clone(),
        }
    }
}

impl Run {
    /// Its shares of the nodes that are no longer in its allocation, and that it has yet to free.
    pub fn leaving_shares(&self) -> impl Iterator<Item = &NodeShare> {
        self.resizes.iter().flat_map(Resize::leaving_shares)
    }
}

impl Job {
    /// When it last shrank.
    pub fn resized_at(&self) -> Option<Timestamp> {
        Some(self.run()?.resizes.last()?.at)
    }

    /// Whether the node was once in its allocation, and no longer is.
    pub fn has_given_back(&self, node: &str) -> bool {
        let mut resizes = self.run().into_iter().flat_map(|run| &run.resizes);
        resizes.any(|resize| resize.removed.share_on(node).is_some())
    }

    /// One record for each size that the job has had, the latest first. Of a job that never shrank,
    /// that is its own.
    ///
    /// As in Slurm's accounting, each earlier one ends as RESIZING, and the next is submitted and
    /// started at that moment. So what they have used adds up to what the job has.
    pub fn by_size(&self) -> impl Iterator<Item = Cow<'_, Self>> {
        let resizes = self.run().map_or(&[][..], |run| &run.resizes);
        let mut allocation = self.run().map(|run| run.allocation.clone());
        (0..=resizes.len()).rev().map(move |index| {
            let (Some(run), Some(allocation), [_, ..]) = (self.run(), &mut allocation, resizes)
            else {
                return Cow::Borrowed(self);
            };
            let began_with = resizes[..index].last();
            let ended_with = resizes.get(index);
            if let Some(resize) = ended_with {
                *allocation = resize.undo(allocation).into();
            }
            let run = Run {
                allocation: allocation.clone(),
                resizes: Vec::new(),
                ..run.clone()
            };
            Cow::Owned(self.between(run, began_with, ended_with))
        })
    }

    /// The job with that run, from one resize or its start, to the next resize or the present.
    fn between(
        &self,
        mut run: Run,
        began_with: Option<&Resize>,
        ended_with: Option<&Resize>,
    ) -> Self {
        let mut job = self.clone();
        if let Some(resize) = ended_with {
            run.suspended_since = None;
            run.suspended_seconds = resize.suspended_seconds;
            run.released_nodes = IndexSet::default();
            job.accounting.billed_thousandths = resize.billed_thousandths;
            job.state = JobState::Ended {
                run: None,
                outcome: Outcome::new(Ending::Resized, resize.at),
            };
        }
        if let Some(resize) = began_with {
            run.started_at = resize.at;
            run.suspended_seconds -= resize.suspended_seconds;
            job.submitted_at = resize.at;
            job.eligible_at = Some(resize.at);
        }
        match &mut job.state {
            JobState::Running { run: whole } | JobState::Completing { run: whole, .. } => {
                **whole = run;
            }
            JobState::Ended { run: whole, .. } => *whole = Some(run.into()),
            JobState::Pending { .. } => {}
        }
        if began_with.is_some()
            && let Some(totals) = job.allocated()
        {
            job.admitted.edit().totals = totals;
        }
        job
    }
}
