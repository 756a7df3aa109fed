//! Deletes the history that is older than PurgeJobAfter.

use std::sync::Arc;
use std::time::Duration;

use crate::controller::{Controller, now};

const HOUR_SECONDS: i64 = 3600;
const DAY_SECONDS: i64 = 24 * HOUR_SECONDS;

/// Purges at the start, at every reconfiguration, and then daily, or hourly for an age under a day.
pub(crate) async fn purge_regularly(controller: Arc<Controller>) {
    let mut configs = controller.config.subscribe();
    loop {
        let config = configs.borrow_and_update().clone();
        let mut pause_seconds = DAY_SECONDS;
        if let Some(age_seconds) = config.store.history_seconds {
            // A job that the scheduler still remembers can be requeued, and needs its script.
            let remembered_seconds = i64::from(config.policy.min_job_age_seconds) + HOUR_SECONDS;
            purge_older_than(&controller, age_seconds.max(remembered_seconds)).await;
            if age_seconds < DAY_SECONDS {
                pause_seconds = HOUR_SECONDS;
            }
        }
        let pause = Duration::from_secs(pause_seconds.unsigned_abs());
        let _ = tokio::time::timeout(pause, configs.changed()).await;
    }
}

async fn purge_older_than(controller: &Controller, age_seconds: i64) {
    let before = now().plus_seconds(-age_seconds);
    let scan = controller.read(move |reader| reader.expired(before));
    match controller.purge(scan).await {
        Ok(0) => {}
        Ok(attempts) => tracing::info!("purged {attempts} jobs from the history"),
        Err(refusal) => {
            let cause = refusal.hint.unwrap_or_default();
            tracing::warn!("the history was not purged: {cause}");
        }
    }
}
