//! Finds the running steps of a job. The site's prologs and epilogs, its *hooks*, are steps too.

use std::collections::BTreeSet;

use slalom_model::{Attempt, Hook, Job, Shared, Step, StepId, StepKey};

use super::Snapshot;

impl Snapshot {
    pub fn step(&self, key: StepKey) -> Option<&Shared<Step>> {
        self.steps.get(key)
    }

    /// The batch step first. Hooks are not among them.
    pub fn steps_of(&self, attempt: Attempt) -> impl Iterator<Item = &Shared<Step>> {
        self.steps_between(attempt, StepId::Batch, StepId::Broadcast(u32::MAX))
    }

    pub(crate) fn hooks_of(&self, attempt: Attempt) -> impl Iterator<Item = &Shared<Step>> {
        let [first, .., last] = Hook::ALL.map(StepId::Hook);
        self.steps_between(attempt, first, last)
    }

    /// The hooks first.
    pub(crate) fn hooks_and_steps_of(
        &self,
        attempt: Attempt,
    ) -> impl Iterator<Item = &Shared<Step>> {
        self.hooks_of(attempt).chain(self.steps_of(attempt))
    }

    fn steps_between(
        &self,
        attempt: Attempt,
        first: StepId,
        last: StepId,
    ) -> impl Iterator<Item = &Shared<Step>> {
        let key = |step| StepKey { attempt, step };
        self.steps.range(key(first)..=key(last))
    }

    /// Those of a job's nodes on which a step or a hook of it still runs.
    pub fn busy_nodes(&self, job: &Job) -> Vec<String> {
        let Some(allocation) = job.allocation() else {
            return Vec::new();
        };
        let mut busy = BTreeSet::new();
        for step in self.hooks_and_steps_of(job.current_attempt()) {
            let running = step.running_parts();
            busy.extend(running.map(|part| &part.share.node));
        }
        let names = allocation.nodes.iter().map(|share| &share.node);
        names.filter(|name| busy.contains(name)).cloned().collect()
    }
}
