//! One line of the queue: its jobs, and what passes have worked out about them.
//!
//! Nothing invalidates what a line remembers. Each value is kept with the revisions of what it was
//! worked out from, and is given out only while those are still the present ones.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Bound;

use slalom_model::accounting::Directory;
use slalom_model::{Job, JobId, PendingReason, Shared};

use super::rank::OrderInLine;
use super::{Position, QueueRank};
use crate::cluster::{ClusterView, Revisions};
use crate::placement::Feasibility;

/// All that decides whether there are resources for a job now, whoever owns it. Lines of different
/// users often have the same. See `pass/shortcut.rs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RequestKey {
    /// Of its partitions, reservation, resources and time limits.
    pub hash: u64,
    pub least_cpus: u64,
    pub shortest_duration_ms: i64,
}

#[derive(Default)]
pub(crate) struct Line {
    jobs: BTreeMap<OrderInLine, Shared<Job>>,
    /// Counts the times that the first job has changed.
    first_revision: u64,
    rank: Cell<Option<KnownRank>>,
    feasibility: Option<KnownFeasibility>,
    /// The first job as of the last pass, and why it did not start.
    outcome: Option<(JobId, PendingReason)>,
}

#[derive(Clone, Copy)]
struct KnownRank {
    first_revision: u64,
    accounting_revision: u64,
    rank: QueueRank,
}

/// A change to the partitions or the reservations makes a new queue, so they need no revision.
pub(crate) struct KnownFeasibility {
    nodes_revision: u64,
    /// The very directory, since a QOS can open a partition to a job.
    directory: Shared<Directory>,
    /// The very records of a heterogeneous job, whose shape does not cover its requests.
    components: Vec<Shared<Job>>,
    feasibility: Shared<Feasibility>,
    request_key: Option<KnownRequestKey>,
}

struct KnownRequestKey {
    accounting_revision: u64,
    key: RequestKey,
}

impl KnownFeasibility {
    /// `jobs` are those that it has just been worked out for.
    pub fn new(
        cluster: &ClusterView,
        jobs: &[Shared<Job>],
        feasibility: Shared<Feasibility>,
    ) -> Self {
        let components = jobs.iter().filter(|job| job.components.is_some());
        Self {
            nodes_revision: cluster.nodes.revision(),
            directory: cluster.records.directory().clone(),
            components: components.cloned().collect(),
            feasibility,
            request_key: None,
        }
    }
}

/// The jobs.
impl Line {
    pub(super) fn insert(&mut self, order: OrderInLine, job: &Shared<Job>) -> Position {
        let position = match self.jobs.first_key_value() {
            None => Position::Alone,
            Some((first, _)) if order < *first => Position::First,
            Some(_) => Position::Behind,
        };
        self.jobs.insert(order, job.clone());
        self.note_change_at(position);
        position
    }

    pub(super) fn remove(&mut self, order: OrderInLine) -> Option<Position> {
        self.jobs.remove(&order)?;
        let position = match self.jobs.first_key_value() {
            None => Position::Alone,
            Some((first, _)) if order < *first => Position::First,
            Some(_) => Position::Behind,
        };
        self.note_change_at(position);
        Some(position)
    }

    fn note_change_at(&mut self, position: Position) {
        if position != Position::Behind {
            self.first_revision += 1;
        }
    }

    pub fn first(&self) -> &Shared<Job> {
        self.jobs().next().expect("an empty line is removed")
    }

    /// In order.
    pub fn jobs(&self) -> impl Iterator<Item = &Shared<Job>> {
        self.jobs.values()
    }

    /// The job that had that rank, if it is still in the line.
    pub fn job_at(&self, rank: QueueRank) -> Option<&Shared<Job>> {
        self.jobs.get(&rank.order)
    }

    pub fn job_after(&self, rank: QueueRank) -> Option<&Shared<Job>> {
        let later = (Bound::Excluded(rank.order), Bound::Unbounded);
        self.jobs.range(later).next().map(|(_, job)| job)
    }
}

/// What passes have worked out.
impl Line {
    /// The first job's.
    pub fn rank(&self, cluster: &ClusterView) -> QueueRank {
        let accounting_revision = cluster.records.accounting.revision();
        if let Some(known) = self.rank.get()
            && known.first_revision == self.first_revision
            && known.accounting_revision == accounting_revision
            && !cluster.scheduling_policy().reorders_queue()
        {
            return known.rank;
        }
        let rank = QueueRank::of(cluster, self.first());
        self.rank.set(Some(KnownRank {
            first_revision: self.first_revision,
            accounting_revision,
            rank,
        }));
        rank
    }

    /// Known once a pass has found that the first job cannot start.
    pub fn feasibility(&self, cluster: &ClusterView) -> Option<&Shared<Feasibility>> {
        let known = self.feasibility.as_ref()?;
        let is_same_record = |job: &Shared<Job>| {
            let record = cluster.records.jobs.get(&job.id);
            record.is_some_and(|record| record.is(job))
        };
        let is_current = known.nodes_revision == cluster.nodes.revision()
            && known.directory.is(cluster.records.directory())
            && known.components.iter().all(is_same_record);
        is_current.then_some(&known.feasibility)
    }

    /// Known once a pass has found that nothing but a lack of resources keeps the first job
    /// waiting.
    pub fn request_key(&self, cluster: &ClusterView) -> Option<RequestKey> {
        let known = self.feasibility.as_ref()?.request_key.as_ref()?;
        let is_current = known.accounting_revision == cluster.records.accounting.revision()
            && self.feasibility(cluster).is_some();
        is_current.then_some(known.key)
    }

    pub fn remember_feasibility(&mut self, known: KnownFeasibility) {
        self.feasibility = Some(known);
    }

    /// It lasts no longer than the feasibility that the line has now.
    pub fn remember_request_key(&mut self, revisions: Revisions, key: RequestKey) {
        if let Some(known) = &mut self.feasibility {
            known.request_key = Some(KnownRequestKey {
                accounting_revision: revisions.accounting,
                key,
            });
        }
    }

    /// Why the first job did not start, in the last pass that came to the line.
    pub fn reason(&self) -> Option<&PendingReason> {
        self.outcome.as_ref().map(|(_, reason)| reason)
    }

    /// Whether that differs from what the last pass found.
    pub fn is_new_outcome(&self, job: JobId, reason: &PendingReason) -> bool {
        !matches!(&self.outcome, Some((known_job, known)) if *known_job == job && known == reason)
    }

    pub fn set_outcome(&mut self, job: JobId, reason: PendingReason) {
        self.outcome = Some((job, reason));
    }
}
