//! What srun does when it gets a signal itself.
//!
//! One Ctrl-C shows the tasks' states, and a second soon after it cancels the step, as TERM, HUP
//! and QUIT do at once. After that, any of the four kills the tasks, and srun waits for nothing
//! more. Other signals are forwarded.

use std::time::{Duration, Instant};

use slalom_model::Signal;

use super::{Action, Stage, StepTracker};
use crate::srun::options::OnInterrupt;

/// Two signals this close together count as a pair.
const REPEAT_WINDOW: Duration = Duration::from_secs(1);

impl StepTracker {
    pub fn on_signal(&mut self, signal: Signal, now: Instant) {
        let is_interrupt = signal == Signal::INT;
        let is_termination = matches!(signal.0, libc::SIGTERM | libc::SIGHUP);
        if !is_interrupt && !is_termination && signal.0 != libc::SIGQUIT {
            self.actions.push(Action::Signal(signal));
        } else if let Some(cancelled_at) = self.cancelled_at {
            // A wrapper such as `timeout` passes on a TERM that srun has just had directly.
            let is_duplicate = is_termination && now - cancelled_at <= REPEAT_WINDOW;
            if !is_duplicate {
                self.force_end();
            }
        } else if is_interrupt {
            self.on_interrupt(now);
        } else {
            self.cancel(Action::CancelStep, now);
        }
    }

    fn on_interrupt(&mut self, now: Instant) {
        let is_second = self
            .interrupted_at
            .is_some_and(|first| now - first <= REPEAT_WINDOW);
        self.interrupted_at = Some(now);
        if !is_second && self.rules.on_interrupt == OnInterrupt::ShowTasks {
            let line = "interrupt (one more within 1 sec to abort)";
            self.actions.push(Action::SayNow(line.into()));
            let lines = self.task_states();
            self.actions.extend(lines.into_iter().map(Action::SayNow));
            return;
        }
        let line = format!("sending Ctrl-C to StepId={}", self.step);
        self.actions.push(Action::SayNow(line));
        self.actions.push(Action::Signal(Signal::INT));
        if is_second || self.rules.on_interrupt == OnInterrupt::EndStep {
            self.cancel(Action::Cancel, now);
        }
    }

    fn cancel(&mut self, action: Action, now: Instant) {
        self.cancelled_at = Some(now);
        self.terminate();
        self.actions.push(action);
    }

    fn force_end(&mut self) {
        self.stage = Stage::Forced;
        self.actions
            .push(Action::SayNow("forcing job termination".into()));
        self.actions.push(Action::Signal(Signal::KILL));
    }
}
