//! Looks up the owners whose launches the engine holds back (`engine/state/owners.rs`).

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use slalom_model::{Refusal, Shared};
use slalom_protocol::Account;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::controller::Controller;
use crate::engine::{ANSWER_FRESH_FOR, Command, OwnerIds};

/// How many owners are looked up at once. The others wait in the channel.
const LOOKUPS_LIMIT: usize = 1024;
/// How long launches wait for a slow directory, if there is an earlier answer to go by.
const SLOW_DIRECTORY_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How many times MessageTimeout a launch waits with no answer at all. A deleted user's jobs must
/// not keep their nodes.
const GIVE_UP_AFTER_TIMEOUTS: u64 = 12;

pub(crate) async fn serve(controller: Arc<Controller>, mut owners: mpsc::Receiver<OwnerIds>) {
    let mut lookups = JoinSet::new();
    while let Some(owner) = owners.recv().await {
        while lookups.try_join_next().is_some() {}
        if lookups.len() >= LOOKUPS_LIMIT {
            lookups.join_next().await;
        }
        lookups.spawn(look_up_and_report(controller.clone(), owner));
    }
}

/// Tries until the directory answers, no step waits any more, or it is time to give up. A job never
/// starts with fewer groups than its owner has.
async fn look_up_and_report(controller: Arc<Controller>, owner: OwnerIds) {
    let timeout_seconds = u64::from(controller.config().message_timeout_seconds);
    let give_up_at = Instant::now() + Duration::from_secs(GIVE_UP_AFTER_TIMEOUTS * timeout_seconds);
    let mut has_warned = false;
    loop {
        let cause = match look_up(&controller, owner).await {
            Ok(account) => {
                return controller
                    .tell(Command::OwnerFound { owner, account })
                    .await;
            }
            Err(refusal) => refusal.hint.unwrap_or_default(),
        };
        if Instant::now() >= give_up_at {
            tracing::error!(
                uid = owner.uid,
                "the user's steps cannot be launched: {cause}"
            );
            return controller
                .tell(Command::OwnerLookupFailed { owner, cause })
                .await;
        }
        if !has_warned {
            tracing::warn!(
                uid = owner.uid,
                "the user's steps wait to be launched: {cause}"
            );
            has_warned = true;
        }
        sleep(RETRY_PAUSE).await;
        let is_awaited = controller.ask(|reply| Command::IsOwnerAwaited { owner, reply });
        if !is_awaited.await.unwrap_or(false) {
            return;
        }
    }
}

/// While the directory fails or is slow, its last answer serves.
async fn look_up(
    controller: &Controller,
    owner: OwnerIds,
) -> Result<Option<Shared<Account>>, Refusal> {
    let users = &controller.users;
    let mut lookup = pin!(users.account(owner.uid, owner.gid, ANSWER_FRESH_FOR));
    let in_time = timeout(SLOW_DIRECTORY_TIMEOUT, &mut lookup).await;
    if let Ok(Ok(account)) = in_time {
        return Ok(account);
    }
    if let Some(last) = users.last_account(owner.uid, owner.gid) {
        return Ok(Some(last));
    }
    match in_time {
        Ok(failure) => failure,
        Err(_) => lookup.await,
    }
}
