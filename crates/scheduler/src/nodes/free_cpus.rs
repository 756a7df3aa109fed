//! Running totals of free CPUs, so that a pass need not look at the nodes that have none.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use slalom_model::{NodeId, Timestamp};

use super::node_state::Release;

/// Nodes that are out of service count too.
#[derive(Default)]
pub(super) struct FreeCpus {
    total: u64,
    /// The nodes that have a free CPU.
    with_free_cpu: BTreeSet<NodeId>,
    /// The CPUs of each running job.
    releases: BTreeMap<Release, u64>,
}

impl FreeCpus {
    /// A node had `before` free CPUs, and has `after` now.
    pub fn node_changed(&mut self, node: NodeId, before: u32, after: u32) {
        self.total = self.total - u64::from(before) + u64::from(after);
        if before == 0 && after > 0 {
            self.with_free_cpu.insert(node);
        } else if before > 0 && after == 0 {
            self.with_free_cpu.remove(&node);
        }
    }

    pub fn job_took(&mut self, release: Release, cpus: u32) {
        *self.releases.entry(release).or_default() += u64::from(cpus);
    }

    pub fn job_gave_back(&mut self, release: Release, cpus: u32) {
        match self.releases.get_mut(&release) {
            Some(held) if *held > u64::from(cpus) => *held -= u64::from(cpus),
            _ => {
                self.releases.remove(&release);
            }
        }
    }

    pub fn forget_jobs(&mut self) {
        self.releases.clear();
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn with_free_cpu(&self, among: Range<NodeId>) -> impl Iterator<Item = NodeId> + Clone {
        self.with_free_cpu.range(among).copied()
    }

    pub fn with_free_cpu_count(&self) -> usize {
        self.with_free_cpu.len()
    }

    pub fn releases(&self) -> impl ExactSizeIterator<Item = (Timestamp, u64)> {
        self.releases.iter().map(|((at, _), cpus)| (*at, *cpus))
    }
}
