//! Turns errors into the [`Failure`] that ends a command.

use std::io;
use std::path::Path;

use slalom_console::Failure;

/// `COMMAND: error:`, followed by the error and all of its causes.
pub fn error_with_causes(error: anyhow::Error) -> Failure {
    Failure::error(format_args!("{error:#}"))
}

/// `COMMAND: fatal:`, followed by the error and all of its causes.
pub fn fatal_with_causes(error: anyhow::Error) -> Failure {
    Failure::fatal(format_args!("{error:#}"))
}

/// `COMMAND: error: cannot VERB PATH: CAUSE`.
pub fn cannot(verb: &str, path: &Path, error: io::Error) -> Failure {
    Failure::error(format_args!("cannot {verb} {}: {error}", path.display()))
}
