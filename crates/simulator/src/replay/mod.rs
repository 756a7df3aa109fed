//! Submits a trace's jobs to a scheduler, and plays the nodes that run them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use slalom_config::{AllocationUnit, Policy};
use slalom_model::accounting::{AssociationKey, Edit, ROOT, Subject, Verb};
use slalom_model::{
    Attempt, Batch, Ending, ExitStatus, Hardware, Job, JobKind, JobOptions, JobSpec, JobState,
    Megabytes, MemoryRequest, NodeReport, NodeSpec, Order, Owner, Partition, Resources, RetryKey,
    Saved, Shared, StepEnd, StepId, StepKey, Submission, TimeLimit, Timestamp, Usage,
};
use slalom_scheduler::{Caller, Scheduler, Setup, Submitter};

use crate::{Skipped, Trace, TraceJob};

/// What became of one job, in the trace's seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Served {
    pub submitted: i64,
    /// All the time that it did not spend on the run that completed it, suspensions and lost attempts included.
    pub wait_seconds: i64,
    pub run_seconds: i64,
    pub cpus: u32,
}

#[derive(Debug)]
pub struct Replay {
    /// In the order of their ends.
    pub served: Vec<Served>,
    pub cpus: u64,
    pub skipped: Skipped,
}

const PLAIN_NODE: &str = "machine";

/// One node of interchangeable CPUs, on which only a job's size and time limit matter.
pub fn plain_machine(cpus: u32) -> Setup {
    let hardware = Hardware {
        cpus,
        boards: 1,
        sockets: 1,
        cores_per_socket: cpus,
        threads_per_core: 1,
        ..Hardware::default()
    };
    Setup {
        policy: Policy {
            allocation_unit: AllocationUnit::Cpu,
            memory_is_consumable: false,
            ..Policy::default()
        },
        nodes: vec![NodeSpec {
            name: PLAIN_NODE.into(),
            hardware,
            ..NodeSpec::default()
        }],
        partitions: vec![Partition {
            nodes: vec![PLAIN_NODE.into()],
            is_default: true,
            ..Partition::named("all")
        }],
        retry_seconds: 0,
    }
}

/// `progress` is told now and then how many jobs have been submitted.
pub fn replay(trace: &Trace, setup: Setup, mut progress: impl FnMut(usize)) -> Replay {
    let mut world = World::new(trace, setup);
    let mut waiting = trace.jobs.iter().enumerate().peekable();
    while let Some(now) = waiting
        .peek()
        .map(|(_, job)| job.submitted)
        .into_iter()
        .chain(world.next_end())
        .min()
    {
        let now = now.min(world.next_wake().unwrap_or(now));
        world.advance(now);
        while let Some((index, job)) = waiting.next_if(|(_, job)| job.submitted == now) {
            world.submit(index, job);
            if index % 4096 == 0 {
                progress(index);
            }
        }
        world.conclude();
    }
    (0..world.accepted.len() - world.ended)
        .for_each(|_| world.replay.skipped.note("they never started"));
    world.replay
}

struct World<'a> {
    scheduler: Scheduler,
    is_plain: bool,
    now: i64,
    people: BTreeMap<&'a str, Submitter>,
    plain_requests: BTreeMap<u32, Shared<Resources>>,
    /// By job id, from 1.
    accepted: Vec<&'a TraceJob>,
    ended: usize,
    /// An entry is void if its job has been suspended or stopped since.
    ends: BinaryHeap<Reverse<(i64, Attempt)>>,
    replay: Replay,
}

/// Whatever would run a program, keep a record or refuse for the sake of the controller is switched off.
fn for_replay(mut setup: Setup) -> Setup {
    setup.policy = Policy {
        first_job_id: 1,
        max_job_count: u32::MAX,
        min_job_age_seconds: 1,
        believe_configured_hardware: true,
        over_time_limit: TimeLimit::Unlimited,
        hooks: Default::default(),
        ..setup.policy
    };
    for own in &mut setup.partitions {
        // The trace's jobs were let in, and it does not say what groups, QOS, hosts or reservations let them.
        (
            own.allow_groups,
            own.allow_accounts,
            own.deny_accounts,
            own.allow_qos,
            own.deny_qos,
        ) = Default::default();
        (
            own.submit_hosts,
            own.root_only,
            own.needs_reservation,
            own.over_time_limit,
        ) = Default::default();
    }
    Setup {
        retry_seconds: 0,
        ..setup
    }
}

fn account_of(job: &TraceJob) -> String {
    job.account.as_deref().unwrap_or(ROOT).to_lowercase()
}

/// Gives each of the trace's accounts, and each user within one, an equal share.
fn enrol(scheduler: &mut Scheduler, trace: &Trace) {
    let key = |job: &TraceJob| AssociationKey {
        account: account_of(job),
        user: job.user.clone(),
        ..Default::default()
    };
    let members: BTreeSet<_> = trace.jobs.iter().map(key).collect();
    let accounts: BTreeSet<_> = members
        .iter()
        .map(|key| AssociationKey::of_account(&key.account))
        .collect();
    let known = &scheduler.view().directory().associations;
    let add = |key| Edit {
        verb: Verb::Add,
        subject: Subject::of(key),
        settings: Vec::new(),
    };
    let edits: Vec<_> = accounts
        .iter()
        .chain(&members)
        .filter(|key| !known.contains_key(*key))
        .map(add)
        .collect();
    // If a name is unusable nobody is enrolled, and a cluster that needs accounts refuses the jobs, which are counted.
    let _ = scheduler.edit_directory(
        &Caller {
            uid: 0,
            gid: 0,
            is_admin: true,
            rights: None,
        },
        &edits,
        false,
    );
}

impl<'a> World<'a> {
    fn new(trace: &'a Trace, setup: Setup) -> Self {
        let now = trace.jobs.first().map_or(0, |job| job.submitted);
        let (nodes, at) = (setup.nodes.clone(), Timestamp::from_seconds(now));
        let mut scheduler = Scheduler::restore(for_replay(setup), Saved::default(), at);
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
        let is_plain = matches!(&nodes[..], [only] if only.name == PLAIN_NODE);
        if !is_plain {
            enrol(&mut scheduler, trace);
        }
        let cpus = nodes.iter().map(|node| u64::from(node.hardware.cpus)).sum();
        Self {
            scheduler,
            is_plain,
            now,
            people: BTreeMap::new(),
            plain_requests: BTreeMap::new(),
            accepted: Vec::new(),
            ended: 0,
            ends: BinaryHeap::new(),
            replay: Replay {
                served: Vec::with_capacity(trace.jobs.len()),
                cpus,
                skipped: trace.skipped.clone(),
            },
        }
    }

    fn traced(&self, job: &Job) -> &'a TraceJob {
        self.accepted[job.id.0 as usize - 1]
    }

    fn next_end(&self) -> Option<i64> {
        self.ends.peek().map(|Reverse((at, _))| *at)
    }

    /// When a grace time ends, say, or priorities are worked out anew. On a plain machine nothing of the kind happens.
    fn next_wake(&self) -> Option<i64> {
        let at = self.scheduler.next_wake().filter(|_| !self.is_plain)?;
        Some(at.seconds().max(self.now + 1))
    }

    /// When the job's script will exit, if it is running. The limit in force may be a partition's.
    fn end_of(&self, job: &Job) -> Option<i64> {
        let JobState::Running { run } = &job.state else {
            return None;
        };
        let seconds = self
            .traced(job)
            .run_seconds
            .min(job.time_limit.seconds().unwrap_or(i64::MAX));
        run.suspended_since
            .is_none()
            .then(|| run.started_at.seconds() + run.suspended_seconds + seconds)
    }

    fn advance(&mut self, now: i64) {
        self.now = now;
        self.scheduler.advance(Timestamp::from_seconds(now));
        while let Some(&Reverse((_, attempt))) =
            self.ends.peek().filter(|Reverse((at, _))| *at <= now)
        {
            self.ends.pop();
            let job = self.scheduler.view().job(attempt.job);
            if let Some(job) =
                job.filter(|job| job.current_attempt() == attempt && self.end_of(job) == Some(now))
            {
                let node = &job.allocation().expect("it runs").nodes[0].node;
                self.exit(
                    node,
                    StepKey {
                        attempt,
                        step: StepId::Batch,
                    },
                    ExitStatus::default(),
                );
            }
        }
    }

    fn exit(&mut self, node: &str, step: StepKey, exit: ExitStatus) {
        let end = StepEnd {
            exit,
            at: Timestamp::from_seconds(self.now),
            usage: Usage::default(),
            trouble: None,
        };
        self.scheduler.step_ended(node, step, end);
    }

    fn request(&mut self, job: &TraceJob) -> Shared<Resources> {
        if self.is_plain {
            let plain = || {
                Resources {
                    cpus_per_task: Some(job.cpus),
                    ..Resources::default()
                }
                .into()
            };
            return self
                .plain_requests
                .entry(job.cpus)
                .or_insert_with(plain)
                .clone();
        }
        // With no default for memory, a job that names none would take all of its nodes'.
        let mut resources = job.resources.clone();
        if resources.memory.is_none() {
            resources.edit().memory = Some(MemoryRequest::PerCpu(Megabytes(1)));
        }
        resources
    }

    fn submit(&mut self, index: usize, job: &'a TraceJob) {
        if u64::from(job.cpus) > self.replay.cpus {
            return self.replay.skipped.note("they are larger than the machine");
        }
        let exists = |name: &&String| {
            self.scheduler
                .view()
                .partitions()
                .iter()
                .any(|own| own.name == **name)
        };
        let options = JobOptions {
            partitions: job.partition.iter().filter(exists).cloned().collect(),
            account: (!self.is_plain).then(|| account_of(job)),
            time_limit: job.limit,
            resources: self.request(job),
            ..JobOptions::default()
        };
        let spec = JobSpec {
            kind: JobKind::Batch(Batch::default()),
            options: options.into(),
            ..JobSpec::default()
        };
        let uid = self.people.len() as u32 + 1;
        let submitter = self.people.entry(&job.user).or_insert_with(|| Submitter {
            owner: Owner {
                uid,
                gid: uid,
                user: job.user.clone(),
                group: String::new(),
            }
            .into(),
            groups: Vec::new(),
        });
        let retry_key = RetryKey((index as u128).to_be_bytes());
        match self.scheduler.submit(
            submitter,
            Submission {
                spec,
                retry_key,
                ..Submission::default()
            },
        ) {
            Ok(_) => self.accepted.push(job),
            Err(refusal) => self
                .replay
                .skipped
                .note(&format!("they were refused ({})", refusal.fault)),
        }
    }

    /// A job that is told to end does so at once, which takes another batch.
    fn conclude(&mut self) {
        loop {
            let slalom_scheduler::Conclusion {
                changes, orders, ..
            } = self.scheduler.conclude();
            for job in &changes.live {
                self.ends.extend(
                    self.end_of(job)
                        .map(|at| Reverse((at, job.current_attempt()))),
                );
            }
            changes
                .finished
                .iter()
                .filter(|job| changes.retired.binary_search(&job.id).is_ok())
                .for_each(|job| self.record(job));
            let mut is_settled = true;
            for (node, order) in orders {
                if let Order::End { step, .. } = order {
                    self.exit(&node, step, ExitStatus::signal(15));
                    is_settled = false;
                }
            }
            if is_settled {
                return;
            }
        }
    }

    fn record(&mut self, job: &Job) {
        self.ended += 1;
        let Some(outcome) = job
            .outcome()
            .filter(|outcome| outcome.ending == Ending::Completed)
        else {
            return self
                .replay
                .skipped
                .note(&format!("they ended as {}", job.phase()));
        };
        let (
            &TraceJob {
                submitted, cpus, ..
            },
            run_seconds,
        ) = (self.traced(job), job.elapsed_seconds(outcome.at));
        let wait_seconds = outcome.at.seconds() - submitted - run_seconds;
        self.replay.served.push(Served {
            submitted,
            wait_seconds,
            run_seconds,
            cpus,
        });
    }
}
