//! `sbcast`: copies a file to a job's nodes.

mod libraries;
mod receiver;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use slalom_client::Client;
use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Fault, Job, JobFilter, JobRef, Shared, hostlist};
use slalom_options::Takes::{Nothing, Optional, Required};
use slalom_options::{Operands, Table, advisory, flag, optional, refused, set, standard, valued};
use slalom_protocol::calls;

pub use self::libraries::Libraries;
pub use self::receiver::{Delivery, RECEIVER, receive};
use crate::srun::broadcast::Broadcast;

pub const NO_COMPRESSION: &str = "files are sent as they are";

#[derive(Default)]
pub struct Options {
    force: bool,
    preserve: bool,
    verbose: bool,
    job: Option<JobRef>,
    nodes: Vec<String>,
    libraries: Libraries,
    timeout_seconds: Option<u32>,
}

pub fn table() -> Table<Options> {
    type O = Options;
    let mut rows = vec![
        flag("force", "replace a file that is there", |own: &mut O, _| {
            set(&mut own.force, true)
        })
        .short('f')
        .variables(&["SBCAST_FORCE"]),
        flag("preserve", "keep the file's times", |own: &mut O, _| {
            set(&mut own.preserve, true)
        })
        .short('p')
        .variables(&["SBCAST_PRESERVE"]),
        valued(
            "jobid",
            "JOB[.STEP]",
            "copy to the nodes of this job or step",
            |own: &mut O, given| set(&mut own.job, Some(given.parse()?)),
        )
        .short('j')
        .variables(&["SLURM_JOB_ID"]),
        valued(
            "nodelist",
            "NODES",
            "copy to these of the job's nodes",
            |own: &mut O, given| {
                set(
                    &mut own.nodes,
                    hostlist::expand(&given.text()).map_err(|cause| given.invalid(cause))?,
                )
            },
        )
        .short('w'),
        valued(
            "timeout",
            "SECONDS",
            "give up on a node that has not answered by then",
            |own: &mut O, given| {
                set(
                    &mut own.timeout_seconds,
                    Some(given.parse()?).filter(|seconds| *seconds > 0),
                )
            },
        )
        .short('t')
        .variables(&["SBCAST_TIMEOUT"]),
        flag("verbose", "say what goes where", |own: &mut O, _| {
            set(&mut own.verbose, true)
        })
        .short('v'),
        optional(
            "send-libs",
            "yes|no",
            "also copy its shared libraries, to DEST_libs",
            |own: &mut O, given| own.libraries.send(given),
        )
        .variables(&["SBCAST_SEND_LIBS"]),
        advisory("compress", Optional("TYPE"), NO_COMPRESSION)
            .short('C')
            .variables(&["SBCAST_COMPRESS"]),
        valued(
            "exclude",
            "PATHS",
            "send no library from under these",
            |own: &mut O, given| own.libraries.exclude(given),
        )
        .variables(&["SBCAST_EXCLUDE"]),
        advisory("size", Required("SIZE"), "the file is streamed")
            .short('s')
            .variables(&["SBCAST_SIZE"]),
        advisory(
            "treewidth",
            Required("COUNT"),
            "each node connects to sbcast by itself",
        )
        .short('F')
        .aliases(&["fanout"])
        .variables(&["SBCAST_FANOUT"]),
        refused(
            "no-allocation",
            Nothing,
            "a copy belongs to a job; `srun --no-allocate --bcast` copies a program",
        )
        .short('Z'),
    ];
    rows.extend(standard(true));
    Table {
        usage: "[OPTIONS] SOURCE DEST",
        summary: "Copies a file to each of a job's nodes, where it belongs to the job's owner.",
        examples: &[
            "sbcast input.db /tmp/input.db",
            "sbcast --force --jobid=12 solver /tmp/solver",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (mut options, operands) = table().parse(arguments)?;
    let [source, destination] = &operands[..] else {
        return Err(Failure::bare(format_args!(
            "Need two file names, have {} names",
            operands.len()
        )));
    };
    let wanted = options.job.take().ok_or_else(|| {
        Failure::error("Need a job id to run this command.  Run from within a Slurm job or use the --jobid option.")
    })?;
    let (source, client) = (Path::new(source), connect::client()?);
    let copies = find(&client, &wanted, &options.nodes)?;
    let mut path = client
        .contact()
        .launching
        .broadcast_folder
        .clone()
        .unwrap_or_default()
        .join(destination);
    if destination.as_encoded_bytes().ends_with(b"/") {
        path.push(source.file_name().unwrap_or_default());
    }
    let Options {
        force,
        preserve,
        timeout_seconds,
        ref libraries,
        ..
    } = options;
    for (job, nodes) in copies {
        if options.verbose {
            output::say(format_args!(
                "copying {} to {} for job {}",
                source.display(),
                path.display(),
                job.label()
            ));
        }
        Broadcast {
            source,
            destination: &path,
            libraries,
            ends_with_node: false,
            nodes,
            force,
            preserve,
            timeout_seconds,
        }
        .send(&client, &job)?;
    }
    Ok(0)
}

/// A job, and those of its nodes that get the file. An empty list means all.
type Recipients = (Shared<Job>, Vec<String>);

/// The job, or the running components of a heterogeneous one. A node that several have gets the file once.
fn find(client: &Client, wanted: &JobRef, chosen: &[String]) -> Result<Vec<Recipients>, Failure> {
    let failed = |refusal| {
        Failure::refused(
            format_args!("Slurm JobId={} lookup error", wanted.job),
            &refusal,
        )
    };
    let listing = client
        .call(calls::jobs(
            JobFilter::of(JobRef {
                step: None,
                ..wanted.clone()
            }),
            true,
        ))
        .map_err(failed)?;
    let is_meant = |job: &&Shared<Job>| {
        wanted.tasks.is_some() || job.id == wanted.job || job.components.is_some()
    };
    let first = listing
        .jobs
        .iter()
        .find(is_meant)
        .ok_or_else(|| failed(Fault::INVALID_JOB.into()))?;
    let (mut copies, mut served) = (Vec::<Recipients>::new(), HashSet::new());
    let is_beside = |job: &&Shared<Job>| job.leader() == first.leader() && job.outcome().is_none();
    for job in listing.jobs.iter().filter(is_beside) {
        let steps = listing
            .steps
            .iter()
            .filter(|step| step.key.attempt.job == job.id);
        let in_step = steps
            .filter(|step| Some(step.key.step) == wanted.step)
            .flat_map(|step| &step.nodes);
        let in_job = job
            .allocation()
            .into_iter()
            .flat_map(|allocation| &allocation.nodes)
            .filter(|_| wanted.step.is_none());
        let names = in_job
            .chain(in_step.map(|node| &node.share))
            .map(|share| share.node.clone());
        let nodes: Vec<_> = names
            .filter(|name| {
                (chosen.is_empty() || chosen.contains(name)) && served.insert(name.clone())
            })
            .collect();
        copies.extend((!nodes.is_empty()).then(|| (job.clone(), nodes)));
    }
    match wanted.step {
        Some(id) if copies.is_empty() => Err(failed(
            Fault::INVALID_JOB.because(format!("step {id} is not running")),
        )),
        None if first.components.is_none() || copies.is_empty() => {
            Ok(vec![(first.clone(), chosen.to_vec())])
        }
        _ => match chosen.iter().find(|name| !served.contains(*name)) {
            Some(name) => Err(failed(
                Fault::NODE_CONFIGURATION.because(format!("{name} is not one of its nodes")),
            )),
            None => Ok(copies),
        },
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_option_of_slurms_has_a_row() {
        slalom_test_data::assert_has_every_option("sbcast", &super::table());
    }
}
