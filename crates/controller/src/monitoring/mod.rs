//! What the controller counts about itself, for sdiag, the probes, the metrics and the log.
//!
//! Figures come in from the engine's thread (`recorder.rs`) and from each request (`calls.rs`).
//! They go out as sdiag's reply (here), as probes (`probes.rs`), and over HTTP (`web.rs`,
//! `metrics/`). Start with [`Figures`].
//!
//! The figures are behind one lock, which is held only to add to them or copy them. Reading them
//! never involves the engine's thread, so they can be had while that is stuck.

mod calls;
mod job_log;
mod metrics;
mod probes;
mod recorder;
mod web;

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

pub(crate) use recorder::Recorder;
use slalom_config::{Config, Privacy};
use slalom_daemon::{lock, log, pool, progress};
use slalom_model::{JobFilter, Phase, Refusal, Timestamp};
use slalom_protocol::{Calls, Counts, Diagnostics, Histogram, Reply, microseconds};
use slalom_scheduler::{Caller, Operation, Snapshot, authorize};
use tokio::sync::Notify;
pub(crate) use web::serve_as_standby;

use crate::controller::now;
use crate::controller::{Controller, blocking};

/// sdiag reports how long this many readings of the clock take, as Slurm's does.
const CLOCK_READINGS: u32 = 1000;
/// A look at every record of a cluster with no more nodes than this, and few jobs, needs no thread.
const FEW_NODES: usize = 100;

pub(crate) struct Monitor {
    figures: Mutex<Figures>,
    /// In microseconds, measured once at the start.
    clock_latency: u64,
    commit_failed: Notify,
}

#[derive(Default)]
struct Figures {
    // What `sdiag --reset` clears.
    counts: Counts,
    by_kind: BTreeMap<u32, Calls>,
    by_user: BTreeMap<u32, Calls>,

    // Since the controller started.
    ever_backfilled: u64,
    ever_ended: BTreeMap<Phase, u64>,
    requests_under_way: u64,
    requests: Histogram,
    batches: Histogram,
    batch_began: Option<Instant>,
    commits: Histogram,
    commit_began: Option<Instant>,
    /// When the last commit that wrote anything ended, and how long it took.
    last_saved: Option<(Timestamp, Duration)>,
    failed_commits: u64,
    /// Why the last commit failed, if it did.
    commit_failure: Option<String>,
    accept_failure: Option<(Instant, String)>,
}

impl Monitor {
    pub fn new() -> Arc<Self> {
        let began = Instant::now();
        for _ in 0..CLOCK_READINGS {
            black_box(SystemTime::now());
        }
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

    /// sdiag's figures, but for the numbers of jobs that wait and run.
    fn diagnostics(&self) -> Diagnostics {
        let pool = pool::statistics();
        let figures = self.figures();
        Diagnostics {
            at: now(),
            counts: Counts {
                by_kind: figures.by_kind.values().cloned().collect(),
                by_user: figures.by_user.values().cloned().collect(),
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
        figures.by_kind.clear();
        figures.by_user.clear();
    }
}

/// Applies the settings of the pool, the watchdog and the log: at the start, and with each new
/// configuration.
pub(crate) fn configure(config: &Config) {
    pool::configure(config.pool);
    progress::set_limit(config.store.watchdog_seconds);
    log::configure(config.controller_files.log_level);
}

fn count_jobs(snapshot: &Snapshot, phase: Phase) -> u64 {
    let records = snapshot
        .records()
        .filter(|job| job.accounted_phase() == phase);
    records.map(|job| u64::from(job.count())).sum()
}

impl Controller {
    /// Runs a look at every record. That of a small cluster needs no thread, and so works while the
    /// pool is full.
    async fn scan_snapshot<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Snapshot) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let snapshot = self.snapshot();
        if snapshot.is_quick(&JobFilter::default()) && snapshot.nodes().nth(FEW_NODES).is_none() {
            return Ok(look(&snapshot));
        }
        blocking(move || look(&snapshot)).await
    }

    async fn diagnostics(&self) -> Result<Diagnostics, Refusal> {
        let count = |snapshot: &Snapshot| {
            [Phase::Pending, Phase::Running].map(|phase| count_jobs(snapshot, phase))
        };
        // sdiag is how an administrator looks into a full pool, so it must not wait for a thread.
        let [jobs_pending, jobs_running] = if pool::statistics().is_full() {
            count(&self.snapshot())
        } else {
            self.scan_snapshot(count).await?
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

    /// Refuses a caller who is neither an administrator nor named as a reader of the metrics.
    pub(crate) async fn may_monitor(&self, caller: &Caller) -> Result<(), Refusal> {
        if authorize(caller, Operation::Monitor { is_named: false }).is_ok() {
            return Ok(());
        }
        let owner = self.users.owner(caller.uid, Some(caller.gid)).await?;
        let names = [owner.user.clone(), caller.uid.to_string()];
        let is_named = self
            .config()
            .metrics
            .readers
            .iter()
            .any(|reader| names.contains(reader));
        authorize(caller, Operation::Monitor { is_named })
    }
}
