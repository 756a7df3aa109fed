//! A table of keys, and how the lines of a file are applied through it.

use std::sync::Arc;

use slalom_model::SyntaxError;

use super::row::Key;
use crate::files::lexer::{self, Pair};
use crate::report::{Findings, Line, Status};

/// The keys of one kind of file or line, which set the fields of a `T`.
///
/// Keys are applied in the table's order, whatever order they were typed in. So a row may rely on
/// the rows above it, and overrides them if it sets the same field.
pub(crate) struct Table<T: 'static> {
    /// Where the keys are written, for messages: `slurm.conf`, `a NodeName line`.
    pub location: &'static str,
    /// Whether there are DEFAULT lines. If so, `Key=` with no value is applied, to clear what a
    /// DEFAULT line gave. Otherwise it is skipped.
    pub has_default_lines: bool,
    /// The rows, in slices so that each topic can have a file of its own.
    pub sections: &'static [&'static [Key<T>]],
}

/// A pair that was typed, with its row.
struct Assignment<'a, T: 'static> {
    row_number: usize,
    key: &'static Key<T>,
    value: &'a str,
    line: &'a Arc<Line>,
}

impl<T> Table<T> {
    pub fn keys(&self) -> impl Iterator<Item = &'static Key<T>> + use<T> {
        self.sections.iter().copied().flatten()
    }

    /// Finds a key by its name, in any case.
    pub fn find(&self, name: &str) -> Result<&'static Key<T>, SyntaxError> {
        match self.numbered_row(name) {
            Some((_, key)) => Ok(key),
            None => Err(super::unknown_key(name, self.location)),
        }
    }

    fn numbered_row(&self, name: &str) -> Option<(usize, &'static Key<T>)> {
        self.keys()
            .enumerate()
            .find(|(_, key)| key.name.eq_ignore_ascii_case(name))
    }

    /// Applies every pair in these lines to `target`, and adds a finding for each. Returns the keys
    /// that took effect, with their values.
    pub fn apply<'a>(
        &self,
        target: &mut T,
        lines: impl IntoIterator<Item = &'a Arc<Line>>,
        findings: &mut Findings,
    ) -> Vec<(&'static str, &'a str)> {
        let assignments = self.assignments(lines, findings);
        let mut applied = Vec::with_capacity(assignments.len());
        for (index, assignment) in assignments.iter().enumerate() {
            let Assignment {
                key, value, line, ..
            } = *assignment;
            if !key.may_repeat
                && let Some(next) = assignments.get(index + 1)
                && next.row_number == assignment.row_number
            {
                let note = format_args!("it is given again at {}, which wins", next.line);
                findings.doubtful(line, key.name, note);
                continue;
            }
            if value.is_empty() && !self.has_default_lines {
                let note = "it has no value, so the default holds";
                findings.add(line, Status::NotNeeded, key.name, note);
                continue;
            }
            let outcome = key.apply(target, value, &mut |status, subject, note| {
                findings.add(line, status, subject, note);
            });
            match outcome {
                Ok(()) => applied.push((key.name, value)),
                Err(error) => findings.wrong(line, key.name, error),
            }
        }
        applied
    }

    /// The pairs in these lines, in the table's order. Those of one key stay in the order typed.
    fn assignments<'a>(
        &self,
        lines: impl IntoIterator<Item = &'a Arc<Line>>,
        findings: &mut Findings,
    ) -> Vec<Assignment<'a, T>> {
        let mut assignments = Vec::new();
        for line in lines {
            let Some(pairs) = findings.ok_or_wrong(line, "", lexer::pairs(&line.text)) else {
                continue;
            };
            for pair in pairs {
                if findings.has_too_many_mistakes() {
                    return Vec::new();
                }
                match self.assignment(&pair, line) {
                    Ok(assignment) => assignments.push(assignment),
                    Err(error) => findings.wrong(line, "", error),
                }
            }
        }
        assignments.sort_by_key(|assignment| assignment.row_number);
        assignments
    }

    fn assignment<'a>(
        &self,
        pair: &Pair<'a>,
        line: &'a Arc<Line>,
    ) -> Result<Assignment<'a, T>, SyntaxError> {
        let Some((row_number, key)) = self.numbered_row(pair.key) else {
            return Err(super::unknown_key(pair.key, self.location));
        };
        // In `Feature= CPUs=4`, what looks like the value is the next pair.
        if pair.has_space_before_value
            && let Some((next_name, _)) = pair.value.split_once('=')
            && let Some((_, next_key)) = self.numbered_row(next_name)
        {
            let sentence = format!("{} has no value before {}", key.name, next_key.name);
            return Err(SyntaxError::new(sentence));
        }
        Ok(Assignment {
            row_number,
            key,
            value: pair.value,
            line,
        })
    }
}
