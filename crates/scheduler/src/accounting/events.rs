//! Every way in which the scheduler changes its [`AccountingState`].

use slalom_model::ImportedCluster;
use slalom_model::accounting::{Edit, Entry, Payer};
use slalom_model::{Ending, Job, Outcome, Owner, Refusal};

use super::capacity::Capacities;
use super::edit::{JobImpact, edits_for_new_user};
use super::periodic::FairShareUpdate;
use super::priority::Maxima;
use super::{AccountingState, Context};
use crate::timers::Timer;
use crate::{Caller, Scheduler};

/// Stands for the configuration, which needs no rights.
const SITE: Caller = Caller {
    uid: 0,
    gid: 0,
    is_admin: true,
    rights: None,
};

impl Scheduler {
    /// Makes all of sacctmgr's edits, or none. A trial only says whether they would be refused.
    pub fn edit_directory(
        &mut self,
        caller: &Caller,
        edits: &[Edit],
        is_trial: bool,
    ) -> Result<(), Refusal> {
        let (accounting, context) = self.accounting_mut();
        let draft = accounting.draft_edits(caller, edits, context)?;
        if is_trial {
            return Ok(());
        }
        let impact = accounting.commit_edits(&draft, edits, context);
        let (old, new) = (draft.old_directory(), draft.new_directory());
        self.site_records
            .note_edits(caller, edits, old, new, self.now);
        match impact {
            JobImpact::PrioritiesAndLimits => self.renew_priorities(FairShareUpdate::Soon),
            JobImpact::Associations => self.recount_accounting(),
            JobImpact::Partitions => self.reindex(),
        }
        if draft.touches_resources() {
            self.records.refresh_remote_licenses();
        }
        Ok(())
    }

    /// Applies NewUserAccount. Call it before admitting the owner's job.
    ///
    /// If the owner's name cannot be added, the job is admitted or refused without an association.
    pub fn add_user_if_new(&mut self, owner: &Owner) {
        let Some(account) = &self.policy.new_user_account else {
            return;
        };
        let edits = edits_for_new_user(self.records.directory(), &owner.user, account);
        if !edits.is_empty() {
            let _ = self.edit_directory(&SITE, &edits, false);
        }
    }

    /// Adds what the associations and QOS had used in a Slurm cluster. The directory has them.
    pub(crate) fn add_imported_usage(&mut self, cluster: &ImportedCluster) {
        let (accounting, context) = self.accounting_mut();
        let directory = accounting.directory.clone();
        let mut add = |payer, used| accounting.usage.add_earlier(payer, used, context.decay());
        for (key, used) in &cluster.association_usage {
            if let Some(association) = directory.association(key) {
                add(Payer::Association(association.id), used);
            }
        }
        for (name, used) in &cluster.qos_usage {
            if let Some(qos) = directory.qos.get(name) {
                add(Payer::Qos(qos.id), used);
            }
        }
    }

    /// For each job record that is added or replaced.
    pub(crate) fn account_for_job(&mut self, old: Option<&Job>, new: &Job) {
        let (accounting, context) = self.accounting_mut();
        accounting.track_job(old, new, context);
    }

    /// Counts all jobs afresh, after a change to the directory, partitions or configuration.
    pub(crate) fn recount_accounting(&mut self) {
        self.records.accounting.capacities = Capacities::of(&self.cluster()).into();
        let (accounting, context) = self.accounting_mut();
        accounting.track_all_jobs(context);
        self.renew_priorities(FairShareUpdate::Soon);
    }

    /// After a restart, once the jobs are counted. `saved` are the rows from the store.
    pub(crate) fn charge_for_downtime(&mut self, saved: &[Entry]) {
        let (accounting, context) = self.accounting_mut();
        accounting.charge_for_downtime(saved, context);
        self.renew_priorities(FairShareUpdate::Now);
    }

    /// Before the scheduling passes of a batch.
    pub(crate) fn run_accounting_period_if_due(&mut self) {
        let accounting = &self.records.accounting;
        if accounting.is_calculation_due(&self.policy, self.now) {
            self.run_accounting_period();
        }
    }

    /// The work of one PriorityCalcPeriod.
    pub(crate) fn run_accounting_period(&mut self) {
        let (accounting, context) = self.accounting_mut();
        for (id, cause) in accounting.jobs_over_budget(context) {
            let outcome = Outcome {
                explanation: Some(cause),
                ..Outcome::new(Ending::TimedOut, self.now)
            };
            self.stop(self.records.jobs[&id].clone(), outcome, false);
        }
        let (accounting, context) = self.accounting_mut();
        for job in accounting.limit_accrual(context) {
            self.put(job);
        }
        self.renew_priorities(FairShareUpdate::Now);
    }

    /// After the last scheduling pass of a batch.
    pub(crate) fn set_accounting_timer(&mut self) {
        let accounting = &mut self.records.accounting;
        if let Some(at) = accounting.schedule.timer {
            self.index.timers.remove(&(at, Timer::AccountingPeriod));
        }
        if let Some(at) = accounting.plan_next_calculation(&self.policy) {
            self.index.timers.insert((at, Timer::AccountingPeriod));
        }
    }

    fn renew_priorities(&mut self, update: FairShareUpdate) {
        let maxima = Maxima::of(&self.cluster());
        let (accounting, context) = self.accounting_mut();
        accounting.renew_priority_basis(maxima, update, context);
        self.needs_pass = true;
    }

    fn accounting_mut(&mut self) -> (&mut AccountingState, Context<'_>) {
        let context = Context {
            now: self.now,
            policy: &self.policy,
            partitions: &self.records.partitions,
            jobs: &self.records.jobs,
            licenses: &self.records.licenses,
        };
        (&mut self.records.accounting, context)
    }
}
