//! What the controller has counted about itself. Times are in microseconds.

use minicbor::{Decode, Encode};
use slalom_model::Timestamp;

use crate::Histogram;

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Diagnostics {
    #[n(0)]
    pub at: Timestamp,
    #[n(1)]
    pub counts: Counts,
    #[n(2)]
    pub jobs_pending: u64,
    #[n(3)]
    pub jobs_running: u64,
    /// Those that wait for a job are not among them.
    #[n(4)]
    pub requests_under_way: u64,
    /// How long 1,000 readings of the clock take.
    #[n(5)]
    pub clock_latency: u64,
    /// This and the fields below count from the controller's start.
    #[n(6)]
    pub ever_backfilled: u64,
    #[n(7)]
    pub pool: PoolStatistics,
    #[n(8)]
    pub commits: Histogram,
    #[n(9)]
    pub batches: Histogram,
    #[n(10)]
    pub requests: Histogram,
}

/// What `sdiag --reset` starts afresh.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Counts {
    #[n(0)]
    pub since: Timestamp,
    #[n(1)]
    pub submitted: u64,
    #[n(2)]
    pub started: u64,
    /// However they exited.
    #[n(3)]
    pub completed: u64,
    #[n(4)]
    pub cancelled: u64,
    /// By a node's fault.
    #[n(5)]
    pub failed: u64,
    #[n(6)]
    pub backfilled: u64,
    #[n(7)]
    pub backfilled_components: u64,
    /// The batches in which the scheduler looked at the queue. Their depth is in jobs tried.
    #[n(8)]
    pub passes: Cycles,
    /// Those among them in which it planned ahead. Their depth is in plans made.
    #[n(9)]
    pub plannings: Cycles,
    #[n(10)]
    pub by_kind: Vec<Calls>,
    #[n(11)]
    pub by_user: Vec<Calls>,
}

/// One kind of scheduling cycle, as sdiag reports it.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Cycles {
    #[n(0)]
    pub count: u64,
    #[n(1)]
    pub last_at: Option<Timestamp>,
    #[n(2)]
    pub time: Series,
    #[n(3)]
    pub depth: Series,
    #[n(4)]
    pub queue_length: Series,
}

/// The latest of some values, their maximum and their sum.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Series {
    #[n(0)]
    pub last: u64,
    #[n(1)]
    pub most: u64,
    #[n(2)]
    pub total: u64,
}

/// The requests of one kind, or of one user. A user's have no name.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Calls {
    #[n(0)]
    pub id: u32,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub count: u64,
    #[n(3)]
    pub time: Series,
}

impl Series {
    pub fn add(&mut self, value: u64) {
        *self = Self {
            last: value,
            most: self.most.max(value),
            total: self.total + value,
        };
    }
}

impl Cycles {
    pub fn mean(&self, series: Series) -> u64 {
        series.total.checked_div(self.count).unwrap_or(0)
    }
}

impl Calls {
    pub fn mean_time(&self) -> u64 {
        self.time.total.checked_div(self.count).unwrap_or(0)
    }
}

impl Diagnostics {
    /// Each with its name and what it times.
    pub fn histograms(&self) -> [(&'static str, &'static str, &Histogram); 6] {
        [
            ("commit", "Saving a batch", &self.commits),
            ("batch", "A batch, with its saving", &self.batches),
            ("request", "Answering a request", &self.requests),
            ("pool_queued", "Pool tasks queued", &self.pool.time_queued),
            (
                "pool_running",
                "Pool tasks running",
                &self.pool.time_running,
            ),
            (
                "pool_join",
                "Pool tasks waiting to be joined",
                &self.pool.time_to_join,
            ),
        ]
    }

    /// `None` within the first minute.
    pub fn passes_per_minute(&self) -> Option<u64> {
        self.counts
            .passes
            .count
            .checked_div(self.at.seconds().abs_diff(self.counts.since.seconds()) / 60)
    }
}

/// The state of a daemon's thread pool.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct PoolStatistics {
    #[n(0)]
    pub limit: u32,
    /// Tasks that no thread has taken yet.
    #[n(1)]
    pub pending: u32,
    #[n(2)]
    pub running: u32,
    #[n(3)]
    pub idle: u32,
    /// The most threads that there have been at once.
    #[n(4)]
    pub peak: u32,
    #[n(5)]
    pub created: u64,
    #[n(6)]
    pub run: u64,
    #[n(7)]
    pub time_queued: Histogram,
    #[n(8)]
    pub time_running: Histogram,
    /// From a task's end until its result is picked up.
    #[n(9)]
    pub time_to_join: Histogram,
}

impl PoolStatistics {
    pub fn is_full(&self) -> bool {
        self.running >= self.limit
    }
}
