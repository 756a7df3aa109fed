//! `sinfo --json` and `--yaml`: one object for each line.

use serde_json::{Value, json};
use slalom_console::Failure;
use slalom_model::{Hardware, Node};
use slalom_protocol::Cluster;
use slalom_render::json::{self, Notation, infinite, number, optional, text};
use slalom_render::node::{self, State};
use slalom_render::partition::{self, PartitionView};
use slalom_render::time::Clock;

use super::fields::{FIELDS, free_memory, load};
use super::lines::{self, Line};
use super::options::Options;

/// The columns by which nodes are grouped: all for which an object has only one value.
pub const GROUPED_BY: &str = "\
    Partition StateComplete Features features_act Gres GresUsed AllocMem Comment Extra Reason \
    TimeStamp User CPUs SocketCoreThread Memory Disk Weight";

pub fn print(
    notation: Notation,
    cluster: &Cluster,
    options: &Options,
    clock: &Clock,
) -> Result<(), Failure> {
    let partitions = partition::all(cluster);
    let columns: Vec<_> = GROUPED_BY
        .split_whitespace()
        .filter_map(|name| FIELDS.named(name))
        .map(|field| &field.value)
        .collect();
    let lines = lines::group_nodes(&partitions, &columns, options, clock, None);
    // Describing a partition reads all its nodes, so it is done once rather than for each line.
    let partitions_json: Vec<_> = partitions.iter().map(PartitionView::json).collect();
    let describe_line =
        |line: &Line| describe(line, &partitions_json[line.partition_view.position]);
    let cluster_name = &cluster.about.cluster_name;
    json::print(notation, cluster_name, "sinfo", &lines, describe_line, &[])
}

pub fn describe(line: &Line, partition: &Value) -> Value {
    let first = line.first_node();
    let bounds = |value: &dyn Fn(&Node) -> Option<u64>| {
        let (minimum, maximum) = line.min_and_max(value).unwrap_or_default();
        json!({"minimum": minimum, "maximum": maximum})
    };
    let hardware = |value: fn(&Hardware) -> u64| bounds(&|node| Some(value(&node.spec.hardware)));
    let nodes = line.node_counts();
    let cpus = line.cpu_counts();
    let cpus_each = hardware(|hardware| hardware.cpus.into());
    let memory = hardware(|hardware| hardware.memory.0);
    let (least_free, most_free) = line.min_and_max(free_memory).unzip();
    let features = text(first.map(|node| node.available_features().join(",")));
    let active_features = text(first.map(|node| node.spec.features.join(",")));
    let reason = first.and_then(|node| node.service.reason.as_ref());
    json!({
        "port": first.map_or(0, |node| node.spec.port),
        "node": {"state": first.map_or(vec!["UNKNOWN"], |node| State::of(node).words())},
        "nodes": {
            "allocated": nodes.allocated,
            "idle": nodes.idle,
            "other": nodes.other,
            "total": nodes.total,
            "hostnames": [],
            "addresses": [],
            "nodes": line.nodes.iter().map(|node| node.spec.name.as_str()).collect::<Value>(),
        },
        "cpus": {
            "allocated": cpus.allocated,
            "idle": cpus.idle,
            "other": cpus.other,
            "total": cpus.total,
            "minimum": cpus_each["minimum"],
            "maximum": cpus_each["maximum"],
            "load": bounds(&load),
            "per_node": {"max": line.partition().max_cpus_per_node.map_or_else(infinite, number)},
        },
        "sockets": hardware(|hardware| hardware.sockets.into()),
        "cores": hardware(|hardware| hardware.cores_per_socket.into()),
        "threads": hardware(|hardware| hardware.threads_per_core.into()),
        "disk": hardware(|hardware| hardware.tmp_disk.0),
        "memory": {
            "minimum": memory["minimum"],
            "maximum": memory["maximum"],
            "free": {"minimum": optional(least_free), "maximum": optional(most_free)},
            "allocated": first.map_or(0, |node| node.used.memory.0),
        },
        "weight": bounds(&|node| Some(node.spec.weight.into())),
        "features": {"total": features, "active": active_features},
        "gres": {
            "total": text(first.and_then(|node| node::gres(&node.spec.hardware))),
            "used": text(first.and_then(node::gres_used)),
        },
        "cluster": "",
        "comment": text(first.and_then(|node| node.service.comment.as_ref())),
        "extra": text(first.and_then(|node| node.service.extra.as_ref())),
        "reason": {
            "description": text(reason.map(|reason| &reason.text)),
            "time": json::seconds(reason.map(|reason| reason.at)),
        },
        "reservation": text(first.and_then(|node| Some(&node.reservation.as_ref()?.name))),
        "reason_set_by_user": text(reason.map(|reason| &reason.user)),
        "resource_spec": {
            "cpus": text(first.map(|node| &node.spec.hardware.specialized_cpus)),
            "memory": first.map_or(0, |node| node.spec.reserved_memory.0),
        },
        "partition": partition,
    })
}
