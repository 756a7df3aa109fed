//! How much will be free, as a step function of time.

use slalom_model::Timestamp;

use super::{Amounts, Window};

/// Space for this many steps is set aside for bookings.
const SPARE_STEPS: usize = 16;

/// The first step is the present. Each holds until the next, and the last for ever.
pub(super) struct Profile {
    steps: Vec<Step>,
}

#[derive(Clone)]
pub(super) struct Step {
    pub since: Timestamp,
    free: Amounts,
}

impl Profile {
    /// `free` now, and more with each of `releases`, which come in order of time. One that is
    /// overdue is expected at any moment, but is not counted on now.
    pub fn new(
        now: Timestamp,
        free: Amounts,
        releases: impl ExactSizeIterator<Item = (Timestamp, Amounts)>,
    ) -> Self {
        let mut steps = Vec::with_capacity(releases.len() + SPARE_STEPS);
        let mut last = Step { since: now, free };
        for (at, amounts) in releases {
            let at = at.max(Timestamp(now.0 + 1));
            if at > last.since {
                steps.push(last.clone());
                last.since = at;
            }
            last.free.add(&amounts);
        }
        steps.push(last);
        Self { steps }
    }

    /// The position of the step that holds at that moment.
    fn position_at(&self, at: Timestamp) -> usize {
        let begun = self.steps.partition_point(|step| step.since <= at);
        begun.saturating_sub(1)
    }

    fn free_during(&self, window: Window) -> impl Iterator<Item = &Amounts> {
        let (first, later) = self.steps[self.position_at(window.from)..].split_at(1);
        let within = later
            .iter()
            .take_while(move |step| step.since < window.until);
        first.iter().chain(within).map(|step| &step.free)
    }

    /// What is free throughout the window.
    pub fn least(&self, window: Window) -> Amounts {
        let mut least = self.steps[self.position_at(window.from)].free.clone();
        for free in self.free_during(window) {
            least.lower_to(free);
        }
        least
    }

    /// Whether `need` is free throughout the window.
    pub fn fits(&self, window: Window, need: &Amounts) -> bool {
        self.free_during(window).all(|free| free.covers(need))
    }

    /// The first moment, no sooner than `from`, after which `need` stays free for that long.
    pub fn earliest(&self, from: Timestamp, duration_ms: i64, need: &Amounts) -> Option<Timestamp> {
        let mut start = None;
        for step in &self.steps[self.position_at(from)..] {
            if start.is_some_and(|start| Window::lasting(start, duration_ms).until <= step.since) {
                break;
            }
            if !step.free.covers(need) {
                start = None;
            } else if start.is_none() {
                start = Some(from.max(step.since));
            }
        }
        start
    }

    /// The steps that begin within the window, after its first moment.
    pub fn steps_within(&self, window: Window) -> &[Step] {
        let later = &self.steps[self.position_at(window.from) + 1..];
        &later[..later.partition_point(|step| step.since < window.until)]
    }

    /// Takes the amounts out of what is free during the window.
    pub fn book(&mut self, window: Window, amounts: &Amounts) {
        for step in self.split_around(window) {
            step.free.subtract(amounts);
        }
    }

    /// Undoes [`Self::book`].
    pub fn unbook(&mut self, window: Window, amounts: &Amounts) {
        for step in self.split_around(window) {
            step.free.add(amounts);
        }
    }

    /// The steps that make up exactly the window.
    fn split_around(&mut self, window: Window) -> &mut [Step] {
        let first = self.split_at(window.from);
        let end = self.split_at(window.until);
        &mut self.steps[first..end]
    }

    /// Makes sure that a step begins at that very moment, and gives its position.
    pub fn split_at(&mut self, at: Timestamp) -> usize {
        let position = self.position_at(at);
        if self.steps[position].since >= at {
            return position;
        }
        let free = self.steps[position].free.clone();
        self.steps.insert(position + 1, Step { since: at, free });
        position + 1
    }
}
