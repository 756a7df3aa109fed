//! Deletes the history that is older than PurgeJobAfter, PurgeEventAfter, PurgeResvAfter or
//! PurgeTXNAfter.
//!
//! The records of the cluster's size stay. They are few, and every report goes by them.

use std::sync::Arc;
use std::time::Duration;

use slalom_config::Config;
use slalom_model::{FactKind, Refusal};

use crate::controller::{Controller, now};

const HOUR_SECONDS: i64 = 3600;
const DAY_SECONDS: i64 = 24 * HOUR_SECONDS;
/// How many site records one scan finds at most.
const SITE_RECORDS_AT_A_TIME: usize = 100_000;

/// Purges at the start, at every reconfiguration, and then daily, or hourly for an age under a day.
pub(crate) async fn purge_regularly(controller: Arc<Controller>) {
    let mut configs = controller.config.subscribe();
    loop {
        let config = configs.borrow_and_update().clone();
        let mut ages = Vec::new();
        if let Some(age_seconds) = config.store.history_seconds {
            // A job that the scheduler still remembers can be requeued, and needs its script.
            let remembered_seconds = i64::from(config.policy.min_job_age_seconds) + HOUR_SECONDS;
            let purged = purge_jobs(&controller, age_seconds.max(remembered_seconds)).await;
            log("jobs", purged);
            ages.push(age_seconds);
        }
        for (kind, name, age_seconds) in site_record_ages(&config) {
            if let Some(age_seconds) = age_seconds {
                log(
                    name,
                    purge_site_records(&controller, kind, age_seconds).await,
                );
                ages.push(age_seconds);
            }
        }
        let is_hourly = ages.iter().any(|age_seconds| *age_seconds < DAY_SECONDS);
        let pause_seconds = if is_hourly { HOUR_SECONDS } else { DAY_SECONDS };
        let pause = Duration::from_secs(pause_seconds.unsigned_abs());
        let _ = tokio::time::timeout(pause, configs.changed()).await;
    }
}

fn site_record_ages(config: &Config) -> [(FactKind, &'static str, Option<i64>); 3] {
    let store = &config.store;
    [
        (FactKind::Outage, "events", store.event_seconds),
        (
            FactKind::Reservation,
            "reservations",
            store.reservation_seconds,
        ),
        (
            FactKind::Transaction,
            "transactions",
            store.transaction_seconds,
        ),
    ]
}

async fn purge_jobs(controller: &Controller, age_seconds: i64) -> Result<usize, Refusal> {
    let before = now().plus_seconds(-age_seconds);
    let scan = controller.read(move |reader| reader.expired(before));
    controller.purge(scan).await
}

async fn purge_site_records(
    controller: &Controller,
    kind: FactKind,
    age_seconds: i64,
) -> Result<usize, Refusal> {
    let before = now().plus_seconds(-age_seconds);
    let mut total = 0;
    loop {
        let scan = controller
            .read(move |reader| reader.expired_site_records(kind, before, SITE_RECORDS_AT_A_TIME));
        let purged = controller.purge(scan).await?;
        total += purged;
        if purged < SITE_RECORDS_AT_A_TIME {
            return Ok(total);
        }
    }
}

fn log(things: &str, purged: Result<usize, Refusal>) {
    match purged {
        Ok(0) => {}
        Ok(count) => tracing::info!("purged {count} {things} from the history"),
        Err(refusal) => {
            let cause = refusal.hint.unwrap_or_default();
            tracing::warn!("the history was not purged: {cause}");
        }
    }
}
