//! Options for GPUs, other generic resources, and licenses.

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Fault, GPU, GresRequest, KeptOption, LicenseCount, SyntaxError};
use slalom_protocol::calls;

use super::shared_row::{SharedRow, kept, prefixed, valued};
use super::values::{scaled, set_count};
use crate::request::Command::Srun;
use crate::request::Request;
use crate::{Given, set};

const INVALID_TRES: Fault = Fault::from_text("Invalid Trackable RESource (TRES) specification");
/// The kinds of TRES that `--tres-per-task` cannot count.
const NOT_FOR_TASKS: [&str; 8] = [
    "bb", "billing", "energy", "fs", "mem", "node", "pages", "vmem",
];

#[rustfmt::skip]
pub fn rows() -> Vec<SharedRow> {
    vec![
        valued("gres", "NAME[:TYPE][:COUNT]", "generic resources on each node, as in gpu:a100:2",
            gres)
            .variables(prefixed!("GRES")),
        valued("gpus", "[TYPE:]COUNT", "GPUs for the whole job", gpus_per_job)
            .short('G').variables(prefixed!("GPUS")),
        kept(KeptOption::GpusPerNode, "[TYPE:]COUNT", "GPUs on each node", gpus_per_node)
            .variables(prefixed!("GPUS_PER_NODE")),
        valued("gpus-per-socket", "[TYPE:]COUNT", "GPUs for each socket", gpus_per_socket)
            .variables(prefixed!("GPUS_PER_SOCKET")),
        valued("gpus-per-task", "[TYPE:]COUNT", "GPUs for each task", gpus_per_task)
            .variables(prefixed!("GPUS_PER_TASK")),
        valued("tres-per-task", "LIST", "for each task, as in cpu=4,gres/gpu=1", tres_per_task)
            .variables(prefixed!("TRES_PER_TASK")),
        valued("cpus-per-gpu", "COUNT", "CPUs for each GPU",
            |request, given| set_count(&mut request.resources.cpus_per_gpu, given))
            .variables(prefixed!("CPUS_PER_GPU")),
        valued("ntasks-per-gpu", "COUNT", "tasks for each GPU",
            |request, given| set_count(&mut request.resources.tasks_per_gpu, given))
            .aliases(&["ntasks-per-tres"]).read_by(Srun, &["SLURM_NTASKS_PER_GPU"]),
        valued("licenses", "NAME[:COUNT],...", "licenses to hold; with |, any one of them", licenses)
            .short('L'),
    ]
}

/// The resources of a list, without those of count zero, which templates write to mean none.
fn wanted(
    request: &mut Request,
    given: &Given,
    list: Result<Vec<GresRequest>, SyntaxError>,
) -> Vec<GresRequest> {
    let list = request
        .or_reject(given, Fault::INVALID_GRES, list)
        .unwrap_or_default();
    list.into_iter().filter(|gres| gres.count > 0).collect()
}

fn gpus(request: &mut Request, given: &Given) -> Vec<GresRequest> {
    wanted(request, given, GresRequest::parse_gpus(&given.text()))
}

fn gpus_per_job(request: &mut Request, given: &Given) -> Result<(), Failure> {
    request.resources.gres_per_job = gpus(request, given);
    Ok(())
}

/// Whether it or `--gres` counts is decided after the last option.
fn gpus_per_node(request: &mut Request, given: &Given) -> Result<(), Failure> {
    request.gpus_per_node = gpus(request, given);
    Ok(())
}

fn gpus_per_socket(request: &mut Request, given: &Given) -> Result<(), Failure> {
    request.resources.gres_per_socket = gpus(request, given);
    Ok(())
}

/// Other resources from `--tres-per-task` stay.
fn gpus_per_task(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let gpus = gpus(request, given);
    let per_task = &mut request.resources.gres_per_task;
    per_task.retain(|gres| gres.name != GPU);
    per_task.extend(gpus);
    Ok(())
}

fn licenses(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let typed = given.text();
    let is_choice = typed.contains('|');
    let list = if is_choice {
        LicenseCount::parse_choices(&typed)
    } else {
        LicenseCount::parse_list(&typed)
    };
    let mut licenses = request
        .or_reject(given, Fault::INVALID_LICENSE, list)
        .unwrap_or_default();
    request.resources.license_choices = is_choice.then(|| licenses.clone());
    if is_choice {
        licenses.truncate(1);
    }
    set(&mut request.resources.licenses, licenses)
}

fn gres(request: &mut Request, given: &Given) -> Result<(), Failure> {
    if given.raw() == "help" || given.raw() == "list" {
        print_gres_types()?;
        return Err(Failure::silent(0));
    }
    request.resources.gres_per_node =
        wanted(request, given, GresRequest::parse_list(&given.text()));
    request.without_gres = request.resources.gres_per_node.is_empty() && !given.raw().is_empty();
    Ok(())
}

fn print_gres_types() -> Result<(), Failure> {
    let settings = connect::client()?.call(calls::settings())?;
    output::line("Valid gres options are:");
    for (key, types) in &settings {
        if key == "GresTypes" && types != "(null)" {
            for name in types.split(',') {
                output::line(format_args!("{name}[[:type]:count]"));
            }
        }
    }
    Ok(())
}

fn tres_per_task(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let mut generic = Vec::new();
    request.licenses_per_task.clear();
    for item in given.list() {
        let (name, count) = item.split_once(['=', ':']).unwrap_or((&item, ""));
        let (kind, _) = name.split_once('/').unwrap_or((name, ""));
        if kind == "cpu" {
            let cpus = scaled(count)
                .ok_or_else(|| Failure::fatal(format_args!("Invalid --tres-per-task={item}")))?;
            request.resources.cpus_per_task = Some(cpus);
        } else if kind == "gres" {
            generic.push(item.parse());
        } else if NOT_FOR_TASKS.contains(&kind) {
            return Err(Failure::fatal(format_args!(
                "Invalid TRES for --tres-per-task: {kind}"
            )));
        } else {
            let license = match item.strip_prefix("license/") {
                Some(license) => license.parse::<LicenseCount>(),
                None => Err(SyntaxError::not(
                    &item,
                    "cpu=COUNT, gres/NAME=COUNT or license/NAME=COUNT",
                )),
            };
            let license = request.or_reject(given, INVALID_TRES, license);
            request.licenses_per_task.extend(license);
        }
    }
    let generic = wanted(request, given, generic.into_iter().collect());
    request
        .resources
        .gres_per_task
        .retain(|earlier| generic.iter().all(|gres| gres.name != earlier.name));
    request.resources.gres_per_task.extend(generic);
    Ok(())
}
