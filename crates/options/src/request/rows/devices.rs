//! Options for GPUs, other generic resources, and licenses.

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Fault, GPU, GresRequest, LicenseCount, SyntaxError};
use slalom_protocol::calls;

use super::{Request, count, scaled, set};
use crate::{Given, Row, valued};

pub fn rows() -> Vec<Row<Request>> {
    type R = Request;
    vec![
        valued(
            "gres",
            "NAME[:TYPE][:COUNT]",
            "generic resources on each node, as in gpu:a100:2",
            gres,
        ),
        valued(
            "gpus",
            "[TYPE:]COUNT",
            "GPUs for the whole job",
            |job: &mut R, given| {
                job.resources.gres_per_job = gpus(job, given);
                Ok(())
            },
        )
        .short('G'),
        valued(
            "gpus-per-node",
            "[TYPE:]COUNT",
            "GPUs on each node",
            |job, given| {
                job.gpus_per_node = gpus(job, given);
                job.note(given)
            },
        ),
        valued(
            "gpus-per-socket",
            "[TYPE:]COUNT",
            "GPUs for each socket",
            |job, given| {
                job.resources.gres_per_socket = gpus(job, given);
                Ok(())
            },
        ),
        valued(
            "gpus-per-task",
            "[TYPE:]COUNT",
            "GPUs for each task",
            |job, given| {
                let gpus = gpus(job, given);
                job.resources.gres_per_task.retain(|gres| gres.name != GPU);
                job.resources.gres_per_task.extend(gpus);
                Ok(())
            },
        ),
        valued(
            "tres-per-task",
            "LIST",
            "for each task, as in cpu=4,gres/gpu=1",
            tres_per_task,
        ),
        valued(
            "cpus-per-gpu",
            "COUNT",
            "CPUs for each GPU",
            |job, given| set(&mut job.resources.cpus_per_gpu, count(given)?),
        ),
        valued(
            "ntasks-per-gpu",
            "COUNT",
            "tasks for each GPU",
            |job: &mut R, given| set(&mut job.resources.tasks_per_gpu, count(given)?),
        )
        .aliases(&["ntasks-per-tres"]),
        valued(
            "licenses",
            "NAME[:COUNT],...",
            "licenses to hold while the job runs",
            |job: &mut R, given| {
                let licenses = job.or_reject(
                    given,
                    Fault::INVALID_LICENSE,
                    LicenseCount::parse_list(&given.text()),
                );
                set(&mut job.resources.licenses, licenses.unwrap_or_default())
            },
        )
        .short('L'),
    ]
}

/// Templates ask for zero of a resource to mean none.
fn wanted(
    job: &mut Request,
    given: &Given,
    list: Result<Vec<GresRequest>, SyntaxError>,
) -> Vec<GresRequest> {
    let list = job
        .or_reject(given, Fault::INVALID_GRES, list)
        .unwrap_or_default();
    list.into_iter().filter(|gres| gres.count > 0).collect()
}

fn gpus(job: &mut Request, given: &Given) -> Vec<GresRequest> {
    wanted(job, given, GresRequest::parse_gpus(&given.text()))
}

fn gres(job: &mut Request, given: &Given) -> Result<(), Failure> {
    if given.raw() == "help" || given.raw() == "list" {
        return Err(list_kinds()?);
    }
    job.resources.gres_per_node = wanted(job, given, GresRequest::parse_list(&given.text()));
    job.without_gres = job.resources.gres_per_node.is_empty() && !given.raw().is_empty();
    Ok(())
}

fn list_kinds() -> Result<Failure, Failure> {
    let settings = connect::client()?.call(calls::settings())?;
    output::line("Valid gres options are:");
    let lists = settings
        .iter()
        .filter(|(key, value)| key == "GresTypes" && value != "(null)");
    lists
        .flat_map(|(_, kinds)| kinds.split(','))
        .for_each(|kind| output::line(format_args!("{kind}[[:type]:count]")));
    Ok(Failure::silent(0))
}

fn tres_per_task(job: &mut Request, given: &Given) -> Result<(), Failure> {
    let mut generic = Vec::new();
    for item in given.list() {
        match item
            .strip_prefix("cpu")
            .and_then(|rest| rest.strip_prefix(['=', ':']))
            .and_then(scaled)
        {
            Some(cpus) => job.resources.cpus_per_task = Some(cpus),
            None if item.starts_with("gres") => generic.push(item.parse()),
            None => generic.push(Err(SyntaxError::not(
                &item,
                "cpu=COUNT or gres/NAME[:TYPE]=COUNT",
            ))),
        }
    }
    let generic = wanted(job, given, generic.into_iter().collect());
    job.resources
        .gres_per_task
        .retain(|earlier| generic.iter().all(|gres| gres.name != earlier.name));
    job.resources.gres_per_task.extend(generic);
    Ok(())
}
