//! The integer keys of attempts and steps.
//!
//! An attempt's key is one number: its job's id in the high bits, and its own number in the low 31.
//! SQLite keeps a table in the order of a key only if that is a single integer. Any other key would
//! be one more index to write at each job's end.

use slalom_model::{Attempt, JobId, StepId};

const ATTEMPT_NUMBER_BITS: u32 = 31;
const LAST_ATTEMPT_NUMBER: u32 = (1 << ATTEMPT_NUMBER_BITS) - 1;

/// Lower than the key of any attempt.
pub(crate) const BEFORE_ALL_KEYS: i64 = -1;

pub(crate) fn attempt_key(attempt: Attempt) -> i64 {
    (i64::from(attempt.job.0) << ATTEMPT_NUMBER_BITS) + i64::from(attempt.number)
}

pub(crate) fn attempt_of(key: i64) -> Attempt {
    Attempt {
        job: JobId((key >> ATTEMPT_NUMBER_BITS) as u32),
        number: key as u32 & LAST_ATTEMPT_NUMBER,
    }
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
