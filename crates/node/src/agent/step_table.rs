//! The agent's decisions, with no I/O: which controller it obeys, what each order means for a step,
//! and what it reports. The fault simulation runs this same code.

use std::collections::BTreeMap;

use slalom_model::{ExitStatus, Order, Signal, StepEnd, StepKey, Timestamp, Usage};

/// The newest epoch of any controller that the agent has obeyed.
#[derive(Default)]
pub struct NewestEpoch(u64);

impl NewestEpoch {
    /// Accepts a controller of this epoch, or fails with the newer epoch that rules it out.
    pub fn admit(&mut self, epoch: u64) -> Result<(), u64> {
        self.0 = self.0.max(epoch);
        if epoch == self.0 { Ok(()) } else { Err(self.0) }
    }
}

enum Entry<Handle> {
    Running(Handle),
    Ended(Box<StepEnd>),
}

/// The steps that run, each with a handle on it, and those whose end the controller has yet to
/// commit.
pub struct StepTable<Handle>(BTreeMap<StepKey, Entry<Handle>>);

/// What the agent must do about an order.
pub enum Action<'a, Handle> {
    Start,
    /// Send the order to the step's supervisor.
    PassOn(&'a Handle),
    /// Tell the controller that the step has ended.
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
        self.0.insert(step, Entry::Running(handle));
    }

    pub fn note_ended(&mut self, step: StepKey, end: StepEnd) {
        self.0.insert(step, Entry::Ended(Box::new(end)));
    }

    pub fn handle(&self, step: StepKey) -> Option<&Handle> {
        match self.0.get(&step)? {
            Entry::Running(handle) => Some(handle),
            Entry::Ended(_) => None,
        }
    }

    /// The running steps, and the ended ones.
    pub fn report(&self) -> (Vec<StepKey>, Vec<(StepKey, StepEnd)>) {
        let mut running = Vec::new();
        let mut ended = Vec::new();
        for (step, entry) in &self.0 {
            match entry {
                Entry::Running(_) => running.push(*step),
                Entry::Ended(end) => ended.push((*step, (**end).clone())),
            }
        }
        (running, ended)
    }

    /// The step that the order is for, and what to do. `None` if nothing is to be done, as for a
    /// launch that is sent twice.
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
            Order::Forget(step) if matches!(self.0.get(&step), Some(Entry::Ended(_))) => {
                self.0.remove(&step);
                return Some((step, Action::DeleteRecord));
            }
            Order::Forget(_) | Order::Reboot | Order::CheckHealth | Order::ScanGpus => {
                return None;
            }
        };
        let action = match (order, self.0.get(&step)) {
            (Order::Launch(_), None) => Action::Start,
            (Order::Launch(_), Some(Entry::Running(_))) => return None,
            (_, Some(Entry::Running(handle))) => Action::PassOn(handle),
            (Order::Launch(_) | Order::End { .. }, Some(Entry::Ended(end))) => {
                Action::Report(end.clone())
            }
            // The step never came here, but the controller keeps its resources until it hears of an
            // end.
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
        Some((step, action))
    }
}
