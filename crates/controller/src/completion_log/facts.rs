//! What both kinds of log say of a job.

use slalom_model::{ExitStatus, Job, Phase, Timestamp, hostlist};

pub(super) struct Facts {
    pub state: Phase,
    /// For a job that never ran, this is its end.
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
    pub partition: String,
    /// A folded list.
    pub nodes: Option<String>,
    pub node_count: u32,
    pub cpus: u32,
    pub exit: ExitStatus,
    pub derived_exit: ExitStatus,
}

impl Facts {
    pub fn of(job: &Job) -> Self {
        let outcome = job.outcome();
        let ended_at = outcome.map_or(job.submitted_at, |outcome| outcome.at);
        let totals = job.allocated().unwrap_or_default();
        let shares = job.allocation().map(|allocation| &allocation.nodes);
        Self {
            state: job.accounted_phase(),
            started_at: job.run().map_or(ended_at, |run| run.started_at),
            ended_at,
            partition: job.partitions().join(","),
            nodes: shares.map(|shares| hostlist::fold(shares.iter().map(|share| &share.node))),
            node_count: totals.nodes,
            cpus: totals.cpus,
            exit: outcome.map(|outcome| outcome.exit).unwrap_or_default(),
            derived_exit: job.run().map(|run| run.derived_exit).unwrap_or_default(),
        }
    }
}
