//! A completing job gives its nodes back one by one.
//!
//! On each node the job's steps end, then the site's Epilog runs, and then the node is free.
//! EpilogSlurmctld starts when the last step has ended. The job ends, or is requeued, once nothing
//! of it is left anywhere. A running job that has shrunk (`resize.rs`) leaves its nodes in the same
//! way.
//!
//! Going through a job's nodes costs as much for one node's news as for a thousand, so it is done
//! once in a batch.

use std::collections::BTreeSet;

use slalom_model::{Allocation, Attempt, Hook, IndexSet, JobId, JobState, NodeShare, Step, StepId};

use crate::Scheduler;

impl Scheduler {
    /// One of the job's steps or hooks has ended on a node.
    pub(crate) fn note_part_ended(&mut self, attempt: Attempt) {
        if self.records.hooks_and_steps_of(attempt).next().is_none() {
            // Later events of this batch should find the job ended.
            self.advance_completion(attempt.job);
        } else {
            self.index.completing_with_news.insert(attempt.job);
        }
    }

    pub(crate) fn advance_completions(&mut self) {
        while let Some(id) = self.index.completing_with_news.pop_first() {
            self.advance_completion(id);
        }
    }

    /// Starts the Epilog on each node where it is due, and frees each node where all is done.
    pub(super) fn advance_completion(&mut self, id: JobId) {
        let Some(job) = self.records.jobs.get(&id).cloned() else {
            return;
        };
        let (shares, is_completing): (Vec<&NodeShare>, bool) = match &job.state {
            JobState::Completing { run, .. } => (
                run.held_shares().chain(run.leaving_shares()).collect(),
                true,
            ),
            JobState::Running { run } => (run.leaving_shares().collect(), false),
            JobState::Pending { .. } | JobState::Ended { .. } => return,
        };
        if shares.is_empty() && !is_completing {
            return;
        }
        let attempt = job.current_attempt();
        let steps: Vec<_> = self.records.hooks_and_steps_of(attempt).cloned().collect();
        let mut busy = BTreeSet::new();
        let mut has_had_epilog = BTreeSet::new();
        for step in &steps {
            for part in &step.nodes {
                if part.end.is_none() {
                    busy.insert(&part.share.node);
                } else if step.key.step == StepId::Hook(Hook::Epilog) {
                    has_had_epilog.insert(&part.share.node);
                }
            }
        }

        let has_epilog = self.has_epilog(&job, Hook::Epilog);
        let mut epilog_is_due = Vec::new();
        let mut done = BTreeSet::new();
        for share in shares {
            let node = &share.node;
            if busy.contains(node) {
                continue;
            }
            if has_epilog && !has_had_epilog.contains(node) && !self.nodes.is_abandoned(node) {
                epilog_is_due.push(share.clone());
            } else {
                done.insert(node);
            }
        }
        if is_completing && steps.is_empty() && epilog_is_due.is_empty() {
            self.finish_completing(job);
            return;
        }
        self.release_nodes(id, &done);
        self.start_hook(attempt, Hook::Epilog, epilog_is_due);
    }

    /// The Epilog has ended wherever it was started. Its record is about to go, and with it the
    /// list of those nodes.
    pub(super) fn release_nodes_of(&mut self, epilog: &Step) {
        let names = epilog.nodes.iter().map(|part| &part.share.node).collect();
        self.release_nodes(epilog.key.attempt.job, &names);
    }

    fn release_nodes(&mut self, id: JobId, names: &BTreeSet<&String>) {
        let Some(mut job) = self.records.jobs.get(&id).cloned() else {
            return;
        };
        if names.is_empty() {
            return;
        }
        if let JobState::Running { run } | JobState::Completing { run, .. } = &mut job.edit().state
        {
            run.released_nodes = run
                .released_nodes
                .union(&positions_of(names, &run.allocation));
            for resize in &mut run.resizes {
                resize.leaving = resize
                    .leaving
                    .difference(&positions_of(names, &resize.removed));
            }
            self.put(job);
        }
    }
}

fn positions_of(names: &BTreeSet<&String>, allocation: &Allocation) -> IndexSet {
    let mut positions = Vec::new();
    for (position, share) in (0..).zip(&allocation.nodes) {
        if names.contains(&share.node) {
            positions.push(position);
        }
    }
    positions.into_iter().collect()
}
