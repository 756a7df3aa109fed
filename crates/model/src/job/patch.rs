//! A [`JobPatch`]: the one way in which a submitted job's request is changed.
//!
//! scontrol and slurmrestd build a patch, job_submit.lua may amend it, and the scheduler applies it
//! (`jobs/update.rs` there). To make another field changeable, add a [`JobChange`], and a line for
//! it to both [`JobPatch::apply_to`] and its inverse, [`JobPatch::from_submission`].

use std::ops::Deref;

use minicbor::{Decode, Encode};

use crate::{
    Batch, Bytes, Fault, Job, JobChange, JobKind, JobRequest, MemoryRequest, Refusal,
    ResourceChange, Resources, Shared, Sharing, Submission, SwitchLimit, TimeLimit, Timestamp,
    check_mail_user,
};

/// Notes are the one part of a job that patches can make grow, so they are limited.
const MAX_KEPT_OPTIONS: usize = 256;
const MAX_KEPT_MEGABYTES: usize = 4;

/// Changes to one job, in order. The scheduler makes all of them, or none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct JobPatch(#[n(0)] Vec<JobChange>);

impl JobPatch {
    /// Makes the changes in a request. `job` is the job that the patch is for, from whose limit and
    /// start a relative time limit is computed.
    ///
    /// A change that cannot be made is skipped, and the first such gives the error. So a caller
    /// that wants all or none must pass a copy.
    ///
    /// Holds, priorities, the array's throttle and the jobs that are waited for depend on who asks
    /// or on other jobs. They are left to the caller.
    pub fn apply_to(&self, request: &mut JobRequest, job: &Job) -> Result<(), Refusal> {
        let mut time_limit = job.time_limit;
        let mut outcome = Ok(());
        for change in self {
            let this_outcome = apply_change(change.clone(), request, job, &mut time_limit);
            outcome = outcome.and(this_outcome);
        }
        outcome
    }

    /// The patch that sets each changeable field that is set in this submission.
    pub fn from_submission(submission: &Submission) -> Self {
        use JobChange::*;
        let request = &submission.request;
        let batch = request.batch().cloned().unwrap_or_default();
        let dependency = &submission.dependency;
        let priority = if submission.hold {
            Some(0)
        } else {
            request.priority
        };
        let fields = [
            (!request.name.is_empty()).then(|| Name(request.name.clone())),
            request.comment.clone().map(Some).map(Comment),
            request.time_limit.map(JobChange::TimeLimit),
            request.time_min.map(Some).map(TimeMin),
            request.begin.map(Begin),
            request.deadline.map(Some).map(Deadline),
            (!dependency.is_empty()).then(|| Dependency(dependency.clone())),
            unless_empty(&request.partitions).map(Partitions),
            request.account.clone().map(Some).map(Account),
            request.qos.clone().map(Some).map(Qos),
            request.reservation.clone().map(Some).map(Reservation),
            (request.nice != 0).then_some(Nice(request.nice)),
            (request.site_factor != 0).then_some(SiteFactor(request.site_factor)),
            priority.map(Priority),
            request.requeue.map(Requeue),
            (!request.mail_events.is_empty()).then_some(MailEvents(request.mail_events)),
            request.mail_user.clone().map(Some).map(MailUser),
            (!request.work_dir.is_empty()).then(|| WorkDir(Bytes::clone(&request.work_dir))),
            batch.stdin.as_deref().cloned().map(Stdin),
            batch.stdout.as_deref().cloned().map(Stdout),
            batch.stderr.as_deref().cloned().map(Stderr),
        ];
        let mut changes: Vec<JobChange> = fields.into_iter().flatten().collect();
        for (key, text) in request.kept_options.iter() {
            changes.push(Kept(key.clone(), Some(text.clone())));
        }
        changes.extend(resource_changes(&request.resources).map(Resources));
        Self(changes)
    }
}

impl Deref for JobPatch {
    type Target = [JobChange];

    fn deref(&self) -> &[JobChange] {
        &self.0
    }
}

impl<'a> IntoIterator for &'a JobPatch {
    type Item = &'a JobChange;
    type IntoIter = std::slice::Iter<'a, JobChange>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl FromIterator<JobChange> for JobPatch {
    fn from_iter<I: IntoIterator<Item = JobChange>>(changes: I) -> Self {
        Self(changes.into_iter().collect())
    }
}

/// `time_limit` is the job's limit as the changes before this one have left it.
fn apply_change(
    change: JobChange,
    request: &mut JobRequest,
    job: &Job,
    time_limit: &mut TimeLimit,
) -> Result<(), Refusal> {
    use JobChange::*;
    let old_limit = *time_limit;
    let mut set_time_limit = |limit| {
        *time_limit = limit;
        request.time_limit = Some(limit);
    };
    match change {
        TimeLimit(limit) => set_time_limit(limit),
        TimeLimitBy(minutes) => set_time_limit(extended(old_limit, minutes)?),
        EndTime(at) => set_time_limit(limit_ending_at(job, at)?),
        Name(name) => request.name = name,
        Comment(comment) => request.comment = comment,
        Kept(key, text) => set_kept_option(request, key, text)?,
        TimeMin(limit) => request.time_min = limit,
        Begin(at) => request.begin = Some(at),
        Deadline(at) => request.deadline = at,
        Dependency(dependency) => {
            // The request keeps only the text, for SLURM_JOB_DEPENDENCY.
            let text = (!dependency.is_empty()).then(|| dependency.to_string());
            set_kept_option(request, crate::KeptOption::Dependency.name().into(), text)?;
        }
        Partitions(names) => request.partitions = names,
        Account(name) => request.account = name,
        Qos(name) => request.qos = name,
        Reservation(name) => request.reservation = name,
        Nice(nice) => request.nice = nice,
        SiteFactor(factor) => request.site_factor = factor,
        Requeue(allowed) => request.requeue = Some(allowed),
        MailEvents(events) => request.mail_events = events,
        MailUser(user) => {
            check_mail_user(user.as_deref())?;
            request.mail_user = user;
        }
        WorkDir(path) => request.work_dir = path.into(),
        Stdin(pattern) => batch_of(request)?.stdin = unless_blank(pattern),
        Stdout(pattern) => batch_of(request)?.stdout = unless_blank(pattern),
        Stderr(pattern) => batch_of(request)?.stderr = unless_blank(pattern),
        Resources(change) => {
            let resources = request.resources.edit();
            if matches!(
                change,
                ResourceChange::Cpus(_) | ResourceChange::CpusPerTask(_)
            ) {
                take_over_added_cpus(resources, job);
            }
            apply_resource_change(change, resources);
        }
        Priority(_) | ArrayThrottle(_) | ResetAccrueTime => {}
    }
    Ok(())
}

/// Under MaxMemPerCPU, admission turns one CPU with much memory into several with less. Those are
/// what the user sees, and means by a new count of CPUs. So they become part of the request, which
/// keeps admission from multiplying the new count.
fn take_over_added_cpus(resources: &mut Resources, job: &Job) {
    let asked = &job.request.resources;
    let admitted = &job.admitted.resources;
    let has_added_cpus = admitted.cpus_per_task != asked.cpus_per_task;
    // An earlier change of the same patch may have set another amount.
    if has_added_cpus && resources.memory == asked.memory {
        resources.cpus_per_task = admitted.cpus_per_task;
        resources.memory = admitted.memory;
    }
}

fn apply_resource_change(change: ResourceChange, resources: &mut Resources) {
    use ResourceChange::*;
    match change {
        Nodes(range) => {
            resources.nodes = Some(range);
            resources.node_counts = None;
        }
        Tasks(count) => resources.tasks = Some(count),
        Cpus(cpus) => match (resources.tasks, resources.cpus_per_task) {
            (None | Some(1), Some(_)) => resources.cpus_per_task = Some(cpus),
            (_, cpus_per_task) => {
                resources.tasks = Some(cpus.div_ceil(cpus_per_task.unwrap_or(1).max(1)));
            }
        },
        TasksPerNode(count) => resources.tasks_per_node = Some(count),
        CpusPerTask(count) => resources.cpus_per_task = Some(count),
        MinCpusPerNode(count) => resources.min_cpus_per_node = Some(count),
        Memory(request) => resources.memory = Some(request),
        TmpDisk(size) => resources.tmp_disk = Some(size),
        GresPerNode(gres) => resources.gres_per_node = gres,
        Licenses(licenses) => {
            resources.licenses = licenses;
            resources.license_choices = None;
        }
        LicenseChoices(choices) => {
            resources.licenses = Vec::from_iter(choices.first().cloned());
            resources.license_choices = (choices.len() > 1).then_some(choices);
        }
        Specialization(wanted) => resources.specialization = wanted,
        Constraint(constraint) => resources.constraint = constraint,
        Prefer(constraint) => resources.prefer = constraint,
        RequiredNodes(names) => resources.required_nodes = names,
        ExcludedNodes(names) => resources.excluded_nodes = names,
        Sharing(sharing) => resources.sharing = sharing,
        Oversubscribe(true) => resources.sharing = self::Sharing::Oversubscribe,
        Oversubscribe(false) => {
            if resources.sharing == self::Sharing::Oversubscribe {
                resources.sharing = self::Sharing::Unspecified;
            }
        }
        SocketsPerNode(count) => resources.sockets_per_node = Some(count),
        CoresPerSocket(count) => resources.cores_per_socket = Some(count),
        ThreadsPerCore(count) => resources.threads_per_core = Some(count),
        GresPerJob(gres) => resources.gres_per_job = gres,
        GresPerSocket(gres) => resources.gres_per_socket = gres,
        PerTask { cpus, gres } => {
            resources.cpus_per_task = cpus.or(resources.cpus_per_task);
            resources.gres_per_task = gres;
        }
        // A job counts its CPUs by task or by GPU, and not by both.
        CpusPerGpu(Some(count)) => {
            resources.cpus_per_gpu = Some(count);
            resources.cpus_per_task = None;
        }
        CpusPerGpu(None) => resources.cpus_per_gpu = None,
        MemoryPerGpu(Some(size)) => resources.memory = Some(MemoryRequest::PerGpu(size)),
        MemoryPerGpu(None) => {
            resources
                .memory
                .take_if(|memory| matches!(memory, MemoryRequest::PerGpu(_)));
        }
        Contiguous(contiguous) => resources.contiguous = contiguous,
        // The count and the wait can be changed apart, so each keeps the other.
        Switches(mut limit) => {
            let old_wait = resources.switches.and_then(|old| old.wait_seconds);
            limit.wait_seconds = limit.wait_seconds.or(old_wait);
            resources.switches = Some(limit);
        }
        SwitchWait(seconds) => {
            resources.switches = Some(SwitchLimit {
                count: resources.switches.map_or(0, |old| old.count),
                wait_seconds: Some(seconds),
            });
        }
    }
}

/// A change for each changeable field that is set.
fn resource_changes(resources: &Resources) -> impl Iterator<Item = ResourceChange> {
    use ResourceChange::*;
    let names_sharing = resources.sharing != self::Sharing::Unspecified;
    let fields = [
        resources.nodes.map(Nodes),
        resources.tasks.map(Tasks),
        resources.tasks_per_node.map(TasksPerNode),
        resources.cpus_per_task.map(CpusPerTask),
        resources.min_cpus_per_node.map(MinCpusPerNode),
        resources.memory.map(Memory),
        resources.tmp_disk.map(TmpDisk),
        unless_empty(&resources.gres_per_node).map(GresPerNode),
        unless_empty(&resources.licenses).map(Licenses),
        resources.license_choices.clone().map(LicenseChoices),
        resources.specialization.map(Some).map(Specialization),
        resources.constraint.clone().map(Some).map(Constraint),
        resources.prefer.clone().map(Some).map(Prefer),
        Some(resources.required_nodes.clone())
            .filter(|nodes| !nodes.is_empty())
            .map(RequiredNodes),
        Some(resources.excluded_nodes.clone())
            .filter(|nodes| !nodes.is_empty())
            .map(ExcludedNodes),
        names_sharing.then_some(ResourceChange::Sharing(resources.sharing)),
        resources.contiguous.then_some(Contiguous(true)),
        resources.switches.map(Switches),
    ];
    fields.into_iter().flatten()
}

/// An empty pattern stands for the default.
fn unless_blank(pattern: Bytes) -> Option<Shared<Bytes>> {
    (!pattern.is_empty()).then(|| pattern.into())
}

fn unless_empty<T: Clone>(items: &[T]) -> Option<Vec<T>> {
    (!items.is_empty()).then(|| items.to_vec())
}

fn extended(limit: TimeLimit, more_minutes: i64) -> Result<TimeLimit, Refusal> {
    let Some(seconds) = limit.seconds() else {
        let cause = "the job has no limit to add to or take from";
        return Err(Fault::INVALID_TIME_LIMIT.because(cause));
    };
    limit_of((seconds / 60).saturating_add(more_minutes))
}

/// In whole minutes, rounded up. [`crate::Run::seconds_short_of_limit`] has the difference.
fn limit_ending_at(job: &Job, end: Timestamp) -> Result<TimeLimit, Refusal> {
    let run = job.run().ok_or(Fault::JOB_NOT_RUNNING)?;
    let counted_from = run.started_at.seconds() + run.suspended_seconds;
    let seconds = end.seconds().saturating_sub(counted_from);
    if seconds < 0 {
        return Err(Fault::INVALID_TIME.because("that is before the job's start"));
    }
    limit_of(((seconds + 59) / 60).max(1))
}

fn limit_of(minutes: i64) -> Result<TimeLimit, Refusal> {
    match u32::try_from(minutes) {
        Ok(minutes) if minutes > 0 => Ok(TimeLimit::Minutes(minutes)),
        _ => Err(Fault::INVALID_TIME_LIMIT.because("that would leave the job no time")),
    }
}

fn batch_of(request: &mut JobRequest) -> Result<&mut Batch, Refusal> {
    match &mut request.kind {
        JobKind::Batch(batch) => Ok(batch),
        JobKind::Attended | JobKind::Detached => Err(Fault::ONLY_BATCH.into()),
    }
}

fn set_kept_option(
    request: &mut JobRequest,
    key: String,
    text: Option<String>,
) -> Result<(), Refusal> {
    let kept = &mut request.kept_options;
    let Some(text) = text else {
        kept.remove(&key);
        return Ok(());
    };
    kept.insert(key, text);
    let bytes: usize = kept.iter().map(|(key, text)| key.len() + text.len()).sum();
    if kept.len() > MAX_KEPT_OPTIONS || bytes > MAX_KEPT_MEGABYTES * 1024 * 1024 {
        return Err(Fault::TOO_LONG.because(format!(
            "a job may have {MAX_KEPT_OPTIONS} text options, of {MAX_KEPT_MEGABYTES} MB together"
        )));
    }
    Ok(())
}
