//! How a command speaks to its user: standard output, messages and hints on standard error, and the
//! exit status.
//!
//! Every command returns a [`Failure`] when it cannot do its work, and prints through [`output`],
//! which keeps users' text from moving the cursor. Start reading at `failure.rs`.

mod failure;
pub mod input;
pub mod output;
pub mod prompt;

pub use failure::Failure;
