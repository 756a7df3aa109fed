//! `sreport job SizesBy...`: a line for each account or wckey, and a column for each range of CPUs.

use std::collections::{BTreeMap, BTreeSet};

use slalom_console::Failure;
use slalom_model::accounting::{CPU, Report, ReportRow};

use super::query::Query;
use super::sheet::{Column, Sheet, figures, text};
use super::sums::{self, AccountScope};
use super::unit::percent;

pub fn by_account(query: &Query) -> Result<Sheet, Failure> {
    let label = text("Accounts", "Account", 9);
    sheet("Job Sizes", query, label, |row| {
        account_of_line(query, row).map(str::to_owned)
    })
}

pub fn by_account_and_wckey(query: &Query) -> Result<Sheet, Failure> {
    let label = text("Accounts", "Account", -20);
    sheet("Job Sizes", query, label, |row| {
        Some(format!("{}:{}", account_of_line(query, row)?, row.wckey))
    })
}

pub fn by_wckey(query: &Query) -> Result<Sheet, Failure> {
    let label = text("Wckey", "Wckey", 9);
    sheet("Job Sizes by Wckey", query, label, |row| {
        Some(row.wckey.clone()).filter(|wckey| !wckey.is_empty())
    })
}

/// The account on whose line the row is counted, if it has one.
fn account_of_line<'a>(query: &Query, row: &'a ReportRow) -> Option<&'a str> {
    if query.is_flat {
        return Some(&row.account);
    }
    let named = query.named_account_in(&row.path).unwrap_or(0);
    let position = named + usize::from(query.accounts_are_parents);
    row.path.get(position).map(String::as_str)
}

/// `line_of` names the line on which a row is counted.
fn sheet(
    title: &str,
    query: &Query,
    label: Column,
    line_of: impl Fn(&ReportRow) -> Option<String>,
) -> Result<Sheet, Failure> {
    let [resource] = query.resources.as_slice() else {
        return Err(
            Failure::bare(" Job report only supports a single --tres type.")
                .then(" Generate a separate report for each TRES type."),
        );
    };
    let scope = if query.is_flat {
        AccountScope::Named
    } else {
        AccountScope::NamedAndBelow
    };
    let report = sums::of_jobs(query, scope)?;
    let starts = range_starts(query, &report);
    let mut lines: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    for row in &report.rows {
        let Some(name) = line_of(row) else {
            continue;
        };
        let line = lines.entry(name).or_insert_with(|| vec![0; starts.len()]);
        let range = starts.partition_point(|start| *start <= row.cpus) - 1;
        let amount = if query.counts_jobs {
            row.jobs
        } else {
            row.seconds.get(resource)
        };
        line[range] = line[range].saturating_add(amount);
    }
    Ok(Sheet {
        title: title.to_owned(),
        states_length: true,
        units: units(query, resource),
        columns: columns(query, label, &starts),
        rows: rows(query, lines),
    })
}

fn rows(query: &Query, lines: BTreeMap<String, Vec<u64>>) -> Vec<Vec<String>> {
    let show = |amount: u64, whole: u64| {
        if query.counts_jobs {
            amount.to_string()
        } else {
            query.options.unit.show(amount, whole)
        }
    };
    let total = sum(lines.values().flatten());
    let mut rows = Vec::new();
    for (name, line) in lines {
        let line_total = sum(&line);
        let mut row = vec![query.cluster.to_owned(), name];
        row.extend(line.iter().map(|amount| show(*amount, line_total)));
        row.push(show(line_total, total));
        row.push(percent(line_total, total));
        rows.push(row);
    }
    rows
}

fn sum<'a>(amounts: impl IntoIterator<Item = &'a u64>) -> u64 {
    amounts.into_iter().copied().fold(0, u64::saturating_add)
}

/// The fewest CPUs of each column's jobs.
fn range_starts(query: &Query, report: &Report) -> Vec<u32> {
    match &query.sizes {
        Some(sizes) => [&[0], sizes.as_slice()].concat(),
        None => Vec::from_iter(BTreeSet::from_iter(report.rows.iter().map(|row| row.cpus))),
    }
}

fn columns(query: &Query, label: Column, starts: &[u32]) -> Vec<Column> {
    let noun = if query.resources == [CPU] {
        "CPUs"
    } else {
        "TRES"
    };
    let width = if query.options.unit.has_both() {
        20
    } else {
        13
    };
    let mut columns = vec![text("Clusters", "Cluster", 9), label];
    for (position, start) in starts.iter().enumerate() {
        let title = if query.sizes.is_none() {
            format!("{start} {noun}")
        } else if let Some(next) = starts.get(position + 1) {
            format!("{start}-{} {noun}", next - 1)
        } else {
            format!(">= {start} {noun}")
        };
        columns.push(figures("", &title, width));
    }
    columns.push(figures("", "Total Count", 11));
    columns.push(figures("", "% of cluster", 12));
    columns
}

fn units(query: &Query, resource: &str) -> String {
    let time = query.options.unit.describe("");
    if query.counts_jobs {
        "Units are in number of jobs ran".to_owned()
    } else if query.is_by_resource() {
        format!("TRES type is {resource}\nTime reported in {time}")
    } else {
        format!("Time reported in {time}")
    }
}
