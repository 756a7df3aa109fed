//! sstat: shows what running steps have used so far.
//!
//! For each job named, `report_job` asks the controller for its steps, has each chosen step
//! measured on its nodes, and prints the result with sacct's records and fields. `fields.rs` says
//! which fields there are.

mod fields;

use std::collections::HashSet;
use std::ffi::OsString;

use slalom_client::{Client, connect};
use slalom_console::{Failure, output};
use slalom_model::{Fault, JobFilter, JobRef, Shared, SizeStyle, Step, StepId};
use slalom_options::{Given, Operands, Table, flag, set, standard, valued};
use slalom_protocol::calls;
use slalom_render::columns::{self, Layout};
use slalom_render::job::ListingContext;
use slalom_render::page::Page;

use crate::sacct::columns::Field;
use crate::sacct::job_list;
use crate::sacct::record::{Record, View, steps_of};

#[derive(Default)]
pub struct Options {
    jobs: Vec<JobRef>,
    all_steps: bool,
    formats: Vec<String>,
    /// `--pidformat`: a line for each node of a step.
    by_node: bool,
    layout: Layout,
    sizes: SizeStyle,
    list_fields: bool,
    verbose: bool,
}

impl AsMut<Layout> for Options {
    fn as_mut(&mut self) -> &mut Layout {
        &mut self.layout
    }
}

pub fn table() -> Table<Options> {
    let rows = [
        valued(
            "jobs",
            "JOB[.STEP],...",
            "the steps; a job alone means its lowest step",
            |options: &mut Options, given| {
                options.jobs.extend(job_list(&given.text())?);
                Ok(())
            },
        )
        .short('j'),
        flag(
            "allsteps",
            "a job alone means all its steps",
            |options: &mut Options, _| set(&mut options.all_steps, true),
        )
        .short('a'),
        valued(
            "format",
            "FIELDS",
            "the columns, each as NAME or NAME%WIDTH",
            add_format,
        )
        .short('o'),
        valued("fields", "FIELDS", "the same", add_format),
        flag(
            "helpformat",
            "list the fields",
            |options: &mut Options, _| set(&mut options.list_fields, true),
        )
        .short('e'),
        flag(
            "pidformat",
            "each node's process ids",
            |options: &mut Options, _| {
                options.formats.push(fields::PID_FORMAT.to_owned());
                set(&mut options.by_node, true)
            },
        )
        .short('i'),
        flag("noconvert", "sizes in bytes", |options: &mut Options, _| {
            set(&mut options.sizes, SizeStyle::Unconverted)
        }),
        flag(
            "verbose",
            "name each step as it is measured",
            |options: &mut Options, _| set(&mut options.verbose, true),
        )
        .short('v'),
    ];
    Table {
        usage: "[OPTIONS] -j JOB[.STEP],...",
        summary: "Shows the memory, processor time and traffic of running steps. sacct has \
                  those that have ended.",
        examples: &["sstat -a -j 12 -o JobID,MaxRSS,AveCPU"],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: rows
            .into_iter()
            .chain(columns::options())
            .chain(standard(true))
            .collect(),
    }
}

fn add_format(options: &mut Options, given: &Given) -> Result<(), Failure> {
    options.formats.push(given.text());
    Ok(())
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (mut options, operands) = table().parse(arguments)?;
    if options.list_fields {
        columns::list(&fields::all());
        return Ok(0);
    }
    for operand in operands {
        options.jobs.extend(job_list(&operand.to_string_lossy())?);
    }
    if options.jobs.is_empty() {
        return Err(Failure::error("You didn't give me any jobs to stat."));
    }
    let format = if options.formats.is_empty() {
        fields::DEFAULT_FORMAT.to_owned()
    } else {
        options.formats.join(",")
    };
    let columns = columns::choose(&fields::all(), &format)?;
    let client = connect::client()?;
    options.layout.header(&columns, &mut Page::default());
    let mut status = 0;
    let mut seen = HashSet::new();
    for name in options
        .jobs
        .iter()
        .filter(|name| seen.insert(name.to_string()))
    {
        if let Err(failure) = report_job(&client, &options, &columns, name) {
            status = status.max(failure.report());
        }
    }
    Ok(status)
}

/// Prints the lines of one job or step. As in Slurm, one that is not running draws an error
/// message, but leaves the exit status at 0.
fn report_job(
    client: &Client,
    options: &Options,
    columns: &[Field],
    name: &JobRef,
) -> Result<(), Failure> {
    let filter = JobFilter::of(JobRef {
        step: None,
        ..name.clone()
    });
    let listing = client.call(calls::jobs(filter, true))?;
    let view = View::new(ListingContext {
        sizes: options.sizes,
        ..ListingContext::new(listing.about)
    });
    let mut found_step = false;
    for job in &listing.jobs {
        let steps = steps_of(job, &listing.steps);
        for step in choose_steps(steps, name.step, options.all_steps) {
            let record = Record::of_job(&view, job, &[]).of_step(step);
            found_step |= report_step(client, options, columns, record, step)?;
        }
    }
    if found_step {
        return Ok(());
    }

    let message = if listing.jobs.is_empty() {
        format!("couldn't get steps for JobId={}", name.job)
    } else if name.step.is_some() {
        format!("StepId={name} not found running.")
    } else {
        format!("No steps running for JobId={name}")
    };
    Err(Failure::error(message)
        .hint(format_args!("`sacct -j {name}` shows what has ended"))
        .status(0))
}

/// False if the step has ended since it was listed.
fn report_step(
    client: &Client,
    options: &Options,
    columns: &[Field],
    record: Record,
    step: &Step,
) -> Result<bool, Failure> {
    if options.verbose {
        output::say(format_args!("measuring step {}", step.key));
    }
    let measurements = match client.call(calls::measure(step.key)) {
        Ok(measurements) => measurements,
        Err(refusal) if refusal.fault == Fault::INVALID_JOB => return Ok(false),
        Err(refusal) => {
            let doing = format!("problem getting step {}", step.key);
            return Err(Failure::refused(doing, &refusal));
        }
    };
    let nodes_per_line = if options.by_node { 1 } else { usize::MAX };
    for measured in measurements.chunks(nodes_per_line) {
        let record = Record { measured, ..record };
        output::print(options.layout.row(columns, |value| value(&record)));
    }
    Ok(true)
}

/// The running steps to measure. With no step named and no `--allsteps`, that is the lowest
/// numbered one or, in a job that has none, its batch script.
fn choose_steps(steps: &[Shared<Step>], named: Option<StepId>, all: bool) -> Vec<&Shared<Step>> {
    let running = steps.iter().filter(|step| step.outcome.is_none());
    match named {
        Some(id) => running.filter(|step| step.key.step == id).collect(),
        None if all => running.collect(),
        None => running
            .min_by_key(|step| step.key.step == StepId::Batch)
            .into_iter()
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_options_and_fields_are_slurms() {
        slalom_test_data::assert_has_every_option("sstat", &table());
        let mut recorded = slalom_test_data::recorded_fields("sstat");
        recorded.sort_by_key(|name| name.to_lowercase());
        assert_eq!(
            Vec::from_iter(fields::all().iter().map(|field| field.name)),
            recorded
        );
        assert!(columns::choose(&fields::all(), fields::DEFAULT_FORMAT).is_ok());
    }
}
