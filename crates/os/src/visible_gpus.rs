//! The GPUs that a personal cluster may hand out: those that its user's `CUDA_VISIBLE_DEVICES`, or
//! AMD's variables, show.
//!
//! The command that starts the cluster saves the variables in the state folder, since a daemon that
//! systemd starts does not inherit them. A command without them, as from cron, leaves the saved
//! ones: other GPUs may be other people's.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs, io};

use slalom_config::CLUSTER_VARIABLE;

pub const AMD_VARIABLE: &str = "ROCR_VISIBLE_DEVICES";
pub const NVIDIA_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";
const FILE: &str = "visible-gpus";
/// On AMD's GPUs, the first of these that is set picks among those that `ROCR_VISIBLE_DEVICES`
/// leaves.
pub const HIP_VARIABLES: [&str; 3] = ["HIP_VISIBLE_DEVICES", NVIDIA_VARIABLE, "GPU_DEVICE_ORDINAL"];

/// The variables that are set, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VisibleGpus(BTreeMap<String, String>);

/// As a shell takes them.
impl fmt::Display for VisibleGpus {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let settings: Vec<String> = self
            .0
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        out.write_str(&settings.join(" "))
    }
}

impl VisibleGpus {
    pub fn of_this_process() -> Self {
        let mut set = BTreeMap::new();
        for name in [AMD_VARIABLE].into_iter().chain(HIP_VARIABLES) {
            if let Some(value) = std::env::var_os(name) {
                set.insert(name.to_owned(), value.to_string_lossy().replace('\n', " "));
            }
        }
        Self(set)
    }

    /// Whether no variable is set, so that all GPUs are shown.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forget(state_dir: &Path) {
        let _ = fs::remove_file(state_dir.join(FILE));
    }

    /// Saves this process's variables for the cluster in `state_dir`, which is about to start.
    pub fn save_own(state_dir: &Path) -> io::Result<()> {
        // In one of the cluster's own jobs they name that job's GPUs, and not all of the user's.
        if std::env::var_os(CLUSTER_VARIABLE).is_some_and(|cluster| cluster == state_dir)
            && std::env::var_os("SLURM_JOB_ID").is_some()
        {
            return Ok(());
        }
        let visible = Self::of_this_process();
        if visible.is_empty() || visible == Self::load(state_dir) {
            return Ok(());
        }
        let text: String = visible
            .0
            .iter()
            .map(|(name, value)| format!("{name}={value}\n"))
            .collect();
        let path = state_dir.join(FILE);
        // Several commands may start the cluster at once.
        let draft = path.with_extension(std::process::id().to_string());
        fs::write(&draft, text)?;
        fs::rename(draft, path)
    }

    pub fn load(state_dir: &Path) -> Self {
        Self::parse(&fs::read_to_string(state_dir.join(FILE)).unwrap_or_default())
    }

    /// From lines of `NAME=VALUE`.
    pub fn parse(text: &str) -> Self {
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        Self(
            pairs
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
        )
    }

    pub fn get(&self, variable: &str) -> Option<&str> {
        self.0.get(variable).map(String::as_str)
    }
}
