//! topology/tree: a job goes under the lowest switch that has room for it, and there on as few leaves as will do.

use std::borrow::Cow;
use std::cmp::Reverse;

use slalom_model::{Allocation, Capacity, IndexSet, Job, NodeShare, Switch, Timestamp};

use super::{Demand, Offers, largest};
use crate::Scheduler;
use crate::nodes::{Inventory, NodeState};

#[derive(Default)]
pub(crate) struct Tree {
    /// Each switch's level, and the nodes below it.
    switches: Vec<(u32, IndexSet)>,
    /// For each node, the switches above it from the top down: `spine.leaf2`.
    paths: Vec<Option<String>>,
}

impl Tree {
    pub fn of(switches: &[Switch], inventory: &Inventory) -> Self {
        let mut upwards: Vec<_> = switches.iter().collect();
        upwards.sort_by_key(|switch| switch.level);
        let switches: Vec<_> = upwards
            .iter()
            .map(|own| (own.level, inventory.find_all(&own.nodes)))
            .collect();
        let mut paths = vec![
            None::<(u32, String)>;
            if switches.is_empty() {
                0
            } else {
                inventory.len()
            }
        ];
        for (switch, (level, nodes)) in upwards.iter().zip(&switches) {
            for index in nodes.iter() {
                let path = &mut paths[index as usize];
                *path = match path.take() {
                    Some((top, below)) if top < *level => {
                        Some((*level, format!("{}.{below}", switch.name)))
                    }
                    known => known.or(Some((*level, switch.name.clone()))),
                };
            }
        }
        Self {
            switches,
            paths: paths.into_iter().map(|path| Some(path?.1)).collect(),
        }
    }

    pub fn is_flat(&self) -> bool {
        self.switches.is_empty()
    }

    fn leaves(&self) -> impl Iterator<Item = &IndexSet> {
        self.switches
            .iter()
            .take_while(|(level, _)| *level == 0)
            .map(|(_, nodes)| nodes)
    }

    /// A node may hang on several, so the fullest are counted first.
    fn leaves_under(&self, nodes: &IndexSet) -> u32 {
        let mut parts: Vec<_> = self.leaves().map(|leaf| leaf.intersection(nodes)).collect();
        parts.sort_by_key(|part| Reverse(part.len()));
        let mut seen = IndexSet::default();
        let adds_a_node = |part: &&IndexSet| {
            let before = seen.len();
            seen = seen.union(part);
            seen.len() > before
        };
        parts.iter().filter(adds_a_node).count() as u32
    }
}

impl Scheduler {
    /// Nodes that no switch joins cannot serve one job, unless topology.conf names none of them.
    pub(super) fn place_in_tree<'a>(
        &'a self,
        demand: &Demand,
        offers: &impl Offers<'a>,
    ) -> Option<Vec<NodeShare>> {
        let (tree, anywhere) = (&self.index.tree, self.place_anywhere(demand, offers)?);
        if anywhere.len() == 1 {
            return Some(anywhere);
        }
        let reach = &self.reaches[demand.partition_index].nodes;
        let offered: Vec<Option<Cow<'a, Capacity>>> = (self.inventory.slots().iter().enumerate())
            .map(|(index, slot)| {
                (reach.contains(index as u32) && demand.suits(index, slot))
                    .then(|| offers(index, slot))?
            })
            .collect();
        let cpus_on = |index: u32| {
            offered[index as usize]
                .as_ref()
                .map_or(0, |offer| u64::from(offer.cpus.len()))
        };
        let cpus_in = |nodes: &IndexSet| nodes.iter().map(cpus_on).sum::<u64>();
        let within = |nodes: &IndexSet| {
            let only = |index: usize, _: &'a NodeState| {
                nodes
                    .contains(index as u32)
                    .then(|| offered[index].clone())?
            };
            let may_do =
                nodes.len() >= demand.min_nodes && demand.required.difference(nodes).is_empty();
            may_do.then(|| self.place_anywhere(demand, &only))?
        };
        // The switch with the least to spare goes first, which leaves the emptier ones to larger jobs.
        let mut switches: Vec<_> = tree
            .switches
            .iter()
            .map(|(level, nodes)| (*level, cpus_in(nodes), nodes))
            .collect();
        switches.retain(|(_, cpus, _)| *cpus >= demand.min_nodes.into());
        switches.sort_by_key(|(level, cpus, _)| (*level, *cpus));
        let wanted = anywhere.len().min(demand.wanted_nodes as usize);
        let lowest = |least: usize| {
            switches.iter().find_map(|(level, _, nodes)| {
                Some((
                    *level,
                    *nodes,
                    within(nodes).filter(|own| own.len() >= least)?,
                ))
            })
        };
        let Some((level, nodes, shares)) =
            lowest(wanted).or_else(|| (wanted > demand.min_nodes as usize).then(|| lowest(1))?)
        else {
            let is_listed = |on: &NodeShare| {
                self.inventory
                    .find(&on.node)
                    .is_some_and(|index| tree.paths[index].is_some())
            };
            return (!anywhere.iter().any(is_listed)).then_some(anywhere);
        };
        if level == 0 {
            return Some(shares);
        }
        let mut leaves: Vec<_> = tree
            .leaves()
            .map(|leaf| leaf.intersection(nodes))
            .filter(|leaf| !leaf.is_empty())
            .collect();
        leaves.sort_by_cached_key(|leaf| {
            (
                leaf.intersection(&demand.required).is_empty(),
                Reverse(cpus_in(leaf)),
            )
        });
        let without = |spared: u64| {
            let kept = leaves[..leaves.len() - spared as usize]
                .iter()
                .fold(IndexSet::default(), |all, leaf| all.union(leaf));
            within(&kept).filter(|own| own.len() >= shares.len().min(wanted))
        };
        without(largest(0, leaves.len() as u64, |spared| {
            without(spared).is_some()
        }))
        .or(Some(shares))
    }

    /// For `SLURM_TOPOLOGY_ADDR`.
    pub(crate) fn note_switches(&self, allocation: &mut Allocation) {
        for share in allocation
            .nodes
            .iter_mut()
            .filter(|_| !self.index.tree.is_flat())
        {
            share.switches = self
                .inventory
                .find(&share.node)
                .and_then(|index| self.index.tree.paths[index].clone());
        }
    }

    /// Until when the job holds out for `--switches`.
    pub(crate) fn patience_ends_at(&self, job: &Job) -> Option<Timestamp> {
        let limit = job
            .admitted()
            .resources
            .switches
            .filter(|limit| limit.count > 0 && !self.index.tree.is_flat())?;
        let seconds = limit
            .wait_seconds
            .unwrap_or(u32::MAX)
            .min(self.policy.max_switch_wait_seconds);
        Some(
            job.eligible_at
                .unwrap_or(self.now)
                .plus_seconds(seconds.into()),
        )
    }

    /// When the job would accept the allocation, if that is later than `from`.
    pub(crate) fn too_scattered_until(
        &self,
        job: &Job,
        allocation: &Allocation,
        from: Timestamp,
    ) -> Option<Timestamp> {
        let until = self.patience_ends_at(job).filter(|until| *until > from)?;
        let leaves = self.index.tree.leaves_under(
            &self
                .inventory
                .find_all(allocation.nodes.iter().map(|on| &on.node)),
        );
        (leaves > job.admitted().resources.switches?.count).then_some(until)
    }
}
