//! Says what it is about a request that a partition could never give.

use slalom_model::{
    Fault, GPU, GPU_PARTS, GresRequest, Job, Megabytes, MemoryRequest, Refusal, Resources,
    Specialization, gpus_in,
};

use crate::cluster::ClusterView;
use crate::explain::counted;
use crate::nodes::NodeState;
use crate::placement::capacity::{Arithmetic, scaled};

fn refuse(cause: String) -> Refusal {
    Fault::NODE_CONFIGURATION.because(cause)
}

/// Names the part of a request that no single node of the partition could meet, if there is one.
pub(super) fn check_one_node(
    cluster: &ClusterView,
    job: &Job,
    partition_index: usize,
) -> Result<(), Refusal> {
    let resources = &job.admitted.resources;
    let name = &cluster.records.partitions[partition_index].name;
    let members = &cluster.partition_nodes[partition_index];
    for required in resources.required_nodes.iter() {
        if let Some(node) = cluster.nodes.find(&required)
            && !members.nodes.contains(node)
        {
            return Err(refuse(format!("{required} is not in partition {name:?}")));
        }
    }
    let nodes = members.by_weight.iter();
    let partition = PartitionHardware {
        name,
        nodes: nodes.map(|node| cluster.nodes.get(*node)).collect(),
        cluster,
    };
    if partition.nodes.is_empty() {
        return Ok(());
    }
    partition.check_cpus_and_memory(resources)?;
    partition.check_shape(resources)?;
    if resources.exceeds_tasks_per_node() && !resources.takes_one_plain_node() {
        return Err(refuse(
            "--ntasks is more than --nodes times --ntasks-per-node".to_owned(),
        ));
    }
    for gres in resources
        .gres_per_node
        .iter()
        .chain(&resources.gres_per_task)
    {
        partition.check_gres_on_one_node(gres)?;
    }
    let mut for_all_tasks = scaled(&resources.gres_per_task, resources.tasks.unwrap_or(1));
    if let (Some(tasks), Some(each)) = (resources.tasks, resources.tasks_per_gpu) {
        let gpus = tasks.div_ceil(each.max(1));
        for_all_tasks.push(GresRequest::new(GPU, None, gpus.into()));
    }
    for gres in resources.gres_per_job.iter().chain(&for_all_tasks) {
        partition.check_gres_in_all(gres)?;
    }
    check_required_gres(cluster, resources)
}

/// Refuses a `--gpus` that the other options contradict, by their type or by having more tasks.
pub(super) fn check_gpu_total(resources: &Resources) -> Result<(), Refusal> {
    let on_each_node = &resources.gres_per_node;
    let is_on_nodes = |total: &GresRequest| {
        let mut same_name = on_each_node.iter().filter(|gres| gres.name == total.name);
        same_name.any(|gres| gres.kind.is_none() || gres.kind == total.kind)
    };
    for total in &resources.gres_per_job {
        let is_typed_gpu = total.name == GPU && total.kind.is_some();
        if is_typed_gpu && gpus_in(on_each_node) > 0 && !is_on_nodes(total) {
            let cause = format!("--gpus asks for {total}, and each node is to have another type");
            return Err(refuse(cause));
        }
    }
    let gpus = gpus_in(&resources.gres_per_job);
    if let (Some(tasks), Some(each), 1..) = (resources.tasks, resources.tasks_per_gpu, gpus)
        && u64::from(tasks) > gpus.saturating_mul(each.into())
    {
        return Err(refuse(
            "--ntasks is more than --gpus times --ntasks-per-gpu".to_owned(),
        ));
    }
    Ok(())
}

/// Each node that the job must have needs the GRES that are counted by node.
fn check_required_gres(cluster: &ClusterView, resources: &Resources) -> Result<(), Refusal> {
    let named = resources.required_nodes.len();
    if resources
        .nodes
        .is_some_and(|nodes| named > nodes.min as usize)
    {
        // The names are then a list to choose from.
        return Ok(());
    }
    for id in cluster
        .nodes
        .find_all(resources.required_nodes.iter())
        .iter()
    {
        let node = cluster.nodes.get(id);
        for gres in &resources.gres_per_node {
            if node.total.count(gres) < gres.count {
                return Err(refuse(format!("{} lacks {gres}", node.node.spec.name)));
            }
        }
    }
    Ok(())
}

struct PartitionHardware<'a> {
    name: &'a str,
    nodes: Vec<&'a NodeState>,
    cluster: &'a ClusterView<'a>,
}

impl PartitionHardware<'_> {
    /// The most that any one node has.
    fn most<T: Ord + Default>(&self, amount: impl Fn(&NodeState) -> T) -> T {
        let amounts = self.nodes.iter().map(|node| amount(node));
        amounts.max().unwrap_or_default()
    }

    fn check_cpus_and_memory(&self, resources: &Resources) -> Result<(), Refusal> {
        let name = self.name;
        let cpus = least_cpus_per_node(resources);
        let most = self.most(|node| node.total.cpus.len());
        if cpus > most {
            let cause = format!(
                "{cpus} CPUs on one node is more than any node in {name:?} has; \
                the largest has {most}"
            );
            return Err(refuse(cause).with_preface("CPU count per node can not be satisfied"));
        }

        let memory = match resources.memory {
            // A default is lowered to what the node has.
            _ if resources.memory_is_default => Megabytes(0),
            Some(MemoryRequest::PerNode(size) | MemoryRequest::PerGpu(size)) => size,
            Some(MemoryRequest::PerCpu(size)) => Megabytes(size.0.saturating_mul(cpus.into())),
            None => Megabytes(0),
        };
        let most = self.most(|node| node.total.memory.0);
        if memory.0 > most {
            let cause = format!(
                "{memory} of memory is more than any node in {name:?} has; the largest has {most}M"
            );
            // Slurm looks only at the size as it was given.
            return Err(match resources.memory {
                Some(MemoryRequest::PerCpu(size)) if size.0 <= most => refuse(cause),
                Some(MemoryRequest::PerGpu(_)) => refuse(cause),
                _ => refuse(cause).with_preface("Memory specification can not be satisfied"),
            });
        }
        Ok(())
    }

    fn check_shape(&self, resources: &Resources) -> Result<(), Refusal> {
        let mut nodes = self.nodes.iter();
        if nodes.any(|node| resources.suits_shape(&node.node.spec.hardware)) {
            return Ok(());
        }
        let name = self.name;
        let cause = format!(
            "no node in {name:?} has that many sockets, cores and threads; `sinfo -o '%N %z'` \
             lists them"
        );
        Err(refuse(cause)
            .with_preface("Socket, core and/or thread specification can not be satisfied"))
    }

    fn check_gres_on_one_node(&self, gres: &GresRequest) -> Result<(), Refusal> {
        let name = self.name;
        let most = self.most(|node| node.total.count(gres));
        if gres.count > most {
            let cause = format!("{gres} is more than any node in {name:?} has; the most is {most}");
            return Err(self.refuse_gres(gres, cause));
        }
        // Shards and MPS shares come from one GPU, unless the site lets them span several.
        if GPU_PARTS.contains(&gres.name.as_str()) && !self.cluster.policy.shards_span_gpus {
            let most = self.most(|node| {
                let gpus = node.node.spec.hardware.gpus();
                gpus.map(|gpu| u64::from(gpu.parts.len())).max()
            });
            if let Some(most) = most
                && (1..gres.count).contains(&most)
            {
                return Err(refuse(format!(
                    "{gres} is more than one GPU in {name:?} has; the most is {most}"
                )));
            }
        }
        Ok(())
    }

    fn check_gres_in_all(&self, gres: &GresRequest) -> Result<(), Refusal> {
        let counts = self.nodes.iter().map(|node| node.total.count(gres));
        let all = counts.fold(0, u64::saturating_add);
        if gres.count > all {
            let name = self.name;
            let cause = format!("{gres} is more than partition {name:?} has, which is {all}");
            return Err(self.refuse_gres(gres, cause));
        }
        Ok(())
    }

    /// A personal cluster has only the GPUs that were found, so it says why there are no more.
    fn refuse_gres(&self, gres: &GresRequest, cause: String) -> Refusal {
        if gres.name == GPU && self.cluster.policy.mode.explains_missing_gpus {
            for status in self.nodes.iter().filter_map(|node| node.node.gpu_status()) {
                if let Some(reason) = status.fault.as_ref().or(status.restriction.as_ref()) {
                    return refuse(format!("{cause}, because {reason}"));
                }
            }
        }
        refuse(cause)
    }
}

/// The CPUs that the request needs on one node, however its tasks are spread.
fn least_cpus_per_node(resources: &Resources) -> u32 {
    // --ntasks-per-node is only an upper bound if it is more than all of --ntasks.
    let tasks = match resources.tasks_per_node {
        _ if resources.overcommit => 1,
        Some(each) if resources.tasks.is_none_or(|tasks| tasks >= each) => each,
        _ => 1,
    };
    let for_tasks = resources.cpus_per_task.unwrap_or(1).saturating_mul(tasks);
    for_tasks.max(resources.min_cpus_per_node.unwrap_or(1))
}

/// The request in a few words: `2 nodes, 8 CPUs, 4G of memory, gpu:2, features amd&ib`.
pub(crate) fn describe(job: &Job) -> String {
    let totals = &job.admitted.totals;
    let resources = &job.admitted.resources;
    let mut parts = vec![
        counted(totals.nodes, "node"),
        counted(totals.cpus, "CPU"),
        format!("{} of memory", totals.memory),
    ];
    parts.extend(totals.gres.iter().map(ToString::to_string));
    if let Some(size) = resources.tmp_disk {
        parts.push(format!("{size} of temporary disk"));
    }
    let layout = [
        (resources.sockets_per_node, "socket", "node"),
        (resources.cores_per_socket, "core", "socket"),
        (resources.threads_per_core, "thread", "core"),
    ];
    for (count, part, whole) in layout {
        if let Some(count) = count {
            parts.push(format!("{} in each {whole}", counted(count, part)));
        }
    }
    match resources.specialization {
        Some(Specialization::Cores(count)) => parts.push(counted(count, "specialized core")),
        Some(Specialization::Threads(count)) => parts.push(counted(count, "specialized thread")),
        None => {}
    }
    if let Some(constraint) = &resources.constraint {
        parts.push(format!("features {constraint}"));
    }
    if !resources.required_nodes.is_empty() {
        parts.push(format!("including {}", resources.required_nodes));
    }
    if !resources.excluded_nodes.is_empty() {
        parts.push(format!("not {}", resources.excluded_nodes));
    }
    parts.join(", ")
}
