//! Options for how tasks are laid over nodes, cores, memory and GPUs.

use slalom_console::{Failure, output};
use slalom_model::{CpuDistribution, Distribution, KeptOption};
use slalom_protocol::step::binding::{GpuBind, MemoryBind};
use slalom_protocol::step::frequency::Frequency;

use super::shared_row::{SharedRow, kept, prefixed, valued};
use super::values::{BAD_VALUE_STATUS, invalid, invalid_with_value, not_numeric, parsed, scaled};
use crate::request::Command::{Salloc, Sbatch, Srun};
use crate::request::Request;
use crate::{Given, set};

const HINTS: &[&str] = &[
    "compute_bound",
    "memory_bound",
    "multithread",
    "nomultithread",
];
const GRES_FLAGS: &[&str] = &[
    "allow-task-sharing",
    "disable-binding",
    "enforce-binding",
    "multiple-tasks-per-sharing",
    "one-task-per-sharing",
];

#[rustfmt::skip]
pub fn rows() -> Vec<SharedRow> {
    vec![
        kept(KeptOption::Distribution, "NODES[:SOCKETS[:CORES]]",
            "block, cyclic, plane=SIZE or arbitrary", distribution)
            .short('m').and_later_components()
            .read_by(Sbatch, &["SBATCH_DISTRIBUTION"]).read_by(Srun, &["SLURM_DISTRIBUTION"]),
        kept(KeptOption::Hint, "KIND", "compute_bound, memory_bound or [no]multithread", hint)
            .read_by(Sbatch, &["SLURM_HINT", "SBATCH_HINT"])
            .read_by(Salloc, &["SLURM_HINT", "SALLOC_HINT"])
            .read_by(Srun, &["SLURM_HINT"]),
        kept(KeptOption::MemoryBind, "KIND", "none, local, rank, map_mem:LIST or mask_mem:LIST",
            memory)
            .aliases(&["mem_bind"]).variables(prefixed!("MEM_BIND")),
        valued("cpu-freq", "MIN[-MAX][:GOVERNOR]", "the CPU frequency for steps", frequency)
            .read_by(Srun, &["SLURM_CPU_FREQ_REQ"]),
        kept(KeptOption::GpuBind, "KIND", "closest, none, single:N, per_task:N, map_gpu:LIST, ...",
            |_, given| check_device_binding(given, &given.text()))
            .variables(prefixed!("GPU_BIND")),
        kept(KeptOption::TresBind, "gres/NAME:KIND", "--gpu-bind for any generic resource",
            tres_binding)
            .variables(prefixed!("TRES_BIND")),
        kept(KeptOption::GresFlags, "FLAGS", "enforce-binding, disable-binding, ...", gres_flags)
            .variables(prefixed!("GRES_FLAGS")),
        valued("switches", "COUNT[@WAIT]", "the most network switches to span", switches)
            .variables(prefixed!("REQ_SWITCH")),
    ]
}

fn is_one_of(words: &[&str], text: &str) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

const DISTRIBUTION_FORM: &str =
    "write block, cyclic, arbitrary or plane=SIZE, then :block, :cyclic or :fcyclic";

pub fn plane(given: &Given, size: &str) -> Result<Distribution, Failure> {
    scaled(size).map(Distribution::Plane).ok_or_else(|| {
        Failure::error("Invalid plane size or size not specified")
            .then_error("Invalid --distribution specification")
            .hint(given.locate(DISTRIBUTION_FORM))
            .status(BAD_VALUE_STATUS)
    })
}

/// `NODES[:SOCKETS[:CORES]][,Pack|NoPack]`.
fn distribution(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let typed = given.text().to_ascii_lowercase();
    let layouts: Vec<_> = typed
        .split(',')
        .filter(|part| !matches!(*part, "pack" | "nopack"))
        .collect();
    let levels: Vec<_> = layouts.first().unwrap_or(&"*").split(':').collect();
    let lower_are_known = levels[1..]
        .iter()
        .all(|level| matches!(*level, "*" | "block" | "cyclic" | "fcyclic"));
    if layouts.len() > 1 || levels.len() > 3 || !lower_are_known {
        return Err(invalid(given, DISTRIBUTION_FORM));
    }
    let dealing = |level: usize, default| match *levels.get(level)? {
        "block" => Some(CpuDistribution::Block),
        "cyclic" => Some(CpuDistribution::Cyclic),
        "fcyclic" => Some(CpuDistribution::FullCyclic),
        _ => default,
    };
    request.resources.over_sockets = dealing(1, Some(CpuDistribution::Cyclic));
    request.resources.over_cores = dealing(2, request.resources.over_sockets);
    request.resources.packs_nodes = typed
        .rsplit(',')
        .find(|part| part.ends_with("pack"))
        .map(|part| part == "pack");
    request.lacks_plane_size = levels[0] == "plane";
    request.resources.distribution = match levels[0] {
        "unknown" | "plane" => None,
        "block" | "*" => Some(Distribution::Block),
        "cyclic" => Some(Distribution::Cyclic),
        "arbitrary" | "hostfile" => Some(Distribution::Arbitrary),
        other => match other.strip_prefix("plane=") {
            Some(size) => Some(plane(given, size)?),
            None => return Err(invalid(given, DISTRIBUTION_FORM)),
        },
    };
    Ok(())
}

fn hint(_: &mut Request, given: &Given) -> Result<(), Failure> {
    let choices = HINTS.join(", ");
    if given.raw() == "help" {
        output::line(format_args!("--hint takes one of: {choices}"));
        return Err(Failure::silent(0));
    }
    for word in given.list() {
        if !is_one_of(HINTS, &word) {
            let line = format!("unrecognized --hint argument \"{word}\", see --hint=help");
            let hint = given.locate(format_args!("it takes one of: {choices}"));
            return Err(Failure::error(line).hint(hint));
        }
    }
    Ok(())
}

fn memory(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let usage = "it takes none, local, rank, map_mem:LIST or mask_mem:LIST, after any of prefer, quiet and verbose";
    if given.raw() == "help" {
        output::line(format_args!("--mem-bind: {usage}"));
        return Err(Failure::silent(0));
    }
    given.text().parse::<MemoryBind>().map_err(|cause| {
        Failure::error(cause)
            .hint(given.locate(usage))
            .status(BAD_VALUE_STATUS)
    })?;
    if given
        .list()
        .iter()
        .any(|word| word.eq_ignore_ascii_case("sort"))
    {
        request
            .hints
            .push(given.locate("sort has no effect: it was for Xeon Phi nodes"));
    }
    Ok(())
}

/// The job keeps the value in the spelling that SLURM_CPU_FREQ_REQ has, and not as typed.
fn frequency(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let frequency: Frequency = given.text().parse().map_err(|cause| {
        Failure::error("Invalid --cpu-freq argument")
            .hint(given.locate(cause))
            .status(BAD_VALUE_STATUS)
    })?;
    request
        .spec
        .keep(KeptOption::CpuFrequency, Some(frequency.to_string()));
    Ok(())
}

fn check_device_binding(given: &Given, binding: &str) -> Result<(), Failure> {
    if binding.parse::<GpuBind>().is_ok() {
        return Ok(());
    }
    let usage =
        "it takes closest, none, single:COUNT, per_task:COUNT, map_gpu:LIST or mask_gpu:LIST";
    let mut failure = Failure::silent(BAD_VALUE_STATUS).hint(given.locate(usage));
    if let Some((item, character)) = stray_character(binding) {
        failure = failure.then_error(format_args!(
            "Failed to validate {item}, offending character is {character}"
        ));
    }
    Err(failure.then_error(format_args!("Invalid --{} argument: {binding}", given.long)))
}

/// The first item of a map or a mask that is no number, with the character that spoils it.
fn stray_character(binding: &str) -> Option<(&str, char)> {
    let (kind, list) = binding.split_once(':')?;
    let is_mask = kind.contains("mask");
    if !is_mask && !kind.contains("map") {
        return None;
    }
    list.split(',').find_map(|item| {
        let digits = item.trim_start_matches("0x");
        let radix = if is_mask || digits != item { 16 } else { 10 };
        let stray = digits
            .chars()
            .find(|next| !next.is_digit(radix) && *next != '*')?;
        Some((item, stray))
    })
}

fn tres_binding(request: &mut Request, given: &Given) -> Result<(), Failure> {
    for part in given.text().split('+') {
        let binding = part
            .strip_prefix("gres/")
            .and_then(|rest| rest.split_once(':'));
        let (name, binding) = binding
            .ok_or_else(|| invalid(given, "write gres/NAME:KIND, as in gres/gpu:closest"))?;
        check_device_binding(given, binding)?;
        if !matches!(name, "gpu" | "shard") {
            request
                .hints
                .push(given.locate(format_args!("every task sees all of its step's {name}")));
        }
    }
    Ok(())
}

/// Tasks can always open each other's devices, since cgroups confine whole steps.
fn gres_flags(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let flags = given.list();
    if let Some(flag) = flags.iter().find(|flag| !is_one_of(GRES_FLAGS, flag)) {
        return Err(invalid_with_value(
            given,
            format_args!("{flag:?} is not one of: {}", GRES_FLAGS.join(", ")),
        ));
    }
    let has = |name: &str| flags.iter().any(|flag| flag.eq_ignore_ascii_case(name));
    let choice = |on, off| match (has(on), has(off)) {
        (true, true) => Err(Failure::error(format_args!(
            "Invalid --gres-flags combo: {off} and {on} are mutually exclusive."
        ))
        .status(BAD_VALUE_STATUS)),
        (is_on, is_off) => Ok((is_on || is_off).then_some(is_on)),
    };
    request.resources.cpus_near_gpus = choice("enforce-binding", "disable-binding")?;
    request.resources.one_task_per_gpu =
        choice("one-task-per-sharing", "multiple-tasks-per-sharing")?;
    Ok(())
}

fn switches(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let typed = given.text();
    let count = typed.split('@').next().unwrap_or_default();
    if scaled(count).is_none() {
        return Err(not_numeric(given));
    }
    set(&mut request.resources.switches, Some(parsed(given)?))
}
