//! Builds a list of variables, with those that describe a request and a node. Jobs and steps both
//! have these.

use std::fmt::Display;

use super::Variables;
use crate::{
    Distribution, GPU, GresRequest, MemoryRequest, NodeShare, Resources, Sharing, gpus_in,
};

#[derive(Default)]
pub struct VariableList(pub Variables);

impl VariableList {
    pub fn set(&mut self, name: &str, value: impl Display) {
        self.0.push((name.to_owned(), value.to_string()));
    }

    /// Sets a variable under its current name and its older one.
    pub fn set_both(&mut self, names: [&str; 2], value: impl Display) {
        for name in names {
            self.set(name, &value);
        }
    }

    pub fn set_if_some(&mut self, name: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            self.set(name, value);
        }
    }

    /// Repeats the options that were given, so that an srun inside the job can read them.
    pub fn set_request(&mut self, resources: &Resources) {
        self.set_if_some("SLURM_NTASKS_PER_NODE", resources.tasks_per_node);
        self.set_if_some("SLURM_NTASKS_PER_SOCKET", resources.tasks_per_socket);
        self.set_if_some("SLURM_NTASKS_PER_CORE", resources.tasks_per_core);
        self.set_if_some("SLURM_NTASKS_PER_GPU", resources.tasks_per_gpu);
        self.set_if_some("SLURM_CPUS_PER_TASK", resources.cpus_per_task);
        self.set_if_some("SLURM_CPUS_PER_GPU", resources.cpus_per_gpu);
        self.set_if_some("SLURM_THREADS_PER_CORE", resources.threads_per_core);
        if resources.overcommit {
            self.set("SLURM_OVERCOMMIT", 1);
        }
        self.set_if_some("SLURM_GPUS", gpu_request(&resources.gres_per_job));
        self.set_if_some(
            "SLURM_GPUS_PER_SOCKET",
            gpu_request(&resources.gres_per_socket),
        );
        self.set_if_some("SLURM_GPUS_PER_TASK", gpu_request(&resources.gres_per_task));
    }

    pub fn set_memory(&mut self, memory: Option<MemoryRequest>) {
        match memory {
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
    }

    pub fn set_distribution(&mut self, resources: &Resources, over_nodes: Distribution) {
        self.set(
            "SLURM_DISTRIBUTION",
            resources.distribution_text(over_nodes),
        );
        if let Distribution::Plane(size) = over_nodes {
            self.set("SLURM_DIST_PLANESIZE", size);
        }
    }

    /// Says whom the job shares its nodes with.
    pub fn set_sharing(&mut self, sharing: Sharing) {
        let (exclusive, oversubscribe) = match sharing {
            Sharing::Unspecified => ("NO", "NO"),
            Sharing::Oversubscribe => ("NO", "YES"),
            Sharing::Exclusive => ("NODE", "NO"),
            Sharing::ExclusiveUser => ("USER", "NO"),
        };
        self.set("SLURM_JOB_EXCLUSIVE", exclusive);
        self.set("SLURM_JOB_OVERSUBSCRIBE", oversubscribe);
    }

    /// Describes the node that the process runs on, which is number `index` of its job or step.
    pub fn set_node(&mut self, share: &NodeShare, index: usize) {
        self.set("SLURMD_NODENAME", &share.node);
        self.set("SLURM_NODEID", index);
        let switches = match &share.switches {
            Some(path) => format!("{path}."),
            None => String::new(),
        };
        self.set("SLURM_TOPOLOGY_ADDR", format!("{switches}{}", share.node));
        let levels = switches.matches('.').count();
        self.set(
            "SLURM_TOPOLOGY_ADDR_PATTERN",
            "switch.".repeat(levels) + "node",
        );
        let gpu_count = share.gpus().len();
        if gpu_count > 0 {
            self.set("SLURM_GPUS_ON_NODE", gpu_count);
        }
    }
}

pub fn comma_separated(items: impl Iterator<Item = impl Display>) -> String {
    items
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(",")
}

/// The GPUs among the requests, as `--gpus` takes them. `None` if there are none.
pub fn gpu_request(requests: &[GresRequest]) -> Option<String> {
    let gpus = requests
        .iter()
        .filter(|gres| gres.name == GPU)
        .map(|gres| match &gres.kind {
            Some(kind) => format!("{kind}:{}", gres.count),
            None => gres.count.to_string(),
        });
    Some(comma_separated(gpus)).filter(|text| !text.is_empty())
}

/// The `--tres-bind` that `--gpus-per-task` implies.
pub fn implied_tres_bind(resources: &Resources) -> Option<String> {
    let gpus = gpus_in(&resources.gres_per_task);
    (gpus > 0).then(|| format!("gres/gpu:per_task:{gpus}"))
}

/// As `--tres-per-task` takes it: `cpu=2,gres/gpu:a100=1`.
pub fn tres_per_task(cpus: Option<u32>, gres_per_task: &[GresRequest]) -> Option<String> {
    let mut items = Vec::new();
    if let Some(cpus) = cpus {
        items.push(format!("cpu={cpus}"));
    }
    for gres in gres_per_task {
        items.push(match &gres.kind {
            Some(kind) => format!("gres/{}:{kind}={}", gres.name, gres.count),
            None => format!("gres/{}={}", gres.name, gres.count),
        });
    }
    if items.is_empty() {
        return None;
    }
    Some(items.join(","))
}
