//! PurgeJobAfter: forgets old history, in commits small enough not to hold up the queue.

use std::sync::Arc;
use std::time::Duration;

use slalom_model::Refusal;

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
            pause = if seconds < DAY_SECONDS { 3600 } else { DAY_SECONDS };
            // What the scheduler still remembers can be requeued, and needs its script.
            match controller.purge(seconds.max(i64::from(config.policy.min_job_age_seconds) + 3600)).await {
                Ok(0) => {}
                Ok(attempts) => tracing::info!("purged {attempts} jobs from the history"),
                Err(refusal) => tracing::warn!("the history was not purged: {}", refusal.hint.unwrap_or_default()),
            }
            controller.tell(|engine| engine.store.end_purge());
        }
        let _ = tokio::time::timeout(Duration::from_secs(pause.unsigned_abs()), configs.changed()).await;
    }
}

impl Controller {
    async fn purge(&self, age_seconds: i64) -> Result<usize, Refusal> {
        self.tell(|engine| engine.store.begin_purge());
        self.decide(|_| Ok(())).await?;
        let mut expired = self.read(move |reader| reader.expired(now().plus_seconds(-age_seconds))).await?;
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
