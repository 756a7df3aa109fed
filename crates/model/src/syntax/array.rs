//! The value of `--array`: indices, and after `%` how many may run at once.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::number::digits;
use super::{SyntaxError, TaskSet};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct ArraySpec {
    #[n(0)]
    pub tasks: TaskSet,
    #[n(1)]
    pub throttle: Option<u32>,
}

/// Brackets may stand round the whole or round the indices. The throttle may follow any item, and `%0` means none.
impl FromStr for ArraySpec {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let text = text.trim();
        let text = text
            .strip_prefix('[')
            .and_then(|text| text.strip_suffix(']'))
            .unwrap_or(text);
        let (tasks, rest) = text.split_once('%').unwrap_or((text, "0"));
        let (throttle, more_tasks) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
        let tasks = [tasks, more_tasks].concat();
        let throttle: u32 = digits(throttle).ok_or_else(|| {
            SyntaxError::not(throttle, "a number of tasks to run at once, as in 1-9%2")
        })?;
        Ok(Self {
            tasks: tasks.parse()?,
            throttle: (throttle > 0).then_some(throttle),
        })
    }
}

impl fmt::Display for ArraySpec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.tasks)?;
        self.throttle
            .map_or(Ok(()), |throttle| write!(formatter, "%{throttle}"))
    }
}
