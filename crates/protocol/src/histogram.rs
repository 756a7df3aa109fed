//! Counts durations in fixed buckets, so that recording one allocates nothing.

use std::fmt;
use std::time::Duration;

use minicbor::{Decode, Encode};

/// The longest duration in each bucket. One more takes the rest.
pub const BOUNDS_MICROSECONDS: [u64; 13] = [
    25, 100, 250, 1000, 2500, 10_000, 25_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    10_000_000,
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Histogram {
    #[n(0)]
    pub buckets: [u64; BOUNDS_MICROSECONDS.len() + 1],
    #[n(1)]
    pub total_microseconds: u64,
    #[n(2)]
    pub longest_microseconds: u64,
}

pub fn microseconds(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

impl Histogram {
    pub fn record(&mut self, duration: Duration) {
        let taken = microseconds(duration);
        self.buckets[BOUNDS_MICROSECONDS.partition_point(|bound| *bound < taken)] += 1;
        self.total_microseconds = self.total_microseconds.saturating_add(taken);
        self.longest_microseconds = self.longest_microseconds.max(taken);
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    pub fn mean_microseconds(&self) -> u64 {
        self.total_microseconds
            .checked_div(self.count())
            .unwrap_or(0)
    }
}

/// `count:12 mean:40µs max:1.2ms (<=100µs:11 <=2.5ms:1)`.
impl fmt::Display for Histogram {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let time = Duration::from_micros;
        let mean = time(self.mean_microseconds());
        let longest = time(self.longest_microseconds);
        write!(out, "count:{} mean:{mean:?} max:{longest:?}", self.count())?;
        let mut used = Vec::new();
        for (index, &count) in self.buckets.iter().enumerate() {
            if count == 0 {
                continue;
            }
            used.push(match BOUNDS_MICROSECONDS.get(index) {
                Some(bound) => format!("<={:?}:{count}", time(*bound)),
                None => format!(">{:?}:{count}", time(BOUNDS_MICROSECONDS[index - 1])),
            });
        }
        if !used.is_empty() {
            write!(out, " ({})", used.join(" "))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_own_bucket() {
        let mut histogram = Histogram::default();
        for taken in [100, 101, 11_999_799] {
            histogram.record(Duration::from_micros(taken));
        }
        assert_eq!(
            histogram.to_string(),
            "count:3 mean:4s max:11.999799s (<=100µs:1 <=250µs:1 >10s:1)"
        );
    }
}
