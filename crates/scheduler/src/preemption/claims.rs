//! The room that victims are leaving, kept for the jobs that it is being made for.
//!
//! Nothing here is stored. A shape's earmarks are made anew at its turn in each pass, or else lapse with that pass.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use slalom_model::{Capacity, IndexSet, NodeShare};

use crate::placement::capacity::Arithmetic;
use crate::queue::Shape;

#[derive(Default)]
pub(crate) struct Earmarks {
    by_node: BTreeMap<usize, Vec<(Shape, NodeShare)>>,
    /// Each shape that has any, with the partition that they are in.
    partitions: BTreeMap<Shape, usize>,
    renewed: BTreeSet<Shape>,
    /// Something was done that the rest of this pass does not take into account.
    pub wants_pass: bool,
}

impl Earmarks {
    pub fn is_empty(&self) -> bool {
        self.by_node.is_empty()
    }

    pub fn add(&mut self, (shape, partition): (Shape, usize), index: usize, share: NodeShare) {
        self.partitions.insert(shape, partition);
        self.by_node.entry(index).or_default().push((shape, share));
        self.renewed.insert(shape);
    }

    pub fn nodes_of(&self, shape: Shape) -> IndexSet {
        let own = self
            .by_node
            .iter()
            .filter(|(_, marks)| marks.iter().any(|(own, _)| *own == shape));
        own.map(|(index, _)| *index as u32).collect()
    }

    pub fn are_on(&self, index: usize) -> bool {
        self.by_node.contains_key(&index)
    }

    pub fn has(&self, shape: Shape) -> bool {
        self.partitions.contains_key(&shape)
    }

    /// Removes the shape's, and gives their nodes and partition.
    pub fn take(&mut self, shape: Shape) -> (IndexSet, Option<usize>) {
        let Some(partition) = self.partitions.remove(&shape) else {
            return Default::default();
        };
        let nodes = self.nodes_of(shape);
        self.by_node.retain(|_, marks| {
            marks.retain(|(own, _)| *own != shape);
            !marks.is_empty()
        });
        (nodes, Some(partition))
    }

    pub fn withhold(
        &self,
        index: usize,
        offer: &mut Cow<Capacity>,
        is_meant: impl Fn(Shape) -> bool,
    ) {
        for (_, share) in self
            .by_node
            .get(&index)
            .into_iter()
            .flatten()
            .filter(|(shape, _)| is_meant(*shape))
        {
            offer
                .to_mut()
                .subtract(&share.cpus, share.memory, &share.gres);
        }
    }

    /// At the end of a pass. Whether there must be another.
    pub fn sweep(&mut self) -> bool {
        let renewed = take(&mut self.renewed);
        let lapsed: Vec<_> = self
            .partitions
            .keys()
            .copied()
            .filter(|shape| !renewed.contains(shape))
            .collect();
        lapsed.iter().for_each(|shape| drop(self.take(*shape)));
        take(&mut self.wants_pass) || !lapsed.is_empty()
    }
}
