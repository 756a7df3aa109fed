//! seff: how much of its CPUs and memory a job used.

mod advice;

use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Megabytes, MemoryRequest, SizeUnit, Step, Totals, duration};
use slalom_options::{Operands, Table, standard};
use slalom_render::job::Scene;

use crate::sacct::lookup;
use crate::sacct::record::{Record, View, steps_of};
use advice::Footprint;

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
    let name = lookup::operand(&table().parse(arguments)?.1)?;
    let mut listing =
        lookup::find(&connect::client()?, &name, true).map_err(|failure| failure.status(2))?;
    // An array's id is also that of one of its tasks.
    if let Some(own) = listing
        .jobs
        .iter()
        .find(|job| name.tasks.is_none() && job.id == name.job)
    {
        listing.jobs = vec![own.clone()];
    }
    let view = View::new(Scene::new(listing.about));
    for (place, job) in listing.jobs.iter().enumerate() {
        let record = Record::of_job(&view, job, steps_of(job, &listing.steps));
        let lines = (place > 0)
            .then(String::new)
            .into_iter()
            .chain(identity(&record))
            .chain(efficiency(&record));
        lines.for_each(|line| output::line(output::printable(&line)));
        advice(&record).into_iter().for_each(output::hint);
    }
    Ok(0)
}

pub fn advice(record: &Record) -> Option<String> {
    advice::advise(&footprint(record, &record.allocated()?))
}

fn identity(record: &Record) -> Vec<String> {
    let (job, totals) = (record.job, record.allocated_or_requested());
    let mut lines = vec![format!("Job ID: {}", job.id)];
    lines.extend(
        job.array
            .as_ref()
            .map(|_| format!("Array Job ID: {}", record.as_queued().label())),
    );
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

fn efficiency(record: &Record) -> Vec<String> {
    let Some(held) = record.allocated() else {
        return vec![format!(
            "Efficiency not available for jobs in the {} state.",
            record.phase()
        )];
    };
    let (used, elapsed) = (record.tally().cpu_microseconds(), record.elapsed_seconds());
    let core_seconds = elapsed.saturating_mul(held.cpus.into());
    let step_bytes = |step| node_peaks_bytes(step).fold(0, u64::saturating_add);
    let peak_bytes = record
        .steps
        .iter()
        .map(|step| step_bytes(step))
        .max()
        .unwrap_or(0);
    let (sharers, sharer) = match record.job.admitted.resources.memory {
        Some(MemoryRequest::PerCpu(_)) => (held.cpus, "core"),
        _ => (held.nodes, "node"),
    };
    let (given, each) = (
        held.memory.bytes(),
        held.memory.bytes() / u64::from(sharers.max(1)),
    );
    let mut lines = vec![
        format!(
            "CPU Utilized: {}",
            duration::long((used / 1_000_000).cast_signed())
        ),
        format!(
            "CPU Efficiency: {} of {} core-walltime",
            percent(used as f64 / 1e6, core_seconds as f64),
            duration::long(core_seconds)
        ),
        format!("Job Wall-clock time: {}", duration::long(elapsed)),
        format!("Memory Utilized: {}", size(peak_bytes)),
        format!(
            "Memory Efficiency: {} of {} ({}/{sharer})",
            percent(peak_bytes as f64, given as f64),
            size(given),
            size(each)
        ),
    ];
    if !record.job.is_ended() {
        lines
            .push("WARNING: Only steps that have ended are counted while the job runs; sstat shows the others.".into());
    }
    lines
}

fn node_peaks_bytes(step: &Step) -> impl Iterator<Item = u64> {
    step.nodes
        .iter()
        .filter_map(|node| Some(node.end.as_ref()?.usage.resident_bytes.total))
}

fn footprint(record: &Record, held: &Totals) -> Footprint {
    // Steps may have run side by side, so their peaks are added.
    let peak_bytes = record
        .steps
        .iter()
        .filter_map(|step| node_peaks_bytes(step).max())
        .fold(0, u64::saturating_add);
    Footprint {
        phase: record.phase(),
        cpus: held.cpus,
        cpu_seconds: record.tally().cpu_microseconds() as f64 / 1e6,
        elapsed_seconds: record.elapsed_seconds(),
        time_limit: record.job.time_limit,
        node_megabytes: held.memory.0 / u64::from(held.nodes.max(1)),
        node_peak_megabytes: peak_bytes.div_ceil(Megabytes(1).bytes()),
    }
}

fn percent(part: f64, whole: f64) -> String {
    format!(
        "{:.2}%",
        if whole > 0.0 {
            100.0 * part / whole
        } else {
            0.0
        }
    )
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
