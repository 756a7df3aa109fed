//! The one error that every small language reports.

use minicbor::{Decode, Encode};

/// One sentence that says what is wrong with a piece of text, and what is expected instead.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode, thiserror::Error)]
#[cbor(transparent)]
#[error("{0}")]
pub struct SyntaxError(#[n(0)] String);

impl SyntaxError {
    pub fn new(sentence: impl Into<String>) -> Self {
        Self(sentence.into())
    }

    /// The sentence `"TEXT" is not EXPECTED`. The text is escaped and cut short, so that it is safe
    /// to print on a terminal.
    pub fn not(text: &str, expected: impl std::fmt::Display) -> Self {
        const SHOWN_CHARACTERS: usize = 60;
        let shown: String = text.chars().take(SHOWN_CHARACTERS).collect();
        let ellipsis = if shown.len() < text.len() { "..." } else { "" };
        Self(format!("{shown:?}{ellipsis} is not {expected}"))
    }
}
