//! The validated configuration that the daemons run on.

pub(crate) mod accounting;
pub(crate) mod defaults;
pub(crate) mod hooks;
pub(crate) mod limits;
pub(crate) mod shown;

use std::collections::BTreeMap;
use std::path::PathBuf;

use slalom_model::{LicenseCount, Megabytes, MemoryRequest, NodeSpec, Partition, TimeLimit};

use crate::load::Origin;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// Where it came from.
    pub site: Site,
    pub cluster_name: String,
    /// The primary first.
    pub controllers: Vec<ControllerHost>,
    pub controller_port: u16,
    /// NoCtldInAddrAny: listen only on the controller's own address.
    pub listen_on_own_address: bool,
    pub slurm_user: String,
    pub state_dir: PathBuf,
    pub store: crate::StoreSettings,
    pub tokens: crate::TokenSettings,
    pub controller_files: DaemonFiles,
    /// The controller's.
    pub pool: crate::PoolSettings,
    pub metrics: crate::MetricsSettings,
    pub message_timeout_seconds: u32,
    pub mail_program: Option<PathBuf>,
    pub mail_domain: Option<String>,
    /// slalom.conf's AdminHosts: besides the controllers', the nodes whose root may administer the cluster.
    pub admin_hosts: Vec<String>,
    /// slalom.conf's CertificateLifetime.
    pub certificate_seconds: u32,
    /// AccountingStorageTRES beyond the built-in ones: `gres/gpu`.
    pub tracked_resources: Vec<String>,
    pub policy: Policy,
    pub agent: AgentSettings,
    /// In natural order of their names.
    pub nodes: Vec<NodeSpec>,
    /// In the order of the file.
    pub partitions: Vec<Partition>,
    /// The names of each NodeSet's nodes.
    pub node_sets: BTreeMap<String, Vec<String>>,
    /// What a partition's own DisableRootJobs starts as.
    pub disable_root_jobs: bool,
    /// TopologyPlugin=topology/tree.
    pub follows_switches: bool,
    pub(crate) origin: Origin,
}

/// Which cluster a command or daemon belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Site {
    /// The absolute path of slurm.conf.
    Cluster(PathBuf),
    /// One user's own cluster, by its state folder.
    Personal(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControllerHost {
    pub name: String,
    /// The name again if no address was given.
    pub address: String,
}

/// For an agent these may hold `%n` and `%h`: see [`AgentSettings::for_node`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DaemonFiles {
    pub pid_file: Option<PathBuf>,
    pub log_file: Option<PathBuf>,
    /// SlurmctldDebug or SlurmdDebug, from 0 (quiet) through 3 (info) to 9 (debug5).
    pub log_level: u8,
}

/// What the scheduler decides by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    /// Personal mode: a partition, account, QOS, reservation, feature or license that does not exist here is dropped
    /// with a note, and a job that names no memory counts as its CPUs' share.
    pub lenient: bool,
    /// `false` in a personal cluster that was stopped, and only sees its running jobs to their end.
    pub starts_jobs: bool,
    pub first_job_id: u32,
    pub max_array_size: u32,
    pub max_job_count: u32,
    pub max_step_count: u32,
    pub min_job_age_seconds: u32,
    pub max_script_bytes: u32,
    /// SlurmdTimeout; zero means never.
    pub node_timeout_seconds: u32,
    pub return_to_service: u8,
    /// SlurmdParameters=config_overrides.
    pub believe_configured_hardware: bool,
    /// JobRequeue.
    pub requeue: bool,
    /// MaxBatchRequeue: a job that has been requeued this often is held at the next failure, of which it may be the cause.
    pub requeues_before_hold: u32,
    /// RequeueExit and RequeueExitHold.
    pub requeue_exit_codes: Vec<u8>,
    pub requeue_hold_exit_codes: Vec<u8>,
    pub kill_invalid_dependency: bool,
    /// Cancelling, holding or releasing a component by its own id does so to all of a heterogeneous job.
    pub whole_heterogeneous_jobs: bool,
    pub over_time_limit: TimeLimit,
    pub enforce_partition_limits: EnforceLimits,
    pub strategy: Strategy,
    /// bf_max_job_test: under [`Strategy::Slurm`], how many waiting jobs hold a planned start.
    pub planned_jobs: u32,
    pub allocation_unit: AllocationUnit,
    /// SelectTypeParameters ends in `_Memory`.
    pub memory_is_consumable: bool,
    /// CR_LLN.
    pub least_loaded: bool,
    /// CR_ONE_TASK_PER_CORE.
    pub one_task_per_core: bool,
    /// CR_CORE_DEFAULT_DIST_BLOCK.
    pub fills_sockets: bool,
    /// CR_Pack_Nodes.
    pub packs_nodes: bool,
    /// ENFORCE_BINDING_GRES.
    pub cpus_near_gpus: bool,
    /// LL_SHARED_GRES.
    pub shares_least_loaded_gpu: bool,
    /// MULTIPLE_SHARING_GRES_PJ.
    pub shards_span_gpus: bool,
    /// ONE_TASK_PER_SHARING_GRES.
    pub one_task_per_gpu: bool,
    /// DefMemPerCPU or DefMemPerNode, then MaxMemPerCPU or MaxMemPerNode.
    pub default_memory: Option<MemoryRequest>,
    pub max_memory: Option<MemoryRequest>,
    pub default_cpus_per_gpu: Option<u32>,
    pub default_memory_per_gpu: Option<Megabytes>,
    pub gres_types: Vec<String>,
    pub licenses: Vec<LicenseCount>,
    pub preemption: crate::PreemptionRules,
    /// ResvOverRun.
    pub reservation_overrun: TimeLimit,
    /// In the order of topology.conf. Without any, the network is flat.
    pub switches: Vec<slalom_model::Switch>,
    pub max_switch_wait_seconds: u32,
    pub hooks: crate::Hooks,
    pub launching: crate::Launching,
    /// Of the times in crontabs. It is UTC until the controller puts in its own.
    pub zone: slalom_model::TimeZone,
    pub enforce: crate::Enforcement,
    /// slalom.conf's NewUserAccount.
    pub new_user_account: Option<String>,
    pub private: crate::Privacy,
    pub priority: crate::PrioritySettings,
}

/// slalom.conf's SchedulingPolicy, or else what SchedulerType comes to: which jobs may overtake which.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// None.
    Fcfs,
    /// Any that does not delay the first in line.
    Easy,
    /// Any that delays no job with a planned start.
    Slurm,
    /// Short and small jobs go first, within a bound on waiting.
    Adaptive,
}

impl Strategy {
    pub const ALL: [Self; 4] = [Self::Fcfs, Self::Easy, Self::Slurm, Self::Adaptive];

    pub fn name(self) -> &'static str {
        match self {
            Self::Fcfs => "fcfs",
            Self::Easy => "easy",
            Self::Slurm => "slurm",
            Self::Adaptive => "adaptive",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EnforceLimits {
    No,
    Any,
    All,
}

/// The smallest part of a node that a job is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllocationUnit {
    Cpu,
    Core,
    Socket,
    /// select/linear.
    Node,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentSettings {
    /// SlurmdUser.
    pub user: String,
    /// SlurmdPort: the port of a node whose line gives none.
    pub port: u16,
    /// NoInAddrAny.
    pub listens_on_own_address: bool,
    pub pool: crate::PoolSettings,
    pub spool_dir: PathBuf,
    pub tmp_dir: PathBuf,
    pub files: DaemonFiles,
    pub kill_wait_seconds: u32,
    /// UnkillableStepTimeout: how long a process may outlive SIGKILL. Zero means the default.
    pub unkillable_timeout_seconds: u32,
    pub unkillable_program: Option<PathBuf>,
    /// JobFileAppend.
    pub append_output: bool,
    /// The names that PropagateResourceLimits and its Except twin leave: `NOFILE`, `STACK`, ...
    pub propagated_limits: Vec<String>,
    /// GetEnvTimeout.
    pub login_timeout_seconds: u32,
    /// JobAcctGatherFrequency for tasks; zero means only at the end.
    pub usage_interval_seconds: u32,
    pub reboot_program: Option<String>,
    pub binding: crate::Binding,
    pub limits: crate::Limits,
    pub mpi_default: crate::MpiOffer,
    pub pmix_library: Option<PathBuf>,
    /// SrunPortRange.
    pub srun_ports: Option<(u16, u16)>,
}

/// The little that a command needs in order to reach its cluster, read without expanding nodes or partitions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contact {
    pub site: Site,
    pub cluster_name: String,
    pub controllers: Vec<ControllerHost>,
    pub controller_port: u16,
    pub state_dir: PathBuf,
    /// Besides root, who may be listening: SlurmUser and SlurmdUser.
    pub daemon_users: Vec<String>,
    pub message_timeout_seconds: u32,
    pub srun_ports: Option<(u16, u16)>,
    pub mpi_default: crate::MpiOffer,
    pub hooks: crate::Hooks,
    pub launching: crate::Launching,
}

impl AgentSettings {
    pub const DEFAULT_UNKILLABLE_TIMEOUT_SECONDS: u32 = 60;
}
