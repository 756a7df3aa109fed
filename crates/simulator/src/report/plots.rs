//! The lines and axis labels of the report's plots. Positions are shares of an axis, from 0 to 1.

use std::ops::Range;

use crate::Replay;
use crate::measures::rough_duration;

/// How many points a line has.
pub(super) const POINTS: usize = 160;
/// Where each axis is labelled.
pub(super) const TICKS: [f64; 5] = [0.0, 0.25, 0.5, 0.75, 1.0];

const DAY_SECONDS: f64 = 86_400.0;
/// The axis of waits reaches at least this far.
const SHORTEST_WAIT_AXIS_SECONDS: i64 = 10;

pub(super) struct Plot {
    pub title: &'static str,
    /// For each replay, the heights of its points, which are evenly spaced from left to right.
    pub lines: Vec<Vec<f64>>,
    pub x_labels: [String; TICKS.len()],
    pub y_labels: [String; TICKS.len()],
}

pub(super) fn cpus_in_use(replays: &[&Replay]) -> Plot {
    let axis = TimeAxis::covering(replays);
    let mut lines = Vec::new();
    for replay in replays {
        let mut line = vec![0.0; POINTS];
        for job in &replay.completed {
            let share_of_cluster = f64::from(job.cpus) / replay.cpus as f64;
            axis.add(&mut line, job.started()..job.ended(), share_of_cluster);
        }
        lines.push(line);
    }
    Plot {
        title: "CPUs in use",
        lines,
        x_labels: axis.labels(),
        y_labels: TICKS.map(percent),
    }
}

pub(super) fn jobs_waiting(replays: &[&Replay]) -> Plot {
    let axis = TimeAxis::covering(replays);
    let mut lines = Vec::new();
    for replay in replays {
        let mut line = vec![0.0; POINTS];
        for job in &replay.completed {
            axis.add(&mut line, job.submitted..job.started(), 1.0);
        }
        lines.push(line);
    }
    // The top of the axis is rounded up so that every label is a whole number.
    let steps = (TICKS.len() - 1) as f64;
    let most_waiting = lines.iter().flatten().copied().fold(1.0, f64::max);
    let top = (most_waiting / steps).ceil() * steps;
    for value in lines.iter_mut().flatten() {
        *value /= top;
    }
    Plot {
        title: "Jobs waiting",
        lines,
        x_labels: axis.labels(),
        y_labels: TICKS.map(|share| format!("{:.0}", share * top)),
    }
}

/// The cumulative distribution of waits, on a logarithmic axis from one second to the longest.
pub(super) fn wait_distribution(replays: &[&Replay]) -> Plot {
    let longest_waits = replays
        .iter()
        .map(|replay| replay.measures().max_wait_seconds);
    let longest = longest_waits.fold(SHORTEST_WAIT_AXIS_SECONDS, i64::max) as f64;
    let seconds_at = |share: f64| longest.powf(share);
    let mut lines = Vec::new();
    for replay in replays {
        let mut waits: Vec<i64> = replay
            .completed
            .iter()
            .map(|job| job.wait_seconds)
            .collect();
        waits.sort_unstable();
        let mut line = Vec::new();
        for point in 0..POINTS {
            let seconds = seconds_at(point as f64 / (POINTS - 1) as f64);
            let started = waits.partition_point(|wait| *wait as f64 <= seconds);
            line.push(started as f64 / waits.len().max(1) as f64);
        }
        lines.push(line);
    }
    Plot {
        title: "Jobs that started within a given wait",
        lines,
        x_labels: TICKS.map(|share| rough_duration(seconds_at(share))),
        y_labels: TICKS.map(percent),
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// An axis of time, divided into one period for each point of a line.
struct TimeAxis {
    start: i64,
    seconds: f64,
}

impl TimeAxis {
    fn covering(replays: &[&Replay]) -> Self {
        let start = replays
            .iter()
            .map(|replay| replay.period().start)
            .min()
            .unwrap_or(0);
        let end = replays
            .iter()
            .map(|replay| replay.period().end)
            .max()
            .unwrap_or(0);
        Self {
            start,
            seconds: (end - start).max(1) as f64,
        }
    }

    /// Adds `amount` to a quantity for the time `during`. Each point of the line is that quantity's
    /// mean over its period, so a period that is partly covered gets a part of the amount.
    fn add(&self, line: &mut [f64], during: Range<i64>, amount: f64) {
        let in_periods = |at: i64| (at - self.start) as f64 / self.seconds * POINTS as f64;
        let (from, until) = (in_periods(during.start), in_periods(during.end));
        let up_to_last = line.iter_mut().enumerate().take(until.ceil() as usize);
        for (period, mean) in up_to_last.skip(from as usize) {
            let covered = until.min(period as f64 + 1.0) - from.max(period as f64);
            *mean += amount * covered;
        }
    }

    fn labels(&self) -> [String; TICKS.len()] {
        let is_in_days = self.seconds > (TICKS.len() - 1) as f64 * DAY_SECONDS;
        TICKS.map(|share| {
            let seconds = share * self.seconds;
            if is_in_days {
                format!("day {:.0}", seconds / DAY_SECONDS)
            } else {
                rough_duration(seconds)
            }
        })
    }
}
