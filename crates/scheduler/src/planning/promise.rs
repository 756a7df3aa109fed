//! The *promise*: under a policy that reorders the queue, the job that has waited longest gets a
//! plan that even the jobs ahead of it may not delay. That bounds how long a job can be overtaken.

use slalom_model::{Job, JobId, NodeId, Shared};

use super::adaptive::waiting_since;
use super::{Plan, Planner, waits_for_nodes};
use crate::cluster::ClusterView;
use crate::queue::{Queue, QueueRank, Shape};

/// The plan for the job that has waited longest, which binds even the jobs that rank above it.
#[derive(Default)]
pub(super) enum Promise {
    /// The policy makes none, or none can be made in this pass.
    #[default]
    None,
    /// It is made when the next job looks for an opening.
    Due,
    Booked(JobId, Plan),
}

impl Planner {
    /// Before a job looks for an opening: books the promise, or lifts it if it is this job's own.
    pub(super) fn prepare_promise(
        &mut self,
        cluster: &ClusterView,
        queue: &Queue,
        job: &Job,
        rank: QueueRank,
    ) {
        if matches!(self.schedule.promise, Promise::Due) {
            self.book_promise(cluster, queue, job);
        } else if self.is_promised_to(job) {
            // The jobs ahead are planned for while the promise still binds them. Otherwise one that
            // it has just kept from starting would be planned for now, and each of the two would
            // wait for the other.
            self.plan_all_ahead_of(cluster, queue, rank);
            if self.is_promised_to(job) {
                self.withdraw_promise(cluster);
                self.schedule.promise = Promise::Due;
            }
        }
    }

    fn book_promise(&mut self, cluster: &ClusterView, queue: &Queue, current_job: &Job) {
        let oldest = match self.known_oldest(queue) {
            Some(known) => Some(known),
            None => self.oldest_among(queue, queue.lines().map(|(shape, _)| shape)),
        };
        let Some((shape, oldest)) = oldest else {
            return;
        };
        if oldest.id == current_job.id {
            return;
        }
        let start = cluster
            .scheduling_policy()
            .promised_start(oldest, cluster.now);
        let plan = start.and_then(|start| self.book_plan(cluster, queue, shape, oldest, 0, start));
        self.schedule.promised_job = plan.is_some().then_some(oldest.id);
        self.schedule.promise = match plan {
            Some(plan) => Promise::Booked(oldest.id, plan),
            None => Promise::None,
        };
    }

    /// Brings `self.oldest` up to date with the lines that have arrived.
    pub(super) fn update_oldest(&mut self, queue: &Queue, arrivals: &[Shape]) {
        let oldest = match self.known_oldest(queue) {
            Some((known, _)) => self.oldest_among(queue, arrivals.iter().copied().chain([known])),
            None => self.oldest_among(queue, queue.lines().map(|(shape, _)| shape)),
        };
        self.oldest = oldest.map(|(shape, job)| (shape, job.id));
    }

    /// `self.oldest`, unless that job has started since, or has come to wait for something else.
    fn known_oldest<'a>(&self, queue: &'a Queue) -> Option<(Shape, &'a Shared<Job>)> {
        let (shape, id) = self.oldest?;
        let job = self.candidate_for_promise(queue, shape)?;
        (job.id == id).then_some((shape, job))
    }

    fn oldest_among<'a>(
        &self,
        queue: &'a Queue,
        shapes: impl Iterator<Item = Shape>,
    ) -> Option<(Shape, &'a Shared<Job>)> {
        shapes
            .filter_map(|shape| Some((shape, self.candidate_for_promise(queue, shape)?)))
            .min_by_key(|(_, job)| (waiting_since(job), job.id))
    }

    /// The line's first job, unless something other than nodes holds it back. Nodes would be of no
    /// use to it then, and keeping them for it would stop the rest.
    fn candidate_for_promise<'a>(&self, queue: &'a Queue, shape: Shape) -> Option<&'a Shared<Job>> {
        let line = queue.line(shape)?;
        let is_candidate =
            line.reason().is_none_or(waits_for_nodes) && !self.forfeited_promises.contains(&shape);
        is_candidate.then(|| line.first())
    }

    pub(super) fn is_promised_to(&self, job: &Job) -> bool {
        matches!(self.schedule.promise, Promise::Booked(id, _) if id == job.id)
    }

    pub(super) fn is_promised(&self, node: NodeId) -> bool {
        matches!(&self.schedule.promise, Promise::Booked(_, plan) if plan.footprint.is_on(node))
    }

    pub(super) fn withdraw_promise(&mut self, cluster: &ClusterView) {
        if let Promise::Booked(_, plan) = std::mem::take(&mut self.schedule.promise)
            && let Some(timeline) = &mut self.schedule.timeline
        {
            timeline.unbook(cluster.nodes, &plan.footprint, plan.window);
        }
    }

    /// For a job that turns out to wait for something other than nodes. True if it held the
    /// promise: the jobs before it have then kept off nodes in vain, and should be tried again.
    pub fn forfeit_promise(&mut self, job: &Job, shape: Shape) -> bool {
        self.schedule.promised_job == Some(job.id) && self.forfeited_promises.insert(shape)
    }
}
