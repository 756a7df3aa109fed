//! What tasks have used, added up over their nodes.

use std::cmp::Reverse;

use slalom_model::{Shared, Spread, Step, Usage};
use slalom_protocol::Measurement;

pub const MICROSECONDS_PER_SECOND: u64 = 1_000_000;

/// What is measured for each task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    /// CPU time, in microseconds.
    Cpu,
    /// Resident memory, in bytes.
    Resident,
    /// Virtual memory, in bytes.
    Virtual,
    /// Major page faults.
    Pages,
    /// Bytes read.
    Read,
    /// Bytes written.
    Written,
}

impl Measure {
    fn of(self, usage: &Usage) -> Spread {
        match self {
            Self::Cpu => usage.cpu_microseconds,
            Self::Resident => usage.resident_bytes,
            Self::Virtual => usage.virtual_bytes,
            Self::Pages => usage.major_faults,
            Self::Read => usage.read_bytes,
            Self::Written => usage.written_bytes,
        }
    }
}

/// How the values of several tasks become one.
#[derive(Clone, Copy)]
pub enum Statistic {
    Average,
    Total,
    Max,
    Min,
}

/// A statistic's value.
pub struct Reading<'a> {
    pub value: u64,
    /// The node of the task that has the maximum or minimum. Empty for an average or a total.
    pub node: &'a str,
    /// That task's rank.
    pub rank: u32,
}

/// A trackable resource (TRES), by Slurm's name and id, and the measure that counts as its use.
pub struct MeasuredTres {
    pub name: &'static str,
    pub id: u32,
    pub measure: Measure,
}

const fn tres(name: &'static str, id: u32, measure: Measure) -> MeasuredTres {
    MeasuredTres { name, id, measure }
}

/// The resources in the TRESUsageIn fields, in the order of their names.
pub const TRES_IN: &[MeasuredTres] = &[
    tres("cpu", 1, Measure::Cpu),
    tres("fs/disk", 6, Measure::Read),
    tres("mem", 2, Measure::Resident),
    tres("pages", 8, Measure::Pages),
    tres("vmem", 7, Measure::Virtual),
];
/// The resources in the TRESUsageOut fields.
pub const TRES_OUT: &[MeasuredTres] = &[tres("fs/disk", 6, Measure::Written)];

/// What one step's tasks on one node have used.
struct NodeReport<'a> {
    node: &'a str,
    task_count: u32,
    usage: &'a Usage,
}

/// The reports of all the nodes of some steps.
pub struct UsageReports<'a>(Vec<NodeReport<'a>>);

impl<'a> UsageReports<'a> {
    /// Takes each node's final report or, while the step still runs there, what was `measured`.
    pub fn of(steps: &'a [Shared<Step>], measured: &'a [Measurement]) -> Self {
        let mut reports = Vec::new();
        for node in steps.iter().flat_map(|step| &step.nodes) {
            let name = node.share.node.as_str();
            let usage = if let Some(end) = &node.end {
                &end.usage
            } else if let Some(so_far) = measured.iter().find(|report| report.node == name) {
                &so_far.usage
            } else {
                continue;
            };
            reports.push(NodeReport {
                node: name,
                task_count: node.ranks.len().max(1),
                usage,
            });
        }
        Self(reports)
    }

    fn sum(&self, value: impl Fn(&Usage) -> u64) -> u64 {
        let values = self.0.iter().map(|report| value(report.usage));
        values.fold(0, u64::saturating_add)
    }

    pub fn user_microseconds(&self) -> u64 {
        self.sum(|usage| usage.user_microseconds)
    }

    pub fn system_microseconds(&self) -> u64 {
        self.sum(|usage| usage.system_microseconds)
    }

    pub fn cpu_microseconds(&self) -> u64 {
        self.user_microseconds()
            .saturating_add(self.system_microseconds())
    }

    /// `None` if no node has reported. Of equal extremes, the first node's is taken.
    pub fn read(&self, measure: Measure, statistic: Statistic) -> Option<Reading<'a>> {
        let task_count: u64 = self
            .0
            .iter()
            .map(|report| u64::from(report.task_count))
            .sum();
        if task_count == 0 {
            return None;
        }
        let total = self.sum(|usage| measure.of(usage).total);
        let of_all_tasks = |value| Reading {
            value,
            node: "",
            rank: 0,
        };
        let mut spreads = self
            .0
            .iter()
            .map(|report| (report.node, measure.of(report.usage)))
            .filter(|(_, spread)| *spread != Spread::UNMEASURED)
            .peekable();
        spreads.peek()?;
        match statistic {
            Statistic::Average => Some(of_all_tasks(total / task_count)),
            Statistic::Total => Some(of_all_tasks(total)),
            Statistic::Max => {
                let (node, spread) = spreads.min_by_key(|(_, spread)| Reverse(spread.max))?;
                Some(Reading {
                    value: spread.max,
                    node,
                    rank: spread.max_rank,
                })
            }
            Statistic::Min => {
                let (node, spread) = spreads.min_by_key(|(_, spread)| spread.min)?;
                Some(Reading {
                    value: spread.min,
                    node,
                    rank: spread.min_rank,
                })
            }
        }
    }
}
