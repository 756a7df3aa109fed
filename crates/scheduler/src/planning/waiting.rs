//! The lines that a pass has left waiting so far, and what the lines behind them must leave alone.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use slalom_model::{LicenseCount, NodeId, PendingReason, Timestamp};

use crate::nodes::NodeSet;
use crate::queue::{QueueRank, Shape};

/// A waiting job, or one task of a folded array, that may be given a plan.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Unplanned {
    pub rank: QueueRank,
    /// How many tasks of the same record come before it.
    pub task: u32,
    pub shape: Shape,
}

/// A license that a waiting job needs.
struct AwaitedLicense {
    rank: QueueRank,
    /// The job cannot use it before this, so a job that ends by then may have it.
    from: Timestamp,
    license: LicenseCount,
}

/// A full pass builds this from nothing, as it goes down the queue. A pass over new lines alone
/// reuses it, and moves to each new line's rank with [`Self::move_to`].
#[derive(Default)]
pub(super) struct WaitingLines {
    /// The first job of each line that waits for nodes and may have a plan, in order.
    firsts: Vec<Unplanned>,
    /// How many of `firsts` have been taken for planning.
    firsts_taken: usize,
    /// The jobs that come next in the lines whose first has been taken.
    next_in_lines: BinaryHeap<Reverse<Unplanned>>,
    /// The nodes that the lines ahead could use.
    contested_nodes: NodeSet,
    /// The usable nodes of each line that added to `contested_nodes`.
    contributions: Vec<(QueueRank, NodeSet)>,
    licenses: Vec<AwaitedLicense>,
    /// Only lines ahead of this are ahead. Without it, all are.
    position: Option<QueueRank>,
}

impl WaitingLines {
    pub fn with_capacity(lines: usize) -> Self {
        Self {
            firsts: Vec::with_capacity(lines),
            ..Self::default()
        }
    }

    /// Makes every job unplanned again.
    pub fn rewind(&mut self) {
        self.firsts_taken = 0;
        self.next_in_lines.clear();
    }

    /// From here on, only the lines ahead of that rank contest nodes and licenses.
    pub fn move_to(&mut self, rank: QueueRank) {
        self.position = Some(rank);
        self.contested_nodes = NodeSet::default();
        for (_, nodes) in self.contributions.iter().filter(|(by, _)| *by < rank) {
            self.contested_nodes = self.contested_nodes.union(nodes);
        }
    }

    /// Adds a line whose jobs may be given plans.
    pub fn add_unplanned(&mut self, rank: QueueRank, shape: Shape) {
        let first = Unplanned {
            rank,
            task: 0,
            shape,
        };
        if self.firsts.last().is_none_or(|last| *last < first) {
            self.firsts.push(first);
        } else {
            let ahead = self.firsts[self.firsts_taken..].partition_point(|other| *other < first);
            self.firsts.insert(self.firsts_taken + ahead, first);
        }
    }

    /// Adds the nodes that a waiting line could use, and gives the reason to show for it:
    /// `Priority` if a line ahead could use any of the same nodes, and else `Resources`.
    pub fn contest(&mut self, rank: QueueRank, usable_nodes: &NodeSet) -> PendingReason {
        // Most lines could use the same nodes, and this tells so without making a set.
        if *usable_nodes == self.contested_nodes {
            return PendingReason::Priority;
        }
        let overlap = usable_nodes.intersection(&self.contested_nodes);
        if overlap.len() < usable_nodes.len() {
            self.contested_nodes = self.contested_nodes.union(usable_nodes);
            self.contributions.push((rank, usable_nodes.clone()));
        }
        if overlap.is_empty() {
            PendingReason::Resources
        } else {
            PendingReason::Priority
        }
    }

    /// Whether a line ahead could use the node.
    pub fn contests(&self, node: NodeId) -> bool {
        self.contested_nodes.contains(node)
    }

    /// Takes the best job that has no plan yet, unless it is not ahead of `rank`.
    pub fn take_unplanned(&mut self, ahead_of: Option<QueueRank>) -> Option<Unplanned> {
        let first = self.firsts.get(self.firsts_taken).copied();
        let next_in_line = self
            .next_in_lines
            .peek()
            .map(|Reverse(next_in_line)| *next_in_line);
        let best = first.into_iter().chain(next_in_line).min()?;
        if ahead_of.is_some_and(|rank| best.rank >= rank) {
            return None;
        }
        if Some(best) == first {
            self.firsts_taken += 1;
        } else {
            self.next_in_lines.pop();
        }
        Some(best)
    }

    pub fn add_next_in_line(&mut self, next_in_line: Unplanned) {
        self.next_in_lines.push(Reverse(next_in_line));
    }

    pub fn add_license(&mut self, rank: QueueRank, from: Timestamp, license: LicenseCount) {
        self.licenses.push(AwaitedLicense {
            rank,
            from,
            license,
        });
    }

    /// The counts of that license which lines ahead could use before `until`.
    pub fn awaited_licenses(&self, name: &str, until: Timestamp) -> impl Iterator<Item = u64> {
        self.licenses
            .iter()
            .filter(move |awaited| awaited.license.name == name && awaited.from < until)
            .filter(|awaited| self.position.is_none_or(|position| awaited.rank < position))
            .map(|awaited| awaited.license.count.into())
    }
}
