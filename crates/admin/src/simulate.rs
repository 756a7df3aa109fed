//! `slalom simulate`: replays a workload through the real scheduler, under each policy and configuration named.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use slalom_client::connect;
use slalom_config::{Config, Strategy};
use slalom_console::{Failure, output};
use slalom_model::HistoryFilter;
use slalom_options::{Given, Operands, Table, flag, set, standard, valued};
use slalom_scheduler::Setup;
use slalom_simulator::{Replay, TITLES, Trace, plain_machine, replay, report};

#[derive(Default)]
pub struct Options {
    strategies: Vec<Strategy>,
    configurations: Vec<PathBuf>,
    cpus: Option<u32>,
    history: bool,
    json: bool,
    html: Option<PathBuf>,
}

fn add_strategies(options: &mut Options, given: &Given) -> Result<(), Failure> {
    for name in given.list() {
        let is_named = |own: &Strategy| {
            name.eq_ignore_ascii_case(own.name()) || name.eq_ignore_ascii_case("all")
        };
        let named: Vec<_> = Strategy::ALL.into_iter().filter(is_named).collect();
        if named.is_empty() {
            return Err(given.invalid(format_args!(
                "{name:?} is not one of {}",
                Strategy::ALL.map(Strategy::name).join(", ")
            )));
        }
        options.strategies.extend(named);
    }
    Ok(())
}

pub fn table() -> Table<Options> {
    let mut rows = vec![
        valued(
            "policy",
            "NAME",
            "fcfs, easy, slurm, adaptive or all; give several to compare them",
            add_strategies,
        ),
        valued(
            "conf",
            "FILE",
            "replay on this slurm.conf's nodes; give several to compare them",
            |options, given| {
                options.configurations.push(given.raw().into());
                Ok(())
            },
        ),
        valued(
            "cpus",
            "N",
            "replay on this many CPUs, not on as many as the trace's machine had",
            |options, given| {
                set(
                    &mut options.cpus,
                    Some(given.parse::<std::num::NonZeroU32>()?.get()),
                )
            },
        ),
        flag(
            "history",
            "replay this cluster's finished jobs, in place of TRACE",
            |options, _| set(&mut options.history, true),
        ),
        flag(
            "json",
            "print an object, or an array of them for a comparison",
            |options, _| set(&mut options.json, true),
        ),
        valued(
            "html",
            "FILE",
            "also write a report with plots",
            |options, given| set(&mut options.html, Some(given.raw().into())),
        ),
    ];
    rows.extend(standard(true));
    Table {
        usage: "simulate [OPTIONS] TRACE",
        summary: "Replays a workload through the scheduler, and says how long jobs would have waited. TRACE is in the \
                  Standard Workload Format or is the output of sacct -P, plain or gzipped; - reads standard input.",
        examples: &[
            "slalom simulate --policy all --html report.html KTH-SP2-1996-2.1-cln.swf.gz",
            "slalom simulate --history --conf slurm.conf --conf bigger/slurm.conf",
            "sacct -aXP -S 2026-01-01 -o User,Account,Partition,Submit,Start,End,Timelimit,NCPUS,AllocTRES | slalom simulate -",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let (title, trace) = match (&operands[..], options.history) {
        ([], true) => (
            "history".to_owned(),
            Trace::of_history(&connect::client()?.history(HistoryFilter::default())?.jobs),
        ),
        ([file], false) => (file.display().to_string(), read(Path::new(file))?),
        _ => {
            return Err(Failure::error("simulate takes one trace, or --history")
                .hint("`slalom simulate --help` says more"));
        }
    };
    if trace.jobs.is_empty() {
        let failure = Failure::error(format_args!("{title} has no jobs to replay"));
        return Err(trace
            .skipped
            .0
            .iter()
            .fold(failure, |failure, (cause, count)| {
                failure.hint(skipping(cause, *count))
            }));
    }
    let replays: Vec<_> = setups(&options, &trace)?
        .into_iter()
        .map(|(name, setup)| (name.clone(), run(&name, &trace, setup)))
        .collect();
    let mut notes: Vec<_> = replays
        .iter()
        .flat_map(|(_, replay)| &replay.skipped.0)
        .collect();
    notes.sort_unstable();
    notes.dedup();
    notes
        .into_iter()
        .for_each(|(cause, count)| output::hint(skipping(cause, *count)));
    match &replays[..] {
        [only] if options.json => output::line(object(only)),
        _ if options.json => output::line(Value::from_iter(replays.iter().map(object))),
        _ => print_table(&replays),
    }
    if let Some(file) = &options.html {
        let unwritable =
            |error| Failure::error(format_args!("cannot write {}: {error}", file.display()));
        std::fs::write(file, report(&title, &replays)).map_err(unwritable)?;
    }
    Ok(0)
}

fn skipping(cause: &str, count: u64) -> String {
    format!("skipped {count} of the jobs because {cause}")
}

fn read(path: &Path) -> Result<Trace, Failure> {
    let trace = match path.to_str() {
        Some("-") => Trace::read(io::stdin().lock()),
        _ => File::open(path)
            .map_err(Into::into)
            .and_then(|file| Trace::read(BufReader::new(file))),
    };
    trace.map_err(|error| Failure::error(format_args!("{}: {error}", path.display())))
}

/// Each configuration under each policy, with a name for it.
fn setups(options: &Options, trace: &Trace) -> Result<Vec<(String, Setup)>, Failure> {
    let mut clusters = Vec::new();
    for file in &options.configurations {
        clusters.push((
            format!(" on {}", file.display()),
            Setup::of(&Config::load_for_tool(file)?),
        ));
    }
    if clusters.is_empty() {
        let unknown = || {
            Failure::error("the trace does not say how large its machine was")
                .hint("give --cpus or --conf")
        };
        clusters.push((
            String::new(),
            plain_machine(options.cpus.or(trace.cpus).ok_or_else(unknown)?),
        ));
    } else if options.cpus.is_some() {
        return Err(
            Failure::error("--cpus and --conf both describe the machine").hint("give one of them"),
        );
    }
    let mut setups = Vec::new();
    for (place, setup) in clusters {
        let own = [setup.policy.strategy];
        for strategy in if options.strategies.is_empty() {
            &own[..]
        } else {
            &options.strategies
        } {
            let mut setup = setup.clone();
            setup.policy.strategy = *strategy;
            setups.push((format!("{}{place}", strategy.name()), setup));
        }
    }
    Ok(setups)
}

fn run(name: &str, trace: &Trace, setup: Setup) -> Replay {
    let is_watched = io::stderr().is_terminal();
    let show = |text: &str| {
        let _ = is_watched.then(|| write!(io::stderr(), "\r{}\x1b[K", output::printable(text)));
    };
    let replay = replay(trace, setup, |done| {
        show(&format!("{name}: {done} of {} jobs", trace.jobs.len()))
    });
    show("");
    replay
}

fn object((name, replay): &(String, Replay)) -> Value {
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
    let width = replays
        .iter()
        .map(|(name, _)| name.chars().count())
        .max()
        .unwrap_or(0)
        .max("policy".len());
    let row = |name: &str, cells: [String; 5]| {
        let cells = cells
            .iter()
            .zip(TITLES)
            .map(|(cell, title)| format!("  {cell:>0$}", title.len().max(8)));
        output::line(format_args!(
            "{:width$}{}",
            output::printable(name),
            cells.collect::<String>()
        ));
    };
    row("policy", TITLES.map(str::to_owned));
    replays
        .iter()
        .for_each(|(name, replay)| row(name, replay.measures().cells()));
}
