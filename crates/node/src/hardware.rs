//! What this host has, and how it is doing.

use std::fs;
use std::path::Path;

use nix::sys::statvfs::statvfs;
use slalom_model::{Hardware, Megabytes, NodeSpec, Timestamp};

use crate::machine::{Machine, Topology, discovery};

/// All that looking at the host has found.
#[derive(Clone)]
pub struct Survey {
    pub topology: Topology,
    pub hardware: Hardware,
}

/// Only the CPUs that this process may run on count. A GPU's driver may start threads, so call it after
/// [`crate::ForkServer::start`].
pub fn detect_hardware() -> Hardware {
    Survey::of_this_host().hardware
}

impl Survey {
    pub fn of_this_host() -> Self {
        let Self { topology, hardware } = Self::without_devices();
        let devices = discovery::gpus(Path::new("/"), &topology);
        Self { hardware: Hardware { gres: discovery::by_kind(&devices), devices, ..hardware }, topology }
    }

    /// It wakes no GPU's driver.
    pub fn without_devices() -> Self {
        let topology = Topology::read(Path::new("/"));
        let (memory, tmp_disk) = (memory_figure("MemTotal:"), disk_size(Path::new("/tmp")));
        let hardware = Hardware { memory, tmp_disk, ..topology.shape() };
        Self { topology, hardware }
    }

    pub fn machine(&self, node: Option<&NodeSpec>) -> Machine {
        let mut hardware = node.map_or(&self.hardware, |node| &node.hardware).clone();
        if node.is_some_and(|node| node.gpus_are_detected)
            && let Err(problem) = hardware.adopt_gpus(&self.hardware)
        {
            tracing::error!("{problem}");
        }
        if node.is_some_and(|node| node.memory_is_detected) {
            hardware.memory = self.hardware.memory;
        }
        Machine::new(&self.topology, hardware)
    }
}

fn figure<T: std::str::FromStr>(file: &str, label: &str) -> Option<T> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
}

fn memory_figure(label: &str) -> Megabytes {
    Megabytes(figure::<u64>("/proc/meminfo", label).unwrap_or(0) >> 10)
}

pub(crate) fn disk_size(folder: &Path) -> Megabytes {
    Megabytes(statvfs(folder).map_or(0, |disk| disk.blocks().saturating_mul(disk.fragment_size()) >> 20))
}

pub(crate) fn has_swap() -> bool {
    memory_figure("SwapTotal:").0 > 0
}

pub(crate) fn free_memory() -> Megabytes {
    memory_figure("MemAvailable:")
}

pub(crate) fn load_hundredths() -> u32 {
    (figure::<f64>("/proc/loadavg", "").unwrap_or(0.0) * 100.0).round() as u32
}

pub fn booted_at() -> Timestamp {
    Timestamp::from_seconds(figure("/proc/stat", "btime ").unwrap_or(0))
}

pub(crate) fn boot_id() -> String {
    figure("/proc/sys/kernel/random/boot_id", "").unwrap_or_else(|| booted_at().0.to_string())
}
