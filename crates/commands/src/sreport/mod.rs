//! sreport: history added up over a period, by account, user or size of job.
//!
//! `query.rs` reads the period and the conditions, the controller adds up the jobs, a function of
//! `reports.rs` or `sizes.rs` arranges the sums, and `sheet.rs` prints them.

mod query;
mod reports;
mod sheet;
mod sizes;
mod unit;

use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::{Failure, output, prompt};
use slalom_options::words::shortens;
use slalom_options::{Operands, Table, Takes, advisory, flag, set, standard, valued};
use slalom_protocol::calls;
use slalom_render::columns::{self, Layout};

use self::query::Query;
use self::unit::Unit;

#[derive(Default)]
pub struct Options {
    layout: Layout,
    clusters: Option<String>,
    unit: Unit,
    resources: Vec<String>,
    is_quiet: bool,
}

impl AsMut<Layout> for Options {
    fn as_mut(&mut self) -> &mut Layout {
        &mut self.layout
    }
}

const ONE_CLUSTER: &str = "changes nothing, as there is one cluster";

#[rustfmt::skip]
pub fn table() -> Table<Options> {
    let rows = [
        flag("all_clusters", ONE_CLUSTER, |_, _| Ok(())).short('a'),
        valued("cluster", "NAMES", "the cluster to ask, which must be this one",
            |o: &mut Options, given| set(&mut o.clusters, Some(given.text()))).short('M').variables(&["SREPORT_CLUSTER"]),
        flag("federation", ONE_CLUSTER, |_, _| Ok(())),
        flag("local", ONE_CLUSTER, |_, _| Ok(())),
        flag("quiet", "no hints", |o: &mut Options, _| set(&mut o.is_quiet, true)).short('Q'),
        valued("time", "UNIT", "Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer",
            |o: &mut Options, given| set(&mut o.unit, Unit::named(&given.text())?)).short('t'),
        valued("tres", "NAMES", "the resources to report, or ALL, in place of CPUs",
            |o: &mut Options, given| set(&mut o.resources, given.list().iter().map(|name| name.to_lowercase()).collect()))
            .short('T').variables(&["SREPORT_TRES"]),
        advisory("verbose", Takes::Nothing, "there is nothing more to report").short('v'),
    ];
    Table {
        usage: "[OPTIONS] cluster|user|job REPORT [Start=TIME] [End=TIME] [KEY=VALUE...]",
        summary: "Adds up what was used in a period, by default yesterday.",
        examples: &[
            "sreport -t percent cluster Utilization Start=now-7days End=now",
            "sreport -t hours -T gres/gpu cluster AccountUtilizationByUser Tree",
            "sreport cluster UserUtilizationByAccount Accounts=physics",
            "sreport user TopUsage TopCount=5",
            "sreport job SizesByAccount Grouping=2,16,128",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: rows.into_iter().chain(columns::options()).chain(standard(true)).collect(),
    }
}

const NO_WCKEYS: &str = "wckeys are not tracked";

/// The kind of report, its name, and how many letters of that are enough.
const REPORTS: &[(&str, &str, usize, Result<reports::Make, &str>)] = &[
    (
        "cluster",
        "AccountUtilizationByUser",
        1,
        Ok(reports::by_account),
    ),
    (
        "cluster",
        "UserUtilizationByAccount UA",
        2,
        Ok(reports::by_user),
    ),
    ("cluster", "Utilization", 2, Ok(reports::utilization)),
    (
        "cluster",
        "AccountUtilizationByQOS AQ",
        2,
        Err("usage is added up by account and user; `sacct --qos` lists the jobs"),
    ),
    (
        "cluster",
        "UserUtilizationByWckey UW WCKeyUtilizationByUser",
        2,
        Err(NO_WCKEYS),
    ),
    ("job", "SizesByAccount", 1, Ok(sizes::by_account)),
    (
        "job",
        "SizesByAccountAndWckey SizesByWckey",
        8,
        Err(NO_WCKEYS),
    ),
    (
        "reservation resv",
        "Utilization",
        1,
        Err("past reservations are not recorded"),
    ),
    ("user", "TopUsage", 1, Ok(reports::top_users)),
];

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (mut options, operands) = table().parse(arguments)?;
    let words: Vec<_> = operands
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    match words.split_first() {
        Some((kind, rest)) => run(&mut options, kind, rest),
        None => Ok(prompt::converse(prompt::is_exit, |kind, rest| {
            run(&mut options, kind, rest)
        })),
    }
}

fn run(options: &mut Options, kind: &str, words: &[String]) -> Result<u8, Failure> {
    let (name, words) = match words.split_first() {
        Some((name, rest)) => (name.as_str(), rest),
        None => ("", words),
    };
    if REPORTS.iter().any(|(kinds, ..)| shortens(kind, kinds, 1)) {
        return print_report(options, find_report(kind, name)?, words);
    }
    if shortens(kind, "time", 1) {
        options.unit = Unit::named(name)?;
    } else if shortens(kind, "help", 2) {
        output::print(table().help());
    } else if shortens(kind, "version", 4) {
        output::line(format_args!("slurm {}", slalom_model::SLURM_VERSION));
    } else {
        return Err(Failure::bare(format_args!("invalid keyword: {kind}"))
            .hint("a report is of cluster, user or job"));
    }
    Ok(0)
}

fn find_report(kind: &str, name: &str) -> Result<reports::Make, Failure> {
    let mut supported = Vec::new();
    for (kinds, names, least, make) in REPORTS {
        if !shortens(kind, kinds, 1) {
            continue;
        }
        if shortens(name, names, *least) {
            return make.map_err(|why| {
                Failure::error(format_args!("{kind} {name} is not supported")).hint(why)
            });
        }
        if make.is_ok() {
            supported.extend(names.split(' ').next());
        }
    }
    Err(Failure::bare(format_args!("Not valid report {name}"))
        .hint(format_args!("there are: {}", supported.join(", "))))
}

fn print_report(options: &Options, make: reports::Make, words: &[String]) -> Result<u8, Failure> {
    let client = connect::client()?;
    let (directory, about) = client.call(calls::directory(None))?;
    let query = Query::read(options, words, &about)?;
    if let Some(names) = &query.clusters {
        connect::check_clusters(&client, names)?;
    }
    let mut report = client.call(calls::usage_report(query.filter()))?;
    reports::fill_in_paths(&mut report, &directory);
    report
        .rows
        .retain(|row| query.accounts.is_empty() || query.named_account_in(&row.path).is_some());
    make(&query, &report).print(&query)
}
