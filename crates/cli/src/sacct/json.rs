//! `sacct --json`: a job and its steps.

use serde_json::{Value, json};
use slalom_model::{MemoryRequest, Step, TimeLimit};

use super::fields;
use super::record::Record;
use super::usage::{GIVEN_OUT, Measure, Statistic, TAKEN_IN};
use crate::render::json::{exit_code, limit, moment, number, optional, seconds, unset};
use crate::render::names;
use crate::render::paths::{self, Stream};

pub fn job(record: &Record) -> Value {
    let mut object = identity(record);
    for part in [request(record), course(record), streams(record)] {
        if let (Value::Object(object), Value::Object(part)) = (&mut object, part) {
            object.extend(part);
        }
    }
    object
}

fn identity(record: &Record) -> Value {
    let (job, cluster) = (record.job, &record.view.about.cluster_name);
    let account = job.spec.account.as_deref().unwrap_or_default();
    let array = job.array.as_ref();
    json!({
        "job_id": job.id.0,
        "name": job.spec.name,
        "user": job.owner.user,
        "group": job.owner.group,
        "account": account,
        "cluster": cluster,
        "association": {"account": account, "cluster": cluster, "partition": "", "user": job.owner.user, "id": 0},
        "array": {
            "job_id": array.map_or(0, |array| array.id.0),
            "limits": {"max": {"running": {"tasks": array.and_then(|array| array.throttle).unwrap_or(0)}}},
            "task_id": optional(job.array_task()),
            "task": record.folded_tasks().unwrap_or_default(),
        },
        "het": {"job_id": 0, "job_offset": unset()},
        "sluid": fields::sluid(fields::serial_number(job)),
        "original_sluid": fields::sluid(job.id.0.into()),
        "comment": {
            "administrator": record.note("admin-comment"),
            "job": job.spec.comment.as_deref().unwrap_or_default(),
            "system": record.note("system-comment"),
        },
        "extra": record.note("extra"),
        "mcs": {"label": record.note("mcs-label")},
        "wckey": {"wckey": record.note("wckey"), "flags": []},
    })
}

fn request(record: &Record) -> Value {
    let job = record.job;
    let (per_cpu, per_node) = match job.spec.resources.memory {
        Some(MemoryRequest::PerCpu(size)) => (Some(size.0), None),
        Some(MemoryRequest::PerNode(size)) => (None, Some(size.0)),
        Some(MemoryRequest::PerGpu(_)) | None => (None, None),
    };
    json!({
        "partition": job.partitions().join(","),
        "qos": fields::qos(job),
        "qosreq": fields::qos(job),
        "reservation": {"id": 0, "name": fields::reservation(job), "requested": fields::reservation(job)},
        "required": {"CPUs": job.requested.cpus, "memory_per_cpu": optional(per_cpu), "memory_per_node": optional(per_node)},
        "constraints": fields::constraints(job),
        "licenses": fields::licenses(job),
        "exclusive": fields::exclusive(job),
        "oversubscribe": fields::oversubscribe(job),
        "container": record.note("container"),
        "segment_size": record.note("segment").parse::<u32>().unwrap_or(0),
        "block": "",
        "script": "",
        "submit_line": fields::submit_line(record),
        "working_directory": job.spec.work_dir.to_string(),
    })
}

fn course(record: &Record) -> Value {
    let job = record.job;
    let steps: Vec<_> = record.steps.iter().map(|one| step(&record.of_step(one), one)).collect();
    let [system, total, user] = cpu_times(record);
    json!({
        "state": {"current": [record.phase().name()], "reason": record.reason()},
        "exit_code": exit_code(record.exit()),
        "derived_exit_code": exit_code(record.derived_exit()),
        "time": {
            "elapsed": record.elapsed_seconds(),
            "eligible": seconds(record.eligible_at()),
            "end": seconds(record.ended_at()),
            "planned": number(record.planned_seconds()),
            "start": seconds(record.started_at()),
            "submission": record.submitted_at().seconds(),
            "suspended": record.suspended_seconds(),
            "limit": limit(job.time_limit),
            "system": system, "total": total, "user": user,
        },
        "hold": job.hold.is_some(),
        "priority": number(job.priority()),
        "restart_cnt": job.attempt,
        "flags": job.run().map_or(json!([]), |_| json!(["START_RECEIVED"])),
        "kill_request_user": canceller(record),
        "failed_node": record.failed_node(),
        "allocation_nodes": record.allocated().unwrap_or_default().nodes,
        "nodes": record.node_list(),
        "tres": {"allocated": record.allocated_tres().json(), "requested": record.requested_tres().json()},
        "used_gres": "",
        "steps": steps,
    })
}

fn streams(record: &Record) -> Value {
    let keys = [("stdin", Stream::Input), ("stdout", Stream::Output), ("stderr", Stream::Error)];
    let entries = keys.into_iter().flat_map(|(key, stream)| {
        let pattern = paths::pattern(record.job, stream);
        let path = pattern.as_ref().and_then(|_| paths::expanded(record.job, stream));
        [(key.to_owned(), pattern), (format!("{key}_expanded"), path)]
    });
    entries.map(|(key, path)| (key, path.unwrap_or_default().to_string())).collect()
}

fn step(record: &Record, step: &Step) -> Value {
    let [system, total, user] = cpu_times(record);
    let names: Vec<_> = step.nodes.iter().map(|node| &node.share.node).collect();
    json!({
        "step": {
            "id": step.key.to_string(), "name": step.name(),
            "stdin": "", "stdout": "", "stderr": "", "stdin_expanded": "", "stdout_expanded": "", "stderr_expanded": "",
        },
        "state": [record.phase().name()],
        "exit_code": exit_code(record.exit()),
        "kill_request_user": canceller(record),
        "time": {
            "elapsed": record.elapsed_seconds(),
            "end": moment(record.ended_at()),
            "start": moment(record.started_at()),
            "suspended": record.suspended_seconds(),
            "limit": limit(step.spec.as_ref().and_then(|spec| spec.time_limit).unwrap_or(TimeLimit::Unlimited)),
            "system": system, "total": total, "user": user,
        },
        "nodes": {"count": names.len(), "range": step.node_list(), "list": names},
        "tasks": {"count": fields::tasks(step)},
        "task": {"distribution": fields::layout(step)},
        "submit_line": fields::submit_line(record),
        "CPU": {"requested_frequency": {"min": unset(), "max": unset()}, "governor": "Unknown"},
        "statistics": {"CPU": {"actual_frequency": 0}, "energy": {"consumed": number(0)}},
        // Slurm's names for the usage in, and out.
        "tres": {
            "requested": usage(record, TAKEN_IN),
            "consumed": usage(record, GIVEN_OUT),
            "allocated": record.allocated_tres().json(),
        },
    })
}

fn usage(record: &Record, resources: &[(&str, u32, Measure)]) -> Value {
    let tally = record.tally();
    let list = |statistic: Statistic| -> Value {
        let entry = |(resource, id, measure): &(&str, u32, Measure)| {
            let reading = tally.read(*measure, statistic)?;
            let (kind, name) = resource.split_once('/').unwrap_or((resource, ""));
            // Processor time is counted in milliseconds here.
            let count = if *measure == Measure::Cpu { reading.value / 1000 } else { reading.value };
            let mut entry = json!({"type": kind, "name": name, "id": id, "count": count});
            if !reading.node.is_empty() {
                (entry["task"], entry["node"]) = (reading.rank.into(), reading.node.into());
            }
            Some(entry)
        };
        resources.iter().filter_map(entry).collect()
    };
    json!({
        "max": list(Statistic::Max),
        "min": list(Statistic::Min),
        "average": list(Statistic::Average),
        "total": list(Statistic::Total),
    })
}

/// System, total and user time.
fn cpu_times(record: &Record) -> [Value; 3] {
    let tally = record.tally();
    [tally.system_microseconds(), tally.cpu_microseconds(), tally.user_microseconds()]
        .map(|microseconds| json!({"seconds": microseconds / 1_000_000, "microseconds": microseconds % 1_000_000}))
}

fn canceller(record: &Record) -> String {
    record.cancelled_by().map(names::user_name).unwrap_or_default()
}
