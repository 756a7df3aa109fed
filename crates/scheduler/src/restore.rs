//! Builds the scheduler from a configuration and the stored rows, and takes in a new configuration.

use slalom_config::{Config, Policy};
use slalom_model::{Job, JobState, NodeId, NodeSpec, Partition, Saved, Shared, Timestamp};

use crate::Scheduler;
use crate::accounting::AccountingState;
use crate::arrays::ThrottledTasks;
use crate::crontabs::Crontabs;
use crate::dependencies::Dependencies;
use crate::nodes::Inventory;
use crate::placement::SwitchTree;
use crate::scheduler::Indexes;
use crate::site_records::SiteRecords;
use crate::steps::RunningSteps;
use crate::timers::Timer;

/// The part of the configuration that decisions depend on.
#[derive(Clone, Debug)]
pub struct Setup {
    pub policy: Policy,
    pub nodes: Vec<NodeSpec>,
    pub partitions: Vec<Partition>,
    /// For how long a submission that is sent again is known by its retry key.
    pub retry_seconds: i64,
}

impl Setup {
    /// With `retry_seconds` at zero.
    pub fn of(config: &Config) -> Self {
        Self {
            policy: config.policy.clone(),
            nodes: config.nodes.clone(),
            partitions: config.partitions.clone(),
            retry_seconds: 0,
        }
    }
}

impl Scheduler {
    /// No agent is connected to it yet.
    pub fn restore(setup: Setup, mut saved: Saved, now: Timestamp) -> Self {
        let mut scheduler = Self {
            now,
            nodes: Inventory::restore(setup.nodes, saved.node_descriptions, saved.nodes, now),
            dependencies: Dependencies::restored(saved.conditions),
            site_records: SiteRecords::restore(saved.site_records),
            ..Self::default()
        };
        scheduler.records.next_job_id = saved.next_job_id;
        scheduler.set_policy(setup.policy, setup.retry_seconds);
        let partitions = saved.partitions.unwrap_or_else(|| shared(setup.partitions));
        scheduler.records.partitions = partitions.into();
        scheduler.records.reservations = saved.reservations.into();
        scheduler.records.accounting = AccountingState::restore(&saved.accounting);
        scheduler.records.crontabs = Crontabs::restore(&saved.triggers_and_crontabs);
        scheduler.records.condition_updates = scheduler.dependencies.updates();

        scheduler.restore_array_settings(&saved.arrays, &mut saved.jobs);
        for ended in &saved.ended_attempts {
            scheduler.records.arrays.add_from_history(ended);
        }
        for job in saved.last_submitted.iter().chain(&saved.jobs) {
            scheduler.retry_keys.remember(job, now, saved.next_job_id);
        }
        for job in saved.jobs {
            scheduler.restore_job(job);
        }
        scheduler.records.steps = RunningSteps::restore(saved.steps, &scheduler.records.jobs);
        scheduler.restore_triggers(&saved.triggers_and_crontabs);
        scheduler.reindex();

        // Catch up with the time for which no controller ran.
        for (array, _) in saved.arrays {
            scheduler.forget_array_if_unused(array);
        }
        scheduler.charge_for_downtime(&saved.accounting);
        scheduler.resume_controller_hooks();
        scheduler
    }

    /// Of two attempts of one job, the later is its record.
    fn restore_job(&mut self, job: Shared<Job>) {
        let known = self.records.jobs.get(&job.id);
        if known.is_none_or(|known| known.attempt < job.attempt) {
            self.records.jobs.insert(job.id, job);
        }
    }

    /// Jobs go on, and nodes stay down or drained. What scontrol changed in partitions, and in
    /// nodes' weights, features and GRES, is forgotten.
    pub fn reconfigure(&mut self, setup: Setup) {
        self.set_policy(setup.policy, setup.retry_seconds);
        self.records.partitions = shared(setup.partitions).into();
        self.batch.partitions_changed = true;
        self.nodes.configure(setup.nodes, self.now);
        let ids: Vec<NodeId> = self.nodes.ids().collect();
        for id in ids {
            self.change_service(id, |service| {
                service.weight = None;
                service.features = None;
                service.available_features = None;
                service.gres = None;
            });
            self.check_hardware(id);
        }
        self.triggers.note_reconfiguration();
        self.reindex();
    }

    fn set_policy(&mut self, policy: Policy, retry_seconds: i64) {
        let lowest_id = policy.first_job_id.max(1);
        self.records.next_job_id = self.records.next_job_id.max(lowest_id);
        self.policy = policy.into();
        self.records.policy = self.policy.clone();
        self.retry_keys.keep_for(retry_seconds);
    }

    /// Builds every index anew from the records.
    pub(crate) fn reindex(&mut self) {
        self.clear_indexes();
        self.index_partitions();
        self.index.switches = SwitchTree::new(&self.policy.switches, &self.nodes);
        self.index_reservations();
        self.site_records.note_new_layout();

        let jobs = self.records.jobs.clone();
        for job in jobs.values() {
            self.add_to_indexes(job, None);
            if job.is_pending() {
                self.stale.insert(job.id);
            } else if matches!(job.state, JobState::Completing { .. })
                || job
                    .run()
                    .is_some_and(|run| run.leaving_shares().next().is_some())
            {
                self.index.completing_with_news.insert(job.id);
            }
        }
        self.recount_accounting();
        for step in self.records.steps.all() {
            self.index.timers.extend(Timer::of_step(step));
        }
        for id in self.nodes.ids() {
            self.index.timers.extend(self.silence_timer(id));
            self.index.timers.extend(self.resume_timer(id));
        }
        for job in jobs.values() {
            self.lose_removed_nodes(job);
        }
        self.needs_pass = true;
    }

    fn clear_indexes(&mut self) {
        self.index = Indexes::default();
        self.nodes.remove_all_jobs();
        self.dependencies.clear_records();
        self.throttled_tasks = ThrottledTasks::default();
        self.records.live_records = 0;
        self.records.arrays.clear_records();
        self.records.preemption_claims = Shared::default();
        self.records.blocked.clear();
        self.records.reset_licenses(&self.policy.licenses);
    }

    fn lose_removed_nodes(&mut self, job: &Job) {
        if let Some(run) = job.run()
            && !job.is_ended()
        {
            for share in run.allocation.nodes.iter().chain(run.leaving_shares()) {
                if self.nodes.find(&share.node).is_none() {
                    self.lose_job_on(job.id, &share.node, "it was removed from the configuration");
                }
            }
        }
    }
}

fn shared(partitions: Vec<Partition>) -> Vec<Shared<Partition>> {
    partitions.into_iter().map(Shared::new).collect()
}
