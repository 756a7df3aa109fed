//! Patterns in the names of output, error and input files: `slurm-%A_%3a.out`.

use super::{JobId, StepId};

/// What the letters stand for. A letter whose value is not known stays as it was typed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PatternValues<'a> {
    /// `%j`, and `%J` with the step.
    pub job: Option<JobId>,
    /// `%A`. Outside an array that is `job`.
    pub array_job: Option<JobId>,
    /// `%a` and `%b`. For a known job outside an array they show [`NO_ARRAY_TASK`].
    pub array_task: Option<u32>,
    /// `%r`.
    pub restart_count: Option<u32>,
    /// `%S`.
    pub sluid: Option<super::Sluid>,
    /// `%s`.
    pub step: Option<StepId>,
    /// `%N`.
    pub node_name: Option<&'a str>,
    /// `%n`.
    pub node_index: Option<u32>,
    /// `%t`.
    pub task_rank: Option<u32>,
    /// `%u`.
    pub user: Option<&'a str>,
    /// `%x`.
    pub job_name: Option<&'a str>,
}

/// Which tasks share one file: all those of the step, those on one node, or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Step,
    Node,
    Task,
}

/// What Slurm prints as the array index of a job that is not in an array.
pub const NO_ARRAY_TASK: u32 = u32::MAX - 1;
/// A number is padded to at most this many digits, whatever the pattern says.
const MAX_WIDTH: usize = 10;

enum Piece<'a> {
    Literal(&'a [u8]),
    /// `%`, an optional width, and a letter: `%3a`.
    Field {
        typed: &'a [u8],
        width: usize,
        letter: u8,
    },
}

fn pieces(mut rest: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let (piece, length) = first_piece(rest)?;
        rest = &rest[length..];
        Some(piece)
    })
}

/// The piece with which the pattern begins, and its length in bytes.
fn first_piece(pattern: &[u8]) -> Option<(Piece<'_>, usize)> {
    if *pattern.first()? != b'%' {
        let length = pattern.iter().take_while(|byte| **byte != b'%').count();
        return Some((Piece::Literal(&pattern[..length]), length));
    }
    let mut width = 0;
    for (index, &byte) in pattern.iter().enumerate().skip(1) {
        if !byte.is_ascii_digit() {
            let typed = &pattern[..=index];
            return Some((
                Piece::Field {
                    typed,
                    width,
                    letter: byte,
                },
                typed.len(),
            ));
        }
        width = (width * 10 + usize::from(byte - b'0')).min(MAX_WIDTH);
    }
    // The pattern ends before the letter.
    Some((Piece::Literal(pattern), pattern.len()))
}

/// Replaces each field in the pattern. As in Slurm, a backslash anywhere turns all replacing off.
pub fn expand(pattern: &[u8], values: &PatternValues) -> Vec<u8> {
    if pattern.contains(&b'\\') {
        return without_backslashes(pattern);
    }
    let mut name = Vec::with_capacity(pattern.len());
    for piece in pieces(pattern) {
        match piece {
            Piece::Literal(bytes) => name.extend_from_slice(bytes),
            Piece::Field {
                typed,
                width,
                letter,
            } => match values.value_of(letter, width) {
                Some(value) => name.extend_from_slice(value.as_bytes()),
                None => name.extend_from_slice(typed),
            },
        }
    }
    name
}

/// Drops each backslash, but keeps one of a pair.
fn without_backslashes(pattern: &[u8]) -> Vec<u8> {
    let mut name = Vec::with_capacity(pattern.len());
    let mut bytes = pattern.iter().copied();
    while let Some(byte) = bytes.next() {
        if byte == b'\\' {
            name.extend(bytes.next());
        } else {
            name.push(byte);
        }
    }
    name
}

/// Whether the pattern names one file for the step, one on each node, or one for each task.
pub fn scope(pattern: &[u8]) -> Scope {
    if pattern.contains(&b'\\') {
        return Scope::Step;
    }
    let mut scope = Scope::Step;
    for piece in pieces(pattern) {
        if let Piece::Field { letter, .. } = piece {
            match letter {
                b't' => return Scope::Task,
                b'n' | b'N' => scope = Scope::Node,
                _ => {}
            }
        }
    }
    scope
}

impl PatternValues<'_> {
    fn value_of(&self, letter: u8, width: usize) -> Option<String> {
        let padded = |number: u32| format!("{number:0width$}");
        let array_task = match (self.array_task, self.job) {
            (None, Some(_)) => Some(NO_ARRAY_TASK),
            (array_task, _) => array_task,
        };
        Some(match letter {
            b'%' => "%".to_owned(),
            b'A' => padded(self.array_job.or(self.job)?.0),
            b'a' => padded(array_task?),
            b'b' => padded(array_task? % 10),
            b'J' => match self.step {
                Some(StepId::Numbered(step)) => format!("{}.{step}", padded(self.job?.0)),
                _ => padded(self.job?.0),
            },
            b'j' => padded(self.job?.0),
            b'N' => self.node_name?.split('.').next()?.to_owned(),
            b'n' => padded(self.node_index?),
            b'r' => padded(self.restart_count?),
            b'S' => self.sluid?.to_string(),
            b's' => match self.step? {
                StepId::Numbered(step) => padded(step),
                named => named.to_string(),
            },
            b't' => padded(self.task_rank?),
            b'u' => self.user?.to_owned(),
            b'x' => self.job_name?.to_owned(),
            _ => return None,
        })
    }
}
