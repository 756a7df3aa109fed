//! `scontrol show topology [NAME] [unit=SWITCH] [node=NODES]`.

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Switch, hostlist};
use slalom_protocol::calls;

use super::load_error;
use super::record::Record;
use crate::scontrol::Assignment;

/// The name of the one topology.
const DEFAULT_TOPOLOGY: &str = "default";

/// Which switches are wanted.
#[derive(Default)]
struct Choice<'a> {
    /// The topology. As in Slurm's earlier releases, it may also be a switch or a node.
    name: Option<&'a str>,
    switch: Option<&'a str>,
    /// A host list. A switch must be above all of its nodes.
    nodes: Option<&'a str>,
}

impl<'a> Choice<'a> {
    fn read(words: &'a [String]) -> Result<Self, Failure> {
        let mut choice = Self::default();
        for word in words {
            let assignment = Assignment::of(word);
            if !word.contains('=') {
                if let Some(name) = choice.name.replace(word) {
                    return Err(Failure::bare(format_args!(
                        "Too many arguments ({word}), the topology name ({name}) is already defined"
                    )));
                }
            } else if assignment.is("nodes", 1) {
                choice.nodes = Some(assignment.value);
            } else if assignment.is("unit switch block ring", 1) {
                choice.switch = Some(assignment.value);
            } else {
                return Err(Failure::bare(format_args!("Unknown argument {word}"))
                    .hint("write switch=NAME or node=NODES"));
            }
        }
        Ok(choice)
    }

    /// Slurm's line for when no switch is as wanted.
    fn no_match(&self) -> String {
        let mut line = "Topology information contains no switch".to_owned();
        if let Some(name) = self.switch {
            line += &format!(" named {name}");
        }
        if let Some(list) = self.nodes {
            line += &format!(" with nodes {list}");
        }
        line
    }
}

/// As in Slurm, finding no switch is no failure.
pub fn show(words: &[String]) -> Result<u8, Failure> {
    let choice = Choice::read(words)?;
    let mut switches = connect::client()?
        .call(calls::topology())
        .map_err(|refusal| load_error("slurm_load_topo", &refusal))?;
    if switches.is_empty() {
        output::hint("the network is taken to be flat; TopologyPlugin=topology/tree has switches");
        return Ok(0);
    }
    if let Some(name) = choice.name
        && name != DEFAULT_TOPOLOGY
    {
        switches.retain(|switch| switch.name == name || is_above(switch, name));
        if switches.is_empty() {
            output::complain(
                "slurm_load_topo error: Requested topology configuration is not available",
            );
            return Ok(0);
        }
    }
    switches.retain(|switch| {
        choice.switch.is_none_or(|name| switch.name == name)
            && choice.nodes.is_none_or(|list| is_above(switch, list))
    });
    if switches.is_empty() {
        output::error(choice.no_match());
    }
    let max_characters = max_line_length();
    for switch in &switches {
        let text = describe(switch).text(true);
        let line: String = text
            .trim_end_matches('\n')
            .chars()
            .take(max_characters)
            .collect();
        output::line(line);
    }
    Ok(0)
}

fn is_above(switch: &Switch, node_list: &str) -> bool {
    let names = hostlist::expand(node_list).unwrap_or_default();
    !names.is_empty() && names.iter().all(|name| switch.nodes.contains(name))
}

fn max_line_length() -> usize {
    let text = std::env::var("SLURM_TOPO_LEN").unwrap_or_default();
    match text.parse() {
        Ok(0) | Err(_) => usize::MAX,
        Ok(length) => length,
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
