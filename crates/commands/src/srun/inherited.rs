//! What a step takes from its job's variables: how many tasks, on how many nodes, with how many
//! CPUs each.
//!
//! Slurm's srun reads `SLURM_NTASKS` and its like as if they had been typed. So `srun -N1` runs all
//! the job's tasks on one node, and from outside the job srun runs one task on each node. Here a
//! variable's presence says that the count is inherited, and the job's record gives its value.

use std::env::{var, var_os};

use slalom_console::{Failure, output};
use slalom_model::{Distribution, Job, NodeRange, Resources};

/// The counts of a job for which srun has the variables.
#[derive(Default)]
struct JobCounts {
    nodes: Option<u32>,
    tasks: Option<u32>,
    tasks_per_node: Option<u32>,
    most_tasks_on_a_node: Option<u32>,
    cpus_per_task: Option<u32>,
}

impl JobCounts {
    fn of(job: &Job) -> Self {
        let is_inside = var("SLURM_JOB_ID").is_ok_and(|id| id == job.id.to_string());
        let Some(allocation) = job.allocation().filter(|_| is_inside) else {
            return Self::default();
        };
        let totals = allocation.totals();
        let resources = &job.admitted.resources;
        let tasks = resources.counts_tasks().then_some(totals.tasks);
        let if_set = |name, count: Option<u32>| var_os(name).and(count);
        Self {
            nodes: if_set("SLURM_JOB_NUM_NODES", Some(totals.nodes)),
            tasks: if_set("SLURM_NTASKS", tasks).or(if_set("SLURM_NPROCS", tasks)),
            tasks_per_node: if_set("SLURM_NTASKS_PER_NODE", resources.tasks_per_node),
            most_tasks_on_a_node: allocation.nodes.iter().map(|share| share.tasks).max(),
            cpus_per_task: if_set("SLURM_CPUS_PER_TASK", resources.cpus_per_task),
        }
    }
}

/// Fills in what `step` leaves open, and warns of counts that cannot hold together.
pub fn complete(step: &mut Resources, job: &Job, is_quiet: bool) {
    let of_job = JobCounts::of(job);
    if let (Some(asked), Some(allocated)) = (step.cpus_per_task, of_job.cpus_per_task)
        && asked > allocated
        && !is_quiet
    {
        output::say(format_args!(
            "Job step's --cpus-per-task value exceeds that of job ({asked} > {allocated}). Job \
             step may never run."
        ));
    }
    if step.cpus_per_gpu.is_none() {
        step.cpus_per_task = step.cpus_per_task.or(of_job.cpus_per_task);
    }
    take_distribution(step, job, &of_job);
    if step.distribution == Some(Distribution::Arbitrary) {
        return;
    }
    let counts_tasks = step.tasks.is_some() || step.gpus_give_tasks();
    let has_typed_nodes = step.nodes.is_some();
    if !counts_tasks {
        step.tasks = of_job.tasks;
    }
    fit_nodes_to_tasks(step, &of_job);
    // Nodes that were typed, with a count for each, come before the job's count of tasks.
    if !counts_tasks && (has_typed_nodes || step.tasks.is_none()) {
        step.tasks_per_node = step.tasks_per_node.or(of_job.tasks_per_node);
        if step.tasks_per_node.is_some() {
            step.tasks = None;
        }
    }
    fit_tasks_per_node(step, &of_job);
    // All the job's tasks on all its nodes run where the job has them.
    let is_whole_job = !counts_tasks && !has_typed_nodes && step.tasks.is_some();
    if is_whole_job && step.tasks_per_node < of_job.most_tasks_on_a_node {
        step.tasks_per_node = None;
    }
    if !std::mem::take(&mut step.gres_per_socket).is_empty() {
        output::say(
            "warning: Ignoring --gpus-per-socket because it can only be specified at job \
             allocation time, not during step allocation.",
        );
    }
}

/// Refuses a step whose `--exclude` leaves it too few of the job's nodes.
pub fn check_excluded(step: &Resources, job: &Job) -> Result<(), Failure> {
    let (Some(allocation), false) = (job.allocation(), step.excluded_nodes.is_empty()) else {
        return Ok(());
    };
    let excluded = step.excluded_nodes.to_set();
    let shares = allocation.nodes.iter();
    let left = shares
        .filter(|share| !excluded.contains(&share.node))
        .count();
    if left == 0 {
        return Err(Failure::error("Hostlist is empty!  Can't run job.")
            .hint("--exclude names all the job's nodes"));
    }
    match step.nodes {
        Some(NodeRange { min, .. }) if min as usize > left => {
            let command = output::name();
            Err(
                Failure::error(format_args!("Only allocated {left} nodes asked for {min}")).then(
                    format_args!("{command}: error: Are required nodes explicitly excluded?"),
                ),
            )
        }
        _ => Ok(()),
    }
}

/// A job's arbitrary distribution holds for a step that says nothing of its own tasks or nodes.
fn take_distribution(step: &mut Resources, job: &Job, of_job: &JobCounts) {
    let resources = &job.admitted.resources;
    if step.distribution.is_some() {
        return;
    }
    if resources.distribution == Some(Distribution::Arbitrary) {
        let is_whole_job = of_job.tasks.is_some()
            && !step.counts_tasks()
            && step.nodes.is_none()
            && step.required_nodes.is_empty()
            && step.excluded_nodes.is_empty();
        if !is_whole_job {
            return;
        }
        step.required_nodes.clone_from(&resources.required_nodes);
    }
    step.take_distribution_from(resources);
}

/// A step has no more nodes than tasks. Without `--nodes` it has the job's, of which `--nodelist`
/// only names some.
fn fit_nodes_to_tasks(step: &mut Resources, of_job: &JobCounts) {
    let packs = step.packs_nodes == Some(true);
    let inherited = of_job.nodes.filter(|_| !packs);
    let least = step.nodes.map(|nodes| nodes.min).or(inherited);
    if let (Some(tasks), Some(least)) = (step.tasks, least)
        && tasks < least
    {
        output::say(format_args!(
            "warning: can't run {tasks} processes on {least} nodes, setting nnodes to {tasks}"
        ));
    }
    if step.nodes.is_none() && !step.required_nodes.is_empty() && step.excluded_nodes.is_empty() {
        step.nodes = inherited.map(|count| NodeRange {
            min: count,
            max: count,
        });
    }
    if let (Some(tasks), Some(nodes)) = (step.tasks, &mut step.nodes) {
        nodes.min = nodes.min.min(tasks);
        nodes.max = nodes.max.min(tasks);
    }
}

/// `--ntasks-per-node` gives way if the nodes would then hold too few tasks.
fn fit_tasks_per_node(step: &mut Resources, of_job: &JobCounts) {
    let per_node = step.tasks_per_node.or(of_job.tasks_per_node);
    if let (Some(tasks), Some(each), None) = (step.tasks, per_node, step.nodes)
        && step.packs_nodes == Some(true)
        && tasks > each
    {
        output::say(format_args!(
            "warning: can't honor --ntasks-per-node set to {each} which doesn't match the \
             requested tasks {tasks} and -mpack, which forces min number of nodes to 1"
        ));
        step.tasks_per_node = None;
        return;
    }
    let most_nodes = step.nodes.map(|nodes| nodes.max).or(of_job.nodes);
    if let (Some(tasks), Some(each), Some(nodes)) = (step.tasks, per_node, most_nodes)
        && tasks > nodes.saturating_mul(each)
    {
        output::say(format_args!(
            "warning: can't honor --ntasks-per-node set to {each} which doesn't match the \
             requested tasks {tasks} with the maximum number of requested nodes {nodes}. Ignoring \
             --ntasks-per-node."
        ));
        step.tasks_per_node = None;
    }
}
