//! The processors that this process may use, as sysfs describes them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use minicbor::{Decode, Encode};
use slalom_model::{Hardware, IndexSet};

/// A hardware thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Thread {
    /// What the kernel calls it.
    #[n(0)]
    pub number: u32,
    #[n(1)]
    pub numa_node: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology {
    /// The cores of each socket, and the threads of each core. Nothing in it is empty.
    pub sockets: Vec<Vec<Vec<Thread>>>,
    /// The NUMA nodes whose memory may be used.
    pub memory_nodes: IndexSet,
}

/// A file's text, without the white space around it.
pub(crate) fn read_line(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// A file's list of numbers, such as `0-3,8`. `None` if it is empty.
pub(crate) fn read_set(path: impl AsRef<Path>) -> Option<IndexSet> {
    read_line(path)?
        .parse()
        .ok()
        .filter(|set: &IndexSet| !set.is_empty())
}

impl Topology {
    /// `root` holds `sys` and `proc`. CPUs that are offline, or outside this process's own set, are
    /// left out.
    pub fn read(root: &Path) -> Self {
        let system = root.join("sys/devices/system");
        let status = read_line(root.join("proc/self/status")).unwrap_or_default();
        let numa_nodes = read_set(system.join("node/online")).unwrap_or_default();
        let cpus_by_numa_node: Vec<_> = numa_nodes
            .iter()
            .filter_map(|id| Some((id, read_set(system.join(format!("node/node{id}/cpulist")))?)))
            .collect();
        let cpus = usable(
            read_set(system.join("cpu/online")),
            &status,
            "Cpus_allowed_list:",
        );
        // By socket, and then by NUMA node and the core's first thread.
        let mut sockets = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for number in cpus.iter() {
            let folder = system.join(format!("cpu/cpu{number}/topology"));
            let socket =
                read_line(folder.join("physical_package_id")).and_then(|id| id.parse::<i64>().ok());
            let core = read_set(folder.join("thread_siblings_list"))
                .and_then(|threads| threads.iter().next());
            let numa_node = cpus_by_numa_node
                .iter()
                .find(|(_, cpus)| cpus.contains(number))
                .map_or(0, |(id, _)| *id);
            let cores = sockets.entry(socket).or_default();
            cores
                .entry((numa_node, core.unwrap_or(number)))
                .or_default()
                .push(Thread { number, numa_node });
        }
        Self {
            sockets: sockets
                .into_values()
                .map(|cores| cores.into_values().collect())
                .collect(),
            memory_nodes: usable(
                read_set(system.join("node/has_memory")),
                &status,
                "Mems_allowed_list:",
            ),
        }
    }

    pub fn cores(&self) -> impl Iterator<Item = &Vec<Thread>> {
        self.sockets.iter().flatten()
    }

    /// The counts of CPUs, sockets, cores and threads. Sockets or cores that differ in size are
    /// described as one socket of plain cores.
    pub fn shape(&self) -> Hardware {
        let cpus = self.cores().flatten().count() as u32;
        let sockets = self.sockets.len() as u32;
        let cores = self.sockets.iter().map(Vec::len).max().unwrap_or(1) as u32;
        let threads = self.cores().map(Vec::len).max().unwrap_or(1) as u32;
        let (sockets, cores_per_socket, threads_per_core) = if sockets * cores * threads == cpus {
            (sockets, cores, threads)
        } else {
            (1, cpus, 1)
        };
        Hardware {
            cpus,
            boards: 1,
            sockets,
            cores_per_socket,
            threads_per_core,
            ..Hardware::default()
        }
    }

    /// The real thread for each of the threads that `shape`, a node of slurm.conf, has.
    ///
    /// Its sockets are the host's sockets if those are large enough, or else its cores are the
    /// host's cores. A node with more threads than that takes all the host's, and goes round them
    /// again.
    pub fn threads_for(&self, shape: &Hardware) -> Vec<Thread> {
        let cores = shape.cores_per_socket.max(1) as usize;
        let threads = shape.threads_per_core.max(1) as usize;
        let count = shape.cores() as usize * threads;
        let mut real: Vec<&Thread> = self
            .sockets
            .iter()
            .flat_map(|socket| socket.iter().take(cores))
            .flat_map(|core| core.iter().take(threads))
            .collect();
        if real.len() < count {
            real = self
                .cores()
                .flat_map(|core| core.iter().take(threads))
                .collect();
        }
        if real.len() < count {
            real = self.cores().flatten().collect();
        }
        real.into_iter().cycle().take(count).copied().collect()
    }
}

/// Those of the `present` CPUs or NUMA nodes that the line `label` of /proc/self/status allows. If
/// that leaves none, it is number 0.
fn usable(present: Option<IndexSet>, status: &str, label: &str) -> IndexSet {
    let allowed: Option<IndexSet> = status
        .lines()
        .find_map(|line| line.strip_prefix(label))
        .and_then(|list| list.parse().ok());
    let usable = match (present, allowed) {
        (Some(present), Some(allowed)) => present.intersection(&allowed),
        (present, allowed) => present.or(allowed).unwrap_or_default(),
    };
    if usable.is_empty() {
        IndexSet::below(1)
    } else {
        usable
    }
}
