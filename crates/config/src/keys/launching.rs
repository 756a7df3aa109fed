//! The keys of slurm.conf about how srun, salloc and the nodes start tasks, and how programs are copied to them.

use std::path::PathBuf;

use slalom_model::SyntaxError;

use crate::Config;
use crate::keys::table::{Key, field, word};
use crate::keys::value::{items, number};

type Row = Key<Config>;

/// Slurm keeps these in 16 bits, and two values have other meanings.
const MOST: u32 = 65533;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launching {
    /// What srun does without `-K` and `-W`.
    pub kill_on_bad_exit: bool,
    pub wait_seconds: u32,
    /// InactiveLimit: how long a job outlasts the connection of its srun or salloc. Zero leaves it to the controller.
    pub absence_seconds: u32,
    pub max_tasks_per_node: u32,
    /// PropagatePrioProcess: above zero, tasks get their submitter's niceness, and at 2 more than the agent's.
    pub niceness_rule: u32,
    /// VSizeFactor: a process's address space, as a share of its step's memory. Zero means any.
    pub address_space_percent: u32,
    /// salloc without a command runs srun with `interactive_options`, which are words for a shell.
    pub has_interactive_step: bool,
    pub interactive_options: String,
    /// disable_send_gids: each node finds the groups, home and shell of a job's owner itself.
    pub nodes_look_up_users: bool,
    /// BcastParameters: DestDir and send_libs.
    pub broadcast_folder: Option<PathBuf>,
    pub sends_libraries: bool,
    /// BcastExclude: every node has the libraries under these.
    pub library_folders: Vec<String>,
}

impl Launching {
    /// A value of BcastExclude, or of an option that replaces it.
    pub fn read_folders(text: &str) -> Result<Vec<String>, SyntaxError> {
        match items(text).find(|item| !item.starts_with('/')) {
            _ if text.eq_ignore_ascii_case("none") => Ok(Vec::new()),
            Some(item) => Err(SyntaxError::not(item, "a full path, or NONE alone")),
            None => Ok(items(text).map(str::to_owned).collect()),
        }
    }
}

impl Default for Launching {
    fn default() -> Self {
        Self {
            kill_on_bad_exit: false,
            wait_seconds: 0,
            absence_seconds: 0,
            max_tasks_per_node: 512,
            niceness_rule: 0,
            address_space_percent: 0,
            has_interactive_step: false,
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

pub(super) const KEYS: &[Row] = &[
    field!(
        "BcastExclude",
        policy.launching.library_folders,
        Launching::read_folders
    ),
    Row::choice("BcastParameters", BROADCAST).null(),
    field!("InactiveLimit", policy.launching.absence_seconds, |text| {
        number(text, 0, MOST)
    })
    .unit("sec"),
    field!(
        "InteractiveStepOptions",
        policy.launching.interactive_options
    ),
    field!("KillOnBadExit", policy.launching.kill_on_bad_exit),
    Row::unsupported("LaunchParameters", "launching has no such option")
        .except(PARAMETERS)
        .null(),
    field!("MaxBatchRequeue", policy.requeues_before_hold),
    field!(
        "MaxTasksPerNode",
        policy.launching.max_tasks_per_node,
        |text| number(text, 1, MOST)
    ),
    field!(
        "PropagatePrioProcess",
        policy.launching.niceness_rule,
        |text| number(text, 0, 2)
    ),
    field!(
        "VSizeFactor",
        policy.launching.address_space_percent,
        |text| number(text, 0, MOST)
    )
    .unit("percent"),
    field!("WaitTime", policy.launching.wait_seconds, |text| number(
        text, 0, MOST
    ))
    .unit("sec"),
];

const BROADCAST: &[Row] = &[
    field!("DestDir", policy.launching.broadcast_folder),
    word!("send_libs", policy.launching.sends_libraries = true),
    Row::not_needed("Compression", "files are sent as they are"),
];

const PARAMETERS: &[Row] = &[
    word!(
        "use_interactive_step",
        policy.launching.has_interactive_step = true
    ),
    word!(
        "disable_send_gids",
        policy.launching.nodes_look_up_users = true
    ),
];
