//! The records of the running steps.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::ops::RangeInclusive;

use imbl::OrdMap;
use slalom_model::{Job, JobId, Shared, Signal, Step, StepKey, StepKind};

/// It is part of each snapshot, so a copy shares its structure with the original.
#[derive(Clone, Default)]
pub(crate) struct RunningSteps {
    by_key: OrdMap<StepKey, Shared<Step>>,
    /// The records that this batch has changed, with those of the steps that ended in it.
    changed: BTreeMap<StepKey, Shared<Step>>,
    /// The steps all of whose processes get a signal in this batch.
    signalled: BTreeSet<(StepKey, Signal)>,
}

impl RunningSteps {
    pub fn restore(saved: Vec<Shared<Step>>, jobs: &OrdMap<JobId, Shared<Job>>) -> Self {
        let mut steps = Self::default();
        for mut step in saved {
            // Store format 1 has a suspension only in the job's record.
            if let Some(run) = jobs.get(&step.key.attempt.job).and_then(|job| job.run())
                && run.suspended_since.is_some()
                && !matches!(step.kind(), StepKind::Hook(_))
            {
                step.edit().suspended_since = run.suspended_since;
            }
            steps.by_key.insert(step.key, step);
        }
        steps
    }

    pub fn get(&self, key: StepKey) -> Option<&Shared<Step>> {
        self.by_key.get(&key)
    }

    pub fn all(&self) -> impl Iterator<Item = &Shared<Step>> {
        self.by_key.values()
    }

    pub fn range(&self, keys: RangeInclusive<StepKey>) -> impl Iterator<Item = &Shared<Step>> {
        self.by_key.range(keys).map(|(_, step)| step)
    }

    /// Ends the batch, and gives the records for its commit.
    pub fn take_changed(&mut self) -> Vec<Shared<Step>> {
        self.signalled.clear();
        take(&mut self.changed).into_values().collect()
    }

    /// In this batch.
    pub(super) fn changed(&self) -> impl Iterator<Item = &Shared<Step>> {
        self.changed.values()
    }

    /// Adds or replaces a record, or removes one that has an outcome. It gives the old record.
    pub(super) fn put(&mut self, step: Shared<Step>) -> Option<Shared<Step>> {
        self.changed.insert(step.key, step.clone());
        if step.outcome.is_none() {
            self.by_key.insert(step.key, step)
        } else {
            self.by_key.remove(&step.key)
        }
    }

    /// Changes a running step in a way that leaves its time limit alone, and gives the new record.
    ///
    /// The record is edited in place while nothing else points to it. So a step on many nodes is
    /// copied once in a batch, and not once for each node's report.
    pub(super) fn edit(&mut self, key: StepKey, change: impl FnOnce(&mut Step)) -> Shared<Step> {
        self.changed.remove(&key);
        let step = &mut self.by_key[&key];
        change(step.edit());
        self.changed.insert(key, step.clone());
        step.clone()
    }

    pub(super) fn note_signalled(&mut self, key: StepKey, signal: Signal) {
        self.signalled.insert((key, signal));
    }

    /// In this batch.
    pub(super) fn was_signalled(&self, key: StepKey, signal: Signal) -> bool {
        self.signalled.contains(&(key, signal))
    }
}
