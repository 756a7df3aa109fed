//! How srun, salloc and the nodes start tasks, and how sbcast copies programs to them.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchSettings {
    /// KillOnBadExit: the default of `srun -K`.
    pub kill_on_bad_exit: bool,
    /// WaitTime: the default of `srun -W`.
    pub wait_seconds: u32,
    /// InactiveLimit: how long a job outlasts the connection of its srun or salloc. Zero leaves
    /// that to the controller.
    pub inactive_limit_seconds: u32,
    pub max_tasks_per_node: u32,
    /// PropagatePrioProcess. At 1, tasks get their submitter's nice value. At 2, they also stay
    /// nicer than the agent.
    pub propagate_priority: u32,
    /// VSizeFactor: the limit on a process's address space, as a share of its step's memory. Zero
    /// means no limit.
    pub address_space_percent: u32,
    /// LaunchParameters=use_interactive_step: salloc without a command runs srun.
    pub has_interactive_step: bool,
    /// LaunchParameters=srun_exclusive_allocation: `srun --exclusive` does not imply `--exact`.
    pub exclusive_is_for_allocation: bool,
    /// InteractiveStepOptions: the arguments of that srun, as words for a shell.
    pub interactive_options: String,
    /// LaunchParameters=disable_send_gids: each node looks up the groups, home and shell of a job's
    /// owner itself.
    pub nodes_look_up_users: bool,
    /// BcastParameters=DestDir.
    pub broadcast_folder: Option<PathBuf>,
    /// BcastParameters=send_libs.
    pub sends_libraries: bool,
    /// BcastExclude: libraries in these folders are not sent, since every node has them.
    pub library_folders: Vec<String>,
}

impl Default for LaunchSettings {
    fn default() -> Self {
        Self {
            kill_on_bad_exit: false,
            wait_seconds: 0,
            inactive_limit_seconds: 0,
            max_tasks_per_node: 512,
            propagate_priority: 0,
            address_space_percent: 0,
            has_interactive_step: false,
            exclusive_is_for_allocation: false,
            interactive_options: "--interactive --preserve-env --pty $SHELL".to_owned(),
            nodes_look_up_users: false,
            broadcast_folder: None,
            sends_libraries: false,
            library_folders: ["/lib", "/usr/lib", "/lib64", "/usr/lib64"]
                .map(str::to_owned)
                .into(),
        }
    }
}
