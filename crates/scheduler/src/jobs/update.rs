//! `scontrol update JobId=`: all of the changes, or none.
//!
//! A change edits the job's request. If the job has yet to run, and the change is one that
//! admission has a say in, the job is then admitted again from that request.

use slalom_model::accounting::DEFAULT_QOS;
use slalom_model::{
    Fault, Hold, Job, JobChange, JobPatch, JobState, KeptOption, Refusal, ResourceChange, Shared,
    Timestamp,
};

use crate::Scheduler;
use crate::admission::{EarlierChoices, admit};
use crate::dependencies::Parents;

/// Until when something can be changed.
enum Until {
    Start,
    End,
    Forever,
}

fn can_be_made_until(change: &JobChange) -> Until {
    use JobChange::*;
    match change {
        Kept(key, _)
            if [KeptOption::Wckey, KeptOption::McsLabel]
                .iter()
                .any(|option| option.name() == key) =>
        {
            Until::Start
        }
        Comment(_) | Kept(..) | Requeue(_) => Until::Forever,
        Name(_) | TimeLimit(_) | TimeLimitBy(_) | EndTime(_) | Nice(_) | Priority(_)
        | MailEvents(_) | MailUser(_) | ArrayThrottle(_) | SiteFactor(_) => Until::End,
        TimeMin(_) | Begin(_) | Deadline(_) | Dependency(_) | Partitions(_) | Account(_)
        | Qos(_) | Reservation(_) | WorkDir(_) | Stdin(_) | Stdout(_) | Stderr(_)
        | Resources(_) | ResetAccrueTime => Until::Start,
    }
}

fn concerns_admission(change: &JobChange) -> bool {
    use JobChange::*;
    matches!(
        change,
        TimeLimit(_)
            | TimeLimitBy(_)
            | TimeMin(_)
            | Deadline(_)
            | Partitions(_)
            | Account(_)
            | Qos(_)
            | Reservation(_)
            | Resources(_)
    )
}

fn check_is_in_time(job: &Job, change: &JobChange) -> Result<(), Refusal> {
    match can_be_made_until(change) {
        Until::Start | Until::End if job.is_ended() => Err(Fault::JOB_FINISHED.into()),
        Until::Start if !job.has_yet_to_run() => Err(Fault::JOB_NOT_PENDING.into()),
        _ => Ok(()),
    }
}

impl Scheduler {
    /// `groups` are the owner's, or `None` if the caller is an operator.
    pub(super) fn update(
        &mut self,
        mut job: Shared<Job>,
        patch: &JobPatch,
        groups: Option<&[String]>,
    ) -> Result<(), Refusal> {
        let parents = self.dependencies.parents(&self.records);
        let mut earlier = EarlierChoices::of(&job);
        // Scripts set StartTime=now after a requeue, to skip the two minutes that Slurm waits. Here
        // the job may have run again by then.
        let has_run_again = job.attempt > 0 && !job.has_yet_to_run();
        let is_needless = |change: &JobChange| match change {
            JobChange::Begin(at) => has_run_again && *at <= self.now,
            JobChange::Partitions(names) => {
                job.run().is_some() && !job.has_yet_to_run() && names == job.partitions()
            }
            JobChange::Qos(Some(name)) => {
                let present = job.admitted.qos.as_deref().unwrap_or(DEFAULT_QOS);
                job.run().is_some() && !job.has_yet_to_run() && name.eq_ignore_ascii_case(present)
            }
            _ => false,
        };
        let patch: JobPatch = patch
            .iter()
            .filter(|change| !is_needless(change))
            .cloned()
            .collect();
        for change in &patch {
            check_is_in_time(&job, change)?;
            if let JobChange::Resources(ResourceChange::Specialization(Some(_))) = change
                && !self.records.policy.jobs_may_specialize_cores
            {
                let cause = "slurm.conf does not have AllowSpecResourcesUsage=yes";
                return Err(Fault::ACCESS_DENIED.because(cause));
            }
        }
        let mut request = job.request.clone();
        patch.apply_to(request.edit(), &job)?;
        self.cluster()
            .complete_changed_names(&job, request.edit())?;
        job.edit().request = request;
        for change in &patch {
            apply_to_record(job.edit(), change, parents, groups.is_none(), self.now)?;
            earlier.reopen(change);
        }
        if job.has_yet_to_run() && patch.iter().any(concerns_admission) {
            admit(&self.cluster(), &job, groups, &earlier)?.apply_to(job.edit());
        }

        // Nothing can be refused from here on.
        let mut has_new_dependency = false;
        for change in &patch {
            match change {
                JobChange::Dependency(_) => has_new_dependency = true,
                JobChange::ArrayThrottle(throttle) => {
                    self.set_throttle(job.array_or_own_id(), throttle.filter(|most| *most > 0));
                }
                _ => {}
            }
        }
        if !job.is_pending() {
            self.put(job);
        } else if has_new_dependency {
            // This folds away the old dependency's updates, which must not pass for the new one's.
            self.put(self.records.jobs[&job.id].clone());
            self.put_with_new_dependency(job);
        } else {
            self.put_pending(job);
        }
        // A shorter limit may let the job backfill, or bring a planned start forward.
        self.needs_pass = true;
        Ok(())
    }
}

/// Makes the part of a change that [`JobPatch::apply_to`] leaves out, in a copy of the job.
fn apply_to_record(
    job: &mut Job,
    change: &JobChange,
    parents: Parents,
    by_operator: bool,
    now: Timestamp,
) -> Result<(), Refusal> {
    match change {
        JobChange::TimeLimit(_) | JobChange::TimeLimitBy(_) => put_requested_limit_in_force(job),
        JobChange::EndTime(at) => {
            put_requested_limit_in_force(job);
            if let JobState::Running { run } = &mut job.state
                && let Some(limit_at) = run.limit_reached_at(job.time_limit)
            {
                let seconds = limit_at.seconds() - at.seconds();
                run.seconds_short_of_limit = seconds.try_into().unwrap_or_default();
            }
        }
        JobChange::ResetAccrueTime => {
            job.accounting.ages_from = job.accounting.ages_from.max(Some(now));
        }
        JobChange::Dependency(dependency) => {
            job.awaited = parents.validate(dependency, Some(job))?
        }
        JobChange::Priority(0) if by_operator => job.hold = Some(Hold::Admin),
        JobChange::Priority(0) => job.hold = job.hold.or(Some(Hold::User)),
        JobChange::Priority(priority) if by_operator => {
            job.hold = None;
            let request = job.request.edit();
            request.priority = Some(*priority);
            request.priority_ceiling = None;
            request.nice = 0;
        }
        JobChange::Priority(priority) => job.request.edit().priority_ceiling = Some(*priority),
        JobChange::ArrayThrottle(_) if job.array.is_none() => {
            return Err(Fault::NOT_SUPPORTED.because("the job is not an array"));
        }
        JobChange::Deadline(Some(at)) if *at < now => {
            return Err(Fault::INVALID_TIME.because("the deadline is in the past"));
        }
        // This needs no admission, and can be changed for as long as the job is in memory.
        JobChange::Requeue(allowed) => job.admitted.edit().requeue = *allowed,
        _ => {}
    }
    Ok(())
}

fn put_requested_limit_in_force(job: &mut Job) {
    let limit = job.request.time_limit.unwrap_or(job.time_limit);
    // With more time, the `--signal` warning and the mails about the limit are due once more.
    if let JobState::Running { run } = &mut job.state {
        if limit > job.time_limit {
            run.warned = false;
            run.mailed_percent = 0;
        }
        run.seconds_short_of_limit = 0;
    }
    job.time_limit = limit;
}
