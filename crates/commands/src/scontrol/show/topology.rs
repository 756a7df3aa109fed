//! `scontrol show topology`.

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Switch, hostlist};
use slalom_protocol::calls;

use super::load_error;
use super::record::Record;
use crate::scontrol::Assignment;

/// Each word narrows the switches that are shown: see [`is_picked_by`].
pub fn show(words: &[String]) -> Result<u8, Failure> {
    let mut switches = connect::client()?
        .call(calls::topology())
        .map_err(|refusal| load_error("slurm_load_topo", &refusal))?;
    if switches.is_empty() {
        output::error("No topology information available");
        return Ok(0);
    }
    for word in words {
        switches.retain(|switch| is_picked_by(switch, word));
        if switches.is_empty() {
            let name = word.rsplit('=').next().unwrap_or_default();
            let line = format!("Topology information contains no switch or node named {name}");
            return Err(Failure::error(line));
        }
    }
    for switch in &switches {
        output::print(describe(switch).text(true));
    }
    Ok(0)
}

/// `switch=NAME` or `unit=NAME` picks that switch, and `node=NODES` those that are above all of the
/// nodes. A plain name is either, or `default`, which is the name of the one topology.
fn is_picked_by(switch: &Switch, word: &str) -> bool {
    let is_above = |list: &str| {
        let names = hostlist::expand(list).unwrap_or_default();
        !names.is_empty() && names.iter().all(|name| switch.nodes.contains(name))
    };
    let assignment = Assignment::of(word);
    if !word.contains('=') {
        word == "default" || switch.name == word || is_above(word)
    } else if assignment.is("nodes", 1) {
        is_above(assignment.value)
    } else {
        assignment.is("switch unit", 1) && switch.name == assignment.value
    }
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
