//! Which ranks there are, where they run, and the tree that joins their hosts.

use minicbor::{Decode, Encode};
use slalom_model::IndexSet;

/// The most children that a host has in the tree. Host 0 is the root.
const TREE_WIDTH: usize = 4;

/// The ranks that MPI_COMM_WORLD will hold. They count from 0 through all hosts.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct World {
    /// It has a random part, since whoever knows it can pose as a rank to the PMIx server.
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub hosts: Vec<Host>,
    /// The ranks of each program, in the order of MPI_APPNUM.
    #[n(2)]
    pub applications: Vec<IndexSet>,
}

/// One supervisor. A node has several if several parts of a heterogeneous job share it.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Host {
    #[n(0)]
    pub node: String,
    #[n(1)]
    pub ranks: IndexSet,
}

impl World {
    pub fn size(&self) -> u32 {
        self.hosts.iter().map(|host| host.ranks.len()).sum()
    }

    pub fn host_of(&self, rank: u32) -> Option<usize> {
        self.hosts.iter().position(|host| host.ranks.contains(rank))
    }

    pub fn application_of(&self, rank: u32) -> usize {
        self.applications
            .iter()
            .position(|ranks| ranks.contains(rank))
            .unwrap_or(0)
    }

    pub fn describe(&self, rank: u32) -> String {
        match self.host_of(rank) {
            Some(host) => format!("rank {rank} on {}", self.hosts[host].node),
            None => format!("rank {rank}"),
        }
    }

    pub fn parent(host: usize) -> Option<usize> {
        Some(host.checked_sub(1)? / TREE_WIDTH)
    }

    pub fn children(&self, host: usize) -> std::ops::Range<usize> {
        Self::children_among(host, self.hosts.len())
    }

    pub fn children_among(host: usize, host_count: usize) -> std::ops::Range<usize> {
        let at_most = |index: usize| index.min(host_count);
        at_most(host * TREE_WIDTH + 1)..at_most((host + 1) * TREE_WIDTH + 1)
    }

    /// The neighbour of `from` that is nearer to `to`, or `from` if they are the same.
    pub fn next_hop(from: usize, to: usize) -> usize {
        let mut ancestors = std::iter::successors(Some(to), |host| Self::parent(*host));
        let below = ancestors.find(|host| *host == from || Self::parent(*host) == Some(from));
        below.or(Self::parent(from)).unwrap_or(from)
    }

    /// `PMI_process_mapping`: blocks of first host, hosts, and ranks on each, which a reader
    /// repeats to the end. `None` if no such text fits in `limit_bytes`.
    pub fn process_mapping(&self, limit_bytes: usize) -> Option<String> {
        let mut hosts = vec![0; self.size() as usize];
        for (index, host) in self.hosts.iter().enumerate() {
            for rank in host.ranks.iter() {
                if let Some(slot) = hosts.get_mut(rank as usize) {
                    *slot = index;
                }
            }
        }
        [&hosts[..], &hosts[..shortest_period(&hosts)]]
            .into_iter()
            .map(mapping_of)
            .find(|text| text.len() < limit_bytes)
    }
}

/// `hosts` has each rank's host.
fn mapping_of(hosts: &[usize]) -> String {
    let mut blocks: Vec<(usize, usize, usize)> = Vec::new();
    for run in hosts.chunk_by(|one, next| one == next) {
        match blocks.last_mut() {
            Some((first, count, each)) if *first + *count == run[0] && *each == run.len() => {
                *count += 1
            }
            _ => blocks.push((run[0], 1, run.len())),
        }
    }
    if blocks.iter().all(|block| *block == blocks[0]) {
        blocks.truncate(1);
    }
    let blocks: String = blocks
        .iter()
        .map(|(first, count, each)| format!(",({first},{count},{each})"))
        .collect();
    format!("(vector{blocks})")
}

/// The length of the shortest start of the list that gives all of it when repeated.
fn shortest_period(list: &[usize]) -> usize {
    // For each position, the longest start of the list that also ends there, as Knuth, Morris and
    // Pratt find it.
    let mut borders = vec![0; list.len()];
    for position in 1..list.len() {
        let mut length = borders[position - 1];
        while length > 0 && list[position] != list[length] {
            length = borders[length - 1];
        }
        borders[position] = length + usize::from(list[position] == list[length]);
    }
    list.len() - borders.last().unwrap_or(&0)
}
