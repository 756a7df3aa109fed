//! Finds jobs' records by id and by filter, and adds up how far they have got.

use std::collections::BTreeSet;

use slalom_model::{Job, JobFilter, JobId, JobRef, JobState, Progress, Shared};

use super::Snapshot;
use crate::Caller;
use crate::arrays::reported_exit;

/// A selection among fewer records than this is not worth a thread of its own.
const FEW_RECORDS: usize = 500;

impl Snapshot {
    /// The job as listings show it.
    pub fn job(&self, id: JobId) -> Option<Shared<Job>> {
        self.jobs.get(&id).map(|job| self.shown(job))
    }

    /// Every record, without what [`Self::job`] fills in.
    pub fn records(&self) -> impl Iterator<Item = &Shared<Job>> {
        self.jobs.values()
    }

    /// The records that an id names, wholly or in part.
    pub fn resolve(&self, wanted: &JobRef) -> Vec<JobId> {
        let mut ids = match (self.arrays.get(wanted.job), &wanted.tasks) {
            (Some(array), Some(tasks)) => array.records_near(tasks),
            (Some(array), None) => array.records(),
            (None, _) => match self.jobs.get(&wanted.job).and_then(|job| job.components) {
                Some(components) => components.ids().collect(),
                None => vec![wanted.job],
            },
        };
        ids.retain(|id| self.jobs.get(id).is_some_and(|job| wanted.matches(job)));
        ids
    }

    /// The records that a filter's ids name, or all of them if it has none; and the ids that name
    /// nothing.
    pub(crate) fn candidates(&self, filter: &JobFilter) -> (Vec<&Shared<Job>>, Vec<JobRef>) {
        if filter.jobs.is_empty() {
            return (self.jobs.values().collect(), Vec::new());
        }
        let mut ids = BTreeSet::new();
        let mut unknown = Vec::new();
        for wanted in &filter.jobs {
            let found = self.resolve(wanted);
            if found.is_empty() {
                unknown.push(wanted.clone());
            }
            ids.extend(found);
        }
        (ids.iter().map(|id| &self.jobs[id]).collect(), unknown)
    }

    /// The filter's jobs as listings show them, by id; and the filter's ids that name nothing.
    pub fn select(&self, filter: &JobFilter) -> (Vec<Shared<Job>>, Vec<JobRef>) {
        let (candidates, unknown) = self.candidates(filter);
        let selected = candidates.into_iter().filter(|job| filter.matches(job));
        (selected.map(|job| self.shown(job)).collect(), unknown)
    }

    /// Whether [`Self::select`] would have only a few records to look at.
    pub fn is_quick(&self, filter: &JobFilter) -> bool {
        if self.jobs.len() < FEW_RECORDS {
            return true;
        }
        let is_array = |wanted: &JobRef| self.arrays.get(wanted.job).is_some();
        (1..FEW_RECORDS).contains(&filter.jobs.len()) && !filter.jobs.iter().any(is_array)
    }

    /// The uid and gid of each other user who has a job that the filter names and the caller
    /// oversees.
    pub fn coordinated_owners(&self, caller: &Caller, filter: &JobFilter) -> BTreeSet<(u32, u32)> {
        let (jobs, _) = self.candidates(filter);
        let mut owners = BTreeSet::new();
        for job in jobs {
            if job.owner.uid != caller.uid && caller.oversees(job) {
                owners.insert((job.owner.uid, job.owner.gid));
            }
        }
        owners
    }

    /// `None` if nothing by that id is in memory.
    pub fn progress(&self, wanted: &JobRef) -> Option<Progress> {
        if let Some(array) = self.arrays.get(wanted.job)
            && wanted.tasks.is_none()
        {
            return Some(array.progress());
        }
        let ids = self.resolve(wanted);
        if ids.is_empty() {
            return None;
        }
        let jobs = ids.iter().map(|id| &*self.jobs[id]);
        Some(Self::progress_of(jobs, wanted))
    }

    /// Adds up the latest attempts of the jobs that `wanted` names.
    pub fn progress_of<'a>(jobs: impl Iterator<Item = &'a Job>, wanted: &JobRef) -> Progress {
        let mut progress = Progress::default();
        for job in jobs {
            let count = match (job.folded_tasks(), &wanted.tasks) {
                (Some(tasks), Some(named)) => tasks.intersection(named).len(),
                _ => job.count(),
            };
            match &job.state {
                JobState::Pending { .. } => progress.pending += count,
                JobState::Running { .. } | JobState::Completing { .. } => progress.running += count,
                JobState::Ended { .. } if job.succeeded() => progress.succeeded += count,
                JobState::Ended { outcome, .. } => {
                    progress.failed += count;
                    progress.worst_exit = progress.worst_exit.worst(reported_exit(outcome.exit));
                }
            }
        }
        progress
    }
}
