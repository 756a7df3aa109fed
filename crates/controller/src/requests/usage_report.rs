//! Adds up what jobs have used over a period, for sreport.

use std::collections::BTreeMap;

use slalom_model::accounting::{Amounts, AssociationKey, CPU, Report, ReportRow};
use slalom_model::{HistoryFilter, Job, JobFilter, Phase, Refusal, Run, Timestamp};
use slalom_scheduler::{Caller, Private};

use crate::controller::Controller;
use crate::engine::now;
use crate::requests::account_history::AccountHistory;
use crate::requests::privacy::sees;

impl Controller {
    pub(crate) async fn usage_report(
        &self,
        caller: Caller,
        filter: HistoryFilter,
    ) -> Result<Report, Refusal> {
        let snapshot = self.snapshot();
        self.read(move |reader| {
            let accounts = AccountHistory {
                present: snapshot.directory(),
                former: reader.former_parents()?,
            };
            let mut sums = Sums::over(&filter, &caller, accounts);
            let live = snapshot
                .select(&JobFilter {
                    phases: Phase::LIVE.to_vec(),
                    ..JobFilter::default()
                })
                .0;
            let mut live: BTreeMap<_, _> = live
                .into_iter()
                .map(|job| (job.current_attempt(), job))
                .collect();
            let period = HistoryFilter {
                from: Some(sums.from),
                until: Some(sums.until),
                ..HistoryFilter::default()
            };
            reader.each_finished(period, |job| {
                live.remove(&job.current_attempt());
                sums.add(&job);
            })?;
            live.values().for_each(|job| sums.add(job));
            let first = live
                .values()
                .map(|job| job.submitted_at)
                .chain(reader.first_submission()?)
                .min();
            let seconds = first.map_or(0, |first| {
                (sums.until.seconds() - first.max(sums.from).seconds()).max(0)
            });
            Ok(Report {
                seconds: seconds.unsigned_abs(),
                ..sums.report(snapshot.capacity())
            })
        })
        .await
    }
}

/// Adds jobs up one at a time, so that a long history needs little memory.
struct Sums<'a> {
    filter: &'a HistoryFilter,
    accounts: AccountHistory<'a>,
    caller: &'a Caller,
    from: Timestamp,
    until: Timestamp,
    /// By the path to the account, the user and the number of CPUs.
    rows: BTreeMap<(Vec<String>, String, u32), (u64, Amounts)>,
    allocated: Amounts,
    /// By second: the change in the CPUs that are held, and in those that are waited for.
    changes: BTreeMap<i64, [i64; 2]>,
}

impl<'a> Sums<'a> {
    fn over(filter: &'a HistoryFilter, caller: &'a Caller, accounts: AccountHistory<'a>) -> Self {
        let (from, until) = (
            filter.from.unwrap_or_default(),
            filter.until.unwrap_or(Timestamp::NEVER).min(now()),
        );
        Self {
            filter,
            caller,
            accounts,
            from,
            until,
            rows: BTreeMap::new(),
            allocated: Amounts::default(),
            changes: BTreeMap::new(),
        }
    }

    /// How many seconds of it lie in the period.
    fn note(&mut self, kind: usize, cpus: i64, first: Timestamp, last: Option<Timestamp>) -> u64 {
        let (first, last) = (
            first.max(self.from).seconds(),
            last.unwrap_or(self.until).min(self.until).seconds(),
        );
        if first < last {
            self.changes.entry(first).or_default()[kind] += cpus;
            self.changes.entry(last).or_default()[kind] -= cpus;
        }
        (last - first).max(0).unsigned_abs()
    }

    fn add(&mut self, job: &Job) {
        let ended_at = job.outcome().map(|outcome| outcome.at);
        if let Some(eligible_at) = job.eligible_at {
            let cpus = i64::from(job.requested.cpus) * i64::from(job.count());
            self.note(
                1,
                cpus,
                eligible_at,
                job.run().map(|run| run.started_at).or(ended_at),
            );
        }
        let Some((run, totals)) = job
            .run()
            .zip(job.allocated())
            .filter(|(run, _)| run.started_at < self.until)
        else {
            return;
        };
        let seconds = self.note(0, totals.cpus.into(), run.started_at, ended_at);
        let seconds = without_suspension(seconds, run, ended_at.unwrap_or_else(now));
        let held = Amounts::of(&totals, &run.allocation.licenses);
        let add_to = |sums: &mut Amounts| {
            held.iter()
                .for_each(|(name, count)| sums.add(name, count.saturating_mul(seconds)))
        };
        add_to(&mut self.allocated);
        let named = &self.filter.jobs.jobs;
        // A report on one job would be that job's record.
        let is_named = || {
            named.iter().any(|wanted| wanted.touches(job))
                && sees(self.caller, Private::JobRecord(job))
        };
        if self.filter.admits(job) && (named.is_empty() || is_named()) {
            let path = self.accounts.path_at(
                job.admitted.account.as_deref().unwrap_or_default(),
                run.started_at,
            );
            let (jobs, sums) = self
                .rows
                .entry((path, job.owner.user.clone(), totals.cpus))
                .or_default();
            *jobs += 1;
            add_to(sums);
        }
    }

    fn report(self, capacity: Amounts) -> Report {
        let (mut held, mut wanted, mut before) = (0_i64, 0_i64, 0);
        let mut report = Report {
            allocated: self.allocated,
            ..Report::default()
        };
        for (second, [more_held, more_wanted]) in self.changes {
            let idle = (capacity.get(CPU) as i64 - held).max(0);
            let over_time = |cpus: i64| cpus.saturating_mul(second - before).unsigned_abs();
            report.planned = report.planned.saturating_add(over_time(wanted.min(idle)));
            report.overcommitted = report
                .overcommitted
                .saturating_add(over_time(wanted - wanted.min(idle)));
            (held, wanted, before) = (held + more_held, wanted + more_wanted, second);
        }
        for ((path, user, cpus), (jobs, seconds)) in self.rows {
            // A coordinator goes on seeing what was used below their account.
            let is_seen = |account: &String| {
                let key = AssociationKey::of_user(account, &user, "");
                sees(self.caller, Private::ReportedUsage(&key))
                    && sees(self.caller, Private::Association(&key))
            };
            if path.iter().any(is_seen) {
                let account = path.last().cloned().unwrap_or_default();
                report.rows.push(ReportRow {
                    account,
                    user,
                    cpus,
                    jobs,
                    seconds,
                    path,
                });
            }
        }
        Report { capacity, ..report }
    }
}

/// The part of `seconds` for which the job was not suspended.
///
/// A record has only the sum of its suspensions, so a period that holds part of a run is spared its share of them.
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
