//! How a command fails: hints, then the lines that Slurm would print, then an exit status.

use std::fmt::Display;

use slalom_config::ConfigError;
use slalom_model::Refusal;

use crate::output;

#[derive(Debug)]
pub struct Failure {
    pub hints: Vec<String>,
    /// Whole lines for standard error.
    pub lines: Vec<String>,
    pub status: u8,
}

impl Failure {
    /// Ends the command with nothing more to say.
    pub fn silent(status: u8) -> Self {
        Self {
            hints: Vec::new(),
            lines: Vec::new(),
            status,
        }
    }

    /// The line as it is, and status 1.
    pub fn bare(line: impl Display) -> Self {
        Self::silent(1).then(line)
    }

    /// `COMMAND: error: text`, and status 1.
    pub fn error(text: impl Display) -> Self {
        Self::silent(1).then_error(text)
    }

    /// `COMMAND: fatal: text`, and status 1.
    pub fn fatal(text: impl Display) -> Self {
        Self::bare(format_args!("{}: fatal: {text}", output::name()))
    }

    /// The controller's hint, messages and preface. The caller adds the line with the fault, which
    /// differs by command.
    pub fn prefacing(refusal: &Refusal) -> Self {
        let mut failure = Self::silent(1);
        failure.hints.extend(refusal.hint.clone());
        for line in refusal.messages.iter().chain(&refusal.preface) {
            failure = failure.then_error(line);
        }
        failure
    }

    /// `COMMAND: error: doing: FAULT`, after the refusal's hint and preface.
    pub fn refused(doing: impl Display, refusal: &Refusal) -> Self {
        Self::prefacing(refusal).then_error(format_args!("{doing}: {refusal}"))
    }

    /// The same without `COMMAND: error:`, as Slurm has it for the failure of a library call.
    pub fn refused_bare(doing: impl Display, refusal: &Refusal) -> Self {
        Self::prefacing(refusal).then(format_args!("{doing}: {refusal}"))
    }

    /// Adds a line as it is.
    pub fn then(mut self, line: impl Display) -> Self {
        self.lines.push(line.to_string());
        self
    }

    /// Adds `COMMAND: error: text`.
    pub fn then_error(self, text: impl Display) -> Self {
        self.then(format_args!("{}: error: {text}", output::name()))
    }

    /// Adds `COMMAND: hint: text`, which is printed before the lines.
    pub fn hint(mut self, text: impl Display) -> Self {
        self.hints.push(text.to_string());
        self
    }

    pub fn status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    /// Prints it and gives the exit status.
    pub fn report(self) -> u8 {
        for hint in &self.hints {
            output::hint(hint);
        }
        for line in &self.lines {
            output::complain(line);
        }
        self.status
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::fatal(&error).hint(error.hint())
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::prefacing(&refusal).then_error(&refusal)
    }
}
