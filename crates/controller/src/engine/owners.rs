//! Finds the groups, home and shell of a job's owner for each launch, since a node may not know the owner.
//!
//! The engine must never wait for the user directory. So it holds back the orders for a step whose owner it has not
//! heard of lately, a task looks the owner up, and the orders go out with the next batch.

use std::collections::HashMap;
use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use slalom_model::{Order, Owner, Shared, StepKey};
use slalom_protocol::Account;
use slalom_scheduler::Snapshot;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::controller::Controller;
use crate::engine::Engine;

/// How long an answer serves further launches, so that a stream of jobs costs few look-ups.
const FRESH_FOR: Duration = Duration::from_secs(2);
/// How long launches wait for a slow directory, if there is an earlier answer to go by.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How many times MessageTimeout a launch waits with no answer at all. A deleted user's jobs must not keep their nodes.
const GIVE_UP_AFTER_TIMEOUTS: u64 = 12;

/// A uid and a gid.
type Ids = (u32, u32);
/// With the node that it is for.
type Addressed = (String, Order);

/// The engine's side. In a simulation nothing looks owners up, and no order is held.
#[derive(Default)]
pub(crate) struct Owners {
    /// At most one question for each owner is under way.
    questions: Option<UnboundedSender<Ids>>,
    answers: HashMap<Ids, (Instant, Option<Shared<Account>>)>,
    /// For each owner who is being looked up, the steps that wait, with their orders in sequence.
    held: HashMap<Ids, HashMap<StepKey, Vec<Addressed>>>,
    /// The owners who have been found since the last batch.
    found: Vec<Ids>,
}

fn step_of(order: &Order) -> Option<StepKey> {
    match order {
        Order::Launch(step)
        | Order::Signal { step, .. }
        | Order::Suspend { step, .. }
        | Order::Notify { step, .. }
        | Order::Attach { step, .. } => Some(*step),
        // An order to end is never held: an agent answers it also for a step that it has not been sent.
        _ => None,
    }
}

/// Whether the step is still meant to run on that node.
fn is_wanted(view: &Snapshot, key: StepKey, node: &str) -> bool {
    let Some(step) = view.step(key) else {
        return false;
    };
    step.ending.is_none()
        && step
            .nodes
            .iter()
            .any(|place| place.end.is_none() && place.share.node == node)
}

impl Owners {
    /// Gives the questions, for [`answer_all`].
    pub fn start_asking(&mut self) -> UnboundedReceiver<Ids> {
        let (questions, asked) = unbounded_channel();
        self.questions = Some(questions);
        asked
    }

    pub fn account_of(&self, owner: &Owner) -> Option<Shared<Account>> {
        self.answers.get(&(owner.uid, owner.gid))?.1.clone()
    }

    /// The orders that can go now: those that had been held and whose owner has been found, and then the new ones that
    /// need not wait.
    pub fn sift(&mut self, view: &Snapshot, orders: Vec<Addressed>) -> Vec<Addressed> {
        let mut ready = Vec::new();
        let found = take(&mut self.found);
        for ids in &found {
            let mut steps: Vec<_> = self.held.remove(ids).into_iter().flatten().collect();
            steps.sort_by_key(|(key, _)| *key);
            for (key, orders) in steps {
                ready.extend(
                    orders
                        .into_iter()
                        .filter(|(node, _)| is_wanted(view, key, node)),
                );
            }
        }
        self.answers
            .retain(|ids, (heard_at, _)| heard_at.elapsed() < FRESH_FOR || found.contains(ids));
        for (node, order) in orders {
            match self.queue_for(view, &order) {
                Some(queue) => queue.push((node, order)),
                None => ready.push((node, order)),
            }
        }
        ready
    }

    /// Where the order has to wait, if it does. A signal must not overtake its step's launch.
    fn queue_for(&mut self, view: &Snapshot, order: &Order) -> Option<&mut Vec<Addressed>> {
        let questions = self.questions.as_ref()?;
        let key = step_of(order)?;
        // A site's hook runs as the agent's user.
        if matches!(key.step, slalom_model::StepId::Hook(_)) {
            return None;
        }
        let owner = view.job(key.attempt.job)?.owner.clone();
        let ids = (owner.uid, owner.gid);
        if !matches!(order, Order::Launch(_)) {
            return self.held.get_mut(&ids)?.get_mut(&key);
        }
        if self.answers.contains_key(&ids) {
            return None;
        }
        let steps = self.held.entry(ids).or_insert_with(|| {
            let _ = questions.send(ids);
            HashMap::new()
        });
        Some(steps.entry(key).or_default())
    }

    fn hear(&mut self, ids: Ids, account: Option<Shared<Account>>) {
        self.answers.insert(ids, (Instant::now(), account));
        self.found.push(ids);
    }

    /// Forgets the held steps that have ended, and says whether any of that owner's are left.
    fn is_still_waiting(&mut self, view: &Snapshot, ids: Ids) -> bool {
        let steps = self.held.entry(ids).or_default();
        steps.retain(|key, _| view.step(*key).is_some());
        let is_waiting = !steps.is_empty();
        if !is_waiting {
            self.held.remove(&ids);
        }
        is_waiting
    }
}

impl Engine {
    /// Ends the steps that wait for this owner. Batch jobs are requeued and held.
    fn give_up_on_owner(&mut self, ids: Ids, cause: &str) {
        for (key, orders) in self.owners.held.remove(&ids).into_iter().flatten() {
            for (node, order) in orders {
                if matches!(order, Order::Launch(_)) {
                    self.scheduler.launch_failed(&node, key, cause, true);
                }
            }
        }
    }
}

pub(crate) async fn answer_all(controller: Arc<Controller>, mut questions: UnboundedReceiver<Ids>) {
    while let Some(ids) = questions.recv().await {
        tokio::spawn(answer(controller.clone(), ids));
    }
}

/// Tries until the directory answers, no step waits any more, or it is time to give up. A job never starts with fewer
/// groups than it has.
async fn answer(controller: Arc<Controller>, ids: Ids) {
    let timeout_seconds = u64::from(controller.config().message_timeout_seconds);
    let give_up_at = Instant::now() + Duration::from_secs(GIVE_UP_AFTER_TIMEOUTS * timeout_seconds);
    let mut has_warned = false;
    loop {
        let cause = match look_up(&controller, ids).await {
            Ok(account) => return controller.tell(move |engine| engine.owners.hear(ids, account)),
            Err(cause) => cause,
        };
        if Instant::now() >= give_up_at {
            tracing::error!(uid = ids.0, "the user's steps cannot be launched: {cause}");
            return controller.tell(move |engine| engine.give_up_on_owner(ids, &cause));
        }
        if !has_warned {
            tracing::warn!(uid = ids.0, "the user's steps wait to be launched: {cause}");
            has_warned = true;
        }
        sleep(RETRY_PAUSE).await;
        let (reply, replied) = oneshot::channel();
        controller.tell(move |engine| {
            let _ = reply.send(engine.owners.is_still_waiting(engine.scheduler.view(), ids));
        });
        if replied.await != Ok(true) {
            return;
        }
    }
}

/// While the directory fails or is slow, its last answer serves.
async fn look_up(
    controller: &Controller,
    (uid, gid): Ids,
) -> Result<Option<Shared<Account>>, String> {
    let people = &controller.people;
    let mut asking = pin!(people.account(uid, gid, FRESH_FOR));
    match (
        timeout(PATIENCE, &mut asking).await,
        people.last_account(uid, gid),
    ) {
        (Ok(Ok(account)), _) => Ok(account),
        (_, Some(last)) => Ok(Some(last)),
        (Ok(Err(refusal)), None) => Err(refusal.hint.unwrap_or_default()),
        (Err(_), None) => asking
            .await
            .map_err(|refusal| refusal.hint.unwrap_or_default()),
    }
}
