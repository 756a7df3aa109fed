//! The keys of cgroup.conf, and the one of slurm.conf that limits memory without cgroups.

use crate::keys::table::{Key, Table, field, setter, word};
use crate::keys::value::Form::{Number, YesOrNo};
use crate::keys::value::number;
use crate::{CgroupPlugin, Config};

type Row = Key<Config>;

pub(crate) const CGROUP: Table<Config> = Table {
    place: "cgroup.conf",
    has_defaults: false,
    sections: &[CGROUP_KEYS],
};

pub(super) const KEYS: &[Row] = &[Row::choice("JobAcctGatherParams", GATHERING).null()];

macro_rules! constraint {
    ($name:literal, $field:ident) => {
        field!($name, agent.limits.$field).shows(|config| {
            Some(
                if config.agent.limits.$field {
                    "yes"
                } else {
                    "no"
                }
                .to_owned(),
            )
        })
    };
}

const RECORDED: &str = "the recorded size counts shared pages; a limit counts each page once";
const OWN_CGROUP: &str = "cgroups are made beneath the one that the agent is started in";

const GATHERING: &[Row] = &[
    word!("OverMemoryKill", agent.limits.over_memory_kill = true),
    word!("NoOverMemoryKill", agent.limits.over_memory_kill = false),
    Row::unsupported("NoShare", RECORDED),
    Row::unsupported("NoShared", RECORDED),
    Row::unsupported("UsePss", RECORDED),
    Row::not_needed("DisableGPUAcct", "the usage of GPUs is not recorded"),
    Row::not_needed("no_file_cache", "the page cache is never counted"),
];

const PLUGINS: &[Row] = &[
    word!("autodetect", agent.limits.plugin = CgroupPlugin::Autodetect),
    word!("cgroup/v1", agent.limits.plugin = CgroupPlugin::V1),
    word!("cgroup/v2", agent.limits.plugin = CgroupPlugin::V2),
    word!("disabled", agent.limits.plugin = CgroupPlugin::Disabled),
];

const CGROUP_KEYS: &[Row] = &[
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
    setter!("MemorySwappiness", agent.limits.swappiness, |text| number(
        text, 0, 100
    )
    .map(Some)),
    field!("MinRAMSpace", agent.limits.min_ram),
    Row::not_needed("CgroupSlice", OWN_CGROUP),
    Row::not_needed(
        "CgroupJobIdPaths",
        "a job's cgroup is always named after its id",
    )
    .form(YesOrNo),
    Row::not_needed("EnableControllers", OWN_CGROUP).form(YesOrNo),
    Row::unsupported(
        "EnableExtraControllers",
        "only the cpuset and memory controllers are enabled",
    ),
    Row::not_needed("IgnoreSystemd", OWN_CGROUP).form(YesOrNo),
    Row::not_needed("IgnoreSystemdOnFailure", OWN_CGROUP).form(YesOrNo),
    Row::not_needed("SystemdTimeout", OWN_CGROUP).form(Number),
    Row::unsupported(
        "SignalChildrenProcesses",
        "the way signals are passed on cannot be set",
    )
    .form(YesOrNo),
    Row::retired("AllowedDevicesFile"),
    Row::retired("AllowedKmemSpace"),
    Row::retired("CgroupAutomount"),
    Row::retired("CgroupReleaseAgentDir"),
    Row::retired("ConstrainKmemSpace"),
    Row::retired("MaxKmemPercent"),
    Row::retired("MinKmemSpace"),
    Row::retired("TaskAffinity"),
];
