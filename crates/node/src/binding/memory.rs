//! The NUMA nodes from which each task takes its memory.

use slalom_model::IndexSet;
use slalom_model::environment::Variables;
use slalom_protocol::step::binding::{MemoryBind, MemoryKind};

use super::{VerboseLine, verbosity};
use crate::machine::Machine;

/// For tasks that run on `places`, of a job that may use `all`. `None` leaves a task to the kernel's default.
pub(super) fn nodes(
    bind: &MemoryBind,
    machine: &Machine,
    all: &IndexSet,
    places: &[IndexSet],
) -> Result<Vec<Option<IndexSet>>, String> {
    let sets: Vec<IndexSet> = match &bind.kind {
        None | Some(MemoryKind::None) => return Ok(vec![None; places.len()]),
        Some(MemoryKind::Local) => places
            .iter()
            .map(|places| machine.memory_near(places).intersection(all))
            .collect(),
        Some(MemoryKind::Rank) => all
            .iter()
            .cycle()
            .take(places.len())
            .map(|node| (node..node + 1).into())
            .collect(),
        Some(MemoryKind::Nodes(list)) => list.for_tasks().take(places.len()).cloned().collect(),
    };
    let checked = |(task, nodes): (usize, IndexSet)| match nodes.is_empty()
        || !nodes.difference(all).is_empty()
    {
        true => Err(format!(
            "--mem-bind gives task {task} the NUMA nodes [{nodes}], and the job has memory on [{all}]"
        )),
        false => Ok(Some(if bind.is_preference {
            nodes.first_n(1)
        } else {
            nodes
        })),
    };
    sets.into_iter().enumerate().map(checked).collect()
}

/// The kind in the variables, its list, and its name in a report.
fn words(bind: &MemoryBind) -> (String, &str, String) {
    match &bind.kind {
        None => (String::new(), "", "NULL".into()),
        Some(MemoryKind::None) => ("none".into(), "", "NONE".into()),
        Some(MemoryKind::Local) => ("local".into(), "", "LOC".into()),
        Some(MemoryKind::Rank) => ("rank".into(), "", "RANK".into()),
        Some(MemoryKind::Nodes(list)) => (
            format!("{}_mem:", list.word()),
            &list.typed,
            list.word().to_uppercase(),
        ),
    }
}

pub(super) fn variables(bind: &MemoryBind) -> Variables {
    let ((kind, list, _), verbosity) = (words(bind), verbosity(bind.is_verbose));
    let preference = if bind.is_preference { "prefer" } else { "" };
    let all = [verbosity, preference, &format!("{kind}{list}")].map(str::to_owned);
    let all: Vec<_> = all.into_iter().filter(|word| !word.is_empty()).collect();
    let values = [
        ("", &*all.join(",")),
        ("_LIST", list),
        ("_TYPE", &kind),
        ("_VERBOSE", verbosity),
    ];
    let values = values
        .into_iter()
        .chain(bind.is_preference.then_some(("_PREFER", preference)));
    values
        .map(|(name, value)| (format!("SLURM_MEM_BIND{name}"), value.to_owned()))
        .collect()
}

pub(super) fn report(
    bind: &MemoryBind,
    task: &str,
    nodes: Option<&IndexSet>,
    machine: &Machine,
) -> Option<VerboseLine> {
    let title = format!(
        "mem-bind{}{}",
        if bind.is_preference { " PREFER " } else { "=" },
        words(bind).2
    );
    bind.is_verbose.then(|| {
        VerboseLine::of_mask(
            &title,
            task,
            nodes.unwrap_or(&machine.memory_nodes),
            nodes.is_some(),
        )
    })
}
