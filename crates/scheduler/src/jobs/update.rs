//! `scontrol update JobId=`: all of the changes, or none.
//!
//! A change edits the job's request. If the job has yet to run, and the change is one that admission
//! has a say in, the job is then admitted again from that request.

use slalom_model::{
    Batch, Fault, Hold, Job, JobChange, JobKind, JobSpec, JobState, Refusal, ResourceChange,
    Resources, Shared, TimeLimit, check_mail_user,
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
        Comment(_) | Note(..) | Requeue(_) => Until::Forever,
        Name(_) | TimeLimit(_) | TimeLimitBy(_) | EndTime(_) | Nice(_) | Priority(_)
        | MailEvents(_) | MailUser(_) | ArrayThrottle(_) => Until::End,
        TimeMin(_) | Begin(_) | Deadline(_) | Dependency(_) | Partitions(_) | Account(_)
        | Qos(_) | Reservation(_) | WorkDir(_) | Stdin(_) | Stdout(_) | Stderr(_)
        | Resources(_) => Until::Start,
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

/// Whether the job waits, or will wait again once it has completed.
fn has_yet_to_run(job: &Job) -> bool {
    job.is_pending() || job.is_being_requeued()
}

fn check_is_in_time(job: &Job, change: &JobChange) -> Result<(), Refusal> {
    match can_be_made_until(change) {
        Until::Start | Until::End if job.is_ended() => Err(Fault::JOB_FINISHED.into()),
        Until::Start if !has_yet_to_run(job) => Err(Fault::JOB_NOT_PENDING.into()),
        _ => Ok(()),
    }
}

impl Scheduler {
    /// `groups` are the owner's, or `None` if the caller is an operator.
    pub(super) fn update(
        &mut self,
        mut job: Shared<Job>,
        changes: &[JobChange],
        groups: Option<&[String]>,
    ) -> Result<(), Refusal> {
        let parents = self.dependencies.parents(&self.view);
        let mut earlier = EarlierChoices::of(&job);
        for change in changes {
            // Scripts set StartTime=now after a requeue, to skip the two minutes that Slurm waits.
            // Here the job may have run again by then.
            let is_start_now = matches!(change, JobChange::Begin(at) if *at <= self.now);
            if is_start_now && job.attempt > 0 && !has_yet_to_run(&job) {
                continue;
            }
            check_is_in_time(&job, change)?;
            apply(job.edit(), change, parents, groups.is_none())?;
            earlier.reopen(change);
        }
        if has_yet_to_run(&job) && changes.iter().any(concerns_admission) {
            admit(&self.cluster(), &job, groups, &earlier)?.apply_to(job.edit());
        }

        // Nothing can be refused from here on.
        let mut has_new_dependency = false;
        for change in changes {
            match change {
                JobChange::Dependency(_) => has_new_dependency = true,
                JobChange::ArrayThrottle(throttle) => {
                    self.set_throttle(job.family(), throttle.filter(|most| *most > 0));
                }
                _ => {}
            }
        }
        if !job.is_pending() {
            self.put(job);
        } else if has_new_dependency {
            // This folds away the old dependency's updates, which must not pass for the new one's.
            self.put(self.view.jobs[&job.id].clone());
            self.put_with_new_dependency(job);
        } else {
            self.put_pending(job);
        }
        // A shorter limit may let the job backfill, or bring a planned start forward.
        self.needs_pass = true;
        Ok(())
    }
}

/// Makes one change to a copy of the job's record.
fn apply(
    job: &mut Job,
    change: &JobChange,
    parents: Parents,
    by_operator: bool,
) -> Result<(), Refusal> {
    match change {
        JobChange::TimeLimit(limit) => set_time_limit(job, *limit),
        JobChange::TimeLimitBy(more_minutes) => {
            let Some(seconds) = job.time_limit.seconds() else {
                let cause = "the job has no limit to add to or take from";
                return Err(Fault::INVALID_TIME_LIMIT.because(cause));
            };
            set_time_limit(job, limit_of((seconds / 60).saturating_add(*more_minutes))?);
        }
        JobChange::EndTime(at) => {
            let run = job.run().ok_or(Fault::JOB_PENDING)?;
            let counted_from = run.started_at.seconds() + run.suspended_seconds;
            set_time_limit(
                job,
                limit_of(at.seconds().saturating_sub(counted_from) / 60)?,
            );
        }
        JobChange::Dependency(dependency) => {
            job.awaited = parents.validate(dependency, Some(job))?;
            // The job's SLURM_JOB_DEPENDENCY.
            let text = (!dependency.is_empty()).then(|| dependency.to_string());
            change_spec(job.spec.edit(), JobChange::Note("dependency".into(), text))?;
        }
        JobChange::Priority(0) if by_operator => job.hold = Some(Hold::Admin),
        JobChange::Priority(0) => job.hold = job.hold.or(Some(Hold::User)),
        JobChange::Priority(priority) if by_operator => {
            job.hold = None;
            let request = job.spec.edit();
            request.priority = Some(*priority);
            request.priority_ceiling = None;
        }
        JobChange::Priority(priority) => job.spec.edit().priority_ceiling = Some(*priority),
        JobChange::ArrayThrottle(_) if job.array.is_none() => {
            return Err(Fault::INVALID_ARRAY.because("the job is not an array"));
        }
        // This needs no admission, and can be changed for as long as the job is in memory.
        JobChange::Requeue(allowed) => {
            job.spec.edit().requeue = Some(*allowed);
            job.admitted.edit().requeue = *allowed;
        }
        change => change_spec(job.spec.edit(), change.clone())?,
    }
    Ok(())
}

fn limit_of(minutes: i64) -> Result<TimeLimit, Refusal> {
    match u32::try_from(minutes) {
        Ok(minutes) if minutes > 0 => Ok(TimeLimit::Minutes(minutes)),
        _ => Err(Fault::INVALID_TIME_LIMIT.because("that would leave the job no time")),
    }
}

fn set_time_limit(job: &mut Job, limit: TimeLimit) {
    // With more time, the `--signal` warning and the mails about the limit are due once more.
    if let JobState::Running { run } = &mut job.state
        && limit > job.time_limit
    {
        run.warned = false;
        run.mailed_percent = 0;
    }
    job.time_limit = limit;
    job.spec.edit().time_limit = Some(limit);
}

fn batch(spec: &mut JobSpec) -> Result<&mut Batch, Refusal> {
    match &mut spec.kind {
        JobKind::Batch(batch) => Ok(batch),
        JobKind::Attended | JobKind::Detached => Err(Fault::ONLY_BATCH.into()),
    }
}

/// Makes a change that concerns only the request.
pub fn change_spec(spec: &mut JobSpec, change: JobChange) -> Result<(), Refusal> {
    use JobChange::*;
    match change {
        Name(name) => spec.name = name,
        Comment(comment) => spec.comment = comment,
        Note(key, Some(value)) => add_note(spec, key, value)?,
        Note(key, None) => drop(spec.notes.remove(&key)),
        TimeMin(least) => spec.time_min = least,
        Begin(at) => spec.begin = Some(at),
        Deadline(at) => spec.deadline = at,
        Partitions(names) => spec.partitions = names,
        Account(name) => spec.account = name,
        Qos(name) => spec.qos = name,
        Reservation(name) => spec.reservation = name,
        Nice(nice) => spec.nice = nice,
        Requeue(allowed) => spec.requeue = Some(allowed),
        MailEvents(events) => spec.mail_events = events,
        MailUser(user) => spec.mail_user = check_mail_user(user.as_deref()).map(|()| user)?,
        WorkDir(path) => spec.work_dir = path.into(),
        Stdin(pattern) => batch(spec)?.stdin = Some(pattern.into()),
        Stdout(pattern) => batch(spec)?.stdout = Some(pattern.into()),
        Stderr(pattern) => batch(spec)?.stderr = Some(pattern.into()),
        Resources(change) => change_resources(spec.resources.edit(), change),
        TimeLimit(_) | TimeLimitBy(_) | EndTime(_) | Dependency(_) | Priority(_)
        | ArrayThrottle(_) => {}
    }
    Ok(())
}

/// Notes are the one part of a job that updates can make grow.
fn add_note(spec: &mut JobSpec, key: String, value: String) -> Result<(), Refusal> {
    const COUNT_LIMIT: usize = 256;
    const BYTES_LIMIT: usize = 4 << 20;
    spec.notes.insert(key, value);
    let bytes: usize = spec
        .notes
        .iter()
        .map(|(key, value)| key.len() + value.len())
        .sum();
    if spec.notes.len() > COUNT_LIMIT || bytes > BYTES_LIMIT {
        return Err(Fault::TOO_LONG.because(format!(
            "a job may have {COUNT_LIMIT} notes, of 4 MB together"
        )));
    }
    Ok(())
}

fn change_resources(resources: &mut Resources, change: ResourceChange) {
    use ResourceChange::*;
    match change {
        Nodes(range) => resources.nodes = Some(range),
        Tasks(count) => resources.tasks = Some(count),
        Cpus(count)
            if resources.tasks.is_none_or(|tasks| tasks == 1)
                && resources.cpus_per_task.is_some() =>
        {
            resources.cpus_per_task = Some(count);
        }
        Cpus(count) => {
            resources.tasks = Some(count.div_ceil(resources.cpus_per_task.unwrap_or(1).max(1)))
        }
        TasksPerNode(count) => resources.tasks_per_node = Some(count),
        CpusPerTask(count) => resources.cpus_per_task = Some(count),
        MinCpusPerNode(count) => resources.min_cpus_per_node = Some(count),
        Memory(request) => resources.memory = Some(request),
        TmpDisk(size) => resources.tmp_disk = Some(size),
        GresPerNode(gres) => resources.gres_per_node = gres,
        Licenses(licenses) => resources.licenses = licenses,
        Constraint(constraint) => resources.constraint = constraint,
        Prefer(constraint) => resources.prefer = constraint,
        RequiredNodes(names) => resources.required_nodes = names,
        ExcludedNodes(names) => resources.excluded_nodes = names,
        Sharing(sharing) => resources.sharing = sharing,
        Contiguous(contiguous) => resources.contiguous = contiguous,
        Switches(limit) => {
            let wait_seconds = limit
                .wait_seconds
                .or(resources.switches.and_then(|old| old.wait_seconds));
            resources.switches = Some(slalom_model::SwitchLimit {
                wait_seconds,
                ..limit
            });
        }
        SwitchWait(seconds) => {
            let count = resources.switches.map_or(0, |old| old.count);
            resources.switches = Some(slalom_model::SwitchLimit {
                count,
                wait_seconds: Some(seconds),
            });
        }
    }
}
