//! The `SLURM_*` variables that tell a process about its job, its step and its task.
//!
//! Every process gets [`job_variables`]. Each other function gives what is set on top of those.

use std::collections::BTreeMap;

use super::list::{VariableList, comma_separated, gpu_request, implied_tres_bind, tres_per_task};
use super::{GPU_VARIABLES, Variables};
use crate::{
    EffectiveStepSpec, IndexSet, Job, KeptOption, NodeShare, Resources, Run, Shared, Step, StepId,
    StepKind, hostlist,
};

/// These do not differ between the components of a heterogeneous job.
const SAME_FOR_ALL_COMPONENTS: &[&str] = &[
    "SLURM_CLUSTER_NAME",
    "SLURM_JOB_GID",
    "SLURM_JOB_UID",
    "SLURM_JOB_USER",
    "SLURM_RESTART_COUNT",
    "SLURM_SUBMIT_DIR",
    "SLURM_SUBMIT_HOST",
];

/// As in Slurm, a job with no time limit is shown as ending a year after its start.
const UNLIMITED_SECONDS: i64 = 365 * 86_400;

/// Shell profiles know the interactive step by this number.
const INTERACTIVE_STEP_ID: u32 = u32::MAX - 5;

/// Enough for a usual job, so that its list is allocated once.
const USUAL_VARIABLE_COUNT: usize = 48;

/// Counts as Slurm lists them, with equal neighbours folded: `2(x3),1`.
pub fn fold_counts(counts: impl Iterator<Item = u32>) -> String {
    let counts: Vec<u32> = counts.collect();
    comma_separated(counts.chunk_by(PartialEq::eq).map(|run| match run.len() {
        1 => run[0].to_string(),
        length => format!("{}(x{length})", run[0]),
    }))
}

/// Every vendor's variable, each set to these indexes.
pub fn gpu_variables(devices: &IndexSet) -> Variables {
    GPU_VARIABLES
        .map(|name| (name.to_owned(), comma_separated(devices.iter())))
        .into()
}

/// The variables that are the same on every node and in every step of a job. Where a name comes
/// twice, the later value holds.
pub fn job_variables(job: &Job, cluster_name: &str) -> Variables {
    let request = &job.request;
    let resources = &job.admitted.resources;
    let mut list = VariableList(Vec::with_capacity(USUAL_VARIABLE_COUNT));
    list.set_both(["SLURM_JOB_ID", "SLURM_JOBID"], job.id);
    list.set("SLURM_JOB_NAME", &request.name);
    list.set("SLURM_CLUSTER_NAME", cluster_name);
    list.set("SLURM_JOB_USER", &job.owner.user);
    list.set("SLURM_JOB_UID", job.owner.uid);
    list.set("SLURM_JOB_GID", job.owner.gid);
    list.set("SLURM_SUBMIT_DIR", &request.submit_dir);
    list.set("SLURM_SUBMIT_HOST", &request.submit_host);
    list.set_if_some("SLURM_JOB_ACCOUNT", job.admitted.account.as_ref());
    list.set_if_some("SLURM_JOB_QOS", job.admitted.qos.as_ref());
    list.set_if_some("SLURM_JOB_RESERVATION", job.admitted.reservation.as_ref());
    if job.restart_count() > 0 {
        list.set("SLURM_RESTART_COUNT", job.restart_count());
    }
    if !resources.licenses.is_empty() {
        list.set(
            "SLURM_JOB_LICENSES",
            comma_separated(resources.licenses.iter()),
        );
    }
    list.set_request(resources);
    list.set_memory(job.memory_for_steps());
    let per_task = tres_per_task(resources.cpus_per_task, &resources.gres_per_task);
    list.set_if_some("SLURM_TRES_PER_TASK", per_task);
    if let Some(over_nodes) = resources.distribution {
        list.set_distribution(resources, over_nodes);
    }
    if request.batch().is_some() {
        list.set_sharing(resources.sharing);
    }
    let gpu_binding = request.kept(KeptOption::GpuBind).map(as_tres_bind);
    list.set_if_some(
        "SLURM_TRES_BIND",
        gpu_binding.or_else(|| implied_tres_bind(resources)),
    );
    if let Some(binding) = request.kept(KeptOption::MemoryBind) {
        list.set("SLURM_MEM_BIND_VERBOSE", verbosity_of(binding));
    }
    // `--gres=gpu:2` asks for the same, but does not set the variable.
    if request.kept(KeptOption::GpusPerNode).is_some() {
        list.set_if_some("SLURM_GPUS_PER_NODE", gpu_request(&resources.gres_per_node));
    }
    for option in KeptOption::ALL {
        if let Some(name) = option.variable() {
            list.set_if_some(name, request.kept(*option));
        }
    }
    if let (Some(array), Some(task)) = (&job.array, job.array_task()) {
        list.set("SLURM_ARRAY_JOB_ID", array.id);
        list.set("SLURM_ARRAY_TASK_ID", task);
        list.set("SLURM_ARRAY_TASK_COUNT", array.count);
        list.set("SLURM_ARRAY_TASK_MIN", array.min);
        list.set("SLURM_ARRAY_TASK_MAX", array.max);
        list.set("SLURM_ARRAY_TASK_STEP", array.step);
    }
    if let Some(run) = job.run() {
        set_allocation(&mut list, job, run);
        set_task_counts(&mut list, resources, run);
    }
    list.0
}

/// A value of `--gpu-bind`, as `--tres-bind` takes it.
fn as_tres_bind(gpu_binding: &str) -> String {
    format!("gres/gpu:{gpu_binding}")
}

fn verbosity_of(memory_binding: &str) -> &'static str {
    let is_verbose =
        |word: &str| word.eq_ignore_ascii_case("v") || word.eq_ignore_ascii_case("verbose");
    if memory_binding.split(',').any(is_verbose) {
        "verbose"
    } else {
        "quiet"
    }
}

fn set_allocation(list: &mut VariableList, job: &Job, run: &Run) {
    let allocation = &run.allocation;
    let shares = &allocation.nodes;
    list.set("SLURM_JOB_PARTITION", &allocation.partition);
    list.set_both(
        ["SLURM_JOB_NODELIST", "SLURM_NODELIST"],
        allocation.node_list(),
    );
    list.set_both(["SLURM_JOB_NUM_NODES", "SLURM_NNODES"], shares.len());
    list.set(
        "SLURM_JOB_CPUS_PER_NODE",
        fold_counts(shares.iter().map(NodeShare::usable_cpus)),
    );
    list.set("SLURM_JOB_START_TIME", run.started_at.seconds());
    let end = run
        .limit_reached_at(job.time_limit)
        .unwrap_or(run.started_at.plus_seconds(UNLIMITED_SECONDS));
    list.set("SLURM_JOB_END_TIME", end.seconds());
}

fn set_task_counts(list: &mut VariableList, resources: &Resources, run: &Run) {
    let allocation = &run.allocation;
    let shares = &allocation.nodes;
    if resources.counts_tasks() {
        list.set_both(["SLURM_NTASKS", "SLURM_NPROCS"], allocation.totals().tasks);
        list.set(
            "SLURM_TASKS_PER_NODE",
            fold_counts(shares.iter().map(|share| share.tasks)),
        );
    } else {
        // mpirun takes these as its slots, so they count what would fit.
        let cpus_per_task = resources.cpus_per_task.unwrap_or(1).max(1);
        let slots = shares
            .iter()
            .map(|share| (share.usable_cpus() / cpus_per_task).max(share.tasks));
        list.set("SLURM_TASKS_PER_NODE", fold_counts(slots));
    }
}

/// What every process of a heterogeneous job gets on top of its own component's [`job_variables`].
/// For a step that spans components, the job's nodes are those of all that it spans.
pub fn component_variables(components: &[Shared<Job>], step: Option<&Step>) -> Variables {
    let mut list = VariableList::default();
    let Some(ids) = components.first().and_then(|job| job.components) else {
        return list.0;
    };
    list.set_both(["SLURM_JOB_ID", "SLURM_JOBID"], ids.leader);
    list.set("SLURM_HET_SIZE", ids.count);
    for job in components {
        let offset = job.component().unwrap_or(0);
        for (name, value) in job_variables(job, "") {
            if !SAME_FOR_ALL_COMPONENTS.contains(&name.as_str()) {
                list.set(&format!("{name}_HET_GROUP_{offset}"), value);
            }
        }
    }
    let Some(world) = step.and_then(|step| step.world.as_ref()) else {
        return list.0;
    };
    let spanned = components.iter().filter(|job| {
        world
            .parts
            .iter()
            .any(|(part, _)| part.attempt.job == job.id)
    });
    // Each node is listed once, with the CPUs that all those components have on it.
    let mut names = Vec::new();
    let mut cpus = BTreeMap::new();
    for share in spanned
        .filter_map(|job| job.allocation())
        .flat_map(|allocation| &allocation.nodes)
    {
        if !cpus.contains_key(&share.node) {
            names.push(&share.node);
        }
        *cpus.entry(&share.node).or_insert(0) += share.usable_cpus();
    }
    list.set_both(
        ["SLURM_JOB_NODELIST", "SLURM_NODELIST"],
        hostlist::fold(names.iter().copied()),
    );
    list.set("SLURM_JOB_NUM_NODES", names.len());
    list.set(
        "SLURM_JOB_CPUS_PER_NODE",
        fold_counts(names.iter().map(|name| cpus[name])),
    );
    list.0
}

/// What a batch script gets on top of [`job_variables`].
pub fn batch_variables(job: &Job, share: &NodeShare) -> Variables {
    let mut list = VariableList::default();
    list.set_node(share, 0);
    list.set("SLURM_CPUS_ON_NODE", share.usable_cpus());
    list.set("ENVIRONMENT", "BATCH");
    list.set("SLURM_JOB_SLUID", job.sluid());
    // So that the files of the job's steps are opened as the script's are.
    let append = job.request.batch().and_then(|batch| batch.append);
    list.set_if_some(
        "SLURM_OPEN_MODE",
        append.map(|append| if append { "a" } else { "t" }),
    );
    list.set_if_some("SBATCH_MEM_BIND", job.request.kept(KeptOption::MemoryBind));
    for name in ["SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS"] {
        list.set(name, 0);
    }
    list.0
}

/// What a step's tasks on its node number `index` get on top of [`job_variables`]. With
/// `keep_job_size`, variables that could mean either the job or the step, such as `SLURM_NTASKS`,
/// stay the job's.
pub fn step_variables(job: &Job, step: &Step, index: usize, keep_job_size: bool) -> Variables {
    let mut list = VariableList::default();
    let Some(node) = step.nodes.get(index) else {
        return list.0;
    };
    let hosts = &step.world().hosts;
    let position = hosts
        .iter()
        .position(|(name, _)| *name == node.share.node)
        .unwrap_or(index);
    let tasks_per_node = || hosts.iter().map(|(_, ranks)| ranks.len());
    let tasks = step.world_size();
    list.set_node(&node.share, position);
    list.set("SLURM_CPUS_ON_NODE", node.share.cpus.len());
    list.set_if_some("SLURM_JOB_GPUS", script_gpus(job));
    list.set("SLURM_JOB_GROUP", &job.owner.group);
    list.set("SLURM_JOB_SLUID", job.sluid());
    match step.key.step {
        StepId::Numbered(number) => list.set_both(["SLURM_STEP_ID", "SLURM_STEPID"], number),
        StepId::Interactive => {
            list.set_both(["SLURM_STEP_ID", "SLURM_STEPID"], INTERACTIVE_STEP_ID)
        }
        _ => {}
    }
    if let Some(spec) = &step.spec {
        list.set_request(&spec.resources);
        list.set_memory(spec.resources.memory);
        list.set_if_some("SLURM_GPUS_PER_NODE", spec.kept(KeptOption::GpusPerNode));
        let gpu_binding = spec.kept(KeptOption::GpuBind);
        list.set_if_some("SLURM_GPU_BIND", gpu_binding);
        list.set_if_some("SLURM_TRES_BIND", gpu_binding.map(as_tres_bind));
        list.set_if_some("SLURM_TRES_BIND", spec.kept(KeptOption::TresBind));
        let gres_per_task = EffectiveStepSpec::new(spec, job).gres_per_task();
        let cpus_per_task = spec
            .resources
            .cpus_per_task
            .or(job.admitted.resources.cpus_per_task);
        list.set_if_some(
            "SLURM_TRES_PER_TASK",
            tres_per_task(cpus_per_task, gres_per_task),
        );
        if spec.kind == StepKind::Tasks {
            list.set_distribution(&spec.resources, step.distribution);
        }
    }
    list.set(
        "SLURM_STEP_NODELIST",
        hostlist::fold(hosts.iter().map(|(name, _)| name)),
    );
    list.set("SLURM_STEP_NUM_NODES", hosts.len());
    list.set("SLURM_STEP_NUM_TASKS", tasks);
    list.set("SLURM_STEP_TASKS_PER_NODE", fold_counts(tasks_per_node()));
    list.set("SLURM_GTIDS", comma_separated(hosts[position].1.iter()));
    if !keep_job_size {
        list.set_both(["SLURM_NTASKS", "SLURM_NPROCS"], tasks);
        list.set("SLURM_NNODES", hosts.len());
        list.set("SLURM_TASKS_PER_NODE", fold_counts(tasks_per_node()));
    }
    list.0
}

/// `SLURM_JOB_GPUS` as a batch script has it. In Slurm the script's tasks inherit it.
fn script_gpus(job: &Job) -> Option<String> {
    job.request.batch()?;
    let gpus = job.allocation()?.nodes.first()?.gpus();
    (!gpus.is_empty()).then(|| comma_separated(gpus.iter()))
}

/// The variables that differ between the tasks on one node.
pub fn task_variables(rank: u32, local_index: usize) -> Variables {
    vec![
        ("SLURM_PROCID".into(), rank.to_string()),
        ("SLURM_LOCALID".into(), local_index.to_string()),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_neighbours_are_folded() {
        assert_eq!(fold_counts([2, 2, 2, 1, 2].into_iter()), "2(x3),1,2");
    }
}
