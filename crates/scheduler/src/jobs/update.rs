//! `scontrol update JobId=`: all of the changes, or none.

use slalom_model::{
    Batch, Fault, Hold, Job, JobChange, JobKind, JobSpec, JobState, Refusal, ResourceChange,
    Resources, Shared, TimeLimit,
};

use crate::Scheduler;
use crate::admission::{Occasion, check_mail_user};

impl Scheduler {
    /// `groups` are the owner's, or `None` for an administrator.
    pub(crate) fn update(
        &mut self,
        mut job: Shared<Job>,
        changes: &[JobChange],
        groups: Option<&[String]>,
    ) -> Result<(), Refusal> {
        let (mut needs_admission, mut new_dependency) = (false, false);
        for change in changes {
            // Scripts set StartTime=now after a requeue, to skip Slurm's two minutes. Here the job may have run by then.
            if matches!(change, JobChange::Begin(at) if *at <= self.now) && has_run_again(&job) {
                continue;
            }
            match (&job.state, stage_for(change)) {
                (JobState::Ended { .. }, Stage::Pending | Stage::Live) => {
                    return Err(Fault::JOB_FINISHED.into());
                }
                (JobState::Running { .. }, Stage::Pending)
                | (JobState::Completing { requeue: false, .. }, Stage::Pending) => {
                    return Err(Fault::JOB_NOT_PENDING.into());
                }
                _ => {}
            }
            needs_admission |= self.apply(job.edit(), change, groups.is_none())?;
            new_dependency |= matches!(change, JobChange::Dependency(_));
        }
        if needs_admission
            && matches!(
                job.state,
                JobState::Pending { .. } | JobState::Completing { requeue: true, .. }
            )
        {
            let is_moved = changes
                .iter()
                .any(|change| matches!(change, JobChange::Partitions(_)));
            self.admit(
                job.edit(),
                groups,
                if is_moved {
                    Occasion::Moved
                } else {
                    Occasion::Changed
                },
            )?;
        }
        for change in changes {
            if let JobChange::ArrayThrottle(throttle) = change {
                self.set_throttle(job.family(), throttle.filter(|most| *most > 0));
            }
        }
        if new_dependency {
            // Folds the old dependency's updates away, so that they cannot be taken for the new one's.
            self.put(self.view.jobs[&job.id].clone());
        }
        match job.is_pending() {
            true if new_dependency => self.put_with_new_dependency(job),
            true => self.put_pending(job),
            false => self.put(job),
        }
        // A shorter limit may let the job backfill, or bring a planned start forward.
        self.needs_pass = true;
        Ok(())
    }

    /// Whether the change is one that admission has a say in.
    fn apply(&self, job: &mut Job, change: &JobChange, by_admin: bool) -> Result<bool, Refusal> {
        let minutes = |minutes: i64| match u32::try_from(minutes) {
            Ok(minutes) if minutes > 0 => Ok(TimeLimit::Minutes(minutes)),
            _ => Err(Fault::INVALID_TIME_LIMIT.because("that would leave the job no time")),
        };
        match change.clone() {
            JobChange::TimeLimit(limit) => set_limit(job, limit),
            JobChange::TimeLimitBy(more) => {
                let unlimited = || {
                    Fault::INVALID_TIME_LIMIT.because("the job has no limit to add to or take from")
                };
                set_limit(
                    job,
                    minutes(
                        (job.time_limit.seconds().ok_or_else(unlimited)? / 60).saturating_add(more),
                    )?,
                );
            }
            JobChange::EndTime(at) => {
                let run = job.run().ok_or(Fault::JOB_PENDING)?;
                set_limit(
                    job,
                    minutes(
                        at.seconds()
                            .saturating_sub(run.started_at.seconds() + run.suspended_seconds)
                            / 60,
                    )?,
                );
            }
            JobChange::Dependency(dependency) => {
                job.awaited = self
                    .dependencies
                    .parents(&self.view)
                    .validate(&dependency, Some(job))?
            }
            JobChange::Priority(0) if by_admin => job.hold = Some(Hold::Admin),
            JobChange::Priority(0) => job.hold = job.hold.or(Some(Hold::User)),
            JobChange::Priority(priority) if by_admin => {
                job.hold = None;
                let spec = job.spec.edit();
                spec.priority = Some(priority);
                spec.priority_ceiling = None;
            }
            JobChange::Priority(priority) => job.spec.edit().priority_ceiling = Some(priority),
            JobChange::ArrayThrottle(_) if job.array.is_none() => {
                return Err(Fault::INVALID_ARRAY.because("the job is not an array"));
            }
            change => return change_spec(job.spec.edit(), change),
        }
        Ok(matches!(
            change,
            JobChange::TimeLimit(_) | JobChange::TimeLimitBy(_)
        ))
    }
}

/// Until when something can be changed.
enum Stage {
    Pending,
    Live,
    Any,
}

fn stage_for(change: &JobChange) -> Stage {
    use JobChange::*;
    match change {
        Comment(_) | Note(..) | Requeue(_) => Stage::Any,
        Name(_) | TimeLimit(_) | TimeLimitBy(_) | EndTime(_) | Nice(_) | Priority(_)
        | MailEvents(_) | MailUser(_) | ArrayThrottle(_) => Stage::Live,
        TimeMin(_) | Begin(_) | Deadline(_) | Dependency(_) | Partitions(_) | Account(_)
        | Qos(_) | Reservation(_) | WorkDir(_) | Stdin(_) | Stdout(_) | Stderr(_)
        | Resources(_) => Stage::Pending,
    }
}

fn has_run_again(job: &Job) -> bool {
    let is_due_to_wait = matches!(
        job.state,
        JobState::Pending { .. } | JobState::Completing { requeue: true, .. }
    );
    job.attempt > 0 && !is_due_to_wait
}

fn set_limit(job: &mut Job, limit: TimeLimit) {
    if let JobState::Running { run } = &mut job.state
        && limit > job.time_limit
    {
        (run.warned, run.mailed_percent) = (false, 0);
    }
    (job.time_limit, job.spec.edit().time_limit) = (limit, Some(limit));
}

fn batch(spec: &mut JobSpec) -> Result<&mut Batch, Refusal> {
    match &mut spec.kind {
        JobKind::Batch(batch) => Ok(batch),
        JobKind::Attended | JobKind::Detached => Err(Fault::ONLY_BATCH.into()),
    }
}

/// Whether the change is one that admission has a say in.
pub fn change_spec(spec: &mut JobSpec, change: JobChange) -> Result<bool, Refusal> {
    use JobChange::*;
    let needs_admission = matches!(
        change,
        TimeMin(_)
            | Deadline(_)
            | Partitions(_)
            | Account(_)
            | Qos(_)
            | Reservation(_)
            | Resources(_)
    );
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
        Reservation(name) => (spec.reservation, spec.was_attracted) = (name, false),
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
    Ok(needs_admission)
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
        Memory(request) => (resources.memory, resources.memory_is_default) = (Some(request), false),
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
