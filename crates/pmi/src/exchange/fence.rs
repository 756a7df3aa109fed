//! A fence gathers on each host, climbs the tree, and is released from the root with everybody's data.
//! One whose ranks are all on this host never leaves it.

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};
use slalom_model::{Bytes, IndexSet};
use slalom_protocol::step::{Asker, World};

use super::{Exchange, Message, Urgency};
use crate::{Answer, Scope};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct FenceId {
    #[n(0)]
    ranks: IndexSet,
    /// How many fences of the same ranks came before it.
    #[n(1)]
    number: u64,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Payload {
    #[n(0)]
    entries: Vec<(Bytes, Bytes)>,
    #[n(1)]
    attachment: Bytes,
}

#[derive(Default)]
pub struct Fences {
    /// Those at which some of this host's ranks have arrived.
    gathering: BTreeMap<IndexSet, Gathering>,
    counts: BTreeMap<IndexSet, u64>,
    open: BTreeMap<FenceId, Open>,
}

#[derive(Default)]
struct Gathering {
    arrivals: u32,
    askers: Vec<Asker>,
    attachment: Bytes,
}

struct Open {
    /// Among this host and its children.
    awaited: BTreeSet<usize>,
    children: Vec<usize>,
    askers: Vec<Asker>,
    payload: Payload,
}

impl Fences {
    pub fn waits_for_others(&self) -> bool {
        self.open.values().any(|open| !open.askers.is_empty())
    }

    pub fn needs(&self, rank: u32) -> bool {
        self.gathering
            .keys()
            .chain(self.open.keys().map(|id| &id.ranks))
            .any(|ranks| ranks.contains(rank))
    }
}

impl Exchange {
    pub(super) fn enter_fence(
        &mut self,
        asker: Asker,
        ranks: IndexSet,
        arrivals: Option<u32>,
        collect: bool,
        attachment: Bytes,
    ) {
        let here = ranks.intersection(&self.world.hosts[self.host].ranks).len();
        if here == 0 || ranks.ranges().any(|range| range.end > self.world.size()) {
            return self.answer(asker, Answer::Missing);
        }
        if !self.fences.gathering.contains_key(&ranks) {
            self.check_alive(&ranks);
        }
        let gathering = self.fences.gathering.entry(ranks.clone()).or_default();
        gathering.arrivals = gathering.arrivals.saturating_add(arrivals.unwrap_or(here));
        gathering.askers.push(asker);
        gathering.attachment.0.extend(attachment.0);
        if gathering.arrivals < here {
            return;
        }
        let Gathering {
            askers, attachment, ..
        } = self.fences.gathering.remove(&ranks).unwrap_or_default();
        if here == ranks.len() {
            return askers
                .into_iter()
                .for_each(|asker| self.answer(asker, Answer::Value(attachment.clone())));
        }
        let entries = match collect {
            true if ranks.len() == self.world.size() => std::mem::take(&mut self.unshared),
            // The ranks outside this fence are still to get them.
            true => self.unshared.clone(),
            false => Vec::new(),
        };
        let count = self.fences.counts.entry(ranks.clone()).or_default();
        let id = FenceId {
            ranks,
            number: std::mem::replace(count, *count + 1),
        };
        self.open(&id).askers = askers;
        self.arrive(
            id,
            self.host,
            Payload {
                entries,
                attachment,
            },
        );
        self.check_cut();
    }

    fn check_alive(&mut self, ranks: &IndexSet) {
        if let Some(rank) = self
            .ended
            .keys()
            .copied()
            .find(|rank| ranks.contains(*rank))
        {
            self.fail_awaited(rank, Urgency::Now);
        }
    }

    fn open(&mut self, id: &FenceId) -> &mut Open {
        let (world, own) = (&self.world, self.host);
        self.fences.open.entry(id.clone()).or_insert_with(|| {
            let hops = (0..world.hosts.len()).map(|host| (host, World::next_hop(own, host)));
            let below = hops.filter(|(_, hop)| Some(*hop) != World::parent(own));
            let involved = below
                .filter(|(host, _)| !world.hosts[*host].ranks.intersection(&id.ranks).is_empty());
            let awaited: BTreeSet<usize> = involved.map(|(_, hop)| hop).collect();
            let children = awaited.iter().copied().filter(|hop| *hop != own).collect();
            Open {
                awaited,
                children,
                askers: Vec::new(),
                payload: Payload::default(),
            }
        })
    }

    pub(super) fn arrive(&mut self, id: FenceId, from: usize, part: Payload) {
        if !self.fences.open.contains_key(&id) {
            self.check_alive(&id.ranks);
        }
        let open = self.open(&id);
        open.payload.entries.extend(part.entries);
        open.payload.attachment.0.extend(part.attachment.0);
        if open.awaited.remove(&from) && open.awaited.is_empty() {
            let payload = std::mem::take(&mut open.payload);
            if self.host == 0 {
                self.release(id, payload)
            } else {
                self.send_up(Message::Arrived(id, payload))
            }
        }
    }

    pub(super) fn release(&mut self, id: FenceId, payload: Payload) {
        let Some(Open {
            children, askers, ..
        }) = self.fences.open.remove(&id)
        else {
            return;
        };
        if !children.is_empty() {
            self.send(children, Message::Released(id, payload.clone()));
        }
        self.values.extend(
            payload
                .entries
                .into_iter()
                .map(|(key, value)| ((Scope::World, key), value)),
        );
        askers
            .into_iter()
            .for_each(|asker| self.answer(asker, Answer::Value(payload.attachment.clone())));
    }
}
