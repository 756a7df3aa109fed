//! A count of nodes or CPUs, or a range of them: `4`, `2-8`, `1k`.

use std::str::FromStr;

use super::SyntaxError;
use super::number::scaled_count;
use crate::NodeRange;

impl FromStr for NodeRange {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let parse_count = |text: &str| u32::try_from(scaled_count(text.trim())?).ok();
        let (min, max) = text.split_once('-').unwrap_or((text, text));
        match (parse_count(min), parse_count(max)) {
            (Some(min), Some(max)) if 0 < min && min <= max => Ok(Self { min, max }),
            _ => Err(SyntaxError::not(
                text,
                "a count above zero, or a rising range such as 2-4",
            )),
        }
    }
}
