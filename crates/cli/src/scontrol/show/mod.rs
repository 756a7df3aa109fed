//! `scontrol show`: picks the kind of thing to show, and which ones.

use crate::failure::Failure;

/// What scontrol's options say about the output.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub one_line: bool,
    pub details: bool,
    pub all: bool,
    pub future: bool,
    pub json: bool,
    pub yaml: bool,
    pub quiet: bool,
}

/// `words` are what follows `show`.
pub fn show(words: &[String], style: &Style) -> Result<u8, Failure> {
    Err(Failure::bare(format_args!("invalid entity:{} for keyword:show", words.join(" "))).status((!style.quiet).into()))
}
