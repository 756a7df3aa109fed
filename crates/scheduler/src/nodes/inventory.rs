//! All the nodes, by id and by name.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::take;
use std::ops::Range;

use imbl::Vector;
use slalom_model::{
    Allocation, Capacity, Host, IndexSet, Job, JobId, JobState, Link, Node, NodeId, NodeSpec,
    Service, Shared, Timestamp,
};

use super::free_cpus::FreeCpus;
use super::{Holding, NodeSet, NodeState, NodeTable};
use crate::Snapshot;
use crate::planning::{Amounts, release_time};

#[derive(Default)]
pub(crate) struct Inventory {
    /// By id. A node that has been removed leaves a gap.
    entries: Vec<Option<Entry>>,
    /// The ids in the order of slurm.conf, which is that of listings and of allocations.
    order: Vec<NodeId>,
    by_name: HashMap<String, NodeId>,
    /// The nodes that have been removed. One that comes back gets its old id.
    former_ids: HashMap<String, NodeId>,
    free_cpus: FreeCpus,
    /// How many holdings, on all nodes together, keep other users out.
    private_holdings: usize,
    /// Counts the edits that may have changed what could run where. Jobs that come and go do not.
    revision: u64,

    // What has changed in this batch.
    unpublished: BTreeSet<NodeId>,
    order_is_unpublished: bool,
    unsaved_services: BTreeSet<NodeId>,
    unsaved_descriptions: BTreeMap<NodeId, Shared<NodeSpec>>,
}

struct Entry {
    state: NodeState,
    /// In `order`.
    position: usize,
}

/// The rows of nodes that a batch has changed.
pub(crate) struct UnsavedNodes {
    pub services: Vec<(String, Shared<Service>)>,
    pub descriptions: Vec<(NodeId, Shared<NodeSpec>)>,
}

/// Reading.
impl Inventory {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    /// A value for each node.
    pub fn table<T: Default>(&self, mut value_of: impl FnMut(NodeId) -> T) -> NodeTable<T> {
        let mut values = Vec::new();
        values.resize_with(self.entries.len(), T::default);
        for id in self.ids() {
            values[id.index()] = value_of(id);
        }
        NodeTable(values)
    }

    /// In the order of slurm.conf.
    pub fn ids(&self) -> impl Iterator<Item = NodeId> + Clone {
        self.order.iter().copied()
    }

    /// In the order of slurm.conf.
    pub fn all(&self) -> impl Iterator<Item = &NodeState> + Clone {
        self.ids().map(|id| self.get(id))
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    /// Those of the named nodes that exist.
    pub fn find_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> NodeSet {
        let ids = names.into_iter().map(|name| self.find(name.as_ref()));
        ids.flatten().collect()
    }

    pub fn get(&self, id: NodeId) -> &NodeState {
        &self.entry(id).state
    }

    /// Where the node comes in slurm.conf.
    pub fn position(&self, id: NodeId) -> usize {
        self.entry(id).position
    }

    /// The key of the order in which placement tries nodes: the lightest first, then as in
    /// slurm.conf.
    pub fn weight_order(&self, id: NodeId) -> impl Ord + use<> {
        let entry = self.entry(id);
        (entry.state.node.spec.weight, entry.position)
    }

    fn entry(&self, id: NodeId) -> &Entry {
        let entry = self.entries[id.index()].as_ref();
        entry.expect("no index keeps the id of a node that has been removed")
    }

    pub fn name(&self, id: NodeId) -> &str {
        &self.get(id).node.spec.name
    }

    /// Whether there is such a node, and its agent is connected.
    pub fn is_up(&self, name: &str) -> bool {
        let id = self.find(name);
        id.is_some_and(|id| self.get(id).node.link == Link::Up)
    }

    /// Whether the node is down and its agent cannot be asked, or it is gone from the
    /// configuration.
    pub fn is_abandoned(&self, name: &str) -> bool {
        let Some(id) = self.find(name) else {
            return true;
        };
        let node = &self.get(id).node;
        node.link != Link::Up && (node.service.down || node.service.future)
    }

    pub fn jobs_on(&self, id: NodeId) -> Vec<JobId> {
        self.get(id).jobs.keys().map(|(_, job)| *job).collect()
    }

    pub fn has_feature(&self, feature: &str) -> bool {
        let mut features = self.all().flat_map(|state| &state.node.spec.features);
        features.any(|known| known == feature)
    }

    /// Whether any running job keeps other users off its nodes.
    pub fn has_private_jobs(&self) -> bool {
        self.private_holdings > 0
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// On all nodes together, those out of service included.
    pub fn free_cpus(&self) -> u64 {
        self.free_cpus.total()
    }

    /// The nodes in the range that have a free CPU, by id.
    pub fn with_free_cpu(&self, among: Range<NodeId>) -> impl Iterator<Item = NodeId> + Clone {
        self.free_cpus.with_free_cpu(among)
    }

    /// How many nodes have a free CPU.
    pub fn with_free_cpu_count(&self) -> usize {
        self.free_cpus.with_free_cpu_count()
    }

    /// When running jobs will give back how many CPUs, the soonest first.
    pub fn releases(&self) -> impl ExactSizeIterator<Item = (Timestamp, u64)> {
        self.free_cpus.releases()
    }

    /// The nodes that have changed in this batch.
    pub fn touched(&self) -> Vec<NodeId> {
        self.unpublished.iter().copied().collect()
    }
}

/// Adding and removing nodes.
impl Inventory {
    /// The configured nodes, with the ids and the service that the store has for them.
    pub fn restore(
        specs: Vec<NodeSpec>,
        descriptions: Vec<(NodeId, Shared<NodeSpec>)>,
        services: Vec<(String, Shared<Service>)>,
        now: Timestamp,
    ) -> Self {
        let mut inventory = Self::default();
        for (id, description) in &descriptions {
            inventory.former_ids.insert(description.name.clone(), *id);
            inventory.make_space_for(*id);
        }
        inventory.configure(specs, now);
        for (id, description) in descriptions {
            if inventory.unsaved_descriptions.get(&id) == Some(&description) {
                inventory.unsaved_descriptions.remove(&id);
            }
        }
        for (name, service) in services {
            if let Some(id) = inventory.find(&name) {
                inventory.edit(id, |state| {
                    state.node.service = service;
                    state.apply_scontrol_settings();
                });
            }
        }
        inventory.unsaved_services.clear();
        inventory
    }

    /// The snapshot's nodes, with its jobs on them.
    pub fn from_snapshot(snapshot: &Snapshot, now: Timestamp) -> Self {
        let mut inventory = Self::default();
        for node in snapshot.nodes() {
            inventory.add(Node::clone(node));
        }
        for job in snapshot.jobs.values() {
            if !job.is_ended() {
                inventory.add_job(snapshot, job, now);
            }
        }
        inventory
    }

    /// Makes these the nodes. Those that stay keep their ids, their service, their connection and
    /// what their agents have said. No node has a job afterwards, until those are added again.
    pub fn configure(&mut self, specs: Vec<NodeSpec>, now: Timestamp) {
        let mut old_nodes = HashMap::new();
        for id in take(&mut self.order) {
            if let Some(entry) = self.entries[id.index()].take() {
                let name = entry.state.configured.name.clone();
                self.former_ids.insert(name.clone(), id);
                old_nodes.insert(name, entry.state);
            }
        }
        self.by_name.clear();
        self.free_cpus = FreeCpus::default();
        self.private_holdings = 0;
        self.unpublished.clear();
        self.order_is_unpublished = true;

        for spec in specs.into_iter().map(Shared::new) {
            let id = self.former_ids.remove(&spec.name);
            let id = id.unwrap_or(NodeId(self.entries.len() as u32));
            let old = old_nodes.remove(&spec.name);
            if old.as_ref().is_none_or(|old| old.configured != spec) {
                self.unsaved_descriptions.insert(id, spec.clone());
            }
            // The line's State takes effect if the line is new or its State has changed. The
            // store's row must follow, even if that is of an earlier node of this name.
            let old_state = old.as_ref().map(|old| &old.configured.initial);
            if old_state != Some(&spec.initial) {
                self.unsaved_services.insert(id);
            }
            let node = match old {
                Some(old) => reconfigured(old.node, spec),
                None => new_node(id, spec, now),
            };
            self.add(node);
        }
        for removed in old_nodes.values() {
            self.unsaved_services.remove(&removed.node.id);
        }
    }

    /// Adds a node as the last in order. No other node's id, position or jobs change.
    fn add(&mut self, node: Node) {
        let id = node.id;
        let state = NodeState::new(node);
        self.by_name.insert(state.node.spec.name.clone(), id);
        self.free_cpus.node_changed(id, 0, state.free.cpus.len());
        self.make_space_for(id);
        self.entries[id.index()] = Some(Entry {
            state,
            position: self.order.len(),
        });
        self.order.push(id);
        self.unpublished.insert(id);
        self.revision += 1;
    }

    fn make_space_for(&mut self, id: NodeId) {
        if id.index() >= self.entries.len() {
            self.entries.resize_with(id.index() + 1, || None);
        }
    }
}

/// Changing nodes.
impl Inventory {
    /// For a change that may alter what can run on the node.
    pub fn edit<T>(&mut self, id: NodeId, change: impl FnOnce(&mut NodeState) -> T) -> T {
        self.revision += 1;
        self.edit_quietly(id, change)
    }

    /// For what an agent says of its load and the like, which decides nothing.
    pub fn edit_host(&mut self, id: NodeId, change: impl FnOnce(&mut Host)) {
        self.edit_quietly(id, |state| change(state.node.host.edit()));
    }

    /// Replaces the node's service, to be stored. Gives whether it differs from what it was.
    pub(super) fn set_service(&mut self, id: NodeId, service: Service) -> bool {
        if *self.get(id).node.service == service {
            return false;
        }
        self.edit(id, |state| state.node.service = service.into());
        self.unsaved_services.insert(id);
        true
    }

    /// Every change goes through here, which keeps the totals of free CPUs right.
    fn edit_quietly<T>(&mut self, id: NodeId, change: impl FnOnce(&mut NodeState) -> T) -> T {
        let entry = self.entries[id.index()].as_mut();
        let state = &mut entry.expect("only a node that exists is changed").state;
        let free_before = state.free.cpus.len();
        let result = change(state);
        self.free_cpus
            .node_changed(id, free_before, state.free.cpus.len());
        self.unpublished.insert(id);
        result
    }

    /// Enters a job on the nodes that it holds: those of its allocation, and those that it is
    /// leaving.
    pub fn add_job(&mut self, records: &Snapshot, job: &Job, now: Timestamp) {
        let Some(run) = job.run() else {
            return;
        };
        self.add_job_at(records, job, &run.allocation, &run.held_positions(), now);
        for resize in &run.resizes {
            self.add_job_at(records, job, &resize.removed, &resize.leaving, now);
        }
    }

    fn add_job_at(
        &mut self,
        records: &Snapshot,
        job: &Job,
        allocation: &Shared<Allocation>,
        positions: &IndexSet,
        now: Timestamp,
    ) {
        let Some(run) = job.run() else {
            return;
        };
        let release = (release_time(job), job.id);
        let is_private = records.keeps_other_users_out(job, &allocation.partition);
        let is_given_back = !allocation.is(&run.allocation);
        for position in positions.iter().map(|position| position as usize) {
            let share = &allocation.nodes[position];
            let Some(id) = self.find(&share.node) else {
                continue;
            };
            let holding = Holding {
                owner: job.owner.uid,
                amounts: Amounts::of_share(&records.policy, &self.get(id).total, share),
                is_private,
                is_completing: is_given_back || matches!(job.state, JobState::Completing { .. }),
                is_given_back,
                allocation: allocation.clone(),
                position,
                holds_cpus: run.holds_cpus(),
                shares_cpus: run.jobs_per_cpu > 1 && !run.is_displaced(),
            };
            self.edit_quietly(id, |state| state.add_job(release, holding, now));
            self.free_cpus.job_took(release, share.cpus.len());
            self.private_holdings += usize::from(is_private);
        }
    }

    /// Undoes [`Self::add_job`].
    pub fn remove_job(&mut self, job: &Job, now: Timestamp) {
        let Some(run) = job.run() else {
            return;
        };
        self.remove_job_at(job, &run.allocation, &run.held_positions(), now);
        for resize in &run.resizes {
            self.remove_job_at(job, &resize.removed, &resize.leaving, now);
        }
    }

    /// Takes a job off the nodes at these positions of an allocation.
    pub fn remove_job_at(
        &mut self,
        job: &Job,
        allocation: &Allocation,
        positions: &IndexSet,
        now: Timestamp,
    ) {
        let release = (release_time(job), job.id);
        for position in positions.iter() {
            let share = &allocation.nodes[position as usize];
            if let Some(id) = self.find(&share.node)
                && let Some(holding) = self.edit_quietly(id, |state| state.remove_job(release, now))
            {
                self.free_cpus.job_gave_back(release, share.cpus.len());
                self.private_holdings -= usize::from(holding.is_private);
            }
        }
    }

    /// Undoes every [`Self::add_job`], before the records are entered again.
    pub fn remove_all_jobs(&mut self) {
        self.free_cpus.forget_jobs();
        self.private_holdings = 0;
        for id in self.order.clone() {
            self.edit(id, NodeState::remove_all_jobs);
        }
    }

    /// Ends the batch: brings the snapshot's list of nodes up to date, and gives the rows to store.
    pub fn conclude(&mut self, listed: &mut Vector<Shared<Node>>) -> UnsavedNodes {
        let changed = take(&mut self.unpublished);
        if take(&mut self.order_is_unpublished) {
            *listed = self.all().map(|state| state.node.clone().into()).collect();
        } else {
            for id in changed {
                listed.set(self.position(id), self.get(id).node.clone().into());
            }
        }
        let mut services = Vec::new();
        for id in take(&mut self.unsaved_services) {
            let node = &self.get(id).node;
            services.push((node.spec.name.clone(), node.service.clone()));
        }
        UnsavedNodes {
            services,
            descriptions: take(&mut self.unsaved_descriptions).into_iter().collect(),
        }
    }
}

fn new_node(id: NodeId, spec: Shared<NodeSpec>, now: Timestamp) -> Node {
    Node {
        id,
        service: spec.initial.clone().into(),
        spec,
        link: Link::Unknown { since: now },
        host: Shared::default(),
        used: Capacity::default(),
        jobs: 0,
        completing: 0,
        last_busy_at: now,
        reservation: None,
    }
}

/// The node under its new line of slurm.conf. If the line's State has changed, that takes effect.
fn reconfigured(mut node: Node, spec: Shared<NodeSpec>) -> Node {
    if node.spec.initial != spec.initial {
        let service = Service {
            incarnation: node.service.incarnation.clone(),
            ..spec.initial.clone()
        };
        node.service = service.into();
    }
    node.spec = spec;
    node
}
