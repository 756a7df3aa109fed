//! Which jobs and steps sacct shows: the query for the controller, and the filters that are applied
//! to its answer.

use std::collections::HashMap;

use slalom_console::Failure;
use slalom_model::{
    ArrayTasks, HistoryFilter, Job, JobFilter, JobId, JobRef, NodeRange, Shared, Step, TimeLimit,
    Timestamp,
};
use slalom_render::job::narrow;
use slalom_render::time::Clock;

use super::flags::Flag;
use super::record::Record;
use super::window::Window;

const ROOT_UID: u32 = 0;

#[derive(Default)]
pub struct Selection {
    /// The filters that the controller applies.
    pub filter: JobFilter,
    /// `--starttime`.
    pub from: Option<Timestamp>,
    /// `--endtime`.
    pub until: Option<Timestamp>,
    /// That is the present second, which the window then includes.
    pub ends_now: bool,
    pub all_users: bool,
    /// A filter was given an empty list, as from an unset shell variable, which matches no job.
    pub has_empty_list: bool,
    /// `--flags`. A job needs any one of them.
    pub flags: Vec<Flag>,
    /// `--constraints`.
    pub features: Vec<String>,
    pub reasons: Vec<String>,
    pub node_count: Option<NodeRange>,
    pub cpu_count: Option<NodeRange>,
    pub shortest_limit: Option<TimeLimit>,
    pub longest_limit: Option<TimeLimit>,
    /// `--allocations`.
    pub without_steps: bool,
    /// `--duplicates`.
    pub every_attempt: bool,
    /// `--completion`.
    pub only_ended: bool,
    /// `--array`.
    pub unfold_arrays: bool,
    /// `--whole-hetjob`.
    pub whole_hetjob: Option<bool>,
}

impl Selection {
    /// Makes each id of `--jobs` name all the components of its heterogeneous job, or only one.
    pub fn apply_whole_hetjob(&mut self) -> Result<(), Failure> {
        let Some(is_whole) = self.whole_hetjob else {
            return Ok(());
        };
        if !is_whole {
            for id in &mut self.filter.jobs {
                id.component.get_or_insert(0);
            }
        } else if !self.filter.jobs.is_empty() {
            // A leader's id names all its components, and only the controller knows the leaders.
            let jobs = JobFilter {
                jobs: self.filter.jobs.clone(),
                ..JobFilter::default()
            };
            let query = HistoryFilter {
                jobs,
                ..HistoryFilter::default()
            };
            for job in slalom_client::connect::client()?.history(query)?.jobs {
                if let Some(components) = job.components {
                    self.filter.jobs.push(components.leader.into());
                }
            }
        }
        Ok(())
    }

    /// What to ask the controller, with the default times and users of Slurm's manual.
    pub fn history_filter(&self, clock: &Clock, caller: u32) -> Result<HistoryFilter, Failure> {
        let by_id = !self.filter.jobs.is_empty();
        let window = Window::of(self, clock)?;
        let mut jobs = self.filter.clone();
        jobs.names_in_any_case = true;
        for id in &mut jobs.jobs {
            id.step = None;
        }
        if self.all_users {
            jobs.users.clear();
        } else if jobs.users.is_empty() && !by_id && jobs.nodes.is_empty() && caller != ROOT_UID {
            jobs.users.push(caller);
        }
        Ok(HistoryFilter {
            jobs,
            from: window.from,
            until: window.last_second(),
            every_attempt: self.every_attempt,
            with_steps: !self.without_steps,
            ..HistoryFilter::default()
        })
    }

    /// Whether the job passes the filters that the controller does not have.
    pub fn matches(&self, record: &Record, query: &HistoryFilter) -> bool {
        let has_flag = |flag: &Flag| flag.is_set(record.job);
        !self.has_empty_list
            && self.matches_eligibility(record.job, query, record.view.clock.now)
            && (self.flags.is_empty() || self.flags.iter().any(has_flag))
            && self.matches_features(record)
            && self.matches_reason(record)
            && self.matches_size(record)
            && self.matches_time_limit(record.job)
    }

    /// A job enters the window when it becomes eligible to start, unless it is asked for by its id
    /// or its state.
    fn matches_eligibility(&self, job: &Job, query: &HistoryFilter, now: Timestamp) -> bool {
        if self.only_ended {
            return job.is_ended();
        }
        let by_state = !self.filter.phases.is_empty();
        if !self.filter.jobs.is_empty() && !by_state || by_state && job.is_ended() {
            return true;
        }
        let Some(eligible_at) = job.became_eligible_at() else {
            return false;
        };
        match query.until {
            Some(until) => eligible_at.seconds() <= until.seconds(),
            // Only a `--begin` time is ahead of the controller's clock, which may be ahead of ours.
            None => job.run().is_some() || eligible_at == job.submitted_at || eligible_at <= now,
        }
    }

    fn matches_features(&self, record: &Record) -> bool {
        const OPERATORS: [char; 8] = ['&', '|', ',', '*', '(', ')', '[', ']'];
        let constraint = record.job_view().features().unwrap_or_default();
        // An empty name asks for the jobs that have no constraint.
        let is_asked_for = |feature: &String| {
            if feature.is_empty() {
                return constraint.is_empty();
            }
            let mut names = constraint.split(OPERATORS);
            names.any(|name| name.eq_ignore_ascii_case(feature))
        };
        self.features.iter().all(is_asked_for)
    }

    fn matches_reason(&self, record: &Record) -> bool {
        if self.reasons.is_empty() {
            return true;
        }
        let reason = record.reason();
        self.reasons
            .iter()
            .any(|name| name.eq_ignore_ascii_case(&reason))
    }

    /// A job that has not started has no size.
    fn matches_size(&self, record: &Record) -> bool {
        let contains = |range: NodeRange, count| (range.min..=range.max).contains(&count);
        let totals = || record.allocated().unwrap_or_default();
        self.node_count
            .is_none_or(|range| contains(range, totals().nodes))
            && self
                .cpu_count
                .is_none_or(|range| contains(range, totals().cpus))
    }

    /// `--timelimit-min` alone asks for exactly that limit. `--timelimit-max` alone does nothing.
    fn matches_time_limit(&self, job: &Job) -> bool {
        let Some(shortest) = self.shortest_limit else {
            return true;
        };
        let longest = self.longest_limit.unwrap_or(shortest);
        (shortest..=longest).contains(&job.time_limit)
    }

    /// The record as it is or, with `--array`, one for each waiting task that it holds.
    pub fn unfolded<'a>(&self, job: &'a Shared<Job>) -> impl Iterator<Item = Shared<Job>> + 'a {
        let tasks = if self.unfold_arrays {
            job.folded_tasks()
        } else {
            None
        };
        let as_it_is = if tasks.is_none() {
            Some(job.clone())
        } else {
            None
        };
        let indexes = tasks.into_iter().flat_map(|tasks| tasks.iter());
        indexes.map(|task| only_task(job, task)).chain(as_it_is)
    }
}

/// The job or, if it has shrunk, a record for each size that it had in the query's window, the
/// earliest first. Each comes with the steps to look among, which as in Slurm all go with the first.
/// `is_whole` is for `--completion`, whose log has each job once.
pub fn by_size<'a>(
    job: Shared<Job>,
    mut steps: &'a [Shared<Step>],
    query: &HistoryFilter,
    is_whole: bool,
) -> Vec<(Shared<Job>, &'a [Shared<Step>])> {
    if is_whole || job.resized_at().is_none() {
        return vec![(job, steps)];
    }
    let mut sizes: Vec<_> = job.by_size().collect();
    sizes.retain(|job| {
        let ended_at = job.outcome().map(|outcome| outcome.at);
        let was_over = ended_at
            .zip(query.from)
            .is_some_and(|(end, from)| end < from);
        let is_later = query
            .until
            .is_some_and(|until| job.submitted_at.seconds() > until.seconds());
        !was_over && !is_later
    });
    let earliest_first = sizes.into_iter().rev();
    earliest_first
        .map(|job| (job.into_owned().into(), std::mem::take(&mut steps)))
        .collect()
}

/// Whether the step ran at some time in the query's window, and on any of the nodes that it names.
pub fn ran_within(step: &Step, query: &HistoryFilter) -> bool {
    let nodes = &query.jobs.nodes;
    if !nodes.is_empty()
        && !step
            .nodes
            .iter()
            .any(|part| nodes.contains(&part.share.node))
    {
        return false;
    }
    let ended_before = |from: Timestamp| {
        step.outcome
            .as_ref()
            .is_some_and(|end| end.at.seconds() < from.seconds())
    };
    query
        .until
        .is_none_or(|until| step.started_at.seconds() <= until.seconds())
        && !query.from.is_some_and(ended_before)
}

fn only_task(job: &Shared<Job>, task: u32) -> Shared<Job> {
    let mut job = job.clone();
    if let Some(array) = &mut job.edit().array {
        array.tasks = ArrayTasks::One(task);
    }
    job
}

/// The ids of `--jobs`, looked up by job so that a long list stays cheap.
pub struct NamedIds<'a>(HashMap<JobId, Vec<&'a JobRef>>);

impl<'a> NamedIds<'a> {
    pub fn new(names: &'a [JobRef]) -> Self {
        let mut by_job: HashMap<_, Vec<_>> = HashMap::new();
        for name in names {
            by_job.entry(name.job).or_default().push(name);
        }
        Self(by_job)
    }

    fn ids_that_match(&self, job: &Job) -> impl Iterator<Item = &'a JobRef> {
        // A job is named by its own id, or by that of its array or heterogeneous job.
        let ids = [
            Some(job.id),
            Some(job.reference().job).filter(|whole| *whole != job.id),
        ];
        ids.into_iter()
            .flatten()
            .filter_map(|id| self.0.get(&id))
            .flatten()
            .copied()
            .filter(|name| name.matches(job))
    }

    /// Whether the job's own line is wanted, and not only some of its steps.
    pub fn wants_job_line(&self, job: &Job) -> bool {
        self.0.is_empty() || self.ids_that_match(job).any(|name| name.step.is_none())
    }

    pub fn wants_step(&self, job: &Job, step: &Step) -> bool {
        self.0.is_empty()
            || self
                .ids_that_match(job)
                .any(|name| name.step.is_none_or(|id| id == step.key.step))
    }
}

/// Drops the array tasks that were not named, and sorts by job id, task index and attempt. Arrays
/// that have come from Slurm are last, as they were there among the jobs of one second.
pub fn arrange(jobs: &mut [Shared<Job>], named: &[JobRef]) {
    narrow(jobs, named);
    jobs.sort_by_key(|job| {
        (
            job.imported.is_some() && job.array.is_some(),
            job.array_or_own_id(),
            job.array_task().unwrap_or(u32::MAX),
            job.attempt,
        )
    });
}
