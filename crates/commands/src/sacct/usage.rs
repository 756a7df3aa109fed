//! What tasks have used, added up over their nodes, and the fields that show it.

use slalom_model::{Shared, Spread, Step, Usage, duration};
use slalom_protocol::Measurement;

use self::Measure::{Cpu, Pages, Read, Resident, Virtual, Written};
use self::Part::{Node, Task, Value};
use self::Statistic::{Average, Max, Min, Total};
use super::columns::{Field, text};
use super::record::{Record, View};

/// Reports from nodes, each with the number of tasks that it covers.
pub struct Tally<'a>(Vec<(&'a str, u32, &'a Usage)>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Cpu,
    Resident,
    Virtual,
    Pages,
    Read,
    Written,
}

#[derive(Clone, Copy)]
pub enum Statistic {
    Average,
    Total,
    Max,
    Min,
}

/// A statistic's value and, for the extremes, whose it is.
pub struct Reading<'a> {
    pub value: u64,
    pub node: &'a str,
    pub rank: u32,
}

#[derive(Clone, Copy)]
enum Part {
    Value,
    Node,
    Task,
}

/// The trackable resources that measures count as, by name and id, in the order of their names.
pub const TAKEN_IN: &[(&str, u32, Measure)] = &[
    ("cpu", 1, Cpu),
    ("fs/disk", 6, Read),
    ("mem", 2, Resident),
    ("pages", 8, Pages),
    ("vmem", 7, Virtual),
];
pub const GIVEN_OUT: &[(&str, u32, Measure)] = &[("fs/disk", 6, Written)];

impl Measure {
    fn of(self, usage: &Usage) -> Spread {
        match self {
            Cpu => usage.cpu_microseconds,
            Resident => usage.resident_bytes,
            Virtual => usage.virtual_bytes,
            Pages => usage.major_faults,
            Read => usage.read_bytes,
            Written => usage.written_bytes,
        }
    }

    fn show(self, value: u64, view: &View) -> String {
        match self {
            Cpu => duration::long((value / 1_000_000).cast_signed()),
            // The kernel counts in pages, so only an average has a part of a kilobyte.
            Resident | Virtual => view.sizes.show_bytes(value - value % 1024),
            Pages => value.to_string(),
            Read | Written => view.traffic_sizes.show_bytes(value),
        }
    }
}

impl<'a> Tally<'a> {
    /// A node counts with its exit record or, before it has one, with what was `measured` there.
    pub fn of(steps: &'a [Shared<Step>], measured: &'a [Measurement]) -> Self {
        let reports = steps
            .iter()
            .flat_map(|step| &step.nodes)
            .filter_map(|node| {
                let so_far = || {
                    measured
                        .iter()
                        .find(|report| report.node == node.share.node)
                        .map(|report| &report.usage)
                };
                let usage = node.end.as_ref().map(|end| &end.usage).or_else(so_far)?;
                Some((node.share.node.as_str(), node.ranks.len().max(1), usage))
            });
        Self(reports.collect())
    }

    fn sum(&self, value: impl Fn(&Usage) -> u64) -> u64 {
        self.0
            .iter()
            .fold(0, |sum, (_, _, usage)| sum.saturating_add(value(usage)))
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

    /// `None` if no node has reported.
    pub fn read(&self, measure: Measure, statistic: Statistic) -> Option<Reading<'a>> {
        let spreads = self
            .0
            .iter()
            .map(|(node, _, usage)| (*node, measure.of(usage)));
        let total = self.sum(|usage| measure.of(usage).total);
        let tasks: u64 = self.0.iter().map(|(_, tasks, _)| u64::from(*tasks)).sum();
        match statistic {
            Average => Some(Reading {
                value: total.checked_div(tasks)?,
                node: "",
                rank: 0,
            }),
            Total => (tasks > 0).then_some(Reading {
                value: total,
                node: "",
                rank: 0,
            }),
            Max => spreads
                .map(|(node, spread)| Reading {
                    value: spread.max,
                    node,
                    rank: spread.max_rank,
                })
                .min_by_key(|reading| std::cmp::Reverse(reading.value)),
            Min => spreads
                .map(|(node, spread)| Reading {
                    value: spread.min,
                    node,
                    rank: spread.min_rank,
                })
                .min_by_key(|reading| reading.value),
        }
    }
}

/// As TotalCPU shows it: `01:02.345` below an hour, and whole seconds above.
pub fn cpu_time(microseconds: u64) -> String {
    let seconds = microseconds / 1_000_000;
    if microseconds == 0 || seconds >= 3600 {
        return duration::long(seconds.cast_signed());
    }
    format!(
        "{:02}:{:02}.{:03}",
        seconds / 60,
        seconds % 60,
        microseconds / 1000 % 1000
    )
}

/// Only steps have statistics.
fn cell(record: &Record, measure: Measure, statistic: Statistic, part: Part) -> String {
    let Some(reading) = record
        .step
        .and_then(|_| record.tally().read(measure, statistic))
    else {
        return String::new();
    };
    match part {
        Value => measure.show(reading.value, record.view),
        Node => reading.node.to_owned(),
        Task => reading.rank.to_string(),
    }
}

fn tres(
    record: &Record,
    resources: &[(&str, u32, Measure)],
    statistic: Statistic,
    part: Part,
) -> String {
    let pair = |(name, _, measure): &(&str, u32, Measure)| {
        let value = match (measure, part) {
            (Read | Written, Value) => record
                .view
                .sizes
                .show_bytes(record.tally().read(*measure, statistic)?.value),
            _ => cell(record, *measure, statistic, part),
        };
        (!value.is_empty()).then(|| format!("{name}={value}"))
    };
    record.step_only(|_| {
        resources
            .iter()
            .filter_map(pair)
            .collect::<Vec<_>>()
            .join(",")
    })
}

pub const FIELDS: &[Field] = &[
    text("AveCPU", 10, |record| cell(record, Cpu, Average, Value)),
    text("AveDiskRead", 14, |record| {
        cell(record, Read, Average, Value)
    }),
    text("AveDiskWrite", 14, |record| {
        cell(record, Written, Average, Value)
    }),
    text("AvePages", 10, |record| cell(record, Pages, Average, Value)),
    text("AveRSS", 10, |record| {
        cell(record, Resident, Average, Value)
    }),
    text("AveVMSize", 10, |record| {
        cell(record, Virtual, Average, Value)
    }),
    text("MaxDiskRead", 12, |record| cell(record, Read, Max, Value)),
    text("MaxDiskReadNode", 15, |record| {
        cell(record, Read, Max, Node)
    }),
    text("MaxDiskReadTask", 15, |record| {
        cell(record, Read, Max, Task)
    }),
    text("MaxDiskWrite", 12, |record| {
        cell(record, Written, Max, Value)
    }),
    text("MaxDiskWriteNode", 16, |record| {
        cell(record, Written, Max, Node)
    }),
    text("MaxDiskWriteTask", 16, |record| {
        cell(record, Written, Max, Task)
    }),
    text("MaxPages", 8, |record| cell(record, Pages, Max, Value)),
    text("MaxPagesNode", 12, |record| cell(record, Pages, Max, Node)),
    text("MaxPagesTask", 14, |record| cell(record, Pages, Max, Task)),
    text("MaxRSS", 10, |record| cell(record, Resident, Max, Value)),
    text("MaxRSSNode", 10, |record| cell(record, Resident, Max, Node)),
    text("MaxRSSTask", 10, |record| cell(record, Resident, Max, Task)),
    text("MaxVMSize", 10, |record| cell(record, Virtual, Max, Value)),
    text("MaxVMSizeNode", 14, |record| {
        cell(record, Virtual, Max, Node)
    }),
    text("MaxVMSizeTask", 14, |record| {
        cell(record, Virtual, Max, Task)
    }),
    text("MinCPU", 10, |record| cell(record, Cpu, Min, Value)),
    text("MinCPUNode", 10, |record| cell(record, Cpu, Min, Node)),
    text("MinCPUTask", 10, |record| cell(record, Cpu, Min, Task)),
    text("SystemCPU", 10, |record| {
        cpu_time(record.tally().system_microseconds())
    }),
    text("TotalCPU", 10, |record| {
        cpu_time(record.tally().cpu_microseconds())
    }),
    text("UserCPU", 10, |record| {
        cpu_time(record.tally().user_microseconds())
    }),
    text("TRESUsageInAve", 14, |record| {
        tres(record, TAKEN_IN, Average, Value)
    }),
    text("TRESUsageInMax", 14, |record| {
        tres(record, TAKEN_IN, Max, Value)
    }),
    text("TRESUsageInMaxNode", 18, |record| {
        tres(record, TAKEN_IN, Max, Node)
    }),
    text("TRESUsageInMaxTask", 18, |record| {
        tres(record, TAKEN_IN, Max, Task)
    }),
    text("TRESUsageInMin", 14, |record| {
        tres(record, TAKEN_IN, Min, Value)
    }),
    text("TRESUsageInMinNode", 18, |record| {
        tres(record, TAKEN_IN, Min, Node)
    }),
    text("TRESUsageInMinTask", 18, |record| {
        tres(record, TAKEN_IN, Min, Task)
    }),
    text("TRESUsageInTot", 14, |record| {
        tres(record, TAKEN_IN, Total, Value)
    }),
    text("TRESUsageOutAve", 15, |record| {
        tres(record, GIVEN_OUT, Average, Value)
    }),
    text("TRESUsageOutMax", 15, |record| {
        tres(record, GIVEN_OUT, Max, Value)
    }),
    text("TRESUsageOutMaxNode", 19, |record| {
        tres(record, GIVEN_OUT, Max, Node)
    }),
    text("TRESUsageOutMaxTask", 19, |record| {
        tres(record, GIVEN_OUT, Max, Task)
    }),
    text("TRESUsageOutMin", 15, |record| {
        tres(record, GIVEN_OUT, Min, Value)
    }),
    text("TRESUsageOutMinNode", 19, |record| {
        tres(record, GIVEN_OUT, Min, Node)
    }),
    text("TRESUsageOutMinTask", 19, |record| {
        tres(record, GIVEN_OUT, Min, Task)
    }),
    text("TRESUsageOutTot", 15, |record| {
        tres(record, GIVEN_OUT, Total, Value)
    }),
];
