//! Detects this host's CPUs, memory, disk and GPUs, and reads its load.

use std::fs;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::statvfs::statvfs;
use slalom_config::{Config, short_host_name};
use slalom_model::{GpuStatus, Hardware, Megabytes, NodeSpec};

use crate::gpus::{GpuRules, HostGpus, NodeGpus};
use crate::machine::{Machine, Topology};

/// How long anything waits for the GPUs' driver.
pub(crate) const GPU_SCAN_TIMEOUT: Duration = Duration::from_secs(25);

/// The host apart from its GPUs. Detecting it wakes no driver.
#[derive(Clone)]
pub struct HostHardware {
    pub topology: Topology,
    pub hardware: Hardware,
}

/// The host's hardware, as `slurmd -C` prints it. Only the CPUs that this process may run on count.
/// It starts threads, so call it after [`crate::ForkServer::start`].
pub fn detect_hardware() -> Hardware {
    let host = HostHardware::detect();
    let gpus = host.find_gpus();
    let gpu_status = Some(GpuStatus {
        fault: gpus.fault.clone(),
        ..GpuStatus::default()
    });
    Hardware {
        gpu_status,
        ..host.hardware.with_gpus(gpus.devices().cloned())
    }
}

pub fn hardware_without_gpus() -> Hardware {
    HostHardware::detect().hardware
}

/// What an agent that started now would report for `node`. It starts threads, like
/// [`detect_hardware`].
pub fn inspect_node(config: &Config, node: &NodeSpec) -> Hardware {
    let host = HostHardware::detect();
    let spool = config
        .agent
        .for_node(&node.name, &short_host_name())
        .spool_dir;
    let mut gpus = host.find_gpus();
    gpus.keep_indexes(&HostGpus::load(&spool, &boot_id()));
    NodeGpus::assign(node, &host.hardware, &gpus, &GpuRules::of(config)).reported
}

impl HostHardware {
    pub fn detect() -> Self {
        let topology = Topology::read(Path::new("/"));
        let hardware = Hardware {
            memory: meminfo_size("MemTotal:"),
            tmp_disk: disk_size(Path::new("/tmp")),
            ..topology.shape()
        };
        Self { topology, hardware }
    }

    /// Scans on a thread of its own, since a failing driver can block for good.
    fn find_gpus(&self) -> HostGpus {
        let (sender, result) = mpsc::channel();
        let topology = self.topology.clone();
        let _ = std::thread::Builder::new()
            .spawn(move || _ = sender.send(HostGpus::find(Path::new("/"), &topology)));
        let timed_out = |_| HostGpus {
            cards: Vec::new(),
            fault: Some(driver_timeout_fault()),
        };
        result
            .recv_timeout(GPU_SCAN_TIMEOUT)
            .unwrap_or_else(timed_out)
    }

    /// Returns the node as its supervisors see it, and the hardware that its agent reports. `node`
    /// is its line in slurm.conf, if it has one.
    pub fn machine(
        &self,
        node: Option<&NodeSpec>,
        gpus: &HostGpus,
        rules: &GpuRules,
    ) -> (Machine, Hardware) {
        let Some(node) = node else {
            return (
                Machine::new(&self.topology, self.hardware.clone()),
                self.hardware.clone(),
            );
        };
        let NodeGpus {
            mut hardware,
            reported,
        } = NodeGpus::assign(node, &self.hardware, gpus, rules);
        if node.memory_is_detected {
            hardware.memory = self.hardware.memory;
        }
        let gpu_status = reported.gpu_status.clone().unwrap_or_default();
        (
            Machine {
                gpu_status,
                ..Machine::new(&self.topology, hardware)
            },
            reported,
        )
    }
}

pub(crate) fn driver_timeout_fault() -> String {
    format!(
        "the GPUs' driver has not answered for {} s",
        GPU_SCAN_TIMEOUT.as_secs()
    )
}

/// The first word after `label`, on the first line of `file` that has one of this type there.
fn read_field<T: std::str::FromStr>(file: &str, label: &str) -> Option<T> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| {
        line.strip_prefix(label)?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    })
}

fn meminfo_size(label: &str) -> Megabytes {
    Megabytes(read_field::<u64>("/proc/meminfo", label).unwrap_or(0) >> 10)
}

pub(crate) fn disk_size(folder: &Path) -> Megabytes {
    Megabytes(statvfs(folder).map_or(0, |disk| {
        disk.blocks().saturating_mul(disk.fragment_size()) >> 20
    }))
}

pub(crate) fn has_swap() -> bool {
    meminfo_size("SwapTotal:").0 > 0
}

pub(crate) fn free_memory() -> Megabytes {
    meminfo_size("MemAvailable:")
}

pub(crate) fn load_hundredths() -> u32 {
    (read_field::<f64>("/proc/loadavg", "").unwrap_or(0.0) * 100.0).round() as u32
}

pub(crate) fn boot_id() -> String {
    read_field("/proc/sys/kernel/random/boot_id", "")
        .unwrap_or_else(|| slalom_os::clock::booted_at().0.to_string())
}
