//! Deletes from the store what is no longer to be kept: old history, and ended jobs' environments.
//!
//! A purge scans the store on a reader, and then has the engine delete what it found, in commits
//! small enough not to hold up the queue. [`Controller::purge`] does that for both `history.rs` and
//! `environments.rs`, which say what goes and when.

pub(crate) mod environments;
pub(crate) mod history;

use slalom_model::Refusal;
use slalom_store::Expired;
use tokio::sync::{Mutex, RwLock};

use crate::controller::Controller;
use crate::engine::{Command, QueueSlot, StoreTask};

const ROWS_PER_COMMIT: usize = 200;

#[derive(Default)]
pub(crate) struct PurgeLocks {
    /// The store keeps track of only one purge.
    one_at_a_time: Mutex<()>,
    /// A purge writes this for each of its commits. Nothing is deleted while anyone reads it.
    pub deletion: RwLock<()>,
}

impl Controller {
    /// Deletes what `scan` finds, except for what jobs begin to use meanwhile. It gives the number
    /// of records that were deleted.
    async fn purge(
        &self,
        scan: impl Future<Output = Result<Expired, Refusal>>,
    ) -> Result<usize, Refusal> {
        let _alone = self.purge_locks.one_at_a_time.lock().await;
        let _end = EndPurgeOnDrop(Some(self.engine.commands.reserve().await));
        self.ask(|reply| Command::Store(StoreTask::BeginPurge { reply }))
            .await?;
        let mut expired = scan.await?;
        let records = expired.records();
        while !expired.is_empty() {
            let rows = expired.take(ROWS_PER_COMMIT);
            let _deleting = self.purge_locks.deletion.write().await;
            self.ask(|reply| Command::DeleteExpired { rows, reply })
                .await?;
        }
        Ok(records)
    }
}

/// Ends the store's purge, also after a failure.
struct EndPurgeOnDrop(Option<QueueSlot>);

impl Drop for EndPurgeOnDrop {
    fn drop(&mut self) {
        if let Some(slot) = self.0.take() {
            slot.send(Command::Store(StoreTask::EndPurge));
        }
    }
}
