//! The keys of slalom.conf, cgroup.conf and topology.conf, which lie beside slurm.conf.

use slalom_model::hostlist;

use super::unsupported::TOPOLOGY;
use crate::Config;
use crate::table::{Key, Table, field};
use crate::value::Form::{Decimal, Hosts, Number, Words, YesOrNo};

type Row = Key<Config>;

/// Files that Slurm would read from the same folder, and what happens without them.
pub(crate) const UNREAD_FILES: [(&str, &str); 5] = [
    ("oci.conf", "jobs are not run in containers"),
    ("plugstack.conf", "SPANK plugins are not loaded"),
    ("resources.yaml", "hierarchical resources are not counted"),
    ("job_submit.lua", "Lua scripts are not run"),
    ("topology.yaml", TOPOLOGY),
];

pub(crate) const SLALOM: Table<Config> = Table {
    place: "slalom.conf",
    has_defaults: false,
    sections: &[&[field!("AdminHosts", admin_hosts, hostlist::expand)]],
};

pub(crate) const CGROUP: Table<Config> = Table { place: "cgroup.conf", has_defaults: false, sections: &[CGROUP_KEYS] };

pub(crate) const SWITCH: Table<Config> =
    Table { place: "topology.conf", has_defaults: false, sections: &[SWITCH_KEYS] };

const CONFINEMENT: &str = "jobs are not confined by cgroups";
const NO_CGROUPS: &str = "processes are tracked without cgroups";

const CGROUP_KEYS: &[Row] = &[
    Row::not_needed("CgroupMountpoint", NO_CGROUPS),
    Row::not_needed("CgroupPlugin", NO_CGROUPS).form(Words(&["autodetect", "cgroup/v1", "cgroup/v2", "disabled"])),
    Row::not_needed("CgroupSlice", NO_CGROUPS),
    Row::not_needed("CgroupJobIdPaths", NO_CGROUPS).form(YesOrNo),
    Row::not_needed("EnableControllers", NO_CGROUPS).form(YesOrNo),
    Row::not_needed("EnableExtraControllers", NO_CGROUPS),
    Row::not_needed("IgnoreSystemd", NO_CGROUPS).form(YesOrNo),
    Row::not_needed("IgnoreSystemdOnFailure", NO_CGROUPS).form(YesOrNo),
    Row::not_needed("SystemdTimeout", NO_CGROUPS).form(Number),
    Row::unsupported("AllowedRAMSpace", CONFINEMENT).form(Decimal).default("100"),
    Row::unsupported("AllowedSwapSpace", CONFINEMENT).form(Decimal),
    Row::unsupported("ConstrainCores", CONFINEMENT).form(YesOrNo),
    Row::unsupported("ConstrainDevices", CONFINEMENT).form(YesOrNo),
    Row::unsupported("ConstrainRAMSpace", CONFINEMENT).form(YesOrNo),
    Row::unsupported("ConstrainSwapSpace", CONFINEMENT).form(YesOrNo),
    Row::unsupported("MaxRAMPercent", CONFINEMENT).form(Decimal).default("100"),
    Row::unsupported("MaxSwapPercent", CONFINEMENT).form(Decimal).default("100"),
    Row::unsupported("MemorySwappiness", CONFINEMENT).form(Number),
    Row::unsupported("MinRAMSpace", CONFINEMENT).form(Number),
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

const SWITCH_KEYS: &[Row] = &[
    Row::unsupported("SwitchName", TOPOLOGY),
    Row::unsupported("BlockName", TOPOLOGY),
    Row::unsupported("RingName", TOPOLOGY),
    Row::unsupported("BlockSizes", TOPOLOGY),
    Row::unsupported("Nodes", TOPOLOGY).form(Hosts),
    Row::unsupported("Switches", TOPOLOGY).form(Hosts),
    Row::not_needed("LinkSpeed", "Slurm does not use it either").form(Number),
];
