//! Turns sacct's line of an ended step into its record.

use slalom_console::Failure;
use slalom_model::{
    Bytes, Distribution, IndexSet, Job, Spread, Step, StepEnd, StepId, StepKey, StepNode, StepSpec,
    TimeLimit, Usage, duration,
};

use super::ended_job::{outcome, required_time, suspended_seconds};
use super::resources::Sums;
use crate::migrate::folder::Row;

const MICROSECONDS_PER_MILLISECOND: u64 = 1000;

/// The columns of one direction of use: the sum, and then the value, node and task of the maximum
/// and of the minimum.
type UsageColumns = [&'static str; 7];

#[rustfmt::skip]
pub const USAGE_IN: UsageColumns = [
    "TRESUsageInTot", "TRESUsageInMax", "TRESUsageInMaxNode", "TRESUsageInMaxTask",
    "TRESUsageInMin", "TRESUsageInMinNode", "TRESUsageInMinTask",
];
#[rustfmt::skip]
pub const USAGE_OUT: UsageColumns = [
    "TRESUsageOutTot", "TRESUsageOutMax", "TRESUsageOutMaxNode", "TRESUsageOutMaxTask",
    "TRESUsageOutMin", "TRESUsageOutMinNode", "TRESUsageOutMinTask",
];

type SpreadOf = fn(&mut Usage) -> &mut Spread;

const MEASURES: [(UsageColumns, &str, SpreadOf); 6] = [
    (USAGE_IN, "cpu", |usage| &mut usage.cpu_microseconds),
    (USAGE_IN, "mem", |usage| &mut usage.resident_bytes),
    (USAGE_IN, "vmem", |usage| &mut usage.virtual_bytes),
    (USAGE_IN, "pages", |usage| &mut usage.major_faults),
    (USAGE_IN, "fs/disk", |usage| &mut usage.read_bytes),
    (USAGE_OUT, "fs/disk", |usage| &mut usage.written_bytes),
];

/// A step whose end Slurm has lost ends with its job.
pub fn ended_step(row: &Row, job: &Job, id: StepId) -> Result<Step, Failure> {
    let started_at = required_time(row, "Start")?;
    let job_ended_at = job.outcome().map_or(started_at, |outcome| outcome.at);
    let outcome = outcome(row, row.time("End")?.unwrap_or(job_ended_at))?;
    let mut sums = Sums::read(row, "AllocTRES")?;
    sums.totals.tasks = row.parse("NTasks").unwrap_or(1);
    let shares = sums.spread_over(&row.text("NodeList"));
    let names: Vec<&str> = shares.iter().map(|share| share.node.as_str()).collect();
    let usages = usage_by_node(row, &names);

    let mut nodes = Vec::with_capacity(shares.len());
    let mut first_rank = 0;
    for (share, usage) in shares.into_iter().zip(usages) {
        let ranks = IndexSet::from(first_rank..first_rank + share.tasks);
        first_rank += share.tasks;
        let end = Some(StepEnd {
            exit: outcome.exit,
            at: outcome.at,
            usage,
            trouble: None,
        });
        nodes.push(StepNode { share, ranks, end });
    }
    let key = StepKey {
        attempt: job.current_attempt(),
        step: id,
    };
    let mut step = Step::new(key, nodes, started_at);
    step.suspended_seconds = suspended_seconds(row);
    step.outcome = Some(outcome);
    if row.bytes("Layout") == b"Cyclic" {
        step.distribution = Distribution::Cyclic;
    }
    if id != StepId::Batch {
        step.spec = Some(Box::new(StepSpec {
            name: row.text("JobName").into_owned(),
            time_limit: row.parse("TimelimitRaw").ok().map(TimeLimit::Minutes),
            submit_line: Bytes(row.bytes("SubmitLine").to_vec()),
            ..StepSpec::default()
        }));
    }
    Ok(step)
}

/// Slurm keeps only each measure's sum and its two extremes. The node of the maximum is given the
/// sum as well, and a node with neither extreme has no reading.
fn usage_by_node(row: &Row, nodes: &[&str]) -> Vec<Usage> {
    let mut unmeasured = Usage::default();
    for (_, _, spread_of) in MEASURES {
        *spread_of(&mut unmeasured) = Spread::UNMEASURED;
    }
    let mut usages = vec![unmeasured; nodes.len()];
    let [user, system, total] = ["UserCPU", "SystemCPU", "TotalCPU"]
        .map(|column| microseconds(&row.text(column)).unwrap_or(0));
    // Each of the three was rounded down to a millisecond by itself.
    let lost = total
        .saturating_sub(user.saturating_add(system))
        .min(MICROSECONDS_PER_MILLISECOND);
    usages[0].user_microseconds = user.saturating_add(lost / 2);
    usages[0].system_microseconds = system.saturating_add(lost / 2);

    for (columns, resource, spread_of) in MEASURES {
        let cells = columns.map(|column| row.text(column));
        let [total, max, max_node, max_task, min, min_node, min_task] =
            cells.each_ref().map(|list| item(list, resource));
        let amount = |text: Option<&str>| match resource {
            "cpu" => microseconds(text?),
            _ => text?.parse().ok(),
        };
        let Some(max) = amount(max) else {
            continue;
        };
        let min = amount(min).unwrap_or(max).min(max);
        let [max_rank, min_rank] =
            [max_task, min_task].map(|task| task.and_then(|task| task.parse().ok()).unwrap_or(0));
        let [max_at, min_at] = [max_node, min_node].map(|name| {
            nodes
                .iter()
                .position(|node| Some(*node) == name)
                .unwrap_or(0)
        });
        *spread_of(&mut usages[min_at]) = Spread {
            total: 0,
            max: min,
            max_rank: min_rank,
            min,
            min_rank,
        };
        *spread_of(&mut usages[max_at]) = Spread {
            total: amount(total).unwrap_or(max),
            max,
            max_rank,
            min: if max_at == min_at { min } else { max },
            min_rank: if max_at == min_at { min_rank } else { max_rank },
        };
    }
    usages
}

/// The value of `mem` in `cpu=00:00:01,mem=4096`.
fn item<'a>(list: &'a str, resource: &str) -> Option<&'a str> {
    let mut items = list.split(',');
    items.find_map(|item| item.strip_prefix(resource)?.strip_prefix('='))
}

/// From `1-02:03:04` or `03:04.567`.
fn microseconds(text: &str) -> Option<u64> {
    let (whole, milliseconds) = text.split_once('.').unwrap_or((text, "0"));
    let seconds = u64::try_from(duration::parse_seconds(whole).ok()??).ok()?;
    let milliseconds = seconds
        .checked_mul(1000)?
        .checked_add(milliseconds.parse().ok()?)?;
    milliseconds.checked_mul(MICROSECONDS_PER_MILLISECOND)
}
