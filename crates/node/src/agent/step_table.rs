//! What an agent decides, with no I/O: whom it obeys, what each order means for a step, and what it reports.

use std::collections::BTreeMap;

use slalom_model::{ExitStatus, Order, Signal, StepEnd, StepKey, Timestamp, Usage};

/// The newest epoch that the agent has obeyed.
#[derive(Default)]
pub struct NewestEpoch(u64);

impl NewestEpoch {
    /// Fails with the newer epoch that rules this one out.
    pub fn admit(&mut self, epoch: u64) -> Result<(), u64> {
        self.0 = self.0.max(epoch);
        if epoch == self.0 { Ok(()) } else { Err(self.0) }
    }
}

enum Known<Handle> {
    Running(Handle),
    Ended(Box<StepEnd>),
}

/// The steps that run, each with a handle on it, and those whose end the controller has yet to commit.
pub struct StepTable<Handle>(BTreeMap<StepKey, Known<Handle>>);

/// What an order comes to.
pub enum Action<'a, Handle> {
    Start,
    PassOn(&'a Handle),
    Report(Box<StepEnd>),
    DeleteRecord,
}

impl<Handle> Default for StepTable<Handle> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Handle> StepTable<Handle> {
    pub fn note_running(&mut self, step: StepKey, handle: Handle) {
        self.0.insert(step, Known::Running(handle));
    }

    pub fn note_ended(&mut self, step: StepKey, end: StepEnd) {
        self.0.insert(step, Known::Ended(Box::new(end)));
    }

    pub fn handle(&self, step: StepKey) -> Option<&Handle> {
        match self.0.get(&step)? {
            Known::Running(handle) => Some(handle),
            Known::Ended(_) => None,
        }
    }

    pub fn report(&self) -> (Vec<StepKey>, Vec<(StepKey, StepEnd)>) {
        let (mut running, mut ended) = (Vec::new(), Vec::new());
        for (step, known) in &self.0 {
            match known {
                Known::Running(_) => running.push(*step),
                Known::Ended(end) => ended.push((*step, (**end).clone())),
            }
        }
        (running, ended)
    }

    pub fn consider(
        &mut self,
        order: &Order,
        now: Timestamp,
    ) -> Option<(StepKey, Action<'_, Handle>)> {
        let step = match *order {
            Order::Launch(step) | Order::Signal { step, .. } | Order::End { step, .. } => step,
            Order::Suspend { step, .. }
            | Order::Notify { step, .. }
            | Order::Attach { step, .. } => step,
            Order::Forget(step) if matches!(self.0.get(&step), Some(Known::Ended(_))) => {
                self.0.remove(&step);
                return Some((step, Action::DeleteRecord));
            }
            Order::Forget(_) | Order::Reboot | Order::CheckHealth | Order::SurveyGpus => {
                return None;
            }
        };
        let duty = match (order, self.0.get(&step)) {
            (Order::Launch(_), None) => Action::Start,
            (Order::Launch(_), Some(Known::Running(_))) => return None,
            (_, Some(Known::Running(handle))) => Action::PassOn(handle),
            (Order::Launch(_) | Order::End { .. }, Some(Known::Ended(end))) => {
                Action::Report(end.clone())
            }
            // The controller keeps the resources until it hears of an end.
            (Order::End { .. }, None) => {
                let exit = ExitStatus::signal(Signal::KILL.0 as u8);
                Action::Report(Box::new(StepEnd {
                    exit,
                    at: now,
                    usage: Usage::default(),
                    trouble: None,
                }))
            }
            _ => return None,
        };
        Some((step, duty))
    }
}
