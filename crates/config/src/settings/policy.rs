//! The settings that the scheduler decides by.

use slalom_model::{LicenseCount, Megabytes, MemoryRequest, Switch, TimeLimit, TimeZone};

use super::{
    Enforcement, Hooks, LaunchSettings, Mode, ModeSettings, PreemptionRules, PrioritySettings,
    Privacy,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    /// A copy of [`Config::mode`](super::Config::mode).
    pub mode: ModeSettings,
    /// False in a personal cluster that was stopped, which only sees its running jobs to their end.
    pub starts_jobs: bool,
    pub first_job_id: u32,
    pub max_array_size: u32,
    pub max_job_count: u32,
    pub max_step_count: u32,
    pub min_job_age_seconds: u32,
    /// SchedulerParameters=max_script_size.
    pub max_script_bytes: u32,
    /// SlurmdTimeout. Zero means that a silent node is never set down.
    pub node_timeout_seconds: u32,
    /// ReturnToService: 0, 1 or 2.
    pub return_to_service: u8,
    /// SlurmdParameters=config_overrides.
    pub believe_configured_hardware: bool,
    /// SchedulerParameters=spec_cores_first.
    pub specializes_first_cores: bool,
    /// AllowSpecResourcesUsage: `--core-spec` and `--thread-spec` take effect.
    pub jobs_may_specialize_cores: bool,
    /// False with SchedulerParameters=disable_job_shrink.
    pub jobs_may_shrink: bool,
    /// JobRequeue.
    pub requeue: bool,
    /// MaxBatchRequeue. A job that has been requeued this often is held at the next failure, since
    /// it may be the cause.
    pub requeues_before_hold: u32,
    /// RequeueExit.
    pub requeue_exit_codes: Vec<u8>,
    /// RequeueExitHold.
    pub requeue_hold_exit_codes: Vec<u8>,
    /// DependencyParameters=kill_invalid_depend.
    pub kill_invalid_dependency: bool,
    /// SchedulerParameters=whole_hetjob: cancelling, holding or releasing one component by its own
    /// id does so to all of the heterogeneous job.
    pub whole_heterogeneous_jobs: bool,
    /// SchedulerParameters=enable_user_top.
    pub users_may_top: bool,
    /// SlurmctldParameters=user_resv_delete.
    pub users_may_delete_reservations: bool,
    pub over_time_limit: TimeLimit,
    pub enforce_partition_limits: EnforceLimits,
    pub strategy: Strategy,
    /// SchedulerParameters=bf_max_job_test: how many waiting jobs hold a planned start under
    /// [`Strategy::Slurm`].
    pub planned_jobs: u32,
    pub allocation_unit: AllocationUnit,
    /// SelectTypeParameters has a word that ends in `_Memory`.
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
    /// DefMemPerCPU or DefMemPerNode.
    pub default_memory: Option<MemoryRequest>,
    /// MaxMemPerCPU or MaxMemPerNode.
    pub max_memory: Option<MemoryRequest>,
    pub default_cpus_per_gpu: Option<u32>,
    pub default_memory_per_gpu: Option<Megabytes>,
    /// GresTypes, and the name of any other GRES that a node has.
    pub gres_types: Vec<String>,
    pub licenses: Vec<LicenseCount>,
    /// LicenseParameters=RemoteFuzzyMatch.
    pub finds_remote_licenses_by_name: bool,
    /// TrackWCKey. See [`Self::tracks_wckeys`].
    pub track_wckey: bool,
    pub preemption: PreemptionRules,
    /// ResvOverRun.
    pub reservation_overrun: TimeLimit,
    /// In the order of topology.conf. Without any, the network is flat.
    pub switches: Vec<Switch>,
    /// SchedulerParameters=max_switch_wait.
    pub max_switch_wait_seconds: u32,
    pub hooks: Hooks,
    pub launching: LaunchSettings,
    /// The time zone of crontabs. No key sets it: it is UTC until the controller puts in its own.
    pub zone: TimeZone,
    pub enforce: Enforcement,
    /// slalom.conf's NewUserAccount.
    pub new_user_account: Option<String>,
    pub private: Privacy,
    pub priority: PrioritySettings,
}

impl Policy {
    /// Whether a job that names no wckey gets its owner's default one.
    pub fn tracks_wckeys(&self) -> bool {
        self.track_wckey || self.enforce.wckeys
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            mode: Mode::Cluster.settings(),
            starts_jobs: true,
            first_job_id: 1,
            max_array_size: 1001,
            max_job_count: 10_000,
            max_step_count: 40_000,
            min_job_age_seconds: 300,
            max_script_bytes: 4 * 1024 * 1024,
            node_timeout_seconds: 300,
            return_to_service: 0,
            believe_configured_hardware: false,
            specializes_first_cores: false,
            jobs_may_specialize_cores: false,
            jobs_may_shrink: true,
            requeue: true,
            requeues_before_hold: 5,
            requeue_exit_codes: Vec::new(),
            requeue_hold_exit_codes: Vec::new(),
            kill_invalid_dependency: false,
            users_may_top: false,
            users_may_delete_reservations: false,
            whole_heterogeneous_jobs: false,
            over_time_limit: TimeLimit::Minutes(0),
            enforce_partition_limits: EnforceLimits::No,
            strategy: Strategy::Slurm,
            planned_jobs: 500,
            allocation_unit: AllocationUnit::Core,
            memory_is_consumable: true,
            least_loaded: false,
            one_task_per_core: false,
            fills_sockets: false,
            packs_nodes: false,
            cpus_near_gpus: false,
            shares_least_loaded_gpu: false,
            shards_span_gpus: false,
            one_task_per_gpu: false,
            default_memory: None,
            max_memory: None,
            default_cpus_per_gpu: None,
            default_memory_per_gpu: None,
            gres_types: Vec::new(),
            licenses: Vec::new(),
            finds_remote_licenses_by_name: false,
            track_wckey: false,
            preemption: PreemptionRules::default(),
            reservation_overrun: TimeLimit::Minutes(0),
            switches: Vec::new(),
            max_switch_wait_seconds: 300,
            hooks: Hooks::default(),
            launching: LaunchSettings::default(),
            zone: TimeZone::UTC,
            enforce: Enforcement::default(),
            new_user_account: None,
            private: Privacy::default(),
            priority: PrioritySettings::default(),
        }
    }
}

/// Which waiting jobs may start ahead of others. slalom.conf's SchedulingPolicy chooses it, or else
/// SchedulerType does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// First come, first served: no job starts ahead of another.
    Fcfs,
    /// EASY backfill: a job may start early if that does not delay the first waiting job.
    Easy,
    /// Slurm's backfill: a job may start early if that delays no job with a planned start.
    Slurm,
    /// Short and small jobs go first, with a bound on how long the others wait.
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

/// EnforcePartLimits: how many of a job's partitions must allow its size and time, or else it is
/// refused at submission.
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
    /// SelectType=select/linear.
    Node,
}
