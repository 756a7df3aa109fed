//! The counts of nodes, CPUs and switches that Slalom does not keep as separate numbers.

use slalom_model::{NodeRange, Specialization, SwitchLimit};

use super::row::{Written, edit, view};
use crate::JobDescription;
use crate::constants::{NO_VAL, NO_VAL16};
use crate::value::FieldValue;

pub(super) fn read_min_nodes(job: &JobDescription) -> FieldValue {
    FieldValue::from_count(view::resources(job).nodes.map(|range| range.min), NO_VAL)
}

pub(super) fn read_max_nodes(job: &JobDescription) -> FieldValue {
    FieldValue::from_count(view::resources(job).nodes.map(|range| range.max), NO_VAL)
}

/// A new range takes the place of a list of counts, such as `--nodes=1,5,9`.
fn node_range_to_change(job: &mut JobDescription) -> &mut Option<NodeRange> {
    let resources = edit::resources(job);
    resources.node_counts = None;
    &mut resources.nodes
}

/// The maximum is raised to it if need be. Unsetting it unsets the maximum too.
pub(super) fn write_min_nodes(job: &mut JobDescription, value: FieldValue) -> Written {
    let min = value.into_count(NO_VAL)?;
    let nodes = node_range_to_change(job);
    *nodes = match (min, *nodes) {
        (Some(min), Some(old)) => Some(NodeRange {
            min,
            max: old.max.max(min),
        }),
        (Some(min), None) => Some(NodeRange { min, max: min }),
        (None, _) => None,
    };
    Ok(())
}

/// The minimum is lowered to it if need be. Unsetting it makes it the same as the minimum.
pub(super) fn write_max_nodes(job: &mut JobDescription, value: FieldValue) -> Written {
    let max = value.into_count(NO_VAL)?;
    let nodes = node_range_to_change(job);
    *nodes = match (max, *nodes) {
        (Some(max), Some(old)) => Some(NodeRange {
            min: old.min.min(max),
            max,
        }),
        (Some(max), None) => Some(NodeRange { min: 1, max }),
        (None, Some(old)) => Some(NodeRange {
            max: old.min,
            ..old
        }),
        (None, None) => None,
    };
    Ok(())
}

/// The CPUs that the job's tasks need. In an update it is set only if the count of tasks is.
pub(super) fn read_min_cpus(job: &JobDescription) -> FieldValue {
    let resources = view::resources(job);
    let nodes = resources.nodes.map_or(1, |range| range.min);
    let tasks = match resources.tasks {
        None if job.existing_job.is_some() => return FieldValue::Integer(NO_VAL),
        _ if resources.overcommit => return FieldValue::Integer(nodes.into()),
        Some(tasks) => tasks,
        None => nodes.saturating_mul(resources.tasks_per_node.unwrap_or(1)),
    };
    let cpus = tasks.saturating_mul(resources.cpus_per_task.unwrap_or(1));
    FieldValue::Integer(cpus.into())
}

/// Only tasks have CPUs. So this changes the tasks' size if their count is given, and otherwise
/// their count.
pub(super) fn write_min_cpus(job: &mut JobDescription, value: FieldValue) -> Written {
    let Some(cpus) = value.into_count(NO_VAL)? else {
        return Ok(());
    };
    let resources = edit::resources(job);
    if let Some(tasks) = resources.tasks {
        resources.cpus_per_task = Some(cpus.div_ceil(tasks.max(1)));
    } else {
        let cpus_per_task = resources.cpus_per_task.unwrap_or(1);
        resources.tasks = Some(cpus.div_ceil(cpus_per_task.max(1)));
    }
    Ok(())
}

/// At submission a node must have at least the CPUs of one task.
pub(super) fn read_cpus_per_node(job: &JobDescription) -> FieldValue {
    let resources = view::resources(job);
    let mut cpus = resources.min_cpus_per_node;
    if job.existing_job.is_none() {
        cpus = cpus.max(resources.cpus_per_task);
    }
    FieldValue::from_count(cpus, NO_VAL16)
}

pub(super) fn write_cpus_per_node(job: &mut JobDescription, value: FieldValue) -> Written {
    edit::resources(job).min_cpus_per_node = value.into_count(NO_VAL16)?;
    Ok(())
}

pub(super) fn read_switch_count(job: &JobDescription) -> FieldValue {
    let count = view::resources(job).switches.map(|limit| limit.count);
    FieldValue::from_count(count.filter(|count| *count > 0), NO_VAL)
}

pub(super) fn read_switch_wait(job: &JobDescription) -> FieldValue {
    let switches = view::resources(job).switches;
    FieldValue::from_count(switches.and_then(|limit| limit.wait_seconds), NO_VAL)
}

pub(super) fn write_switch_count(job: &mut JobDescription, value: FieldValue) -> Written {
    let count = value.into_count(NO_VAL)?;
    let switches = &mut edit::resources(job).switches;
    let wait_seconds = switches.and_then(|limit| limit.wait_seconds);
    *switches = count.map(|count| SwitchLimit {
        count,
        wait_seconds,
    });
    Ok(())
}

/// A script may set the wait before the count. Until then the count is zero, which limits nothing.
pub(super) fn write_switch_wait(job: &mut JobDescription, value: FieldValue) -> Written {
    let wait_seconds = value.into_u32(NO_VAL)?;
    let switches = &mut edit::resources(job).switches;
    *switches = Some(SwitchLimit {
        count: switches.map_or(0, |limit| limit.count),
        wait_seconds,
    });
    Ok(())
}

pub(super) fn read_core_spec(job: &JobDescription) -> FieldValue {
    read_specialization(job, Specialization::cores)
}

pub(super) fn read_thread_spec(job: &JobDescription) -> FieldValue {
    read_specialization(job, Specialization::threads)
}

fn read_specialization(
    job: &JobDescription,
    count_of: fn(Specialization) -> Option<u32>,
) -> FieldValue {
    match view::resources(job).specialization.and_then(count_of) {
        Some(count) => FieldValue::Integer(count.into()),
        None => FieldValue::Nil,
    }
}

/// The two fields are one setting, as in Slurm, so writing either replaces both.
pub(super) fn write_core_spec(job: &mut JobDescription, value: FieldValue) -> Written {
    edit::resources(job).specialization = value.into_u32(NO_VAL16)?.map(Specialization::Cores);
    Ok(())
}

pub(super) fn write_thread_spec(job: &mut JobDescription, value: FieldValue) -> Written {
    edit::resources(job).specialization = value.into_count(NO_VAL16)?.map(Specialization::Threads);
    Ok(())
}
