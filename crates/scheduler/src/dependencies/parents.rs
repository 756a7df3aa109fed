//! How far the jobs that a dependency names have got, and what that means for a condition.

use std::collections::BTreeMap;

use slalom_model::{
    AwaitedCondition, Condition, ConditionUpdate, DependencyKind, EndedAttempt, Job, JobId, JobRef,
    TaskSet, Timestamp,
};

use crate::Snapshot;
use crate::arrays::{Array, Arrays};

/// Jobs that have left memory, brought back from history because a new dependency names them.
#[derive(Default)]
pub(crate) struct RecalledJobs {
    jobs: BTreeMap<JobId, ParentState>,
    arrays: Arrays,
}

impl RecalledJobs {
    /// Give earlier attempts first.
    pub fn extend(&mut self, ended_attempts: &[EndedAttempt]) {
        for ended in ended_attempts {
            let state = ParentState {
                began_at: Some(ended.began_at),
                succeeded: Some(ended.succeeded),
            };
            self.jobs.insert(ended.attempt.job, state);
            self.arrays.add_from_history(ended);
        }
    }
}

/// How far a job, a task or a whole array has got.
#[derive(Clone, Copy)]
pub(super) struct ParentState {
    /// When it started, or ended without starting. For an array, when its last task did.
    began_at: Option<Timestamp>,
    /// `None` until it has ended.
    succeeded: Option<bool>,
}

impl ParentState {
    fn of_record(job: &Job) -> Self {
        let started_at = job.run().map(|run| run.started_at);
        let ended_at = job.outcome().map(|outcome| outcome.at);
        Self {
            began_at: started_at.or(ended_at),
            succeeded: job.is_ended().then_some(job.succeeded()),
        }
    }

    fn of_array(array: &Array) -> Self {
        let progress = array.progress();
        Self {
            began_at: (progress.pending == 0).then_some(array.last_began_at()),
            succeeded: progress.is_over().then_some(progress.failed == 0),
        }
    }
}

/// The jobs that a dependency can name: those in memory, and those recalled from history.
#[derive(Clone, Copy)]
pub(crate) struct Parents<'a> {
    pub(super) records: &'a Snapshot,
    recalled: &'a RecalledJobs,
}

impl<'a> Parents<'a> {
    pub fn new(records: &'a Snapshot, recalled: &'a RecalledJobs) -> Self {
        Self { records, recalled }
    }

    pub(super) fn array(self, id: JobId) -> Option<&'a Array> {
        let in_memory = self.records.arrays.get(id);
        in_memory.or_else(|| self.recalled.arrays.get(id))
    }

    /// `None` if there is no such job or task.
    pub(super) fn state(self, id: JobId, task: Option<u32>) -> Option<ParentState> {
        match (self.array(id), task) {
            (Some(array), Some(task)) => self.state_of_task(id, array, task),
            (Some(array), None) => Some(ParentState::of_array(array)),
            (None, Some(_)) => None,
            (None, None) => match self.records.jobs.get(&id) {
                Some(job) => Some(ParentState::of_record(job)),
                None => self.recalled.jobs.get(&id).copied(),
            },
        }
    }

    /// Whether the job or the task is in memory, or has been recalled from history.
    pub(crate) fn knows(self, id: JobId, task: Option<u32>) -> bool {
        self.state(id, task).is_some()
    }

    fn state_of_task(self, id: JobId, array: &Array, task: u32) -> Option<ParentState> {
        let wanted = JobRef {
            tasks: Some(TaskSet::single(task)),
            ..id.into()
        };
        if let Some(record) = self.records.resolve(&wanted).first() {
            return Some(ParentState::of_record(&self.records.jobs[record]));
        }
        Some(ParentState {
            began_at: Some(array.last_began_at()),
            succeeded: Some(array.task_succeeded(task)?),
        })
    }

    /// What has become of one of `waiter`'s conditions on a parent. `None` if it stands as it did.
    pub(super) fn check(
        self,
        waiter: &Job,
        awaited: &AwaitedCondition,
        now: Timestamp,
    ) -> Option<ConditionUpdate> {
        let Condition::On {
            kind,
            job,
            task,
            delay_minutes,
        } = awaited.condition
        else {
            return None;
        };
        let mut parent = None;
        // One task speaks for a folded record: `aftercorr.rs` splits off any that would differ.
        if kind == DependencyKind::AfterCorr
            && let Some(own_task) = waiter.first_array_task()
        {
            parent = self.state(job, Some(own_task));
        }
        let parent = parent.or_else(|| self.state(job, task));

        if kind == DependencyKind::After {
            // The clock may have been set back since the parent began.
            let began_at = parent.and_then(|parent| parent.began_at);
            let delay_seconds = i64::from(delay_minutes) * 60;
            let delay_end = began_at.map(|at| at.min(now).plus_seconds(delay_seconds));
            return match awaited.met_at.or(delay_end)? {
                at if at <= now => Some(ConditionUpdate::Met),
                at if awaited.met_at.is_none() => Some(ConditionUpdate::MetAt(at)),
                _ => None,
            };
        }
        let Some(parent) = parent else {
            return Some(ConditionUpdate::Failed);
        };
        let succeeded = parent.succeeded?;
        let is_met = match kind {
            DependencyKind::AfterOk | DependencyKind::AfterCorr => succeeded,
            DependencyKind::AfterNotOk => !succeeded,
            DependencyKind::After | DependencyKind::AfterAny | DependencyKind::AfterBurstBuffer => {
                true
            }
        };
        if is_met {
            Some(ConditionUpdate::Met)
        } else {
            Some(ConditionUpdate::Failed)
        }
    }
}
