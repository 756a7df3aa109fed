//! Chooses the nodes that sinfo lists, and groups them into lines.
//!
//! Nodes share a line if they look alike in the columns that are shown.

use std::collections::{HashMap, HashSet};

use slalom_model::{Link, Node, Partition};
use slalom_render::node::{Base, State};
use slalom_render::partition::{self, PartitionView};
use slalom_render::time::Clock;

use super::fields::{Column, Split};
use super::options::Options;

/// One line of output: some nodes, perhaps none, and the first partition that they were found in.
pub struct Line<'a> {
    pub partition_view: &'a PartitionView<'a>,
    pub nodes: Vec<&'a Node>,
    pub clock: &'a Clock,
    /// This cluster's name, if `--clusters` was given.
    pub cluster: Option<&'a str>,
}

/// A line's nodes or CPUs by what they are doing: Slurm's `A/I/O/T`.
#[derive(Default)]
pub struct Counts {
    pub allocated: u64,
    pub idle: u64,
    /// Free, but out of service.
    pub other: u64,
    pub total: u64,
}

impl<'a> Line<'a> {
    pub fn partition(&self) -> &'a Partition {
        self.partition_view.partition
    }

    /// It stands for all the line's nodes in the columns that they were grouped by.
    pub fn first_node(&self) -> Option<&'a Node> {
        self.nodes.first().copied()
    }

    /// The least and the most among the nodes that have a value.
    pub fn min_and_max(&self, value: impl Fn(&Node) -> Option<u64>) -> Option<(u64, u64)> {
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
        let mut counts = Counts::default();
        for node in &self.nodes {
            let state = State::of(node);
            let (used, total) = used_and_total(node, state);
            let free = total.saturating_sub(used);
            counts.allocated += used;
            counts.total += total;
            if state.is_in_service() {
                counts.idle += free;
            } else {
                counts.other += free;
            }
        }
        counts
    }
}

/// A line that is still being filled.
struct Group<'a> {
    partition_view: &'a PartitionView<'a>,
    /// Each node with its position in the cluster.
    nodes: Vec<(usize, &'a Node)>,
}

impl<'a> Group<'a> {
    fn new(partition_view: &'a PartitionView<'a>) -> Self {
        Self {
            partition_view,
            nodes: Vec::new(),
        }
    }

    fn into_line(mut self, clock: &'a Clock, cluster: Option<&'a str>) -> Line<'a> {
        // A node that is in several partitions counts once on a line that spans them.
        self.nodes.sort_by_key(|(position, _)| *position);
        self.nodes.dedup_by_key(|(position, _)| *position);
        Line {
            partition_view: self.partition_view,
            nodes: self.nodes.into_iter().map(|(_, node)| node).collect(),
            clock,
            cluster,
        }
    }
}

/// The lines to print, in the order in which their first nodes were found.
pub fn group_nodes<'a>(
    partitions: &'a [PartitionView<'a>],
    shown: &[&Column],
    options: &Options,
    clock: &'a Clock,
    cluster: Option<&'a str>,
) -> Vec<Line<'a>> {
    let key_columns: Vec<_> = shown
        .iter()
        .filter(|column| column.split.applies(options.exact))
        .collect();
    let shows_partition_name = shown
        .iter()
        .any(|column| column.split == Split::ByPartition);

    let mut groups: Vec<Group> = Vec::new();
    let mut group_by_key = HashMap::new();
    // `--list-reasons` has each node once, under the first of its partitions.
    let lists_nodes_once = options.reasons && !options.each_node;
    let mut listed_positions = HashSet::new();
    for partition_view in partitions {
        if !wants_partition(options, partition_view.partition) {
            continue;
        }
        let mut nodes = partition_view
            .nodes
            .iter()
            .filter(|(_, node)| wants_node(options, node))
            .filter(|(position, _)| !lists_nodes_once || listed_positions.insert(*position))
            .peekable();
        if nodes.peek().is_none() && shows_partition_name && !options.each_node {
            groups.push(Group::new(partition_view));
        }
        for &(position, node) in nodes {
            let new_index = groups.len();
            let index = if options.each_node {
                new_index
            } else {
                // The key is what the node would show on a line of its own.
                let alone = Line {
                    partition_view,
                    nodes: vec![node],
                    clock,
                    cluster,
                };
                let key: Vec<_> = key_columns
                    .iter()
                    .map(|column| match column.split {
                        Split::ByCpusIfExact => node.spec.hardware.cpus.to_string(),
                        _ => (column.cell)(&alone).text().into_owned(),
                    })
                    .collect();
                *group_by_key.entry(key).or_insert(new_index)
            };
            if index == new_index {
                groups.push(Group::new(partition_view));
            }
            groups[index].nodes.push((position, node));
        }
    }
    groups
        .into_iter()
        .map(|group| group.into_line(clock, cluster))
        .collect()
}

/// A hidden partition is listed only with `--all`, or when it is named.
fn wants_partition(options: &Options, partition: &Partition) -> bool {
    match &options.partitions {
        Some(names) => names.contains(&partition.name),
        None => options.all || partition::is_listed(partition),
    }
}

fn wants_node(options: &Options, node: &Node) -> bool {
    let state = State::of(node);
    let responds = node.link == Link::Up;
    let is_named = |names: &HashSet<String>| names.contains(&node.spec.name);
    let has_wanted_state = match &options.states {
        Some(states) => states.matches(state),
        None if options.reasons => state.base == Base::Down || state.draining || state.failing,
        None => true,
    };
    options.nodes.as_ref().is_none_or(is_named)
        && has_wanted_state
        && (options.future || state.base != Base::Future)
        && (!options.dead || !responds)
        && (!options.responding || responds)
}
