//! Chooses a reservation's nodes and cores, clear of other reservations and of the jobs that will
//! still be running when it begins.

use slalom_model::ReservationFlag::{
    AllNodes, IgnoreJobs, Maintenance, NamedNodes, Overlap, PartitionNodes, Static,
};
use slalom_model::{
    ConstraintAlternative, Fault, IndexSet, Node, NodeId, Period, Refusal, Reservation,
    ReservedNode, hostlist, rounded_down,
};

use super::calendar::{PERIODS_LIMIT, ReservedPart, ReservedWindow};
use crate::cluster::ClusterView;
use crate::nodes::NodeSet;
use crate::placement::deal;
use crate::snapshot::license_count;

/// Settles the nodes and cores of a new or changed reservation, and checks its licenses.
pub(super) fn select_resources(
    cluster: &ClusterView,
    new: &mut Reservation,
    old: Option<&Reservation>,
) -> Result<(), Refusal> {
    let wants_cores = !new.core_counts.is_empty();
    let is_counted = new.node_count.is_some() || (wants_cores && !new.has(NamedNodes));
    if new.has(PartitionNodes) {
        new.flags.remove(&AllNodes);
    } else if is_counted && new.partition.is_none() && new.nodes.is_empty() {
        let mut partitions = cluster.records.partitions.iter();
        let default = partitions.find(|partition| partition.is_default);
        new.partition = default.map(|partition| partition.name.clone());
    }

    let selection = Selection::new(cluster, new, old);
    selection.check_licenses()?;
    let nodes = if is_counted {
        selection.pick_nodes()?
    } else {
        named_nodes(cluster, new)
    };
    new.nodes = if wants_cores {
        selection.take_cores(&nodes)?
    } else {
        selection.take_whole_nodes(&nodes)?
    };
    Ok(())
}

/// The reservation with other nodes, if it follows a partition that has changed, or can replace a
/// node that is down.
pub(super) fn repaired(cluster: &ClusterView, old: &Reservation) -> Option<Reservation> {
    let is_in_service = |node: &ReservedNode| {
        let node_id = cluster.nodes.find(&node.name);
        node_id.is_some_and(|node_id| cluster.nodes.get(node_id).node.service.takes_jobs())
    };
    let may_replace_nodes = old.node_count.is_some() && !old.has(Static) && !old.has(Maintenance);
    let mut new = old.clone();
    if old.has(PartitionNodes) && old.core_counts.is_empty() {
        cluster.find_partition(old.partition.as_ref()?)?;
        new.nodes = whole_nodes(cluster, &named_nodes(cluster, old));
    } else if may_replace_nodes && !old.nodes.iter().all(is_in_service) {
        select_resources(cluster, &mut new, Some(old)).ok()?;
    }
    (new.nodes != old.nodes).then_some(new)
}

/// The ids, in the order of slurm.conf.
fn in_order(cluster: &ClusterView, nodes: &NodeSet) -> Vec<NodeId> {
    let mut node_ids: Vec<NodeId> = nodes.iter().collect();
    node_ids.sort_by_key(|node_id| cluster.nodes.position(*node_id));
    node_ids
}

fn whole_nodes(cluster: &ClusterView, nodes: &NodeSet) -> Vec<ReservedNode> {
    let whole_node = |node_id| ReservedNode {
        name: cluster.nodes.name(node_id).to_owned(),
        cpus: None,
    };
    in_order(cluster, nodes)
        .into_iter()
        .map(whole_node)
        .collect()
}

fn listed_nodes(cluster: &ClusterView, reservation: &Reservation) -> NodeSet {
    let names = reservation.nodes.iter().map(|node| &node.name);
    cluster.nodes.find_all(names)
}

/// The nodes of the reservation's partition, or else all.
fn pool(cluster: &ClusterView, reservation: &Reservation) -> NodeSet {
    let name = reservation.partition.as_ref();
    match name.and_then(|name| cluster.find_partition(name)) {
        Some(partition) => cluster.partition_nodes[partition].nodes.clone(),
        None => cluster.nodes.ids().collect(),
    }
}

/// The nodes of a reservation that gives no count: those that it lists, or all of its pool that
/// have its features.
fn named_nodes(cluster: &ClusterView, reservation: &Reservation) -> NodeSet {
    let takes_its_pool = reservation.has(AllNodes)
        || reservation.has(PartitionNodes)
        || (reservation.partition.is_some() && !reservation.has(NamedNodes));
    if !takes_its_pool {
        return listed_nodes(cluster, reservation);
    }
    let alternatives = reservation
        .features
        .clone()
        .unwrap_or_default()
        .alternatives();
    let has_features = |node_id: &NodeId| {
        let features = &cluster.nodes.get(*node_id).node.spec.features;
        alternatives
            .iter()
            .any(|alternative| alternative.matches(features))
    };
    pool(cluster, reservation)
        .iter()
        .filter(has_features)
        .collect()
}

/// Whether the two will ever be in force at the same time.
fn coincide(cluster: &ClusterView, one: &Reservation, other: &Reservation) -> bool {
    let from = one.period.start.max(other.period.start).max(cluster.now);
    let zone = &cluster.policy.zone;
    let others: Vec<Period> = other.periods(from, zone).take(PERIODS_LIMIT).collect();
    one.periods(from, zone).take(PERIODS_LIMIT).any(|period| {
        let over = others.partition_point(|other| other.end <= period.start);
        others.get(over).is_some_and(|next| next.start < period.end)
    })
}

/// What one reservation's resources are chosen against.
struct Selection<'a> {
    cluster: &'a ClusterView<'a>,
    new: &'a Reservation,
    old: Option<&'a Reservation>,
    /// The nodes that it had for all of its new time. The jobs there have been accepted already.
    nodes_held_before: NodeSet,
    /// The other reservations of the same time that it may not overlap.
    rivals: Vec<&'a ReservedWindow>,
}

/// A node that a counted reservation could have.
#[derive(Clone, Copy)]
struct Candidate {
    node_id: NodeId,
    free_cores: u32,
}

/// How much a counted reservation wants.
struct WantedCounts {
    /// Without it, as many as it takes to reach `total_cores`.
    nodes: Option<u32>,
    total_cores: u32,
    least_cores_per_node: u32,
}

impl WantedCounts {
    fn of(reservation: &Reservation) -> Self {
        let (nodes, total_cores, least_cores_per_node) = match reservation.core_counts[..] {
            [] => (reservation.node_count, 0, 1),
            [total] => {
                let nodes = reservation.node_count;
                (
                    nodes,
                    total,
                    nodes.map_or(1, |nodes| total.div_ceil(nodes.max(1))),
                )
            }
            ref each => {
                let most = each.iter().copied().max().unwrap_or(1);
                (Some(each.len() as u32), 0, most)
            }
        };
        Self {
            nodes,
            total_cores,
            least_cores_per_node: least_cores_per_node.max(1),
        }
    }
}

impl<'a> Selection<'a> {
    fn new(
        cluster: &'a ClusterView<'a>,
        new: &'a Reservation,
        old: Option<&'a Reservation>,
    ) -> Self {
        let may_overlap =
            |reservation: &Reservation| reservation.has(Maintenance) || reservation.has(Overlap);
        let is_rival = |other: &Reservation| {
            other.name != new.name
                && !may_overlap(new)
                && !may_overlap(other)
                && coincide(cluster, new, other)
        };
        let windows = cluster.calendar.windows.iter();
        Self {
            cluster,
            new,
            old,
            nodes_held_before: match old {
                Some(old) if old.period.start <= new.period.start => listed_nodes(cluster, old),
                _ => NodeSet::default(),
            },
            rivals: windows
                .filter(|other| is_rival(&other.reservation))
                .collect(),
        }
    }

    fn node(&self, node_id: NodeId) -> &'a Node {
        &self.cluster.nodes.get(node_id).node
    }

    fn check_licenses(&self) -> Result<(), Refusal> {
        for wanted in &self.new.licenses {
            let name = &wanted.name;
            let mut licenses = self.cluster.records.licenses.iter();
            let total = licenses
                .find(|license| license.name == *name)
                .map_or(0, |license| license.total);
            let reserved = self
                .rivals
                .iter()
                .map(|rival| license_count(&rival.reservation.licenses, name));
            let left = u64::from(total).saturating_sub(reserved.sum());
            if u64::from(wanted.count) > left {
                let cause =
                    format!("only {left} licenses called {name:?} can be reserved for that time");
                return Err(Fault::INVALID_LICENSE.because(cause));
            }
        }
        Ok(())
    }

    /// The node's CPUs that no rival has, and that no job will still have when the reservation
    /// begins.
    fn free_cpus(&self, node_id: NodeId) -> IndexSet {
        let node = self.cluster.nodes.get(node_id);
        let mut free = node.total.cpus.clone();
        for rival in &self.rivals {
            match rival.part_of(node_id) {
                ReservedPart::Nothing => {}
                ReservedPart::Cpus(cpus) => free = free.difference(cpus),
                ReservedPart::WholeNode => return IndexSet::default(),
            }
        }
        if self.new.has(IgnoreJobs) || self.nodes_held_before.contains(node_id) {
            return free;
        }
        let start = self.new.period.start.max(self.cluster.now);
        for ((released_at, id), holding) in &node.jobs {
            let reservation = &self.cluster.records.jobs[id].admitted.reservation;
            if *released_at > start && reservation.as_ref() != Some(&self.new.name) {
                free = free.difference(&holding.share().cpus);
            }
        }
        free
    }

    fn is_wholly_free(&self, node_id: NodeId) -> bool {
        self.free_cpus(node_id) == self.cluster.nodes.get(node_id).total.cpus
    }

    fn threads_per_core(&self, node_id: NodeId) -> u32 {
        self.node(node_id).spec.hardware.cpus_per_core()
    }

    /// The CPUs of the cores that it could have. If it wants whole nodes, that is all or none.
    fn cpus_of_free_cores(&self, node_id: NodeId) -> IndexSet {
        if self.new.core_counts.is_empty() && !self.is_wholly_free(node_id) {
            return IndexSet::default();
        }
        rounded_down(&self.free_cpus(node_id), self.threads_per_core(node_id))
    }

    fn count_free_cores(&self, node_id: NodeId) -> u32 {
        self.cpus_of_free_cores(node_id).len() / self.threads_per_core(node_id)
    }

    /// The nodes for a reservation that gives a count of nodes or cores.
    fn pick_nodes(&self) -> Result<NodeSet, Refusal> {
        let wanted = WantedCounts::of(self.new);
        let candidates = self.candidates(wanted.least_cores_per_node);
        let alternatives = self.new.features.clone().unwrap_or_default().alternatives();
        let picked = alternatives
            .iter()
            .find_map(|alternative| self.pick_with_features(&candidates, alternative, &wanted));
        picked.ok_or_else(|| {
            Fault::NODES_BUSY.because(
                "too few nodes suit it and are clear of other reservations and of jobs at that \
                 time; Flags=IGNORE_JOBS disregards the jobs",
            )
        })
    }

    /// Best first: those that it has or was given, then those in no other reservation, then idle
    /// ones, then the lightest.
    fn candidates(&self, least_cores: u32) -> Vec<Candidate> {
        let cluster = self.cluster;
        let listed = listed_nodes(cluster, self.new);
        let mut candidates = Vec::new();
        for node_id in in_order(cluster, &pool(cluster, self.new).union(&listed)) {
            let is_kept_anyway = listed.contains(node_id) && self.new.has(Static);
            if !self.node(node_id).service.takes_jobs() && !is_kept_anyway {
                continue;
            }
            let free_cores = self.count_free_cores(node_id);
            if free_cores >= least_cores {
                candidates.push(Candidate {
                    node_id,
                    free_cores,
                });
            }
        }

        let mut reserved = NodeSet::default();
        for other in &cluster.calendar.windows {
            if coincide(cluster, self.new, &other.reservation) {
                reserved = reserved.union(&other.nodes);
            }
        }
        candidates.sort_by_key(|Candidate { node_id, .. }| {
            let node = self.node(*node_id);
            let is_new = !listed.contains(*node_id);
            let is_busy = node.jobs > 0;
            (
                is_new,
                reserved.contains(*node_id),
                is_busy,
                node.spec.weight,
            )
        });
        candidates
    }

    /// The nodes that the counted features need, and then others in order until there is enough.
    fn pick_with_features(
        &self,
        candidates: &[Candidate],
        features: &ConstraintAlternative,
        wanted: &WantedCounts,
    ) -> Option<NodeSet> {
        let features_of = |candidate: &Candidate| &self.node(candidate.node_id).spec.features;
        let mut suitable = candidates.to_vec();
        suitable.retain(|candidate| features.matches(features_of(candidate)));

        let mut picked = NodeSet::default();
        for (feature, count) in &features.counts {
            let having: NodeSet = suitable
                .iter()
                .filter(|candidate| feature.matches(features_of(candidate)))
                .take(*count as usize)
                .map(|candidate| candidate.node_id)
                .collect();
            if having.len() < *count {
                return None;
            }
            picked = picked.union(&having);
        }

        let (mut chosen, others): (Vec<Candidate>, Vec<Candidate>) = suitable
            .iter()
            .partition(|candidate| picked.contains(candidate.node_id));
        let mut cores: u32 = chosen.iter().map(|candidate| candidate.free_cores).sum();
        let mut others = others.into_iter();
        while match wanted.nodes {
            Some(nodes) => chosen.len() < nodes as usize,
            None => cores < wanted.total_cores,
        } {
            let next = others.next()?;
            cores += next.free_cores;
            chosen.push(next);
        }
        Some(chosen.iter().map(|candidate| candidate.node_id).collect())
    }

    fn take_whole_nodes(&self, nodes: &NodeSet) -> Result<Vec<ReservedNode>, Refusal> {
        let names_of = |nodes: &NodeSet| {
            let node_ids = in_order(self.cluster, nodes).into_iter();
            hostlist::fold(node_ids.map(|node_id| self.cluster.nodes.name(node_id)))
        };
        for rival in &self.rivals {
            let common = rival.nodes.intersection(nodes);
            if !common.is_empty() {
                return Err(Fault::RESERVATION_OVERLAP.because(format!(
                    "{} has {} at that time; Flags=OVERLAP allows that",
                    rival.reservation.name,
                    names_of(&common)
                )));
            }
        }
        let busy: NodeSet = nodes
            .iter()
            .filter(|node_id| !self.is_wholly_free(*node_id))
            .collect();
        if !busy.is_empty() {
            return Err(Fault::NODES_BUSY.because(format!(
                "jobs on {} may run into it; Flags=IGNORE_JOBS allows that",
                names_of(&busy)
            )));
        }
        Ok(whole_nodes(self.cluster, nodes))
    }

    fn take_cores(&self, nodes: &NodeSet) -> Result<Vec<ReservedNode>, Refusal> {
        let nodes = in_order(self.cluster, nodes);
        let too_few =
            || Fault::NODES_BUSY.because("those nodes cannot spare that many cores at that time");
        let free_cores: Vec<u64> = nodes
            .iter()
            .map(|node_id| self.count_free_cores(*node_id).into())
            .collect();
        let cores_by_node = match self.new.core_counts[..] {
            [total] => deal(total.into(), &free_cores, Some(1)).ok_or_else(too_few)?,
            ref each if each.len() == nodes.len() => each.iter().copied().map(u64::from).collect(),
            _ => {
                let cause = "CoreCnt is one total, or one number for each node";
                return Err(Fault::INVALID_VALUE.because(cause));
            }
        };
        let mut reserved = Vec::new();
        for ((node_id, cores), free_cores) in nodes.into_iter().zip(cores_by_node).zip(free_cores) {
            if cores > free_cores {
                return Err(too_few());
            }
            reserved.push(self.take_cores_on(node_id, cores as u32));
        }
        Ok(reserved)
    }

    /// It keeps the cores that it had there, as far as it can.
    fn take_cores_on(&self, node_id: NodeId, cores: u32) -> ReservedNode {
        let name = self.cluster.nodes.name(node_id);
        let free = self.cpus_of_free_cores(node_id);
        let count = cores * self.threads_per_core(node_id);
        let mut nodes_before = self.old.iter().flat_map(|old| &old.nodes);
        let node_before = nodes_before.find(|node| node.name == name);
        let kept = match node_before.and_then(|node| node.cpus.as_ref()) {
            Some(before) => before.intersection(&free).first_n(count),
            None => IndexSet::default(),
        };
        let added = free.difference(&kept).first_n(count - kept.len());
        ReservedNode {
            name: name.to_owned(),
            cpus: Some(kept.union(&added)),
        }
    }
}
