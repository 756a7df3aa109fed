//! The clock for srun's deadlines, such as `--wait`. It stands still while the job is suspended.
//!
//! An srun outside the job is told of a suspension by the controller. One inside the job is stopped
//! with it, and would find its deadline passed before it heard why. So while a deadline is pending
//! the clock is read often, and a long gap between two readings is not counted.

use std::time::{Duration, Instant};

const READING_INTERVAL: Duration = Duration::from_millis(250);
/// The most that the time between two readings counts for.
const LONGEST_GAP: Duration = Duration::from_millis(500);

pub struct StepClock {
    reading: Instant,
    /// The real time of the last reading.
    read_at: Instant,
    is_suspended: bool,
}

impl StepClock {
    pub fn starting_at(now: Instant) -> Self {
        Self {
            reading: now,
            read_at: now,
            is_suspended: false,
        }
    }

    pub fn now(&mut self) -> Instant {
        self.read(Instant::now())
    }

    fn read(&mut self, real_time: Instant) -> Instant {
        if !self.is_suspended {
            self.reading += (real_time - self.read_at).min(LONGEST_GAP);
        }
        self.read_at = real_time;
        self.reading
    }

    pub fn set_suspended(&mut self, is_suspended: bool) {
        // Count the time up to the change by the old setting.
        self.now();
        self.is_suspended = is_suspended;
    }

    /// The real time at which to read the clock again while waiting for `deadline`. It is `None`
    /// while the clock stands still.
    pub fn next_reading(&self, deadline: Instant) -> Option<Instant> {
        if self.is_suspended {
            return None;
        }
        let time_left = deadline.saturating_duration_since(self.reading);
        Some(self.read_at + time_left.min(READING_INTERVAL))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_reached_on_time_unless_srun_was_stopped_on_the_way() {
        let start = Instant::now();
        let deadline = start + Duration::from_secs(10);
        for stopped_for in [Duration::ZERO, Duration::from_secs(3600)] {
            let mut clock = StepClock::starting_at(start);
            let mut real_time = start + stopped_for;
            while clock.read(real_time) < deadline {
                real_time = clock.next_reading(deadline).unwrap();
            }
            assert_eq!(
                real_time,
                deadline + stopped_for.saturating_sub(LONGEST_GAP)
            );
        }
    }
}
