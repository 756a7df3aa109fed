//! The queue: the jobs that wait only for resources, in *lines* by the *shape* of their request.
//!
//! Jobs of one shape are alike in all that decides whether they can start. If the first job of a
//! line cannot start, neither can the rest, so a pass looks at one job for each line however long
//! the queue is.
//!
//! The queue is an index of the jobs' records. `shape.rs` says which line a job is in, `rank.rs`
//! gives the order, and `line.rs` has what a line remembers from pass to pass.

mod line;
mod rank;
mod shape;

use std::borrow::Cow;
use std::collections::BTreeMap;

pub(crate) use line::{KnownFeasibility, Line, RequestKey};
pub(crate) use rank::{QueueRank, priority_of};
pub(crate) use shape::Shape;
use slalom_config::Policy;
use slalom_model::{Job, JobState, PendingReason, Shared};

use self::rank::OrderInLine;
use crate::cluster::ClusterView;

#[derive(Default)]
pub(crate) struct Queue {
    /// None is empty.
    lines: BTreeMap<Shape, Line>,
    /// In all lines together.
    record_count: u64,
}

/// Where in its line a job was added or removed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Position {
    /// No other job is in the line.
    Alone,
    First,
    Behind,
}

impl Queue {
    pub fn insert(&mut self, policy: &Policy, shape: Shape, job: &Shared<Job>) -> Position {
        self.record_count += 1;
        let line = self.lines.entry(shape).or_default();
        line.insert(OrderInLine::of(policy, job), job)
    }

    /// `None` if the job was not in the queue.
    pub fn remove(&mut self, policy: &Policy, shape: Shape, job: &Job) -> Option<Position> {
        let line = self.lines.get_mut(&shape)?;
        let position = line.remove(OrderInLine::of(policy, job))?;
        if position == Position::Alone {
            self.lines.remove(&shape);
        }
        self.record_count -= 1;
        Some(position)
    }

    pub fn line(&self, shape: Shape) -> Option<&Line> {
        self.lines.get(&shape)
    }

    pub fn line_mut(&mut self, shape: Shape) -> Option<&mut Line> {
        self.lines.get_mut(&shape)
    }

    /// In no useful order.
    pub fn lines(&self) -> impl Iterator<Item = (Shape, &Line)> {
        self.lines.iter().map(|(shape, line)| (*shape, line))
    }

    pub fn line_count(&self) -> usize {
        self.lines.len()
    }

    /// A folded array counts as one.
    pub fn record_count(&self) -> u64 {
        self.record_count
    }
}

/// What must start together with a queued job: itself alone, or all the components that it leads.
/// It fails if one of those waits for something other than resources.
pub(crate) fn ready_components<'a>(
    cluster: &ClusterView,
    job: &'a Shared<Job>,
) -> Result<Cow<'a, [Shared<Job>]>, PendingReason> {
    if job.components.is_none() {
        return Ok(Cow::Borrowed(std::slice::from_ref(job)));
    }
    let components = cluster.records.components(job);
    for component in &components {
        match &component.state {
            JobState::Pending { reason, .. } if *reason == PendingReason::None => {}
            JobState::Pending { reason, .. } => return Err(reason.clone()),
            // It is still leaving the nodes of its last attempt.
            _ => return Err(PendingReason::Resources),
        }
    }
    Ok(Cow::Owned(components))
}
