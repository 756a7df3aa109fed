//! A cluster under seeded faults. The scheduler, the engine, the SQLite store, the agent's
//! decisions and a command's retries are the real ones; processes, clocks, the network and the
//! disk's failures are modelled.
//!
//! `SLALOM_SEEDS=17` replays one seed and prints its trace, and `SLALOM_SEEDS=0..10000` runs a
//! range.
//!
//! A seed goes in, and out comes a trace and the first promise that was broken, if any. Start with
//! `world.rs`. `workload.rs`, `administrator.rs` and `faults.rs` say what happens, and `audit.rs`
//! what must hold all the same. The other files model the parts.

mod administrator;
mod audit;
mod clients;
mod clock;
mod configuration;
mod controllers;
mod disk;
mod faults;
mod late_decisions;
mod network;
mod nodes;
mod requests;
mod workload;
mod world;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use audit::Property;
use world::{Flaw, RunReport, simulate};

const QUICK_SEEDS: Range<u64> = 0..40;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SLALOM_SEEDS") else {
        return QUICK_SEEDS;
    };
    let number = |text: &str| {
        text.parse::<u64>()
            .expect("SLALOM_SEEDS is a number, or FIRST..END")
    };
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// Runs the seeds on all cores. It prints the trace if there is only one seed.
fn simulate_all(seeds: Range<u64>) -> Vec<(u64, RunReport)> {
    let next_seed = AtomicU64::new(seeds.start);
    let work = || {
        let mut reports = Vec::new();
        loop {
            let seed = next_seed.fetch_add(1, Ordering::Relaxed);
            if seed >= seeds.end {
                return reports;
            }
            let mut report = simulate(seed, None);
            if seeds.end - seeds.start == 1 {
                println!("{}", report.trace.join("\n"));
            }
            report.trace = Vec::new();
            reports.push((seed, report));
        }
    };
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    })
}

#[test]
fn every_promise_holds_under_faults() {
    let reports = simulate_all(seeds());
    let count = reports.len() as u64;
    let sum =
        |of: fn(&RunReport) -> usize| reports.iter().map(|(_, report)| of(report)).sum::<usize>();
    let faults = sum(|report| report.faults);
    let launches = sum(|report| report.launches);
    println!("{count} seeds, {faults} faults, {launches} launches");
    let mut violations = Vec::new();
    for (seed, report) in &reports {
        if let Some((property, what)) = &report.violation {
            violations.push(format!("SLALOM_SEEDS={seed} breaks {property:?}: {what}"));
        }
    }
    assert!(
        violations.is_empty(),
        "{} of {count} seeds failed:\n{}",
        violations.len(),
        violations.join("\n")
    );
    // A seed that refuses every job tests nothing. Some are unlucky, but no kind of cluster may be
    // like that.
    let idle_seeds = sum(|report| usize::from(report.launches == 0));
    assert!(
        count < QUICK_SEEDS.end || idle_seeds * 5 < reports.len(),
        "{idle_seeds} seeds launched nothing"
    );
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(simulate(7, None).trace, simulate(7, None).trace);
}

/// Some seed that passes without the flaw must break that property with it.
fn assert_caught(flaw: Flaw, property: Property) {
    let breaks = |seed: &u64| {
        simulate(*seed, Some(flaw))
            .violation
            .is_some_and(|(broken, _)| broken == property)
    };
    let seed = (0..200).find(breaks).expect("the flaw went unnoticed");
    assert_eq!(simulate(seed, None).violation, None);
    println!("{flaw:?} is caught by seed {seed}");
}

#[test]
fn replying_before_the_commit_is_caught() {
    assert_caught(Flaw::RepliesBeforeCommit, Property::NoAcceptedJobIsLost);
}

#[test]
fn dropping_the_epoch_check_is_caught() {
    assert_caught(Flaw::IgnoresEpoch, Property::ReloadedEqualsLive);
}

#[test]
fn taking_a_failed_sync_for_a_refusal_is_caught() {
    assert_caught(Flaw::TrustsFailedSync, Property::NoRefusedJobExists);
}
