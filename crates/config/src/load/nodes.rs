//! Turns NodeName, NodeSet and DownNodes lines into nodes.

use std::collections::HashMap;
use std::sync::Arc;

use slalom_model::{
    Cause, Hardware, IndexSet, Megabytes, NodeReason, NodeSpec, Service, Specialization, Timestamp,
    hostlist, rounded_up,
};

use super::gres::GresConf;
use crate::Config;
use crate::keys::{DOWN_NODES, InitialState, NODE, NODE_SET, NodeLine};
use crate::report::{Findings, Line};

const MAX_NODES: usize = 131_072;
const MAX_CPUS_PER_NODE: u32 = 65_535;

pub(super) fn define_nodes(
    config: &mut Config,
    lines: &[Arc<Line>],
    gres_conf: &GresConf,
    findings: &mut Findings,
) {
    let mut defaults = NodeLine::default();
    let mut defining_lines: HashMap<String, &Line> = HashMap::new();
    for line in lines {
        let earlier_mistakes = findings.mistakes;
        let mut parsed = defaults.clone();
        NODE.apply(&mut parsed, [line], findings);
        let names = std::mem::take(&mut parsed.names);
        if matches!(&names[..], [name] if name.eq_ignore_ascii_case("DEFAULT")) {
            defaults = parsed;
            continue;
        }
        if names.is_empty() && findings.mistakes > earlier_mistakes {
            // The reason has been reported already.
            continue;
        }
        let hardware = check_names(&names, &parsed, defining_lines.len())
            .and_then(|()| infer_hardware(&parsed, line, findings));
        let Some(mut hardware) = findings.ok_or_wrong(line, "NodeName", hardware) else {
            continue;
        };
        let from_first = config.policy.specializes_first_cores;
        let specialized = specialized_cpus(&parsed, &hardware, from_first);
        let specialized = findings.ok_or_wrong(line, "NodeName", specialized);
        hardware.specialized_cpus = specialized.unwrap_or_default();
        gres_conf.check_declared(&parsed.gres, &names, line, findings);

        let state = parsed.state.unwrap_or(InitialState::InService);
        let initial = initial_service(state, parsed.reason.as_deref(), &config.slurm_user);
        for (index, name) in names.into_iter().enumerate() {
            if let Some(earlier) = defining_lines.insert(name.clone(), line) {
                let note = format_args!("{name} is already defined at {earlier}");
                findings.wrong(line, "NodeName", note);
                break;
            }
            let host = value_for_node(&parsed.hosts, index).unwrap_or_else(|| name.clone());
            let mut hardware = hardware.clone();
            gres_conf.add_to_hardware(&name, &parsed.gres, &mut hardware);
            config.nodes.push(NodeSpec {
                address: value_for_node(&parsed.addresses, index).unwrap_or_else(|| host.clone()),
                port: value_for_node(&parsed.ports, index).unwrap_or(config.agent.port),
                hardware,
                gpus_are_detected: gres_conf.auto_detects(&name),
                takes_host_gpus: false,
                cpu_bind: parsed.cpu_bind,
                memory_is_detected: parsed.memory.is_none(),
                reserved_memory: parsed.reserved_memory,
                weight: parsed.weight.unwrap_or(1),
                features: parsed.features.clone(),
                initial: initial.clone(),
                name,
                host,
            });
        }
    }
    config
        .nodes
        .sort_by(|left, right| hostlist::natural_order(&left.name, &right.name));
    add_unlisted_gres_types(config);
}

/// NodeHostname, NodeAddr and Port have one value for each of a line's nodes, or one for them all.
fn value_for_node<T: Clone>(values: &[T], index: usize) -> Option<T> {
    values.get(index).or(values.first()).cloned()
}

fn check_names(names: &[String], parsed: &NodeLine, nodes_so_far: usize) -> Result<(), String> {
    if names.is_empty() {
        return Err("the line names no node".to_owned());
    }
    if nodes_so_far + names.len() > MAX_NODES {
        return Err(format!("a cluster has at most {MAX_NODES} nodes"));
    }
    for name in names {
        // A node's name becomes part of paths, by way of %n.
        if name.eq_ignore_ascii_case("ALL") || name.contains('/') || name == ".." {
            return Err(format!("{name} cannot be the name of a node"));
        }
    }
    for (key, count) in [
        ("NodeHostname", parsed.hosts.len()),
        ("NodeAddr", parsed.addresses.len()),
        ("Port", parsed.ports.len()),
    ] {
        let nodes = names.len();
        if count > 1 && count < nodes {
            return Err(format!(
                "it names {nodes} nodes, but {key} has only {count} values"
            ));
        }
    }
    Ok(())
}

/// A node's hardware without its GRES. Counts that the line leaves out are inferred as in Slurm.
fn infer_hardware(
    parsed: &NodeLine,
    line: &Arc<Line>,
    findings: &mut Findings,
) -> Result<Hardware, String> {
    let boards = parsed.boards.unwrap_or(1);
    let cores_per_socket = parsed.cores_per_socket.unwrap_or(1);
    let threads_per_core = parsed.threads_per_core.unwrap_or(1);
    let threads_per_socket = cores_per_socket * threads_per_core;
    let sockets = match (parsed.sockets_per_board, parsed.cpus) {
        (Some(sockets_per_board), _) => boards * sockets_per_board,
        (None, Some(cpus)) => (cpus / threads_per_socket).max(boards),
        (None, None) => boards,
    };
    let threads = sockets.saturating_mul(threads_per_socket);
    if threads > MAX_CPUS_PER_NODE {
        return Err(format!("a node has at most {MAX_CPUS_PER_NODE} CPUs"));
    }
    let cores = sockets * cores_per_socket;
    let mut cpus = parsed.cpus.unwrap_or(threads);
    if ![sockets, cores, threads].contains(&cpus) {
        let note = format_args!(
            "{cpus} is not the number of sockets, cores or threads, so each node has {threads} CPUs"
        );
        findings.doubtful(line, "CPUs", note);
        cpus = threads;
    }
    if let Some(memory) = parsed.memory
        && parsed.reserved_memory > Megabytes(0)
        && parsed.reserved_memory >= memory
    {
        return Err("MemSpecLimit leaves no memory for jobs".to_owned());
    }
    Ok(Hardware {
        cpus,
        boards,
        sockets,
        cores_per_socket,
        threads_per_core,
        memory: parsed.memory.unwrap_or(Megabytes(1)),
        tmp_disk: parsed.tmp_disk,
        ..Hardware::default()
    })
}

/// The CPUs of the cores that CpuSpecList or CoreSpecCount sets aside.
fn specialized_cpus(
    parsed: &NodeLine,
    hardware: &Hardware,
    from_first: bool,
) -> Result<IndexSet, String> {
    let listed = &parsed.specialized_cpus;
    if !listed
        .difference(&IndexSet::below(hardware.cpus))
        .is_empty()
    {
        let last = hardware.cpus - 1;
        return Err(format!(
            "CpuSpecList has {listed}, and the node's CPUs are 0-{last}"
        ));
    }
    let specialized = match parsed.specialized_cores {
        None => rounded_up(listed, hardware.cpus_per_core()),
        Some(_) if !listed.is_empty() => {
            return Err("it has both CoreSpecCount and CpuSpecList".to_owned());
        }
        Some(count) => {
            let left = hardware.cpus_left_by(Specialization::Cores(count), from_first);
            IndexSet::below(hardware.cpus).difference(&left)
        }
    };
    if specialized.len() >= hardware.cpus {
        return Err("the specialized cores leave none for jobs".to_owned());
    }
    Ok(specialized)
}

/// What `State=` and `Reason=` make of a node that the controller sees for the first time.
fn initial_service(state: InitialState, reason: Option<&str>, slurm_user: &str) -> Service {
    let reason = match state {
        InitialState::InService | InitialState::Future => None,
        InitialState::Down | InitialState::Drain | InitialState::Fail => Some(NodeReason {
            text: reason.unwrap_or("Set in slurm.conf").to_owned(),
            user: slurm_user.to_owned(),
            uid: 0,
            at: Timestamp::default(),
            cause: Cause::Administrator,
        }),
    };
    Service {
        down: state == InitialState::Down,
        drain: state == InitialState::Drain,
        failing: state == InitialState::Fail,
        future: state == InitialState::Future,
        reason,
        ..Service::default()
    }
}

/// A job can ask for any GRES that a node has, whether or not GresTypes lists it.
fn add_unlisted_gres_types(config: &mut Config) {
    let types = &mut config.policy.gres_types;
    for gres in config.nodes.iter().flat_map(|node| &node.hardware.gres) {
        if !types.contains(&gres.name) {
            types.push(gres.name.clone());
        }
    }
}

/// A set holds the nodes that its line names, and those with any of its line's features.
pub(super) fn define_node_sets(config: &mut Config, lines: &[Arc<Line>], findings: &mut Findings) {
    for line in lines {
        let mut parsed = NodeLine::default();
        NODE_SET.apply(&mut parsed, [line], findings);
        let name = parsed.set_name;
        if config.node(&name).is_some() || config.node_sets.contains_key(&name) {
            let note = format_args!("{name} is already the name of a node or a set");
            findings.wrong(line, "NodeSet", note);
        }
        let mut members = parsed.names;
        for node in &config.nodes {
            if node
                .features
                .iter()
                .any(|feature| parsed.features.contains(feature))
            {
                members.push(node.name.clone());
            }
        }
        let members = findings.ok_or_wrong(line, "Nodes", config.resolve_nodes(&members));
        config.node_sets.insert(name, members.unwrap_or_default());
    }
}

pub(super) fn apply_down_nodes(config: &mut Config, lines: &[Arc<Line>], findings: &mut Findings) {
    for line in lines {
        let mut parsed = NodeLine::default();
        DOWN_NODES.apply(&mut parsed, [line], findings);
        let state = parsed.state.unwrap_or(InitialState::Down);
        let initial = initial_service(state, parsed.reason.as_deref(), &config.slurm_user);
        for name in &parsed.names {
            match config.node_position(name) {
                Some(position) => config.nodes[position].initial = initial.clone(),
                None => findings.doubtful(line, "DownNodes", format!("there is no node {name}")),
            }
        }
    }
}
