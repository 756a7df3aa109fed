//! The ended steps of some attempts, a page at a time. One job alone can have thousands.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use slalom_model::{Attempt, Shared, Step};

use crate::sql::{KeyList, Value};
use crate::tables::columns::decode;
use crate::tables::jobs::{PAGE_BYTES, PAGE_ROWS};
use crate::tables::keys::attempt_key;
use crate::{Error, Reader};

/// Most jobs have a few steps, so most pages of jobs need one page of steps.
const STEPS_PER_PAGE: usize = 8 * PAGE_ROWS;

/// A query of ended steps, and how far it has got.
#[derive(Default)]
pub struct StepScan {
    /// The keys of the attempts that may have unread steps, in ascending order.
    attempts: VecDeque<i64>,
    /// If the last page ended among the first attempt's steps, the number of the last that it had.
    resume_after: Option<i64>,
}

impl StepScan {
    /// The attempts must be in ascending order.
    pub fn of(attempts: impl IntoIterator<Item = Attempt>) -> Self {
        Self {
            attempts: attempts.into_iter().map(attempt_key).collect(),
            resume_after: None,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.attempts.is_empty()
    }

    /// The next steps, by attempt and number.
    pub fn next_page(&mut self, reader: &Reader) -> Result<Vec<Shared<Step>>, Error> {
        // An attempt that is partly read has a page to itself. The key then leads straight to its
        // next step, and the earlier ones are not scanned again.
        let resume_after = self.resume_after.take();
        let attempt_count = if resume_after.is_some() { 1 } else { PAGE_ROWS };
        let Some(keys) = KeyList::of(self.attempts.iter().copied().take(attempt_count)) else {
            return Ok(Vec::new());
        };
        let mut values = keys.values();
        values.push(Value::Integer(resume_after.unwrap_or(i64::MIN)));
        let query = format!(
            "SELECT record, attempt, number FROM step_history
            WHERE attempt IN ({}) AND number > ?{}
            ORDER BY attempt, number LIMIT {STEPS_PER_PAGE}",
            keys.placeholders(),
            values.len(),
        );

        let mut last_read: Option<(i64, i64)> = None;
        let mut steps = Vec::new();
        let mut bytes = 0;
        reader.connection.each_until(&query, &values, |row| {
            steps.push(decode(row)?);
            last_read = Some((row.get(1)?, row.get(2)?));
            bytes += row.get::<&[u8]>(0)?.len();
            if bytes >= PAGE_BYTES {
                return Ok(ControlFlow::Break(()));
            }
            Ok(ControlFlow::Continue(()))
        })?;

        let is_full = steps.len() == STEPS_PER_PAGE || bytes >= PAGE_BYTES;
        match last_read {
            // The last attempt that was read may have more steps.
            Some((attempt, number)) if is_full => {
                self.attempts.retain(|key| *key >= attempt);
                self.resume_after = Some(number);
            }
            _ => self.attempts.retain(|key| *key > keys.last()),
        }
        Ok(steps)
    }
}
