//! What holds where nothing is said: Slurm's defaults, and the whole of a personal cluster.

use std::collections::BTreeMap;
use std::path::Path;

use slalom_model::{GPU, Hardware, NodeSpec, Partition, TaskSet, TimeLimit};

use crate::load::Origin;
use crate::{
    AgentSettings, AllocationUnit, Config, ControllerHost, DaemonFiles, EnforceLimits, Policy, Site,
};

pub(crate) const RESOURCE_LIMITS: &[&str] = &[
    "AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK",
];

/// The name of a personal cluster, and of its one partition.
const LOCAL: &str = "local";
const INFO_LEVEL: u8 = 3;

impl Default for Policy {
    fn default() -> Self {
        Self {
            lenient: false,
            starts_jobs: true,
            first_job_id: 1,
            max_array_size: 1001,
            max_job_count: 10_000,
            max_step_count: 40_000,
            min_job_age_seconds: 300,
            max_script_bytes: 4 << 20,
            node_timeout_seconds: 300,
            return_to_service: 0,
            believe_configured_hardware: false,
            requeue: true,
            requeues_before_hold: 5,
            requeue_exit_codes: Vec::new(),
            requeue_hold_exit_codes: Vec::new(),
            kill_invalid_dependency: false,
            whole_heterogeneous_jobs: false,
            over_time_limit: TimeLimit::Minutes(0),
            enforce_partition_limits: EnforceLimits::No,
            strategy: crate::Strategy::Slurm,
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
            preemption: crate::PreemptionRules::default(),
            reservation_overrun: TimeLimit::Minutes(0),
            switches: Vec::new(),
            max_switch_wait_seconds: 300,
            hooks: crate::Hooks::default(),
            launching: crate::Launching::default(),
            zone: slalom_model::TimeZone::UTC,
            enforce: crate::Enforcement::default(),
            new_user_account: None,
            private: crate::Privacy::default(),
            priority: crate::PrioritySettings::default(),
        }
    }
}

impl Default for AgentSettings {
    fn default() -> Self {
        Self {
            user: "root".to_owned(),
            port: 6818,
            listens_on_own_address: false,
            pool: Default::default(),
            spool_dir: "/var/spool/slurmd".into(),
            tmp_dir: "/tmp".into(),
            files: DaemonFiles {
                log_level: INFO_LEVEL,
                ..DaemonFiles::default()
            },
            kill_wait_seconds: 30,
            unkillable_timeout_seconds: AgentSettings::DEFAULT_UNKILLABLE_TIMEOUT_SECONDS,
            unkillable_program: None,
            append_output: false,
            propagated_limits: RESOURCE_LIMITS
                .iter()
                .map(|name| (*name).to_owned())
                .collect(),
            login_timeout_seconds: 120,
            usage_interval_seconds: 30,
            reboot_program: None,
            binding: crate::Binding::default(),
            limits: crate::Limits::default(),
            mpi_default: crate::MpiOffer::All,
            pmix_library: None,
            srun_ports: None,
        }
    }
}

impl Config {
    /// What an empty slurm.conf would say.
    pub(crate) fn unset(site: Site) -> Self {
        Self {
            site,
            cluster_name: String::new(),
            controllers: Vec::new(),
            controller_port: 6817,
            listen_on_own_address: false,
            slurm_user: "root".to_owned(),
            state_dir: "/var/spool".into(),
            store: Default::default(),
            tokens: Default::default(),
            controller_files: DaemonFiles {
                log_level: INFO_LEVEL,
                ..DaemonFiles::default()
            },
            pool: Default::default(),
            metrics: Default::default(),
            message_timeout_seconds: 10,
            mail_program: Some("/bin/mail".into()),
            mail_domain: None,
            admin_hosts: Vec::new(),
            certificate_seconds: 90 * 86_400,
            tracked_resources: Vec::new(),
            policy: Policy::default(),
            agent: AgentSettings::default(),
            nodes: Vec::new(),
            partitions: Vec::new(),
            node_sets: BTreeMap::new(),
            disable_root_jobs: false,
            follows_switches: false,
            origin: Origin::default(),
        }
    }

    /// The part of a personal cluster that a command can know without looking at the machine.
    pub(crate) fn personal_settings(state_dir: &Path, host: &str) -> Self {
        Self {
            cluster_name: LOCAL.to_owned(),
            controllers: vec![ControllerHost {
                name: host.to_owned(),
                address: host.to_owned(),
            }],
            state_dir: state_dir.to_owned(),
            policy: Policy {
                hooks: crate::Hooks {
                    enables_crontabs: true,
                    ..Default::default()
                },
                ..Policy::default()
            },
            ..Self::unset(Site::Personal(state_dir.to_owned()))
        }
    }

    /// One user's own cluster: this host as its one node, in one partition without limits.
    pub fn personal(state_dir: &Path, host: &str, user: &str, hardware: Hardware) -> Self {
        let mut config = Self::personal_settings(state_dir, host);
        config.slurm_user = user.to_owned();
        config.controller_files.log_file = Some(state_dir.join("controller.log"));
        config.pool = crate::PoolSettings {
            preallocate: 0,
            preserve: 2,
            ..config.pool
        };
        config.agent.user = user.to_owned();
        config.agent.spool_dir = state_dir.join("spool");
        config.agent.files.log_file = Some(state_dir.join("agent.log"));
        config.policy = Policy {
            lenient: true,
            max_array_size: TaskSet::MAX_INDEX + 1,
            max_job_count: 10_000_000,
            node_timeout_seconds: 0,
            return_to_service: 2,
            allocation_unit: AllocationUnit::Cpu,
            ..config.policy
        };
        let launching = &mut config.policy.launching;
        launching.max_tasks_per_node = launching.max_tasks_per_node.max(hardware.cpus);
        let host = host.to_owned();
        config.partitions = vec![Partition {
            nodes: vec![host.clone()],
            is_default: true,
            ..Partition::named(LOCAL)
        }];
        config.nodes = vec![NodeSpec {
            name: host.clone(),
            host: host.clone(),
            address: host,
            hardware,
            weight: 1,
            takes_host_gpus: true,
            ..NodeSpec::default()
        }];
        // GPUs may yet be found, once their driver works.
        config.policy.gres_types = vec![GPU.to_owned()];
        config.tracked_resources = vec![format!("gres/{GPU}")];
        config
    }
}
