//! The keys of NodeName, DownNodes and NodeSet lines.

use slalom_model::{BindUnit, Megabytes, SyntaxError, hostlist};

use super::unsupported::{POWER, TOPOLOGY};
use crate::keys::table::{Key, Table, field, setter, word};
use crate::keys::value::{self, Form};
use crate::load::gres::{self, Declared};

/// What a line says, on top of what DEFAULT lines have said. `None` is left to be inferred.
#[derive(Clone, Default)]
pub(crate) struct NodeLine {
    /// The name of a NodeSet.
    pub set_name: String,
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
    pub tmp_disk: Megabytes,
    pub weight: Option<u32>,
    pub features: Vec<String>,
    pub gres: Vec<Declared>,
    pub cpu_bind: Option<BindUnit>,
    pub state: Option<InitialState>,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InitialState {
    InService,
    Down,
    Drain,
    Fail,
    Future,
}

type Row = Key<NodeLine>;

pub(crate) const NODE: Table<NodeLine> = Table {
    place: "a NodeName line",
    has_defaults: true,
    sections: &[KEYS],
};

pub(crate) const DOWN_NODES: Table<NodeLine> = Table {
    place: "a DownNodes line",
    has_defaults: false,
    sections: &[&[
        field!("DownNodes", names, hostlist::expand),
        Row::choice("State", STATES),
        field!("Reason", reason),
    ]],
};

pub(crate) const NODE_SET: Table<NodeLine> = Table {
    place: "a NodeSet line",
    has_defaults: false,
    sections: &[&[
        field!("NodeSet", set_name),
        field!("Nodes", names, hostlist::expand),
        field!("Feature", features),
    ]],
};

const SPECIALISED: &str = "no cores are set aside";

/// An old name comes before the new one, which wins on a line that has both.
const KEYS: &[Row] = &[
    field!("NodeName", names, hostlist::expand),
    field!("NodeHostname", hosts, hostlist::expand),
    field!("NodeAddr", addresses, hostlist::expand),
    setter!("Port", ports, ports),
    field!("Procs", cpus, count),
    field!("CPUs", cpus, count),
    field!("Boards", boards, count),
    field!("Sockets", sockets_per_board, count),
    field!("SocketsPerBoard", sockets_per_board, count),
    field!("CoresPerSocket", cores_per_socket, count),
    field!("ThreadsPerCore", threads_per_core, count),
    field!("RealMemory", memory),
    field!("MemSpecLimit", reserved_memory),
    field!("TmpDisk", tmp_disk),
    field!("Weight", weight),
    field!("Feature", features),
    field!("Features", features),
    setter!("Gres", gres, gres::declared),
    Row::choice("State", STATES),
    field!("Reason", reason),
    Row::not_needed("BcastAddr", "it tunes Slurm's own protocol"),
    Row::unsupported("CoreSpecCount", SPECIALISED).form(Form::Number),
    Row::unsupported("CpuSpecList", SPECIALISED),
    setter!("CpuBind", cpu_bind, super::binding::unit),
    Row::unsupported("Parameters", "agents have no options of their own"),
    Row::unsupported("RestrictedCoresPerGPU", SPECIALISED).form(Form::Number),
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

/// Zero is as good as not saying.
fn count(text: &str) -> Result<Option<u32>, SyntaxError> {
    Ok(Some(value::number(text, 0, u32::from(u16::MAX))?).filter(|count| *count > 0))
}

/// `7001`, `[7001-7004]`, or the same without brackets.
fn ports(text: &str) -> Result<Vec<u16>, SyntaxError> {
    let list = if text.contains('[') || text.is_empty() {
        text.to_owned()
    } else {
        format!("[{text}]")
    };
    hostlist::expand(&list)?
        .iter()
        .map(|port| value::number(port, 0, u16::MAX))
        .collect()
}
