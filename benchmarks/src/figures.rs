//! Waiting within a limit, summing up samples, and printing a figure.

use std::fmt::Display;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// How often a wait looks at its condition.
pub const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Prints a figure beside its target.
pub fn report_figure(what: impl Display, figure: impl Display, target: &str, is_met: bool) {
    let verdict = if is_met { "met" } else { "MISSED" };
    println!(
        "  {:<58} {:>10}   target {target}: {verdict}",
        what.to_string(),
        figure.to_string()
    );
}

pub fn report_time(what: impl Display, took: Duration, target: Duration) {
    report_figure(
        what,
        format!("{took:.2?}"),
        &format!("{target:?}"),
        took <= target,
    );
}

/// Prints a remark under the last figure.
pub fn note(text: impl Display) {
    println!("    {text}");
}

pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let began = Instant::now();
    let value = work()?;
    Ok((value, began.elapsed()))
}

/// Waits until `count` reaches `wanted` or the limit has passed. It gives the last count.
pub fn wait_for_count(limit: Duration, wanted: u32, count: impl Fn() -> u32) -> u32 {
    let began = Instant::now();
    while count() < wanted && began.elapsed() < limit {
        std::thread::sleep(POLL_INTERVAL);
    }
    count()
}

/// For a count without which the measure cannot go on.
pub fn await_all(limit: Duration, wanted: u32, what: &str, count: impl Fn() -> u32) -> Result<()> {
    let reached = wait_for_count(limit, wanted, count);
    ensure!(
        reached == wanted,
        "{reached} of {wanted} {what} within {limit:?}"
    );
    Ok(())
}

/// Times of which there is at least one.
pub struct Samples(Vec<Duration>);

impl Samples {
    pub fn of(mut times: Vec<Duration>) -> Result<Self> {
        ensure!(!times.is_empty(), "nothing could be timed");
        times.sort();
        Ok(Self(times))
    }

    pub fn percentile(&self, percent: usize) -> Duration {
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }
}

impl Display for Samples {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [median, most, worst] = [50, 90, 100].map(|percent| self.percentile(percent));
        write!(
            out,
            "{} samples: median {median:.2?}, 90% within {most:.2?}, worst {worst:.2?}",
            self.0.len()
        )
    }
}
