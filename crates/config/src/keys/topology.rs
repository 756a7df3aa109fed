//! The keys of a line of topology.conf. `load/topology.rs` joins the lines into a tree.

use slalom_model::{Switch, hostlist};

use super::row::{Key, setter};
use super::table::Table;
use super::value::Value;

type Row = Key<Switch>;

const ONLY_TREES: &str = "only a tree of switches is followed";

pub(crate) const SWITCH: Table<Switch> = Table {
    location: "topology.conf",
    has_default_lines: false,
    sections: &[&[
        setter!("SwitchName", name, Value::parse),
        setter!("Nodes", nodes, hostlist::expand),
        setter!("Switches", switches, hostlist::expand),
        setter!("LinkSpeed", link_speed, Value::parse),
        Row::unsupported("BlockName", ONLY_TREES),
        Row::unsupported("BlockSizes", ONLY_TREES),
        Row::unsupported("RingName", ONLY_TREES),
    ]],
};
