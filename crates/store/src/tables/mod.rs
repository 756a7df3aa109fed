//! How each kind of value becomes a row, and a row a value again. There is a file for each table.
//!
//! A row holds a *record*, which is a value of the model in CBOR, and the few columns by which it
//! is found. Start with `jobs.rs`. A new kind of value that needs only a key goes in `records.rs`.

pub(crate) mod columns;
pub(crate) mod completions;
pub(crate) mod contents;
pub(crate) mod former_parents;
pub(crate) mod jobs;
pub(crate) mod keys;
pub(crate) mod records;
pub(crate) mod requests;
pub(crate) mod site_records;
pub(crate) mod steps;
