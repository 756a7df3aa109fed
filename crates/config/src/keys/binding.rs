//! The keys of slurm.conf about binding tasks to CPUs, and about those CPUs' frequencies.

use slalom_model::{BindUnit, SyntaxError};

use super::row::{Key, setter, word};
use super::value;
use crate::Config;

type Row = Key<Config>;

const GOVERNORS: &[&str] = &[
    "Conservative",
    "OnDemand",
    "Performance",
    "PowerSave",
    "SchedUtil",
    "UserSpace",
];

#[rustfmt::skip]
pub(super) const KEYS: &[Row] = &[
    Row::unsupported("CpuFreqDef", "only a governor can be the default").except(DEFAULT_GOVERNORS).default("Unknown"),
    setter!("CpuFreqGovernors", agent.binding.governors, parse_governors).default("OnDemand,Performance,UserSpace"),
    Row::choice("TaskPlugin", PLUGINS).null_default(),
    Row::choice("TaskPluginParam", PARAMETERS).default("(null type)"),
];

#[rustfmt::skip]
const DEFAULT_GOVERNORS: &[Row] = &[
    word!("Conservative", agent.binding.governor = Some("conservative".into())),
    word!("OnDemand", agent.binding.governor = Some("ondemand".into())),
    word!("Performance", agent.binding.governor = Some("performance".into())),
    word!("PowerSave", agent.binding.governor = Some("powersave".into())),
    word!("SchedUtil", agent.binding.governor = Some("schedutil".into())),
    word!("UserSpace", agent.binding.governor = Some("userspace".into())),
    Row::not_needed("Unknown", "there is no default governor"),
];

const PLUGINS: &[Row] = &[
    word!("task/affinity", agent.binding.is_on = true),
    word!("task/cgroup", agent.limits.uses_cgroups = true),
    Row::not_needed("task/none", "tasks are bound only if that is asked for"),
    Row::retired("task/cray_aries"),
];

const PARAMETERS: &[Row] = &[
    word!("None", agent.binding.unit = Some(BindUnit::None)),
    word!("Sockets", agent.binding.unit = Some(BindUnit::Sockets)),
    word!("Cores", agent.binding.unit = Some(BindUnit::Cores)),
    word!("Threads", agent.binding.unit = Some(BindUnit::Threads)),
    setter!("Autobind", agent.binding.autobind, parse_bind_unit),
    word!("Verbose", agent.binding.is_verbose = true),
    Row::unsupported("OOMKillStep", "a job that runs out of memory ends whole"),
    Row::unsupported("SlurmdOffSpec", "an agent is not bound to any CPUs"),
    Row::unsupported("SlurmdSpecOverride", "only slurm.conf sets cores aside"),
    Row::retired("Boards"),
    Row::retired("Cpusets"),
    Row::retired("Sched"),
];

/// A unit in the singular or the plural, as Autobind and CpuBind take it. `off` leaves it unset.
pub(super) fn parse_bind_unit(text: &str) -> Result<Option<BindUnit>, SyntaxError> {
    match text.to_ascii_lowercase().trim_end_matches('s') {
        "" | "off" => Ok(None),
        "none" => Ok(Some(BindUnit::None)),
        "socket" => Ok(Some(BindUnit::Sockets)),
        "ldom" => Ok(Some(BindUnit::Domains)),
        "core" => Ok(Some(BindUnit::Cores)),
        "thread" => Ok(Some(BindUnit::Threads)),
        _ => Err(SyntaxError::not(text, "none, socket, ldom, core or thread")),
    }
}

/// The governors in a list, in lower case as the kernel spells them.
fn parse_governors(text: &str) -> Result<Vec<String>, SyntaxError> {
    let mut governors = Vec::new();
    for item in value::list_items(text) {
        if value::is_any_of(item, GOVERNORS) {
            governors.push(item.to_ascii_lowercase());
        } else if !item.eq_ignore_ascii_case("Unknown") {
            return Err(value::not_one_of(item, GOVERNORS));
        }
    }
    Ok(governors)
}
