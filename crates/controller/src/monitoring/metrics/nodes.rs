//! Slurm's metrics of nodes: one by one, by state, and by partition.

use std::collections::{HashMap, HashSet};

use slalom_model::node_state::{Base, State};
use slalom_model::{GPU, GresShare, Megabytes, Node, hostlist};
use slalom_scheduler::Snapshot;

use super::page::{Page, label};

/// A node, with what the metrics by state ask of it.
struct NodeView<'a> {
    node: &'a Node,
    state: State,
    is_planned: bool,
}

const NEVER: &str = "Nodes in a state that Slalom does not have";

/// What follows `slurm_nodes_`, if Slurm has that metric, what follows `slurm_partition_nodes_`,
/// the help text, and which nodes count.
type Count = (
    &'static str,
    &'static str,
    &'static str,
    fn(&NodeView) -> bool,
);

#[rustfmt::skip]
const STATES: &[Count] = &[
    ("alloc", "alloc", "Nodes with no free CPU", |view| view.state.base == Base::Allocated),
    ("completing", "cg", "Nodes on which a job is ending", |view| view.state.completing),
    ("down", "down", "Nodes that are down", |view| view.state.base == Base::Down),
    ("drain", "drain", "Nodes that are draining or drained", |view| view.state.draining),
    ("drained", "drained", "Nodes that are drained", |view| view.state.draining && !view.state.is_busy()),
    ("draining", "draining", "Nodes that are draining", |view| view.state.draining && view.state.is_busy()),
    ("fail", "fail", "Nodes that are expected to fail", |view| view.state.failing),
    ("future", "future", "Nodes that are not there yet", |view| view.state.base == Base::Future),
    ("idle", "idle", "Nodes with no job", |view| view.state.base == Base::Idle),
    ("invalid_reg", "invalid_reg", "Nodes with less hardware than configured",
        |view| view.node.service.reason.as_ref().is_some_and(|reason| reason.cause == slalom_model::Cause::Hardware)),
    ("maint", "maint", "Nodes in a reservation for maintenance", |view| view.state.maintenance),
    ("mixed", "mixed", "Nodes with jobs and free CPUs", |view| view.state.base == Base::Mixed),
    ("noresp", "no_resp", "Nodes whose agent does not answer", |view| view.state.silent),
    ("planned", "planned", "Nodes with free CPUs that a waiting job is planned on",
        |view| view.is_planned && matches!(view.state.base, Base::Idle | Base::Mixed)),
    ("reboot_issued", "reboot_issued", "Nodes that have been told to reboot", |view| view.state.reboot_issued),
    ("reboot_req", "reboot_requested", "Nodes that will reboot once idle", |view| view.state.reboot_requested),
    ("resv", "resv", "Nodes in a reservation", |view| view.state.reserved),
    ("unknown", "unknown", "Nodes whose agent has not connected yet", |view| view.state.base == Base::Unknown),
    ("blocked", "blocked", NEVER, |_| false),
    ("cloud", "cloud", NEVER, |_| false),
    ("dyn_future", "dyn_future", NEVER, |_| false),
    ("dyn_normal", "dyn_normal", NEVER, |_| false),
    ("external", "external", NEVER, |_| false),
    ("power_down", "power_down", NEVER, |_| false),
    ("power_up", "power_up", NEVER, |_| false),
    ("powered_down", "powered_down", NEVER, |_| false),
    ("", "powering_down", NEVER, |_| false),
    ("powering_up", "powering_up", NEVER, |_| false),
];

/// What follows `slurm_node_` or `slurm_partition_`, the help text, and a node's amount.
type Amount = (&'static str, &'static str, fn(&Node) -> u64);

#[rustfmt::skip]
const OF_A_NODE: &[Amount] = &[
    ("cpus", "CPUs", cpus),
    ("cpus_alloc", "CPUs that jobs hold", used_cpus),
    ("cpus_effective", "CPUs that are for jobs", effective_cpus),
    ("cpus_idle", "CPUs that no job holds", |node| cpus(node).saturating_sub(used_cpus(node))),
    ("gpus", "GPUs", |node| gpus(&node.spec.hardware.gres)),
    ("gpus_alloc", "GPUs that jobs hold", |node| gpus(&node.used.gres)),
    ("memory_alloc_bytes", "Memory that jobs hold", |node| bytes(node.used.memory)),
    ("memory_bytes", "Memory", |node| bytes(node.spec.hardware.memory)),
    ("memory_effective_bytes", "Memory that is for jobs", |node| bytes(usable_memory(node))),
    ("memory_free_bytes", "Memory that the agent last found free", |node| node.host.free_memory.map_or(0, bytes)),
];

#[rustfmt::skip]
const OF_A_PARTITION: &[Amount] = &[
    ("cpus", "CPUs", cpus),
    ("gpus", "GPUs", |node| gpus(&node.spec.hardware.gres)),
    ("nodes", "Nodes", |_| 1),
    ("nodes_cpus_alloc", "CPUs that jobs hold", used_cpus),
    ("nodes_cpus_efctv", "CPUs that are for jobs", effective_cpus),
    ("nodes_cpus_idle", "CPUs that no job holds", |node| cpus(node).saturating_sub(used_cpus(node))),
    ("nodes_mem_alloc", "Megabytes that jobs hold", |node| node.used.memory.0),
    ("nodes_mem_avail", "Megabytes that are for jobs", |node| usable_memory(node).0),
    ("nodes_mem_free", "Megabytes that the agents last found free", |node| node.host.free_memory.unwrap_or_default().0),
    ("nodes_mem_tot", "Megabytes of memory", |node| node.spec.hardware.memory.0),
];

fn cpus(node: &Node) -> u64 {
    node.spec.hardware.cpus.into()
}

fn effective_cpus(node: &Node) -> u64 {
    node.spec.hardware.effective_cpu_count().into()
}

fn used_cpus(node: &Node) -> u64 {
    node.used.cpus.len().into()
}

fn gpus(shares: &[GresShare]) -> u64 {
    shares
        .iter()
        .filter(|share| share.name == GPU)
        .map(|share| share.count)
        .sum()
}

fn usable_memory(node: &Node) -> Megabytes {
    Megabytes(
        node.spec
            .hardware
            .memory
            .0
            .saturating_sub(node.spec.reserved_memory.0),
    )
}

fn bytes(size: Megabytes) -> u64 {
    size.0.saturating_mul(1 << 20)
}

fn views_of(snapshot: &Snapshot) -> Vec<NodeView<'_>> {
    let lists = snapshot
        .planned_starts()
        .filter_map(|plan| hostlist::expand(plan.nodes.as_ref()?).ok());
    let planned: HashSet<String> = lists.flatten().collect();
    let view_of = |node| NodeView {
        node,
        state: State::of(node),
        is_planned: planned.contains(&node.spec.name),
    };
    snapshot.nodes().map(|node| view_of(node)).collect()
}

pub(super) fn all(page: &mut Page, snapshot: &Snapshot) {
    let nodes = views_of(snapshot);
    let labels: Vec<_> = nodes
        .iter()
        .map(|view| label("node", &view.node.spec.name))
        .collect();
    for (name, help, amount) in OF_A_NODE {
        let samples = labels
            .iter()
            .zip(nodes.iter().map(|view| amount(view.node)));
        page.family("gauge", &format!("slurm_node_{name}"), help, samples);
    }
    page.gauge("slurm_nodes", "Nodes", nodes.len());
    for (name, _, help, counts) in STATES.iter().filter(|(name, ..)| !name.is_empty()) {
        page.gauge(
            &format!("slurm_nodes_{name}"),
            help,
            nodes.iter().filter(|view| counts(view)).count(),
        );
    }
}

pub(super) fn by_partition(page: &mut Page, snapshot: &Snapshot) {
    let nodes = views_of(snapshot);
    let by_name: HashMap<_, _> = nodes
        .iter()
        .map(|view| (&view.node.spec.name, view))
        .collect();
    let members = |names: &[String]| {
        names
            .iter()
            .filter_map(|name| by_name.get(name).copied())
            .collect::<Vec<_>>()
    };
    let partitions = snapshot.partitions().iter();
    let partitions: Vec<_> = partitions
        .map(|partition| {
            (
                label("partition", &partition.name),
                members(&partition.nodes),
            )
        })
        .collect();
    let mut family = |name: String, help: &str, value: &dyn Fn(&NodeView) -> u64| {
        let sum = |nodes: &[&NodeView]| {
            nodes
                .iter()
                .fold(0_u64, |sum, view| sum.saturating_add(value(view)))
        };
        page.family(
            "gauge",
            &name,
            help,
            partitions
                .iter()
                .map(|(labels, nodes)| (labels, sum(nodes))),
        );
    };
    for (name, help, amount) in OF_A_PARTITION {
        family(format!("slurm_partition_{name}"), help, &|view| {
            amount(view.node)
        });
    }
    for (_, name, help, counts) in STATES {
        family(format!("slurm_partition_nodes_{name}"), help, &|view| {
            counts(view).into()
        });
    }
    page.gauge("slurm_partitions", "Partitions", partitions.len());
}
