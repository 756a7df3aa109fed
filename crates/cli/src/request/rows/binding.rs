//! Options for how tasks are laid over nodes, cores, memory and GPUs. Each is checked, and kept as a note.

use slalom_model::Distribution;

use super::{Request, invalid, not_numeric, scaled};
use crate::failure::Failure;
use crate::options::{Given, Row, valued};
use crate::output;

const HINTS: &[&str] = &["compute_bound", "memory_bound", "multithread", "nomultithread"];
const MEMORY_WORDS: &[&str] = &["none", "no", "rank", "local", "sort", "prefer", "p", "quiet", "q", "verbose", "v"];
const GRES_FLAGS: &[&str] =
    &["allow-task-sharing", "disable-binding", "enforce-binding", "multiple-tasks-per-sharing", "one-task-per-sharing"];
/// Rising.
const FREQUENCIES: &[&str] = &["Low", "Medium", "Highm1", "High"];
const GOVERNORS: &[&str] = &["Conservative", "OnDemand", "Performance", "PowerSave", "SchedUtil", "UserSpace"];

pub fn rows() -> Vec<Row<Request>> {
    vec![
        valued("distribution", "NODES[:SOCKETS[:CORES]]", "block, cyclic, plane=SIZE or arbitrary", distribution)
            .short('m'),
        valued("hint", "KIND", "compute_bound, memory_bound or [no]multithread", hint),
        valued("mem-bind", "KIND", "none, local, rank, map_mem:LIST or mask_mem:LIST", memory).aliases(&["mem_bind"]),
        valued("cpu-freq", "MIN[-MAX][:GOVERNOR]", "the CPU frequency for steps", frequency),
        valued("gpu-bind", "KIND", "closest, none, single:N, per_task:N, map_gpu:LIST, ...", |job, given| {
            check_device_binding(given, &given.text())?;
            job.note(given)
        }),
        valued("tres-bind", "gres/NAME:KIND", "--gpu-bind for any generic resource", tres_binding),
        valued("gres-flags", "FLAGS", "enforce-binding, disable-binding, ...", |job, given| {
            match given.list().iter().find(|flag| named(GRES_FLAGS, flag).is_none()) {
                Some(flag) => Err(invalid(given, format_args!("{flag:?} is not one of: {}", GRES_FLAGS.join(", ")))),
                None => job.note(given),
            }
        }),
        valued("switches", "COUNT[@WAIT]", "the most network switches to span", |job, given| {
            let typed = given.text();
            let (count, wait) = typed.split_once('@').unwrap_or((&typed, "0"));
            scaled(count).ok_or_else(|| not_numeric(given))?;
            slalom_model::duration::parse_seconds(wait).map_err(|cause| invalid(given, cause))?;
            job.note(given)
        }),
    ]
}

fn named(words: &[&'static str], text: &str) -> Option<&'static str> {
    words.iter().copied().find(|word| word.eq_ignore_ascii_case(text))
}

fn distribution(job: &mut Request, given: &Given) -> Result<(), Failure> {
    let typed = given.text().to_ascii_lowercase();
    let layouts: Vec<_> = typed.split(',').filter(|part| !matches!(*part, "pack" | "nopack")).collect();
    let wrong = || invalid(given, "write block, cyclic, arbitrary or plane=SIZE, then :block, :cyclic or :fcyclic");
    let levels: Vec<_> = layouts.first().unwrap_or(&"*").split(':').collect();
    let lower_are_known = levels[1..].iter().all(|level| matches!(*level, "*" | "block" | "cyclic" | "fcyclic"));
    if layouts.len() > 1 || levels.len() > 3 || !lower_are_known {
        return Err(wrong());
    }
    let plane = |size: &str| scaled(size).map(Distribution::Plane).ok_or_else(wrong);
    job.resources.distribution = match levels[0] {
        "*" | "unknown" => None,
        "block" => Some(Distribution::Block),
        "cyclic" => Some(Distribution::Cyclic),
        "arbitrary" | "hostfile" => Some(Distribution::Arbitrary),
        "plane" => Some(plane(&std::env::var("SLURM_DIST_PLANESIZE").unwrap_or_default())?),
        other => Some(plane(other.strip_prefix("plane=").unwrap_or_default())?),
    };
    job.note(given)
}

fn hint(job: &mut Request, given: &Given) -> Result<(), Failure> {
    if given.raw() == "help" {
        output::line(format_args!("--hint takes one of: {}", HINTS.join(", ")));
        return Err(Failure::silent(0));
    }
    match given.list().iter().find(|word| named(HINTS, word).is_none()) {
        Some(word) => Err(Failure::error(format_args!("unrecognized --hint argument \"{word}\", see --hint=help"))
            .hint(given.locate(format_args!("it takes one of: {}", HINTS.join(", "))))),
        None => job.note(given),
    }
}

/// An item of a map or a mask list: a number, which `*COUNT` repeats.
fn is_list_item(item: &str, is_mask: bool) -> bool {
    let (number, repeats) = item.split_once('*').unwrap_or((item, "1"));
    let (digits, radix) = number.strip_prefix("0x").map_or((number, if is_mask { 16 } else { 10 }), |rest| (rest, 16));
    scaled(repeats).is_some() && !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix))
}

fn memory(job: &mut Request, given: &Given) -> Result<(), Failure> {
    let usage = "it takes none, local, rank, map_mem:LIST or mask_mem:LIST, after any of prefer, quiet and verbose";
    if given.raw() == "help" {
        output::line(format_args!("--mem-bind: {usage}"));
        return Err(Failure::silent(0));
    }
    // A list goes on over the commas that also part the words.
    let mut in_mask = None;
    for word in given.list() {
        let is_known = match word.to_ascii_lowercase().split_once([':', '=']) {
            Some((kind @ ("map_mem" | "mask_mem"), first)) => is_list_item(first, *in_mask.insert(kind == "mask_mem")),
            _ => named(MEMORY_WORDS, &word).is_some() || in_mask.is_some_and(|is_mask| is_list_item(&word, is_mask)),
        };
        if !is_known {
            let line = format!("unrecognized --mem-bind argument \"{word}\"");
            return Err(Failure::error(line).hint(given.locate(usage)).status(255));
        }
    }
    job.note(given)
}

/// The request as SLURM_CPU_FREQ_REQ spells it.
fn spell_frequency(typed: &str) -> Option<String> {
    if let Some(governor) = named(GOVERNORS, typed) {
        return Some(governor.to_owned());
    }
    let spell = |text: &str| match named(FREQUENCIES, text) {
        Some(name) => Some(name.to_owned()),
        None => text.parse::<u32>().ok().map(|kilohertz| kilohertz.to_string()),
    };
    let (range, governor) = match typed.split_once(':') {
        Some((range, governor)) => (range, format!(":{}", named(GOVERNORS, governor)?)),
        None => (typed, String::new()),
    };
    let Some((low, high)) = range.split_once('-') else { return spell(range).filter(|_| governor.is_empty()) };
    let (low, high) = (spell(low)?, spell(high)?);
    let rank = |name: &str| FREQUENCIES.iter().position(|known| *known == name);
    let ranks = rank(&low).zip(rank(&high)).or(low.parse().ok().zip(high.parse().ok()));
    ranks.is_none_or(|(low, high)| low <= high).then(|| format!("{low}-{high}{governor}"))
}

fn frequency(job: &mut Request, given: &Given) -> Result<(), Failure> {
    let spelled = spell_frequency(&given.text()).ok_or_else(|| {
        let usage = "write kilohertz, low, medium or high, a governor, or a rising range such as low-high:OnDemand";
        Failure::error("Invalid --cpu-freq argument").hint(given.locate(usage)).status(255)
    })?;
    job.spec.notes.insert(given.long.to_owned(), spelled);
    Ok(())
}

fn check_device_binding(given: &Given, binding: &str) -> Result<(), Failure> {
    let lower = binding.to_ascii_lowercase();
    let kind = lower.strip_prefix("verbose,").unwrap_or(&lower);
    let is_known = match kind.split_once(':') {
        None => matches!(kind, "closest" | "none" | "verbose"),
        Some(("single" | "per_task", count)) => scaled(count).is_some(),
        Some(("map" | "map_gpu", list)) => list.split(',').all(|item| is_list_item(item, false)),
        Some(("mask" | "mask_gpu", list)) => list.split(',').all(|item| is_list_item(item, true)),
        Some(_) => false,
    };
    let usage = "it takes closest, none, single:COUNT, per_task:COUNT, map_gpu:LIST or mask_gpu:LIST";
    let line = format!("Invalid --{} argument: {binding}", given.long);
    is_known.then_some(()).ok_or_else(|| Failure::error(line).hint(given.locate(usage)).status(255))
}

fn tres_binding(job: &mut Request, given: &Given) -> Result<(), Failure> {
    for part in given.text().split('+') {
        let binding = part.strip_prefix("gres/").and_then(|rest| rest.split_once(':'));
        let (_, binding) = binding.ok_or_else(|| invalid(given, "write gres/NAME:KIND, as in gres/gpu:closest"))?;
        check_device_binding(given, binding)?;
    }
    job.note(given)
}

#[cfg(test)]
mod tests {
    use super::spell_frequency;

    #[test]
    fn frequencies_are_spelled_as_slurm_spells_them() {
        for (typed, spelled) in [("2400000", "2400000"), ("low", "Low"), ("low-high:ondemand", "Low-High:OnDemand")] {
            assert_eq!(spell_frequency(typed).as_deref(), Some(spelled));
        }
        for typed in ["fast", "2400000-1200000:OnDemand", "high-low", "low-high:Sideways", "low:OnDemand", ""] {
            assert_eq!(spell_frequency(typed), None, "{typed}");
        }
    }
}
