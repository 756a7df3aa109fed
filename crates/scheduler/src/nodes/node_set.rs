//! Collections whose keys are node ids.

use std::ops::{Index, IndexMut, Range};

use slalom_model::{IndexSet, NodeId};

/// It is kept as ranges of ids, so even a set of thousands of nodes is usually tiny.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct NodeSet(IndexSet);

impl NodeSet {
    pub fn len(&self) -> u32 {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(node.0)
    }

    /// In order of id, which need not be the order of slurm.conf.
    pub fn iter(&self) -> impl Iterator<Item = NodeId> + Clone + '_ {
        self.0.iter().map(NodeId)
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<NodeId>> + Clone + '_ {
        let ranges = self.0.ranges();
        ranges.map(|range| NodeId(range.start)..NodeId(range.end))
    }

    pub fn union(&self, other: &Self) -> Self {
        Self(self.0.union(&other.0))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.0.intersection(&other.0))
    }

    pub fn difference(&self, other: &Self) -> Self {
        Self(self.0.difference(&other.0))
    }
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        Self(nodes.into_iter().map(|node| node.0).collect())
    }
}

/// A value for each node. [`super::Inventory::table`] makes one.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct NodeTable<T>(pub(super) Vec<T>);

impl<T> Index<NodeId> for NodeTable<T> {
    type Output = T;

    fn index(&self, node: NodeId) -> &T {
        &self.0[node.index()]
    }
}

impl<T> IndexMut<NodeId> for NodeTable<T> {
    fn index_mut(&mut self, node: NodeId) -> &mut T {
        &mut self.0[node.index()]
    }
}
