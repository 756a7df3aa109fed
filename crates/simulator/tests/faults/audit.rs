//! The promises, checked against what clients were told and what processes really ran.

use std::collections::{BTreeMap, BTreeSet};

use slalom_config::Strategy;
use slalom_model::{
    Attempt, Ending, ExitStatus, HistoryFilter, Hook, IndexSet, Job, JobFilter, JobId, JobState,
    Link, Node, PendingReason, Phase, Shared, StepId, StepKey, Submission,
};
use slalom_protocol::{Launch, Work};
use slalom_scheduler::{Scheduler, Snapshot};

use crate::controllers::Controller;
use crate::nodes::label;
use crate::requests::Request;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    /// Each accepted job is in history under its id, with every task, and with the status that its
    /// script really had.
    NoAcceptedJobIsLost,
    NoRefusedJobExists,
    /// No step runs twice within an attempt, and a request that is sent again makes no second job
    /// or step.
    NothingRunsTwice,
    NothingIsOverAllocated,
    ReloadedEqualsLive,
    EveryPassEnds,
    /// Once all is quiet, no job waits that could run.
    NoJobIsStranded,
    AllWorkEnds,
    NothingPanics,
}

#[derive(Default)]
pub struct Audit {
    /// Clients, each with the job id that it printed.
    pub accepted: Vec<(usize, JobId)>,
    /// Clients that said that nothing had happened.
    pub refused: Vec<usize>,
    /// The exits of the scripts that ran to their end.
    pub exits: BTreeMap<Attempt, ExitStatus>,
    /// The attempts that have been suspended at some time, after which others may rightly be on
    /// their CPUs.
    suspended: BTreeSet<Attempt>,
    /// The jobs that could have run at the last look at a quiet cluster.
    could_run: BTreeSet<Attempt>,
    /// A description of each launch, which must not come twice.
    runs: BTreeSet<String>,
    /// The step that each srun became, by the srun's name.
    steps: BTreeMap<String, StepKey>,
}

/// What a look at the queue finds, once the faults have stopped.
pub enum Queue {
    /// Jobs run, or agents have yet to connect.
    IsBusy,
    /// A job could run. It has until the next look to start.
    MayBeStranded,
    WaitsWithCause,
}

pub fn live_jobs(snapshot: &Snapshot) -> Vec<Shared<Job>> {
    snapshot
        .select(&JobFilter {
            phases: Phase::LIVE.to_vec(),
            ..JobFilter::default()
        })
        .0
}

/// The live jobs with their steps and tallies, less what a pass works out anew.
fn records(snapshot: &Snapshot) -> Vec<impl PartialEq + std::fmt::Debug + use<>> {
    let record = |mut job: Shared<Job>| {
        if let JobState::Pending {
            reason,
            expected_start,
        } = &mut job.edit().state
        {
            if *reason != PendingReason::ArrayTaskLimit {
                *reason = PendingReason::None;
            }
            *expected_start = None;
        }
        let attempt = job.current_attempt();
        let hooks = Hook::ALL.into_iter().filter_map(|hook| {
            snapshot.step(StepKey {
                attempt,
                step: StepId::Hook(hook),
            })
        });
        let steps = Vec::from_iter(snapshot.steps_of(attempt).chain(hooks).cloned());
        let tally = job
            .array
            .as_ref()
            .map(|array| snapshot.progress(&array.id.into()));
        (job, steps, tally)
    };
    live_jobs(snapshot).into_iter().map(record).collect()
}

fn describe(job: &Job) -> String {
    match &job.state {
        JobState::Pending { reason, .. } => format!("job {} waits for {reason}", job.label()),
        _ => format!("job {} is {}", job.label(), job.phase()),
    }
}

fn cpus_on(job: &Job, node: &str) -> IndexSet {
    let share = job
        .allocation()
        .and_then(|allocation| allocation.nodes.iter().find(|share| share.node == node));
    share.map(|share| share.cpus.clone()).unwrap_or_default()
}

fn may_share_cpus(one: &Job, other: &Job) -> bool {
    let shares = |job: &Job| job.run().is_some_and(|run| run.jobs_per_cpu > 1);
    shares(one) && shares(other) && one.partitions() == other.partitions()
}

impl World {
    pub fn audit_launch(&mut self, node: usize, launch: &Launch) {
        let host = &self.nodes[node];
        let job = &launch.job;
        let key = launch.step.key;
        self.report.launches += 1;
        let place = match key.step {
            StepId::Batch => "any node".to_owned(),
            // One that a reboot cut short runs again.
            StepId::Hook(Hook::Epilog) => format!("{} in boot {}", host.name, host.boots),
            _ => host.name.clone(),
        };
        let name = &job.request.name;
        let task = job.array_task();
        let component = job.component();
        let run = format!(
            "{} of {name} {task:?} {component:?}, attempt {}, on {place}",
            key.step, job.attempt
        );
        let cpus = cpus_on(job, &host.name);
        let rival = host.processes.iter().find(|(other, process)| {
            let overlaps = !cpus_on(&process.launch.job, &host.name)
                .intersection(&cpus)
                .is_empty();
            let was_lent = [other.attempt, key.attempt]
                .iter()
                .any(|attempt| self.audit.suspended.contains(attempt));
            other.attempt != key.attempt
                && overlaps
                && !was_lent
                && !may_share_cpus(job, &process.launch.job)
        });
        if let Some(rival) = rival.map(|(rival, _)| label(*rival)) {
            self.report_violation(
                Property::NothingIsOverAllocated,
                format_args!("{} has the CPUs of {rival}", label(key)),
            );
        }
        if !self.audit.runs.insert(run.clone()) {
            self.report_violation(Property::NothingRunsTwice, run);
        }
        if let Some(spec) = &launch.step.spec
            && self
                .audit
                .steps
                .insert(spec.name.clone(), key)
                .is_some_and(|earlier| earlier != key)
        {
            self.report_violation(
                Property::NothingRunsTwice,
                format_args!("{} became two steps", spec.name),
            );
        }
        if matches!(&launch.work, Work::Script { script, .. } if script.0 != name.as_bytes()) {
            self.report_violation(
                Property::NoAcceptedJobIsLost,
                format_args!("{name} runs another's script"),
            );
        }
    }

    /// The scheduler that a successor of the leader would begin with.
    fn reload(&self) -> Scheduler {
        let engine = &self.controllers[&self.leader].engine;
        slalom_controller::load(engine.store(), engine.config(), self.controller_clock()).unwrap()
    }

    /// Call this with the state after any controller's batch.
    pub fn note_suspensions(&mut self, state: &Snapshot) {
        let suspended = state.records().filter(|job| {
            job.run()
                .is_some_and(|run| run.has_lent_cpus || run.is_displaced())
        });
        self.audit
            .suspended
            .extend(suspended.map(|job| job.current_attempt()));
    }

    /// A job could run if a new controller, which has missed no wake-up, would start it; or if it
    /// says that it waits for other jobs while none runs.
    pub fn audit_quiet_queue(&mut self) -> Queue {
        let before = std::mem::take(&mut self.audit.could_run);
        let Some(leader) = self.sole_leader() else {
            return Queue::IsBusy;
        };
        let view = leader.engine.scheduler().view();
        let jobs = live_jobs(view);
        let is_off_for_good = |name: &str| {
            self.nodes
                .iter()
                .any(|node| node.name == name && node.is_off_for_good)
        };
        let is_awaited =
            |node: &Shared<Node>| node.link != Link::Up && !is_off_for_good(&node.spec.name);
        if jobs.iter().any(|job| !job.is_pending()) || view.nodes().any(is_awaited) {
            return Queue::IsBusy;
        }

        let mut reloaded = self.reload();
        for node in self.nodes.iter().filter(|node| !node.is_off_for_good) {
            let _ = reloaded.node_connected(&node.name, node.idle_report());
        }
        let mut started = reloaded.conclude().activity.started;
        // This policy forgets its guesses in a restart, and may then rightly plan round a
        // reservation in another way.
        if leader.engine.config().policy.strategy == Strategy::Adaptive
            && !view.reservations().is_empty()
        {
            started.clear();
        }
        let waits_for_another = |job: &&Shared<Job>| {
            let reasons = [
                PendingReason::Resources,
                PendingReason::Priority,
                PendingReason::ArrayTaskLimit,
            ];
            view.reservations().is_empty()
                && matches!(&job.state, JobState::Pending { reason, .. } if reasons.contains(reason))
        };
        let could_run = started.iter().chain(jobs.iter().filter(waits_for_another));
        self.audit.could_run = could_run.map(|job| job.current_attempt()).collect();

        let is_stranded =
            |attempt: Attempt| before.contains(&attempt) && self.audit.could_run.contains(&attempt);
        if let Some(job) = jobs.iter().find(|job| is_stranded(job.current_attempt())) {
            let queue = Vec::from_iter(jobs.iter().map(|job| describe(job))).join("; ");
            self.report_violation(
                Property::NoJobIsStranded,
                format_args!("job {} could run, but {queue}", job.label()),
            );
        }
        if self.audit.could_run.is_empty() {
            Queue::WaitsWithCause
        } else {
            Queue::MayBeStranded
        }
    }

    /// After one of the leader's commits: checks the scheduler's invariants, and sometimes that the
    /// store holds the same state.
    pub fn audit_state(&mut self, live: &Snapshot) {
        if let Err(rule) = self.controllers[&self.leader]
            .engine
            .scheduler()
            .check_invariants()
        {
            self.report_violation(Property::NothingIsOverAllocated, rule);
        }
        if !self.one_in(4) {
            return;
        }
        let mut reloaded = self.reload();
        let kept = records(live);
        let stored = records(reloaded.view());
        let rest = |snapshot: &Snapshot| {
            let nodes = Vec::from_iter(
                snapshot
                    .nodes()
                    .map(|node| (node.service.clone(), node.used.clone())),
            );
            (snapshot.next_job_id(), snapshot.licenses().to_vec(), nodes)
        };
        let kept_rest = rest(live);
        let stored_rest = rest(&reloaded.conclude().snapshot);
        if let Some(at) =
            (0..kept.len().max(stored.len())).find(|at| kept.get(*at) != stored.get(*at))
        {
            self.trace(format_args!("live:     {:?}", kept.get(at)));
            self.trace(format_args!("reloaded: {:?}", stored.get(at)));
            self.report_violation(Property::ReloadedEqualsLive, "the jobs differ");
        } else if kept_rest != stored_rest {
            self.report_violation(
                Property::ReloadedEqualsLive,
                format_args!("{kept_rest:?} is reloaded as {stored_rest:?}"),
            );
        }
    }

    /// The leader, if it is the only controller and is in good health.
    fn sole_leader(&self) -> Option<&Controller> {
        let leader = self.controllers.get(&self.leader)?;
        let is_healthy = leader.frozen_until <= self.now && leader.disk.is_healthy(self.now);
        (is_healthy && self.controllers.len() == 1).then_some(leader)
    }

    /// Something that has yet to end, in words.
    pub fn unfinished(&self) -> Option<String> {
        let Some(leader) = self.sole_leader() else {
            return Some("no controller is in sole charge".into());
        };
        let jobs = live_jobs(leader.engine.scheduler().view());
        let jobs = jobs.iter().map(|job| describe(job));
        let nodes = self.nodes.iter().filter(|node| !node.is_off_for_good);
        let records = nodes.flat_map(|node| {
            node.spool
                .keys()
                .map(|step| format!("{} keeps {step}", node.name))
        });
        let clients = self
            .clients
            .iter()
            .filter(|client| !client.has_exited)
            .map(|_| "a client waits".to_owned());
        let links = self
            .links
            .iter()
            .filter(|link| link.stalled_until >= self.now)
            .map(|_| "a message is late".into());
        jobs.chain(records).chain(clients).chain(links).next()
    }

    /// Once all has ended: compares history with what clients were told and what scripts really
    /// did.
    pub fn audit_history(&mut self) {
        let mut history = Vec::new();
        let reader = &self.controllers[&self.leader].engine.store().reader;
        reader
            .each_finished(HistoryFilter::default(), |job| history.push(job))
            .unwrap();
        for client in 0..self.clients.len() {
            if let Request::Submit(components) = self.clients[client].request.clone() {
                self.audit_submission(client, &components, &history);
            }
        }
        for job in history.iter().filter(|job| job.runs_script()) {
            let outcome = job.outcome().unwrap();
            let real = self.audit.exits.get(&job.current_attempt()).copied();
            let has_run_to_end = matches!(outcome.ending, Ending::Completed | Ending::Failed);
            if has_run_to_end && real != Some(outcome.exit) {
                let what = format!(
                    "job {} is recorded with {}, but had {real:?}",
                    job.label(),
                    outcome.exit
                );
                self.report_violation(Property::NoAcceptedJobIsLost, what);
            }
        }
    }

    fn audit_submission(
        &mut self,
        client: usize,
        components: &[Submission],
        history: &[Shared<Job>],
    ) {
        let leader = &components[0];
        let name = &leader.request.name;
        let mut ids = BTreeSet::new();
        let mut tasks = BTreeSet::new();
        let mut offsets = BTreeSet::new();
        for job in history.iter().filter(|job| job.request.name == *name) {
            ids.insert(job.array_or_own_id().min(job.leader()));
            offsets.insert(job.component());
            if let Some(array) = &job.array {
                tasks.extend(array.tasks.to_set().iter());
            }
        }
        let submitted_tasks = leader
            .array
            .as_ref()
            .map_or(0, |array| array.tasks.len() as usize);
        let is_whole = tasks.len() == submitted_tasks && offsets.len() == components.len();
        let accepted = self
            .audit
            .accepted
            .iter()
            .find(|(other, _)| *other == client);
        let given = accepted.map(|(_, id)| *id);
        if ids.len() > 1 {
            let what = format!("{name} became the jobs {ids:?}");
            self.report_violation(Property::NothingRunsTwice, what);
        } else if given.is_some() && (ids.first() != given.as_ref() || !is_whole) {
            let what = format!("{name} was given {given:?}; history has {ids:?}");
            self.report_violation(Property::NoAcceptedJobIsLost, what);
        } else if self.audit.refused.contains(&client) && !ids.is_empty() {
            let what = format!("{name} was refused, and became {ids:?}");
            self.report_violation(Property::NoRefusedJobExists, what);
        }
    }
}
