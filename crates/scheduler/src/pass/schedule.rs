//! Which passes a batch needs.
//!
//! Whatever may let a waiting job start asks for a pass over the whole queue, by setting
//! `needs_pass`. The exception is a job that opens a new line, as a submission does. It frees
//! nothing, so in a long queue only that line is looked at, and a submission costs the same however
//! many jobs wait. The lines that it ranks ahead of learn of it from the next forecast.

use std::collections::BTreeSet;
use std::mem::take;

use slalom_model::{Job, Shared, Timestamp};

use super::forecast::Forecaster;
use super::{FEW_LINES, Pass, Scope};
use crate::Scheduler;
use crate::cluster::Revisions;
use crate::planning::Planner;
use crate::queue::{Position, Shape};
use crate::timers::Timer;

/// The most passes in one batch. The rest wait for a later batch, so requests are answered whatever
/// the queue holds. Only a long chain of jobs that each wait for the start of another comes near
/// it.
const PASSES_LIMIT: u32 = 100;
/// How long the rest wait.
const PAUSE_MS: i64 = 50;

/// What passes keep from one batch to the next.
#[derive(Default)]
pub(crate) struct Passes {
    planner: Planner,
    pub(super) forecaster: Forecaster,
    /// The lines that have been opened since the last pass.
    new_lines: BTreeSet<Shape>,
    /// As of the last pass over the whole queue, from which the planner knows who waits.
    last_full_pass: Option<Revisions>,
}

impl Scheduler {
    /// Adds a job that waits only for resources to the queue.
    pub(crate) fn enqueue(&mut self, job: &Shared<Job>) {
        let shape = Shape::of(job);
        match self.index.queue.insert(&self.policy, shape, job) {
            Position::Alone => _ = self.passes.new_lines.insert(shape),
            Position::First => self.needs_pass = true,
            // Preemption clears resources for several jobs of a line at once.
            Position::Behind => self.needs_pass |= self.records.preemption_claims.has(shape),
        }
        self.passes.forecaster.note_change();
    }

    /// Takes a job out of the queue.
    pub(crate) fn dequeue(&mut self, job: &Job) {
        let shape = Shape::of(job);
        match self.index.queue.remove(&self.policy, shape, job) {
            Some(Position::Alone) => {
                self.records.blocked.remove(&shape);
                self.needs_pass = true;
            }
            Some(Position::First) => self.needs_pass = true,
            Some(Position::Behind) | None => {}
        }
        self.passes.forecaster.note_change();
    }

    /// Runs the passes that the batch needs, and a forecast if one is due.
    pub(crate) fn schedule(&mut self) {
        let Some(scope) = self.first_scope() else {
            self.wake_for_forecast();
            return;
        };
        let is_forecast = matches!(scope, Scope::Forecast);
        // The planner changes itself while it reads the rest of the scheduler.
        let mut planner = take(&mut self.passes.planner);
        planner.begin_batch();
        self.run_passes(&mut planner, scope);
        if is_forecast {
            self.publish_forecast(&mut planner);
        } else {
            self.passes.forecaster.note_change();
            self.wake_for_forecast();
        }
        self.passes.planner = planner;
    }

    /// What the batch's first pass must look at. `None` if it needs no pass.
    fn first_scope(&mut self) -> Option<Scope> {
        let needs_full_pass = take(&mut self.needs_pass);
        let new_lines = take(&mut self.passes.new_lines);
        let forecaster = &mut self.passes.forecaster;
        if needs_full_pass {
            forecaster.note_change();
        }
        if forecaster.is_due(self.now) {
            return Some(Scope::Forecast);
        }
        if needs_full_pass {
            return Some(Scope::WholeQueue);
        }
        if new_lines.is_empty() {
            return None;
        }
        let may_look_at_arrivals_alone = forecaster.is_on()
            && self.index.queue.line_count() > FEW_LINES
            && self.passes.last_full_pass == Some(self.cluster().revisions());
        if may_look_at_arrivals_alone {
            Some(Scope::Arrivals(new_lines.into_iter().collect()))
        } else {
            Some(Scope::WholeQueue)
        }
    }

    /// Passes until one changes nothing that could let another job start.
    fn run_passes(&mut self, planner: &mut Planner, mut scope: Scope) {
        for number in 1..=PASSES_LIMIT {
            let started_before = self.batch.activity.started.len();
            let mut needs_another = Pass::run(self, planner, &scope);
            self.take_pass_requests();
            self.count_plans(planner);
            if matches!(scope, Scope::Arrivals(_)) {
                scope = Scope::WholeQueue;
            } else {
                self.passes.last_full_pass = Some(self.cluster().revisions());
            }

            // Suspended victims resume last, so that the next urgent job takes over their CPUs
            // without waking them.
            let is_last = number == PASSES_LIMIT;
            if is_last || !needs_another {
                self.resume_displaced();
                needs_another |= self.take_pass_requests();
            }
            if !needs_another {
                return;
            }
            if is_last {
                let activity = &mut self.batch.activity;
                activity.is_spinning = activity.started.len() == started_before;
                self.passes.last_full_pass = None;
                self.ask_for_pass_at(Timestamp(self.now.0 + PAUSE_MS));
            }
        }
    }

    /// Whether anything has asked for a pass since this was last called.
    pub(super) fn take_pass_requests(&mut self) -> bool {
        let has_new_lines = !take(&mut self.passes.new_lines).is_empty();
        take(&mut self.needs_pass) || has_new_lines
    }

    /// For when a job may be able to start without anything else having changed.
    pub(super) fn ask_for_pass_at(&mut self, at: Timestamp) {
        self.index.timers.insert((at, Timer::Pass));
    }

    pub(super) fn count_plans(&mut self, planner: &Planner) {
        let activity = &mut self.batch.activity;
        activity.plans = activity.plans.max(planner.plan_count() as u64);
    }
}
