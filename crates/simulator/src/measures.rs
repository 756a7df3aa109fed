//! A replay in a few numbers.

use crate::{Replay, Served};

/// In bounded slowdown a shorter run counts as this long, or jobs that fail at once would be all that mattered.
const SHORTEST_SECONDS: i64 = 10;

/// Of [`Measures::cells`].
pub const TITLES: [&str; 5] = [
    "jobs",
    "mean bounded slowdown",
    "mean wait",
    "longest wait",
    "utilisation",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measures {
    pub jobs: usize,
    pub mean_bounded_slowdown: f64,
    pub mean_wait_seconds: f64,
    pub max_wait_seconds: i64,
    /// The share of all CPU time, from the first submission to the last end, that went to jobs which completed.
    pub utilization: f64,
}

impl Served {
    pub fn started(&self) -> i64 {
        self.submitted + self.wait_seconds
    }

    pub fn ended(&self) -> i64 {
        self.started() + self.run_seconds
    }
}

impl Replay {
    /// The first submission and the last end.
    pub(crate) fn span(&self) -> (i64, i64) {
        let first = self
            .served
            .iter()
            .map(|job| job.submitted)
            .min()
            .unwrap_or(0);
        (
            first,
            self.served
                .iter()
                .map(Served::ended)
                .max()
                .unwrap_or(0)
                .max(first + 1),
        )
    }

    pub fn measures(&self) -> Measures {
        let sum = |of: fn(&Served) -> f64| self.served.iter().map(of).sum::<f64>();
        let (count, (first, last)) = (self.served.len().max(1) as f64, self.span());
        let slowdown = |job: &Served| {
            ((job.wait_seconds + job.run_seconds) as f64
                / job.run_seconds.max(SHORTEST_SECONDS) as f64)
                .max(1.0)
        };
        Measures {
            jobs: self.served.len(),
            mean_bounded_slowdown: sum(slowdown) / count,
            mean_wait_seconds: sum(|job| job.wait_seconds as f64) / count,
            max_wait_seconds: self
                .served
                .iter()
                .map(|job| job.wait_seconds)
                .max()
                .unwrap_or(0),
            utilization: sum(|job| job.run_seconds as f64 * f64::from(job.cpus))
                / ((last - first) as f64 * self.cpus.max(1) as f64),
        }
    }
}

impl Measures {
    pub fn cells(&self) -> [String; 5] {
        [
            self.jobs.to_string(),
            format!("{:.2}", self.mean_bounded_slowdown),
            rough_duration(self.mean_wait_seconds),
            rough_duration(self.max_wait_seconds as f64),
            format!("{:.1}%", self.utilization * 100.0),
        ]
    }
}

pub(crate) fn rough_duration(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.0} s"),
        ..3600.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}
