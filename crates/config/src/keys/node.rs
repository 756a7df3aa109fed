//! The keys of NodeName, DownNodes and NodeSet lines. `load/nodes.rs` turns the lines into nodes.

use std::str::FromStr;

use slalom_model::{
    BindUnit, GPU, GPU_PARTS, GresRequest, IndexSet, MAX_DEVICES, Megabytes, SyntaxError, hostlist,
};

use super::binding::parse_bind_unit;
use super::row::{Key, field, setter, word};
use super::table::Table;
use super::unsupported::{POWER, TOPOLOGY};
use super::value::{self, Form};

type Row = Key<NodeLine>;

/// The most shards, or units of MPS, of one type on a node.
const MAX_GPU_PARTS: u64 = 1 << 20;

/// What a line says, on top of what DEFAULT lines have said. A `None` is inferred later.
#[derive(Clone, Default)]
pub(crate) struct NodeLine {
    /// The name of a NodeSet.
    pub set_name: String,
    /// The nodes that the line is about.
    pub names: Vec<String>,
    pub hosts: Vec<String>,
    pub addresses: Vec<String>,
    pub ports: Vec<u16>,
    pub cpus: Option<u32>,
    pub boards: Option<u32>,
    pub sockets_per_board: Option<u32>,
    pub cores_per_socket: Option<u32>,
    pub threads_per_core: Option<u32>,
    pub memory: Option<Megabytes>,
    pub reserved_memory: Megabytes,
    pub specialized_cores: Option<u32>,
    pub specialized_cpus: IndexSet,
    pub tmp_disk: Megabytes,
    pub weight: Option<u32>,
    pub features: Vec<String>,
    pub gres: Vec<DeclaredGres>,
    pub cpu_bind: Option<BindUnit>,
    pub state: Option<InitialState>,
    pub reason: Option<String>,
}

/// The value of `State=`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InitialState {
    InService,
    Down,
    Drain,
    Fail,
    Future,
}

/// One item of `Gres=`, such as `gpu:a100:2`.
#[derive(Clone)]
pub(crate) struct DeclaredGres {
    pub name: String,
    pub kind: Option<String>,
    pub count: u64,
    /// `no_consume`: a job that asks for it does not take it from other jobs.
    pub is_never_used_up: bool,
}

impl DeclaredGres {
    /// Whether it is `shard` or `mps`, which count parts of the node's GPUs.
    pub fn is_gpu_part(&self) -> bool {
        GPU_PARTS.contains(&self.name.as_str())
    }
}

pub(crate) const NODE: Table<NodeLine> = Table {
    location: "a NodeName line",
    has_default_lines: true,
    sections: &[KEYS],
};

pub(crate) const DOWN_NODES: Table<NodeLine> = Table {
    location: "a DownNodes line",
    has_default_lines: false,
    sections: &[&[
        field!("DownNodes", names, hostlist::expand),
        Row::choice("State", STATES),
        field!("Reason", reason),
    ]],
};

pub(crate) const NODE_SET: Table<NodeLine> = Table {
    location: "a NodeSet line",
    has_default_lines: false,
    sections: &[&[
        field!("NodeSet", set_name),
        field!("Nodes", names, hostlist::expand),
        field!("Feature", features),
    ]],
};

/// Where a key has two names, the newer one comes second, so that it wins on a line with both.
const KEYS: &[Row] = &[
    field!("NodeName", names, hostlist::expand),
    field!("NodeHostname", hosts, hostlist::expand),
    field!("NodeAddr", addresses, hostlist::expand),
    setter!("Port", ports, parse_ports),
    field!("Procs", cpus, parse_count),
    field!("CPUs", cpus, parse_count),
    field!("Boards", boards, parse_count),
    field!("Sockets", sockets_per_board, parse_count),
    field!("SocketsPerBoard", sockets_per_board, parse_count),
    field!("CoresPerSocket", cores_per_socket, parse_count),
    field!("ThreadsPerCore", threads_per_core, parse_count),
    field!("RealMemory", memory),
    field!("MemSpecLimit", reserved_memory),
    field!("TmpDisk", tmp_disk),
    field!("Weight", weight),
    field!("Feature", features),
    field!("Features", features),
    setter!("Gres", gres, parse_gres),
    Row::choice("State", STATES),
    field!("Reason", reason),
    Row::not_needed("BcastAddr", "it tunes Slurm's own protocol"),
    field!("CoreSpecCount", specialized_cores, parse_count),
    setter!("CpuSpecList", specialized_cpus, IndexSet::from_str),
    setter!("CpuBind", cpu_bind, parse_bind_unit),
    Row::unsupported("Parameters", "agents have no options of their own"),
    Row::unsupported(
        "RestrictedCoresPerGPU",
        "no cores are kept for jobs with GPUs",
    )
    .form(Form::Number),
    Row::unsupported("SuspendTime", POWER).default("INFINITE"),
    Row::unsupported("Topology", TOPOLOGY),
];

const STATES: &[Row] = &[
    word!("UNKNOWN", state = Some(InitialState::InService)),
    word!("IDLE", state = Some(InitialState::InService)),
    word!("DOWN", state = Some(InitialState::Down)),
    word!("DRAIN", state = Some(InitialState::Drain)),
    word!("DRAINED", state = Some(InitialState::Drain)),
    word!("FAIL", state = Some(InitialState::Fail)),
    word!("FAILING", state = Some(InitialState::Fail)),
    word!("FUTURE", state = Some(InitialState::Future)),
    Row::unsupported("CLOUD", POWER),
    Row::unsupported("EXTERNAL", "every node needs an agent"),
];

/// A count of zero is taken as not given.
fn parse_count(text: &str) -> Result<Option<u32>, SyntaxError> {
    match value::number(text, 0, u32::from(u16::MAX))? {
        0 => Ok(None),
        count => Ok(Some(count)),
    }
}

/// `7001`, `7001-7004` or `[7001-7004]`.
fn parse_ports(text: &str) -> Result<Vec<u16>, SyntaxError> {
    let ports = if text.contains('[') || text.is_empty() {
        hostlist::expand(text)?
    } else {
        hostlist::expand(&format!("[{text}]"))?
    };
    ports
        .iter()
        .map(|port| value::number(port, 0, u16::MAX))
        .collect()
}

/// The value of `Gres=`. Items of the same name and type are added up, and empty ones are dropped.
fn parse_gres(text: &str) -> Result<Vec<DeclaredGres>, SyntaxError> {
    let mut all: Vec<DeclaredGres> = Vec::new();
    for item in value::list_items(text) {
        if value::is_any_of(item, &["none", value::NULL]) {
            continue;
        }
        let gres = parse_gres_item(item)?;
        let is_same =
            |other: &&mut DeclaredGres| other.name == gres.name && other.kind == gres.kind;
        match all.iter_mut().find(is_same) {
            Some(earlier) => earlier.count = earlier.count.saturating_add(gres.count),
            None => all.push(gres),
        }
    }
    all.retain(|gres| gres.count > 0);

    if all
        .iter()
        .any(|gres| gres.name == GPU && gres.count > MAX_DEVICES)
    {
        let expected = format_args!("possible: a node has at most {MAX_DEVICES} GPUs of a type");
        return Err(SyntaxError::not(text, expected));
    }
    if all
        .iter()
        .any(|gres| gres.is_gpu_part() && gres.count > MAX_GPU_PARTS)
    {
        let expected = format_args!("possible: a node has at most {MAX_GPU_PARTS} parts of GPUs");
        return Err(SyntaxError::not(text, expected));
    }
    Ok(all)
}

fn parse_gres_item(item: &str) -> Result<DeclaredGres, SyntaxError> {
    let request: GresRequest = item.replace(":no_consume", "").parse()?;
    let gres = DeclaredGres {
        name: request.name,
        kind: request.kind,
        count: request.count,
        is_never_used_up: item.contains(":no_consume"),
    };
    if gres.is_never_used_up && (gres.name == GPU || gres.is_gpu_part()) {
        let expected = "possible: no_consume is not for GPUs, which jobs share as shards";
        return Err(SyntaxError::not(item, expected));
    }
    Ok(gres)
}
