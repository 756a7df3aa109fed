//! sprio: the factors that make up the priority of each waiting job.
//!
//! The controller works the factors out from a snapshot. This command only filters and prints them.
//! Start at [`main`].

use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::accounting::{PriorityFactors, PriorityWeights, RankedJob};
use slalom_model::{JobFilter, JobRef};
use slalom_options::{
    Operands, Origin, Table, Takes, advisory, flag, optional, set, standard, valued,
};
use slalom_protocol::calls;
use slalom_render::cell::Cell;
use slalom_render::layout::{AllStyle, Field, Fields, Format, Layout};
use slalom_render::names;
use slalom_render::order::Order;
use slalom_render::page::Page;

use crate::sacct::job_list;

#[derive(Default)]
pub struct Options {
    filter: JobFilter,
    clusters: Option<String>,
    format: Option<String>,
    sort: Option<String>,
    is_long: bool,
    is_normalized: bool,
    without_header: bool,
    only_weights: bool,
    with_cluster: bool,
    /// `format` is SPRIO_FORMAT's, which `--long` overrides.
    is_format_inherited: bool,
}

const NO_FEDERATION: &str = "changes nothing, as there are no federations";

#[rustfmt::skip]
pub fn table() -> Table<Options> {
    let rows = [
        valued("clusters", "NAMES", "the cluster to ask, which must be this one",
            |o: &mut Options, given| set(&mut o.clusters, Some(given.text()))).short('M').variables(&["SLURM_CLUSTERS"]),
        valued("format", "FORMAT", "the columns, as in '%.10i %.10Y %.10F'",
            |o: &mut Options, given| {
                o.is_format_inherited = matches!(given.origin, Origin::Variable(_));
                set(&mut o.format, Some(given.text()))
            }).short('o').variables(&["SPRIO_FORMAT"]),
        // Ids that are a word of their own come as operands.
        optional("jobs", "IDS", "only these jobs", |o: &mut Options, given| {
            if !given.text().is_empty() {
                o.filter.jobs = job_ids(&given.text())?;
            }
            Ok(())
        }).short('j'),
        flag("long", "every factor", |o: &mut Options, _| set(&mut o.is_long, true)).short('l'),
        flag("noheader", "no titles", |o: &mut Options, _| set(&mut o.without_header, true)).short('h'),
        flag("norm", "the factors before their weights", |o: &mut Options, _| set(&mut o.is_normalized, true)).short('n'),
        valued("partition", "NAMES", "only these partitions", |o: &mut Options, given| set(&mut o.filter.partitions, given.list())).short('p'),
        valued("sort", "FIELDS", "the order, as in r,-y", |o: &mut Options, given| set(&mut o.sort, Some(given.text()))).short('S'),
        valued("user", "NAMES", "only these users' jobs", |o: &mut Options, given| {
            let id = |name: &String| names::user_id(name).ok_or_else(|| Failure::error(format_args!("Invalid user: {name}")));
            set(&mut o.filter.users, given.list().iter().map(id).collect::<Result<_, _>>()?)
        }).short('u').aliases(&["users"]),
        flag("weights", "the weights, in place of jobs", |o: &mut Options, _| set(&mut o.only_weights, true)).short('w'),
        flag("federation", NO_FEDERATION, |_, _| Ok(())),
        flag("local", NO_FEDERATION, |_, _| Ok(())),
        flag("sibling", "a column for the cluster", |o: &mut Options, _| set(&mut o.with_cluster, true)).variables(&["SPRIO_SIBLING"]),
        advisory("verbose", Takes::Nothing, "there is nothing more to report").short('v'),
    ];
    Table {
        usage: "[OPTIONS]",
        summary: "Shows what the priority of each waiting job is made of.",
        examples: &["sprio -S -y", "sprio -l -j 12"],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: rows.into_iter().chain(standard(false)).collect(),
    }
}

fn job_ids(text: &str) -> Result<Vec<JobRef>, Failure> {
    job_list(text).map_err(|_| Failure::error(format_args!("Invalid job id: {text}")))
}

/// Without a job, it is the line of weights.
#[derive(Clone, Copy)]
struct Row<'a> {
    ranked: Option<&'a RankedJob>,
    weights: &'a PriorityWeights,
    cluster: &'a str,
}

type Value = for<'a> fn(Row<'a>) -> Cell<'a>;

/// Rows are sorted by whole numbers, so a fraction is multiplied by this.
const SORT_PRECISION: f64 = 1e9;

/// Whether a factor is shown before or after it is multiplied by its weight.
#[derive(Clone, Copy)]
enum Scale {
    Normalized,
    Weighted,
}

impl<'a> Row<'a> {
    fn of_job(self, value: impl FnOnce(&'a RankedJob) -> Cell<'a>) -> Cell<'a> {
        self.ranked.map_or("".into(), value)
    }

    fn priority(self, ranked: &RankedJob) -> u32 {
        self.weights
            .priority(&ranked.factors, ranked.job.request.priority_adjustment())
    }

    fn factor(self, weight: u32, factor: fn(&PriorityFactors) -> f64, scale: Scale) -> Cell<'a> {
        let Some(ranked) = self.ranked else {
            return weight.into();
        };
        let factor = factor(&ranked.factors);
        match scale {
            Scale::Weighted => Cell::Number((factor * f64::from(weight)).round() as i64),
            Scale::Normalized => {
                Cell::ranked((factor * SORT_PRECISION) as i64, format!("{factor:.7}"))
            }
        }
    }

    fn resources(self, scale: Scale) -> Cell<'a> {
        let weights = &self.weights.resources;
        let Some(ranked) = self.ranked else {
            return match scale {
                Scale::Weighted => weights.to_string().into(),
                Scale::Normalized => "".into(),
            };
        };
        let mut items = Vec::new();
        for ((name, weight), factor) in weights.iter().zip(&ranked.factors.resources) {
            if *factor != 0.0 {
                items.push(match scale {
                    Scale::Weighted => format!("{name}={:.0}", weight * factor),
                    Scale::Normalized => format!("{name}={factor:.2}"),
                });
            }
        }
        items.join(",").into()
    }
}

const fn field(letter: &'static str, title: &'static str, value: Value) -> Field<Value> {
    Field {
        letter,
        names: "",
        title,
        value,
    }
}

#[rustfmt::skip]
const FIELDS: Fields<Value> = Fields {
    unknown: "Invalid job format specification",
    unknown_letter: None,
    all_style: AllStyle::BarBetween,
    rows: &[
        field("a", "AGE", |row| row.factor(row.weights.age, |factors| factors.age, Scale::Normalized)),
        field("A", "AGE", |row| row.factor(row.weights.age, |factors| factors.age, Scale::Weighted)),
        field("b", "ASSOC", |row| row.factor(row.weights.association, |factors| factors.association, Scale::Normalized)),
        field("B", "ASSOC", |row| row.factor(row.weights.association, |factors| factors.association, Scale::Weighted)),
        field("c", "CLUSTER", |row| row.cluster.into()),
        field("f", "FAIRSHARE", |row| row.factor(row.weights.fair_share, |factors| factors.fair_share, Scale::Normalized)),
        field("F", "FAIRSHARE", |row| row.factor(row.weights.fair_share, |factors| factors.fair_share, Scale::Weighted)),
        field("i", "JOBID", |row| row.ranked.map_or("Weights".into(), |ranked| ranked.job.id.0.into())),
        field("j", "JOBSIZE", |row| row.factor(row.weights.size, |factors| factors.size, Scale::Normalized)),
        field("J", "JOBSIZE", |row| row.factor(row.weights.size, |factors| factors.size, Scale::Weighted)),
        field("n", "QOSNAME", |row| row.of_job(|ranked| ranked.job.admitted.qos.as_deref().unwrap_or_default().into())),
        field("N", "NICE", |row| row.of_job(|ranked| Cell::Number(ranked.job.request.nice.into()))),
        field("o", "ACCOUNT", |row| row.of_job(|ranked| ranked.job.admitted.account.as_deref().unwrap_or_default().into())),
        field("p", "PARTITION", |row| row.factor(row.weights.partition, |factors| factors.partition, Scale::Normalized)),
        field("P", "PARTITION", |row| row.factor(row.weights.partition, |factors| factors.partition, Scale::Weighted)),
        field("q", "QOS", |row| row.factor(row.weights.qos, |factors| factors.qos, Scale::Normalized)),
        field("Q", "QOS", |row| row.factor(row.weights.qos, |factors| factors.qos, Scale::Weighted)),
        field("r", "PARTITION", |row| row.of_job(|ranked| ranked.partition.as_str().into())),
        field("s", "SLUID", |row| row.of_job(|ranked| ranked.job.sluid().to_string().into())),
        field("S", "SITE", |row| Cell::Number(row.ranked.map_or(1, |ranked| ranked.job.request.site_factor.into()))),
        field("t", "TRES", |row| row.resources(Scale::Normalized)),
        field("T", "TRES", |row| row.resources(Scale::Weighted)),
        field("u", "USER", |row| row.of_job(|ranked| ranked.job.owner.user.as_str().into())),
        field("y", "PRIORITY", |row| row.of_job(|ranked| {
            Cell::ranked(row.priority(ranked), format!("{:.14}", f64::from(row.priority(ranked)) / f64::from(u32::MAX)))
        })),
        field("Y", "PRIORITY", |row| row.of_job(|ranked| row.priority(ranked).into())),
    ],
};

/// Without `--long`, only the factors that have a weight.
fn default_format(options: &Options, weights: &PriorityWeights) -> String {
    let is_long = options.is_long;
    let is_normalized = options.is_normalized;
    // Each column weighted, the same normalized, and whether it is shown.
    let columns = [
        ("%.15i %9r", "%.15i %9r", true),
        ("%.8c", "%.8c", options.with_cluster && !is_long),
        ("%.8u", "%.8u", is_long || !options.filter.users.is_empty()),
        ("%.8o", "%.8o", is_long),
        ("%.10Y %.10S", "%10y", true),
        ("%.10A", "%10a", is_long || weights.age > 0),
        ("%.10B", "%10b", is_long || weights.association > 0),
        ("%.10F", "%10f", is_long || weights.fair_share > 0),
        ("%.10J", "%10j", is_long || weights.size > 0),
        ("%.10P", "%10p", is_long || weights.partition > 0),
        ("%.10n", "%10n", is_long),
        ("%.10Q", "%10q", is_long || weights.qos > 0),
        ("%.11N", "", is_long && !is_normalized),
        ("%.20T", "%20t", is_long || !weights.resources.is_empty()),
    ];
    let shown = columns.into_iter().filter(|(.., is_shown)| *is_shown);
    shown
        .map(|(weighted, normalized, _)| if is_normalized { normalized } else { weighted })
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (mut options, operands) = table().parse(arguments)?;
    for operand in operands {
        options
            .filter
            .jobs
            .extend(job_ids(&operand.to_string_lossy())?);
    }
    if options.is_long && options.format.take().is_some() && !options.is_format_inherited {
        return Err(Failure::fatal(
            "Options -o(--format) and -l(--long) are mutually exclusive. Please remove one and retry.",
        ));
    }
    let client = connect::client_for(options.clusters.as_deref())?;
    let (weights, jobs) = client.call(calls::priorities(options.filter.clone()))?;
    let weights = weights.ok_or_else(|| {
        Failure::bare("You are not running a supported priority plugin")
            .then("(priority/basic).")
            .then("Only 'priority/multifactor' is supported.")
    })?;
    if jobs.is_empty() && !options.only_weights && !options.filter.jobs.is_empty() {
        // Slurm says so only if no job waits at all, and otherwise prints just the header.
        let (_, waiting) = client.call(calls::priorities(JobFilter::default()))?;
        if waiting.is_empty() {
            output::line("Unable to find jobs matching user/id(s) specified");
            return Ok(0);
        }
    }
    let format = options
        .format
        .clone()
        .unwrap_or_else(|| default_format(&options, &weights));
    let layout = Layout::read(&Format::letters(&format), &FIELDS)?;
    let order = Order::read(options.sort.as_deref().unwrap_or("i"), &FIELDS)?;
    let row = |ranked| Row {
        ranked,
        weights: &weights,
        cluster: &client.contact().cluster_name,
    };
    let mut rows: Vec<_> = if options.only_weights {
        vec![row(None)]
    } else {
        jobs.iter().map(|ranked| row(Some(ranked))).collect()
    };
    rows.sort_by_cached_key(|row| order.keys(|value| value(*row)));
    let mut page = Page::default();
    if !options.without_header {
        layout.header(&mut page);
    }
    for row in rows {
        layout.line(&mut page, |field| (field.value)(row));
    }
    Ok(0)
}
