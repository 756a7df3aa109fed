//! The room that victims are leaving, kept for the jobs that it is being made for.
//!
//! Nothing here is stored. A shape's earmarks are made anew at its turn in each pass, or else lapse with that pass.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use slalom_model::{Capacity, IndexSet, NodeShare};

use crate::capacity::Arithmetic;
use crate::queue::Shape;

#[derive(Default)]
pub(crate) struct Earmarks {
    by_node: BTreeMap<usize, Vec<(Shape, NodeShare)>>,
    renewed: BTreeSet<Shape>,
    /// Something was done that the rest of this pass does not take into account.
    pub wants_pass: bool,
}

impl Earmarks {
    pub fn is_empty(&self) -> bool {
        self.by_node.is_empty()
    }

    pub fn add(&mut self, shape: Shape, index: usize, share: NodeShare) {
        self.by_node.entry(index).or_default().push((shape, share));
        self.renewed.insert(shape);
    }

    pub fn nodes_of(&self, shape: Shape) -> IndexSet {
        let own = self.by_node.iter().filter(|(_, marks)| marks.iter().any(|(own, _)| *own == shape));
        own.map(|(index, _)| *index as u32).collect()
    }

    /// Whether any was removed.
    pub fn remove(&mut self, is_meant: impl Fn(Shape) -> bool) -> bool {
        let mut has_removed = false;
        self.by_node.retain(|_, marks| {
            has_removed |= marks.extract_if(.., |(shape, _)| is_meant(*shape)).count() > 0;
            !marks.is_empty()
        });
        has_removed
    }

    pub fn withhold(&self, index: usize, offer: &mut Cow<Capacity>, is_meant: impl Fn(Shape) -> bool) {
        for (_, share) in self.by_node.get(&index).into_iter().flatten().filter(|(shape, _)| is_meant(*shape)) {
            offer.to_mut().subtract(&share.cpus, share.memory, &share.gres);
        }
    }

    /// At the end of a pass. Whether there must be another.
    pub fn sweep(&mut self) -> bool {
        let renewed = take(&mut self.renewed);
        self.remove(|shape| !renewed.contains(&shape)) | take(&mut self.wants_pass)
    }
}
