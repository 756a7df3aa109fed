//! sreport: history added up over a period, by account, user or size of job.
//!
//! `catalog.rs` finds the report, and `query.rs` reads its period and conditions. The controller adds
//! up the jobs (`sums.rs`). A function of `usage.rs`, `utilization.rs`, `sizes.rs` or
//! `reservations.rs` arranges the sums, and `sheet.rs` prints them.

mod catalog;
mod query;
mod reservations;
mod sheet;
mod sizes;
mod sums;
mod unit;
mod usage;
mod utilization;

use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::{Failure, output, prompt};
use slalom_options::words::shortens;
use slalom_options::{Operands, Table, Takes, advisory, flag, set, standard, valued};
use slalom_protocol::calls;
use slalom_render::columns::{self, Layout, Separation};

use self::catalog::{Kind, Report};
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
        usage: "[OPTIONS] cluster|user|job|reservation REPORT [Start=TIME] [End=TIME] [KEY=VALUE...]",
        summary: "Adds up what was used in a period, by default yesterday.",
        examples: &[
            "sreport -t percent cluster Utilization Start=now-7days End=now",
            "sreport -t hours -T gres/gpu cluster AccountUtilizationByUser Tree",
            "sreport cluster UserUtilizationByAccount Accounts=physics",
            "sreport user TopUsage TopCount=5",
            "sreport job SizesByAccount Grouping=2,16,128",
            "sreport reservation Utilization Start=now-30days",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: rows.into_iter().chain(columns::options()).chain(standard(true)).collect(),
    }
}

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

fn run(options: &mut Options, keyword: &str, words: &[String]) -> Result<u8, Failure> {
    let too_few = || Failure::bare(format_args!("too few arguments for keyword:{keyword}"));
    if let Some(kind) = Kind::named(keyword) {
        let (name, words) = words.split_first().ok_or_else(too_few)?;
        return print_report(options, kind.report(name)?, words);
    }
    if shortens(keyword, "time", 1) {
        options.unit = Unit::named(words.first().ok_or_else(too_few)?)?;
        return Ok(0);
    }
    let found = SWITCHES
        .iter()
        .find(|(names, least, _)| shortens(keyword, names, *least));
    let Some((.., switch)) = found else {
        return Err(Failure::bare(format_args!("invalid keyword: {keyword}"))
            .hint("a report is of cluster, job, reservation or user"));
    };
    if !words.is_empty() {
        return Err(Failure::bare(format_args!(
            "too many arguments for keyword:{keyword}"
        )));
    }
    switch(options);
    Ok(0)
}

type Switch = fn(&mut Options);

/// The commands that take no words, with how many letters of each are enough.
#[rustfmt::skip]
const SWITCHES: &[(&str, usize, Switch)] = &[
    ("exit quit", 4, |_| {}),
    ("help", 2, |_| output::print(table().help())),
    ("nonparsable", 4, |options| options.layout.separation = Separation::Aligned),
    ("parsable", 4, |options| options.layout.separation = Separation::After),
    ("parsable2", 9, |options| options.layout.separation = Separation::Between),
    ("quiet", 4, |options| options.is_quiet = true),
    ("verbose", 4, |options| options.is_quiet = false),
    ("version", 4, |_| output::line(format_args!("slurm {}", slalom_model::SLURM_VERSION))),
];

fn print_report(options: &Options, report: &Report, words: &[String]) -> Result<u8, Failure> {
    let client = connect::client()?;
    let (directory, about) = client.call(calls::directory(None))?;
    let mut query = Query::new(options, &client, &directory, &about)?;
    query.read(report, words)?;
    if let Some(names) = &query.clusters {
        connect::check_clusters(&client, names)?;
    }
    (report.make)(&query)?.print(&query)
}
