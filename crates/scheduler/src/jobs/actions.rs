//! What scancel and scontrol do to jobs.

use std::sync::Arc;

use slalom_model::{
    Ending, Fault, Hold, Job, JobAction, JobFilter, JobId, JobRef, JobState, Order, Outcome, Reach,
    Refusal, Shared, Signal, StepId, StepKey, TaskSet,
};

use crate::{Caller, Operation, Scheduler, Submitter, authorize};

/// It is kept in the job's record.
const NOTICE_LIMIT_CHARACTERS: usize = 4096;
/// How many more records a request may name than there are, since it may name one array again and again.
const SURPLUS_LIMIT: usize = 300_000;
/// Records times the names, users and nodes to compare each with.
const COMPARISONS_LIMIT: usize = 100_000_000;

impl Scheduler {
    /// One result for each id that the filter names or, if it names none, for each live job that it finds.
    /// `owners` has the groups of the jobs' owners, for the changes that admission has a say in.
    pub fn act(
        &mut self,
        caller: &Caller,
        owners: &[Arc<Submitter>],
        filter: &JobFilter,
        action: &JobAction,
    ) -> Vec<(String, Result<(), Refusal>)> {
        if !caller.is_operator() && !self.is_affordable(filter) {
            let cause = "the request names too many jobs, or has too much to compare them with; make it in parts";
            let first = filter
                .jobs
                .first()
                .map(JobRef::to_string)
                .unwrap_or_default();
            return vec![(first, Err(Fault::TOO_LONG.because(cause)))];
        }
        let act = Act {
            caller,
            owners,
            action,
            cancels_cron_jobs: filter.cancels_cron_jobs,
        };
        if filter.jobs.is_empty() {
            let is_meant = |job: &&Shared<Job>| {
                !job.is_ended()
                    && filter.admits(job)
                    && (caller.is_operator() || job.owner.uid == caller.uid || caller.oversees(job))
            };
            let meant: Vec<_> = self
                .view
                .jobs
                .values()
                .filter(is_meant)
                .map(|job| (job.id, job.label()))
                .collect();
            return meant
                .into_iter()
                .map(|(id, label)| (label, self.act_on(&act, id, None, None)))
                .collect();
        }
        filter
            .jobs
            .iter()
            .map(|wanted| (wanted.to_string(), self.act_on_named(&act, filter, wanted)))
            .collect()
    }

    /// Nobody's job starts while the scheduler works through a request.
    fn is_affordable(&self, filter: &JobFilter) -> bool {
        let named = |wanted: &JobRef| {
            let all = self
                .view
                .families
                .get(&wanted.job)
                .map_or(1, |family| family.record_count());
            wanted
                .tasks
                .as_ref()
                .map_or(all, |tasks| all.min(tasks.len() as usize))
        };
        let known = self.view.jobs.len();
        let records = if filter.jobs.is_empty() {
            known
        } else {
            filter.jobs.iter().map(named).sum()
        };
        let JobFilter {
            users,
            groups,
            names,
            partitions,
            accounts,
            qos,
            nodes,
            reservations,
            licenses,
            ..
        } = filter;
        let words = [
            names,
            partitions,
            accounts,
            qos,
            nodes,
            reservations,
            licenses,
        ]
        .map(Vec::len);
        let others = [
            users.len(),
            groups.len(),
            filter.associations.len(),
            filter.phases.len(),
            filter.notes.len(),
        ];
        let terms = words.iter().chain(&others).sum();
        records <= known + SURPLUS_LIMIT && records.saturating_mul(terms) <= COMPARISONS_LIMIT
    }

    /// Acting on an array succeeds if it does for any task, since some will have ended already.
    fn act_on_named(
        &mut self,
        act: &Act,
        filter: &JobFilter,
        wanted: &JobRef,
    ) -> Result<(), Refusal> {
        let mut ids = self.targets(wanted, act.action)?;
        if ids.is_empty() {
            return Err(Fault::INVALID_JOB.into());
        }
        ids.retain(|id| filter.admits(&self.view.jobs[id]));
        // The live ones first, so that it is their refusal that is reported.
        ids.sort_by_key(|id| self.view.jobs[id].is_ended());
        let live_components = ids
            .iter()
            .map(|id| &self.view.jobs[id])
            .filter(|job| job.components.is_some() && !job.is_ended())
            .count();
        let results: Vec<_> = ids
            .into_iter()
            .map(|id| self.act_on(act, id, wanted.tasks.as_ref(), wanted.step))
            .collect();
        if let JobAction::Update(_) = act.action {
            results
                .iter()
                .take(live_components)
                .cloned()
                .collect::<Result<(), _>>()?;
        }
        if let JobAction::Requeue { .. } = act.action {
            // A task that has not run needs no requeueing, but one that is turned away must not go unmentioned.
            let has_not_run = |refusal: &Refusal| {
                [Fault::JOB_PENDING, Fault::JOB_FINISHED].contains(&refusal.fault)
            };
            if let Some(refused) = results
                .iter()
                .find(|result| result.as_ref().is_err_and(|why| !has_not_run(why)))
            {
                return refused.clone();
            }
        }
        if results.iter().any(Result::is_ok) {
            Ok(())
        } else {
            results.into_iter().next().unwrap_or(Ok(()))
        }
    }

    fn act_on(
        &mut self,
        act: &Act,
        id: JobId,
        tasks: Option<&TaskSet>,
        step: Option<StepId>,
    ) -> Result<(), Refusal> {
        let mut job = self.view.jobs.get(&id).cloned().ok_or(Fault::INVALID_JOB)?;
        self.authorize_act(act, &job)?;
        if let Some(tasks) = tasks.filter(|_| job.is_pending() && job.folded_tasks().is_some()) {
            job = self.split_off(&job, tasks).ok_or(Fault::INVALID_JOB)?;
            self.put(job.clone());
        }
        let cancelled = Ending::Cancelled {
            by: Some(act.caller.uid),
        };
        let groups = act.groups_of_owner(&job);
        match act.action {
            JobAction::Requeue { hold } if self.recurs(&job) => self.skip_run(job, *hold),
            JobAction::Requeue { hold } => self.requeue(job, *hold, groups)?,
            JobAction::Update(changes) => self.update(job, changes, groups)?,
            JobAction::Cancel | JobAction::Signal { .. } if job.is_ended() => {
                return Err(Fault::ALREADY_DONE.into());
            }
            _ if job.is_ended() => return Err(Fault::JOB_FINISHED.into()),
            JobAction::Cancel => match step.filter(|step| *step != StepId::Batch) {
                Some(step) => self.end_step(self.running_step(&job, step)?, &cancelled),
                None => self.cancel(job, cancelled, act)?,
            },
            JobAction::Signal {
                signal: Signal::KILL,
                reach,
            } if step.is_none() && *reach != Reach::BatchShell => {
                self.check_cron_guard(&job, act.cancels_cron_jobs)?;
                self.signal_job(&job, None, Signal::KILL, Reach::Everything);
                self.cancel(job, cancelled, act)?;
            }
            JobAction::Signal { .. } | JobAction::Notify(_) if job.is_pending() => {
                return Err(Fault::JOB_PENDING.into());
            }
            JobAction::Signal { signal, reach } => {
                step.map(|step| self.running_step(&job, step)).transpose()?;
                // The sender should know that it would not arrive now.
                let mut nodes = self
                    .view
                    .steps_of(job.current_attempt())
                    .flat_map(|step| &step.nodes);
                if let Some(node) =
                    nodes.find(|node| node.end.is_none() && !self.inventory.is_up(&node.share.node))
                {
                    let node = &node.share.node;
                    return Err(Fault::DISABLED.because(format!(
                        "the agent on {node} is not connected; nothing was sent"
                    )));
                }
                drop(nodes);
                self.signal_job(&job, step, *signal, *reach);
            }
            JobAction::Hold { as_user } => {
                let by_admin = act.caller.is_operator() && !as_user && !self.policy.lenient;
                let stays_admin = job.hold == Some(Hold::Admin) && !act.caller.is_operator();
                self.set_hold(
                    job,
                    Some(if by_admin || stays_admin {
                        Hold::Admin
                    } else {
                        Hold::User
                    }),
                );
            }
            JobAction::Release => self.release(job, act.caller),
            JobAction::Suspend => self.suspend(job, true)?,
            JobAction::Resume => self.suspend(job, false)?,
            JobAction::Notify(text) => {
                let step = self.view.steps_of(job.current_attempt()).next().cloned();
                if let Some((step, node)) = step
                    .as_ref()
                    .and_then(|step| Some((step.key, step.nodes.first()?)))
                {
                    self.order(
                        &node.share.node,
                        Order::Notify {
                            step,
                            text: text.clone(),
                        },
                    );
                } else {
                    self.notify_attendant(job, text);
                }
            }
            JobAction::Top => self.top(job)?,
        }
        Ok(())
    }

    /// A heterogeneous job is suspended, resumed or requeued only whole, so the caller needs the right to all of it.
    /// Root on one of its nodes has that.
    fn authorize_act(&self, act: &Act, job: &Shared<Job>) -> Result<(), Refusal> {
        let may_act_on = |job: &Shared<Job>| {
            authorize(
                act.caller,
                Operation::Act(&self.view.shown(job), act.action),
            )
        };
        let is_for_whole_job = matches!(
            act.action,
            JobAction::Suspend | JobAction::Resume | JobAction::Requeue { .. }
        );
        if job.components.is_none() || !is_for_whole_job {
            return may_act_on(job);
        }
        let components = self.view.components(job);
        match components
            .iter()
            .find(|component| act.caller.hosts(component))
        {
            Some(hosted) => may_act_on(hosted),
            None => components.iter().try_for_each(may_act_on),
        }
    }

    fn notify_attendant(&mut self, mut job: Shared<Job>, text: &str) {
        let JobState::Running { run } = &mut job.edit().state else {
            return;
        };
        let number = run
            .notice
            .as_ref()
            .map_or(0, |notice| notice.0.wrapping_add(1));
        run.notice = Some(Shared::new((
            number,
            text.chars().take(NOTICE_LIMIT_CHARACTERS).collect(),
        )));
        self.put(job);
    }

    fn running_step(&self, job: &Job, step: StepId) -> Result<StepKey, Refusal> {
        let found = self
            .view
            .step(StepKey {
                attempt: job.current_attempt(),
                step,
            })
            .map(|step| step.key);
        let found = found.filter(|_| !matches!(step, StepId::Hook(_)));
        found.ok_or_else(|| {
            Fault::INVALID_JOB.because(format!("job {} has no running step {step}", job.label()))
        })
    }

    fn cancel(&mut self, mut job: Shared<Job>, ending: Ending, act: &Act) -> Result<(), Refusal> {
        self.check_may_cancel(&job)?;
        self.check_cron_guard(&job, act.cancels_cron_jobs)?;
        self.disable_entry(&job);
        let outcome = Outcome::new(ending, self.now);
        match job.state.clone() {
            JobState::Completing {
                run, requeue: true, ..
            } => {
                job.edit().state = JobState::Completing {
                    run,
                    outcome,
                    requeue: false,
                };
                self.put(job);
            }
            _ => self.stop(job, outcome, false),
        }
        Ok(())
    }

    /// A hold on a running job takes effect if it is requeued.
    fn set_hold(&mut self, mut job: Shared<Job>, hold: Option<Hold>) {
        job.edit().hold = hold;
        if job.is_pending() {
            self.put_pending(job)
        } else {
            self.put(job)
        }
    }

    /// Releasing a held job also undoes a priority that was set, as far as the caller could have set it.
    fn release(&mut self, mut job: Shared<Job>, caller: &Caller) {
        if job.hold.is_some()
            && (job.spec.priority.is_some() || job.spec.priority_ceiling.is_some())
        {
            let spec = job.edit().spec.edit();
            spec.priority_ceiling = None;
            if caller.is_operator() {
                spec.priority = None;
            }
        }
        self.set_hold(job, None);
    }

    /// The owner's other jobs step back, so that nobody else's is overtaken.
    fn top(&mut self, job: Shared<Job>) -> Result<(), Refusal> {
        if !job.is_pending() {
            return Err(Fault::JOB_NOT_PENDING.into());
        }
        let is_rival = |other: &&Shared<Job>| {
            other.is_pending()
                && other.owner.uid == job.owner.uid
                && other.id != job.id
                && other.admitted().partitions == job.admitted().partitions
        };
        let rivals: Vec<_> = self.view.jobs.values().filter(is_rival).cloned().collect();
        let least = rivals
            .iter()
            .map(|rival| rival.spec.nice)
            .min()
            .unwrap_or(i32::MAX);
        let shift = job.spec.nice.saturating_sub(least).saturating_add(1);
        for mut rival in rivals.into_iter().filter(|_| shift > 0) {
            rival.edit().spec.edit().nice = rival.spec.nice.saturating_add(shift);
            self.put_pending(rival);
        }
        Ok(())
    }
}

struct Act<'a> {
    caller: &'a Caller,
    owners: &'a [Arc<Submitter>],
    action: &'a JobAction,
    cancels_cron_jobs: bool,
}

impl<'a> Act<'a> {
    /// `None` if the caller is an operator, who vouches for the job.
    fn groups_of_owner(&self, job: &Job) -> Option<&'a [String]> {
        if self.caller.is_operator() {
            return None;
        }
        let owner = self
            .owners
            .iter()
            .find(|known| known.owner.uid == job.owner.uid);
        Some(owner.map_or(&[], |owner| &owner.groups))
    }
}
