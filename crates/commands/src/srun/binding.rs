//! What a step asks of binding, as the supervisors take it.

use std::env::var_os;
use std::os::unix::ffi::OsStringExt;

use slalom_console::{Failure, output};
use slalom_model::environment::reports_binding;
use slalom_model::{BindUnit, Job, KeptOption};
use slalom_options::{Given, Origin};
use slalom_protocol::step::binding::{CpuBind, CpuKind, GpuBind, GpuKind, Request};

use super::options::Options;

const USAGE: &str = "it takes none, threads, cores, sockets, ldoms, rank, rank_ldom, map_cpu:LIST, mask_cpu:LIST, \
                     map_ldom:LIST or mask_ldom:LIST, after quiet or verbose";

/// `SLURM_CPU_BIND=verbose` stays in force beside a kind that is typed.
pub fn cpu_bind(srun: &mut Options, given: &Given) -> Result<(), Failure> {
    if given.raw() == "help" {
        output::line(format_args!("--cpu-bind: {USAGE}"));
        return Err(Failure::silent(0));
    }
    if matches!(given.origin, Origin::Variable(_))
        && reports_binding(|name| var_os(name).map(OsStringExt::into_vec))
    {
        return Ok(());
    }
    let CpuBind { kind, is_verbose } = given.text().parse().map_err(|cause| {
        let last = format!(
            "{}: fatal: Failed to parse --cpu-bind= values.",
            output::name()
        );
        Failure::error(cause).then(last).hint(given.locate(USAGE))
    })?;
    let earlier = &mut srun.cpu_bind;
    *earlier = CpuBind {
        kind: kind.or(earlier.kind.take()),
        is_verbose: is_verbose.or(earlier.is_verbose),
    };
    Ok(())
}

/// What srun leaves open is as the job has it. Every note was checked when it was given.
pub fn request(options: &Options, job: &Job) -> Request {
    let kept = |option| options.request.spec.kept(option).or(job.spec.kept(option));
    let from_tres = kept(KeptOption::TresBind)
        .into_iter()
        .flat_map(|text| text.split('+'));
    let mut from_tres = from_tres.filter_map(|part| {
        part.strip_prefix("gres/gpu:")
            .or(part.strip_prefix("gres/shard:"))
    });
    let mut cpus = options.cpu_bind.clone();
    if options.is_launcher() {
        // It binds the ranks that it starts.
        cpus.kind = Some(CpuKind::Unit(BindUnit::None));
    }
    let mut gpus: GpuBind = kept(KeptOption::GpuBind)
        .or(from_tres.next())
        .and_then(|text| text.parse().ok())
        .unwrap_or_default();
    if options.is_interactive {
        // Like a batch script, it sees all that the job has on the node.
        gpus.kind = Some(GpuKind::All);
    }
    Request {
        cpus,
        memory: kept(KeptOption::MemoryBind).and_then(|text| text.parse().ok()),
        gpus,
        frequency: kept(KeptOption::CpuFrequency).and_then(|text| text.parse().ok()),
        is_hinted: kept(KeptOption::Hint).is_some(),
    }
}
