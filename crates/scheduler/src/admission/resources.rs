//! Checks the names and counts among the resources that a job asks for, and fills in its memory.

use slalom_model::{
    Constraint, Fault, GPU, JobRequest, KeptOption, Megabytes, MemoryRequest, Partition, Refusal,
    Resources, Shared, Sharing, gpus_in,
};

use crate::cluster::ClusterView;

pub(super) fn check_names_and_counts(
    cluster: &ClusterView,
    resources: &Resources,
) -> Result<(), Refusal> {
    for name in resources
        .required_nodes
        .iter()
        .chain(resources.excluded_nodes.iter())
    {
        if cluster.nodes.find(&name).is_none() {
            let cause = format!("there is no node called {name:?}; `sinfo -N` lists them");
            return Err(Fault::INVALID_NODE.because(cause));
        }
    }
    for (constraint, fault) in [
        (&resources.constraint, Fault::INVALID_FEATURE),
        (&resources.prefer, Fault::INVALID_PREFERENCE),
    ] {
        let mut names = constraint.iter().flat_map(Constraint::features);
        if let Some(name) = names.find(|name| !cluster.nodes.has_feature(name)) {
            let cause = format!("no node has the feature {name:?}; `sinfo -o '%N %f'` lists them");
            return Err(fault.because(cause));
        }
    }
    let choices = resources.license_choices.as_deref().unwrap_or_default();
    if choices.len() > cluster.records.licenses().len() {
        return Err(
            Fault::INVALID_LICENSE.because("the cluster does not have that many to choose from")
        );
    }
    for wanted in choices.chunks(1).chain([&resources.licenses[..]]) {
        if let Some((name, total)) = cluster.records.lacking_license(wanted) {
            let cause = format!("the cluster has {total} licenses called {name:?}");
            return Err(Fault::INVALID_LICENSE.because(cause));
        }
    }
    for gres in resources.all_gres() {
        if gres.name != GPU && !cluster.policy.gres_types.contains(&gres.name) {
            let cause = format!("{:?} is not one of this cluster's GresTypes", gres.name);
            return Err(Fault::INVALID_GRES.because(cause));
        }
    }

    let counts = [
        resources.tasks,
        resources.tasks_per_node,
        resources.cpus_per_task,
    ];
    if counts.contains(&Some(0)) {
        return Err(Fault::BAD_TASK_COUNT.because("a count of tasks or CPUs cannot be 0"));
    }
    if let Some(range) = resources.nodes
        && (range.min > range.max || range.max == 0)
    {
        return Err(Fault::INVALID_NODE_COUNT.into());
    }
    check_tasks_reach_gpus(resources)
}

/// `--gpus` with `--gpus-per-node` gives a count of nodes, and each of those must run a task.
fn check_tasks_reach_gpus(resources: &Resources) -> Result<(), Refusal> {
    let nodes = gpus_in(&resources.gres_per_job).checked_div(gpus_in(&resources.gres_per_node));
    if let (Some(nodes), Some(tasks)) = (nodes, resources.tasks)
        && nodes > u64::from(tasks)
    {
        let cause = format!("the GPUs are on {nodes} nodes, so the job needs that many tasks");
        return Err(Fault::BAD_TASK_COUNT.because(cause));
    }
    Ok(())
}

/// `--batch` chooses among the nodes that `--constraint` or `--prefer` brings.
pub(super) fn check_batch_features(request: &JobRequest) -> Result<(), Refusal> {
    let Some(text) = request.kept(KeptOption::BatchFeatures) else {
        return Ok(());
    };
    let resources = &request.resources;
    let constraints = resources.constraint.iter().chain(&resources.prefer);
    let named = Vec::from_iter(
        constraints
            .flat_map(Constraint::features)
            .map(str::to_owned),
    );
    match text.parse::<Constraint>() {
        Ok(wanted) if wanted.is_met_by(&named) => Ok(()),
        Ok(_) => {
            Err(Fault::INVALID_BATCH_FEATURES.because("name its features in --constraint too"))
        }
        Err(cause) => Err(Fault::INVALID_BATCH_FEATURES.because(cause.to_string())),
    }
}

/// The resources that were asked for, as the site's settings amend them: with the default memory if
/// they name none, the CPUs that their memory needs under MaxMemPerCPU, and whole nodes for
/// `--core-spec`.
pub(super) fn amended(
    cluster: &ClusterView,
    asked: &Resources,
    partition: &Partition,
) -> Shared<Resources> {
    let mut resources = asked.clone();
    if asked.memory.is_none() {
        resources.memory = default_memory(cluster, asked, partition);
    }
    resources.memory_is_default = resources.memory != asked.memory;
    if !cluster.policy.jobs_may_specialize_cores {
        resources.specialization = None;
    }
    if resources.specialization.is_some() {
        resources.sharing = Sharing::Exclusive;
    }
    if let Some(switches) = &mut resources.switches {
        let longest = cluster.policy.max_switch_wait_seconds;
        switches.wait_seconds = Some(switches.wait_seconds.unwrap_or(longest).min(longest));
    }
    let most = partition.max_memory.or(cluster.policy.max_memory);
    if let Some(MemoryRequest::PerCpu(most_per_cpu @ Megabytes(1..))) = most {
        add_cpus_for_memory(&mut resources, most_per_cpu);
    }
    resources.into()
}

fn default_memory(
    cluster: &ClusterView,
    asked: &Resources,
    partition: &Partition,
) -> Option<MemoryRequest> {
    let policy = cluster.policy;
    let per_gpu = partition.default_memory_per_gpu;
    if let Some(per_gpu) = per_gpu.or(policy.default_memory_per_gpu)
        && asked.all_gres().any(|gres| gres.name == GPU)
    {
        return Some(MemoryRequest::PerGpu(per_gpu));
    }
    if let Some(configured) = partition.default_memory.or(policy.default_memory) {
        return Some(configured);
    }
    if !policy.mode.shares_memory_by_cpu {
        return None;
    }
    // A personal cluster gives each CPU an equal share of its one node.
    let total = &cluster.nodes.all().next()?.total;
    let cpus = u64::from(total.cpus.len().max(1));
    Some(MemoryRequest::PerCpu(Megabytes(total.memory.0 / cpus)))
}

/// As in Slurm, a job that wants more memory than MaxMemPerCPU is given more CPUs.
fn add_cpus_for_memory(resources: &mut Resources, most_per_cpu: Megabytes) {
    let cpus_for =
        |size: Megabytes| u32::try_from(size.0.div_ceil(most_per_cpu.0)).unwrap_or(u32::MAX);
    match resources.memory {
        Some(MemoryRequest::PerCpu(size)) if size > most_per_cpu => {
            let factor = cpus_for(size);
            let cpus_per_task = resources.cpus_per_task.unwrap_or(1);
            let per_cpu = Megabytes(size.0.div_ceil(factor.into()));
            resources.cpus_per_task = Some(cpus_per_task.saturating_mul(factor));
            resources.memory = Some(MemoryRequest::PerCpu(per_cpu));
        }
        Some(MemoryRequest::PerNode(size)) if size > most_per_cpu => {
            resources.min_cpus_per_node = resources.min_cpus_per_node.max(Some(cpus_for(size)));
        }
        _ => {}
    }
}
