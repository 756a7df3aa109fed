//! NodeName, NodeSet and DownNodes lines, to nodes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use slalom_model::{
    Cause, Hardware, Megabytes, NodeReason, NodeSpec, Service, SyntaxError, Timestamp, hostlist,
};

use crate::keys::{DOWN_NODES, InitialState, NODE, NODE_SET, NodeLine};
use crate::load::gres::{self, Devices};
use crate::report::{Findings, Line, Status};
use crate::{AgentSettings, Config, DaemonFiles};

const MAX_NODES: usize = 131_072;
const MAX_CPUS_PER_NODE: u32 = 65_535;

pub(crate) fn define(
    config: &mut Config,
    lines: &[Arc<Line>],
    devices: &Devices,
    findings: &mut Findings,
) {
    let mut defaults = NodeLine::default();
    let mut defined_on: HashMap<String, &Line> = HashMap::new();
    for line in lines {
        let (mut said, earlier_mistakes) = (defaults.clone(), findings.mistakes);
        NODE.apply(&mut said, [line], findings);
        let names = std::mem::take(&mut said.names);
        if matches!(&names[..], [name] if name.eq_ignore_ascii_case("DEFAULT")) {
            defaults = said;
            continue;
        }
        if names.is_empty() && findings.mistakes > earlier_mistakes {
            continue;
        }
        let usable = check_names(&names, &said, defined_on.len())
            .and_then(|()| hardware(&said, line, findings));
        let Some(hardware) = findings.accept(line, "NodeName", usable) else {
            continue;
        };
        gres::review(&said.gres, &names, devices, line, findings);
        for (place, name) in names.into_iter().enumerate() {
            if let Some(earlier) = defined_on.insert(name.clone(), line) {
                findings.add(
                    line,
                    Status::Wrong,
                    "NodeName",
                    format_args!("{name} is already defined at {earlier}"),
                );
                break;
            }
            let host = own(&said.hosts, place).unwrap_or(&name).clone();
            config.nodes.push(NodeSpec {
                address: own(&said.addresses, place).unwrap_or(&host).clone(),
                port: own(&said.ports, place)
                    .copied()
                    .unwrap_or(config.agent.port),
                hardware: devices.equip(&name, &said.gres, hardware.clone()),
                gpus_are_detected: devices.are_detected(&name),
                takes_host_gpus: false,
                cpu_bind: said.cpu_bind,
                memory_is_detected: said.memory.is_none(),
                reserved_memory: said.reserved_memory,
                weight: said.weight.unwrap_or(1),
                features: said.features.clone(),
                initial: service(
                    said.state.unwrap_or(InitialState::InService),
                    said.reason.as_deref(),
                    &config.slurm_user,
                ),
                name,
                host,
            });
        }
    }
    config
        .nodes
        .sort_by(|left, right| hostlist::natural_order(&left.name, &right.name));
    config.list_gres_types();
}

/// A list beside NodeName has one value for all the nodes, or one for each.
fn own<T>(values: &[T], place: usize) -> Option<&T> {
    values.get(place).or(values.first())
}

fn check_names(names: &[String], said: &NodeLine, nodes_so_far: usize) -> Result<(), String> {
    if names.is_empty() {
        return Err("the line names no node".to_owned());
    }
    if nodes_so_far + names.len() > MAX_NODES {
        return Err(format!("a cluster has at most {MAX_NODES} nodes"));
    }
    // A node's name becomes part of paths, by way of %n.
    if let Some(name) = names
        .iter()
        .find(|name| name.eq_ignore_ascii_case("ALL") || name.contains('/') || *name == "..")
    {
        return Err(format!("{name} cannot be the name of a node"));
    }
    let counts = [
        ("NodeHostname", said.hosts.len()),
        ("NodeAddr", said.addresses.len()),
        ("Port", said.ports.len()),
    ];
    match counts
        .into_iter()
        .find(|(_, count)| (2..names.len()).contains(count))
    {
        Some((key, count)) => Err(format!(
            "it names {} nodes, but {key} has only {count} values",
            names.len()
        )),
        None => Ok(()),
    }
}

/// Fills in the counts that the line leaves out, as Slurm does.
fn hardware(
    said: &NodeLine,
    line: &Arc<Line>,
    findings: &mut Findings,
) -> Result<Hardware, String> {
    let [boards, cores_per_socket, threads_per_core] =
        [said.boards, said.cores_per_socket, said.threads_per_core].map(|count| count.unwrap_or(1));
    let sockets = match (said.sockets_per_board, said.cpus) {
        (Some(per_board), _) => boards * per_board,
        (None, Some(cpus)) => (cpus / (cores_per_socket * threads_per_core)).max(boards),
        (None, None) => boards,
    };
    let threads = sockets
        .checked_mul(cores_per_socket * threads_per_core)
        .filter(|threads| *threads <= MAX_CPUS_PER_NODE);
    let threads = threads.ok_or_else(|| format!("a node has at most {MAX_CPUS_PER_NODE} CPUs"))?;
    let mut cpus = said.cpus.unwrap_or(threads);
    if ![sockets, sockets * cores_per_socket, threads].contains(&cpus) {
        let note = format_args!(
            "{cpus} is not the number of sockets, cores or threads, so each node has {threads} CPUs"
        );
        findings.add(line, Status::Doubtful, "CPUs", note);
        cpus = threads;
    }
    if said
        .memory
        .is_some_and(|memory| said.reserved_memory >= memory && said.reserved_memory.0 > 0)
    {
        return Err("MemSpecLimit leaves no memory for jobs".to_owned());
    }
    let memory = said.memory.unwrap_or(Megabytes(1));
    Ok(Hardware {
        cpus,
        boards,
        sockets,
        cores_per_socket,
        threads_per_core,
        memory,
        tmp_disk: said.tmp_disk,
        ..Hardware::default()
    })
}

fn service(state: InitialState, reason: Option<&str>, user: &str) -> Service {
    let is_out = matches!(
        state,
        InitialState::Down | InitialState::Drain | InitialState::Fail
    );
    Service {
        down: state == InitialState::Down,
        drain: state == InitialState::Drain,
        failing: state == InitialState::Fail,
        future: state == InitialState::Future,
        reason: is_out.then(|| NodeReason {
            text: reason.unwrap_or("Set in slurm.conf").to_owned(),
            user: user.to_owned(),
            uid: 0,
            at: Timestamp::default(),
            cause: Cause::Administrator,
        }),
        ..Service::default()
    }
}

pub(crate) fn define_sets(config: &mut Config, lines: &[Arc<Line>], findings: &mut Findings) {
    for line in lines {
        let mut said = NodeLine::default();
        NODE_SET.apply(&mut said, [line], findings);
        let name = said.set_name;
        if config.node(&name).is_some() || config.node_sets.contains_key(&name) {
            findings.add(
                line,
                Status::Wrong,
                "NodeSet",
                format_args!("{name} is already the name of a node or a set"),
            );
        }
        let featured = config
            .nodes
            .iter()
            .filter(|node| node.features.iter().any(|own| said.features.contains(own)));
        said.names.extend(featured.map(|node| node.name.clone()));
        let members = findings
            .accept(line, "Nodes", config.resolve_nodes(&said.names))
            .unwrap_or_default();
        config.node_sets.insert(name, members);
    }
}

pub(crate) fn take_down(config: &mut Config, lines: &[Arc<Line>], findings: &mut Findings) {
    for line in lines {
        let mut said = NodeLine::default();
        DOWN_NODES.apply(&mut said, [line], findings);
        let initial = service(
            said.state.unwrap_or(InitialState::Down),
            said.reason.as_deref(),
            &config.slurm_user,
        );
        for name in &said.names {
            match config.place_of_node(name) {
                Some(place) => config.nodes[place].initial = initial.clone(),
                None => findings.add(
                    line,
                    Status::Doubtful,
                    "DownNodes",
                    format_args!("there is no node {name}"),
                ),
            }
        }
    }
}

impl Config {
    pub fn node(&self, name: &str) -> Option<&NodeSpec> {
        self.place_of_node(name).map(|place| &self.nodes[place])
    }

    /// The node that an agent on this host is, unless it is told. Host names match in any case, and without a domain.
    pub fn node_on_host(&self, host: &str) -> Option<&NodeSpec> {
        fn short(name: &str) -> &str {
            name.split('.').next().unwrap_or(name)
        }
        let find = |is_it: &dyn Fn(&NodeSpec) -> bool| self.nodes.iter().find(|node| is_it(node));
        find(&|node| node.host.eq_ignore_ascii_case(host))
            .or_else(|| find(&|node| short(&node.host).eq_ignore_ascii_case(short(host))))
            .or_else(|| self.node(short(host)))
            .or_else(|| find(&|node| node.host == "localhost"))
    }

    fn place_of_node(&self, name: &str) -> Option<usize> {
        self.nodes
            .binary_search_by(|node| hostlist::natural_order(&node.name, name))
            .ok()
    }

    /// The nodes that these names of nodes, of node sets, or `ALL` stand for, each once and in natural order.
    pub fn resolve_nodes(&self, names: &[String]) -> Result<Vec<String>, SyntaxError> {
        let mut is_named = vec![false; self.nodes.len()];
        let mut unknown = Vec::new();
        for name in names {
            if name.eq_ignore_ascii_case("ALL") {
                is_named.fill(true);
                continue;
            }
            for name in self
                .node_sets
                .get(name)
                .map_or(std::slice::from_ref(name), Vec::as_slice)
            {
                match self.place_of_node(name) {
                    Some(place) => is_named[place] = true,
                    None => unknown.push(name),
                }
            }
        }
        if !unknown.is_empty() {
            return Err(SyntaxError::not(
                &hostlist::fold(unknown),
                "defined by any NodeName line",
            ));
        }
        Ok(self
            .nodes
            .iter()
            .zip(is_named)
            .filter(|(_, is_named)| *is_named)
            .map(|(node, _)| node.name.clone())
            .collect())
    }

    /// A resource that a node has can be asked for, whether or not GresTypes lists it.
    pub(crate) fn list_gres_types(&mut self) {
        for gres in self.nodes.iter().flat_map(|node| &node.hardware.gres) {
            if !self.policy.gres_types.contains(&gres.name) {
                self.policy.gres_types.push(gres.name.clone());
            }
        }
    }
}

impl AgentSettings {
    /// With `%n` and `%h` in every path replaced by the node's name and its host's.
    pub fn for_node(&self, node: &str, host: &str) -> Self {
        let fill = |path: &Path| match path.to_str() {
            Some(text) => PathBuf::from(text.replace("%n", node).replace("%h", host)),
            None => path.to_owned(),
        };
        Self {
            spool_dir: fill(&self.spool_dir),
            tmp_dir: fill(&self.tmp_dir),
            files: DaemonFiles {
                pid_file: self.files.pid_file.as_deref().map(fill),
                log_file: self.files.log_file.as_deref().map(fill),
                log_level: self.files.log_level,
            },
            ..self.clone()
        }
    }
}
