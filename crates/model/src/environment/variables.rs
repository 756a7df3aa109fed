//! The variables by which a job's processes learn about their job, their step and their place in it.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::{GPU_VARIABLES, Variables};
use crate::{
    Distribution, GPU, GresRequest, IndexSet, Job, KeptOption, MemoryRequest, NodeShare, Resources,
    Shared, Step, StepId, hostlist,
};

/// These do not differ between the components of a heterogeneous job.
#[rustfmt::skip]
const COMMON: &[&str] = &[
    "SLURM_CLUSTER_NAME", "SLURM_JOB_GID", "SLURM_JOB_UID", "SLURM_JOB_USER", "SLURM_RESTART_COUNT",
    "SLURM_SUBMIT_DIR", "SLURM_SUBMIT_HOST",
];

#[derive(Default)]
struct List(Variables);

impl List {
    fn set(&mut self, name: &str, value: impl Display) {
        self.0.push((name.to_owned(), value.to_string()));
    }

    /// Under today's name and the older one.
    fn both(&mut self, names: [&str; 2], value: impl Display) {
        names.iter().for_each(|name| self.set(name, &value));
    }

    fn maybe(&mut self, name: &str, value: Option<impl Display>) {
        value.into_iter().for_each(|value| self.set(name, value));
    }

    fn request(&mut self, resources: &Resources) {
        self.maybe("SLURM_NTASKS_PER_NODE", resources.tasks_per_node);
        self.maybe("SLURM_NTASKS_PER_SOCKET", resources.tasks_per_socket);
        self.maybe("SLURM_NTASKS_PER_CORE", resources.tasks_per_core);
        self.maybe("SLURM_NTASKS_PER_GPU", resources.tasks_per_gpu);
        self.maybe("SLURM_CPUS_PER_TASK", resources.cpus_per_task);
        self.maybe("SLURM_CPUS_PER_GPU", resources.cpus_per_gpu);
        self.maybe("SLURM_THREADS_PER_CORE", resources.threads_per_core);
        self.maybe("SLURM_OVERCOMMIT", resources.overcommit.then_some(1));
        self.maybe("SLURM_GPUS", gpu_request(&resources.gres_per_job));
        self.maybe(
            "SLURM_GPUS_PER_SOCKET",
            gpu_request(&resources.gres_per_socket),
        );
        self.maybe("SLURM_GPUS_PER_TASK", gpu_request(&resources.gres_per_task));
        let per_task = resources.gres_per_task.iter().map(|gres| match &gres.kind {
            Some(kind) => format!("gres/{}:{kind}={}", gres.name, gres.count),
            None => format!("gres/{}={}", gres.name, gres.count),
        });
        let per_task = joined(
            resources
                .cpus_per_task
                .map(|cpus| format!("cpu={cpus}"))
                .into_iter()
                .chain(per_task),
        );
        self.maybe(
            "SLURM_TRES_PER_TASK",
            Some(per_task).filter(|text| !text.is_empty()),
        );
        match resources.memory {
            Some(MemoryRequest::PerNode(size)) if size.0 > 0 => {
                self.set("SLURM_MEM_PER_NODE", size.0)
            }
            Some(MemoryRequest::PerCpu(size)) if size.0 > 0 => {
                self.set("SLURM_MEM_PER_CPU", size.0)
            }
            Some(MemoryRequest::PerGpu(size)) if size.0 > 0 => {
                self.set("SLURM_MEM_PER_GPU", size.0)
            }
            _ => {}
        }
        if let Some(distribution) = resources.distribution {
            let name = match distribution {
                Distribution::Block => "block",
                Distribution::Cyclic => "cyclic",
                Distribution::Arbitrary => "arbitrary",
                Distribution::Plane(size) => {
                    self.set("SLURM_DIST_PLANESIZE", size);
                    "plane"
                }
            };
            self.set("SLURM_DISTRIBUTION", name);
        }
    }

    fn node(&mut self, share: &NodeShare, index: usize) {
        self.set("SLURMD_NODENAME", &share.node);
        self.set("SLURM_NODEID", index);
        self.set("SLURM_CPUS_ON_NODE", share.cpus.len());
        let above = share
            .switches
            .as_ref()
            .map(|path| format!("{path}."))
            .unwrap_or_default();
        self.set("SLURM_TOPOLOGY_ADDR", format!("{above}{}", share.node));
        self.set(
            "SLURM_TOPOLOGY_ADDR_PATTERN",
            "switch.".repeat(above.matches('.').count()) + "node",
        );
        self.maybe(
            "SLURM_GPUS_ON_NODE",
            Some(share.gpus().len()).filter(|count| *count > 0),
        );
    }
}

fn joined(items: impl Iterator<Item = impl Display>) -> String {
    items
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(",")
}

/// `2(x3),1`.
pub fn repeats(counts: impl Iterator<Item = u32>) -> String {
    let counts: Vec<u32> = counts.collect();
    joined(counts.chunk_by(PartialEq::eq).map(|run| match run.len() {
        1 => run[0].to_string(),
        length => format!("{}(x{length})", run[0]),
    }))
}

/// As `--gpus` takes it.
fn gpu_request(requests: &[GresRequest]) -> Option<String> {
    let gpus = requests
        .iter()
        .filter(|gres| gres.name == GPU)
        .map(|gres| match &gres.kind {
            Some(kind) => format!("{kind}:{}", gres.count),
            None => gres.count.to_string(),
        });
    Some(joined(gpus)).filter(|text| !text.is_empty())
}

pub fn gpu_variables(devices: &IndexSet) -> Variables {
    GPU_VARIABLES
        .map(|name| (name.to_owned(), joined(devices.iter())))
        .into()
}

/// What is the same on every node and in every step of a running job. Where a name comes twice the later one holds.
pub fn job_variables(job: &Job, cluster_name: &str) -> Variables {
    let (mut list, spec, resources) = (
        List(Vec::with_capacity(48)),
        &job.spec,
        &job.admitted.resources,
    );
    list.both(["SLURM_JOB_ID", "SLURM_JOBID"], job.id);
    list.set("SLURM_JOB_NAME", &spec.name);
    list.set("SLURM_CLUSTER_NAME", cluster_name);
    list.set("SLURM_JOB_USER", &job.owner.user);
    list.set("SLURM_JOB_UID", job.owner.uid);
    list.set("SLURM_JOB_GID", job.owner.gid);
    list.set("SLURM_SUBMIT_DIR", &spec.submit_dir);
    list.set("SLURM_SUBMIT_HOST", &spec.submit_host);
    list.maybe("SLURM_JOB_ACCOUNT", job.admitted.account.as_ref());
    list.maybe("SLURM_JOB_QOS", job.admitted.qos.as_ref());
    list.maybe("SLURM_JOB_RESERVATION", job.admitted.reservation.as_ref());
    list.maybe(
        "SLURM_RESTART_COUNT",
        Some(job.attempt).filter(|count| *count > 0),
    );
    if !resources.licenses.is_empty() {
        list.set("SLURM_JOB_LICENSES", joined(resources.licenses.iter()));
    }
    list.request(resources);
    // `--gres=gpu:2` asks for the same, but does not set the variable.
    if spec.kept(KeptOption::GpusPerNode).is_some() {
        list.maybe("SLURM_GPUS_PER_NODE", gpu_request(&resources.gres_per_node));
    }
    for option in KeptOption::ALL {
        if let Some(name) = option.variable() {
            list.maybe(name, spec.kept(*option));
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
    let Some(run) = job.run() else { return list.0 };
    let (allocation, shares) = (&run.allocation, &run.allocation.nodes);
    list.set("SLURM_JOB_PARTITION", &allocation.partition);
    list.both(
        ["SLURM_JOB_NODELIST", "SLURM_NODELIST"],
        allocation.node_list(),
    );
    list.both(["SLURM_JOB_NUM_NODES", "SLURM_NNODES"], shares.len());
    list.set(
        "SLURM_JOB_CPUS_PER_NODE",
        repeats(shares.iter().map(|share| share.cpus.len())),
    );
    list.set("SLURM_JOB_START_TIME", run.started_at.seconds());
    // Slurm, too, shows a job without a limit as ending in a year.
    let end = run
        .limit_reached_at(job.time_limit)
        .unwrap_or(run.started_at.plus_seconds(365 * 86_400));
    list.set("SLURM_JOB_END_TIME", end.seconds());
    if resources
        .tasks
        .or(resources.tasks_per_node)
        .or(resources.tasks_per_gpu)
        .is_some()
    {
        list.both(["SLURM_NTASKS", "SLURM_NPROCS"], allocation.totals().tasks);
        list.set(
            "SLURM_TASKS_PER_NODE",
            repeats(shares.iter().map(|share| share.tasks)),
        );
    } else {
        // mpirun takes these as its slots, so they count what would fit.
        let cpus_per_task = resources.cpus_per_task.unwrap_or(1).max(1);
        let slots = shares
            .iter()
            .map(|share| (share.cpus.len() / cpus_per_task).max(share.tasks));
        list.set("SLURM_TASKS_PER_NODE", repeats(slots));
    }
    list.0
}

/// What every process of a heterogeneous job gets on top of its own component's [`job_variables`]. For the tasks of a
/// step that spans components, the job's nodes are those of all these.
pub fn component_variables(components: &[Shared<Job>], step: Option<&Step>) -> Variables {
    let mut list = List::default();
    let Some(all) = components.first().and_then(|job| job.components) else {
        return list.0;
    };
    list.both(["SLURM_JOB_ID", "SLURM_JOBID"], all.leader);
    list.set("SLURM_HET_SIZE", all.count);
    for job in components {
        let offset = job.component().unwrap_or(0);
        let own = job_variables(job, "")
            .into_iter()
            .filter(|(name, _)| !COMMON.contains(&name.as_str()));
        own.for_each(|(name, value)| list.set(&format!("{name}_HET_GROUP_{offset}"), value));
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
    let (mut names, mut cpus) = (Vec::new(), BTreeMap::new());
    for share in spanned
        .filter_map(|job| job.allocation())
        .flat_map(|allocation| &allocation.nodes)
    {
        names.extend((!cpus.contains_key(&share.node)).then_some(&share.node));
        *cpus.entry(&share.node).or_insert(0) += share.cpus.len();
    }
    list.both(
        ["SLURM_JOB_NODELIST", "SLURM_NODELIST"],
        hostlist::fold(names.iter().copied()),
    );
    list.set("SLURM_JOB_NUM_NODES", names.len());
    list.set(
        "SLURM_JOB_CPUS_PER_NODE",
        repeats(names.iter().map(|name| cpus[name])),
    );
    list.0
}

/// What a batch script gets on top of [`job_variables`].
pub fn batch_variables(job: &Job, share: &NodeShare) -> Variables {
    let mut list = List::default();
    list.node(share, 0);
    list.set("ENVIRONMENT", "BATCH");
    // So that the files of the job's steps are opened as the script's are.
    let append = job.spec.batch().and_then(|batch| batch.append);
    list.maybe(
        "SLURM_OPEN_MODE",
        append.map(|append| if append { "a" } else { "t" }),
    );
    list.maybe("SBATCH_MEM_BIND", job.spec.kept(KeptOption::MemoryBind));
    ["SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS"]
        .iter()
        .for_each(|name| list.set(name, 0));
    list.0
}

/// What a step's tasks on its node number `index` get on top of [`job_variables`]. With `keep_job_size`, the
/// variables that could mean either job or step stay the job's.
pub fn step_variables(step: &Step, index: usize, keep_job_size: bool) -> Variables {
    let mut list = List::default();
    let Some(node) = step.nodes.get(index) else {
        return list.0;
    };
    let hosts = &step.world().hosts;
    let position = hosts
        .iter()
        .position(|(name, _)| *name == node.share.node)
        .unwrap_or(index);
    let (counts, tasks) = (
        || hosts.iter().map(|(_, ranks)| ranks.len()),
        step.world_size(),
    );
    list.node(&node.share, position);
    match step.key.step {
        StepId::Numbered(number) => list.both(["SLURM_STEP_ID", "SLURM_STEPID"], number),
        // Shell profiles know the interactive step by this number.
        StepId::Interactive => list.both(["SLURM_STEP_ID", "SLURM_STEPID"], u32::MAX - 5),
        _ => {}
    }
    step.spec
        .iter()
        .for_each(|spec| list.request(&spec.resources));
    list.set(
        "SLURM_STEP_NODELIST",
        hostlist::fold(hosts.iter().map(|(name, _)| name)),
    );
    list.set("SLURM_STEP_NUM_NODES", hosts.len());
    list.set("SLURM_STEP_NUM_TASKS", tasks);
    list.set("SLURM_STEP_TASKS_PER_NODE", repeats(counts()));
    list.set("SLURM_GTIDS", joined(hosts[position].1.iter()));
    if !keep_job_size {
        list.both(["SLURM_NTASKS", "SLURM_NPROCS"], tasks);
        list.set("SLURM_NNODES", hosts.len());
        list.set("SLURM_TASKS_PER_NODE", repeats(counts()));
    }
    list.0
}

/// What tells one task from its neighbours.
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
        assert_eq!(repeats([2, 2, 2, 1, 2].into_iter()), "2(x3),1,2");
    }
}
