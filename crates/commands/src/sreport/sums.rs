//! Fetches the controller's sums for a query, and keeps the rows that the query means.

use slalom_console::Failure;
use slalom_model::JobFilter;
use slalom_model::accounting::{DEFAULTED_WCKEY_MARK, Directory, ROOT, Report, ReportRow};
use slalom_protocol::calls;

use super::query::Query;

/// Which rows `Accounts=` means.
#[derive(Clone, Copy)]
pub enum AccountScope {
    Named,
    NamedAndBelow,
}

/// Its `rows` are those of jobs.
pub fn of_jobs(query: &Query, scope: AccountScope) -> Result<Report, Failure> {
    let mut report = query.client.call(calls::usage_report(query.filter()))?;
    fill_in_for_earlier_release(&mut report, query.directory);
    for rows in [&mut report.rows, &mut report.idle_reservation_rows] {
        rows.retain(|row| is_meant(query, row, scope));
    }
    Ok(report)
}

/// Its `rows` also have the idle time of reservations, unless the query is about certain jobs.
pub fn with_idle_reservations(query: &Query, scope: AccountScope) -> Result<Report, Failure> {
    let mut report = of_jobs(query, scope)?;
    if query.jobs == JobFilter::default() {
        report.rows.append(&mut report.idle_reservation_rows);
    }
    Ok(report)
}

/// Users go by name, so that one whom no host knows any more can still be asked about.
fn is_meant(query: &Query, row: &ReportRow, scope: AccountScope) -> bool {
    let is_among =
        |names: &[String], name: &str| names.is_empty() || names.iter().any(|named| named == name);
    let is_in_accounts = match scope {
        AccountScope::Named => is_among(&query.accounts, &row.account),
        AccountScope::NamedAndBelow => row.path.iter().any(|name| is_among(&query.accounts, name)),
    };
    let plain_wckey = row.wckey.trim_start_matches(DEFAULTED_WCKEY_MARK);
    is_in_accounts
        && is_among(&query.users, &row.user)
        && is_among(&query.qos, &row.qos)
        && (is_among(&query.wckeys, &row.wckey) || is_among(&query.wckeys, plain_wckey))
}

/// A controller of an earlier release knows only the present tree of accounts, and the present
/// nodes.
fn fill_in_for_earlier_release(report: &mut Report, directory: &Directory) {
    for row in report.rows.iter_mut().filter(|row| row.path.is_empty()) {
        row.path = match directory.of_account(&row.account) {
            Some(association) => {
                let upwards = directory.lineage(association);
                upwards.map(|above| above.key.account.clone()).collect()
            }
            None => vec![row.account.clone(), ROOT.to_owned()],
        };
        row.path.reverse();
    }
    if report.reported.0.is_empty() {
        for (resource, count) in report.capacity.iter() {
            let seconds = count.saturating_mul(report.seconds);
            report.reported.add(resource, seconds);
        }
    }
}
