//! Adds up what jobs have used over a period, for sreport.

use std::collections::BTreeMap;

use slalom_model::accounting::{Amounts, AssociationKey, CPU, Report, ReportRow};
use slalom_model::{HistoryFilter, Job, NamedJobs, Refusal, Run, Timestamp};
use slalom_scheduler::{Caller, Private, Snapshot};
use slalom_store::FormerParent;

use super::account_history::AccountHistory;
use super::history::Attempts;
use super::privacy::may_see;
use crate::controller::{Controller, blocking, now};

impl Controller {
    pub(super) async fn usage_report(
        &self,
        caller: Caller,
        filter: HistoryFilter,
    ) -> Result<Report, Refusal> {
        let snapshot = self.snapshot();
        let (former_parents, first_finished) = self
            .read(|reader| Ok((reader.former_parents()?, reader.first_submission()?)))
            .await?;
        let sums = Sums::new(&snapshot, caller, filter, former_parents);
        // The whole cluster's figures need every job of the period, whatever else the filter says.
        let period = HistoryFilter {
            from: Some(sums.from),
            until: Some(sums.until),
            every_attempt: true,
            ..HistoryFilter::default()
        };
        let mut progress = Box::new((Attempts::new(snapshot.clone(), period), sums));
        while !progress.0.is_finished() {
            let add_page = self.read_on(progress, |progress, reader| {
                let (attempts, sums) = &mut **progress;
                for job in attempts.next_page(reader)? {
                    sums.add(&job);
                }
                Ok(())
            });
            (progress, ()) = add_page.await?;
        }
        let (_, sums) = *progress;
        blocking(move || sums.into_report(&snapshot, first_finished)).await
    }
}

/// The sums so far. Jobs are added one at a time, so that a long history needs little memory.
struct Sums {
    filter: HistoryFilter,
    named: NamedJobs,
    accounts: AccountHistory,
    caller: Caller,
    from: Timestamp,
    until: Timestamp,
    rows: BTreeMap<RowKey, RowSums>,
    /// The resource-seconds of all jobs, also of those that the filter leaves out.
    allocated: Amounts,
    /// By second: how the numbers of CPUs change then.
    changes: BTreeMap<i64, Cpus>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    /// The accounts from root down to the job's.
    path: Vec<String>,
    user: String,
    cpus: u32,
}

#[derive(Default)]
struct RowSums {
    jobs: u64,
    resource_seconds: Amounts,
}

#[derive(Clone, Copy, Default)]
struct Cpus {
    /// By jobs that run.
    held: i64,
    /// By jobs that are eligible and wait.
    wanted: i64,
}

impl Cpus {
    fn add(&mut self, other: Self, times: i64) {
        self.held += other.held * times;
        self.wanted += other.wanted * times;
    }
}

impl Sums {
    fn new(
        snapshot: &Snapshot,
        caller: Caller,
        filter: HistoryFilter,
        former: Vec<FormerParent>,
    ) -> Self {
        Self {
            from: filter.from.unwrap_or_default(),
            until: filter.until.unwrap_or(Timestamp::NEVER).min(now()),
            named: NamedJobs::of(&filter.jobs.jobs),
            filter,
            caller,
            accounts: AccountHistory {
                present: snapshot.directory().clone(),
                former,
            },
            rows: BTreeMap::new(),
            allocated: Amounts::default(),
            changes: BTreeMap::new(),
        }
    }

    /// Counts CPUs for a span of time, which has no `end` if it still lasts. It gives how many of
    /// the span's seconds lie in the period.
    fn add_span(&mut self, cpus: Cpus, start: Timestamp, end: Option<Timestamp>) -> u64 {
        let start = start.max(self.from).seconds();
        let end = end.unwrap_or(self.until).min(self.until).seconds();
        if start >= end {
            return 0;
        }
        self.changes.entry(start).or_default().add(cpus, 1);
        self.changes.entry(end).or_default().add(cpus, -1);
        (end - start).unsigned_abs()
    }

    fn add(&mut self, job: &Job) {
        let ended_at = job.outcome().map(|outcome| outcome.at);
        if let Some(eligible_at) = job.eligible_at {
            let wanted = i64::from(job.admitted.totals.cpus) * i64::from(job.count());
            let waited_until = job.run().map(|run| run.started_at).or(ended_at);
            self.add_span(Cpus { held: 0, wanted }, eligible_at, waited_until);
        }
        let (Some(run), Some(totals)) = (job.run(), job.allocated()) else {
            return;
        };
        if run.started_at >= self.until {
            return;
        }
        let held = totals.cpus.into();
        let seconds = self.add_span(Cpus { held, wanted: 0 }, run.started_at, ended_at);
        let seconds = without_suspension(seconds, run, ended_at.unwrap_or_else(now));
        let resources = Amounts::of(&totals, &run.allocation.licenses);
        add_resource_seconds(&mut self.allocated, &resources, seconds);
        if self.has_row_for(job) {
            let account = job.admitted.account.as_deref().unwrap_or_default();
            let key = RowKey {
                path: self.accounts.path_at(account, run.started_at),
                user: job.owner.user.clone(),
                cpus: totals.cpus,
            };
            let row = self.rows.entry(key).or_default();
            row.jobs += 1;
            add_resource_seconds(&mut row.resource_seconds, &resources, seconds);
        }
    }

    fn has_row_for(&self, job: &Job) -> bool {
        // A report on one job would give away that job's record.
        let may_be_named =
            self.filter.jobs.jobs.is_empty() || may_see(&self.caller, Private::JobRecord(job));
        self.filter.matches(job) && self.named.matches(job) && may_be_named
    }

    /// `first_finished` is when the first job of the history was submitted.
    fn into_report(self, snapshot: &Snapshot, first_finished: Option<Timestamp>) -> Report {
        let mut report = Report {
            capacity: snapshot.capacity(),
            allocated: self.allocated,
            ..Report::default()
        };
        // The period begins no earlier than the cluster's first job.
        let live = snapshot.records().filter(|job| !job.is_ended());
        if let Some(first) = live.map(|job| job.submitted_at).chain(first_finished).min() {
            let seconds = self.until.seconds() - first.max(self.from).seconds();
            report.seconds = seconds.max(0).unsigned_abs();
        }
        add_waiting_time(&mut report, self.changes);
        for (RowKey { path, user, cpus }, row) in self.rows {
            // A coordinator goes on seeing what was used below their account.
            let is_visible = |account: &String| {
                let key = AssociationKey::of_user(account, &user, "");
                may_see(&self.caller, Private::ReportedUsage(&key))
                    && may_see(&self.caller, Private::Association(&key))
            };
            if path.iter().any(is_visible) {
                report.rows.push(ReportRow {
                    account: path.last().cloned().unwrap_or_default(),
                    user,
                    cpus,
                    jobs: row.jobs,
                    seconds: row.resource_seconds,
                    path,
                });
            }
        }
        report
    }
}

fn add_resource_seconds(sums: &mut Amounts, resources: &Amounts, seconds: u64) {
    for (name, count) in resources.iter() {
        sums.add(name, count.saturating_mul(seconds));
    }
}

/// Divides the CPU-seconds that jobs waited for: *planned* as far as CPUs were idle meanwhile, and
/// *overcommitted* beyond that.
fn add_waiting_time(report: &mut Report, changes: BTreeMap<i64, Cpus>) {
    let capacity = report.capacity.get(CPU) as i64;
    let mut cpus = Cpus::default();
    let mut since = 0;
    for (second, change) in changes {
        let idle = (capacity - cpus.held).max(0);
        let planned = cpus.wanted.min(idle);
        let cpu_seconds = |count: i64| count.saturating_mul(second - since).unsigned_abs();
        report.planned = report.planned.saturating_add(cpu_seconds(planned));
        report.overcommitted = report
            .overcommitted
            .saturating_add(cpu_seconds(cpus.wanted - planned));
        cpus.add(change, 1);
        since = second;
    }
}

/// The part of `seconds` for which the job was not suspended.
///
/// A record has only the sum of its suspensions, so a period that holds part of a run is spared its
/// share of them.
fn without_suspension(seconds: u64, run: &Run, until: Timestamp) -> u64 {
    let whole_run = (until.seconds() - run.started_at.seconds())
        .max(0)
        .unsigned_abs();
    let running = run.elapsed_seconds(until).unsigned_abs();
    if running >= whole_run {
        return seconds;
    }
    seconds.saturating_mul(running) / whole_run
}
