//! The unmet conditions, by the parent or the time that each waits for.

use std::collections::BTreeSet;

use slalom_model::{
    AwaitedCondition, Condition, ConditionKey, DependencyKind, Job, JobId, Timestamp,
};

use crate::arrays::Array;

#[derive(Default)]
pub(super) struct Waiters {
    by_parent: BTreeSet<(JobId, Interest, ConditionKey)>,
    /// `after:JOB+MINUTES` whose parent has started, by the end of the delay.
    by_time: BTreeSet<(Timestamp, ConditionKey)>,
}

/// Which tasks of its parent a condition needs to hear of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Interest {
    /// The last to start and the last to end. A job that is no array is its own last task.
    Whole,
    Task(u32),
    /// Every one, because the waiting record folds tasks that each follow their counterpart.
    EachTask,
}

/// The entries of `by_parent` for one condition.
fn interests(waiter: &Job, awaited: &AwaitedCondition) -> Vec<(JobId, Interest)> {
    let Condition::On {
        kind, job, task, ..
    } = awaited.condition
    else {
        return Vec::new();
    };
    let mut interests = vec![(job, task.map_or(Interest::Whole, Interest::Task))];
    // A task whose counterpart does not exist waits for what the condition names instead.
    if kind == DependencyKind::AfterCorr {
        if let Some(own_task) = waiter.array_task() {
            interests.push((job, Interest::Task(own_task)));
        } else if waiter.folded_tasks().is_some() {
            interests.push((job, Interest::EachTask));
        }
    }
    interests
}

impl Waiters {
    pub fn add(&mut self, waiter: &Job, key: ConditionKey, awaited: &AwaitedCondition) {
        if let Some(at) = awaited.met_at {
            self.by_time.insert((at, key));
            return;
        }
        for (parent, interest) in interests(waiter, awaited) {
            self.by_parent.insert((parent, interest, key));
        }
    }

    pub fn remove(&mut self, waiter: &Job, key: ConditionKey, awaited: &AwaitedCondition) {
        if let Some(at) = awaited.met_at {
            self.by_time.remove(&(at, key));
            return;
        }
        for (parent, interest) in interests(waiter, awaited) {
            self.by_parent.remove(&(parent, interest, key));
        }
    }

    /// The conditions that the start or end of `parent` may decide. `array` is its array, if any.
    pub fn concerned_by(&self, parent: &Job, array: Option<&Array>) -> Vec<ConditionKey> {
        let mut keys = Vec::new();
        if self.by_parent.is_empty() {
            return keys;
        }
        let whole_id = parent.array_or_own_id();
        // A task can also be named by its own job id.
        if parent.id != whole_id {
            keys.extend(self.between(parent.id, Interest::Whole, Interest::Whole));
        }
        if array.is_none_or(|array| is_last_of(array, parent)) {
            keys.extend(self.between(whole_id, Interest::Whole, Interest::Whole));
        }
        if let Some(part) = &parent.array {
            let tasks = part.tasks.to_set();
            if let (Some(first), Some(last)) = (tasks.first(), tasks.last()) {
                keys.extend(self.between(whole_id, Interest::Task(first), Interest::Task(last)));
            }
        }
        keys
    }

    /// The folded records that wait for that array with `aftercorr`.
    pub fn following_each_task_of(&self, array: JobId) -> Vec<JobId> {
        let keys = self.between(array, Interest::EachTask, Interest::EachTask);
        keys.map(|key| key.job).collect()
    }

    fn between(
        &self,
        parent: JobId,
        first: Interest,
        last: Interest,
    ) -> impl Iterator<Item = ConditionKey> {
        let entries = (parent, first, ConditionKey::MIN)..=(parent, last, ConditionKey::MAX);
        self.by_parent.range(entries).map(|(_, _, key)| *key)
    }

    pub fn next_delay_end(&self) -> Option<Timestamp> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub fn take_ended_delays(&mut self, now: Timestamp) -> Vec<ConditionKey> {
        let mut keys = Vec::new();
        while let Some(&(at, key)) = self.by_time.first()
            && at <= now
        {
            self.by_time.pop_first();
            keys.push(key);
        }
        keys
    }
}

/// Whether, with this record's change, all of the array's tasks have begun or all have ended.
fn is_last_of(array: &Array, changed: &Job) -> bool {
    let progress = array.progress();
    let has_just_begun = !changed.is_ended() || changed.run().is_none();
    progress.pending == 0 && (has_just_begun || progress.running == 0)
}
