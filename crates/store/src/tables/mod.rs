//! The tables, one to a file.

pub(crate) mod columns;
pub(crate) mod contents;
pub(crate) mod former_parents;
pub(crate) mod records;
