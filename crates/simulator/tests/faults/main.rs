//! A cluster under seeded faults. The scheduler, the engine, the SQLite store, the agent's decisions and a command's
//! retries are the real ones; processes, clocks, the network and the disk's failures are modelled.
//!
//! `SLALOM_SEEDS=17` replays one seed and prints its trace, and `SLALOM_SEEDS=0..10000` runs a range.

mod administrator;
mod audit;
mod clock;
mod commands;
mod configuration;
mod controllers;
mod disk;
mod mishaps;
mod network;
mod nodes;
mod workload;
mod world;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use audit::Property;
use world::{Flaw, Story, simulate};

const QUICK_SEEDS: Range<u64> = 0..40;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SLALOM_SEEDS") else {
        return QUICK_SEEDS;
    };
    let number = |text: &str| {
        text.parse::<u64>()
            .expect("SLALOM_SEEDS is a number, or FIRST..END")
    };
    text.split_once("..").map_or_else(
        || number(&text)..number(&text) + 1,
        |(first, end)| number(first)..number(end),
    )
}

#[test]
fn every_promise_holds_under_faults() {
    let seeds = seeds();
    let (count, next) = (seeds.end - seeds.start, AtomicU64::new(seeds.start));
    let work = || {
        let mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|seed| *seed < seeds.end);
        let run = |seed| {
            let mut story = simulate(seed, None);
            if count == 1 {
                println!("{}", story.trace.join("\n"));
            }
            story.trace = Vec::new();
            (seed, story)
        };
        mine.map(run).collect::<Vec<_>>()
    };
    let stories: Vec<(u64, Story)> = std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    });
    let sum = |of: fn(&Story) -> usize| stories.iter().map(|(_, story)| of(story)).sum::<usize>();
    let (mishaps, launches) = (sum(|story| story.mishaps), sum(|story| story.launches));
    println!("{count} seeds, {mishaps} faults, {launches} launches");
    let describe = |(seed, story): &(u64, Story)| {
        story
            .breach
            .as_ref()
            .map(|(property, what)| format!("SLALOM_SEEDS={seed} breaks {property:?}: {what}"))
    };
    let breaches: Vec<_> = stories.iter().filter_map(describe).collect();
    assert!(
        breaches.is_empty(),
        "{} of {count} seeds failed:\n{}",
        breaches.len(),
        breaches.join("\n")
    );
    // A seed that refuses every job tests nothing. Some are unlucky, but no kind of cluster may be like that.
    let idle_seeds = sum(|story| usize::from(story.launches == 0));
    assert!(
        count < QUICK_SEEDS.end || idle_seeds * 5 < stories.len(),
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
            .breach
            .is_some_and(|(broken, _)| broken == property)
    };
    let seed = (0..200).find(breaks).expect("the flaw went unnoticed");
    assert_eq!(simulate(seed, None).breach, None);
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
