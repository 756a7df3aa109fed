//! `sreport job SizesByAccount`: a line for each account, and a column for each range of CPUs.

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::accounting::Report;

use super::query::Query;
use super::sheet::{Column, Sheet, figures, text};
use super::unit::percent;

pub fn by_account(query: &Query, report: &Report) -> Sheet {
    let starts = range_starts(query, report);
    let mut sums: BTreeMap<&str, Vec<u64>> = BTreeMap::new();
    for row in &report.rows {
        let line = sums
            .entry(account_of_line(query, &row.path))
            .or_insert_with(|| vec![0; starts.len()]);
        let range = starts.partition_point(|start| *start <= row.cpus) - 1;
        let amount = if query.counts_jobs {
            row.jobs
        } else {
            row.seconds.get(&query.resources[0])
        };
        line[range] = line[range].saturating_add(amount);
    }

    let total = sum(sums.values().flatten());
    let mut rows = Vec::new();
    for (account, line) in sums {
        let mut row = vec![query.cluster.to_owned(), account.to_owned()];
        for amount in &line {
            row.push(if query.counts_jobs {
                amount.to_string()
            } else {
                query.options.unit.show(*amount, total)
            });
        }
        row.push(percent(sum(&line), total));
        rows.push(row);
    }
    Sheet {
        title: "Job Sizes".to_owned(),
        states_length: true,
        units: units(query),
        columns: columns(query, &starts),
        rows,
        hint: None,
    }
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

/// The account on whose line the jobs with this path are counted.
fn account_of_line<'a>(query: &Query, path: &'a [String]) -> &'a str {
    let lowest = path.len() - 1;
    if query.is_flat {
        return &path[lowest];
    }
    let named = query.named_account_in(path).unwrap_or(0);
    &path[lowest.min(named + usize::from(query.accounts_are_parents))]
}

fn columns(query: &Query, starts: &[u32]) -> Vec<Column> {
    let mut columns = vec![
        text("Clusters", "Cluster", 9),
        text("Accounts", "Account", 9),
    ];
    for (position, start) in starts.iter().enumerate() {
        let title = if query.sizes.is_none() {
            format!("{start} CPUs")
        } else if let Some(next) = starts.get(position + 1) {
            format!("{start}-{} CPUs", next - 1)
        } else {
            format!(">= {start} CPUs")
        };
        columns.push(figures("", &title, 13));
    }
    columns.push(figures("", "% of cluster", 12));
    columns
}

fn units(query: &Query) -> String {
    let time = query.options.unit.describe("");
    if query.counts_jobs {
        "Units are in number of jobs ran".to_owned()
    } else if query.is_by_resource() {
        format!(
            "TRES type is {}\nTime reported in {time}",
            query.resources[0]
        )
    } else {
        format!("Time reported in {time}")
    }
}
