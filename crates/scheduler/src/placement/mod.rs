//! Chooses a job's nodes and its share of each.
//!
//! The caller says what each node offers: what is free now, what will be free later, or all that it has. So one
//! function starts jobs, plans them, and tells whether a request could ever be met.

pub(crate) mod capacity;
mod demand;
mod devices;
mod feasibility;
mod restriction;
mod share;
pub(crate) mod sharing;
mod sockets;
mod switches;

use std::borrow::Cow;
use std::cmp::Reverse;

pub(crate) use demand::Demand;
pub(crate) use devices::{DeviceNeed, cpus_near, within_any};
pub(crate) use share::Care;
use slalom_model::{Capacity, Constraint, ConstraintPlan, Distribution, NodeShare};
pub(crate) use switches::Tree;

use crate::Scheduler;
use crate::nodes::NodeState;

/// A job's nodes are chosen from this many more than it wants, if that will do. So the cost follows the job's size
/// rather than the cluster's.
const SPARE_CANDIDATES: usize = 64;

/// What the node at a position offers, or `None` if it is not to be used.
pub(crate) trait Offers<'a>: Fn(usize, &'a NodeState) -> Option<Cow<'a, Capacity>> {}
impl<'a, F: Fn(usize, &'a NodeState) -> Option<Cow<'a, Capacity>>> Offers<'a> for F {}

/// Every node, whatever its state, with nothing running.
pub(crate) fn all_empty(_: usize, slot: &NodeState) -> Option<Cow<'_, Capacity>> {
    Some(Cow::Borrowed(&slot.total))
}

struct Candidate<'a> {
    index: usize,
    slot: &'a NodeState,
    offer: Cow<'a, Capacity>,
    /// The most tasks that it has room for, and the most of each resource that is counted for the whole job.
    tasks: u32,
    gres: Vec<u64>,
}

impl Scheduler {
    /// The shares, in the order of the nodes.
    pub(crate) fn place<'a>(
        &'a self,
        demand: &Demand,
        offers: impl Offers<'a>,
    ) -> Option<Vec<NodeShare>> {
        if self.index.tree.is_flat() {
            self.place_anywhere(demand, &offers)
        } else {
            self.place_in_tree(demand, &offers)
        }
    }

    fn place_anywhere<'a>(
        &'a self,
        demand: &Demand,
        offers: &impl Offers<'a>,
    ) -> Option<Vec<NodeShare>> {
        let reach = &self.reaches[demand.partition_index];
        let spreads = self.policy.least_loaded || demand.partition.least_loaded;
        let ranges = reach
            .nodes
            .ranges()
            .map(|range| range.start as usize..range.end as usize);
        let vacant = ranges.flat_map(|range| self.inventory.vacant(range));
        if demand.only_vacant && reach.is_in_order && !spreads {
            return self.place_in_order(demand, offers, vacant);
        }
        let mut order = Cow::Borrowed(&reach.by_weight[..]);
        if demand.only_vacant && self.inventory.vacancies() <= order.len() / 8 {
            order = vacant.collect();
            order
                .to_mut()
                .sort_by_key(|index| self.inventory.slot(*index).node.spec.weight);
        }
        if spreads {
            order
                .to_mut()
                .sort_by_key(|index| Reverse(self.inventory.slot(*index).free.cpus.len()));
        }
        self.place_in_order(demand, offers, order.iter().copied())
    }

    fn place_in_order<'a>(
        &'a self,
        demand: &Demand,
        offers: &impl Offers<'a>,
        order: impl Iterator<Item = usize> + Clone,
    ) -> Option<Vec<NodeShare>> {
        let plans = |constraint: Option<&Constraint>| {
            constraint.map_or_else(|| Constraint::default().plans(), Constraint::plans)
        };
        let resources = demand.resources;
        // What --prefer names replaces the constraint, if it can be had.
        let preferred = resources.prefer.iter().flat_map(Constraint::plans);
        preferred
            .chain(plans(resources.constraint.as_ref()))
            .find_map(|plan| {
                let candidates = order.clone().filter_map(|index| {
                    let slot = self.inventory.slot(index);
                    let is_suitable =
                        demand.suits(index, slot) && plan.admits(&slot.node.spec.features);
                    candidate(
                        demand,
                        index,
                        slot,
                        is_suitable.then(|| offers(index, slot)).flatten()?,
                    )
                });
                divide(demand, choose(demand, &plan, candidates)?)
            })
    }
}

fn candidate<'a>(
    demand: &Demand,
    index: usize,
    slot: &'a NodeState,
    offer: Cow<'a, Capacity>,
) -> Option<Candidate<'a>> {
    let (least, most) = demand.tasks_on(slot);
    let per_job = &demand.gres_per_job;
    let ones = vec![1; per_job.len()];
    let fits = |tasks, gres: &[u64]| demand.share(slot, &offer, tasks, gres, Care::Any).is_some();
    if offer.cpus.is_empty() || least > most || !fits(least, &ones) {
        return None;
    }
    let tasks = largest(least.into(), most.into(), |tasks| fits(tasks as u32, &ones)) as u32;
    let room_for = |which: usize| {
        largest(1, per_job[which].count, |count| {
            let mut gres = ones.clone();
            gres[which] = count;
            fits(least, &gres)
        })
    };
    let gres = (0..per_job.len()).map(room_for).collect();
    Some(Candidate {
        index,
        slot,
        offer,
        tasks,
        gres,
    })
}

/// The largest value from `low` to `high` that fits, given that `low` does.
pub(crate) fn largest(mut low: u64, mut high: u64, fits: impl Fn(u64) -> bool) -> u64 {
    while low < high {
        let middle = high - (high - low) / 2;
        (low, high) = if fits(middle) {
            (middle, high)
        } else {
            (low, middle - 1)
        };
    }
    low
}

/// How much of a demand some nodes have room for.
struct Room {
    nodes: u32,
    tasks: u64,
    gres: Vec<u64>,
}

impl Room {
    fn of<'a>(demand: &Demand, candidates: impl IntoIterator<Item = &'a Candidate<'a>>) -> Self {
        let mut room = Self {
            nodes: 0,
            tasks: 0,
            gres: vec![0; demand.gres_per_job.len()],
        };
        candidates
            .into_iter()
            .for_each(|candidate| room.add(candidate));
        room
    }

    fn add(&mut self, candidate: &Candidate) {
        self.nodes += 1;
        self.tasks += u64::from(candidate.tasks);
        self.gres
            .iter_mut()
            .zip(&candidate.gres)
            .for_each(|(sum, count)| *sum = sum.saturating_add(*count));
    }

    fn is_enough(&self, demand: &Demand, nodes: u32) -> bool {
        self.nodes >= nodes
            && self.tasks >= demand.tasks.unwrap_or(0).into()
            && self
                .gres
                .iter()
                .zip(&demand.gres_per_job)
                .all(|(sum, wanted)| *sum >= wanted.count)
    }
}

fn choose<'a>(
    demand: &Demand,
    plan: &ConstraintPlan,
    candidates: impl Iterator<Item = Candidate<'a>>,
) -> Option<Vec<Candidate<'a>>> {
    let one_will_do = demand.wanted_nodes == 1 && plan.counts.is_empty();
    let pick_among = |all: &mut Vec<Candidate<'a>>| {
        let wanted = demand
            .wanted_nodes
            .min(all.len() as u32)
            .max(demand.min_nodes);
        let picked = match demand.resources.contiguous {
            true => pick_run(demand, all, wanted),
            false => pick_any(demand, plan, all, wanted),
        }?;
        let mut chosen: Vec<_> = all
            .drain(..)
            .zip(picked)
            .filter_map(|(one, is_in)| is_in.then_some(one))
            .collect();
        chosen.sort_by_key(|candidate| candidate.index);
        Some(chosen)
    };
    let (mut all, mut enough) = (
        Vec::new(),
        (demand.wanted_nodes as usize).saturating_add(SPARE_CANDIDATES),
    );
    for candidate in candidates {
        let is_allowed =
            demand.required.is_empty() || demand.required.contains(candidate.index as u32);
        if one_will_do && is_allowed && Room::of(demand, [&candidate]).is_enough(demand, 1) {
            return Some(vec![candidate]);
        }
        all.push(candidate);
        if all.len() == enough {
            enough *= 2;
            if let Some(chosen) = pick_among(&mut all) {
                return Some(chosen);
            }
        }
    }
    pick_among(&mut all)
}

/// The usual order if just the wanted number of nodes will do; else the roomiest of the lightest; else the roomiest.
fn pick_any(
    demand: &Demand,
    plan: &ConstraintPlan,
    all: &mut [Candidate],
    wanted: u32,
) -> Option<Vec<bool>> {
    pick(demand, plan, all, wanted, wanted)
        .or_else(|| {
            all.sort_by_cached_key(|one| {
                (
                    one.slot.node.spec.weight,
                    Reverse((one.gres.clone(), one.tasks)),
                )
            });
            pick(demand, plan, all, wanted, demand.max_nodes)
        })
        .or_else(|| {
            all.sort_by_key(|one| Reverse(one.tasks));
            pick(demand, plan, all, wanted, demand.max_nodes)
        })
        .or_else(|| {
            all.sort_by_cached_key(|one| Reverse(one.gres.clone()));
            pick(demand, plan, all, wanted, demand.max_nodes)
        })
}

/// The named nodes, then those that counted features need, then others in order until there is enough.
fn pick(
    demand: &Demand,
    plan: &ConstraintPlan,
    all: &[Candidate],
    wanted: u32,
    most: u32,
) -> Option<Vec<bool>> {
    let mut picked: Vec<bool> = all
        .iter()
        .map(|one| demand.required.contains(one.index as u32))
        .collect();
    if picked.iter().filter(|is_in| **is_in).count() < demand.required.len() as usize {
        return None;
    }
    for (test, count) in &plan.counts {
        let mut having: Vec<usize> = (0..all.len())
            .filter(|at| test.admits(&all[*at].slot.node.spec.features))
            .collect();
        having.sort_by_key(|at| !picked[*at]);
        having
            .get(..*count as usize)?
            .iter()
            .for_each(|at| picked[*at] = true);
    }
    let mut room = Room::of(
        demand,
        all.iter()
            .zip(&picked)
            .filter_map(|(one, is_in)| is_in.then_some(one)),
    );
    for (candidate, is_in) in all.iter().zip(&mut picked).filter(|(_, is_in)| !**is_in) {
        if room.is_enough(demand, wanted) {
            break;
        }
        room.add(candidate);
        *is_in = true;
    }
    (room.is_enough(demand, wanted) && room.nodes <= most).then_some(picked)
}

/// The first run of neighbours that is enough.
fn pick_run(demand: &Demand, all: &mut [Candidate], wanted: u32) -> Option<Vec<bool>> {
    all.sort_by_key(|one| one.index);
    [wanted, demand.min_nodes].into_iter().find_map(|wanted| {
        (0..all.len()).find_map(|start| {
            let (mut room, mut named) = (Room::of(demand, []), 0);
            let run =
                (start..all.len()).take_while(|at| all[*at].index - all[start].index == at - start);
            let end = run.take(demand.max_nodes as usize).find(|at| {
                room.add(&all[*at]);
                named += u32::from(demand.required.contains(all[*at].index as u32));
                room.is_enough(demand, wanted) && named == demand.required.len()
            })?;
            Some(
                (0..all.len())
                    .map(|at| (start..=end).contains(&at))
                    .collect(),
            )
        })
    })
}

/// Gives each node one, and then either fills the nodes in order or deals `round` at a time to each in turn.
pub(crate) fn deal(total: u64, room: &[u64], round: Option<u64>) -> Option<Vec<u64>> {
    let mut counts = vec![1; room.len()];
    let mut left = total.checked_sub(room.len() as u64)?;
    let mut level = 0_u64;
    while left > 0 {
        let open = counts
            .iter()
            .zip(room)
            .filter(|(count, room)| count < room)
            .count() as u64;
        // Whole rounds are dealt together, so the cost does not grow with the total.
        let rise = round.map_or(Some(u64::MAX), |round| {
            Some((left.checked_div(open)? / round).max(1) * round)
        })?;
        level = level.saturating_add(rise);
        let before = left;
        for (count, room) in counts.iter_mut().zip(room) {
            let more = level.min(*room).saturating_sub(*count).min(left);
            (*count, left) = (*count + more, left - more);
        }
        if left == before && open == 0 {
            return None;
        }
    }
    Some(counts)
}

fn divide(demand: &Demand, chosen: Vec<Candidate>) -> Option<Vec<NodeShare>> {
    let room: Vec<u64> = chosen.iter().map(|one| one.tasks.into()).collect();
    let round = match demand.resources.distribution {
        Some(Distribution::Cyclic) => Some(1),
        Some(Distribution::Plane(size)) => Some(size.max(1).into()),
        _ => demand.resources.spread.then_some(1),
    };
    let tasks = match demand.tasks {
        Some(tasks) if !demand.is_arbitrary() => deal(
            tasks.into(),
            &room,
            round.or(demand.resources.overcommit.then_some(1)),
        )?,
        _ => room,
    };
    let mut gres = Vec::new();
    for (which, wanted) in demand.gres_per_job.iter().enumerate() {
        gres.push(deal(
            wanted.count,
            &chosen.iter().map(|one| one.gres[which]).collect::<Vec<_>>(),
            Some(1),
        )?);
    }
    let share = |(at, one): (usize, &Candidate)| {
        let gres: Vec<u64> = gres.iter().map(|counts| counts[at]).collect();
        demand.share(one.slot, &one.offer, tasks[at] as u32, &gres, Care::Best)
    };
    chosen.iter().enumerate().map(share).collect()
}
