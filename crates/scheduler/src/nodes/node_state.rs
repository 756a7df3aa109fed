//! One node: what it has, what is free, and which jobs hold the rest.

use std::collections::BTreeMap;

use slalom_model::{
    Allocation, Capacity, GPU, IndexSet, JobId, Megabytes, Node, NodeShare, NodeSpec, Shared,
    Timestamp,
};

use crate::placement::capacity::Arithmetic;
use crate::planning::Amounts;

/// When a job will have left its nodes, and its id.
pub(crate) type Release = (Timestamp, JobId);

pub(crate) struct NodeState {
    /// The node as listings show it.
    pub node: Node,
    /// As in slurm.conf, before any correction by its agent or by scontrol.
    pub configured: Shared<NodeSpec>,
    /// All that jobs may have.
    pub total: Capacity,
    pub free: Capacity,
    /// The jobs on it, the first to leave first.
    pub jobs: BTreeMap<Release, Holding>,
    /// How many of `jobs` keep other users out.
    pub private_jobs: u32,
    /// The CPUs that each partition's jobs have, for MaxCPUsPerNode.
    pub cpus_by_partition: BTreeMap<String, IndexSet>,
    /// Some of `jobs` have the same CPUs, or have given theirs up. The CPUs in use then cannot be
    /// kept up by adding and subtracting, and are counted afresh on each change.
    has_shared_cpus: bool,
    /// The indexes of the GPUs that `jobs` hold.
    held_gpus: IndexSet,
}

/// One job's part of one node.
#[derive(PartialEq)]
pub(crate) struct Holding {
    /// The uid of the job's owner.
    pub owner: u32,
    pub amounts: Amounts,
    /// The job keeps other users out.
    pub is_private: bool,
    pub is_completing: bool,
    /// The job has shrunk, and is leaving the node. `allocation` is then what it gave back.
    pub is_given_back: bool,
    pub allocation: Shared<Allocation>,
    /// This node's position in the allocation.
    pub position: usize,
    /// It is false while an administrator has suspended the job.
    pub holds_cpus: bool,
    /// Other jobs of its partition may run on the same CPUs.
    pub shares_cpus: bool,
}

impl Holding {
    pub fn share(&self) -> &NodeShare {
        &self.allocation.nodes[self.position]
    }
}

impl NodeState {
    /// With no jobs on it.
    pub(super) fn new(node: Node) -> Self {
        let mut state = Self {
            configured: node.spec.clone(),
            node,
            total: Capacity::default(),
            free: Capacity::default(),
            jobs: BTreeMap::new(),
            private_jobs: 0,
            cpus_by_partition: BTreeMap::new(),
            has_shared_cpus: false,
            held_gpus: IndexSet::default(),
        };
        state.remove_all_jobs();
        state
    }

    /// Whether other users' jobs here keep out a job of this user, or would be kept out by it.
    pub fn excludes_user(&self, uid: u32, job_is_private: impl Fn() -> bool) -> bool {
        (self.private_jobs > 0 || job_is_private())
            && self.jobs.values().any(|holding| holding.owner != uid)
    }

    pub(super) fn add_job(&mut self, release: Release, holding: Holding, now: Timestamp) {
        let share = holding.share();
        let partition = holding.allocation.partition.clone();
        let partition_cpus = self.cpus_by_partition.entry(partition).or_default();
        *partition_cpus = partition_cpus.union(&share.cpus);
        self.held_gpus = self.held_gpus.union(&share.gpus());

        let cpus_if_unshared = self.node.used.cpus.len() + share.cpus.len();
        self.node.used.add(&share.cpus, share.memory, &share.gres);
        if !holding.holds_cpus || self.node.used.cpus.len() < cpus_if_unshared {
            self.has_shared_cpus = true;
        }
        self.node.completing += u32::from(holding.is_completing);
        self.private_jobs += u32::from(holding.is_private);
        self.jobs.insert(release, holding);
        self.jobs_changed(now);
    }

    /// Gives what the job held.
    pub(super) fn remove_job(&mut self, release: Release, now: Timestamp) -> Option<Holding> {
        let holding = self.jobs.remove(&release)?;
        let share = holding.share();
        if let Some(cpus) = self
            .cpus_by_partition
            .get_mut(&holding.allocation.partition)
        {
            *cpus = cpus.difference(&share.cpus);
        }
        self.held_gpus = self.held_gpus.difference(&share.gpus());
        self.node
            .used
            .subtract(&share.cpus, share.memory, &share.gres);
        self.node.completing -= u32::from(holding.is_completing);
        self.private_jobs -= u32::from(holding.is_private);
        self.jobs_changed(now);
        Some(holding)
    }

    pub(super) fn remove_all_jobs(&mut self) {
        self.jobs.clear();
        self.private_jobs = 0;
        self.cpus_by_partition.clear();
        self.has_shared_cpus = false;
        self.held_gpus = IndexSet::default();
        self.node.jobs = 0;
        self.node.completing = 0;
        self.total = self.capacity();
        self.node.used = self.total.emptied();
        self.recount_free();
    }

    /// Call this after a change to the node's hardware.
    pub(super) fn recount(&mut self) {
        self.total = self.capacity();
        self.recount_free();
    }

    fn capacity(&self) -> Capacity {
        let spec = &self.node.spec;
        // Until its agent says how much it has, such a node must not make a request look
        // impossible.
        let memory = if spec.memory_is_detected && self.node.host.detected.is_none() {
            Megabytes::MAX
        } else {
            Megabytes(
                spec.hardware
                    .memory
                    .0
                    .saturating_sub(spec.reserved_memory.0),
            )
        };
        Capacity {
            cpus: spec.hardware.effective_cpus(),
            memory,
            gres: spec.hardware.gres.clone(),
        }
    }

    fn jobs_changed(&mut self, now: Timestamp) {
        if self.has_shared_cpus {
            self.recount_shared_cpus();
        }
        self.node.jobs = self.jobs.len() as u32;
        self.node.last_busy_at = now;
        self.recount_free();
    }

    /// Counts the CPUs in use afresh. A CPU that several jobs have counts for the last of them to
    /// leave, since it becomes free only then.
    fn recount_shared_cpus(&mut self) {
        let mut used = IndexSet::default();
        self.cpus_by_partition.clear();
        self.has_shared_cpus = false;
        for holding in self.jobs.values_mut().rev() {
            let cpus = &holding.allocation.nodes[holding.position].cpus;
            let used_before = used.len();
            if holding.holds_cpus {
                let partition = holding.allocation.partition.clone();
                let partition_cpus = self.cpus_by_partition.entry(partition).or_default();
                *partition_cpus = partition_cpus.union(cpus);
                used = used.union(cpus);
            }
            let freed_on_leaving = used.len() - used_before;
            holding.amounts.cpus = freed_on_leaving.into();
            if freed_on_leaving < cpus.len() {
                self.has_shared_cpus = true;
            }
        }
        self.node.used.cpus = used;
    }

    fn recount_free(&mut self) {
        let used = &self.node.used;
        self.free.clone_from(&self.total);
        self.free.subtract(&used.cpus, used.memory, &used.gres);
        // GPUs go by index, since one that a job holds may have gone or have another type by now.
        for (free, total) in self.free.gres.iter_mut().zip(&self.total.gres) {
            if total.name == GPU && !total.devices.is_empty() {
                free.devices = total.devices.difference(&self.held_gpus);
                free.count = free.devices.len().into();
            }
        }
    }
}
