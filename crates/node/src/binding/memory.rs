//! `--mem-bind`: the NUMA nodes from which each task takes its memory.

use slalom_model::IndexSet;
use slalom_model::environment::Variables;
use slalom_protocol::step::binding::{MemoryBind, MemoryKind};

use super::verbose::{VerboseLine, verbosity};
use crate::machine::Machine;

/// The NUMA nodes for tasks that run on `task_threads`. `None` leaves them to the kernel's default.
pub fn nodes_for_tasks(
    bind: &MemoryBind,
    machine: &Machine,
    task_threads: &[IndexSet],
) -> Result<Option<Vec<IndexSet>>, String> {
    let all = &machine.memory_nodes;
    let task_count = task_threads.len();
    let mut sets: Vec<IndexSet> = match &bind.kind {
        None | Some(MemoryKind::None) => return Ok(None),
        Some(MemoryKind::Local) => task_threads
            .iter()
            .map(|threads| machine.memory_near(threads))
            .collect(),
        Some(MemoryKind::Rank) => all
            .iter()
            .cycle()
            .take(task_count)
            .map(|node| (node..node + 1).into())
            .collect(),
        Some(MemoryKind::Nodes(list)) => list.for_tasks().take(task_count).cloned().collect(),
    };
    for (task, nodes) in sets.iter_mut().enumerate() {
        if nodes.is_empty() || !nodes.difference(all).is_empty() {
            return Err(format!(
                "--mem-bind gives task {task} the NUMA nodes [{nodes}], \
                 and the job has memory on [{all}]"
            ));
        }
        // The kernel takes only one node as a preference.
        if bind.is_preference {
            *nodes = nodes.first_n(1);
        }
    }
    Ok(Some(sets))
}

/// `SLURM_MEM_BIND` and its companions.
pub fn variables(bind: &MemoryBind) -> Variables {
    let (kind, list) = match &bind.kind {
        None => (String::new(), ""),
        Some(MemoryKind::None) => ("none".into(), ""),
        Some(MemoryKind::Local) => ("local".into(), ""),
        Some(MemoryKind::Rank) => ("rank".into(), ""),
        Some(MemoryKind::Nodes(list)) => (format!("{}_mem:", list.word()), list.typed.as_str()),
    };
    let verbosity = verbosity(bind.is_verbose);
    let preference = if bind.is_preference { "prefer" } else { "" };
    let kind_and_list = format!("{kind}{list}");
    let mut words = vec![verbosity, preference, &kind_and_list];
    words.retain(|word| !word.is_empty());
    let whole = words.join(",");
    let mut values = vec![
        ("", whole.as_str()),
        ("_LIST", list),
        ("_TYPE", &kind),
        ("_VERBOSE", verbosity),
    ];
    if bind.is_preference {
        values.push(("_PREFER", preference));
    }
    values
        .into_iter()
        .map(|(name, value)| (format!("SLURM_MEM_BIND{name}"), value.to_owned()))
        .collect()
}

/// `nodes` are the task's, if it is bound to any.
pub fn verbose_line(
    bind: &MemoryBind,
    task: &str,
    nodes: Option<&IndexSet>,
    machine: &Machine,
) -> VerboseLine {
    let kind = match &bind.kind {
        None => "NULL".into(),
        Some(MemoryKind::None) => "NONE".into(),
        Some(MemoryKind::Local) => "LOC".into(),
        Some(MemoryKind::Rank) => "RANK".into(),
        Some(MemoryKind::Nodes(list)) => list.word().to_uppercase(),
    };
    let separator = if bind.is_preference { " PREFER " } else { "=" };
    let title = format!("mem-bind{separator}{kind}");
    VerboseLine::of_mask(
        &title,
        task,
        nodes.unwrap_or(&machine.memory_nodes),
        nodes.is_some(),
    )
}
