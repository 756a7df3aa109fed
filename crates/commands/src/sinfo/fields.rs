//! The columns that sinfo can show.

use Split::{Always, ByCpusIfExact, ByPartition, IfExact, Never};
use slalom_model::{Hardware, Node, NodeReason, Oversubscribe, TimeLimit, hostlist};
use slalom_render::cell::{Cell, NULL, joined};
use slalom_render::layout::{AllStyle, Field, Fields};
use slalom_render::node::{self, State};

use super::lines::{Counts, Line};

/// How a column groups nodes, and what it shows for a line.
pub struct Column {
    pub split: Split,
    pub cell: Getter,
}

type Getter = for<'a> fn(&Line<'a>) -> Cell<'a>;

/// When nodes that differ in a column go on separate lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Split {
    Always,
    /// Always, and a partition has a line even when none of its nodes is listed.
    ByPartition,
    /// With `--exact`. Otherwise the column shows a range.
    IfExact,
    /// The column adds them up, but with `--exact` only those with as many CPUs.
    ByCpusIfExact,
    /// The column adds them up.
    Never,
}

impl Split {
    /// Whether nodes that differ in the column go on separate lines. `exact` is `--exact`.
    pub fn applies(self, exact: bool) -> bool {
        match self {
            Always | ByPartition => true,
            IfExact | ByCpusIfExact => exact,
            Never => false,
        }
    }
}

/// A row of the table: the letter for `--format` (or none), the names for `--Format` with blanks
/// between them, the column's header, when it splits lines, and its value.
const fn field(
    letter: &'static str,
    names: &'static str,
    title: &'static str,
    split: Split,
    cell: Getter,
) -> Field<Column> {
    Field {
        letter,
        names,
        title,
        value: Column { split, cell },
    }
}

pub const FIELDS: Fields<Column> = Fields {
    rows: ROWS,
    unknown: "Invalid job format specification",
    unknown_letter: Some("Invalid node format specification"),
    all_style: AllStyle::BlankAfterCapitals,
};

#[rustfmt::skip]
const ROWS: &[Field<Column>] = &[
    field("", "AllocMem", "ALLOCMEM", Always, |line| least_with_plus(line, |node| node.used.memory.0)),
    field("S", "AllocNodes", "ALLOCNODES", Always, submit_hosts),
    field("a", "Available", "AVAIL", Always, |line| line.partition_view.state().to_lowercase().into()),
    field("V", "Cluster", "CLUSTER", Never, |line| Cell::or(line.cluster, "N/A")),
    field("", "Comment", "COMMENT", Always, |line| of_first_node(line, |node| node.service.comment.as_ref())),
    field("Y", "Cores", "CORES", IfExact, |line| hardware(line, |hardware| hardware.cores_per_socket)),
    field("c", "CPUs", "CPUS", IfExact, |line| hardware(line, |hardware| hardware.cpus)),
    field("O", "CPUsLoad", "CPU_LOAD", IfExact, |line| range(line, load, node::load)),
    field("C", "CPUsState", "CPUS(A/I/O/T)", ByCpusIfExact, |line| all_counts(line.cpu_counts())),
    field("L", "DefaultTime", "DEFAULTTIME", Always, default_time),
    field("d", "Disk", "TMP_DISK", IfExact, |line| least_with_plus(line, |node| node.spec.hardware.tmp_disk.0)),
    field("", "Extra", "EXTRA", Always, |line| of_first_node(line, |node| node.service.extra.as_ref())),
    field("f", "Features", "AVAIL_FEATURES", Always, |line| of_first_node(line, |node| joined(node.available_features()))),
    field("b", "features_act", "ACTIVE_FEATURES", Always, |line| of_first_node(line, |node| joined(&node.spec.features))),
    field("e", "FreeMem", "FREE_MEM", IfExact, |line| range(line, free_memory, |size| size.to_string())),
    field("G", "Gres", "GRES", Always, |line| of_first_node(line, |node| node::gres(&node.spec.hardware))),
    field("", "GresUsed", "GRES_USED", Always, |line| of_first_node(line, node::gres_used)),
    field("g", "Groups", "GROUPS", Always, |line| joined(&line.partition().allow_groups).map_or(first("all"), Cell::from)),
    field("B", "MaxCPUsPerNode", "MAX_CPUS_PER_NODE", Always, max_cpus_per_node),
    field("m", "Memory", "MEMORY", IfExact, |line| least_with_plus(line, |node| node.spec.hardware.memory.0)),
    field("o", "NodeAddr", "NODE_ADDR", Always, |line| Cell::or(line.first_node().map(|node| Cell::host(&node.spec.address)), "")),
    field("A", "NodeAI", "NODES(A/I)", Never, |line| allocated_and_idle(line.node_counts())),
    field("F", "NodeAIOT", "NODES(A/I/O/T)", Never, |line| all_counts(line.node_counts())),
    field("n", "NodeHost", "HOSTNAMES", Always, |line| Cell::or(line.first_node().map(|node| Cell::host(&node.spec.host)), "")),
    field("N", "NodeList", "NODELIST", Never, |line| Cell::hosts(line.nodes.iter().map(|node| &node.spec.name)).cut_like_text()),
    field("D", "Nodes", "NODES", Never, |line| Cell::ranked(line.nodes.len(), line.nodes.len().to_string())),
    field("h", "OverSubscribe", "OVERSUBSCRIBE", Always, oversubscribe),
    field("P", "Partition", "PARTITION", ByPartition, starred_name),
    field("R", "PartitionName", "PARTITION", ByPartition, |line| (&line.partition().name).into()),
    field("", "#P", "POSITION", Always, |line| Cell::ranked(line.partition_view.position, line.partition_view.position.to_string())),
    field("", "Port", "PORT", IfExact, |line| line.first_node().map_or(0, |node| node.spec.port).into()),
    field("M", "PreemptMode", "PREEMPT_MODE", Always, |line| line.partition_view.preempt_mode().into()),
    field("I", "PriorityJobFactor", "PRIO_JOB_FACTOR", Always, |line| line.partition().priority_job_factor.into()),
    field("p", "PriorityTier Priority", "PRIO_TIER", Always, |line| line.partition().priority_tier.into()),
    field("E", "Reason", "REASON", Always, |line| reason(line).map_or(first("none"), |reason| (&reason.text).into())),
    field("i", "Reservation", "RESERVATION", Always, |line| Cell::or(line.first_node().and_then(|node| Some(&node.reservation.as_ref()?.name)), "")),
    field("r", "Root", "ROOT", Always, |line| if line.partition().root_only { "yes" } else { "no" }.into()),
    field("s", "Size", "JOB_SIZE", Always, job_size),
    field("z", "SocketCoreThread", "S:C:T", IfExact, sockets_cores_threads),
    field("X", "Sockets", "SOCKETS", IfExact, |line| hardware(line, |hardware| hardware.sockets)),
    field("t", "StateCompact", "STATE", Always, |line| state(line, State::compact)),
    field("", "StateComplete", "STATECOMPLETE", Always, |line| state(line, |state| state.joined().to_lowercase())),
    field("T", "StateLong", "STATE", Always, |line| state(line, State::long)),
    field("Z", "Threads", "THREADS", IfExact, |line| hardware(line, |hardware| hardware.threads_per_core)),
    field("l", "Time", "TIMELIMIT", Always, |line| limit(line.partition().max_time)),
    field("H", "TimeStamp", "TIMESTAMP", Always, reason_time),
    field("u", "User", "USER", Always, |line| Cell::or(reason(line).map(|reason| Cell::ranked(reason.uid, &reason.user)), "Unknown")),
    field("U", "UserLong", "USER", Always, user_with_id),
    field("v", "Version", "VERSION", Always, |line| Cell::or(line.first_node().and_then(node::version), "N/A")),
    field("w", "Weight", "WEIGHT", IfExact, |line| least_with_plus(line, |node| node.spec.weight.into())),
];

/// The node's load average, in hundredths.
pub fn load(node: &Node) -> Option<u64> {
    node.host.load_hundredths.map(u64::from)
}

/// In megabytes.
pub fn free_memory(node: &Node) -> Option<u64> {
    node.host.free_memory.map(|size| size.0)
}

fn of_first_node<'a, T: Into<Cell<'a>>>(
    line: &Line<'a>,
    value: impl Fn(&'a Node) -> Option<T>,
) -> Cell<'a> {
    Cell::or(line.first_node().and_then(value), NULL)
}

fn reason<'a>(line: &Line<'a>) -> Option<&'a NodeReason> {
    line.first_node()?.service.reason.as_ref()
}

/// A word for no value, which sorts before every value.
fn first(word: &'static str) -> Cell<'static> {
    Cell::ranked(-1, word)
}

fn reason_time<'a>(line: &Line<'a>) -> Cell<'a> {
    match reason(line) {
        Some(reason) => Cell::ranked(reason.at.seconds(), line.clock.show(reason.at)),
        None => first("Unknown"),
    }
}

/// It sorts by how many jobs may share a CPU.
fn oversubscribe<'a>(line: &Line<'a>) -> Cell<'a> {
    let jobs = match line.partition().oversubscribe {
        Oversubscribe::Exclusive => 0,
        Oversubscribe::No => 1,
        Oversubscribe::Yes(jobs) | Oversubscribe::Force(jobs) => jobs,
    };
    Cell::ranked(jobs, line.partition_view.oversubscribe())
}

fn user_with_id<'a>(line: &Line<'a>) -> Cell<'a> {
    Cell::or(
        reason(line)
            .map(|reason| Cell::ranked(reason.uid, format!("{}({})", reason.user, reason.uid))),
        "Unknown",
    )
}

/// The least value among the line's nodes: `8`, or `8+` if some have more.
fn least_with_plus(line: &Line, value: impl Fn(&Node) -> u64) -> Cell<'static> {
    let (least, most) = line
        .min_and_max(|node| Some(value(node)))
        .unwrap_or_default();
    Cell::ranked(
        least,
        format!("{least}{}", if most > least { "+" } else { "" }),
    )
}

fn hardware(line: &Line, value: impl Fn(&Hardware) -> u32) -> Cell<'static> {
    least_with_plus(line, |node| value(&node.spec.hardware).into())
}

/// `0.10`, or `0.10-3.95`.
fn range(
    line: &Line,
    value: impl Fn(&Node) -> Option<u64>,
    show: impl Fn(u64) -> String,
) -> Cell<'static> {
    match line.min_and_max(value) {
        None if line.nodes.is_empty() => Cell::ranked(0, show(0)),
        None => "N/A".into(),
        Some((least, most)) if least == most => Cell::ranked(least, show(least)),
        Some((least, most)) => Cell::ranked(least, format!("{}-{}", show(least), show(most))),
    }
}

/// `A/I/O/T`.
fn all_counts(counts: Counts) -> Cell<'static> {
    let Counts {
        allocated,
        idle,
        other,
        total,
    } = counts;
    Cell::ranked(allocated, format!("{allocated}/{idle}/{other}/{total}"))
}

/// `A/I`.
fn allocated_and_idle(counts: Counts) -> Cell<'static> {
    let text = format!("{}/{}", counts.allocated, counts.idle);
    Cell::ranked(counts.allocated, text)
}

fn state(line: &Line, show: impl Fn(State) -> String) -> Cell<'static> {
    let Some(node) = line.first_node() else {
        return first("n/a");
    };
    let state = State::of(node);
    Cell::ranked(state.rank(), show(state))
}

fn sockets_cores_threads<'a>(line: &Line<'a>) -> Cell<'a> {
    let counts: [fn(&Hardware) -> u32; 3] = [
        |hardware| hardware.sockets,
        |hardware| hardware.cores_per_socket,
        |hardware| hardware.threads_per_core,
    ];
    let mut rank = 0;
    for count in counts {
        let range = line.min_and_max(|node| Some(count(&node.spec.hardware).into()));
        rank = rank << u16::BITS | range.unwrap_or_default().0;
    }
    let texts = counts.map(|count| hardware(line, count).text().into_owned());
    Cell::ranked(rank, texts.join(":"))
}

/// The partition's name, with `*` after the default one's.
fn starred_name<'a>(line: &Line<'a>) -> Cell<'a> {
    let partition = line.partition();
    if partition.is_default {
        Cell::Starred(&partition.name)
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

/// The range of node counts that the partition allows a job. It sorts by the upper end.
fn job_size<'a>(line: &Line<'a>) -> Cell<'a> {
    let least = line.partition().min_nodes.max(1);
    match line.partition().max_nodes {
        None => Cell::ranked(i64::MAX, format!("{least}-infinite")),
        Some(most) if most == least => Cell::ranked(most, most.to_string()),
        Some(most) => Cell::ranked(most, format!("{least}-{most}")),
    }
}
