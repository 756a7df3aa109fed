//! Between the model's values and columns.

use minicbor::{Decode, Encode};
use slalom_model::{Attempt, Job, JobId, StepId};

use crate::Error;
use crate::sql::Row;

pub(crate) const NEXT_JOB_ID: &str = "next job id";
pub(crate) const PARTITIONS: &str = "partitions";
pub(crate) const RESERVATIONS: &str = "reservations";
pub(crate) const SLEPT_SECONDS: &str = "slept seconds";
pub(crate) const TOKEN_KEY: &str = "token key";

pub(crate) fn encode(value: &impl Encode<()>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    minicbor::encode(value, &mut bytes).expect("encoding into memory cannot fail");
    bytes
}

/// The record in the row's first column.
pub(crate) fn decode<T: for<'b> Decode<'b, ()>>(row: &Row) -> Result<T, Error> {
    decode_at(row, 0)
}

pub(crate) fn decode_at<T: for<'b> Decode<'b, ()>>(row: &Row, column: usize) -> Result<T, Error> {
    minicbor::decode(row.get(column)?)
        .map_err(|error| Error::Damaged(format!("a record cannot be read: {error}")))
}

pub(crate) fn attempt_key(attempt: Attempt) -> i64 {
    (i64::from(attempt.job.0) << 31) + i64::from(attempt.number)
}

/// The first and last key of a job's attempts.
pub(crate) fn attempts_of(job: JobId) -> [i64; 2] {
    [0, i32::MAX.unsigned_abs()].map(|number| attempt_key(Attempt { job, number }))
}

/// The array or the heterogeneous job that it is part of.
pub(crate) fn array_or_leader(job: &Job) -> Option<JobId> {
    job.array
        .as_ref()
        .map(|array| array.id)
        .or(job.components.map(|all| all.leader))
}

pub(crate) fn step_number(step: StepId) -> i64 {
    match step {
        StepId::Hook(hook) => -4 - hook as i64,
        StepId::Batch => -3,
        StepId::Extern => -2,
        StepId::Interactive => -1,
        StepId::Numbered(number) => number.into(),
        StepId::Broadcast(number) => (1 << 32) + i64::from(number),
    }
}
