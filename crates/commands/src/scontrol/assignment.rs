//! The `KEY=VALUE` words of `update`, `create` and `delete`, and the tables that give them meaning.

use std::fmt;

use slalom_console::Failure;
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

    pub fn is(&self, name: &str, shortest: usize) -> bool {
        shortens(self.key, name, shortest)
    }

    fn unsupported(&self, why: impl fmt::Display) -> Failure {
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

/// One key of an update, with its other spellings.
pub struct Key<F> {
    pub names: &'static [&'static str],
    /// How to read the value, or why the key is refused.
    pub effect: Result<F, &'static str>,
}

/// Finds the key that is named in full, or else the only one that starts so, and has `read` use it on the value.
pub fn apply<F: Copy, T>(
    keys: &[Key<F>],
    assignment: Assignment,
    read: impl FnOnce(F) -> Result<T, SyntaxError>,
) -> Result<T, Failure> {
    let typed = assignment.key;
    let exact = keys.iter().find(|key| {
        key.names
            .iter()
            .any(|name| name.eq_ignore_ascii_case(typed))
    });
    let fitting: Vec<_> = keys
        .iter()
        .filter(|key| key.names.iter().any(|name| assignment.is(name, 1)))
        .collect();
    let key = match (exact, &fitting[..]) {
        (Some(key), _) | (None, &[key]) => key,
        (None, _) => {
            let choices = if fitting.is_empty() {
                keys.iter().collect()
            } else {
                fitting
            };
            let choices: Vec<_> = choices
                .iter()
                .filter(|key| key.effect.is_ok())
                .map(|key| key.names[0])
                .collect();
            return Err(assignment.unsupported(format_args!("write one of {}", choices.join(", "))));
        }
    };
    read(key.effect.map_err(|why| assignment.unsupported(why))?)
        .map_err(|cause| Failure::error(format_args!("Invalid {} value", key.names[0])).hint(cause))
}

pub fn number<N: std::str::FromStr>(text: &str) -> Result<N, SyntaxError> {
    text.parse()
        .map_err(|_| SyntaxError::not(text, "a whole number in the range of this key"))
}

pub fn list(text: &str) -> Vec<String> {
    text.split(',')
        .filter(|item| !item.is_empty())
        .map(str::to_owned)
        .collect()
}
