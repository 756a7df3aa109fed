//! What scancel and scontrol do to jobs: find the records that a request names, check the caller's
//! right to each, and apply the action.

use std::collections::BTreeMap;
use std::sync::Arc;

use slalom_model::{
    Ending, Fault, Hold, Job, JobAction, JobFilter, JobId, JobRef, JobState, Order, Outcome, Reach,
    Refusal, Release, Shared, Signal, StepId, StepKey, TaskSet,
};

use super::task_refusals::{LISTED_TASKS_LIMIT, TaskRefusals};
use crate::{Caller, Operation, Scheduler, Snapshot, Submitter, authorize};

/// The longest `scontrol notify` text that is kept in a job's record.
const NOTICE_LIMIT_CHARACTERS: usize = 4096;
/// How many more records a request may name than there are. It may name one array again and again.
const SURPLUS_LIMIT: usize = 300_000;
/// The most records times the names, users and nodes to compare each with.
const COMPARISONS_LIMIT: usize = 100_000_000;

/// One request of scancel or scontrol.
struct ActionRequest<'a> {
    caller: &'a Caller,
    owners: &'a [Arc<Submitter>],
    filter: &'a JobFilter,
    action: &'a JobAction,
}

impl<'a> ActionRequest<'a> {
    /// `None` if the caller is an operator, who vouches for the job.
    fn groups_of_owner(&self, job: &Job) -> Option<&'a [String]> {
        if self.caller.is_operator() {
            return None;
        }
        let mut owners = self.owners.iter();
        let owner = owners.find(|known| known.owner.uid == job.owner.uid);
        Some(owner.map_or(&[], |owner| &owner.groups))
    }

    /// Whether the job is meant as itself, rather than as one of an array or of those with a name.
    /// A new size for those is for the ones that wait, and must not shrink the ones that run.
    fn singles_out(&self, job: &Job, tasks: Option<&TaskSet>) -> bool {
        let named = &self.filter.jobs;
        match &job.array {
            Some(array) if tasks.is_none() => {
                !named.is_empty() && named.iter().all(|name| name.job != array.id)
            }
            _ => !named.is_empty(),
        }
    }

    /// Whether a request that names no job ids is meant for this job.
    fn finds(&self, job: &Job) -> bool {
        let caller = self.caller;
        !job.is_ended()
            && self.filter.matches(job)
            && (caller.is_operator() || job.owner.uid == caller.uid || caller.oversees(job))
    }

    /// A heterogeneous job is suspended, resumed or requeued only as a whole, so the caller needs
    /// the right to all of it. Root on one of its nodes has that.
    fn authorize(&self, job: &Shared<Job>, records: &Snapshot) -> Result<(), Refusal> {
        let may_act_on = |job: &Shared<Job>| {
            let operation = Operation::Act(&records.shown(job), self.action);
            authorize(self.caller, operation)
        };
        let is_for_whole_job = matches!(
            self.action,
            JobAction::Suspend | JobAction::Resume | JobAction::Requeue { .. }
        );
        if job.components.is_none() || !is_for_whole_job {
            return may_act_on(job);
        }
        let components = records.components(job);
        match components.iter().find(|job| self.caller.hosts(job)) {
            Some(hosted) => may_act_on(hosted),
            None => components.iter().try_for_each(may_act_on),
        }
    }
}

/// Whether the filter is small enough. Nobody's job starts while the scheduler works through it.
fn is_affordable(filter: &JobFilter, records: &Snapshot) -> bool {
    let known = records.jobs.len();
    let mut named = if filter.jobs.is_empty() { known } else { 0 };
    for wanted in &filter.jobs {
        let array = records.arrays.get(wanted.job);
        let all = array.map_or(1, |array| array.record_count());
        named += match &wanted.tasks {
            Some(tasks) => all.min(tasks.len() as usize),
            None => all,
        };
    }
    let comparisons = named.saturating_mul(filter.value_count());
    named <= known + SURPLUS_LIMIT && comparisons <= COMPARISONS_LIMIT
}

/// Drops each set whose range of indices overlaps that of a lower one. The order is kept.
fn without_overlaps(sets: Vec<&TaskSet>) -> Vec<&TaskSet> {
    let mut by_first: Vec<(usize, &TaskSet)> = sets.into_iter().enumerate().collect();
    by_first.sort_by_key(|(_, set)| set.first());
    let mut kept: Vec<(usize, &TaskSet)> = Vec::new();
    for (position, set) in by_first {
        let highest_so_far = kept.last().and_then(|(_, previous)| previous.last());
        if set.first() > highest_so_far {
            kept.push((position, set));
        }
    }
    kept.sort_by_key(|(position, _)| *position);
    kept.into_iter().map(|(_, set)| set).collect()
}

impl Scheduler {
    /// Gives one result for each id that the filter names or, if it names none, for each live job
    /// that it finds. An array may have several instead, if its tasks are refused in different ways.
    ///
    /// `owners` has the groups of the jobs' owners, for the changes that go through admission.
    pub fn act(
        &mut self,
        caller: &Caller,
        owners: &[Arc<Submitter>],
        filter: &JobFilter,
        action: &JobAction,
    ) -> Vec<(String, Result<(), Refusal>)> {
        if !caller.is_operator() && !is_affordable(filter, &self.records) {
            let cause = "the request names too many jobs, or has too much to compare them with; \
                make it in parts";
            let first = filter.jobs.first().map(JobRef::to_string);
            let refusal = Fault::TOO_LONG.because(cause);
            return vec![(first.unwrap_or_default(), Err(refusal))];
        }
        let request = ActionRequest {
            caller,
            owners,
            filter,
            action,
        };
        let mut results = Vec::new();
        if filter.jobs.is_empty() {
            let found = self.records.jobs.values().filter(|job| request.finds(job));
            let found: Vec<_> = found.map(|job| self.records.shown(job)).collect();
            for job in found {
                results.push((job.label(), self.act_on(&request, job.id, None, None)));
            }
        } else {
            self.split_named_tasks(&request);
            let mut tasks_left_to_list = LISTED_TASKS_LIMIT;
            for wanted in &filter.jobs {
                results.extend(self.act_on_named(&request, wanted, &mut tasks_left_to_list));
            }
        }
        results
    }

    /// Gives the waiting tasks that the request names records of their own, all in one go.
    fn split_named_tasks(&mut self, request: &ActionRequest) {
        let mut named_in: BTreeMap<JobId, Vec<&TaskSet>> = BTreeMap::new();
        for wanted in &request.filter.jobs {
            let Some(tasks) = &wanted.tasks else {
                continue;
            };
            for id in self.records.resolve(wanted) {
                if self.records.jobs[&id].folded_tasks().is_some() {
                    named_in.entry(id).or_default().push(tasks);
                }
            }
        }
        for (id, named) in named_in {
            let job = self.records.jobs[&id].clone();
            if job.is_pending()
                && request.filter.matches(&job)
                && request.authorize(&job, &self.records).is_ok()
            {
                self.split_off_each(&job, &without_overlaps(named));
            }
        }
    }

    /// Acts on each record that an id stands for. Unless [`TaskRefusals`] says otherwise, that
    /// succeeds if it does for any of them, since some will have ended already.
    fn act_on_named(
        &mut self,
        request: &ActionRequest,
        wanted: &JobRef,
        tasks_left_to_list: &mut u32,
    ) -> Vec<(String, Result<(), Refusal>)> {
        let only = |result| vec![(wanted.to_string(), result)];
        let ids = match self.records.targets(wanted, request.action) {
            Ok(ids) if ids.is_empty() => return only(Err(Fault::INVALID_JOB.into())),
            Ok(ids) => ids,
            Err(refusal) => return only(Err(refusal)),
        };
        let mut records: Vec<_> = ids.iter().map(|id| self.records.jobs[id].clone()).collect();
        records.retain(|record| request.filter.matches(record));
        // The live ones go first, so that it is their refusal that is reported.
        records.sort_by_key(|record| record.is_ended());

        let mut has_succeeded = false;
        let mut task_refusals = TaskRefusals::new(wanted, request.action);
        let mut first_refusal = None;
        let mut decisive_refusal = None;
        for record in records {
            let Err(refusal) = self.act_on(request, record.id, wanted.tasks.as_ref(), wanted.step)
            else {
                has_succeeded = true;
                continue;
            };
            if task_refusals.covers(&record) {
                task_refusals.add(&record, refusal, tasks_left_to_list);
                continue;
            }
            let is_decisive = match request.action {
                JobAction::Update(_) => record.components.is_some() && !record.is_ended(),
                // A component that has not run needs no requeueing, but one that admission turns
                // away must not go unmentioned.
                JobAction::Requeue { .. } => {
                    ![Fault::JOB_PENDING, Fault::JOB_FINISHED].contains(&refusal.fault)
                }
                _ => false,
            };
            if is_decisive {
                decisive_refusal.get_or_insert(refusal);
            } else {
                first_refusal.get_or_insert(refusal);
            }
        }
        let refused_tasks = task_refusals.into_results(has_succeeded);
        if !refused_tasks.is_empty() {
            return refused_tasks;
        }
        only(match (decisive_refusal, first_refusal) {
            (Some(refusal), _) => Err(refusal),
            (None, Some(refusal)) if !has_succeeded => Err(refusal),
            (None, _) => Ok(()),
        })
    }

    /// Acts on one record, or on those of its waiting tasks that are among `tasks`.
    fn act_on(
        &mut self,
        request: &ActionRequest,
        id: JobId,
        tasks: Option<&TaskSet>,
        step: Option<StepId>,
    ) -> Result<(), Refusal> {
        let mut job = self
            .records
            .jobs
            .get(&id)
            .cloned()
            .ok_or(Fault::INVALID_JOB)?;
        request.authorize(&job, &self.records)?;
        if let Some(tasks) = tasks
            && job.is_pending()
            && job.folded_tasks().is_some()
        {
            job = self.split_off(&job, tasks).ok_or(Fault::INVALID_JOB)?;
            self.put(job.clone());
        }
        let groups = request.groups_of_owner(&job);
        match request.action {
            JobAction::Requeue { hold, special_exit } => {
                let hold = if *special_exit {
                    Some(Hold::SpecialExit)
                } else {
                    hold.then_some(Hold::Requeued)
                };
                if self.records.crontabs.has_entry_for(&job) {
                    self.skip_cron_run(job, hold.is_some());
                } else {
                    self.requeue(job, hold, groups)?;
                }
            }
            JobAction::Update(changes) if request.singles_out(&job, tasks) => {
                self.update_running(job, changes, groups)?;
            }
            JobAction::Update(changes) => self.update(job, changes, groups)?,
            JobAction::Top => self.top(job, request.caller)?,
            JobAction::Hold { .. } | JobAction::Release if job.is_ended() => {
                return Err(Fault::JOB_FINISHED.into());
            }
            _ if job.is_ended() => return Err(Fault::ALREADY_DONE.into()),
            JobAction::Cancel => self.cancel(request, job, step)?,
            JobAction::Signal { signal, reach } => {
                self.signal(request, job, step, *signal, *reach)?;
            }
            JobAction::Hold { as_user } => self.hold(job, request.caller, *as_user),
            JobAction::Release => self.release(job, request.caller),
            JobAction::Suspend => self.suspend(job)?,
            JobAction::Resume => self.resume(job)?,
            JobAction::Notify(text) => self.notify(job, text)?,
            JobAction::LimitSteps(limit) => self.limit_steps(&job, step, *limit)?,
        }
        Ok(())
    }

    /// Cancels the step if one is named, and otherwise the job. The batch step stands for the job.
    fn cancel(
        &mut self,
        request: &ActionRequest,
        mut job: Shared<Job>,
        step: Option<StepId>,
    ) -> Result<(), Refusal> {
        let ending = Ending::Cancelled {
            by: Some(request.caller.uid),
        };
        if let Some(step) = step
            && step != StepId::Batch
        {
            self.end_step(self.running_step(&job, step)?, &ending);
            return Ok(());
        }
        self.records.check_may_cancel_component(&job)?;
        self.records.crontabs.check_may_cancel(
            &job,
            request.filter.cancels_cron_jobs,
            &self.policy,
        )?;
        self.records.crontabs.disable_entry_of(&job);
        let outcome = Outcome::new(ending, self.now);
        if job.is_being_requeued() {
            self.cancel_requeue(&mut job, outcome);
        } else {
            self.stop(job, outcome, false);
        }
        Ok(())
    }

    fn signal(
        &mut self,
        request: &ActionRequest,
        job: Shared<Job>,
        step: Option<StepId>,
        signal: Signal,
        reach: Reach,
    ) -> Result<(), Refusal> {
        // KILL for the whole job is a cancellation that leaves its processes no time.
        // A job that waits has no shell for `--batch` to single out.
        let is_for_whole_job = step.is_none() && (reach != Reach::BatchShell || job.is_pending());
        if signal == Signal::KILL && is_for_whole_job {
            self.records.crontabs.check_may_cancel(
                &job,
                request.filter.cancels_cron_jobs,
                &self.policy,
            )?;
            self.signal_job(&job, None, Signal::KILL, Reach::Everything);
            return self.cancel(request, job, None);
        }
        if job.is_pending() {
            return Err(Fault::JOB_PENDING.into());
        }
        if let Some(step) = step {
            self.running_step(&job, step)?;
        }
        // The sender should know if the signal would not arrive now.
        for step in self.records.steps_of(job.current_attempt()) {
            for part in &step.nodes {
                let node = &part.share.node;
                if part.end.is_none() && !self.nodes.is_up(node) {
                    let cause = format!("the agent on {node} is not connected; nothing was sent");
                    return Err(Fault::DISABLED.because(cause));
                }
            }
        }
        self.signal_job(&job, step, signal, reach);
        Ok(())
    }

    fn running_step(&self, job: &Job, step: StepId) -> Result<StepKey, Refusal> {
        let key = StepKey {
            attempt: job.current_attempt(),
            step,
        };
        if self.records.step(key).is_none() || matches!(step, StepId::Hook(_)) {
            let cause = format!("job {} has no running step {step}", job.label());
            return Err(Fault::INVALID_JOB.because(cause));
        }
        Ok(key)
    }

    /// `scontrol notify`: the text goes to the job's first step or, if it has none, into its
    /// record, where salloc finds it.
    fn notify(&mut self, mut job: Shared<Job>, text: &str) -> Result<(), Refusal> {
        if job.is_pending() {
            return Err(Fault::DISABLED.because("the job has not started"));
        }
        let first_step = self.records.steps_of(job.current_attempt()).next().cloned();
        if let Some(step) = first_step
            && let Some(part) = step.nodes.first()
        {
            let order = Order::Notify {
                step: step.key,
                text: text.to_owned(),
            };
            self.order(&part.share.node, order);
        } else if let JobState::Running { run } = &mut job.edit().state {
            let previous_number = run.notice.as_ref().map(|notice| notice.0);
            let number = previous_number.map_or(0, |number| number.wrapping_add(1));
            let text = text.chars().take(NOTICE_LIMIT_CHARACTERS).collect();
            run.notice = Some(Shared::new((number, text)));
            self.put(job);
        }
        Ok(())
    }

    /// An operator's hold can be lifted only by an operator, unless `as_user` (`scontrol uhold`).
    fn hold(&mut self, job: Shared<Job>, caller: &Caller, as_user: bool) {
        // It is held already, and keeps the state by which it is told from other held jobs.
        if job.hold == Some(Hold::SpecialExit) && (as_user || !caller.is_operator()) {
            return;
        }
        let is_admin_hold = if caller.is_operator() {
            !as_user && self.policy.mode.has_admin_holds
        } else {
            job.hold == Some(Hold::Admin)
        };
        let hold = if is_admin_hold {
            Hold::Admin
        } else {
            Hold::User
        };
        // A job from Slurm stays held as it is, and has this hold once it has been released.
        if job.awaited_release().is_some() {
            let mut job = job;
            let imported = job.edit().imported.get_or_insert_default();
            let release = imported.release.get_or_insert(Release { hold: None });
            if caller.is_operator() {
                release.hold = Some(hold);
            } else {
                release.hold.get_or_insert(Hold::User);
            }
            return self.put_pending(job);
        }
        self.set_hold(job, Some(hold));
    }

    /// Releasing a held job also undoes a priority that was set, if the caller could have set it.
    fn release(&mut self, mut job: Shared<Job>, caller: &Caller) {
        let has_set_priority =
            job.request.priority.is_some() || job.request.priority_ceiling.is_some();
        if job.hold.is_some() && has_set_priority {
            let request = job.edit().request.edit();
            request.priority_ceiling = None;
            if caller.is_operator() {
                request.priority = None;
            }
        }
        self.set_hold(job, None);
    }

    /// A hold on a running job takes effect if it is requeued.
    fn set_hold(&mut self, mut job: Shared<Job>, hold: Option<Hold>) {
        job.edit().hold = hold;
        if let Some(imported) = &mut job.edit().imported {
            imported.release = None;
        }
        if job.is_pending() {
            self.put_pending(job);
        } else {
            self.put(job);
        }
    }

    /// `scontrol top`: the owner's other jobs are made nicer, so that nobody else's is overtaken.
    fn top(&mut self, job: Shared<Job>, caller: &Caller) -> Result<(), Refusal> {
        let users_may = self.policy.users_may_top;
        authorize(caller, Operation::Reorder { users_may })?;
        if !job.is_pending() {
            return Err(Fault::JOB_NOT_PENDING.into());
        }
        if job.hold.is_some() {
            return Err(Fault::JOB_HELD.into());
        }
        let competes = |other: &&Shared<Job>| {
            other.is_pending()
                && other.owner.uid == job.owner.uid
                && other.id != job.id
                && other.admitted.partitions == job.admitted.partitions
                && other.admitted.account == job.admitted.account
                && other.admitted.qos == job.admitted.qos
        };
        let others: Vec<_> = self
            .records
            .jobs
            .values()
            .filter(competes)
            .cloned()
            .collect();
        let Some(lowest_nice) = others.iter().map(|other| other.request.nice).min() else {
            return Ok(());
        };
        let shift = job
            .request
            .nice
            .saturating_sub(lowest_nice)
            .saturating_add(1);
        if shift <= 0 {
            return Ok(());
        }
        for mut other in others {
            let request = other.edit().request.edit();
            request.nice = request.nice.saturating_add(shift);
            self.put_pending(other);
        }
        Ok(())
    }
}
