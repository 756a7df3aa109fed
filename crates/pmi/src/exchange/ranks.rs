//! The beginnings and ends of ranks, and which of them the step cannot survive.

use slalom_model::ExitStatus;
use slalom_protocol::step::Asker;

use super::{Exchange, Message, Urgency};
use crate::Event;

const ABORT_MESSAGE_LIMIT: usize = 1000;

#[derive(Default)]
pub struct RankState {
    /// How many programs of the task have begun.
    programs: u32,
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
        if let Some(ended) = ended_here.find(|ended| self.strands(*ended, rank)) {
            self.fail_awaited(ended, Urgency::Soon);
        }
    }

    pub(super) fn finalize(&mut self, rank: u32) {
        self.rank_states
            .entry(rank)
            .and_modify(|state| state.is_within_program = false);
    }

    pub(super) fn abort(&mut self, rank: u32, code: i32, message: &str) {
        // Open MPI aborts on hearing of a death, and that may reach srun before the death does.
        if let Some((dead, exit)) = self.first_death {
            return self.fail_death(dead, exit, Urgency::Now);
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

    /// The task of a rank here has ended, and all that it said has been passed on.
    pub fn task_ended(&mut self, rank: u32, exit: ExitStatus) {
        let state = self.rank_states.get_mut(&rank);
        let has_died = state.is_some_and(|state| std::mem::take(&mut state.is_within_program));
        if has_died && !exit.is_success() {
            self.fail_death(rank, exit, Urgency::Soon);
        }
        if has_died {
            self.announce(Event::Death { rank, exit }, self.host);
        }
        self.note_end(rank, exit);
        if self
            .rank_states
            .keys()
            .any(|other| self.strands(rank, *other))
        {
            self.fail_awaited(rank, Urgency::Soon);
        }
        self.ask_for_supply(rank);
    }

    /// A fence is released on its way down before any of its ranks can end, so one that is still open was not met.
    pub(super) fn note_end(&mut self, rank: u32, exit: ExitStatus) {
        self.ended.insert(rank, exit);
        if self.fences.needs(rank) {
            self.fail_awaited(rank, Urgency::Now);
        }
        if self.is_linked {
            self.send_up(Message::Ended(rank, exit));
        }
    }

    /// libpmix shows a fence only once all of this host's ranks have come, so one that waits for a rank that never
    /// connected has to be inferred.
    fn strands(&self, ended: u32, other: u32) -> bool {
        let programs = self
            .rank_states
            .get(&ended)
            .map_or(0, |state| state.programs);
        self.rank_states.get(&other).is_some_and(|state| {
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

    pub(super) fn fail_awaited(&mut self, rank: u32, urgency: Urgency) {
        let cause = format!(
            "{} ended while other ranks wait for it",
            self.world.describe(rank)
        );
        self.fail(cause, self.ended[&rank], urgency);
    }
}
