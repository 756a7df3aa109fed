//! Which of an array's tasks one of scontrol's actions was refused for, and why.
//!
//! Each task is acted on by itself, so some may change while others do not. The caller is given one
//! result for each kind of refusal, which names the tasks that it holds for.

use slalom_model::{Fault, Job, JobAction, JobRef, Refusal};

/// How many refused tasks one request may have listed. Beyond that, a refusal names the array as
/// the request did, since a request may name a large array again and again.
pub(super) const LISTED_TASKS_LIMIT: u32 = 100_000;

/// The tasks that were refused with one fault.
struct Group {
    refusal: Refusal,
    /// The tasks had nothing to gain from the action.
    is_needless: bool,
    /// `None` if they are too many to list.
    tasks: Option<Vec<u32>>,
}

pub(super) struct TaskRefusals<'a> {
    wanted: &'a JobRef,
    action: &'a JobAction,
    groups: Vec<Group>,
}

impl<'a> TaskRefusals<'a> {
    pub fn new(wanted: &'a JobRef, action: &'a JobAction) -> Self {
        Self {
            wanted,
            action,
            groups: Vec::new(),
        }
    }

    /// Whether the record's refusal belongs here. scancel's actions, for one, succeed if they do
    /// for any task.
    pub fn covers(&self, record: &Job) -> bool {
        let is_reported_by_task = matches!(
            self.action,
            JobAction::Hold { .. }
                | JobAction::Release
                | JobAction::Requeue { .. }
                | JobAction::Resume
                | JobAction::Suspend
                | JobAction::Update(_)
        );
        let array = record.array.as_ref();
        is_reported_by_task && array.is_some_and(|array| array.id == self.wanted.job)
    }

    /// `record` is as it was before the action. Its tasks are taken from `tasks_left_to_list`.
    pub fn add(&mut self, record: &Job, refusal: Refusal, tasks_left_to_list: &mut u32) {
        let Some(array) = &record.array else {
            return;
        };
        let mut tasks = array.tasks.to_set();
        if let Some(named) = &self.wanted.tasks {
            tasks = tasks.intersection(named);
        }
        let is_needless = self.is_needless(&refusal.fault);
        let known = self
            .groups
            .iter()
            .position(|group| group.refusal.fault == refusal.fault);
        let position = known.unwrap_or(self.groups.len());
        if known.is_none() {
            self.groups.push(Group {
                refusal,
                is_needless,
                tasks: Some(Vec::new()),
            });
        }
        let group = &mut self.groups[position];
        if let Some(listed) = &mut group.tasks
            && tasks.len() <= *tasks_left_to_list
        {
            *tasks_left_to_list -= tasks.len();
            listed.extend(tasks.iter());
        } else {
            group.tasks = None;
        }
    }

    /// A task that has ended needs no change, and one that has not run needs no requeueing.
    fn is_needless(&self, fault: &Fault) -> bool {
        let is_requeue = matches!(self.action, JobAction::Requeue { .. });
        *fault == Fault::JOB_FINISHED
            || *fault == Fault::ALREADY_DONE
            || (is_requeue && *fault == Fault::JOB_PENDING)
    }

    /// Each refusal with the name of its tasks, from the lowest task on. A needless one counts only
    /// if the action succeeded for no task.
    pub fn into_results(mut self, has_succeeded: bool) -> Vec<(String, Result<(), Refusal>)> {
        if has_succeeded {
            self.groups.retain(|group| !group.is_needless);
        }
        self.groups
            .sort_by_cached_key(|group| group.tasks.iter().flatten().min().copied());
        let mut results = Vec::new();
        for group in self.groups {
            let mut name = self.wanted.clone();
            if let Some(tasks) = group.tasks {
                name.tasks = Some(tasks.into_iter().collect());
            }
            results.push((name.to_string(), Err(group.refusal)));
        }
        results
    }
}
