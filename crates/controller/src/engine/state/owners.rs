//! Holds back launches until their owners have been looked up.
//!
//! Each launch carries its owner's groups, home and shell, since a node may not know the owner. The
//! engine must never wait for the user directory. So it holds back the orders of a step whose owner
//! it has not heard of lately, a task looks the owner up (`identity/owner_lookup.rs`), and the
//! orders go out with the batch that brings the answer.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem::take;
use std::time::{Duration, Instant};

use slalom_model::{Order, Owner, Shared, StepId, StepKey};
use slalom_protocol::Account;
use slalom_scheduler::Snapshot;
use tokio::sync::mpsc::Sender;

use super::State;

/// How long an answer serves further launches, so that a stream of jobs costs few look-ups.
pub(crate) const ANSWER_FRESH_FOR: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OwnerIds {
    pub uid: u32,
    pub gid: u32,
}

impl OwnerIds {
    fn of(owner: &Owner) -> Self {
        Self {
            uid: owner.uid,
            gid: owner.gid,
        }
    }
}

/// Orders in sequence, each with its node.
type Orders = Vec<(String, Order)>;

#[derive(Default)]
pub(in crate::engine) struct Owners {
    /// Without this, nobody looks owners up, and no order is held.
    lookups: Option<Sender<OwnerIds>>,
    /// For each owner who is being looked up, the steps that wait. An owner is asked for once.
    held: HashMap<OwnerIds, BTreeMap<StepKey, Orders>>,
    /// The owners in `held` for whom `lookups` has had no room yet.
    unrequested: VecDeque<OwnerIds>,
    answers: HashMap<OwnerIds, Answer>,
    /// The owners whose answers came in this batch.
    found: Vec<OwnerIds>,
}

struct Answer {
    account: Option<Shared<Account>>,
    received_at: Instant,
}

impl Owners {
    pub fn look_up_through(&mut self, lookups: Sender<OwnerIds>) {
        self.lookups = Some(lookups);
    }

    pub fn account_of(&self, owner: &Owner) -> Option<Shared<Account>> {
        self.answers.get(&OwnerIds::of(owner))?.account.clone()
    }

    pub fn add_answer(&mut self, owner: OwnerIds, account: Option<Shared<Account>>) {
        let answer = Answer {
            account,
            received_at: Instant::now(),
        };
        self.answers.insert(owner, answer);
        self.found.push(owner);
    }

    /// Gives the held orders whose owners have been found, and forgets the answers that are stale.
    pub fn release_found(&mut self, snapshot: &Snapshot) -> Orders {
        let found = take(&mut self.found);
        let mut released = Vec::new();
        for owner in &found {
            for (step, mut orders) in self.held.remove(owner).unwrap_or_default() {
                orders.retain(|(node, _)| is_still_wanted(snapshot, step, node));
                released.extend(orders);
            }
        }
        self.answers.retain(|owner, answer| {
            answer.received_at.elapsed() < ANSWER_FRESH_FOR || found.contains(owner)
        });
        released
    }

    /// The list in which an order has to wait, or `None` if it can go now.
    ///
    /// A launch waits for its owner. A signal waits behind its step's launch, which it must not
    /// overtake. An order to end never waits: an agent answers it also for a step that it has not
    /// been sent.
    pub fn held_orders_for(&mut self, snapshot: &Snapshot, order: &Order) -> Option<&mut Orders> {
        self.lookups.as_ref()?;
        let (Order::Launch(step)
        | Order::Signal { step, .. }
        | Order::Suspend { step, .. }
        | Order::Notify { step, .. }
        | Order::Attach { step, .. }) = order
        else {
            return None;
        };
        // A site's hook runs as the agent's user.
        if matches!(step.step, StepId::Hook(_)) {
            return None;
        }
        let owner = OwnerIds::of(&snapshot.job(step.attempt.job)?.owner);
        if !matches!(order, Order::Launch(_)) {
            return self.held.get_mut(&owner)?.get_mut(step);
        }
        if self.answers.contains_key(&owner) {
            return None;
        }
        if !self.held.contains_key(&owner) {
            self.unrequested.push_back(owner);
        }
        Some(
            self.held
                .entry(owner)
                .or_default()
                .entry(*step)
                .or_default(),
        )
    }

    /// Asks for as many look-ups as there is room for. Each one that ends brings another batch, in
    /// which this asks for more.
    pub fn request_lookups(&mut self) {
        let Some(lookups) = &self.lookups else {
            return;
        };
        while let Some(owner) = self.unrequested.front()
            && lookups.try_send(*owner).is_ok()
        {
            self.unrequested.pop_front();
        }
    }

    /// Forgets the owner's held steps that have ended, and says whether any are left.
    pub fn is_awaited(&mut self, snapshot: &Snapshot, owner: OwnerIds) -> bool {
        let Some(steps) = self.held.get_mut(&owner) else {
            return false;
        };
        steps.retain(|step, _| snapshot.step(*step).is_some());
        if steps.is_empty() {
            self.held.remove(&owner);
            return false;
        }
        true
    }
}

/// Whether the step is still meant to run on that node.
fn is_still_wanted(snapshot: &Snapshot, key: StepKey, node: &str) -> bool {
    let Some(step) = snapshot.step(key) else {
        return false;
    };
    let mut unfinished = step.running_parts();
    step.ending.is_none() && unfinished.any(|part| part.share.node == node)
}

impl State {
    /// Ends the steps that wait for this owner. Batch jobs are requeued and held.
    pub(super) fn fail_launches_of(&mut self, owner: OwnerIds, cause: &str) {
        for (step, orders) in self.owners.held.remove(&owner).unwrap_or_default() {
            for (node, order) in orders {
                if matches!(order, Order::Launch(_)) {
                    self.scheduler.launch_failed(&node, step, cause, true);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lookup_that_finds_no_room_is_requested_by_a_later_batch() {
        let (lookups, mut requested) = tokio::sync::mpsc::channel(2);
        let mut owners = Owners::default();
        owners.look_up_through(lookups);
        owners
            .unrequested
            .extend((0..3).map(|uid| OwnerIds { uid, gid: 0 }));
        let mut next_batch = || {
            owners.request_lookups();
            let uids = std::iter::from_fn(|| Some(requested.try_recv().ok()?.uid));
            Vec::from_iter(uids)
        };
        assert_eq!(next_batch(), [0, 1]);
        assert_eq!(next_batch(), [2]);
    }
}
