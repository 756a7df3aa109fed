//! How an array's tasks have ended, in the few numbers that the mail about the whole array gives.

use slalom_model::EndedAttempt;

/// As in Slurm, a task that was cancelled before it ran counts as killed.
const KILL_SIGNAL: u8 = 9;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ArrayExits {
    /// The lowest and the highest, of the tasks that ended by themselves.
    pub codes: Option<(u8, u8)>,
    /// 0 if no task was ended by a signal.
    pub highest_signal: u8,
    pub has_requeued_tasks: bool,
}

impl ArrayExits {
    pub(super) fn add(&mut self, ended: &EndedAttempt) {
        self.has_requeued_tasks |= ended.attempt.number > 0;
        let exit = ended.exit;
        if exit.signal > 0 {
            self.highest_signal = self.highest_signal.max(exit.signal);
        } else if exit.code == 0 && !ended.succeeded {
            self.highest_signal = self.highest_signal.max(KILL_SIGNAL);
        } else {
            let (lowest, highest) = self.codes.unwrap_or((exit.code, exit.code));
            self.codes = Some((lowest.min(exit.code), highest.max(exit.code)));
        }
    }

    pub fn highest_code(&self) -> u8 {
        self.codes.map_or(0, |(_, highest)| highest)
    }
}
