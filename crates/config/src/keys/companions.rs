//! The keys of slalom.conf and topology.conf, which lie beside slurm.conf.

use slalom_model::hostlist;

use super::unsupported::TOPOLOGY;
use crate::Config;
use crate::table::{Key, Table, field};
use crate::value::Form::{Hosts, Number};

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
    sections: &[&[
        field!("AdminHosts", admin_hosts, hostlist::expand),
        field!("PmixLibrary", agent.pmix_library),
        Row::choice("SchedulingPolicy", super::parameters::STRATEGIES),
    ]],
};

pub(crate) const SWITCH: Table<Config> =
    Table { place: "topology.conf", has_defaults: false, sections: &[SWITCH_KEYS] };

const SWITCH_KEYS: &[Row] = &[
    Row::unsupported("SwitchName", TOPOLOGY),
    Row::unsupported("BlockName", TOPOLOGY),
    Row::unsupported("RingName", TOPOLOGY),
    Row::unsupported("BlockSizes", TOPOLOGY),
    Row::unsupported("Nodes", TOPOLOGY).form(Hosts),
    Row::unsupported("Switches", TOPOLOGY).form(Hosts),
    Row::not_needed("LinkSpeed", "Slurm does not use it either").form(Number),
];
