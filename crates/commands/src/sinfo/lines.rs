//! Which nodes share a line: those that look alike in the columns that are shown.

use std::collections::HashMap;

use slalom_model::{Link, Node, Partition};
use slalom_render::node::{Base, State};
use slalom_render::partition::{self, PartitionView};
use slalom_render::time::Clock;

use super::fields::{Apart, Value};
use super::options::Options;

/// Some nodes, perhaps none, and the first partition that they were found in.
pub struct Line<'a> {
    pub of: &'a PartitionView<'a>,
    pub nodes: Vec<&'a Node>,
    pub clock: &'a Clock,
}

/// Allocated, idle, other and total.
pub type Counts = [u64; 4];

impl<'a> Line<'a> {
    pub fn partition(&self) -> &'a Partition {
        self.of.partition
    }

    /// It stands for the others in whatever they were merged by.
    pub fn first(&self) -> Option<&'a Node> {
        self.nodes.first().copied()
    }

    /// The least and the most among the nodes that have a value.
    pub fn span(&self, value: impl Fn(&Node) -> Option<u64>) -> Option<(u64, u64)> {
        let values = || self.nodes.iter().filter_map(|node| value(node));
        values().min().zip(values().max())
    }

    pub fn node_counts(&self) -> Counts {
        self.count(|_, state| (state.is_busy().into(), 1))
    }

    pub fn cpu_counts(&self) -> Counts {
        self.count(|node, _| (node.used.cpus.len().into(), node.spec.hardware.cpus.into()))
    }

    fn count(&self, used_and_total: impl Fn(&Node, State) -> (u64, u64)) -> Counts {
        self.nodes
            .iter()
            .fold([0; 4], |[allocated, idle, other, total], node| {
                let state = State::of(node);
                let (used, all) = used_and_total(node, state);
                let free = all.saturating_sub(used);
                let (idle, other) = if state.is_in_service() {
                    (idle + free, other)
                } else {
                    (idle, other + free)
                };
                [allocated + used, idle, other, total + all]
            })
    }
}

pub fn merge<'a>(
    partitions: &'a [PartitionView<'a>],
    shown: &[&Value],
    options: &Options,
    clock: &'a Clock,
) -> Vec<Line<'a>> {
    let separates = |value: &&&Value| match value.apart {
        Apart::Never => false,
        Apart::IfExact => options.exact,
        Apart::Always | Apart::ByPartition => true,
    };
    let separating: Vec<_> = shown.iter().filter(separates).collect();
    let names_partitions = shown.iter().any(|value| value.apart == Apart::ByPartition);
    let mut groups: Vec<(&PartitionView, Vec<(usize, &Node)>)> = Vec::new();
    let mut places = HashMap::new();
    for of in partitions
        .iter()
        .filter(|view| wants_partition(options, view.partition))
    {
        let mut nodes = of
            .nodes
            .iter()
            .filter(|(_, node)| wants_node(options, node))
            .peekable();
        if nodes.peek().is_none() && names_partitions && !options.each_node {
            groups.push((of, Vec::new()));
        }
        for &(position, node) in nodes {
            let mut place = groups.len();
            if !options.each_node {
                let alone = Line {
                    of,
                    nodes: vec![node],
                    clock,
                };
                let looks: Vec<_> = separating.iter().map(|value| (value.of)(&alone)).collect();
                place = *places.entry(looks).or_insert(place);
            }
            match groups.get_mut(place) {
                Some((_, members)) => members.push((position, node)),
                None => groups.push((of, vec![(position, node)])),
            }
        }
    }
    let line = |(of, mut members): (_, Vec<(usize, &'a Node)>)| {
        // A node that is in several partitions counts once on a line that spans them.
        members.sort_by_key(|(position, _)| *position);
        members.dedup_by_key(|(position, _)| *position);
        Line {
            of,
            nodes: members.into_iter().map(|(_, node)| node).collect(),
            clock,
        }
    };
    groups.into_iter().map(line).collect()
}

fn wants_partition(options: &Options, partition: &Partition) -> bool {
    match options.partitions.is_empty() {
        true => options.all || partition::is_listed(partition),
        false => options.partitions.contains(&partition.name),
    }
}

fn wants_node(options: &Options, node: &Node) -> bool {
    let state = State::of(node);
    let responds = node.link == Link::Up;
    (options.nodes.is_empty() || options.nodes.contains(&node.spec.name))
        && (options.future || state.base != Base::Future)
        && (!options.dead || !responds)
        && (!options.responding || responds)
        && (!options.reasons || state.base == Base::Down || state.draining || state.failing)
        && options
            .states
            .as_ref()
            .is_none_or(|states| states.admits(state))
}
