//! seff: shows how much of its CPUs and memory a job used.
//!
//! It looks the job up as sacct does, and prints who ran it and then its efficiency, from the final
//! reports of its steps. `advice.rs` adds a hint on what to ask for next time.

mod advice;

use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Megabytes, MemoryRequest, SizeUnit, Step, Totals, duration};
use slalom_options::{Operands, Table, standard};
use slalom_render::job::ListingContext;

use crate::sacct::lookup;
use crate::sacct::record::{Record, View, steps_of};
use crate::sacct::usage::MICROSECONDS_PER_SECOND;
use advice::JobUsage;

/// The exit status when the job cannot be looked up.
const LOOKUP_FAILED: u8 = 2;

pub fn table() -> Table<()> {
    Table {
        usage: "JOB",
        summary: "Compares the CPU time and memory that a job used with what it was given.",
        examples: &["seff 12", "seff 13_4"],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: standard(true).into(),
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let ((), operands) = table().parse(arguments)?;
    let name = lookup::operand(&operands)?;
    let client = connect::client()?;
    let mut listing =
        lookup::find(&client, &name, true).map_err(|failure| failure.status(LOOKUP_FAILED))?;
    // An array's id is also that of one of its tasks, and by itself it means only that task.
    if name.tasks.is_none()
        && let Some(job) = listing.jobs.iter().find(|job| job.id == name.job)
    {
        listing.jobs = vec![job.clone()];
    }
    let view = View::new(ListingContext::new(listing.about));
    for (index, job) in listing.jobs.iter().enumerate() {
        if index > 0 {
            output::line("");
        }
        let record = Record::of_job(&view, job, steps_of(job, &listing.steps));
        for line in [identity_lines(&record), efficiency_lines(&record)].concat() {
            output::line(output::printable(&line));
        }
        if let Some(advice) = advice(&record) {
            output::hint(advice);
        }
    }
    Ok(0)
}

/// What a job like this one should ask for next time, if that is worth saying.
pub fn advice(record: &Record) -> Option<String> {
    advice::advise(&job_usage(record, &record.allocated()?))
}

fn identity_lines(record: &Record) -> Vec<String> {
    let job = record.job;
    let totals = record.allocated_or_requested();
    let mut lines = vec![format!("Job ID: {}", job.id)];
    if job.array.is_some() {
        lines.push(format!("Array Job ID: {}", record.job_view().label()));
    }
    lines.push(format!("Cluster: {}", record.view.about.cluster_name));
    lines.push(format!(
        "User/Group: {}/{}",
        job.owner.user, job.owner.group
    ));
    let exit = if job.is_ended() {
        format!(" (exit code {})", record.exit().shell_status())
    } else {
        String::new()
    };
    lines.push(format!("State: {}{exit}", record.phase()));
    match totals.cpus {
        1 => lines.push("Cores: 1".to_owned()),
        cpus => lines.extend([
            format!("Nodes: {}", totals.nodes),
            format!("Cores per node: {}", cpus / totals.nodes.max(1)),
        ]),
    }
    lines
}

fn efficiency_lines(record: &Record) -> Vec<String> {
    let Some(allocated) = record.allocated() else {
        return vec![format!(
            "Efficiency not available for jobs in the {} state.",
            record.phase()
        )];
    };
    let cpu_microseconds = record.usage().cpu_microseconds();
    let elapsed = record.elapsed_seconds();
    let mut core_seconds: i64 = 0;
    for sized in record.job.by_size() {
        let cpus = sized.allocated().map_or(0, |totals| totals.cpus);
        let seconds = sized.elapsed_seconds(record.view.context.clock.now);
        core_seconds = core_seconds.saturating_add(seconds.saturating_mul(cpus.into()));
    }
    // The memory used is that of the largest step, over all its nodes.
    let step_bytes = |step| node_peaks_bytes(step).fold(0, u64::saturating_add);
    let peak_bytes = record
        .steps
        .iter()
        .map(|step| step_bytes(step))
        .max()
        .unwrap_or(0);
    let (unit_count, unit) = match record.job.admitted.resources.memory {
        Some(MemoryRequest::PerCpu(_)) => (allocated.cpus, "core"),
        _ => (allocated.nodes, "node"),
    };
    let allocated_bytes = allocated.memory.bytes();
    let bytes_per_unit = allocated_bytes / u64::from(unit_count.max(1));
    let mut lines = vec![
        format!(
            "CPU Utilized: {}",
            duration::long((cpu_microseconds / MICROSECONDS_PER_SECOND).cast_signed())
        ),
        format!(
            "CPU Efficiency: {} of {} core-walltime",
            percent(to_seconds(cpu_microseconds), core_seconds as f64),
            duration::long(core_seconds)
        ),
        format!("Job Wall-clock time: {}", duration::long(elapsed)),
        format!("Memory Utilized: {}", size(peak_bytes)),
        format!(
            "Memory Efficiency: {} of {} ({}/{unit})",
            percent(peak_bytes as f64, allocated_bytes as f64),
            size(allocated_bytes),
            size(bytes_per_unit)
        ),
    ];
    if !record.job.is_ended() {
        let warning = "WARNING: Only steps that have ended are counted while the job runs; sstat \
                       shows the others.";
        lines.push(warning.into());
    }
    lines
}

/// The step's peak resident memory on each node where it has ended.
fn node_peaks_bytes(step: &Step) -> impl Iterator<Item = u64> {
    step.nodes
        .iter()
        .filter_map(|node| Some(node.end.as_ref()?.usage.resident_bytes.total))
}

fn job_usage(record: &Record, allocated: &Totals) -> JobUsage {
    // Steps may have run side by side, so their peaks are added.
    let peak_bytes = record
        .steps
        .iter()
        .filter_map(|step| node_peaks_bytes(step).max())
        .fold(0, u64::saturating_add);
    JobUsage {
        phase: record.phase(),
        cpus: allocated.cpus,
        cpu_seconds: to_seconds(record.usage().cpu_microseconds()),
        elapsed_seconds: record.elapsed_seconds(),
        time_limit: record.job.time_limit,
        node_megabytes: allocated.memory.0 / u64::from(allocated.nodes.max(1)),
        node_peak_megabytes: peak_bytes.div_ceil(Megabytes(1).bytes()),
    }
}

fn to_seconds(microseconds: u64) -> f64 {
    microseconds as f64 / MICROSECONDS_PER_SECOND as f64
}

fn percent(part: f64, whole: f64) -> String {
    let percent = if whole > 0.0 {
        100.0 * part / whole
    } else {
        0.0
    };
    format!("{percent:.2}%")
}

/// `1.50 GB`.
fn size(bytes: u64) -> String {
    let units = [
        SizeUnit::Peta,
        SizeUnit::Tera,
        SizeUnit::Giga,
        SizeUnit::Mega,
        SizeUnit::Kilo,
    ];
    let unit = units
        .into_iter()
        .find(|unit| unit.bytes() <= bytes)
        .unwrap_or(SizeUnit::Mega);
    format!(
        "{:.2} {}B",
        bytes as f64 / unit.bytes() as f64,
        unit.letter()
    )
}
