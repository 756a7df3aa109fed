//! Takes tasks out of a folded record, so that something can happen to them alone.
//!
//! The tasks that are taken get a new job id. As in Slurm, the last tasks keep the record's id.

use slalom_model::{ArrayTasks, Job, Shared, TaskSet};

use crate::Scheduler;

fn with_tasks(record: &Shared<Job>, tasks: ArrayTasks) -> Shared<Job> {
    let mut job = record.clone();
    if let Some(array) = &mut job.edit().array {
        array.tasks = tasks;
    }
    job
}

impl Scheduler {
    /// Gives a record of just the wanted tasks, which the caller must `put`.
    ///
    /// A record that is not folded is given back as it is. `None` if it has none of the tasks.
    pub(crate) fn split_off(&mut self, job: &Shared<Job>, wanted: &TaskSet) -> Option<Shared<Job>> {
        let Some(tasks) = job.folded_tasks() else {
            return Some(job.clone());
        };
        let taken = tasks.intersection(wanted);
        if taken.is_empty() {
            return None;
        }
        let left = tasks.difference(&taken);
        self.split_into(job, vec![taken], left).pop()
    }

    /// As [`Self::split_off`] for each of `wanted`, which must not overlap, and puts the records.
    ///
    /// The tasks that are left are worked out once. Taking scattered tasks out one at a time would
    /// copy their ever longer list each time.
    pub(crate) fn split_off_each(&mut self, job: &Shared<Job>, wanted: &[&TaskSet]) {
        let Some(tasks) = job.folded_tasks() else {
            return;
        };
        let mut parts: Vec<TaskSet> = wanted.iter().map(|set| tasks.intersection(set)).collect();
        parts.retain(|part| !part.is_empty());
        if parts.is_empty() {
            return;
        }
        let taken: TaskSet = parts.iter().flat_map(TaskSet::iter).collect();
        let left = tasks.difference(&taken);
        for part in self.split_into(job, parts, left) {
            self.put(part);
        }
    }

    /// Puts the record of the tasks that are `left`, and gives one for each of `parts`.
    fn split_into(
        &mut self,
        job: &Shared<Job>,
        parts: Vec<TaskSet>,
        left: TaskSet,
    ) -> Vec<Shared<Job>> {
        // The copies must not carry the record's own list of tasks, which may be long.
        let mut template = with_tasks(job, ArrayTasks::Folded(TaskSet::default()));
        self.dependencies
            .bring_up_to_date(&mut template, &self.records);

        let new_ids = if left.is_empty() {
            parts.len() - 1
        } else {
            parts.len()
        };
        let mut records = Vec::new();
        for tasks in parts {
            let tasks = match tasks.first() {
                Some(only) if tasks.len() == 1 => ArrayTasks::One(only),
                _ => ArrayTasks::Folded(tasks),
            };
            let mut record = with_tasks(&template, tasks);
            if records.len() < new_ids {
                let fresh = record.edit();
                fresh.id = self.take_job_id();
                fresh.retry_key = None;
            }
            records.push(record);
        }

        // Each part has the old record's reason to wait, which this batch may have outdated.
        if self.stale.contains(&job.id) || self.dependencies.has_due_conditions(job.id) {
            self.stale.extend(records.iter().map(|record| record.id));
        }
        if !left.is_empty() {
            self.put(with_tasks(&template, ArrayTasks::Folded(left)));
        }
        records
    }
}
