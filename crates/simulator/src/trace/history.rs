//! Turns a cluster's own ended jobs into a trace.

use slalom_model::{Job, Shared};

use super::{CpuUse, Trace, TraceJob};

impl Trace {
    pub fn of_history(jobs: &[Shared<Job>]) -> Self {
        let mut trace = Self::default();
        let mut cpu_use = CpuUse::default();
        for job in jobs {
            let (Some(run), Some(outcome)) = (job.run(), job.outcome()) else {
                trace.skipped.note("they have not run to an end");
                continue;
            };
            let cpus = run.allocation.totals().cpus;
            let started_ms = run.started_at.0;
            cpu_use.add_run(started_ms, outcome.at.0.max(started_ms + 1), cpus);
            trace.add(TraceJob {
                submitted: job.eligible_at.unwrap_or(job.submitted_at).seconds(),
                // A replay counts in whole seconds, and a job that ran at all takes one.
                run_seconds: job.elapsed_seconds(outcome.at).max(1),
                limit: job.request.time_limit,
                cpus,
                resources: job.admitted.resources.clone(),
                user: job.owner.user.clone(),
                account: job.admitted.account.clone(),
                partition: Some(run.allocation.partition.clone()),
            });
        }
        trace.jobs.sort_by_key(|job| job.submitted);
        trace.cpus = cpu_use.peak();
        trace
    }
}
