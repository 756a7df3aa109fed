//! The columns that squeue can show for a step.

use slalom_model::{GresRequest, Resources, StepId};
use slalom_render::cell::{Cell, NULL};
use slalom_render::job::{self, gres_list};
use slalom_render::layout::{Field, Fields};
use slalom_render::step::StepView;

use super::job_fields::limit;

pub type Value = for<'a> fn(StepView<'a>) -> Cell<'a>;

const fn field(
    letter: &'static str,
    names: &'static str,
    title: &'static str,
    value: Value,
) -> Field<Value> {
    Field {
        letter,
        names,
        title,
        value,
    }
}

pub const FIELDS: Fields<Value> = Fields {
    rows: ROWS,
    unknown: "Invalid job step format specification",
    unknown_letter: None,
};

#[rustfmt::skip]
const ROWS: &[Field<Value>] = &[
    field("", "ArrayJobID", "ARRAY_JOB_ID", |v| v.of.job.array.as_ref().map_or(0, |array| array.id.0).into()),
    field("", "ArrayTaskID", "ARRAY_TASK_ID", |v| Cell::or(v.of.task, "N/A")),
    field("", "Cluster", "CLUSTER", |v| (&v.of.scene.about.cluster_name).into()),
    field("", "Container", "CONTAINER", |_| NULL.into()),
    field("", "ContainerID", "CONTAINER_ID", |_| NULL.into()),
    field("", "ContainerType", "CONTAINER_TYPE", |_| NULL.into()),
    field("", "CPUFreq", "CPU_FREQ", |_| "Unknown-Unknown:Unknown".into()),
    field("", "cpus-per-tres", "CPUS_PER_TRES", |v| Cell::or(v.asked(job::cpus_per_tres), NULL)),
    field("", "JobID", "JOB_ID", |v| v.of.job.id.0.into()),
    field("", "mem-per-tres", "MEM_PER_TRES", |v| Cell::or(v.asked(job::memory_per_tres), NULL)),
    field("", "Network", "NETWORK", |_| NULL.into()),
    field("N", "Nodes NodeList", "NODELIST", |v| Cell::hosts(v.step.nodes.iter().map(|node| &node.share.node))),
    field("", "NumCPUs", "NUM_CPUS", |v| v.step.totals().cpus.into()),
    field("A", "NumTasks", "TASKS", |v| v.step.totals().tasks.into()),
    field("P", "Partition", "PARTITION", |v| v.of.partition().into()),
    field("", "ResvPorts ResvPort", "RESERVED_PORTS", |_| NULL.into()),
    field("S", "StartTime", "START_TIME", |v| Cell::moment(&v.of.scene.clock, Some(v.step.started_at), "N/A")),
    field("i", "StepID", "STEPID", |v| Cell::ranked(rank(v), v.label())),
    field("j", "StepName Name", "NAME", |v| v.step.name().into()),
    field("", "StepState", "STATE", |v| v.step.phase().name().into()),
    field("l", "TimeLimit", "TIME_LIMIT", |v| limit(v.time_limit())),
    field("M", "TimeUsed", "TIME", |v| Cell::Length(v.elapsed_seconds())),
    field("", "tres-bind", "TRES_BIND", |_| NULL.into()),
    field("", "tres-freq", "TRES_FREQ", |_| NULL.into()),
    field("b", "tres-per-node gres", "TRES_PER_NODE", |v| gres(v, |asked| &asked.gres_per_node)),
    field("", "tres-per-socket", "TRES_PER_SOCKET", |v| gres(v, |asked| &asked.gres_per_socket)),
    field("", "tres-per-step tres-per-job", "TRES_PER_STEP", |v| gres(v, |asked| &asked.gres_per_job)),
    field("", "tres-per-task", "TRES_PER_TASK", |v| Cell::or(v.asked(job::tres_per_task), NULL)),
    field("U", "UserID", "UID", |v| v.of.job.owner.uid.into()),
    field("u", "UserName", "USER", |v| (&v.of.job.owner.user).into()),
];

fn gres(view: StepView, pick: fn(&Resources) -> &Vec<GresRequest>) -> Cell {
    Cell::or(view.asked(|resources| gres_list(pick(resources))), NULL)
}

/// By job, with the numbered steps before the batch step.
fn rank(view: StepView) -> i64 {
    let last = i32::MAX.unsigned_abs();
    let step = if let StepId::Numbered(number) = view.step.key.step {
        number.min(last)
    } else {
        last
    };
    i64::from(view.of.job.id.0) << 31 | i64::from(step)
}
