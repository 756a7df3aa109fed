//! The columns that sinfo can show.

use Apart::{Always, ByPartition, IfExact, Never};
use slalom_model::{Hardware, Node, NodeReason, TimeLimit, hostlist};
use slalom_render::cell::{Cell, NULL, joined};
use slalom_render::layout::{Field, Fields};
use slalom_render::node::{self, State};

use super::lines::Line;

pub struct Value {
    pub apart: Apart,
    pub of: Getter,
}

type Getter = for<'a> fn(&Line<'a>) -> Cell<'a>;

/// When nodes that differ in a column go on separate lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Apart {
    Always,
    /// Always, and a partition has a line even when none of its nodes is listed.
    ByPartition,
    /// With `--exact`. Otherwise the column shows a range.
    IfExact,
    /// The column adds them up.
    Never,
}

const fn field(
    letter: &'static str,
    names: &'static str,
    title: &'static str,
    apart: Apart,
    of: Getter,
) -> Field<Value> {
    Field {
        letter,
        names,
        title,
        value: Value { apart, of },
    }
}

pub const FIELDS: Fields<Value> = Fields {
    rows: ROWS,
    unknown: "Invalid job format specification",
    unknown_letter: Some("Invalid node format specification"),
};

#[rustfmt::skip]
const ROWS: &[Field<Value>] = &[
    field("", "AllocMem", "ALLOCMEM", Always, |l| at_least(l, |node| node.used.memory.0)),
    field("S", "AllocNodes", "ALLOCNODES", Always, submit_hosts),
    field("a", "Available", "AVAIL", Always, |l| l.of.state().to_lowercase().into()),
    field("V", "Cluster", "CLUSTER", Never, |_| "N/A".into()),
    field("", "Comment", "COMMENT", Always, |l| of_first(l, |node| node.service.comment.as_ref())),
    field("Y", "Cores", "CORES", IfExact, |l| hardware(l, |hardware| hardware.cores_per_socket)),
    field("c", "CPUs", "CPUS", IfExact, |l| hardware(l, |hardware| hardware.cpus)),
    field("O", "CPUsLoad", "CPU_LOAD", IfExact, |l| range(l, load, node::load)),
    field("C", "CPUsState", "CPUS(A/I/O/T)", Never, |l| slashed(&l.cpu_counts())),
    field("L", "DefaultTime", "DEFAULTTIME", Always, default_time),
    field("d", "Disk", "TMP_DISK", IfExact, |l| at_least(l, |node| node.spec.hardware.tmp_disk.0)),
    field("", "Extra", "EXTRA", Always, |l| of_first(l, |node| node.service.extra.as_ref())),
    field("f", "Features", "AVAIL_FEATURES", Always, |l| of_first(l, |node| joined(&node.spec.features))),
    field("b", "features_act", "ACTIVE_FEATURES", Always, |l| of_first(l, |node| joined(&node.spec.features))),
    field("e", "FreeMem", "FREE_MEM", IfExact, |l| range(l, free_memory, |size| size.to_string())),
    field("G", "Gres", "GRES", Always, |l| of_first(l, |node| node::gres(&node.spec.hardware))),
    field("", "GresUsed", "GRES_USED", Always, |l| of_first(l, node::gres_used)),
    field("g", "Groups", "GROUPS", Always, |l| Cell::or(joined(&l.partition().allow_groups), "all")),
    field("B", "MaxCPUsPerNode", "MAX_CPUS_PER_NODE", Always, max_cpus_per_node),
    field("m", "Memory", "MEMORY", IfExact, |l| at_least(l, |node| node.spec.hardware.memory.0)),
    field("o", "NodeAddr", "NODE_ADDR", Always, |l| Cell::hosts(l.first().map(|node| &node.spec.address))),
    field("A", "NodeAI", "NODES(A/I)", Never, |l| slashed(&l.node_counts()[..2])),
    field("F", "NodeAIOT", "NODES(A/I/O/T)", Never, |l| slashed(&l.node_counts())),
    field("n", "NodeHost", "HOSTNAMES", Always, |l| Cell::hosts(l.first().map(|node| &node.spec.host))),
    field("N", "NodeList", "NODELIST", Never, |l| Cell::hosts(l.nodes.iter().map(|node| &node.spec.name))),
    field("D", "Nodes", "NODES", Never, |l| Cell::ranked(l.nodes.len(), l.nodes.len().to_string())),
    field("h", "OverSubscribe", "OVERSUBSCRIBE", Always, |l| l.of.oversubscribe().into()),
    field("P", "Partition", "PARTITION", ByPartition, marked_name),
    field("R", "PartitionName", "PARTITION", ByPartition, |l| (&l.partition().name).into()),
    field("", "#P", "POSITION", Always, |l| Cell::ranked(l.of.position, l.of.position.to_string())),
    field("", "Port", "PORT", IfExact, |l| l.first().map_or(0, |node| node.spec.port).into()),
    field("M", "PreemptMode", "PREEMPT_MODE", Always, |l| l.of.preempt_mode().into()),
    field("I", "PriorityJobFactor", "PRIO_JOB_FACTOR", Always, |l| l.partition().priority_job_factor.into()),
    field("p", "PriorityTier Priority", "PRIO_TIER", Always, |l| l.partition().priority_tier.into()),
    field("E", "Reason", "REASON", Always, |l| Cell::or(reason(l).map(|reason| &reason.text), "none")),
    field("i", "Reservation", "RESERVATION", Always, |l| Cell::or(l.first().and_then(|node| Some(&node.reservation.as_ref()?.name)), "")),
    field("r", "Root", "ROOT", Always, |l| if l.partition().root_only { "yes" } else { "no" }.into()),
    field("s", "Size", "JOB_SIZE", Always, job_size),
    field("z", "SocketCoreThread", "S:C:T", IfExact, sockets_cores_threads),
    field("X", "Sockets", "SOCKETS", IfExact, |l| hardware(l, |hardware| hardware.sockets)),
    field("t", "StateCompact", "STATE", Always, |l| state(l, State::compact)),
    field("", "StateComplete", "STATECOMPLETE", Always, |l| state(l, |state| state.words().join("+").to_lowercase())),
    field("T", "StateLong", "STATE", Always, |l| state(l, State::long)),
    field("Z", "Threads", "THREADS", IfExact, |l| hardware(l, |hardware| hardware.threads_per_core)),
    field("l", "Time", "TIMELIMIT", Always, |l| limit(l.partition().max_time)),
    field("H", "TimeStamp", "TIMESTAMP", Always, |l| Cell::moment(l.clock, reason(l).map(|why| why.at), "Unknown")),
    field("u", "User", "USER", Always, |l| Cell::or(reason(l).map(|reason| &reason.user), "Unknown")),
    field("U", "UserLong", "USER", Always, user_with_id),
    field("v", "Version", "VERSION", Always, |l| Cell::or(l.first().and_then(node::version), "N/A")),
    field("w", "Weight", "WEIGHT", IfExact, |l| at_least(l, |node| node.spec.weight.into())),
];

pub fn load(node: &Node) -> Option<u64> {
    node.host.load_hundredths.map(u64::from)
}

pub fn free_memory(node: &Node) -> Option<u64> {
    node.host.free_memory.map(|size| size.0)
}

fn of_first<'a, T: Into<Cell<'a>>>(
    line: &Line<'a>,
    value: impl Fn(&'a Node) -> Option<T>,
) -> Cell<'a> {
    Cell::or(line.first().and_then(value), NULL)
}

fn reason<'a>(line: &Line<'a>) -> Option<&'a NodeReason> {
    line.first()?.service.reason.as_ref()
}

fn user_with_id<'a>(line: &Line<'a>) -> Cell<'a> {
    Cell::or(
        reason(line).map(|reason| format!("{}({})", reason.user, reason.uid)),
        "Unknown",
    )
}

/// `8`, or `8+` if some have more.
fn at_least(line: &Line, value: impl Fn(&Node) -> u64) -> Cell<'static> {
    let (least, most) = line.span(|node| Some(value(node))).unwrap_or_default();
    Cell::ranked(
        least,
        format!("{least}{}", if most > least { "+" } else { "" }),
    )
}

fn hardware(line: &Line, value: impl Fn(&Hardware) -> u32) -> Cell<'static> {
    at_least(line, |node| value(&node.spec.hardware).into())
}

/// `0.10`, or `0.10-3.95`.
fn range(
    line: &Line,
    value: impl Fn(&Node) -> Option<u64>,
    show: impl Fn(u64) -> String,
) -> Cell<'static> {
    match line.span(value) {
        None => "N/A".into(),
        Some((least, most)) if least == most => Cell::ranked(least, show(least)),
        Some((least, most)) => Cell::ranked(least, format!("{}-{}", show(least), show(most))),
    }
}

fn slashed(counts: &[u64]) -> Cell<'static> {
    Cell::ranked(
        counts[0],
        counts
            .iter()
            .map(u64::to_string)
            .collect::<Vec<_>>()
            .join("/"),
    )
}

fn state(line: &Line, show: impl Fn(State) -> String) -> Cell<'static> {
    line.first()
        .map(State::of)
        .map_or(Cell::ranked(-1, "n/a"), |state| {
            Cell::ranked(state.rank(), show(state))
        })
}

fn sockets_cores_threads<'a>(line: &Line<'a>) -> Cell<'a> {
    let counts: [fn(&Hardware) -> u32; 3] = [
        |h| h.sockets,
        |h| h.cores_per_socket,
        |h| h.threads_per_core,
    ];
    counts
        .map(|count| hardware(line, count).text().into_owned())
        .join(":")
        .into()
}

fn marked_name<'a>(line: &Line<'a>) -> Cell<'a> {
    let partition = line.partition();
    if partition.is_default {
        format!("{}*", partition.name).into()
    } else {
        (&partition.name).into()
    }
}

fn submit_hosts<'a>(line: &Line<'a>) -> Cell<'a> {
    let hosts = &line.partition().submit_hosts;
    if hosts.is_empty() {
        "all".into()
    } else {
        hostlist::fold(hosts).into()
    }
}

fn max_cpus_per_node<'a>(line: &Line<'a>) -> Cell<'a> {
    Cell::or(line.partition().max_cpus_per_node, "UNLIMITED")
}

fn limit(limit: TimeLimit) -> Cell<'static> {
    Cell::or(limit.seconds().map(Cell::seconds), "infinite")
}

fn default_time<'a>(line: &Line<'a>) -> Cell<'a> {
    Cell::or(line.partition().default_time.map(limit), "n/a")
}

fn job_size<'a>(line: &Line<'a>) -> Cell<'a> {
    let least = line.partition().min_nodes.max(1);
    match line.partition().max_nodes {
        None => Cell::ranked(i64::MAX, format!("{least}-infinite")),
        Some(most) if most == least => Cell::ranked(most, most.to_string()),
        Some(most) => Cell::ranked(most, format!("{least}-{most}")),
    }
}
