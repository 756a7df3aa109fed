//! What a job or a step asks for. `None` and empty mean that the user did not say.

use minicbor::{Decode, Encode};

use crate::{Constraint, GresRequest, Hardware, HostList, LicenseCount, Megabytes};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(map)]
pub struct Resources {
    #[n(0)]
    pub nodes: Option<NodeRange>,
    #[n(1)]
    pub tasks: Option<u32>,
    #[n(2)]
    pub tasks_per_node: Option<u32>,
    #[n(3)]
    pub tasks_per_socket: Option<u32>,
    #[n(4)]
    pub tasks_per_core: Option<u32>,
    #[n(5)]
    pub tasks_per_gpu: Option<u32>,
    #[n(6)]
    pub cpus_per_task: Option<u32>,
    #[n(7)]
    pub cpus_per_gpu: Option<u32>,
    #[n(8)]
    pub min_cpus_per_node: Option<u32>,
    #[n(9)]
    pub sockets_per_node: Option<u32>,
    #[n(10)]
    pub cores_per_socket: Option<u32>,
    #[n(11)]
    pub threads_per_core: Option<u32>,
    #[n(12)]
    pub memory: Option<MemoryRequest>,
    /// `memory` is the configured default. Only [`crate::Admitted::resources`] can have this set.
    #[n(13)]
    pub memory_is_default: bool,
    #[n(14)]
    pub tmp_disk: Option<Megabytes>,
    /// `--gres` and `--gpus-per-node`.
    #[n(15)]
    pub gres_per_node: Vec<GresRequest>,
    /// `--gpus`.
    #[n(16)]
    pub gres_per_job: Vec<GresRequest>,
    #[n(17)]
    pub gres_per_task: Vec<GresRequest>,
    #[n(18)]
    pub gres_per_socket: Vec<GresRequest>,
    #[n(19)]
    pub licenses: Vec<LicenseCount>,
    #[n(20)]
    pub constraint: Option<Constraint>,
    #[n(21)]
    pub prefer: Option<Constraint>,
    /// With the arbitrary distribution it has one name for each rank, in order.
    #[n(22)]
    pub required_nodes: HostList,
    #[n(23)]
    pub excluded_nodes: HostList,
    #[n(24)]
    pub sharing: Sharing,
    #[n(25)]
    pub overcommit: bool,
    #[n(26)]
    pub contiguous: bool,
    /// `--spread-job`: as many nodes as possible.
    #[n(27)]
    pub spread: bool,
    /// `--use-min-nodes`: the low end of `nodes` rather than the high one.
    #[n(28)]
    pub fewest_nodes: bool,
    #[n(29)]
    pub distribution: Option<Distribution>,
    /// The second and third levels of `--distribution`.
    #[n(40)]
    pub over_sockets: Option<CpuDistribution>,
    #[n(41)]
    pub over_cores: Option<CpuDistribution>,
    /// `--gres-flags=enforce-binding` or `disable-binding`.
    #[n(42)]
    pub cpus_near_gpus: Option<bool>,
    /// `--gres-flags=one-task-per-sharing` or its opposite.
    #[n(43)]
    pub one_task_per_gpu: Option<bool>,
    /// `Pack` or `NoPack`: a step's tasks fill one node before the next.
    #[n(44)]
    pub packs_nodes: Option<bool>,
    #[n(60)]
    pub switches: Option<crate::SwitchLimit>,
    /// `--nodes=1,5,9`: the only counts within `nodes` that will do.
    #[n(70)]
    pub node_counts: Option<crate::IndexSet>,
    /// `--licenses=a|b`: any one of these will do. `licenses` is then the first of them, or the one
    /// that the job has got.
    #[n(71)]
    pub license_choices: Option<Vec<LicenseCount>>,
    /// `--core-spec` or `--thread-spec`. Admitted resources have it only under
    /// AllowSpecResourcesUsage, and then take whole nodes.
    #[n(80)]
    pub specialization: Option<crate::Specialization>,
    /// Only admitted resources have these two set, if the QOS lifts the partition's MaxNodes or
    /// MinNodes.
    #[n(50)]
    #[cbor(default)]
    pub beyond_max_nodes: bool,
    #[n(51)]
    #[cbor(default)]
    pub below_min_nodes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct NodeRange {
    #[n(0)]
    pub min: u32,
    #[n(1)]
    pub max: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum MemoryRequest {
    /// Zero means all that the node has.
    #[n(0)]
    PerNode(#[n(0)] Megabytes),
    #[n(1)]
    PerCpu(#[n(0)] Megabytes),
    #[n(2)]
    PerGpu(#[n(0)] Megabytes),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum Sharing {
    #[default]
    #[n(0)]
    Unspecified,
    #[n(1)]
    Oversubscribe,
    /// Whole nodes.
    #[n(2)]
    Exclusive,
    /// Nodes that only this user's jobs are on.
    #[n(3)]
    ExclusiveUser,
}

/// How ranks are laid over nodes: the first level of `--distribution`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Distribution {
    #[n(0)]
    Block,
    #[n(1)]
    Cyclic,
    #[n(2)]
    Plane(#[n(0)] u32),
    #[n(3)]
    Arbitrary,
}

/// How CPUs are taken from a node's sockets, or from a socket's cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum CpuDistribution {
    /// One is used up before the next.
    #[n(0)]
    Block,
    /// Each task starts on the next.
    #[n(1)]
    Cyclic,
    /// Each CPU comes from the next.
    #[n(2)]
    FullCyclic,
}

/// What a task's CPUs are rounded up to when it is bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum BindUnit {
    /// All that its step has.
    #[n(0)]
    None,
    #[n(1)]
    Sockets,
    /// NUMA nodes.
    #[n(2)]
    Domains,
    #[n(3)]
    Cores,
    #[n(4)]
    Threads,
}

impl BindUnit {
    /// As scontrol shows a `CpuBind`.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Sockets => "sockets",
            Self::Domains => "ldoms",
            Self::Cores => "cores",
            Self::Threads => "threads",
        }
    }
}

/// The name of the one generic resource that has options of its own.
pub const GPU: &str = "gpu";

/// How many GPUs, of any type, a list asks for.
pub fn gpus_in(requests: &[GresRequest]) -> u64 {
    requests
        .iter()
        .filter(|gres| gres.name == GPU)
        .fold(0, |sum, gres| sum.saturating_add(gres.count))
}

impl CpuDistribution {
    fn name(self) -> &'static str {
        match self {
            Self::Block => "block",
            Self::Cyclic => "cyclic",
            Self::FullCyclic => "fcyclic",
        }
    }
}

impl Resources {
    /// As `SLURM_DISTRIBUTION` has it, with `over_nodes` for the first level: `block:cyclic,pack`.
    pub fn distribution_text(&self, over_nodes: Distribution) -> String {
        let mut text = String::from(match over_nodes {
            Distribution::Block => "block",
            Distribution::Cyclic => "cyclic",
            Distribution::Plane(_) => "plane",
            Distribution::Arbitrary => "arbitrary",
        });
        for level in [self.over_sockets, self.over_cores].into_iter().flatten() {
            text.push(':');
            text.push_str(level.name());
        }
        match self.packs_nodes {
            Some(true) => text.push_str(",pack"),
            Some(false) => text.push_str(",nopack"),
            None => {}
        }
        text
    }

    /// Copies all the levels of `--distribution`.
    pub fn take_distribution_from(&mut self, other: &Self) {
        self.distribution = other.distribution;
        self.over_sockets = other.over_sockets;
        self.over_cores = other.over_cores;
        self.packs_nodes = other.packs_nodes;
    }

    /// Whether it says how many tasks it has, if only through its GPUs.
    pub fn counts_tasks(&self) -> bool {
        self.tasks.is_some()
            || self.tasks_per_node.is_some()
            || self.tasks_per_gpu.is_some()
            || self.gpus_give_tasks()
    }

    /// Whether it counts GPUs, and says how they and the tasks go together.
    pub fn gpus_give_tasks(&self) -> bool {
        let counts_gpus = gpus_in(&self.gres_per_job) > 0 || gpus_in(&self.gres_per_node) > 0;
        counts_gpus && (self.tasks_per_gpu.is_some() || gpus_in(&self.gres_per_task) > 0)
    }

    /// Whether it has more tasks than its nodes may run under `--ntasks-per-node`.
    pub fn exceeds_tasks_per_node(&self) -> bool {
        match (self.tasks, self.tasks_per_node, self.nodes) {
            (Some(tasks), Some(each), Some(nodes)) => tasks > nodes.max.saturating_mul(each),
            _ => false,
        }
    }

    /// Whether its distribution over nodes is block or left open. Only those can be packed.
    pub fn may_be_block(&self) -> bool {
        matches!(self.distribution, None | Some(Distribution::Block))
    }

    /// Whether it asks for one whole node and no GRES. As in Slurm, such a job runs all its tasks,
    /// even if `--ntasks-per-node` is fewer.
    pub fn takes_one_plain_node(&self) -> bool {
        let has_one_node = self.nodes.is_some_and(|nodes| nodes.max == 1);
        has_one_node && self.sharing == Sharing::Exclusive && self.all_gres().next().is_none()
    }

    /// Whether such a node has the sockets, cores and threads that it asks for.
    pub fn suits_shape(&self, hardware: &Hardware) -> bool {
        hardware.sockets >= self.sockets_per_node.unwrap_or(0)
            && hardware.cores_per_socket >= self.cores_per_socket.unwrap_or(0)
            && hardware.threads_per_core >= self.threads_per_core.unwrap_or(0)
    }

    /// Whether it says how many CPUs it wants, rather than just how many tasks.
    pub fn names_cpus(&self) -> bool {
        self.cpus_per_task
            .or(self.cpus_per_gpu)
            .or(self.min_cpus_per_node)
            .is_some()
    }

    /// Every generic resource asked for, whatever it is counted by.
    pub fn all_gres(&self) -> impl Iterator<Item = &GresRequest> {
        [
            &self.gres_per_node,
            &self.gres_per_job,
            &self.gres_per_task,
            &self.gres_per_socket,
        ]
        .into_iter()
        .flatten()
    }
}
