//! `scontrol show topology`.

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Switch, hostlist};
use slalom_protocol::calls;

use super::record::Record;
use super::{Style, load_error};

/// With a name, it shows that switch, or the switches above that node.
pub fn show(name: Option<&str>, _: &Style) -> Result<u8, Failure> {
    let mut switches = connect::client()?
        .call(calls::topology())
        .map_err(|refusal| load_error("slurm_load_topo", &refusal))?;
    if switches.is_empty() {
        output::error("No topology information available");
        return Ok(0);
    }
    if let Some(name) = name {
        switches
            .retain(|switch| switch.name == name || switch.nodes.iter().any(|node| node == name));
        if switches.is_empty() {
            let line = format!("Topology information contains no switch or node named {name}");
            return Err(Failure::error(line));
        }
    }
    for switch in &switches {
        output::print(describe(switch).text(true));
    }
    Ok(0)
}

fn describe(switch: &Switch) -> Record {
    let mut out = Record::new();
    out.pair("SwitchName", &switch.name)
        .pair("Level", switch.level)
        .pair("LinkSpeed", switch.link_speed)
        .pair("Nodes", hostlist::fold(&switch.nodes));
    if !switch.switches.is_empty() {
        out.pair("Switches", hostlist::fold(&switch.switches));
    }
    out
}
