//! Publishes planned starts, for `squeue --start` and `slalom why`.
//!
//! A *forecast* is a pass that goes on to make every plan. It follows a change at once, unless
//! there has just been one: the pause after each grows with its cost, so that forecasts take a
//! small share of the scheduler's time.

use std::collections::BTreeMap;
use std::sync::Arc;

use slalom_model::{PlannedStart, Timestamp, hostlist};

use crate::Scheduler;
use crate::planning::Planner;
use crate::timers::Timer;

/// A forecast's cost is counted in nodes looked at. A line counts as one, and a plan as this many.
const COST_OF_A_PLAN: usize = 4;
/// That much takes some 3 µs, so fewer than one start in a hundred waits for a forecast.
const COST_PER_MS_OF_PAUSE: usize = 6;
const LEAST_PAUSE_MS: usize = 20;

/// When the next forecast is to be made.
#[derive(Default)]
pub(super) struct Forecaster {
    is_off: bool,
    /// Something has changed since the last one.
    is_outdated: bool,
    not_before: Timestamp,
}

impl Forecaster {
    pub fn note_change(&mut self) {
        self.is_outdated = true;
    }

    pub fn is_on(&self) -> bool {
        !self.is_off
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.next_at().is_some_and(|at| at <= now)
    }

    fn next_at(&self) -> Option<Timestamp> {
        (self.is_on() && self.is_outdated).then_some(self.not_before)
    }
}

impl Scheduler {
    /// For a driver that shows planned starts to nobody.
    pub fn make_no_forecasts(&mut self) {
        self.passes.forecaster.is_off = true;
    }

    /// Has the driver come back when a forecast that is wanted may be made.
    pub(super) fn wake_for_forecast(&mut self) {
        if let Some(at) = self.passes.forecaster.next_at() {
            self.index.timers.insert((at, Timer::Forecast));
        }
    }

    /// After a pass over the whole queue.
    pub(super) fn publish_forecast(&mut self, planner: &mut Planner) {
        let all = planner.plan_all(&self.cluster(), &self.index.queue);
        let mut planned_starts = BTreeMap::new();
        for (job, plan) in all.plans {
            let shares = &plan.footprint.allocations[0].nodes;
            let start = PlannedStart {
                at: plan.start(),
                nodes: Some(hostlist::fold(shares.iter().map(|share| &share.node))),
            };
            planned_starts.insert(*job, start);
        }
        self.records.forecast = Arc::new(planned_starts);

        let lines = self.index.queue.line_count();
        let forecaster = &mut self.passes.forecaster;
        forecaster.is_outdated = false;
        if lines > 0 {
            let cost = all.nodes_looked_at + COST_OF_A_PLAN * all.plans.len() + lines;
            let pause_ms = (cost / COST_PER_MS_OF_PAUSE).max(LEAST_PAUSE_MS);
            forecaster.not_before = Timestamp(self.now.0 + pause_ms as i64);
        }
        self.count_plans(planner);
    }
}
