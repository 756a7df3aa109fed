//! The scale benchmark: the real controller, store and protocol, with emulated agents that start no
//! processes.
//!
//! Each measure has a throw-away cluster of its own, checks that its work was done, and prints its
//! figures beside their targets. The agents and users share the controller's host, so a timed stage
//! also says what CPU time each side took.
//!
//! `measures/mod.rs` lists the measures; start reading there. A measure starts a `Controller`,
//! connects a `Fleet` of agents, and submits `jobs`.

mod agent;
mod controller;
mod figures;
mod fleet;
mod jobs;
mod measures;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::measures::{MEASURES, Measure};

const USAGE: &str = "\
usage: slalom-scale --bin BIN [--nodes N] [--jobs N] [--limit SECONDS] [MEASURE]...

  --bin BIN        a folder made by `slalom link`
  --nodes N        10000 by default
  --jobs N         1000000 by default
  --limit SECONDS  for each stage of a measure, which then says how far it got; 300 by default

The store is made in TMPDIR, and the agents' keys in /dev/shm. A missed target is no failure; work left undone is.
Without a MEASURE, all are taken:
";
const MAX_NUMBER: u32 = 100_000_000;
/// Beside one for each node. The controller sets an eighth of its own aside for handshakes.
const SPARE_DESCRIPTORS: u64 = 256;

pub struct Options {
    pub bin: PathBuf,
    pub nodes: u32,
    pub jobs: u32,
    pub limit: Duration,
}

fn parse(mut words: impl Iterator<Item = String>) -> Result<(Options, Vec<&'static Measure>)> {
    let mut options = Options {
        bin: PathBuf::new(),
        nodes: 10_000,
        jobs: 1_000_000,
        limit: Duration::from_secs(300),
    };
    let mut chosen = Vec::new();
    while let Some(word) = words.next() {
        let mut number = |least: u32| {
            let number = words.next().and_then(|text| text.parse().ok());
            let number = number.filter(|number| (least..=MAX_NUMBER).contains(number));
            number.with_context(|| format!("{word} needs a number from {least} to {MAX_NUMBER}"))
        };
        match word.as_str() {
            "--nodes" => options.nodes = number(10)?,
            "--jobs" => options.jobs = number(100)?,
            "--limit" => options.limit = Duration::from_secs(number(1)?.into()),
            "--bin" => options.bin = words.next().context("--bin needs a folder")?.into(),
            name => {
                let measure = MEASURES.iter().find(|measure| measure.name == name);
                let unknown = || format!("{name} is neither an option nor a measure");
                chosen.push(measure.with_context(unknown)?);
            }
        }
    }
    ensure!(options.bin.is_dir(), "--bin must name a folder");
    if chosen.is_empty() {
        chosen.extend(MEASURES);
    }
    Ok((options, chosen))
}

fn raise_descriptor_limit(nodes: u32) -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let needed = u64::from(nodes) + SPARE_DESCRIPTORS;
    ensure!(
        most >= needed,
        "{nodes} nodes need {needed} descriptors, and `ulimit -Hn` is {most}"
    );
    Ok(setrlimit(Resource::RLIMIT_NOFILE, most, most)?)
}

fn prepare() -> Result<(Options, Vec<&'static Measure>)> {
    let (options, chosen) = parse(std::env::args().skip(1))?;
    raise_descriptor_limit(options.nodes)?;
    Ok((options, chosen))
}

fn main() -> ExitCode {
    let (options, chosen) = match prepare() {
        Ok(prepared) => prepared,
        Err(error) => {
            eprintln!("slalom-scale: {error}\n\n{USAGE}");
            for measure in MEASURES {
                eprintln!("  {:<11} {}", measure.name, measure.summary);
            }
            return ExitCode::from(2);
        }
    };
    let mut status = ExitCode::SUCCESS;
    for measure in chosen {
        println!("{}", measure.name);
        let began = Instant::now();
        if let Err(error) = (measure.take)(&options) {
            println!("  FAILED: {error:#}");
            status = ExitCode::FAILURE;
        }
        figures::note(format!("all this took {:.1?}", began.elapsed()));
    }
    status
}
