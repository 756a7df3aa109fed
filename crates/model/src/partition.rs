//! A partition: a named set of nodes, with limits and defaults. Its fields are the keys of a
//! `PartitionName=` line in slurm.conf. The cluster's licenses are here too.

use minicbor::{Decode, Encode};

use crate::accounting::ResourceWeights;
use crate::{BindUnit, Hardware, Megabytes, MemoryRequest, PreemptMode, Resources, TimeLimit};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct Partition {
    #[n(0)]
    pub name: String,
    /// The nodes' names, one by one.
    #[n(1)]
    pub nodes: Vec<String>,
    #[n(2)]
    pub is_default: bool,
    #[n(3)]
    pub state: PartitionState,
    #[n(4)]
    pub hidden: bool,
    #[n(5)]
    pub max_time: TimeLimit,
    #[n(6)]
    pub default_time: Option<TimeLimit>,
    #[n(7)]
    pub over_time_limit: Option<TimeLimit>,
    #[n(8)]
    pub min_nodes: u32,
    #[n(9)]
    pub max_nodes: Option<u32>,
    #[n(10)]
    pub max_cpus_per_node: Option<u32>,
    #[n(11)]
    pub default_memory: Option<MemoryRequest>,
    #[n(12)]
    pub max_memory: Option<MemoryRequest>,
    #[n(13)]
    pub default_cpus_per_gpu: Option<u32>,
    #[n(14)]
    pub default_memory_per_gpu: Option<Megabytes>,
    #[n(15)]
    pub priority_tier: u16,
    #[n(16)]
    pub priority_job_factor: u16,
    #[n(17)]
    pub oversubscribe: Oversubscribe,
    #[n(18)]
    pub exclusive_user: bool,
    /// LLN: prefer the least loaded node.
    #[n(19)]
    pub least_loaded: bool,
    #[n(20)]
    pub root_only: bool,
    #[n(21)]
    pub disable_root_jobs: bool,
    /// For this list and the five after it, empty means no restriction.
    #[n(22)]
    pub allow_groups: Vec<String>,
    #[n(23)]
    pub allow_accounts: Vec<String>,
    #[n(24)]
    pub deny_accounts: Vec<String>,
    #[n(25)]
    pub allow_qos: Vec<String>,
    #[n(26)]
    pub deny_qos: Vec<String>,
    /// AllocNodes.
    #[n(27)]
    pub submit_hosts: Vec<String>,
    #[n(28)]
    pub alternate: Option<String>,
    #[n(29)]
    pub qos: Option<String>,
    #[n(30)]
    pub grace_seconds: u32,
    /// `None` leaves it to the cluster's.
    #[n(31)]
    pub preempt_mode: Option<PreemptMode>,
    /// ReqResv.
    #[cbor(n(32), default)]
    pub needs_reservation: bool,
    #[n(33)]
    pub max_cpus_per_socket: Option<u32>,
    /// The node sets, or `ALL`, by which `nodes` was written, with commas between them. It is only
    /// shown.
    #[n(34)]
    pub node_sets: Option<String>,
    #[n(40)]
    pub cpu_bind: Option<BindUnit>,
    #[n(50)]
    #[cbor(default)]
    pub billing_weights: ResourceWeights,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum PartitionState {
    #[n(0)]
    Up,
    /// Accepts jobs, but starts none.
    #[n(1)]
    Down,
    /// Starts the jobs that it has, but accepts no more.
    #[n(2)]
    Drain,
    /// Neither accepts jobs nor starts them.
    #[n(3)]
    Inactive,
}

/// Whether jobs share CPUs. The number is how many jobs may share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Oversubscribe {
    #[n(0)]
    No,
    #[n(1)]
    Exclusive,
    #[n(2)]
    Yes(#[n(0)] u16),
    #[n(3)]
    Force(#[n(0)] u16),
}

impl Partition {
    /// The fewest and the most nodes that it gives to a job with that request.
    pub fn node_range(&self, resources: &Resources) -> (u32, u32) {
        let fewest = if resources.below_min_nodes {
            0
        } else {
            self.min_nodes
        };
        let most = match self.max_nodes {
            Some(max_nodes) if !resources.beyond_max_nodes => max_nodes,
            _ => u32::MAX,
        };
        (fewest, most)
    }

    /// How many CPUs of such a node its jobs may hold together, if it limits that.
    pub fn cpu_cap(&self, hardware: &Hardware) -> Option<u32> {
        let on_all_sockets = self
            .max_cpus_per_socket
            .map(|each| each.saturating_mul(hardware.sockets.max(1)));
        self.max_cpus_per_node
            .into_iter()
            .chain(on_all_sockets)
            .min()
    }

    /// With Slurm's defaults and no nodes.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            nodes: Vec::new(),
            is_default: false,
            state: PartitionState::Up,
            hidden: false,
            max_time: TimeLimit::Unlimited,
            default_time: None,
            over_time_limit: None,
            min_nodes: 0,
            max_nodes: None,
            max_cpus_per_node: None,
            max_cpus_per_socket: None,
            default_memory: None,
            max_memory: None,
            default_cpus_per_gpu: None,
            default_memory_per_gpu: None,
            priority_tier: 1,
            priority_job_factor: 1,
            oversubscribe: Oversubscribe::No,
            exclusive_user: false,
            least_loaded: false,
            root_only: false,
            disable_root_jobs: false,
            allow_groups: Vec::new(),
            allow_accounts: Vec::new(),
            deny_accounts: Vec::new(),
            allow_qos: Vec::new(),
            deny_qos: Vec::new(),
            submit_hosts: Vec::new(),
            alternate: None,
            qos: None,
            billing_weights: Default::default(),
            grace_seconds: 0,
            preempt_mode: None,
            needs_reservation: false,
            node_sets: None,
            cpu_bind: None,
        }
    }
}

/// One of the cluster's licenses, and how many of it are in use.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct License {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub total: u32,
    #[n(2)]
    pub used: u32,
    /// `None` for one of slurm.conf's.
    #[n(3)]
    pub remote: Option<RemoteLicense>,
}

/// What sacctmgr last heard from the server of a license.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct RemoteLicense {
    #[n(0)]
    pub last_consumed: u32,
    /// How many of the cluster's licenses are kept from jobs, because others have taken them.
    #[n(1)]
    pub deficit: u32,
    #[n(2)]
    pub updated_at: crate::Timestamp,
}

impl License {
    /// How many more jobs may take now, if no reservation holds any.
    pub fn free(&self) -> u32 {
        let deficit = self.remote.map_or(0, |remote| remote.deficit);
        self.total.saturating_sub(self.used).saturating_sub(deficit)
    }
}
