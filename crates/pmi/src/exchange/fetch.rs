//! Values that no fence has brought are fetched from their owner's host, along the tree.

use minicbor::{Decode, Encode};
use slalom_model::Bytes;
use slalom_protocol::step::{Asker, World};

use super::{Effect, Exchange, Message};
use crate::{Answer, Scope};

#[derive(Clone, Debug, Encode, Decode)]
pub struct Fetch {
    #[n(0)]
    origin: usize,
    #[n(1)]
    asker: Asker,
    #[n(2)]
    owner: u32,
    /// `None` is all that the owner has committed to its PMIx server. That grows, so only libpmix caches it.
    #[n(3)]
    key: Option<Bytes>,
}

impl Exchange {
    pub(super) fn get(&mut self, asker: Asker, key: Bytes, owner: Option<u32>) {
        match (self.values.get(&(Scope::World, key.clone())), owner) {
            (Some(value), _) => self.answer(asker, Answer::Value(value.clone())),
            (None, Some(owner)) => self.fetch(asker, owner, Some(key)),
            (None, None) => self.answer(asker, Answer::Missing),
        }
    }

    pub(super) fn fetch(&mut self, asker: Asker, owner: u32, key: Option<Bytes>) {
        self.unanswered_fetches += 1;
        self.route_fetch(Fetch {
            origin: self.host,
            asker,
            owner,
            key,
        });
        self.check_cut();
    }

    pub(super) fn route_fetch(&mut self, fetch: Fetch) {
        let Some(host) = self.world.host_of(fetch.owner) else {
            return self.route_fetched(fetch, None);
        };
        if host != self.host {
            return self.send(
                vec![World::next_hop(self.host, host)],
                Message::Fetch(fetch),
            );
        }
        match fetch.key.clone() {
            Some(key) => self.route_fetched(fetch, self.values.get(&(Scope::World, key)).cloned()),
            None => {
                let owner = fetch.owner;
                self.awaited_supplies.push(fetch);
                self.ask_for_supply(owner);
            }
        }
    }

    pub(super) fn ask_for_supply(&mut self, rank: u32) {
        let has_ended = self.ended.contains_key(&rank);
        if has_ended
            && !self
                .rank_states
                .get(&rank)
                .is_some_and(|state| state.uses_pmix)
        {
            self.supply(rank, None);
        } else if self
            .awaited_supplies
            .iter()
            .any(|fetch| fetch.owner == rank)
        {
            self.effects.push_back(Effect::Supply { rank, has_ended });
        }
    }

    pub(super) fn supply(&mut self, rank: u32, committed: Option<Bytes>) {
        let met: Vec<Fetch> = self
            .awaited_supplies
            .extract_if(.., |fetch| fetch.owner == rank)
            .collect();
        met.into_iter()
            .for_each(|fetch| self.route_fetched(fetch, committed.clone()));
    }

    pub(super) fn route_fetched(&mut self, fetch: Fetch, value: Option<Bytes>) {
        if fetch.origin != self.host {
            return self.send(
                vec![World::next_hop(self.host, fetch.origin)],
                Message::Fetched(fetch, value),
            );
        }
        self.unanswered_fetches = self.unanswered_fetches.saturating_sub(1);
        self.values
            .extend(fetch.key.map(|key| (Scope::World, key)).zip(value.clone()));
        self.answer(fetch.asker, value.map_or(Answer::Missing, Answer::Value));
    }
}
