//! A cluster's own finished jobs, as a trace.

use slalom_model::{Job, Shared};

use super::{Trace, TraceJob, peak_cpus};

impl Trace {
    pub fn of_history(jobs: &[Shared<Job>]) -> Self {
        let (mut trace, mut runs) = (Self::default(), Vec::new());
        for job in jobs {
            let Some((run, outcome)) = job.run().zip(job.outcome()) else {
                trace.skipped.note("they have not run to an end");
                continue;
            };
            // Time passes in seconds here, and a job that ran at all took one.
            let (run_seconds, cpus) = (
                job.elapsed_seconds(outcome.at).max(1),
                run.allocation.totals().cpus,
            );
            runs.push((
                run.started_at.0,
                outcome.at.0.max(run.started_at.0 + 1),
                cpus,
            ));
            trace.add(TraceJob {
                submitted: job.eligible_at.unwrap_or(job.submitted_at).seconds(),
                run_seconds,
                limit: job.spec.time_limit,
                cpus,
                resources: job.spec.resources.clone(),
                user: job.owner.user.clone(),
                account: job.spec.account.clone(),
                partition: Some(run.allocation.partition.clone()),
            });
        }
        trace.jobs.sort_by_key(|job| job.submitted);
        Self {
            cpus: peak_cpus(runs.into_iter()),
            ..trace
        }
    }
}
