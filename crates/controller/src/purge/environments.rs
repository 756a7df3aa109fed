//! Drops the environments of ended jobs, since they hold users' secrets.
//!
//! The store keeps a deadline for each ended job. This file says how long those are, acts on them as they pass, and
//! refuses to requeue a job that has lost its environment.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use slalom_config::Config;
use slalom_model::{Batch, Digest, Fault, JobAction, JobFilter, JobId, Refusal, Timestamp};
use slalom_protocol::{Acted, digest_of};
use slalom_scheduler::{Caller, Operation, authorize};
use slalom_store::{EnvironmentAges, Expired};
use tokio::sync::Notify;

use crate::controller::{Controller, blocking};
use crate::engine::{Engine, now, unreadable};

const WEEK_SECONDS: i64 = 7 * 24 * 3600;
const DEADLINES_PER_SCAN: u32 = 50_000;
/// Between rounds, unless MinJobAge is shorter. So a busy cluster drops many environments in each.
const PAUSE_SECONDS: i64 = 60;
/// The wall clock can jump or the host sleep, so a long wait is taken in parts.
const LONGEST_WAIT_SECONDS: i64 = 3600;
const READER_WAIT: Duration = Duration::from_millis(100);

/// Under MinJobAge=0 jobs stay in the queue's listing for ever, and their environments still do not.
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

/// An environment that expires must not share its row with one that is kept, so its digest is inverted.
pub(crate) fn digest(environment: &[u8], expires: bool) -> Digest {
    let digest = digest_of(environment);
    if expires {
        Digest(digest.0.map(|byte| !byte))
    } else {
        digest
    }
}

/// `ends` is notified when a job or a step has ended. With no end and no deadline, this does not wake.
pub(crate) async fn drop_when_due(controller: Arc<Controller>, ends: Arc<Notify>) {
    loop {
        let next_round = controller
            .drop_due_environments()
            .await
            .unwrap_or_else(|refusal| {
                tracing::warn!(
                    "old environments were not dropped: {}",
                    refusal.hint.unwrap_or_default()
                );
                Some(now())
            });
        let pause = ages(&controller.config())
            .success_seconds
            .min(PAUSE_SECONDS);
        tokio::time::sleep(Duration::from_secs(pause.unsigned_abs())).await;
        match next_round {
            None => ends.notified().await,
            Some(at) => {
                let seconds = (at.seconds() - now().seconds()).clamp(0, LONGEST_WAIT_SECONDS);
                let _ = tokio::time::timeout(
                    Duration::from_secs(seconds.unsigned_abs()),
                    ends.notified(),
                )
                .await;
            }
        }
    }
}

/// The script and environment of each job that a requeue names, by the id in the request.
pub(crate) type Reruns = BTreeMap<JobId, [Digest; 2]>;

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
            self.purge(async {
                let snapshot = self.snapshot();
                blocking(move || {
                    let live = snapshot
                        .records()
                        .filter(|job| !job.is_ended() && !job.is_follower());
                    let in_use: HashSet<_> = live
                        .filter_map(|job| Some(job.spec.batch()?.context))
                        .collect();
                    Expired::of_deadlines(passed, &in_use)
                })
                .await
            })
            .await?;
            if is_last_scan {
                break;
            }
        }
        if !self
            .decide(|engine| engine.store.clear_log().map_err(unreadable))
            .await?
        {
            return Ok(Some(now()));
        }
        self.read(|reader| reader.next_deadline()).await
    }

    /// `slalom purge-environments`.
    pub(crate) async fn purge_environments(&self) -> Result<(), Refusal> {
        self.purge(self.read(|reader| reader.environments_of_ended_jobs()))
            .await?;
        let failed = |error| {
            Fault::NOT_SAVED.because(format!(
                "they are dropped, but the store's file was not rewritten: {error}"
            ))
        };
        while !self
            .decide(move |engine| engine.store.compact().map_err(failed))
            .await?
        {
            tokio::time::sleep(READER_WAIT).await;
        }
        self.close_idle_readers();
        tracing::info!("purged the environments of all ended jobs");
        Ok(())
    }

    /// Empty for any other action. A job that the caller may not requeue is left to the scheduler to refuse.
    pub(crate) async fn reruns(
        &self,
        caller: &Caller,
        filter: &JobFilter,
        action: &JobAction,
    ) -> Result<Reruns, Refusal> {
        if !matches!(action, JobAction::Requeue { .. }) {
            return Ok(Reruns::new());
        }
        let named: HashSet<JobId> = filter.jobs.iter().map(|wanted| wanted.job).collect();
        let (snapshot, caller, action) = (self.snapshot(), caller.clone(), action.clone());
        blocking(move || {
            let mut reruns = Reruns::new();
            for id in named {
                // The tasks of an array all have the same, and so do the components of a heterogeneous job.
                let first = snapshot
                    .resolve(&id.into())
                    .first()
                    .and_then(|first| snapshot.job(*first));
                if let Some(job) = first.and_then(|first| snapshot.job(first.leader()))
                    && let Some(Batch {
                        script, context, ..
                    }) = job.spec.batch()
                    && authorize(&caller, Operation::Act(&job, &action)).is_ok()
                {
                    reruns.insert(id, [*script, *context]);
                }
            }
            reruns
        })
        .await
    }
}

impl Engine {
    /// Takes the jobs that can no longer be run out of the filter, and gives their refusals.
    pub(crate) fn refuse_lost_reruns(
        &self,
        reruns: Reruns,
        filter: &mut JobFilter,
    ) -> Result<Vec<Acted>, Refusal> {
        let mut lost = BTreeMap::new();
        for (id, [script, environment]) in reruns {
            for (digest, what) in [(environment, "environment"), (script, "script")] {
                if !self.store.reader.has_content(digest).map_err(unreadable)? {
                    lost.insert(id, what);
                }
            }
        }
        let mut refused = Vec::new();
        for wanted in filter
            .jobs
            .extract_if(.., |wanted| lost.contains_key(&wanted.job))
        {
            let cause = format!(
                "the job's {} is no longer kept, so it cannot run again; submit it anew",
                lost[&wanted.job]
            );
            refused.push(Acted {
                job: wanted.to_string(),
                refusal: Some(Fault::DISABLED.because(cause)),
                messages: Vec::new(),
            });
        }
        Ok(refused)
    }
}
