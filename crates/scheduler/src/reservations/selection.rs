//! Chooses a reservation's nodes, cores and devices, clear of other reservations and of the jobs
//! that will still be running when it begins.

use slalom_model::ReservationFlag::{
    AllNodes, IgnoreJobs, Maintenance, NamedNodes, Overlap, PartitionNodes, Replace, Static,
};
use slalom_model::{
    Capacity, ConstraintAlternative, Fault, GresRequest, GresShare, IndexSet, Node, NodeId, Period,
    Refusal, Reservation, ReservedNode, hostlist, rounded_down,
};

use super::calendar::{PERIODS_LIMIT, ReservedPart, ReservedWindow};
use super::devices;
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
    let wants_parts = !new.has_whole_nodes();
    let is_counted = new.node_count.is_some() || (wants_parts && !new.has(NamedNodes));
    if new.has(PartitionNodes) {
        new.flags.remove(&AllNodes);
    } else if is_counted && new.partition.is_none() && new.nodes.is_empty() {
        new.partition = default_partition(cluster, new);
    }

    let selection = Selection::new(cluster, new, old);
    selection.check_licenses()?;
    let nodes = if is_counted {
        selection.pick_nodes()?
    } else {
        named_nodes(cluster, new)
    };
    new.nodes = if wants_parts {
        selection.take_parts(&nodes)?
    } else {
        selection.take_whole_nodes(&nodes)?
    };
    Ok(())
}

/// The first of its AllowedPartitions, or else the cluster's default.
fn default_partition(cluster: &ClusterView, reservation: &Reservation) -> Option<String> {
    let allowed = &reservation.allowed_partitions;
    if let Some(first) = allowed.names.first()
        && !allowed.is_denied
    {
        return Some(first.clone());
    }
    let mut partitions = cluster.records.partitions.iter();
    let default = partitions.find(|partition| partition.is_default)?;
    Some(default.name.clone())
}

/// The reservation with other nodes, if it follows a partition that has changed, or can replace a
/// node that is down or, with REPLACE, in use.
pub(super) fn repaired(cluster: &ClusterView, old: &Reservation) -> Option<Reservation> {
    let is_in_service = |node: &ReservedNode| {
        let node_id = cluster.nodes.find(&node.name);
        node_id.is_some_and(|node_id| cluster.nodes.get(node_id).node.service.takes_jobs())
    };
    let may_replace_nodes = old.node_count.is_some() && !old.has(Static) && !old.has(Maintenance);
    let mut new = old.clone();
    if old.has(PartitionNodes) && old.has_whole_nodes() {
        cluster.find_partition(old.partition.as_ref()?)?;
        new.nodes = whole_nodes(cluster, &named_nodes(cluster, old));
    } else if may_replace_nodes
        && (!old.nodes.iter().all(is_in_service) || may_refill(cluster, old))
    {
        select_resources(cluster, &mut new, Some(old)).ok()?;
    }
    (new.nodes != old.nodes).then_some(new)
}

/// Whether it is to swap its nodes that are in use for idle ones.
fn wants_idle_nodes(cluster: &ClusterView, reservation: &Reservation) -> bool {
    reservation.has(Replace) && reservation.period.contains(cluster.now)
}

/// A cheap test of whether such a swap may be possible, since it is made in every batch.
fn may_refill(cluster: &ClusterView, reservation: &Reservation) -> bool {
    if !wants_idle_nodes(cluster, reservation) || cluster.nodes.free_cpus() == 0 {
        return false;
    }
    let is_busy = |node_id| cluster.nodes.get(node_id).node.jobs > 0;
    let listed = listed_nodes(cluster, reservation);
    let is_idle =
        |node_id| !is_busy(node_id) && cluster.nodes.get(node_id).node.service.takes_jobs();
    listed.iter().any(is_busy)
        && pool(cluster, reservation)
            .difference(&listed)
            .iter()
            .any(is_idle)
}

/// The ids, in the order of slurm.conf.
fn in_order(cluster: &ClusterView, nodes: &NodeSet) -> Vec<NodeId> {
    let mut node_ids: Vec<NodeId> = nodes.iter().collect();
    node_ids.sort_by_key(|node_id| cluster.nodes.position(*node_id));
    node_ids
}

fn whole_nodes(cluster: &ClusterView, nodes: &NodeSet) -> Vec<ReservedNode> {
    let whole_node = |node_id| ReservedNode::whole(cluster.nodes.name(node_id).to_owned());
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
struct Candidate {
    node_id: NodeId,
    free_cores: u32,
    free_gres: Vec<GresShare>,
}

/// How much a counted reservation wants.
struct WantedCounts {
    /// Without it, as many as it takes to reach `total_cores` and `total_gres`.
    nodes: Option<u32>,
    total_cores: u32,
    least_cores_per_node: u32,
    total_gres: Vec<GresRequest>,
    least_gres_per_node: Vec<GresRequest>,
}

impl WantedCounts {
    fn of(reservation: &Reservation) -> Self {
        let (nodes, total_cores, least_cores_per_node) = match reservation.core_counts[..] {
            [] => (
                reservation.node_count,
                0,
                reservation.cores_per_node.unwrap_or(1),
            ),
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
        let mut least_gres_per_node = reservation.gres.clone();
        if !reservation.gres_is_per_node {
            for gres in &mut least_gres_per_node {
                gres.count = nodes.map_or(1, |nodes| gres.count.div_ceil(nodes.max(1).into()));
            }
        }
        Self {
            nodes,
            total_cores,
            least_cores_per_node: least_cores_per_node.max(1),
            total_gres: reservation.gres.clone(),
            least_gres_per_node,
        }
    }

    fn suits(&self, candidate: &Candidate) -> bool {
        let has_enough = |wanted: &GresRequest| {
            devices::count_matching(&candidate.free_gres, wanted) >= wanted.count
        };
        candidate.free_cores >= self.least_cores_per_node
            && self.least_gres_per_node.iter().all(has_enough)
    }
}

/// What the nodes that have been picked still lack of the [`WantedCounts`].
struct Shortfall {
    nodes: u32,
    cores: u32,
    gres: Vec<GresRequest>,
}

impl Shortfall {
    fn of(wanted: &WantedCounts) -> Self {
        Self {
            nodes: wanted.nodes.unwrap_or(1),
            cores: wanted.total_cores,
            gres: wanted.total_gres.clone(),
        }
    }

    fn lessen_by(&mut self, candidate: &Candidate) {
        self.nodes = self.nodes.saturating_sub(1);
        self.cores = self.cores.saturating_sub(candidate.free_cores);
        for gres in &mut self.gres {
            let free = devices::count_matching(&candidate.free_gres, gres);
            gres.count = gres.count.saturating_sub(free);
        }
    }

    fn is_met(&self) -> bool {
        self.nodes == 0 && self.cores == 0 && self.gres.iter().all(|gres| gres.count == 0)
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

    /// The node's CPUs and devices that no rival has, and that no job will still have when the
    /// reservation begins.
    fn free_part(&self, node_id: NodeId) -> Capacity {
        let node = self.cluster.nodes.get(node_id);
        let mut free = node.total.clone();
        for rival in &self.rivals {
            match rival.part_of(node_id) {
                ReservedPart::Nothing => {}
                ReservedPart::Cpus(cpus) => free.cpus = free.cpus.difference(cpus),
                ReservedPart::WholeNode => return Capacity::default(),
            }
            devices::withhold(&mut free.gres, rival.gres_on(node_id));
        }
        if self.new.has(IgnoreJobs) {
            return free;
        }
        let start = self.new.period.start.max(self.cluster.now);
        let was_held_before = self.nodes_held_before.contains(node_id);
        for ((released_at, id), holding) in &node.jobs {
            let job = &self.cluster.records.jobs[id];
            let may_stay = job.admitted.reservation.as_ref() == Some(&self.new.name)
                || self.new.lends_with(job.notice_seconds());
            if *released_at > start && !may_stay && !was_held_before {
                free.cpus = free.cpus.difference(&holding.share().cpus);
                devices::withhold(&mut free.gres, &holding.share().gres);
            }
        }
        free
    }

    fn is_wholly_free(&self, node_id: NodeId) -> bool {
        self.free_part(node_id).cpus == self.cluster.nodes.get(node_id).total.cpus
    }

    fn threads_per_core(&self, node_id: NodeId) -> u32 {
        self.node(node_id).spec.hardware.cpus_per_core()
    }

    /// The CPUs of the cores that it could have. If it wants whole nodes, that is all or none.
    fn cpus_of_free_cores(&self, node_id: NodeId) -> IndexSet {
        if self.new.has_whole_nodes() && !self.is_wholly_free(node_id) {
            return IndexSet::default();
        }
        rounded_down(
            &self.free_part(node_id).cpus,
            self.threads_per_core(node_id),
        )
    }

    fn count_free_cores(&self, node_id: NodeId) -> u32 {
        self.cpus_of_free_cores(node_id).len() / self.threads_per_core(node_id)
    }

    /// The nodes for a reservation that gives a count of nodes or cores.
    fn pick_nodes(&self) -> Result<NodeSet, Refusal> {
        let wanted = WantedCounts::of(self.new);
        let candidates = self.candidates(&wanted);
        if self.can_keep_its_parts(&candidates) {
            return Ok(listed_nodes(self.cluster, self.new));
        }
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

    /// Whether it asks for the cores and devices that it has, and all its nodes still suit it. It
    /// then stays on them even if fewer would do, since its jobs may be running there.
    fn can_keep_its_parts(&self, candidates: &[Candidate]) -> bool {
        let new = self.new;
        let asks_for_the_same = self.old.is_some_and(|old| {
            old.nodes == new.nodes
                && old.node_count == new.node_count
                && old.core_counts == new.core_counts
                && old.cores_per_node == new.cores_per_node
                && old.gres == new.gres
                && old.gres_is_per_node == new.gres_is_per_node
                && old.features == new.features
        });
        if new.has_whole_nodes() || !asks_for_the_same {
            return false;
        }
        let suitable: NodeSet = candidates
            .iter()
            .map(|candidate| candidate.node_id)
            .collect();
        let listed = listed_nodes(self.cluster, new);
        listed.len() as usize == new.nodes.len()
            && listed.difference(&suitable).is_empty()
            && self.take_parts(&listed).is_ok()
    }

    /// Best first: those that it has or was given, then those in no other reservation, then idle
    /// ones, then the lightest. With REPLACE, idle ones come before all others.
    fn candidates(&self, wanted: &WantedCounts) -> Vec<Candidate> {
        let cluster = self.cluster;
        let listed = listed_nodes(cluster, self.new);
        let mut candidates = Vec::new();
        for node_id in in_order(cluster, &pool(cluster, self.new).union(&listed)) {
            let is_kept_anyway = listed.contains(node_id) && self.new.has(Static);
            if !self.node(node_id).service.takes_jobs() && !is_kept_anyway {
                continue;
            }
            let candidate = Candidate {
                node_id,
                free_cores: self.count_free_cores(node_id),
                free_gres: self.free_part(node_id).gres,
            };
            if wanted.suits(&candidate) {
                candidates.push(candidate);
            }
        }

        let wants_idle_nodes = wants_idle_nodes(cluster, self.new);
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
                wants_idle_nodes && is_busy,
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
        let mut suitable: Vec<&Candidate> = candidates.iter().collect();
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

        let (mut chosen, others): (Vec<&Candidate>, Vec<&Candidate>) = suitable
            .iter()
            .partition(|candidate| picked.contains(candidate.node_id));
        let mut shortfall = Shortfall::of(wanted);
        for candidate in &chosen {
            shortfall.lessen_by(candidate);
        }
        let mut others = others.into_iter();
        while !shortfall.is_met() {
            let next = others.next()?;
            shortfall.lessen_by(next);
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

    /// For a reservation of some cores or devices of each node.
    fn take_parts(&self, nodes: &NodeSet) -> Result<Vec<ReservedNode>, Refusal> {
        let nodes = in_order(self.cluster, nodes);
        let too_few = |what: &str| {
            Fault::NODES_BUSY.because(format!(
                "those nodes cannot spare that many {what} at that time"
            ))
        };
        let counts = &self.new.core_counts;
        if counts.len() > 1 && counts.len() != nodes.len() {
            let cause = "CoreCnt is one total, or one number for each node";
            return Err(Fault::INVALID_VALUE.because(cause));
        }
        let cores_by_node = self.deal_cores(&nodes).ok_or_else(|| too_few("cores"))?;
        let gres_by_node = self.deal_gres(&nodes).ok_or_else(|| too_few("devices"))?;
        let mut reserved = Vec::new();
        for ((node_id, cores), gres) in nodes.into_iter().zip(cores_by_node).zip(gres_by_node) {
            reserved.push(ReservedNode {
                name: self.cluster.nodes.name(node_id).to_owned(),
                cpus: Some(self.take_cores_on(node_id, cores as u32)),
                gres: self
                    .take_gres_on(node_id, &gres)
                    .ok_or_else(|| too_few("devices"))?,
            });
        }
        Ok(reserved)
    }

    /// How many cores it gets on each node. As in Slurm, one that asks only for devices gets all
    /// that are free.
    fn deal_cores(&self, nodes: &[NodeId]) -> Option<Vec<u64>> {
        let count_free = |node_id: &NodeId| self.count_free_cores(*node_id).into();
        let free: Vec<u64> = nodes.iter().map(count_free).collect();
        let counts = match (&self.new.core_counts[..], self.new.cores_per_node) {
            ([], None) => free.clone(),
            ([], Some(each)) => vec![each.into(); nodes.len()],
            ([total], _) => deal((*total).into(), &free, Some(1))?,
            (each, _) => each.iter().copied().map(u64::from).collect(),
        };
        let fits = |(count, free): (&u64, &u64)| (1..=*free).contains(count);
        counts.iter().zip(&free).all(fits).then_some(counts)
    }

    /// How many devices it wants on each node. A total is spread over the nodes that have any.
    fn deal_gres(&self, nodes: &[NodeId]) -> Option<Vec<Vec<GresRequest>>> {
        let mut by_node = vec![self.new.gres.clone(); nodes.len()];
        if self.new.gres_is_per_node {
            return Some(by_node);
        }
        for (position, wanted) in self.new.gres.iter().enumerate() {
            let count_held = |node_id: &NodeId| {
                let before = self.part_held_before(*node_id);
                before.map_or(0, |node| devices::count_matching(&node.gres, wanted))
            };
            // It stays spread as it was, if that makes up the total.
            if nodes.iter().map(count_held).sum::<u64>() == wanted.count {
                for (requests, node_id) in by_node.iter_mut().zip(nodes) {
                    requests[position].count = count_held(node_id);
                }
                continue;
            }
            let count_free =
                |node_id: &NodeId| devices::count_matching(&self.free_part(*node_id).gres, wanted);
            let free: Vec<u64> = nodes.iter().map(count_free).collect();
            let having = free.iter().copied().filter(|count| *count > 0);
            let having: Vec<u64> = having.take(wanted.count as usize).collect();
            let mut counts = deal(wanted.count, &having, Some(1))?.into_iter();
            for (requests, free) in by_node.iter_mut().zip(free) {
                requests[position].count = if free > 0 {
                    counts.next().unwrap_or(0)
                } else {
                    0
                };
            }
        }
        Some(by_node)
    }

    fn part_held_before(&self, node_id: NodeId) -> Option<&'a ReservedNode> {
        let name = self.cluster.nodes.name(node_id);
        self.old?.nodes.iter().find(|node| node.name == name)
    }

    /// It keeps the cores that it had there, as far as it can.
    fn take_cores_on(&self, node_id: NodeId, cores: u32) -> IndexSet {
        let free = self.cpus_of_free_cores(node_id);
        let count = cores * self.threads_per_core(node_id);
        let kept = match self
            .part_held_before(node_id)
            .and_then(|node| node.cpus.as_ref())
        {
            Some(before) => before.intersection(&free).first_n(count),
            None => IndexSet::default(),
        };
        let added = free.difference(&kept).first_n(count - kept.len());
        kept.union(&added)
    }

    /// It keeps the devices that it had there, if those are enough.
    fn take_gres_on(&self, node_id: NodeId, wanted: &[GresRequest]) -> Option<Vec<GresShare>> {
        let hardware = &self.node(node_id).spec.hardware;
        let free = self.free_part(node_id).gres;
        if let Some(before) = self.part_held_before(node_id) {
            let mut kept = free.clone();
            devices::confine(&mut kept, wanted, &before.gres);
            if let Some(chosen) = devices::choose(hardware, &kept, wanted) {
                return Some(chosen);
            }
        }
        devices::choose(hardware, &free, wanted)
    }
}
