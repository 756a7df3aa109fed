//! Runs a trace through a scheduler, and records how long each job waited.
//!
//! [`replay`] is a discrete-event loop: it jumps the clock to the next submission, job end or
//! scheduler timer. `cluster.rs` stands in for the controller and the nodes, and `setup.rs`
//! prepares the cluster's configuration.

mod cluster;
mod setup;

pub use setup::plain_machine;
use slalom_scheduler::Setup;

use self::cluster::VirtualCluster;
use crate::{Skipped, Trace};

const JOBS_PER_PROGRESS_REPORT: usize = 4096;

/// The result of a replay.
#[derive(Debug)]
pub struct Replay {
    /// In the order of their ends.
    pub completed: Vec<CompletedJob>,
    /// The size of the cluster.
    pub cpus: u64,
    /// The trace's other jobs.
    pub skipped: Skipped,
}

/// A job that ran to its end in a replay. Times are in seconds, on the trace's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompletedJob {
    pub submitted: i64,
    /// All its time in the queue but `run_seconds`. Suspensions and preempted attempts count too.
    pub wait_seconds: i64,
    /// The length of the run that completed it.
    pub run_seconds: i64,
    pub cpus: u32,
}

impl CompletedJob {
    pub fn started(&self) -> i64 {
        self.submitted + self.wait_seconds
    }

    pub fn ended(&self) -> i64 {
        self.started() + self.run_seconds
    }
}

/// Replays a trace on a cluster. `progress` is told now and then how many jobs have been submitted.
pub fn replay(trace: &Trace, setup: Setup, mut progress: impl FnMut(usize)) -> Replay {
    let mut cluster = VirtualCluster::new(trace, setup);
    let mut unsubmitted = trace.jobs.iter().enumerate().peekable();
    loop {
        let next_submission = unsubmitted.peek().map(|(_, job)| job.submitted);
        let Some(mut now) = [next_submission, cluster.next_end()]
            .into_iter()
            .flatten()
            .min()
        else {
            // Timers alone do not keep a replay going, or a job that cannot start would.
            return cluster.finish();
        };
        if let Some(timer) = cluster.next_timer() {
            now = now.min(timer);
        }
        cluster.advance(now);
        while let Some((index, job)) = unsubmitted.next_if(|(_, job)| job.submitted == now) {
            cluster.submit(index, job);
            if index % JOBS_PER_PROGRESS_REPORT == 0 {
                progress(index);
            }
        }
        cluster.schedule();
    }
}
