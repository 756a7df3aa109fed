//! Drops the environments of ended jobs, since they hold users' secrets.
//!
//! The store keeps a deadline for each ended job. This file says how long those are, and acts on
//! them as they pass.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use slalom_config::Config;
use slalom_model::{Digest, Refusal, Timestamp};
use slalom_protocol::digest_of;
use slalom_scheduler::Snapshot;
use slalom_store::{EnvironmentAges, Expired};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::controller::{Controller, blocking, now};
use crate::engine::{Command, StoreTask};

const WEEK_SECONDS: i64 = 7 * 24 * 3600;
const DEADLINES_PER_SCAN: u32 = 50_000;
/// The pause between rounds, unless MinJobAge is shorter. So a busy cluster drops many environments
/// in each.
const PAUSE_SECONDS: i64 = 60;
/// The wall clock can jump or the host sleep, so a long wait is taken in parts.
const LONGEST_WAIT_SECONDS: i64 = 3600;
/// How long to wait for a reader that keeps SQLite's file from being rewritten.
const READER_WAIT: Duration = Duration::from_millis(100);

/// How long ended jobs keep their environments: MinJobAge, and after a failure at least a week.
///
/// Under MinJobAge=0 jobs stay in the queue's listing for ever, but their environments do not.
pub(crate) fn ages(config: &Config) -> EnvironmentAges {
    let success_seconds = match config.policy.min_job_age_seconds {
        0 => WEEK_SECONDS,
        seconds => seconds.into(),
    };
    EnvironmentAges {
        success_seconds,
        failure_seconds: success_seconds.max(WEEK_SECONDS),
    }
}

/// The digest under which an environment is stored. One that expires must not share its row with
/// one that is kept, so its digest is inverted.
pub(crate) fn digest(environment: &[u8], expires: bool) -> Digest {
    let digest = digest_of(environment);
    if expires {
        Digest(digest.0.map(|byte| !byte))
    } else {
        digest
    }
}

/// `ends` is notified when a job or a step has ended. With no end and no deadline, this never
/// wakes.
pub(crate) async fn drop_when_due(controller: Arc<Controller>, ends: Arc<Notify>) {
    let seconds = |count: i64| Duration::from_secs(count.unsigned_abs());
    loop {
        let next_round = match controller.drop_due_environments().await {
            Ok(next_round) => next_round,
            Err(refusal) => {
                let cause = refusal.hint.unwrap_or_default();
                tracing::warn!("old environments were not dropped: {cause}");
                Some(now())
            }
        };
        let shortest_age = ages(&controller.config()).success_seconds;
        sleep(seconds(shortest_age.min(PAUSE_SECONDS))).await;
        match next_round {
            None => ends.notified().await,
            Some(at) => {
                let wait = (at.seconds() - now().seconds()).clamp(0, LONGEST_WAIT_SECONDS);
                let _ = timeout(seconds(wait), ends.notified()).await;
            }
        }
    }
}

fn environments_in_use(snapshot: &Snapshot) -> HashSet<Digest> {
    let mut in_use = HashSet::new();
    for job in snapshot.records() {
        if !job.is_ended() && !job.is_follower() {
            in_use.extend(job.request.batch().map(|batch| batch.context));
        }
    }
    in_use
}

impl Controller {
    /// Gives when there is next something to do.
    async fn drop_due_environments(&self) -> Result<Option<Timestamp>, Refusal> {
        loop {
            let passed = self
                .read(|reader| reader.passed_deadlines(now(), DEADLINES_PER_SCAN))
                .await?;
            if passed.is_empty() {
                break;
            }
            let is_last_scan = passed.len() < DEADLINES_PER_SCAN as usize;
            let scan = async {
                let snapshot = self.snapshot();
                blocking(move || Expired::of_deadlines(passed, &environments_in_use(&snapshot)))
                    .await
            };
            self.purge(scan).await?;
            if is_last_scan {
                break;
            }
        }
        let clear_log = |reply| Command::Store(StoreTask::ClearLog { reply });
        if !self.ask(clear_log).await? {
            return Ok(Some(now()));
        }
        self.read(|reader| reader.next_deadline()).await
    }

    /// Drops the environments of all ended jobs at once, for `slalom purge-environments`.
    pub(crate) async fn purge_environments(&self) -> Result<(), Refusal> {
        self.purge(self.read(|reader| reader.environments_of_ended_jobs()))
            .await?;
        let compact = |reply| Command::Store(StoreTask::Compact { reply });
        while !self.ask(compact).await? {
            sleep(READER_WAIT).await;
        }
        self.readers.close_idle();
        tracing::info!("purged the environments of all ended jobs");
        Ok(())
    }
}
