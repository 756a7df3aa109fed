//! The measures, one for each target.

mod busy;
mod history;
mod nodes;
mod queue;
mod throughput;

use crate::Options;

pub struct Measure {
    pub name: &'static str,
    pub summary: &'static str,
    pub take: fn(&Options) -> anyhow::Result<()>,
}

pub const MEASURES: &[Measure] = &[
    Measure {
        name: "connect",
        summary: "all nodes join, and connect again after a restart",
        take: nodes::connect,
    },
    Measure {
        name: "dispatch",
        summary: "one job, and then its step, on all nodes",
        take: nodes::dispatch,
    },
    Measure {
        name: "queue",
        summary: "memory, latency and restart with all the jobs pending",
        take: queue::queue,
    },
    Measure {
        name: "throughput",
        summary: "a fifth of the jobs, on a tenth of the nodes",
        take: throughput::throughput,
    },
    Measure {
        name: "busy",
        summary: "all nodes are busy, and a tenth of the jobs wait",
        take: busy::busy,
    },
    Measure {
        name: "flat",
        summary: "all the jobs run, on a tenth of the nodes",
        take: throughput::flat,
    },
    Measure {
        name: "history",
        summary: "sacct's queries, over ten times the jobs",
        take: history::history,
    },
];
