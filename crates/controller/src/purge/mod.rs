//! Deletes from the store, in commits small enough not to hold up the queue. PurgeJobAfter does so with old history.

pub(crate) mod environments;

use std::sync::Arc;
use std::time::Duration;

use slalom_model::Refusal;
use slalom_store::Expired;

use crate::controller::Controller;
use crate::engine::now;

const ROWS_PER_COMMIT: usize = 200;
const DAY_SECONDS: i64 = 24 * 3600;

/// At the start, at every reconfiguration, and then daily, or hourly for an age under a day.
pub(crate) async fn purge_history(controller: Arc<Controller>) {
    let mut configs = controller.config.subscribe();
    loop {
        let config = configs.borrow_and_update().clone();
        let mut pause = DAY_SECONDS;
        if let Some(seconds) = config.store.history_seconds {
            pause = if seconds < DAY_SECONDS {
                3600
            } else {
                DAY_SECONDS
            };
            // What the scheduler still remembers can be requeued, and needs its script.
            let before = now()
                .plus_seconds(-seconds.max(i64::from(config.policy.min_job_age_seconds) + 3600));
            match controller
                .purge(controller.read(move |reader| reader.expired(before)))
                .await
            {
                Ok(0) => {}
                Ok(attempts) => tracing::info!("purged {attempts} jobs from the history"),
                Err(refusal) => tracing::warn!(
                    "the history was not purged: {}",
                    refusal.hint.unwrap_or_default()
                ),
            }
        }
        let _ = tokio::time::timeout(Duration::from_secs(pause.unsigned_abs()), configs.changed())
            .await;
    }
}

/// The store keeps track of one purge.
static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// Ends the store's purge when it is dropped, also after a failure.
struct Purging<'a>(&'a Controller);

impl Drop for Purging<'_> {
    fn drop(&mut self) {
        self.0.tell(|engine| engine.store.end_purge());
    }
}

impl Controller {
    /// Deletes what `scan` finds, except for what jobs begin to use meanwhile. Gives the number of attempts.
    pub(crate) async fn purge(
        &self,
        scan: impl Future<Output = Result<Expired, Refusal>>,
    ) -> Result<usize, Refusal> {
        let _alone = ONE_AT_A_TIME.lock().await;
        let _purging = Purging(self);
        self.tell(|engine| engine.store.begin_purge());
        self.decide(|_| Ok(())).await?;
        let mut expired = scan.await?;
        let attempts = expired.attempts();
        while !expired.is_empty() {
            let part = expired.take(ROWS_PER_COMMIT);
            self.decide(move |engine| {
                engine.commit.expired = part;
                Ok(())
            })
            .await?;
        }
        Ok(attempts)
    }
}
