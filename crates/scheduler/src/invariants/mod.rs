//! What must hold after every batch. Tests check it; it costs too much to run in service.
//!
//! `jobs.rs` and `nodes.rs` have rules about the records. `indexes.rs` compares every index and
//! cache with one that is built afresh.

/// Returns from a check with that message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

mod indexes;
mod jobs;
mod nodes;

use crate::Scheduler;

/// It fails with the rule that is broken.
type Check = Result<(), String>;

impl Scheduler {
    /// Fails with the first rule that is broken.
    pub fn check_invariants(&self) -> Result<(), String> {
        jobs::check(self)?;
        nodes::check(&self.cluster())?;
        indexes::check(self)
    }
}
