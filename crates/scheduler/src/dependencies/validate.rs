//! Checks a dependency when it is given: no job may wait for itself, or for the
//! success or failure of a job that is unknown.

use std::collections::BTreeSet;

use slalom_model::{
    Awaited, AwaitedCondition, Condition, Dependency, DependencyKind, Fault, Job, JobId, JobRef,
    Refusal, TaskSet,
};

use super::Parents;
use crate::Snapshot;

impl Snapshot {
    /// The jobs that the dependency names and that are not in memory, each once. Only history can
    /// say how they ended.
    pub fn forgotten_parents(&self, dependency: &Dependency) -> Vec<JobId> {
        let mut forgotten = BTreeSet::new();
        for condition in &dependency.conditions {
            if let Condition::On { job, .. } = condition
                && !self.jobs.contains_key(job)
                && self.arrays.get(*job).is_none()
            {
                forgotten.insert(*job);
            }
        }
        forgotten.into_iter().collect()
    }
}

impl Parents<'_> {
    /// The conditions that a job with this dependency starts out with.
    ///
    /// `waiter` is the job that it is being given to, if that job exists already.
    pub fn validate(
        self,
        dependency: &Dependency,
        waiter: Option<&Job>,
    ) -> Result<Awaited, Refusal> {
        let mut awaited = Awaited {
            any: dependency.any,
            conditions: Vec::new(),
        };
        let mut has_unknown_parent = false;
        for &condition in &dependency.conditions {
            let mut whole_array = false;
            if let Condition::On {
                kind, job, task, ..
            } = condition
            {
                if self.state(job, task).is_none() {
                    if matches!(kind, DependencyKind::AfterOk | DependencyKind::AfterNotOk) {
                        let cause = format!("there has never been a job {}", reference(job, task));
                        return Err(Fault::DEPENDENCY.because(cause));
                    }
                    // It counts as long over. Chains are often seeded with a made-up id.
                    has_unknown_parent = true;
                    continue;
                }
                whole_array = task.is_none() && self.array(job).is_some();
            }
            awaited.conditions.push(AwaitedCondition {
                condition,
                failed: false,
                whole_array,
                met_at: None,
            });
        }
        if has_unknown_parent && dependency.any {
            awaited.conditions.clear();
        }
        if let Some(waiter) = waiter
            && self.leads_back_to(&awaited, waiter)
        {
            let cause = format!("job {} would wait for itself", waiter.label());
            return Err(Fault::CIRCULAR_DEPENDENCY.because(cause));
        }
        Ok(awaited)
    }

    /// Names the first parent that is unknown, since its id may be a slip of the hand.
    pub fn hint_on_unknown(self, dependency: &Dependency) -> Option<String> {
        for &condition in &dependency.conditions {
            if let Condition::On { job, task, .. } = condition
                && self.state(job, task).is_none()
            {
                let parent = reference(job, task);
                return Some(format!(
                    "there is no job {parent}, so the job does not wait for it"
                ));
            }
        }
        None
    }

    /// Whether `waiter` is among the parents, or their parents, and so on.
    fn leads_back_to(self, awaited: &Awaited, waiter: &Job) -> bool {
        let mut seen = BTreeSet::new();
        let mut to_visit = parents_in(awaited);
        while let Some(parent) = to_visit.pop() {
            if parent.matches(waiter) {
                return true;
            }
            for id in self.records.resolve(&parent) {
                if seen.insert(id) {
                    let record = &self.records.jobs[&id];
                    let updated = self.records.condition_updates.updated(record);
                    to_visit.extend(parents_in(updated.as_ref().unwrap_or(&record.awaited)));
                }
            }
        }
        false
    }
}

fn reference(job: JobId, task: Option<u32>) -> JobRef {
    JobRef {
        tasks: task.map(TaskSet::single),
        ..job.into()
    }
}

fn parents_in(awaited: &Awaited) -> Vec<JobRef> {
    let mut parents = Vec::new();
    for awaited in &awaited.conditions {
        if let Condition::On { job, task, .. } = awaited.condition {
            parents.push(reference(job, task));
        }
    }
    parents
}
