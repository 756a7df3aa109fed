//! A count of nodes or CPUs, or a range of them: `4`, `2-8`, `1k`.

use std::str::FromStr;

use super::SyntaxError;
use super::number::scaled_count;
use crate::NodeRange;

impl FromStr for NodeRange {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let count = |text: &str| {
            u32::try_from(scaled_count(text.trim())?)
                .ok()
                .filter(|count| *count > 0)
        };
        let (min, max) = text.split_once('-').unwrap_or((text, text));
        let range = count(min)
            .zip(count(max))
            .filter(|(min, max)| min <= max)
            .map(|(min, max)| Self { min, max });
        range.ok_or_else(|| {
            SyntaxError::not(text, "a count above zero, or a rising range such as 2-4")
        })
    }
}
