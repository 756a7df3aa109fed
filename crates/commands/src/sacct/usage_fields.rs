//! The fields that show what tasks have used, one row each. sstat has most of them too.

use slalom_model::duration;

use self::Part::{Node, Task, Value};
use super::columns::{Field, text};
use super::record::{Record, View};
use super::usage::Measure::{self, Cpu, Pages, Read, Resident, Virtual, Written};
use super::usage::Statistic::{self, Average, Max, Min, Total};
use super::usage::{MICROSECONDS_PER_SECOND, MeasuredTres, TRES_IN, TRES_OUT};

const SECONDS_PER_HOUR: u64 = 3600;
const KILOBYTE: u64 = 1024;

/// Which part of a reading a field shows, as in MaxRSS, MaxRSSNode and MaxRSSTask.
#[derive(Clone, Copy)]
enum Part {
    Value,
    Node,
    Task,
}

#[rustfmt::skip]
pub const FIELDS: &[Field] = &[
    text("AveCPU", 10, |record| measured(record, Cpu, Average, Value)),
    text("AveDiskRead", 14, |record| measured(record, Read, Average, Value)),
    text("AveDiskWrite", 14, |record| measured(record, Written, Average, Value)),
    text("AvePages", 10, |record| measured(record, Pages, Average, Value)),
    text("AveRSS", 10, |record| measured(record, Resident, Average, Value)),
    text("AveVMSize", 10, |record| measured(record, Virtual, Average, Value)),
    text("MaxDiskRead", 12, |record| measured(record, Read, Max, Value)),
    text("MaxDiskReadNode", 15, |record| measured(record, Read, Max, Node)),
    text("MaxDiskReadTask", 15, |record| measured(record, Read, Max, Task)),
    text("MaxDiskWrite", 12, |record| measured(record, Written, Max, Value)),
    text("MaxDiskWriteNode", 16, |record| measured(record, Written, Max, Node)),
    text("MaxDiskWriteTask", 16, |record| measured(record, Written, Max, Task)),
    text("MaxPages", 8, |record| measured(record, Pages, Max, Value)),
    text("MaxPagesNode", 12, |record| measured(record, Pages, Max, Node)),
    text("MaxPagesTask", 14, |record| measured(record, Pages, Max, Task)),
    text("MaxRSS", 10, |record| measured(record, Resident, Max, Value)),
    text("MaxRSSNode", 10, |record| measured(record, Resident, Max, Node)),
    text("MaxRSSTask", 10, |record| measured(record, Resident, Max, Task)),
    text("MaxVMSize", 10, |record| measured(record, Virtual, Max, Value)),
    text("MaxVMSizeNode", 14, |record| measured(record, Virtual, Max, Node)),
    text("MaxVMSizeTask", 14, |record| measured(record, Virtual, Max, Task)),
    text("MinCPU", 10, |record| measured(record, Cpu, Min, Value)),
    text("MinCPUNode", 10, |record| measured(record, Cpu, Min, Node)),
    text("MinCPUTask", 10, |record| measured(record, Cpu, Min, Task)),
    text("SystemCPU", 10, |record| cpu_time(record.usage().system_microseconds())),
    text("TotalCPU", 10, |record| cpu_time(record.usage().cpu_microseconds())),
    text("UserCPU", 10, |record| cpu_time(record.usage().user_microseconds())),
    text("TRESUsageInAve", 14, |record| tres(record, TRES_IN, Average, Value)),
    text("TRESUsageInMax", 14, |record| tres(record, TRES_IN, Max, Value)),
    text("TRESUsageInMaxNode", 18, |record| tres(record, TRES_IN, Max, Node)),
    text("TRESUsageInMaxTask", 18, |record| tres(record, TRES_IN, Max, Task)),
    text("TRESUsageInMin", 14, |record| tres(record, TRES_IN, Min, Value)),
    text("TRESUsageInMinNode", 18, |record| tres(record, TRES_IN, Min, Node)),
    text("TRESUsageInMinTask", 18, |record| tres(record, TRES_IN, Min, Task)),
    text("TRESUsageInTot", 14, |record| tres(record, TRES_IN, Total, Value)),
    text("TRESUsageOutAve", 15, |record| tres(record, TRES_OUT, Average, Value)),
    text("TRESUsageOutMax", 15, |record| tres(record, TRES_OUT, Max, Value)),
    text("TRESUsageOutMaxNode", 19, |record| tres(record, TRES_OUT, Max, Node)),
    text("TRESUsageOutMaxTask", 19, |record| tres(record, TRES_OUT, Max, Task)),
    text("TRESUsageOutMin", 15, |record| tres(record, TRES_OUT, Min, Value)),
    text("TRESUsageOutMinNode", 19, |record| tres(record, TRES_OUT, Min, Node)),
    text("TRESUsageOutMinTask", 19, |record| tres(record, TRES_OUT, Min, Task)),
    text("TRESUsageOutTot", 15, |record| tres(record, TRES_OUT, Total, Value)),
];

/// One statistic of one measure. It is empty on a job's line, and until a node has reported.
fn measured(record: &Record, measure: Measure, statistic: Statistic, part: Part) -> String {
    if record.step.is_none() {
        return String::new();
    }
    let Some(reading) = record.usage().read(measure, statistic) else {
        return String::new();
    };
    match part {
        Value => show(measure, reading.value, record.view),
        Node => reading.node.to_owned(),
        Task => reading.rank.to_string(),
    }
}

/// One statistic of several measures: `cpu=00:00:03,mem=4M`.
fn tres(record: &Record, resources: &[MeasuredTres], statistic: Statistic, part: Part) -> String {
    if record.step.is_none() {
        return String::new();
    }
    let mut pairs = Vec::new();
    for resource in resources {
        let value = match (resource.measure, part) {
            // Here disk traffic is shown like other sizes, not in the unit of MaxDiskRead.
            (Read | Written, Value) => match record.usage().read(resource.measure, statistic) {
                Some(reading) => record.view.sizes.show_bytes(reading.value),
                None => continue,
            },
            _ => measured(record, resource.measure, statistic, part),
        };
        if !value.is_empty() {
            pairs.push(format!("{}={value}", resource.name));
        }
    }
    pairs.join(",")
}

fn show(measure: Measure, value: u64, view: &View) -> String {
    match measure {
        Cpu => duration::long((value / MICROSECONDS_PER_SECOND).cast_signed()),
        // The kernel counts in pages, so only an average has a part of a kilobyte to drop.
        Resident | Virtual => view.sizes.show_bytes(value - value % KILOBYTE),
        Pages => value.to_string(),
        Read | Written => view.traffic_sizes.show_bytes(value),
    }
}

/// As TotalCPU shows it: `01:02.345` below an hour, and whole seconds above.
pub fn cpu_time(microseconds: u64) -> String {
    let seconds = microseconds / MICROSECONDS_PER_SECOND;
    if microseconds == 0 || seconds >= SECONDS_PER_HOUR {
        return duration::long(seconds.cast_signed());
    }
    let milliseconds = microseconds / 1000 % 1000;
    format!("{:02}:{:02}.{milliseconds:03}", seconds / 60, seconds % 60)
}
