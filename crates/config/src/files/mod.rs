//! The syntax that all the configuration files share. Nothing here knows what a key means.
//!
//! A [`Source`] gives the bytes of a file, from disk or from memory. A [`Reader`] turns a file and
//! all that it includes into lines, and [`lexer`] splits a line into `Key=Value` pairs. Start
//! reading at [`Reader::lines`].

pub(crate) mod lexer;
mod reader;
mod source;

pub(crate) use reader::Reader;
pub use source::NamedFile;
pub(crate) use source::{Source, is_glob_pattern};
