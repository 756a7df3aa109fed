//! Reads a command's arguments and environment variables.
//!
//! A command lists its options as a [`Table`] of [`Row`]s, from which parsing, `--help`, the manual
//! page and the completions follow. Start reading at `table.rs`. The options that sbatch, salloc
//! and srun share, and the way from them to a job, are in [`request`].

pub mod daemon;
mod given;
mod help;
mod lexer;
pub mod request;
mod row;
mod table;
pub mod words;

pub use given::{Given, Origin};
pub use lexer::Operands;
pub use row::*;
pub use table::Table;
