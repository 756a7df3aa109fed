//! The reports on who used how much: by account, user, QOS and wckey.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use nix::unistd::User;
use slalom_console::Failure;
use slalom_model::accounting::{Amounts, Report, ReportRow};

use super::query::Query;
use super::sheet::{Column, Sheet, figures, text};
use super::sums::{self, AccountScope};

/// One line of a report. What the report does not tell apart is empty.
#[derive(Default)]
struct Line<'a> {
    account: String,
    user: &'a str,
    qos: &'a str,
    wckey: &'a str,
    seconds: Amounts,
}

/// A column that says whose usage a line has.
#[derive(Clone, Copy, PartialEq)]
enum Label {
    Account,
    Login,
    ProperName,
    Qos,
    Wckey,
}

const LABELS: [Label; 5] = [
    Label::Account,
    Label::Login,
    Label::ProperName,
    Label::Qos,
    Label::Wckey,
];

impl Label {
    fn column(self, is_tree: bool) -> Column {
        match self {
            Self::Account if is_tree => text("Accounts", "Account", -20),
            Self::Account => text("Accounts", "Account", 15),
            Self::Login => text("Login", "Login", 9),
            Self::ProperName => text("Proper", "Proper Name", 15),
            Self::Qos => text("QOS", "QOS", 12),
            Self::Wckey => text("WCKey", "WCKey", 15),
        }
    }

    fn value(self, line: &Line) -> String {
        match self {
            Self::Account => line.account.clone(),
            Self::Login => line.user.to_owned(),
            Self::ProperName => proper_name(line.user).unwrap_or_default(),
            Self::Qos => line.qos.to_owned(),
            Self::Wckey => line.wckey.to_owned(),
        }
    }
}

/// The user's full name, as this host knows it.
fn proper_name(user: &str) -> Option<String> {
    if user.is_empty() {
        return None;
    }
    let entry = User::from_name(user).ok()??;
    let gecos = entry.gecos.to_string_lossy();
    gecos.split(',').next().map(str::to_owned)
}

fn add(sums: &mut Amounts, row: &ReportRow) {
    for (resource, seconds) in row.seconds.iter() {
        sums.add(resource, seconds);
    }
}

/// `shown` are the labels of the default format, in their order.
fn sheet(title: &str, query: &Query, report: &Report, shown: &[Label], lines: &[Line]) -> Sheet {
    let unit = query.options.unit;
    let mut labels = shown.to_vec();
    labels.extend(LABELS.iter().filter(|label| !shown.contains(label)));
    let is_tree = query.as_tree && shown[0] == Label::Account;
    let has_energy = !query.is_by_resource() && !shown.contains(&Label::Wckey);

    let mut columns = vec![text("Clusters", "Cluster", 9)];
    for label in &labels {
        columns.push(label.column(is_tree).shown_if(shown.contains(label)));
    }
    columns.extend([
        text("TresName", "TRES Name", 14).shown_if(query.is_by_resource()),
        figures("Used", "Used", unit.width()),
        figures("Energy", "Energy", unit.width()).shown_if(has_energy),
        figures("TresCount", "TRES Count", 10).shown_if(false),
    ]);

    let mut rows = Vec::new();
    for line in lines {
        let mut start = vec![query.cluster.to_owned()];
        start.extend(labels.iter().map(|label| label.value(line)));
        for resource in &query.resources {
            let mut row = start.clone();
            row.extend([
                resource.clone(),
                unit.show(line.seconds.get(resource), report.reported.get(resource)),
                // Energy is not measured.
                unit.show(0, 0),
                report.capacity.get(resource).to_string(),
            ]);
            rows.push(row);
        }
    }
    Sheet {
        title: title.to_owned(),
        states_length: true,
        units: query.usage_units(),
        columns,
        rows,
    }
}

/// The row's accounts, from the highest that the report is about.
fn shown_path<'a>(query: &Query, row: &'a ReportRow) -> &'a [String] {
    &row.path[query.named_account_in(&row.path).unwrap_or(0)..]
}

fn indented(account: &str, depth: usize) -> String {
    " ".repeat(depth) + account
}

fn sort_heaviest_first(query: &Query, lines: &mut [Line]) {
    lines.sort_by_key(|line| Reverse(line.seconds.get(&query.resources[0])));
}

/// `cluster AccountUtilizationByUser`.
pub fn accounts_by_user(query: &Query) -> Result<Sheet, Failure> {
    let report = sums::with_idle_reservations(query, AccountScope::NamedAndBelow)?;
    let has_totals = query.users.is_empty();
    // Ordered by path and user, these are in the order of the tree.
    let mut sums: BTreeMap<(&[String], &str), Amounts> = BTreeMap::new();
    for row in &report.rows {
        let path = shown_path(query, row);
        if !row.user.is_empty() {
            add(sums.entry((path, &row.user)).or_default(), row);
        }
        if has_totals {
            for length in 1..=path.len() {
                add(sums.entry((&path[..length], "")).or_default(), row);
            }
        }
    }
    let mut lines = Vec::new();
    for ((path, user), seconds) in sums {
        let mut depth = 0;
        if query.as_tree && has_totals {
            depth = path.len() - usize::from(user.is_empty());
        }
        lines.push(Line {
            account: indented(&path[path.len() - 1], depth),
            user,
            seconds,
            ..Line::default()
        });
    }
    let title = "Cluster/Account/User Utilization";
    let labels = [Label::Account, Label::Login, Label::ProperName];
    Ok(sheet(title, query, &report, &labels, &lines))
}

/// `cluster AccountUtilizationByQOS`.
pub fn accounts_by_qos(query: &Query) -> Result<Sheet, Failure> {
    let report = sums::with_idle_reservations(query, AccountScope::NamedAndBelow)?;
    let mut sums: BTreeMap<&[String], BTreeMap<&str, Amounts>> = BTreeMap::new();
    for row in &report.rows {
        let path = shown_path(query, row);
        for length in 1..=path.len() {
            let by_qos = sums.entry(&path[..length]).or_default();
            add(by_qos.entry(&row.qos).or_default(), row);
        }
    }
    let mut lines = Vec::new();
    for (path, by_qos) in sums {
        let depth = if query.as_tree { path.len() - 1 } else { 0 };
        let first = lines.len();
        for (qos, seconds) in by_qos {
            lines.push(Line {
                account: indented(&path[path.len() - 1], depth),
                qos,
                seconds,
                ..Line::default()
            });
        }
        sort_heaviest_first(query, &mut lines[first..]);
    }
    let title = "Cluster/Account/QOS Utilization";
    let labels = [Label::Account, Label::Qos];
    Ok(sheet(title, query, &report, &labels, &lines))
}

const USER_AND_ACCOUNT: [Label; 3] = [Label::Login, Label::ProperName, Label::Account];

/// A line for each user and account or, with `Group`, for each user. The heaviest comes first.
fn user_lines<'a>(query: &Query, report: &'a Report) -> Vec<Line<'a>> {
    let mut sums: BTreeMap<(&str, &str), (BTreeSet<&str>, Amounts)> = BTreeMap::new();
    for row in report.rows.iter().filter(|row| !row.user.is_empty()) {
        let account = if query.is_grouped { "" } else { &row.account };
        let (accounts, seconds) = sums.entry((&row.user, account)).or_default();
        accounts.insert(&row.account);
        add(seconds, row);
    }
    let mut lines = Vec::new();
    for ((user, _), (accounts, seconds)) in sums {
        lines.push(Line {
            account: Vec::from_iter(accounts).join(", "),
            user,
            seconds,
            ..Line::default()
        });
    }
    sort_heaviest_first(query, &mut lines);
    lines
}

/// `cluster UserUtilizationByAccount`.
pub fn users_by_account(query: &Query) -> Result<Sheet, Failure> {
    let report = sums::with_idle_reservations(query, AccountScope::Named)?;
    let lines = user_lines(query, &report);
    let title = "Cluster/User/Account Utilization";
    Ok(sheet(title, query, &report, &USER_AND_ACCOUNT, &lines))
}

/// `user TopUsage`.
pub fn top_users(query: &Query) -> Result<Sheet, Failure> {
    let report = sums::with_idle_reservations(query, AccountScope::Named)?;
    let mut lines = user_lines(query, &report);
    lines.truncate(query.top_count);
    let title = format!("Top {} Users", query.top_count);
    Ok(sheet(&title, query, &report, &USER_AND_ACCOUNT, &lines))
}

/// By wckey, a line for its total and then one for each of its users.
fn wckey_lines(report: &Report) -> Vec<Line<'_>> {
    let mut sums: BTreeMap<(&str, &str), Amounts> = BTreeMap::new();
    for row in report.rows.iter().filter(|row| !row.wckey.is_empty()) {
        add(sums.entry((&row.wckey, "")).or_default(), row);
        add(sums.entry((&row.wckey, &row.user)).or_default(), row);
    }
    let mut lines = Vec::new();
    for ((wckey, user), seconds) in sums {
        lines.push(Line {
            user,
            wckey,
            seconds,
            ..Line::default()
        });
    }
    lines
}

/// `cluster UserUtilizationByWckey`.
pub fn users_by_wckey(query: &Query) -> Result<Sheet, Failure> {
    let report = sums::of_jobs(query, AccountScope::Named)?;
    let mut lines = wckey_lines(&report);
    lines.retain(|line| !line.user.is_empty());
    sort_heaviest_first(query, &mut lines);
    let title = "Cluster/User/WCKey Utilization";
    let labels = [Label::Login, Label::ProperName, Label::Wckey];
    Ok(sheet(title, query, &report, &labels, &lines))
}

/// `cluster WCKeyUtilizationByUser`.
pub fn wckeys_by_user(query: &Query) -> Result<Sheet, Failure> {
    let report = sums::of_jobs(query, AccountScope::Named)?;
    let title = "Cluster/WCKey/User Utilization";
    let labels = [Label::Wckey, Label::Login, Label::ProperName];
    Ok(sheet(title, query, &report, &labels, &wckey_lines(&report)))
}
