//! The `KEY=VALUE` words of `update`, `create` and `delete`, and how a key is found in a table.

use std::fmt;

use slalom_console::{Failure, output};
use slalom_model::SyntaxError;
use slalom_options::words::shortens;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assignment<'a> {
    pub key: &'a str,
    /// Empty for a word without `=`.
    pub value: &'a str,
}

impl<'a> Assignment<'a> {
    pub fn of(word: &'a str) -> Self {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        Self { key, value }
    }

    /// Whether the key is `name`, or at least the first `shortest` letters of it, in any case.
    pub fn is(&self, name: &str, shortest: usize) -> bool {
        shortens(self.key, name, shortest)
    }

    /// `scontrol: error: Invalid KEY value: TEXT`, with the key's full name.
    pub fn invalid_value(&self, name: &str) -> Failure {
        Failure::error(format_args!("Invalid {name} value: {}", self.value))
    }

    pub fn unsupported(&self, why: impl fmt::Display) -> Failure {
        Failure::bare(format_args!(
            "Update of this parameter is not supported: {self}"
        ))
        .then("Request aborted")
        .hint(why)
    }
}

impl fmt::Display for Assignment<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}={}", self.key, self.value)
    }
}

/// Slurm's error lines for a value that is wrong. It is given the key's full name.
pub type Complaint = fn(&Assignment, &str) -> Failure;

/// One key of an update, with its other spellings.
pub struct Key<F> {
    pub names: &'static [&'static str],
    /// How to read the value, or why the key is refused.
    pub effect: Result<F, &'static str>,
    /// From how many letters on it wins over the other keys that begin with what was typed.
    preferred_from: usize,
    pub complaint: Complaint,
}

impl<F: Copy> Key<F> {
    pub const fn new(names: &'static [&'static str], effect: Result<F, &'static str>) -> Self {
        Self {
            names,
            effect,
            preferred_from: usize::MAX,
            complaint: |assignment, name| assignment.invalid_value(name),
        }
    }

    pub const fn preferred_from(self, letters: usize) -> Self {
        Self {
            preferred_from: letters,
            ..self
        }
    }

    pub const fn complains(self, complaint: Complaint) -> Self {
        Self { complaint, ..self }
    }
}

/// Finds the assignment's key in the table, and calls `read` with that key's effect.
pub fn apply<F: Copy, T>(
    keys: &[Key<F>],
    assignment: Assignment,
    read: impl FnOnce(F) -> Result<T, SyntaxError>,
) -> Result<T, Failure> {
    let key = find_key(keys, assignment)?;
    let effect = key.effect.map_err(|why| assignment.unsupported(why))?;
    read(effect).map_err(|cause| (key.complaint)(&assignment, key.names[0]).hint(cause))
}

/// The key that is named in full, or else the only or the preferred one that starts with what was
/// typed.
pub fn find_key<'k, F>(keys: &'k [Key<F>], assignment: Assignment) -> Result<&'k Key<F>, Failure> {
    let mut candidates = Vec::new();
    for key in keys {
        let mut names = key.names.iter();
        if names.any(|name| name.eq_ignore_ascii_case(assignment.key)) {
            return Ok(key);
        }
        if key.names.iter().any(|name| assignment.is(name, 1)) {
            candidates.push(key);
        }
    }
    if let Some(preferred) = candidates
        .iter()
        .find(|key| assignment.key.len() >= key.preferred_from)
    {
        return Ok(preferred);
    }
    match candidates[..] {
        [only] => return Ok(only),
        [] => candidates.extend(keys),
        _ => {}
    }
    let usable: Vec<_> = candidates
        .iter()
        .filter(|key| key.effect.is_ok())
        .map(|key| key.names[0])
        .collect();
    Err(assignment.unsupported(format_args!("write one of {}", usable.join(", "))))
}

/// Slurm's first line about a moment that it cannot read.
pub fn invalid_time_line(text: &str) -> String {
    format!(
        "Invalid time specification (pos=0): {}",
        output::printable(text)
    )
}

pub fn number<N: std::str::FromStr>(text: &str) -> Result<N, SyntaxError> {
    text.parse()
        .map_err(|_| SyntaxError::not(text, "a whole number in the range of this key"))
}

/// The items of a comma-separated value, without empty ones.
pub fn list(text: &str) -> Vec<String> {
    text.split(',')
        .filter(|item| !item.is_empty())
        .map(str::to_owned)
        .collect()
}
