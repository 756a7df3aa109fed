//! A real scheduler with virtual nodes, on which each job runs for as long as the trace says.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use slalom_model::{
    Attempt, Batch, Ending, ExitStatus, Job, JobKind, JobOptions, JobRequest, JobState, Megabytes,
    MemoryRequest, NodeReport, Order, Owner, Resources, RetryKey, Saved, Shared, Signal, StepEnd,
    StepId, StepKey, Submission, Timestamp, Usage,
};
use slalom_scheduler::{Scheduler, Setup, Submitter};

use super::setup::{account_of, adapt_for_replay, add_accounts, is_plain_machine};
use super::{CompletedJob, Replay};
use crate::{Trace, TraceJob};

pub(super) struct VirtualCluster<'a> {
    scheduler: Scheduler,
    is_plain_machine: bool,
    /// In seconds, on the trace's clock.
    now: i64,
    /// The trace's users by name, each with a made-up uid.
    submitters: BTreeMap<&'a str, Submitter>,
    /// On a plain machine, the one request that all jobs of a size share.
    requests_by_cpus: BTreeMap<u32, Shared<Resources>>,
    /// The jobs that the scheduler accepted. Job 1 is at index 0.
    accepted: Vec<&'a TraceJob>,
    /// How many of them have ended, in any way.
    ended: usize,
    /// When each running job will exit, the earliest first. An entry stays when its job is
    /// suspended or preempted, so it is checked again when its time comes.
    expected_ends: BinaryHeap<Reverse<(i64, Attempt)>>,
    result: Replay,
}

impl<'a> VirtualCluster<'a> {
    pub fn new(trace: &'a Trace, mut setup: Setup) -> Self {
        let now = trace.jobs.first().map_or(0, |job| job.submitted);
        let is_plain_machine = is_plain_machine(&setup);
        let nodes = setup.nodes.clone();
        adapt_for_replay(&mut setup);
        let mut scheduler =
            Scheduler::restore(setup, Saved::default(), Timestamp::from_seconds(now));
        scheduler.make_no_forecasts();
        for node in &nodes {
            let report = NodeReport {
                hardware: node.hardware.clone(),
                ..NodeReport::default()
            };
            scheduler
                .node_connected(&node.name, report)
                .expect("the node is in the configuration");
        }
        if !is_plain_machine {
            add_accounts(&mut scheduler, trace);
        }
        Self {
            scheduler,
            is_plain_machine,
            now,
            submitters: BTreeMap::new(),
            requests_by_cpus: BTreeMap::new(),
            accepted: Vec::new(),
            ended: 0,
            expected_ends: BinaryHeap::new(),
            result: Replay {
                completed: Vec::with_capacity(trace.jobs.len()),
                cpus: nodes.iter().map(|node| u64::from(node.hardware.cpus)).sum(),
                skipped: trace.skipped.clone(),
            },
        }
    }

    pub fn next_end(&self) -> Option<i64> {
        self.expected_ends.peek().map(|Reverse((at, _))| *at)
    }

    /// When the scheduler next has something to do by itself, such as ending a grace time or
    /// recomputing priorities. On a plain machine none of that matters.
    pub fn next_timer(&self) -> Option<i64> {
        if self.is_plain_machine {
            return None;
        }
        let timer = self.scheduler.next_wake()?;
        Some(timer.seconds().max(self.now + 1))
    }

    /// Sets the clock, and ends the jobs whose time has come.
    pub fn advance(&mut self, now: i64) {
        self.now = now;
        self.scheduler.advance(Timestamp::from_seconds(now));
        while let Some(&Reverse((at, attempt))) = self.expected_ends.peek()
            && at <= now
        {
            self.expected_ends.pop();
            if let Some(job) = self.scheduler.view().job(attempt.job)
                && job.current_attempt() == attempt
                && self.expected_end(&job) == Some(now)
            {
                let allocation = job.allocation().expect("the job is running");
                let batch_node = &allocation.nodes[0].node;
                let step = StepKey {
                    attempt,
                    step: StepId::Batch,
                };
                self.end_step(batch_node, step, ExitStatus::default());
            }
        }
    }

    /// `index` is the job's position in the trace.
    pub fn submit(&mut self, index: usize, job: &'a TraceJob) {
        if u64::from(job.cpus) > self.result.cpus {
            self.result.skipped.note("they are larger than the machine");
            return;
        }
        let submission = Submission {
            request: JobRequest {
                kind: JobKind::Batch(Batch::default()),
                options: self.options_of(job).into(),
                ..JobRequest::default()
            },
            retry_key: RetryKey((index as u128).to_be_bytes()),
            ..Submission::default()
        };
        let next_uid = self.submitters.len() as u32 + 1;
        let submitter = self
            .submitters
            .entry(&job.user)
            .or_insert_with(|| made_up_user(&job.user, next_uid));
        match self.scheduler.submit(submitter, submission) {
            Ok(_) => self.accepted.push(job),
            Err(refusal) => {
                let cause = format!("they were refused ({})", refusal.fault);
                self.result.skipped.note(&cause);
            }
        }
    }

    fn options_of(&mut self, job: &TraceJob) -> JobOptions {
        let mut options = JobOptions {
            time_limit: job.limit,
            resources: self.resources_of(job),
            ..JobOptions::default()
        };
        if !self.is_plain_machine {
            options.account = Some(account_of(job));
        }
        // A job of a partition that this cluster lacks goes to the default one.
        let partitions = self.scheduler.view().partitions();
        if let Some(name) = &job.partition
            && partitions.iter().any(|partition| partition.name == *name)
        {
            options.partitions.push(name.clone());
        }
        options
    }

    fn resources_of(&mut self, job: &TraceJob) -> Shared<Resources> {
        if self.is_plain_machine {
            let only_cpus = || {
                Shared::from(Resources {
                    cpus_per_task: Some(job.cpus),
                    ..Resources::default()
                })
            };
            return self
                .requests_by_cpus
                .entry(job.cpus)
                .or_insert_with(only_cpus)
                .clone();
        }
        // Where memory has no default, a job that names none would take all of its nodes' memory.
        let mut resources = job.resources.clone();
        if resources.memory.is_none() {
            resources.edit().memory = Some(MemoryRequest::PerCpu(Megabytes(1)));
        }
        resources
    }

    /// Lets the scheduler decide, and carries out its orders. A job that it tells to end does so at
    /// once, which frees resources, so the scheduler then decides again.
    pub fn schedule(&mut self) {
        loop {
            let conclusion = self.scheduler.conclude();
            let changes = &conclusion.changes;
            for job in &changes.live {
                if let Some(at) = self.expected_end(job) {
                    self.expected_ends
                        .push(Reverse((at, job.current_attempt())));
                }
            }
            for job in &changes.finished {
                // The attempt of a requeued job is finished too, but the job is not retired.
                if changes.retired.binary_search(&job.id).is_ok() {
                    self.record_end(job);
                }
            }
            let mut has_ended_a_step = false;
            for (node, order) in conclusion.orders {
                if let Order::End { step, .. } = order {
                    self.end_step(&node, step, ExitStatus::signal(Signal::TERM.0 as u8));
                    has_ended_a_step = true;
                }
            }
            if !has_ended_a_step {
                return;
            }
        }
    }

    pub fn finish(mut self) -> Replay {
        for _ in self.ended..self.accepted.len() {
            self.result.skipped.note("they never started");
        }
        self.result
    }

    fn in_trace(&self, job: &Job) -> &'a TraceJob {
        self.accepted[job.id.0 as usize - 1]
    }

    /// When the job's script will exit, if it is running and not suspended.
    fn expected_end(&self, job: &Job) -> Option<i64> {
        let JobState::Running { run } = &job.state else {
            return None;
        };
        if run.suspended_since.is_some() {
            return None;
        }
        // The limit in force may be a partition's, and shorter than the run in the trace.
        let limit_seconds = job.time_limit.seconds().unwrap_or(i64::MAX);
        let run_seconds = self.in_trace(job).run_seconds.min(limit_seconds);
        Some(run.started_at.seconds() + run.suspended_seconds + run_seconds)
    }

    /// Reports a step's end, as its node's agent would.
    fn end_step(&mut self, node: &str, step: StepKey, exit: ExitStatus) {
        let end = StepEnd {
            exit,
            at: Timestamp::from_seconds(self.now),
            usage: Usage::default(),
            trouble: None,
        };
        self.scheduler.step_ended(node, step, end);
    }

    fn record_end(&mut self, job: &Job) {
        self.ended += 1;
        let ended_at = match job.outcome() {
            Some(outcome) if outcome.ending == Ending::Completed => outcome.at,
            _ => {
                self.result
                    .skipped
                    .note(&format!("they ended as {}", job.phase()));
                return;
            }
        };
        let in_trace = self.in_trace(job);
        let run_seconds = job.elapsed_seconds(ended_at);
        self.result.completed.push(CompletedJob {
            submitted: in_trace.submitted,
            wait_seconds: ended_at.seconds() - in_trace.submitted - run_seconds,
            run_seconds,
            cpus: in_trace.cpus,
        });
    }
}

fn made_up_user(name: &str, uid: u32) -> Submitter {
    let owner = Owner {
        uid,
        gid: uid,
        user: name.to_owned(),
        group: String::new(),
    };
    Submitter {
        owner: owner.into(),
        groups: Vec::new(),
    }
}
