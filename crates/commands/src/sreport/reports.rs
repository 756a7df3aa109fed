//! The reports on usage: of the cluster, by account and by user.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use nix::unistd::User;
use slalom_model::accounting::{Amounts, CPU, Directory, NODE, ROOT, Report, ReportRow};

use super::query::Query;
use super::sheet::{Sheet, figures, text};

/// Arranges the controller's sums as one report. Each row has its path.
pub type Make = fn(&Query, &Report) -> Sheet;

/// A controller of an earlier release sends no paths, so there the present tree counts.
pub fn fill_in_paths(report: &mut Report, directory: &Directory) {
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
}

fn add(sums: &mut Amounts, row: &ReportRow) {
    for (resource, seconds) in row.seconds.iter() {
        sums.add(resource, seconds);
    }
}

/// The seconds of a resource that the cluster had to offer.
fn available(report: &Report, resource: &str) -> u64 {
    report.capacity.get(resource).saturating_mul(report.seconds)
}

fn units(query: &Query) -> String {
    let prefix = if query.is_by_resource() {
        "TRES "
    } else {
        "CPU "
    };
    format!("Usage reported in {}", query.options.unit.describe(prefix))
}

/// One line of a report by user or account.
struct UsageLine<'a> {
    account: String,
    /// Empty for an account's total.
    user: &'a str,
    seconds: Amounts,
}

/// Which of the two comes first in a line.
#[derive(Clone, Copy, PartialEq)]
enum First {
    Account,
    User,
}

/// The user's full name, as this host knows it.
fn proper_name(user: &str) -> Option<String> {
    let entry = User::from_name(user).ok()??;
    let gecos = entry.gecos.to_string_lossy();
    gecos.split(',').next().map(str::to_owned)
}

fn usage_sheet(
    title: &str,
    query: &Query,
    report: &Report,
    lines: Vec<UsageLine>,
    first: First,
) -> Sheet {
    let unit = query.options.unit;
    let mut columns = vec![
        text("Clusters", "Cluster", 9),
        text("Login", "Login", 9),
        text("Proper", "Proper Name", 15),
        text("TresName", "TRES Name", 14).shown_if(query.is_by_resource()),
        figures("Used", "Used", unit.width()),
        figures("Energy", "Energy", unit.width()).shown_if(!query.is_by_resource()),
        figures("TresCount", "TRES Count", 10).shown_if(false),
    ];
    let (account_position, account_width) = match first {
        First::Account if query.as_tree => (1, -20),
        First::Account => (1, 15),
        First::User => (3, 15),
    };
    columns.insert(account_position, text("Accounts", "Account", account_width));

    let mut rows = Vec::new();
    for line in lines {
        let proper_name = proper_name(line.user).unwrap_or_default();
        for resource in &query.resources {
            let mut row = vec![
                query.cluster.to_owned(),
                line.user.to_owned(),
                proper_name.clone(),
                resource.clone(),
                unit.show(line.seconds.get(resource), available(report, resource)),
                // Energy is not measured.
                unit.show(0, 0),
                report.capacity.get(resource).to_string(),
            ];
            row.insert(account_position, line.account.clone());
            rows.push(row);
        }
    }
    Sheet {
        title: title.to_owned(),
        states_length: true,
        units: units(query),
        columns,
        rows,
        hint: None,
    }
}

/// `cluster AccountUtilizationByUser`.
pub fn by_account(query: &Query, report: &Report) -> Sheet {
    // Ordered by path and user, these are in the order of the tree.
    let mut sums: BTreeMap<(&[String], &str), Amounts> = BTreeMap::new();
    for row in &report.rows {
        let path = &row.path[query.named_account_in(&row.path).unwrap_or(0)..];
        add(sums.entry((path, &row.user)).or_default(), row);
        if !query.names_users() {
            for length in 1..=path.len() {
                add(sums.entry((&path[..length], "")).or_default(), row);
            }
        }
    }
    let mut lines = Vec::new();
    for ((path, user), seconds) in sums {
        let mut account = path[path.len() - 1].clone();
        if query.as_tree && !query.names_users() {
            let depth = path.len() - usize::from(user.is_empty());
            account.insert_str(0, &" ".repeat(depth));
        }
        lines.push(UsageLine {
            account,
            user,
            seconds,
        });
    }
    let title = "Cluster/Account/User Utilization";
    usage_sheet(title, query, report, lines, First::Account)
}

/// A line for each user and account, or if `is_grouped` for each user. The heaviest comes first.
fn user_lines<'a>(query: &Query, report: &'a Report, is_grouped: bool) -> Vec<UsageLine<'a>> {
    let mut sums: BTreeMap<(&str, &str), (BTreeSet<&str>, Amounts)> = BTreeMap::new();
    for row in &report.rows {
        let account = if is_grouped { "" } else { &row.account };
        let (accounts, seconds) = sums.entry((&row.user, account)).or_default();
        accounts.insert(&row.account);
        add(seconds, row);
    }
    let mut lines = Vec::new();
    for ((user, _), (accounts, seconds)) in sums {
        let account = Vec::from_iter(accounts).join(", ");
        lines.push(UsageLine {
            account,
            user,
            seconds,
        });
    }
    lines.sort_by_key(|line| Reverse(line.seconds.get(&query.resources[0])));
    lines
}

/// `cluster UserUtilizationByAccount`.
pub fn by_user(query: &Query, report: &Report) -> Sheet {
    let lines = user_lines(query, report, false);
    let title = "Cluster/User/Account Utilization";
    usage_sheet(title, query, report, lines, First::User)
}

/// `user TopUsage`.
pub fn top_users(query: &Query, report: &Report) -> Sheet {
    let mut lines = user_lines(query, report, query.is_grouped);
    lines.truncate(query.top_count);
    let title = format!("Top {} Users", query.top_count);
    usage_sheet(&title, query, report, lines, First::User)
}

/// `cluster Utilization`.
pub fn utilization(query: &Query, report: &Report) -> Sheet {
    let column = |names, title| figures(names, title, query.options.unit.width());
    let columns = vec![
        text("Clusters", "Cluster", 9),
        text("TresName", "TRES Name", 14).shown_if(query.is_by_resource()),
        column("Allocated", "Allocated"),
        column("Down", "Down"),
        column("PlannedDown", "PLND Down"),
        column("Idle", "Idle"),
        column("Planned Reserved", "Planned"),
        column("Reported", "Reported"),
        column("OverCommitted", "Over Comm").shown_if(false),
        figures("TresCount", "TRES Count", 10).shown_if(false),
    ];
    let mut rows = Vec::new();
    for resource in &query.resources {
        // Jobs share nodes, so their nodes do not add up to a part of the cluster's.
        if resource != NODE && available(report, resource) > 0 {
            rows.push(utilization_row(query, report, resource));
        }
    }
    Sheet {
        title: "Cluster Utilization".to_owned(),
        states_length: false,
        units: units(query),
        columns,
        rows,
        hint: Some(
            "this takes the nodes to have been as they are now, so time out of service counts as Idle",
        ),
    }
}

fn utilization_row(query: &Query, report: &Report, resource: &str) -> Vec<String> {
    let unit = query.options.unit;
    let count = report.capacity.get(resource);
    let available = available(report, resource);
    let allocated = report.allocated.get(resource);
    let planned = if resource == CPU { report.planned } else { 0 };
    let overcommitted = if resource == CPU {
        report.overcommitted
    } else {
        0
    };
    let idle = available.saturating_sub(allocated).saturating_sub(planned);
    let period_seconds = query.until.seconds().abs_diff(query.from.seconds());
    vec![
        query.cluster.to_owned(),
        resource.to_owned(),
        unit.show(allocated, available),
        // Time down, and planned to be down, is not recorded.
        unit.show(0, available),
        unit.show(0, available),
        unit.show(idle, available),
        unit.show(planned, available),
        unit.show(available, count.saturating_mul(period_seconds)),
        unit.show(overcommitted, available),
        count.to_string(),
    ]
}
