//! `min_nodes`, `max_nodes` and `min_cpus`, which Slalom does not keep as separate numbers.

use slalom_model::NodeRange;

use super::row::{Written, edit, view};
use crate::JobDescription;
use crate::constants::NO_VAL;
use crate::value::FieldValue;

pub(super) fn read_min_nodes(job: &JobDescription) -> FieldValue {
    FieldValue::from_count(view::resources(job).nodes.map(|range| range.min), NO_VAL)
}

pub(super) fn read_max_nodes(job: &JobDescription) -> FieldValue {
    FieldValue::from_count(view::resources(job).nodes.map(|range| range.max), NO_VAL)
}

/// The maximum is raised to it if need be. Unsetting it unsets the maximum too.
pub(super) fn write_min_nodes(job: &mut JobDescription, value: FieldValue) -> Written {
    let min = value.into_count(NO_VAL)?;
    let nodes = &mut edit::resources(job).nodes;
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
    let nodes = &mut edit::resources(job).nodes;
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
    let tasks = match resources.tasks {
        Some(tasks) => tasks,
        None if job.existing_job.is_some() => return FieldValue::Integer(NO_VAL),
        None => {
            let nodes = resources.nodes.map_or(1, |range| range.min);
            nodes.saturating_mul(resources.tasks_per_node.unwrap_or(1))
        }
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
