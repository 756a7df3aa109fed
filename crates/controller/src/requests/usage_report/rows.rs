//! What each user used in each account, by QOS, wckey and size of job.

use std::collections::BTreeMap;

use slalom_model::accounting::{Amounts, AssociationKey, CPU, DEFAULT_QOS, Report, ReportRow};
use slalom_model::{HistoryFilter, Job, KeptOption, NamedJobs, Period, Timestamp};
use slalom_scheduler::{Caller, Private};

use super::reservations::ReservedTime;
use super::{Held, add_resource_seconds};
use crate::requests::account_history::AccountHistory;
use crate::requests::privacy::may_see;

pub(super) struct Rows {
    caller: Caller,
    filter: HistoryFilter,
    named: NamedJobs,
    accounts: AccountHistory,
    of_jobs: BTreeMap<RowKey, RowSums>,
    of_idle_reservations: BTreeMap<RowKey, RowSums>,
}

#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    /// The accounts from root down to the job's.
    path: Vec<String>,
    user: String,
    cpus: u32,
    qos: String,
    wckey: String,
}

#[derive(Default)]
struct RowSums {
    jobs: u64,
    resource_seconds: Amounts,
}

impl Rows {
    pub fn new(caller: Caller, filter: HistoryFilter, accounts: AccountHistory) -> Self {
        Self {
            caller,
            named: NamedJobs::of(&filter.jobs.jobs),
            filter,
            accounts,
            of_jobs: BTreeMap::new(),
            of_idle_reservations: BTreeMap::new(),
        }
    }

    /// For one of the sizes that a job has had since `started_at`.
    pub fn add_job(&mut self, job: &Job, started_at: Timestamp, held: &Held, within: Period) {
        if !self.has_row_for(job) {
            return;
        }
        let key = RowKey {
            path: self.accounts.path_of(job, started_at),
            user: job.owner.user.clone(),
            cpus: u32::try_from(held.resources.get(CPU)).unwrap_or(u32::MAX),
            qos: job.admitted.qos.clone().unwrap_or_default(),
            wckey: job
                .request
                .kept(KeptOption::Wckey)
                .unwrap_or_default()
                .to_owned(),
        };
        let row = self.of_jobs.entry(key).or_default();
        // A job that has shrunk is one job, of its first size in the report's period.
        if held.period.start == started_at || held.period.start < within.start {
            row.jobs += 1;
        }
        let seconds = held.seconds_in(within);
        add_resource_seconds(&mut row.resource_seconds, &held.resources, seconds);
    }

    fn has_row_for(&self, job: &Job) -> bool {
        // A report on one job would give away that job's record.
        let may_be_named =
            self.filter.jobs.jobs.is_empty() || may_see(&self.caller, Private::JobRecord(job));
        self.filter.matches(job) && self.named.matches(job) && may_be_named
    }

    /// Splits what no job used of a reservation evenly among those whom it was for.
    pub fn add_idle_time(&mut self, reservation: &ReservedTime, within: Period) {
        let idle = reservation.idle_in(within);
        let associations = &reservation.terms.associations;
        for association in associations {
            let account = &association.key.account;
            let key = RowKey {
                path: self.accounts.path_at(account, reservation.period.start),
                user: association.key.user.clone(),
                qos: DEFAULT_QOS.to_owned(),
                ..RowKey::default()
            };
            let row = self.of_idle_reservations.entry(key).or_default();
            for (resource, seconds) in idle.iter() {
                let share = seconds / associations.len() as u64;
                row.resource_seconds.add(resource, share);
            }
        }
    }

    pub fn move_into(self, report: &mut Report) {
        report.rows = visible_rows(&self.caller, self.of_jobs);
        report.idle_reservation_rows = visible_rows(&self.caller, self.of_idle_reservations);
    }
}

fn visible_rows(caller: &Caller, sums: BTreeMap<RowKey, RowSums>) -> Vec<ReportRow> {
    let mut rows = Vec::new();
    for (key, sums) in sums {
        // A coordinator goes on seeing what was used below their account.
        let is_visible = |account: &String| {
            let association = AssociationKey::of_user(account, &key.user, "");
            may_see(caller, Private::ReportedUsage(&association))
                && may_see(caller, Private::Association(&association))
        };
        if key.path.iter().any(is_visible) {
            rows.push(ReportRow {
                account: key.path.last().cloned().unwrap_or_default(),
                user: key.user,
                cpus: key.cpus,
                jobs: sums.jobs,
                seconds: sums.resource_seconds,
                path: key.path,
                qos: key.qos,
                wckey: key.wckey,
            });
        }
    }
    rows
}
