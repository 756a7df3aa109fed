//! The keys of cgroup.conf, and the one key of slurm.conf that limits memory without cgroups.

use super::row::{Key, field, setter, word};
use super::table::Table;
use super::value::Form::{Number, YesOrNo};
use super::value::{number, show_yes_or_no};
use crate::{CgroupPlugin, Config};

type Row = Key<Config>;

const RECORDED: &str = "the recorded size counts shared pages; a limit counts each page once";
const OWN_CGROUP: &str = "cgroups are made beneath the one that the agent is started in";

/// A flag that is shown as `yes` or `no`.
macro_rules! constraint {
    ($name:literal, $field:ident) => {
        field!($name, agent.limits.$field)
            .shows(|config| show_yes_or_no(config.agent.limits.$field))
    };
}

pub(crate) const CGROUP: Table<Config> = Table {
    location: "cgroup.conf",
    has_default_lines: false,
    sections: &[KEYS],
};

#[rustfmt::skip]
const KEYS: &[Row] = &[
    field!("AllowedRAMSpace", agent.limits.allowed_ram),
    field!("AllowedSwapSpace", agent.limits.allowed_swap),
    field!("CgroupMountpoint", agent.limits.mount_point),
    Row::choice("CgroupPlugin", PLUGINS),
    constraint!("ConstrainCores", constrain_cores),
    constraint!("ConstrainDevices", constrain_devices),
    constraint!("ConstrainRAMSpace", constrain_ram),
    constraint!("ConstrainSwapSpace", constrain_swap),
    field!("MaxRAMPercent", agent.limits.max_ram),
    field!("MaxSwapPercent", agent.limits.max_swap),
    setter!("MemorySwappiness", agent.limits.swappiness, |text| number(text, 0, 100).map(Some)),
    field!("MinRAMSpace", agent.limits.min_ram),
    Row::not_needed("CgroupSlice", OWN_CGROUP),
    Row::not_needed("CgroupJobIdPaths", "a job's cgroup is always named after its id").form(YesOrNo),
    Row::not_needed("EnableControllers", OWN_CGROUP).form(YesOrNo),
    Row::unsupported("EnableExtraControllers", "only the cpuset and memory controllers are enabled"),
    Row::not_needed("IgnoreSystemd", OWN_CGROUP).form(YesOrNo),
    Row::not_needed("IgnoreSystemdOnFailure", OWN_CGROUP).form(YesOrNo),
    Row::not_needed("SystemdTimeout", OWN_CGROUP).form(Number),
    Row::unsupported("SignalChildrenProcesses", "the way signals are passed on cannot be set").form(YesOrNo),
    Row::retired("AllowedDevicesFile"),
    Row::retired("AllowedKmemSpace"),
    Row::retired("CgroupAutomount"),
    Row::retired("CgroupReleaseAgentDir"),
    Row::retired("ConstrainKmemSpace"),
    Row::retired("MaxKmemPercent"),
    Row::retired("MinKmemSpace"),
    Row::retired("TaskAffinity"),
];

const PLUGINS: &[Row] = &[
    word!("autodetect", agent.limits.plugin = CgroupPlugin::Autodetect),
    word!("cgroup/v1", agent.limits.plugin = CgroupPlugin::V1),
    word!("cgroup/v2", agent.limits.plugin = CgroupPlugin::V2),
    word!("disabled", agent.limits.plugin = CgroupPlugin::Disabled),
];

#[rustfmt::skip]
pub(super) const SLURM_KEYS: &[Row] = &[Row::choice("JobAcctGatherParams", GATHER_PARAMS).null_default()];

const GATHER_PARAMS: &[Row] = &[
    word!("OverMemoryKill", agent.limits.over_memory_kill = true),
    word!("NoOverMemoryKill", agent.limits.over_memory_kill = false),
    Row::unsupported("NoShare", RECORDED),
    Row::unsupported("NoShared", RECORDED),
    Row::unsupported("UsePss", RECORDED),
    Row::not_needed("DisableGPUAcct", "the usage of GPUs is not recorded"),
    Row::not_needed("no_file_cache", "the page cache is never counted"),
];
