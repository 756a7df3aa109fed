//! The state as queries see it. A copy shares its structure with the original, so taking one costs next to nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::{OrdMap, Vector};
use slalom_model::{
    Attempt, Job, JobFilter, JobId, JobRef, JobState, License, LicenseCount, Node, Partition,
    PendingReason, Progress, Shared, Step, StepId, StepKey,
};

use crate::Caller;
use crate::arrays::{Arrays, reported_exit};
use crate::dependencies::ConditionUpdates;
use crate::queue::Shape;

#[derive(Clone, Default)]
pub struct Snapshot {
    pub(crate) policy: Shared<slalom_config::Policy>,
    /// The live jobs, and those that ended within MinJobAge.
    pub(crate) jobs: OrdMap<JobId, Shared<Job>>,
    /// How many of `jobs` have not ended.
    pub(crate) live_records: u32,
    pub(crate) arrays: Arrays,
    /// As of the last conclusion.
    pub(crate) condition_updates: ConditionUpdates,
    /// The running ones.
    pub(crate) steps: OrdMap<StepKey, Shared<Step>>,
    pub(crate) nodes: Vector<Shared<Node>>,
    pub(crate) partitions: Arc<[Shared<Partition>]>,
    pub(crate) licenses: Vec<License>,
    pub(crate) reservations: Arc<[Shared<slalom_model::Reservation>]>,
    pub(crate) next_job_id: u32,
    pub(crate) accounting: crate::accounting::AccountingState,
    /// Why the first job of each shape did not start in the last pass. Kept here rather than in each record, so that
    /// a pass writes nothing for jobs that go on waiting.
    pub(crate) blocked: OrdMap<Shape, (JobId, PendingReason)>,
    /// The planned starts, kept here for the same reason.
    pub(crate) forecast: Arc<std::collections::BTreeMap<JobId, slalom_model::PlannedStart>>,
    /// As of the last conclusion.
    /// What preemption is clearing for which waiting jobs.
    pub(crate) preemption_claims: Shared<crate::preemption::Claims>,
    /// What the adaptive policy has learned from the jobs that have ended.
    pub(crate) run_history: crate::planning::RunHistory,
    pub(crate) triggers: OrdMap<u32, Shared<slalom_model::Trigger>>,
    pub(crate) crontabs: crate::crontabs::Crontabs,
}

impl Snapshot {
    /// With its priority and its reason for waiting filled in.
    pub fn job(&self, id: JobId) -> Option<Shared<Job>> {
        self.jobs.get(&id).map(|job| self.shown(job))
    }

    pub(crate) fn shown(&self, job: &Shared<Job>) -> Shared<Job> {
        let mut job = job.clone();
        let priority = if job.is_pending() {
            self.weighted_priority(&job)
        } else {
            job.standing.priority
        };
        if priority != job.standing.priority {
            job.edit().standing.priority = priority;
        }
        self.arrays.fill_in_throttle(&mut job);
        if let Some(awaited) = self.condition_updates.updated(&job) {
            job.edit().awaited = awaited;
        }
        if self.waits_for_its_turn(&job) {
            let expected_start = self.forecast.get(&job.id).cloned();
            let reason = match self.blocked.get(&Shape::of(&job)) {
                Some((first, PendingReason::Resources)) if *first != job.leader() => {
                    PendingReason::Priority
                }
                Some((_, reason)) => reason.clone(),
                None => self
                    .reason_of_leader(&job)
                    .unwrap_or(PendingReason::Priority),
            };
            job.edit().state = JobState::Pending {
                reason,
                expected_start,
            };
        }
        job
    }

    /// Whether the job is queued, or is a deferred task of an array that is below its throttle.
    fn waits_for_its_turn(&self, job: &Job) -> bool {
        match &job.state {
            JobState::Pending {
                reason: PendingReason::None,
                ..
            } => true,
            JobState::Pending {
                reason: PendingReason::ArrayTaskLimit,
                ..
            } => self.arrays.of(job).and_then(|array| array.free_slots()) != Some(0),
            _ => false,
        }
    }

    /// The records that an id names, wholly or in part.
    pub fn resolve(&self, wanted: &JobRef) -> Vec<JobId> {
        let candidates = match (self.arrays.get(wanted.job), &wanted.tasks) {
            (Some(array), Some(tasks)) => array.records_near(tasks),
            (Some(array), None) => array.records(),
            (None, _) => match self.jobs.get(&wanted.job).and_then(|job| job.components) {
                Some(all) => all.ids().collect(),
                None => vec![wanted.job],
            },
        };
        let is_named = |id: &JobId| self.jobs.get(id).is_some_and(|job| wanted.touches(job));
        candidates.into_iter().filter(is_named).collect()
    }

    /// The records that a filter's ids name, or all of them if it has none; then the ids that name nothing.
    pub(crate) fn candidates(&self, filter: &JobFilter) -> (Vec<&Shared<Job>>, Vec<JobRef>) {
        if filter.jobs.is_empty() {
            return (self.jobs.values().collect(), Vec::new());
        }
        let (mut ids, mut unknown) = (BTreeSet::new(), Vec::new());
        for wanted in &filter.jobs {
            let found = self.resolve(wanted);
            if found.is_empty() {
                unknown.push(wanted.clone());
            }
            ids.extend(found);
        }
        (
            ids.iter().filter_map(|id| self.jobs.get(id)).collect(),
            unknown,
        )
    }

    /// Ordered by id. Also gives the filter's ids that name nothing.
    pub fn select(&self, filter: &JobFilter) -> (Vec<Shared<Job>>, Vec<JobRef>) {
        let (jobs, unknown) = self.candidates(filter);
        (
            jobs.into_iter()
                .filter(|job| filter.admits(job))
                .map(|job| self.shown(job))
                .collect(),
            unknown,
        )
    }

    /// The uid and gid of each other user who has a job that the filter names and the caller oversees.
    pub fn coordinated_owners(&self, caller: &Caller, filter: &JobFilter) -> BTreeSet<(u32, u32)> {
        let (jobs, _) = self.candidates(filter);
        let coordinated = jobs
            .into_iter()
            .filter(|job| job.owner.uid != caller.uid && caller.oversees(job));
        coordinated
            .map(|job| (job.owner.uid, job.owner.gid))
            .collect()
    }

    /// The most tasks of the job's array that may run at once.
    pub(crate) fn array_throttle(&self, job: &Job) -> Option<u32> {
        self.arrays.of(job)?.throttle()
    }

    pub fn step(&self, key: StepKey) -> Option<&Shared<Step>> {
        self.steps.get(&key)
    }

    /// The site's prologs and epilogs that are running.
    pub(crate) fn hooks_of(&self, attempt: Attempt) -> impl Iterator<Item = &Shared<Step>> {
        let [first, .., last] = slalom_model::Hook::ALL.map(|hook| StepKey {
            attempt,
            step: StepId::Hook(hook),
        });
        self.steps.range(first..=last).map(|(_, step)| step)
    }

    /// The running steps, the batch step first. Hooks are not among them.
    pub fn steps_of(&self, attempt: Attempt) -> impl Iterator<Item = &Shared<Step>> {
        let (first, last) = (
            StepKey {
                attempt,
                step: StepId::Batch,
            },
            StepKey {
                attempt,
                step: StepId::Broadcast(u32::MAX),
            },
        );
        self.steps.range(first..=last).map(|(_, step)| step)
    }

    /// Those of a job's nodes on which a step or a hook of it still runs.
    pub fn busy_nodes(&self, job: &Job) -> Vec<String> {
        let steps = self
            .steps_of(job.current_attempt())
            .chain(self.hooks_of(job.current_attempt()));
        let parts = steps
            .flat_map(|step| &step.nodes)
            .filter(|node| node.end.is_none());
        let busy: BTreeSet<&String> = parts.map(|node| &node.share.node).collect();
        let held = job
            .allocation()
            .into_iter()
            .flat_map(|allocation| &allocation.nodes);
        held.map(|share| &share.node)
            .filter(|node| busy.contains(node))
            .cloned()
            .collect()
    }

    /// `None` if nothing by that id is in memory.
    pub fn progress(&self, wanted: &JobRef) -> Option<Progress> {
        if let (Some(array), None) = (self.arrays.get(wanted.job), &wanted.tasks) {
            return Some(array.progress());
        }
        let ids = self.resolve(wanted);
        (!ids.is_empty()).then(|| Self::progress_of(ids.iter().map(|id| &*self.jobs[id]), wanted))
    }

    /// Adds up the latest attempts of the jobs that `wanted` names.
    pub fn progress_of<'a>(jobs: impl Iterator<Item = &'a Job>, wanted: &JobRef) -> Progress {
        let mut progress = Progress::default();
        for job in jobs {
            let named = job.folded_tasks().zip(wanted.tasks.as_ref());
            let count = named.map_or(job.count(), |(tasks, wanted)| {
                tasks.intersection(wanted).len()
            });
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

    /// Whether [`Self::select`] would have only a few records to look at.
    pub fn is_quick(&self, filter: &JobFilter) -> bool {
        const FEW: usize = 500;
        let names_an_array = || {
            filter
                .jobs
                .iter()
                .any(|wanted| self.arrays.get(wanted.job).is_some())
        };
        self.jobs.len() < FEW || ((1..FEW).contains(&filter.jobs.len()) && !names_an_array())
    }

    /// Without the priorities and reasons that [`Self::job`] fills in.
    pub fn records(&self) -> impl Iterator<Item = &Shared<Job>> {
        self.jobs.values()
    }

    pub fn planned_starts(&self) -> impl Iterator<Item = &slalom_model::PlannedStart> {
        self.forecast.values()
    }

    pub fn next_job_id(&self) -> u32 {
        self.next_job_id
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Shared<Node>> {
        self.nodes.iter()
    }

    pub fn partitions(&self) -> &[Shared<Partition>] {
        &self.partitions
    }

    pub fn licenses(&self) -> &[License] {
        &self.licenses
    }

    pub(crate) fn reset_licenses(&mut self, configured: &[LicenseCount]) {
        let unused = |license: &LicenseCount| License {
            name: license.name.clone(),
            total: license.count,
            used: 0,
        };
        self.licenses = configured.iter().map(unused).collect();
    }

    /// The first of these that the cluster has too few of even when none is in use, with how many it has.
    pub(crate) fn lacking_license<'a>(&self, wanted: &'a [LicenseCount]) -> Option<(&'a str, u32)> {
        for license in wanted {
            let known = self
                .licenses
                .iter()
                .find(|known| known.name == license.name);
            let total = known.map_or(0, |known| known.total);
            if total == 0 || license_count(wanted, &license.name) > total.into() {
                return Some((&license.name, total));
            }
        }
        None
    }

    /// The first of these that there are too few of now.
    pub(crate) fn short_license(&self, wanted: &[LicenseCount]) -> Option<&License> {
        self.licenses.iter().find(|license| {
            let count = license_count(wanted, &license.name);
            count > 0 && count + u64::from(license.used) > license.total.into()
        })
    }
}

/// A request may name a license more than once.
pub(crate) fn license_count(wanted: &[LicenseCount], name: &str) -> u64 {
    wanted
        .iter()
        .filter(|one| one.name == name)
        .map(|one| u64::from(one.count))
        .sum()
}
