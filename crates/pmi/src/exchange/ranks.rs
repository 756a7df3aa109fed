//! Follows each rank from MPI_Init to its task's end, and decides which ends fail the step.

use slalom_model::ExitStatus;
use slalom_protocol::step::Asker;

use super::{Exchange, Message, Urgency};
use crate::Event;

/// In characters.
const ABORT_MESSAGE_LIMIT: usize = 1000;

#[derive(Default)]
pub struct RankState {
    /// How many programs of the task have begun.
    programs: u32,
    /// Between `Begin` and `Finalize`.
    is_within_program: bool,
    pub uses_pmix: bool,
}

impl Exchange {
    /// Whether any rank here has ever used MPI.
    pub fn has_begun(&self) -> bool {
        !self.rank_states.is_empty()
    }

    pub(super) fn begin(&mut self, rank: u32, asker: Asker) {
        let state = self.rank_states.entry(rank).or_default();
        state.programs = state.programs.saturating_add(1);
        state.is_within_program = true;
        state.uses_pmix |= matches!(asker, Asker::Pmix(_));
        self.link();
        let here = &self.world.hosts[self.host].ranks;
        let mut ended_here = self
            .ended
            .keys()
            .copied()
            .filter(|ended| here.contains(*ended));
        if let Some(ended) = ended_here.find(|ended| self.waits_in_vain(rank, *ended)) {
            self.fail_awaited(ended, Urgency::Soon);
        }
    }

    pub(super) fn finalize(&mut self, rank: u32) {
        if let Some(state) = self.rank_states.get_mut(&rank) {
            state.is_within_program = false;
        }
    }

    pub(super) fn abort(&mut self, rank: u32, code: i32, message: &str) {
        // Open MPI aborts on hearing of a death, and that may reach srun before the death does.
        if let Some((dead, exit)) = self.first_death {
            self.fail_death(dead, exit, Urgency::Now);
            return;
        }
        let printable = message
            .trim()
            .chars()
            .map(|letter| if letter.is_control() { ' ' } else { letter });
        let message: String = printable.take(ABORT_MESSAGE_LIMIT).collect();
        let colon = if message.is_empty() { "" } else { ": " };
        let cause = format!(
            "{} aborted with code {code}{colon}{message}",
            self.world.describe(rank)
        );
        self.fail(cause, ExitStatus::code(code as u8), Urgency::Now);
    }

    /// Call it when the task of a rank here has ended, and all its calls have been made.
    pub fn task_ended(&mut self, rank: u32, exit: ExitStatus) {
        let state = self.rank_states.get_mut(&rank);
        let has_died = state.is_some_and(|state| std::mem::take(&mut state.is_within_program));
        if has_died {
            if !exit.is_success() {
                self.fail_death(rank, exit, Urgency::Soon);
            }
            self.announce(Event::Death { rank, exit }, self.host);
        }
        self.note_end(rank, exit);
        if self
            .rank_states
            .keys()
            .any(|other| self.waits_in_vain(*other, rank))
        {
            self.fail_awaited(rank, Urgency::Soon);
        }
        self.ask_for_supply(rank);
    }

    /// Notes the end of a rank here or below, and passes it up the tree.
    ///
    /// A fence is released on its way down before any of its ranks can end. So one that is still
    /// open can never be met, and needs no time-out.
    pub(super) fn note_end(&mut self, rank: u32, exit: ExitStatus) {
        self.ended.insert(rank, exit);
        if self.fences.waits_for(rank) {
            self.fail_awaited(rank, Urgency::Now);
        }
        if self.is_linked {
            self.send_up(Message::Ended(rank, exit));
        }
    }

    /// Whether `rank` is in a PMIx program that `ended` never began.
    ///
    /// libpmix shows a fence only once all of this host's ranks have come, so one that waits for a
    /// rank that never connected has to be inferred.
    fn waits_in_vain(&self, rank: u32, ended: u32) -> bool {
        let programs = self
            .rank_states
            .get(&ended)
            .map_or(0, |state| state.programs);
        self.rank_states.get(&rank).is_some_and(|state| {
            state.uses_pmix && state.is_within_program && state.programs > programs
        })
    }

    fn fail_death(&mut self, rank: u32, exit: ExitStatus, urgency: Urgency) {
        self.fail(
            format!("{} failed before MPI_Finalize", self.world.describe(rank)),
            exit,
            urgency,
        );
    }

    /// Fails the step for a rank that has ended while others wait for it.
    pub(super) fn fail_awaited(&mut self, rank: u32, urgency: Urgency) {
        let cause = format!(
            "{} ended while other ranks wait for it",
            self.world.describe(rank)
        );
        self.fail(cause, self.ended[&rank], urgency);
    }
}
