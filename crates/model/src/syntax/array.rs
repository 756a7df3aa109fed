//! The value of `--array`: task indices, and after `%` how many tasks may run at once: `1-9,15%2`.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::number::digits;
use super::{SyntaxError, TaskSet};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct ArraySpec {
    #[n(0)]
    pub tasks: TaskSet,
    /// How many tasks may run at once.
    #[n(1)]
    pub throttle: Option<u32>,
}

/// Brackets may enclose the whole or the indices alone. The throttle may follow any item, as in
/// `1-9%2,15`, and `%0` means that there is none.
impl FromStr for ArraySpec {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let text = text.trim();
        let text = text
            .strip_prefix('[')
            .and_then(|text| text.strip_suffix(']'))
            .unwrap_or(text);
        let (first_tasks, rest) = text.split_once('%').unwrap_or((text, "0"));
        let (throttle, more_tasks) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
        let Some(throttle) = digits::<u32>(throttle) else {
            let expected = "a number of tasks to run at once, as in 1-9%2";
            return Err(SyntaxError::not(throttle, expected));
        };
        Ok(Self {
            tasks: [first_tasks, more_tasks].concat().parse()?,
            throttle: (throttle > 0).then_some(throttle),
        })
    }
}

impl fmt::Display for ArraySpec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.tasks)?;
        if let Some(throttle) = self.throttle {
            write!(formatter, "%{throttle}")?;
        }
        Ok(())
    }
}
