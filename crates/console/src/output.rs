//! What a command prints. Nothing here panics when the reader has gone.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Mutex;

static NAME: Mutex<&str> = Mutex::new("slalom");

/// Sets the name that messages start with.
pub fn speak_as(name: &'static str) {
    *NAME.lock().unwrap_or_else(|poisoned| poisoned.into_inner()) = name;
}

/// The running command's name, which starts its messages.
pub fn name() -> &'static str {
    *NAME.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// Writes to standard output as it is. If that fails the command ends: quietly if the reader has
/// gone, as with `| head`.
pub fn print(text: impl AsRef<[u8]>) {
    let mut out = io::stdout().lock();
    if let Err(problem) = out.write_all(text.as_ref()).and_then(|()| out.flush()) {
        if problem.kind() == io::ErrorKind::BrokenPipe {
            std::process::exit(128 + libc::SIGPIPE);
        }
        error(format_args!("cannot write the output: {problem}"));
        std::process::exit(1);
    }
}

pub fn line(text: impl Display) {
    print(format!("{text}\n"));
}

/// One line on standard error, without the command's name.
pub fn complain(text: impl Display) {
    let _ = io::stderr()
        .write_all(format!("{}\n", printable(without_error_number(&text.to_string()))).as_bytes());
}

/// Rust follows the C library's words for an error with its number, which Slurm's messages lack.
fn without_error_number(text: &str) -> &str {
    let is_number = |rest: &str| {
        rest.strip_suffix(')')
            .is_some_and(|digits| digits.parse::<u16>().is_ok())
    };
    text.rsplit_once(" (os error ")
        .filter(|(_, rest)| is_number(rest))
        .map_or(text, |(words, _)| words)
}

/// `COMMAND: text` on standard error.
pub fn say(text: impl Display) {
    complain(format_args!("{}: {text}", name()));
}

/// `COMMAND: error: text` on standard error.
pub fn error(text: impl Display) {
    say(format_args!("error: {text}"));
}

/// Whatever Slalom says beyond Slurm's words.
pub fn hint(text: impl Display) {
    say(format_args!("hint: {text}"));
}

/// Users' text with its control characters spelled out, so that it cannot move a reader's cursor or
/// forge a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let spell = |letter: char| {
        if letter.is_control() {
            letter.escape_default().to_string()
        } else {
            letter.to_string()
        }
    };
    text.chars().map(spell).collect()
}

/// The same for a line of a file, whose tabs do no harm.
pub fn printable_line(line: &str) -> String {
    line.split('\t')
        .map(printable)
        .collect::<Vec<_>>()
        .join("\t")
}
