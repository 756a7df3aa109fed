//! The reports.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use nix::unistd::User;
use slalom_model::accounting::{Amounts, CPU, Directory, NODE, ROOT, Report, ReportRow};

use super::question::Question;
use super::sheet::{Column, Sheet, figures, percent, text};

pub type Make = fn(&Question, &Report, &Directory) -> Sheet;

/// From root down to the row's account. A controller of an earlier release does not say, so there the present tree counts.
fn path<'a>(directory: &'a Directory, row: &'a ReportRow) -> Vec<&'a str> {
    if !row.path.is_empty() {
        return row.path.iter().map(String::as_str).collect();
    }
    let account = row.account.as_str();
    let mut path: Vec<_> = match directory.of_account(account) {
        Some(own) => directory
            .lineage(own)
            .map(|own| own.key.account.as_str())
            .collect(),
        None => vec![account, ROOT],
    };
    path.reverse();
    path
}

/// Those in or below the accounts that were asked for.
fn rows<'a>(
    question: &'a Question,
    report: &'a Report,
    directory: &'a Directory,
) -> impl Iterator<Item = &'a ReportRow> {
    report.rows.iter().filter(|row| {
        question.accounts.is_empty()
            || path(directory, row)
                .iter()
                .any(|own| question.accounts.iter().any(|named| named == own))
    })
}

fn add(sums: &mut Amounts, row: &ReportRow) {
    row.seconds
        .iter()
        .for_each(|(resource, seconds)| sums.add(resource, seconds));
}

fn available(report: &Report, resource: &str) -> u64 {
    report.capacity.get(resource).saturating_mul(report.seconds)
}

fn units(question: &Question) -> String {
    format!(
        "Usage reported in {}",
        question
            .options
            .unit
            .describe(if question.is_by_resource() {
                "TRES "
            } else {
                "CPU "
            })
    )
}

/// One line of a report by user or account.
struct Used<'a> {
    account: String,
    user: &'a str,
    seconds: Amounts,
}

fn usage_sheet(
    title: &str,
    question: &Question,
    report: &Report,
    lines: Vec<Used>,
    is_by_account: bool,
) -> Sheet {
    let unit = question.options.unit;
    let mut columns = vec![
        text("Clusters", "Cluster", 9),
        text("Login", "Login", 9),
        text("Proper", "Proper Name", 15),
        text("TresName", "TRES Name", 14).shown_if(question.is_by_resource()),
        figures("Used", "Used", unit.width()),
        figures("Energy", "Energy", unit.width()).shown_if(!question.is_by_resource()),
        figures("TresCount", "TRES Count", 10).shown_if(false),
    ];
    let place = if is_by_account { 1 } else { 3 };
    columns.insert(
        place,
        text(
            "Accounts",
            "Account",
            if is_by_account && question.as_tree {
                -20
            } else {
                15
            },
        ),
    );
    let mut rows = Vec::new();
    for Used {
        account,
        user,
        seconds,
    } in lines
    {
        let entry = User::from_name(user).ok().flatten();
        let proper = entry
            .and_then(|entry| Some(entry.gecos.to_string_lossy().split(',').next()?.to_owned()));
        for resource in &question.resources {
            let used = unit.show(seconds.get(resource), available(report, resource));
            let (names, count) = (
                [
                    question.cluster,
                    user,
                    proper.as_deref().unwrap_or_default(),
                    resource,
                ],
                report.capacity.get(resource),
            );
            let mut row: Vec<_> = names
                .map(str::to_owned)
                .into_iter()
                .chain([used, unit.show(0, 0), count.to_string()])
                .collect();
            row.insert(place, account.clone());
            rows.push(row);
        }
    }
    Sheet {
        title: title.to_owned(),
        states_length: true,
        units: units(question),
        columns,
        rows,
        hint: None,
    }
}

pub fn by_account(question: &Question, report: &Report, directory: &Directory) -> Sheet {
    // Ordered by path and user, these are in the order of the tree.
    let mut sums: BTreeMap<(Vec<&str>, &str), Amounts> = BTreeMap::new();
    for row in rows(question, report, directory) {
        let path = path(directory, row);
        let top = path
            .iter()
            .position(|own| question.accounts.iter().any(|named| named == own))
            .unwrap_or(0);
        for end in (top + 1..=path.len()).filter(|_| !question.names_users()) {
            add(sums.entry((path[top..end].to_vec(), "")).or_default(), row);
        }
        add(
            sums.entry((path[top..].to_vec(), &row.user)).or_default(),
            row,
        );
    }
    let line = |((path, user), seconds): ((Vec<&str>, _), _)| {
        let is_indented = question.as_tree && !question.names_users();
        let depth = if is_indented {
            path.len() - usize::from(str::is_empty(user))
        } else {
            0
        };
        Used {
            account: " ".repeat(depth) + path[path.len() - 1],
            user,
            seconds,
        }
    };
    usage_sheet(
        "Cluster/Account/User Utilization",
        question,
        report,
        sums.into_iter().map(line).collect(),
        true,
    )
}

/// The heaviest first.
fn users<'a>(
    question: &'a Question,
    report: &'a Report,
    directory: &'a Directory,
    is_grouped: bool,
) -> Vec<Used<'a>> {
    let mut sums: BTreeMap<(&str, &str), (BTreeSet<&str>, Amounts)> = BTreeMap::new();
    for row in rows(question, report, directory) {
        let (accounts, seconds) = sums
            .entry((&row.user, if is_grouped { "" } else { &row.account }))
            .or_default();
        accounts.insert(&row.account);
        add(seconds, row);
    }
    let lines = sums
        .into_iter()
        .map(|((user, _), (accounts, seconds))| Used {
            account: Vec::from_iter(accounts).join(", "),
            user,
            seconds,
        });
    let mut lines: Vec<_> = lines.collect();
    lines.sort_by_key(|line| Reverse(line.seconds.get(&question.resources[0])));
    lines
}

pub fn by_user(question: &Question, report: &Report, directory: &Directory) -> Sheet {
    usage_sheet(
        "Cluster/User/Account Utilization",
        question,
        report,
        users(question, report, directory, false),
        false,
    )
}

pub fn top(question: &Question, report: &Report, directory: &Directory) -> Sheet {
    let mut lines = users(question, report, directory, question.is_grouped);
    lines.truncate(question.top_count);
    usage_sheet(
        &format!("Top {} Users", question.top_count),
        question,
        report,
        lines,
        false,
    )
}

pub fn utilization(question: &Question, report: &Report, _: &Directory) -> Sheet {
    let unit = question.options.unit;
    let column = |names, title| figures(names, title, unit.width());
    let columns = vec![
        text("Clusters", "Cluster", 9),
        text("TresName", "TRES Name", 14).shown_if(question.is_by_resource()),
        column("Allocated", "Allocated"),
        column("Down", "Down"),
        column("PlannedDown", "PLND Down"),
        column("Idle", "Idle"),
        column("Planned Reserved", "Planned"),
        column("Reported", "Reported"),
        column("OverCommitted", "Over Comm").shown_if(false),
        figures("TresCount", "TRES Count", 10).shown_if(false),
    ];
    // Jobs share nodes, so their nodes do not add up to a part of the cluster's.
    let resources = question
        .resources
        .iter()
        .filter(|name| *name != NODE && available(report, name) > 0);
    let row = |resource: &String| {
        let (all, allocated, count) = (
            available(report, resource),
            report.allocated.get(resource),
            report.capacity.get(resource),
        );
        let (planned, over) = if resource == CPU {
            (report.planned, report.overcommitted)
        } else {
            (0, 0)
        };
        let parts = [
            allocated,
            0,
            0,
            all.saturating_sub(allocated).saturating_sub(planned),
            planned,
        ]
        .map(|own| unit.show(own, all));
        let period =
            count.saturating_mul(question.until.seconds().abs_diff(question.from.seconds()));
        let rest = [
            unit.show(all, period),
            unit.show(over, all),
            count.to_string(),
        ];
        [question.cluster.to_owned(), resource.clone()]
            .into_iter()
            .chain(parts)
            .chain(rest)
            .collect()
    };
    let hint = Some(
        "this takes the nodes to have been as they are now, so time out of service counts as Idle",
    );
    let (title, rows) = (
        "Cluster Utilization".to_owned(),
        resources.map(row).collect(),
    );
    Sheet {
        title,
        states_length: false,
        units: units(question),
        columns,
        rows,
        hint,
    }
}

/// The account on whose line the jobs of this one are counted.
fn line_of<'a>(question: &Question, path: &[&'a str]) -> &'a str {
    let named = path
        .iter()
        .position(|own| question.accounts.iter().any(|named| named == own))
        .unwrap_or(0);
    let depth = if question.is_flat {
        path.len()
    } else {
        named + usize::from(question.accounts_are_parents)
    };
    path[depth.min(path.len() - 1)]
}

pub fn sizes(question: &Question, report: &Report, directory: &Directory) -> Sheet {
    let each_size = || {
        BTreeSet::from_iter(rows(question, report, directory).map(|row| row.cpus))
            .into_iter()
            .collect()
    };
    let starts: Vec<u32> = question.sizes.as_ref().map_or_else(each_size, |sizes| {
        [0].iter().chain(sizes).copied().collect()
    });
    let (resource, unit) = (&question.resources[0], question.options.unit);
    let mut sums: BTreeMap<&str, Vec<u64>> = BTreeMap::new();
    for row in rows(question, report, directory) {
        let line = sums
            .entry(line_of(question, &path(directory, row)))
            .or_insert_with(|| vec![0; starts.len()]);
        let sum = &mut line[starts.partition_point(|start| *start <= row.cpus) - 1];
        *sum = sum.saturating_add(if question.counts_jobs {
            row.jobs
        } else {
            row.seconds.get(resource)
        });
    }
    let total_of = |line: &Vec<u64>| line.iter().copied().fold(0, u64::saturating_add);
    let total = sums.values().map(total_of).fold(0, u64::saturating_add);
    let size = |(at, start): (usize, &u32)| -> Column {
        let title = match starts.get(at + 1) {
            _ if question.sizes.is_none() => format!("{start} CPUs"),
            Some(next) => format!("{start}-{} CPUs", next - 1),
            None => format!(">= {start} CPUs"),
        };
        figures("", &title, 13)
    };
    let columns = [
        text("Clusters", "Cluster", 9),
        text("Accounts", "Account", 9),
    ]
    .into_iter();
    let columns = columns
        .chain(starts.iter().enumerate().map(size))
        .chain([figures("", "% of cluster", 12)])
        .collect();
    let row = |(account, line): (&&str, &Vec<u64>)| {
        let cells = line.iter().map(|sum| {
            if question.counts_jobs {
                sum.to_string()
            } else {
                unit.show(*sum, total)
            }
        });
        [question.cluster, account]
            .map(str::to_owned)
            .into_iter()
            .chain(cells)
            .chain([percent(total_of(line), total)])
            .collect()
    };
    let units = match question.counts_jobs {
        true => "Units are in number of jobs ran".to_owned(),
        false if question.is_by_resource() => {
            format!(
                "TRES type is {resource}\nTime reported in {}",
                unit.describe("")
            )
        }
        false => format!("Time reported in {}", unit.describe("")),
    };
    Sheet {
        title: "Job Sizes".to_owned(),
        states_length: true,
        units,
        columns,
        rows: sums.iter().map(row).collect(),
        hint: None,
    }
}
