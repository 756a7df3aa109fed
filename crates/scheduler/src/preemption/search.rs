//! Chooses the jobs to preempt: those of the lowest rank, as few as can be found, and none that is
//! not needed.
//!
//! The candidates are put in an order. The search finds the shortest front of that order with which
//! the applicant fits, and then spares every victim that it can do without. It does so for up to
//! two orders, and keeps the choice that does the least harm.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{Allocation, Capacity, IndexSet, Job, NodeId, PreemptMode};

use super::candidates::{Candidates, Victim};
use crate::cluster::ClusterView;
use crate::nodes::{NodeSet, NodeState, NodeTable};
use crate::placement::capacity::Arithmetic;
use crate::placement::{Applicant, Demand, allocate_at, restrict};
use crate::planning::{Amounts, Window};
use crate::queue::Shape;

/// A number of victims that is never reached.
const NEVER: usize = usize::MAX;

/// Victims, and the allocations that the applicant would have once they have given way.
pub(crate) struct Choice {
    pub allocations: Vec<Allocation>,
    pub victims: Vec<Victim>,
}

impl Choice {
    pub fn only_suspends(&self) -> bool {
        self.victims
            .iter()
            .all(|victim| victim.mode == PreemptMode::Suspend)
    }

    /// The highest rank, the number and the CPUs of the jobs that it newly preempts.
    fn harm(&self) -> (Option<u32>, usize, u64) {
        let harmed = self.victims.iter().filter(|victim| !victim.is_preempted);
        (
            harmed.clone().map(|victim| victim.rank).max(),
            harmed.clone().count(),
            harmed.map(|victim| victim.cpus).sum(),
        )
    }
}

/// What stays the same while victims are chosen for one job of a line after another, in one
/// partition.
pub(crate) struct PreemptionSearch<'a> {
    applicant: Applicant<'a>,
    /// Victims were chosen for this line in an earlier pass.
    is_under_way: bool,
    /// For each node, the fewest CPUs that would be of use there. `None` if it is not to be used.
    least_useful_cpus: NodeTable<Option<u64>>,
    least_nodes: u32,
    /// The orders in which to take the candidates, as their positions.
    orders: OnceCell<Vec<Vec<usize>>>,
}

/// The search for one job's victims.
struct Round<'r, 'a> {
    cluster: &'r ClusterView<'a>,
    search: &'r PreemptionSearch<'r>,
    candidates: &'r Candidates,
}

/// What counting CPUs, which is cheap, tells about one order of the candidates.
struct CpuBounds {
    /// No fewer victims from the front of the order could be enough.
    least_victims: usize,
    /// For each node, how many it takes before the node is of any use.
    useful_from: NodeTable<usize>,
}

/// For each node: what the applicant needs there, and one of its jobs that goes there.
type Needs<'a> = BTreeMap<NodeId, (Amounts, &'a Job)>;

impl<'a> PreemptionSearch<'a> {
    /// The applicant has one partition.
    pub fn new(cluster: &ClusterView, applicant: Applicant<'a>, is_under_way: bool) -> Self {
        let partition = applicant.partitions[0];
        let demand = match applicant.jobs {
            [job] => Some(Demand::new(cluster, &job.admitted.resources, partition)),
            _ => None,
        };
        let least_useful_cpus_on = |node_id: NodeId| {
            let node = cluster.nodes.get(node_id);
            if !node.node.takes_jobs() {
                return None;
            }
            // Components may be in any partition, and of any size.
            let Some(demand) = &demand else {
                return Some(1);
            };
            let is_in_partition = cluster.partition_nodes[partition].nodes.contains(node_id);
            if !is_in_partition || !demand.suits(node_id, node) {
                return None;
            }
            Some(demand.least_cpus_on(node, applicant.least_cpus()).max(1))
        };
        Self {
            applicant,
            is_under_way,
            least_useful_cpus: cluster.nodes.table(least_useful_cpus_on),
            least_nodes: demand.as_ref().map_or(1, Demand::min_nodes),
            orders: OnceCell::new(),
        }
    }

    /// Keeps the applicant off these nodes.
    pub fn exclude(&mut self, nodes: &NodeSet) {
        for node_id in nodes.iter() {
            self.least_useful_cpus[node_id] = None;
        }
    }

    /// Whether the applicant would fit if every candidate gave way.
    pub fn could_succeed(&self, cluster: &ClusterView, candidates: &Candidates) -> bool {
        let round = Round {
            cluster,
            search: self,
            candidates,
        };
        round.allocate(&|_| true, |_| true).is_some()
    }

    /// Victims for one more job, whose resources are apart from every claim.
    pub fn choose_victims(&self, cluster: &ClusterView, candidates: &Candidates) -> Option<Choice> {
        let round = Round {
            cluster,
            search: self,
            candidates,
        };
        let spare_cpus = round.spare_cpus();
        // The jobs that are leaving anyway may be enough.
        if let Some(choice) = round.fewest_victims(&spare_cpus, &[]) {
            return Some(choice);
        }
        // The earlier choice may have included jobs to suspend, which have not been touched yet.
        if self.is_under_way
            && let Some(choice) =
                round.least_harmful(&spare_cpus, |victim| victim.mode == PreemptMode::Suspend)
        {
            return Some(choice);
        }
        round.least_harmful(&spare_cpus, |_| true)
    }
}

/// The orders to try. In each, the lowest rank goes first, then by size, and then the youngest.
fn orders_of(cluster: &ClusterView, victims: &[Victim], needed_cpus: u64) -> Vec<Vec<usize>> {
    let order_by = |size: &dyn Fn(u64) -> u64| {
        let mut order: Vec<usize> = (0..victims.len()).collect();
        order.sort_by_cached_key(|position| {
            let victim = &victims[*position];
            let age = Reverse((victim.started_at, *position));
            (victim.rank, size(victim.cpus), age)
        });
        order
    };
    if cluster.policy.preemption.youngest_first {
        return vec![order_by(&|_| 0)];
    }
    let smallest_first = order_by(&|cpus| cpus);
    // The smallest that would do alone, or else the largest.
    let best_fit_first = order_by(&|cpus| {
        if cpus >= needed_cpus {
            cpus
        } else {
            u64::MAX - cpus
        }
    });
    let mut orders = vec![smallest_first, best_fit_first];
    orders.dedup();
    orders
}

impl<'r, 'a> Round<'r, 'a> {
    /// What the node would have free for the job, if the candidates gave way whose positions
    /// `gives_way`. A suspended job keeps its memory and devices.
    fn offer(
        &self,
        gives_way: &dyn Fn(usize) -> bool,
        job: &Job,
        node_id: NodeId,
        node: &NodeState,
    ) -> Option<Cow<'a, Capacity>> {
        let is_private = self.cluster.may_keep_other_users_out(job);
        let mut offer = Capacity {
            cpus: node.total.cpus.clone(),
            ..node.free.clone()
        };
        for ((_, id), holding) in &node.jobs {
            let position = self.candidates.positions.get(id).copied();
            let mode = position
                .filter(|position| gives_way(*position) && !holding.is_given_back)
                .map(|position| self.candidates.victims[position].mode);
            let share = holding.share();
            if mode.is_some_and(|mode| mode != PreemptMode::Suspend) {
                offer.add(&IndexSet::default(), share.memory, &share.gres);
            } else if (is_private || holding.is_private) && holding.owner != job.owner.uid {
                return None;
            } else if mode.is_none() && holding.holds_cpus {
                offer.cpus = offer.cpus.difference(&share.cpus);
            }
        }
        // What its own line has claimed is for the jobs before it. `restrict` sees to other lines.
        let mut offer = Cow::Owned(offer);
        let claims = &self.cluster.records.preemption_claims;
        if claims.are_on(node_id) {
            let shape = Shape::of(job);
            claims.withhold(node_id, &mut offer, |claimant| claimant == shape);
        }
        Some(offer)
    }

    /// Places the applicant on the nodes that it `may_use`, as if those candidates had given way.
    fn allocate(
        &self,
        gives_way: &dyn Fn(usize) -> bool,
        may_use: impl Fn(NodeId) -> bool,
    ) -> Option<Vec<Allocation>> {
        let cluster = self.cluster;
        let applicant = self.search.applicant;
        allocate_at(
            cluster,
            applicant,
            cluster.now,
            None,
            |job, _, node_id, node| {
                if !may_use(node_id) || self.search.least_useful_cpus[node_id].is_none() {
                    return None;
                }
                self.offer(gives_way, job, node_id, node)
            },
        )
    }

    /// For each node, the most CPUs that the applicant could have there if nobody more were
    /// preempted.
    fn spare_cpus(&self) -> NodeTable<u64> {
        let nodes = self.cluster.nodes;
        let victims = &self.candidates.victims;
        let mut spare_cpus = nodes.table(|id| u64::from(nodes.get(id).free.cpus.len()));
        let nodes_being_left: BTreeSet<NodeId> = victims
            .iter()
            .filter(|victim| victim.is_preempted)
            .flat_map(|victim| victim.nodes.iter().map(|(node_id, _)| *node_id))
            .collect();
        let is_preempted = |position: usize| victims[position].is_preempted;
        for node_id in nodes_being_left {
            let node = nodes.get(node_id);
            let offer = self.offer(&is_preempted, self.search.applicant.leader(), node_id, node);
            let cpus = offer.map_or(node.total.cpus.len(), |offer| offer.cpus.len());
            spare_cpus[node_id] = cpus.into();
        }
        spare_cpus
    }

    /// The best choice that newly preempts only candidates that `may_take`.
    fn least_harmful(
        &self,
        spare_cpus: &NodeTable<u64>,
        may_take: impl Fn(&Victim) -> bool,
    ) -> Option<Choice> {
        let victims = &self.candidates.victims;
        let needed_cpus = self.search.applicant.least_cpus();
        let orders = self
            .search
            .orders
            .get_or_init(|| orders_of(self.cluster, victims, needed_cpus));
        let choices = orders.iter().filter_map(|order| {
            let mut order = order.clone();
            order.retain(|position| {
                !victims[*position].is_preempted && may_take(&victims[*position])
            });
            self.fewest_victims(spare_cpus, &order)
        });
        choices.min_by_key(Choice::harm)
    }

    /// Takes the shortest front of `order` that is enough, and then spares whom it can. Jobs that
    /// are preempted already count as coming before the order.
    fn fewest_victims(&self, spare_cpus: &NodeTable<u64>, order: &[usize]) -> Option<Choice> {
        let victims = &self.candidates.victims;
        let bounds = self.cpu_bounds(spare_cpus, order)?;
        // For each candidate, how long a front of the order must be to include it.
        let mut taken_from: Vec<usize> = victims
            .iter()
            .map(|victim| if victim.is_preempted { 0 } else { NEVER })
            .collect();
        for (before, position) in order.iter().enumerate() {
            taken_from[*position] = before + 1;
        }
        let (count, allocations) = shortest_front(bounds.least_victims, order.len(), |count| {
            self.allocate(&|position| taken_from[position] <= count, |node| {
                bounds.useful_from[node] <= count
            })
        })?;

        let needs = self.needs_of(&allocations);
        let on_those_nodes: BTreeSet<usize> = needs
            .keys()
            .flat_map(|node_id| self.cluster.nodes.get(*node_id).jobs.keys())
            .filter_map(|(_, id)| self.candidates.positions.get(id).copied())
            .filter(|position| taken_from[*position] <= count)
            .collect();
        let needed = self.spare_the_unneeded(&on_those_nodes, &taken_from, &needs);

        // Sparing went by counts, which say nothing of where the CPUs and devices lie.
        let with_needed_only = self.allocate(&|position| needed.contains(&position), |node| {
            needs.contains_key(&node)
        });
        let (allocations, chosen) = match with_needed_only {
            Some(allocations) => (allocations, needed),
            None => (allocations, on_those_nodes),
        };
        Some(Choice {
            allocations,
            victims: chosen
                .iter()
                .map(|position| victims[*position].clone())
                .collect(),
        })
    }

    /// `None` if even all of `order` has too few CPUs.
    fn cpu_bounds(&self, spare_cpus: &NodeTable<u64>, order: &[usize]) -> Option<CpuBounds> {
        let search = self.search;
        let needed_cpus = search.applicant.least_cpus();
        // Each gain is a number of victims, a node, and the CPUs that the last of them frees there.
        let all_nodes = self.cluster.nodes;
        let without_victims = all_nodes.ids().map(|node| (0, node, spare_cpus[node]));
        let from_victims = order.iter().enumerate().flat_map(|(before, position)| {
            let nodes = self.candidates.victims[*position].nodes.iter();
            nodes.map(move |(node, cpus)| (before + 1, *node, *cpus))
        });

        let mut cpus_by_node = all_nodes.table(|_| 0);
        let mut useful_from = all_nodes.table(|_| NEVER);
        let mut useful_nodes = 0;
        let mut useful_cpus = 0;
        let mut least_victims = None;
        for (victims, node, cpus) in without_victims.chain(from_victims) {
            cpus_by_node[node] += cpus;
            if useful_from[node] != NEVER {
                useful_cpus += cpus;
            } else if search.least_useful_cpus[node]
                .is_some_and(|least| cpus_by_node[node] >= least)
            {
                useful_from[node] = victims;
                useful_nodes += 1;
                useful_cpus += cpus_by_node[node];
            }
            if useful_nodes >= search.least_nodes && useful_cpus >= needed_cpus {
                least_victims.get_or_insert(victims);
            }
        }
        Some(CpuBounds {
            least_victims: least_victims?,
            useful_from,
        })
    }

    fn needs_of(&self, allocations: &[Allocation]) -> Needs<'r> {
        let cluster = self.cluster;
        let mut needs = Needs::new();
        for (job, allocation) in self.search.applicant.jobs.iter().zip(allocations) {
            for (node_id, share) in cluster.shares_by_node(allocation) {
                let total = &cluster.nodes.get(node_id).total;
                let amounts = Amounts::of_share(cluster.policy, total, share);
                needs
                    .entry(node_id)
                    .and_modify(|(sum, _)| sum.add(&amounts))
                    .or_insert((amounts, job));
            }
        }
        needs
    }

    /// Those of `chosen` without which the needs are not met. The last in the order is spared
    /// first.
    fn spare_the_unneeded(
        &self,
        chosen: &BTreeSet<usize>,
        taken_from: &[usize],
        needs: &Needs,
    ) -> BTreeSet<usize> {
        let mut last_first: Vec<usize> = chosen.iter().copied().collect();
        last_first.sort_by_key(|position| Reverse(taken_from[*position]));
        let mut needed = chosen.clone();
        for position in last_first {
            needed.remove(&position);
            let mut nodes = self.candidates.victims[position].nodes.iter();
            let can_be_spared = nodes.all(|(node_id, _)| match needs.get(node_id) {
                Some((need, job)) => self.meets_need(&needed, *node_id, need, job),
                None => true,
            });
            if !can_be_spared {
                needed.insert(position);
            }
        }
        needed
    }

    /// Whether the node would have those amounts for the job, if the chosen candidates gave way.
    fn meets_need(
        &self,
        chosen: &BTreeSet<usize>,
        node_id: NodeId,
        need: &Amounts,
        job: &Job,
    ) -> bool {
        let node = self.cluster.nodes.get(node_id);
        let window = Window::for_limit(self.cluster.now, job.time_limit);
        self.offer(&|position| chosen.contains(&position), job, node_id, node)
            .and_then(|offer| restrict(self.cluster, job, window, node_id, offer))
            .is_some_and(|offer| Amounts::of_capacity(&node.total, &offer).covers(need))
    }
}

/// The least count from `least` to `most` for which `attempt` succeeds, and what it gives then.
///
/// `least` itself succeeds unless something other than CPUs is short. So the search begins there,
/// doubles its stride until it succeeds, and then bisects.
fn shortest_front<T>(
    mut least: usize,
    most: usize,
    attempt: impl Fn(usize) -> Option<T>,
) -> Option<(usize, T)> {
    let mut enough = least;
    let mut stride = 1;
    let mut found = loop {
        if let Some(found) = attempt(enough) {
            break found;
        }
        if enough == most {
            return None;
        }
        least = enough + 1;
        enough = (enough + stride).min(most);
        stride *= 2;
    };
    while least < enough {
        let middle = least.midpoint(enough);
        match attempt(middle) {
            Some(with_fewer) => {
                enough = middle;
                found = with_fewer;
            }
            None => least = middle + 1,
        }
    }
    Some((enough, found))
}
