//! The part of the configuration that commands need.

use std::path::PathBuf;

use super::{Config, ControllerHost, Hooks, LaunchSettings, ModeSettings, MpiOffer};
use crate::Site;

/// What a command needs in order to reach its cluster, and srun in order to launch. It can be read
/// without expanding nodes or partitions: see [`Contact::read`].
///
/// Most fields are copies of those in [`Config`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contact {
    pub site: Site,
    pub mode: ModeSettings,
    pub cluster_name: String,
    pub controllers: Vec<ControllerHost>,
    pub controller_port: u16,
    pub state_dir: PathBuf,
    /// The users besides root whom a command trusts to be listening: SlurmUser and SlurmdUser.
    pub daemon_users: Vec<String>,
    pub message_timeout_seconds: u32,
    pub srun_ports: Option<(u16, u16)>,
    pub mpi_default: MpiOffer,
    pub hooks: Hooks,
    pub launching: LaunchSettings,
}

impl Config {
    pub fn contact(&self) -> Contact {
        let daemon_users = if self.mode.trusts_daemon_users {
            vec![self.slurm_user.clone(), self.agent.user.clone()]
        } else {
            Vec::new()
        };
        Contact {
            site: self.site.clone(),
            mode: self.mode,
            cluster_name: self.cluster_name.clone(),
            controllers: self.controllers.clone(),
            controller_port: self.controller_port,
            state_dir: self.state_dir.clone(),
            daemon_users,
            message_timeout_seconds: self.message_timeout_seconds,
            srun_ports: self.agent.srun_ports,
            mpi_default: self.agent.mpi_default,
            hooks: self.policy.hooks.clone(),
            launching: self.policy.launching.clone(),
        }
    }
}
