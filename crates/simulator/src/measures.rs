//! Sums a replay up in the numbers by which scheduling policies are usually compared.

use crate::{CompletedJob, Replay};

/// In bounded slowdown, a shorter run counts as this long. Otherwise jobs that fail at once would
/// outweigh all others.
const SHORTEST_RUN_SECONDS: i64 = 10;

/// The titles of [`Measures::cells`].
pub const TITLES: [&str; 5] = [
    "jobs",
    "mean bounded slowdown",
    "mean wait",
    "longest wait",
    "utilisation",
];

/// Only jobs that completed are counted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measures {
    pub jobs: usize,
    /// A job's slowdown is its wait and run time together, divided by its run time.
    pub mean_bounded_slowdown: f64,
    pub mean_wait_seconds: f64,
    pub max_wait_seconds: i64,
    /// The share of all CPU time that went to the jobs, from the first submission to the last end.
    pub utilization: f64,
}

impl CompletedJob {
    fn bounded_slowdown(&self) -> f64 {
        let total_seconds = self.wait_seconds + self.run_seconds;
        let slowdown = total_seconds as f64 / self.run_seconds.max(SHORTEST_RUN_SECONDS) as f64;
        slowdown.max(1.0)
    }
}

impl Replay {
    /// The time from the first submission to the last end. It is at least a second long.
    pub(crate) fn period(&self) -> std::ops::Range<i64> {
        let submissions = self.completed.iter().map(|job| job.submitted);
        let ends = self.completed.iter().map(CompletedJob::ended);
        let start = submissions.min().unwrap_or(0);
        start..ends.max().unwrap_or(0).max(start + 1)
    }

    pub fn measures(&self) -> Measures {
        let mut total_slowdown = 0.0;
        let mut total_wait_seconds = 0.0;
        let mut max_wait_seconds = 0;
        let mut used_cpu_seconds = 0.0;
        for job in &self.completed {
            total_slowdown += job.bounded_slowdown();
            total_wait_seconds += job.wait_seconds as f64;
            max_wait_seconds = max_wait_seconds.max(job.wait_seconds);
            used_cpu_seconds += job.run_seconds as f64 * f64::from(job.cpus);
        }
        let jobs = self.completed.len();
        let period = self.period();
        let all_cpu_seconds = (period.end - period.start) as f64 * self.cpus.max(1) as f64;
        Measures {
            jobs,
            mean_bounded_slowdown: total_slowdown / jobs.max(1) as f64,
            mean_wait_seconds: total_wait_seconds / jobs.max(1) as f64,
            max_wait_seconds,
            utilization: used_cpu_seconds / all_cpu_seconds,
        }
    }
}

impl Measures {
    /// The measures as a row of a table, under [`TITLES`].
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

/// `90 s`, `45 min` or `2.5 h`.
pub(crate) fn rough_duration(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.0} s"),
        ..3600.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}
