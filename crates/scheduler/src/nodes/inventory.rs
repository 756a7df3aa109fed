//! The nodes, and what is free on each.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::take;
use std::ops::Range;

use imbl::Vector;
use slalom_model::{
    Allocation, Capacity, GPU, Host, IndexSet, Job, JobId, JobState, Link, Megabytes, Node,
    NodeShare, NodeSpec, Shared, Timestamp,
};

use crate::Snapshot;
use crate::placement::capacity::Arithmetic;
use crate::planning::{Amounts, release_time};

pub(crate) struct NodeState {
    pub node: Node,
    /// As in slurm.conf, before any correction.
    pub configured: Shared<NodeSpec>,
    /// All that jobs may have.
    pub total: Capacity,
    pub free: Capacity,
    /// By when they will have left.
    pub jobs: BTreeMap<(Timestamp, JobId), Holding>,
    /// How many of `jobs` keep other users out.
    pub private_jobs: u32,
    pub cpus_by_partition: BTreeMap<String, IndexSet>,
    /// Some of `jobs` have the same CPUs, or have given theirs up.
    is_stacked: bool,
    /// The indexes of the GPUs that `jobs` hold.
    held_gpus: IndexSet,
}

#[derive(PartialEq)]
pub(crate) struct Holding {
    pub owner: u32,
    pub amounts: Amounts,
    /// It keeps other users out.
    pub is_private: bool,
    pub allocation: Shared<Allocation>,
    /// This node's, in the allocation.
    pub position: usize,
    pub holds_cpus: bool,
    /// Others of its partition may join it on them.
    pub shares_cpus: bool,
}

impl Holding {
    pub fn share(&self) -> &NodeShare {
        &self.allocation.nodes[self.position]
    }
}

#[derive(Default)]
pub(crate) struct Inventory {
    slots: Vec<NodeState>,
    by_name: HashMap<String, usize>,
    unpublished: BTreeSet<usize>,
    /// Counts the edits that may have changed what could run where, as jobs that come and go do not.
    revision: u64,
    /// On all nodes together, and the nodes that have any. Both leave out the nodes in `uncounted`.
    free_cpus: u64,
    vacant: BTreeSet<usize>,
    /// Edited since the last count.
    uncounted: BTreeSet<usize>,
    /// The CPUs of each running job, by when it will have left.
    releases: BTreeMap<(Timestamp, JobId), u64>,
    /// How many holdings, on all nodes together, keep other users out.
    private_holdings: usize,
}

impl NodeState {
    fn occupy(
        &mut self,
        job: &Job,
        share: &NodeShare,
        holding: Holding,
        arriving: bool,
        now: Timestamp,
    ) {
        let (key, is_private) = ((release_time(job), job.id), holding.is_private);
        let is_completing = matches!(job.state, JobState::Completing { .. });
        let held = self
            .cpus_by_partition
            .entry(job.partitions()[0].clone())
            .or_default();
        *held = if arriving {
            held.union(&share.cpus)
        } else {
            held.difference(&share.cpus)
        };
        if arriving {
            let (apart, holds_cpus) = (
                self.node.used.cpus.len() + share.cpus.len(),
                holding.holds_cpus,
            );
            self.jobs.insert(key, holding);
            self.held_gpus = self.held_gpus.union(&share.gpus());
            self.node.used.add(&share.cpus, share.memory, &share.gres);
            self.is_stacked |= !holds_cpus || self.node.used.cpus.len() < apart;
            self.node.completing += u32::from(is_completing);
            self.private_jobs += u32::from(is_private);
        } else {
            self.jobs.remove(&key);
            self.held_gpus = self.held_gpus.difference(&share.gpus());
            self.node
                .used
                .subtract(&share.cpus, share.memory, &share.gres);
            self.node.completing -= u32::from(is_completing);
            self.private_jobs -= u32::from(is_private);
        }
        if self.is_stacked {
            self.restack();
        }
        self.node.jobs = self.jobs.len() as u32;
        self.node.last_busy_at = now;
        self.recount_free();
    }

    /// Counts the CPUs in use afresh. One that several jobs have will be given back by the last of them to leave.
    fn restack(&mut self) {
        let mut used = IndexSet::default();
        self.cpus_by_partition.clear();
        self.is_stacked = false;
        for holding in self.jobs.values_mut().rev() {
            let (cpus, before) = (&holding.allocation.nodes[holding.position].cpus, used.len());
            if holding.holds_cpus {
                let held = self
                    .cpus_by_partition
                    .entry(holding.allocation.partition.clone())
                    .or_default();
                (*held, used) = (held.union(cpus), used.union(cpus));
            }
            holding.amounts.cpus = (used.len() - before).into();
            self.is_stacked |= used.len() - before < cpus.len();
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

    /// After a change to the node's hardware.
    pub fn recount(&mut self) {
        let spec = &self.node.spec;
        // Until its agent says how much it has, such a node must not make a request look impossible.
        let memory = match spec.memory_is_detected && self.node.host.detected.is_none() {
            true => Megabytes::MAX,
            false => Megabytes(
                spec.hardware
                    .memory
                    .0
                    .saturating_sub(spec.reserved_memory.0),
            ),
        };
        self.total = Capacity {
            cpus: IndexSet::below(spec.hardware.cpus),
            memory,
            gres: spec.hardware.gres.clone(),
        };
        self.recount_free();
    }

    /// Whether jobs of other users forbid, or are forbidden by, a job of this user.
    pub fn excludes_user(&self, uid: u32, is_private: impl Fn() -> bool) -> bool {
        (self.private_jobs > 0 || is_private())
            && self.jobs.values().any(|holding| holding.owner != uid)
    }
}

impl Inventory {
    /// Nodes that stay keep their service, their link and what their agent has said.
    pub fn reconfigured(self, specs: Vec<NodeSpec>, now: Timestamp) -> Self {
        let mut inventory = Self::default();
        for spec in specs.into_iter().map(Shared::new) {
            let mut node = self
                .find(&spec.name)
                .map(|old| self.slots[old].node.clone())
                .unwrap_or_else(|| Node {
                    spec: spec.clone(),
                    service: spec.initial.clone().into(),
                    link: Link::Unknown { since: now },
                    host: Shared::default(),
                    used: Capacity::default(),
                    jobs: 0,
                    completing: 0,
                    last_busy_at: now,
                    reservation: None,
                });
            if node.spec.initial != spec.initial {
                let incarnation = node.service.incarnation.clone();
                node.service = slalom_model::Service {
                    incarnation,
                    ..spec.initial.clone()
                }
                .into();
            }
            node.spec = spec;
            inventory.push(node);
        }
        inventory
    }

    /// The snapshot's nodes, with its jobs on them.
    pub fn from_snapshot(snapshot: &Snapshot, now: Timestamp) -> Self {
        let mut inventory = Self::default();
        for node in snapshot.nodes() {
            inventory.push(Node::clone(node));
        }
        inventory.vacate();
        for job in snapshot.jobs.values().filter(|job| !job.is_ended()) {
            if let Some(run) = job.run() {
                inventory.occupy(snapshot, job, &run.held_positions(), true, now);
            }
        }
        inventory.count_free_cpus();
        inventory
    }

    /// Adds a node, which has no capacity until [`Self::vacate`].
    fn push(&mut self, node: Node) {
        let index = self.slots.len();
        self.by_name.insert(node.spec.name.clone(), index);
        self.uncounted.insert(index);
        self.slots.push(NodeState {
            configured: node.spec.clone(),
            node,
            total: Capacity::default(),
            free: Capacity::default(),
            jobs: BTreeMap::new(),
            private_jobs: 0,
            cpus_by_partition: BTreeMap::new(),
            is_stacked: false,
            held_gpus: IndexSet::default(),
        });
    }

    /// Marks every node as having no jobs.
    pub fn vacate(&mut self) {
        self.releases.clear();
        self.private_holdings = 0;
        for index in 0..self.len() {
            let slot = self.edit(index);
            slot.recount();
            slot.jobs.clear();
            slot.held_gpus = IndexSet::default();
            slot.cpus_by_partition.clear();
            (
                slot.node.used,
                slot.node.jobs,
                slot.node.completing,
                slot.private_jobs,
            ) = (slot.total.emptied(), 0, 0, 0);
            slot.recount_free();
        }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// The positions of those that exist.
    pub fn find_all<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> IndexSet {
        names
            .into_iter()
            .filter_map(|name| self.find(name))
            .map(|index| index as u32)
            .collect()
    }

    /// Where the node comes in slurm.conf.
    pub fn position(&self, index: usize) -> usize {
        index
    }

    pub fn name(&self, index: usize) -> &str {
        &self.slots[index].node.spec.name
    }

    pub fn get(&self, index: usize) -> &NodeState {
        &self.slots[index]
    }

    pub fn all(&self) -> impl Iterator<Item = &NodeState> {
        self.slots.iter()
    }

    pub fn has_feature(&self, feature: &str) -> bool {
        let mut features = self.all().flat_map(|state| &state.node.spec.features);
        features.any(|known| known == feature)
    }

    pub fn slots(&self) -> &[NodeState] {
        &self.slots
    }

    pub fn edit(&mut self, index: usize) -> &mut NodeState {
        self.revision += 1;
        self.unpublished.insert(index);
        if self.uncounted.insert(index) {
            self.tally(index, false);
        }
        &mut self.slots[index]
    }

    /// For what an agent says of its load, which decides nothing.
    pub fn edit_host(&mut self, index: usize) -> &mut Host {
        self.unpublished.insert(index);
        self.slots[index].node.host.edit()
    }

    /// Enters a job on the nodes at these positions of its allocation, or takes it off them.
    pub fn occupy(
        &mut self,
        records: &Snapshot,
        job: &Job,
        positions: &IndexSet,
        arriving: bool,
        now: Timestamp,
    ) {
        let Some(run) = job.run() else { return };
        let is_private = records.keeps_other_users_out(job, &run.allocation.partition);
        for position in positions.iter().map(|position| position as usize) {
            let share = &run.allocation.nodes[position];
            let Some(index) = self.find(&share.node) else {
                continue;
            };
            let holding = Holding {
                owner: job.owner.uid,
                amounts: Amounts::of_share(&records.policy, &self.slots[index].total, share),
                is_private,
                allocation: run.allocation.clone(),
                position,
                holds_cpus: run.holds_cpus(),
                shares_cpus: run.jobs_per_cpu > 1 && !run.is_displaced(),
            };
            self.occupy_node(index, job, share, holding, arriving, now);
            if arriving {
                self.private_holdings += usize::from(is_private);
            } else {
                self.private_holdings -= usize::from(is_private);
            }
        }
    }

    /// Whether any running job keeps other users off its nodes.
    pub fn has_private_jobs(&self) -> bool {
        self.private_holdings > 0
    }

    fn occupy_node(
        &mut self,
        index: usize,
        job: &Job,
        share: &NodeShare,
        own: Holding,
        arriving: bool,
        now: Timestamp,
    ) {
        self.unpublished.insert(index);
        let (key, is_counted) = (
            (release_time(job), job.id),
            !self.uncounted.contains(&index),
        );
        is_counted.then(|| self.tally(index, false));
        self.slots[index].occupy(job, share, own, arriving, now);
        is_counted.then(|| self.tally(index, true));
        let cpus = u64::from(share.cpus.len());
        if arriving {
            *self.releases.entry(key).or_default() += cpus;
        } else if let Some(held) = self.releases.get_mut(&key).filter(|held| **held > cpus) {
            *held -= cpus;
        } else {
            self.releases.remove(&key);
        }
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    fn tally(&mut self, index: usize, is_in: bool) {
        let cpus = u64::from(self.slots[index].free.cpus.len());
        self.free_cpus = if is_in {
            self.free_cpus + cpus
        } else {
            self.free_cpus - cpus
        };
        _ = if is_in && cpus > 0 {
            self.vacant.insert(index)
        } else {
            self.vacant.remove(&index)
        };
    }

    /// Counts the edited nodes, so that asking what is free is cheap again.
    pub fn count_free_cpus(&mut self) {
        take(&mut self.uncounted)
            .into_iter()
            .for_each(|index| self.tally(index, true));
    }

    /// Nodes out of service count too.
    pub fn free_cpus(&self) -> u64 {
        self.uncounted.iter().fold(self.free_cpus, |sum, index| {
            sum + u64::from(self.slots[*index].free.cpus.len())
        })
    }

    /// At least all the nodes in the range that have a free CPU.
    pub fn vacant(&self, among: Range<usize>) -> impl Iterator<Item = usize> + Clone {
        let (mut counted, mut edited) = (
            self.vacant.range(among.clone()).peekable(),
            self.uncounted.range(among).peekable(),
        );
        std::iter::from_fn(move || {
            counted
                .next_if(|own| edited.peek().is_none_or(|other| own < other))
                .or_else(|| edited.next())
                .copied()
        })
    }

    /// At least as many as [`Self::vacant`] gives.
    pub fn vacancies(&self) -> usize {
        self.vacant.len() + self.uncounted.len()
    }

    /// When running jobs will give back how many CPUs, the soonest first.
    pub fn releases(&self) -> impl ExactSizeIterator<Item = (Timestamp, u64)> {
        self.releases.iter().map(|((at, _), cpus)| (*at, *cpus))
    }

    pub fn is_up(&self, name: &str) -> bool {
        self.find(name)
            .is_some_and(|index| self.slots[index].node.link == Link::Up)
    }

    /// The nodes edited since they were last published.
    pub fn touched(&self) -> Vec<usize> {
        self.unpublished.iter().copied().collect()
    }

    pub fn publish(&mut self, nodes: &mut Vector<Shared<Node>>) {
        let changed = take(&mut self.unpublished);
        if nodes.len() != self.len() {
            *nodes = self
                .slots
                .iter()
                .map(|slot| slot.node.clone().into())
                .collect();
            return;
        }
        for index in changed {
            nodes.set(index, self.slots[index].node.clone().into());
        }
    }
}
