//! The scheduler's state, and how it is built from a configuration and saved rows.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use slalom_config::Policy;
use slalom_model::{
    Changes, Interner, Job, JobId, NodeSpec, Order, Partition, Saved, Shared, Signal, Step, StepId,
    StepKey, Timestamp,
};

use crate::accounting::AccountingState;

use crate::arrays::ThrottledTasks;
use crate::crontabs::Crontabs;
use crate::dependencies::Dependencies;

use crate::jobs::RetryKeys;
use crate::nodes::Inventory;
use crate::nodes::PartitionNodes;
use crate::pass::Passes;
use crate::placement::SwitchTree;
use crate::queue::Queue;
use crate::reservations::Calendar;
use crate::steps::WaitingSteps;
use crate::timers::Timer;
use crate::triggers::Triggers;
use crate::{Conclusion, Mail, Snapshot};

/// The part of the configuration that decisions depend on.
#[derive(Clone, Debug)]
pub struct Setup {
    pub policy: Policy,
    pub nodes: Vec<NodeSpec>,
    pub partitions: Vec<Partition>,
    /// For how long a submission that is sent again is known by its key.
    pub retry_seconds: i64,
}

impl Setup {
    /// It knows no submission by its key.
    pub fn of(config: &slalom_config::Config) -> Self {
        let (nodes, partitions) = (config.nodes.clone(), config.partitions.clone());
        Self {
            policy: config.policy.clone(),
            nodes,
            partitions,
            retry_seconds: 0,
        }
    }
}

pub struct Scheduler {
    pub(crate) now: Timestamp,
    /// Each snapshot has the same.
    pub(crate) policy: Shared<Policy>,
    /// The records. Change a job only through `put`.
    pub(crate) records: Snapshot,
    pub(crate) nodes: Inventory,
    /// Entry for entry as `view.partitions`.
    pub(crate) partition_nodes: Vec<PartitionNodes>,
    pub(crate) index: Indexes,
    pub(crate) retry_keys: RetryKeys,
    pub(crate) interner: Interner,
    pub(crate) dependencies: Dependencies,
    pub(crate) throttled_tasks: ThrottledTasks,
    /// Pending jobs whose reason for waiting may have changed, and leaders whose components have.
    pub(crate) stale: BTreeSet<JobId>,
    /// Something has happened that may let a job start.
    pub(crate) needs_pass: bool,
    pub(crate) passes: Passes,
    pub(crate) calendar: Calendar,

    pub(crate) triggers: Triggers,
    pub(crate) waiting_steps: WaitingSteps,
    pub(crate) batch: Batch,
}

#[derive(Default)]
pub(crate) struct Indexes {
    pub queue: Queue,
    pub timers: BTreeSet<(Timestamp, Timer)>,

    pub switches: SwitchTree,
    /// The jobs that are suspended for more urgent ones.
    pub displaced: BTreeSet<JobId>,
    /// The jobs that may have nodes to give back, if they are completing.
    pub completing_with_news: BTreeSet<JobId>,
}

/// What has happened since the last conclusion.
#[derive(Default)]
pub(crate) struct Batch {
    pub jobs: BTreeSet<JobId>,
    pub finished: Vec<Shared<Job>>,
    pub arrays: BTreeMap<JobId, Option<slalom_model::ArraySettings>>,
    pub steps: BTreeMap<StepKey, Shared<Step>>,
    pub services: BTreeSet<usize>,
    pub partitions_changed: bool,
    pub ids_taken: bool,
    pub orders: Vec<(String, Order)>,
    /// The steps all of whose processes get a signal.
    pub signalled: BTreeSet<(StepKey, Signal)>,
    pub mail: Vec<Mail>,
    pub activity: crate::Activity,
}

impl Scheduler {
    pub fn restore(setup: Setup, mut saved: Saved, now: Timestamp) -> Self {
        let mut scheduler = Self {
            now,
            policy: Shared::default(),
            records: Snapshot {
                next_job_id: saved.next_job_id,
                ..Snapshot::default()
            },
            nodes: Inventory::default(),
            partition_nodes: Vec::new(),
            index: Indexes::default(),
            retry_keys: RetryKeys::default(),
            interner: Interner::default(),
            dependencies: Dependencies::restored(saved.conditions),
            throttled_tasks: ThrottledTasks::default(),
            stale: BTreeSet::new(),
            needs_pass: true,
            passes: Passes::default(),
            calendar: Calendar::default(),

            triggers: Triggers::default(),
            waiting_steps: WaitingSteps::default(),
            batch: Batch::default(),
        };
        scheduler.configure(setup);
        scheduler.records.reservations = saved.reservations.into();
        if let Some(partitions) = saved.partitions {
            scheduler.records.partitions = partitions.into();
        }
        for (name, service) in saved.nodes {
            if let Some(index) = scheduler.nodes.find(&name) {
                scheduler.nodes.edit(index).node.service = service;
                scheduler.amend_node(index);
            }
        }
        scheduler.restore_array_settings(&saved.arrays, &mut saved.jobs);
        for job in saved.last_submitted.iter().chain(&saved.jobs) {
            scheduler.retry_keys.remember(job, now, saved.next_job_id);
        }
        for job in saved.jobs {
            if scheduler
                .records
                .jobs
                .get(&job.id)
                .is_none_or(|known| known.attempt < job.attempt)
            {
                scheduler.records.jobs.insert(job.id, job);
            }
        }
        for verdict in &saved.verdicts {
            scheduler.records.arrays.add_from_history(verdict);
        }
        for mut step in saved.steps {
            // The first release stored a suspension only in the job's record.
            let run = scheduler
                .records
                .jobs
                .get(&step.key.attempt.job)
                .and_then(|job| job.run());
            if let Some(since) = run.and_then(|run| run.suspended_since)
                && !matches!(step.key.step, StepId::Hook(_))
            {
                step.edit().suspended_since = Some(since);
            }
            scheduler.records.steps.insert(step.key, step);
        }
        scheduler.records.accounting = AccountingState::restore(&saved.accounting);
        scheduler.records.crontabs = Crontabs::restore(&saved.triggers_and_crontabs);
        scheduler.restore_triggers(&saved.triggers_and_crontabs);
        scheduler.reindex();
        // An array's last records may have grown too old for memory while no controller ran.
        for (array, _) in saved.arrays {
            scheduler.forget_array_if_unused(array);
        }
        scheduler.records.condition_updates = scheduler.dependencies.updates();
        scheduler.charge_for_downtime(&saved.accounting);
        scheduler.resume_controller_hooks();
        scheduler
    }

    /// Jobs and the nodes' service go on; what scontrol changed in partitions and node lines is forgotten.
    pub fn reconfigure(&mut self, setup: Setup) {
        let added = setup
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| self.nodes.find(&node.name).is_none());
        let added = Vec::from_iter(added.map(|(index, _)| index));
        self.configure(setup);
        // The store may still have the state of an earlier node of the same name.
        self.batch.services.extend(added);
        for index in 0..self.nodes.len() {
            self.change_service(index, |service| {
                (service.weight, service.features) = (None, None)
            });
        }
        self.batch.partitions_changed = true;
        self.triggers.note_reconfiguration();
        self.reindex();
    }

    fn configure(&mut self, setup: Setup) {
        // Positions are about to change, so settle what refers to them.
        let unsaved: Vec<_> = take(&mut self.batch.services)
            .into_iter()
            .map(|at| self.nodes.name(at).to_owned())
            .collect();
        self.policy = setup.policy.into();
        self.records.policy = self.policy.clone();
        self.records.next_job_id = self
            .records
            .next_job_id
            .max(self.policy.first_job_id)
            .max(1);
        self.retry_keys.keep_for(setup.retry_seconds);
        self.nodes = take(&mut self.nodes).reconfigured(setup.nodes, self.now);
        self.batch
            .services
            .extend(unsaved.iter().filter_map(|name| self.nodes.find(name)));
        self.records.partitions = setup
            .partitions
            .into_iter()
            .map(Shared::new)
            .collect::<Vec<_>>()
            .into();
        (0..self.nodes.len()).for_each(|index| self.check_hardware(index));
    }

    /// Builds every index anew from the records.
    pub(crate) fn reindex(&mut self) {
        self.index = Indexes::default();
        self.records.live_records = 0;
        self.records.preemption_claims = Shared::default();
        self.records.blocked.clear();
        self.nodes.vacate();
        self.partition_nodes = self
            .records
            .partitions
            .iter()
            .map(|partition| PartitionNodes::of(partition, &self.nodes))
            .collect();
        self.records.reset_licenses(&self.policy.licenses);
        self.index.switches = SwitchTree::new(&self.policy.switches, &self.nodes);
        self.index_reservations();
        self.records.arrays.clear_records();
        self.dependencies.clear_records();
        self.throttled_tasks = ThrottledTasks::default();
        let jobs = self.records.jobs.clone();
        for job in jobs.values() {
            self.enter(job, None);
            if job.is_pending() {
                self.stale.insert(job.id);
            } else if matches!(job.state, slalom_model::JobState::Completing { .. }) {
                self.index.completing_with_news.insert(job.id);
            }
        }
        self.recount_accounting();
        for step in self.records.steps.clone().values() {
            self.index.timers.extend(Timer::of_step(step));
        }
        (0..self.nodes.len()).for_each(|index| self.watch_silence(index));
        for job in jobs.values().filter(|job| !job.is_ended()) {
            let shares = job
                .allocation()
                .map_or(&[][..], |allocation| &allocation.nodes);
            for share in shares {
                if self.nodes.find(&share.node).is_none() {
                    self.lose_job_on(job.id, &share.node, "it was removed from the configuration");
                }
            }
        }
        self.needs_pass = true;
    }

    pub fn conclude(&mut self) -> Conclusion {
        self.advance_completions();
        self.maintain_reservations();
        self.review_stale_jobs();
        self.run_accounting_period_if_due();
        self.schedule();
        self.set_accounting_timer();
        let decided_steps = self.start_waiting_steps();

        self.reboot_idle_nodes();
        let firings = self.fire_triggers();
        self.nodes.publish(&mut self.records.nodes);
        self.records.condition_updates = self.dependencies.updates();
        let mut batch = take(&mut self.batch);
        for job in &mut batch.finished {
            self.records.arrays.fill_in_throttle(job);
        }
        let mut changes = Changes {
            finished: batch.finished,
            arrays: batch.arrays.into_iter().collect(),
            conditions: self.dependencies.conclude(),

            accounting: self.records.accounting.take_unsaved_rows(),
            steps: batch.steps.into_values().collect(),
            partitions: batch
                .partitions_changed
                .then(|| self.records.partitions.to_vec()),
            reservations: self
                .calendar
                .take_unsaved_changes()
                .then(|| self.records.reservations.to_vec()),
            next_job_id: batch.ids_taken.then_some(self.records.next_job_id),
            ..Changes::default()
        };
        self.triggers
            .take_unsaved(&mut changes.triggers_and_crontabs);
        self.records
            .crontabs
            .take_unsaved(&mut changes.triggers_and_crontabs);
        for id in batch.jobs {
            match self.records.jobs.get(&id).filter(|job| !job.is_ended()) {
                Some(job) => changes.live.push(job.clone()),
                None => changes.retired.push(id),
            }
        }
        let nodes = batch
            .services
            .into_iter()
            .map(|index| &self.nodes.get(index).node);
        changes.nodes = nodes
            .map(|node| (node.spec.name.clone(), node.service.clone()))
            .collect();
        Conclusion {
            changes,
            snapshot: self.records.clone(),
            orders: batch.orders,
            mail: batch.mail,
            activity: batch.activity,
            firings,
            decided_steps,
        }
    }

    /// Makes jobs that only history knows available as parents of new dependencies, until the end of
    /// the batch. See [`Snapshot::forgotten_parents`]. Give earlier attempts first.
    pub fn recall(&mut self, verdicts: &[slalom_model::Verdict]) {
        self.dependencies.recall(verdicts);
    }

    /// The state as of the latest event. Its nodes are as of the last conclusion.
    pub fn view(&self) -> &Snapshot {
        &self.records
    }

    pub(crate) fn order(&mut self, node: &str, order: Order) {
        self.batch.orders.push((node.to_owned(), order));
    }
}
