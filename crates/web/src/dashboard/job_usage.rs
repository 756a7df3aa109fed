//! What a job's steps have used, as `sstat` and `seff` say it, for the page.

use serde_json::{Value, json};
use slalom_client::Client;
use slalom_commands::sacct::record::Record;
use slalom_commands::sacct::usage::{Measure, Statistic};
use slalom_commands::seff;
use slalom_model::{Shared, Step};
use slalom_protocol::calls;

/// Only a job's latest steps are listed, and only those are measured while they run.
const MAX_STEPS_SHOWN: usize = 50;

pub struct JobUsage<'a> {
    job: Record<'a>,
    /// One for each step. `None` for a running step that was not measured, as when it is not the
    /// caller's.
    steps: Vec<Option<StepUsage>>,
    first_shown: usize,
}

#[derive(Clone, Copy)]
struct StepUsage {
    cpu_seconds: f64,
    peak_bytes: u64,
}

impl<'a> JobUsage<'a> {
    /// An ended step has its usage in its record. For a running one, its nodes are asked.
    pub fn measure(client: &Client, job: Record<'a>) -> Self {
        let first_shown = job.steps.len().saturating_sub(MAX_STEPS_SHOWN);
        let mut steps = Vec::new();
        for (index, step) in job.steps.iter().enumerate() {
            let usage = if step.outcome.is_some() {
                Some(StepUsage::of(job.of_step(step)))
            } else if index >= first_shown {
                StepUsage::of_running(client, job, step)
            } else {
                None
            };
            steps.push(usage);
        }
        Self {
            job,
            steps,
            first_shown,
        }
    }

    pub fn latest_steps_json(&self) -> Vec<Value> {
        let steps = self.job.steps.iter().zip(&self.steps);
        let mut rows = Vec::new();
        for (step, usage) in steps.skip(self.first_shown) {
            let record = self.job.of_step(step);
            rows.push(json!({
                "id": step.key.step.to_string(),
                "name": step.name(),
                "state": record.phase().name(),
                "elapsed": record.elapsed_seconds(),
                "cpu_seconds": usage.map(|usage| usage.cpu_seconds),
                "bytes": usage.map(|usage| usage.peak_bytes),
            }));
        }
        rows
    }

    /// Pairs of what was used and what was allocated, as in seff, but with the running steps too.
    /// `None` if the job has no step, or one that was not measured.
    pub fn efficiency_json(&self) -> Option<Value> {
        let allocated = self.job.allocated()?;
        let steps: Vec<StepUsage> = self.steps.iter().copied().collect::<Option<_>>()?;
        let used_cpu_seconds: f64 = steps.iter().map(|step| step.cpu_seconds).sum();
        let peak_bytes = steps.iter().map(|step| step.peak_bytes).max()?;
        let elapsed_seconds = self.job.elapsed_seconds();
        let allocated_cpu_seconds = elapsed_seconds.saturating_mul(allocated.cpus.into());
        Some(json!({
            "cpu_seconds": [used_cpu_seconds, allocated_cpu_seconds],
            "bytes": [peak_bytes, allocated.memory.bytes()],
            "advice": seff::advice(&self.job),
        }))
    }
}

impl StepUsage {
    fn of(step: Record) -> Self {
        let tally = step.usage();
        let resident = tally.read(Measure::Resident, Statistic::Total);
        Self {
            cpu_seconds: tally.cpu_microseconds() as f64 / 1e6,
            peak_bytes: resident.map_or(0, |reading| reading.value),
        }
    }

    fn of_running(client: &Client, job: Record, step: &Shared<Step>) -> Option<Self> {
        let measured = client.call_once(calls::measure(step.key)).ok()?;
        Some(Self::of(Record {
            measured: &measured,
            ..job.of_step(step)
        }))
    }
}
