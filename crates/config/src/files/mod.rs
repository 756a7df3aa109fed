//! From files to lines, and from lines to pairs.

pub(crate) mod lexer;
pub(crate) mod reader;
