//! What differs between the three ways to run: a cluster with a slurm.conf, a user's personal
//! cluster, and a sandbox.
//!
//! [`Site::mode`] tells them apart once, and the table below turns that into [`ModeSettings`].
//! Other code reads the setting for the behaviour that it chooses, and does not ask which mode it
//! is in. No key changes these settings.
//!
//! The modes also give some ordinary keys other values: see `personal.rs`, and `first_lines` in
//! `sandbox/mod.rs`.

use crate::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Cluster,
    Personal,
    Sandbox,
}

/// Each row is a field of [`ModeSettings`], and the modes in which it is true.
macro_rules! mode_settings {
    ($($(#[$doc:meta])* $name:ident: $($mode:ident)|+;)*) => {
        /// The behaviours that follow from a cluster's [`Mode`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct ModeSettings {
            $($(#[$doc])* pub $name: bool,)*
        }

        impl Mode {
            pub const fn settings(self) -> ModeSettings {
                ModeSettings {
                    $($name: matches!(self, $(Self::$mode)|+),)*
                }
            }
        }
    };
}

mode_settings! {
    // Daemons and their connections

    /// The daemons listen on TCP ports, agents connect by TLS with a certificate, and srun is
    /// reached over TCP. Otherwise all runs on one host as one user, with Unix sockets alone.
    uses_network: Cluster;
    /// Commands connect to a socket file in [`Site::folder`], and not to an abstract socket.
    has_socket_file: Personal | Sandbox;
    /// A command trusts a daemon that runs as SlurmUser or SlurmdUser.
    trusts_daemon_users: Cluster | Sandbox;
    /// A command starts the daemon if that is not running, and `slalom stop` stops it.
    commands_start_daemon: Personal;
    /// An agent has its process to itself. It sizes the thread pool, serves the health probes, and
    /// relays its host's commands to the controller.
    agent_has_own_process: Cluster;
    /// `scontrol reconfigure` has the controller read its files again.
    controller_reloads_configuration: Cluster | Sandbox;
    /// And the agents too. Each of a sandbox's many agents would read, and keep, all the nodes.
    agents_reload_configuration: Cluster;
    /// The log has lines about jobs only at the level debug, since nobody rotates it.
    logs_jobs_only_at_debug: Personal;

    // Admission and scheduling. Most of these let a script for another cluster run.

    /// A partition, account, QOS, reservation, feature or license that does not exist here is
    /// dropped from a job, with a note.
    drops_foreign_names: Personal;
    /// Where associations are not enforced, a job that names an account without its owner in it is
    /// charged to the owner's default account.
    falls_back_to_default_account: Cluster | Sandbox;
    /// A job beyond its partition's limits is refused, whatever EnforcePartLimits says.
    always_enforces_partition_limits: Personal;
    /// A job that names no memory counts as its CPUs' share of the one node's.
    shares_memory_by_cpu: Personal;
    /// `--tmp` rules out no node.
    ignores_tmp_disk: Personal;
    /// The refusal of a job that wants more GPUs than were found says why there are no more.
    explains_missing_gpus: Personal;
    /// An operator's `scontrol hold` is an administrator's hold, which the owner cannot release.
    has_admin_holds: Cluster | Sandbox;

    // Nodes

    /// A node's hardware is what slurm.conf says, and the host's GPUs are not looked at.
    hardware_is_made_up: Sandbox;
    /// A node has had no agent before, so there are no leftover processes of jobs to kill. It gets
    /// a spool only with its first step, and most never have one.
    nodes_start_empty: Sandbox;
    /// An agent's state is among the parts that its process's health probes report.
    agents_report_health: Cluster | Personal;
    /// The one node follows the host's name, so a job's processes may know it by an earlier one.
    node_may_be_renamed: Personal;
    /// The node has only the GPUs that the user who started the cluster was shown.
    takes_only_visible_gpus: Personal;

    // Running jobs

    /// The node uses whichever cgroups it can get, and otherwise polls. Without this, a limit that
    /// cannot be enforced is an error.
    enforces_what_it_can: Personal;
    /// A job is held only to memory that it asked for, and not to a default.
    limits_memory_only_on_request: Personal;
    /// Memory is polled each second, whatever JobAcctGatherFrequency says.
    polls_memory_every_second: Personal;
    /// Tasks are bound to CPUs if their job asks, and only then, whatever TaskPlugin says.
    binds_cpus_only_on_request: Personal;
    /// `--cpu-freq` may name a governor that CpuFreqGovernors does not.
    allows_any_governor: Personal;
    /// Only variables keep a process off the GPUs of others. So a job without GPUs gets empty
    /// lists, and salloc's command gets its job's.
    hides_gpus_by_variables: Personal;
    /// Jobs and triggers' programs get SLURM_CONF.
    sets_slurm_conf_variable: Cluster | Sandbox;
    /// A step without PATH gets one. Programs would otherwise search the system's folders, where
    /// these commands rarely are.
    gives_steps_a_path: Personal;
    /// The commands' links are in `bin` in [`Site::folder`], and not in the node's spool.
    has_commands_in_own_folder: Sandbox;
}

impl Site {
    pub fn mode(&self) -> Mode {
        match self {
            Self::Personal(_) => Mode::Personal,
            Self::Cluster(_) if self.sandbox().is_some() => Mode::Sandbox,
            Self::Cluster(_) => Mode::Cluster,
        }
    }
}
