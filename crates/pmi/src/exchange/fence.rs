//! Fences: barriers among some ranks, which also share their data.
//!
//! The ranks of a fence first gather on each host. The host's arrival then climbs the tree, and the
//! root releases the fence downwards with everybody's data. A fence whose ranks are all on one host
//! never leaves it.

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};
use slalom_model::{Bytes, IndexSet};
use slalom_protocol::step::{Asker, World};

use super::{Exchange, Message, Urgency, WAITING_CALL_LIMIT};
use crate::{Answer, Scope};

/// The most different sets of ranks that a host's fences with other hosts may have. A count is kept
/// for each.
const RANK_SET_LIMIT: usize = 1 << 20;

/// The same on every host, since all enter the fences of one set of ranks in the same order.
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
    /// Keys and their values.
    #[n(0)]
    entries: Vec<(Bytes, Bytes)>,
    #[n(1)]
    attachment: Bytes,
}

#[derive(Default)]
pub struct Fences {
    /// The fences at which some, but not all, of this host's ranks have arrived.
    gathering: BTreeMap<IndexSet, Gathering>,
    /// How many fences this host has sent up the tree for each set of ranks.
    counts: BTreeMap<IndexSet, u64>,
    /// The fences that this host or a child has arrived at, until they are released.
    open: BTreeMap<FenceId, OpenFence>,
}

#[derive(Default)]
struct Gathering {
    arrivals: u32,
    askers: Vec<Asker>,
    attachment: Bytes,
}

struct OpenFence {
    /// Which of this host and its children have yet to arrive.
    awaited: BTreeSet<usize>,
    /// The children that have ranks of the fence at or below them.
    children: Vec<usize>,
    askers: Vec<Asker>,
    payload: Payload,
}

impl Fences {
    pub fn waits_for_other_hosts(&self) -> bool {
        self.open.values().any(|open| !open.askers.is_empty())
    }

    pub fn waits_for(&self, rank: u32) -> bool {
        self.gathering
            .keys()
            .chain(self.open.keys().map(|id| &id.ranks))
            .any(|ranks| ranks.contains(rank))
    }

    /// Whether a fence of these ranks may begin on this host.
    fn has_room_for(&self, ranks: &IndexSet) -> bool {
        self.gathering.len() + self.open.len() < WAITING_CALL_LIMIT
            && (self.counts.len() < RANK_SET_LIMIT || self.counts.contains_key(ranks))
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
        let ranks_here = ranks.intersection(&self.world.hosts[self.host].ranks).len();
        if ranks_here == 0 || ranks.ranges().any(|range| range.end > self.world.size()) {
            self.answer(asker, Answer::Missing);
            return;
        }
        if !self.fences.gathering.contains_key(&ranks) {
            if !self.fences.has_room_for(&ranks) {
                self.answer(asker, Answer::OverLimit);
                return;
            }
            self.fail_if_any_has_ended(&ranks);
        }
        let gathering = self.fences.gathering.entry(ranks.clone()).or_default();
        // Each call counts for at least one rank, so there are never more askers than ranks.
        let arrivals = arrivals.unwrap_or(ranks_here).max(1);
        gathering.arrivals = gathering.arrivals.saturating_add(arrivals);
        gathering.askers.push(asker);
        gathering.attachment.0.extend(attachment.0);
        if gathering.arrivals < ranks_here {
            return;
        }

        let Gathering {
            askers, attachment, ..
        } = self.fences.gathering.remove(&ranks).unwrap_or_default();
        if ranks_here == ranks.len() {
            for asker in askers {
                self.answer(asker, Answer::Value(attachment.clone()));
            }
            return;
        }
        let entries = if !collect {
            Vec::new()
        } else if ranks.len() == self.world.size() {
            std::mem::take(&mut self.unshared)
        } else {
            // The ranks outside this fence are still to get them.
            self.unshared.clone()
        };
        let count = self.fences.counts.entry(ranks.clone()).or_default();
        let id = FenceId {
            ranks,
            number: *count,
        };
        *count += 1;
        self.open_fence(&id).askers = askers;
        self.arrive(
            id,
            self.host,
            Payload {
                entries,
                attachment,
            },
        );
        self.fail_if_cut_off();
    }

    fn fail_if_any_has_ended(&mut self, ranks: &IndexSet) {
        if let Some(rank) = self
            .ended
            .keys()
            .copied()
            .find(|rank| ranks.contains(*rank))
        {
            self.fail_awaited(rank, Urgency::Now);
        }
    }

    /// The open fence of this id, which is made if it is new.
    fn open_fence(&mut self, id: &FenceId) -> &mut OpenFence {
        self.fences.open.entry(id.clone()).or_insert_with(|| {
            let parent = World::parent(self.host);
            let mut awaited = BTreeSet::new();
            for (index, host) in self.world.hosts.iter().enumerate() {
                let hop = World::next_hop(self.host, index);
                if Some(hop) != parent && !host.ranks.intersection(&id.ranks).is_empty() {
                    awaited.insert(hop);
                }
            }
            let children = awaited
                .iter()
                .copied()
                .filter(|hop| *hop != self.host)
                .collect();
            OpenFence {
                awaited,
                children,
                askers: Vec::new(),
                payload: Payload::default(),
            }
        })
    }

    /// Notes that `from`, which is this host or a child, has arrived. The last to arrive sends the
    /// fence up, or on the root releases it.
    pub(super) fn arrive(&mut self, id: FenceId, from: usize, part: Payload) {
        if !self.fences.open.contains_key(&id) {
            self.fail_if_any_has_ended(&id.ranks);
        }
        let open = self.open_fence(&id);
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

    /// Passes everybody's data down the tree, keeps the values, and answers the ranks here.
    pub(super) fn release(&mut self, id: FenceId, payload: Payload) {
        let Some(OpenFence {
            children, askers, ..
        }) = self.fences.open.remove(&id)
        else {
            return;
        };
        if !children.is_empty() {
            self.send(children, Message::Released(id, payload.clone()));
        }
        for (key, value) in payload.entries {
            self.values.insert((Scope::World, key), value);
        }
        for asker in askers {
            self.answer(asker, Answer::Value(payload.attachment.clone()));
        }
    }
}
