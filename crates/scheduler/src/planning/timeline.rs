//! What will be free on each node, if running jobs take all their time and plans are kept.

use std::borrow::Cow;
use std::collections::BTreeMap;

use slalom_model::{Capacity, NodeId, Timestamp};

use super::footprint::CappedShare;
use super::profile::{Profile, Step};
use super::{Amounts, Footprint, Window};
use crate::cluster::ClusterView;
use crate::nodes::{Inventory, NodeState};

/// With more running jobs than this, the whole cluster's profile takes them in groups, each of
/// which ends with its first job. It then shows too much as free, which the nodes' own profiles put
/// right, and a booking costs the same on any cluster.
const CLUSTER_STEPS_LIMIT: usize = 512;

pub(super) struct Timeline {
    now: Timestamp,
    /// The CPUs of all nodes together. What does not fit here fits nowhere, and that is cheap to
    /// tell.
    cluster_cpus: Profile,
    /// By the node's id, and only for those that planning has touched.
    nodes: BTreeMap<NodeId, Profile>,
    /// What a partition with a cap on CPUs may still take of a node. Without this its waiting jobs
    /// would be planned on the very CPUs that the cap keeps for others.
    allowances: BTreeMap<(NodeId, String), Profile>,
}

impl Timeline {
    /// A timeline with the running jobs, and no plans.
    pub fn new(cluster: &ClusterView) -> Self {
        let releases = cluster.nodes.releases();
        let group_size = releases.len().div_ceil(CLUSTER_STEPS_LIMIT);
        let mut groups: Vec<(Timestamp, u64)> =
            Vec::with_capacity(releases.len().min(CLUSTER_STEPS_LIMIT));
        for (count, (at, cpus)) in releases.enumerate() {
            match groups.last_mut() {
                Some((_, sum)) if count % group_size > 0 => *sum += cpus,
                _ => groups.push((at, cpus)),
            }
        }
        let free = Amounts::of_cpus(cluster.nodes.free_cpus());
        let releases = groups
            .into_iter()
            .map(|(at, cpus)| (at, Amounts::of_cpus(cpus)));
        Self {
            now: cluster.now,
            cluster_cpus: Profile::new(cluster.now, free, releases),
            nodes: BTreeMap::new(),
            allowances: BTreeMap::new(),
        }
    }

    fn profile_of(&mut self, inventory: &Inventory, node_id: NodeId) -> &mut Profile {
        self.nodes.entry(node_id).or_insert_with(|| {
            let node = inventory.get(node_id);
            let releases = node
                .jobs
                .iter()
                .map(|((at, _), holding)| (*at, holding.amounts.clone()));
            let free = Amounts::of_capacity(&node.total, &node.free);
            Profile::new(self.now, free, releases)
        })
    }

    fn allowance_of(&mut self, inventory: &Inventory, share: &CappedShare) -> &mut Profile {
        let key = (share.node_id, share.partition.clone());
        self.allowances.entry(key).or_insert_with(|| {
            let mut free = Amounts::of_cpus(share.cap.into());
            let mut releases = Vec::new();
            for ((at, _), holding) in &inventory.get(share.node_id).jobs {
                if holding.allocation.partition == share.partition {
                    let held = Amounts::of_cpus(holding.amounts.cpus.unsigned_abs());
                    free.subtract(&held);
                    releases.push((*at, held));
                }
            }
            Profile::new(self.now, free, releases.into_iter())
        })
    }

    /// Whether the whole cluster may have that many CPUs free throughout the window.
    pub fn may_have_cpus(&self, window: Window, cpus: u64) -> bool {
        self.cluster_cpus.fits(window, &Amounts::of_cpus(cpus))
    }

    /// When the whole cluster may first have that many CPUs free for that long.
    pub fn earliest_with_cpus(
        &self,
        from: Timestamp,
        duration_ms: i64,
        cpus: u64,
    ) -> Option<Timestamp> {
        self.cluster_cpus
            .earliest(from, duration_ms, &Amounts::of_cpus(cpus))
    }

    /// The changes in the whole cluster within the window, after its first moment.
    pub fn changes_within(&self, window: Window) -> &[Step] {
        self.cluster_cpus.steps_within(window)
    }

    /// Makes a moment at which no job starts or ends count among [`Self::changes_within`].
    pub fn mark_change(&mut self, at: Timestamp) {
        self.cluster_cpus.split_at(at);
    }

    /// What the node has free throughout the window. If that begins now, these are CPUs and devices
    /// that really are free. For a later window only their number counts.
    pub fn offer<'a>(
        &self,
        node_id: NodeId,
        node: &'a NodeState,
        window: Window,
    ) -> Cow<'a, Capacity> {
        let begins_now = window.from <= self.now;
        let least = match self.nodes.get(&node_id) {
            Some(profile) => profile.least(window),
            // With no plans on the node, what is free only grows.
            None if begins_now => return Cow::Borrowed(&node.free),
            None => free_at(node, window.from),
        };
        let source = if begins_now { &node.free } else { &node.total };
        Cow::Owned(least.taken_from(source))
    }

    /// When all of the footprint is first free together for that long, and within its partition's
    /// cap, no sooner than `from`.
    pub fn earliest(
        &mut self,
        inventory: &Inventory,
        footprint: &Footprint,
        mut from: Timestamp,
        duration_ms: i64,
    ) -> Option<Timestamp> {
        loop {
            let start = self.earliest_on_nodes(inventory, footprint, from, duration_ms)?;
            from = start;
            for share in &footprint.capped {
                from =
                    self.allowance_of(inventory, share)
                        .earliest(from, duration_ms, &share.cpus)?;
            }
            if from == start {
                return Some(start);
            }
        }
    }

    fn earliest_on_nodes(
        &mut self,
        inventory: &Inventory,
        footprint: &Footprint,
        from: Timestamp,
        duration_ms: i64,
    ) -> Option<Timestamp> {
        // Go round the nodes, each of which may put the start off, until all agree. The start only
        // moves to later steps, of which there are finitely many.
        let mut start = from;
        let mut agreeing_nodes = 0;
        for (node_id, need) in footprint.nodes.iter().cycle() {
            let profile = self.profile_of(inventory, *node_id);
            let start_on_node = profile.earliest(start, duration_ms, need)?;
            if start_on_node != start {
                start = start_on_node;
                agreeing_nodes = 0;
            }
            agreeing_nodes += 1;
            if agreeing_nodes == footprint.nodes.len() {
                break;
            }
        }
        Some(start)
    }

    /// Books a plan, or a job that is about to start and so is not yet on the nodes.
    pub fn book(&mut self, inventory: &Inventory, footprint: &Footprint, window: Window) {
        self.cluster_cpus
            .book(window, &Amounts::of_cpus(footprint.cpus));
        for (node_id, amounts) in &footprint.nodes {
            self.profile_of(inventory, *node_id).book(window, amounts);
        }
        for share in &footprint.capped {
            self.allowance_of(inventory, share)
                .book(window, &share.cpus);
        }
    }

    /// Undoes [`Self::book`].
    pub fn unbook(&mut self, inventory: &Inventory, footprint: &Footprint, window: Window) {
        self.cluster_cpus
            .unbook(window, &Amounts::of_cpus(footprint.cpus));
        for (node_id, amounts) in &footprint.nodes {
            self.profile_of(inventory, *node_id).unbook(window, amounts);
        }
        for share in &footprint.capped {
            self.allowance_of(inventory, share)
                .unbook(window, &share.cpus);
        }
    }
}

/// What the node's running jobs leave free at a later moment.
fn free_at(node: &NodeState, moment: Timestamp) -> Amounts {
    let mut free = Amounts::of_capacity(&node.total, &node.free);
    for (_, holding) in node.jobs.iter().take_while(|((at, _), _)| *at <= moment) {
        free.add(&holding.amounts);
    }
    free
}
