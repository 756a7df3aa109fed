//! sstat: what running steps have used so far, in sacct's columns.

use std::ffi::OsString;

use slalom_client::Client;
use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{JobFilter, JobRef, Shared, SizeStyle, Step, StepId};
use slalom_options::{Given, Operands, Table, flag, set, standard, valued};
use slalom_protocol::calls;
use slalom_render::columns::{self, Layout};
use slalom_render::job::Scene;
use slalom_render::page::Page;

use crate::sacct::columns::{Field, text};
use crate::sacct::record::{Record, View, steps_of};
use crate::sacct::{fields, job_list};

const DEFAULT: &str = "JobID,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,\
    MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AveCPUFreq,ReqCPUFreqMin,\
    ReqCPUFreqMax,ReqCPUFreqGov,ConsumedEnergy,MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,\
    MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,\
    TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutAve,\
    TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutMin,TRESUsageOutMinNode,TRESUsageOutMinTask,\
    TRESUsageOutTot";
const PROCESSES: &str = "JobID,Nodelist,Pids";

/// How the names start of the fields that sstat has in common with sacct.
const SHARED: &[&str] = &[
    "AllocTRES",
    "Ave",
    "ConsumedEnergy",
    "Max",
    "MinCPU",
    "NTasks",
    "ReqCPUFreq",
    "SLUID",
    "TRESUsage",
];

const OWN: &[Field] = &[
    text("JobID", -12, |record| record.with_step_id(record.job.id)),
    text("Nodelist", 20, |record| match record.measured {
        [one] => one.node.clone(),
        _ => record.node_list(),
    }),
    text("Pids", 20, |record| {
        record
            .measured
            .iter()
            .flat_map(|node| &node.pids)
            .map(u32::to_string)
            .collect::<Vec<_>>()
            .join(",")
    }),
];

#[derive(Default)]
pub struct Options {
    jobs: Vec<JobRef>,
    all_steps: bool,
    formats: Vec<String>,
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

#[rustfmt::skip]
pub fn table() -> Table<Options> {
    let rows = [
        valued("jobs", "JOB[.STEP],...", "the steps; a job alone means its lowest step",
            |options: &mut Options, given| job_list(&given.text()).map(|jobs| options.jobs.extend(jobs))).short('j'),
        flag("allsteps", "a job alone means all its steps", |options: &mut Options, _| set(&mut options.all_steps, true))
            .short('a'),
        valued("format", "FIELDS", "the columns, each as NAME or NAME%WIDTH", format).short('o'),
        valued("fields", "FIELDS", "the same", format),
        flag("helpformat", "list the fields", |options: &mut Options, _| set(&mut options.list_fields, true)).short('e'),
        flag("pidformat", "each node's process ids", |options: &mut Options, _| set(&mut options.by_node, true))
            .short('i'),
        flag("noconvert", "sizes in bytes", |options: &mut Options, _| set(&mut options.sizes, SizeStyle::Unconverted)),
        flag("verbose", "name each step as it is measured", |options: &mut Options, _| set(&mut options.verbose, true))
            .short('v'),
    ];
    Table {
        usage: "[OPTIONS] -j JOB[.STEP],...",
        summary: "Shows the memory, processor time and traffic of running steps. sacct has those that have ended.",
        examples: &["sstat -a -j 12 -o JobID,MaxRSS,AveCPU"],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: rows.into_iter().chain(columns::options()).chain(standard(true)).collect(),
    }
}

fn format(options: &mut Options, given: &Given) -> Result<(), Failure> {
    options.formats.push(given.text());
    Ok(())
}

fn all_fields() -> Vec<Field> {
    let shared = fields::all()
        .into_iter()
        .filter(|field| SHARED.iter().any(|start| field.name.starts_with(start)));
    let narrower = |field: Field| {
        if field.name.starts_with("AveDisk") {
            Field { width: 12, ..field }
        } else {
            field
        }
    };
    let mut fields: Vec<_> = shared.map(narrower).chain(OWN.iter().copied()).collect();
    fields.sort_by_cached_key(|field| field.name.to_ascii_lowercase());
    fields
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (mut options, operands) = table().parse(arguments)?;
    if options.list_fields {
        columns::list(&all_fields());
        return Ok(0);
    }
    for operand in operands {
        options.jobs.extend(job_list(&operand.to_string_lossy())?);
    }
    if options.jobs.is_empty() {
        return Err(Failure::error("You didn't give me any jobs to stat."));
    }
    options
        .formats
        .extend(options.by_node.then(|| PROCESSES.to_owned()));
    let format = if options.formats.is_empty() {
        DEFAULT.to_owned()
    } else {
        options.formats.join(",")
    };
    let columns = columns::choose(&all_fields(), &format)?;
    let client = connect::client()?;
    options.layout.header(&columns, &mut Page::default());
    let mut status = 0;
    for name in &options.jobs {
        status = status
            .max(report(&client, &options, &columns, name).map_or_else(Failure::report, |()| 0));
    }
    Ok(status)
}

/// As in Slurm, a job or step that is not running is worth a line but is no failure.
fn report(
    client: &Client,
    options: &Options,
    columns: &[Field],
    name: &JobRef,
) -> Result<(), Failure> {
    let listing = client.call(calls::jobs(
        JobFilter::of(JobRef {
            step: None,
            ..name.clone()
        }),
        true,
    ))?;
    let view = View::new(Scene {
        sizes: options.sizes,
        ..Scene::new(listing.about)
    });
    let mut is_found = false;
    for job in &listing.jobs {
        for step in chosen(steps_of(job, &listing.steps), name.step, options.all_steps) {
            is_found = true;
            if options.verbose {
                output::say(format_args!("measuring step {}", step.key));
            }
            let refused = |refusal| {
                Failure::refused(format_args!("problem getting step {}", step.key), &refusal)
            };
            let measured = client.call(calls::measure(step.key)).map_err(refused)?;
            for measured in measured.chunks(if options.by_node { 1 } else { usize::MAX }) {
                let record = Record {
                    measured,
                    ..Record::of_job(&view, job, &[]).of_step(step)
                };
                output::print(options.layout.row(columns, |value| value(&record)));
            }
        }
    }
    let missing = match name.step {
        _ if is_found => return Ok(()),
        _ if listing.jobs.is_empty() => format!("couldn't get steps for job {}", name.job),
        Some(_) => format!("StepId={name} not found running."),
        None => format!("No steps running for job {name}"),
    };
    Err(Failure::error(missing)
        .hint(format_args!("`sacct -j {name}` shows what has ended"))
        .status(0))
}

/// Without a step's name that is the lowest numbered one or, in a job that has none, its batch script.
fn chosen(steps: &[Shared<Step>], named: Option<StepId>, all: bool) -> Vec<&Shared<Step>> {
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
            Vec::from_iter(all_fields().iter().map(|field| field.name)),
            recorded
        );
        assert!(columns::choose(&all_fields(), DEFAULT).is_ok());
    }
}
