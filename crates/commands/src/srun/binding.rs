//! Collects the options that bind tasks to CPUs, memory and GPUs. The supervisors do the binding.

use std::env::var_os;
use std::os::unix::ffi::OsStringExt;

use slalom_console::{Failure, output};
use slalom_model::environment::reports_binding;
use slalom_model::{BindUnit, KeptOption};
use slalom_options::{Given, Origin};
use slalom_protocol::step::binding::{CpuBind, CpuKind, GpuBind, GpuKind, Request};

use super::launch::Part;
use super::options::Options;

const CPU_BIND_USAGE: &str = "it takes none, threads, cores, sockets, ldoms, rank, rank_ldom, \
                              map_cpu:LIST, mask_cpu:LIST, map_ldom:LIST or mask_ldom:LIST, after \
                              quiet or verbose";

/// Applies `--cpu-bind`. What it leaves open stays as it was, so `SLURM_CPU_BIND=verbose` still
/// holds beside a kind that is typed.
pub fn cpu_bind(options: &mut Options, given: &Given) -> Result<(), Failure> {
    if given.raw() == "help" {
        output::line(format_args!("--cpu-bind: {CPU_BIND_USAGE}"));
        return Err(Failure::silent(0));
    }
    // An enclosing step sets SLURM_CPU_BIND to report its own binding, which is no request.
    if matches!(given.origin, Origin::Variable(_))
        && reports_binding(|name| var_os(name).map(OsStringExt::into_vec))
    {
        return Ok(());
    }
    let CpuBind { kind, is_verbose } = given.text().parse().map_err(|cause| {
        let command = output::name();
        let last_line = format!("{command}: fatal: Failed to parse --cpu-bind= values.");
        Failure::error(cause)
            .then(last_line)
            .hint(given.locate(CPU_BIND_USAGE))
    })?;
    if kind.is_some() {
        options.cpu_bind.kind = kind;
    }
    if is_verbose.is_some() {
        options.cpu_bind.is_verbose = is_verbose;
    }
    Ok(())
}

/// What srun's options leave open is as the job has it. The texts were all checked when they were
/// given, so they parse.
pub fn request(part: &Part) -> Request {
    let options = &part.setup.options;
    let mut cpus = options.cpu_bind.clone();
    if options.is_launcher() {
        // A launcher itself binds the ranks that it starts.
        cpus.kind = Some(CpuKind::Unit(BindUnit::None));
    }

    let mut gpus = gpu_binding(part).unwrap_or_default();
    if options.is_interactive {
        // Like a batch script, the shell sees all the GPUs that the job has on the node.
        gpus.kind = Some(GpuKind::All);
    }
    Request {
        cpus,
        memory: part
            .kept(KeptOption::MemoryBind)
            .and_then(|text| text.parse().ok()),
        gpus,
        frequency: part
            .kept(KeptOption::CpuFrequency)
            .and_then(|text| text.parse().ok()),
        is_hinted: part.kept(KeptOption::Hint).is_some(),
        shape_unit: shape_unit(part),
    }
}

/// The binding that srun's own `-B` or `--ntasks-per-socket` implies. Those of the job around it
/// imply none.
fn shape_unit(part: &Part) -> Option<BindUnit> {
    let request = &part.setup.options.request;
    let has_shape = request.was_typed("extra-node-info");
    if has_shape && request.resources.cores_per_socket.is_some() {
        Some(BindUnit::Cores)
    } else if has_shape || request.was_typed("ntasks-per-socket") {
        Some(BindUnit::Sockets)
    } else {
        None
    }
}

/// From `--gpu-bind`, or else from the first item of `--tres-bind` that is for GPUs or shards.
fn gpu_binding(part: &Part) -> Option<GpuBind> {
    if let Some(text) = part.kept(KeptOption::GpuBind) {
        return text.parse().ok();
    }
    let text = part
        .kept(KeptOption::TresBind)?
        .split('+')
        .find_map(|item| {
            item.strip_prefix("gres/gpu:")
                .or(item.strip_prefix("gres/shard:"))
        })?;
    text.parse().ok()
}
