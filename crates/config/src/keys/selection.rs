//! The keys of slurm.conf about what a job is given: SelectType, memory, GRES and licenses.

use slalom_model::MemoryRequest::{self, PerCpu, PerNode};
use slalom_model::SyntaxError;

use super::row::{Key, field, setter, word};
use super::value::{self, set_memory};
use crate::AllocationUnit::{self, Core, Cpu, Node, Socket};
use crate::Config;

type Row = Key<Config>;

#[rustfmt::skip]
pub(super) const KEYS: &[Row] = &[
    Row::choice("SelectType", SELECT_TYPES).shows(show_select_type),
    Row::choice("SelectTypeParameters", PARAMETERS).shows(show_parameters),
    Row::honoured("DefMemPerCPU", |config, text| set_memory(&mut config.policy.default_memory, PerCpu, text))
        .shows(|config| show_per_cpu(config.policy.default_memory)),
    Row::honoured("DefMemPerNode", |config, text| set_memory(&mut config.policy.default_memory, PerNode, text))
        .shows(|config| show_per_node(config.policy.default_memory)),
    Row::honoured("MaxMemPerCPU", |config, text| set_memory(&mut config.policy.max_memory, PerCpu, text))
        .shows(|config| show_per_cpu(config.policy.max_memory)),
    Row::honoured("MaxMemPerNode", |config, text| set_memory(&mut config.policy.max_memory, PerNode, text))
        .shows(|config| show_per_node(config.policy.max_memory)),
    setter!("DefCpuPerGPU", policy.default_cpus_per_gpu, value::optional_count),
    setter!("DefMemPerGPU", policy.default_memory_per_gpu, value::optional_size),
    field!("GresTypes", policy.gres_types),
    field!("Licenses", policy.licenses),
];

#[rustfmt::skip]
const SELECT_TYPES: &[Row] = &[
    word!("select/cons_tres", policy.allocation_unit = Core),
    word!("select/cons_res", policy.allocation_unit = Core),
    word!("select/linear", policy.allocation_unit = Node, policy.memory_is_consumable = false),
    Row::unsupported("select/cray_aries", "nodes are shared as under select/cons_tres"),
    Row::unsupported("select/serial", "nodes are shared as under select/cons_tres"),
];

#[rustfmt::skip]
const PARAMETERS: &[Row] = &[
    Row::honoured("CR_CPU", |config, _| set_unit(config, Cpu, Memory::Ignored)),
    Row::honoured("CR_CPU_Memory", |config, _| set_unit(config, Cpu, Memory::Consumable)),
    Row::honoured("CR_Core", |config, _| set_unit(config, Core, Memory::Ignored)),
    Row::honoured("CR_Core_Memory", |config, _| set_unit(config, Core, Memory::Consumable)),
    Row::honoured("CR_Socket", |config, _| set_unit(config, Socket, Memory::Ignored)),
    Row::honoured("CR_Socket_Memory", |config, _| set_unit(config, Socket, Memory::Consumable)),
    Row::honoured("CR_Memory", |config, _| set_unit(config, Cpu, Memory::Consumable)),
    word!("CR_LLN", policy.least_loaded = true),
    word!("CR_ONE_TASK_PER_CORE", policy.one_task_per_core = true),
    word!("CR_CORE_DEFAULT_DIST_BLOCK", policy.fills_sockets = true),
    word!("CR_Pack_Nodes", policy.packs_nodes = true),
    Row::unsupported("CR_NO_DIST_TOPO_BLOCK", "placement does not follow the network"),
    word!("ENFORCE_BINDING_GRES", policy.cpus_near_gpus = true),
    word!("LL_SHARED_GRES", policy.shares_least_loaded_gpu = true),
    word!("MULTIPLE_SHARING_GRES_PJ", policy.shards_span_gpus = true),
    word!("ONE_TASK_PER_SHARING_GRES", policy.one_task_per_gpu = true),
    Row::retired("CR_ALLOCATE_FULL_SOCKET"),
    Row::retired("NHC_No"),
    Row::retired("NHC_No_Steps"),
    Row::retired("other_cons_res"),
    Row::retired("other_cons_tres"),
];

/// Whether the memory that jobs ask for counts against a node's.
#[derive(PartialEq)]
enum Memory {
    Consumable,
    Ignored,
}

fn set_unit(config: &mut Config, unit: AllocationUnit, memory: Memory) -> Result<(), SyntaxError> {
    // select/linear gives whole nodes, whatever the parameters say.
    if config.policy.allocation_unit != Node {
        config.policy.allocation_unit = unit;
    }
    config.policy.memory_is_consumable = memory == Memory::Consumable;
    Ok(())
}

fn show_select_type(config: &Config) -> Option<String> {
    let plugin = match config.policy.allocation_unit {
        Node => "select/linear",
        Cpu | Core | Socket => "select/cons_tres",
    };
    Some(plugin.to_owned())
}

fn show_parameters(config: &Config) -> Option<String> {
    let policy = &config.policy;
    let unit = match policy.allocation_unit {
        Cpu => "CR_CPU",
        Core => "CR_CORE",
        Socket => "CR_SOCKET",
        Node if policy.memory_is_consumable => "CR",
        Node => "NONE",
    };
    let suffixes = [
        (policy.memory_is_consumable, "_MEMORY"),
        (policy.one_task_per_core, ",CR_ONE_TASK_PER_CORE"),
        (policy.fills_sockets, ",CR_CORE_DEFAULT_DIST_BLOCK"),
        (policy.least_loaded, ",CR_LLN"),
        (policy.packs_nodes, ",CR_PACK_NODES"),
        (policy.shares_least_loaded_gpu, ",LL_SHARED_GRES"),
        (policy.shards_span_gpus, ",MULTIPLE_SHARING_GRES_PJ"),
        (policy.cpus_near_gpus, ",ENFORCE_BINDING_GRES"),
        (policy.one_task_per_gpu, ",ONE_TASK_PER_SHARING_GRES"),
    ];
    let mut text = unit.to_owned();
    for (is_set, suffix) in suffixes {
        if is_set {
            text.push_str(suffix);
        }
    }
    Some(text)
}

/// Of a per-CPU key and its per-node twin, only the one that is set is shown.
fn show_per_cpu(memory: Option<MemoryRequest>) -> Option<String> {
    match memory {
        Some(PerCpu(size)) => Some(size.0.to_string()),
        _ => None,
    }
}

/// If neither twin is set, this one is shown as UNLIMITED.
fn show_per_node(memory: Option<MemoryRequest>) -> Option<String> {
    match memory {
        Some(PerNode(size)) => Some(size.0.to_string()),
        Some(_) => None,
        None => Some("UNLIMITED".to_owned()),
    }
}
