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
    /// Its NUMA node.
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

pub(crate) fn read_line(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

pub(crate) fn read_set(path: impl AsRef<Path>) -> Option<IndexSet> {
    read_line(path)?
        .parse()
        .ok()
        .filter(|set: &IndexSet| !set.is_empty())
}

impl Topology {
    /// `root` holds `sys` and `proc`. CPUs that are offline, or outside this process's own set, are left out.
    pub fn read(root: &Path) -> Self {
        let (system, status) = (
            root.join("sys/devices/system"),
            read_line(root.join("proc/self/status")),
        );
        let within = |label: &str, present: Option<IndexSet>| {
            let allowed = status
                .iter()
                .flat_map(|text| text.lines())
                .find_map(|line| line.strip_prefix(label));
            let sets = [present, allowed.and_then(|list| list.parse().ok())]
                .into_iter()
                .flatten();
            sets.reduce(|all, set| all.intersection(&set))
                .filter(|set| !set.is_empty())
                .unwrap_or(IndexSet::below(1))
        };
        let domains = read_set(system.join("node/online")).unwrap_or_default();
        let domains: Vec<_> = domains
            .iter()
            .filter_map(|id| Some((id, read_set(system.join(format!("node/node{id}/cpulist")))?)))
            .collect();
        let mut sockets = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for number in within("Cpus_allowed_list:", read_set(system.join("cpu/online"))).iter() {
            let folder = system.join(format!("cpu/cpu{number}/topology"));
            let socket =
                read_line(folder.join("physical_package_id")).and_then(|id| id.parse::<i64>().ok());
            let core = read_set(folder.join("thread_siblings_list"))
                .and_then(|threads| threads.iter().next());
            let numa_node = domains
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
            memory_nodes: within(
                "Mems_allowed_list:",
                read_set(system.join("node/has_memory")),
            ),
        }
    }

    pub fn cores(&self) -> impl Iterator<Item = &Vec<Thread>> {
        self.sockets.iter().flatten()
    }

    /// Sockets or cores that differ in size are described as one socket of plain cores.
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

    /// The real thread for each of the threads that `shape` has. Socket stands for socket and core for core where they
    /// are large enough; a node with more threads than the machine goes round it again.
    pub fn threads_for(&self, shape: &Hardware) -> Vec<Thread> {
        let (cores, threads) = (
            shape.cores_per_socket.max(1) as usize,
            shape.threads_per_core.max(1) as usize,
        );
        let count = shape.cores() as usize * threads;
        let by_sockets = self
            .sockets
            .iter()
            .flat_map(|socket| socket.iter().take(cores));
        let by_sockets: Vec<_> = by_sockets
            .flat_map(|core| core.iter().take(threads))
            .collect();
        let by_cores: Vec<_> = self
            .cores()
            .flat_map(|core| core.iter().take(threads))
            .collect();
        let real = [by_sockets, by_cores]
            .into_iter()
            .find(|real| real.len() >= count);
        real.unwrap_or_else(|| self.cores().flatten().collect())
            .into_iter()
            .cycle()
            .take(count)
            .copied()
            .collect()
    }
}
