//! Options for how tasks are laid over nodes, cores, memory and GPUs.

use slalom_console::{Failure, output};
use slalom_model::{Dealing, Distribution};
use slalom_protocol::step::binding::{GpuBind, MemoryBind};
use slalom_protocol::step::frequency::Frequency;

use super::{Request, invalid, not_numeric, scaled};
use crate::{Given, Row, valued};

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

pub fn rows() -> Vec<Row<Request>> {
    vec![
        valued(
            "distribution",
            "NODES[:SOCKETS[:CORES]]",
            "block, cyclic, plane=SIZE or arbitrary",
            distribution,
        )
        .short('m'),
        valued(
            "hint",
            "KIND",
            "compute_bound, memory_bound or [no]multithread",
            hint,
        ),
        valued(
            "mem-bind",
            "KIND",
            "none, local, rank, map_mem:LIST or mask_mem:LIST",
            memory,
        )
        .aliases(&["mem_bind"]),
        valued(
            "cpu-freq",
            "MIN[-MAX][:GOVERNOR]",
            "the CPU frequency for steps",
            frequency,
        ),
        valued(
            "gpu-bind",
            "KIND",
            "closest, none, single:N, per_task:N, map_gpu:LIST, ...",
            |job, given| {
                check_device_binding(given, &given.text())?;
                job.note(given)
            },
        ),
        valued(
            "tres-bind",
            "gres/NAME:KIND",
            "--gpu-bind for any generic resource",
            tres_binding,
        ),
        valued(
            "gres-flags",
            "FLAGS",
            "enforce-binding, disable-binding, ...",
            gres_flags,
        ),
        valued(
            "switches",
            "COUNT[@WAIT]",
            "the most network switches to span",
            |job, given| {
                let typed = given.text();
                scaled(typed.split('@').next().unwrap_or_default())
                    .ok_or_else(|| not_numeric(given))?;
                job.resources.switches =
                    Some(typed.parse().map_err(|cause| invalid(given, cause))?);
                Ok(())
            },
        ),
    ]
}

fn named(words: &[&'static str], text: &str) -> Option<&'static str> {
    words
        .iter()
        .copied()
        .find(|word| word.eq_ignore_ascii_case(text))
}

const DISTRIBUTION_FORM: &str =
    "write block, cyclic, arbitrary or plane=SIZE, then :block, :cyclic or :fcyclic";

pub fn plane(given: &Given, size: &str) -> Result<Distribution, Failure> {
    scaled(size)
        .map(Distribution::Plane)
        .ok_or_else(|| invalid(given, DISTRIBUTION_FORM))
}

fn distribution(job: &mut Request, given: &Given) -> Result<(), Failure> {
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
    let dealing = |level: usize| match levels.get(level).copied() {
        Some("block") => Some(Dealing::Block),
        Some("cyclic") => Some(Dealing::Cyclic),
        Some("fcyclic") => Some(Dealing::FullCyclic),
        _ => None,
    };
    (job.resources.over_sockets, job.resources.over_cores) = (dealing(1), dealing(2));
    job.resources.packs_nodes = typed
        .rsplit(',')
        .find(|part| part.ends_with("pack"))
        .map(|part| part == "pack");
    job.lacks_plane_size = levels[0] == "plane";
    job.resources.distribution = match levels[0] {
        "*" | "unknown" | "plane" => None,
        "block" => Some(Distribution::Block),
        "cyclic" => Some(Distribution::Cyclic),
        "arbitrary" | "hostfile" => Some(Distribution::Arbitrary),
        other => Some(plane(
            given,
            other.strip_prefix("plane=").unwrap_or_default(),
        )?),
    };
    job.note(given)
}

fn hint(job: &mut Request, given: &Given) -> Result<(), Failure> {
    if given.raw() == "help" {
        output::line(format_args!("--hint takes one of: {}", HINTS.join(", ")));
        return Err(Failure::silent(0));
    }
    match given
        .list()
        .iter()
        .find(|word| named(HINTS, word).is_none())
    {
        Some(word) => Err(Failure::error(format_args!(
            "unrecognized --hint argument \"{word}\", see --hint=help"
        ))
        .hint(given.locate(format_args!("it takes one of: {}", HINTS.join(", "))))),
        None => job.note(given),
    }
}

fn memory(job: &mut Request, given: &Given) -> Result<(), Failure> {
    let usage = "it takes none, local, rank, map_mem:LIST or mask_mem:LIST, after any of prefer, quiet and verbose";
    if given.raw() == "help" {
        output::line(format_args!("--mem-bind: {usage}"));
        return Err(Failure::silent(0));
    }
    given
        .text()
        .parse::<MemoryBind>()
        .map_err(|cause| Failure::error(cause).hint(given.locate(usage)).status(255))?;
    if given
        .list()
        .iter()
        .any(|word| word.eq_ignore_ascii_case("sort"))
    {
        job.hints
            .push(given.locate("sort has no effect: it was for Xeon Phi nodes"));
    }
    job.note(given)
}

fn frequency(job: &mut Request, given: &Given) -> Result<(), Failure> {
    let wrong = |cause| {
        Failure::error("Invalid --cpu-freq argument")
            .hint(given.locate(cause))
            .status(255)
    };
    job.spec.notes.insert(
        given.long.to_owned(),
        given
            .text()
            .parse::<Frequency>()
            .map_err(wrong)?
            .to_string(),
    );
    Ok(())
}

fn check_device_binding(given: &Given, binding: &str) -> Result<(), Failure> {
    let usage =
        "it takes closest, none, single:COUNT, per_task:COUNT, map_gpu:LIST or mask_gpu:LIST";
    let line = format!("Invalid --{} argument: {binding}", given.long);
    binding
        .parse::<GpuBind>()
        .map(drop)
        .map_err(|_| Failure::error(line).hint(given.locate(usage)).status(255))
}

fn tres_binding(job: &mut Request, given: &Given) -> Result<(), Failure> {
    for part in given.text().split('+') {
        let binding = part
            .strip_prefix("gres/")
            .and_then(|rest| rest.split_once(':'));
        let (name, binding) = binding
            .ok_or_else(|| invalid(given, "write gres/NAME:KIND, as in gres/gpu:closest"))?;
        check_device_binding(given, binding)?;
        if !matches!(name, "gpu" | "shard") {
            job.hints
                .push(given.locate(format_args!("every task sees all of its step's {name}")));
        }
    }
    job.note(given)
}

/// Tasks can always open each other's devices, since those are fenced by step.
fn gres_flags(job: &mut Request, given: &Given) -> Result<(), Failure> {
    let flags = given.list();
    if let Some(flag) = flags.iter().find(|flag| named(GRES_FLAGS, flag).is_none()) {
        return Err(invalid(
            given,
            format_args!("{flag:?} is not one of: {}", GRES_FLAGS.join(", ")),
        ));
    }
    let has = |name: &str| flags.iter().any(|flag| flag.eq_ignore_ascii_case(name));
    let choice = |on, off| match (has(on), has(off)) {
        (true, true) => Err(invalid(
            given,
            format_args!("{on} and {off} are mutually exclusive"),
        )),
        (is_on, is_off) => Ok((is_on || is_off).then_some(is_on)),
    };
    job.resources.cpus_near_gpus = choice("enforce-binding", "disable-binding")?;
    job.resources.one_task_per_gpu = choice("one-task-per-sharing", "multiple-tasks-per-sharing")?;
    job.note(given)
}
