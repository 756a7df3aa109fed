//! Dependencies: checked when they are given, and looked at again whenever a job that they name starts or ends.

mod singleton;

pub(crate) use singleton::Namesakes;

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{
    Awaited, AwaitedCondition, Condition, Dependency, DependencyKind, Fault, Job, JobId, JobRef,
    Refusal, Shared, TaskSet, Timestamp, Verdict,
};

use crate::Scheduler;
use crate::arrays::Family;
use crate::jobs::{Interest, parents};

/// Jobs that have left memory, brought back from history for the length of one batch.
#[derive(Default)]
pub(crate) struct Recalled {
    jobs: BTreeMap<JobId, Standing>,
    families: BTreeMap<JobId, Family>,
}

/// How far a job, a task or a whole array has got.
#[derive(Clone, Copy)]
struct Standing {
    began_at: Option<Timestamp>,
    /// Once it has ended.
    succeeded: Option<bool>,
}

enum Status {
    Met,
    MetAt(Timestamp),
    Unmet,
    Failed,
}

impl Scheduler {
    /// The jobs named here that only history knows. Pass their verdicts to [`Self::recall`] first.
    pub fn forgotten_parents(&self, dependency: &Dependency) -> Vec<JobId> {
        let named = dependency
            .conditions
            .iter()
            .filter_map(|condition| match condition {
                Condition::On { job, .. } => Some(*job),
                Condition::Singleton => None,
            });
        named
            .filter(|job| {
                !self.view.jobs.contains_key(job) && !self.view.families.contains_key(job)
            })
            .collect()
    }

    /// In the order of their attempts.
    pub fn recall(&mut self, verdicts: &[Verdict]) {
        for verdict in verdicts {
            let standing = Standing {
                began_at: Some(verdict.began_at),
                succeeded: Some(verdict.succeeded),
            };
            self.recalled.jobs.insert(verdict.attempt.job, standing);
            if let Some((array, _)) = &verdict.array {
                self.recalled
                    .families
                    .entry(*array)
                    .or_default()
                    .recall(verdict);
            }
        }
    }

    fn family(&self, id: JobId) -> Option<&Family> {
        self.view
            .families
            .get(&id)
            .or_else(|| self.recalled.families.get(&id))
    }

    fn standing(&self, id: JobId, task: Option<u32>) -> Option<Standing> {
        let of_record = |job: &Shared<Job>| {
            let ended_at = job.outcome().map(|outcome| outcome.at);
            let began_at = job.run().map(|run| run.started_at).or(ended_at);
            Standing {
                began_at,
                succeeded: job.is_ended().then(|| job.succeeded()),
            }
        };
        match (self.family(id), task) {
            (None, None) => self
                .view
                .jobs
                .get(&id)
                .map(of_record)
                .or_else(|| self.recalled.jobs.get(&id).copied()),
            (None, Some(_)) => None,
            (Some(family), None) => Some(Standing {
                began_at: (family.pending == 0).then_some(family.last_began_at),
                succeeded: family
                    .progress()
                    .is_over()
                    .then_some(family.failed.is_empty()),
            }),
            (Some(family), Some(task)) => {
                let wanted = JobRef {
                    tasks: Some(TaskSet::single(task)),
                    ..id.into()
                };
                let record = self
                    .view
                    .resolve(&wanted)
                    .first()
                    .map(|id| of_record(&self.view.jobs[id]));
                let succeeded = family.succeeded.contains(&task);
                let is_over = succeeded || family.failed.contains(&task);
                record.or(is_over.then_some(Standing {
                    began_at: Some(family.last_began_at),
                    succeeded: Some(succeeded),
                }))
            }
        }
    }

    /// `waiter` is the job that the dependency is being given to, if it exists already.
    pub(crate) fn check_dependency(
        &self,
        dependency: &Dependency,
        waiter: Option<&Job>,
    ) -> Result<Awaited, Refusal> {
        let mut conditions = Vec::new();
        for condition in &dependency.conditions {
            let mut whole_array = false;
            if let Condition::On { job, task, .. } = condition {
                if self.standing(*job, *task).is_none() {
                    let name = task.map_or(job.to_string(), |task| format!("{job}_{task}"));
                    return Err(
                        Fault::DEPENDENCY.because(format!("there has never been a job {name}"))
                    );
                }
                whole_array = task.is_none() && self.family(*job).is_some();
            }
            conditions.push(AwaitedCondition {
                condition: *condition,
                failed: false,
                whole_array,
                met_at: None,
            });
        }
        let awaited = Awaited {
            any: dependency.any,
            conditions,
        };
        match waiter.filter(|waiter| self.leads_back_to(&awaited, waiter)) {
            Some(waiter) => Err(Fault::CIRCULAR_DEPENDENCY
                .because(format!("job {} would wait for itself", waiter.label()))),
            None => Ok(awaited),
        }
    }

    fn leads_back_to(&self, awaited: &Awaited, waiter: &Job) -> bool {
        let named = |awaited: &Awaited| -> Vec<JobRef> {
            let conditions =
                awaited
                    .conditions
                    .iter()
                    .filter_map(|awaited| match awaited.condition {
                        Condition::On { job, task, .. } => Some(JobRef {
                            tasks: task.map(TaskSet::single),
                            ..job.into()
                        }),
                        Condition::Singleton => None,
                    });
            conditions.collect()
        };
        let (mut seen, mut next) = (BTreeSet::new(), named(awaited));
        while let Some(wanted) = next.pop() {
            if wanted.touches(waiter) {
                return true;
            }
            for id in self
                .view
                .resolve(&wanted)
                .into_iter()
                .filter(|id| seen.insert(*id))
            {
                next.extend(named(&self.view.jobs[&id].awaited));
            }
        }
        false
    }

    fn status(&self, waiter: &Job, awaited: &AwaitedCondition) -> Status {
        let Condition::On {
            kind,
            job,
            task,
            delay_minutes,
        } = awaited.condition
        else {
            return if self.index.namesakes.holds_back(waiter) {
                Status::Unmet
            } else {
                Status::Met
            };
        };
        // The tasks of a folded record all have counterparts that stand alike: see `follow_counterparts`.
        let own_task = waiter
            .array_task()
            .or_else(|| waiter.folded_tasks()?.first());
        let counterpart = own_task
            .filter(|_| kind == DependencyKind::AfterCorr)
            .and_then(|own| self.standing(job, Some(own)));
        let standing = counterpart.or_else(|| self.standing(job, task));
        // The clock may have been set back since.
        let began_at = standing
            .and_then(|standing| standing.began_at)
            .map(|at| at.min(self.now));
        let due = awaited
            .met_at
            .or_else(|| Some(began_at?.plus_seconds(i64::from(delay_minutes) * 60)));
        match (kind, standing.map(|standing| standing.succeeded)) {
            (DependencyKind::After, _) if due.is_some_and(|at| at <= self.now) => Status::Met,
            (DependencyKind::After, _) => due.map_or(Status::Unmet, Status::MetAt),
            (_, None) => Status::Failed,
            (_, Some(None)) => Status::Unmet,
            (DependencyKind::AfterOk | DependencyKind::AfterCorr, Some(Some(false))) => {
                Status::Failed
            }
            (DependencyKind::AfterNotOk, Some(Some(true))) => Status::Failed,
            (_, Some(Some(_))) => Status::Met,
        }
    }

    /// What is left of the job's dependency, if that has changed.
    pub(crate) fn review_dependency(&self, job: &Job) -> Option<Awaited> {
        if job.awaited.is_met() {
            return None;
        }
        let mut left = Awaited {
            any: job.awaited.any,
            conditions: Vec::new(),
        };
        for awaited in &job.awaited.conditions {
            match if awaited.failed {
                Status::Failed
            } else {
                self.status(job, awaited)
            } {
                Status::Met if left.any => return Some(Awaited::default()),
                Status::Met => {}
                Status::MetAt(at) => left.conditions.push(AwaitedCondition {
                    met_at: Some(at),
                    ..awaited.clone()
                }),
                Status::Unmet => left.conditions.push(awaited.clone()),
                Status::Failed => left.conditions.push(AwaitedCondition {
                    failed: true,
                    ..awaited.clone()
                }),
            }
        }
        (left != job.awaited).then_some(left)
    }

    /// The job has started or ended.
    pub(crate) fn wake_dependents(&mut self, job: &Job) {
        let tasks = job
            .array
            .as_ref()
            .map(|array| array.tasks.to_set())
            .unwrap_or_default();
        let family = self.view.families.get(&job.family());
        let is_last = family.is_none_or(|family| {
            family.pending == 0 && (family.running == 0 || !job.is_ended() || job.run().is_none())
        });
        let spans = [
            (job.id != job.family()).then_some((job.id, Interest::Whole, Interest::Each)),
            is_last.then_some((job.family(), Interest::Whole, Interest::Whole)),
            tasks
                .first()
                .zip(tasks.last())
                .map(|(first, last)| (job.family(), Interest::Task(first), Interest::Task(last))),
            Some((job.family(), Interest::Each, Interest::Each)),
        ];
        let waiting = |(parent, first, last)| {
            self.index
                .dependents
                .range((parent, first, JobId(0))..=(parent, last, JobId(u32::MAX)))
        };
        for waiter in spans
            .into_iter()
            .flatten()
            .flat_map(waiting)
            .map(|(.., waiter)| *waiter)
            .collect::<Vec<_>>()
        {
            if job.is_ended() {
                self.split_counterparts(waiter, job.family(), &tasks);
            }
            self.stale.insert(waiter);
        }
    }

    /// Adds a pending record whose dependency is new. Its `aftercorr` tasks whose counterparts have already ended
    /// get records of their own.
    pub(crate) fn follow_counterparts(&mut self, mut job: Shared<Job>) {
        let arrays: BTreeSet<JobId> = parents(&job)
            .map(|(parent, _)| parent)
            .filter(|parent| follows(&job, *parent))
            .collect();
        if arrays.is_empty() {
            return self.put_pending(job);
        }
        // It stays out of the queue until its tasks have been told apart.
        let reason = slalom_model::PendingReason::Dependency;
        job.edit().state = slalom_model::JobState::Pending {
            reason,
            expected_start: None,
        };
        let mut records = vec![job.id];
        self.put(job);
        for array in arrays {
            let ended = self.family(array).map(|family| {
                [&family.succeeded, &family.failed].map(|set| set.iter().copied().collect())
            });
            for tasks in ended.iter().flatten() {
                let parts: Vec<_> = records
                    .iter()
                    .filter_map(|id| self.split_counterparts(*id, array, tasks))
                    .collect();
                records.extend(parts);
            }
        }
        self.stale.extend(records);
    }

    fn split_counterparts(
        &mut self,
        waiter: JobId,
        array: JobId,
        ended: &TaskSet,
    ) -> Option<JobId> {
        let record = self
            .view
            .jobs
            .get(&waiter)
            .filter(|job| follows(job, array))?
            .clone();
        let part = self.split_off(&record, ended)?;
        let id = part.id;
        self.put(part);
        self.stale.insert(id);
        (id != waiter).then_some(id)
    }
}

/// Whether the record folds tasks that each wait for their counterpart in that array.
fn follows(job: &Job, array: JobId) -> bool {
    let is_on_array = |awaited: &AwaitedCondition| matches!(awaited.condition, Condition::On { kind: DependencyKind::AfterCorr, job, .. } if job == array);
    job.is_pending()
        && job.folded_tasks().is_some()
        && job.awaited.conditions.iter().any(is_on_array)
}
