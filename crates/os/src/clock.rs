//! The time of day, and when this host booted.

use std::fs;

use slalom_model::Timestamp;

pub fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_millisecond())
}

/// The epoch if /proc does not say.
pub fn booted_at() -> Timestamp {
    let statistics = fs::read_to_string("/proc/stat").unwrap_or_default();
    let seconds = statistics
        .lines()
        .find_map(|line| line.strip_prefix("btime ")?.trim().parse().ok());
    Timestamp::from_seconds(seconds.unwrap_or(0))
}
