//! CPU-seconds by the hour, in memory that grows with the hours and not with what is added.

use std::collections::BTreeMap;

use slalom_model::Period;

const HOUR_SECONDS: i64 = 3600;

/// For each hour, the CPU-seconds that were free and those that waiting jobs wanted.
pub(super) struct Hours {
    /// When hour 0 begins, in seconds.
    origin: i64,
    /// Only the hours in which a count changes.
    changes: BTreeMap<i64, Change>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Cpus {
    pub free: i128,
    pub wanted: i128,
}

#[derive(Default)]
struct Change {
    /// CPU-seconds in this hour alone.
    own: Cpus,
    /// CPUs in every later hour.
    lasting: Cpus,
}

impl Cpus {
    fn add(&mut self, other: Self, times: i64) {
        self.free += other.free * i128::from(times);
        self.wanted += other.wanted * i128::from(times);
    }
}

/// The CPU-seconds that jobs waited for.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Waiting {
    /// As many as were free in the same hour.
    pub planned: u64,
    /// The others.
    pub overcommitted: u64,
}

impl Waiting {
    fn add(&mut self, in_one_hour: Cpus, hours: i64) {
        let planned = in_one_hour.wanted.min(in_one_hour.free.max(0));
        let total = |seconds: i128| u64::try_from(seconds * i128::from(hours)).unwrap_or(u64::MAX);
        self.planned = self.planned.saturating_add(total(planned));
        let overcommitted = total(in_one_hour.wanted - planned);
        self.overcommitted = self.overcommitted.saturating_add(overcommitted);
    }
}

impl Hours {
    pub fn of(period: Period) -> Self {
        Self {
            origin: period.start.seconds(),
            changes: BTreeMap::new(),
        }
    }

    /// Counts the CPUs for a part of the period.
    pub fn add(&mut self, cpus: Cpus, part: Period) {
        if part.seconds() > 0 {
            self.change_at(part.start.seconds(), cpus, 1);
            self.change_at(part.end.seconds(), cpus, -1);
        }
    }

    fn change_at(&mut self, second: i64, cpus: Cpus, sign: i64) {
        let elapsed = second - self.origin;
        let seconds_left = HOUR_SECONDS - elapsed.rem_euclid(HOUR_SECONDS);
        let change = self.changes.entry(elapsed.div_euclid(HOUR_SECONDS));
        let change = change.or_default();
        change.own.add(cpus, sign * seconds_left);
        change.lasting.add(cpus, sign);
    }

    pub fn waiting(&self) -> Waiting {
        let mut waiting = Waiting::default();
        let mut steady = Cpus::default();
        let mut next_hour = 0;
        for (hour, change) in &self.changes {
            let mut in_one_hour = Cpus::default();
            in_one_hour.add(steady, HOUR_SECONDS);
            waiting.add(in_one_hour, hour - next_hour);
            in_one_hour.add(change.own, 1);
            waiting.add(in_one_hour, 1);
            steady.add(change.lasting, 1);
            next_hour = hour + 1;
        }
        waiting
    }
}
