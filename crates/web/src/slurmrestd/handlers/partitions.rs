//! The routes that show, create, change and delete partitions. A listing can be sent back.

use serde_json::Value;
use slalom_commands::scontrol;
use slalom_model::{BindUnit, Fault};
use slalom_protocol::calls;
use slalom_render::partition;

use super::{NameFilter, not_found_if};
use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::fields::FieldType::{Any, List, Number, Object, Text, Words};
use crate::slurmrestd::fields::values::{is_blank, items, non_empty_text, words};
use crate::slurmrestd::fields::{Field, field, keys_and_values, parse_pairs, refused, shown_only};
use crate::slurmrestd::router::RouteRequest;

#[rustfmt::skip]
const PARTITION: &[Field] = &[
    field("name", Text),
    field("nodes", Object(&[
        field("allowed_allocation", Text).key("AllocNodes"),
        field("configured", Text).key("Nodes"),
        shown_only("total"),
    ])),
    field("accounts", Object(&[
        field("allowed", Text).key("AllowAccounts"),
        field("deny", Text).key("DenyAccounts"),
    ])),
    field("groups", Object(&[field("allowed", Text).key("AllowGroups")])),
    field("qos", Object(&[
        field("allowed", Text).key("AllowQos"),
        field("deny", Text).key("DenyQos"),
        field("assigned", Text).key("QOS"),
    ])),
    field("alternate", Text).key("Alternate"),
    field("tres", Object(&[
        field("billing_weights", Text).key("TRESBillingWeights"),
        shown_only("configured"),
    ])),
    field("select_type", Words).key("SelectTypeParameters"),
    field("cpus", Object(&[
        field("task_binding", Any).help("It can only stay as slurm.conf's CpuBind has it."),
        shown_only("total"),
    ])),
    field("defaults", Object(&[
        field("memory_per_cpu", Number).key("DefMemPerCPU"),
        field("partition_memory_per_cpu", Number).key("DefMemPerCPU"),
        field("partition_memory_per_node", Number).key("DefMemPerNode"),
        field("time", Number).key("DefaultTime"),
        field("job", Text).key("JobDefaults"),
    ])),
    field("flags", Words).help("Each is set, or with _CLEAR cleared. The others stay as they are."),
    field("partition", Object(&[
        field("oversubscribe", Text).key("OverSubscribe"),
        field("exclusive", Text).key("Exclusive"),
        field("state", Words).key("State"),
    ])),
    field("grace_time", Number).key("GraceTime"),
    field("maximums", Object(&[
        field("cpus_per_node", Number).key("MaxCPUsPerNode"),
        field("cpus_per_socket", Number).key("MaxCPUsPerSocket"),
        field("memory_per_cpu", Number).key("MaxMemPerCPU"),
        field("partition_memory_per_cpu", Number).key("MaxMemPerCPU"),
        field("partition_memory_per_node", Number).key("MaxMemPerNode"),
        field("nodes", Number).key("MaxNodes"),
        field("time", Number).key("MaxTime"),
        field("over_time_limit", Number).key("OverTimeLimit"),
        shown_only("shares"),
        shown_only("oversubscribe"),
    ])),
    field("minimums", Object(&[field("nodes", Number).key("MinNodes")])),
    field("preempt_mode", Words).key("PreemptMode"),
    field("priority", Object(&[
        field("job_factor", Number).key("PriorityJobFactor"),
        field("tier", Number).key("PriorityTier"),
    ])),
    field("timeouts", Object(&[
        refused("resume").key("ResumeTimeout"),
        refused("suspend").key("SuspendTimeout"),
    ])),
    refused("suspend_time").key("SuspendTime"),
    refused("topology").key("Topology"),
    shown_only("node_sets"),
    shown_only("cluster"),
];

pub const BODY: &[Field] = &[
    field("partitions", List(PARTITION)),
    shown_only("last_update"),
    shown_only("meta"),
    shown_only("errors"),
    shown_only("warnings"),
];

/// Each word of `flags`, and its key in scontrol.
const FLAG_KEYS: [(&str, &str); 7] = [
    ("DEFAULT", "Default"),
    ("HIDDEN", "Hidden"),
    ("NO_ROOT", "DisableRootJobs"),
    ("ROOT_ONLY", "RootOnly"),
    ("REQ_RESV", "ReqResv"),
    ("LLN", "LLN"),
    ("PDOI", "PowerDownOnIdle"),
];

pub fn list(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let cluster = request.client.call(calls::cluster())?;
    cluster.check_partitions()?;
    let names = cluster.partitions.iter().map(|partition| &partition.name);
    let fault = Fault::INVALID_PARTITION;
    let filter = NameFilter::new(request.path_parameter, names, "partition", fault)?;
    let reply = ReplyBody::streamed_list("partitions", move |write_item| {
        for view in partition::all(&cluster) {
            if filter.matches(&view.partition.name) {
                write_item(view.json())?;
            }
        }
        Ok(())
    });
    Ok(reply.with_last_update())
}

/// All are read before any is changed. The first that the controller refuses stops the rest.
pub fn create_or_update(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let existing = request.client.call(calls::cluster())?.partitions;
    let mut changes = Vec::new();
    for description in items(&request.body["partitions"]) {
        let name = non_empty_text(&description["name"]).unwrap_or_default();
        if name.is_empty() || name.eq_ignore_ascii_case("default") {
            return Err(ApiError::unusable(
                "name",
                "it must be given, and cannot be DEFAULT",
            ));
        }
        let present = existing.iter().find(|partition| partition.name == name);
        check_binding(
            description,
            present.and_then(|partition| partition.cpu_bind),
        )?;
        let settings = parse_pairs(&scontrol_pairs(description)?, scontrol::partition_settings)?;
        changes.push((name, settings));
    }
    for (name, settings) in changes {
        if existing.iter().any(|partition| partition.name == name) {
            request
                .client
                .call(calls::update_partition(name, settings))?;
        } else {
            request
                .client
                .call(calls::create_partition(name, settings))?;
        }
    }
    Ok(ReplyBody::default())
}

/// The nodes read CpuBind from slurm.conf, so a request can only repeat it.
fn check_binding(description: &Value, present: Option<BindUnit>) -> Result<(), ApiError> {
    let Some(given) = non_empty_text(&description["cpus"]["task_binding"]) else {
        return Ok(());
    };
    // Versions before v0.0.45 list it as the number 0.
    if given == "0" || present.map(partition::binding_word) == Some(&given) {
        return Ok(());
    }
    Err(ApiError::unusable(
        "task_binding",
        "change CpuBind in slurm.conf, then reconfigure",
    ))
}

fn scontrol_pairs(description: &Value) -> Result<Vec<(&'static str, String)>, ApiError> {
    // These two repeat `partition.oversubscribe`. Alone they would be passed over unnoticed.
    let maximums = &description["maximums"];
    let has_shares = !maximums["shares"].is_null() || !is_blank(&maximums["oversubscribe"]);
    if has_shares && is_blank(&description["partition"]["oversubscribe"]) {
        return Err(ApiError::unusable(
            "maximums",
            "give partition.oversubscribe, as in FORCE:2",
        ));
    }
    let mut pairs = Vec::new();
    for (key, value) in keys_and_values(PARTITION, description) {
        pairs.extend(scontrol_value(key, value).map(|value| (key, value)));
    }
    for flag in words(&description["flags"]) {
        let (name, value) = match flag.strip_suffix("_CLEAR") {
            Some(name) => (name, "NO"),
            None => (flag.as_str(), "YES"),
        };
        let Some((_, key)) = FLAG_KEYS.iter().find(|(known, _)| *known == name) else {
            return Err(ApiError::unusable(
                "flags",
                format!("{flag:.60?} cannot be set"),
            ));
        };
        pairs.push((key, value.to_owned()));
    }
    Ok(pairs)
}

/// The value as scontrol spells it. `None` for one by which a listing says that it is not set.
fn scontrol_value(key: &str, value: String) -> Option<String> {
    match (key, value.as_str()) {
        ("SelectTypeParameters", "NONE" | "")
        | ("PreemptMode", "CLUSTER_GLOBAL" | "")
        | ("State", "")
        | ("DefMemPerCPU" | "MaxMemPerCPU", "0") => None,
        ("PreemptMode", "DISABLED") => Some("OFF".to_owned()),
        _ => Some(value),
    }
}

pub fn delete(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let name = request.path_parameter.unwrap_or_default();
    let result = request.client.call(calls::delete_partition(name));
    result.map_err(|refusal| not_found_if(Fault::INVALID_PARTITION, refusal))?;
    Ok(ReplyBody::default())
}
