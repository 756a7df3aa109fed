//! Which jobs and steps sacct shows: the question for the controller, and the filters that are applied to its answer.

use std::collections::HashMap;

use slalom_console::Failure;
use slalom_model::{
    ArrayTasks, HistoryFilter, Job, JobFilter, JobId, JobRef, Lean, NodeRange, Shared, Step,
    TimeLimit, Timestamp,
};
use slalom_render::job::narrow;
use slalom_render::time::Clock;

use super::record::Record;

#[derive(Default)]
pub struct Selection {
    pub filter: JobFilter,
    pub from: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub all_users: bool,
    pub features: Vec<String>,
    pub reasons: Vec<String>,
    pub nodes: Option<NodeRange>,
    pub cpus: Option<NodeRange>,
    pub shortest_limit: Option<TimeLimit>,
    pub longest_limit: Option<TimeLimit>,
    pub without_steps: bool,
    pub every_attempt: bool,
    pub unfold_arrays: bool,
    /// `--whole-hetjob`.
    pub whole_jobs: Option<bool>,
}

impl Selection {
    /// Makes each id name all the components of its heterogeneous job, or only one, as `--whole-hetjob` says.
    pub fn settle_components(&mut self) -> Result<(), Failure> {
        match self.whole_jobs.filter(|_| !self.filter.jobs.is_empty()) {
            Some(false) => self
                .filter
                .jobs
                .iter_mut()
                .for_each(|name| name.component = name.component.or(Some(0))),
            Some(true) => {
                let jobs = JobFilter {
                    jobs: self.filter.jobs.clone(),
                    ..JobFilter::default()
                };
                let found = slalom_client::connect::client()?
                    .history(HistoryFilter {
                        jobs,
                        ..HistoryFilter::default()
                    })?
                    .jobs;
                self.filter.jobs.extend(
                    found
                        .iter()
                        .filter_map(|job| Some(JobRef::from(job.components?.leader))),
                );
            }
            None => {}
        }
        Ok(())
    }

    /// With the defaults of Slurm's manual. An end of now is left open, so that a controller whose clock is ahead of
    /// this host's still lists the job that it has just accepted.
    pub fn question(&self, clock: &Clock, caller: u32) -> Result<HistoryFilter, Failure> {
        let (by_id, by_state) = (!self.filter.jobs.is_empty(), !self.filter.phases.is_empty());
        let from = match (by_id, by_state) {
            _ if self.from.is_some() => self.from,
            (true, _) => None,
            (false, true) => Some(self.until.map_or(clock.now, |until| until.min(clock.now))),
            (false, false) => Timestamp::parse("today", clock.now, clock.zone(), Lean::Past).ok(),
        };
        let until = self.until.or(self.from.filter(|_| by_state));
        let end = until.unwrap_or(clock.now);
        if let Some(start) = from.filter(|start| start.seconds() > end.seconds()) {
            let (start, end) = (clock.show(start), clock.show(end));
            return Err(Failure::error(format_args!(
                "Start time ({start}) requested is after end time ({end})."
            )));
        }
        let mut jobs = self.filter.clone();
        jobs.jobs.iter_mut().for_each(|job| job.step = None);
        if self.all_users {
            jobs.users.clear();
        } else if jobs.users.is_empty() && !by_id && caller != 0 {
            jobs.users.push(caller);
        }
        Ok(HistoryFilter {
            jobs,
            from,
            until,
            every_attempt: self.every_attempt,
            with_steps: !self.without_steps,
            ..HistoryFilter::default()
        })
    }

    /// The filters that the controller does not have.
    pub fn admits(&self, record: &Record) -> bool {
        let job = record.job;
        let is_within = |range: NodeRange, count| (range.min..=range.max).contains(&count);
        let features = record.as_queued().features().unwrap_or_default();
        let asks_for = |feature: &String| {
            features
                .split(['&', '|', ',', '*', '(', ')', '[', ']'])
                .any(|name| name == feature)
        };
        // A job that was never free to start is listed only when it is asked for by id.
        let was_eligible = job.run().is_some()
            || job.eligible_at.is_some_and(|at| {
                at == job.submitted_at || at <= self.until.unwrap_or(record.view.clock.now)
            });
        (was_eligible
            || (!self.filter.jobs.is_empty() && (self.filter.phases.is_empty() || job.is_ended())))
            && self.features.iter().all(asks_for)
            && (self.reasons.is_empty()
                || self
                    .reasons
                    .iter()
                    .any(|name| name.eq_ignore_ascii_case(&record.reason())))
            && self
                .nodes
                .is_none_or(|range| is_within(range, record.allocated_or_requested().nodes))
            && self
                .cpus
                .is_none_or(|range| is_within(range, record.allocated_or_requested().cpus))
            && self.shortest_limit.is_none_or(|min| {
                (min..=self.longest_limit.unwrap_or(min)).contains(&job.time_limit)
            })
    }

    /// The record as it is, or with `--array` one for each task that it folds.
    pub fn unfolded<'a>(&self, job: &'a Shared<Job>) -> impl Iterator<Item = Shared<Job>> + 'a {
        let tasks = job.folded_tasks().filter(|_| self.unfold_arrays);
        let singles = tasks
            .into_iter()
            .flat_map(|tasks| tasks.iter())
            .map(|task| only_task(job, task));
        singles.chain(tasks.is_none().then(|| job.clone()))
    }
}

pub fn ran_within(step: &Step, question: &HistoryFilter) -> bool {
    let ended_before = |from: Timestamp| {
        step.outcome
            .as_ref()
            .is_some_and(|end| end.at.seconds() < from.seconds())
    };
    question
        .until
        .is_none_or(|until| step.started_at.seconds() <= until.seconds())
        && !question.from.is_some_and(ended_before)
}

fn only_task(job: &Shared<Job>, task: u32) -> Shared<Job> {
    let mut job = job.clone();
    job.edit()
        .array
        .iter_mut()
        .for_each(|array| array.tasks = ArrayTasks::One(task));
    job
}

/// The ids of `--jobs`, looked up by job so that a long list stays cheap.
pub struct Named<'a>(HashMap<JobId, Vec<&'a JobRef>>);

impl<'a> Named<'a> {
    pub fn new(names: &'a [JobRef]) -> Self {
        let mut by_job: HashMap<_, Vec<_>> = HashMap::new();
        names
            .iter()
            .for_each(|name| by_job.entry(name.job).or_default().push(name));
        Self(by_job)
    }

    fn touching(&self, job: &Job) -> impl Iterator<Item = &'a JobRef> {
        let ids = [
            Some(job.id),
            Some(job.reference().job).filter(|whole| *whole != job.id),
        ];
        ids.into_iter()
            .flatten()
            .filter_map(|id| self.0.get(&id))
            .flatten()
            .copied()
            .filter(|name| name.touches(job))
    }

    /// Whether the job's own line is wanted, and not only some of its steps.
    pub fn wants_whole(&self, job: &Job) -> bool {
        self.0.is_empty() || self.touching(job).any(|name| name.step.is_none())
    }

    pub fn wants_step(&self, job: &Job, step: &Step) -> bool {
        self.0.is_empty()
            || self
                .touching(job)
                .any(|name| name.step.is_none_or(|id| id == step.key.step))
    }
}

/// Narrowed to the tasks that were named, with an array's tasks side by side in the order of their indices.
pub fn arrange(jobs: &mut [Shared<Job>], named: &[JobRef]) {
    narrow(jobs, named);
    jobs.sort_by_key(|job| {
        (
            job.family(),
            job.array_task().unwrap_or(u32::MAX),
            job.attempt,
        )
    });
}
