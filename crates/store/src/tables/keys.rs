//! The integer keys of attempts and steps.
//!
//! An attempt's key is one signed 64-bit number. Its sign tells this cluster's jobs from those of
//! another origin, such as the history of the Slurm cluster that it replaced:
//!
//! | whose job | sign | the other 63 bits, from the highest |
//! |---|---|---|
//! | this cluster's | + | job id (32), attempt number (31) |
//! | another origin's | - | origin (8), job id (32), occurrence (23) |
//!
//! Slurm's ids wrap around, so one id can stand for several jobs. The occurrence counts all the
//! attempts that have had the id. Nothing writes such keys yet, and every query leaves them out.
//!
//! The origin is not a column of its own, because SQLite keeps a table in the order of a key only
//! if that is a single integer. Any other key is one more index to write at each job's end.

use slalom_model::{Attempt, JobId, StepId};

const ATTEMPT_NUMBER_BITS: u32 = 31;
const LAST_ATTEMPT_NUMBER: u32 = (1 << ATTEMPT_NUMBER_BITS) - 1;

/// Lower than the key of any job of this cluster, and not lower than that of any other.
pub(crate) const BEFORE_OWN_JOBS: i64 = -1;

pub(crate) fn attempt_key(attempt: Attempt) -> i64 {
    (i64::from(attempt.job.0) << ATTEMPT_NUMBER_BITS) + i64::from(attempt.number)
}

/// The lowest and the highest key that a job's attempts can have.
pub(crate) fn attempts_of(job: JobId) -> [i64; 2] {
    [0, LAST_ATTEMPT_NUMBER].map(|number| attempt_key(Attempt { job, number }))
}

/// Together with its attempt's key, this is a step's key.
pub(crate) fn step_number(step: StepId) -> i64 {
    const FIRST_BROADCAST: i64 = 1 << 32;
    match step {
        StepId::Hook(hook) => -4 - hook as i64,
        StepId::Batch => -3,
        StepId::Extern => -2,
        StepId::Interactive => -1,
        StepId::Numbered(number) => number.into(),
        StepId::Broadcast(number) => FIRST_BROADCAST + i64::from(number),
    }
}
