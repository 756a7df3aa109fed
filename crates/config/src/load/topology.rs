//! Joins the lines of topology.conf into a tree of switches, with the nodes as its leaves.

use std::collections::HashMap;
use std::sync::Arc;

use slalom_model::{Switch, hostlist};

use crate::Config;
use crate::keys::SWITCH;
use crate::report::{Findings, Line};

/// No real network is this deep, so a switch reaches this level only if there is a loop below it.
const LOOP_LEVEL: u32 = 32;

pub(super) fn define_switches(config: &mut Config, lines: &[Arc<Line>], findings: &mut Findings) {
    let mut tree = Tree::default();
    for line in lines {
        let mut switch = Switch {
            link_speed: 1,
            ..Switch::default()
        };
        let earlier_mistakes = findings.mistakes;
        SWITCH.apply(&mut switch, [line], findings);
        let is_usable = !switch.name.is_empty() && findings.mistakes == earlier_mistakes;
        if is_usable && config.follows_switches {
            tree.add(switch, line, config, findings);
        }
    }
    if !config.follows_switches
        && let Some(line) = lines.first()
    {
        let note = "this file has no effect until TopologyPlugin is topology/tree";
        findings.doubtful(line, "", note);
    }
    let Some(children) = tree.find_children(findings) else {
        return;
    };
    tree.set_levels(&children);
    let is_above_loop = |switch: &Switch| switch.level == LOOP_LEVEL;
    if let Some(position) = tree.switches.iter().position(is_above_loop) {
        let note = "the switches below this one form a loop";
        findings.wrong(tree.lines[position], "Switches", note);
        return;
    }
    tree.add_nodes_from_below(&children);
    config.policy.switches = tree.switches;
}

/// The switches so far. Each is known by its position in `switches`.
#[derive(Default)]
struct Tree<'a> {
    switches: Vec<Switch>,
    /// The line that defines each switch.
    lines: Vec<&'a Arc<Line>>,
    positions_by_name: HashMap<String, usize>,
}

impl<'a> Tree<'a> {
    fn add(
        &mut self,
        mut switch: Switch,
        line: &'a Arc<Line>,
        config: &Config,
        findings: &mut Findings,
    ) {
        if switch.nodes.is_empty() == switch.switches.is_empty() {
            findings.wrong(line, "SwitchName", "a switch has either Nodes or Switches");
        } else {
            let position = self.switches.len();
            let earlier = self.positions_by_name.insert(switch.name.clone(), position);
            if earlier.is_some() {
                findings.wrong(
                    line,
                    "SwitchName",
                    format!("{} is described twice", switch.name),
                );
            }
        }
        let (known, unknown): (Vec<_>, Vec<_>) = switch
            .nodes
            .into_iter()
            .partition(|name| config.node(name).is_some());
        if !unknown.is_empty() {
            let note = format!("slurm.conf has no {}", hostlist::fold(&unknown));
            findings.doubtful(line, "Nodes", note);
        }
        switch.nodes = known;
        self.switches.push(switch);
        self.lines.push(line);
    }

    /// For each switch, the positions of those directly below it. `None` if one does not exist.
    fn find_children(&self, findings: &mut Findings) -> Option<Vec<Vec<usize>>> {
        let mut children = Vec::new();
        for (switch, line) in self.switches.iter().zip(&self.lines) {
            let mut positions = Vec::new();
            for name in &switch.switches {
                let Some(position) = self.positions_by_name.get(name) else {
                    findings.wrong(line, "Switches", format!("there is no switch {name:?}"));
                    return None;
                };
                positions.push(*position);
            }
            children.push(positions);
        }
        Some(children)
    }

    /// Puts each switch one level above its highest child. A switch with only nodes is at level 0.
    fn set_levels(&mut self, children: &[Vec<usize>]) {
        for level in 0..LOOP_LEVEL {
            for (parent, children) in children.iter().enumerate() {
                if children
                    .iter()
                    .any(|child| self.switches[*child].level >= level)
                {
                    self.switches[parent].level = level + 1;
                }
            }
        }
    }

    /// Makes each switch's `nodes` all the nodes below it, once each and in natural order.
    fn add_nodes_from_below(&mut self, children: &[Vec<usize>]) {
        let mut lowest_first: Vec<usize> = (0..self.switches.len()).collect();
        lowest_first.sort_by_key(|position| self.switches[*position].level);
        for parent in lowest_first {
            let mut nodes = std::mem::take(&mut self.switches[parent].nodes);
            for child in &children[parent] {
                nodes.extend_from_slice(&self.switches[*child].nodes);
            }
            nodes.sort_by(|left, right| hostlist::natural_order(left, right));
            nodes.dedup();
            self.switches[parent].nodes = nodes;
        }
    }
}
