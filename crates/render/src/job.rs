//! What squeue, `scontrol show job` and their JSON say about a job, where that takes more than reading a field.

use std::borrow::Cow;
use std::collections::HashMap;

use slalom_client::Client;
use slalom_model::{
    ArrayTasks, Ending, ExitStatus, GresRequest, Job, JobFilter, JobId, JobRef, JobState,
    LicenseCount, Megabytes, MemoryRequest, Phase, Refusal, Resources, Shared, Sharing, SizeStyle,
    TaskSet, Timestamp, Totals, duration,
};
use slalom_protocol::About;
use slalom_protocol::calls;

use super::cell::joined;
use super::time::Clock;
use super::tres::Tres;

const DEFAULT_TASK_LIST_BYTES: usize = 64;

/// What holds for a whole listing.
pub struct Scene {
    pub clock: Clock,
    pub about: About,
    pub sizes: SizeStyle,
    pub expand_patterns: bool,
    /// SLURM_BITSTR_LEN: how long a list of array tasks may be.
    pub task_list_bytes: usize,
}

impl Scene {
    pub fn new(about: About) -> Self {
        let task_list_bytes = match std::env::var("SLURM_BITSTR_LEN")
            .ok()
            .and_then(|text| text.parse().ok())
        {
            None => DEFAULT_TASK_LIST_BYTES,
            Some(0) => usize::MAX,
            Some(bytes) => bytes,
        };
        Self {
            clock: Clock::read(),
            about,
            sizes: SizeStyle::Exact,
            expand_patterns: false,
            task_list_bytes,
        }
    }
}

/// A record, or one of the tasks that it folds, or its place in one of its partitions.
#[derive(Clone, Copy)]
pub struct JobView<'a> {
    pub job: &'a Job,
    pub task: Option<u32>,
    pub partitions: &'a [String],
    pub scene: &'a Scene,
}

impl<'a> JobView<'a> {
    pub fn new(job: &'a Job, scene: &'a Scene) -> Self {
        Self {
            job,
            task: job.array_task(),
            partitions: job.partitions(),
            scene,
        }
    }

    pub fn resources(self) -> &'a Resources {
        &self.job.admitted.resources
    }

    pub fn note(self, option: &str) -> Option<&'a str> {
        self.job.spec.note(option)
    }

    /// A note that is a number.
    pub fn noted_number(self, option: &str) -> Option<u32> {
        self.note(option)?.parse().ok()
    }

    /// `12`, `12+1`, `12_3` or `12_[4-9%2]`.
    pub fn label(self) -> String {
        match (self.task, self.folded_tasks()) {
            (Some(task), _) => format!("{}_{task}", self.job.family()),
            (None, Some(tasks)) => format!("{}_[{tasks}]", self.job.family()),
            (None, None) => self.job.label(),
        }
    }

    /// `4-9%2`, if the view is of several tasks.
    pub fn folded_tasks(self) -> Option<String> {
        // Slurm's limit counts the byte that ends a C string.
        let max_bytes = self.scene.task_list_bytes - 1;
        let tasks = self
            .job
            .folded_tasks()
            .filter(|_| self.task.is_none())?
            .abridged(max_bytes);
        Some(match self.throttle() {
            Some(throttle) => format!("{tasks}%{throttle}"),
            None => tasks,
        })
    }

    pub fn throttle(self) -> Option<u32> {
        self.job.array.as_ref()?.throttle
    }

    /// The task, or the first of those that are folded.
    pub fn first_task(self) -> Option<u32> {
        self.task.or_else(|| self.job.folded_tasks()?.first())
    }

    /// Orders by id, with an array's tasks together.
    pub fn rank(self) -> i64 {
        i64::from(self.job.family().0) * (i64::from(TaskSet::MAX_INDEX) + 1)
            + i64::from(self.first_task().unwrap_or(0))
    }

    pub fn partition(self) -> Cow<'a, str> {
        match self.partitions {
            [only] => only.into(),
            several => several.join(",").into(),
        }
    }

    pub fn reason(self) -> Cow<'a, str> {
        match (&self.job.state, self.job.outcome()) {
            (JobState::Pending { reason, .. }, _) => reason.to_string().into(),
            (_, Some(outcome)) => outcome.reason().into(),
            _ if self
                .job
                .preparation()
                .is_some_and(|left| left.on_controller || left.at_allocation) =>
            {
                "Prolog".into()
            }
            (_, None) => "None".into(),
        }
    }

    /// What an administrator wrote, or else why the job went wrong.
    pub fn system_comment(self) -> Option<&'a str> {
        self.note("system-comment")
            .or_else(|| self.job.outcome()?.explanation.as_deref())
    }

    pub fn failed_node(self) -> Option<&'a String> {
        match &self.job.outcome()?.ending {
            Ending::NodeFailed { node } => Some(node),
            _ => None,
        }
    }

    pub fn dependency(self) -> Option<String> {
        (!self.job.awaited.is_met()).then(|| self.job.awaited.to_string())
    }

    pub fn exit(self) -> ExitStatus {
        self.job
            .outcome()
            .map(|outcome| outcome.exit)
            .unwrap_or_default()
    }

    pub fn derived_exit(self) -> ExitStatus {
        self.job
            .run()
            .map(|run| run.derived_exit)
            .unwrap_or_default()
    }

    /// Actual or expected. A job that ended in the queue starts as it ends.
    pub fn start(self) -> Option<Timestamp> {
        match &self.job.state {
            JobState::Pending { expected_start, .. } => {
                let planned = expected_start.as_ref().and_then(|planned| planned.at);
                planned.or(self.job.eligible_at.filter(|at| *at > self.scene.clock.now))
            }
            _ => self
                .job
                .run()
                .map(|run| run.started_at)
                .or(self.job.outcome().map(|outcome| outcome.at)),
        }
    }

    /// Actual or expected.
    pub fn end(self) -> Option<Timestamp> {
        match (self.job.outcome(), self.job.run()) {
            (Some(outcome), _) => Some(outcome.at),
            (None, Some(run)) => run.limit_reached_at(self.job.time_limit),
            (None, None) => Some(self.start()?.plus_seconds(self.job.time_limit.seconds()?)),
        }
    }

    /// The last time that the scheduler is known to have decided about it.
    pub fn evaluated_at(self) -> Timestamp {
        self.job
            .run()
            .map_or(self.job.submitted_at, |run| run.started_at)
    }

    pub fn suspended_at(self) -> Option<Timestamp> {
        self.job.run()?.suspended_since
    }

    pub fn elapsed_seconds(self) -> i64 {
        self.job.elapsed_seconds(self.scene.clock.now)
    }

    pub fn seconds_before_suspension(self) -> i64 {
        self.suspended_at().map_or(0, |_| self.elapsed_seconds())
    }

    pub fn boot_delay_seconds(self) -> i64 {
        self.note("delay-boot")
            .and_then(length_seconds)
            .unwrap_or(0)
    }

    pub fn switch_wait_seconds(self) -> i64 {
        self.resources()
            .switches
            .and_then(|limit| limit.wait_seconds)
            .map_or(0, i64::from)
    }

    pub fn switches(self) -> Option<u32> {
        Some(self.resources().switches?.count)
    }

    pub fn preempted_at(self) -> Option<Timestamp> {
        Some(self.job.run()?.preemption?.at)
    }

    /// Of a completing job, only those that it still holds.
    pub fn nodes(self) -> impl Iterator<Item = &'a String> {
        self.job
            .run()
            .into_iter()
            .flat_map(|run| run.held_shares())
            .map(|share| &share.node)
    }

    /// How many [`Self::nodes`] there are, or until the job starts how many it asks for.
    pub fn node_count(self) -> u32 {
        self.job
            .run()
            .map_or(self.job.requested.nodes, |run| run.held_positions().len())
    }

    /// The first that it was given.
    pub fn first_node(self) -> Option<&'a String> {
        Some(&self.job.allocation()?.nodes.first()?.node)
    }

    /// Where the script runs, or where srun or salloc does.
    pub fn batch_host(self) -> Option<&'a String> {
        let first = self.first_node()?;
        Some(if self.job.spec.batch().is_some() {
            first
        } else {
            &self.job.spec.submit_host
        })
    }

    /// What it was given, or until then what it asks for.
    pub fn totals(self) -> Cow<'a, Totals> {
        self.job
            .allocation()
            .map_or(Cow::Borrowed(&self.job.requested), |held| {
                Cow::Owned(held.totals())
            })
    }

    /// The top of its range of nodes, while it waits.
    pub fn max_nodes(self) -> Option<u32> {
        let range = self.resources().nodes.filter(|_| self.job.is_pending())?;
        Some(range.max.max(self.job.requested.nodes))
    }

    pub fn cpus_per_task(self) -> u32 {
        self.resources().cpus_per_task.unwrap_or(1)
    }

    pub fn min_cpus_per_node(self) -> u32 {
        let for_tasks = self
            .cpus_per_task()
            .saturating_mul(self.resources().tasks_per_node.unwrap_or(1));
        for_tasks.max(self.resources().min_cpus_per_node.unwrap_or(1))
    }

    /// For each node or each CPU, whichever was asked for.
    pub fn min_memory(self) -> Megabytes {
        match self.resources().memory {
            Some(MemoryRequest::PerNode(size) | MemoryRequest::PerCpu(size)) => size,
            Some(MemoryRequest::PerGpu(_)) | None => Megabytes(0),
        }
    }

    /// Megabytes for each CPU and for each node, of which a job asks for at most one.
    pub fn memory_per_cpu_and_node(self) -> (Option<u64>, Option<u64>) {
        match self.resources().memory {
            Some(MemoryRequest::PerCpu(size)) => (Some(size.0), None),
            Some(MemoryRequest::PerNode(size)) => (None, Some(size.0)),
            Some(MemoryRequest::PerGpu(_)) | None => (None, None),
        }
    }

    pub fn requested_tres(self) -> String {
        self.tres(&self.job.requested, &self.resources().licenses)
    }

    pub fn allocated_tres(self) -> Option<String> {
        Some(self.tres(&self.job.allocated()?, &self.job.allocation()?.licenses))
    }

    fn tres(self, totals: &Totals, licenses: &[LicenseCount]) -> String {
        Tres::of(totals, licenses, &self.scene.about.tracked_resources).by_id(self.scene.sizes)
    }

    pub fn features(self) -> Option<String> {
        self.resources()
            .constraint
            .as_ref()
            .map(ToString::to_string)
    }

    pub fn preferred_features(self) -> Option<String> {
        self.resources().prefer.as_ref().map(ToString::to_string)
    }

    pub fn licenses(self) -> Option<String> {
        joined(&self.resources().licenses)
    }

    pub fn allocated_licenses(self) -> Option<String> {
        let counted = |own: &LicenseCount| LicenseCount {
            is_bare: false,
            ..own.clone()
        };
        joined(self.job.allocation()?.licenses.iter().map(counted))
    }

    pub fn oversubscribe(self) -> &'static str {
        match self.resources().sharing {
            Sharing::Unspecified => "OK",
            Sharing::Oversubscribe => "YES",
            Sharing::Exclusive => "NO",
            Sharing::ExclusiveUser => "USER",
        }
    }

    pub fn exclusive(self) -> &'static str {
        match self.resources().sharing {
            Sharing::Unspecified | Sharing::Oversubscribe => "NO",
            Sharing::Exclusive => "NODE",
            Sharing::ExclusiveUser => "USER",
        }
    }

    pub fn may_requeue(self) -> bool {
        self.job.admitted.requeue
    }

    pub fn mail_user(self) -> &'a String {
        self.job
            .spec
            .mail_user
            .as_ref()
            .unwrap_or(&self.job.owner.user)
    }

    pub fn tres_bind(self) -> Option<String> {
        let for_gpus = self
            .note("gpu-bind")
            .map(|binding| format!("gres/gpu:{binding}"));
        self.note("tres-bind").map(str::to_owned).or(for_gpus)
    }

    pub fn tres_frequency(self) -> Option<String> {
        self.note("gpu-freq")
            .map(|frequency| format!("gpu:{frequency}"))
    }
}

fn length_seconds(text: &str) -> Option<i64> {
    duration::parse_seconds(text).ok()?
}

/// `gres/gpu:v100:2`.
pub fn gres_list(requests: &[GresRequest]) -> Option<String> {
    joined(requests.iter().map(|gres| format!("gres/{gres}")))
}

/// `cpu=2,gres/gpu=1`.
pub fn tres_per_task(resources: &Resources) -> Option<String> {
    let gres = resources.gres_per_task.iter().map(|gres| match &gres.kind {
        Some(kind) => format!("gres/{}:{kind}={}", gres.name, gres.count),
        None => format!("gres/{}={}", gres.name, gres.count),
    });
    joined(
        resources
            .cpus_per_task
            .map(|cpus| format!("cpu={cpus}"))
            .into_iter()
            .chain(gres),
    )
}

pub fn cpus_per_tres(resources: &Resources) -> Option<String> {
    resources
        .cpus_per_gpu
        .map(|cpus| format!("gres/gpu:{cpus}"))
}

pub fn memory_per_tres(resources: &Resources) -> Option<String> {
    match resources.memory? {
        MemoryRequest::PerGpu(size) => Some(format!("gres/gpu:{}", size.0)),
        MemoryRequest::PerNode(_) | MemoryRequest::PerCpu(_) => None,
    }
}

/// A part of a layout request such as `--cores-per-socket`.
pub fn count_or_any(count: Option<u32>) -> String {
    count.map_or_else(|| "*".to_owned(), |count| count.to_string())
}

/// Whether an id that matched nothing is no job at all, rather than a missing task of an array that is there.
pub fn is_unheard_of(client: &Client, unmatched: &JobRef) -> Result<bool, Refusal> {
    if unmatched.tasks.is_none() {
        return Ok(true);
    }
    // No job is ever revoked, so the answer holds no records.
    let whole_array = JobFilter {
        phases: vec![Phase::Revoked],
        ..JobFilter::of(unmatched.job)
    };
    Ok(!client
        .call(calls::jobs(whole_array, false))?
        .unknown
        .is_empty())
}

/// The controller sends a record of folded tasks whole. This leaves in it only the tasks that were asked for.
pub fn narrow(jobs: &mut [Shared<Job>], wanted: &[JobRef]) {
    let mut by_array: HashMap<JobId, Vec<Option<&TaskSet>>> = HashMap::new();
    wanted.iter().for_each(|wanted| {
        by_array
            .entry(wanted.job)
            .or_default()
            .push(wanted.tasks.as_ref())
    });
    for job in jobs {
        let (Some(folded), Some(wanted)) = (job.folded_tasks(), by_array.get(&job.family())) else {
            continue;
        };
        let others = wanted.iter().try_fold(folded.clone(), |others, tasks| {
            Some(others.difference((*tasks)?))
        });
        let Some(kept) = others.map(|others| folded.difference(&others)) else {
            continue;
        };
        if let Some(array) = &mut job.edit().array {
            array.tasks = kept
                .first()
                .filter(|_| kept.len() == 1)
                .map_or(ArrayTasks::Folded(kept), ArrayTasks::One);
        }
    }
}
