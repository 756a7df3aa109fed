//! An array's records, and a tally of its tasks that outlives the records of those that have ended.

use imbl::{OrdMap, OrdSet};
use slalom_model::{
    ArrayTasks, ExitStatus, Job, JobId, JobState, Progress, Shared, TaskSet, Timestamp, Verdict,
};

use crate::Scheduler;

#[derive(Clone, Default)]
pub(crate) struct Family {
    singles: OrdMap<u32, JobId>,
    folded: OrdSet<JobId>,
    /// The pending records.
    pub waiting: OrdSet<JobId>,
    /// These two count tasks.
    pub pending: u32,
    pub running: u32,
    /// The most tasks that may run at once. Each live record stores a copy, from which a restart takes it.
    pub throttle: Option<u32>,
    pub succeeded: OrdSet<u32>,
    pub failed: OrdSet<u32>,
    worst_exit: ExitStatus,
    /// When the latest task started, or ended without starting.
    pub last_began_at: Timestamp,
}

/// What a waiting command exits with for a job that failed: never success.
pub(crate) fn reported_exit(exit: ExitStatus) -> ExitStatus {
    if exit.is_success() {
        ExitStatus::code(1)
    } else {
        exit
    }
}

impl Family {
    pub fn records(&self) -> impl Iterator<Item = JobId> {
        self.singles.values().chain(&self.folded).copied()
    }

    pub fn record_count(&self) -> usize {
        self.singles.len() + self.folded.len()
    }

    /// At least the records that hold any of these tasks.
    pub fn records_near(&self, tasks: &TaskSet) -> Vec<JobId> {
        if tasks.len() as usize > self.singles.len() {
            return self.records().collect();
        }
        tasks
            .iter()
            .filter_map(|task| self.singles.get(&task))
            .chain(&self.folded)
            .copied()
            .collect()
    }

    pub fn has_records(&self) -> bool {
        !(self.singles.is_empty() && self.folded.is_empty())
    }

    pub fn without_records(&self) -> Self {
        let (singles, folded, waiting) = Default::default();
        Self {
            singles,
            folded,
            waiting,
            pending: 0,
            running: 0,
            ..self.clone()
        }
    }

    pub fn progress(&self) -> Progress {
        let (succeeded, failed) = (self.succeeded.len() as u32, self.failed.len() as u32);
        let worst_exit = if failed == 0 {
            ExitStatus::default()
        } else {
            self.worst_exit
        };
        Progress {
            pending: self.pending,
            running: self.running,
            succeeded,
            failed,
            worst_exit,
        }
    }

    pub fn add(&mut self, job: &Job) {
        // The copy in a task that has ended may be out of date, and so may that in one that runs.
        let has_latest_throttle = match job.state {
            JobState::Pending { .. } => true,
            JobState::Running { .. } | JobState::Completing { .. } => self.pending == 0,
            JobState::Ended { .. } => self.pending == 0 && self.running == 0,
        };
        if has_latest_throttle {
            self.throttle = job.array.as_ref().and_then(|array| array.throttle);
        }
        match job.array_task() {
            Some(task) => drop(self.singles.insert(task, job.id)),
            None => drop(self.folded.insert(job.id)),
        }
        match &job.state {
            JobState::Pending { .. } => {
                self.pending += job.count();
                self.waiting.insert(job.id);
            }
            JobState::Running { run } | JobState::Completing { run, .. } => {
                self.running += 1;
                self.last_began_at = self.last_began_at.max(run.started_at);
            }
            JobState::Ended { .. } => {
                return job
                    .verdict()
                    .iter()
                    .for_each(|verdict| self.recall(verdict));
            }
        }
        // A finished task may have been requeued.
        if let Some(task) = job.array_task().filter(|_| job.attempt > 0) {
            self.succeeded.remove(&task);
            self.failed.remove(&task);
        }
    }

    pub fn remove(&mut self, job: &Job) {
        match job.array_task() {
            Some(task) => drop(self.singles.remove(&task)),
            None => drop(self.folded.remove(&job.id)),
        }
        match job.state {
            JobState::Pending { .. } => {
                self.pending -= job.count();
                self.waiting.remove(&job.id);
            }
            JobState::Running { .. } | JobState::Completing { .. } => self.running -= 1,
            JobState::Ended { .. } => {}
        }
    }

    /// A later verdict on a task replaces an earlier one.
    pub fn recall(&mut self, verdict: &Verdict) {
        let Some((_, tasks)) = &verdict.array else {
            return;
        };
        let (into, from) = match verdict.succeeded {
            true => (&mut self.succeeded, &mut self.failed),
            false => (&mut self.failed, &mut self.succeeded),
        };
        for task in tasks.to_set().iter() {
            into.insert(task);
            if verdict.attempt.number > 0 {
                from.remove(&task);
            }
        }
        if !verdict.succeeded {
            self.worst_exit = self.worst_exit.worst(reported_exit(verdict.exit));
        }
        self.last_began_at = self.last_began_at.max(verdict.began_at);
    }
}

impl Scheduler {
    /// Takes some tasks out of a folded record, and gives a record of just those, which the caller must `put`.
    /// The last tasks keep the old record's id. `None` if it has none of them.
    pub(crate) fn split_off(&mut self, job: &Shared<Job>, wanted: &TaskSet) -> Option<Shared<Job>> {
        let Some(tasks) = job.folded_tasks() else {
            return Some(job.clone());
        };
        let taken = tasks.intersection(wanted);
        let with_tasks = |tasks| {
            let mut job = job.clone();
            job.edit()
                .array
                .iter_mut()
                .zip([tasks])
                .for_each(|(array, tasks)| array.tasks = tasks);
            job
        };
        let left = tasks.difference(&taken);
        let first = taken.first()?;
        let mut part = with_tasks(if taken.len() == 1 {
            ArrayTasks::One(first)
        } else {
            ArrayTasks::Folded(taken)
        });
        if !left.is_empty() {
            let fresh = part.edit();
            (fresh.id, fresh.retry_key) = (self.take_job_id(), None);
            self.put(with_tasks(ArrayTasks::Folded(left)));
            // The part has the old record's reason to wait, which an earlier event of this batch may have outdated.
            if self.stale.contains(&job.id) {
                self.stale.insert(part.id);
            }
        }
        Some(part)
    }

    /// A throttle is the whole array's, whichever of its tasks an update names.
    pub(crate) fn set_throttle(&mut self, array: JobId, throttle: Option<u32>) {
        let Some(family) = self
            .view
            .families
            .get_mut(&array)
            .filter(|family| family.throttle != throttle)
        else {
            return;
        };
        family.throttle = throttle;
        self.stale.extend(&family.waiting);
        for id in Vec::from_iter(family.records()) {
            let mut job = self.view.jobs[&id].clone();
            if !job.is_ended() {
                set_own_throttle(&mut job, throttle);
                self.put(job);
            }
        }
    }

    /// Gives a waiting task its array's throttle, which may have changed since the task last ran.
    pub(crate) fn take_array_throttle(&self, job: &mut Shared<Job>) {
        if let Some(family) = job
            .array
            .as_ref()
            .and_then(|array| self.view.families.get(&array.id))
        {
            set_own_throttle(job, family.throttle);
        }
    }

    pub(crate) fn take_job_id(&mut self) -> JobId {
        self.batch.ids_taken = true;
        self.view.next_job_id += 1;
        JobId(self.view.next_job_id - 1)
    }
}

/// Leaves the record shared if it has that throttle already.
fn set_own_throttle(job: &mut Shared<Job>, throttle: Option<u32>) {
    if job
        .array
        .as_ref()
        .is_some_and(|array| array.throttle != throttle)
        && let Some(array) = &mut job.edit().array
    {
        array.throttle = throttle;
    }
}
