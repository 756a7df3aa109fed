//! What the controller counts about itself, for sdiag, the probes and the metrics.
//!
//! The figures are behind one lock, which is held only to add to them or copy them. Reading them never involves the
//! engine's thread, so they can be had while that is stuck.

mod calls;
mod journal;
mod metrics;
mod probes;
mod recorder;
mod web;

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Instant, SystemTime};

pub(crate) use recorder::Recorder;
use slalom_config::{Config, Privacy};
use slalom_daemon::{lock, log, pool, progress};
use slalom_model::{Fault, JobFilter, Phase, Refusal, Timestamp};
use slalom_protocol::{Calls, Counts, Diagnostics, Histogram, Reply, ToAgent, frame, microseconds};
use slalom_scheduler::{Caller, Operation, Snapshot, authorize};
use tokio::sync::Notify;
pub(crate) use web::serve_as_standby;

use crate::controller::{Controller, blocking};
use crate::engine::now;

pub(crate) struct Monitor {
    figures: Mutex<Figures>,
    clock_latency: u64,
    commit_failed: Notify,
}

#[derive(Default)]
struct Figures {
    counts: Counts,
    by_kind: BTreeMap<u32, Calls>,
    by_user: BTreeMap<u32, Calls>,
    ever_backfilled: u64,
    ever_ended: BTreeMap<Phase, u64>,
    requests_under_way: u64,
    requests: Histogram,
    batches: Histogram,
    batch_began: Option<Instant>,
    commits: Histogram,
    commit_began: Option<Instant>,
    /// When it ended, and how long it took.
    last_saved: Option<(Timestamp, std::time::Duration)>,
    failed_commits: u64,
    /// Why the last commit failed, if it did.
    commit_failure: Option<String>,
    accept_failure: Option<(Instant, String)>,
}

impl Monitor {
    pub fn new() -> Arc<Self> {
        let began = Instant::now();
        (0..1000).for_each(|_| _ = black_box(SystemTime::now()));
        let figures = Figures {
            counts: Counts {
                since: now(),
                ..Counts::default()
            },
            ..Figures::default()
        };
        let clock_latency = microseconds(began.elapsed());
        Arc::new(Self {
            figures: Mutex::new(figures),
            clock_latency,
            commit_failed: Notify::new(),
        })
    }

    fn figures(&self) -> MutexGuard<'_, Figures> {
        lock(&self.figures)
    }

    /// Without the jobs that wait and run.
    fn diagnostics(&self) -> Diagnostics {
        let (pool, figures) = (pool::statistics(), self.figures());
        let [by_kind, by_user] =
            [&figures.by_kind, &figures.by_user].map(|calls| calls.values().cloned().collect());
        Diagnostics {
            at: now(),
            counts: Counts {
                by_kind,
                by_user,
                ..figures.counts.clone()
            },
            requests_under_way: figures.requests_under_way,
            clock_latency: self.clock_latency,
            ever_backfilled: figures.ever_backfilled,
            pool,
            commits: figures.commits,
            batches: figures.batches,
            requests: figures.requests,
            ..Diagnostics::default()
        }
    }

    pub fn reset(&self) {
        let figures = &mut *self.figures();
        figures.counts = Counts {
            since: now(),
            ..Counts::default()
        };
        (figures.by_kind, figures.by_user) = Default::default();
    }
}

/// At the start, and with each new configuration.
pub(crate) fn configure(config: &Config) {
    pool::configure(config.pool);
    progress::set_limit(config.store.watchdog_seconds);
    log::configure(config.controller_files.log_level);
}

impl Controller {
    /// For a look at every record. A small cluster's needs no thread, and so works while the pool is full.
    async fn survey<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Snapshot) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        const FEW_NODES: usize = 100;
        let snapshot = self.snapshot();
        if snapshot.is_quick(&JobFilter::default()) && snapshot.nodes().nth(FEW_NODES).is_none() {
            return Ok(look(&snapshot));
        }
        blocking(move || look(&snapshot)).await
    }

    async fn diagnostics(&self) -> Result<Diagnostics, Refusal> {
        let count = |snapshot: &Snapshot| {
            [Phase::Pending, Phase::Running].map(|phase| {
                snapshot
                    .records()
                    .filter(|job| job.accounted_phase() == phase)
                    .map(|job| u64::from(job.count()))
                    .sum()
            })
        };
        // This is how a full pool is looked into, so it must not wait for one.
        let [jobs_pending, jobs_running] = if pool::statistics().is_full() {
            count(&self.snapshot())
        } else {
            self.survey(count).await?
        };
        Ok(Diagnostics {
            jobs_pending,
            jobs_running,
            ..self.monitor.diagnostics()
        })
    }

    /// Under PrivateData, who else is active is not for everyone to see.
    pub(crate) async fn diagnostics_for(&self, caller: &Caller) -> Result<Reply, Refusal> {
        let mut diagnostics = self.diagnostics().await?;
        if self.config().policy.private != Privacy::default()
            && self.may_monitor(caller).await.is_err()
        {
            diagnostics
                .counts
                .by_user
                .retain(|calls| calls.id == caller.uid);
        }
        Ok(Reply::Diagnostics(Box::new(diagnostics)))
    }

    pub(crate) async fn may_monitor(&self, caller: &Caller) -> Result<(), Refusal> {
        if authorize(caller, Operation::Monitor { is_named: false }).is_ok() {
            return Ok(());
        }
        let own = [
            self.people
                .owner(caller.uid, Some(caller.gid))
                .await?
                .user
                .clone(),
            caller.uid.to_string(),
        ];
        let is_named = self
            .config()
            .metrics
            .readers
            .iter()
            .any(|reader| own.contains(reader));
        authorize(caller, Operation::Monitor { is_named })
    }

    /// Of those nodes' agents, or with none of the controller. It holds until the configuration is read again.
    pub(crate) async fn set_log_level(&self, level: u8, nodes: Vec<String>) -> Result<(), Refusal> {
        if nodes.is_empty() {
            self.config
                .send_modify(|config| Arc::make_mut(config).controller_files.log_level = level);
            log::set(level);
            return Ok(());
        }
        self.decide(move |engine| {
            if let Some(node) = nodes.iter().find(|node| !engine.agents.contains_key(*node)) {
                return Err(Fault::INVALID_NODE
                    .because(format!("no agent of a node {node:?} is connected")));
            }
            nodes.iter().for_each(|node| {
                _ = engine.agents[node].send(frame::encode(&ToAgent::LogLevel(level)))
            });
            Ok(())
        })
        .await
    }
}
