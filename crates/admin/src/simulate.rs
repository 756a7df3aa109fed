//! `slalom simulate`: replays a workload through the real scheduler, under each policy and
//! configuration that is named.
//!
//! This file reads the options and prints the results. `slalom-simulator` does the replay.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader, IsTerminal, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use slalom_client::connect;
use slalom_config::{Config, Strategy};
use slalom_console::{Failure, output};
use slalom_model::HistoryFilter;
use slalom_options::{Given, Operands, Table, flag, set, standard, valued};
use slalom_scheduler::Setup;
use slalom_simulator::{Replay, TITLES, Trace, plain_machine, replay, report};

use crate::failures::cannot;

const MIN_COLUMN_WIDTH: usize = 8;
const ERASE_TO_END_OF_LINE: &str = "\x1b[K";

#[derive(Default)]
pub struct Options {
    strategies: Vec<Strategy>,
    configurations: Vec<PathBuf>,
    cpus: Option<NonZeroU32>,
    history: bool,
    json: bool,
    html: Option<PathBuf>,
}

#[rustfmt::skip]
pub fn table() -> Table<Options> {
    let mut rows = vec![
        valued("policy", "NAME",
            "fcfs, easy, slurm, adaptive or all; give several to compare them",
            add_strategies),
        valued("conf", "FILE", "replay on this slurm.conf's nodes; give several to compare them",
            add_configuration),
        valued("cpus", "N", "replay on this many CPUs, not on as many as the trace's machine had",
            |options, given| set(&mut options.cpus, Some(given.parse()?))),
        flag("history", "replay this cluster's finished jobs, in place of TRACE",
            |options, _| set(&mut options.history, true)),
        flag("json", "print an object, or an array of them for a comparison",
            |options, _| set(&mut options.json, true)),
        valued("html", "FILE", "also write a report with plots",
            |options, given| set(&mut options.html, Some(given.raw().into()))),
    ];
    rows.extend(standard(true));
    Table {
        usage: "simulate [OPTIONS] TRACE",
        summary: "Replays a workload through the scheduler, and says how long jobs would have \
            waited. TRACE is in the Standard Workload Format or is the output of sacct -P, plain \
            or gzipped; - reads standard input.",
        examples: &[
            "slalom simulate --policy all --html report.html KTH-SP2-1996-2.1-cln.swf.gz",
            "slalom simulate --history --conf slurm.conf --conf bigger/slurm.conf",
            "sacct -aXP -S 2026-01-01 \
             -o User,Account,Partition,Submit,Start,End,Timelimit,NCPUS,AllocTRES \
             | slalom simulate -",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

fn add_strategies(options: &mut Options, given: &Given) -> Result<(), Failure> {
    for name in given.list() {
        if name.eq_ignore_ascii_case("all") {
            options.strategies.extend(Strategy::ALL);
            continue;
        }
        let named = Strategy::ALL
            .into_iter()
            .find(|strategy| name.eq_ignore_ascii_case(strategy.name()));
        let Some(strategy) = named else {
            let known = Strategy::ALL.map(Strategy::name).join(", ");
            return Err(given.invalid(format_args!("{name:?} is not one of {known}")));
        };
        options.strategies.push(strategy);
    }
    Ok(())
}

fn add_configuration(options: &mut Options, given: &Given) -> Result<(), Failure> {
    options.configurations.push(given.raw().into());
    Ok(())
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let (title, trace) = match &operands[..] {
        [] if options.history => ("history".to_owned(), trace_of_history()?),
        [file] if !options.history => (file.display().to_string(), read_trace(Path::new(file))?),
        _ => {
            return Err(Failure::error("simulate takes one trace, or --history")
                .hint("`slalom simulate --help` says more"));
        }
    };
    if trace.jobs.is_empty() {
        let mut failure = Failure::error(format_args!("{title} has no jobs to replay"));
        for (cause, count) in &trace.skipped.0 {
            failure = failure.hint(skipped_hint(cause, *count));
        }
        return Err(failure);
    }

    let mut replays = Vec::new();
    for (name, setup) in named_setups(&options, &trace)? {
        let replay = replay_showing_progress(&name, &trace, setup);
        replays.push((name, replay));
    }

    hint_at_skipped_jobs(&replays);
    if options.json {
        print_json(&replays);
    } else {
        print_table(&replays);
    }
    if let Some(file) = &options.html {
        fs::write(file, report(&title, &replays)).map_err(|error| cannot("write", file, error))?;
    }
    Ok(0)
}

fn trace_of_history() -> Result<Trace, Failure> {
    let history = connect::client()?.history(HistoryFilter::default())?;
    Ok(Trace::of_history(&history.jobs))
}

fn read_trace(path: &Path) -> Result<Trace, Failure> {
    let trace = match path.to_str() {
        Some("-") => Trace::read(io::stdin().lock()),
        _ => File::open(path)
            .map_err(Into::into)
            .and_then(|file| Trace::read(BufReader::new(file))),
    };
    trace.map_err(|error| Failure::error(format_args!("{}: {error}", path.display())))
}

/// Each cluster under each policy, with the name of its row in the results.
fn named_setups(options: &Options, trace: &Trace) -> Result<Vec<(String, Setup)>, Failure> {
    let mut setups = Vec::new();
    for (name_suffix, cluster) in clusters(options, trace)? {
        let strategies = if options.strategies.is_empty() {
            vec![cluster.policy.strategy]
        } else {
            options.strategies.clone()
        };
        for strategy in strategies {
            let mut setup = cluster.clone();
            setup.policy.strategy = strategy;
            setups.push((format!("{}{name_suffix}", strategy.name()), setup));
        }
    }
    Ok(setups)
}

/// The cluster of each `--conf`, or else one that has only CPUs. Each comes with the words that
/// tell its results from the others'.
fn clusters(options: &Options, trace: &Trace) -> Result<Vec<(String, Setup)>, Failure> {
    if options.configurations.is_empty() {
        let Some(cpus) = options.cpus.map(NonZeroU32::get).or(trace.cpus) else {
            let text = "the trace does not say how large its machine was";
            return Err(Failure::error(text).hint("give --cpus or --conf"));
        };
        return Ok(vec![(String::new(), plain_machine(cpus))]);
    }
    let mut clusters = Vec::new();
    for file in &options.configurations {
        let setup = Setup::of(&Config::load_for_tool(file)?);
        clusters.push((format!(" on {}", file.display()), setup));
    }
    if options.cpus.is_some() {
        let text = "--cpus and --conf both describe the machine";
        return Err(Failure::error(text).hint("give one of them"));
    }
    Ok(clusters)
}

fn replay_showing_progress(name: &str, trace: &Trace, setup: Setup) -> Replay {
    let is_terminal = io::stderr().is_terminal();
    let show_progress = |text: &str| {
        if is_terminal {
            let text = output::printable(text);
            let _ = write!(io::stderr(), "\r{text}{ERASE_TO_END_OF_LINE}");
        }
    };
    let replay = replay(trace, setup, |done| {
        show_progress(&format!("{name}: {done} of {} jobs", trace.jobs.len()))
    });
    show_progress("");
    replay
}

fn skipped_hint(cause: &str, count: u64) -> String {
    format!("skipped {count} of the jobs because {cause}")
}

/// What several replays have in common is said once.
fn hint_at_skipped_jobs(replays: &[(String, Replay)]) {
    let mut skipped: Vec<_> = replays
        .iter()
        .flat_map(|(_, replay)| &replay.skipped.0)
        .collect();
    skipped.sort_unstable();
    skipped.dedup();
    for (cause, count) in skipped {
        output::hint(skipped_hint(cause, *count));
    }
}

fn print_json(replays: &[(String, Replay)]) {
    let objects: Vec<Value> = replays
        .iter()
        .map(|(name, replay)| replay_as_json(name, replay))
        .collect();
    match &objects[..] {
        [only] => output::line(only),
        _ => output::line(Value::Array(objects)),
    }
}

fn replay_as_json(name: &str, replay: &Replay) -> Value {
    let measures = replay.measures();
    json!({
        "policy": name,
        "jobs": measures.jobs,
        "skipped_jobs": replay.skipped.total(),
        "mean_bounded_slowdown": measures.mean_bounded_slowdown,
        "mean_wait_seconds": measures.mean_wait_seconds,
        "max_wait_seconds": measures.max_wait_seconds,
        "utilization": measures.utilization,
    })
}

fn print_table(replays: &[(String, Replay)]) {
    let name_title = "policy";
    let name_width = replays
        .iter()
        .map(|(name, _)| name.chars().count())
        .fold(name_title.len(), usize::max);
    print_row(name_title, name_width, &TITLES.map(str::to_owned));
    for (name, replay) in replays {
        print_row(name, name_width, &replay.measures().cells());
    }
}

fn print_row(name: &str, name_width: usize, cells: &[String]) {
    let mut row = format!("{:name_width$}", output::printable(name));
    for (cell, title) in cells.iter().zip(TITLES) {
        let width = title.len().max(MIN_COLUMN_WIDTH);
        row += &format!("  {cell:>width$}");
    }
    output::line(row);
}
