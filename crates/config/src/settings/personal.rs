//! The configuration of a personal cluster, which has no files. It gives ordinary keys their
//! values. What no key can say is in `mode.rs`.

use std::path::Path;

use slalom_model::{GPU, Hardware, NodeSpec, Partition, TaskSet};

use super::{AllocationUnit, Config, ControllerHost};
use crate::Site;

/// The name of a personal cluster, and of its one partition.
const NAME: &str = "local";

impl Config {
    /// The part of [`Self::personal`] that a command can know without looking at the hardware.
    pub(crate) fn personal_settings(state_dir: &Path, host: &str) -> Self {
        let mut config = Self::defaults(Site::Personal(state_dir.to_owned()));
        config.cluster_name = NAME.to_owned();
        config.controllers = vec![ControllerHost {
            name: host.to_owned(),
            address: host.to_owned(),
        }];
        config.state_dir = state_dir.to_owned();
        config.policy.hooks.enables_crontabs = true;
        config
    }

    /// One user's own cluster: this host as its one node, in one partition without limits.
    pub fn personal(state_dir: &Path, host: &str, user: &str, hardware: Hardware) -> Self {
        let mut config = Self::personal_settings(state_dir, host);
        config.slurm_user = user.to_owned();
        config.controller_files.log_file = Some(state_dir.join("controller.log"));
        config.pool.preallocate = 0;
        config.pool.preserve = 2;
        config.agent.user = user.to_owned();
        config.agent.spool_dir = state_dir.join("spool");
        config.agent.files.log_file = Some(state_dir.join("agent.log"));

        let policy = &mut config.policy;
        policy.max_array_size = TaskSet::MAX_INDEX + 1;
        policy.max_job_count = 10_000_000;
        policy.node_timeout_seconds = 0;
        policy.return_to_service = 2;
        policy.allocation_unit = AllocationUnit::Cpu;
        policy.launching.max_tasks_per_node =
            policy.launching.max_tasks_per_node.max(hardware.cpus);
        // Even without GPUs: they may yet be found, once their driver works.
        policy.gres_types = vec![GPU.to_owned()];
        config.tracked_resources = vec![format!("gres/{GPU}")];

        config.partitions = vec![Partition {
            nodes: vec![host.to_owned()],
            is_default: true,
            ..Partition::named(NAME)
        }];
        config.nodes = vec![NodeSpec {
            name: host.to_owned(),
            host: host.to_owned(),
            address: host.to_owned(),
            hardware,
            weight: 1,
            takes_host_gpus: true,
            ..NodeSpec::default()
        }];
        config
    }
}
