//! What happens when time passes. There is no tick: the driver sleeps until
//! [`Scheduler::next_wake`].

use slalom_model::{Ending, JobId, NodeId, Step, StepKey, Timestamp};

use crate::Scheduler;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// See `jobs/deadlines.rs`.
    Job(JobId),
    /// The step reaches its time limit.
    Step(StepKey),
    /// The node has been silent for SlurmdTimeout.
    Silence(NodeId),
    /// The node's ResumeAfter is over, unless that has been withdrawn.
    Resume(NodeId),
    /// It only wakes the driver, whose conclusion makes the forecast.
    Forecast,
    /// A reservation begins, ends or has been idle for too long.
    Calendar,
    /// A job may start without anything else having changed.
    Pass,
    /// It only wakes the driver, whose conclusion reviews the triggers.
    Trigger,
    /// Priorities and budgets are due to be looked at.
    AccountingPeriod,
}

impl Timer {
    /// When the step reaches its time limit. `None` while its clock is stopped.
    pub fn of_step(step: &Step) -> Option<(Timestamp, Self)> {
        if step.suspended_since.is_some() || step.ending.is_some() {
            return None;
        }
        let limit_seconds = step.spec.as_ref()?.time_limit?.seconds()?;
        let at = step
            .started_at
            .plus_seconds(limit_seconds + step.suspended_seconds);
        Some((at, Self::Step(step.key)))
    }
}

impl Scheduler {
    /// Begins a batch: moves the clock on, and does all that has come due. The clock never goes
    /// back, whatever the host's does.
    pub fn advance(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
        self.float_reservations();
        while let Some(&(at, timer)) = self.index.timers.first()
            && at <= self.now
        {
            self.index.timers.pop_first();
            match timer {
                Timer::Job(id) => self.wake_job(id),
                Timer::Step(key) => self.end_step(key, &Ending::TimedOut),
                Timer::Silence(id) => self.give_up_on_silent(id),
                Timer::Resume(id) => self.resume_if_due(id),
                Timer::Calendar => self.advance_reservations(),
                Timer::Pass => self.needs_pass = true,
                Timer::AccountingPeriod => self.run_accounting_period(),
                Timer::Trigger | Timer::Forecast => {}
            }
        }
    }

    /// When something will next be due, if no event comes before.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let next_timer = self.index.timers.first().map(|(at, _)| *at);
        let times = [next_timer, self.dependencies.next_wake()];
        times.into_iter().flatten().min()
    }
}
