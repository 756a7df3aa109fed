//! A job's state, reason and flags, in the words of JSON. A program reads them, so each is a word
//! from a fixed list, where squeue may show a sentence.

use serde_json::{Value, json};
use slalom_model::{Hold, Job, JobState, KeptOption, PendingReason, Phase, TaskSet};

use crate::job::JobView;

/// For `--only-job-state`: one object for each task, also of those that share a record.
pub fn task_states(job: &Job) -> impl Iterator<Item = Value> {
    let tasks = job.folded_tasks().into_iter().flat_map(TaskSet::iter);
    let task_labels = tasks.map(|task| format!("{}_{task}", job.array_or_own_id()));
    let own_label = job.folded_tasks().is_none().then(|| job.label());
    let labels = own_label.into_iter().chain(task_labels);
    labels.map(|label| json!({"job_id": label, "state": words(job)}))
}

/// The base state, and then the flag that squeue shows in its place, if there is one.
pub(super) fn words(job: &Job) -> Value {
    let shown = job.phase();
    let base = match shown {
        Phase::SpecialExit => Phase::Pending,
        Phase::Configuring => Phase::Running,
        Phase::Completing => match job.outcome().map(|outcome| outcome.ending.phase()) {
            None | Some(Phase::Requeued) => Phase::Pending,
            Some(ending) => ending,
        },
        _ => return json!([shown.name()]),
    };
    json!([base.name(), shown.name()])
}

/// `state_reason`, and `state_description` if there is more to say.
pub(super) fn reason(view: JobView) -> (String, Option<String>) {
    let job = view.job;
    let in_full = view.reason().into_owned();
    let hold = match &job.state {
        JobState::Pending {
            reason: PendingReason::Held(hold),
            ..
        } => Some(*hold),
        JobState::Pending { .. } => None,
        _ if job.run().is_some() && job.outcome().is_some() => None,
        _ => job.hold,
    };
    let word = match hold {
        Some(Hold::Requeued | Hold::SpecialExit | Hold::LaunchFailed) => {
            PendingReason::Held(Hold::User).to_string()
        }
        _ => in_full
            .split([',', ':'])
            .next()
            .unwrap_or_default()
            .to_owned(),
    };
    let explanation = job
        .outcome()
        .and_then(|outcome| outcome.explanation.clone());
    let description = explanation.or((in_full != word).then_some(in_full));
    (word, description)
}

/// In Slurm's order. Those that tell only of its scheduler's inner workings are left out.
pub(super) fn flags(view: JobView) -> Value {
    let job = view.job;
    let request = &job.request;
    let resources = view.resources();
    let kills = request.kill_on_invalid_dependency;
    let has_exact_memory = resources.memory.is_some() && !resources.memory_is_default;
    let is_running = matches!(job.state, JobState::Running { .. });
    let lacks_partition = request.partitions.is_empty();
    let flags = [
        ("KILL_INVALID_DEPENDENCY", kills == Some(true)),
        ("NO_KILL_INVALID_DEPENDENCY", kills == Some(false)),
        (
            "GRES_BINDING_ENFORCED",
            resources.cpus_near_gpus == Some(true),
        ),
        ("SPREAD_JOB", resources.spread),
        ("PREFER_MINIMUM_NODE_COUNT", resources.fewest_nodes),
        ("EXACT_TASK_COUNT_REQUESTED", resources.tasks.is_some()),
        (
            "EXACT_CPU_COUNT_REQUESTED",
            resources.cpus_per_task.is_some(),
        ),
        (
            "GRES_BINDING_DISABLED",
            resources.cpus_near_gpus == Some(false),
        ),
        ("JOB_WAS_RUNNING", is_running),
        ("CRON_JOB", request.cron.is_some()),
        ("EXACT_MEMORY_REQUESTED", has_exact_memory),
        ("USING_DEFAULT_ACCOUNT", request.account.is_none()),
        ("USING_DEFAULT_PARTITION", lacks_partition),
        ("USING_DEFAULT_QOS", request.qos.is_none()),
        (
            "USING_DEFAULT_WCKEY",
            view.kept(KeptOption::Wckey).is_none(),
        ),
        ("DEPENDENT", !job.awaited.is_met()),
        ("PARTITION_ASSIGNED", lacks_partition),
    ];
    let held = flags.into_iter().filter(|(_, holds)| *holds);
    held.map(|(flag, _)| flag).collect()
}
