//! Accounts and QOS: their limits, what they have used, and the priority that follows.
//!
//! The directory and what has been used are stored. What is in use now is an index, which `put` keeps in step with
//! the jobs' records, so checking a job costs the depth of the account tree. A cluster that enforces no limits, has
//! no weights and has added no account keeps no books at all.

mod admission;
mod edit;
mod fair_share;
mod in_use;
mod limits;
mod periodic;
mod priority;
mod rights;
mod usage;

use std::collections::BTreeMap;

use in_use::{Scope, Tallies};
pub(crate) use priority::Ranking;
pub use rights::{Private, Rights};
pub(crate) use rights::{may_edit, may_see};
use slalom_model::accounting::{Consumption, Directory, Entry, Extent, Measure, Qos, UsedBy};
use slalom_model::{Job, JobState, Shared, Timestamp};
use usage::Ledger;

use crate::jobs::is_queued;
use crate::{Scheduler, Snapshot};

#[derive(Default)]
pub(crate) struct Books {
    are_kept: bool,
    ledger: Ledger,
    tallies: Tallies,
    /// Records in the queue, and jobs that hold resources.
    queued: u32,
    running: u32,
    /// Which kinds of limit are set anywhere, that time alone can lift or reach.
    has_budgets: bool,
    has_run_minutes: bool,
    has_accrual_limits: bool,
    has_thresholds: bool,
    review: periodic::Schedule,
    /// The directory's rows that this batch has changed, by key. `None` deletes one.
    changed: BTreeMap<String, Option<Entry>>,
    /// Until the first edit, the directory is the default one and has no rows.
    is_stored: bool,
}

/// Whether the books see no difference between the two.
fn counts_alike(one: &Job, other: &Job) -> bool {
    match (&one.state, &other.state) {
        (JobState::Running { run }, JobState::Running { run: later }) => {
            run.allocation.is(&later.allocation)
                && (run.suspended_since, run.suspended_seconds, one.time_limit)
                    == (
                        later.suspended_since,
                        later.suspended_seconds,
                        other.time_limit,
                    )
        }
        _ => false,
    }
}

impl Snapshot {
    pub fn directory(&self) -> &Shared<Directory> {
        &self.directory
    }
}

impl Scheduler {
    /// Before any job is entered.
    pub(crate) fn open_books(&mut self, entries: &[Entry]) {
        self.books.is_stored = entries
            .iter()
            .any(|entry| matches!(entry, Entry::LastIds(_)));
        if self.books.is_stored {
            self.view.directory = Directory::of(entries.iter().cloned()).into();
        }
        self.books.ledger = Ledger::of(entries);
    }

    /// Charges the jobs that ran on while there was no controller.
    pub(crate) fn catch_up(&mut self, entries: &[Entry]) {
        let saved_at = |entry: &Entry| {
            if let Entry::Used(by, used) = entry {
                Some((*by, used.at))
            } else {
                None
            }
        };
        let saved_at: BTreeMap<UsedBy, Timestamp> = entries.iter().filter_map(saved_at).collect();
        let decay = self.decay();
        for job in self
            .view
            .jobs
            .clone()
            .values()
            .filter(|_| self.books.are_kept)
            .collect::<Vec<_>>()
        {
            let Some((run, charge)) = job.run().zip(self.charge_for(job)) else {
                continue;
            };
            for by in &charge.payers {
                let since = saved_at
                    .get(by)
                    .map_or(run.started_at, |at| run.started_at.max(*at));
                self.books
                    .ledger
                    .charge_past(*by, &charge.rates, since, 1.0, decay);
            }
        }
        self.rank_anew();
    }

    /// For each record that `put` replaces.
    pub(crate) fn keep_books(&mut self, old: Option<&Job>, new: &Job) {
        if !self.books.are_kept || old.is_some_and(|old| counts_alike(old, new)) {
            return;
        }
        if let Some(old) = old {
            self.count(old, false);
            // An end may be reported long after it happened.
            if let Some((outcome, charge)) = new
                .outcome()
                .filter(|end| end.at < self.now)
                .zip(self.charge_for(old))
            {
                let (decay, since) = (
                    self.decay(),
                    old.run()
                        .map_or(outcome.at, |run| run.started_at.max(outcome.at)),
                );
                charge.payers.iter().for_each(|by| {
                    self.books
                        .ledger
                        .charge_past(*by, &charge.rates, since, -1.0, decay)
                });
            }
        }
        self.count(new, true);
    }

    fn count(&mut self, job: &Job, arriving: bool) {
        if job.is_ended() {
            return;
        }
        let by = if arriving { 1 } else { -1 };
        self.books.queued = self
            .books
            .queued
            .saturating_add_signed(by * i32::from(is_queued(job)));
        self.books.running = self
            .books
            .running
            .saturating_add_signed(by * i32::from(!job.is_pending()));
        let (scopes, holding) = (self.scopes_of(job), self.holding_of(job));
        self.books
            .tallies
            .count(&scopes, job.count(), holding.as_ref(), arriving);
        if let Some(charge) = self.charge_for(job) {
            let decay = self.decay();
            charge.payers.iter().for_each(|by| {
                self.books
                    .ledger
                    .switch(*by, &charge.rates, arriving, decay)
            });
        }
    }

    fn should_keep_books(&self) -> bool {
        let policy = &self.policy;
        policy.enforce.limits
            || policy.priority.weighs()
            || (policy.priority.is_multifactor && self.books.is_stored)
    }

    /// Builds the index anew, after a change to the directory, the partitions or the configuration.
    pub(crate) fn recount(&mut self) {
        let (directory, decay, are_kept) = (
            self.view.directory.clone(),
            self.decay(),
            self.should_keep_books(),
        );
        let books = &mut self.books;
        books.ledger.stop_all(&directory, decay);
        (books.tallies, books.queued, books.running, books.are_kept) =
            (Tallies::default(), 0, 0, are_kept);
        if are_kept {
            self.view
                .jobs
                .clone()
                .values()
                .for_each(|job| self.count(job, true));
        }
        self.note_kinds_of_limit();
        self.rank_anew();
    }

    fn note_kinds_of_limit(&mut self) {
        let (directory, books, is_enforced) = (
            &self.view.directory,
            &mut self.books,
            self.policy.enforce.limits,
        );
        let sets = directory.associations.values().map(|own| &own.limits);
        let sets = sets
            .chain(directory.qos.values().map(|qos| &qos.limits))
            .filter(|_| is_enforced);
        (
            books.has_budgets,
            books.has_run_minutes,
            books.has_accrual_limits,
        ) = (false, false, false);
        for (limit, _) in sets.flat_map(|limits| limits.iter()) {
            match (limit.extent(), limit.measure()) {
                (Extent::Group, Measure::Wall | Measure::Minutes) => books.has_budgets = true,
                (_, Measure::MinutesLeft) => books.has_run_minutes = true,
                (_, Measure::Accruing) => books.has_accrual_limits = true,
                _ => {}
            }
        }
        books.has_thresholds = is_enforced
            && directory
                .qos
                .values()
                .any(|qos| qos.usage_threshold.is_some());
    }

    /// The rows for this batch's commit.
    pub(crate) fn changed_entries(&mut self) -> Vec<(String, Option<Entry>)> {
        let used = self
            .books
            .ledger
            .take_changed()
            .map(|entry| (entry.key(), Some(entry)))
            .collect::<Vec<_>>();
        std::mem::take(&mut self.books.changed)
            .into_iter()
            .chain(used)
            .collect()
    }

    fn consumption(&self, by: UsedBy) -> Consumption {
        let scope = match by {
            UsedBy::Association(id) => Scope::Association(id),
            UsedBy::Qos(id) => Scope::Qos(id),
        };
        let held = self
            .books
            .tallies
            .get(scope)
            .map(|tally| tally.consumption(self.now))
            .unwrap_or_default();
        Consumption {
            used: self.books.ledger.used(by, self.decay()),
            ..held
        }
    }

    pub fn consumption_by_qos(&self) -> Vec<(Shared<Qos>, Consumption)> {
        self.view
            .directory
            .qos
            .values()
            .map(|qos| (qos.clone(), self.consumption(UsedBy::Qos(qos.id))))
            .collect()
    }

    /// For `check_invariants`: the index is what counting the records afresh would give.
    pub(crate) fn books_are_in_step(&self) -> bool {
        let mut tallies = Tallies::default();
        for job in self
            .view
            .jobs
            .values()
            .filter(|job| self.books.are_kept && !job.is_ended())
        {
            tallies.count(
                &self.scopes_of(job),
                job.count(),
                self.holding_of(job).as_ref(),
                true,
            );
        }
        tallies == self.books.tallies
    }
}
