//! Turns a waiting job into a running one, on the resources that a pass has found.

use slalom_model::{
    Allocation, Constraint, Job, JobState, KeptOption, MailEvents, Run, Shared, Step, StepId,
    StepKey, StepNode, TaskSet, TimeLimit,
};

use crate::placement::sharing::jobs_per_cpu;
use crate::{Scheduler, reservations};

impl Scheduler {
    /// Of a folded array, only the first task starts.
    ///
    /// `record` is the job as it is to run. It differs from the queued one if a MAGNETIC
    /// reservation takes it in.
    pub(crate) fn start(
        &mut self,
        record: &Shared<Job>,
        mut allocation: Allocation,
        limit: TimeLimit,
        is_backfilled: bool,
    ) {
        let Some(mut job) = self.take_first_task(record) else {
            return;
        };
        for share in &mut allocation.nodes {
            if !self.index.switches.is_flat()
                && let Some(index) = self.nodes.find(&share.node)
            {
                share.switches = self.index.switches.path_to(index).cloned();
            }
        }
        self.cluster()
            .record_accounting(job.edit(), Some(&allocation));
        let run = self.new_run(&job, allocation);
        let batch_share = run.batch_share().cloned();
        let started = job.edit();
        started.state = JobState::Running { run: run.into() };
        started.time_limit = limit;
        started.accounting.was_backfilled = is_backfilled;
        self.put(job.clone());

        self.batch.activity.started.push(job.clone());
        self.mail(&job, MailEvents::BEGIN);
        if job.runs_script()
            && let Some(share) = batch_share
        {
            let key = StepKey {
                attempt: job.current_attempt(),
                step: StepId::Batch,
            };
            self.launch(Step::new(
                key,
                vec![StepNode::single_task(&share)],
                self.now,
            ));
        }
        self.start_prologs(job.id);
    }

    /// A record for the job alone, or for the first task of a folded array.
    fn take_first_task(&mut self, record: &Shared<Job>) -> Option<Shared<Job>> {
        let first_task = record.folded_tasks().and_then(TaskSet::first);
        let first_task = first_task.map(TaskSet::single).unwrap_or_default();
        // The pass may have tried the job in another reservation, or with another license. That
        // does not hold for the tasks that stay behind.
        let queued = match self.records.jobs.get(&record.id) {
            Some(queued) if queued.admitted != record.admitted => queued.clone(),
            _ => record.clone(),
        };
        let mut job = self.split_off(&queued, &first_task)?;
        job.edit().admitted = record.admitted.clone();
        Some(job)
    }

    /// The first of the job's nodes that has the features of `--batch`.
    fn choose_batch_host(&self, job: &Job, allocation: &Allocation) -> Option<Box<str>> {
        let wanted: Constraint = job.request.kept(KeptOption::BatchFeatures)?.parse().ok()?;
        let has_features = |name: &&str| {
            let node = self.nodes.find(name).map(|id| self.nodes.get(id));
            node.is_some_and(|state| wanted.is_met_by(&state.node.spec.features))
        };
        let mut names = allocation.nodes.iter().map(|share| share.node.as_str());
        names.find(has_features).map(Box::from)
    }

    fn new_run(&self, job: &Job, allocation: Allocation) -> Run {
        let cluster = self.cluster();
        let partition = cluster.partition(&allocation.partition);
        let preparation = if job.request.is_unallocated {
            None
        } else {
            self.preparation_for(&allocation)
        };
        Run {
            batch_host: self.choose_batch_host(job, &allocation),
            preparation,
            reservation_ends_at: reservations::job_ends_at(&cluster, job),
            jobs_per_cpu: partition.map_or(1, |partition| jobs_per_cpu(job, partition)),
            ..Run::new(allocation.into(), self.now)
        }
    }
}
