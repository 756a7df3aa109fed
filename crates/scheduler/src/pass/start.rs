//! Starts a job on the resources that a pass has found.

use slalom_model::{
    Allocation, ExitStatus, IndexSet, Job, JobState, MailEvents, Partition, Run, Shared, Step,
    StepId, StepKey, StepNode, TaskSet, TimeLimit,
};

use crate::Scheduler;

impl Scheduler {
    /// The time limit that the job would have in that partition, if it started now.
    pub(crate) fn limit_in(&self, job: &Job, partition: &str) -> TimeLimit {
        self.partition(partition)
            .map_or(job.time_limit, |partition| self.limit_under(job, partition))
    }

    pub(crate) fn limit_under(&self, job: &Job, partition: &Partition) -> TimeLimit {
        let limit = job
            .spec
            .time_limit
            .or(partition.default_time)
            .unwrap_or_default()
            .min(self.cluster().longest_time(job, partition));
        let minutes_left = job
            .spec
            .deadline
            .map(|deadline| (deadline.seconds() - self.now.seconds()) / 60);
        minutes_left.map_or(limit, |left| {
            limit.min(TimeLimit::Minutes(left.clamp(1, u32::MAX.into()) as u32))
        })
    }

    /// Of a folded record, only the first task starts.
    pub(crate) fn start(
        &mut self,
        record: &Shared<Job>,
        mut allocation: Allocation,
        limit: TimeLimit,
    ) {
        let first = record
            .folded_tasks()
            .and_then(TaskSet::first)
            .map(TaskSet::single)
            .unwrap_or_default();
        // The tasks that stay behind have not been attracted.
        let waiting = if record.spec.was_attracted {
            &self.view.jobs[&record.id].clone()
        } else {
            record
        };
        let Some(mut job) = self.split_off(waiting, &first) else {
            return;
        };
        job.edit().spec = record.spec.clone();
        self.note_switches(&mut allocation);
        let partition = self
            .partition(&allocation.partition)
            .filter(|_| self.index.has_special_rules);
        let jobs_per_cpu = partition.map_or(1, |partition| {
            crate::placement::sharing::jobs_per_cpu(&job, partition)
        });
        self.cluster()
            .record_accounting(job.edit(), Some(&allocation));
        let batch_host = allocation
            .nodes
            .first()
            .filter(|_| job.runs_script())
            .cloned();
        let run = Run {
            preparation: self
                .preparation_for(&allocation)
                .filter(|_| !job.spec.is_unallocated),
            allocation: allocation.into(),
            started_at: self.now,
            suspended_since: None,
            suspended_seconds: 0,
            steps_started: 0,
            broadcasts_started: 0,
            has_started_interactive_step: false,
            notice: None,
            derived_exit: ExitStatus::default(),
            warned: false,
            mailed_percent: 0,
            preemption: None,
            reservation_ends_at: self.end_of_welcome(&job),
            jobs_per_cpu,
            has_lent_cpus: false,
            released_nodes: IndexSet::default(),
        };
        let started = job.edit();
        (started.state, started.time_limit) = (JobState::Running { run: run.into() }, limit);
        self.put(job.clone());
        self.batch.activity.started.push(job.clone());
        self.mail(&job, MailEvents::BEGIN);
        if let Some(share) = batch_host {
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
}
