//! What will be free on each node, if running jobs take all their time and planned jobs start as planned.

use std::borrow::Cow;
use std::collections::BTreeMap;

use slalom_model::{Capacity, Timestamp};

use super::Room;
use super::profile::{Amounts, Profile, Window};
use crate::nodes::{Inventory, NodeState};

/// With more running jobs than this, the whole cluster's profile takes them in groups that end with their first. It
/// then errs towards room, which the nodes' own profiles put right, and a booking costs the same on any cluster.
const MOMENTS_LIMIT: usize = 512;

pub(crate) struct Timeline {
    now: Timestamp,
    /// The CPUs of all nodes together. What does not fit here fits nowhere, and that is cheap to tell.
    pub(super) whole: Profile,
    /// Only the nodes that planning has touched.
    nodes: BTreeMap<usize, Profile>,
}

impl Timeline {
    pub fn new(inventory: &Inventory, now: Timestamp) -> Self {
        let group = inventory.releases().len().div_ceil(MOMENTS_LIMIT);
        let mut grouped: Vec<(Timestamp, u64)> =
            Vec::with_capacity(inventory.releases().len().min(MOMENTS_LIMIT));
        for (count, (at, cpus)) in inventory.releases().enumerate() {
            match grouped.last_mut().filter(|_| count % group > 0) {
                Some((_, sum)) => *sum += cpus,
                None => grouped.push((at, cpus)),
            }
        }
        let releases = grouped
            .into_iter()
            .map(|(at, cpus)| (at, Amounts::of_cpus(cpus)));
        let whole = Profile::new(now, Amounts::of_cpus(inventory.free_cpus()), releases);
        Self {
            now,
            whole,
            nodes: BTreeMap::new(),
        }
    }

    fn node(&mut self, inventory: &Inventory, index: usize) -> &mut Profile {
        let slot = inventory.slot(index);
        self.nodes.entry(index).or_insert_with(|| {
            let releases = slot
                .jobs
                .iter()
                .map(|((at, _), holding)| (*at, holding.amounts.clone()));
            Profile::new(
                self.now,
                Amounts::of_capacity(&slot.total, &slot.free),
                releases,
            )
        })
    }

    pub fn may_hold(&self, window: Window, cpus: u64) -> bool {
        self.whole.fits(window, &Amounts::of_cpus(cpus))
    }

    /// What the node has free throughout the window. If that begins now, these are CPUs and devices that really are.
    pub fn offer<'a>(
        &self,
        index: usize,
        slot: &'a NodeState,
        window: Window,
    ) -> Cow<'a, Capacity> {
        let is_present = window.from <= self.now;
        let least = match self.nodes.get(&index) {
            Some(profile) => profile.least(window),
            None if is_present => return Cow::Borrowed(&slot.free),
            None => {
                let mut free = Amounts::of_capacity(&slot.total, &slot.free);
                let released = slot
                    .jobs
                    .iter()
                    .take_while(|((at, _), _)| *at <= window.from);
                released.for_each(|(_, holding)| free.add(&holding.amounts, 1));
                free
            }
        };
        Cow::Owned(least.taken_from(if is_present { &slot.free } else { &slot.total }))
    }

    /// When all of the room is first free together, for that long.
    pub fn earliest(
        &mut self,
        inventory: &Inventory,
        room: &Room,
        from: Timestamp,
        length: i64,
    ) -> Option<Timestamp> {
        let (mut start, mut agreeing) = (from, 0);
        for (index, need) in room.nodes.iter().cycle() {
            let own = self.node(inventory, *index).earliest(start, length, need)?;
            (start, agreeing) = (own, if own == start { agreeing + 1 } else { 1 });
            if agreeing == room.nodes.len() {
                break;
            }
        }
        Some(start)
    }

    /// A job that starts is booked just before it does. A negative `times` takes a booking back.
    pub fn book(&mut self, inventory: &Inventory, room: &Room, window: Window, times: i64) {
        self.whole.book(window, &Amounts::of_cpus(room.cpus), times);
        room.nodes
            .iter()
            .for_each(|(index, amounts)| self.node(inventory, *index).book(window, amounts, times));
    }
}
