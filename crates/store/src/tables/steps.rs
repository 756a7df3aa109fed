//! The tables `steps` and `step_history`. A step moves from the first to the second in the
//! transaction that ends it.

use slalom_model::{RetryKey, Shared, Step, StepId, StepKey};

use super::columns::{decode, encode};
use super::contents;
use super::keys::{attempt_key, step_number};
use crate::sql::{Connection, values};
use crate::{Error, Reader};

pub(crate) fn save(sql: &Connection, step: &Step) -> Result<(), Error> {
    let attempt = attempt_key(step.key.attempt);
    let number = step_number(step.key.step);
    if step.outcome.is_none() {
        return sql.run(
            "INSERT INTO steps VALUES (?1, ?2, ?3)
            ON CONFLICT (attempt, number) DO UPDATE SET record = ?3",
            values![attempt, number, encode(step)],
        );
    }
    sql.run(
        "DELETE FROM steps WHERE attempt = ?1 AND number = ?2",
        values![attempt, number],
    )?;
    // No listing shows a prolog or an epilog.
    if matches!(step.key.step, StepId::Hook(_)) {
        return Ok(());
    }
    if let Some(instructions) = step.instructions {
        contents::delete(sql, instructions)?;
    }
    add_to_history(sql, step)
}

pub(crate) fn add_to_history(sql: &Connection, step: &Step) -> Result<(), Error> {
    let attempt = attempt_key(step.key.attempt);
    let number = step_number(step.key.step);
    let retry_key = step.retry_key.map(|key| key.0);
    sql.run(
        "INSERT INTO step_history VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT (attempt, number) DO UPDATE SET retry_key = ?3, record = ?4",
        values![attempt, number, retry_key, encode(step)],
    )
}

impl Reader {
    pub fn ended_step(&self, key: StepKey) -> Result<Option<Shared<Step>>, Error> {
        self.row(
            "SELECT record FROM step_history WHERE attempt = ?1 AND number = ?2",
            values![attempt_key(key.attempt), step_number(key.step)],
            decode,
        )
    }

    /// The step that an earlier try of the same srun request started, if it has ended.
    pub fn ended_step_made_by(&self, retry_key: RetryKey) -> Result<Option<Shared<Step>>, Error> {
        self.row(
            "SELECT record FROM step_history WHERE retry_key = ?1",
            values![retry_key.0],
            decode,
        )
    }
}
