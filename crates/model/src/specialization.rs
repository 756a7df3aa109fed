//! Specialized cores: those that a node keeps for the system's own work, and that no task runs on.
//!
//! slurm.conf chooses them for each node. A job that has the node to itself may ask for more of
//! them or for fewer, with `--core-spec` or `--thread-spec`.

use minicbor::{Decode, Encode};

use crate::{Hardware, IndexSet};

/// How much of each of its nodes a job leaves to the system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Specialization {
    #[n(0)]
    Cores(#[n(0)] u32),
    #[n(1)]
    Threads(#[n(0)] u32),
}

impl Specialization {
    pub fn cores(self) -> Option<u32> {
        match self {
            Self::Cores(count) => Some(count),
            Self::Threads(_) => None,
        }
    }

    pub fn threads(self) -> Option<u32> {
        match self {
            Self::Cores(_) => None,
            Self::Threads(count) => Some(count),
        }
    }
}

impl Hardware {
    /// The CPUs that the specialization leaves for tasks.
    ///
    /// The node's own specialized CPUs are set aside before any other. If fewer are wanted, those
    /// that are first in order are freed.
    pub fn cpus_left_by(&self, wanted: Specialization, from_first: bool) -> IndexSet {
        let count = match wanted {
            Specialization::Cores(cores) => cores.saturating_mul(self.cpus_per_core()),
            Specialization::Threads(threads) => threads,
        };
        let (configured, others): (Vec<u32>, Vec<u32>) = self
            .specialization_order(from_first)
            .partition(|cpu| self.specialized_cpus.contains(*cpu));
        let candidates = configured.into_iter().rev().chain(others);
        let set_aside: IndexSet = candidates.take(count as usize).collect();
        IndexSet::below(self.cpus).difference(&set_aside)
    }

    /// All CPUs, core by core: the last core of each socket in turn, starting with the last socket,
    /// and then the cores before those. With `from_first` it starts at the other end.
    fn specialization_order(&self, from_first: bool) -> impl Iterator<Item = u32> {
        let cpus_per_core = self.cpus_per_core();
        let cores = self.cpus / cpus_per_core;
        let sockets = self.sockets.max(1);
        (0..cores).flat_map(move |turn| {
            let socket = turn % sockets;
            let mut core = socket * (cores / sockets) + turn / sockets;
            if !from_first {
                core = cores - 1 - core;
            }
            (core * cpus_per_core..(core + 1) * cpus_per_core).rev()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Specialization::{Cores, Threads};
    use super::*;

    #[test]
    fn the_nodes_own_cores_are_set_aside_first() {
        for (configured, wanted, left) in [
            ("", Cores(1), "0-5"),
            ("", Cores(3), "0-1"),
            ("", Cores(u32::MAX), ""),
            ("", Threads(3), "0-2,4-5"),
            ("2-3,6-7", Cores(0), "0-7"),
            ("2-3,6-7", Cores(1), "0-1,4-7"),
            ("0-3", Cores(1), "2-7"),
            ("0-3", Cores(3), "4-5"),
        ] {
            let hardware = Hardware {
                cpus: 8,
                sockets: 2,
                cores_per_socket: 2,
                threads_per_core: 2,
                specialized_cpus: configured.parse().unwrap_or_default(),
                ..Hardware::default()
            };
            let cpus = hardware.cpus_left_by(wanted, false);
            assert_eq!(cpus.to_string(), left, "{configured} {wanted:?}");
        }
    }
}
