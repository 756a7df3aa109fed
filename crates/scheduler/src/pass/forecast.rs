//! Publishes planned starts, for `squeue --start` and `slalom why`.
//!
//! A forecast is a pass that goes on to make every plan. It follows a change at once, unless there has just been one:
//! the pause after each grows with its cost, so that forecasts take a small share of the scheduler's time.

use std::sync::Arc;

use slalom_model::{PlannedStart, Timestamp, hostlist};

use super::backfill::Ahead;
use crate::Scheduler;
use crate::timers::Timer;

/// How many nodes a forecast may look at in search of earlier plans.
const EFFORT: isize = 50_000;
/// Looking at this many takes some 3 µs, so fewer than one start in a hundred waits for a forecast.
const EFFORT_PER_MILLISECOND_OF_PAUSE: usize = 6;
const LEAST_PAUSE_MILLISECONDS: usize = 20;

#[derive(Default)]
pub(crate) struct Forecaster {
    /// Something has changed since the last one.
    pub is_stale: bool,
    pub is_off: bool,
    next_at: Timestamp,
}

impl Scheduler {
    /// For a driver that shows planned starts to nobody.
    pub fn make_no_forecasts(&mut self) {
        self.forecaster.is_off = true;
    }

    pub(super) fn forecast_is_due(&self) -> bool {
        let forecaster = &self.forecaster;
        !forecaster.is_off
            && (forecaster.is_stale || self.needs_pass)
            && forecaster.next_at <= self.now
    }

    pub(super) fn put_off_forecast(&mut self, has_passed: bool) {
        let forecaster = &mut self.forecaster;
        forecaster.is_stale |= has_passed;
        if forecaster.is_stale && !forecaster.is_off {
            self.index
                .timers
                .insert((forecaster.next_at, Timer::Forecast));
        }
    }

    pub(super) fn forecast(&mut self, mut ahead: Ahead) {
        ahead.effort = EFFORT;
        while ahead.plan_next(self, None) {}
        self.count_plans(&ahead);
        if !self.index.queue.lines.is_empty() {
            let spent = EFFORT.abs_diff(ahead.effort)
                + 4 * ahead.plans.len()
                + self.index.queue.lines.len();
            let pause = (spent / EFFORT_PER_MILLISECOND_OF_PAUSE).max(LEAST_PAUSE_MILLISECONDS);
            self.forecaster.next_at = Timestamp(self.now.0 + pause as i64);
        }
        let planned = ahead.plans.into_iter().map(|(id, plan)| {
            let nodes = plan
                .room
                .allocations
                .iter()
                .take(1)
                .flat_map(|own| &own.nodes);
            (
                id,
                PlannedStart {
                    at: plan.start(),
                    nodes: Some(hostlist::fold(nodes.map(|share| &share.node))),
                },
            )
        });
        self.view.forecast = Arc::new(planned.collect());
        self.forecaster.is_stale = false;
    }
}
