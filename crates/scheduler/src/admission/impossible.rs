//! Says what it is about a request that the cluster could never give.

use slalom_model::{Fault, GPU, GPU_PARTS, GresRequest, Job, Megabytes, MemoryRequest, Refusal};

use crate::Scheduler;
use crate::placement::capacity::Arithmetic;

impl Scheduler {
    /// Names the part of a request that no single node of the partition could meet.
    pub(super) fn check_one_node(&self, job: &Job, index: usize) -> Result<(), Refusal> {
        let (resources, name, nodes) = (
            &job.admitted().resources,
            &self.view.partitions[index].name,
            self.nodes_of(index),
        );
        let refuse = |cause: String| Fault::NODE_CONFIGURATION.because(cause);
        let outside = |node: &&String| {
            self.inventory
                .find(node)
                .is_some_and(|at| !self.reaches[index].nodes.contains(at as u32))
        };
        if let Some(node) = resources.required_nodes.iter().find(outside) {
            return Err(refuse(format!("{node} is not in partition {name:?}")));
        }
        let Some(most_cpus) = nodes.clone().map(|slot| slot.total.cpus.len()).max() else {
            return Ok(());
        };
        let each = resources.cpus_per_task.unwrap_or(1);
        let tasks = resources
            .tasks_per_node
            .filter(|_| !resources.overcommit && resources.tasks.is_none())
            .unwrap_or(1);
        let cpus = each
            .saturating_mul(tasks)
            .max(resources.min_cpus_per_node.unwrap_or(1));
        if cpus > most_cpus {
            let cause = format!(
                "{cpus} CPUs on one node is more than any node in {name:?} has; the largest has {most_cpus}"
            );
            return Err(refuse(cause).prefaced("CPU count per node can not be satisfied"));
        }
        let most_memory = nodes
            .clone()
            .map(|slot| slot.total.memory)
            .max()
            .unwrap_or_default();
        let memory = match resources.memory.filter(|_| !resources.memory_is_default) {
            Some(MemoryRequest::PerNode(size) | MemoryRequest::PerGpu(size)) => size,
            Some(MemoryRequest::PerCpu(size)) => Megabytes(size.0.saturating_mul(cpus.into())),
            None => Megabytes(0),
        };
        if memory > most_memory {
            let cause = format!(
                "{memory} of memory is more than any node in {name:?} has; the largest has {}M",
                most_memory.0
            );
            return Err(refuse(cause).prefaced("Memory specification can not be satisfied"));
        }
        // A personal cluster has only the GPUs that were found, so it says why there are no more.
        let refuse_gres = |gres: &GresRequest, cause: String| {
            let mut statuses = nodes.clone().filter_map(|slot| slot.node.gpu_status());
            match statuses.find_map(|status| status.fault.as_ref().or(status.restriction.as_ref()))
            {
                Some(reason) if gres.name == GPU && self.policy.lenient => {
                    refuse(format!("{cause}, because {reason}"))
                }
                _ => refuse(cause),
            }
        };
        for gres in resources
            .gres_per_node
            .iter()
            .chain(&resources.gres_per_task)
        {
            let most = nodes
                .clone()
                .map(|slot| slot.total.count(gres))
                .max()
                .unwrap_or(0);
            if gres.count > most {
                return Err(refuse_gres(
                    gres,
                    format!("{gres} is more than any node in {name:?} has; the most is {most}"),
                ));
            }
            let gpus = nodes
                .clone()
                .flat_map(|slot| slot.node.spec.hardware.gpus());
            let on_one = gpus
                .map(|gpu| u64::from(gpu.parts.len()))
                .max()
                .unwrap_or(0);
            if GPU_PARTS.contains(&gres.name.as_str())
                && !self.policy.shards_span_gpus
                && (1..gres.count).contains(&on_one)
            {
                return Err(refuse(format!(
                    "{gres} is more than one GPU in {name:?} has; the most is {on_one}"
                )));
            }
        }
        for gres in &resources.gres_per_job {
            let all: u64 = nodes
                .clone()
                .fold(0, |sum, slot| sum.saturating_add(slot.total.count(gres)));
            if gres.count > all {
                return Err(refuse_gres(
                    gres,
                    format!("{gres} is more than partition {name:?} has, which is {all}"),
                ));
            }
        }
        Ok(())
    }
}

/// The request in a few words: `2 nodes, 8 CPUs, 4G of memory, gpu:2, features amd&ib`.
pub(crate) fn describe(job: &Job) -> String {
    let (totals, resources) = (&job.requested, &job.admitted().resources);
    let mut parts = vec![
        crate::explain::counted(totals.nodes, "node"),
        crate::explain::counted(totals.cpus, "CPU"),
    ];
    parts.push(format!("{} of memory", totals.memory));
    parts.extend(totals.gres.iter().map(ToString::to_string));
    parts.extend(
        resources
            .tmp_disk
            .map(|size| format!("{size} of temporary disk")),
    );
    let shape = [
        (resources.sockets_per_node, "socket", "node"),
        (resources.cores_per_socket, "core", "socket"),
        (resources.threads_per_core, "thread", "core"),
    ];
    for (count, part, whole) in shape {
        parts.extend(
            count.map(|count| format!("{} in each {whole}", crate::explain::counted(count, part))),
        );
    }
    parts.extend(
        resources
            .constraint
            .iter()
            .map(|constraint| format!("features {constraint}")),
    );
    for (label, nodes) in [
        ("including", &resources.required_nodes),
        ("not", &resources.excluded_nodes),
    ] {
        parts.extend(
            (!nodes.is_empty()).then(|| format!("{label} {}", slalom_model::hostlist::fold(nodes))),
        );
    }
    parts.join(", ")
}
