//! What this host has, and how it is doing.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::statvfs::statvfs;
use nix::unistd::Pid;
use nvml_wrapper::Nvml;
use slalom_model::{GPU, GresShare, Hardware, IndexSet, Megabytes, Timestamp};

/// Only the CPUs that this process may run on count. A GPU's driver may start threads, so call it after
/// [`crate::ForkServer::start`].
pub fn detect_hardware() -> Hardware {
    let allowed = sched_getaffinity(Pid::from_raw(0));
    let cpus: Vec<usize> = match allowed {
        Ok(mask) => (0..CpuSet::count()).filter(|cpu| mask.is_set(*cpu) == Ok(true)).collect(),
        Err(_) => (0..std::thread::available_parallelism().map_or(1, usize::from)).collect(),
    };
    let sysfs = Path::new("/sys");
    Hardware {
        memory: memory_figure("MemTotal:"),
        tmp_disk: disk_size(Path::new("/tmp")),
        gres: by_kind([nvidia_gpus(), amd_gpus(sysfs)].concat()),
        ..processors(sysfs, &cpus)
    }
}

/// Sockets or cores that differ in size are described as one socket of plain cores.
fn processors(sysfs: &Path, cpus: &[usize]) -> Hardware {
    let mut threads_by_core = BTreeMap::<_, BTreeMap<_, u32>>::new();
    for cpu in cpus {
        let read = |name| fs::read_to_string(sysfs.join(format!("devices/system/cpu/cpu{cpu}/topology/{name}"))).ok();
        let core = read("thread_siblings_list").unwrap_or_else(|| cpu.to_string());
        *threads_by_core.entry(read("physical_package_id")).or_default().entry(core).or_default() += 1;
    }
    let count = cpus.len() as u32;
    let sockets = threads_by_core.len() as u32;
    let cores = threads_by_core.values().map(BTreeMap::len).max().unwrap_or(1) as u32;
    let threads = threads_by_core.values().flat_map(BTreeMap::values).copied().max().unwrap_or(1);
    let (sockets, cores_per_socket, threads_per_core) =
        if sockets * cores * threads == count { (sockets, cores, threads) } else { (1, count, 1) };
    Hardware { cpus: count, boards: 1, sockets, cores_per_socket, threads_per_core, ..Hardware::default() }
}

/// Each GPU's type, in the order of nvidia-smi.
fn nvidia_gpus() -> Vec<Option<String>> {
    let Ok(library) = Nvml::init() else { return Vec::new() };
    let name = |index| library.device_by_index(index).and_then(|device| device.name()).ok();
    (0..library.device_count().unwrap_or(0)).map(|index| Some(name(index)?.to_lowercase().replace(' ', "_"))).collect()
}

/// The compute driver lists processors too, under the id 0.
fn amd_gpus(sysfs: &Path) -> Vec<Option<String>> {
    let nodes = (0..).map(|index| sysfs.join(format!("class/kfd/kfd/topology/nodes/{index}")));
    let read = |node: &Path, name| Some(fs::read_to_string(node.join(name)).ok()?.trim().to_lowercase());
    let gpus = nodes.take_while(|node| node.exists()).filter(|node| read(node, "gpu_id").is_some_and(|id| id != "0"));
    gpus.map(|node| read(&node, "name").filter(|name| !name.is_empty()).map(|name| name.replace(' ', "_"))).collect()
}

fn by_kind(gpus: Vec<Option<String>>) -> Vec<GresShare> {
    let mut shares: Vec<GresShare> = Vec::new();
    for (index, kind) in (0..).zip(gpus) {
        let device = IndexSet::from(index..index + 1);
        match shares.iter_mut().find(|share| share.kind == kind) {
            Some(share) => (share.count, share.devices) = (share.count + 1, share.devices.union(&device)),
            None => shares.push(GresShare { name: GPU.to_owned(), kind, count: 1, devices: device }),
        }
    }
    shares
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

#[cfg(test)]
mod tests {
    use super::*;

    fn write(path: std::path::PathBuf, text: impl ToString) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.to_string() + "\n").unwrap();
    }

    #[test]
    fn the_shape_is_that_of_the_allowed_cpus() {
        let sysfs = tempfile::tempdir().unwrap();
        for cpu in 0..8 {
            let topology = sysfs.path().join(format!("devices/system/cpu/cpu{cpu}/topology"));
            write(topology.join("physical_package_id"), cpu % 4 / 2);
            write(topology.join("thread_siblings_list"), format!("{},{}", cpu % 4, cpu % 4 + 4));
        }
        let shape = |cpus: &[usize]| {
            let found = processors(sysfs.path(), cpus);
            [found.cpus, found.sockets, found.cores_per_socket, found.threads_per_core]
        };
        assert_eq!(shape(&[0, 1, 2, 3, 4, 5, 6, 7]), [8, 2, 2, 2]);
        assert_eq!(shape(&[0, 4]), [2, 1, 1, 2]);
        assert_eq!(shape(&[0, 1, 4]), [3, 1, 3, 1]);
    }

    #[test]
    fn amd_gpus_are_numbered_across_types_and_processors_are_left_out() {
        let sysfs = tempfile::tempdir().unwrap();
        for (index, (id, name)) in [(0, ""), (11, "aldebaran"), (12, "navi"), (13, "aldebaran")].iter().enumerate() {
            let node = sysfs.path().join(format!("class/kfd/kfd/topology/nodes/{index}"));
            write(node.join("gpu_id"), id);
            write(node.join("name"), name);
        }
        let found = by_kind(amd_gpus(sysfs.path()));
        let found: Vec<_> = found.iter().map(|share| (share.kind.as_deref(), share.devices.to_string())).collect();
        assert_eq!(found, [(Some("aldebaran"), "0,2".to_owned()), (Some("navi"), "1".to_owned())]);
    }
}
