//! topology.conf: the tree of switches above the nodes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use slalom_model::{Switch, hostlist};

use crate::keys::table::{Key, Table, setter};
use crate::keys::value::Value;
use crate::report::{Findings, Line};
use crate::{Config, Status};

/// No real network is deeper, so only switches that lie below themselves get this far.
const LEVELS_LIMIT: u32 = 32;
const ONLY_TREES: &str = "only a tree of switches is followed";

type Row = Key<Switch>;

pub(crate) const SWITCH: Table<Switch> = Table {
    place: "topology.conf",
    has_defaults: false,
    sections: &[&[
        setter!("SwitchName", name, Value::read),
        setter!("Nodes", nodes, hostlist::expand),
        setter!("Switches", switches, hostlist::expand),
        setter!("LinkSpeed", link_speed, Value::read),
        Row::unsupported("BlockName", ONLY_TREES),
        Row::unsupported("BlockSizes", ONLY_TREES),
        Row::unsupported("RingName", ONLY_TREES),
    ]],
};

pub(crate) fn define(config: &mut Config, lines: &[Arc<Line>], findings: &mut Findings) {
    let (mut switches, mut origins, mut positions) = (Vec::new(), Vec::new(), HashMap::new());
    for line in lines {
        let mut switch = Switch {
            link_speed: 1,
            ..Switch::default()
        };
        let mistakes = findings.mistakes;
        SWITCH.apply(&mut switch, [line], findings);
        if switch.name.is_empty() || findings.mistakes > mistakes || !config.follows_switches {
            continue;
        }
        if switch.nodes.is_empty() == switch.switches.is_empty() {
            findings.add(
                line,
                Status::Wrong,
                "SwitchName",
                "a switch has either Nodes or Switches",
            );
        } else if positions
            .insert(switch.name.clone(), switches.len())
            .is_some()
        {
            findings.add(
                line,
                Status::Wrong,
                "SwitchName",
                format_args!("{} is described twice", switch.name),
            );
        }
        let (known, unknown): (Vec<_>, Vec<_>) = switch
            .nodes
            .into_iter()
            .partition(|name| config.node(name).is_some());
        if !unknown.is_empty() {
            let names = hostlist::fold(&unknown);
            findings.add(
                line,
                Status::Doubtful,
                "Nodes",
                format_args!("slurm.conf has no {names}"),
            );
        }
        switches.push(Switch {
            nodes: known,
            ..switch
        });
        origins.push(line);
    }
    if let Some(line) = lines.first().filter(|_| !config.follows_switches) {
        findings.add(
            line,
            Status::Doubtful,
            "",
            "this file has no effect until TopologyPlugin is topology/tree",
        );
    }
    let mut children = Vec::new();
    for (switch, line) in switches.iter().zip(&origins) {
        if let Some(name) = switch
            .switches
            .iter()
            .find(|name| !positions.contains_key(*name))
        {
            return findings.add(
                line,
                Status::Wrong,
                "Switches",
                format_args!("there is no switch {name:?}"),
            );
        }
        children.push(
            switch
                .switches
                .iter()
                .map(|name| positions[name])
                .collect::<Vec<_>>(),
        );
    }
    for level in 0..LEVELS_LIMIT {
        for (position, below) in children.iter().enumerate() {
            if below.iter().any(|child| switches[*child].level >= level) {
                switches[position].level = level + 1;
            }
        }
    }
    if let Some(position) = switches
        .iter()
        .position(|switch| switch.level == LEVELS_LIMIT)
    {
        return findings.add(
            origins[position],
            Status::Wrong,
            "Switches",
            "the switches below this one form a loop",
        );
    }
    let mut upwards: Vec<usize> = (0..switches.len()).collect();
    upwards.sort_by_key(|position| switches[*position].level);
    for position in upwards {
        let below = children[position]
            .iter()
            .chain([&position])
            .flat_map(|own| &switches[*own].nodes);
        let mut nodes: Vec<_> = below
            .collect::<BTreeSet<_>>()
            .into_iter()
            .cloned()
            .collect();
        nodes.sort_by(|left, right| hostlist::natural_order(left, right));
        switches[position].nodes = nodes;
    }
    config.policy.switches = switches;
}
