//! The one error that every small language reports.

use minicbor::{Decode, Encode};

/// One plain sentence that names what is wrong with a piece of text and what is expected instead.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode, thiserror::Error)]
#[cbor(transparent)]
#[error("{0}")]
pub struct SyntaxError(#[n(0)] String);

impl SyntaxError {
    pub fn new(sentence: impl Into<String>) -> Self {
        Self(sentence.into())
    }

    /// `"TEXT" is not WHAT`. The text is escaped and cut short, so the sentence is safe on a terminal.
    pub fn not(text: &str, what: impl std::fmt::Display) -> Self {
        const SHOWN_CHARACTERS: usize = 60;
        let shown: String = text.chars().take(SHOWN_CHARACTERS).collect();
        let cut = if shown.len() < text.len() { "..." } else { "" };
        Self(format!("{shown:?}{cut} is not {what}"))
    }
}
