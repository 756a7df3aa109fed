//! Fetches a value that no fence has brought from its owner's host, along the tree.

use minicbor::{Decode, Encode};
use slalom_model::Bytes;
use slalom_protocol::step::{Asker, World};

use super::{Effect, Exchange, Message, WAITING_CALL_LIMIT};
use crate::{Answer, Scope};

#[derive(Clone, Debug, Encode, Decode)]
pub struct Fetch {
    /// The host that asks.
    #[n(0)]
    origin: usize,
    #[n(1)]
    asker: Asker,
    /// The rank that has put the value.
    #[n(2)]
    owner: u32,
    /// `None` is all that the owner has committed to its PMIx server. That grows, so only libpmix
    /// caches it.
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
        if self.unanswered_fetches >= WAITING_CALL_LIMIT {
            self.answer(asker, Answer::OverLimit);
            return;
        }
        self.unanswered_fetches += 1;
        self.route_fetch(Fetch {
            origin: self.host,
            asker,
            owner,
            key,
        });
        self.fail_if_cut_off();
    }

    /// Sends a fetch one hop nearer to its owner's host, or serves it if that is this one.
    pub(super) fn route_fetch(&mut self, fetch: Fetch) {
        let Some(host) = self.world.host_of(fetch.owner) else {
            self.route_fetched(fetch, None);
            return;
        };
        if host != self.host {
            self.send(
                vec![World::next_hop(self.host, host)],
                Message::Fetch(fetch),
            );
            return;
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

    /// Asks the PMIx server for what `rank` has committed, if a fetch waits for that. A rank that
    /// has ended without using PMIx has nothing.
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

    /// Answers the fetches that wait for what `rank` has committed.
    pub(super) fn supply(&mut self, rank: u32, committed: Option<Bytes>) {
        let met: Vec<Fetch> = self
            .awaited_supplies
            .extract_if(.., |fetch| fetch.owner == rank)
            .collect();
        for fetch in met {
            self.route_fetched(fetch, committed.clone());
        }
    }

    /// Sends a fetch's result one hop nearer to its origin, or caches it and answers if that is
    /// this host.
    pub(super) fn route_fetched(&mut self, fetch: Fetch, value: Option<Bytes>) {
        if fetch.origin != self.host {
            self.send(
                vec![World::next_hop(self.host, fetch.origin)],
                Message::Fetched(fetch, value),
            );
            return;
        }
        self.unanswered_fetches = self.unanswered_fetches.saturating_sub(1);
        if let (Some(key), Some(value)) = (fetch.key, &value) {
            self.values.insert((Scope::World, key), value.clone());
        }
        self.answer(fetch.asker, value.map_or(Answer::Missing, Answer::Value));
    }
}
