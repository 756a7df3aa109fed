//! The keys of slurm.conf for binding tasks to CPUs, and for those CPUs' frequencies.

use slalom_model::{BindUnit, SyntaxError};

use crate::Config;
use crate::keys::table::{Key, setter, word};
use crate::keys::value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    /// TaskPlugin names task/affinity.
    pub is_on: bool,
    /// For steps that do not say.
    pub unit: Option<BindUnit>,
    /// For those of them whose tasks match no count of sockets, cores or threads.
    pub last_resort: Option<BindUnit>,
    pub is_verbose: bool,
    /// CpuFreqDef, in the kernel's spelling.
    pub governor: Option<String>,
    /// CpuFreqGovernors, in the same.
    pub governors: Vec<String>,
}

impl Default for Binding {
    fn default() -> Self {
        let governors = ["ondemand", "performance", "userspace"]
            .map(str::to_owned)
            .into();
        Self {
            is_on: false,
            unit: None,
            last_resort: None,
            is_verbose: false,
            governor: None,
            governors,
        }
    }
}

type Row = Key<Config>;

const GOVERNORS: &[&str] = &[
    "Conservative",
    "OnDemand",
    "Performance",
    "PowerSave",
    "SchedUtil",
    "UserSpace",
];

pub(super) const KEYS: &[Row] = &[
    Row::unsupported("CpuFreqDef", "only a governor can be the default")
        .except(DEFAULT_GOVERNORS)
        .default("Unknown"),
    setter!("CpuFreqGovernors", agent.binding.governors, governors)
        .default("OnDemand,Performance,UserSpace"),
    Row::choice("TaskPlugin", PLUGINS).null(),
    Row::choice("TaskPluginParam", PARAMETERS).default("(null type)"),
];

const DEFAULT_GOVERNORS: &[Row] = &[
    word!(
        "Conservative",
        agent.binding.governor = Some("conservative".into())
    ),
    word!("OnDemand", agent.binding.governor = Some("ondemand".into())),
    word!(
        "Performance",
        agent.binding.governor = Some("performance".into())
    ),
    word!(
        "PowerSave",
        agent.binding.governor = Some("powersave".into())
    ),
    word!(
        "SchedUtil",
        agent.binding.governor = Some("schedutil".into())
    ),
    word!(
        "UserSpace",
        agent.binding.governor = Some("userspace".into())
    ),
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
    setter!("Autobind", agent.binding.last_resort, unit),
    word!("Verbose", agent.binding.is_verbose = true),
    Row::unsupported("OOMKillStep", "a job that runs out of memory ends whole"),
    Row::unsupported("SlurmdOffSpec", "no cores are set aside"),
    Row::unsupported("SlurmdSpecOverride", "no cores are set aside"),
    Row::retired("Boards"),
    Row::retired("Cpusets"),
    Row::retired("Sched"),
];

pub(super) fn unit(text: &str) -> Result<Option<BindUnit>, SyntaxError> {
    Ok(Some(
        match text.to_ascii_lowercase().trim_end_matches('s') {
            "" | "off" => return Ok(None),
            "none" => BindUnit::None,
            "socket" => BindUnit::Sockets,
            "ldom" => BindUnit::Domains,
            "core" => BindUnit::Cores,
            "thread" => BindUnit::Threads,
            _ => return Err(SyntaxError::not(text, "none, socket, ldom, core or thread")),
        },
    ))
}

fn governors(text: &str) -> Result<Vec<String>, SyntaxError> {
    let governor = |item: &str| match value::is_any_of(item, GOVERNORS) {
        true => Ok(item.to_ascii_lowercase()),
        false => Err(SyntaxError::not(
            item,
            format_args!("one of {}", GOVERNORS.join(", ")),
        )),
    };
    value::items(text)
        .filter(|item| !value::is_any_of(item, &["Unknown"]))
        .map(governor)
        .collect()
}
