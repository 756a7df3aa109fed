//! Slurm's small languages: the spellings that Slurm was seen to take and print, and properties of any input.

mod cron;
mod examples;
mod properties;
mod sets;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(2605),
        failure_persistence: None,
        ..Config::default()
    }
}
